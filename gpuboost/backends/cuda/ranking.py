"""Sorting each query's documents, and summing a formula over their pairs."""

from typing import Any

from gpuboost.backends.cuda.runtime import Runtime
from gpuboost.backends.cuda.shapes import TUNING
from gpuboost.backends.cuda.source import source
from gpuboost.backends.queries import Queries
from gpuboost.formulas.tracer import Formula

_MOST_THREADS = 256


def _shape(queries: Queries) -> tuple[tuple[int], int]:
    """A block for each query, with about a thread for each document of a typical one."""
    n_queries = len(queries.ptr) - 1
    warps = -(-len(queries.members) // (32 * n_queries))
    return (n_queries,), min(32 * warps, _MOST_THREADS)


def rank(runtime: Runtime, queries: Queries, scores: Any) -> None:
    tile = 8 * min(1 << queries.largest.bit_length(), TUNING["SORT_TILE"])
    args = queries.pack(runtime.address), scores
    runtime.launch(source("ranking.cu"), "rank_queries", *_shape(queries), *args, shared_bytes=tile)


def sum_pairs(
    runtime: Runtime, formula: Formula, queries: Queries, scores: Any, clock: Any, out: Any
) -> None:
    args = queries.pack(runtime.address), scores, clock, out
    runtime.launch(source("pairs.cu", formula), "sum_pairs", *_shape(queries), *args)
