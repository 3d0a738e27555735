"""Scoring one dataset's current margins with a list of metrics."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuboost.backends.interface import Backend, Rows
from gpuboost.data.dataset import Dataset
from gpuboost.data.rows import totals
from gpuboost.errors import XGBoostError
from gpuboost.formulas import links
from gpuboost.formulas.cells import cell_formula
from gpuboost.formulas.fixed_point import TOTAL_SIZE, total_of
from gpuboost.metrics import get_metric
from gpuboost.metrics.auc import AucScorer
from gpuboost.metrics.means import Mean, weighted_term
from gpuboost.objectives.labels import check_classes, check_range

_WEIGHT = cell_formula(lambda cell: cell.weight)


class Scorer:
    """Means are queued into exact totals, which can be read many rounds later.

    AUC sorts, so it needs each round's margins to be read before the next: `is_eager`.
    """

    def __init__(
        self,
        backend: Backend,
        names: Sequence[str],
        data: Dataset,
        rows: Rows,
        objective: str,
        n_classes: int,
    ) -> None:
        self.backend, self.rows = backend, rows
        self.link = links.SOFTMAX if n_classes else links.OBJECTIVE_LINKS[objective]
        self.metrics = [get_metric(name) for name in names]
        self.size = len(names) * TOTAL_SIZE
        self.n_outputs, n_rows = rows.scores.shape
        self.auc = None
        for name, (metric, _) in zip(names, self.metrics, strict=True):
            label = _checked_labels(data, name, self.n_outputs, n_classes)
            if not isinstance(metric, Mean):
                self.auc = AucScorer(backend, label, data.weight, n_classes)
        self.is_eager = self.auc is not None
        weighted = data.weight is not None and names
        self.weight = totals(backend, _WEIGHT, rows, 0.0, [range(1)])[0] if weighted else n_rows

    def enqueue(self, buckets: Any) -> None:
        for place, (metric, option) in enumerate(self.metrics):
            if isinstance(metric, Mean):
                formula, own = weighted_term(metric, self.link), buckets[place * TOTAL_SIZE :]
                outputs = range(self.n_outputs)
                self.backend.total(formula, self.rows, option, outputs, own[:TOTAL_SIZE])

    def read(self, log: np.ndarray) -> np.ndarray:
        """The (rounds, metrics) scores, from each round's buckets."""
        sums = total_of(log.reshape(len(log), len(self.metrics), TOTAL_SIZE))
        for place, (metric, _) in enumerate(self.metrics):
            if isinstance(metric, Mean):
                weight = self.weight * (1 if metric.has_classes else self.n_outputs)
                sums[:, place] = metric.finish(sums[:, place] / weight)
            elif self.auc:
                predictions = self.backend.empty(self.rows.scores.shape[::-1], np.float32)
                self.backend.transform(self.link.float32, self.rows, predictions)
                self.backend.settle()
                sums[:, place] = self.auc.score(predictions)
        return sums

    def score_now(self) -> list[float]:
        buckets = self.backend.zeros(self.size, np.int64)
        self.enqueue(buckets)
        return list(self.read(self.backend.download(buckets)[None])[0].tolist())


def _checked_labels(data: Dataset, name: str, n_outputs: int, n_classes: int) -> np.ndarray:
    metric, label = get_metric(name)[0], data.label
    if label is None or not len(label):
        raise XGBoostError(f"The metric {name} needs labels, and an evaluation set has none.")
    if data.weight is not None and not data.weight.any():
        raise XGBoostError("Every weight of an evaluation set is zero.")
    if isinstance(metric, Mean) and metric.has_classes != bool(n_classes):
        advice = "mlogloss, merror or auc" if n_classes else "logloss, error or auc for two classes"
        kind = f"{n_classes} classes" if n_classes else "an objective that is not multi-class"
        raise XGBoostError(f"The metric {name} does not suit {kind}. Use {advice}.")
    if n_classes:
        check_classes(label, n_classes, name)
    elif label.shape[1] != n_outputs:
        raise XGBoostError(
            f"An evaluation set has {label.shape[1]} column(s) of labels for {n_outputs} output(s)."
        )
    else:
        check_range(label, *metric.label_range, name)
    return label
