"""The cuts of a table that is in batches or on several workers: those it would have if whole."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuboost.backends.arrays import namespace, to_host
from gpuboost.backends.interface import Backend
from gpuboost.backends.layout import Cuts
from gpuboost.backends.peers import Peers
from gpuboost.backends.sparse import SparseMatrix, stacked
from gpuboost.data.cuts import find_cuts, sample_rows


def own_sample_rows(
    peers: Peers, n_rows: int, max_bin: int, weight: np.ndarray | None
) -> np.ndarray:
    """Those of this worker's rows that are in the whole table's sample."""
    if peers.row_ids is None:
        return sample_rows(n_rows, max_bin, weight)

    def choose(parts: list[np.ndarray]) -> np.ndarray:
        weightless = np.sort(np.concatenate(parts)).astype(np.int64)
        places = sample_rows(peers.n_rows - len(weightless), max_bin, None)
        return places + np.searchsorted(weightless - np.arange(len(weightless)), places, "right")

    chosen = peers.combine(peers.row_ids[slice(0) if weight is None else weight == 0], choose)
    is_chosen = np.zeros(peers.n_rows, bool)
    is_chosen[chosen] = True
    return np.flatnonzero(is_chosen[peers.row_ids])


def taken(values: Any, rows: np.ndarray) -> Any:
    """Rows of any matrix, on the host."""
    if isinstance(values, SparseMatrix):
        return values[rows]
    return to_host(values[namespace(values).asarray(rows)])


def columns_with_nan(values: Any) -> np.ndarray:
    if isinstance(values, SparseMatrix):
        return values.has_missing()
    return to_host(namespace(values).isnan(values).any(axis=0))


def cuts_of_sample(
    backend: Backend,
    peers: Peers,
    pieces: Sequence[Any],
    weights: np.ndarray | None,
    has_missing: np.ndarray,
    n_categories: np.ndarray,
    max_bin: int,
    n_rows: int,
) -> Cuts:
    """`pieces` hold the sampled ones of this worker's `n_rows`. The first worker cuts."""

    def cut(parts: list[tuple[Sequence[Any], Any, np.ndarray]]) -> Cuts:
        every = [piece for own, _, _ in parts for piece in own if piece.shape[0]]
        rows = np.arange(sum(piece.shape[0] for piece in every))
        # A row that is not among `rows` tells find_cuts that the sample may have missed values.
        sample = stacked(every + [every[0][:1]] * (len(rows) < peers.count(n_rows)))
        all_weights = None if weights is None else np.concatenate([part[1] for part in parts])
        known = np.logical_or.reduce([part[2] for part in parts])
        return find_cuts(backend, sample, n_categories, max_bin, rows, all_weights, known)

    return peers.combine((pieces, weights, has_missing), cut)
