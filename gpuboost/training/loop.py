"""Runs rounds and callbacks in turn, training as far ahead as the callbacks allow."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gpuboost.booster.state import EARLY_STOPPING_ATTRIBUTES
from gpuboost.callback import EvalsLog, LearningRateScheduler, TrainingCallback
from gpuboost.errors import XGBoostError
from gpuboost.training.job import Job

# Trains the model for at least one round, and at most one for each learning rate.
Advance = Callable[[Any, Sequence[float]], Sequence[Mapping[tuple[str, str], Any]]]

# Bounds the list of learning rates, so that asking for a billion rounds costs nothing.
_MOST_ROUNDS_AT_ONCE = 1024


def run_rounds(job: Job, model: Any, advance: Advance, log: EvalsLog) -> Any:
    """Train `model`, a Booster or the folds of `cv`, and return it or its replacement.

    On Ctrl-C, the KeyboardInterrupt carries the rounds so far as its `booster`.
    """
    try:
        model = _train(job, model, advance, log)
        for callback in job.callbacks:
            callback.on_success(model)
    except BaseException as error:
        for callback in job.callbacks:
            callback.on_failure(error)
        raise
    return model


def _train(job: Job, model: Any, advance: Advance, log: EvalsLog) -> Any:
    callbacks = job.callbacks
    try:
        for callback in callbacks:
            model = _returned(callback.before_training(model), callback, "before_training")
        rounds_at_start = model.num_boosted_rounds()
        epoch, stop = 0, False
        while not stop and epoch < job.n_rounds:
            if _any_stops(callbacks, "before_iteration", model, epoch, log):
                break
            for index, scores in enumerate(advance(model, _learning_rates(job, model, epoch))):
                stop = index > 0 and _any_stops(callbacks, "before_iteration", model, epoch, log)
                if not stop:
                    for (data, metric), score in scores.items():
                        log.setdefault(data, {}).setdefault(metric, []).append(score)
                    stop = _any_stops(callbacks, "after_iteration", model, epoch, log)
                    epoch += 1
                if stop:
                    break
        if model.num_boosted_rounds() > rounds_at_start + epoch:
            model = model[: rounds_at_start + epoch]
        for callback in callbacks:
            model = _returned(callback.after_training(model), callback, "after_training")
    except KeyboardInterrupt as interrupt:
        model.set_attr(**dict.fromkeys(EARLY_STOPPING_ATTRIBUTES))
        interrupt.booster = model  # type: ignore[attr-defined]
        raise
    finally:
        model.reset()
        model.evals_result = dict(log)
    return model


def _any_stops(
    callbacks: Sequence[TrainingCallback], hook: str, model: Any, epoch: int, log: EvalsLog
) -> bool:
    votes = [getattr(callback, hook)(model, epoch, log) for callback in callbacks]
    return any(votes)


def _returned(model: Any, callback: TrainingCallback, hook: str) -> Any:
    if not hasattr(model, "num_boosted_rounds"):
        raise XGBoostError(f"{type(callback).__name__}.{hook} must return the model.")
    return model


def _learning_rates(job: Job, model: Any, epoch: int) -> list[float]:
    """One for each round that can be trained before a callback or a user's function is due."""
    user_code = job.objective is not None or job.metric is not None
    allowed = [callback.rounds_ahead(epoch) for callback in job.callbacks]
    count = min(1 if user_code else _MOST_ROUNDS_AT_ONCE, job.n_rounds - epoch, *allowed)
    rates = [model.params.eta] * max(count, 1)
    for callback in job.callbacks:
        if isinstance(callback, LearningRateScheduler):
            rates[1:] = [callback.rate_after(epoch + step) for step in range(len(rates) - 1)]
    return rates
