"""A forest arranged so that a row descends it without branching."""

from typing import Any

import numpy as np

from gpuboost.errors import XGBoostError
from gpuboost.model.forest import LEAF, Forest, offsets_of

# At each level a row moves to ``left + (x >= threshold)``, or to left + 1 if x is in the
# node's set. Leaves have a NaN threshold and point to themselves.
STEP = np.dtype([("threshold", np.float64), ("column", np.int32), ("left", np.int32)], align=True)
PACKED_TREE = np.dtype([(name, np.int32) for name in ("root", "depth", "output", "has_sets")])
_MOST_SET_WORDS = 2**28


class PackedForest:
    """Column c is feature ``columns[c] // 2``; in odd ones a missing value reads as infinity.

    NaN fails every comparison, so it goes left, and infinity goes right. Node i's set is the
    bits of ``sets[set_ptr[i]:set_ptr[i + 1]]``.
    """

    def __init__(self, forest: Forest) -> None:
        nodes, roots = forest.nodes, forest.tree_ptr[:-1]
        inner = nodes["left"] != LEAF
        categorical = nodes["n_categories"] > 0
        tree_of_node = forest.tree_of_node()
        wanted = 2 * nodes["feature"][inner] + ~nodes["default_left"][inner]
        is_used = np.bincount(wanted, minlength=1) > 0
        self.columns = np.flatnonzero(is_used).astype(np.int32)

        self.steps = steps = np.zeros(len(nodes), STEP)
        thresholds = np.where(categorical, np.inf, nodes["threshold"])
        steps["threshold"] = np.where(inner, thresholds, np.nan)
        steps["column"][inner] = (np.cumsum(is_used) - 1)[wanted]
        steps["left"] = np.where(inner, nodes["left"] + roots[tree_of_node], np.arange(len(nodes)))
        self.values = np.ascontiguousarray(nodes["value"])

        self.trees = np.zeros(forest.n_trees, PACKED_TREE)
        self.trees["root"] = roots
        self.trees["output"] = forest.tree_output
        self.trees["has_sets"][tree_of_node[categorical]] = True
        level = roots[inner[roots]]
        while len(level):
            self.trees["depth"][tree_of_node[level]] += 1
            children = np.concatenate([steps["left"][level], steps["left"][level] + 1])
            level = children[inner[children]]

        words = np.zeros(len(nodes), np.int64)
        words[categorical] = forest.categories[forest.category_ptr()[1:][categorical] - 1] // 32 + 1
        self.set_ptr = offsets_of(words)
        if self.set_ptr[-1] > _MOST_SET_WORDS:
            raise XGBoostError(
                "This model's category codes are so large that its splits would take "
                f"{self.set_ptr[-1] >> 28} GiB. Train it on codes that count up from 0."
            )
        self.sets = np.zeros(self.set_ptr[-1] + 1, np.uint32)
        places = np.repeat(self.set_ptr[:-1], nodes["n_categories"]) + forest.categories // 32
        np.bitwise_or.at(self.sets, places, (1 << (forest.categories % 32)).astype(np.uint32))

        # Back ends keep their own copies here, so that those die with the forest.
        self.copies: dict[Any, Any] = {}
