"""The exact method's columns: each feature's rows, grouped by node and sorted within it.

    feature f:  [ node 3, by value | node 4, by value | node 2, by value | unused ]

A stable partition keeps that order, so the values are sorted only once. Missing values are
left out. An entry is ``2 * row + 1`` if a split may fall just before it, else ``2 * row``.
"""

from typing import Annotated, Any

import numpy as np

from gpuboost.backends.bundles import Bundle, pack_matrix
from gpuboost.backends.cpu import team
from gpuboost.backends.cpu.compiling import Bytes, Kernel, MatrixBundle, helper
from gpuboost.backends.cpu.intrinsics import copy_bytes, stack
from gpuboost.backends.cpu.matrix import read_column
from gpuboost.backends.cpu.runtime import Runtime
from gpuboost.backends.workspace import Shapes
from gpuboost.formulas.thresholds import can_part

Entries = Annotated[Any, np.uint32]
SPAN = np.dtype([("begin", np.int32), ("end", np.int32)])

SHAPES: Shapes = {
    "entries": (np.uint32, ("n_features", "n_rows")),
    # In place of its histogram, a node's slot holds its span of each column.
    "column_spans": (SPAN, ("max_slots", "n_features")),
    # Each node makes a cut of its own, so that its `bin` is one more than its number.
    "cuts": (np.float64, ("max_nodes",)),
    "moves": (np.uint8, ("n_rows",)),  # whether a row parts from its node's missing values
    "tree_ranks": (np.int64, ("n_features",)),  # MASKED if the tree did not draw the feature
    "aside": (np.uint32, ("n_threads", "n_rows")),
}
COLUMNS = Bundle(
    "Columns",
    {"sorted": np.uint32, "n_present": np.int64} | {name: SHAPES[name][0] for name in SHAPES},
    {"gamma": np.float64},
)
Columns = Annotated[Any, COLUMNS]
_BLOCK = 256


@Kernel
def _flag_steps(task: int, thread: int, ascending: MatrixBundle, entries: Entries) -> None:
    values = stack(np.float64, _BLOCK)
    for first in range(0, ascending.n_rows - 1, _BLOCK - 1):
        n = min(_BLOCK, ascending.n_rows - first)
        read_column(ascending, task, first, n, values)
        for i in range(1, n):
            entries[first + i] |= can_part(values[i - 1], values[i])


def sort_columns(values: np.ndarray, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
    """The (features, rows) entries of the whole table, and how many each feature has."""
    n_rows, n_features = values.shape
    entries, n_present = np.empty((n_features, n_rows), np.uint32), np.zeros(n_features, np.int64)

    def sort(feature: int) -> None:
        column = values[:, feature].copy()
        rows = np.flatnonzero(~np.isnan(column))
        rows = rows[column[rows].argsort()]
        n_present[feature], entries[feature, : len(rows)] = len(rows), 2 * rows
        alone = Runtime(1)
        ascending = pack_matrix(alone.address, column[rows, None])
        alone.launch(_flag_steps, 1, ascending, entries[feature])
        alone.settle()

    team.share(sort, range(n_features), n_threads)
    return entries, n_present


@helper
def is_one_value(entries: Entries, n: int) -> bool:
    """Most blocks of a column with few values have no place to split, and take a shorter way."""
    steps = 0
    for i in range(n):
        steps |= entries[i]
    return not steps & 1


@helper
def partition_entries(
    source: Entries, n: int, moves: Bytes, movers_left: int, out: Entries, aside: Entries
) -> int:
    """Stably put the entries that go left before the others, and count them.

    A place to split that falls before an entry also falls before the other side's next one.
    """
    goes_right, n_right, left_step, right_step = stack(np.uint8, _BLOCK), 0, 0, 0
    for first in range(0, n, _BLOCK):
        size = min(_BLOCK, n - first)
        for i in range(size):  # apart from the stores that depend on them, these loads overlap
            goes_right[i] = moves[source[first + i] >> 1] ^ movers_left
        if not (left_step | right_step) and is_one_value(source + first, size):
            for i in range(size):
                out[first + i - n_right] = aside[n_right] = source[first + i]
                n_right += goes_right[i]
            continue
        for i in range(size):
            entry, right = source[first + i], goes_right[i]
            left_entry, right_entry = entry | left_step, entry | right_step
            out[first + i - n_right], aside[n_right] = left_entry, right_entry
            left_step, right_step = left_entry & right, right_entry & (right ^ 1)
            n_right += right
    copy_bytes(out + (n - n_right), aside, 4 * n_right)
    return n - n_right
