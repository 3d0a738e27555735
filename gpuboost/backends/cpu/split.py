"""The best split of each new node: per feature, then over features.

The larger child's histogram is made here, by subtraction, just before it is read.
"""

from typing import Any

import numpy as np

from gpuboost.backends.cpu.compiling import Int64s, Kernel, helper
from gpuboost.backends.cpu.few_rows import list_candidates, list_rows
from gpuboost.backends.cpu.intrinsics import stack
from gpuboost.backends.cpu.simd import running_sums
from gpuboost.backends.cpu.work import Work, built_side, has_few_rows, histogram_of
from gpuboost.backends.records import NONE
from gpuboost.backends.workspace import MASKED
from gpuboost.formulas.elementary import ordered_bits
from gpuboost.formulas.gain import (
    bounded_split_score,
    free_split_score,
    node_score,
    split_gain,
)

NO_SPLIT = int(ordered_bits(-np.inf))
_VECTOR = 32  # candidates that a vectorised loop takes at once
SCRATCH_PER_BIN = 8


@helper
def rank_splits(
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
    top = rank_splits(work, tree, node, monotone, sums, n, 0, 0, ranks)
    shifted = ranks
    if extra_grad or extra_hess:
        shifted = ranks + n
        args = sums, n, extra_grad, extra_hess, shifted
        top = max(top, rank_splits(work, tree, node, monotone, *args))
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
