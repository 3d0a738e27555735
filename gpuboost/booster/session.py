"""One Trainer at work for a Booster, with the user's objective and metrics around it."""

import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpuboost.backends.arrays import adopt, is_device_array
from gpuboost.data.dataset import Dataset
from gpuboost.data.dmatrix import DMatrix
from gpuboost.errors import XGBoostError
from gpuboost.growing import card_check  # noqa: F401 (every use of a card now starts with it)
from gpuboost.growing.trainer import Rounds, Trainer
from gpuboost.limits import MAX_TREES_IN_A_ROUND, check_limit, check_outputs
from gpuboost.model.forest import Forest
from gpuboost.model.model import Model
from gpuboost.params import Params

Objective = Callable[[Any, DMatrix], tuple[Any, Any]]
Metric = Callable[[Any, DMatrix], tuple[str, float] | Sequence[tuple[str, float]]]

_LIGHT_WEIGHT = 0.25  # with a larger mean, it is the table that is too small to split


def require_dmatrix(data: Any, role: str) -> DMatrix:
    if not isinstance(data, DMatrix):
        raise XGBoostError(f"{role} must be a DMatrix, not {type(data).__name__}.")
    return data


def require_base_margin(model: Model, base_margin: Any, role: str) -> None:
    if model.needs_base_margin and base_margin is None:
        raise XGBoostError(
            f"The model is trained with a base_margin, and {role} has none. Pass base_margin= "
            "to DMatrix or predict, or base_margin_eval_set= to fit (zeros, if that is meant)."
        )


def aligned(data: DMatrix, model: Model) -> Dataset:
    """`data` with the model's columns, categories and marker for missing values."""
    return data.dataset(model.schema, model.missing)


def squeezed(predictions: Any) -> Any:
    return predictions[:, 0] if predictions.shape[1] == 1 else predictions


def custom_scores(metric: Metric, predictions: Any, data: DMatrix) -> dict[str, float]:
    result: Any = metric(predictions, data)
    try:
        pairs = [result] if isinstance(result[0], str) else result
        return {str(name): float(value) for name, value in pairs}
    except (TypeError, ValueError, IndexError):
        raise XGBoostError(
            f"A custom metric returns (name, value) or a list of such pairs, not {result!r}."
        ) from None


def _check_round_size(params: Params, train: Dataset) -> None:
    levels = params.quantile_alpha or params.expectile_alpha or ()
    n_targets = 1 if train.label is None else train.label.shape[1]
    n_outputs = max(params.num_class, len(levels), n_targets)
    check_outputs(n_outputs)
    n_trees = n_outputs * params.num_parallel_tree
    check_limit(n_trees, MAX_TREES_IN_A_ROUND, "trees in a round", "Lower num_parallel_tree.")


def _caller() -> tuple[int, int]:
    return os.getpid(), threading.get_ident()


class Session:
    """Holds the bins and margins of `dtrain` and `evals`, so that a round costs only its trees."""

    def __init__(
        self,
        params: Params,
        dtrain: DMatrix,
        evals: Sequence[DMatrix],
        model: Model | None,
        *,
        custom_objective: bool,
        planned_rounds: int,
        revising: Forest | None = None,
    ) -> None:
        self.params = params
        self._owner = _caller()
        self.custom_objective = custom_objective
        self.matrices = (dtrain, *evals)
        train = dtrain.dataset() if model is None else aligned(dtrain, model)
        if model is not None:
            require_base_margin(model, train.base_margin, "the training data")
        _check_round_size(params, train)
        self._schema = model.schema if model else train.features.schema
        self._missing = model.missing if model and np.isnan(dtrain.missing) else dtrain.missing
        self._datasets = self._current_datasets()
        self.trainer = Trainer(
            params,
            self._datasets[0],
            self._datasets[1:],
            model,
            custom_objective=custom_objective,
            planned_rounds=planned_rounds,
            revising=revising,
        )
        self.start = replace(
            self.trainer.model,
            params=self.trainer.params.shaping(),
            missing=self._missing,
            needs_base_margin=train.base_margin is not None,
        )
        for dataset in self._datasets[1:]:
            require_base_margin(self.start, dataset.base_margin, "an evaluation set")
        self.latest_scores: np.ndarray | None = None  # (evals, metrics)

    def _current_datasets(self) -> list[Dataset]:
        return [matrix.dataset(self._schema, self._missing) for matrix in self.matrices]

    def serves(self, params: Params, matrices: Sequence[DMatrix], custom_objective: bool) -> bool:
        """Whether nothing but the learning rate has changed since the Trainer was made."""
        return (
            self._owner[0] == os.getpid()
            and {**vars(params), "eta": 0} == {**vars(self.params), "eta": 0}
            and custom_objective == self.custom_objective
            and list(map(id, matrices)) == list(map(id, self.matrices))
            and list(map(id, self._current_datasets())) == list(map(id, self._datasets))
        )

    def is_callers(self) -> bool:
        """Its back end has one queue, which no other thread or forked process may use."""
        return self._owner == _caller()

    def position(self, dataset: Dataset) -> int | None:
        """The last place of `dataset` among the training set, which is 0, and the others."""
        return {id(held): place for place, held in enumerate(self._datasets)}.get(id(dataset))

    def predictions(self, position: int, output_margin: bool) -> Any:
        return self.trainer.predictions(position - 1 if position else None, output_margin)

    def run(self, etas: Sequence[float]) -> Rounds:
        """Train at least one round, and at most one for each learning rate."""
        return self._keep_scores(self.trainer.run(len(etas), etas))

    def boost(self, grad: Any, hess: Any, eta: float) -> Rounds:
        grad, hess = self._derivative(grad, "gradient"), self._derivative(hess, "hessian")
        return self._keep_scores(self.trainer.boost(grad, hess, eta))

    def derivatives(self, objective: Objective) -> tuple[Any, Any]:
        result = objective(squeezed(self.trainer.training_margins()), self.matrices[0])
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise XGBoostError("A custom objective returns two arrays: (gradient, hessian).")
        return result[0], result[1]

    def _derivative(self, values: Any, what: str) -> Any:
        array = adopt(values) if is_device_array(values) else np.asarray(values, np.float64)
        shape = (self._datasets[0].features.n_rows, self.start.n_outputs)
        flat = shape[0] * shape[1]
        if array.shape not in (shape, (flat,), (flat, 1)):
            raise XGBoostError(
                f"The {what} has shape {array.shape}; {shape[0]} rows and {shape[1]} output(s) "
                f"need {shape}."
            )
        return array.reshape(shape)

    def _keep_scores(self, rounds: Rounds) -> Rounds:
        if self.latest_scores is None and not self.start.forest.n_rounds:
            self._check_weights(rounds.forest)
        self.latest_scores = rounds.scores[-1]
        return rounds

    def _check_weights(self, first: Forest) -> None:
        """What a split needs depends on the objective's hessians, which the roots now show."""
        weight, least = self._datasets[0].weight, self.params.min_child_weight
        if weight is None or self.trainer.revising or len(first.nodes) > first.n_trees:
            return
        cover, mean = first.nodes["cover"].max(), weight.sum() / np.count_nonzero(weight)
        if mean < _LIGHT_WEIGHT and cover < 2 * least <= cover / mean:
            raise XGBoostError(
                f"The weights average {mean:.3g} and the hessians add up to {cover:.3g}, so no "
                f"split can leave min_child_weight={least:g} on both sides. A weight counts as a "
                "number of rows: scale the weights to average 1, or lower min_child_weight and "
                "lambda."
            )
