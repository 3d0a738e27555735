"""The objective for a loss that a user wrote, made safe where Newton's method is not.

A row's Newton step is trusted if the slope where it lands has not swung far the other way.
Squared and logistic losses always pass, so they train as the built-in ones do. Any other row
steps about as far as its `reach`: the distance over which its slope halves, or the typical
such distance if that is longer.
"""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np

from gpuboost.backends.interface import Backend, Rows
from gpuboost.data.dataset import Dataset
from gpuboost.data.rows import with_settings
from gpuboost.errors import XGBoostError
from gpuboost.formulas.cells import Cell
from gpuboost.formulas.elementary import exp, larger, log
from gpuboost.formulas.loss import Loss
from gpuboost.formulas.tracer import F64, Bool
from gpuboost.objectives.intercept import find_minimum, label_spread, mean_label
from gpuboost.objectives.objective import LEAST_HESSIAN, Derivatives, Objective, Setup
from gpuboost.params import Params

_MOST_UNTRUSTED = 0.01  # with a larger share of the rows at the start, no Newton step is trusted
_SEARCH_FACTORS = (16.0, 4.0, 2.0, 2.0**0.5)  # they find a distance within 2⁸ of the unit
_MOST_UNIT_SEARCHES = 8
_STRIDE = 1.5  # in reaches: a parabola's minimum lies at 2, and a kink at 1


@dataclass(frozen=True)
class _Terms:
    loss: Loss

    def slope(self, cell: Cell, step: F64 = None) -> F64:
        margin = cell.margin if step is None else cell.margin + step
        return self.loss.derivatives(cell.label, margin)[0]

    def steepness(self, cell: Cell) -> F64:
        return np.abs(self.slope(cell))

    def _is_trusted(self, cell: Cell, grad: F64, hess: F64) -> Bool:
        swing = self.slope(cell, -grad / larger(hess, LEAST_HESSIAN)) * grad
        return (hess >= 0.0) & (swing >= -0.5 * grad * grad)

    def untrusted(self, cell: Cell) -> F64:
        grad, hess = self.loss.derivatives(cell.label, cell.margin)
        return np.where(
            self._is_trusted(cell, grad, hess) & ((hess > 0.0) | (grad == 0.0)), 0.0, 1.0
        )

    def log_reach(self, cell: Cell) -> F64:
        """The logarithm of the row's distance in units, by bisection."""
        grad = self.slope(cell)
        step = np.where(grad > 0.0, -cell.unit, cell.unit)
        found: F64 = 0.0
        for factor in _SEARCH_FACTORS:
            is_short = self.slope(cell, step) * grad > 0.5 * grad * grad
            step = step * np.where(is_short, factor, 1.0 / factor)
            found = found + np.where(is_short, 1.0, -1.0) * float(log(factor))
        return np.where(grad == 0.0, 0.0, found)

    def newton(self, cell: Cell) -> tuple[F64, F64]:
        grad, hess = self.loss.derivatives(cell.label, cell.margin)
        bounded = larger(hess, np.abs(grad) / cell.unit)
        return grad, np.where(self._is_trusted(cell, grad, hess), hess, bounded)

    def careful(self, cell: Cell) -> tuple[F64, F64]:
        """Scaled up, if need be, so that a row of the first round's mean slope weighs 1."""
        grad, hess = self.loss.derivatives(cell.label, cell.margin)
        unit = _STRIDE * cell.unit
        factor = larger(unit * exp(cell.mean) / cell.setting, 1.0)
        reach = unit * exp(larger(cell.mean, self.log_reach(cell)))
        return grad * factor, larger(hess, np.abs(grad) / reach) * factor

    def intercept(self, setup: Setup) -> np.ndarray:
        """The search starts at the mean label, or at 0 if the loss overflows there."""
        mean = mean_label(setup)
        spread, at_mean = label_spread(setup, mean), np.isfinite(setup.total(self.slope, mean))
        start = np.where(at_mean, mean, 0.0)
        self._refuse_broken_rows(setup, start)
        return find_minimum(setup, self.slope, start, np.where(at_mean, spread, 1.0))

    def _refuse_broken_rows(self, setup: Setup, margins: np.ndarray) -> None:
        if np.isfinite(setup.total(self.slope, margins)).all():
            return
        label = np.asarray(setup.data.label, np.float64)
        with np.errstate(all="ignore"):
            slopes = self.loss.derivatives(label, margins + np.zeros_like(label))[0]
        row, column = np.unravel_index(np.abs(slopes).argmax(), label.shape)
        raise XGBoostError(
            f"The loss {self.loss.__name__} has the derivative {slopes[row, column]:g} at row "
            f"{row}, whose label is {label[row, column]:g}, for the margin {margins[column]:g}."
        )

    def reach(self, setup: Setup, margins: np.ndarray) -> np.ndarray:
        """From 1, as far as the searches agree on one direction."""
        unit = np.ones(len(margins))
        for _ in range(_MOST_UNIT_SEARCHES):
            move = setup.mean(self.log_reach, margins, unit=unit)
            unit = unit * exp(move)
            if (np.abs(move) < 1).all():
                break
        return unit


@dataclass(frozen=True)
class UserObjective(Objective):
    terms: _Terms = field(kw_only=True)

    def bind(
        self, backend: Backend, params: Params, data: Dataset, rows: Rows, clock: Any
    ) -> Derivatives:
        """Judged at the best constant, so that a resumed fit decides as the first one did."""
        terms, setup = self.terms, self.setup(backend, params, data, rows)
        margins = terms.intercept(setup)
        steepness, unit = setup.mean(terms.steepness, margins), terms.reach(setup, margins)
        steepness = np.where(steepness > 0, steepness, 1.0)
        rows = with_settings(backend, rows, steepness, unit, total_weight=setup.weight)
        is_safe = (setup.mean(terms.untrusted, margins) <= _MOST_UNTRUSTED).all()
        return (self if is_safe else _careful(self)).bound(backend, rows, params.scale_pos_weight)


@cache
def _careful(objective: UserObjective) -> Objective:
    return replace(
        objective, derivatives=objective.terms.careful, tracked=objective.terms.log_reach
    )


@cache
def user_objective(loss: Loss) -> UserObjective:
    terms = _Terms(loss)
    return UserObjective(terms.newton, "loss", terms.intercept, in_label_units=True, terms=terms)
