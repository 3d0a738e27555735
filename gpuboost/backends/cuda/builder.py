"""The steps of growing trees, as launches of the CUDA kernels."""

from typing import Any

import numpy as np

from gpuboost.backends.bundles import BINS, bins_fields
from gpuboost.backends.cuda import shapes
from gpuboost.backends.cuda.cells import THREADS, striding_blocks
from gpuboost.backends.cuda.runtime import Runtime
from gpuboost.backends.cuda.shapes import TUNING
from gpuboost.backends.cuda.source import source
from gpuboost.backends.interface import Wave
from gpuboost.backends.layout import SMALL_BINS, Bins
from gpuboost.backends.plan import Plan
from gpuboost.backends.workspace import MOST_JOBS, Budget, Workspace
from gpuboost.formulas.fixed_point import ROWS_PER_FLUSH

_HISTOGRAM_SHARED_BYTES = SMALL_BINS * 64 * 4


class Builder(Workspace):
    own_shapes = shapes.SHAPES
    bundle = shapes.WORK

    def __init__(self, runtime: Runtime, plan: Plan, bins: Bins, clock: Any, etas: Any) -> None:
        cuts, layout = bins.cuts, bins.layout
        strip = np.where(cuts.n_bins > SMALL_BINS, SMALL_BINS, 32)  # see position_of in work.cuh
        budget = Budget(runtime.total_bytes // 8, runtime.total_bytes // 16, bytes_per_row=20)
        super().__init__(runtime, plan, bins, clock, etas, -(-cuts.n_bins // strip) * strip, budget)
        self.runtime = runtime
        self.n_large = len(layout.tiles) - layout.n_small_tiles
        # A job is exclusive when even its parent's rows are under half a block's usual share.
        cells = plan["n_rows"] * layout.n_small_tiles * self.wave_size
        exclusive = max(cells // (6 * self._histogram_blocks(1)), TUNING["LEAST_SHARE"])
        counts = cuts.n_categories[cuts.n_categories > 0].astype(np.int64)
        self.arrays["sort_ptr"] = runtime.upload(np.cumsum(counts) - counts)
        self.allocate(
            n_sort_keys=int(counts.sum()),
            position_words=1 if self.n_steps else 2,
            exclusive_rows=-1 if self.n_large else min(exclusive, ROWS_PER_FLUSH),
            flush_rows=TUNING["FLUSH_ROWS"],
            least_share=TUNING["LEAST_SHARE"],
            block_rows=self._rows_per_block(),
        )

    def _rows_per_block(self) -> int:
        """As many as a block takes, unless so few blocks would leave multiprocessors idle."""
        threads, resident = TUNING["PARTITION_THREADS"], TUNING["PARTITION_BLOCKS"]
        all_threads = self.runtime.multiprocessors * resident * threads
        each = -(-self.plan["n_rows"] * self.wave_size // all_threads)
        return threads * min(max(each, 1), TUNING["PARTITION_EACH"])

    def _launch(
        self, file: str, kernel: str, grid: tuple[int, ...], block: int, *args: Any, shared: int = 0
    ) -> None:
        self.runtime.launch(
            source(file), kernel, grid, block, self.work, *args, shared_bytes=shared
        )

    def _histogram_blocks(self, n_trees: int) -> int:
        return max(1, self.runtime.multiprocessors * TUNING["HISTOGRAM_BLOCKS"] // n_trees)

    def _row_blocks(self) -> int:
        return -(-self.plan["n_rows"] // int(self.numbers["block_rows"]))

    def plant(self, wave: Wave, gradients: Any, statistics: Any) -> None:
        first, n_trees = wave.first_output, wave.n_trees
        roots = first, n_trees, wave.parallel, statistics
        self._launch("nodes.cu", "plant", (-(-n_trees // 32),), 32, *roots)
        grid = striding_blocks(self.runtime, self.plan["n_rows"], ways=n_trees), n_trees
        self._launch("quantise.cu", "quantise_rows", grid, THREADS, first, gradients)

    def build_histograms(self, wave: Wave, step: int) -> None:
        shape = (self._histogram_blocks(wave.n_trees), wave.n_trees), TUNING["HISTOGRAM_THREADS"]
        counts = {
            "build_histograms": self.bins.layout.n_small_tiles,
            "build_large_histograms": self.n_large,
        }
        for kernel, n_tiles in counts.items():
            if n_tiles:
                self._launch("histogram.cu", kernel, *shape, shared=_HISTOGRAM_SHARED_BYTES)

    def find_splits(self, wave: Wave, step: int) -> None:
        jobs, n_trees = self.most_jobs(step), wave.n_trees
        n_features, n_categorical = self.plan["n_features"], self.numbers["n_categorical"]
        if self.plan.masks_features:
            self._launch("features.cu", "mask_features", (2 * jobs, n_trees), 128)
        self._launch("split.cu", "search_numeric", (-(-n_features // 2), jobs, n_trees), 128)
        self._launch(
            "categorical.cu", "search_categorical", (n_categorical, 2 * jobs, n_trees), 256
        )
        self._launch("split.cu", "choose_splits", (jobs, n_trees), 64)

    def expand(self, wave: Wave, step: int) -> None:
        self._launch("nodes.cu", "expand", (wave.n_trees,), 256)

    def partition(self, wave: Wave, step: int) -> None:
        threads = TUNING["PARTITION_THREADS"]
        shared = 4 * (2 * threads * TUNING["PARTITION_EACH"] + 4 * MOST_JOBS + 32)
        grid = self._row_blocks(), wave.n_trees
        self._launch("partition.cu", "partition", grid, threads, step, shared=shared)

    def save_trees(self, wave: Wave) -> None:
        grid = -(-self.numbers["max_nodes"] // 128), wave.n_trees
        self._launch("nodes.cu", "save_trees", grid, 128, wave.first_output, wave.parallel)

    def finish(self, wave: Wave, step: int, scores: Any) -> None:
        self.save_trees(wave)
        shape = (self._row_blocks(), wave.n_trees), TUNING["PARTITION_THREADS"]
        self._launch("partition.cu", "update_scores", *shape, step, wave.first_output, scores)

    def add_leaves(self, wave: Wave, bins: Bins, scores: Any) -> None:
        grid = -(-bins.layout.n_rows // 256), wave.n_trees
        packed = BINS.pack(self.runtime.address, **bins_fields(bins))
        self._launch("partition.cu", "add_leaves", grid, 256, packed, wave.first_output, scores)
