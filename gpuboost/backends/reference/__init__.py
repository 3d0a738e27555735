"""The algorithm in plain NumPy, as one would teach it. The other back ends must match it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from gpuboost.backends.host import HostMemory
from gpuboost.backends.interface import TreeBuilder
from gpuboost.backends.plan import Plan
from gpuboost.backends.reference import (
    binning,
    builder,
    cells,
    exact,
    leaf_sums,
    predict,
    ranking,
    sampling,
    sparse,
    vector,
)
from gpuboost.backends.sparse import SparseBins, SparseMatrix


class ReferenceBackend(HostMemory):
    name = "reference"

    pick_quantiles = staticmethod(binning.pick_quantiles)
    assign_bins = staticmethod(binning.assign_bins)
    assign_sparse_bins = staticmethod(sparse.assign_sparse_bins)
    gradients = staticmethod(cells.gradients)
    describe = staticmethod(cells.describe)
    total = staticmethod(cells.total)
    average = staticmethod(cells.average)
    rank = staticmethod(ranking.rank)
    sum_pairs = staticmethod(ranking.sum_pairs)
    transform = staticmethod(cells.transform)
    end_round = staticmethod(cells.end_round)
    draw_sample = staticmethod(sampling.draw_sample)
    sum_by_leaf = staticmethod(leaf_sums.sum_by_leaf)
    add_by_leaf = staticmethod(leaf_sums.add_by_leaf)
    exact_builder = staticmethod(exact.ExactBuilder)

    def predict(self, forest: Any, values: Any, *args: Any) -> None:
        run: Any = sparse.predict_sparse if isinstance(values, SparseMatrix) else predict.predict
        run(forest, values, *args)

    def tree_builder(self, plan: Plan, bins: Any, *args: Any) -> TreeBuilder:
        kind = sparse.SparseBuilder if isinstance(bins, SparseBins) else builder.Builder
        return (vector.VectorBuilder if plan["is_vector"] else kind)(plan, bins, *args)

    def active(self) -> AbstractContextManager[None]:
        return nullcontext()

    def capture(self, enqueue: Callable[[], None]) -> Callable[[int], None]:
        def replay(times: int) -> None:
            for _ in range(times):
                enqueue()

        return replay
