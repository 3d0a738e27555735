"""One case with one library, in a process of its own: reads a pickled Order, writes JSON."""

import gc
import json
import pickle
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from benchmarks import explanations, interfaces, jobs, objectives, paging, tables, trees
from benchmarks.cases import Case
from benchmarks.libraries import LIBRARIES, Library

SAMPLE_SECONDS = 0.02  # how often the parent reads this process's memory
_LOADING_ROWS, _LOADING_CELLS = 500, 50_000

JOBS = jobs.JOBS | explanations.JOBS | interfaces.JOBS | objectives.JOBS | trees.JOBS | paging.JOBS


@dataclass(frozen=True)
class Order:
    case: Case
    library: str
    folder: Path
    min_seconds: float
    kernels: bool

    @property
    def result_path(self) -> Path:
        return self.folder / f"{self.case.name}-{self.library}.jsonl"


def work(order: Order) -> None:
    def report(**fields: Any) -> None:
        # A line at a time, so that a later failure keeps what is already measured.
        with order.result_path.open("a") as file:
            print(json.dumps(fields), file=file)

    case = order.case
    library = LIBRARIES[order.library](case)
    report(version=library.module.__version__)
    data = tables.read(case.table, order.folder)
    if case.input == "cupy":
        import cupy

        data = replace(data, x=cupy.asarray(data.x))
    job = JOBS[case.job](library, data)

    def run() -> Any:
        result = job.run()
        if case.input == "cupy":
            cupy.cuda.runtime.deviceSynchronize()
        return result

    if case.device == "cpu":
        _load_code(library, data)
    idle = _settle()
    job.warm_up()
    began = time.monotonic()
    times: list[float] = []
    while not times or sum(times) < order.min_seconds:
        result = None
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
    moments = (idle, began, time.monotonic())
    report(seconds=min(times) / job.calls, repeats=len(times), moments=moments)
    report(loss=job.loss(result))
    if order.kernels:
        report(kernels=_kernel_times(run))


def _load_code(library: Library, data: tables.Split) -> None:
    """Some libraries load their code on import, and some on first use: count it for none."""
    case = replace(library.case, rounds=1, table=replace(library.case.table, categories=0))
    if case.job in ("frame", "polars", "cv"):
        import_module("pandas")
        import_module("sklearn.base")
        getattr(library.module, "XGBClassifier", None)
    rows = slice(min(_LOADING_ROWS, _LOADING_CELLS // case.table.columns))
    type(library)(case).fit(data.x[rows], data.y[rows])


def _settle() -> float:
    """Stand still while the parent reads the level that peak memory is counted from."""
    gc.collect()
    time.sleep(4 * SAMPLE_SECONDS)
    return time.monotonic()


def _kernel_times(run: Callable[[], Any]) -> list[tuple[str, int, float]]:
    """(name, calls, seconds), slowest first. PyTorch's profiler sees every kernel of a process."""
    from torch import cuda, profiler

    cuda.init()
    with profiler.profile(activities=[profiler.ProfilerActivity.CUDA]) as profile:
        run()
    rows = [(e.key, e.count, e.self_device_time_total / 1e6) for e in profile.key_averages()]
    return sorted((row for row in rows if row[2]), key=lambda row: -row[2])


if __name__ == "__main__":
    work(pickle.load(sys.stdin.buffer))
