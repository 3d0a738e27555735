"""Rows whose leaves in finished trees are known: their gradients by leaf, and their scores."""

from typing import Any

from gpuboost.backends.cuda.cells import THREADS, striding_blocks
from gpuboost.backends.cuda.runtime import Runtime
from gpuboost.backends.cuda.source import source
from gpuboost.formulas.fixed_point import ROWS_PER_FLUSH


def sum_by_leaf(runtime: Runtime, leaves: Any, gradients: Any, statistics: Any, sums: Any) -> None:
    n_rows = leaves.shape[0]
    blocks = max(striding_blocks(runtime, n_rows), -(-n_rows // ROWS_PER_FLUSH))
    args = leaves, gradients, statistics, n_rows, sums, sums.shape[0]
    runtime.launch(source("leaf_sums.cu"), "sum_by_leaf", (blocks,), THREADS, *args)


def add_by_leaf(runtime: Runtime, leaves: Any, table: Any, values: Any, scores: Any) -> None:
    n_rows, by_type = scores.shape[1], (leaves, None) if leaves.itemsize == 1 else (None, leaves)
    args = *by_type, table, table.shape[0], values, scores, n_rows
    runtime.launch(source("leaf_sums.cu"), "add_by_leaf", (-(-n_rows // THREADS),), THREADS, *args)
