"""The jobs that time SHAP values. Their loss is that of the values added up."""

from typing import Any

import numpy as np

from benchmarks.jobs import PREDICTOR_TRAINING_ROWS, Job
from benchmarks.libraries import Library
from benchmarks.losses import held_out_loss
from benchmarks.tables import Split

_CHECKED_ROWS = 64


def _explaining(library: Library, data: Split, one_row_in: int, **flags: bool) -> Job:
    model = library.fit(data.x[:PREDICTOR_TRAINING_ROWS], data.y[:PREDICTOR_TRAINING_ROWS])

    def explain(x: Any) -> Any:
        return model.predict(library.module.DMatrix(x, nthread=library.case.threads), **flags)

    def loss(_: Any) -> float:
        margins = explain(data.x_test[:_CHECKED_ROWS]).reshape(_CHECKED_ROWS, -1).sum(axis=1)
        return held_out_loss(data.y_test[:_CHECKED_ROWS], 1 / (1 + np.exp(-margins)), 2)

    return Job(
        warm_up=lambda: explain(data.x[:_CHECKED_ROWS]),
        run=lambda: explain(data.x[: len(data.y) // one_row_in]),
        loss=loss,
    )


def shap(library: Library, data: Split) -> Job:
    return _explaining(library, data, 10, pred_contribs=True)


def interactions(library: Library, data: Split) -> Job:
    return _explaining(library, data, 200, pred_interactions=True)


JOBS = {job.__name__: job for job in (shap, interactions)}
