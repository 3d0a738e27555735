"""Formulas over every row: gradients, exact totals and predictions."""

from typing import Any

from gpuboost.backends.bundles import pack_rows
from gpuboost.backends.cuda.runtime import Runtime
from gpuboost.backends.cuda.source import source
from gpuboost.backends.interface import Rows
from gpuboost.formulas.tracer import Formula

THREADS = 256
_MOST_CELLS_PER_BLOCK = 2**19  # keeps a block's int32 sums from overflowing
MOST_GRID_Y = 65535


def striding_blocks(runtime: Runtime, n_rows: int, cells_per_row: int = 1, ways: int = 1) -> int:
    """Enough blocks to fill the card, when it is shared `ways` ways, and no more."""
    filling = min(-(-n_rows // (2 * THREADS)), -(-8 * runtime.multiprocessors // ways))
    return max(filling, -(-n_rows * cells_per_row // _MOST_CELLS_PER_BLOCK))


def gradients(
    runtime: Runtime, formula: Formula, rows: Rows, option: float, gradients: Any, statistics: Any
) -> None:
    n_outputs, n_rows = rows.scores.shape
    args = (
        pack_rows(runtime.address, rows, option),
        gradients,
        None if n_outputs > 1 else statistics,
    )
    grid = (striding_blocks(runtime, n_rows),)
    runtime.launch(source("gradients.cu", formula), "gradients", grid, THREADS, *args)
    if n_outputs > 1:
        describe(runtime, gradients, statistics)


def describe(runtime: Runtime, gradients: Any, statistics: Any) -> None:
    planes, n_rows = 2 * gradients.shape[0], gradients.shape[2]
    grid = striding_blocks(runtime, n_rows, ways=planes), min(planes, MOST_GRID_Y)
    args = gradients, n_rows, planes, statistics
    runtime.launch(source("rounds.cu"), "describe", grid, THREADS, *args)


def total(
    runtime: Runtime, formula: Formula, rows: Rows, option: float, outputs: range, buckets: Any
) -> None:
    grid = (striding_blocks(runtime, rows.scores.shape[1], len(outputs)),)
    args = pack_rows(runtime.address, rows, option), outputs.start, outputs.stop, buckets
    runtime.launch(source("totals.cu", formula), "total", grid, THREADS, *args)


def average(runtime: Runtime, buckets: Any, settings: Any) -> None:
    grid = (len(settings),)
    runtime.launch(source("averages.cu"), "average", grid, 96, buckets, settings)


def transform(runtime: Runtime, formula: Formula, rows: Rows, out: Any) -> None:
    grid = (striding_blocks(runtime, out.shape[0]),)
    args = pack_rows(runtime.address, rows), out, out.shape[1], int(out.itemsize == 8)
    runtime.launch(source("transform.cu", formula), "transform", grid, THREADS, *args)


def end_round(runtime: Runtime, clock: Any, current: Any, log: Any) -> None:
    runtime.launch(
        source("rounds.cu"), "end_round", (1,), THREADS, clock, current, log, current.size
    )
