"""The best split of each new node by a categorical feature."""

from typing import Any

import numpy as np

from gpuboost.backends.cpu.compiling import Int64s, Kernel, helper
from gpuboost.backends.cpu.split import (
    NO_SPLIT,
    child_histogram,
    is_masked,
    rank_splits,
)
from gpuboost.backends.cpu.work import Work
from gpuboost.backends.records import NONE
from gpuboost.formulas.gain import (
    CATEGORY_BITS,
    category_guard,
    category_rank,
    discounted_rank,
    node_score,
)

_CODE = 2**CATEGORY_BITS - 1


@helper
def _sift(heap: Int64s, size: int, at: int, value: int) -> None:
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += child + 1 < size and heap[child + 1] > heap[child]
        if heap[child] <= value:
            break
        heap[at], at = heap[child], child
    heap[at] = value


@helper
def _least(values: Int64s, n: int, flip: int, count: int, out: Int64s) -> None:
    """The `count` least of ``values ^ flip``, ascending, by way of a heap."""
    for i in range(count - 1, -1, -1):
        _sift(out, count, i, values[i] ^ flip)
    for i in range(count, n):
        if values[i] ^ flip < out[0]:
            _sift(out, count, 0, values[i] ^ flip)
    for size in range(count - 1, 0, -1):
        last, out[size] = out[size], out[0]
        _sift(out, size, 0, last)
    for i in range(count):
        out[i] ^= flip


@helper
def _best_set(
    work: Work,
    tree: Any,
    node: Any,
    others: Int64s,
    n: int,
    run: int,
    n_seen: int,
    strength: float,
    split: Any,
) -> None:
    """Try n sets by the sums left of them, with missing values left and then right."""
    ranks, missing_grad, missing_hess = others + 2 * n, others[0], others[1]
    n_sides = 2 if missing_grad or missing_hess else 1
    grad, hess = node.grad * tree.grad_unit, node.hess * tree.hess_unit
    parent = node_score(grad, hess, work.reg_lambda, work.alpha, node.lower, node.upper)
    for side in range(n_sides):
        own, shift_grad, shift_hess = ranks + side * n, -side * missing_grad, -side * missing_hess
        rank_splits(work, tree, node, np.float64(0), others, n, shift_grad, shift_hess, own)
        for end in range(2 if strength > 0 else 0):
            for i in range(run):
                at = 1 + end * run + i
                own[at] = discounted_rank(own[at], parent, i + 1, n_seen, strength)
    for i in range(n):
        for side in range(n_sides):
            if ranks[side * n + i] > split.rank:
                split.rank, split.bin, split.default_left = ranks[side * n + i], i, 1 - side
                split.left_grad = others[2 * i] - side * missing_grad
                split.left_hess = others[2 * i + 1] - side * missing_hess


@Kernel
def search_categorical(task: int, thread: int, work: Work) -> None:
    """One job and one feature. Candidate 0 sends every category right, candidate i a run of
    `picks` that ends at i − 1: one category, or the lowest or the highest by weight."""
    search, which = work.searches[task // work.n_categorical], task % work.n_categorical
    job_place, index = search.tree * work.max_jobs + search.job, work.categorical[which]
    job, tree = work.jobs[job_place], work.trees[search.tree]
    n_codes = work.features[index].n_bins - 1
    seen = work.scratch + thread * work.scratch_size
    picks = seen + n_codes
    others = picks + n_codes + 1
    root_hess = work.nodes[search.tree * work.max_nodes].hess * tree.hess_unit
    strength, lightest, smoothing = category_guard(
        n_codes, work.max_cat_to_onehot, work.cat_regularization, root_hess, work.all_rows
    )
    for side in range(1 if job.parent == NONE else 2):
        node, place = (
            work.nodes[search.tree * work.max_nodes + job.left + side],
            2 * job_place + side,
        )
        histogram = child_histogram(work, search.tree, job, side, index)
        split = work.candidates[place * work.n_features + index]
        split.rank = NO_SPLIT
        if is_masked(work, place, index):
            continue
        n_seen = 0
        for code in range(n_codes):
            grad, hess = (
                histogram[2 * code] * tree.grad_unit,
                histogram[2 * code + 1] * tree.hess_unit,
            )
            penalties = work.reg_lambda + smoothing, work.alpha, tree.least_hess
            seen[n_seen] = category_rank(code, grad, hess, *penalties)
            n_seen += (hess > 0) & (hess >= lightest)
        if n_codes < work.max_cat_to_onehot:
            run, n_picks = 1, n_seen
            for i in range(n_seen):
                picks[i] = seen[i]
        else:
            run = min((n_seen + (strength > 0)) // 2, work.max_cat_threshold - 1)
            n_picks = 2 * run
            for end in range(2 if run else 0):
                _least(seen, n_seen, -end, run, picks + end * run)
        others[0], others[1] = histogram[2 * n_codes], histogram[2 * n_codes + 1]
        for i in range(n_picks):
            code, fresh = picks[i] & _CODE, i == 0 or i == run or run == 1
            others[2 * i + 2] = (node.grad if fresh else others[2 * i]) - histogram[2 * code]
            others[2 * i + 3] = (node.hess if fresh else others[2 * i + 1]) - histogram[
                2 * code + 1
            ]
        _best_set(work, tree, node, others, n_picks + 1, run, n_seen, strength, split)
        if split.rank == NO_SPLIT:
            continue
        words = work.candidate_sets + (place * work.n_categorical + which) * work.set_words
        for i in range(work.set_words):
            words[i] = 0
        first = (split.bin - 1) // run * run if split.bin else 0
        for i in range(first, split.bin if split.bin else n_codes):
            code = picks[i] & _CODE if split.bin else i
            words[code >> 5] |= 1 << (code & 31)
