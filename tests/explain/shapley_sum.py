"""Shapley values from their definition: a sum over every set of known features, in float64."""

from itertools import combinations
from math import comb

import numpy as np


def _goes_right(forest, index, x):
    node, ptr = forest.nodes[index], forest.category_ptr()
    if np.isnan(x):
        return not node["default_left"]
    if node["n_categories"]:
        return x in forest.categories[ptr[index] : ptr[index + 1]]
    return float(x) >= node["threshold"]


def _sides(forest, root, index):
    left = root + forest.nodes[index]["left"]
    covers = forest.nodes["cover"][left : left + 2].astype(float)
    return left, covers[1] / covers.sum() if covers.sum() else 0.5


def _expected(forest, root, index, row):
    """The value under each set of known features; set s holds feature f if its bit f is 1."""
    node = forest.nodes[index]
    if node["left"] < 0:
        return np.full(2 ** len(row), float(node["value"]))
    left, share = _sides(forest, root, index)
    known = np.arange(2 ** len(row)) >> node["feature"] & 1
    right = np.where(known, _goes_right(forest, index, row[node["feature"]]), share)
    below = [_expected(forest, root, left + side, row) for side in (0, 1)]
    return (1 - right) * below[0] + right * below[1]


def _game(model, row):
    forest, worth = model.forest, np.zeros((model.n_outputs, 2 ** len(row)))
    for root, output in zip(forest.tree_ptr[:-1], forest.tree_output, strict=True):
        worth[output] += _expected(forest, root, root, row)
    return worth + model.intercept[:, None]


def _weighted_sets(n_features, without):
    sets = np.arange(2**n_features)
    sets = sets[sets & without == 0]
    others = n_features - without.bit_count()
    return sets, np.array([1 / (others + 1) / comb(others, int(s).bit_count()) for s in sets])


def contributions(model, row):
    """(outputs, features + 1)."""
    worth, columns = _game(model, row), []
    for feature in range(len(row)):
        sets, weights = _weighted_sets(len(row), 1 << feature)
        columns.append((worth[:, sets | 1 << feature] - worth[:, sets]) @ weights)
    return np.stack([*columns, worth[:, 0]], axis=1)


def interactions(model, row):
    """(outputs, features + 1, features + 1)."""
    worth, width = _game(model, row), len(row) + 1
    pairs = np.zeros((model.n_outputs, width, width))
    for i, j in combinations(range(len(row)), 2):
        a, b = 1 << i, 1 << j
        sets, weights = _weighted_sets(len(row), a | b)
        joint = worth[:, sets | a | b] - worth[:, sets | a] - worth[:, sets | b] + worth[:, sets]
        pairs[:, i, j] = pairs[:, j, i] = joint @ weights / 2
    pairs[:, range(width), range(width)] = contributions(model, row) - pairs.sum(axis=2)
    return pairs


def along_the_path(model, row):
    """(outputs, features + 1): each split on the row's path gets its change in the mean."""
    forest, result = model.forest, np.zeros((model.n_outputs, len(row) + 1))
    result[:, -1] = model.intercept
    for root, output in zip(forest.tree_ptr[:-1], forest.tree_output, strict=True):
        index, mean = root, _expected(forest, root, root, row)[0]
        result[output, -1] += mean
        while forest.nodes[index]["left"] >= 0:
            feature = forest.nodes[index]["feature"]
            index = _sides(forest, root, index)[0] + _goes_right(forest, index, row[feature])
            before, mean = mean, _expected(forest, root, index, row)[0]
            result[output, feature] += mean - before
    return result
