"""What `train` and `cv` are asked to do, read from their arguments."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gpuboost.booster.session import Metric, Objective
from gpuboost.callback import EarlyStopping, EvaluationMonitor, TrainingCallback
from gpuboost.errors import XGBoostError
from gpuboost.formulas.loss import Loss
from gpuboost.params import ParamsLike, canonical_values, to_pairs
from gpuboost.training.budget import TimeBudget

_DEFAULT_ROUNDS = 10


@dataclass(frozen=True)
class Job:
    params: dict[str, Any]  # those given, by canonical name
    n_rounds: int
    objective: Objective | None
    metric: Metric | None
    callbacks: list[TrainingCallback]


def _only_one(first: Any, second: Any, names: str) -> Any:
    if first is not None and second is not None and first is not second:
        raise XGBoostError(f"Give only one of {names}.")
    return second if first is None else first


def read_job(
    params: ParamsLike,
    num_boost_round: int | None,
    *,
    obj: Objective | None,
    custom_metric: Metric | None,
    feval: Metric | None,
    callbacks: Sequence[TrainingCallback] | None,
    verbose_eval: bool | int | None,
    early_stopping_rounds: int | None,
    maximize: bool | None,
    show_stdv: bool = False,
    time_budget: float | None = None,
) -> Job:
    pairs = to_pairs([("num_boost_round", num_boost_round)])
    if isinstance(obj, Loss):
        pairs.append(("loss", obj))
        obj = None
    for name, value in to_pairs(params):
        if name == "objective" and callable(value) and not isinstance(value, Loss):
            obj = _only_one(obj, value, "obj and a function in params['objective']")
        else:
            pairs.append((name, value))
    values = canonical_values(pairs)
    _only_one(obj, values.get("loss"), "obj and a loss")
    n_rounds = values.pop("n_estimators", _DEFAULT_ROUNDS)

    hooks = list(callbacks or ())
    for hook in hooks:
        if not isinstance(hook, TrainingCallback):
            raise XGBoostError(f"A callback is an instance of TrainingCallback, not {hook!r}.")
    if verbose_eval:
        hooks.append(EvaluationMonitor(period=verbose_eval, show_stdv=show_stdv))
    if early_stopping_rounds:
        hooks.append(EarlyStopping(early_stopping_rounds, maximize=maximize))
    if time_budget is not None:
        stops_early = any(isinstance(hook, EarlyStopping) for hook in hooks)
        hooks.append(TimeBudget(time_budget, keeps_best=not stops_early, maximize=maximize))
    metric = _only_one(custom_metric, feval, "custom_metric and feval")
    return Job(values, n_rounds, obj, metric, hooks)
