"""What every metric is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gpuboost.backends.interface import Backend, Rows
from gpuboost.data.dataset import Dataset
from gpuboost.data.rows import totals
from gpuboost.errors import XGBoostError
from gpuboost.formulas import links
from gpuboost.formulas.cells import cell_formula
from gpuboost.formulas.tracer import Formula
from gpuboost.objectives.grouping import Grouping, Ranker
from gpuboost.objectives.labels import check_classes, check_range, require_labels
from gpuboost.params import Params

_WEIGHT = cell_formula(lambda cell: cell.weight)


@dataclass(frozen=True)
class Request:
    """A metric's name, taken apart: ``ndcg@5-`` has the option 5 and a minus."""

    name: str
    option: float | None
    has_minus: bool


@dataclass(frozen=True)
class Bound:
    """A mean is queued into an exact total, which `finish` can read many rounds later.

    A metric that sorts has only `score_now`, so each round must be read before the next.
    """

    enqueue: Callable[[Any], None] | None = None
    finish: Callable[[np.ndarray], np.ndarray] = np.asarray
    score_now: Callable[[], float] | None = None


@dataclass(frozen=True)
class Scored:
    """One dataset, with the margins that a model gives it."""

    backend: Backend
    params: Params
    data: Dataset
    rows: Rows
    n_classes: int

    @property
    def link(self) -> links.Link:
        return (
            links.SOFTMAX
            if self.n_classes
            else links.link_of(self.params.objective, vars(self.params))
        )

    @cached_property
    def weight(self) -> float:
        if self.data.weight is None:
            return float(self.data.all_rows)
        return float(totals(self.backend, _WEIGHT, self.rows, 0.0, [range(1)])[0])

    @cached_property
    def groups(self) -> Grouping:
        return Grouping(self.data, "A ranking metric")

    @cached_property
    def ranker(self) -> Ranker:
        return Ranker(self.backend, self.groups, self.rows)

    def labels(self, name: str, label_range: tuple[float, float], has_levels: bool = False) -> Any:
        label, n_outputs = require_labels(self.data, "An evaluation set"), self.rows.scores.shape[0]
        has_levels = has_levels or self.params.objective.endswith(
            ("quantileerror", "expectileerror")
        )
        if self.n_classes:
            check_classes(label, self.n_classes, name)
        elif label.shape[1] != n_outputs and not (has_levels and label.shape[1] == 1):
            raise XGBoostError(
                f"An evaluation set has {label.shape[1]} column(s) of labels for "
                f"{n_outputs} output(s)."
            )
        else:
            check_range(label, *label_range, name)
        return label

    def require_one_output(self, name: str) -> None:
        if (n_outputs := self.rows.scores.shape[0]) != 1:
            raise XGBoostError(
                f"The metric {name} needs one output, and the model has {n_outputs}."
            )

    def predictions(self) -> Any:
        """Float32 (rows, outputs), ready for the back end's array functions."""
        out = self.backend.empty(self.rows.scores.shape[::-1], np.float32)
        self.backend.transform(self.link.float32, self.rows, out)
        self.backend.settle()
        return out

    def total(self, weights: Any, formula: Formula = _WEIGHT, **columns: Any) -> float:
        """The exact total of `weights`, or of a formula over such columns as Rows has."""
        if not len(weights):
            return 0.0
        blank = Rows(self.backend.zeros((1, len(weights)), np.float32), self.rows.intercept)
        rows = replace(blank, weight=weights, peers=self.data.peers, **columns)
        return float(totals(self.backend, formula, rows, 0.0, [range(1)])[0])


@dataclass(frozen=True, kw_only=True)
class Metric:
    maximise: bool = False
    # What may follow "@", in words and as a test; None if nothing may.
    options: tuple[str, Callable[[float], bool]] | None = None
    takes_minus: bool = False

    def bind(self, scored: Scored, request: Request) -> Bound:
        raise NotImplementedError


@dataclass(frozen=True)
class Sorting(Metric):
    prepare: Callable[[Scored, Request], Callable[[], float]]

    def bind(self, scored: Scored, request: Request) -> Bound:
        return Bound(score_now=self.prepare(scored, request))
