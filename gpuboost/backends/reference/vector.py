"""A tree with vector leaves: one tree for each output, all split alike.

A split's score is the sum of its outputs'. The sets tried at a categorical feature are all its
categories, and then each one alone, or the best set of each output in turn.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpuboost.backends.interface import Wave
from gpuboost.backends.layout import Bins, Cuts
from gpuboost.backends.plan import Plan
from gpuboost.backends.reference.builder import Builder
from gpuboost.backends.reference.split import binned_split, with_threshold
from gpuboost.backends.reference.tree import Node, Split, Tree
from gpuboost.formulas import gain, vector
from gpuboost.model.forest import Forest

# The same node in each output's tree.
Copies = Sequence[tuple[Tree, Node]]


def _ranks(copies: Copies, sums: np.ndarray, extra: np.ndarray, monotone: float) -> np.ndarray:
    """Rank each of (outputs, candidates, 2) left `sums`, without and then with the extra."""
    score, left_hess, extra_hess, hess, least_hess = 0.0, 0.0, 0.0, 0.0, 0.0
    for (tree, node), own, own_extra in zip(copies, sums, extra, strict=True):
        left = np.stack([own, own + own_extra])
        terms = (*(left * tree.units).T, *((node.sums - left) * tree.units).T, *tree.penalties)
        if tree.plan["is_bounded"]:
            score += vector.bounded_output_score(*terms, node.lower, node.upper, monotone)
        else:
            score += vector.free_output_score(*terms)
        left_hess += own[:, 1] * tree.units[1]
        extra_hess += own_extra[1] * tree.units[1]
        hess += node.sums[1] * tree.units[1]
        least_hess += tree.least_hess
    left_hessians = np.stack([left_hess, left_hess + extra_hess], axis=1)
    return np.ravel(vector.vector_rank(score, left_hessians, hess, least_hess))


def _category_sets(copies: Copies, feature: int, cuts: Cuts) -> np.ndarray:
    n_codes = cuts.n_categories[feature]
    if n_codes < copies[0][0].plan["max_cat_to_onehot"]:
        return np.vstack([np.ones(n_codes, bool), np.eye(n_codes, dtype=bool)])
    splits = [binned_split(tree, node, feature, cuts) for tree, node in copies]
    proposed = [split.goes_right for split in splits if split.score > -np.inf]
    return np.array([np.ones(n_codes, bool), *proposed])


def _feature_splits(copies: Copies, feature: int, cuts: Cuts) -> tuple[int, list[Split]]:
    """The best rank at one feature, and that split as each output sees it."""
    histograms = np.array([node.histograms[feature] for _, node in copies])
    totals = np.array([node.sums for _, node in copies])
    present = histograms[:, :-1] if cuts.has_missing[feature] else histograms
    missing = totals - present.sum(axis=1)
    is_categorical = cuts.n_categories[feature] > 0
    if is_categorical:
        sets = _category_sets(copies, feature, cuts)
        sums, extra = totals[:, None] - sets.astype(np.int64) @ present, -missing
    else:
        sums, extra = np.cumsum(present, axis=1) - present, missing
    ranks = _ranks(copies, sums, extra, copies[0][0].plan.monotone[feature])
    best, has_extra = divmod(int(ranks.argmax()), 2)
    goes_right = sets[best] if is_categorical else np.arange(present.shape[1]) >= best
    default_left = bool(has_extra != is_categorical)
    left_sums = sums[:, best] + has_extra * extra
    splits = [Split(0.0, feature, own, default_left, goes_right) for own in left_sums]
    return ranks.max(), splits if is_categorical else [with_threshold(s, cuts) for s in splits]


def _find_split(copies: Copies, cuts: Cuts) -> None:
    first_tree, first_node = copies[0]
    features = first_tree.allowed_features(first_node)
    if not len(features):
        return
    found = [_feature_splits(copies, feature, cuts) for feature in features]
    rank, splits = max(found, key=lambda pair: pair[0])
    parent, least_gain = 0.0, 0.0
    for tree, node in copies:
        parent += gain.node_score(*node.sums * tree.units, *tree.penalties, node.lower, node.upper)
        least_gain += tree.least_gain
    total = float(gain.split_gain(rank, parent, least_gain, first_tree.plan.rules["gamma"]))
    for (_, node), split in zip(copies, splits, strict=True):
        node.gain, node.split = total, split if total > 0 else None


def _for_each_output(step: Callable[..., None]) -> Callable[..., None]:
    def steps(self: "VectorBuilder", wave: Wave, *args: Any) -> None:
        for output, builder in enumerate(self.builders):
            step(builder, Wave(output, 1, wave.parallel), *args)

    return steps


class VectorBuilder:
    capacity = 1
    n_steps: int | None = None

    def __init__(self, plan: Plan, bins: Bins, clock: np.ndarray, etas: np.ndarray) -> None:
        self.wave_size, self.cuts = plan["n_outputs"], bins.cuts
        self.builders = [Builder(plan, bins, clock, etas) for _ in range(self.wave_size)]
        for builder in self.builders:
            builder.kept = self.builders[0].kept

    plant = _for_each_output(Builder.plant)
    build_histograms = _for_each_output(Builder.build_histograms)
    expand = _for_each_output(Builder.expand)
    partition = _for_each_output(Builder.partition)
    finish = _for_each_output(Builder.finish)
    add_leaves = _for_each_output(Builder.add_leaves)

    def find_splits(self, wave: Wave, step: int) -> None:
        trees = [builder.tree for builder in self.builders]
        for nodes in zip(*(tree.new for tree in trees), strict=True):
            _find_split(list(zip(trees, nodes, strict=True)), self.cuts)
        for tree in trees:
            tree.open_new_nodes()

    def is_growing(self, wave: Wave) -> bool:
        return self.builders[0].is_growing(wave)

    def collect(self, n_rounds: int) -> Forest:
        return self.builders[0].collect(n_rounds)
