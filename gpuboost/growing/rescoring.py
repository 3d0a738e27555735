"""Rows whose scores are rebuilt from finished trees, for boosting that changes their leaves.

A row's leaf in a tree does not depend on the leaves' values, so it is found once and kept.
"""

from typing import Any

import numpy as np

from gpuboost.backends.interface import Backend, Rows
from gpuboost.data.dataset import Dataset, Features
from gpuboost.data.rows import descend
from gpuboost.model.forest import Forest
from gpuboost.model.packed import PackedForest

_KEPT_BYTES = 2**30  # for one dataset's leaves; later trees are descended each time
_CELLS_AT_ONCE = 2**25
_MOST_TREES_AT_ONCE = 16


def _packed(forest: Forest, trees: np.ndarray) -> PackedForest:
    return PackedForest(forest.take_trees(trees, np.array([0, len(trees)])))


def _at_hand(backend: Any, features: Features) -> Features:
    """Values in the back end's memory, if they fit. Otherwise each round reads them in pieces."""
    n_bytes = 8 * features.n_rows * features.schema.n_features
    on_card = backend.xp is not np
    if features.is_mapped or (on_card and n_bytes > backend.free_bytes() // 2):
        return features
    values = backend.readable(features.matrix())
    is_streamed = isinstance(values, np.ndarray) and on_card
    return Features(backend.upload(values) if is_streamed else values, features.schema)


class Rescored:
    def __init__(self, backend: Backend, data: Dataset, rows: Rows) -> None:
        self.backend, self.scores, self.n_rows = backend, rows.scores, data.features.n_rows
        self.features = _at_hand(backend, data.features)
        self.trees_at_once = max(1, min(_CELLS_AT_ONCE // max(self.n_rows, 1), _MOST_TREES_AT_ONCE))

    def find_leaves(self, forest: Forest, trees: np.ndarray, leaves: Any) -> None:
        """Fill (trees, rows) `leaves` with the node that each row reaches."""
        for first in range(0, len(trees), self.trees_at_once):
            some = trees[first : first + self.trees_at_once]
            found = self.backend.empty((self.n_rows, len(some)), np.float32)
            descend(
                self.backend, _packed(forest, some), self.features, range(len(some)), None, found
            )
            self.backend.settle()
            leaves[first : first + len(some)] = found.T.astype(leaves.dtype, copy=False)

    def add_leaves(
        self, forest: Forest, trees: np.ndarray, values: np.ndarray, leaves: Any
    ) -> None:
        """Add `trees` in order, with these `values` by node. `leaves` is by listed tree."""
        trees = trees[np.argsort(forest.tree_output[trees], kind="stable")]  # a score at a time
        places = np.searchsorted(forest.listed_trees(), forest.first_copies()[trees])
        table = np.column_stack([places, forest.tree_ptr[trees], forest.tree_output[trees]])
        if len(table):
            upload = self.backend.upload
            self.backend.add_by_leaf(leaves, upload(table), upload(values), self.scores)


class Remembered(Rescored):
    """For a forest that only grows longer: it keeps the rows' leaves in the first trees."""

    def __init__(self, backend: Backend, data: Dataset, rows: Rows, most_nodes: int) -> None:
        super().__init__(backend, data, rows)
        dtype, self._most_nodes = (np.uint8, 2**8) if most_nodes <= 2**8 else (np.float32, 2**24)
        self._leaves, self._n_known = backend.empty((0, self.n_rows), dtype), 0
        self._most_trees = _KEPT_BYTES // max(self.n_rows * self._leaves.itemsize, 1)

    def _learn(self, forest: Forest, listed: np.ndarray) -> None:
        fits = np.diff(forest.tree_ptr)[listed[: self._most_trees]] <= self._most_nodes
        count, known = int(fits.cumprod().sum()), self._n_known
        if count > self._leaves.shape[0]:
            shape = min(2 * count, self._most_trees), self.n_rows
            self._leaves, old = self.backend.empty(shape, self._leaves.dtype), self._leaves
            self._leaves[:known] = old[:known]
        self.find_leaves(forest, listed[known:count], self._leaves[known:count])
        self._n_known = count

    def score(self, forest: Forest, chosen: np.ndarray | bool = True) -> None:
        """Make the scores the sum of the `chosen` trees."""
        listed = forest.listed_trees()
        self.backend.settle()
        self._learn(forest, listed)
        self.scores[...] = 0
        is_known = np.isin(forest.first_copies(), listed[: self._n_known])
        values = np.ascontiguousarray(forest.nodes["value"])
        self.add_leaves(forest, np.flatnonzero(chosen & is_known), values, self._leaves)
        if len(rest := np.flatnonzero(chosen & ~is_known)):
            packed = _packed(forest, rest)
            descend(self.backend, packed, self.features, range(len(rest)), self.scores, None)
