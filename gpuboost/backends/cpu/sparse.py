"""Growing trees on sparse bins: histograms from the rows' entries, routes from the features'."""

from typing import Annotated, Any

import numpy as np

from gpuboost.backends.bundles import Bundle, Packed
from gpuboost.backends.cpu import histogram, nodes
from gpuboost.backends.cpu.builder import Builder
from gpuboost.backends.cpu.compiling import Float32s, Int32s, Int64s, Kernel, helper
from gpuboost.backends.cpu.intrinsics import add_pair, copy_bytes, prefetch, stack
from gpuboost.backends.cpu.nodes import saved_place
from gpuboost.backends.cpu.runtime import Runtime
from gpuboost.backends.cpu.vector import VectorBuilder
from gpuboost.backends.cpu.work import (
    MOST_SHARD_ROWS,
    NODE_TASKS,
    Work,
    built_side,
    histogram_of,
    span_of,
    unpack,
)
from gpuboost.backends.interface import Wave
from gpuboost.backends.layout import Bins
from gpuboost.backends.plan import Plan
from gpuboost.backends.records import FEATURE, NONE
from gpuboost.backends.sparse import SparseBins

_AHEAD = 8  # rows between a prefetch and its use
_LEAST_GROUP_ENTRIES = 4  # in an average row; fewer do not repay the search for their start
_ENTRIES_WORTH_A_SEARCH = 32  # scanning this many costs as much as searching for one row
_DESCENDED_TOGETHER = 16384  # rows

_ENTRIES = Bundle(
    "Entries",
    {
        "ptr": np.int64,
        "cells": np.int32,
        "feature_ptr": np.int64,
        "feature_rows": np.int32,
        "feature_cells": np.int32,
        "features": FEATURE,
        "first_bins": np.int64,
        "absent_bins": np.int32,
    },
    {"n_rows": np.int64},
)
Entries = Annotated[Any, _ENTRIES]


@helper
def _first_at_least(ascending: Int32s, begin: int, end: int, wanted: int) -> int:
    n = end - begin
    while n > 1:
        half = n >> 1
        begin += half if ascending[begin + half - 1] < wanted else 0
        n -= half
    return begin + (n == 1 and ascending[begin] < wanted)


@Kernel
def _build_histograms(
    task: int, thread: int, work: Work, entries: Entries, groups: Int64s, n_groups: int
) -> None:
    """One job's smaller child and one group of features, whose bins no other task touches."""
    if task // n_groups >= work.task_counts[NODE_TASKS] // 2:
        return
    search, group = work.searches[task // n_groups], task % n_groups
    tree, job = search.tree, work.jobs[search.tree * work.max_jobs + search.job]
    node, sums = job.left + built_side(job), histogram_of(work, tree, job.new_slot, 0)
    firsts, ptr, cells = entries.first_bins, entries.ptr, entries.cells
    low, high = firsts[groups[group]], firsts[groups[group + 1]]
    for i in range(2 * low, 2 * high):
        sums[i] = 0
    for shard in range(work.n_shards):
        first_row, span = shard * work.shard_rows, span_of(work, tree, node, shard)
        pairs = work.pairs + (tree * work.n_rows + first_row)
        order, starts = work.row_order + (tree * work.n_rows + first_row), ptr + first_row
        last = span[1] - 1
        for i in range(span[0], span[1]):
            prefetch(starts + order[min(i + 2 * _AHEAD, last)])
            prefetch(cells + starts[order[min(i + _AHEAD, last)]])
            row = order[i]
            begin, end = starts[row], starts[row + 1]
            if group:
                begin = _first_at_least(cells, begin, end, low)
            if group + 1 < n_groups:
                end = _first_at_least(cells, begin, end, high)
            grad, hess = unpack(pairs[row])
            for entry in range(begin, end):
                add_pair(sums + 2 * cells[entry], grad, hess)
    whole = work.nodes[tree * work.max_nodes + node]
    for feature in range(groups[group], groups[group + 1]):
        grad, hess = whole.grad, whole.hess
        for i in range(firsts[feature], firsts[feature + 1]):
            grad -= sums[2 * i]
            hess -= sums[2 * i + 1]
        add_pair(sums + 2 * (firsts[feature] + entries.absent_bins[feature]), grad, hess)


@helper
def _goes_right(node: Any, feature: Any, words: Any, bin: int) -> bool:
    if bin == feature.missing_bin:
        return bool(node.default_left == 0)
    return bool(words[bin >> 5] >> (bin & 31) & 1 if feature.is_categorical else bin >= node.bin)


@helper
def _divide(work: Work, entries: Entries, place: int, first_row: int, rows: Any, n: int) -> int:
    """Stably move those of the ascending `rows` that go left to the front, and count them."""
    if not n:
        return 0
    node, words = work.nodes[place], work.sets + place * work.set_words
    feature, first_bin = entries.features[node.feature], entries.first_bins[node.feature]
    listed, cells = entries.feature_rows, entries.feature_cells
    begin, end = entries.feature_ptr[node.feature], entries.feature_ptr[node.feature + 1]
    begin = _first_at_least(listed, begin, end, first_row + rows[0])
    end = _first_at_least(listed, begin, end, first_row + rows[n - 1] + 1)
    right, aside = stack(np.uint8, MOST_SHARD_ROWS), stack(np.uint16, MOST_SHARD_ROWS)
    absent_right = _goes_right(node, feature, words, entries.absent_bins[node.feature])
    for row in range(rows[0], rows[n - 1] + 1):
        right[row] = absent_right
    searches = end - begin > n * _ENTRIES_WORTH_A_SEARCH
    for i in range(n if searches else end - begin):
        entry = begin + i
        if searches:  # a row with no entry finds another row's, which does no harm
            entry = _first_at_least(listed, begin, end - 1, first_row + rows[i])
        bin = cells[entry] - first_bin
        right[listed[entry] - first_row] = _goes_right(node, feature, words, bin)
    n_aside = 0
    for i in range(n):
        row = rows[i]
        rows[i - n_aside] = aside[n_aside] = row
        n_aside += right[row]
    copy_bytes(rows + (n - n_aside), aside, 2 * n_aside)
    return n - n_aside


@Kernel
def _partition(task: int, thread: int, work: Work, entries: Entries) -> None:
    tree, shard = task // work.n_shards, task % work.n_shards
    first_row = shard * work.shard_rows
    order = work.row_order + (tree * work.n_rows + first_row)
    for j in range(work.trees[tree].n_jobs):
        job = work.jobs[tree * work.max_jobs + j]
        span, place = span_of(work, tree, job.parent, shard), tree * work.max_nodes + job.parent
        begin, end = span[0], span[1]
        middle = begin + _divide(work, entries, place, first_row, order + begin, end - begin)
        left, right = span_of(work, tree, job.left, shard), span_of(work, tree, job.left + 1, shard)
        left[0], left[1], right[0], right[1] = begin, middle, middle, end


@Kernel
def _add_leaves(
    task: int,
    thread: int,
    work: Work,
    entries: Entries,
    span: int,
    first_output: int,
    parallel: int,
    scores: Float32s,
) -> None:
    """Take a span of rows from the root to their leaves."""
    n_spans = (entries.n_rows + span - 1) // span
    tree, first_row = task // n_spans, task % n_spans * span
    saved = work.saved + saved_place(work, first_output + tree, parallel) * work.max_nodes
    out = scores + ((first_output + tree) * entries.n_rows + first_row)
    rows = stack(np.uint16, _DESCENDED_TOGETHER)
    # The nodes still to visit, each with some rows, and where those end.
    pending, ends = stack(np.int32, _DESCENDED_TOGETHER), stack(np.int32, _DESCENDED_TOGETHER)
    pending[0], ends[0], top, begin = 0, min(span, entries.n_rows - first_row), 0, 0
    for i in range(ends[0]):
        rows[i] = i
    while top >= 0:
        place, end = tree * work.max_nodes + pending[top], ends[top]
        left = work.nodes[place].left
        if left == NONE:
            value = saved[pending[top]].value
            for i in range(begin, end):
                out[rows[i]] += value
            top, begin = top - 1, end
            continue
        middle = begin + _divide(work, entries, place, first_row, rows + begin, end - begin)
        pending[top] = left + (middle < end)
        if begin < middle < end:
            top += 1
            pending[top], ends[top] = left, middle


def _pack(runtime: Runtime, bins: SparseBins) -> Packed:
    by_feature = bins.by_feature
    return _ENTRIES.pack(
        runtime.address,
        **vars(bins),
        feature_ptr=by_feature.ptr,
        feature_rows=by_feature.columns,
        feature_cells=by_feature.values,
        n_rows=bins.layout.n_rows,
    )


class SparseBuilder(Builder):
    def __init__(
        self, runtime: Runtime, plan: Plan, bins: SparseBins, clock: np.ndarray, etas: np.ndarray
    ) -> None:
        super().__init__(runtime, plan, bins, clock, etas)
        self.entries = _pack(runtime, bins)
        worth = len(bins.cells) // (_LEAST_GROUP_ENTRIES * plan["n_rows"])
        self.n_groups = max(1, min(runtime.n_threads, worth))
        work_before = bins.by_feature.ptr + bins.first_bins
        shares = np.arange(self.n_groups + 1) * work_before[-1] // self.n_groups
        self.groups = np.searchsorted(work_before, shares).astype(np.int64)

    def build_histograms(self, wave: Wave, step: int) -> None:
        self.runtime.launch(histogram.schedule, 1, self.work, wave.n_trees)
        tasks = wave.n_trees * self.most_jobs(step) * self.n_groups
        args = self.work, self.entries, self.groups, self.n_groups
        self.runtime.launch(_build_histograms, tasks, *args)

    def partition(self, wave: Wave, step: int) -> None:
        self.runtime.launch(_partition, wave.n_trees * self.n_shards, self.work, self.entries)

    def finish(self, wave: Wave, step: int, scores: np.ndarray) -> None:
        self.runtime.launch(nodes.save, wave.n_trees, self.work, wave.first_output, wave.parallel)
        self.add_leaves(wave, self.bins, scores)

    def add_leaves(self, wave: Wave, bins: Bins, scores: np.ndarray) -> None:
        if not isinstance(bins, SparseBins):
            return super().add_leaves(wave, bins, scores)
        n_rows = bins.layout.n_rows
        span = self._span(n_rows, _DESCENDED_TOGETHER)
        args = self.work, _pack(self.runtime, bins), span, wave.first_output, wave.parallel, scores
        self.runtime.launch(_add_leaves, wave.n_trees * -(-n_rows // span), *args)


class SparseVectorBuilder(SparseBuilder, VectorBuilder):
    """Vector leaves change only the search for splits, which sparse bins leave as it is."""
