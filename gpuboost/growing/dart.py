"""Dropout: each round fits the residual of a random part of the trees, and rescales the rest.

Scores are always summed afresh from the trees, in their order, so they depend on the model
alone, and resumed training equals uninterrupted training.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpuboost.formulas import random
from gpuboost.formulas.gain import saved
from gpuboost.growing.rescoring import Remembered
from gpuboost.model.forest import Forest, spans
from gpuboost.params import Params

DROPOUT_PARAMS = ("rate_drop", "skip_drop", "one_drop", "sample_type", "normalize_type")
_NO_TREE = -1  # for a key that no tree of the round has


def drops_trees(params: Params) -> bool:
    may_drop = (params.rate_drop > 0 or params.one_drop) and params.skip_drop < 1
    return may_drop and params.process_type == "default"


def dropped_trees(params: Params, forest: Forest) -> np.ndarray:
    """Which trees the next round leaves out. A tree with vector leaves goes as a whole."""
    listed, dropped = forest.listed_trees(), np.zeros(forest.n_trees, bool)
    key = random.tree_key(params.seed, forest.n_rounds, _NO_TREE)
    draws = (random.draw(key, np.arange(len(listed) + 2)) + 0.5) * 2.0**-32
    if not len(listed) or draws[0] < params.skip_drop:
        return dropped
    weights = np.ones(len(listed))
    if params.sample_type == "weighted":
        weights = np.abs(forest.tree_weight[listed].astype(np.float64))
    through = weights.cumsum()
    dropped[listed] = draws[2:] * through[-1] < params.rate_drop * len(listed) * weights
    if params.one_drop and not dropped.any():
        dropped[listed[np.searchsorted(through, draws[1] * through[-1])]] = True
    return dropped[forest.first_copies()]


def scaled(forest: Forest, factors: np.ndarray) -> Forest:
    """With each tree's leaves and weight multiplied by its factor."""
    nodes, trees = forest.nodes.copy(), np.flatnonzero(factors != 1)
    chosen = spans(forest.tree_ptr, trees)
    by_node = np.repeat(factors[trees], np.diff(forest.tree_ptr)[trees])
    nodes["value"][chosen] = saved(nodes["value"][chosen] * by_node)
    return replace(forest, nodes=nodes, tree_weight=saved(forest.tree_weight * factors))


class Dropout:
    """A round calls `leave_out`, takes its gradients, calls `rescale`, grows, and calls `keep`."""

    def __init__(
        self,
        params: Params,
        forest: Forest,
        trees_per_round: int,
        train: Remembered,
        evaluated: Sequence[Remembered],
    ) -> None:
        self._params, self._trees_per_round = params, trees_per_round
        self._train, self._evaluated = train, evaluated
        self._train_holds = "all"  # or "kept", or "old" for scores from before a rescaling
        self._start_round(forest)

    def _start_round(self, forest: Forest) -> None:
        self.forest, self._dropped = forest, dropped_trees(self._params, forest)
        self._n_dropped = int(self._dropped[forest.listed_trees()].sum())

    def restore(self) -> None:
        """Score the training rows by every tree."""
        if self._train_holds != "all":
            self._train.score(self.forest)
            self._train_holds = "all"

    def leave_out(self) -> None:
        """Score the training rows by the trees that this round keeps."""
        if not self._n_dropped:
            self.restore()
        elif self._train_holds != "kept":
            self._train.score(self.forest, ~self._dropped)
            self._train_holds = "kept"

    def weights(self, eta: float) -> tuple[float, float]:
        """The factor for this round's dropped trees, and the weight of its new ones."""
        if not self._n_dropped:
            return 1.0, 1.0
        count = self._n_dropped if self._params.normalize_type == "tree" else 1
        total = count + eta / self._trees_per_round
        return count / total, 1 / total

    def rescale(self, eta: float) -> None:
        if not self._n_dropped:
            return
        self.forest = scaled(self.forest, np.where(self._dropped, self.weights(eta)[0], 1.0))
        self._train_holds = "all" if self._train in self._evaluated else "old"
        for rows in self._evaluated:
            rows.score(self.forest)

    def keep(self, new: Forest, eta: float) -> tuple[Forest, Forest]:
        """The earlier trees as they now are, and the new ones, which grew at their weight."""
        weights = np.full(new.n_trees, self.weights(eta)[1], np.float32)
        earlier, new = self.forest, replace(new, tree_weight=weights)
        self._start_round(Forest.concatenate([earlier, new]))
        return earlier, new
