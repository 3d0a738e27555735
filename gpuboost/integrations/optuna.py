"""Ends Optuna's unpromising trials early."""

from typing import Any

from gpuboost.callback import ANY_NUMBER, TrainingCallback, mean_of, positive
from gpuboost.errors import XGBoostError


class PruningCallback(TrainingCallback):
    """Reports a score to `trial`, and raises ``optuna.TrialPruned`` when its pruner says so.

    The score is the one that early stopping would watch, unless `metric_name` or `data_name`
    say otherwise, and under `cv` its mean. One step of the trial is `interval` rounds.
    """

    def __init__(
        self,
        trial: Any,
        metric_name: str | None = None,
        data_name: str | None = None,
        interval: int = 1,
    ) -> None:
        self.trial = trial
        self.metric_name = metric_name
        self.data_name = data_name
        self.interval = positive(interval, "The interval between reports")

    def __deepcopy__(self, memo: dict[int, Any]) -> "PruningCallback":
        # scikit-learn's clone would otherwise copy the study, and report to the copy.
        return self

    def rounds_ahead(self, epoch: int) -> int:
        return ANY_NUMBER

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        if epoch == 0:
            self._watched = evals_log.watched(self.data_name, self.metric_name)
            self._check_direction(self._watched[1], evals_log.maximises(self._watched[1]))
        if (epoch + 1) % self.interval:
            return False
        data, metric = self._watched
        self.trial.report(mean_of(evals_log[data][metric][-1]), epoch // self.interval)
        if self.trial.should_prune():
            import optuna

            raise optuna.TrialPruned(f"Pruned after {epoch + 1} rounds, by {data}-{metric}.")
        return False

    def _check_direction(self, metric: str, maximises: bool | None) -> None:
        # A finished trial, run again to refit its model, has no study.
        study = getattr(self.trial, "study", None)
        if study and maximises is not None and maximises != (study.direction.name == "MAXIMIZE"):
            raise XGBoostError(
                f"{metric} is better when {'higher' if maximises else 'lower'}, and the study's "
                f"direction is {study.direction.name.lower()}, so the best trials would be "
                "pruned. Change the direction, or pass another metric_name."
            )
