"""Quantiles of a sample, and values to bins."""

import numpy as np

from gpuboost.backends.layout import Bins


def quantiles(values: np.ndarray, weights: np.ndarray, budget: int) -> np.ndarray:
    """The least value of each of at most `budget` bins of about equal weight."""
    distinct, position = np.unique(values, return_inverse=True)
    if len(distinct) <= budget:
        return distinct
    mass = np.zeros(len(distinct), np.int64)
    np.add.at(mass, position, weights)
    # A common value needs one bin only; capping its weight leaves the others for the rest.
    mass = np.minimum(mass, -(-mass.sum() // budget))
    bins = (np.cumsum(mass) - mass) * budget // mass.sum()
    return distinct[np.diff(bins, prepend=-1) > 0]


def pick_quantiles(
    values: np.ndarray, rows: np.ndarray, weights: np.ndarray, budgets: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    sample = values[rows]
    has_missing = np.isnan(sample).any(axis=0)
    picks = np.zeros((len(budgets), min(len(rows), budgets.max())))
    counts = np.zeros(len(budgets), np.int64)
    for feature, column in enumerate(sample.T):
        present = ~np.isnan(column)
        budget = budgets[feature, int(has_missing[feature])]
        found = quantiles(column[present], weights[present], budget)
        counts[feature] = len(found)
        picks[feature, : len(found)] = found
    return picks, counts, has_missing


def assign_bins(values: np.ndarray, bins: Bins) -> np.ndarray:
    cuts, layout = bins.cuts, bins.layout
    n_bins = cuts.n_bins
    for feature, column in enumerate(values.T):
        if cuts.n_categories[feature]:
            found = column
        else:
            own_cuts = cuts.values[cuts.ptr[feature] : cuts.ptr[feature + 1]]
            found = np.searchsorted(own_cuts, column.astype(np.float64), side="right")
        last = n_bins[feature] - 1
        layout.column(bins.cells, feature)[:] = np.where(np.isnan(column), last, found)
    # This back end reads columns only, but another may be handed the same buffer.
    for offset, stride, first, width, _ in layout.tiles[: layout.n_small_tiles].tolist():
        tile = np.ndarray((layout.n_rows, stride), np.uint8, bins.cells, offset)
        for lane in range(stride):
            member = layout.members[first + lane % width]
            tile[:, lane] = layout.column(bins.cells, member) if lane < width else 0
    return np.asarray(np.isnan(values).any(axis=0))
