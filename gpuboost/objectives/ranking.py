"""LambdaMART: gradients from the pairs of documents within each query."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuboost.backends.interface import Backend, Rows
from gpuboost.data.dataset import Dataset
from gpuboost.formulas import pairs
from gpuboost.formulas.elementary import exp, log
from gpuboost.objectives.grouping import Grouping, Ranker, discounts
from gpuboost.objectives.labels import check_binary, require_one_column
from gpuboost.objectives.objective import Derivatives, Objective
from gpuboost.params import Params

_DEFAULT_TOP = 32
_UNSET = 2**32 - 1  # as XGBoost writes an unset lambdarank_num_pair_per_sample
_MOST_FRACTION_BITS = 40
_LEAST_BIAS = 1e-3


def pairs_per_sample(params: Params) -> int:
    if params.lambdarank_num_pair_per_sample not in (None, _UNSET):
        return params.lambdarank_num_pair_per_sample or 0
    return _DEFAULT_TOP if params.lambdarank_pair_method == "topk" else 1


def cut_off(params: Params) -> int | None:
    """The last rank that the objective's metric counts."""
    return pairs_per_sample(params) if params.lambdarank_pair_method == "topk" else None


def _gains(params: Params, groups: Grouping) -> np.ndarray:
    if params.objective == "rank:ndcg":
        return groups.ndcg_gains(params.ndcg_exp_gain, cut_off(params), params.objective)
    if params.objective == "rank:map":
        return np.asarray(groups.label / np.maximum(groups.sums(groups.label), 1)[groups.query])
    return groups.label


def _partners(groups: Grouping) -> dict[str, np.ndarray]:
    """What a document needs to draw another of a different label."""
    order = groups.best_first
    label, first = groups.label[order], groups.ptr[groups.query]
    is_new = (groups.position == 0) | (label != np.roll(label, 1))
    starts, run = np.flatnonzero(is_new), np.cumsum(is_new) - 1
    peers = np.empty((len(order), 2), np.int32)
    peers[order] = np.column_stack([starts[run] - first, np.bincount(run)[run]])
    by_label = (order - first).astype(np.int32)
    return {"by_label": by_label, "peers": peers, "ranks": np.zeros_like(by_label)}


class _PairSums:
    """One fit's queries, and the estimates of position bias that its rounds refine."""

    def __init__(self, backend: Backend, params: Params, data: Dataset, rows: Rows, clock: Any):
        self.backend, self.params, self.clock = backend, params, clock
        groups = Grouping(data, params.objective)
        self.ranker = Ranker(backend, groups, rows)
        largest = data.peers.combine(self.ranker.queries.largest, max)
        count = pairs_per_sample(params)
        top = min(cut_off(params) or 0, largest)
        tracked = min(top or _DEFAULT_TOP, largest) if params.lambdarank_unbiased else 0
        is_normalised = params.lambdarank_normalization
        mean_weight = math.fsum(groups.all_weights) / len(groups.all_weights)
        weight = groups.weight / mean_weight / (count if is_normalised and not top else 1)
        arrays = {
            "gain": _gains(params, groups),
            "weight": weight,
            "bias": np.ones((tracked + 1, 2)),
        }
        if params.objective != "rank:map":
            arrays["discount"] = discounts(largest)
        if not top:
            arrays |= _partners(groups)
            arrays["row_ids"] = data.peers.numbers(groups.members).astype(np.int32)
        room = 62 - pairs.PAIR_BITS - (largest * (top or count)).bit_length()
        self.queries = replace(
            self.ranker.queries,
            **{name: backend.upload(array) for name, array in arrays.items()},
            documents=backend.empty((pairs.DOC_FIELDS, len(groups.label)), np.float64),
            top=top,
            n_partners=0 if top else count,
            seed=params.seed,
            n_tracked=tracked,
            is_damped=bool(is_normalised and top),
            steps=2.0 ** min(room, _MOST_FRACTION_BITS),
        )
        self.kind = pairs.SWAPS[params.objective], params.lambdarank_score_normalization
        if tracked:
            self._bias = arrays["bias"].copy()
            self._tracked_rows = backend.upload(groups.members[groups.position < tracked])
            self._tracked_positions = groups.position[groups.position < tracked]

    def enqueue(self, gradients: Any, statistics: Any) -> None:
        backend, queries = self.backend, self.queries
        scores = self.ranker.rank()
        formula = pairs.derivatives(*self.kind, queries.n_tracked > 0)
        backend.sum_pairs(formula, queries, scores, self.clock, gradients[0])
        backend.describe(gradients, statistics)
        if queries.n_tracked:
            self._estimate_bias(scores)

    def _estimate_bias(self, scores: Any) -> None:
        """Each position's loss as the better and as the worse document, against the first's."""
        backend, queries = self.backend, replace(self.queries, is_damped=False)
        sums = backend.empty((2, len(scores)), np.float32)
        backend.sum_pairs(pairs.costs(*self.kind), queries, scores, self.clock, sums)
        backend.settle()
        signed, shared = backend.download(sums[:, self._tracked_rows]).astype(np.float64)
        for bias, costs in zip(self._bias.T, (shared - signed, shared + signed), strict=True):
            losses = np.bincount(self._tracked_positions, costs) * bias[:-1]
            if losses[0] > 0:
                shrunk = exp(log(losses / losses[0]) / (1 + self.params.lambdarank_bias_norm))
                bias[:-1] = np.where(losses > 0, np.maximum(shrunk, _LEAST_BIAS), bias[:-1])
        backend.write(queries.bias, self._bias)


@dataclass(frozen=True)
class LambdaRank(Objective):
    def check(self, params: Params, data: Dataset) -> int:
        label = require_one_column(data, params.objective)
        if params.objective == "rank:map":
            check_binary(label[:, None], params.objective)
        return 1

    def bind(
        self, backend: Backend, params: Params, data: Dataset, rows: Rows, clock: Any
    ) -> Derivatives:
        sums = _PairSums(backend, params, data, rows, clock)
        return Derivatives(sums.enqueue, is_eager=params.lambdarank_unbiased)
