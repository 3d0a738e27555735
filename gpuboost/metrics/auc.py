"""The area under the ROC curve, in integers, with the array functions of NumPy or CuPy."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuboost.backends.interface import Memory
from gpuboost.config import warn


@dataclass(frozen=True)
class Auc:
    label_range: tuple[float, float] = (0, 1)
    default_option: float | None = None
    maximise: bool = True


class _Side:
    """The positive or the negative rows of one output, with weights as integers."""

    def __init__(self, memory: Memory, weights: np.ndarray) -> None:
        rows = np.flatnonzero(weights)
        self.rows, self.total, self.weights = memory.upload(rows), len(rows), None
        if len(rows) and np.ptp(weights[rows]) > 0:
            bits = 61 - len(rows).bit_length() - np.frexp(weights.max())[1]
            integers = np.ldexp(weights[rows], bits).astype(np.int64)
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
        running = xp.concatenate([xp.zeros(1, np.int64), xp.cumsum(low_weights)])
        below, up_to = running[below], running[up_to]
    shares = (below + up_to).astype(np.float64) / float(2 * negative.total)
    scale = 2**30 if high_weights is None else 1
    terms = shares * (float(scale) if high_weights is None else high_weights.astype(np.float64))
    return int(terms.astype(np.int64).sum()) / (scale * positive.total)


class AucScorer:
    """Classes are one against the rest, weighted by prevalence; several labels count alike."""

    def __init__(
        self, memory: Memory, label: np.ndarray, weight: np.ndarray | None, n_classes: int
    ) -> None:
        self.xp = memory.xp
        weight = np.ones(len(label)) if weight is None else weight
        self.outputs = []
        for output in range(n_classes or label.shape[1]):
            truth = label[:, 0] == output if n_classes else label[:, output]
            sides = _Side(memory, weight * truth), _Side(memory, weight * (1.0 - truth))
            if all(side.total for side in sides):
                share = math.fsum(weight[truth]) if n_classes else 1.0
                self.outputs.append((output, share, *sides))
        if not self.outputs:
            warn("AUC is undefined, and reported as NaN, since the labels are all of one class.")

    def score(self, predictions: Any) -> float:
        areas = [
            share * _area(self.xp, predictions[:, output], positive, negative)
            for output, share, positive, negative in self.outputs
        ]
        return math.fsum(areas) / math.fsum(o[1] for o in self.outputs) if areas else math.nan
