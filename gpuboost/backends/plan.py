"""The parameters of a fit, in the form that tree builders read."""

from dataclasses import dataclass

import numpy as np

from gpuboost.backends.peers import ALONE, Peers
from gpuboost.backends.records import BEST_FIRST
from gpuboost.model.forest import Forest, offsets_of

UNLIMITED = 2**31 - 1  # as a depth or a number of leaves


@dataclass(frozen=True, eq=False)
class Plan:
    rules: np.ndarray  # one RULES record
    monotone: np.ndarray  # float64 −1, 0 or 1 by feature
    # How many features a tree, each of its levels and each of their nodes draw.
    feature_counts: np.ndarray
    feature_weights: np.ndarray
    groups: np.ndarray | None  # (groups, features) uint8: which features may share a path
    peers: Peers = ALONE  # the rule n_rows counts only this worker's rows

    def __getitem__(self, rule: str) -> int:
        return int(self.rules[rule])

    @property
    def all_rows(self) -> int:
        return self.peers.count(self["n_rows"])

    @property
    def masks_features(self) -> bool:
        return self.groups is not None or self.feature_counts[-1] < self["n_features"]

    @property
    def most_leaves(self) -> int:
        return min(self["max_leaves"], 2 ** min(self["max_depth"], 31), max(self.all_rows, 2))

    @property
    def most_steps(self) -> int:
        """Steps to finish a tree, when a step splits all the nodes that its order allows."""
        splits = self.most_leaves - 1
        return max(1, splits if self["order"] == BEST_FIRST else min(self["max_depth"], splits))

    def forest(self, nodes: np.ndarray, categories: np.ndarray, sizes: np.ndarray) -> Forest:
        """Group nodes into trees of (rounds, trees in a round) `sizes`."""
        n_rounds, per_round = sizes.shape
        outputs = np.arange(per_round, dtype=np.int32) // self["n_parallel"]
        tree_ptr = offsets_of(sizes.ravel())
        round_ptr = np.arange(n_rounds + 1) * per_round
        return Forest(nodes, categories, tree_ptr, np.tile(outputs, n_rounds), round_ptr)
