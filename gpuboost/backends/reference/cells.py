"""Formulas over every row: gradients, exact totals and predictions."""

from typing import Any

import numpy as np

from gpuboost.backends.interface import Rows
from gpuboost.formulas.cells import MEAN, N_SETTINGS, TOTAL_WEIGHT, chain_gap
from gpuboost.formulas.elementary import exp
from gpuboost.formulas.fixed_point import bucket_term, exponent_field, total_of
from gpuboost.formulas.tracer import Formula


def _evaluate(formula: Formula, rows: Rows, option: float) -> Any:
    base = rows.intercept[:, None] if rows.base_margin is None else rows.base_margin
    margin = base + rows.scores
    peak = margin.max(axis=0)
    mass = sum(exp(of_output - peak) for of_output in margin)
    label = 0.0 if rows.label is None else rows.label
    weight = 1.0 if rows.weight is None else rows.weight
    output = np.arange(len(margin))[:, None]
    pair = (0.0, 0.0) if rows.pair is None else rows.pair
    settings = np.zeros(N_SETTINGS) if rows.settings is None else rows.settings.T[..., None]
    ranked = np.sort(margin, axis=0, kind="stable") if "ranked" in formula.used_inputs else 0.0
    chained: Any = 0.0
    if "chained" in formula.used_inputs:
        chained = np.cumsum([margin[0], *chain_gap(margin[1:])], axis=0)
    cell = margin, label, weight, output, option, peak, mass, margin.argmax(0), *pair
    return formula(*np.broadcast_arrays(*cell, *settings[:TOTAL_WEIGHT], ranked, chained))


def gradients(
    formula: Formula, rows: Rows, option: float, gradients: np.ndarray, statistics: np.ndarray
) -> None:
    gradients[:, 0], gradients[:, 1] = _evaluate(formula, rows, option)
    describe(gradients, statistics)


def describe(gradients: np.ndarray, statistics: np.ndarray) -> None:
    exponents = exponent_field(gradients)
    described = [exponents.max(axis=2), exponents.sum(axis=2), (exponents > 0).sum(axis=2)]
    statistics[:] = np.stack(described, axis=2).ravel()


def total(formula: Formula, rows: Rows, option: float, outputs: range, buckets: np.ndarray) -> None:
    np.add.at(buckets, *bucket_term(_evaluate(formula, rows, option)[outputs]))


def average(buckets: np.ndarray, settings: np.ndarray) -> None:
    settings[:, MEAN] = total_of(buckets) / settings[:, TOTAL_WEIGHT]
    buckets[:] = 0


def transform(formula: Formula, rows: Rows, out: np.ndarray) -> None:
    out[:] = _evaluate(formula, rows, 0.0)[: out.shape[1]].T


def end_round(clock: np.ndarray, current: np.ndarray, log: np.ndarray) -> None:
    log[clock["place"][0]] = current
    current[:] = 0
    clock["round"] += 1
    clock["place"] += 1
