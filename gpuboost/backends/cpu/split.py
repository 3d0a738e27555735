"""The best split of each new node: per feature, then over features.

The larger child's histogram is made here, by subtraction, just before it is read.
"""

from typing import Any

import numpy as np

from gpuboost.backends.cpu.compiling import Int64s, Kernel, helper
from gpuboost.backends.cpu.few_rows import list_candidates, list_rows
from gpuboost.backends.cpu.intrinsics import stack
from gpuboost.backends.cpu.vectors import running_sums
from gpuboost.backends.cpu.work import Work, built_side, has_few_rows, histogram_of
from gpuboost.backends.records import NONE
from gpuboost.backends.workspace import MASKED
from gpuboost.formulas.elementary import ordered_bits
from gpuboost.formulas.gain import (
    CATEGORY_BITS,
    bounded_split_score,
    category_guard,
    category_rank,
    discounted_rank,
    free_split_score,
    node_score,
    split_gain,
)

NO_SPLIT = int(ordered_bits(-np.inf))
_CODE = 2**CATEGORY_BITS - 1
_VECTOR = 32  # candidates that a vectorised loop takes at once
SCRATCH_PER_BIN = 8


@helper
def _rank_splits(
    work: Work,
    tree: Any,
    node: Any,
    monotone: float,
    sums: Int64s,
    n: int,
    extra_grad: int,
    extra_hess: int,
    ranks: Int64s,
) -> int:
    """Score n splits whose left sums are `sums` plus an extra; returns the top ordered score."""
    grad_unit, hess_unit, grad, hess = tree.grad_unit, tree.hess_unit, node.grad, node.hess
    reg_lambda, alpha, least, top = work.reg_lambda, work.alpha, tree.least_hess, NO_SPLIT
    lower, upper = node.lower, node.upper
    if work.is_bounded:
        for i in range(n):
            g, h = sums[2 * i] + extra_grad, sums[2 * i + 1] + extra_hess
            sides = g * grad_unit, h * hess_unit, (grad - g) * grad_unit, (hess - h) * hess_unit
            terms = sides + (reg_lambda, alpha, least, lower, upper, monotone)  # noqa: RUF005
            ranks[i] = rank = ordered_bits(bounded_split_score(*terms))
            top = max(top, rank)
    else:
        for i in range(n):
            g, h = sums[2 * i] + extra_grad, sums[2 * i + 1] + extra_hess
            right_grad, right_hess = (grad - g) * grad_unit, (hess - h) * hess_unit
            score = free_split_score(
                g * grad_unit, h * hess_unit, right_grad, right_hess, reg_lambda, alpha, least
            )
            ranks[i] = rank = ordered_bits(score)
            top = max(top, rank)
    return top


@helper
def best_split(
    work: Work,
    tree: Any,
    node: Any,
    monotone: float,
    sums: Int64s,
    n: int,
    extra_grad: int,
    extra_hess: int,
    to_beat: int,
    split: Any,
) -> int:
    """Try each of n left sums without and then with the extra; keep the first best.

    Returns the new ordered score to beat. `default_left` is set to whether the extra was added.
    """
    ranks = sums + 2 * n
    top = _rank_splits(work, tree, node, monotone, sums, n, 0, 0, ranks)
    shifted = ranks
    if extra_grad or extra_hess:
        shifted = ranks + n
        args = sums, n, extra_grad, extra_hess, shifted
        top = max(top, _rank_splits(work, tree, node, monotone, *args))
    if top <= to_beat:
        return to_beat
    i = 0
    while ranks[i] != top and shifted[i] != top:
        i += 1
    split.rank, split.bin, split.default_left = top, i, ranks[i] != top
    split.left_grad = sums[2 * i] + split.default_left * extra_grad
    split.left_hess = sums[2 * i + 1] + split.default_left * extra_hess
    return top


@helper
def child_histogram(work: Work, tree: int, job: Any, side: int, feature: int) -> Any:
    built = histogram_of(work, tree, job.new_slot, feature)
    if side == built_side(job):
        return built
    sibling = histogram_of(work, tree, job.parent_slot, feature)
    for i in range(2 * work.features[feature].n_bins):
        sibling[i] -= built[i]
    return sibling


@helper
def is_masked(work: Work, place: int, feature: int) -> bool:
    return work.n_masked > 0 and work.ranks[place * work.n_features + feature] == MASKED


@helper
def _sums_below(histogram: Int64s, n: int, below: Int64s) -> tuple[Any, Any]:
    """For each of n bins, the sums of those before it. Returns the sums of all."""
    carry = stack(np.int64, 8)
    for i in range(8):
        carry[i] = 0
    for i in range(n >> 2):
        running_sums(below + 8 * i, histogram + 8 * i, carry)
    grad, hess = carry[0], carry[1]
    for i in range(n & 3):
        last = 2 * ((n & ~3) + i)
        below[last], below[last + 1] = grad, hess
        grad += histogram[last]
        hess += histogram[last + 1]
    return grad, hess


@Kernel
def search_numeric(task: int, thread: int, work: Work) -> None:
    """One job and a group of features. A feature that loses within its group lists no split."""
    search, group = work.searches[task // work.n_feature_groups], task % work.n_feature_groups
    job_place = search.tree * work.max_jobs + search.job
    job, tree = work.jobs[job_place], work.trees[search.tree]
    below, few = work.scratch + thread * work.scratch_size, has_few_rows(work, job)
    bins = below + (work.scratch_size - work.tally_bins)
    first = work.n_features * group // work.n_feature_groups
    end = work.n_features * (group + 1) // work.n_feature_groups
    for side in range(1 if job.parent == NONE else 2):
        node, place = (
            work.nodes[search.tree * work.max_nodes + job.left + side],
            2 * job_place + side,
        )
        best, n_rows = NO_SPLIT, list_rows(work, thread, search.tree, job.left + side) if few else 0
        is_too_light = node.hess * tree.hess_unit < 2 * tree.least_hess
        for index in range(first, end):
            feature, split = work.features[index], work.candidates[place * work.n_features + index]
            if feature.is_categorical:
                continue
            histogram = below if few else child_histogram(work, search.tree, job, side, index)
            split.rank = NO_SPLIT
            if is_too_light or is_masked(work, place, index):
                continue
            if few:
                n, grad, hess = list_candidates(work, thread, n_rows, index, below, bins)
            else:
                n = feature.n_bins - (feature.missing_bin != NONE)
                grad, hess = _sums_below(histogram, n, below)
            while n > _VECTOR // 2 and n % _VECTOR:  # repeats lose ties, and spare a scalar tail
                below[2 * n], below[2 * n + 1] = below[2 * n - 2], below[2 * n - 1]
                n += 1
            args = below, n, node.grad - grad, node.hess - hess, best, split
            best = best_split(work, tree, node, work.monotone[index], *args)
            if few and split.rank != NO_SPLIT:
                split.bin = bins[split.bin]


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
        _rank_splits(work, tree, node, np.float64(0), others, n, shift_grad, shift_hess, own)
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


@Kernel
def choose(task: int, thread: int, work: Work) -> None:
    """One new node takes its best feature's split, if that is worth making."""
    search, side = work.searches[task // 2], task % 2
    job_place = search.tree * work.max_jobs + search.job
    job, tree, place = work.jobs[job_place], work.trees[search.tree], 2 * job_place + side
    if side and job.parent == NONE:
        return
    node_place = search.tree * work.max_nodes + job.left + side
    node, candidates = work.nodes[node_place], work.candidates + place * work.n_features
    node.slot = job.new_slot if side == built_side(job) else job.parent_slot
    best = 0
    for index in range(work.n_features):
        if candidates[index].rank > candidates[best].rank:
            best = index
    split = candidates[best]
    grad, hess = node.grad * tree.grad_unit, node.hess * tree.hess_unit
    parent = node_score(grad, hess, work.reg_lambda, work.alpha, node.lower, node.upper)
    node.gain = split_gain(split.rank, parent, tree.least_gain, work.gamma)
    node.feature, node.bin, node.default_left = best, split.bin, split.default_left
    node.left_grad, node.left_hess = split.left_grad, split.left_hess
    if work.features[best].is_categorical:
        first_word = (place * work.n_categorical + work.categorical_place[best]) * work.set_words
        for i in range(work.set_words):
            work.sets[node_place * work.set_words + i] = work.candidate_sets[first_word + i]
