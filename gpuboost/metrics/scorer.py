"""Scoring one dataset's current margins with a list of metrics."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuboost.backends.interface import Backend, Rows
from gpuboost.data.dataset import Dataset
from gpuboost.errors import XGBoostError
from gpuboost.formulas.fixed_point import TOTAL_SIZE, total_of
from gpuboost.metrics import get_metric
from gpuboost.metrics.metric import Scored
from gpuboost.params import Params


class Scorer:
    """If a metric sorts, each round's margins must be read before the next: `is_eager`."""

    def __init__(
        self,
        backend: Backend,
        names: Sequence[str],
        data: Dataset,
        rows: Rows,
        params: Params,
        n_classes: int,
    ) -> None:
        self.backend, self.rows, self.size = backend, rows, len(names) * TOTAL_SIZE
        if names and not data.features.n_rows:
            raise XGBoostError("An evaluation set has no rows.")
        if names and data.weight is not None and not data.peers.any(data.weight.any()):
            raise XGBoostError("Every weight of an evaluation set is zero.")
        scored = Scored(backend, params, data, rows, n_classes)
        self._metrics = [metric.bind(scored, request) for metric, request in map(get_metric, names)]
        self.is_eager = any(metric.score_now for metric in self._metrics)

    def enqueue(self, buckets: Any) -> None:
        for place, metric in enumerate(self._metrics):
            if metric.enqueue:
                metric.enqueue(buckets[place * TOTAL_SIZE : (place + 1) * TOTAL_SIZE])

    def read(self, log: np.ndarray) -> np.ndarray:
        """The (rounds, metrics) scores, from each round's buckets."""
        log = self.rows.peers.sum(log)
        sums = total_of(log.reshape(len(log), len(self._metrics), TOTAL_SIZE))
        for place, metric in enumerate(self._metrics):
            sums[:, place] = (
                metric.score_now() if metric.score_now else metric.finish(sums[:, place])
            )
        return sums

    def score_now(self) -> list[float]:
        buckets = self.backend.zeros(self.size, np.int64)
        self.enqueue(buckets)
        return list(self.read(self.backend.download(buckets)[None])[0].tolist())
