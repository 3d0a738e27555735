"""The shape of each tree: its root, which nodes are split next, and its saved form."""

from typing import Any

import numpy as np

from gpuboost.backends.cpu.compiling import Int64s, Kernel, helper
from gpuboost.backends.cpu.work import Work
from gpuboost.backends.records import BEST_FIRST, NEWEST_FIRST, NONE
from gpuboost.formulas.fixed_point import N_STATISTICS, choose_units
from gpuboost.formulas.gain import child_bounds, leaf_weight, saved
from gpuboost.formulas.random import draw, tree_key
from gpuboost.model.forest import LEAF


@Kernel
def plant(
    index: int, thread: int, work: Work, first_output: int, parallel: int, statistics: Int64s
) -> None:
    tree, output = work.trees[index], first_output + index
    s = statistics + output * N_STATISTICS
    units = choose_units(s[0], s[1], s[2], s[3], s[4], s[5], work.may_narrow != 0)
    tree.narrow, tree.grad_unit, tree.hess_unit, tree.least_gain = units
    tree.least_hess = max(work.min_child_weight, tree.hess_unit)
    drawn_for = (0 if work.is_vector else output) * work.n_parallel + parallel
    tree.key = tree_key(work.seed, work.clock[0].round, drawn_for)
    tree.n_nodes = tree.n_jobs = tree.n_slots = 1
    tree.first_open = tree.end_open = tree.n_free = 0
    root, job = work.nodes[index * work.max_nodes], work.jobs[index * work.max_jobs]
    root.grad = root.hess = root.depth = root.path = job.left = job.new_slot = 0
    root.left = root.parent = job.parent = NONE
    root.lower, root.upper = -work.max_weight, work.max_weight


@helper
def _weight(work: Work, tree: Any, node: Any, grad: int, hess: int) -> float:
    sums = grad * tree.grad_unit, hess * tree.hess_unit
    return leaf_weight(sums[0], sums[1], work.reg_lambda, work.alpha, node.lower, node.upper)


@Kernel
def expand(index: int, thread: int, work: Work) -> None:
    tree, jobs = work.trees[index], work.jobs + index * work.max_jobs
    nodes, open_nodes = work.nodes + index * work.max_nodes, work.open + index * work.max_nodes
    free = work.free_slots + index * work.max_slots
    for j in range(tree.n_jobs):
        n_searched = 0 if jobs[j].new_slot == NONE else 1 if jobs[j].parent == NONE else 2
        for new in range(jobs[j].left, jobs[j].left + n_searched):
            if nodes[new].gain > 0:
                open_nodes[tree.end_open] = new
                tree.end_open += 1
            else:
                free[tree.n_free] = nodes[new].slot
                tree.n_free += 1

    room = work.max_leaves - (tree.n_nodes + 1) // 2
    tree.n_jobs = count = min(tree.end_open - tree.first_open, work.max_jobs, room)
    if work.order == BEST_FIRST:
        for i in range(tree.first_open + 1, tree.end_open):
            best, other = open_nodes[tree.first_open], open_nodes[i]
            if (nodes[other].gain, best) > (nodes[best].gain, other):
                open_nodes[tree.first_open], open_nodes[i] = other, best
    if work.order == NEWEST_FIRST:
        tree.end_open -= count
        chosen = open_nodes + tree.end_open
    else:
        chosen = open_nodes + tree.first_open
        tree.first_open += count

    for j in range(count):
        job, node = jobs[j], nodes[chosen[j]]
        job.parent, job.parent_slot, job.new_slot = chosen[j], node.slot, NONE
        job.left = node.left = tree.n_nodes + 2 * j
        if node.depth + 1 == work.max_depth or count == room:
            free[tree.n_free] = node.slot
            tree.n_free += 1
        elif tree.n_free:
            tree.n_free -= 1
            job.new_slot = free[tree.n_free]
        else:
            job.new_slot = tree.n_slots
            tree.n_slots += 1
        right_grad, right_hess = node.grad - node.left_grad, node.hess - node.left_hess
        left = _weight(work, tree, node, node.left_grad, node.left_hess)
        right = _weight(work, tree, node, right_grad, right_hess)
        for side in range(2):
            child = nodes[job.left + side]
            child.grad = right_grad if side else node.left_grad
            child.hess = right_hess if side else node.left_hess
            limits = node.lower, node.upper, work.monotone[node.feature], side == 1
            child.lower, child.upper = child_bounds(left, right, *limits)
            child.left, child.parent, child.depth = NONE, job.parent, node.depth + 1
            child.path = draw(node.path, side)
    tree.n_nodes += 2 * count


@helper
def saved_place(work: Work, output: int, parallel: int) -> int:
    return work.clock[0].place * work.round_size + output * work.n_parallel + parallel


@Kernel
def save(index: int, thread: int, work: Work, first_output: int, parallel: int) -> None:
    tree, place = work.trees[index], saved_place(work, first_output + index, parallel)
    work.saved_sizes[place] = tree.n_nodes
    for i in range(tree.n_nodes):
        node, out = work.nodes[index * work.max_nodes + i], work.saved[place * work.max_nodes + i]
        weight = _weight(work, tree, node, node.grad, node.hess)
        out.weight, out.cover = saved(weight), saved(node.hess * tree.hess_unit)
        out.threshold = out.value = out.gain = 0.0
        out.left, out.feature, out.n_categories, out.default_left = LEAF, 0, 0, False
        if node.left == NONE:
            out.value = saved(weight * work.etas[work.clock[0].place])
            continue
        out.left, out.feature, out.gain = node.left, node.feature, saved(node.gain)
        out.default_left = node.default_left != 0
        feature = work.features[node.feature]
        if not feature.is_categorical:
            out.threshold = work.cuts[feature.first_cut + node.bin - 1] if node.bin else -np.inf
            continue
        for w in range(work.set_words):
            word = work.sets[(index * work.max_nodes + i) * work.set_words + w]
            work.saved_sets[(place * work.max_nodes + i) * work.set_words + w] = word
            while word:
                out.n_categories += 1
                word &= word - 1
