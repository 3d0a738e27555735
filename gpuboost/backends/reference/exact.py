"""The exact method: within a node, each distinct value is a bin of its own."""

from itertools import accumulate
from typing import Any

import numpy as np

from gpuboost.backends.interface import Wave
from gpuboost.backends.plan import Plan
from gpuboost.backends.reference.builder import Builder
from gpuboost.backends.reference.split import numeric_split
from gpuboost.backends.reference.tree import Node, Split
from gpuboost.formulas import thresholds


def _ranks(column: np.ndarray) -> np.ndarray:
    """Each value's place among those that a split can part."""
    order = np.argsort(column)
    steps = thresholds.can_part(column[order[:-1]], column[order[1:]])
    return np.append(0, np.cumsum(steps))[np.argsort(order)]


class ExactBuilder(Builder):
    def __init__(
        self, plan: Plan, values: Any, gamma: float, clock: np.ndarray, etas: np.ndarray
    ) -> None:
        super().__init__(plan, values, clock, etas)
        self.columns, self.gamma = values.T.astype(np.float64), gamma
        self.ranks = [_ranks(column) for column in self.columns]
        self.is_complete = ~np.isnan(self.columns).any(axis=1)

    def build_histograms(self, wave: Wave, step: int) -> None:
        """The bins differ from node to node, so each search makes its own."""

    def _search(self, node: Node, feature: int) -> Split:
        column, pairs = self.columns[feature], self.tree.pairs
        # A row that adds nothing, such as one of weight zero, does not move a threshold either.
        rows = node.rows[~np.isnan(column[node.rows]) & pairs[node.rows].any(axis=1)]
        bins = np.unique(self.ranks[feature][rows], return_inverse=True)[1]
        present = np.zeros((bins.max(initial=0) + 1, 2), np.int64)
        np.add.at(present, bins, pairs[rows])
        split = numeric_split(self.tree, node, feature, present, node.sums - present.sum(axis=0))
        right = split.goes_right[bins]
        split.threshold = -np.inf
        if not right.all():
            neighbours = column[rows[~right]].max(), column[rows[right]].min()
            split.threshold = float(thresholds.midpoint(*neighbours))
        split.default_left |= bool(self.is_complete[feature])
        return split

    def _goes_right(self, split: Split, values: Any, rows: np.ndarray) -> np.ndarray:
        x = values[rows, split.feature].astype(np.float64)
        return np.where(np.isnan(x), not split.default_left, x >= split.threshold)

    def finish(self, wave: Wave, step: int, scores: np.ndarray) -> None:
        self._prune()
        super().finish(wave, step, scores)

    def _prune(self) -> None:
        """From the bottom up, undo each split into two leaves that gains less than gamma."""
        nodes = self.tree.nodes
        is_kept = [True] * len(nodes)
        for node in reversed(nodes):
            left = node.left
            if left and node.gain < self.gamma and not (nodes[left].left or nodes[left + 1].left):
                is_kept[left] = is_kept[left + 1] = False
                node.left = None
        kept_before = list(accumulate(is_kept, initial=0))
        for node in nodes:
            node.left = node.left and kept_before[node.left]
        self.tree.nodes = [node for node, kept in zip(nodes, is_kept, strict=True) if kept]
