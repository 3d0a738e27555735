"""The losses that training can minimise. A new one is a function and a row of the table."""

from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property, partial
from typing import Any

import numpy as np

from gpuboost.backends.interface import Backend, Rows
from gpuboost.data.dataset import Dataset
from gpuboost.errors import XGBoostError
from gpuboost.formulas import links
from gpuboost.formulas.cells import Cell, cell_formula
from gpuboost.formulas.elementary import larger
from gpuboost.formulas.fixed_point import to_float32
from gpuboost.formulas.tracer import F32, F64, Formula
from gpuboost.params import Params

_LEAST_HESSIAN = 1e-16


def _squared_error(cell: Cell) -> tuple[F64, F64]:
    return cell.margin - cell.label, 1.0


def _logistic(cell: Cell) -> tuple[F64, F64]:
    p = links.LOGIT.predict(cell)
    return p - cell.label, larger(p * (1.0 - p), _LEAST_HESSIAN)


def _softmax(cell: Cell) -> tuple[F64, F64]:
    p = links.SOFTMAX.predict(cell)
    grad = np.where(cell.label == cell.output, p - 1.0, p)
    return grad, larger(2.0 * p * (1.0 - p), _LEAST_HESSIAN)


@dataclass(frozen=True)
class Derivatives:
    """An objective bound to one fit's rows."""

    enqueue: Callable[[Any, Any], None]  # fills a round's gradients and their statistics
    is_eager: bool = False  # if true it reads results back, so its round cannot be captured


@dataclass(frozen=True)
class Objective:
    derivatives: Callable[[Cell], tuple[F64, F64]]
    metric: str
    # Turns the mean label into the best constant margin.
    mean_link: links.Link = links.IDENTITY
    label_range: tuple[float, float] = (-np.inf, np.inf)
    has_classes: bool = False

    def weight(self, cell: Cell) -> F64:
        if self.has_classes:
            return cell.weight
        return np.where(cell.label == 1.0, cell.weight * cell.option, cell.weight)

    def option(self, params: Params) -> float:
        if self.has_classes and params.scale_pos_weight != 1:
            raise XGBoostError(
                "scale_pos_weight has no meaning with several classes. Weight the rows instead."
            )
        return float(params.scale_pos_weight)

    def bind(
        self, backend: Backend, params: Params, data: Dataset, rows: Rows, clock: Any
    ) -> Derivatives:
        return Derivatives(partial(backend.gradients, self.gradient, rows, self.option(params)))

    @cached_property
    def gradient(self) -> Formula:
        def weighted(cell: Cell) -> tuple[F32, F32]:
            grad, hess = self.derivatives(cell)
            weight = self.weight(cell)
            return to_float32(grad * weight), to_float32(hess * weight)

        return cell_formula(weighted)


OBJECTIVES = {
    "reg:squarederror": Objective(_squared_error, "rmse"),
    "reg:logistic": Objective(_logistic, "rmse", links.LOGIT, (0, 1)),
    "binary:logistic": Objective(_logistic, "logloss", links.LOGIT, (0, 1)),
    "multi:softprob": Objective(_softmax, "mlogloss", has_classes=True),
    "multi:softmax": Objective(_softmax, "mlogloss", has_classes=True),
}


def get_objective(name: str) -> Objective:
    if name in OBJECTIVES:
        return OBJECTIVES[name]
    if name in links.OBJECTIVE_LINKS:
        raise XGBoostError(
            f"gpuboost predicts with {name} models but cannot train them yet. "
            f"It trains {', '.join(OBJECTIVES)}, and custom objectives."
        )
    close = get_close_matches(name, OBJECTIVES, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(OBJECTIVES)}."
    raise XGBoostError(f"Unknown objective {name!r}. {hint}")


def objective_for(params: Params) -> Objective:
    return get_objective(params.objective)
