"""The exact method's own steps: scanning sorted columns, placing thresholds, and pruning."""

from typing import Any

import numpy as np

from gpuboost.backends.cpu.compiling import Float32s, Int64s, Kernel, MatrixBundle, helper
from gpuboost.backends.cpu.exact_columns import Columns, Entries, is_one_value, partition_entries
from gpuboost.backends.cpu.features import draw_features
from gpuboost.backends.cpu.intrinsics import copy_bytes, stack
from gpuboost.backends.cpu.matrix import read_cell
from gpuboost.backends.cpu.nodes import saved_place
from gpuboost.backends.cpu.split import NO_SPLIT, best_split, is_masked
from gpuboost.backends.cpu.work import NODE_TASKS, NUMERIC_TASKS, Work, unpack
from gpuboost.backends.records import ALL_ROWS, NONE
from gpuboost.backends.workspace import MASKED
from gpuboost.formulas.random import is_sampled
from gpuboost.formulas.thresholds import midpoint
from gpuboost.model.forest import LEAF

_BLOCK = 256
_BLOCK_WORDS = 4 * _BLOCK  # two sums and two scores for each candidate
ROWS_PER_TASK = 8 * _BLOCK


@Kernel
def fill_root(task: int, thread: int, work: Work, columns: Columns) -> None:
    """Sum the root, draw the tree's features, and flag the rows that take no part."""
    tree, root, job = work.trees[0], work.nodes[0], work.jobs[0]
    for shard in range(work.n_shards):
        root.grad += work.root_sums[2 * shard]
        root.hess += work.root_sums[2 * shard + 1]
    draw_features(work, tree, root, np.int64(1), columns.tree_ranks)
    key, pairs, moves, n_idle = tree.key, work.pairs, columns.moves, 0
    for row in range(work.n_rows):
        dropped = work.sample_limit != ALL_ROWS and not is_sampled(key, row, work.sample_limit)
        moves[row] = idle = dropped | (pairs[row] == 0)
        n_idle += idle
    job.right_rows = n_idle  # the root's job sends them right, to no node


@Kernel
def schedule(task: int, thread: int, work: Work) -> None:
    """List the jobs whose children are to be searched."""
    n_searches = 0
    for index in range(work.trees[0].n_jobs):
        if work.jobs[index].new_slot != NONE:
            work.searches[n_searches].tree, work.searches[n_searches].job = 0, index
            n_searches += 1
    work.task_counts[NUMERIC_TASKS] = n_searches * work.n_feature_groups
    work.task_counts[NODE_TASKS] = n_searches * 2


@helper
def _total(pairs: Int64s, entries: Entries, n: int) -> tuple[int, int]:
    grad = hess = 0
    for i in range(n):
        row_grad, row_hess = unpack(pairs[entries[i] >> 1])
        grad, hess = grad + row_grad, hess + row_hess
    return grad, hess


@helper
def _scan(
    work: Work,
    node: Any,
    monotone: float,
    entries: Entries,
    n: int,
    is_complete: bool,
    to_beat: int,
    split: Any,
) -> int:
    """Search a node's span of one column. `split.bin` becomes the count of entries to its left."""
    pairs = work.pairs
    gathered, below = stack(np.int64, _BLOCK), stack(np.int64, _BLOCK_WORDS)
    missing_grad = missing_hess = 0
    if not is_complete:
        present_grad, present_hess = _total(pairs, entries, n)
        missing_grad, missing_hess = node.grad - present_grad, node.hess - present_hess
    entries[0] |= 1  # this candidate parts the present from the missing
    grad, hess, best, best_block = 0, 0, to_beat, 0
    for first in range(0, n, _BLOCK):
        block, size, count = entries + first, min(_BLOCK, n - first), 0
        if is_one_value(block, size):
            block_grad, block_hess = _total(pairs, block, size)
            grad, hess = grad + block_grad, hess + block_hess
            continue
        for i in range(size):
            gathered[i] = pairs[block[i] >> 1]
        for i in range(size):
            below[2 * count], below[2 * count + 1] = grad, hess
            count += block[i] & 1
            row_grad, row_hess = unpack(gathered[i])
            grad, hess = grad + row_grad, hess + row_hess
        args = below, count, missing_grad, missing_hess, best, split
        top = best_split(work, work.trees[0], node, monotone, *args)
        best, best_block = top, first if top > best else best_block
    if best > to_beat:
        place, to_pass = best_block - 1, split.bin + 1
        while to_pass:
            place += 1
            to_pass -= entries[place] & 1
        split.bin = place
        split.default_left |= is_complete
    return best


@helper
def _divide(work: Work, columns: Columns, job: Any, feature: int, aside: Entries) -> None:
    """Give a job's children their spans of one column."""
    entries = columns.entries + feature * work.n_rows
    left = columns.column_spans[job.new_slot * work.n_features + feature]
    if job.parent == NONE:
        whole = columns.sorted + feature * work.n_rows
        n = 0 if columns.tree_ranks[feature] == MASKED else columns.n_present[feature]
        if job.right_rows:
            n = partition_entries(whole, n, columns.moves, np.int64(0), entries, aside)
        else:
            copy_bytes(entries, whole, 4 * n)
        left.begin, left.end = 0, n
        return
    right = columns.column_spans[job.parent_slot * work.n_features + feature]
    own, movers_left = entries + right.begin, np.int64(work.nodes[job.parent].default_left == 0)
    n_left = partition_entries(own, right.end - right.begin, columns.moves, movers_left, own, aside)
    left.begin, left.end = right.begin, right.begin + n_left
    right.begin = left.end


@Kernel
def search(task: int, thread: int, work: Work, columns: Columns) -> None:
    """One job and a group of features. Each span is searched while it is still in the cache."""
    index, group = work.searches[task // work.n_feature_groups].job, task % work.n_feature_groups
    job, best = work.jobs[index], stack(np.int64, 2)
    best[0] = best[1] = NO_SPLIT
    first = work.n_features * group // work.n_feature_groups
    for feature in range(first, work.n_features * (group + 1) // work.n_feature_groups):
        _divide(work, columns, job, feature, columns.aside + thread * work.n_rows)
        is_complete = columns.n_present[feature] == work.n_rows
        for side in range(1 if job.parent == NONE else 2):
            place, slot = 2 * index + side, job.parent_slot if side else job.new_slot
            span = columns.column_spans[slot * work.n_features + feature]
            split = work.candidates[place * work.n_features + feature]
            split.rank = NO_SPLIT
            if span.begin < span.end and not is_masked(work, place, feature):
                entries = columns.entries + (feature * work.n_rows + span.begin)
                args = entries, span.end - span.begin, is_complete, best[side], split
                best[side] = _scan(work, work.nodes[job.left + side], work.monotone[feature], *args)


@Kernel
def cut(task: int, thread: int, work: Work, columns: Columns, matrix: MatrixBundle) -> None:
    """Place the thresholds of the nodes just split, and flag the rows that move."""
    moves = columns.moves
    for row in range(work.n_rows):
        moves[row] = 0
    for index in range(work.trees[0].n_jobs):
        job = work.jobs[index]
        node = work.nodes[job.parent]
        job.left_rows = job.right_rows = 0  # so that `choose` gives the left child the new slot
        span = columns.column_spans[job.parent_slot * work.n_features + node.feature]
        entries = columns.entries + node.feature * work.n_rows
        middle = span.begin + node.bin
        if node.bin:
            low = read_cell(matrix, entries[middle - 1] >> 1, node.feature)
            high = read_cell(matrix, entries[middle] >> 1, node.feature)
            columns.cuts[job.parent], node.bin = midpoint(low, high), job.parent + 1
        if job.new_slot != NONE:
            begin, end = (middle, span.end) if node.default_left else (span.begin, middle)
            for i in range(begin, end):
                moves[entries[i] >> 1] = 1


@Kernel
def prune(task: int, thread: int, work: Work, columns: Columns) -> None:
    """From the bottom up, undo each split into two leaves that gains less than gamma."""
    tree, nodes, new_place = work.trees[0], work.nodes, work.open
    for i in range(tree.n_nodes - 1, -1, -1):
        left = nodes[i].left
        is_weak = left != NONE and nodes[i].gain < columns.gamma
        if is_weak and nodes[left].left == NONE and nodes[left + 1].left == NONE:
            nodes[i].left = NONE
    n_kept = 0
    for i in range(tree.n_nodes):
        if i == 0 or nodes[nodes[i].parent].left != NONE:
            new_place[i] = n_kept
            n_kept += 1
        else:
            new_place[i] = NONE
    for i in range(tree.n_nodes):
        if nodes[i].left != NONE:
            nodes[i].left = new_place[nodes[i].left]
        if new_place[i] != NONE:
            nodes[new_place[i]] = nodes[i]
    tree.n_nodes = n_kept


@Kernel
def add_leaves(
    task: int,
    thread: int,
    work: Work,
    matrix: MatrixBundle,
    output: int,
    parallel: int,
    scores: Float32s,
) -> None:
    """A block of rows descends a level at a time, so that their loads overlap."""
    saved = work.saved + saved_place(work, output, parallel) * work.max_nodes
    reached = stack(np.int32, _BLOCK)
    for first in range(
        task * ROWS_PER_TASK, min((task + 1) * ROWS_PER_TASK, matrix.n_rows), _BLOCK
    ):
        n = n_moving = min(_BLOCK, matrix.n_rows - first)
        for i in range(n):
            reached[i] = 0
        while n_moving:
            n_moving = 0
            for i in range(n):
                node = saved[reached[i]]
                x = read_cell(matrix, first + i, node.feature)
                right = (x >= node.threshold) | ((x != x) & (not node.default_left))
                reached[i] = max(reached[i], node.left + right)  # from a leaf, that is at most 0
                n_moving += node.left != LEAF
        for i in range(n):
            scores[output * matrix.n_rows + first + i] += saved[reached[i]].value
