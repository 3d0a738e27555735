"""Rows whose leaves in finished trees are known: their gradients by leaf, and their scores."""

import numpy as np

from gpuboost.backends.cpu.compiling import Bytes, Float32s, Int64s, Kernel
from gpuboost.backends.cpu.intrinsics import atomic_add, retyped, stack
from gpuboost.backends.cpu.runtime import Runtime
from gpuboost.formulas.fixed_point import choose_units, quantise

_BLOCK = 1024
_PAIRS = 2 * _BLOCK
_ADDED_TOGETHER = 4 * _BLOCK  # rows, whose scores stay in the first-level cache
_LEAST_SPAN = 16 * _BLOCK


@Kernel
def _sum_by_leaf(
    task: int,
    thread: int,
    leaves: Float32s,
    gradients: Float32s,
    s: Int64s,
    sums: Int64s,
    n_sums: int,
    scratch: Int64s,
    n_rows: int,
    span: int,
) -> None:
    _, grad_unit, hess_unit, _ = choose_units(s[0], s[1], s[2], s[3], s[4], s[5], False)
    own, pairs = scratch + task * n_sums, stack(np.int32, _PAIRS)
    for first in range(task * span, min((task + 1) * span, n_rows), _BLOCK):
        n, grads = min(_BLOCK, n_rows - first), gradients + first
        for i in range(n):
            pair = quantise(grads[i], grads[n_rows + i], 1 / grad_unit, 1 / hess_unit, False, 0, 0)
            pairs[i], pairs[_BLOCK + i] = pair
        for i in range(n):
            leaf = np.int64(leaves[first + i])
            own[2 * leaf] += pairs[i]
            own[2 * leaf + 1] += pairs[_BLOCK + i]
    for i in range(n_sums):
        atomic_add(sums + i, own[i])


def sum_by_leaf(
    runtime: Runtime,
    leaves: np.ndarray,
    gradients: np.ndarray,
    statistics: np.ndarray,
    sums: np.ndarray,
) -> None:
    n_rows = len(leaves)
    span = max(-(-n_rows // runtime.n_threads), _LEAST_SPAN)
    scratch = np.zeros((-(-n_rows // span), sums.size), np.int64)
    args = leaves, gradients, statistics, sums, sums.size, scratch, n_rows, span
    runtime.launch(_sum_by_leaf, len(scratch), *args)


@Kernel
def _add_by_leaf(
    task: int,
    thread: int,
    leaves: Bytes,
    is_float: int,
    table: Int64s,
    n_trees: int,
    values: Float32s,
    scores: Float32s,
    n_rows: int,
) -> None:
    first = task * _ADDED_TOGETHER
    n = min(_ADDED_TOGETHER, n_rows - first)
    for tree in range(n_trees):
        start, own = table[3 * tree] * n_rows + first, values + table[3 * tree + 1]
        out = scores + (table[3 * tree + 2] * n_rows + first)
        if is_float:
            for i in range(n):
                out[i] += own[np.int64(retyped(leaves, np.float32)[start + i])]
        else:
            for i in range(n):
                out[i] += own[leaves[start + i]]


def add_by_leaf(
    runtime: Runtime, leaves: np.ndarray, table: np.ndarray, values: np.ndarray, scores: np.ndarray
) -> None:
    n_rows = scores.shape[1]
    args = leaves, leaves.dtype == np.float32, table, len(table), values, scores, n_rows
    runtime.launch(_add_by_leaf, -(-n_rows // _ADDED_TOGETHER), *args)
