"""Rows through a packed forest.

A task copies the columns that the forest uses for a block of rows. They then descend each
tree several abreast, so that their loads overlap and nothing branches. Vector gathers are slower.
"""

from typing import Annotated, Any

import numpy as np

from gpuboost.backends.bundles import Bundle, Packed, pack_matrix
from gpuboost.backends.cpu.compiling import Float32s, Float64s, Int64s, Kernel, MatrixBundle, helper
from gpuboost.backends.cpu.intrinsics import is_null, stack
from gpuboost.backends.cpu.matrix import read_cell, read_column
from gpuboost.backends.cpu.runtime import Runtime
from gpuboost.model.packed import PACKED_TREE, STEP, PackedForest

BLOCK = 64
_ABREAST = 8  # rows whose nodes stay in registers
_BLOCKS_PER_TASK = 4
_ALWAYS_DESCENDED = 8  # levels; below these, stop once no row moves
_FOREST = Bundle(
    "Forest",
    {
        "trees": PACKED_TREE,
        "steps": STEP,
        "values": np.float32,
        "columns": np.int32,
        "set_ptr": np.int64,
        "sets": np.uint32,
    },
    {"n_columns": np.int64},
)
ForestBundle = Annotated[Any, _FOREST]


@helper
def _next_node(forest: ForestBundle, node: int, x: float) -> Any:
    step, word = forest.steps[node], forest.set_ptr[node]
    is_code = (x >= 0) & (x < 32 * (forest.set_ptr[node + 1] - word))
    code = np.int64(x if is_code else 0.0)
    in_set = forest.sets[word + (code >> 5)] >> (code & 31) & is_code
    return step.left + ((x >= step.threshold) | in_set)


@helper
def read_block(
    forest: ForestBundle, matrix: MatrixBundle, first: int, n: int, block: Float64s
) -> None:
    """`block` is [the forest's column][row], for n rows from `first`."""
    for c in range(forest.n_columns):
        column = block + c * BLOCK
        read_column(matrix, forest.columns[c] >> 1, first, n, column)
        for i in range(n if forest.columns[c] & 1 else 0):
            column[i] = column[i] if column[i] == column[i] else np.inf


@helper
def descend(
    forest: ForestBundle, tree: Any, levels: int, block: Float64s, n: int, nodes: Int64s
) -> None:
    """Move each row of a block down from its node."""
    steps, own = forest.steps, stack(np.int64, _ABREAST)
    for group in range(0, n, _ABREAST):  # rows past n hold stale values, and do no harm
        values = block + group
        for k in range(_ABREAST):
            own[k] = nodes[group + k]
        for level in range(levels):
            if tree.has_sets:
                for k in range(_ABREAST):
                    x = values[np.int64(steps[own[k]].column) * BLOCK + k]
                    own[k] = _next_node(forest, own[k], x)
            else:
                for k in range(_ABREAST):
                    step = steps[own[k]]
                    x = values[np.int64(step.column) * BLOCK + k]
                    own[k] = step.left + (x >= step.threshold)
            if level >= _ALWAYS_DESCENDED:
                moving = 0
                for k in range(_ABREAST):
                    moving |= steps[own[k]].left ^ own[k]
                if not moving:
                    break
        for k in range(_ABREAST):
            nodes[group + k] = own[k]


@helper
def descend_block(
    forest: ForestBundle,
    block: Float64s,
    first: int,
    n: int,
    n_rows: int,
    first_tree: int,
    end_tree: int,
    scores: Float32s,
    leaves: Float32s,
) -> None:
    nodes = stack(np.int64, BLOCK)
    for t in range(first_tree, end_tree):
        tree = forest.trees[t]
        for i in range(BLOCK):
            nodes[i] = tree.root
        descend(forest, tree, np.int64(tree.depth), block, n, nodes)
        if is_null(leaves):
            out = scores + (tree.output * n_rows + first)
            for i in range(n):
                out[i] += forest.values[nodes[i]]
        else:
            for i in range(n):
                place = (first + i) * (end_tree - first_tree) + t - first_tree
                leaves[place] = nodes[i] - tree.root


@Kernel
def _predict(
    task: int,
    thread: int,
    forest: ForestBundle,
    matrix: MatrixBundle,
    first_tree: int,
    end_tree: int,
    scratch: Float64s,
    scores: Float32s,
    leaves: Float32s,
) -> None:
    block, span = scratch + thread * forest.n_columns * BLOCK, BLOCK * _BLOCKS_PER_TASK
    for first in range(task * span, min((task + 1) * span, matrix.n_rows), BLOCK):
        n = min(BLOCK, matrix.n_rows - first)
        read_block(forest, matrix, first, n, block)
        descend_block(forest, block, first, n, matrix.n_rows, first_tree, end_tree, scores, leaves)


@Kernel
def _predict_row(
    task: int,
    thread: int,
    forest: ForestBundle,
    matrix: MatrixBundle,
    first_tree: int,
    end_tree: int,
    row: Float64s,
    scores: Float32s,
) -> None:
    """With one row, it is trees that descend abreast."""
    steps, own = forest.steps, stack(np.int64, _ABREAST)
    for c in range(forest.n_columns):
        value = read_cell(matrix, 0, forest.columns[c] >> 1)
        row[c] = np.inf if forest.columns[c] & 1 and value != value else value
    for first in range(first_tree, end_tree, _ABREAST):
        depth, has_sets = 0, 0
        for k in range(_ABREAST):
            tree = forest.trees[min(first + k, end_tree - 1)]
            own[k], depth, has_sets = tree.root, max(depth, tree.depth), has_sets | tree.has_sets
        for _ in range(depth):
            if has_sets:
                for k in range(_ABREAST):
                    own[k] = _next_node(forest, own[k], row[steps[own[k]].column])
            else:
                for k in range(_ABREAST):
                    step = steps[own[k]]
                    own[k] = step.left + (row[step.column] >= step.threshold)
        for k in range(_ABREAST):
            if first + k < end_tree:
                scores[forest.trees[first + k].output] += forest.values[own[k]]


def placed_forest(runtime: Runtime, forest: PackedForest) -> Packed:
    if "cpu" not in forest.copies:
        fields = vars(forest) | {"n_columns": len(forest.columns)}
        forest.copies["cpu"] = _FOREST.pack(runtime.address, **fields)
    placed: Packed = forest.copies["cpu"]
    return placed


def predict(
    runtime: Runtime,
    forest: PackedForest,
    values: np.ndarray,
    trees: range,
    scores: np.ndarray | None,
    leaves: np.ndarray | None,
) -> None:
    tasks = -(-len(values) // (BLOCK * _BLOCKS_PER_TASK))
    scratch = np.empty((runtime.n_threads, len(forest.columns), BLOCK))
    matrix = pack_matrix(runtime.address, values)
    inputs = placed_forest(runtime, forest), matrix, trees.start, trees.stop
    if len(values) == 1 and leaves is None:
        runtime.launch(_predict_row, 1, *inputs, scratch, scores)
    else:
        runtime.launch(_predict, tasks, *inputs, scratch, scores, leaves)
