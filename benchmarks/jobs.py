"""The action that a case times, with its warm-up and its test loss."""

import pickle
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from benchmarks import tables
from benchmarks.libraries import Library
from benchmarks.losses import held_out_loss
from benchmarks.tables import Split

WARM_UP_CELLS = 1 << 22
WARM_UP_ROUNDS = 3
PREDICTOR_TRAINING_ROWS = 200_000
SINGLE_ROWS = 1_000


@dataclass(frozen=True)
class Job:
    warm_up: Callable[[], Any]
    run: Callable[[], Any]
    loss: Callable[[Any], float]  # of what `run` returns
    calls: int = 1  # the time reported is that of one call


def _loss(library: Library, y: np.ndarray, predictions: Any) -> float:
    on_host = predictions.get() if hasattr(predictions, "get") else predictions
    return held_out_loss(y, on_host, library.case.table.classes)


def loss_of(library: Library, model: Any, data: Split) -> float:
    return _loss(library, data.y_test, library.predict(model, data.x_test))


def training(
    library: Library, method: str, x: Any, y: np.ndarray, loss: Callable[[Any], float]
) -> Job:
    brief = type(library)(replace(library.case, rounds=WARM_UP_ROUNDS))
    rows = WARM_UP_CELLS // x.shape[1]
    return Job(
        warm_up=lambda: getattr(brief, method)(x[:rows], y[:rows]),
        run=lambda: getattr(library, method)(x, y),
        loss=loss,
    )


def fit(library: Library, data: Split) -> Job:
    return training(library, "fit", data.x, data.y, lambda model: loss_of(library, model, data))


def watched(library: Library, data: Split) -> Job:
    """Training that scores the test rows by AUC after each round."""
    brief = type(library)(replace(library.case, rounds=WARM_UP_ROUNDS))
    return Job(
        warm_up=lambda: brief.fit_watched(data),
        run=lambda: library.fit_watched(data),
        loss=lambda model: loss_of(library, model, data),
    )


def estimator_on(library: Library, data: Split, as_frame: Callable[[np.ndarray], Any]) -> Job:
    def loss(model: Any) -> float:
        return _loss(library, data.y_test, model.predict_proba(as_frame(data.x_test)))

    return training(library, "fit_estimator", as_frame(data.x), data.y.astype(int), loss)


def frame(library: Library, data: Split) -> Job:
    return estimator_on(library, data, lambda x: tables.as_frame(library.case.table, x))


def cv(library: Library, data: Split) -> Job:
    return training(library, "cross_validate", data.x, data.y, float)


def predict(library: Library, data: Split) -> Job:
    model = library.fit(data.x[:PREDICTOR_TRAINING_ROWS], data.y[:PREDICTOR_TRAINING_ROWS])
    return Job(
        warm_up=lambda: library.predict(model, data.x[:PREDICTOR_TRAINING_ROWS]),
        run=lambda: library.predict(model, data.x),
        loss=lambda _: loss_of(library, model, data),
    )


def row(library: Library, data: Split) -> Job:
    model = library.fit_estimator(data.x, data.y.astype(int))
    rows = np.split(data.x_test[:SINGLE_ROWS], SINGLE_ROWS)
    return Job(
        warm_up=lambda: model.predict_proba(rows[0]),
        run=lambda: [model.predict_proba(one) for one in rows],
        loss=lambda answers: _loss(library, data.y_test[:SINGLE_ROWS], np.concatenate(answers)),
        calls=SINGLE_ROWS,
    )


def start(library: Library, data: Split) -> Job:
    """A new interpreter imports the library, trains and predicts, with compile caches warm."""
    script = (
        "import pickle, sys; library, data = pickle.load(sys.stdin.buffer); "
        "library.predict(library.fit(data.x, data.y), data.x_test)"
    )
    message = pickle.dumps((type(library)(library.case), data))

    def run() -> None:
        subprocess.run([sys.executable, "-c", script], input=message, check=True)

    in_process = fit(library, data)
    return Job(warm_up=run, run=run, loss=lambda _: in_process.loss(in_process.run()))


JOBS = {job.__name__: job for job in (fit, watched, frame, cv, predict, row, start)}
JOBS["alone"] = fit  # which no peer runs
