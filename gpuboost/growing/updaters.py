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
from gpuboost.model.forest import LEAF, Forest, offsets_of
from gpuboost.params import Params
from gpuboost.params.kinds import GROWERS

_Levels = list[tuple[np.ndarray, np.ndarray]]


def with_updater_settled(params: Params) -> Params:
    """Refuse a sequence of updaters that cannot run, and turn a grower into its tree method."""
    names, spelt = params.updater, ",".join(params.updater)
    if params.process_type == "update":
        if not names or not GROWERS.keys().isdisjoint(names):
            raise XGBoostError(
                "process_type='update' revises trees and grows none, so updater must be "
                f"'refresh', 'prune' or 'refresh,prune', not {spelt!r}."
            )
        return params
    if not names:
        return params
    # Every method already leaves out the splits that pruning would remove.
    if names[0] not in GROWERS or set(names[1:]) - {"prune"}:
        raise XGBoostError(
            f"updater={spelt!r} does not grow trees. To revise a model's trees, add "
            "process_type='update' and xgb_model=. To grow new ones, pass updater=()."
        )
    if params.tree_method not in (Params.tree_method, GROWERS[names[0]]):
        raise XGBoostError(
            f"updater={spelt!r} and tree_method={params.tree_method!r} disagree. Give only one."
        )
    return replace(params, tree_method=GROWERS[names[0]])


def _splits_by_level(forest: Forest) -> _Levels:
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


def _bounds(
    nodes: np.ndarray, levels: _Levels, terms: tuple[Any, ...], plan: Plan
) -> tuple[np.ndarray, np.ndarray]:
    """Each node's least and greatest weight, handed down from the root as in growing."""
    upper = np.full(len(nodes), plan.rules["max_weight"])
    lower = -upper
    if plan.monotone.any():
        free = gain.leaf_weight(*terms, -np.inf, np.inf)
        for splits, left in levels:
            limits, sign = (lower[splits], upper[splits]), plan.monotone[nodes["feature"][splits]]
            children = left + np.array([[0], [1]])
            weights = np.clip(free[children], *limits)
            bounds = gain.child_bounds(*weights, *limits, sign, [[False], [True]])
            lower[children], upper[children] = bounds
    return lower, upper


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
    lower, upper = _bounds(nodes, levels, terms, plan)
    weights = gain.leaf_weight(*terms, lower, upper)
    scores = forest.summed_over_copies(gain.node_score(*terms, lower, upper))
    nodes["weight"], nodes["cover"] = gain.saved(weights), gain.saved(cover)
    if levels:
        splits, left = np.concatenate(levels, axis=1)
        nodes["gain"][splits] = gain.saved(scores[left] + scores[left + 1] - scores[splits])
    if eta is not None:
        nodes["value"] = np.where(nodes["left"] == LEAF, _leaf_values(forest, weights, eta), 0)
    return replace(forest, nodes=nodes)


def pruned(forest: Forest, plan: Plan, eta: float) -> tuple[Forest, np.ndarray]:
    """One round's trees, with the lowest splits undone while they are too weak or too deep.

    Also gives, for each old node, the new one that has its rows.
    """
    nodes, is_kept = forest.nodes.copy(), np.ones(len(forest.nodes), bool)
    is_leaf, is_weak = nodes["left"] == LEAF, nodes["gain"] < plan.rules["gamma"]
    levels = _splits_by_level(forest)
    for depth, (splits, left) in reversed(list(enumerate(levels))):
        undo = is_leaf[left] & is_leaf[left + 1] & (is_weak[splits] | (depth >= plan["max_depth"]))
        is_leaf[splits] = undo
        is_kept[left] = is_kept[left + 1] = ~undo
    undone = np.flatnonzero(is_leaf & (nodes["left"] != LEAF))
    for field in ("threshold", "feature", "n_categories", "gain", "default_left"):
        nodes[field][undone] = 0
    nodes["left"][undone] = LEAF
    nodes["value"][undone] = _leaf_values(forest, nodes["weight"], eta)[undone]
    place, roots = offsets_of(is_kept), forest.tree_ptr[forest.tree_of_node()]
    splits = np.flatnonzero(~is_leaf)
    nodes["left"][splits] = place[roots[splits] + nodes["left"][splits]] - place[roots[splits]]
    categories = forest.sets_of(splits)
    tree_ptr, moves = place[forest.tree_ptr], place[:-1].copy()
    for splits, left in levels:
        gone = ~is_kept[left]
        moves[left[gone]] = moves[left[gone] + 1] = moves[splits[gone]]
    return replace(forest, nodes=nodes[is_kept], categories=categories, tree_ptr=tree_ptr), moves


class Reviser:
    """Takes the place of the grower: a round's trees are those of `forest`, revised."""

    def __init__(
        self, backend: Backend, params: Params, plan: Plan, forest: Forest, rows: Sequence[Rescored]
    ) -> None:
        """The first of `rows` are the training data's."""
        self._backend, self._params, self._plan = backend, params, plan
        self._forest, self._rows = forest, rows
        self._listed = forest.listed_trees()
        self._known = range(0)  # the listed trees whose leaves are at hand
        self._leaves: list[Any] = []

    def _leaves_of(self, round_number: int) -> list[Any]:
        """For each dataset, its rows' leaves in the round's old trees. Looks a few rounds ahead."""
        bounds = self._forest.round_ptr[round_number : round_number + 2]
        first, end = np.searchsorted(self._listed, bounds).tolist()
        if end > self._known.stop or not self._leaves:
            trees = self._listed[first : max(end, first + self._rows[0].trees_at_once)]
            self._known, self._leaves = range(first, first + len(trees)), []
            for rows in self._rows:
                self._leaves.append(self._backend.empty((len(trees), rows.n_rows), np.float32))
                rows.find_leaves(self._forest, trees, self._leaves[-1])
        return [leaves[first - self._known.start :] for leaves in self._leaves]

    def revise(self, round_number: int, eta: float, gradients: Any, statistics: Any) -> None:
        check_rounds_to_revise(round_number + 1, self._forest)
        trees = old = self._forest.take_rounds([round_number])
        leaves = self._leaves_of(round_number)
        landing = np.arange(len(old.nodes))  # for each old node, the node that now has its rows
        for name in self._params.updater:
            if name == "prune":
                trees, moves = pruned(trees, self._plan, eta)
                landing = moves[landing]
                continue
            old_sums, units = self._sum_leaves(old, leaves[0], gradients, statistics)
            sums = np.zeros((len(trees.nodes), 2), np.int64)
            np.add.at(sums, landing, old_sums)
            rate = eta if self._params.refresh_leaf else None
            trees = refreshed(trees, sums, units, self._plan, rate)
        for rows, reached in zip(self._rows, leaves, strict=True):
            rows.add_leaves(old, np.arange(old.n_trees), trees.nodes["value"][landing], reached)
        self.revised = trees

    def _sum_leaves(
        self, trees: Forest, leaves: Any, gradients: Any, statistics: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        backend, ptr = self._backend, trees.tree_ptr.tolist()
        sums, by_output = (
            backend.zeros((ptr[-1], 2), np.int64),
            statistics.reshape(-1, N_STATISTICS),
        )
        places = np.searchsorted(trees.listed_trees(), trees.first_copies()).tolist()
        for tree, output in enumerate(trees.tree_output.tolist()):
            own = sums[ptr[tree] : ptr[tree + 1]]
            backend.sum_by_leaf(leaves[places[tree]], gradients[output], by_output[output], own)
        units = choose_units(*backend.download(by_output)[trees.tree_output].T, False)[1:3]
        return self._plan.peers.sum(backend.download(sums)), np.stack(units, axis=1)


def check_rounds_to_revise(n_rounds: int, forest: Forest) -> None:
    if n_rounds > forest.n_rounds:
        raise XGBoostError(
            f"process_type='update' revisits the model's {forest.n_rounds} round(s), so it cannot "
            f"run {n_rounds}. To add rounds, use process_type='default' and updater=()."
        )
