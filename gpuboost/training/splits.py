"""Parting a table's rows: into folds, or into those to train on and those held out."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpuboost.backends import choose_backend
from gpuboost.data.dataset import Features
from gpuboost.data.dmatrix import DMatrix
from gpuboost.data.views import Views
from gpuboost.errors import XGBoostError
from gpuboost.params import Params

# The rows to train on, and those to test on.
Split = tuple[Any, Any]

_SHARE_OF_A_CARD = 0.25  # for a table's values and their folds; bins and trees need the rest


def _shuffled_within(strata: np.ndarray, seed: int) -> np.ndarray:
    """The places in order of their strata, and at random within each."""
    shuffled = np.random.default_rng(seed % 2**64).permutation(len(strata))
    return shuffled[np.argsort(strata[shuffled], kind="stable")]


def deal(strata: np.ndarray, n_parts: int, seed: int) -> np.ndarray:
    """A random part for each place, with every stratum spread evenly over the parts."""
    parts = np.empty(len(strata), np.intp)
    parts[_shuffled_within(strata, seed)] = np.arange(len(strata)) % n_parts
    return parts


def hold_out(strata: np.ndarray, share: float, seed: int) -> np.ndarray:
    """A mask of random places. Each stratum gives the same share, and keeps at least one."""
    order, sizes = _shuffled_within(strata, seed), np.bincount(strata)
    place_in_stratum = np.arange(len(strata)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    held = np.empty(len(strata), np.bool_)
    held[order] = place_in_stratum < np.repeat((sizes * share).astype(np.intp), sizes)
    return held


def draw_folds(
    data: DMatrix, nfold: int, stratified: bool, folds: Any, seed: int, shuffle: bool
) -> list[Split]:
    """Without `folds`, the test rows are those that XGBoost draws from the same seed."""
    rows, query = np.arange(data.num_row()), data.dataset().query
    if folds is None and query is not None:
        return _folds_of_queries(query, nfold, stratified, seed, shuffle)
    if folds is None and not 2 <= nfold <= len(rows):
        raise XGBoostError(f"nfold must be from 2 to the number of rows, {len(rows)}, not {nfold}.")
    if folds is None and stratified:
        from sklearn.model_selection import StratifiedKFold

        folds = StratifiedKFold(nfold, shuffle=shuffle, random_state=seed if shuffle else None)
    if folds is None:
        order = np.random.RandomState(seed).permutation(rows) if shuffle else rows
        return [(np.delete(rows, test), np.sort(test)) for test in np.array_split(order, nfold)]
    if hasattr(folds, "split"):
        folds = folds.split(rows, data.get_label(), *([] if query is None else [query]))
    if not (splits := list(folds)):
        raise XGBoostError("folds is empty.")
    return splits


def _folds_of_queries(
    query: np.ndarray, nfold: int, stratified: bool, seed: int, shuffle: bool
) -> list[Split]:
    """A query stays whole."""
    count = int(query.max()) + 1
    if stratified or not 2 <= nfold <= count:
        raise XGBoostError(
            f"Folds of whole queries cannot be stratified, and nfold must be from 2 to {count}."
        )
    order = np.random.RandomState(seed).permutation(count) if shuffle else np.arange(count)
    masks = (np.isin(query, test) for test in np.array_split(order, nfold))
    return [(np.flatnonzero(~is_test), np.flatnonzero(is_test)) for is_test in masks]


def placed_for_folds(
    data: DMatrix, params: Mapping[str, Any], n_rounds: int, n_folds: int, n_copies: int
) -> DMatrix:
    """`data` on the card that will train, so that folds are cut from it there.

    It stays where it is unless it is a dense host matrix that fits beside `n_copies` of itself.
    """
    features = data.dataset().features
    values = features.values
    if not isinstance(values, np.ndarray) or params.get("tree_method") == "exact":
        return data
    device = params.get("device", Params.device)
    work = values.size * max(params.get("num_class", 0), 1) * n_rounds * n_folds
    backend: Any = choose_backend(device, params.get("nthread", 0), work=work)
    is_card = backend.name.startswith("cuda")
    if not is_card or values.nbytes * (n_copies + 1) > backend.total_bytes * _SHARE_OF_A_CARD:
        return data
    placed = copy.copy(data)
    with backend.active():
        on_card = Features(backend.upload(values), features.schema)
    placed._views = Views(on_card, data._views.declared)
    return placed
