"""Which features each new node may split on: column sampling, then interaction constraints."""

from typing import Any

import numpy as np

from gpuboost.backends.cpu.compiling import Int64s, Kernel, helper
from gpuboost.backends.cpu.intrinsics import is_null
from gpuboost.backends.cpu.work import Work
from gpuboost.backends.records import NONE
from gpuboost.backends.workspace import MASKED
from gpuboost.formulas.random import feature_rank, stage_key

_N_STAGES = 3  # the tree, the level and the node


@helper
def _keep_least(ranks: Int64s, n: int, count: int) -> None:
    """Bisect for a limit with exactly `count` ranks below it."""
    limit, bit, below = 0, 1 << 62, -1
    while below != count:
        below = 0
        for i in range(n):
            below += ranks[i] < limit + bit
        limit += bit if below <= count else 0
        bit >>= 1
    for i in range(n):
        ranks[i] = ranks[i] if ranks[i] < limit else MASKED


@helper
def draw_features(work: Work, tree: Any, node: Any, n_stages: int, ranks: Int64s) -> None:
    n = left = work.n_features
    for feature in range(n):
        ranks[feature] = 0
    for stage in range(n_stages):
        if work.feature_counts[stage] < left:
            left = work.feature_counts[stage]
            key = stage_key(stage, tree.key, node.depth, node.path)
            for feature in range(n):
                rank = feature_rank(key, feature, work.feature_weights[feature])
                ranks[feature] = MASKED if ranks[feature] == MASKED else rank
            _keep_least(ranks, n, left)


@Kernel
def mask(task: int, thread: int, work: Work) -> None:
    search, side = work.searches[task // 2], task % 2
    job_place, n = search.tree * work.max_jobs + search.job, work.n_features
    job, nodes = work.jobs[job_place], work.nodes + search.tree * work.max_nodes
    if side and job.parent == NONE:
        return
    node, ranks = nodes[job.left + side], work.ranks + (2 * job_place + side) * n
    draw_features(work, work.trees[search.tree], node, np.int64(_N_STAGES), ranks)
    if is_null(work.groups) or job.parent == NONE:
        return
    # A negative rank marks a sampled feature that the constraints allow.
    for group in range(work.n_groups):
        members, holds_path, above = work.groups + group * n, True, job.parent
        while above != NONE:
            holds_path = holds_path and members[nodes[above].feature] != 0
            above = nodes[above].parent
        for feature in range(n if holds_path else 0):
            if members[feature] and ranks[feature] != MASKED:
                ranks[feature] = -1
    above = job.parent
    while above != NONE:
        if ranks[nodes[above].feature] != MASKED:
            ranks[nodes[above].feature] = -1
        above = nodes[above].parent
    for feature in range(n):
        ranks[feature] = 0 if ranks[feature] < 0 else MASKED
