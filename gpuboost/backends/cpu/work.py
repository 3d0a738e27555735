"""The CPU's own part of the workspace.

Rows are cut into shards. Each shard keeps its own rows grouped by node, so shards partition
independently, with two-byte indices, and a node's rows are one span in each shard.
"""

from typing import Annotated, Any

import numpy as np

from gpuboost.backends.cpu.compiling import helper
from gpuboost.backends.records import NONE
from gpuboost.backends.workspace import Shapes, work_bundle

MOST_SHARD_ROWS = 2**16
TASKS_PER_THREAD = 4

# Part of a histogram: the rows of one job's smaller child that lie in a run of shards.
PART = np.dtype([(name, np.int32) for name in ("search", "first_shard", "end_shard")])
# A job whose children will be searched.
SEARCH = np.dtype([("tree", np.int32), ("job", np.int32)])
# In `task_counts`.
HISTOGRAM_TASKS, NUMERIC_TASKS, CATEGORICAL_TASKS, NODE_TASKS, JOB_TASKS = range(5)

SHAPES: Shapes = {
    "pairs": (np.int64, ("wave_size", "n_rows")),  # (gradient << 32) + hessian
    "row_order": (np.uint16, ("wave_size", "n_rows")),
    "spans": (np.int32, ("wave_size", "max_nodes", "n_shards", 2)),
    "root_sums": (np.int64, ("wave_size", "n_shards", 2)),
    "searches": (SEARCH, ("wave_size", "max_jobs")),
    "parts": (PART, ("max_parts",)),
    "locks": (np.int64, ("wave_size", "max_jobs", "n_lane_tiles")),
    "task_counts": (np.int64, (5,)),
    "scratch": (np.int64, ("n_threads", "scratch_size")),
    # For few_rows.py. Between uses, tallies and marks are zero.
    "in_tiles": (np.int64, ("n_features", 2)),
    "listed": (np.int64, ("n_threads", "listed_size")),
    "tallies": (np.int64, ("n_threads", "tally_bins", 2)),
    "marks": (np.uint8, ("n_threads", "tally_bins")),
}
WORK = work_bundle(SHAPES, "shard_rows", "page_shards", "n_feature_groups", "few_rows")
Work = Annotated[Any, WORK]


@helper
def unpack(pair: int) -> tuple[Any, Any]:
    hess = np.int64(np.int32(pair))
    return (pair - hess) >> 32, hess


@helper
def span_of(work: Work, tree: int, node: int, shard: int) -> Any:
    return work.spans + 2 * ((tree * work.max_nodes + node) * work.n_shards + shard)


@helper
def built_side(job: Any) -> Any:
    """Which child's histogram is built from its rows: the one with fewer."""
    return np.int64(job.parent != NONE and job.right_rows < job.left_rows)


@helper
def has_few_rows(work: Work, job: Any) -> Any:
    return job.left_rows + job.right_rows <= work.few_rows


@helper
def histogram_of(work: Work, tree: int, slot: int, feature: int) -> Any:
    first_bin = (tree * work.max_slots + slot) * work.histogram_size
    return work.histograms + 2 * (first_bin + work.histogram_ptr[feature])
