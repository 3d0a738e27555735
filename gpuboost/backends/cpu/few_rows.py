"""Nodes with so few rows that most bins are empty.

Such a job builds no histograms of its numeric features. Each child's rows are summed just
before the search, and only the bins that they fall in are read, scored and cleared. An empty
bin would repeat the candidate before it and lose the tie, so the same split wins.
"""

from typing import Any

import numpy as np

from gpuboost.backends.cpu.compiling import Int64s, Kernel, helper
from gpuboost.backends.cpu.intrinsics import add_pair, retyped, trailing_zeros
from gpuboost.backends.cpu.simd import nonzero_mask
from gpuboost.backends.cpu.work import Work, built_side, has_few_rows, histogram_of, span_of, unpack
from gpuboost.backends.layout import SMALL_BINS, Layout
from gpuboost.backends.records import NONE

_ROWS_PER_BIN = 2
_CACHED_BINS = 1 << 15  # larger histograms leave the cache, and are worth avoiding for longer
_MOST_ROWS = 4096
_MASK = 64
_ROW_WORDS = 3  # a listed row's gradient, hessian and number


def limit(n_bins: np.ndarray) -> int:
    """The most rows, in both children, for which this is the faster way."""
    per_bin = _ROWS_PER_BIN * (2 if n_bins.sum() > _CACHED_BINS else 1)
    return min(int(per_bin * n_bins.mean()), _MOST_ROWS)


def places_in_tiles(layout: Layout) -> np.ndarray:
    """Each feature's (offset, stride) in its tile, whose features share a row's cache line."""
    tiles = np.repeat(layout.tiles, layout.tiles["width"])
    lanes = np.arange(len(tiles)) - tiles["first"]
    return np.stack([tiles["offset"] + lanes, tiles["stride"]], 1)[np.argsort(layout.members)]


def space_needed(most_rows: int, most_bins: int) -> dict[str, int]:
    """Lengths of the axes of `listed` and `tallies`."""
    return {
        "listed_size": _ROW_WORDS * most_rows + 8,
        "tally_bins": (most_bins // _MASK + 1) * _MASK,
    }


@helper
def list_rows(work: Work, thread: int, tree: int, node: int) -> int:
    listed, n = work.listed + thread * work.listed_size, 0
    for shard in range(work.n_shards):
        span, first_row = span_of(work, tree, node, shard), shard * work.shard_rows
        for i in range(span[0], span[1]):
            row = first_row + work.row_order[tree * work.n_rows + first_row + i]
            own = listed + _ROW_WORDS * n
            own[0], own[1] = unpack(work.pairs[tree * work.n_rows + row])
            own[2] = row
            n += 1
    return n


@helper
def _add_listed(work: Work, thread: int, n: int, feature: int, sums: Int64s) -> None:
    """Also marks, in this thread's tally, the bins that were added to."""
    listed, marks = work.listed + thread * work.listed_size, work.marks + thread * work.tally_bins
    column, stride = work.cells + work.in_tiles[2 * feature], work.in_tiles[2 * feature + 1]
    is_small = work.features[feature].n_bins <= SMALL_BINS
    for i in range(n):
        own = listed + _ROW_WORDS * i
        cell = column + own[2] * stride
        found = cell[0] if is_small else retyped(cell, np.uint16)[0]
        add_pair(sums + 2 * found, own[0], own[1])
        marks[found] = 1


@helper
def list_candidates(
    work: Work, thread: int, n_rows: int, index: int, below: Int64s, bins: Int64s
) -> tuple[Any, Any, Any]:
    """The left sums and bins of the listed rows' splits. Returns their count, and the sums of
    the rows that are not missing."""
    feature, first = work.features[index], thread * work.tally_bins
    sums, marks = work.tallies + 2 * first, work.marks + first
    _add_listed(work, thread, n_rows, index, sums)
    n_present = feature.n_bins - (feature.missing_bin != NONE)
    sums[2 * n_present] = sums[2 * n_present + 1] = marks[n_present] = 0
    n = grad = hess = below[0] = below[1] = bins[0] = 0
    for start in range(0, n_present, _MASK):
        mask = nonzero_mask(marks + start)
        while mask:
            found = start + trailing_zeros(mask)
            mask &= mask - 1
            grad += sums[2 * found]
            hess += sums[2 * found + 1]
            sums[2 * found] = sums[2 * found + 1] = 0
            n += 1
            below[2 * n], below[2 * n + 1], bins[n] = grad, hess, found + 1
        for i in range(_MASK):
            marks[start + i] = 0
    return n + (bins[n] < n_present), grad, hess


@Kernel
def sum_categories(task: int, thread: int, work: Work) -> None:
    """Give one job's categorical features the histograms that their search expects."""
    tree = work.searches[task].tree
    job = work.jobs[tree * work.max_jobs + work.searches[task].job]
    if not has_few_rows(work, job):
        return
    for turn in range(1 if job.parent == NONE else 2):
        n = list_rows(work, thread, tree, job.left + (built_side(job) ^ turn))
        for which in range(work.n_categorical):
            feature = work.categorical[which]
            built = histogram_of(work, tree, job.new_slot, feature)
            sums = histogram_of(work, tree, job.parent_slot, feature) if turn else built
            for i in range(2 * work.features[feature].n_bins):
                sums[i] = built[i] if turn else 0
            _add_listed(work, thread, n, feature, sums)
    for i in range(work.tally_bins):
        work.marks[thread * work.tally_bins + i] = 0
