"""Rows down the growing tree, a shard at a time.

    order:  [ node 3 | node 4 | node 2 | unsampled ]      node 1 has just been split

Rows stay ascending within a node, so gathers move forward through memory.
"""

from typing import Any

import numpy as np

from gpuboost.backends.cpu.compiling import BinsBundle, Bytes, Float32s, Kernel, helper
from gpuboost.backends.cpu.intrinsics import copy_bytes, is_null, retyped, stack
from gpuboost.backends.cpu.nodes import saved_place
from gpuboost.backends.cpu.simd import COMPRESSED, compress, compressible
from gpuboost.backends.cpu.work import MOST_SHARD_ROWS, Work, span_of
from gpuboost.backends.layout import SMALL_BINS
from gpuboost.backends.records import ALL_ROWS, NONE
from gpuboost.formulas.fixed_point import quantise
from gpuboost.formulas.random import is_sampled

DESCENDED_TOGETHER = 8192  # rows


@Kernel
def quantise_rows(
    task: int, thread: int, work: Work, first_output: int, gradients: Float32s
) -> None:
    index, shard = task // work.n_shards, task % work.n_shards
    tree, first = work.trees[index], shard * work.shard_rows
    n = min(work.shard_rows, work.n_rows - first)
    grads = gradients + (2 * (first_output + index) * work.n_rows + first)
    hessians = grads + work.n_rows
    pairs, order = (
        work.pairs + (index * work.n_rows + first),
        work.row_order + (index * work.n_rows + first),
    )
    grad_scale, hess_scale = 1 / tree.grad_unit, 1 / tree.hess_unit
    narrow, key, grad_sum, hess_sum = tree.narrow != 0, tree.key, 0, 0
    dropped = stack(np.uint8, MOST_SHARD_ROWS)
    ids, is_alone = work.row_ids, is_null(work.row_ids)  # draws hash a row's number in all workers
    for i in range(n):
        row = first + i if is_alone else ids[first + i]
        dropped[i] = work.sample_limit != ALL_ROWS and not is_sampled(key, row, work.sample_limit)
    for i in range(n if work.is_presampled else 0):
        dropped[i] = (grads[i] == 0) & (hessians[i] == 0)
    for i in range(n):
        row = first + i if is_alone else ids[first + i]
        grad, hess = quantise(grads[i], hessians[i], grad_scale, hess_scale, narrow, key, row)
        pairs[i], order[i] = (np.int64(grad) << 32) + hess, i
        grad_sum += 0 if dropped[i] else grad
        hess_sum += 0 if dropped[i] else hess
    n_kept = n
    if work.sample_limit != ALL_ROWS or work.is_presampled:
        n_kept = n - _move_flagged_last(order, n, dropped)
    span = span_of(work, index, 0, shard)
    span[0], span[1] = 0, n_kept
    work.root_sums[2 * task], work.root_sums[2 * task + 1] = grad_sum, hess_sum


@helper
def _move_flagged_last(rows: Any, n: int, flags: Bytes) -> int:
    """Stably move the flagged rows to the end, and count them."""
    aside, n_aside, whole = stack(np.uint16, MOST_SHARD_ROWS), 0, compressible(n)
    for i in range(0, whole, COMPRESSED):
        n_aside += compress(rows + i, flags + i, rows + (i - n_aside), aside + n_aside)
    for i in range(whole, n):
        row = rows[i]
        rows[i - n_aside] = aside[n_aside] = row
        n_aside += flags[i]
    copy_bytes(rows + (n - n_aside), aside, 2 * n_aside)
    return n_aside


@helper
def _route(
    work: Work, bins: BinsBundle, node_place: int, first_row: int, rows: Any, n: int, right: Bytes
) -> None:
    """Flag which of `rows`, counted from `first_row`, go right at a node."""
    node = work.nodes[node_place]
    feature = bins.features[node.feature]
    stride, missing, split = np.int64(feature.stride), feature.missing_bin, node.bin
    column = bins.cells + (feature.offset + first_row * stride)
    missing_right, small = node.default_left == 0, feature.n_bins <= SMALL_BINS
    if feature.is_categorical:
        words = work.sets + node_place * work.set_words
        for i in range(n):
            cell = column + rows[i] * stride
            code = cell[0] if small else retyped(cell, np.uint16)[0]
            right[i] = missing_right if code == missing else words[code >> 5] >> (code & 31) & 1
        return
    # The missing bin is last, so going right is lying in a range that may or may not include it.
    width = np.uint32(feature.n_bins - split - (0 if missing_right else 1))
    if small:
        for i in range(n):
            right[i] = np.uint32(column[rows[i] * stride] - split) < width
    else:
        for i in range(n):
            right[i] = np.uint32(retyped(column, np.uint16)[rows[i]] - split) < width


@Kernel
def partition(task: int, thread: int, work: Work, bins: BinsBundle) -> None:
    index, shard = task // work.n_shards, task % work.n_shards
    first_row, right = shard * work.shard_rows, stack(np.uint8, MOST_SHARD_ROWS)
    order = work.row_order + (index * work.n_rows + first_row)
    for j in range(work.trees[index].n_jobs):
        job = work.jobs[index * work.max_jobs + j]
        span = span_of(work, index, job.parent, shard)
        begin, end = span[0], span[1]
        node_place = index * work.max_nodes + job.parent
        _route(work, bins, node_place, first_row, order + begin, end - begin, right)
        middle = end - _move_flagged_last(order + begin, end - begin, right)
        left, other = (
            span_of(work, index, job.left, shard),
            span_of(work, index, job.left + 1, shard),
        )
        left[0], left[1], other[0], other[1] = begin, middle, middle, end


@helper
def _descend(
    work: Work,
    bins: BinsBundle,
    index: int,
    first_row: int,
    rows: Any,
    n: int,
    saved: Any,
    out: Float32s,
) -> None:
    """Take `rows` from the root to their leaves, and add the leaves' values to `out`."""
    nodes, right = work.nodes + index * work.max_nodes, stack(np.uint8, DESCENDED_TOGETHER)
    # The right children still to visit, and where their rows end.
    pending, ends = stack(np.int32, DESCENDED_TOGETHER), stack(np.int32, DESCENDED_TOGETHER)
    node, begin, end, n_pending = 0, 0, n, 0
    while True:
        left = nodes[node].left
        if left != NONE:
            _route(
                work,
                bins,
                index * work.max_nodes + node,
                first_row,
                rows + begin,
                end - begin,
                right,
            )
            middle = end - _move_flagged_last(rows + begin, end - begin, right)
            if begin < middle < end:
                pending[n_pending], ends[n_pending] = left + 1, end
                n_pending += 1
            node, end = (left + 1, end) if middle == begin else (left + 0, middle)
            continue
        value = saved[node].value
        for i in range(begin, end):
            out[rows[i]] += value
        if not n_pending:
            return
        n_pending -= 1
        node, begin, end = pending[n_pending], end, ends[n_pending]


@Kernel
def update_scores(
    task: int,
    thread: int,
    work: Work,
    bins: BinsBundle,
    first_output: int,
    parallel: int,
    scores: Float32s,
) -> None:
    """The last jobs' rows have not been partitioned; they need only their leaf's value."""
    index, shard = task // work.n_shards, task % work.n_shards
    tree, nodes = work.trees[index], work.nodes + index * work.max_nodes
    first_row, right = shard * work.shard_rows, stack(np.uint8, MOST_SHARD_ROWS)
    order = work.row_order + (index * work.n_rows + first_row)
    saved = work.saved + saved_place(work, first_output + index, parallel) * work.max_nodes
    out = scores + ((first_output + index) * work.n_rows + first_row)
    n_placed, values = tree.n_nodes - 2 * tree.n_jobs, stack(np.float32, 2)
    for node in range(n_placed):
        span, left = span_of(work, index, node, shard), nodes[node].left
        rows, n = order + span[0], span[1] - span[0]
        if left == NONE:
            value = saved[node].value
            for i in range(n):
                out[rows[i]] += value
        elif left >= n_placed:
            _route(work, bins, index * work.max_nodes + node, first_row, rows, n, right)
            values[0], values[1] = saved[left].value, saved[left + 1].value
            for i in range(n):
                out[rows[i]] += values[right[i]]


@Kernel
def update_unsampled(
    task: int,
    thread: int,
    work: Work,
    bins: BinsBundle,
    first_output: int,
    parallel: int,
    scores: Float32s,
) -> None:
    index, shard = task // work.n_shards, task % work.n_shards
    first_row, output = shard * work.shard_rows, first_output + index
    order, end = (
        work.row_order + (index * work.n_rows + first_row),
        min(work.shard_rows, work.n_rows - first_row),
    )
    saved = work.saved + saved_place(work, output, parallel) * work.max_nodes
    out = scores + (output * work.n_rows + first_row)
    for begin in range(span_of(work, index, 0, shard)[1], end, DESCENDED_TOGETHER):
        n = min(DESCENDED_TOGETHER, end - begin)
        _descend(work, bins, index, first_row, order + begin, n, saved, out)


@Kernel
def add_leaves(
    task: int,
    thread: int,
    work: Work,
    bins: BinsBundle,
    span: int,
    first_output: int,
    parallel: int,
    scores: Float32s,
) -> None:
    n_spans = (bins.n_rows + span - 1) // span
    index, first_row = task // n_spans, task % n_spans * span
    rows, n = stack(np.uint16, DESCENDED_TOGETHER), min(span, bins.n_rows - first_row)
    for i in range(n):
        rows[i] = i
    saved = work.saved + saved_place(work, first_output + index, parallel) * work.max_nodes
    out = scores + ((first_output + index) * bins.n_rows + first_row)
    _descend(work, bins, index, first_row, rows, n, saved, out)
