"""The values of a sparse matrix: to bins, and through a packed forest."""

from typing import Annotated, Any

import numpy as np

from gpuboost.backends.bundles import Bundle, Packed
from gpuboost.backends.cpu.compiling import Float32s, Float64s, Int32s, Int64s, Kernel, helper
from gpuboost.backends.cpu.intrinsics import retyped, stack
from gpuboost.backends.cpu.predict import BLOCK, ForestBundle, descend_block, placed_forest
from gpuboost.backends.cpu.runtime import Runtime
from gpuboost.backends.cpu.work import TASKS_PER_THREAD
from gpuboost.backends.records import FEATURE
from gpuboost.backends.sparse import SparseBins, SparseMatrix
from gpuboost.model.packed import PackedForest

_SEARCHED_TOGETHER = 256
_ENTRIES_PER_TASK = 64 * _SEARCHED_TOGETHER

_SPARSE = Bundle(
    "Sparse",
    {"ptr": np.int64, "columns": np.int32, "values": np.float32},
    {"n_rows": np.int64, "is_double": np.int64, "fill": np.float64},
)
Sparse = Annotated[Any, _SPARSE]


def _pack(runtime: Runtime, matrix: SparseMatrix) -> Packed:
    is_double = matrix.dtype == np.float64
    return _SPARSE.pack(
        runtime.address, **vars(matrix), n_rows=matrix.shape[0], is_double=is_double
    )


@helper
def _value(matrix: Sparse, entry: int) -> float:
    if matrix.is_double:
        return np.float64(retyped(matrix.values, np.float64)[entry])
    return np.float64(matrix.values[entry])


@Kernel
def _assign(
    task: int,
    thread: int,
    matrix: Sparse,
    features: Annotated[Any, FEATURE],
    cuts: Float64s,
    first_bins: Int64s,
    cells: Int32s,
) -> None:
    """Each step of the search runs over a block of entries, so that their loads overlap."""
    values, places = stack(np.float64, _SEARCHED_TOGETHER), stack(np.int64, _SEARCHED_TOGETHER)
    widths = stack(np.int64, _SEARCHED_TOGETHER)
    end = min((task + 1) * _ENTRIES_PER_TASK, matrix.ptr[matrix.n_rows])
    for first in range(task * _ENTRIES_PER_TASK, end, _SEARCHED_TOGETHER):
        n, widest = min(_SEARCHED_TOGETHER, end - first), 1
        for i in range(n):
            feature = features[matrix.columns[first + i]]
            values[i], places[i] = _value(matrix, first + i), feature.first_cut
            widths[i] = 1 if feature.is_categorical else feature.n_bins - (feature.missing_bin >= 0)
            widest = max(widest, widths[i])
        while widest > 1:
            for i in range(n):
                half = widths[i] >> 1
                places[i] += half * (cuts[places[i] + half] <= values[i])
                widths[i] -= half
            widest -= widest >> 1
        for i in range(n):
            column = matrix.columns[first + i]
            found, last = places[i] - features[column].first_cut, features[column].n_bins - 1
            if features[column].is_categorical:
                found = np.int64(values[i] if values[i] < last else 0.0)
            cells[first + i] = first_bins[column] + (found if values[i] == values[i] else last)


def assign_sparse_bins(runtime: Runtime, matrix: SparseMatrix, bins: SparseBins) -> None:
    lower_edges = np.concatenate([[0.0], bins.cuts.values])
    args = _pack(runtime, matrix), bins.features, lower_edges, bins.first_bins, bins.cells
    runtime.launch(_assign, -(-len(matrix.values) // _ENTRIES_PER_TASK), *args)
    runtime.settle()


@Kernel
def _predict(
    task: int,
    thread: int,
    forest: ForestBundle,
    matrix: Sparse,
    places: Int32s,
    span: int,
    first_tree: int,
    end_tree: int,
    scratch: Float64s,
    scores: Float32s,
    leaves: Float32s,
) -> None:
    """A block of rows starts as all absent; its entries are written in, and afterwards wiped."""
    block, end = scratch + thread * (forest.n_columns + 1) * BLOCK, matrix.n_rows
    end, fill = min((task + 1) * span, end), matrix.fill
    odd_fill = fill if fill == fill else np.inf
    for c in range(forest.n_columns):
        for i in range(min(BLOCK, end - task * span)):
            block[c * BLOCK + i] = odd_fill if forest.columns[c] & 1 else fill
    for first in range(task * span, end, BLOCK):
        n = min(BLOCK, end - first)
        for wipes in range(2):
            for i in range(n):
                for entry in range(matrix.ptr[first + i], matrix.ptr[first + i + 1]):
                    own = places + 2 * matrix.columns[entry]
                    value = fill if wipes else _value(matrix, entry)
                    block[own[0] * BLOCK + i] = value
                    block[own[1] * BLOCK + i] = value if value == value else np.inf
            if not wipes:
                trees = first_tree, end_tree
                descend_block(forest, block, first, n, matrix.n_rows, *trees, scores, leaves)


def predict_sparse(
    runtime: Runtime,
    forest: PackedForest,
    matrix: SparseMatrix,
    trees: range,
    scores: np.ndarray | None,
    leaves: np.ndarray | None,
) -> None:
    (n_rows, n_features), n_columns = matrix.shape, len(forest.columns)
    if "cpu places" not in forest.copies:
        # Each feature's two columns; those that the forest lacks are a spare last one.
        places = np.full(2 * n_features, n_columns, np.int32)
        places[forest.columns] = np.arange(n_columns)
        forest.copies["cpu places"] = places
    span = max(-(-n_rows // (TASKS_PER_THREAD * runtime.n_threads * BLOCK)), 4) * BLOCK
    scratch = np.empty((runtime.n_threads, n_columns + 1, BLOCK))
    inputs = placed_forest(runtime, forest), _pack(runtime, matrix), forest.copies["cpu places"]
    others = span, trees.start, trees.stop, scratch, scores, leaves
    runtime.launch(_predict, -(-n_rows // span), *inputs, *others)
