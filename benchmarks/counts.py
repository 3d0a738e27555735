"""What a round costs on a GPU, in counts from the emulator and from NVRTC. It needs no card."""

import argparse
import re
import timeit
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks import tables
from tests.cuda.real_cupy import ask
from tests.emulator import card, install

Run = dict[str, Any]
Row = Sequence[Any]

FEATURES = 28
TIMED_ROUNDS = 2_000
ARCHITECTURE = 90
MULTIPROCESSORS = 132
# What one multiprocessor of that architecture holds.
REGISTERS, THREADS, SHARED_BYTES, BLOCKS = 65_536, 2_048, 228 * 1024, 32
# The least bytes that a row needs from each kernel: its inputs once and its outputs once.
LEAST_BYTES = {
    "gradients": 16,  # label and score in, two floats out
    "quantise_rows": 12,  # those in, a packed pair out
    "build_histograms": FEATURES + 4,  # for each row that is added
    "partition": 5,  # a bin and a node in, a node out
    "update_scores": 11,  # a bin, a node and a score in, a score out
}


def _train(n_rows: int, depth: int, n_rounds: int = 1, device: str = "cuda", **options: Any) -> Any:
    import gpuboost

    table = tables.Table(n_rows, FEATURES)
    with TemporaryDirectory() as folder:
        tables.write(table, Path(folder))
        data = tables.read(table, Path(folder))
    params = {"device": device, "nthread": 1, "objective": "binary:logistic", "max_depth": depth}
    params["eval_metric"] = options.pop("metric", "logloss")
    if options:
        options["evals"] = [(gpuboost.DMatrix(data.x_test[:50], data.y_test[:50]), "test")]
    train = gpuboost.DMatrix(data.x, data.y)
    return gpuboost.train(params, train, n_rounds, verbose_eval=False, **options)


def _profile(n_rows: int, depth: int, sectors: bool = False) -> list[Run]:
    with card.profiling(sectors) as runs:
        _train(n_rows, depth)
    return runs[[run["kernel"] for run in runs].index("gradients") :]


def traffic(n_rows: int) -> Iterator[Row]:
    """From the difference between two sizes, which leaves out what does not grow with rows."""
    yield "Kernel", "Runs", "Read", "Written", "Least", "Sectors", "Shared atomics", "Conflicts"
    added: dict[str, Counter[str]] = defaultdict(Counter)
    for size, sign in (n_rows, -1), (2 * n_rows, 1):
        runs = _profile(size, 6, sectors=True)
        for run in runs:
            added[run["kernel"]].update({k: sign * v for k, v in run.items() if k != "kernel"})
    for kernel, least in LEAST_BYTES.items():
        counts, n_runs = added[kernel], sum(run["kernel"] == kernel for run in runs)
        # A row that a histogram takes has two atomics in each of its tile's 32 lanes.
        rows = counts["shared_atomics"] / 64 if kernel == "build_histograms" else n_rows * n_runs
        read, written, atomics, conflicts = (
            f"{counts[name] / rows:.1f}"
            for name in ("bytes_read", "bytes_written", "shared_atomics", "bank_conflicts")
        )
        sectors = f"{counts['sectors'] / counts['warp_accesses']:.1f}"
        yield f"`{kernel}`", n_runs, read, written, least, sectors, atomics, conflicts


def host_work(n_rounds: int) -> Iterator[Row]:
    """The time is a tiny table's on the CPU, which shares the Python and needs no emulator."""
    from gpuboost.growing import trainer

    yield "Metric", "Graphs", "Launches", "Array calls", "Waits", "Allocations", "Python, µs"

    def counted(rounds: int, **options: Any) -> np.ndarray:
        with card.counting() as c, patch.object(trainer, "_BATCH_SECONDS", 1e6):
            _train(200, 1, rounds, **options)
        counts = c.graph_launches, c.launches, c.array_operations, c.synchronisations, c.allocations
        return np.array(counts)

    for metric in "logloss", "auc":
        options: dict[str, Any] = {"metric": metric, "early_stopping_rounds": TIMED_ROUNDS}
        counts = (counted(2 * n_rounds, **options) - counted(n_rounds, **options)) / n_rounds
        timed = partial(_train, 200, 1, TIMED_ROUNDS, "cpu", **options)
        seconds = min(timeit.repeat(timed, repeat=3, number=1))
        yield metric, *(f"{count:.2g}" for count in counts), f"{1e6 * seconds / TIMED_ROUNDS:.0f}"


def blocks(sizes: Sequence[int]) -> Iterator[Row]:
    from gpuboost.backends.cuda import runtime

    yield "Rows", "Level", "Histogram", "Split search", "Partition"
    with patch.dict(runtime._properties(0), multiProcessorCount=MULTIPROCESSORS):
        for n_rows in sizes:
            busy = defaultdict(list)
            for run in _profile(n_rows, 10):
                busy[run["kernel"]].append(run["busy_blocks"])
            kernels = "build_histograms", "search_numeric", "partition"
            for level, place in ("root", 0), ("tenth", -1):
                yield f"{n_rows:,}", level, *(busy[kernel][place] for kernel in kernels)


def compiled() -> Iterator[Row]:
    from gpuboost.backends.cuda.runtime import COMPILE_OPTIONS
    from gpuboost.backends.cuda.source import source
    from gpuboost.objectives import OBJECTIVES

    yield "Kernel", "Threads", "Registers", "Spills", "Occupancy", "Float64 instructions"
    gradient = OBJECTIVES["binary:logistic"].gradient
    files = "quantise.cu", "histogram.cu", "split.cu", "nodes.cu", "partition.cu", "rounds.cu"
    sources = [source("gradients.cu", gradient), *map(source, files)]
    reports = ask("compile_with_nvrtc", sources, COMPILE_OPTIONS, ARCHITECTURE)
    log, ptx = ("".join(texts) for texts in zip(*reports, strict=True))
    bodies = {body.partition("(")[0]: body for body in ptx.split(".entry ")[1:]}
    for kernel, run in {run["kernel"]: run for run in _profile(1_000, 2)}.items():
        pattern = rf"properties for {kernel}\n.* (\d+) bytes spill stores.*\n.*Used (\d+) registers"
        spills, registers = map(int, re.findall(pattern, log)[0])
        threads = run["block"]
        resident = min(
            REGISTERS // (-(-registers // 8) * 8 * threads),
            SHARED_BYTES // (run["shared_bytes"] + 1024),
            THREADS // threads,
            BLOCKS,
        )
        float64 = len(re.findall(r"^\s+(?!mov|ld|st|selp|\.)\S+\.f64", bodies[kernel], re.M))
        yield (
            f"`{kernel}`",
            threads,
            registers,
            spills,
            f"{resident * threads / THREADS:.0%}",
            float64,
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.counts", description=__doc__)
    parser.add_argument("--rows", type=int, default=16_384, help="for the bytes a row")
    parser.add_argument(
        "--sizes", type=int, nargs="+", default=[20_000, 228_000], help="for blocks"
    )
    args = parser.parse_args()
    install()
    for table in traffic(args.rows), host_work(5), blocks(args.sizes), compiled():
        for place, row in enumerate(table):
            print("|", " | ".join(map(str, row)), "|", flush=True)
            if place == 0:
                print("|---" * len(row) + "|")
        print()


if __name__ == "__main__":
    main()
