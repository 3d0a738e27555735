"""The integer gradients of the rows in each leaf of a finished tree."""

import numpy as np

from gpuboost.backends.cpu.compiling import Float32s, Int64s, Kernel
from gpuboost.backends.cpu.intrinsics import atomic_add, stack
from gpuboost.backends.cpu.runtime import Runtime
from gpuboost.formulas.fixed_point import choose_units, quantise

_BLOCK = 1024
_PAIRS = 2 * _BLOCK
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
