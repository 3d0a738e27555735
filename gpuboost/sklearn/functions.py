"""Adapts objectives and metrics written for scikit-learn, (y_true, y_pred), to `train`."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from gpuboost.backends.arrays import namespace, to_host
from gpuboost.booster.session import Metric, Objective, custom_scores, squeezed
from gpuboost.data.dmatrix import DMatrix
from gpuboost.errors import XGBoostError


def _unwrapped(function: Callable[..., Any]) -> Callable[..., Any]:
    return _unwrapped(function.func) if isinstance(function, partial) else function


def name_of(function: Callable[..., Any]) -> str:
    return getattr(_unwrapped(function), "__name__", type(function).__name__)


def _is_from_sklearn(function: Callable[..., Any]) -> bool:
    return str(getattr(_unwrapped(function), "__module__", "")).startswith("sklearn.metrics")


def _takes_weights(function: Callable[..., Any]) -> bool:
    return "sample_weight" in inspect.signature(function).parameters


def _labels_and_weights(data: DMatrix, beside: Any) -> tuple[Any, Any]:
    """Copies, on the device of the array `beside`, so that a user's function may change them."""
    dataset, xp = data.dataset(), namespace(beside)
    weights = None if dataset.weight is None else xp.array(dataset.weight)
    return xp.array(squeezed(dataset.label)), weights


def adapt_objective(function: Callable[..., Any]) -> Objective:
    """Weights apply once: by the function if it takes `sample_weight`, and here otherwise."""
    takes_weights = _takes_weights(function)

    def objective(margin: Any, dtrain: DMatrix) -> tuple[Any, Any]:
        labels, weights = _labels_and_weights(dtrain, margin)
        if takes_weights:
            return function(labels, margin, sample_weight=weights)
        if weights is None:
            return function(labels, margin)
        xp, column = namespace(margin), weights.reshape(-1, 1)
        grad, hess = (
            xp.asarray(part).reshape(len(column), -1) for part in function(labels, margin)
        )
        return grad * column, hess * column

    return objective


class Metrics:
    """Several functions as one custom metric, which knows the direction of scikit-learn's.

    With `take_dmatrix`, functions that are not scikit-learn's are called as `train` calls them.
    """

    def __init__(
        self,
        functions: Sequence[Callable[..., Any]],
        take_dmatrix: bool,
        adapt: Callable[[Callable[..., Any]], Metric] | None = None,
    ) -> None:
        adapt = adapt or _adapt_metric
        self.directions = {
            # scikit-learn's own rule: scores and coefficients rise, and everything else falls.
            name_of(function): name_of(function).endswith(("_score", "_corrcoef"))
            for function in functions
            if _is_from_sklearn(function)
        }
        self._metrics = [
            function if take_dmatrix and not _is_from_sklearn(function) else adapt(function)
            for function in functions
        ]

    def __call__(self, predictions: Any, data: DMatrix) -> list[tuple[str, float]]:
        scores = (custom_scores(metric, predictions, data) for metric in self._metrics)
        return [pair for found in scores for pair in found.items()]


def _adapt_metric(function: Callable[..., Any]) -> Metric:
    name, takes_weights = name_of(function), _takes_weights(function)
    place = to_host if _is_from_sklearn(function) else lambda array: array

    def metric(predictions: Any, data: DMatrix) -> tuple[str, float]:
        predictions = place(predictions)
        labels, weights = _labels_and_weights(data, predictions)
        if weights is None:
            return name, function(labels, predictions)
        if not takes_weights:
            raise XGBoostError(
                f"The evaluation set has weights, but the metric {name} takes no sample_weight."
            )
        return name, function(labels, predictions, sample_weight=weights)

    return metric
