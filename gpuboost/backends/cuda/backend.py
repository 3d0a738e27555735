"""The CUDA back end: its runtime, with the kernels' launchers as methods."""

from typing import Any

from gpuboost.backends.cuda import binning, builder, cells, predict
from gpuboost.backends.cuda.runtime import Runtime
from gpuboost.backends.interface import TreeBuilder


class CudaBackend(Runtime):
    pick_quantiles = binning.pick_quantiles
    assign_bins = binning.assign_bins
    gradients = cells.gradients
    describe = cells.describe
    total = cells.total
    transform = cells.transform
    end_round = cells.end_round
    predict = predict.predict

    def tree_builder(self, *args: Any) -> TreeBuilder:
        return builder.Builder(self, *args)
