"""The `updater` parameter: refreshing and pruning a model's trees, a round at a time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpuboost.backends.interface import Backend
from gpuboost.backends.plan import Plan
from gpuboost.errors import XGBoostError
from gpuboost.formulas import gain
from gpuboost.formulas.fixed_point import N_STATISTICS, choose_units
from gpuboost.growing.rescoring import Rescored
from gpuboost.model.forest import LEAF, Forest, offsets_of, spans
from gpuboost.model.packed import PackedForest
from gpuboost.params import Params

_GROWERS = {
    "grow_quantile_histmaker": "hist",
    "grow_gpu_hist": "hist",
    "grow_histmaker": "approx",
    "grow_gpu_approx": "approx",
    "grow_colmaker": "exact",
}


def with_updater_settled(params: Params) -> Params:
    """Refuse a sequence of updaters that cannot run, and turn a grower into its tree method."""
    names, spelt = params.updater, ",".join(params.updater)
    if params.process_type == "update":
        if not names or not _GROWERS.keys().isdisjoint(names):
            raise XGBoostError(
                "process_type='update' revises trees and grows none, so updater must be "
                f"'refresh', 'prune' or 'refresh,prune', not {spelt!r}."
            )
        return params
    if not names:
        return params
    # Every method already leaves out the splits that pruning would remove.
    if names[0] not in _GROWERS or set(names[1:]) - {"prune"}:
        raise XGBoostError(
            f"updater={spelt!r} does not grow trees. To revise a model's trees, add "
            "process_type='update' and xgb_model=. To grow new ones, pass updater=()."
        )
    if params.tree_method not in (Params.tree_method, _GROWERS[names[0]]):
        raise XGBoostError(
            f"updater={spelt!r} and tree_method={params.tree_method!r} disagree. Give only one."
        )
    return replace(params, tree_method=_GROWERS[names[0]])


def _splits_by_level(forest: Forest) -> list[tuple[np.ndarray, np.ndarray]]:
    """The splits at each depth, with their left children, as indices into the forest's nodes."""
    left = forest.nodes["left"]
    left_child = left + forest.tree_ptr[forest.tree_of_node()]
    levels, level = [], forest.tree_ptr[:-1]
    while len(level := level[left[level] != LEAF]):
        levels.append((level, left_child[level]))
        level = np.concatenate([left_child[level], left_child[level] + 1])
    return levels


def _leaf_values(forest: Forest, weights: np.ndarray, eta: float) -> np.ndarray:
    """For the trees of one round, whose parallel trees share the learning rate."""
    parallel = np.bincount(forest.tree_output)[forest.tree_output]
    rates = eta / parallel * forest.tree_weight.astype(np.float64)
    return np.asarray(gain.saved(weights * rates[forest.tree_of_node()]))


def refreshed(
    forest: Forest, sums: np.ndarray, units: np.ndarray, plan: Plan, eta: float | None
) -> Forest:
    """One round's trees with new statistics, and new leaves too unless `eta` is None.

    `sums` holds the integer (gradient, hessian) of each leaf, and `units` each tree's.
    """
    rules, nodes, levels = plan.rules, forest.nodes.copy(), _splits_by_level(forest)
    for splits, left in reversed(levels):
        sums[splits] = sums[left] + sums[left + 1]
    grad, hess = (sums * units[forest.tree_of_node()]).T
    cover = forest.summed_over_copies(hess)
    is_heavy = cover >= rules["min_child_weight"] * forest.summed_over_copies(np.ones(len(nodes)))
    terms = np.where(is_heavy, grad, 0.0), hess, rules["reg_lambda"], rules["alpha"]
    free = gain.leaf_weight(*terms, -np.inf, np.inf)
    upper = np.full(len(nodes), rules["max_weight"])
    lower = -upper
    for splits, left in levels:
        limits = lower[splits], upper[splits]
        children = [np.clip(free[left + side], *limits) for side in (0, 1)]
        for side in (0, 1):
            sign = plan.monotone[nodes["feature"][splits]]
            lower[left + side], upper[left + side] = gain.child_bounds(
                *children, *limits, sign, side
            )
    weights = gain.leaf_weight(*terms, lower, upper)
    scores = forest.summed_over_copies(gain.node_score(*terms, lower, upper))
    nodes["weight"], nodes["cover"] = gain.saved(weights), gain.saved(cover)
    for splits, left in levels:
        nodes["gain"][splits] = gain.saved(scores[left] + scores[left + 1] - scores[splits])
    if eta is not None:
        nodes["value"] = np.where(nodes["left"] == LEAF, _leaf_values(forest, weights, eta), 0)
    return replace(forest, nodes=nodes)


def pruned(forest: Forest, plan: Plan, eta: float) -> Forest:
    """One round's trees, with the lowest splits undone while they are too weak or too deep."""
    nodes, is_kept = forest.nodes.copy(), np.ones(len(forest.nodes), bool)
    values = _leaf_values(forest, nodes["weight"], eta)
    for depth, (splits, left) in reversed(list(enumerate(_splits_by_level(forest)))):
        is_lowest = (nodes["left"][left] == LEAF) & (nodes["left"][left + 1] == LEAF)
        is_weak = (nodes["gain"][splits] < plan.rules["gamma"]) | (depth >= plan["max_depth"])
        undone, left = splits[is_lowest & is_weak], left[is_lowest & is_weak]
        is_kept[left] = is_kept[left + 1] = False
        for field in ("threshold", "feature", "n_categories", "gain", "default_left"):
            nodes[field][undone] = 0
        nodes["left"][undone], nodes["value"][undone] = LEAF, values[undone]
    place, roots = offsets_of(is_kept), forest.tree_ptr[forest.tree_of_node()]
    splits = np.flatnonzero(nodes["left"] != LEAF)
    nodes["left"][splits] = place[roots[splits] + nodes["left"][splits]] - place[roots[splits]]
    categories = forest.categories[spans(forest.category_ptr(), splits)]
    return replace(
        forest, nodes=nodes[is_kept], categories=categories, tree_ptr=place[forest.tree_ptr]
    )


class Reviser:
    """Takes the place of the grower: a round's trees are those of `forest`, revised."""

    def __init__(
        self, backend: Backend, params: Params, plan: Plan, forest: Forest, rows: Sequence[Rescored]
    ) -> None:
        """The first of `rows` are the training data's."""
        self._backend, self._params, self._plan = backend, params, plan
        self._forest, self._rows = forest, rows

    def revise(self, round_number: int, eta: float, gradients: Any, statistics: Any) -> None:
        check_rounds_to_revise(round_number + 1, self._forest)
        trees = self._forest.take_rounds([round_number])
        for name in self._params.updater:
            if name == "prune":
                trees = pruned(trees, self._plan, eta)
            else:
                sums, units = self._sum_leaves(trees, gradients, statistics)
                rate = eta if self._params.refresh_leaf else None
                trees = refreshed(trees, sums, units, self._plan, rate)
        packed = PackedForest(trees)
        for rows in self._rows:
            rows.add(packed)
        self.revised = trees

    def _sum_leaves(
        self, trees: Forest, gradients: Any, statistics: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        backend, packed, ptr = self._backend, PackedForest(trees), trees.tree_ptr.tolist()
        leaves = backend.empty((self._plan["n_rows"], 1), np.float32)
        sums, by_output = (
            backend.zeros((ptr[-1], 2), np.int64),
            statistics.reshape(-1, N_STATISTICS),
        )
        first_copies = trees.first_copies()
        for first in trees.listed_trees().tolist():
            backend.predict(packed, self._rows[0].values, range(first, first + 1), None, leaves)
            for tree in np.flatnonzero(first_copies == first).tolist():
                output, own = int(trees.tree_output[tree]), sums[ptr[tree] : ptr[tree + 1]]
                backend.sum_by_leaf(leaves, gradients[output], by_output[output], own)
        units = choose_units(*backend.download(by_output)[trees.tree_output].T, False)[1:3]
        return backend.download(sums), np.stack(units, axis=1)


def check_rounds_to_revise(n_rounds: int, forest: Forest) -> None:
    if n_rounds > forest.n_rounds:
        raise XGBoostError(
            f"process_type='update' revisits the model's {forest.n_rounds} round(s), so it cannot "
            f"run {n_rounds}. To add rounds, use process_type='default' and updater=()."
        )
