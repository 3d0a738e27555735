"""Benchmarks that need more than one process, or a cap on memory.

python -m benchmarks.scaling dask      two single-threaded workers, against xgboost.dask
python -m benchmarks.scaling capped    a generated table of 8 GB, with 2 GB of memory
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import jobs, tables
from benchmarks.cases import Case
from benchmarks.libraries import BINS, LIBRARIES
from benchmarks.paging import train_paged
from benchmarks.tables import Table

_HOST = "127.0.0.1"
_PARTITIONS_A_WORKER = 4
_BATCH_ROWS = 100_000


def _with_dask(name: str, client: Any, case: Case, x: Any, y: Any, rounds: int) -> Any:
    module, options = import_module(f"{name}.dask"), {}
    if name == "xgboost":
        options["coll_cfg"] = import_module("xgboost.collective").Config(tracker_host_ip=_HOST)
    matrix = module.DaskQuantileDMatrix(client, x, y, max_bin=BINS)
    params = LIBRARIES[name](case).params()
    return module.train(client, params, matrix, rounds, **options)["booster"]


def on_dask(case: Case, n_workers: int, names: list[str]) -> None:
    """From partitions that are on their workers already, to a model on the client."""
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    with tempfile.TemporaryDirectory() as folder:
        tables.write(case.table, Path(folder))
        data = tables.read(case.table, Path(folder))
    local = {"host": _HOST, "dashboard_address": None, "threads_per_worker": 1}
    quiet = {"dashboard": False, "dashboard_address": f"{_HOST}:0"}
    cluster = LocalCluster(n_workers=n_workers, scheduler_kwargs=quiet, **local)
    with cluster, Client(cluster) as client:
        workers = sorted(client.nthreads()) * _PARTITIONS_A_WORKER

        def spread(values: np.ndarray) -> Any:
            blocks = zip(np.array_split(values, len(workers)), workers, strict=True)
            return da.concatenate(
                [
                    da.from_delayed(client.scatter(block, workers=[to]), block.shape, block.dtype)
                    for block, to in blocks
                ]
            ).persist()

        wait(table := [spread(data.x), spread(data.y)])
        for name in names:
            _with_dask(name, client, case, *table, jobs.WARM_UP_ROUNDS)
            used, began = sum(client.run(time.process_time).values()), time.perf_counter()
            model = _with_dask(name, client, case, *table, case.rounds)
            seconds = time.perf_counter() - began
            used = sum(client.run(time.process_time).values()) - used
            loss = jobs.loss_of(LIBRARIES[name](case), model, data)
            print(
                f"{name}: {seconds:.2f} s, {used:.2f} s of the workers' CPU, test loss {loss:.4f}"
            )


def capped(case: Case, cap: int) -> None:
    """The cap is on the process's own memory. The system caches the file as far as it can."""

    def batches() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for first in range(0, case.table.rows, _BATCH_ROWS):
            shape = min(_BATCH_ROWS, case.table.rows - first), case.table.columns
            x = np.random.default_rng(first).random(shape, np.float32)
            yield x, (x[:, 0] + x[:, 1] * x[:, 2] > x[:, -1] + 0.25).astype(np.float32)

    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    began, library = time.perf_counter(), LIBRARIES["gpuboost"](case)
    model = train_paged(library, batches, case.rounds)
    seconds, (x, y) = time.perf_counter() - began, next(batches())
    print(
        f"{4 * case.table.rows * case.table.columns / 1e9:.1f} GB under a cap of {cap / 1e9:.1f}: "
        f"{model.num_boosted_rounds()} rounds in {seconds:.0f} s, {time.process_time():.0f} s of "
        f"CPU, training error {np.mean((library.predict(model, x) > 0.5) != y):.3f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("benchmark", choices=["dask", "capped"])
    parser.add_argument("--rows", type=int)
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--libraries", nargs="+", default=["gpuboost", "xgboost"])
    asked = parser.parse_args()
    if asked.benchmark == "dask":
        table = Table(asked.rows or 1_000_000, 28)
        case = Case("dask", table, asked.rounds or 100, depth=6, threads=1)
        on_dask(case, asked.workers, asked.libraries)
    else:
        table = Table(asked.rows or 20_000_000, 100)
        capped(Case("capped", table, asked.rounds or 10, depth=6), 2 * 10**9)


if __name__ == "__main__":
    main()
