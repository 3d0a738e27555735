"""Each feature's part in a row's margin."""

from typing import Any

import numpy as np

from gpuboost.backends.bundles import pack_matrix
from gpuboost.backends.cuda.cells import MOST_GRID_Y
from gpuboost.backends.cuda.runtime import Runtime
from gpuboost.backends.cuda.source import source
from gpuboost.backends.forks import EXPLAIN_THREADS, TILE_ROWS, Explanation

# Enough blocks for each multiprocessor that the last to finish keep few others waiting.
_BLOCKS = 64
_MOST_SPILLED_BYTES = 256 << 20


def explain(
    runtime: Runtime, explanation: Explanation, values: Any, walks: range, sums: Any
) -> None:
    forest, numbers, text = explanation.packed(runtime), explanation.numbers, source("explain.cu")
    if isinstance(values, np.ndarray):
        values = runtime.upload(values)
    n_tiles, n_columns = sums.shape[0], numbers["n_columns"]
    row_blocks = -(-n_tiles * TILE_ROWS // EXPLAIN_THREADS)
    shares = min(-(-_BLOCKS * runtime.multiprocessors // row_blocks), MOST_GRID_Y)

    keys = runtime.empty((n_tiles, n_columns, TILE_ROWS), np.int64)
    grid, matrix = (row_blocks, min(shares, n_columns)), pack_matrix(runtime.address, values)
    runtime.launch(text, "stage_keys", grid, EXPLAIN_THREADS, forest, matrix, keys)

    grid = row_blocks, min(shares, len(walks))
    if explanation.kind == "approximate":
        args = forest, keys, n_tiles, walks.start, walks.stop, sums
        runtime.launch(text, "descend", grid, EXPLAIN_THREADS, *args)
        return

    pairs = explanation.kind == "interactions"
    name = "integrate_pairs" if pairs else "integrate"
    # The deepest splits have nothing below them, and need no frame.
    frame_floats = (numbers["depth"] - 1) * (1 + (2 + pairs) * numbers["most_points"])
    frame_bytes = 4 * frame_floats * EXPLAIN_THREADS
    if frame_bytes <= runtime.shared_bytes // 3:  # or too few warps would run at once
        whole = forest, keys, n_tiles, walks.start, walks.stop, None, frame_floats, sums
        runtime.launch(text, name, grid, EXPLAIN_THREADS, *whole, shared_bytes=frame_bytes)
        return

    # The frames go to global memory, for as many blocks at a time as its budget allows.
    most_blocks = max(_MOST_SPILLED_BYTES // frame_bytes, 1)
    row_blocks = min(row_blocks, most_blocks)
    grid = row_blocks, min(grid[1], most_blocks // row_blocks)
    spilled = runtime.empty((*grid, frame_floats, EXPLAIN_THREADS), np.float32)
    step = row_blocks * EXPLAIN_THREADS // TILE_ROWS
    for first in range(0, n_tiles, step):
        tiles = keys[first:], min(step, n_tiles - first), walks.start, walks.stop
        part = forest, *tiles, spilled, frame_floats, sums[first:]
        runtime.launch(text, name, grid, EXPLAIN_THREADS, *part)
