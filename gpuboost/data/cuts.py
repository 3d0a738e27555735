"""Where each feature is cut: weighted quantiles of a sample of the rows."""

from typing import Any

import numpy as np

from gpuboost.backends.interface import Backend
from gpuboost.backends.layout import Cuts
from gpuboost.formulas import thresholds
from gpuboost.formulas.random import Purpose, draw

_SAMPLE_ROWS = 2**16
_SAMPLE_ROWS_PER_BIN = 16
_WEIGHT_BITS = 22  # with 2²⁰ rows and 2¹⁶ bins, products stay within an int64
_FLOAT32 = np.finfo(np.float32)


def sample_rows(n_rows: int, max_bin: int, weight: np.ndarray | None) -> np.ndarray:
    """One row from each of many equal runs of the rows that have weight."""
    if weight is not None and not weight.all():
        weighted = np.flatnonzero(weight)
        return weighted[sample_rows(len(weighted), max_bin, None)]
    size = max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_BIN * max_bin)
    if n_rows <= size:
        return np.arange(n_rows)
    edges = np.arange(size + 1) * n_rows // size
    return np.asarray(edges[:-1] + draw(Purpose.CUT_SAMPLE.value, np.arange(size)) % np.diff(edges))


def _integer_weights(weights: np.ndarray) -> np.ndarray:
    scaled = np.ldexp(weights, _WEIGHT_BITS - np.frexp(weights.max())[1])
    return np.asarray(np.maximum(np.rint(scaled), 1), np.int64)


def find_cuts(
    backend: Backend,
    values: Any,
    n_categories: np.ndarray,
    max_bin: int,
    rows: np.ndarray,
    weights: np.ndarray | None,
    known_missing: np.ndarray,
) -> Cuts:
    """Cut by the sample `rows` and their `weights`.

    A feature spends one of its bins on missing values if the sample has some, or if it is
    `known_missing`.
    """
    budgets = np.maximum(2, max_bin - np.stack([known_missing, np.ones_like(known_missing)], 1))
    integers = _integer_weights(np.ones(len(rows)) if weights is None else weights)
    picks, counts, has_missing = backend.pick_quantiles(values, rows, integers, budgets)
    counts = np.where(n_categories, 0, counts)
    cuts, kept = _between_picks(picks)
    kept &= np.arange(1, picks.shape[1]) < counts[:, None]
    if len(rows) < values.shape[0]:
        # The sample may have missed a column's rare values, so fence off its common one.
        fenced = ((counts > 0) & ~kept.any(axis=1))[:, None]
        cuts = np.concatenate([_around(picks[:, 0]), cuts], axis=1)
        kept = np.concatenate([fenced & (max_bin > 2), fenced, kept], axis=1)
    ptr = np.concatenate([[0], np.cumsum(kept.sum(axis=1))])
    return Cuts(cuts[kept], ptr, n_categories, has_missing | known_missing | (n_categories > 0))


def _between_picks(picks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A cut just below each pick but the first, and whether it parts that pick from the last.

    It is one that float32 can state, unless float32 would merge the two.
    """
    picks = np.clip(picks, -thresholds.FARTHEST, thresholds.FARTHEST)
    rounded = thresholds.nearest_cut(picks)
    differ = rounded[:, 1:] != rounded[:, :-1]
    cuts = np.where(differ, thresholds.from_float32(rounded[:, 1:]), picks[:, 1:])
    return cuts, thresholds.can_part(picks[:, :-1], picks[:, 1:])


def _around(values: np.ndarray) -> np.ndarray:
    at = np.minimum(thresholds.nearest_cut(values), _FLOAT32.max / 2)
    above = np.maximum(np.nextafter(at, np.float32(np.inf)), at + _FLOAT32.smallest_normal)
    return thresholds.from_float32(np.stack([at, above], axis=1))
