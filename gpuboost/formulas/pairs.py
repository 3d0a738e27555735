"""LambdaRank: what a pair of documents adds to their gradients, as integers."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpuboost.formulas.elementary import exp, larger, log1p, nearest_integer, smaller
from gpuboost.formulas.fixed_point import to_float32
from gpuboost.formulas.random import draw, tree_key
from gpuboost.formulas.tracer import F32, F64, I64, U32, Bool, Formula

POSITION_MASK = 2**31 - 1  # a sort key's low bits are the document's position in its query
PAIR_BITS = 7  # no pair adds more than 2 to this power
_PRECISION_STEP = 2.0**-40
_LN2 = 0.6931471805599453
_PARTNER_STREAM = -1  # in the place of a tree's number

# The planes of Queries.documents, in the order of a Document's fields.
DOC_SCORE, DOC_ODDS, DOC_GAIN, DOC_WORTH, DOC_CLICKED, DOC_SKIPPED, DOC_FIELDS = range(7)


class Document(NamedTuple):
    score: F64
    odds: F64  # exp(score − the query's best score)
    gain: F64  # of its label, over the most that its query can gain
    worth: F64  # of its rank: swapping two documents changes the metric by about the difference
    clicked: F64  # the bias of its position, where it is the better of a pair
    skipped: F64  # and where it is the worse


class Pair(NamedTuple):
    upper: Document  # the one ranked higher
    lower: Document
    lower_rank: F64  # from 1
    spread: F64  # between the query's best and worst scores

    def better_first(self, of_upper: F64, of_lower: F64) -> tuple[F64, F64]:
        in_order = self.upper.gain > self.lower.gain
        return np.where(in_order, of_upper, of_lower), np.where(in_order, of_lower, of_upper)


Swap = Callable[[Pair], F64]


def _swap_ndcg(pair: Pair) -> F64:
    return np.abs(pair.upper.gain - pair.lower.gain) * (pair.upper.worth - pair.lower.worth)


def _swap_map(pair: Pair) -> F64:
    ahead = pair.upper.gain - pair.lower.gain
    return np.abs(np.abs(ahead) * (pair.upper.worth - pair.lower.worth) + ahead / pair.lower_rank)


# How much swapping a pair would change each objective's metric.
SWAPS: dict[str, Swap] = {
    "rank:ndcg": _swap_ndcg,
    "rank:map": _swap_map,
    "rank:pairwise": lambda pair: np.where(pair.upper.gain == pair.lower.gain, 0.0, 1.0),
}


def _pair_formula(function: Callable[[Pair], tuple[F64, F64]]) -> Formula:
    """Of two sizes, the first is taken from the better document and given to the worse.

    The formula returns the upper document's share of that, and the second size, in steps.
    """

    def of_pair(*values: F64) -> tuple[I64, I64]:
        upper, lower = Document(*values[:DOC_FIELDS]), Document(*values[DOC_FIELDS:-3])
        *rest, steps = values[-3:]
        signed, shared = (smaller(x, 2.0**PAIR_BITS) for x in function(Pair(upper, lower, *rest)))
        signed = np.where(upper.gain > lower.gain, -signed, signed)
        return nearest_integer(signed * steps), nearest_integer(shared * steps)

    names = [f"{side}_{field}" for side in ("upper", "lower") for field in Document._fields]
    parameters = [
        inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY, annotation=F64)
        for name in (*names, "lower_rank", "spread", "steps")
    ]
    of_pair.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return Formula(of_pair)


def _importance(pair: Pair, swap: Swap, by_gap: bool, is_biased: bool) -> Any:
    size, upper, lower = swap(pair), pair.upper, pair.lower
    if by_gap:
        size = size / np.where(pair.spread > 0.0, upper.score - lower.score + 0.01, 1.0)
    if is_biased:
        size = (
            size
            / pair.better_first(upper.clicked * lower.skipped, lower.clicked * upper.skipped)[0]
        )
    return size


@cache
def derivatives(swap: Swap, by_gap: bool, is_biased: bool) -> Formula:
    def of_pair(pair: Pair) -> tuple[F64, F64]:
        better, worse = pair.better_first(pair.upper.odds, pair.lower.odds)
        wrong = worse / (better + worse)
        push = wrong * _importance(pair, swap, by_gap, is_biased)
        return push, 2.0 * push * (1.0 - wrong)

    return _pair_formula(of_pair)


@cache
def costs(swap: Swap, by_gap: bool) -> Formula:
    """The pair's loss, twice: the two sums tell a document's wins from its defeats."""

    def of_pair(pair: Pair) -> tuple[F64, F64]:
        better, worse = pair.better_first(pair.upper.odds, pair.lower.odds)
        cost = log1p(worse / better) * _importance(pair, swap, by_gap, True)
        return cost, cost

    return _pair_formula(of_pair)


@Formula
def ranking_key(score: F32, position: I64) -> I64:
    """Sorts by falling score, then by position."""
    bits = score.view(np.int32).astype(np.int64)
    return (np.where(bits < 0, bits & POSITION_MASK, -bits) << 31) | position


@Formula
def document_odds(score: F64, best: F64) -> F64:
    return exp(score - best)


@Formula
def precision_steps(rank: I64) -> I64:
    """1 / (rank + 1), as an integer."""
    return nearest_integer((1.0 / _PRECISION_STEP) / (rank + 1).astype(np.float64))


@Formula
def precision_worth(rank: I64, hits_before: I64, steps_through: I64) -> F64:
    """A rank's worth to average precision, from the relevant documents down to it."""
    precision = (hits_before + 1).astype(np.float64) / (rank + 1).astype(np.float64)
    return precision - steps_through.astype(np.float64) * _PRECISION_STEP


@Formula
def partner_key(seed: I64, round: I64) -> U32:
    return tree_key(seed, round, _PARTNER_STREAM)


@Formula
def partner_place(key: U32, row: U32, turn: U32, size: I64, peers_at: I64, n_peers: I64) -> I64:
    """A random place among a query's documents by label, outside the row's equals."""
    place = (draw(draw(key, row), turn).astype(np.int64) * (size - n_peers)) >> 32
    return np.where(place < peers_at, place, place + n_peers)


@Formula
def query_factor(pushes: I64, steps: F64, weight: F64, is_damped: Bool) -> F64:
    """What turns a query's sums into gradients, given the total size of its pairs' pushes."""
    total = 2.0 * larger(pushes, 1).astype(np.float64) / steps
    return np.where(is_damped, log1p(total) / (_LN2 * total), 1.0) * weight / steps


@Formula
def scaled_sum(total: I64, factor: F64) -> F32:
    return to_float32(total.astype(np.float64) * factor)
