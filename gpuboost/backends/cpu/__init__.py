"""The CPU back end: numba kernels on a team of threads."""

from gpuboost.backends.cpu import binning, builder, cells, exact, predict
from gpuboost.backends.cpu.runtime import Runtime
from gpuboost.backends.interface import TreeBuilder


class CpuBackend(Runtime):
    name = "cpu"

    pick_quantiles = binning.pick_quantiles
    assign_bins = binning.assign_bins
    gradients = cells.gradients
    describe = cells.describe
    total = cells.total
    transform = cells.transform
    end_round = cells.end_round
    predict = predict.predict

    def tree_builder(self, *args: object) -> TreeBuilder:
        return builder.Builder(self, *args)  # type: ignore[arg-type]

    def exact_builder(self, *args: object) -> TreeBuilder:
        return exact.ExactBuilder(self, *args)  # type: ignore[arg-type]
