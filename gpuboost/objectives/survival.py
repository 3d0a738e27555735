"""Censored times: Cox's proportional hazards, and accelerated failure time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpuboost.backends.interface import Backend, Rows
from gpuboost.data.dataset import Dataset
from gpuboost.errors import XGBoostError
from gpuboost.formulas.cells import Cell, cell_formula
from gpuboost.formulas.elementary import (
    LOG_ROOT_TAU,
    clamp,
    exp,
    expm1,
    larger,
    log,
    mills_ratio,
    sigmoid,
    smaller,
    softplus,
)
from gpuboost.formulas.tracer import F64
from gpuboost.objectives.intercept import find_minimum, zero
from gpuboost.objectives.labels import check_bounds, require_one_column
from gpuboost.objectives.objective import LEAST_HESSIAN, Derivatives, Objective, Setup
from gpuboost.params import Params

_COX_REACH = 100.0  # margins count up to this size, so that squares of risks stay finite
_NARROWEST_INTERVAL = 1e-6  # in scales; a narrower one has the derivatives of a point
_LONGEST_STEP = 8.0  # in scales


def cox_margin(cell: Cell) -> F64:
    return clamp(cell.margin, -_COX_REACH, _COX_REACH)


_RISK = cell_formula(lambda cell: cell.weight * exp(cox_margin(cell)))


def _cox(cell: Cell) -> tuple[F64, F64]:
    """The pair holds the sums of weight / risk and weight / risk² over the events so far."""
    p = exp(cox_margin(cell))
    expected = p * cell.first
    # A heavy row counts as repeated ones. A light one is only that much of its risk sets.
    own = smaller(cell.weight, 1.0) * p * p * cell.second
    return expected - np.where(cell.label > 0.0, 1.0, 0.0), larger(expected - own, 0.0)


def _running_sums(xp: Any, values: Any) -> Any:
    """Along the first axis, by pairs of pairs: the same order of additions on every device."""
    if len(values) < 2:
        return values
    odd = _running_sums(xp, values[: len(values) - 1 : 2] + values[1::2])
    sums = xp.empty_like(values)
    sums[0], sums[1::2] = values[0], odd
    sums[2::2] = odd[: (len(values) - 1) // 2] + values[2::2]
    return sums


class RiskSets:
    """Who is still at risk at each event. Tied times share a set, as in Breslow's method."""

    def __init__(self, backend: Backend, data: Dataset, rows: Rows) -> None:
        label = require_one_column(data, "Cox's model")
        weight = np.ones(len(label)) if data.weight is None else data.weight
        time, is_event = np.abs(label), (label > 0) & (weight > 0)
        if not is_event.any():
            raise XGBoostError("Cox's model needs an event: a positive label, with some weight.")
        order = np.argsort(-time, kind="stable")
        times, place = np.unique(time[is_event], return_inverse=True)
        self.events = np.bincount(place, weight[is_event])  # their weight at each of those times
        self._events = backend.upload(self.events)
        self._latest_first = backend.upload(order)
        self._last_at_risk = backend.upload(np.searchsorted(-time[order], -times, "right") - 1)
        passed = np.empty_like(order)
        passed[order] = np.searchsorted(times, time[order], "right")  # in order, it stays in cache
        self._times_passed = backend.upload(passed)
        self._risks = backend.empty((len(label), 1), np.float64)
        self.backend, self.rows = backend, replace(rows, pair=backend.empty((2, len(label)), float))

    def _at_events(self) -> Any:
        backend = self.backend
        backend.transform(_RISK, self.rows, self._risks)
        backend.settle()
        return _running_sums(backend.xp, self._risks[:, 0][self._latest_first])[self._last_at_risk]

    def _spread(self, plane: int, by_time: Any, before_any: float) -> None:
        xp = self.backend.xp
        self.rows.pair[plane] = xp.concatenate([xp.full(1, before_any), by_time])[
            self._times_passed
        ]

    def fill_hazards(self) -> None:
        risk = self._at_events()
        hazard = self._events / risk
        self._spread(0, _running_sums(self.backend.xp, hazard), 0.0)
        self._spread(1, _running_sums(self.backend.xp, hazard / risk), 0.0)

    def fill_risks(self) -> None:
        """Give each event its set's total risk, as the first of its pair."""
        self._spread(0, self._at_events(), 1.0)


@dataclass(frozen=True)
class Cox(Objective):
    def check(self, params: Params, data: Dataset) -> int:
        require_one_column(data, params.objective)
        return 1

    def bind(
        self, backend: Backend, params: Params, data: Dataset, rows: Rows, clock: Any
    ) -> Derivatives:
        sets = RiskSets(backend, data, rows)

        def enqueue(gradients: Any, statistics: Any) -> None:
            sets.fill_hazards()
            backend.gradients(self.gradient, sets.rows, 1.0, gradients, statistics)

        return Derivatives(enqueue, is_eager=True)


COX = Cox(_cox, "cox-nloglik", zero, takes_pos_weight=False)


class Point(NamedTuple):
    """A distribution at one value."""

    density: F64
    below: F64
    above: F64
    fall: F64  # minus the derivative of the density's logarithm
    bend: F64  # the derivative of that


@dataclass(frozen=True)
class Noise:
    at: Callable[[F64], Point]
    surprise: Callable[[F64], F64]  # minus the density's logarithm
    # An interval's nearer end counts as lying within `near`, and its other end within `far`.
    near: tuple[float, float]
    far: tuple[float, float]


def _normal(z: F64) -> Point:
    density = exp(-0.5 * z * z - LOG_ROOT_TAU)
    tail = density * mills_ratio(np.abs(z))
    below, above = np.where(z < 0.0, tail, 1.0 - tail), np.where(z < 0.0, 1.0 - tail, tail)
    return Point(density, below, above, z, 1.0)


def _logistic(z: F64) -> Point:
    below = sigmoid(z)
    above = below * exp(-z)
    return Point(below * above, below, above, below - above, 2.0 * below * above)


def _extreme(z: F64) -> Point:
    power = exp(z)
    above = exp(-power)
    return Point(power * above, -expm1(-power), above, power - 1.0, power)


NOISES = {
    "normal": Noise(_normal, lambda z: 0.5 * z * z + LOG_ROOT_TAU, (-15, 15), (-30, 30)),
    "logistic": Noise(_logistic, lambda z: softplus(z) + softplus(-z), (-30, 30), (-300, 300)),
    "extreme": Noise(_extreme, lambda z: exp(z) - z, (-30, 3.3), (-300, 6.0)),
}


def _interval(noise: Noise, cell: Cell) -> tuple[Point, Point, F64, F64]:
    """The pair holds the logarithms of the bounds. Gives both ends, the width and the chance."""
    low, high = ((bound - cell.margin) / cell.setting for bound in (cell.first, cell.second))
    shift = larger(low - noise.near[1], 0.0) - larger(noise.near[0] - high, 0.0)
    lower, upper = (noise.at(clamp(z - shift, *noise.far)) for z in (low, high))
    chance = np.where(low > 0.0, lower.above - upper.above, upper.below - lower.below)
    return lower, upper, high - low, chance


def aft_loss(noise: Noise, cell: Cell) -> F64:
    lower, _, width, chance = _interval(noise, cell)
    at_point = noise.surprise((cell.first - cell.margin) / cell.setting)
    chance = np.where(width < _NARROWEST_INTERVAL, lower.density * width, chance)
    return np.where(width == 0.0, at_point + log(cell.setting) + cell.first, -log(chance))


def with_bounds(backend: Backend, data: Dataset, rows: Rows, user: str) -> Rows:
    return replace(rows, pair=backend.upload(log(check_bounds(data, user))))


@dataclass(frozen=True)
class Aft(Objective):
    def check(self, params: Params, data: Dataset) -> int:
        check_bounds(data, params.objective)
        return 1

    def complete(self, backend: Backend, data: Dataset, rows: Rows) -> Rows:
        return rows if rows.pair is not None else with_bounds(backend, data, rows, "survival:aft")


@cache
def aft(distribution: str) -> Aft:
    def derivatives(cell: Cell) -> tuple[F64, F64]:
        lower, upper, width, chance = _interval(NOISES[distribution], cell)
        a, b, is_point = lower.density / chance, upper.density / chance, width < _NARROWEST_INTERVAL
        grad = np.where(is_point, -lower.fall, b - a)
        hess = np.where(is_point, lower.bend, grad * grad + b * upper.fall - a * lower.fall)
        hess = larger(hess, np.abs(grad) / _LONGEST_STEP + LEAST_HESSIAN)
        return grad / cell.setting, hess / (cell.setting * cell.setting)

    def slope(cell: Cell) -> F64:
        return derivatives(cell)[0]

    def intercept(setup: Setup) -> np.ndarray:
        bounds = setup.data.peers.joined(check_bounds(setup.data, "survival:aft").T).T
        known = bounds[(bounds > 0) & (bounds < np.inf)]
        middle = log(np.median(known, keepdims=True) if len(known) else np.ones(1))
        if not (bounds[0] > 0).any() or not (bounds[1] < np.inf).any():
            return np.asarray(middle)  # every row is open at one end, so the loss has no minimum
        return find_minimum(setup, slope, middle, np.ones(1))

    setting = "aft_loss_distribution_scale"
    return Aft(derivatives, "aft-nloglik", intercept, setting=setting, takes_pos_weight=False)
