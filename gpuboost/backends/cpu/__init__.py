"""The CPU back end: numba kernels on a team of threads."""

from typing import Any

from gpuboost.backends.cpu import (
    binning,
    builder,
    cells,
    crowns,
    exact,
    leaf_sums,
    ranking,
    sampling,
    sparse,
    sparse_values,
    vector,
)
from gpuboost.backends.cpu.runtime import Runtime
from gpuboost.backends.interface import TreeBuilder
from gpuboost.backends.plan import Plan
from gpuboost.backends.sparse import SparseBins, SparseMatrix


class CpuBackend(Runtime):
    pick_quantiles = binning.pick_quantiles
    assign_bins = binning.assign_bins
    assign_sparse_bins = sparse_values.assign_sparse_bins
    gradients = cells.gradients
    describe = cells.describe
    total = cells.total
    average = cells.average
    rank = ranking.rank
    sum_pairs = ranking.sum_pairs
    transform = cells.transform
    end_round = cells.end_round
    draw_sample = sampling.draw_sample
    sum_by_leaf = leaf_sums.sum_by_leaf
    add_by_leaf = leaf_sums.add_by_leaf

    def predict(self, forest: Any, values: Any, *args: Any) -> None:
        is_sparse = isinstance(values, SparseMatrix)
        run: Any = sparse_values.predict_sparse if is_sparse else crowns.predict
        run(self, forest, values, *args)

    def tree_builder(self, plan: Plan, bins: Any, *args: Any) -> TreeBuilder:
        kind: type[builder.Builder]
        kind = vector.VectorBuilder if plan["is_vector"] else builder.Builder
        if isinstance(bins, SparseBins):
            kind = sparse.SparseVectorBuilder if plan["is_vector"] else sparse.SparseBuilder
        return kind(self, plan, bins, *args)

    def exact_builder(self, *args: Any) -> TreeBuilder:
        return exact.ExactBuilder(self, *args)
