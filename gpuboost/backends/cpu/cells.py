"""Formulas over every row: gradients, exact totals and predictions.

A task takes a span of rows in blocks, and fills one array for each field of a Cell, so the
formula's own loop has no branches.
"""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from numba.extending import overload

from gpuboost.backends.bundles import pack_rows
from gpuboost.backends.cpu.compiling import (
    Bytes,
    Float32s,
    Float64s,
    Int64s,
    Kernel,
    RowsBundle,
    helper,
)
from gpuboost.backends.cpu.intrinsics import atomic_add, atomic_max, is_null, retyped, stack
from gpuboost.backends.cpu.runtime import Runtime
from gpuboost.backends.interface import Rows
from gpuboost.backends.records import CLOCK
from gpuboost.formulas.cells import (
    MEAN,
    N_SETTINGS,
    SETTING,
    TOTAL_WEIGHT,
    UNIT,
    chain_gap,
    reads_whole_row,
)
from gpuboost.formulas.elementary import exp
from gpuboost.formulas.fixed_point import (
    EXPONENT_SUM,
    HESSIAN,
    LARGEST,
    NONZERO,
    TOTAL_SIZE,
    bucket_term,
    bucket_value,
    exponent_field,
)
from gpuboost.formulas.tracer import Formula

FORMULA: Any = None  # see Kernel.using
_BLOCK = 512
_MARGIN, _LABEL, _WEIGHT, _PEAK, _MASS, _WINNER = range(0, 6 * _BLOCK, _BLOCK)
_FIRST, _SECOND, _SETTING, _UNIT, _MEAN = range(6 * _BLOCK, 11 * _BLOCK, _BLOCK)
_RANKED, _RANKED_OUTPUT, _NEXT, _NEXT_OUTPUT = range(11 * _BLOCK, 15 * _BLOCK, _BLOCK)
_CHAINED, _FIELDS = 15 * _BLOCK, 16 * _BLOCK
_BUCKET_COPIES = 4  # so that equal neighbours do not wait on one sum
_BUCKETS = _BUCKET_COPIES * TOTAL_SIZE


def _span(runtime: Runtime, n_rows: int) -> int:
    return max(1, min(32, n_rows // (_BLOCK * 4 * runtime.n_threads))) * _BLOCK


@helper
def _load_output(rows: RowsBundle, output: int, first: int, n: int, cell: Float64s) -> None:
    start = output * rows.n_rows + first
    scores, intercept = rows.scores + start, rows.intercept[output]
    if is_null(rows.base_margin):
        for i in range(n):
            cell[_MARGIN + i] = intercept + scores[i]
    else:
        for i in range(n):
            cell[_MARGIN + i] = rows.base_margin[start + i] + scores[i]
    if is_null(rows.label) or (output and not rows.label_stride):
        return
    start = output * rows.label_stride + first
    if rows.label_is_double:
        for i in range(n):
            cell[_LABEL + i] = retyped(rows.label, np.float64)[start + i]
    else:
        for i in range(n):
            cell[_LABEL + i] = retyped(rows.label, np.float32)[start + i]


@helper
def _load_rows(rows: RowsBundle, whole_row: int, first: int, n: int, cell: Float64s) -> None:
    _load_output(rows, 0, first, n, cell)
    for i in range(n):
        cell[_WEIGHT + i] = 1.0 if is_null(rows.weight) else rows.weight[first + i]
    if not whole_row:
        return
    for i in range(n):
        cell[_PEAK + i], cell[_MASS + i], cell[_WINNER + i] = cell[_MARGIN + i], 0.0, 0.0
    for output in range(1, rows.n_outputs):
        _load_output(rows, output, first, n, cell)
        for i in range(n):
            ahead = cell[_MARGIN + i] > cell[_PEAK + i]
            cell[_PEAK + i] = cell[_MARGIN + i] if ahead else cell[_PEAK + i]
            cell[_WINNER + i] = np.float64(output) if ahead else cell[_WINNER + i]
    for output in range(rows.n_outputs):
        _load_output(rows, output, first, n, cell)
        for i in range(n):
            cell[_MASS + i] += exp(cell[_MARGIN + i] - cell[_PEAK + i])


def _loader(*fields: str) -> Callable[[Callable[..., None]], Any]:
    """The function runs, and is compiled, only for a formula that reads one of `fields`."""

    def decorate(load: Any) -> Any:
        def skip(formula, rows, output, first, n, cell):  # type: ignore[no-untyped-def]
            return None

        def choose(formula, rows, output, first, n, cell):  # type: ignore[no-untyped-def]
            return skip if formula.typing_key.used_inputs.isdisjoint(fields) else load

        overload(load, strict=False)(choose)
        return load

    return decorate


@_loader("first", "second", "setting", "unit", "mean")
def _load_given(
    formula: Any, rows: RowsBundle, output: int, first: int, n: int, cell: Float64s
) -> None:
    if not is_null(rows.pair):
        for i in range(n):
            cell[_FIRST + i] = rows.pair[first + i]
            cell[_SECOND + i] = rows.pair[rows.n_rows + first + i]
    if not is_null(rows.settings):
        own = rows.settings + output * N_SETTINGS
        setting, unit, mean = own[SETTING], own[UNIT], own[MEAN]
        for i in range(n):
            cell[_SETTING + i], cell[_UNIT + i], cell[_MEAN + i] = setting, unit, mean


@_loader("chained")
def _load_chained(
    formula: Any, rows: RowsBundle, output: int, first: int, n: int, cell: Float64s
) -> None:
    for i in range(n):
        margin = cell[_MARGIN + i]
        cell[_CHAINED + i] = cell[_CHAINED + i] + chain_gap(margin) if output else margin


@_loader("ranked")
def _load_ranked(
    formula: Any, rows: RowsBundle, output: int, first: int, n: int, cell: Float64s
) -> None:
    """Select the least (margin, output) that lies beyond the one selected last."""
    for i in range(n):
        cell[_NEXT + i], cell[_NEXT_OUTPUT + i] = np.inf, 0.0
        if output == 0:
            cell[_RANKED + i], cell[_RANKED_OUTPUT + i] = -np.inf, -1.0
    for other in range(rows.n_outputs):
        _load_output(rows, other, first, n, cell)
        for i in range(n):
            margin, last = cell[_MARGIN + i], cell[_RANKED + i]
            beyond = (margin > last) | ((margin == last) & (other > cell[_RANKED_OUTPUT + i]))
            is_next = beyond & (margin < cell[_NEXT + i])
            cell[_NEXT + i] = margin if is_next else cell[_NEXT + i]
            cell[_NEXT_OUTPUT + i] = np.float64(other) if is_next else cell[_NEXT_OUTPUT + i]
    for i in range(n):
        cell[_RANKED + i], cell[_RANKED_OUTPUT + i] = cell[_NEXT + i], cell[_NEXT_OUTPUT + i]
    _load_output(rows, output, first, n, cell)


@helper
def _cell(cell: Float64s, output: int, option: float) -> Any:
    own = cell[_MARGIN], cell[_LABEL], cell[_WEIGHT], np.float64(output), option
    of_row = cell[_PEAK], cell[_MASS], cell[_WINNER], cell[_FIRST], cell[_SECOND]
    return own + of_row + (cell[_SETTING], cell[_UNIT], cell[_MEAN], cell[_RANKED], cell[_CHAINED])


@Kernel
def _gradients(
    task: int, thread: int, rows: RowsBundle, span: int, whole_row: int, gradients: Float32s
) -> None:
    cell = stack(np.float64, _FIELDS)
    for first in range(task * span, min((task + 1) * span, rows.n_rows), _BLOCK):
        n = min(_BLOCK, rows.n_rows - first)
        _load_rows(rows, whole_row, first, n, cell)
        for output in range(rows.n_outputs):
            if rows.n_outputs > 1:
                _load_output(rows, output, first, n, cell)
            _load_given(FORMULA, rows, output, first, n, cell)
            _load_chained(FORMULA, rows, output, first, n, cell)
            _load_ranked(FORMULA, rows, output, first, n, cell)
            grad = gradients + (2 * output * rows.n_rows + first)
            hess = grad + rows.n_rows
            for i in range(n):
                grad[i], hess[i] = FORMULA(*_cell(cell + i, output, rows.option))


@Kernel
def _describe(
    task: int, thread: int, gradients: Float32s, n_rows: int, n_spans: int, statistics: Int64s
) -> None:
    plane, span = task // n_spans, task % n_spans
    values = gradients + plane * n_rows
    largest, total, nonzero = np.int32(0), np.int32(0), np.int32(0)
    for i in range(n_rows * span // n_spans, n_rows * (span + 1) // n_spans):
        exponent = exponent_field(values[i])
        largest = max(largest, exponent)
        total, nonzero = np.int32(total + exponent), np.int32(nonzero + (exponent > 0))
    own = statistics + plane * HESSIAN
    atomic_max(own + LARGEST, largest)
    atomic_add(own + EXPONENT_SUM, total)
    atomic_add(own + NONZERO, nonzero)


@Kernel
def _total(
    task: int,
    thread: int,
    rows: RowsBundle,
    span: int,
    whole_row: int,
    first_output: int,
    end_output: int,
    buckets: Int64s,
) -> None:
    cell, sums = stack(np.float64, _FIELDS), stack(np.int64, _BUCKETS)
    places, terms = stack(np.int64, _BLOCK), stack(np.int64, _BLOCK)
    for i in range(_BUCKETS):
        sums[i] = 0
    for first in range(task * span, min((task + 1) * span, rows.n_rows), _BLOCK):
        n = min(_BLOCK, rows.n_rows - first)
        _load_rows(rows, whole_row, first, n, cell)
        for output in range(first_output, end_output):
            if rows.n_outputs > 1:
                _load_output(rows, output, first, n, cell)
            _load_given(FORMULA, rows, output, first, n, cell)
            _load_chained(FORMULA, rows, output, first, n, cell)
            _load_ranked(FORMULA, rows, output, first, n, cell)
            for i in range(n):
                places[i], terms[i] = bucket_term(FORMULA(*_cell(cell + i, output, rows.option)))
            for i in range(n):
                sums[places[i] * _BUCKET_COPIES + (i & (_BUCKET_COPIES - 1))] += terms[i]
    for i in range(_BUCKETS):
        if sums[i]:
            atomic_add(buckets + i // _BUCKET_COPIES, sums[i])


@Kernel
def _average(task: int, thread: int, buckets: Int64s, settings: Float64s) -> None:
    own, total = buckets + task * TOTAL_SIZE, 0.0
    for bucket in range(TOTAL_SIZE):
        total += bucket_value(bucket, own[bucket])
        own[bucket] = 0
    settings[task * N_SETTINGS + MEAN] = total / settings[task * N_SETTINGS + TOTAL_WEIGHT]


@Kernel
def _transform(
    task: int,
    thread: int,
    rows: RowsBundle,
    span: int,
    whole_row: int,
    out: Bytes,
    width: int,
    is_double: int,
) -> None:
    cell, values = stack(np.float64, _FIELDS), stack(np.float64, _BLOCK)
    for first in range(task * span, min((task + 1) * span, rows.n_rows), _BLOCK):
        n = min(_BLOCK, rows.n_rows - first)
        _load_rows(rows, whole_row, first, n, cell)
        for output in range(width):
            if rows.n_outputs > 1:
                _load_output(rows, output, first, n, cell)
            _load_given(FORMULA, rows, output, first, n, cell)
            _load_chained(FORMULA, rows, output, first, n, cell)
            _load_ranked(FORMULA, rows, output, first, n, cell)
            for i in range(n):
                values[i] = FORMULA(*_cell(cell + i, output, rows.option))
            for i in range(n):
                if is_double:
                    retyped(out, np.float64)[(first + i) * width + output] = values[i]
                else:
                    retyped(out, np.float32)[(first + i) * width + output] = values[i]


@Kernel
def _end_round(
    task: int, thread: int, clock: Annotated[Any, CLOCK], current: Int64s, log: Int64s, size: int
) -> None:
    for i in range(size):
        log[clock[0].place * size + i] = current[i]
        current[i] = 0
    clock[0].round += 1
    clock[0].place += 1


def _launch(
    runtime: Runtime, kernel: Kernel, formula: Formula, rows: Rows, option: float, *args: Any
) -> None:
    n_rows = rows.scores.shape[1]
    span = _span(runtime, n_rows)
    packed = pack_rows(runtime.address, rows, option)
    tasks = -(-n_rows // span)
    runtime.launch(kernel.using(formula), tasks, packed, span, reads_whole_row(formula), *args)


def gradients(
    runtime: Runtime,
    formula: Formula,
    rows: Rows,
    option: float,
    gradients: np.ndarray,
    statistics: np.ndarray,
) -> None:
    _launch(runtime, _gradients, formula, rows, option, gradients)
    describe(runtime, gradients, statistics)


def describe(runtime: Runtime, gradients: np.ndarray, statistics: np.ndarray) -> None:
    n_outputs, _, n_rows = gradients.shape
    n_spans = -(-n_rows // 65536)
    runtime.launch(_describe, 2 * n_outputs * n_spans, gradients, n_rows, n_spans, statistics)


def total(
    runtime: Runtime,
    formula: Formula,
    rows: Rows,
    option: float,
    outputs: range,
    buckets: np.ndarray,
) -> None:
    _launch(runtime, _total, formula, rows, option, outputs.start, outputs.stop, buckets)


def average(runtime: Runtime, buckets: np.ndarray, settings: np.ndarray) -> None:
    runtime.launch(_average, len(settings), buckets, settings)


def transform(runtime: Runtime, formula: Formula, rows: Rows, out: np.ndarray) -> None:
    _launch(runtime, _transform, formula, rows, 0.0, out, out.shape[1], out.itemsize == 8)


def end_round(runtime: Runtime, clock: np.ndarray, current: np.ndarray, log: np.ndarray) -> None:
    runtime.launch(_end_round, 1, clock, current, log, len(current))
