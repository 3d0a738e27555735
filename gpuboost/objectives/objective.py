"""What an objective is made of, and how it is bound to one fit's rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from gpuboost.backends.interface import Backend, Rows
from gpuboost.data.dataset import Dataset
from gpuboost.data.rows import totals, with_settings
from gpuboost.errors import XGBoostError
from gpuboost.formulas.cells import Cell, cell_formula
from gpuboost.formulas.fixed_point import TOTAL_SIZE, to_float32
from gpuboost.formulas.tracer import F32, F64, Formula
from gpuboost.objectives.labels import ANY, check_classes, check_range, require_labels
from gpuboost.params import Params

LEAST_HESSIAN = 1e-16

Term = Callable[[Cell], F64]


@dataclass(frozen=True)
class Derivatives:
    """An objective bound to one fit's rows."""

    enqueue: Callable[[Any, Any], None]  # fills a round's gradients and their statistics
    is_eager: bool = False  # if true it allocates or reads back, so its round cannot be captured


@dataclass(frozen=True)
class Setup:
    """An objective with the rows of one fit, whose margins are all zero."""

    objective: "Objective"
    backend: Backend
    params: Params
    data: Dataset
    rows: Rows

    def total(self, term: Term, margins: Any = 0.0, **settings: Any) -> np.ndarray:
        """Each output's exact weighted total of `term`, were the margins constant."""
        rows, backend, objective = self.rows, self.backend, self.objective
        n_outputs = rows.scores.shape[0]
        rows = replace(rows, intercept=backend.upload(np.zeros(n_outputs) + margins))
        if objective.setting or settings:
            rows = with_settings(backend, rows, objective.settings(self.params), **settings)
        outputs = [range(k, k + 1) for k in range(n_outputs)]
        return totals(backend, weighted(term), rows, objective.pos_weight(self.params), outputs)

    @cached_property
    def weight(self) -> np.ndarray:
        if self.data.weight is None and self.params.scale_pos_weight == 1:
            return np.full(self.rows.scores.shape[0], float(self.data.all_rows))
        return self.total(_one)

    def mean(self, term: Term, margins: Any = 0.0, **settings: Any) -> np.ndarray:
        return np.asarray(self.total(term, margins, **settings) / self.weight)


def _one(cell: Cell) -> F64:
    return 1.0


def _weight(cell: Cell) -> F64:
    return np.where(cell.label == 1.0, cell.weight * cell.option, cell.weight)


@cache
def weighted(term: Term) -> Formula:
    return cell_formula(lambda cell: _weight(cell) * term(cell))


@dataclass(frozen=True)
class Objective:
    derivatives: Callable[[Cell], tuple[F64, F64]]
    metric: str
    intercept: Callable[[Setup], np.ndarray]  # the best constant margins
    label_range: tuple[float, float] = ANY
    has_classes: bool = False
    setting: str = ""  # the parameter that is Cell.setting; a list gives an output for each item
    unit: Callable[[Setup], Any] | None = None  # finds Cell.unit
    tracked: Term | None = None  # its mean in each round is Cell.mean
    in_label_units: bool = False  # whether margins are
    takes_pos_weight: bool = True

    def pos_weight(self, params: Params) -> float:
        return params.scale_pos_weight if self.takes_pos_weight else 1.0

    def settings(self, params: Params) -> np.ndarray:
        value = getattr(params, self.setting) if self.setting else 0.0
        if value is None:
            raise XGBoostError(f"{params.objective} needs {self.setting}, such as 0.5 or a list.")
        return np.atleast_1d(np.asarray(value, np.float64))

    def check(self, params: Params, data: Dataset) -> int:
        """Refuse labels that it cannot learn from, and count the outputs."""
        label = require_labels(data, "The training data")
        if self.has_classes:
            check_classes(label, params.num_class, params.objective)
            return params.num_class
        check_range(label, *self.label_range, params.objective)
        levels = self.settings(params)
        if (np.diff(levels) < 0).any():
            raise XGBoostError(f"{self.setting} must ascend, as the predictions do, not {levels}.")
        if self.setting.endswith("_alpha") and label.shape[1] > 1:
            raise XGBoostError(f"{params.objective} takes one target, not {label.shape[1]}.")
        return max(len(levels), int(label.shape[1]))

    def complete(self, backend: Backend, data: Dataset, rows: Rows) -> Rows:
        """`rows`, with anything more that the formulas read."""
        return rows

    def setup(self, backend: Backend, params: Params, data: Dataset, rows: Rows) -> Setup:
        blank = replace(rows, scores=backend.zeros(rows.scores.shape, np.float32), base_margin=None)
        return Setup(self, backend, params, data, self.complete(backend, data, blank))

    def bind(
        self, backend: Backend, params: Params, data: Dataset, rows: Rows, clock: Any
    ) -> Derivatives:
        rows = self.complete(backend, data, rows)
        if not (self.setting or self.unit or self.tracked):
            return self.bound(backend, rows, self.pos_weight(params))
        setup = self.setup(backend, params, data, rows)
        unit = self.unit(setup) if self.unit else 1.0
        rows = with_settings(backend, rows, self.settings(params), unit, total_weight=setup.weight)
        return self.bound(backend, rows, self.pos_weight(params))

    def bound(self, backend: Backend, rows: Rows, pos_weight: float) -> Derivatives:
        n_tracked = rows.scores.shape[0] if self.tracked else 0
        buckets = backend.zeros((n_tracked, TOTAL_SIZE), np.int64)

        def enqueue(gradients: Any, statistics: Any) -> None:
            if self.tracked:
                for k in range(n_tracked):
                    backend.total(
                        weighted(self.tracked), rows, pos_weight, range(k, k + 1), buckets[k]
                    )
                rows.peers.add_up(backend, buckets)
                backend.average(buckets, rows.settings)
            backend.gradients(self.gradient, rows, pos_weight, gradients, statistics)

        return Derivatives(enqueue)

    @cached_property
    def gradient(self) -> Formula:
        def of_cell(cell: Cell) -> tuple[F32, F32]:
            grad, hess = self.derivatives(cell)
            weight = _weight(cell)
            return to_float32(grad * weight), to_float32(hess * weight)

        return cell_formula(of_cell)
