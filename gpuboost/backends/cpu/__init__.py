"""The CPU back end: numba kernels on a team of threads."""

from typing import Any

from gpuboost.backends.cpu import (
    binning,
    builder,
    cells,
    exact,
    leaf_sums,
    predict,
    sampling,
    vector,
)
from gpuboost.backends.cpu.runtime import Runtime
from gpuboost.backends.interface import TreeBuilder
from gpuboost.backends.plan import Plan


class CpuBackend(Runtime):
    name = "cpu"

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

    def exact_builder(self, *args: object) -> TreeBuilder:
        return exact.ExactBuilder(self, *args)  # type: ignore[arg-type]
