"""The steps of growing trees, as launches of the CPU's kernels."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpuboost.backends.bundles import BINS, bins_fields
from gpuboost.backends.cpu import (
    categorical,
    features,
    few_rows,
    histogram,
    joint,
    nodes,
    partition,
    split,
    work,
)
from gpuboost.backends.cpu.compiling import Kernel
from gpuboost.backends.cpu.runtime import Runtime
from gpuboost.backends.interface import Wave
from gpuboost.backends.layout import Bins
from gpuboost.backends.plan import Plan
from gpuboost.backends.records import ALL_ROWS
from gpuboost.backends.workspace import Budget, Workspace

_LEAST_SHARD_ROWS = 2048
_WAVE_BYTES_PER_THREAD = 1 << 20  # about what a core caches for itself


class Builder(Workspace):
    own_shapes = work.SHAPES
    bundle = work.WORK
    budget = Budget(histogram_bytes=256 << 20, wave_bytes=16 << 20, bytes_per_row=10)

    def __init__(
        self, runtime: Runtime, plan: Plan, bins: Bins, clock: np.ndarray, etas: np.ndarray
    ) -> None:
        n_bins = bins.cuts.n_bins
        budget = self.budget
        if plan.peers.is_alone:  # workers must agree on their waves, whatever their threads
            wave_bytes = min(budget.wave_bytes, runtime.n_threads * _WAVE_BYTES_PER_THREAD)
            budget = replace(budget, wave_bytes=wave_bytes)
        super().__init__(runtime, plan, bins, clock, etas, n_bins, budget)
        self.runtime = runtime
        self.packed_bins = BINS.pack(runtime.address, **bins_fields(bins))
        self.shares = work.TASKS_PER_THREAD * runtime.n_threads if runtime.n_threads > 1 else 1
        shard_rows = self._span(plan["n_rows"], work.MOST_SHARD_ROWS)
        self.n_shards = -(-plan["n_rows"] // shard_rows)
        page_shards = -(-bins.page_rows // shard_rows) or self.n_shards
        n_pages = -(-self.n_shards // page_shards)
        n_jobs = self.wave_size * self.numbers["max_jobs"]
        is_tiled = type(bins) is Bins and bins.cells is not None  # neither sparse nor exact
        if is_tiled:
            self.lanes = joint.lanes_of(runtime, bins)
        # Other workers' rows, other outputs and sparse entries reach the search only as histograms.
        reads_rows = plan.peers.is_alone and not plan["is_vector"] and is_tiled
        few = few_rows.limit(n_bins) if reads_rows else -1
        self.allocate(
            few_rows=few,
            **few_rows.space_needed(few, int(n_bins.max())),
            page_shards=page_shards,
            shard_rows=shard_rows,
            n_shards=self.n_shards,
            n_threads=runtime.n_threads,
            n_lane_tiles=self.lanes.record["n_tiles"].item() if is_tiled else 1,
            n_feature_groups=max(1, min(len(n_bins), self.shares, int(n_bins.sum()) // 1024)),
            max_parts=n_pages * n_jobs + histogram.FINER * self.shares,
            scratch_size=split.SCRATCH_PER_BIN * int(n_bins.max()) + 128,
        )
        if reads_rows:
            self.arrays["in_tiles"][:] = few_rows.places_in_tiles(bins.layout)
            self.arrays["tallies"][:] = self.arrays["marks"][:] = 0

    def _span(self, n_rows: int, most: int) -> int:
        """Rows to a task, so that each thread has a few."""
        even = -(-n_rows * self.wave_size // (self.shares * 64)) * 64
        return min(most, max(even, _LEAST_SHARD_ROWS))

    def _launch_counted(self, kernel: Kernel, count: int, *args: Any) -> None:
        self.runtime.launch(kernel, self.arrays["task_counts"][count:], self.work, *args)

    def plant(self, wave: Wave, gradients: np.ndarray, statistics: np.ndarray) -> None:
        launch, first = self.runtime.launch, wave.first_output
        launch(nodes.plant, wave.n_trees, self.work, first, wave.parallel, statistics)
        launch(partition.quantise_rows, wave.n_trees * self.n_shards, self.work, first, gradients)

    def build_histograms(self, wave: Wave, step: int) -> None:
        self.runtime.launch(histogram.schedule, 1, self.work, wave.n_trees)
        self._launch_counted(histogram.build, work.HISTOGRAM_TASKS, self.lanes)

    def find_splits(self, wave: Wave, step: int) -> None:
        if self.plan.masks_features:
            self._launch_counted(features.mask, work.NODE_TASKS)
        self._launch_counted(split.search_numeric, work.NUMERIC_TASKS)
        if self.numbers["n_categorical"]:
            self._launch_counted(few_rows.sum_categories, work.JOB_TASKS)
            self._launch_counted(categorical.search_categorical, work.CATEGORICAL_TASKS)
        self._launch_counted(split.choose, work.NODE_TASKS)

    def expand(self, wave: Wave, step: int) -> None:
        self.runtime.launch(nodes.expand, wave.n_trees, self.work)

    def partition(self, wave: Wave, step: int) -> None:
        tasks = wave.n_trees * self.n_shards
        self.runtime.launch(partition.partition, tasks, self.work, self.packed_bins)

    def finish(self, wave: Wave, step: int, scores: np.ndarray) -> None:
        launch, which = self.runtime.launch, (wave.first_output, wave.parallel)
        launch(nodes.save, wave.n_trees, self.work, *which)
        update = wave.n_trees * self.n_shards, self.work, self.packed_bins, *which, scores
        launch(partition.update_scores, *update)
        if self.plan["sample_limit"] != ALL_ROWS or self.plan["is_presampled"]:
            launch(partition.update_unsampled, *update)

    def add_leaves(self, wave: Wave, bins: Bins, scores: np.ndarray) -> None:
        n_rows = bins.layout.n_rows
        span = self._span(n_rows, partition.DESCENDED_TOGETHER)
        packed = BINS.pack(self.runtime.address, **bins_fields(bins))
        args = self.work, packed, span, wave.first_output, wave.parallel, scores
        self.runtime.launch(partition.add_leaves, wave.n_trees * -(-n_rows // span), *args)
