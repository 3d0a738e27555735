"""Where each feature is cut: weighted quantiles of a sample of the rows."""

from typing import Any

import numpy as np

from gpuboost.backends.interface import Backend
from gpuboost.backends.layout import Cuts
from gpuboost.backends.reference.binning import begins_bin
from gpuboost.backends.sparse import SparseCuts, SparseMatrix
from gpuboost.formulas import thresholds
from gpuboost.formulas.random import Purpose, draw
from gpuboost.model.forest import offsets_of

_SAMPLE_ROWS = 2**16
_SAMPLE_ROWS_PER_BIN = 16
_WEIGHT_BITS = 22  # with 2²⁰ rows and 2¹⁶ bins, products stay within an int64
# With this share of its cells listed, a matrix's dense bins are the smaller and the faster.
_LEAST_DENSE_SHARE = 0.25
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
    if isinstance(values, SparseMatrix):
        sample = values[rows] if len(rows) < values.shape[0] else values
        picks, counts, has_missing = _pick_from_entries(sample, integers, budgets)
    else:
        padded, counts, has_missing = backend.pick_quantiles(values, rows, integers, budgets)
        picks = padded[np.arange(padded.shape[1]) < counts[:, None]]
    owners = np.repeat(np.arange(len(counts)), counts)
    cuts, kept = _between_picks(picks)
    kept &= (owners[1:] == owners[:-1]) & (n_categories == 0)[owners[1:]]
    cuts, n_cuts = cuts[kept], np.bincount(owners[1:][kept], minlength=len(counts))
    if len(rows) < values.shape[0]:
        # The sample may have missed a column's rare values, so fence off its common one.
        fenced = (counts > 0) & (n_cuts == 0) & (n_categories == 0)
        fences = _around(picks[(np.cumsum(counts) - counts)[fenced]])[:, int(max_bin <= 2) :]
        cuts = np.insert(cuts, np.cumsum(n_cuts)[fenced].repeat(fences.shape[1]), fences.ravel())
        n_cuts[fenced] = fences.shape[1]
    ptr = offsets_of(n_cuts)
    kind = SparseCuts if _is_better_sparse(values) else Cuts
    return kind(cuts, ptr, n_categories, has_missing | known_missing | (n_categories > 0))


def _is_better_sparse(values: Any) -> bool:
    if not isinstance(values, SparseMatrix):
        return False
    return len(values.values) < _LEAST_DENSE_SHARE * values.shape[0] * values.shape[1]


def _pick_from_entries(
    sample: SparseMatrix, weights: np.ndarray, budgets: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What `Backend.pick_quantiles` finds in the dense form, but with the picks end to end."""
    from scipy.sparse import csr_matrix

    n_features, has_missing = sample.shape[1], sample.has_missing()
    absent = weights.sum() - sample.as_scipy(np.ones(len(sample.values), np.int8)).T @ weights
    # A feature's absent cells are one more entry, with all their weight.
    features = np.concatenate([sample.columns, np.arange(n_features, dtype=np.int32)])
    values = np.concatenate([sample.values, np.full(n_features, sample.fill, sample.dtype)])
    mass = np.concatenate([np.repeat(weights, np.diff(sample.ptr)), absent])
    present = ~np.isnan(values) & (mass > 0)
    distinct, ranks = np.unique(values[present], return_inverse=True)
    table = csr_matrix((mass[present], (features[present], ranks)), (n_features, len(distinct)))
    kept, counts = np.ones(table.nnz, bool), np.diff(table.indptr).astype(np.int64)
    budget = np.where(has_missing, budgets[:, 1], budgets[:, 0])
    for feature in np.flatnonzero(counts > budget):
        own = slice(table.indptr[feature], table.indptr[feature + 1])
        kept[own] = begins_bin(table.data[own], budget[feature])
        counts[feature] = np.count_nonzero(kept[own])
    return distinct[table.indices[kept]].astype(np.float64), counts, has_missing


def _between_picks(picks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A cut just below each pick but the first, and whether it parts that pick from the last.

    It is one that float32 can state, unless float32 would merge the two.
    """
    picks = np.clip(picks, -thresholds.FARTHEST, thresholds.FARTHEST)
    rounded = thresholds.nearest_cut(picks)
    differ = rounded[1:] != rounded[:-1]
    cuts = np.where(differ, thresholds.from_float32(rounded[1:]), picks[1:])
    return cuts, thresholds.can_part(picks[:-1], picks[1:])


def _around(values: np.ndarray) -> np.ndarray:
    at = np.minimum(thresholds.nearest_cut(values), _FLOAT32.max / 2)
    above = np.maximum(np.nextafter(at, np.float32(np.inf)), at + _FLOAT32.smallest_normal)
    return thresholds.from_float32(np.stack([at, above], axis=1))
