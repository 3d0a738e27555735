"""Metrics of an order: of the documents in each query, or of the times of events."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuboost.data.rows import totals
from gpuboost.formulas.cells import cell_formula
from gpuboost.formulas.elementary import log
from gpuboost.formulas.pairs import POSITION_MASK
from gpuboost.metrics.metric import Request, Scored
from gpuboost.objectives.labels import check_binary, require_one_column
from gpuboost.objectives.survival import RiskSets, cox_margin

_DEFAULT_CUT_OFF = 32
_COX_LOSS = cell_formula(
    lambda cell: np.where(cell.label > 0.0, cell.weight * (log(cell.first) - cox_margin(cell)), 0.0)
)


class _Top:
    """The first ranks of every query, down to a metric's cut-off."""

    def __init__(self, scored: Scored, request: Request) -> None:
        scored.require_one_output(request.name)
        self.scored, self.groups, self.request = scored, scored.groups, request
        self.cut_off = int(request.option or _DEFAULT_CUT_OFF)
        self.slots = np.flatnonzero(self.groups.position < self.cut_off)
        self.query, self.rank = self.groups.query[self.slots], self.groups.position[self.slots]
        self.share = self.groups.weight / math.fsum(self.groups.all_weights)
        self._placed = [scored.backend.upload(a) for a in (self.slots, self.slots - self.rank)]

    def ranked(self, by_slot: Any) -> Any:
        """The values of the documents that now hold those ranks."""
        ranker, (slots, firsts) = self.scored.ranker, self._placed
        ranker.rank()
        self.scored.backend.settle()
        return by_slot[(ranker.queries.keys[slots] & POSITION_MASK) + firsts]

    def relevant(self) -> np.ndarray:
        check_binary(require_one_column(self.scored.data, "")[:, None], self.request.name)
        return self.groups.label.astype(np.int64)

    def free_score(self) -> float:
        """What the queries with nothing relevant add."""
        is_empty = self.groups.sums(self.groups.label) == 0
        shares = self.groups.peers.joined(self.share[is_empty])
        return 0.0 if self.request.has_minus else math.fsum(shares)

    def linear(self, gain: np.ndarray, worth: np.ndarray, free: float) -> Callable[[], float]:
        upload = self.scored.backend.upload
        gain, worth = upload(gain), upload(worth * self.share[self.query])
        return lambda: self.scored.total(self.ranked(gain) * worth) + free


def ndcg(scored: Scored, request: Request) -> Callable[[], float]:
    top = _Top(scored, request)
    gain = top.groups.ndcg_gains(scored.params.ndcg_exp_gain, top.cut_off, request.name)
    return top.linear(gain, top.groups.slot_discounts(None)[top.slots], top.free_score())


def precision(scored: Scored, request: Request) -> Callable[[], float]:
    top = _Top(scored, request)
    worth = 1 / np.minimum(top.groups.sizes, top.cut_off)[top.query]
    return top.linear(top.relevant().astype(np.float64), worth, 0.0)


def average_precision(scored: Scored, request: Request) -> Callable[[], float]:
    top, backend = _Top(scored, request), scored.backend
    divisor = np.clip(top.groups.sums(top.groups.label), 1, top.cut_off)
    worth = backend.upload((top.share / divisor)[top.query] / (top.rank + 1))
    relevant, free = backend.upload(top.relevant()), top.free_score()
    firsts = backend.upload(np.arange(len(top.slots)) - top.rank)

    def score() -> float:
        is_hit = top.ranked(relevant)
        running = backend.xp.cumsum(is_hit)
        hits = running - (running - is_hit)[firsts]
        return scored.total((hits * is_hit).astype(np.float64) * worth) + free

    return score


def cox_loss(scored: Scored, request: Request) -> Callable[[], float]:
    scored.require_one_output(request.name)
    sets = RiskSets(scored.backend, scored.data, scored.rows)
    events = math.fsum(sets.events)

    def score() -> float:
        sets.fill_risks()
        return float(totals(scored.backend, _COX_LOSS, sets.rows, 0.0, [range(1)])[0]) / events

    return score
