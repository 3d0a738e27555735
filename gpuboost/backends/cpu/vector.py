"""The splits of a tree with vector leaves; reference/vector.py states the rules.

Each output has its own tree in the wave. The tasks of the first do the work for them all.
"""

from typing import Annotated, Any

import numpy as np

from gpuboost.backends.cpu import categorical, features
from gpuboost.backends.cpu import work as counts
from gpuboost.backends.cpu.builder import Builder
from gpuboost.backends.cpu.compiling import Float64s, Int64s, Kernel, helper
from gpuboost.backends.cpu.intrinsics import retyped
from gpuboost.backends.cpu.split import NO_SPLIT, child_histogram, is_masked
from gpuboost.backends.cpu.work import Work, built_side, histogram_of
from gpuboost.backends.interface import Wave
from gpuboost.backends.records import NONE, SPLIT
from gpuboost.backends.vector import VectorWorkspace
from gpuboost.formulas.gain import node_score, split_gain
from gpuboost.formulas.vector import bounded_output_score, free_output_score, vector_rank

Splits = Annotated[Any, SPLIT]
_SCRATCH_PER_CANDIDATE = 5


@helper
def _histogram(work: Work, output: int, job: Any, side: int, feature: int) -> Any:
    slot = job.new_slot if side == built_side(job) else job.parent_slot
    return histogram_of(work, output, slot, feature)


@helper
def _proposed_set(work: Work, output: int, place: int, feature: int) -> Any:
    own_place = 2 * output * work.max_jobs + place
    first = (own_place * work.n_categorical + work.categorical_place[feature]) * work.set_words
    return work.candidate_sets + first


@helper
def _sum_of_set(work: Work, words: Any, histogram: Int64s) -> tuple[int, int]:
    grad, hess = 0, 0
    for w in range(work.set_words):
        word, code = words[w], 32 * w
        while word:
            grad += histogram[2 * code] * (word & 1)
            hess += histogram[2 * code + 1] * (word & 1)
            word, code = word >> 1, code + 1
    return grad, hess


@helper
def _list_sets(
    work: Work, place: int, feature: int, node: Any, histogram: Int64s, n: int, sums: Int64s
) -> None:
    """The left sums of n candidate sets. An output with no set to propose repeats the first."""
    n_codes = work.features[feature].n_bins - 1
    sums[0], sums[1] = histogram[2 * n_codes], histogram[2 * n_codes + 1]
    for i in range(n - 1):
        grad, hess = node.grad - sums[0], node.hess - sums[1]
        if n_codes < work.max_cat_to_onehot:
            grad, hess = histogram[2 * i], histogram[2 * i + 1]
        elif work.candidates[(2 * i * work.max_jobs + place) * work.n_features + feature].rank > (
            NO_SPLIT
        ):
            grad, hess = _sum_of_set(work, _proposed_set(work, i, place, feature), histogram)
        sums[2 * i + 2], sums[2 * i + 3] = node.grad - grad, node.hess - hess


@helper
def _add_scores(
    work: Work,
    tree: Any,
    node: Any,
    monotone: float,
    sums: Int64s,
    n: int,
    extra_grad: int,
    extra_hess: int,
    scores: Float64s,
) -> None:
    grad_unit, hess_unit, grad, hess = tree.grad_unit, tree.hess_unit, node.grad, node.hess
    penalties = work.reg_lambda, work.alpha
    limits = node.lower, node.upper, monotone
    if work.is_bounded:
        for i in range(n):
            g, h = sums[2 * i] + extra_grad, sums[2 * i + 1] + extra_hess
            sides = g * grad_unit, h * hess_unit, (grad - g) * grad_unit, (hess - h) * hess_unit
            scores[i] += bounded_output_score(*(sides + penalties + limits))
    else:
        for i in range(n):
            g, h = sums[2 * i] + extra_grad, sums[2 * i + 1] + extra_hess
            sides = g * grad_unit, h * hess_unit, (grad - g) * grad_unit, (hess - h) * hess_unit
            scores[i] += free_output_score(*(sides + penalties))


@helper
def _search_feature(work: Work, place: int, index: int, sums: Int64s, found: Any) -> None:
    feature, side = work.features[index], place & 1
    n = n_present = feature.n_bins - (feature.missing_bin != NONE)
    if feature.is_categorical:
        n = 1 + (n_present if n_present < work.max_cat_to_onehot else work.n_outputs)
    # Each candidate's score without the extra and with it, then its left hessian.
    scores = retyped(sums + 2 * n, np.float64)
    shifted, left_hess = scores + n, scores + 2 * n
    for i in range(3 * n):
        scores[i] = 0.0
    extra, hess, least_hess = 0.0, 0.0, 0.0
    masked, has_missing = is_masked(work, place, index), feature.missing_bin != NONE
    for output in range(work.n_outputs):
        job, tree = work.jobs[output * work.max_jobs + place // 2], work.trees[output]
        node = work.nodes[output * work.max_nodes + job.left + side]
        if feature.is_categorical:
            _list_sets(
                work, place, index, node, _histogram(work, output, job, side, index), n, sums
            )
            extra_grad, extra_hess = -sums[0], -sums[1]
        else:
            histogram, g, h = child_histogram(work, output, job, side, index), 0, 0
            for i in range(0 if masked else n):
                sums[2 * i], sums[2 * i + 1] = g, h
                g += histogram[2 * i]
                h += histogram[2 * i + 1]
            extra_grad, extra_hess = node.grad - g, node.hess - h
        if masked:
            continue
        for way in range(1 + has_missing):
            args = sums, n, way * extra_grad, way * extra_hess, scores + way * n
            _add_scores(work, tree, node, work.monotone[index], *args)
        unit = tree.hess_unit
        for i in range(n):
            left_hess[i] += sums[2 * i + 1] * unit
        extra += extra_hess * unit
        hess += node.hess * unit
        least_hess += tree.least_hess
    best, choice = NO_SPLIT, 0
    for i in range(0 if masked else n):
        rank = vector_rank(scores[i], left_hess[i], hess, least_hess)
        if rank > best:
            best, choice = rank, 2 * i
        if has_missing:
            rank = vector_rank(shifted[i], left_hess[i] + extra, hess, least_hess)
            if rank > best:
                best, choice = rank, 2 * i + 1
    found.rank, found.bin = best, choice >> 1
    found.default_left = (choice & 1) ^ feature.is_categorical


@Kernel
def _search(task: int, thread: int, work: Work, shared: Splits) -> None:
    """One job and a group of features."""
    search, group = work.searches[task // work.n_feature_groups], task % work.n_feature_groups
    if search.tree:
        return
    scratch = work.scratch + thread * work.scratch_size
    first = work.n_features * group // work.n_feature_groups
    for index in range(first, work.n_features * (group + 1) // work.n_feature_groups):
        for side in range(1 if work.jobs[search.job].parent == NONE else 2):
            place = 2 * search.job + side
            _search_feature(work, place, index, scratch, shared[place * work.n_features + index])


@helper
def _take_set(work: Work, place: int, feature: int, candidate: int, words: Any) -> None:
    n_codes = work.features[feature].n_bins - 1
    is_proposed = candidate > 0 and n_codes >= work.max_cat_to_onehot
    for w in range(work.set_words):
        words[w] = _proposed_set(work, candidate - 1, place, feature)[w] if is_proposed else 0
    if not is_proposed:
        for code in range(max(candidate - 1, 0), candidate if candidate else n_codes):
            words[code >> 5] |= 1 << (code & 31)


@Kernel
def _choose(task: int, thread: int, work: Work, shared: Splits) -> None:
    """One new node takes its best feature's split, in every output's tree."""
    search, side = work.searches[task // 2], task % 2
    if search.tree or (side and work.jobs[search.job].parent == NONE):
        return
    place, own = 2 * search.job + side, work.jobs[search.job].left + side
    candidates, best = shared + place * work.n_features, 0
    for index in range(work.n_features):
        if candidates[index].rank > candidates[best].rank:
            best = index
    chosen, feature = candidates[best], work.features[best]
    parent, least_gain = 0.0, 0.0
    for output in range(work.n_outputs):
        tree, node = work.trees[output], work.nodes[output * work.max_nodes + own]
        sums = node.grad * tree.grad_unit, node.hess * tree.hess_unit
        parent += node_score(sums[0], sums[1], work.reg_lambda, work.alpha, node.lower, node.upper)
        least_gain += tree.least_gain
    gain = split_gain(chosen.rank, parent, least_gain, work.gamma)

    for output in range(work.n_outputs):
        job, node_place = (
            work.jobs[output * work.max_jobs + search.job],
            output * work.max_nodes + own,
        )
        node, histogram = work.nodes[node_place], _histogram(work, output, job, side, best)
        node.slot = job.new_slot if side == built_side(job) else job.parent_slot
        node.gain, node.feature = gain, best
        node.bin, node.default_left = chosen.bin, chosen.default_left
        grad, hess = 0, 0  # of the right child
        if feature.is_categorical:
            words = work.sets + node_place * work.set_words
            _take_set(work, place, best, np.int64(chosen.bin), words)
            grad, hess = _sum_of_set(work, words, histogram)
        n_present = feature.n_bins - (feature.missing_bin != NONE)
        first = n_present if feature.is_categorical else np.int64(chosen.bin)
        for i in range(first, n_present if chosen.default_left else np.int64(feature.n_bins)):
            grad += histogram[2 * i]
            hess += histogram[2 * i + 1]
        node.left_grad, node.left_hess = node.grad - grad, node.hess - hess


class VectorBuilder(Builder, VectorWorkspace):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        more = _SCRATCH_PER_CANDIDATE * self.wave_size  # a proposed set for each output
        self.allocate(scratch_size=self.numbers["scratch_size"] + more)

    def find_splits(self, wave: Wave, step: int) -> None:
        if self.plan.masks_features:
            self._launch_counted(features.mask, counts.NODE_TASKS)
        if self.numbers["n_categorical"]:
            self._launch_counted(categorical.search_categorical, counts.CATEGORICAL_TASKS)
        for kernel, count in (_search, counts.NUMERIC_TASKS), (_choose, counts.NODE_TASKS):
            tasks = self.arrays["task_counts"][count:]
            self.runtime.launch(kernel, tasks, self.work, self.shared_splits)
