"""The CUDA back end: its runtime, with the kernels' launchers as methods."""

from typing import Any

from gpuboost.backends.cuda import binning, builder, cells, leaf_sums, predict, sampling, vector
from gpuboost.backends.cuda.runtime import Runtime
from gpuboost.backends.interface import TreeBuilder
from gpuboost.backends.plan import Plan


class CudaBackend(Runtime):
    pick_quantiles = binning.pick_quantiles
    assign_bins = binning.assign_bins
    gradients = cells.gradients
    describe = cells.describe
    total = cells.total
    transform = cells.transform
    end_round = cells.end_round
    draw_sample = sampling.draw_sample
    sum_by_leaf = leaf_sums.sum_by_leaf
    predict = predict.predict

    def tree_builder(self, plan: Plan, *args: Any) -> TreeBuilder:
        return (vector.VectorBuilder if plan["is_vector"] else builder.Builder)(self, plan, *args)
