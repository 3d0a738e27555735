"""The constant that a model starts from."""

from dataclasses import replace
from functools import cache
from math import fsum

import numpy as np

from gpuboost.backends.interface import Backend, Rows
from gpuboost.data.rows import totals
from gpuboost.errors import XGBoostError
from gpuboost.formulas import links
from gpuboost.formulas.cells import Cell, cell_formula
from gpuboost.formulas.elementary import log
from gpuboost.formulas.tracer import F64, Formula
from gpuboost.objectives import Objective

_LEAST_SHARE = 1e-6  # keeps the margin of an absent class finite
# Float32 holds labels to within a thousandth of their spread up to this many spreads from zero.
_FLOAT32_REACH = 2.0**14


def given_intercept(objective: str, base_score: tuple[float, ...], n_outputs: int) -> np.ndarray:
    if len(base_score) not in (1, n_outputs):
        raise XGBoostError(f"base_score has {len(base_score)} values for {n_outputs} output(s).")
    margins = links.to_margin(objective, np.broadcast_to(base_score, n_outputs))
    if not np.isfinite(margins).all():
        raise XGBoostError(f"base_score={base_score} is not a prediction that {objective} makes.")
    return margins.copy()


@cache
def _moments(objective: Objective) -> list[Formula]:
    """Weight, times the label's distance from the margin to the powers 0, 1 and 2."""

    def distance(cell: Cell) -> F64:
        if objective.has_classes:
            return np.where(cell.label == cell.output, 1.0, 0.0)
        return cell.label - cell.margin

    return [
        cell_formula(objective.weight),
        cell_formula(lambda cell: objective.weight(cell) * distance(cell)),
        cell_formula(lambda cell: objective.weight(cell) * distance(cell) * distance(cell)),
    ]


def fit_intercept(
    backend: Backend, objective: Objective, rows: Rows, option: float
) -> tuple[np.ndarray, bool]:
    """The best constant margins, and whether float32 predictions would blur the labels.

    The scores of `rows` must be zero.
    """
    outputs = [range(k, k + 1) for k in range(rows.scores.shape[0])]

    def moment(power: int, centre: np.ndarray) -> np.ndarray:
        centred = replace(rows, intercept=backend.upload(centre), base_margin=None)
        return totals(backend, _moments(objective)[power], centred, option, outputs)

    zero = np.zeros(len(outputs))
    weight = moment(0, zero)
    mean = moment(1, zero) / weight
    if not np.isfinite(mean).all():
        raise XGBoostError("The labels or weights are too large to add up. Rescale them.")
    if objective.has_classes:
        margins = log(mean + _LEAST_SHARE)
        return margins - fsum(margins) / len(margins), False
    if objective.mean_link is not links.IDENTITY:
        low, high = objective.label_range
        inside = np.clip(mean, low + _LEAST_SHARE, high - _LEAST_SHARE)
        return objective.mean_link.to_margin(inside), False
    mean = mean + moment(1, mean) / weight  # each term was rounded to 24 bits
    spread = np.sqrt(moment(2, mean) / weight)
    return mean, bool(((spread > 0) & (np.abs(mean) > spread * _FLOAT32_REACH)).any())
