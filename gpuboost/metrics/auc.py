"""Areas under the ROC and precision-recall curves, with the array functions of NumPy or CuPy."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuboost.backends.interface import Memory
from gpuboost.config import warn
from gpuboost.errors import XGBoostError
from gpuboost.formulas.cells import cell_formula
from gpuboost.formulas.elementary import log1p
from gpuboost.metrics.metric import Request, Scored
from gpuboost.objectives.labels import AMOUNTS, SHARES

_MOST_GRADES = 256
_AMS_REGULARISER = 10.0
_PRECISION = cell_formula(lambda cell: cell.weight * (cell.label + cell.first * log1p(cell.second)))

Area = Callable[[Any], float]  # of one output's predictions


def _as_integers(weights: np.ndarray) -> tuple[np.ndarray, int]:
    """Weights whose sums are exact, and the power of two that they were multiplied by."""
    bits = int(61 - len(weights).bit_length() - np.frexp(weights.max())[1])
    return np.ldexp(weights, bits).astype(np.int64), bits


def _running(xp: Any, integers: Any) -> Any:
    return xp.concatenate([xp.zeros(1, np.int64), xp.cumsum(integers)])


class _Side:
    """The positive or the negative rows of one output, with weights as integers."""

    def __init__(self, memory: Memory, weights: np.ndarray) -> None:
        rows = np.flatnonzero(weights)
        self.rows, self.total, self.weights = memory.upload(rows), len(rows), None
        if len(rows) and np.ptp(weights[rows]) > 0:
            integers = _as_integers(weights[rows])[0]
            self.total, self.weights = int(integers.sum()), memory.upload(integers)

    def sort(self, xp: Any, predictions: Any) -> tuple[Any, Any]:
        own = predictions[self.rows]
        if self.weights is None:
            return xp.sort(own), None
        order = xp.argsort(own)
        return own[order], self.weights[order]


def _area(xp: Any, predictions: Any, positive: _Side, negative: _Side) -> float:
    """The mean share of the negatives that lie below a positive, ties counting half."""
    highs, high_weights = positive.sort(xp, predictions)
    lows, low_weights = negative.sort(xp, predictions)
    below, up_to = xp.searchsorted(lows, highs, "left"), xp.searchsorted(lows, highs, "right")
    if low_weights is None and high_weights is None:
        return int((below + up_to).sum()) / (2 * negative.total * positive.total)
    if low_weights is not None:
        running = _running(xp, low_weights)
        below, up_to = running[below], running[up_to]
    shares = (below + up_to).astype(np.float64) / float(2 * negative.total)
    scale = 2**30 if high_weights is None else 1
    terms = shares * (float(scale) if high_weights is None else high_weights.astype(np.float64))
    return int(terms.astype(np.int64).sum()) / (scale * positive.total)


def _falling_keys(xp: Any, predictions: Any, query: Any) -> Any:
    """Integers that sort by query, then by falling prediction."""
    bits = xp.ascontiguousarray(predictions).view(np.int32).astype(np.int64)
    return xp.where(bits < 0, bits & (2**31 - 1), -bits) + (query << 32)


def _roc(scored: Scored, truth: np.ndarray, weight: np.ndarray) -> Area | None:
    backend = scored.backend
    sides = _Side(backend, weight * truth), _Side(backend, weight * (1.0 - truth))
    if not all(side.total for side in sides):
        return None
    return lambda predictions: _area(backend.xp, predictions, *sides)


def _query_roc(scored: Scored, truth: np.ndarray, weight: np.ndarray) -> Area | None:
    """Each query's share of its pairs of different labels that are in order; ties count half."""
    backend, query, groups = scored.backend, np.asarray(scored.data.query), scored.groups
    grades = np.unique(truth)
    if len(grades) > _MOST_GRADES:
        raise XGBoostError(f"auc takes {_MOST_GRADES} distinct labels within queries. Use ndcg.")
    steps, n_pairs = [], np.zeros(len(groups.sizes))
    for grade in grades[1:]:
        highs, lows = np.flatnonzero(truth == grade), np.flatnonzero(truth < grade)
        n_lows = np.bincount(query[lows], minlength=len(n_pairs))
        n_pairs += np.bincount(query[highs], n_lows[query[highs]], len(n_pairs))
        steps.append((highs, lows, np.cumsum(n_lows)[query[highs]]))
    if not (total := math.fsum(groups.weight[n_pairs > 0])):
        return None
    worth = groups.weight / (2 * total * np.maximum(n_pairs, 1))
    placed = [[backend.upload(a) for a in (*step, worth[query[step[0]]])] for step in steps]
    xp, queries = backend.xp, backend.upload(query.astype(np.int64))

    def area(predictions: Any) -> float:
        keys, terms = _falling_keys(xp, predictions, queries), []
        for highs, lows, ends, worths in placed:
            own, others = keys[highs], xp.sort(keys[lows])
            passed = xp.searchsorted(others, own, "left") + xp.searchsorted(others, own, "right")
            terms.append((2 * ends - passed).astype(np.float64) * worths)
        return scored.total(xp.concatenate(terms))

    return area


def _precision_recall(scored: Scored, truth: np.ndarray, weight: np.ndarray) -> Area | None:
    """Each positive adds the mean precision along its run of ties, where counts rise linearly."""
    backend, is_grouped = scored.backend, _is_grouped(scored)
    query = np.asarray(scored.data.query if is_grouped else np.zeros(len(truth)), np.int64)
    whole = _as_integers(weight)[0]
    hits = np.minimum((whole * truth.astype(np.float64)).astype(np.int64), whole)
    n_hits, n_misses = np.bincount(query, hits), np.bincount(query, whole - hits)
    counts = np.where((n_hits > 0) & (n_misses > 0), scored.groups.weight if is_grouped else 1.0, 0)
    if not counts.any():
        return None
    rows = np.flatnonzero(hits * (counts[query] > 0))
    share = hits[rows] / n_hits[query[rows]] * (counts / math.fsum(counts))[query[rows]]
    sizes = np.bincount(query)
    first = (np.cumsum(sizes) - sizes)[query[rows]]
    query, whole, hits, rows, share, first = map(
        backend.upload, (query, whole, hits, rows, share, first)
    )
    xp = backend.xp

    def area(predictions: Any) -> float:
        keys = _falling_keys(xp, predictions, query)
        order = xp.argsort(keys)
        by_key = xp.argsort(keys[rows])  # sorted searches are much quicker
        ranked, own, begin = keys[order], keys[rows][by_key], first[by_key]
        start, end = xp.searchsorted(ranked, own, "left"), xp.searchsorted(ranked, own, "right")

        def before_and_along(values: Any) -> list[Any]:
            sums = _running(xp, values[order])
            return [
                (b - a).astype(np.float64)
                for a, b in ((sums[begin], sums[start]), (sums[start], sums[end]))
            ]

        (found, gained), (seen, run) = before_and_along(hits), before_and_along(whole)
        slope = gained / run
        pair = xp.stack([(found - seen * slope) / run, run / xp.maximum(seen, 1.0)])
        return scored.total(share[by_key], _PRECISION, label=slope.reshape(1, -1), pair=pair)

    return area


def _is_grouped(scored: Scored) -> bool:
    return scored.data.query is not None and scored.rows.scores.shape[0] == 1


def _weights(scored: Scored) -> np.ndarray:
    return (
        np.ones(scored.data.features.n_rows) if scored.data.weight is None else scored.data.weight
    )


def _over_outputs(scored: Scored, name: str, label: np.ndarray, curve: Any) -> Callable[[], float]:
    """Classes are one against the rest. ROC weighs them by prevalence; else all count alike."""
    weight, n_classes, outputs = _weights(scored), scored.n_classes, []
    by_prevalence = n_classes and curve is _roc
    for output in range(n_classes or label.shape[1]):
        truth = label[:, 0] == output if n_classes else label[:, output]
        if area := curve(scored, truth, weight):
            outputs.append((output, math.fsum(weight[truth]) if by_prevalence else 1.0, area))
    if not outputs:
        warn(f"{name.upper()} is undefined, and so NaN, since the labels are all of one class.")
        return lambda: math.nan

    def score() -> float:
        predictions = scored.predictions()
        areas = [share * area(predictions[:, output]) for output, share, area in outputs]
        return math.fsum(areas) / math.fsum(share for _, share, _ in outputs)

    return score


def auc(scored: Scored, request: Request) -> Callable[[], float]:
    label_range, curve = (AMOUNTS, _query_roc) if _is_grouped(scored) else (SHARES, _roc)
    return _over_outputs(scored, request.name, scored.labels(request.name, label_range), curve)


def aucpr(scored: Scored, request: Request) -> Callable[[], float]:
    label = scored.labels(request.name, SHARES)
    return _over_outputs(scored, request.name, label, _precision_recall)


def ams(scored: Scored, request: Request) -> Callable[[], float]:
    """The approximate median significance of the top share of rows; with 0, of the best share."""
    if request.option is None:
        raise XGBoostError("The metric ams needs the share of rows to select, as in ams@0.15.")
    scored.require_one_output(request.name)
    backend, is_signal = scored.backend, scored.labels(request.name, SHARES)[:, 0] > 0.5
    weight, bits = _as_integers(_weights(scored))
    n_rows, xp = len(weight), backend.xp
    n_top = int(np.float32(request.option) * np.float32(n_rows)) % n_rows
    sides = [backend.upload(weight * side) for side in (is_signal, ~is_signal)]
    places = backend.upload(np.arange(n_rows))

    def score() -> float:
        falling = _falling_keys(xp, scored.predictions()[:, 0], 0)
        keys = xp.sort((falling << 31) + places)
        cuts = xp.full(1, n_top) if n_top else xp.flatnonzero(xp.diff(keys >> 31)) + 1
        signal, background = (
            np.ldexp(backend.download(_running(xp, side[keys & (2**31 - 1)])[cuts]), -bits)
            for side in sides
        )
        background = background + _AMS_REGULARISER
        squares = 2 * ((signal + background) * log1p(signal / background) - signal)
        return math.sqrt(squares.max(initial=0.0))

    return score
