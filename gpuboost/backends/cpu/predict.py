"""Rows through a packed forest.

A task copies the columns that the forest uses for a block of rows. The block then descends
each tree a level at a time, so that the rows' loads overlap and nothing branches.
"""

from typing import Annotated, Any

import numpy as np

from gpuboost.backends.bundles import Bundle, pack_matrix
from gpuboost.backends.cpu.compiling import Float32s, Float64s, Kernel, MatrixBundle
from gpuboost.backends.cpu.intrinsics import is_null, stack
from gpuboost.backends.cpu.matrix import read_column
from gpuboost.backends.cpu.runtime import Runtime
from gpuboost.model.packed import PACKED_TREE, STEP, PackedForest

_BLOCK = 64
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


@Kernel
def _predict(
    task: int,
    thread: int,
    forest: Annotated[Any, _FOREST],
    matrix: MatrixBundle,
    first_tree: int,
    end_tree: int,
    scratch: Float64s,
    scores: Float32s,
    leaves: Float32s,
) -> None:
    block, nodes = scratch + thread * forest.n_columns * _BLOCK, stack(np.int64, _BLOCK)
    steps, span = forest.steps, _BLOCK * _BLOCKS_PER_TASK
    for first in range(task * span, min((task + 1) * span, matrix.n_rows), _BLOCK):
        n = min(_BLOCK, matrix.n_rows - first)
        for c in range(forest.n_columns):
            column = block + c * _BLOCK
            read_column(matrix, forest.columns[c] >> 1, first, n, column)
            for i in range(n if forest.columns[c] & 1 else 0):
                column[i] = column[i] if column[i] == column[i] else np.inf
        for t in range(first_tree, end_tree):
            tree = forest.trees[t]
            for i in range(n):
                nodes[i] = tree.root
            for level in range(tree.depth):
                if tree.has_sets:
                    for i in range(n):
                        node = nodes[i]
                        x = block[steps[node].column * _BLOCK + i]
                        word = forest.set_ptr[node]
                        is_code = (x >= 0) & (x < 32 * (forest.set_ptr[node + 1] - word))
                        code = np.int64(x if is_code else 0.0)
                        in_set = forest.sets[word + (code >> 5)] >> (code & 31) & is_code
                        nodes[i] = steps[node].left + ((x >= steps[node].threshold) | in_set)
                else:
                    for i in range(n):
                        step = steps[nodes[i]]
                        nodes[i] = step.left + (block[step.column * _BLOCK + i] >= step.threshold)
                if level >= _ALWAYS_DESCENDED:
                    moving = 0
                    for i in range(n):
                        moving += steps[nodes[i]].left != nodes[i]
                    if not moving:
                        break
            if is_null(leaves):
                out = scores + (tree.output * matrix.n_rows + first)
                for i in range(n):
                    out[i] += forest.values[nodes[i]]
            else:
                for i in range(n):
                    place = (first + i) * (end_tree - first_tree) + t - first_tree
                    leaves[place] = nodes[i] - tree.root


def predict(
    runtime: Runtime,
    forest: PackedForest,
    values: np.ndarray,
    trees: range,
    scores: np.ndarray | None,
    leaves: np.ndarray | None,
) -> None:
    if "cpu" not in forest.copies:
        fields = vars(forest) | {"n_columns": len(forest.columns)}
        forest.copies["cpu"] = _FOREST.pack(runtime.address, **fields)
    tasks = -(-len(values) // (_BLOCK * _BLOCKS_PER_TASK))
    scratch = np.empty((runtime.n_threads, len(forest.columns), _BLOCK))
    inputs = forest.copies["cpu"], pack_matrix(runtime.address, values), trees.start, trees.stop
    runtime.launch(_predict, tasks, *inputs, scratch, scores, leaves)
