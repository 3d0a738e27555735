"""A forest's splits arranged for explaining rows; formulas/shapley.py defines the terms.

Kernels add integers to sums of shape (tiles, outputs, cells, TILE_ROWS), so the order of the
trees does not matter. Cell i < n_slots belongs to the i-th feature that the forest uses.
"""

from functools import cache, cached_property
from typing import Any

import numpy as np

from gpuboost.backends.bundles import Bundle
from gpuboost.backends.records import NONE
from gpuboost.errors import XGBoostError
from gpuboost.model.forest import LEAF, Forest, offsets_of, ranks_within
from gpuboost.model.packed import PackedForest

TILE_ROWS = 64
EXPLAIN_THREADS = 2 * TILE_ROWS  # in a CUDA block
MOST_POINTS = 6  # in a walk; a tree that needs more is walked several times
# Fork 0 stands for every leaf: it leads to itself and credits nothing.
NO_FORK = 0
# Leaves are scaled to add up to 1 at most, and reaches by 2^58. That fits the sums in an int64,
# and what one device flushes to zero and another keeps is far below the sums' unit.
_REACH_BITS = 58
_LEAST_SHARE = 2.0**-40


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


# A split. `guard` is the level of the nearest split above on the same feature, or NONE, and
# `guard_side` is 1 if this lies on that one's lighter side, else −1.
FORK = np.dtype(
    [
        ("threshold", np.float64),
        *_fields(np.int32, "column first_word n_words light_is_right"),
        *_fields(np.int32, "guard guard_side slot parent heavy light level"),
        *_fields(np.float32, "share heavy_value light_value"),
    ]
)
POINT = np.dtype(_fields(np.float32, "known slope"))
# Some points of one tree. Fork f's start at ``points[first_point + (f - root) * stride]``.
WALK = np.dtype(
    [
        ("first_point", np.int64),
        *_fields(np.int32, "root output stride n_points first_weight depth"),
    ]
)
FORK_RECORDS = {"Fork": FORK, "Point": POINT, "Walk": WALK}
FORKS = Bundle(
    "Forks",
    {
        "forks": FORK,
        "columns": np.int32,
        "sets": np.uint32,
        "walks": WALK,
        "points": POINT,
        "weights": np.float32,
        "credits": np.int64,
        "pair_ptr": np.int64,
        "pair_cells": np.int32,
    },
    dict.fromkeys(("n_columns", "n_outputs", "n_cells", "depth", "most_points"), np.int64),
)


@cache
def _quadrature(n_points: int) -> tuple[np.ndarray, np.ndarray]:
    places, weights = np.polynomial.legendre.leggauss(n_points)
    return (places + 1) / 2, weights / 2


def _normal(values: np.ndarray) -> np.ndarray:
    return np.where(np.abs(values) < np.finfo(np.float32).tiny, 0, values)


class ForkedForest:
    """What every kind of explanation needs. A sum of 1 is worth ``units[output]``."""

    def __init__(self, forest: Forest, packed: PackedForest, n_outputs: int) -> None:
        nodes, tree_of_node = forest.nodes, forest.tree_of_node()
        is_split = nodes["left"] != LEAF
        splits = np.flatnonzero(is_split)
        fork_of_node = np.cumsum(is_split) * is_split
        self.packed, self.tree_output, self.n_outputs = packed, forest.tree_output, n_outputs
        self.roots = fork_of_node[forest.tree_ptr[:-1]]
        self.tree_of_fork = tree_of_node[splits]  # from fork 1 on
        self.features, slots = np.unique(nodes["feature"][splits], return_inverse=True)

        steps, cover = packed.steps[splits], np.maximum(nodes["cover"], 0).astype(np.float64)
        if len(splits) and not cover.any():
            raise XGBoostError(
                "SHAP values need the cover (sum_hessian) of each node, and this model has none."
            )
        left = steps["left"]
        light_is_right = cover[left + 1] <= cover[left]
        heavy, light = left + ~light_is_right, left + light_is_right
        both = cover[heavy] + cover[light]
        share = np.divide(cover[light], both, out=np.full(len(both), 0.5), where=both > 0)

        self.forks = np.zeros(len(splits) + 1, FORK)
        forks = self.forks[1:]
        forks["threshold"], forks["column"] = steps["threshold"] + 0.0, steps["column"]
        forks["first_word"] = packed.set_ptr[splits]
        forks["n_words"] = np.diff(packed.set_ptr)[splits]
        forks["light_is_right"], forks["slot"] = light_is_right, slots
        forks["heavy"], forks["light"] = fork_of_node[heavy], fork_of_node[light]
        forks["share"] = np.maximum(share, _LEAST_SHARE)
        self.levels = self._link()

        means = np.where(is_split, 0, nodes["value"]).astype(np.float64)
        self.units = self._units(np.abs(means), forest)
        units = self.units[forest.tree_output[self.tree_of_fork]]
        forks["heavy_value"] = _normal(means[heavy] / units / 2**_REACH_BITS)
        forks["light_value"] = _normal(means[light] / units / 2**_REACH_BITS)
        for level in reversed(self.levels):
            at = level - 1
            step = forks["share"][at] * (means[light[at]] - means[heavy[at]])
            means[splits[at]] = means[heavy[at]] + step
        self.tree_means = means[forest.tree_ptr[:-1]]
        # By fork, the change in the mean on going to the heavier side and to the lighter.
        self.credits = np.zeros((len(self.forks), 2), np.int64)
        self.credits[1:] = ((means[[heavy, light],] - means[splits]) / units).T

    def _link(self) -> list[np.ndarray]:
        """Set each fork's parent and level, and list the forks of each level."""
        levels: list[np.ndarray] = []
        level = self.roots[self.roots != NO_FORK]
        while len(level):
            self.forks["level"][level] = len(levels)
            levels.append(level)
            children = np.concatenate([self.forks["heavy"][level], self.forks["light"][level]])
            parents, is_fork = np.tile(level, 2), children != NO_FORK
            level = children[is_fork]
            self.forks["parent"][level] = parents[is_fork]
        return levels

    def _units(self, sizes: np.ndarray, forest: Forest) -> np.ndarray:
        """Powers of two, none so small that a sum could be a subnormal float32."""
        largest = np.zeros(forest.n_trees)
        np.maximum.at(largest, forest.tree_of_node(), sizes)
        totals = np.bincount(forest.tree_output, largest, self.n_outputs)
        return np.ldexp(1.0, np.maximum(np.frexp(totals)[1] - _REACH_BITS, -126))

    def _guard(self) -> tuple[np.ndarray, np.ndarray]:
        """Set the guards. By fork: the share of the cover that the splits above on its own
        feature let through, and the number of features on its path."""
        parent, slot, light, share = (
            np.ascontiguousarray(self.forks[name]) for name in ("parent", "slot", "light", "share")
        )
        guard, on_light = np.zeros_like(parent), np.zeros(len(parent), bool)
        seeking = below = np.flatnonzero(parent)
        while len(seeking):
            above = parent[below]
            found = slot[above] == slot[seeking]
            guard[seeking[found]] = above[found]
            on_light[seeking[found]] = light[above[found]] == below[found]
            going_on = ~found & (parent[above] != NO_FORK)
            seeking, below = seeking[going_on], above[going_on]
        self.forks["guard"] = np.where(guard == NO_FORK, NONE, self.forks["level"][guard])
        self.forks["guard_side"] = np.where(on_light, 1, -1)

        passed, n_features = np.ones(len(parent)), np.zeros(len(parent), np.int64)
        shares = share[guard].astype(np.float64)
        shares = np.where(on_light, shares, 1 - shares)
        for level in self.levels:
            passed[level] = passed[guard[level]] * shares[level]
            n_features[level] = n_features[parent[level]] + (guard[level] == NO_FORK)
        return passed, n_features

    def _most_by_tree(self, by_fork: np.ndarray) -> np.ndarray:
        most = np.zeros(len(self.roots), np.int64)
        np.maximum.at(most, self.tree_of_fork, by_fork[1:].astype(np.int64))
        return most

    def _walks(self, trees: np.ndarray) -> np.ndarray:
        walks = np.zeros(len(trees), WALK)
        walks["root"], walks["output"] = self.roots[trees], self.tree_output[trees]
        walks["depth"] = self._most_by_tree(self.forks["level"])[trees] + 1
        return walks

    def descents(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """A walk for each tree with a split: each walk's tree, and the arrays of FORKS."""
        trees = np.flatnonzero(self.roots)
        return trees, {"walks": self._walks(trees), "credits": self.credits}

    @cached_property
    def integrals(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """As `descents`, for the walks that integrate."""
        passed, n_features = self._guard()
        counts = (self._most_by_tree(n_features) + 1) // 2
        of_fork = counts[self.tree_of_fork]
        point_ptr = offsets_of(of_fork)
        points = np.empty(point_ptr[-1], POINT)
        weights, first_weight = [np.zeros(0)], np.zeros(counts.max(initial=0) + 1, np.int64)
        for count in np.unique(of_fork).tolist():
            t, own_weights = _quadrature(count)
            first_weight[count] = sum(map(len, weights))
            weights.append(own_weights * 2**_REACH_BITS)
            own = np.flatnonzero(of_fork == count)
            through, places = passed[own + 1, None], point_ptr[own, None] + np.arange(count)
            on_path = t + through * (1 - t)
            points["known"][places] = t / on_path
            points["slope"][places] = _normal(through / (on_path * on_path))

        n_walks = -(-counts // MOST_POINTS)
        trees, turn = np.repeat(np.arange(len(counts)), n_walks), ranks_within(offsets_of(n_walks))
        first, end = (counts[trees] * (turn + i) // n_walks[trees] for i in (0, 1))
        walks = self._walks(trees)
        walks["first_point"] = point_ptr[walks["root"] - 1] + first
        walks["first_weight"] = first_weight[counts[trees]] + first
        walks["stride"], walks["n_points"] = counts[trees], end - first
        all_weights = np.concatenate(weights).astype(np.float32)
        return trees, {"walks": walks, "points": points, "weights": all_weights}

    def pairs(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The (pairs, 2) slots that share a path, whose cells follow the slots' own.

        Fork f's cell with the split at level l above is ``pair_cells[pair_ptr[f] + l]``, or NONE
        if both split one feature.
        """
        parent, slot, level = (
            self.forks[name].astype(np.int64) for name in ("parent", "slot", "level")
        )
        n_slots, pair_ptr = len(self.features), offsets_of(level)
        keys = np.empty(pair_ptr[-1], np.int64)
        own = above = np.flatnonzero(parent)
        while len(own):
            above = parent[above]
            low, high = np.minimum(slot[own], slot[above]), np.maximum(slot[own], slot[above])
            keys[pair_ptr[own] + level[above]] = np.where(low == high, NONE, low * n_slots + high)
            own, above = own[level[above] > 0], above[level[above] > 0]
        distinct = np.unique(keys[keys != NONE])
        cells = np.where(keys == NONE, NONE, n_slots + np.searchsorted(distinct, keys))
        arrays = {"pair_ptr": pair_ptr, "pair_cells": cells.astype(np.int32)}
        return np.stack(np.divmod(distinct, max(n_slots, 1)), axis=1), arrays


class Explanation:
    """One kind of explanation of a forest: "exact", "approximate" or "interactions"."""

    def __init__(self, forest: ForkedForest, kind: str) -> None:
        self.kind = kind
        self.tree_of_walk, arrays = forest.descents() if kind == "approximate" else forest.integrals
        self.pairs: np.ndarray
        self.pairs, of_pairs = forest.pairs() if kind == "interactions" else (np.zeros((0, 2)), {})
        # A last cell stays zero, for the features and pairs that have none.
        self.n_cells = len(forest.features) + len(self.pairs) + 1
        packed = forest.packed
        shared = {"forks": forest.forks, "columns": packed.columns, "sets": packed.sets}
        self.arrays: dict[str, Any] = dict.fromkeys(FORKS.arrays) | shared | arrays | of_pairs
        self.numbers = {
            "n_columns": len(packed.columns),
            "n_outputs": forest.n_outputs,
            "n_cells": self.n_cells,
            "depth": len(forest.levels),
            "most_points": int(arrays["walks"]["n_points"].max(initial=0)),
        }
        self._copies: dict[str, Any] = {}

    def walks_of(self, trees: range) -> range:
        return range(*np.searchsorted(self.tree_of_walk, [trees.start, trees.stop]).tolist())

    def packed(self, memory: Any) -> Any:
        """The FORKS bundle in a back end's memory."""
        if memory.name not in self._copies:
            arrays = {k: v if v is None else memory.upload(v) for k, v in self.arrays.items()}
            memory.wait()
            self._copies[memory.name] = FORKS.pack(memory.address, **arrays, **self.numbers)
        return self._copies[memory.name]
