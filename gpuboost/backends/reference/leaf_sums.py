"""The integer gradients of the rows in each leaf of a finished tree."""

import numpy as np

from gpuboost.formulas.fixed_point import choose_units, quantise


def sum_by_leaf(
    leaves: np.ndarray, gradients: np.ndarray, statistics: np.ndarray, sums: np.ndarray
) -> None:
    _, grad_unit, hess_unit, _ = choose_units(*statistics, False)
    pairs = quantise(*gradients, 1 / grad_unit, 1 / hess_unit, False, 0, 0)
    np.add.at(sums, leaves.ravel().astype(np.int64), np.stack(pairs, axis=1))
