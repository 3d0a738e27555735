"""Metrics that are a weighted mean of one term per cell."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from gpuboost.backends.interface import Rows
from gpuboost.data.rows import with_settings
from gpuboost.errors import XGBoostError
from gpuboost.formulas import links
from gpuboost.formulas.cells import Cell, cell_formula
from gpuboost.formulas.elementary import exp, larger, log, log1p, log_factorial
from gpuboost.formulas.loss import Loss
from gpuboost.formulas.tracer import F64, Formula
from gpuboost.metrics.metric import Bound, Metric, Request, Scored
from gpuboost.objectives.derivatives import level_weight
from gpuboost.objectives.labels import ABOVE_MINUS_ONE, AMOUNTS, ANY, POSITIVE, SHARES
from gpuboost.objectives.survival import NOISES, aft_loss, with_bounds

_LEAST_PROBABILITY = 1e-16
_LEAST_AMOUNT = 1e-300
_LEAST_LOGGED = -1 + 1e-6

Term = Callable[[Cell, F64], F64]  # of a cell and its prediction


@dataclass(frozen=True)
class Mean(Metric):
    term: Term
    finish: Callable[[np.ndarray], np.ndarray] = np.asarray
    # Whether it reads a class, and adds a row's terms rather than averaging them.
    has_classes: bool = False
    label_range: tuple[float, float] = ANY
    setting: str = ""  # the parameter that is Cell.setting, unless a number follows "@"
    default_option: float = 0.0

    def rows(self, scored: Scored, name: str) -> Rows:
        scored.labels(name, self.label_range, self.setting.endswith("_alpha"))
        return scored.rows

    def formula(self, scored: Scored) -> Formula:
        is_raw = scored.params.objective == "binary:logitraw" and self.label_range == SHARES
        return weighted_term(self, links.LOGIT if is_raw else scored.link)

    def bind(self, scored: Scored, request: Request) -> Bound:
        backend, name, n_classes = scored.backend, request.name, scored.n_classes
        if self.has_classes != bool(n_classes):
            advice = (
                "mlogloss, merror or auc" if n_classes else "logloss, error or auc for two classes"
            )
            kind = f"{n_classes} classes" if n_classes else "an objective that is not multi-class"
            raise XGBoostError(f"The metric {name} does not suit {kind}. Use {advice}.")
        rows, formula = self.rows(scored, name), self.formula(scored)
        n_outputs = rows.scores.shape[0]
        option = self.default_option if request.option is None else request.option
        if self.setting:
            value = getattr(scored.params, self.setting) if request.option is None else option
            if value is None or np.size(value) not in (1, n_outputs):
                raise XGBoostError(f"The metric {name} needs a {self.setting} for each output.")
            rows = with_settings(backend, rows, value)
        weight = scored.weight * (1 if self.has_classes else n_outputs)
        return Bound(
            lambda buckets: backend.total(formula, rows, option, range(n_outputs), buckets),
            lambda sums: self.finish(sums / weight),
        )


@dataclass(frozen=True)
class _OfBounds(Mean):
    def rows(self, scored: Scored, name: str) -> Rows:
        scored.require_one_output(name)
        return with_bounds(scored.backend, scored.data, scored.rows, name)


@dataclass(frozen=True)
class _AftLoss(_OfBounds):
    def formula(self, scored: Scored) -> Formula:
        return weighted_term(_aft_mean(scored.params.aft_loss_distribution), links.IDENTITY)


@dataclass(frozen=True)
class _UserLoss(Metric):
    def bind(self, scored: Scored, request: Request) -> Bound:
        if scored.params.loss is None:
            raise XGBoostError("The metric loss needs an objective made by gpuboost.loss.")
        return _user_mean(scored.params.loss).bind(scored, request)


@cache
def _aft_mean(distribution: str) -> Mean:
    def term(cell: Cell, p: F64) -> F64:
        return aft_loss(NOISES[distribution], cell)

    return _AftLoss(term, setting="aft_loss_distribution_scale")


@cache
def _user_mean(loss: Loss) -> Mean:
    return Mean(lambda cell, p: loss.value(cell.label, cell.margin))


@cache
def weighted_term(metric: Mean, link: links.Link) -> Formula:
    return cell_formula(lambda cell: metric.term(cell, link.predict(cell)) * cell.weight)


def _surprise(p: F64) -> F64:
    return -log(larger(p, _LEAST_PROBABILITY))


def _squared_error(cell: Cell, p: F64) -> F64:
    return (p - cell.label) * (p - cell.label)


def _log_loss(cell: Cell, p: F64) -> F64:
    return cell.label * _surprise(p) + (1.0 - cell.label) * _surprise(1.0 - p)


def _error(cell: Cell, p: F64) -> F64:
    return np.where(p > cell.option, 1.0 - cell.label, cell.label)


def _class_log_loss(cell: Cell, p: F64) -> F64:
    return np.where(cell.label == cell.output, _surprise(p), 0.0)


def _class_error(cell: Cell, p: F64) -> F64:
    return np.where((cell.label == cell.output) & (cell.winner != cell.output), 1.0, 0.0)


def _squared_log_error(cell: Cell, p: F64) -> F64:
    error = log1p((larger(p, _LEAST_LOGGED) - cell.label) / (1.0 + cell.label))
    return error * error


def _pseudo_huber(cell: Cell, p: F64) -> F64:
    square = _squared_error(cell, p)
    return square / (np.sqrt(1.0 + square / (cell.setting * cell.setting)) + 1.0)


def _pinball(cell: Cell, p: F64) -> F64:
    return level_weight(p - cell.label, cell.setting) * np.abs(p - cell.label)


def _expectile(cell: Cell, p: F64) -> F64:
    return level_weight(p - cell.label, cell.setting) * _squared_error(cell, p)


def _poisson(cell: Cell, p: F64) -> F64:
    p = larger(p, _LEAST_PROBABILITY)
    return log_factorial(cell.label) + p - cell.label * log(p)


def _gamma(cell: Cell, p: F64) -> F64:
    p = larger(p, _LEAST_AMOUNT)
    return cell.label / p + log(p)


def _gamma_deviance(cell: Cell, p: F64) -> F64:
    ratio = cell.label / larger(p, _LEAST_AMOUNT)
    return 2.0 * (ratio - 1.0 - log(ratio))


def _tweedie(cell: Cell, p: F64) -> F64:
    """At the power 1 it is Poisson's, whose logarithm is the limit up to a constant."""
    power, logarithm = cell.setting, log(larger(p, _LEAST_AMOUNT))
    ratio = exp((1.0 - power) * logarithm)
    observed = np.where(power == 1.0, logarithm, ratio / (1.0 - power))
    return p * ratio / (2.0 - power) - cell.label * observed


def _is_within_bounds(cell: Cell, p: F64) -> F64:
    return np.where((cell.first <= cell.margin) & (cell.margin <= cell.second), 1.0, 0.0)


MEANS = {
    "rmse": Mean(_squared_error, np.sqrt),
    "rmsle": Mean(_squared_log_error, np.sqrt, label_range=ABOVE_MINUS_ONE),
    "mae": Mean(lambda cell, p: np.abs(p - cell.label)),
    "mape": Mean(lambda cell, p: np.abs((p - cell.label) / cell.label)),
    "mphe": Mean(_pseudo_huber, setting="huber_slope"),
    "quantile": Mean(_pinball, setting="quantile_alpha"),
    "expectile": Mean(_expectile, setting="expectile_alpha"),
    "logloss": Mean(_log_loss, label_range=SHARES),
    "error": Mean(
        _error, label_range=SHARES, default_option=0.5, options=("a threshold", np.isfinite)
    ),
    "mlogloss": Mean(_class_log_loss, has_classes=True),
    "merror": Mean(_class_error, has_classes=True),
    "poisson-nloglik": Mean(_poisson, label_range=AMOUNTS),
    "gamma-nloglik": Mean(_gamma, label_range=AMOUNTS),
    "gamma-deviance": Mean(_gamma_deviance, label_range=POSITIVE),
    "tweedie-nloglik": Mean(
        _tweedie,
        label_range=AMOUNTS,
        setting="tweedie_variance_power",
        options=("a power in [1, 2)", lambda power: 1 <= power < 2),
    ),
    "aft-nloglik": _aft_mean("normal"),
    "interval-regression-accuracy": _OfBounds(_is_within_bounds, maximise=True),
}
USER_LOSS = _UserLoss()
