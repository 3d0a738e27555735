"""A limit on the seconds that training may take."""

from numbers import Real
from time import monotonic
from typing import Any

from gpuboost.booster.state import EARLY_STOPPING_ATTRIBUTES
from gpuboost.callback import ANY_NUMBER, EarlyStopping, TrainingCallback
from gpuboost.errors import XGBoostError


class TimeBudget(TrainingCallback):
    """Stops with the first batch of rounds that ends over `seconds` after it was made.

    With `keeps_best`, and something to score, running out of time keeps the best rounds only.
    """

    def __init__(self, seconds: Any, keeps_best: bool, maximize: bool | None) -> None:
        if isinstance(seconds, bool) or not isinstance(seconds, Real) or not float(seconds) > 0:
            raise XGBoostError(f"time_budget is a positive number of seconds, not {seconds!r}.")
        self._deadline = monotonic() + float(seconds)
        self._keeps_best = keeps_best
        self._best = EarlyStopping(ANY_NUMBER, maximize=maximize)
        self._expired = False

    def rounds_ahead(self, epoch: int) -> int:
        return ANY_NUMBER

    def before_training(self, model: Any) -> Any:
        return self._best.before_training(model)

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        if self._keeps_best and evals_log:
            self._best.after_iteration(model, epoch, evals_log)
        # Rounds trained ahead are paid for already, so they are heard out.
        is_latest = model.num_boosted_rounds() == self._best.starting_round + epoch + 1
        self._expired = is_latest and monotonic() >= self._deadline
        return self._expired

    def after_training(self, model: Any) -> Any:
        if self._expired:
            return self._best.after_training(model)
        if self._keeps_best:
            model.set_attr(**dict.fromkeys(EARLY_STOPPING_ATTRIBUTES))
        return model
