"""Sorting each query's documents, and summing a formula over their pairs.

A task takes a run of whole queries. The loop over one document's lower partners vectorises.
"""

from typing import Annotated, Any

import numpy as np

from gpuboost.backends.cpu.compiling import Float32s, Float64s, Int64s, Kernel, helper
from gpuboost.backends.cpu.intrinsics import is_null, stack
from gpuboost.backends.cpu.runtime import Runtime
from gpuboost.backends.queries import QUERIES, Queries
from gpuboost.backends.records import CLOCK
from gpuboost.formulas.pairs import (
    DOC_CLICKED,
    DOC_GAIN,
    DOC_ODDS,
    DOC_SCORE,
    DOC_SKIPPED,
    DOC_WORTH,
    POSITION_MASK,
    document_odds,
    partner_key,
    partner_place,
    precision_steps,
    precision_worth,
    query_factor,
    ranking_key,
    scaled_sum,
)
from gpuboost.formulas.tracer import Formula

FORMULA: Any = None  # see Kernel.using
QueriesBundle = Annotated[Any, QUERIES]
_RUN = 64  # so many keys are sorted by counting, which has no branches
_BLOCK = 256
_SLOTS_PER_TASK = 2048


@helper
def _merge(source: Int64s, target: Int64s, size: int, run: int) -> None:
    for start in range(0, size, 2 * run):
        middle, end = min(start + run, size), min(start + 2 * run, size)
        left, right = start, middle
        while left < middle and right < end:
            a, b = source[left], source[right]
            target[left + right - middle] = min(a, b)
            left, right = left + (a < b), right + (a > b)
        for i in range(left, middle):
            target[i + right - middle] = source[i]
        for i in range(right, end):
            target[i] = source[i]


@Kernel
def _rank(task: int, thread: int, queries: QueriesBundle, n_tasks: int, scores: Float32s) -> None:
    fresh = stack(np.int64, _RUN)
    count = queries.n_queries
    for query in range(count * task // n_tasks, count * (task + 1) // n_tasks):
        first = queries.ptr[query]
        size = queries.ptr[query + 1] - first
        # The merges go to and fro, and must end in `keys`.
        source, target, run = queries.keys + first, queries.sums + first, _RUN
        while run < size:
            source, target, run = target, source, 2 * run
        for start in range(0, size, _RUN):
            n = min(_RUN, size - start)
            for i in range(n):
                fresh[i] = ranking_key(scores[queries.members[first + start + i]], start + i)
            for i in range(n):
                below = 0
                for j in range(n):
                    below += fresh[j] < fresh[i]
                source[start + below] = fresh[i]
        run = _RUN
        while run < size:
            _merge(source, target, size, run)
            source, target, run = target, source, 2 * run


@helper
def _gather(queries: QueriesBundle, first: int, size: int, scores: Float32s) -> None:
    documents, plane = queries.documents + first, queries.n_slots
    hits, steps = 0, 0
    for rank in range(size):
        position = queries.keys[first + rank] & POSITION_MASK
        gain, bias = queries.gain[first + position], 2 * min(position, queries.n_tracked)
        documents[DOC_SCORE * plane + rank] = scores[queries.members[first + position]]
        documents[DOC_GAIN * plane + rank] = gain
        if is_null(queries.discount):
            steps += precision_steps(rank) * (gain > 0)
            documents[DOC_WORTH * plane + rank] = precision_worth(rank, hits, steps)
            hits += gain > 0
        else:
            documents[DOC_WORTH * plane + rank] = queries.discount[rank]
        if queries.n_tracked:
            documents[DOC_CLICKED * plane + rank] = queries.bias[bias]
            documents[DOC_SKIPPED * plane + rank] = queries.bias[bias + 1]
        if queries.n_partners:
            queries.ranks[first + position] = rank
        queries.sums[first + rank] = queries.sums[plane + first + rank] = 0
    best = documents[DOC_SCORE * plane]
    for rank in range(size):
        documents[DOC_ODDS * plane + rank] = document_odds(
            documents[DOC_SCORE * plane + rank], best
        )


@helper
def _document(at: Float64s, plane: int) -> Any:
    return at[0], at[plane], at[2 * plane], at[3 * plane], at[4 * plane], at[5 * plane]


@Kernel
def _sum_pairs(
    task: int,
    thread: int,
    queries: QueriesBundle,
    n_tasks: int,
    scores: Float32s,
    clock: Annotated[Any, CLOCK],
    out: Float32s,
) -> None:
    key, count, plane = (
        partner_key(queries.seed, clock[0].round),
        queries.n_queries,
        queries.n_slots,
    )
    pushes, curves, steps = stack(np.int64, _BLOCK), stack(np.int64, _BLOCK), queries.steps
    for query in range(count * task // n_tasks, count * (task + 1) // n_tasks):
        first = queries.ptr[query]
        size = queries.ptr[query + 1] - first
        _gather(queries, first, size, scores)
        documents, signed = queries.documents + first, queries.sums + first
        shared, spread, total = signed + plane, documents[0] - documents[size - 1], 0

        for upper in range(min(queries.top, size)):
            above, own_signed, own_shared = _document(documents + upper, plane), 0, 0
            for start in range(upper + 1, size, _BLOCK):
                n = min(_BLOCK, size - start)
                for i in range(n):
                    both = above + _document(documents + (start + i), plane)
                    rest = np.float64(np.int32(start + i + 1)), spread, steps
                    pushes[i], curves[i] = FORMULA(*(both + rest))
                for i in range(n):
                    signed[start + i] -= pushes[i]
                    shared[start + i] += curves[i]
                    own_signed, own_shared = own_signed + pushes[i], own_shared + curves[i]
                    total += abs(pushes[i])
            signed[upper] += own_signed
            shared[upper] += own_shared

        for slot in range(first, first + size if queries.n_partners else first):
            peers_at, n_peers = queries.peers[2 * slot], queries.peers[2 * slot + 1]
            for turn in range(queries.n_partners if n_peers < size else 0):
                row = np.uint32(queries.row_ids[slot])
                place = partner_place(key, row, np.uint32(turn), size, peers_at, n_peers)
                own, other = (
                    queries.ranks[slot],
                    queries.ranks[first + queries.by_label[first + place]],
                )
                upper, lower = min(own, other), max(own, other)
                both = _document(documents + upper, plane) + _document(documents + lower, plane)
                rest = np.float64(lower + 1), spread, steps
                push, curve = FORMULA(*(both + rest))
                signed[upper], signed[lower] = signed[upper] + push, signed[lower] - push
                shared[upper], shared[lower] = shared[upper] + curve, shared[lower] + curve
                total += abs(push)

        factor = query_factor(total, steps, queries.weight[query], queries.is_damped != 0)
        for rank in range(size):
            member = queries.members[first + (queries.keys[first + rank] & POSITION_MASK)]
            out[member] = scaled_sum(signed[rank], factor)
            out[plane + member] = scaled_sum(shared[rank], factor)


def _launch(runtime: Runtime, kernel: Kernel, queries: Queries, *args: Any) -> None:
    n_tasks = min(len(queries.ptr) - 1, -(-len(queries.members) // _SLOTS_PER_TASK))
    runtime.launch(kernel, n_tasks, queries.pack(runtime.address), n_tasks, *args)


def rank(runtime: Runtime, queries: Queries, scores: np.ndarray) -> None:
    _launch(runtime, _rank, queries, scores)


def sum_pairs(
    runtime: Runtime,
    formula: Formula,
    queries: Queries,
    scores: np.ndarray,
    clock: np.ndarray,
    out: np.ndarray,
) -> None:
    _launch(runtime, _sum_pairs.using(formula), queries, scores, clock, out)
