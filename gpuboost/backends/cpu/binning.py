"""Quantiles of a sample, and values to bins."""

import numpy as np

from gpuboost.backends.bundles import BINS, bins_fields, pack_matrix
from gpuboost.backends.cpu import team
from gpuboost.backends.cpu.compiling import (
    BinsBundle,
    Bytes,
    Float64s,
    Int64s,
    Kernel,
    MatrixBundle,
)
from gpuboost.backends.cpu.intrinsics import retyped, stack
from gpuboost.backends.cpu.matrix import read_column
from gpuboost.backends.cpu.runtime import Runtime
from gpuboost.backends.cpu.searching import count_reached, padded_tables
from gpuboost.backends.layout import Bins

_BLOCK = 256
_LARGEST = 2**31 - 1
_SORTED_TOGETHER = 16  # a cache line of float32 from each row


@Kernel
def _pick(
    feature: int,
    thread: int,
    sample: MatrixBundle,
    weights: Int64s,
    weight_stride: int,
    budgets: Int64s,
    distinct: Float64s,
    mass: Int64s,
    picks: Float64s,
    most_picks: int,
    counts: Int64s,
) -> None:
    """Each column of `sample` is sorted, with NaN last."""
    read_column(sample, feature, 0, sample.n_rows, distinct)
    own_weights, out = weights + feature * weight_stride, picks + feature * most_picks
    n_present = sample.n_rows
    while n_present and distinct[n_present - 1] != distinct[n_present - 1]:
        n_present -= 1
    budget = budgets[2 * feature + (n_present < sample.n_rows)]
    last, total, run, previous = -1, 0, 0, np.nan
    for i in range(n_present):
        value = distinct[i]
        is_new = value != previous
        last += is_new
        run = own_weights[i] + (0 if is_new else run)
        distinct[last], mass[last] = value, run
        total += own_weights[i]
        previous = value
    cap, capped = (total + budget - 1) // budget, 0
    for i in range(last + 1):
        capped += min(mass[i], cap)
    count, before, next_edge = 0, 0, 0
    for i in range(last + 1):
        if last < budget or before * budget >= next_edge:
            out[count] = distinct[i]
            count += 1
            next_edge = (before * budget // capped + 1) * capped
        before += min(mass[i], cap)
    counts[feature] = count


def _in_order_of(sample: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`weights` as each row of `sample` would be sorted."""
    if sample.itemsize == 8:
        return weights[sample.argsort(axis=1)]
    # Sorting words that hold a value above its weight is several times faster than argsort.
    result = np.empty(sample.shape, np.int64)
    for words, values in zip(result, sample, strict=True):
        bits = values.view(np.int32)
        words[:] = bits ^ (bits >> 31 & _LARGEST)
        words[np.isnan(values)] = _LARGEST
        words <<= 32
        words |= weights
        words.sort()
        words &= _LARGEST
    return result


def pick_quantiles(
    runtime: Runtime, values: np.ndarray, rows: np.ndarray, weights: np.ndarray, budgets: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n_features = len(budgets)
    picks = np.zeros((n_features, min(len(rows), budgets.max())))
    counts, has_missing = np.zeros(n_features, np.int64), np.zeros(n_features, bool)
    uniform = weights.min() == weights.max()
    sampled = rows if rows[-1] >= len(rows) else slice(len(rows))  # a slice spares a copy
    size = max(1, min(_SORTED_TOGETHER, n_features // runtime.n_threads))

    def pick_from(first: int) -> None:  # NumPy's vector sort beats any that numba compiles
        group = slice(first, first + size)
        sample = values[sampled, group].T.copy()
        own_weights = weights if uniform else _in_order_of(sample, weights)
        sample.sort(axis=1)
        has_missing[group] = np.isnan(sample[:, -1])
        alone = Runtime(1)
        matrix = pack_matrix(alone.address, sample.T)
        inputs = matrix, own_weights, 0 if uniform else len(rows), budgets[group]
        scratch = np.empty(len(rows)), np.empty(len(rows), np.int64)
        outputs = picks[group], picks.shape[1], counts[group]
        alone.launch(_pick, len(sample), *inputs, *scratch, *outputs)
        alone.settle()

    team.share(pick_from, range(0, n_features, size), runtime.n_threads)
    return picks, counts, has_missing


@Kernel
def _assign(
    task: int,
    thread: int,
    matrix: MatrixBundle,
    bins: BinsBundle,
    tables: Float64s,
    table_ptr: Int64s,
    has_missing: Bytes,
) -> None:
    """Bin a block of rows."""
    first_row = task * _BLOCK
    n = min(_BLOCK, bins.n_rows - first_row)
    values, found = stack(np.float64, _BLOCK), stack(np.int64, _BLOCK)
    for t in range(bins.n_tiles):
        tile = bins.tiles[t]
        stride = tile.stride
        rows = bins.cells + (tile.offset + first_row * stride)
        for i in range(n * stride):
            rows[i] = 0
        for lane in range(tile.width):
            index = bins.members[tile.first + lane]
            feature = bins.features[index]
            read_column(matrix, index, first_row, n, values)
            count_reached(tables, table_ptr + index, values, n, found)
            last, missing = feature.n_bins - 1, 0
            if feature.is_categorical:
                for i in range(n):
                    found[i] = np.int32(values[i] if values[i] < last else 0.0)
            for i in range(n):
                is_missing = values[i] != values[i]
                found[i] = last if is_missing else found[i]
                missing += is_missing
            if missing and not has_missing[index]:
                has_missing[index] = 1
            if tile.large:
                for i in range(n):
                    retyped(rows, np.uint16)[i] = found[i]
                continue
            for i in range(n):
                rows[i * stride + lane] = found[i]
            if feature.stride == 1:
                column = bins.cells + (feature.offset + first_row)
                for i in range(n):
                    column[i] = found[i]


def assign_bins(runtime: Runtime, values: np.ndarray, bins: Bins) -> np.ndarray:
    tables, table_ptr = padded_tables(runtime, bins.cuts.values, bins.cuts.ptr)
    has_missing = np.zeros(values.shape[1], bool)
    matrix = pack_matrix(runtime.address, values)
    binned = BINS.pack(runtime.address, **bins_fields(bins))
    runtime.launch(
        _assign, -(-len(values) // _BLOCK), matrix, binned, tables, table_ptr, has_missing
    )
    return runtime.download(has_missing)
