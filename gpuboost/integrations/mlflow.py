"""Logs training to MLflow, and loads the logged model for ``mlflow.pyfunc``."""

import re
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from gpuboost.booster import Booster
from gpuboost.integrations.tracking import Points, Tracker
from gpuboost.optional import require


class MLflowCallback(Tracker):
    """Logs parameters, learning curves, importances and, with `log_model`, the model.

    `run_options` go to ``mlflow.start_run``, where no run is active. After a fit, `run_id` names
    the run, and `model_uri` is what ``mlflow.pyfunc.load_model`` takes.
    """

    def __init__(self, log_model: bool = True, **run_options: Any) -> None:
        require("mlflow")
        super().__init__(log_model)
        self.run_options = run_options
        self.run_id: str | None = None
        self.model_uri: str | None = None

    def _join_or_start_run(self) -> bool:
        import mlflow

        active = mlflow.active_run()
        # Options describe a run of its own, which then goes inside the active one.
        starts = active is None or bool(self.run_options)
        options = {"nested": active is not None, **self.run_options}
        run = mlflow.start_run(**options) if starts else active
        self.run_id, self.model_uri = run.info.run_id, None
        return starts

    def _end_run(self, failed: bool) -> None:
        require("mlflow").end_run("FAILED" if failed else "FINISHED")

    def _send_params(self, params: dict[str, Any]) -> None:
        require("mlflow").log_params(params)

    def _send_curves(self, points: Points) -> None:
        import mlflow

        now = time.time_ns() // 10**6
        metrics = [
            mlflow.entities.Metric(_allowed(name), score, now, step)
            for step, scores in points
            for name, score in scores.items()
        ]
        mlflow.MlflowClient().log_batch(self.run_id, metrics)

    def _send_summary(self, summary: dict[str, float]) -> None:
        require("mlflow").log_metrics(summary)

    def _send_importances(self, total_gains: dict[str, Any]) -> None:
        require("mlflow").log_dict(total_gains, "total_gain.json")

    def _send_model(self, path: Path, model: Booster) -> None:
        extra = "[sklearn]" if "classes" in model.model.metadata else ""
        logged = require("mlflow.pyfunc").log_model(
            name="model",
            loader_module=__name__,
            data_path=str(path),
            pip_requirements=[f"gpuboost{extra}=={version('gpuboost')}"],
        )
        self.model_uri = logged.model_uri


def _allowed(name: str) -> str:
    """MLflow refuses most punctuation in a name, such as that of ndcg@5."""
    return re.sub(r"[^\w\-. ]", "_", name.replace("@", "_at_"))


class _Served:
    """Predicts as the Booster does, or labels where a classifier trained it."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def get_raw_model(self) -> Any:
        return self.model

    def predict(self, data: Any) -> np.ndarray:
        return self.model.predict(data)


def _load_pyfunc(path: str) -> _Served:
    """MLflow calls this by name. The model is its own file, so loading unpickles nothing."""
    model: Any = Booster(model_file=path)
    if "classes" in model.model.metadata:
        from gpuboost.sklearn import XGBClassifier

        model = XGBClassifier()
        model.load_model(path)
    return _Served(model)
