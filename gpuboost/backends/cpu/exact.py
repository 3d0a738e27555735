"""The exact method's steps, as launches: sorted columns take the place of bins and histograms."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpuboost.backends.bundles import pack_matrix
from gpuboost.backends.cpu import exact_columns, exact_kernels, features, nodes, split, work
from gpuboost.backends.cpu.builder import Builder
from gpuboost.backends.cpu.runtime import Runtime
from gpuboost.backends.interface import Wave
from gpuboost.backends.layout import Bins, Cuts, Layout
from gpuboost.backends.plan import Plan


def _no_bins(n_rows: int, n_features: int) -> Bins:
    """What the kernels shared with the other methods need to know: every feature is numeric."""
    zeros = np.zeros(n_features + 1, np.int64)
    cuts = Cuts(np.zeros(0), zeros, zeros[1:], np.zeros(n_features, bool))
    layout = Layout(cuts, n_rows)
    return Bins(cuts, layout, None, layout.features, layout.tiles, layout.members)


class ExactBuilder(Builder):
    own_shapes = work.SHAPES | exact_columns.SHAPES
    budget = replace(Builder.budget, wave_bytes=0)  # the columns serve one tree at a time

    def __init__(
        self,
        runtime: Runtime,
        plan: Plan,
        values: np.ndarray,
        gamma: float,
        clock: np.ndarray,
        etas: np.ndarray,
    ) -> None:
        self.values, self.matrix = values, pack_matrix(runtime.address, values)
        entries, n_present = exact_columns.sort_columns(values, runtime.n_threads)
        self.fixed: dict[str, Any] = {"sorted": entries, "n_present": n_present, "gamma": gamma}
        super().__init__(runtime, plan, _no_bins(*values.shape), clock, etas)
        del self.arrays["cuts"]  # the fixed cuts give way to one for each node
        self.allocate(n_feature_groups=min(plan["n_features"], self.shares))

    def allocate(self, **numbers: int) -> None:
        super().allocate(**numbers)
        self.columns = exact_columns.COLUMNS.pack(self.memory.address, **self.arrays, **self.fixed)

    def plant(self, wave: Wave, gradients: np.ndarray, statistics: np.ndarray) -> None:
        super().plant(wave, gradients, statistics)
        self.runtime.launch(exact_kernels.fill_root, 1, self.work, self.columns)

    def build_histograms(self, wave: Wave, step: int) -> None:
        self.runtime.launch(exact_kernels.schedule, 1, self.work)

    def find_splits(self, wave: Wave, step: int) -> None:
        if self.plan.masks_features:
            self._launch_counted(features.mask, work.NODE_TASKS)
        tasks = self.arrays["task_counts"][work.NUMERIC_TASKS :]
        self.runtime.launch(exact_kernels.search, tasks, self.work, self.columns)
        self._launch_counted(split.choose, work.NODE_TASKS)

    def expand(self, wave: Wave, step: int) -> None:
        super().expand(wave, step)
        self.runtime.launch(exact_kernels.cut, 1, self.work, self.columns, self.matrix)

    def partition(self, wave: Wave, step: int) -> None:
        """The next search partitions each column just before it reads it."""

    def finish(self, wave: Wave, step: int, scores: np.ndarray) -> None:
        if self.fixed["gamma"]:
            self.runtime.launch(exact_kernels.prune, 1, self.work, self.columns)
        self.runtime.launch(nodes.save, 1, self.work, wave.first_output, wave.parallel)
        self.add_leaves(wave, self.values, scores)

    def add_leaves(self, wave: Wave, values: Any, scores: np.ndarray) -> None:
        tasks = -(-len(values) // exact_kernels.ROWS_PER_TASK)
        args = pack_matrix(self.runtime.address, values), wave.first_output, wave.parallel, scores
        self.runtime.launch(exact_kernels.add_leaves, tasks, self.work, *args)
