"""The integer gradients of the rows in each leaf of a finished tree."""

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
