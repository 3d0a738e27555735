"""Any container that users pass, opened as a matrix of numbers or as columns."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpuboost.backends import arrays
from gpuboost.backends.sparse import SparseMatrix
from gpuboost.data import sparse
from gpuboost.data.columns import Column, Levels, Numbers, as_floats, from_array, kind_of
from gpuboost.errors import XGBoostError
from gpuboost.limits import check_outputs


@dataclass
class Source:
    """A table before its categories are coded. An entry of `columns` overrides the matrix's."""

    shape: tuple[int, int]
    names: tuple[str, ...] | None = None
    types: tuple[str, ...] | None = None
    matrix: Any = None  # float32 or float64, on the host or the device, or a SparseMatrix
    columns: Mapping[int, Column] = field(default_factory=dict)
    borrowed: bool = False  # the matrix may be someone else's memory, so it must not be written
    is_array: bool = False  # a column of numbers marked "c" holds codes, not values

    def column(self, index: int) -> Column:
        if index in self.columns:
            return self.columns[index]
        return Numbers(column_of(self.matrix, index))


def column_of(matrix: Any, index: int) -> Any:
    is_sparse = isinstance(matrix, SparseMatrix)
    return sparse.dense_column(matrix, index) if is_sparse else matrix[:, index]


def column_title(names: Sequence[str] | None, index: int) -> str:
    return f"Column {index}" if names is None else f"Column {names[index]!r}"


def check_unique(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise XGBoostError(f"Duplicate column names: {some(repeated)}. Give each its own name.")


def some(items: Sequence[Any], most: int = 5) -> str:
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + rest


def open_source(
    data: Any, *, copy: bool = False, by_column: bool = False, vector: bool = False
) -> Source:
    """Open `data`, copying nothing that is a matrix of floats already.

    Parameters
    ----------
    copy : the caller will copy a borrowed matrix, so a conversion may as well do it.
    by_column : keep the own type of each column of a frame, for comparing values exactly.
    vector : take a 1-D array as one column, and a sparse matrix as a dense one.
    """
    if isinstance(data, np.ndarray):
        if data.dtype.names:
            return _from_mapping({name: data[name] for name in data.dtype.names})
        return _from_array(data, vector)
    if isinstance(data, list | tuple | range):
        return _from_array(_from_list(data), vector)
    if arrays.is_device_array(data):
        with arrays.device_of(array := arrays.adopt(data)):
            return _from_array(array, vector)
    if hasattr(data, "tocsr"):
        matrix = sparse.from_scipy(data)
        if vector:
            check_outputs(matrix.shape[1])
            return _from_array(matrix.dense(), vector)
        return Source(matrix.shape, matrix=matrix, borrowed=True, is_array=True)
    if isinstance(data, Mapping):
        return _from_mapping(data)
    if (source := _from_frame(data, copy, by_column)) is not None:
        return source
    if hasattr(data, "__array__"):
        return _from_array(np.asarray(data), vector)
    if hasattr(data, "__dlpack__"):
        return _from_array(np.from_dlpack(data), vector)
    what = f"The path {str(data)!r}" if isinstance(data, str | os.PathLike) else type(data).__name__
    raise XGBoostError(
        f"{what} is not a table. Pass a NumPy or CuPy array, a list of rows, a dict of columns, "
        "a SciPy sparse matrix, or a pandas, Polars or Arrow table."
    )


def _from_list(items: Sequence[Any]) -> np.ndarray:
    try:
        array = np.asarray(items)
    except ValueError:
        raise XGBoostError("The rows of the list differ in length or in nesting.") from None
    # One string among the cells would turn every number into text.
    return np.asarray(items, object) if array.dtype.kind in "US" else array


def _from_array(array: Any, vector: bool) -> Source:
    if vector and array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2:
        raise XGBoostError(
            f"Expected a table of rows and columns, but the array has shape {array.shape}. "
            "Reshape your data with reshape(-1, 1) for one column or reshape(1, -1) for one row."
        )
    if isinstance(array, np.ndarray) and not isinstance(array, np.ma.MaskedArray):
        array = np.asarray(array)
    if array.dtype.kind == "c":
        raise XGBoostError("Complex data not supported. The array must hold real numbers.")
    if array.dtype.kind in "biuf" and not isinstance(array, np.ma.MaskedArray):
        matrix = as_floats(array)
        return Source(array.shape, matrix=matrix, borrowed=matrix is array, is_array=True)
    columns = {j: from_array(array[:, j], column_title(None, j)) for j in range(array.shape[1])}
    types = None
    if any(isinstance(column, Levels) for column in columns.values()):
        types = _types(columns)
    return Source(array.shape, None, types, columns=columns, is_array=True)


def _types(columns: Mapping[int, Column]) -> tuple[str, ...]:
    return tuple("c" if isinstance(each, Levels) else each.kind for each in columns.values())


def _from_mapping(data: Mapping[Any, Any]) -> Source:
    names = tuple(map(str, data))
    check_unique(names)
    columns, n_rows = {}, 0
    for index, cells in enumerate(data.values()):
        title = column_title(names, index)
        array = _from_list(cells) if isinstance(cells, list | tuple) else np.asanyarray(cells)
        if array.ndim != 1 or (index and len(array) != n_rows):
            raise XGBoostError(
                f"{title} has shape {array.shape}, but columns must be 1-D and of one length."
            )
        columns[index], n_rows = from_array(array, title), len(array)
    return Source((n_rows, len(names)), names, _types(columns), columns=columns)


def _from_frame(data: Any, copy: bool, by_column: bool) -> Source | None:
    from gpuboost.data import frames

    frame = frames.as_frame(data)
    if frame is None:
        return None
    names = frames.column_names(frame)
    check_unique(names)
    if not by_column and (dtypes := frames.plain_dtypes(frame)):
        matrix = frames.plain_matrix(frame, dtypes, copy)
        kinds = {dtype: kind_of(dtype) for dtype in set(dtypes)}
        types = tuple(map(kinds.__getitem__, dtypes))
        return Source(frame.shape, names, types, as_floats(matrix), borrowed=not copy)
    titles = (column_title(names, index) for index in range(len(names)))
    columns = dict(enumerate(frames.read_columns(frame, titles)))
    return Source(frame.shape, names, _types(columns), columns=columns)
