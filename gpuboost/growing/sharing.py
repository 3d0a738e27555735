"""What changes in a round, besides its histograms, when other workers hold some of the rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpuboost.backends.interface import Backend, Rows
from gpuboost.backends.peers import Peers
from gpuboost.data.dataset import Dataset, Features
from gpuboost.data.rows import place_rows
from gpuboost.errors import XGBoostError
from gpuboost.formulas.fixed_point import HESSIAN, LARGEST
from gpuboost.metrics import get_metric
from gpuboost.metrics.metric import Sorting
from gpuboost.metrics.scorer import Scorer
from gpuboost.params import Params

_SUMMED_BY_QUERY = ("ndcg", "map", "pre")
_BY_ROW = ("label", "weight", "base_margin", "label_lower_bound", "label_upper_bound", "query")


def check_can_share(params: Params, has_queries: bool) -> None:
    is_ranking = params.objective.startswith("rank:")
    needs = {
        "tree_method='exact' sorts each column": params.tree_method == "exact",
        "survival:cox orders all the times": params.objective == "survival:cox",
        "lambdarank_unbiased compares every query": is_ranking and params.lambdarank_unbiased,
        f"Without qid, {params.objective} sees one query": is_ranking and not has_queries,
    }
    for reason in filter(needs.__getitem__, needs):
        raise XGBoostError(
            f"{reason}, so it needs all rows in one place. Train on one machine, with "
            "gpuboost.train."
        )


def share_statistics(peers: Peers, backend: Backend, statistics: Any) -> None:
    """Make those of this worker's gradients describe everyone's."""
    if peers.is_alone:
        return
    own = backend.download(statistics).reshape(-1, HESSIAN)
    # As a count in each worker's place, a largest exponent can ride in a sum.
    largest = np.zeros((len(own), peers.n_workers), np.int64)
    largest[:, peers.rank] = own[:, LARGEST]
    summed = peers.sum(np.hstack([own, largest]))
    whole = summed[:, :HESSIAN].copy()
    whole[:, LARGEST] = summed[:, HESSIAN:].max(axis=1)
    backend.write(statistics, whole.ravel())


class Gathered:
    """Everything about a table's rows but their features, in their order, on the first worker."""

    def __init__(self, data: Dataset) -> None:
        self.peers, self._own = data.peers, data
        fields = {name: getattr(data, name) for name in _BY_ROW}
        given = {name: values for name, values in fields.items() if values is not None}
        self.peers.combine((self.peers.row_ids, given), self._keep)

    def _keep(self, parts: list[tuple[Any, dict[str, np.ndarray]]]) -> None:
        self._order = np.argsort(np.concatenate([numbers for numbers, _ in parts]))
        fields = {name: [part[name] for _, part in parts] for name in parts[0][1]}
        if queries := fields.get("query"):
            ends = np.cumsum([0, *(own.max() + 1 for own in queries)])
            fields["query"] = [own + first for own, first in zip(queries, ends, strict=False)]
        features = Features(np.empty((len(self._order), 0)), self._own.features.schema)
        self.data = Dataset(features, **{name: self.in_order(fields[name]) for name in fields})

    def in_order(self, parts: list[np.ndarray]) -> np.ndarray:
        return np.asarray(np.concatenate(parts)[self._order])


class SharedScorer(Scorer):
    """Most metrics are sums. For one that sorts all rows, the first worker gathers their scores."""

    def __init__(
        self,
        backend: Backend,
        names: Sequence[str],
        data: Dataset,
        rows: Rows,
        params: Params,
        n_classes: int,
    ) -> None:
        self._sorts = np.array([_sorts_all_rows(name, data) for name in names], bool)
        summed, sorted_ = (np.array(names)[mask].tolist() for mask in (~self._sorts, self._sorts))
        super().__init__(backend, summed, data, rows, params, n_classes)
        if not sorted_:
            return
        self._gathered = gathered = Gathered(data)

        def bind(_: Any) -> None:
            whole = place_rows(backend, gathered.data, np.zeros(rows.scores.shape[0]))
            whole = replace(whole, intercept=rows.intercept)
            self._whole = Scorer(backend, sorted_, gathered.data, whole, params, n_classes)

        data.peers.combine(None, bind)

    def read(self, log: np.ndarray) -> np.ndarray:
        scores = np.empty((len(log), len(self._sorts)))
        scores[:, ~self._sorts] = super().read(log)
        if self._sorts.any():
            own = self.backend.download(self.rows.scores).T
            scores[:, self._sorts] = self.rows.peers.combine(own, self._score_whole)
        return scores

    def _score_whole(self, parts: list[np.ndarray]) -> list[float]:
        self.backend.write(self._whole.rows.scores, self._gathered.in_order(parts).T)
        return self._whole.score_now()


def _sorts_all_rows(name: str, data: Dataset) -> bool:
    by_query = name.removesuffix("-").partition("@")[0] in _SUMMED_BY_QUERY
    return isinstance(get_metric(name)[0], Sorting) and not (by_query and data.query is not None)
