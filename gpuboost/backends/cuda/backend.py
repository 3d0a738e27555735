"""The CUDA back end: its runtime, with the kernels' launchers as methods."""

from typing import Any

from gpuboost.backends.cuda import (
    binning,
    builder,
    cells,
    leaf_sums,
    predict,
    ranking,
    sampling,
    sparse,
    vector,
)
from gpuboost.backends.cuda.runtime import Runtime
from gpuboost.backends.interface import TreeBuilder
from gpuboost.backends.plan import Plan
from gpuboost.backends.sparse import SparseBins, SparseMatrix


class CudaBackend(Runtime):
    pick_quantiles = binning.pick_quantiles
    assign_bins = binning.assign_bins
    assign_sparse_bins = sparse.assign_sparse_bins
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
        run: Any = sparse.predict_sparse if is_sparse else predict.predict
        run(self, forest, values, *args)

    def tree_builder(self, plan: Plan, bins: Any, *args: Any) -> TreeBuilder:
        kind: type[builder.Builder]
        kind = vector.VectorBuilder if plan["is_vector"] else builder.Builder
        if isinstance(bins, SparseBins):
            kind = sparse.SparseVectorBuilder if plan["is_vector"] else sparse.SparseBuilder
        return kind(self, plan, bins, *args)
