"""What every experiment tracker is told, and when."""

import tempfile
from abc import ABC, abstractmethod
from pathlib import Path
from time import monotonic
from typing import Any

from gpuboost.booster import Booster
from gpuboost.callback import ANY_NUMBER, TrainingCallback, mean_of

# Rounds, each with its scores by name.
Points = list[tuple[int, dict[str, float]]]

_SECONDS_BETWEEN_SENDS = 2.0  # a request for each round would take longer than the round


class Tracker(TrainingCallback, ABC):
    """Logs to the tool's active run, or else to a run of its own for each fit."""

    def __init__(self, log_model: bool) -> None:
        self.log_model = log_model
        self._is_open = False

    def __init_subclass__(cls) -> None:
        """Trackers read only the log, so they keep this class's `rounds_ahead`."""

    def rounds_ahead(self, epoch: int) -> int:
        return ANY_NUMBER

    def before_training(self, model: Any) -> Any:
        self._first_round, self._last_send = model.num_boosted_rounds(), monotonic()
        self._unsent: Points = []
        self._owns_run = self._join_or_start_run()
        self._is_open = True
        params = {**vars(model.params), **model.params.changed(), "loss": None}
        self._send_params({name: v for name, v in params.items() if v not in (None, ())})
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        scores = {
            f"{data}-{metric}": mean_of(curve[-1])
            for data, curves in evals_log.items()
            for metric, curve in curves.items()
        }
        if scores:
            self._unsent.append((self._first_round + epoch, scores))
        if monotonic() - self._last_send > _SECONDS_BETWEEN_SENDS:
            self._flush()
        return False

    def on_success(self, model: Any) -> None:
        try:
            self._flush()
            self._send_results(model)
        except BaseException:
            self._close(failed=True)
            raise
        self._close(failed=False)

    def on_failure(self, error: BaseException) -> None:
        if self._is_open:
            try:
                self._flush()
            finally:
                self._close(failed=True)

    def _flush(self) -> None:
        points, self._unsent, self._last_send = self._unsent, [], monotonic()
        if points:
            self._send_curves(points)

    def _send_results(self, model: Any) -> None:
        summary = {"rounds": model.num_boosted_rounds()}
        if model.attr("best_iteration") is not None:
            summary |= {"best_iteration": model.best_iteration, "best_score": model.best_score}
        self._send_summary(summary)
        if not isinstance(model, Booster):  # cv keeps no model
            return
        gains = model.get_score(importance_type="total_gain")
        self._send_importances(dict(sorted(gains.items(), key=lambda item: -item[1])))
        if self.log_model:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "model.ubj")
                model.save_model(path)
                self._send_model(path, model)

    def _close(self, failed: bool) -> None:
        self._is_open = False
        if self._owns_run:
            self._end_run(failed)

    @abstractmethod
    def _join_or_start_run(self) -> bool:
        """Returns whether it started one."""

    @abstractmethod
    def _end_run(self, failed: bool) -> None: ...

    @abstractmethod
    def _send_params(self, params: dict[str, Any]) -> None: ...

    @abstractmethod
    def _send_curves(self, points: Points) -> None: ...

    @abstractmethod
    def _send_summary(self, summary: dict[str, float]) -> None: ...

    @abstractmethod
    def _send_importances(self, total_gains: dict[str, Any]) -> None: ...

    @abstractmethod
    def _send_model(self, path: Path, model: Booster) -> None: ...
