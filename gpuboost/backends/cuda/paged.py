"""Trees from bins that do not fit on the card: each step sums its histograms page by page."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpuboost.backends.bundles import BINS, bins_fields
from gpuboost.backends.cuda.builder import Builder
from gpuboost.backends.cuda.runtime import Runtime
from gpuboost.backends.cuda.vector import VectorBuilder
from gpuboost.backends.interface import TreeBuilder, Wave
from gpuboost.backends.layout import Bins, Layout, StreamedBins
from gpuboost.backends.plan import Plan
from gpuboost.model.forest import offsets_of

_MOST_PAGE_BYTES = 64 << 20
_COPYING_THREADS = 8
_THREADS, _WARPS, _CLEARED_BY_A_THREAD = 256, 8, 8


def _room_to_keep(runtime: Runtime) -> int:
    """A quarter of the card stays free, for trees whose histograms grow."""
    return runtime.free_bytes() - runtime.total_bytes // 4


class Pages:
    """A host matrix's bins on their way through a card, as many times as they are asked for.

    While kernels read one page, the bus carries the next, and threads fill the pinned buffer
    of the one after. The first pages stay on the card, as far as there is room.
    """

    def __init__(self, runtime: Runtime, bins: StreamedBins) -> None:
        self._runtime, self._bins, self._n_rows = runtime, bins, bins.layout.n_rows
        row_bytes = int(bins.layout.tiles["stride"].sum())
        self._size = max(1, min(_MOST_PAGE_BYTES, runtime.free_bytes() // 32) // row_bytes)
        self._firsts = range(0, self._n_rows, self._size)
        self._blanks = {
            count: self._blank(count) for count in map(self._count, {0, self._firsts[-1]})
        }
        self._n_bytes = self._blanks[self._count(0)].layout.n_bytes
        self._pinned = [runtime.pinned(self._n_bytes) for _ in range(2)]
        self._buffers = [runtime.empty(self._n_bytes, np.uint8) for _ in range(2)]
        self._kept: list[Any] | None = None

    def _count(self, first: int) -> int:
        return min(self._size, self._n_rows - first)

    def _blank(self, count: int) -> Bins:
        layout = Layout(self._bins.cuts, count, has_columns=False)
        tables = map(self._runtime.upload, (layout.features, layout.tiles, layout.members))
        return Bins(self._bins.cuts, layout, None, *tables)

    def _page(self, first: int, cells: Any) -> tuple[slice, Bins]:
        count = self._count(first)
        return slice(first, first + count), replace(self._blanks[count], cells=cells)

    def _fill(self, pinned: np.ndarray, first: int, share: int) -> None:
        count = self._count(first)
        begin, end = (count * part // _COPYING_THREADS for part in (share, share + 1))
        runs = zip(self._blanks[count].layout.runs, self._bins.layout.runs, strict=False)
        for (to, stride), (source, _) in runs:
            cells = self._bins.cells[source + (first + begin) * stride :]
            pinned[to + begin * stride : to + end * stride] = cells[: (end - begin) * stride]

    def __iter__(self) -> Iterator[tuple[slice, Bins]]:
        """A page is valid for the work queued before the next is asked for."""
        runtime = self._runtime
        if self._kept is None:  # by the first pass, the rest of training has taken its memory
            room = _room_to_keep(runtime) // self._n_bytes
            self._kept = []
            for first in self._firsts[: max(room, 0)]:
                staged = np.zeros(self._n_bytes, np.uint8)
                for share in range(_COPYING_THREADS):
                    self._fill(staged, first, share)
                self._kept.append(runtime.upload(staged))
        unread = runtime.mark()  # the last pass's kernels may still be reading either buffer
        yield from map(self._page, self._firsts, self._kept)
        yield from self._stream(self._firsts[len(self._kept) :], unread)

    def _stream(self, firsts: range, unread: Callable[[], None]) -> Iterator[tuple[slice, Bins]]:
        runtime, arrived, coming = self._runtime, None, None
        try:
            with ThreadPoolExecutor(_COPYING_THREADS) as threads:
                for turn, first in enumerate(firsts):
                    pinned, buffer = self._pinned[turn % 2], self._buffers[turn % 2]
                    list(threads.map(partial(self._fill, pinned, first), range(_COPYING_THREADS)))
                    if arrived:
                        arrived()
                    unread()
                    arrived = runtime.start_write_aside(buffer, pinned)
                    if coming:
                        yield coming
                        unread = runtime.mark()
                    coming = self._page(first, buffer)
        finally:
            if arrived:
                arrived()
        if coming:
            yield coming

    def add_leaves(self, builder: TreeBuilder, wave: Wave, scores: Any) -> None:
        for rows, page in self:
            own = scores[:, rows].copy()
            builder.add_leaves(wave, page, own)
            scores[:, rows] = own


class PagedBuilder(Builder):
    """Sums by global atomics, as for sparse bins, and so shares two kernels with that builder."""

    def __init__(
        self, runtime: Runtime, plan: Plan, bins: StreamedBins, clock: Any, etas: Any
    ) -> None:
        super().__init__(runtime, plan, replace(bins, cells=None), clock, etas)
        self.pages = Pages(runtime, bins)
        first_bins = offsets_of(bins.cuts.n_bins)
        self.places = runtime.upload(first_bins), runtime.empty(int(first_bins[-1]), np.int32)
        grid = (-(-plan["n_features"] // _WARPS),)
        self._launch("sparse.cu", "place_bins", grid, _THREADS, *self.places)

    def build_histograms(self, wave: Wave, step: int) -> None:
        blocks = -(-self.numbers["histogram_size"] // (_THREADS * _CLEARED_BY_A_THREAD))
        grid = blocks, self.most_jobs(step), wave.n_trees
        self._launch("sparse.cu", "open_histograms", grid, _THREADS)
        for rows, page in self.pages:
            args = BINS.pack(self.runtime.address, **bins_fields(page)), rows.start, *self.places
            over_rows = -(-page.layout.n_rows // _THREADS), wave.n_trees
            self._launch("paged.cu", "add_page", over_rows, _THREADS, *args)

    def partition(self, wave: Wave, step: int) -> None:
        """Rows find their nodes as their page passes, which spares the bus a second journey."""

    def finish(self, wave: Wave, step: int, scores: Any) -> None:
        self.save_trees(wave)
        self.pages.add_leaves(self, wave, scores)


class PagedVectorBuilder(PagedBuilder, VectorBuilder):
    """Vector leaves change only the search for splits."""
