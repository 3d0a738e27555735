"""Metrics that are a weighted mean of one term per cell."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from gpuboost.formulas.cells import Cell, cell_formula
from gpuboost.formulas.elementary import larger, log
from gpuboost.formulas.links import Link
from gpuboost.formulas.tracer import F64, Formula

_LEAST_PROBABILITY = 1e-16


@dataclass(frozen=True)
class Mean:
    term: Callable[[Cell, F64], F64]  # of a cell and its prediction
    finish: Callable[[np.ndarray], np.ndarray] = np.asarray
    # Whether it reads a class, and adds a row's terms rather than averaging them.
    has_classes: bool = False
    label_range: tuple[float, float] = (-np.inf, np.inf)
    default_option: float | None = None
    maximise: bool = False


@cache
def weighted_term(metric: Mean, link: Link) -> Formula:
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


MEANS = {
    "rmse": Mean(_squared_error, np.sqrt),
    "mae": Mean(lambda cell, p: np.abs(p - cell.label)),
    "logloss": Mean(_log_loss, label_range=(0, 1)),
    "error": Mean(_error, label_range=(0, 1), default_option=0.5),
    "mlogloss": Mean(_class_log_loss, has_classes=True),
    "merror": Mean(_class_error, has_classes=True),
}
