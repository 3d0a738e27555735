"""The best split of a node, from its histograms.

Candidates are listed in a fixed order and the first of the best wins, which settles ties.
"""

import numpy as np

from gpuboost.backends.layout import Cuts
from gpuboost.backends.reference.tree import Node, Split, Tree
from gpuboost.formulas import gain
from gpuboost.formulas.elementary import ordered_bits


def _scores(tree: Tree, node: Node, left_sums: np.ndarray, monotone: float) -> np.ndarray:
    left, right = left_sums * tree.units, (node.sums - left_sums) * tree.units
    terms = (*left.T, *right.T, *tree.penalties, tree.least_hess)
    if tree.plan["is_bounded"]:
        return np.asarray(gain.bounded_split_score(*terms, node.lower, node.upper, monotone))
    return np.asarray(gain.free_split_score(*terms))


def numeric_split(
    tree: Tree, node: Node, feature: int, present: np.ndarray, missing: np.ndarray
) -> Split:
    """Bins below b go left, for each b; missing values go right, or else left."""
    below = np.cumsum(present, axis=0) - present
    left_sums = np.stack([below, below + missing], axis=1).reshape(-1, 2)
    scores = _scores(tree, node, left_sums, tree.plan.monotone[feature])
    best = int(scores.argmax())
    goes_right = np.arange(len(present)) >= best // 2
    return Split(scores[best], feature, left_sums[best], best % 2 == 1, goes_right)


def _category_sets(tree: Tree, present: np.ndarray) -> list[np.ndarray]:
    """The sets that might go right: everything, then single categories or the extremes."""
    codes = np.arange(len(present))
    seen = codes[present[:, 1] > 0]
    if len(codes) < tree.plan["max_cat_to_onehot"]:
        return [codes, *seen[:, None]]
    sums = (present[seen] * tree.units).T
    ordered = seen[np.argsort(gain.category_rank(seen, *sums, *tree.penalties, tree.least_hess))]
    sizes = range(1, min(len(seen) // 2, tree.plan["max_cat_threshold"] - 1) + 1)
    return [codes, *(ordered[:size] for size in sizes), *(ordered[-size:] for size in sizes)]


def _categorical_split(
    tree: Tree, node: Node, feature: int, present: np.ndarray, missing: np.ndarray
) -> Split:
    """A set goes right; missing values go left with the other categories, or else right."""
    sets = _category_sets(tree, present)
    others = node.sums - np.array([present[chosen].sum(axis=0) for chosen in sets])
    left_sums = np.stack([others, others - missing], axis=1).reshape(-1, 2)
    scores = _scores(tree, node, left_sums, 0.0)
    best = int(scores.argmax())
    goes_right = np.isin(np.arange(len(present)), sets[best // 2])
    return Split(scores[best], feature, left_sums[best], best % 2 == 0, goes_right)


def binned_split(tree: Tree, node: Node, feature: int, cuts: Cuts) -> Split:
    histogram = node.histograms[feature]
    present = histogram[:-1] if cuts.has_missing[feature] else histogram
    missing = node.sums - present.sum(axis=0)
    if cuts.n_categories[feature]:
        return _categorical_split(tree, node, feature, present, missing)
    return with_threshold(numeric_split(tree, node, feature, present, missing), cuts)


def with_threshold(split: Split, cuts: Cuts) -> Split:
    feature = split.feature
    edges = np.append(-np.inf, cuts.values[cuts.ptr[feature] : cuts.ptr[feature + 1]])
    split.threshold = edges[split.goes_right.argmax()]
    return split


def choose_split(tree: Tree, node: Node, splits: list[Split]) -> None:
    """Set the node's split and gain, if the best of `splits` is worth making."""
    if splits:
        best = max(splits, key=lambda split: split.score)
        parent = gain.node_score(*node.sums * tree.units, *tree.penalties, node.lower, node.upper)
        gamma = tree.plan.rules["gamma"]
        node.gain = float(gain.split_gain(ordered_bits(best.score), parent, tree.least_gain, gamma))
        node.split = best if node.gain > 0 else None
