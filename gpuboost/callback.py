"""Hooks into training, under XGBoost's names."""

import math
import pickle
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from gpuboost.atomic import replacing
from gpuboost.booster.inspecting import FilePath
from gpuboost.config import warn
from gpuboost.errors import XGBoostError
from gpuboost.growing.dart import drops_trees
from gpuboost.params import parse_params

__all__ = [
    "EarlyStopping",
    "EvaluationMonitor",
    "LearningRateScheduler",
    "TrainingCallback",
    "TrainingCheckPoint",
]

ANY_NUMBER = sys.maxsize


class EvalsLog(dict[str, dict[str, list[Any]]]):
    """``log[data][metric]`` lists a score for each round, or a (mean, std) pair under `cv`."""

    def __init__(self) -> None:
        super().__init__()
        self.is_training_data: Callable[[str], bool] = lambda name: False
        # Whether higher is better, by metric; None where a custom metric does not say.
        self.maximises: Callable[[str], bool | None] = lambda metric: None

    def watched(self, data_name: str | None, metric_name: str | None) -> tuple[str, str]:
        """The set and metric named, or else the last held-out set and the last metric."""
        if not self:
            raise XGBoostError(
                "Early stopping needs an evaluation set, in evals, eval_set or "
                "validation_fraction, and a metric."
            )
        held_out = (name for name in reversed(self) if not self.is_training_data(name))
        data = data_name or next(held_out, list(self)[-1])
        if data not in self:
            raise XGBoostError(f"No evaluation set is named {data!r}. They are {list(self)}.")
        metrics = list(self[data])
        metric = metric_name or metrics[-1]
        if metric not in metrics:
            raise XGBoostError(f"No metric is named {metric!r}. They are {metrics}.")
        return data, metric

    def __reduce__(self) -> tuple[Any, ...]:
        # A callback that keeps the log can be pickled, without the data behind these functions.
        return dict, (dict(self),)


def mean_of(entry: Any) -> float:
    return entry[0] if isinstance(entry, tuple) else entry


def positive(value: Any, what: str) -> int:
    if isinstance(value, str) or not (value >= 1 and float(value).is_integer()):
        raise XGBoostError(f"{what} must be a positive integer, not {value!r}.")
    return int(value)


class TrainingCallback:
    """Subclass this to watch or steer training. `epoch` counts from 0 in each call to train."""

    EvalsLog = EvalsLog

    def __init_subclass__(cls) -> None:
        # A subclass may do anything in its hooks, so it does not inherit its parent's promise.
        if "rounds_ahead" not in vars(cls):
            cls.rounds_ahead = TrainingCallback.rounds_ahead  # type: ignore[method-assign]

    def before_training(self, model: Any) -> Any:
        return model

    def after_training(self, model: Any) -> Any:
        return model

    def before_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        """Return True to stop."""
        return False

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        """Return True to stop."""
        return False

    def on_success(self, model: Any) -> None:
        """Sees the model that training returns, after every callback's `after_training`."""

    def on_failure(self, error: BaseException) -> None:
        """Sees what ended training early, Ctrl-C included, before it is raised."""

    def rounds_ahead(self, epoch: int) -> int:
        """How many rounds, from `epoch` on, may be trained before the hooks hear of them.

        The hooks still run for every round, in order, with the log up to that round. Only the
        model is ahead. A callback that reads nothing but the log can return a large number,
        which spares a GPU one wait for each round.
        """
        return 1


class LearningRateScheduler(TrainingCallback):
    """After round i, sets the learning rate to entry i of a sequence, or to a function of i.

    As in XGBoost, round 0 uses the parameter `eta`.
    """

    def __init__(self, learning_rates: Callable[[int], float] | Sequence[float]) -> None:
        if not callable(learning_rates) and not hasattr(learning_rates, "__len__"):
            raise XGBoostError("learning_rates is a sequence, or a function of the round.")
        self.learning_rates = learning_rates

    def rate_after(self, epoch: int) -> float:
        rates = self.learning_rates
        if not callable(rates) and epoch >= len(rates):
            raise XGBoostError(f"learning_rates has {len(rates)} entries: give one for each round.")
        return parse_params({"eta": rates(epoch) if callable(rates) else rates[epoch]}).eta

    def rounds_ahead(self, epoch: int) -> int:
        # A function may depend on what has happened so far; a sequence cannot.
        return 1 if callable(self.learning_rates) else len(self.learning_rates) - epoch

    def before_training(self, model: Any) -> Any:
        self._initial_rate = model.params.eta
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        model.set_param("eta", self.rate_after(epoch))
        return False

    def after_training(self, model: Any) -> Any:
        model.set_param("eta", self._initial_rate)
        return model


class EarlyStopping(TrainingCallback):
    """Stops after `rounds` rounds with no gain above `min_delta`, and keeps the best rounds only.

    It watches the last metric of the last set that is not the training data, unless told which.
    Built-in and scikit-learn metrics know their direction; any other is a loss unless `maximize`.
    """

    def __init__(
        self,
        rounds: int,
        metric_name: str | None = None,
        data_name: str | None = None,
        maximize: bool | None = None,
        save_best: bool | None = None,
        min_delta: float = 0.0,
    ) -> None:
        if not min_delta >= 0:
            raise XGBoostError(f"min_delta must be 0 or more, not {min_delta!r}.")
        if save_best is not None and not save_best:
            warn("save_best=False has no effect: early stopping keeps the best rounds only.")
        self.rounds = positive(rounds, "The patience of early stopping")
        self.metric_name = metric_name
        self.data = data_name
        self.maximize = maximize
        self.min_delta = min_delta
        self._start_afresh(0)

    def _start_afresh(self, starting_round: int) -> None:
        self.starting_round = starting_round
        self.current_rounds = 0  # since the best
        self._best: tuple[int, float] | None = None  # epoch and score
        self._bookmark: Any = None  # the trees at the best round, if later rounds rescale them
        self._watched: tuple[str, str] | None = None
        self._direction: bool | None = None

    def before_training(self, model: Any) -> Any:
        self._start_afresh(model.num_boosted_rounds())
        return model

    def rounds_ahead(self, epoch: int) -> int:
        return self.rounds - self.current_rounds

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        if self._watched is None:
            self._watched = evals_log.watched(self.data, self.metric_name)
            given = self.maximize
            self._direction = evals_log.maximises(self._watched[1]) if given is None else given
        data, metric = self._watched
        score = mean_of(evals_log[data][metric][-1])
        if self._improves(score):
            self._best, self.current_rounds = (epoch, score), 0
            model.set_attr(best_iteration=self.starting_round + epoch, best_score=score)
            self._bookmark = model.bookmark() if drops_trees(model.params) else None
        else:
            self.current_rounds += 1
        return self.current_rounds >= self.rounds

    def _improves(self, score: float) -> bool:
        if self._best is None:
            return not math.isnan(score)
        rise = score - self._best[1]
        return (rise if self._direction else -rise) > self.min_delta

    def after_training(self, model: Any) -> Any:
        if self._watched is None:
            return model
        data, metric = self._watched
        if self._best is None:
            warn(f"{metric} was NaN on {data} in every round, so no round is the best.")
            return model
        epoch, score = self._best
        if self._direction is None and epoch == 0 and self.current_rounds > 0:
            warn(
                f"{metric} was lowest in the first round, so only that round is kept. If higher "
                "is better, pass maximize=True to train, cv or EarlyStopping."
            )
        kept = self.starting_round + epoch + 1
        if self._bookmark is not None:
            model, self._bookmark = model.rewind(self._bookmark), None
        best = model[: min(kept, model.num_boosted_rounds())]
        best.set_attr(best_iteration=kept - 1, best_score=score)
        return best


class EvaluationMonitor(TrainingCallback):
    """Prints the scores every `period` rounds, and for the last one. Only worker 0 exists."""

    def __init__(
        self,
        rank: int = 0,
        period: int = 1,
        show_stdv: bool = False,
        logger: Callable[[str], Any] | None = None,
    ) -> None:
        self.printer_rank = rank
        self.period = positive(period, "The period of the log")
        self.show_stdv = show_stdv
        self.logger = logger
        self._unprinted: tuple[int, EvalsLog] | None = None

    def rounds_ahead(self, epoch: int) -> int:
        return ANY_NUMBER

    def before_training(self, model: Any) -> Any:
        self._unprinted = None
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        self._unprinted = (epoch, evals_log)
        if epoch % self.period == 0:
            self._print()
        return False

    def after_training(self, model: Any) -> Any:
        self._print()
        return model

    def _print(self) -> None:
        unprinted, self._unprinted = self._unprinted, None
        if unprinted is None or not unprinted[1] or self.printer_rank != 0:
            return
        epoch, log = unprinted
        line = f"[{epoch}]"
        for data, metrics in log.items():
            for metric, scores in metrics.items():
                line += f"\t{data}-{metric}:{mean_of(scores[-1]):.5f}"
                if self.show_stdv and isinstance(scores[-1], tuple):
                    line += f"+{scores[-1][1]:.5f}"
        if self.logger is None:
            print(line, flush=True)
        else:
            self.logger(line + "\n")


class TrainingCheckPoint(TrainingCallback):
    """Saves the model after rounds `interval`, 2·`interval`, ... as ``name_<round>.ubj``."""

    default_format = "ubj"

    def __init__(
        self, directory: FilePath, name: str = "model", as_pickle: bool = False, interval: int = 100
    ) -> None:
        self.directory = directory
        self.name = name
        self.as_pickle = as_pickle
        self.interval = positive(interval, "The interval between checkpoints")

    def before_training(self, model: Any) -> Any:
        if not hasattr(model, "save_model"):
            raise XGBoostError("cv trains a model for each fold, and cannot save checkpoints.")
        Path(self.directory).mkdir(parents=True, exist_ok=True)
        return model

    def rounds_ahead(self, epoch: int) -> int:
        return -epoch % self.interval + 1

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        if epoch and epoch % self.interval == 0:
            suffix = "pkl" if self.as_pickle else self.default_format
            path = Path(self.directory, f"{self.name}_{model.num_boosted_rounds() - 1}.{suffix}")
            if self.as_pickle:
                with replacing(path) as temporary:
                    temporary.write_bytes(pickle.dumps(model))
            else:
                model.save_model(path)
        return False
