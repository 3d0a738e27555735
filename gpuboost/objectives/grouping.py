"""A dataset's rows, gathered into queries for the ranking objectives and metrics."""

from functools import cached_property
from typing import Any

import numpy as np

from gpuboost.backends.interface import Backend, Rows
from gpuboost.backends.queries import Queries
from gpuboost.data.dataset import Dataset
from gpuboost.errors import XGBoostError
from gpuboost.formulas import links
from gpuboost.formulas.elementary import exp, log
from gpuboost.model.forest import offsets_of
from gpuboost.objectives.labels import check_range, require_one_column

_LARGEST_EXPONENTIAL_LABEL = 31


def discounts(n_ranks: int) -> np.ndarray:
    return np.asarray(log(2.0) / log(np.arange(2.0, n_ranks + 2)))


class Grouping:
    """Host arrays by slot: the rows of query 0 in their order, then those of query 1, and so on.

    Data without query ids is one query.
    """

    def __init__(self, data: Dataset, user: str) -> None:
        self.peers = data.peers
        self._row_label = require_one_column(data, user)
        query = np.zeros(len(self._row_label), np.intp) if data.query is None else data.query
        self.members = np.argsort(query, kind="stable")
        self.query, self.sizes = query[self.members], np.bincount(query)
        self.ptr = offsets_of(self.sizes)
        self.position = np.arange(len(query)) - self.ptr[self.query]
        self.label = self._row_label[self.members].astype(np.float64)
        self.weight = np.ones(len(self.sizes))
        if data.weight is not None:
            self.weight = data.weight[self.members[self.ptr[:-1]]]
            if (differs := data.weight != self.weight[query]).any():
                raise XGBoostError(
                    f"{user} weighs whole queries, but the weight of row {differs.argmax()} "
                    "differs from others in its query. Give one weight for each query."
                )

    @cached_property
    def all_weights(self) -> np.ndarray:
        """Of the queries of every worker, in no fixed order."""
        return self.peers.joined(self.weight)

    def sums(self, by_slot: np.ndarray) -> np.ndarray:
        return np.bincount(self.query, by_slot)

    @cached_property
    def best_first(self) -> np.ndarray:
        """The slots, by falling label within each query."""
        levels = np.unique(self.label)
        keys = self.query * len(levels) - np.searchsorted(levels, self.label)
        return np.argsort(keys, kind="stable")

    def slot_discounts(self, cut_off: int | None) -> np.ndarray:
        by_rank = discounts(int(self.sizes.max()))
        by_rank[cut_off or len(by_rank) :] = 0
        return by_rank[self.position]

    def ndcg_gains(self, is_exponential: bool, cut_off: int | None, user: str) -> np.ndarray:
        """Each document's gain, over the DCG of its query in the best order."""
        gain, highest = self.label, np.inf
        if is_exponential:
            user, highest = f"{user} with ndcg_exp_gain", _LARGEST_EXPONENTIAL_LABEL
        check_range(self._row_label[:, None], 0, highest, user)
        if is_exponential:
            whole = gain.astype(np.int32)
            rest = 1.0 if (whole == gain).all() else exp((gain - whole) * log(2.0))
            gain = np.ldexp(rest, whole) - 1
        ideal = self.sums(gain[self.best_first] * self.slot_discounts(cut_off))
        return np.asarray(gain / np.where(ideal > 0, ideal, 1)[self.query])


class Ranker:
    """Sorts each query's documents by their current margins, in a back end's memory."""

    def __init__(self, backend: Backend, groups: Grouping, rows: Rows) -> None:
        self.backend, self.rows, n_rows = backend, rows, len(groups.members)
        self.queries = Queries(
            backend.upload(groups.ptr.astype(np.int64)),
            backend.upload(groups.members.astype(np.int32)),
            backend.empty(n_rows, np.int64),
            backend.empty((2, n_rows), np.int64),
            int(groups.sizes.max()),
        )
        self._margins = backend.empty((n_rows, 1), np.float32)

    def rank(self) -> Any:
        """Queue the sort, and give the margins by row."""
        self.backend.transform(links.IDENTITY.float32, self.rows, self._margins)
        self.backend.rank(self.queries, self._margins.reshape(-1))
        return self._margins.reshape(-1)
