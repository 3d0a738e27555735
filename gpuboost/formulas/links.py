"""How each of XGBoost's objectives turns a margin into a prediction, and back."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpuboost.formulas.cells import Cell, cell_formula
from gpuboost.formulas.elementary import exp, log, sigmoid
from gpuboost.formulas.fixed_point import to_float32
from gpuboost.formulas.tracer import F64, Formula


def _unchanged(x: F64) -> F64:
    return x


@dataclass(frozen=True)
class Link:
    predict: Callable[[Cell], F64]
    # A model file's base_score is a prediction where these two are given, else a margin.
    to_margin: Callable[[F64], F64] = _unchanged
    from_margin: Callable[[F64], F64] = _unchanged

    @cached_property
    def float64(self) -> Formula:
        return cell_formula(self.predict)

    @cached_property
    def float32(self) -> Formula:
        """Rounded by the formula, so that every device rounds tiny values alike."""
        return cell_formula(lambda cell: to_float32(self.predict(cell)).astype(np.float64))


IDENTITY = Link(lambda cell: cell.margin)
LOGIT = Link(lambda cell: sigmoid(cell.margin), lambda p: log(p) - log(1.0 - p), sigmoid)
LOG = Link(lambda cell: exp(cell.margin), log, exp)
SIGN = Link(lambda cell: np.where(cell.margin > 0.0, 1.0, 0.0))
SOFTMAX = Link(lambda cell: exp(cell.margin - cell.peak) / cell.mass)
ARGMAX = Link(lambda cell: cell.winner)

OBJECTIVE_LINKS = {
    "reg:squarederror": IDENTITY,
    "reg:squaredlogerror": IDENTITY,
    "reg:pseudohubererror": IDENTITY,
    "reg:absoluteerror": IDENTITY,
    "reg:quantileerror": IDENTITY,
    "reg:expectileerror": IDENTITY,
    "reg:logistic": LOGIT,
    "reg:gamma": LOG,
    "reg:tweedie": LOG,
    "binary:logistic": LOGIT,
    "binary:logitraw": IDENTITY,
    "binary:hinge": SIGN,
    "count:poisson": LOG,
    "multi:softprob": SOFTMAX,
    "multi:softmax": ARGMAX,
    "survival:cox": LOG,
    "survival:aft": LOG,
    "rank:ndcg": IDENTITY,
    "rank:map": IDENTITY,
    "rank:pairwise": IDENTITY,
}


def to_margin(objective: str, base_score: np.ndarray) -> np.ndarray:
    return np.asarray(OBJECTIVE_LINKS[objective].to_margin(np.asarray(base_score, np.float64)))


def from_margin(objective: str, margin: np.ndarray) -> np.ndarray:
    return np.asarray(OBJECTIVE_LINKS[objective].from_margin(np.asarray(margin, np.float64)))
