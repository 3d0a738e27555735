"""Many rows through a forest, a split at a time rather than a row at a time.

A tree's crown is its first 127 numeric splits, by level. A block's values become bytes, their
ranks among the crowns' thresholds, and each row has a byte that labels the node it is at. A left
child keeps its parent's label, and the right child of split k is labelled k + 1. So a split is a
few vector instructions for the whole block. Below the crown, rows descend as in predict.py.
"""

from typing import Annotated, Any

import numpy as np

from gpuboost.backends.bundles import Bundle, Packed, pack_matrix
from gpuboost.backends.cpu import predict as by_row
from gpuboost.backends.cpu.compiling import Float32s, Float64s, Kernel, MatrixBundle
from gpuboost.backends.cpu.intrinsics import retyped, stack
from gpuboost.backends.cpu.predict import BLOCK, ForestBundle, descend, read_block
from gpuboost.backends.cpu.runtime import Runtime
from gpuboost.backends.cpu.searching import count_reached, padded_tables
from gpuboost.backends.cpu.simd import LABELLED_ROWS, relabel
from gpuboost.model.packed import PackedForest

LEAST_ROWS = 4096  # fewer do not repay listing the crowns
_COLUMNS_PER_TREE = 4  # with more, ranking them costs more than it saves
_MOST_SPLITS = 127
_MOST_RANKS = 255  # a column with more thresholds is ranked in several tables
_ROWS_PER_TASK = 2 * LABELLED_ROWS
_SPLIT = np.dtype([("table", np.int32), ("rank", np.uint8), ("label", np.uint8)], align=True)
_CROWNS = Bundle(
    "Crowns",
    {
        "splits": _SPLIT,  # by tree, then in order
        "exits": np.int32,  # by tree and label: the node where a row leaves the crown
        "exit_values": np.float32,
        "n_splits": np.int64,
        "levels_below": np.int64,
        "tables": np.float64,
        "table_ptr": np.int64,
        "table_columns": np.int64,
    },
    {"n_labels": np.int64, "n_tables": np.int64},
)


@Kernel
def _predict(
    task: int,
    thread: int,
    forest: ForestBundle,
    crowns: Annotated[Any, _CROWNS],
    matrix: MatrixBundle,
    first_tree: int,
    end_tree: int,
    scratch: Float64s,
    scratch_size: int,
    scores: Float32s,
) -> None:
    blocks, end = scratch + thread * scratch_size, min((task + 1) * _ROWS_PER_TASK, matrix.n_rows)
    ranks = retyped(blocks + forest.n_columns * LABELLED_ROWS, np.uint8)
    labels, found = stack(np.uint8, LABELLED_ROWS), stack(np.int64, BLOCK)
    for first in range(task * _ROWS_PER_TASK, end, LABELLED_ROWS):
        n_rows = min(LABELLED_ROWS, end - first)
        for start in range(0, n_rows, BLOCK):
            block, n = blocks + start * forest.n_columns, min(BLOCK, n_rows - start)
            read_block(forest, matrix, first + start, n, block)
            for table in range(crowns.n_tables):
                values = block + crowns.table_columns[table] * BLOCK
                count_reached(crowns.tables, crowns.table_ptr + table, values, n, found)
                for i in range(BLOCK):
                    ranks[table * LABELLED_ROWS + start + i] = found[i]
        for t in range(first_tree, end_tree):
            tree, place = forest.trees[t], t * crowns.n_labels
            for i in range(LABELLED_ROWS):
                labels[i] = 0
            for k in range(crowns.n_splits[t]):
                split = crowns.splits[place + k]
                relabel(labels, split.label, k + 1, ranks + split.table * LABELLED_ROWS, split.rank)
            out = scores + (tree.output * matrix.n_rows + first)
            if not crowns.levels_below[t]:
                for i in range(n_rows):
                    out[i] += crowns.exit_values[place + labels[i]]
                continue
            for start in range(0, n_rows, BLOCK):
                block, n = blocks + start * forest.n_columns, min(BLOCK, n_rows - start)
                for i in range(BLOCK):
                    found[i] = crowns.exits[place + labels[start + i]]
                descend(forest, tree, crowns.levels_below[t], block, n, found)
                for i in range(n):
                    out[start + i] += forest.values[found[i]]


def _list_crowns(forest: PackedForest) -> dict[str, Any]:
    """By tree and split, `nodes` (−1 past the last) and `labels`; and what lies below them."""
    roots, left = forest.trees["root"], forest.steps["left"]
    most = min(_MOST_SPLITS, np.diff(roots, append=len(left)).max() // 2)
    nodes = np.full((len(roots), most + 1), -1)
    labels, exits = np.zeros_like(nodes), np.zeros(nodes.shape, np.int32)
    n_splits, levels_below = np.zeros((2, len(roots)), np.int64)
    exits[:, 0], depth = roots, 0
    level = np.stack([np.arange(len(roots)), roots, np.zeros_like(roots)])
    while level.size:
        tree, node, label = level = level[:, left[level[1]] != level[1]]
        is_numeric = forest.set_ptr[node] == forest.set_ptr[node + 1]
        before = np.cumsum(is_numeric) - is_numeric
        k = n_splits[tree] + before - before[np.searchsorted(tree, tree)]
        taken = is_numeric & (k < most)
        np.maximum.at(levels_below, tree[~taken], forest.trees["depth"][tree[~taken]] - depth)
        (tree, node, label), k = level[:, taken], k[taken]
        nodes[tree, k], labels[tree, k] = node, label
        exits[tree, label], exits[tree, k + 1] = left[node], left[node] + 1
        n_splits += np.bincount(tree, minlength=len(roots))
        children = [tree, left[node], label], [tree, left[node] + 1, k + 1]
        level, depth = np.stack(children, axis=-1).reshape(3, -1), depth + 1
    below = {"exits": exits, "n_splits": n_splits, "levels_below": levels_below}
    return {"nodes": nodes, "labels": labels, **below}


def _pack_crowns(runtime: Runtime, forest: PackedForest) -> Packed:
    crowns = _list_crowns(forest)
    is_split = crowns["nodes"] >= 0
    steps = forest.steps[crowns["nodes"][is_split]]
    thresholds, codes = np.unique(steps["threshold"], return_inverse=True)
    keys = steps["column"].astype(np.int64) << 32 | codes
    distinct, places = np.unique(keys, return_inverse=True)
    columns = distinct >> 32
    ranks = (np.arange(len(columns)) - np.searchsorted(columns, columns)) % _MOST_RANKS
    ptr = np.append(np.flatnonzero(ranks == 0), len(ranks))
    tables, table_ptr = padded_tables(runtime, thresholds[distinct & 0xFFFFFFFF], ptr)
    splits = np.zeros(is_split.shape, _SPLIT)
    splits["table"][is_split] = (np.cumsum(ranks == 0) - 1)[places]
    splits["rank"][is_split], splits["label"] = ranks[places] + 1, crowns["labels"]
    return _CROWNS.pack(
        runtime.address,
        **crowns,
        splits=splits,
        exit_values=forest.values[crowns["exits"]],
        tables=tables,
        table_ptr=table_ptr,
        table_columns=columns[ptr[:-1]],
        n_labels=is_split.shape[1],
        n_tables=len(ptr) - 1,
    )


def predict(
    runtime: Runtime,
    forest: PackedForest,
    values: np.ndarray,
    trees: range,
    scores: np.ndarray | None,
    leaves: np.ndarray | None,
) -> None:
    pays = len(values) >= LEAST_ROWS and len(forest.columns) < _COLUMNS_PER_TREE * len(trees)
    if leaves is not None or not pays:
        return by_row.predict(runtime, forest, values, trees, scores, leaves)
    if "cpu crowns" not in forest.copies:
        forest.copies["cpu crowns"] = _pack_crowns(runtime, forest)
    crowns = forest.copies["cpu crowns"]
    size = (8 * len(forest.columns) + crowns.record["n_tables"].item()) * LABELLED_ROWS // 8
    scratch = runtime.empty((runtime.n_threads, size), np.float64)
    inputs = by_row.placed_forest(runtime, forest), crowns, pack_matrix(runtime.address, values)
    tasks = -(-len(values) // _ROWS_PER_TASK)
    runtime.launch(_predict, tasks, *inputs, trees.start, trees.stop, scratch, size, scores)
