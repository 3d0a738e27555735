"""Rows through a packed forest."""

import numpy as np

from gpuboost.model.packed import PackedForest


def _leaves(forest: PackedForest, values: np.ndarray, root: int, depth: int) -> np.ndarray:
    node = np.full(len(values), root)
    for _ in range(depth):
        step = forest.steps[node]
        feature, missing_right = np.divmod(forest.columns[step["column"]], 2)
        x = values[np.arange(len(values)), feature].astype(np.float64)
        x[np.isnan(x) & (missing_right == 1)] = np.inf
        first_word = forest.set_ptr[node]
        is_code = (x >= 0) & (x < 32 * (forest.set_ptr[node + 1] - first_word))
        code = np.where(is_code, x, 0).astype(np.int64)
        in_set = is_code & ((forest.sets[first_word + code // 32] >> code % 32) & 1 == 1)
        node = step["left"] + ((x >= step["threshold"]) | in_set)
    return node


def predict(
    forest: PackedForest,
    values: np.ndarray,
    trees: range,
    scores: np.ndarray | None,
    leaves: np.ndarray | None,
) -> None:
    for place, (root, depth, output, _) in enumerate(forest.trees[trees].tolist()):
        reached = _leaves(forest, values, root, depth)
        if scores is not None:
            scores[output] += forest.values[reached]
        if leaves is not None:
            leaves[:, place] = reached - root
