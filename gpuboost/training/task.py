"""One training set with its evaluation sets: trains a Booster on them and scores each round."""

from collections.abc import Mapping, Sequence

import numpy as np

from gpuboost.backends.arrays import to_host
from gpuboost.booster import Booster
from gpuboost.booster.session import Session, aligned, custom_scores, squeezed
from gpuboost.data.dmatrix import DMatrix
from gpuboost.errors import XGBoostError
from gpuboost.metrics import is_builtin, maximises
from gpuboost.model.model import Model
from gpuboost.training.job import Job

# For each round, the scores by (evaluation set, metric).
Scores = list[dict[tuple[str, str], float]]

_ROWS_COMPARED = 1000
_CELLS_COMPARED = 2**20
_LABELS = ("label", "label_lower_bound", "label_upper_bound")


class Task:
    def __init__(self, job: Job, dtrain: DMatrix, evals: Mapping[str, DMatrix]) -> None:
        self.job = job
        self.dtrain = dtrain
        self.evals = evals
        self._custom_names: set[str] = set()

    def open(self, booster: Booster) -> Session:
        custom_objective = self.job.objective is not None
        evals = list(self.evals.values())
        return booster.open_session(self.dtrain, evals, custom_objective, self.job.n_rounds)

    def advance(self, booster: Booster, etas: Sequence[float]) -> Scores:
        """Train at least one round, and at most one for each learning rate."""
        session = self.open(booster)
        rounds = booster.advance(session, etas, self.job.objective)
        keys = [(data, metric) for data in self.evals for metric in session.trainer.metric_names]
        table = rounds.scores.reshape(rounds.forest.n_rounds, len(keys)).tolist()
        scores = [dict(zip(keys, row, strict=True)) for row in table]
        if self.job.metric is not None:
            for position, (name, data) in enumerate(self.evals.items(), start=1):
                predictions = squeezed(session.predictions(position, session.custom_objective))
                for metric, score in custom_scores(self.job.metric, predictions, data).items():
                    self._custom_names.add(metric)
                    scores[-1][name, metric] = score
        return scores

    def maximises(self, metric: str) -> bool | None:
        """Whether higher is better; None for a custom metric that does not say."""
        if metric not in self._custom_names:
            return maximises(metric)
        declared = getattr(self.job.metric, "directions", {}).get(metric)
        if declared is None and is_builtin(metric) and maximises(metric):
            raise XGBoostError(
                f"A custom metric is a loss unless you say otherwise, but this one is named "
                f"{metric!r}. Pass maximize=True or False to train, cv or EarlyStopping."
            )
        return declared

    def is_training_data(self, name: str, model: Model) -> bool:
        """Also recognises a second DMatrix of the same rows, by its labels and a sample."""
        if self.evals[name] is self.dtrain:
            return True
        train, other = aligned(self.dtrain, model), aligned(self.evals[name], model)
        n_rows = train.features.n_rows
        same = (np.array_equal(vars(train)[name], vars(other)[name]) for name in _LABELS)
        if n_rows != other.features.n_rows or not all(same):
            return False
        # A sparse matrix may have millions of columns.
        count = np.clip(_CELLS_COMPARED // model.schema.n_features, 1, _ROWS_COMPARED)
        rows = np.arange(0, n_rows, max(n_rows // count, 1))
        ours, theirs = (to_host(data.features.take(rows).dense()) for data in (train, other))
        return np.array_equal(ours, theirs, equal_nan=True)
