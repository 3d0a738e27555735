"""Quantiles of a sample, and values to bins."""

import numpy as np

from gpuboost.backends.layout import Bins


def quantiles(values: np.ndarray, weights: np.ndarray, budget: int) -> np.ndarray:
    """The least value of each of at most `budget` bins of about equal weight."""
    distinct, position = np.unique(values, return_inverse=True)
    mass = np.zeros(len(distinct), np.int64)
    np.add.at(mass, position, weights)
    return distinct if len(distinct) <= budget else distinct[begins_bin(mass, budget)]


def begins_bin(mass: np.ndarray, budget: int) -> np.ndarray:
    """Which of more than `budget` ascending values with these weights are least in their bin."""
    # A common value needs one bin only; capping its weight leaves the others for the rest.
    mass = np.minimum(mass, -(-mass.sum() // budget))
    bins = (np.cumsum(mass) - mass) * budget // mass.sum()
    return np.asarray(np.diff(bins, prepend=-1) > 0)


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


def find_bins(values: np.ndarray, bins: Bins, feature: int) -> np.ndarray:
    cuts, found = bins.cuts, values
    if not cuts.n_categories[feature]:
        own_cuts = cuts.values[cuts.ptr[feature] : cuts.ptr[feature + 1]]
        found = np.searchsorted(own_cuts, values.astype(np.float64), side="right")
    last = bins.layout.features["n_bins"][feature] - 1
    return np.where(np.isnan(values), last, found).astype(np.int64)


def assign_bins(values: np.ndarray, bins: Bins) -> np.ndarray:
    layout = bins.layout
    for feature, column in enumerate(values.T):
        layout.column(bins.cells, feature)[:] = find_bins(column, bins, feature)
    # This back end reads columns only, but another may be handed the same buffer.
    for offset, stride, first, width, _ in layout.tiles[: layout.n_small_tiles].tolist():
        tile = np.ndarray((layout.n_rows, stride), np.uint8, bins.cells, offset)
        for lane in range(stride):
            member = layout.members[first + lane % width]
            tile[:, lane] = layout.column(bins.cells, member) if lane < width else 0
    return np.asarray(np.isnan(values).any(axis=0))
