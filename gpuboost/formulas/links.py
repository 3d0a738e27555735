"""How each of XGBoost's objectives turns a margin into a prediction, and back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gpuboost.formulas.cells import LEAST_GAP, Cell, cell_formula, chain_gap
from gpuboost.formulas.elementary import exp, expm1, log, sigmoid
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


def _chain(margins: np.ndarray) -> np.ndarray:
    return np.cumsum([margins[0], *chain_gap(margins[1:])])


def _unchain(predictions: np.ndarray) -> np.ndarray:
    excess = np.maximum(np.diff(predictions) - LEAST_GAP, LEAST_GAP)
    return np.array([predictions[0], *(excess + log(-expm1(-excess)))])


IDENTITY = Link(lambda cell: cell.margin)
LOGIT = Link(lambda cell: sigmoid(cell.margin), lambda p: log(p) - log(1.0 - p), sigmoid)
LOG = Link(lambda cell: exp(cell.margin), log, exp)
SIGN = Link(lambda cell: np.where(cell.margin > 0.0, 1.0, 0.0))
SOFTMAX = Link(lambda cell: exp(cell.margin - cell.peak) / cell.mass)
ARGMAX = Link(lambda cell: cell.winner)
SORTED = Link(lambda cell: cell.ranked)
CHAIN = Link(lambda cell: cell.chained, _unchain, _chain)

OBJECTIVE_LINKS = {
    "reg:squarederror": IDENTITY,
    "reg:squaredlogerror": IDENTITY,
    "reg:pseudohubererror": IDENTITY,
    "reg:absoluteerror": IDENTITY,
    "reg:quantileerror": SORTED,
    "reg:expectileerror": CHAIN,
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


def link_of(objective: str, params: Mapping[str, Any]) -> Link:
    """Older XGBoost trains quantiles in any order, and sorting would mix up such a model's."""
    link = OBJECTIVE_LINKS[objective]
    if link is SORTED and (np.diff(np.ravel(params.get("quantile_alpha") or 0)) < 0).any():
        return IDENTITY
    return link


def to_margin(objective: str, base_score: np.ndarray) -> np.ndarray:
    return np.asarray(OBJECTIVE_LINKS[objective].to_margin(np.asarray(base_score, np.float64)))


def from_margin(objective: str, margin: np.ndarray) -> np.ndarray:
    return np.asarray(OBJECTIVE_LINKS[objective].from_margin(np.asarray(margin, np.float64)))
