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


def _own_score(tree: Tree, node: Node) -> float:
    return gain.node_score(*node.sums * tree.units, *tree.penalties, node.lower, node.upper)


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


def _category_sets(tree: Tree, present: np.ndarray) -> tuple[list[np.ndarray], int, float]:
    """The sets that might go right: everything, then single categories or the extremes.

    Also returns how many categories they are chosen from, and the strength of their discount.
    """
    plan, codes, sums = tree.plan, np.arange(len(present)), present * tree.units
    rule = len(codes), plan["max_cat_to_onehot"], plan.rules["cat_regularization"]
    root_hess = tree.nodes[0].sums[1] * tree.units[1]
    strength, lightest, smoothing = gain.category_guard(*rule, root_hess, plan["all_rows"])
    seen = codes[(present[:, 1] > 0) & (sums[:, 1] >= lightest)]
    if len(codes) < plan["max_cat_to_onehot"]:
        return [codes, *seen[:, None]], len(seen), strength
    penalties = tree.penalties[0] + smoothing, tree.penalties[1], tree.least_hess
    ordered = seen[np.argsort(gain.category_rank(seen, *sums[seen].T, *penalties))]
    # Where light categories stay left, a set is more than the mirror of the others seen.
    half = (len(seen) + int(strength > 0)) // 2
    sizes = range(1, min(half, plan["max_cat_threshold"] - 1) + 1)
    runs = [*(ordered[:size] for size in sizes), *(ordered[-size:] for size in sizes)]
    return [codes, *runs], len(seen), strength


def _categorical_split(
    tree: Tree, node: Node, feature: int, present: np.ndarray, missing: np.ndarray
) -> Split:
    """A set goes right; missing values go left with the other categories, or else right."""
    sets, n_seen, strength = _category_sets(tree, present)
    others = node.sums - np.array([present[chosen].sum(axis=0) for chosen in sets])
    left_sums = np.stack([others, others - missing], axis=1).reshape(-1, 2)
    ranks = ordered_bits(_scores(tree, node, left_sums, 0.0))
    sizes = np.repeat([0, *map(len, sets[1:])], 2)
    ranks = gain.discounted_rank(ranks, _own_score(tree, node), sizes, n_seen, strength)
    scores = gain.score_of(ranks)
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
        parent, gamma = _own_score(tree, node), tree.plan.rules["gamma"]
        node.gain = float(gain.split_gain(ordered_bits(best.score), parent, tree.least_gain, gamma))
        node.split = best if node.gain > 0 else None
