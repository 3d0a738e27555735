"""The steps of growing trees, one node at a time."""

import numpy as np

from gpuboost.backends.interface import Wave
from gpuboost.backends.layout import Bins
from gpuboost.backends.plan import Plan
from gpuboost.backends.records import BEST_FIRST
from gpuboost.backends.reference.split import binned_split, choose_split
from gpuboost.backends.reference.tree import Node, Split, Tree
from gpuboost.formulas import gain, random
from gpuboost.formulas.fixed_point import N_STATISTICS
from gpuboost.model.forest import LEAF, NODE, Forest


class Builder:
    capacity = 1
    n_steps: int | None = None

    def __init__(self, plan: Plan, bins: Bins, clock: np.ndarray, etas: np.ndarray) -> None:
        self.plan, self.bins, self.clock, self.etas = plan, bins, clock, etas
        self.wave_size = 1
        self.kept: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def _place(self, wave: Wave) -> int:
        return wave.first_output * self.plan["n_parallel"] + wave.parallel

    def plant(self, wave: Wave, gradients: np.ndarray, statistics: np.ndarray) -> None:
        drawn_for = wave.parallel if self.plan["is_vector"] else self._place(wave)
        key = int(random.tree_key(self.plan["seed"], self.clock["round"][0], drawn_for))
        described = statistics.reshape(-1, N_STATISTICS)[wave.first_output]
        self.tree = Tree(self.plan, key, gradients[wave.first_output], described)

    def build_histograms(self, wave: Wave, step: int) -> None:
        for node in self.tree.new:
            for feature, n_bins in enumerate(self.bins.cuts.n_bins):
                histogram = np.zeros((n_bins, 2), np.int64)
                column = self.bins.layout.column(self.bins.cells, feature)
                np.add.at(histogram, column[node.rows], self.tree.pairs[node.rows])
                node.histograms.append(self.plan.peers.sum(histogram))

    def find_splits(self, wave: Wave, step: int) -> None:
        for node in self.tree.new:
            features = self.tree.allowed_features(node)
            choose_split(self.tree, node, [self._search(node, feature) for feature in features])
        self.tree.open_new_nodes()

    def _search(self, node: Node, feature: int) -> Split:
        return binned_split(self.tree, node, feature, self.bins.cuts)

    def expand(self, wave: Wave, step: int) -> None:
        tree = self.tree
        count = self.plan["max_leaves"] - (len(tree.nodes) + 1) // 2
        if self.plan["order"] == BEST_FIRST:
            tree.open.sort(key=lambda node: -node.gain)  # stable, so the oldest wins a tie
            count = min(count, 1)
        tree.just_split, tree.open = tree.open[:count], tree.open[count:]
        children: list[Node] = []
        for node in tree.just_split:
            node.left = len(tree.nodes) + len(children)
            children += self._children(node)
        tree.nodes += children
        tree.new = [child for child in children if child.depth < self.plan["max_depth"]]

    def _children(self, node: Node) -> list[Node]:
        assert node.split
        feature = node.split.feature
        sums = node.split.left_sums, node.sums - node.split.left_sums
        weights = [self.tree.weight(of_child, node) for of_child in sums]
        limits = node.lower, node.upper, self.plan.monotone[feature]
        children = []
        for side in (0, 1):
            lower, upper = gain.child_bounds(*weights, *limits, side)
            path = int(random.draw(node.path, side))
            features = node.path_features | {feature}
            children.append(Node(sums[side], lower, upper, node.depth + 1, path, features))
        return children

    def is_growing(self, wave: Wave) -> bool:
        return bool(self.tree.just_split)

    def _goes_right(self, split: Split, bins: Bins, rows: np.ndarray) -> np.ndarray:
        by_bin = np.append(split.goes_right, not split.default_left)  # the missing bin is last
        return by_bin[bins.layout.column(bins.cells, split.feature)[rows]]

    def partition(self, wave: Wave, step: int) -> None:
        for node in self.tree.just_split:
            assert node.split and node.left
            right = self._goes_right(node.split, self.bins, node.rows)
            self.tree.nodes[node.left].rows = node.rows[~right]
            self.tree.nodes[node.left + 1].rows = node.rows[right]

    def finish(self, wave: Wave, step: int, scores: np.ndarray) -> None:
        tree, eta = self.tree, self.etas[self.clock["place"][0]]
        saved, categories = np.zeros(len(tree.nodes), NODE), [np.zeros(0, np.int32)]
        for record, node in zip(saved, tree.nodes, strict=True):
            weight = tree.weight(node.sums, node)
            record["weight"] = gain.saved(weight)
            record["cover"] = gain.saved(node.sums[1] * tree.units[1])
            if node.left is None or node.split is None:
                record["left"], record["value"] = LEAF, gain.saved(weight * eta)
                continue
            record["left"], record["gain"] = node.left, gain.saved(node.gain)
            record["feature"] = node.split.feature
            record["default_left"] = node.split.default_left
            if node.split.threshold is None:
                categories.append(np.flatnonzero(node.split.goes_right).astype(np.int32))
                record["n_categories"] = len(categories[-1])
            else:
                record["threshold"] = node.split.threshold
        self.kept[self._place(wave)] = saved, np.concatenate(categories)
        self.add_leaves(wave, self.bins, scores)

    def add_leaves(self, wave: Wave, bins: Bins, scores: np.ndarray) -> None:
        position = np.zeros(scores.shape[1], np.int64)
        for index, node in enumerate(self.tree.nodes):
            if node.left and node.split:
                rows = np.flatnonzero(position == index)
                position[rows] = node.left + self._goes_right(node.split, bins, rows)
        scores[wave.first_output] += self.kept[self._place(wave)][0]["value"][position]

    def collect(self, n_rounds: int) -> Forest:
        nodes, categories = zip(*(self.kept[i] for i in range(len(self.kept))), strict=True)
        sizes = np.array([[len(tree) for tree in nodes]])
        all_nodes = np.concatenate(nodes, dtype=NODE)
        return self.plan.forest(all_nodes, np.concatenate(categories), sizes)
