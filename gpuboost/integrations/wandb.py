"""Logs training to Weights & Biases."""

from pathlib import Path
from typing import Any

from gpuboost.booster import Booster
from gpuboost.integrations.tracking import Points, Tracker
from gpuboost.optional import require


class WandbCallback(Tracker):
    """Logs parameters, learning curves, importances and, with `log_model`, the model's file.

    `run_options` go to ``wandb.init``, and ask for a run of its own even where one is active.
    """

    def __init__(self, log_model: bool = True, **run_options: Any) -> None:
        require("wandb")
        super().__init__(log_model)
        self.run_options = run_options
        self._run: Any = None

    def _join_or_start_run(self) -> bool:
        wandb = require("wandb")
        starts = wandb.run is None or bool(self.run_options)
        options = {"reinit": "create_new", **self.run_options}
        self._run = wandb.init(**options) if starts else wandb.run
        self._curves: set[str] = set()
        return starts

    def _close(self, failed: bool) -> None:
        super()._close(failed)
        self._run = None  # so that an estimator that holds this callback can be pickled

    def _end_run(self, failed: bool) -> None:
        self._run.finish(exit_code=int(failed))

    def _send_params(self, params: dict[str, Any]) -> None:
        self._run.config.update(params, allow_val_change=True)

    def _send_curves(self, points: Points) -> None:
        # The run's own steps only ever rise, and may count the user's logs as well.
        for name in points[0][1].keys() - self._curves:
            self._run.define_metric(name, step_metric="round")
            self._curves.add(name)
        for step, scores in points:
            self._run.log({"round": step, **scores})

    def _send_summary(self, summary: dict[str, float]) -> None:
        self._run.summary.update(summary)

    def _send_importances(self, total_gains: dict[str, Any]) -> None:
        rows = [list(item) for item in total_gains.items()]
        table = require("wandb").Table(["feature", "total_gain"], rows)
        self._run.log({"importances": table})

    def _send_model(self, path: Path, model: Booster) -> None:
        self._run.log_model(path, f"model-{self._run.id}")
