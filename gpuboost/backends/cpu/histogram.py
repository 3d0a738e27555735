"""Histograms of the smaller child of each job.

A task takes one tile of one part of a child's rows, and adds each row to sums of its own,
which stay in the cache. A narrow pair is added as one 64-bit word, a wide one as a vector of
two.
"""

from typing import Any

import numpy as np

from gpuboost.backends.cpu.compiling import Bytes, Int64s, Kernel, helper
from gpuboost.backends.cpu.intrinsics import (
    add_pair,
    add_to_bins,
    atomic_swap,
    prefetch,
    retyped,
    stack,
)
from gpuboost.backends.cpu.joint import Lanes, split_off_first
from gpuboost.backends.cpu.work import (
    CATEGORICAL_TASKS,
    HISTOGRAM_TASKS,
    JOB_TASKS,
    NODE_TASKS,
    NUMERIC_TASKS,
    TASKS_PER_THREAD,
    Work,
    built_side,
    has_few_rows,
    histogram_of,
    span_of,
    unpack,
)
from gpuboost.backends.layout import SMALL_BINS, TILE_WIDTH
from gpuboost.backends.records import NONE
from gpuboost.formulas.fixed_point import ROWS_PER_FLUSH

_SPACING = SMALL_BINS + 8  # so that equal bins of neighbouring features share no cache set
_SUMS = TILE_WIDTH * _SPACING * 2
_FEATURE_SUMS = 2 * SMALL_BINS
_AHEAD = 32  # rows between a prefetch and its use
_LEAST_PART = 2048
# Parts of more rows than this are cut up to FINER times smaller, so that threads end together.
_AMPLE_PART, FINER = 16384, 4
_EMPTY, _LOCKED, _FILLED = range(3)


@helper
def _count_rows(work: Work, tree: int, node: int) -> int:
    spans, count = span_of(work, tree, node, 0), 0
    for shard in range(work.n_shards):
        count += spans[2 * shard + 1] - spans[2 * shard]
    return count


@Kernel
def schedule(task: int, thread: int, work: Work, n_trees: int) -> None:
    """List the jobs to search, and cut their rows into parts of about equal size."""
    n_searches, total = 0, 0
    for tree in range(n_trees):
        for index in range(work.trees[tree].n_jobs):
            job = work.jobs[tree * work.max_jobs + index]
            if job.new_slot == NONE:
                continue
            job.left_rows = _count_rows(work, tree, job.left)
            if job.parent == NONE:
                job.right_rows = 0
                root = work.nodes[tree * work.max_nodes]
                for shard in range(tree * work.n_shards, (tree + 1) * work.n_shards):
                    root.grad += work.root_sums[2 * shard]
                    root.hess += work.root_sums[2 * shard + 1]
            else:
                job.right_rows = _count_rows(work, tree, job.left + 1)
            total += job.right_rows if built_side(job) else job.left_rows
            work.searches[n_searches].tree = tree
            work.searches[n_searches].job = index
            n_searches += 1

    shares = TASKS_PER_THREAD * work.n_threads if work.n_threads > 1 else 1
    target, n_parts = max(total * work.n_lane_tiles // shares + 1, _LEAST_PART), 0
    if work.n_threads > 1:
        target = min(target, max(target // FINER + 1, _AMPLE_PART))
    # Bins mapped from a file go a page at a time, for all jobs, so that each is read once.
    for page in range(0, work.n_shards, work.page_shards):
        end = min(page + work.page_shards, work.n_shards)
        for search in range(n_searches):
            tree = work.searches[search].tree
            job = work.jobs[tree * work.max_jobs + work.searches[search].job]
            if has_few_rows(work, job):
                continue
            spans = span_of(work, tree, job.left + built_side(job), 0)
            first, count = page, 0
            for shard in range(page, end):
                count += spans[2 * shard + 1] - spans[2 * shard]
                if count >= target or shard == end - 1:
                    part = work.parts[n_parts]
                    part.search, part.first_shard, part.end_shard = search, first, shard + 1
                    n_parts, first, count = n_parts + 1, shard + 1, 0
    for lock in range(n_searches * work.n_lane_tiles):
        work.locks[lock] = _EMPTY
    work.task_counts[HISTOGRAM_TASKS] = n_parts * work.n_lane_tiles
    work.task_counts[NUMERIC_TASKS] = n_searches * work.n_feature_groups
    work.task_counts[CATEGORICAL_TASKS] = n_searches * work.n_categorical
    work.task_counts[NODE_TASKS] = n_searches * 2
    work.task_counts[JOB_TASKS] = n_searches


def _row_adder(words: int) -> Any:
    """Adds rows to sums of so many words: 1 for narrow pairs, 2 for wide."""

    @helper
    def add_rows(
        sums: Int64s, cells: Bytes, stride: int, width: int, pairs: Int64s, rows: Any, n: int
    ) -> None:
        value = stack(np.int64, 2)
        for i in range(n):
            coming = rows[min(i + _AHEAD, n - 1)]
            prefetch(cells + coming * stride)
            prefetch(pairs + coming)
            value[0], value[1] = unpack(pairs[rows[i]]) if words == 2 else (pairs[rows[i]], 0)
            add_to_bins(sums, cells + rows[i] * stride, value, width, words, _SPACING)

    return add_rows


_add_narrow, _add_wide = _row_adder(1), _row_adder(2)


@helper
def _write(out: Int64s, sums: Int64s, n_bins: int, words: int, is_first: bool) -> None:
    if words == 2:
        for i in range(2 * n_bins):
            out[i] = sums[i] + (0 if is_first else out[i])
    else:
        for i in range(n_bins):
            grad, hess = unpack(sums[i])
            out[2 * i] = grad + (0 if is_first else out[2 * i])
            out[2 * i + 1] = hess + (0 if is_first else out[2 * i + 1])


@helper
def _flush(
    work: Work,
    lanes: Lanes,
    tree: int,
    slot: int,
    tile: Any,
    sums: Int64s,
    words: int,
    lock: Int64s,
) -> None:
    """Add `sums` to the node's histogram; the first to come sets it, so it needs no clearing."""
    state, alone = _LOCKED, stack(np.int64, _FEATURE_SUMS)
    while state == _LOCKED:
        state = atomic_swap(lock, _LOCKED)
    for lane in range(tile.first, tile.first + tile.width):
        joint, size = sums + words * (lane - tile.first) * _SPACING, lanes.n_bins[lane]
        for member in range(lanes.ptr[lane], lanes.ptr[lane + 1]):
            feature, own = lanes.members[member], joint
            n_bins = np.int64(work.features[feature].n_bins)
            if member + 1 < lanes.ptr[lane + 1]:
                size, own = size // n_bins, alone
                split_off_first(joint, n_bins, size, words, own)
            _write(histogram_of(work, tree, slot, feature), own, n_bins, words, state == _EMPTY)
    atomic_swap(lock, _FILLED)


@Kernel
def build(task: int, thread: int, work: Work, lanes: Lanes) -> None:
    part, tile = work.parts[task // lanes.n_tiles], lanes.tiles[task % lanes.n_tiles]
    tree = work.searches[part.search].tree
    job = work.jobs[tree * work.max_jobs + work.searches[part.search].job]
    lock = work.locks + (part.search * lanes.n_tiles + task % lanes.n_tiles)
    node, stride, width = job.left + built_side(job), np.int64(tile.stride), np.int64(tile.width)
    words = 1 if work.trees[tree].narrow and not tile.large else 2
    sums = work.scratch + thread * work.scratch_size if tile.large else stack(np.int64, _SUMS)
    shard = np.int64(part.first_shard)
    while shard < part.end_shard:
        for lane in range(width):
            for i in range(words * lanes.n_bins[tile.first + lane]):
                sums[words * lane * _SPACING + i] = 0
        unflushed = 0
        while shard < part.end_shard:
            first_row, span = shard * work.shard_rows, span_of(work, tree, node, shard)
            cells, n = lanes.cells + (tile.offset + first_row * stride), span[1] - span[0]
            pairs = work.pairs + (tree * work.n_rows + first_row)
            rows = work.row_order + (tree * work.n_rows + first_row + span[0])
            if tile.large:
                for i in range(n):
                    grad, hess = unpack(pairs[rows[i]])
                    add_pair(sums + 2 * retyped(cells, np.uint16)[rows[i]], grad, hess)
            elif words == 2:
                _add_wide(sums, cells, stride, width, pairs, rows, n)
            elif unflushed + n <= ROWS_PER_FLUSH:
                _add_narrow(sums, cells, stride, width, pairs, rows, n)
            else:
                break
            shard, unflushed = shard + 1, unflushed + n
        _flush(work, lanes, tree, job.new_slot, tile, sums, words, lock)
