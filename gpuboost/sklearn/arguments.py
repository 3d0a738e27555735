"""The estimators' constructor arguments, and how scikit-learn gets and sets them."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from gpuboost.callback import TrainingCallback

# Arguments that the estimator acts on itself; the rest are the Booster's parameters.
ESTIMATOR_ARGUMENTS = (
    "n_estimators",
    "missing",
    "importance_type",
    "enable_categorical",
    "feature_types",
    "feature_weights",
    "early_stopping_rounds",
    "validation_fraction",
    "time_budget",
    "callbacks",
)


@cache
def argument_defaults(estimator_class: Any) -> dict[str, Any]:
    """Constructors pass on what they do not name, so a class takes its ancestors' names too."""
    defaults = {
        parameter.name: parameter.default
        for ancestor in reversed(estimator_class.__mro__)
        if issubclass(ancestor, Arguments)
        for parameter in inspect.signature(ancestor).parameters.values()
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    }
    return dict(sorted(defaults.items()))


class Arguments(BaseEstimator):
    def __init__(
        self,
        *,
        max_depth: int | None = None,
        max_leaves: int | None = None,
        max_bin: int | None = None,
        grow_policy: str | None = None,
        learning_rate: float | None = None,
        n_estimators: int | None = None,
        verbosity: int | None = None,
        objective: str | Callable[..., Any] | None = None,
        booster: str | None = None,
        tree_method: str | None = None,
        n_jobs: int | None = None,
        gamma: float | None = None,
        min_child_weight: float | None = None,
        max_delta_step: float | None = None,
        subsample: float | None = None,
        sampling_method: str | None = None,
        colsample_bytree: float | None = None,
        colsample_bylevel: float | None = None,
        colsample_bynode: float | None = None,
        reg_alpha: float | None = None,
        reg_lambda: float | None = None,
        scale_pos_weight: float | None = None,
        base_score: float | Sequence[float] | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        missing: float | None = np.nan,
        num_parallel_tree: int | None = None,
        monotone_constraints: str | Sequence[int] | Mapping[str, int] | None = None,
        interaction_constraints: str | Sequence[Sequence[int | str]] | None = None,
        importance_type: str | None = None,
        device: str | None = None,
        validate_parameters: bool | None = None,
        enable_categorical: bool = True,
        feature_types: Sequence[str] | None = None,
        feature_weights: Sequence[float] | np.ndarray | None = None,
        max_cat_to_onehot: int | None = None,
        max_cat_threshold: int | None = None,
        multi_strategy: str | None = None,
        eval_metric: str | Callable[..., Any] | Sequence[str | Callable[..., Any]] | None = None,
        early_stopping_rounds: int | None = None,
        validation_fraction: float | None = None,
        time_budget: float | None = None,
        callbacks: Sequence[TrainingCallback] | None = None,
        **kwargs: Any,
    ) -> None:
        self.max_depth = max_depth
        self.max_leaves = max_leaves
        self.max_bin = max_bin
        self.grow_policy = grow_policy
        self.learning_rate = learning_rate
        self.n_estimators = n_estimators
        self.verbosity = verbosity
        self.objective = objective
        self.booster = booster
        self.tree_method = tree_method
        self.n_jobs = n_jobs
        self.gamma = gamma
        self.min_child_weight = min_child_weight
        self.max_delta_step = max_delta_step
        self.subsample = subsample
        self.sampling_method = sampling_method
        self.colsample_bytree = colsample_bytree
        self.colsample_bylevel = colsample_bylevel
        self.colsample_bynode = colsample_bynode
        self.reg_alpha = reg_alpha
        self.reg_lambda = reg_lambda
        self.scale_pos_weight = scale_pos_weight
        self.base_score = base_score
        self.random_state = random_state
        self.missing = missing
        self.num_parallel_tree = num_parallel_tree
        self.monotone_constraints = monotone_constraints
        self.interaction_constraints = interaction_constraints
        self.importance_type = importance_type
        self.device = device
        self.validate_parameters = validate_parameters
        self.enable_categorical = enable_categorical
        self.feature_types = feature_types
        self.feature_weights = feature_weights
        self.max_cat_to_onehot = max_cat_to_onehot
        self.max_cat_threshold = max_cat_threshold
        self.multi_strategy = multi_strategy
        self.eval_metric = eval_metric
        self.early_stopping_rounds = early_stopping_rounds
        self.validation_fraction = validation_fraction
        self.time_budget = time_budget
        self.callbacks = callbacks
        if kwargs:
            self.kwargs = kwargs

    @classmethod
    def _get_param_names(cls) -> list[str]:
        return list(argument_defaults(cls))  # type: ignore[arg-type]

    def __repr__(self) -> str:
        # scikit-learn's own looks for defaults in one constructor only, and so would list them all.
        defaults = argument_defaults(type(self))  # type: ignore[arg-type]
        changed = [
            f"{name}={value!r}"
            for name, value in self.get_params(deep=False).items()
            if repr(value) != repr(defaults.get(name))
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def _extra_arguments(self) -> dict[str, Any]:
        return vars(self).get("kwargs", {})

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {**super().get_params(deep), **self._extra_arguments()}

    def set_params(self, **params: Any) -> Self:
        """Set arguments, or any other parameter of `train`. They are checked by `fit`."""
        for name, value in params.items():
            if name in self._get_param_names():
                setattr(self, name, value)
            else:
                self.kwargs = {**self._extra_arguments(), name: value}
        return self

    def _booster_arguments(self) -> dict[str, Any]:
        names = [name for name in argument_defaults(Arguments) if name not in ESTIMATOR_ARGUMENTS]
        return {**{name: getattr(self, name) for name in names}, **self._extra_arguments()}
