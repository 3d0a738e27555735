"""Histograms of the smaller child of each job.

A task takes one tile of one part of a child's rows, and adds each row to sums of its own,
which stay in the cache. A narrow pair is added as one 64-bit word, a wide one as a vector of
two.
"""

from typing import Any

import numpy as np

from gpuboost.backends.cpu.compiling import Bytes, Int64s, Kernel, helper
from gpuboost.backends.cpu.intrinsics import (
    add_to_bins,
    atomic_swap,
    prefetch,
    retyped,
    stack,
)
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
_AHEAD = 32  # rows between a prefetch and its use
_LEAST_PART = 2048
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
    target, n_parts = max(total * work.n_tiles // shares + 1, _LEAST_PART), 0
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
    for lock in range(n_searches * work.n_tiles):
        work.locks[lock] = _EMPTY
    work.task_counts[HISTOGRAM_TASKS] = n_parts * work.n_tiles
    work.task_counts[NUMERIC_TASKS] = n_searches * work.n_feature_groups
    work.task_counts[CATEGORICAL_TASKS] = n_searches * work.n_categorical
    work.task_counts[NODE_TASKS] = n_searches * 2
    work.task_counts[JOB_TASKS] = n_searches


def _row_adder(lanes: int) -> Any:
    """Adds rows to sums of `lanes` words: 1 for narrow pairs, 2 for wide."""

    @helper
    def add_rows(
        sums: Int64s, cells: Bytes, stride: int, width: int, pairs: Int64s, rows: Any, n: int
    ) -> None:
        value = stack(np.int64, 2)
        for i in range(n):
            coming = rows[min(i + _AHEAD, n - 1)]
            prefetch(cells + coming * stride)
            prefetch(pairs + coming)
            value[0], value[1] = unpack(pairs[rows[i]]) if lanes == 2 else (pairs[rows[i]], 0)
            add_to_bins(sums, cells + rows[i] * stride, value, width, lanes, _SPACING)

    return add_rows


_add_narrow, _add_wide = _row_adder(1), _row_adder(2)


@helper
def _clear(work: Work, tile: Any, sums: Int64s, lanes: int) -> None:
    for lane in range(tile.width):
        own = sums + lanes * lane * _SPACING
        for i in range(lanes * work.features[work.members[tile.first + lane]].n_bins):
            own[i] = 0


@helper
def _flush(
    work: Work, tree: int, slot: int, tile: Any, sums: Int64s, lanes: int, lock: Int64s
) -> None:
    """Add `sums` to the node's histogram; the first to come sets it, so it needs no clearing."""
    state = _LOCKED
    while state == _LOCKED:
        state = atomic_swap(lock, _LOCKED)
    for lane in range(tile.width):
        feature = work.members[tile.first + lane]
        out, own = histogram_of(work, tree, slot, feature), sums + lanes * lane * _SPACING
        n_bins = work.features[feature].n_bins
        if lanes == 2:
            for i in range(2 * n_bins):
                out[i] = own[i] + (out[i] if state == _FILLED else 0)
        elif state == _FILLED:
            for i in range(n_bins):
                grad, hess = unpack(own[i])
                out[2 * i] += grad
                out[2 * i + 1] += hess
        else:
            for i in range(n_bins):
                out[2 * i], out[2 * i + 1] = unpack(own[i])
    atomic_swap(lock, _FILLED)


@Kernel
def build(task: int, thread: int, work: Work) -> None:
    part, tile = work.parts[task // work.n_tiles], work.tiles[task % work.n_tiles]
    tree = work.searches[part.search].tree
    job = work.jobs[tree * work.max_jobs + work.searches[part.search].job]
    lock = work.locks + (part.search * work.n_tiles + task % work.n_tiles)
    node, stride, width = job.left + built_side(job), np.int64(tile.stride), np.int64(tile.width)
    lanes = 1 if work.trees[tree].narrow and not tile.large else 2
    sums = work.scratch + thread * work.scratch_size if tile.large else stack(np.int64, _SUMS)
    _clear(work, tile, sums, lanes)
    unflushed = 0
    for shard in range(part.first_shard, part.end_shard):
        first_row, span = shard * work.shard_rows, span_of(work, tree, node, shard)
        cells = work.cells + (tile.offset + first_row * stride)
        pairs = work.pairs + (tree * work.n_rows + first_row)
        order = work.row_order + (tree * work.n_rows + first_row)
        begin, end = span[0], span[1]
        if tile.large:
            for i in range(begin, end):
                own = sums + 2 * retyped(cells, np.uint16)[order[i]]
                grad, hess = unpack(pairs[order[i]])
                own[0] += grad
                own[1] += hess
            continue
        if lanes == 1 and unflushed + end - begin > ROWS_PER_FLUSH:
            _flush(work, tree, job.new_slot, tile, sums, lanes, lock)
            _clear(work, tile, sums, lanes)
            unflushed = 0
        unflushed += end - begin
        if lanes == 1:
            _add_narrow(sums, cells, stride, width, pairs, order + begin, end - begin)
        else:
            _add_wide(sums, cells, stride, width, pairs, order + begin, end - begin)
    _flush(work, tree, job.new_slot, tile, sums, lanes, lock)
