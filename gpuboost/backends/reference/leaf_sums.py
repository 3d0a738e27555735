"""Rows whose leaves in finished trees are known: their gradients by leaf, and their scores."""

import numpy as np

from gpuboost.formulas.fixed_point import choose_units, quantise


def sum_by_leaf(
    leaves: np.ndarray, gradients: np.ndarray, statistics: np.ndarray, sums: np.ndarray
) -> None:
    _, grad_unit, hess_unit, _ = choose_units(*statistics, False)
    pairs = quantise(*gradients, 1 / grad_unit, 1 / hess_unit, False, 0, 0)
    np.add.at(sums, leaves.ravel().astype(np.int64), np.stack(pairs, axis=1))


def add_by_leaf(
    leaves: np.ndarray, table: np.ndarray, values: np.ndarray, scores: np.ndarray
) -> None:
    for place, root, output in table:
        scores[output] += values[root + leaves[place].astype(np.int64)]
