"""Columns of pandas, Polars and Arrow tables, read through narwhals."""

from collections.abc import Iterator
from typing import Any

import narwhals as nw
import numpy as np

from gpuboost.data.columns import Column, Levels, Numbers, fits_float32, from_array
from gpuboost.errors import XGBoostError


def as_frame(data: Any) -> nw.DataFrame | None:
    """Wrap a table, or a series as a table of one column; None for anything else."""
    if nw.dependencies.is_pandas_index(data):
        data = data.to_series()
    elif type(data).__module__ == "pyarrow.lib":
        import pyarrow as pa

        if isinstance(data, pa.Array | pa.ChunkedArray):
            data = pa.table({"": data})
        elif isinstance(data, pa.RecordBatch):
            data = pa.table(data)
    try:
        wrapped = nw.from_native(data, pass_through=True, allow_series=True)
    except nw.exceptions.DuplicateError as error:
        raise XGBoostError(f"Duplicate column names. {' '.join(str(error).split())}") from None
    if isinstance(wrapped, nw.LazyFrame):
        raise XGBoostError(
            f"A {type(data).__name__} is a query, not a table. Collect it into memory first."
        )
    if isinstance(wrapped, nw.Series):
        return wrapped.to_frame()
    return wrapped if isinstance(wrapped, nw.DataFrame) else None


def column_names(frame: nw.DataFrame) -> tuple[str, ...]:
    """pandas allows any label; the levels of a MultiIndex are joined as XGBoost joins them."""
    labels: list[Any] = frame.columns
    return tuple(" ".join(map(str, n)) if isinstance(n, tuple) else str(n) for n in labels)


def plain_dtypes(frame: nw.DataFrame) -> list[np.dtype] | None:
    """The column types of a pandas frame that holds only NumPy's numbers, else None."""
    if not frame.implementation.is_pandas():
        return None
    dtypes: list[np.dtype] = frame.to_native().dtypes.tolist()
    plain = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in set(dtypes))
    return dtypes if plain else None


def plain_matrix(frame: nw.DataFrame, dtypes: list[np.dtype], copy: bool) -> np.ndarray:
    """Convert such a frame block by block, which for a single block of floats is a view."""
    native = frame.to_native()
    wide = {dtype for dtype in set(dtypes) if not np.can_cast(dtype, np.float32)}
    narrow = all(dtype.kind != "f" for dtype in wide) and (
        not wide or fits_float32(native.loc[:, [dtype in wide for dtype in dtypes]].to_numpy())
    )
    return np.asarray(native.to_numpy(np.float32 if narrow else np.float64, copy=copy))


def read_columns(frame: nw.DataFrame, titles: Iterator[str]) -> Iterator[Column]:
    if not frame.implementation.is_pandas():
        yield from map(_from_series, frame.iter_columns(), titles)
        return
    for (_, native), title in zip(frame.to_native().items(), titles, strict=True):
        if isinstance(native.dtype, np.dtype):
            yield from_array(native.to_numpy(), title)
        else:
            yield _from_pandas_extension(native, title)


def _from_pandas_extension(native: Any, title: str) -> Column:
    import pandas as pd

    dtype = native.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        values = dtype.categories.tolist()
        return Levels(native.array.codes, values, np.arange(len(values)))
    if isinstance(dtype, pd.StringDtype):
        indices, distinct = native.array.factorize()
        return Levels(indices, distinct.tolist())
    if isinstance(dtype, pd.PeriodDtype):
        return from_array(native.dt.start_time.to_numpy(), title)
    if isinstance(dtype, pd.SparseDtype):
        return from_array(native.to_numpy(), title)
    if isinstance(dtype, pd.ArrowDtype):
        import pyarrow as pa

        native = pa.chunked_array(native.array.__arrow_array__())
    return _from_series(nw.from_native(native, series_only=True), title)


def _from_series(series: nw.Series, title: str) -> Column:
    dtype = series.dtype
    if dtype.is_float():
        return Numbers(series.to_numpy())
    if dtype.is_integer() or dtype == nw.Boolean:
        kind = "int" if dtype.is_integer() else "i"
        if series.null_count() or dtype in (nw.Int128, nw.UInt128):
            return Numbers(_nullable_integers(series), kind)
        return Numbers(series.to_numpy(), kind)
    if dtype.is_decimal():
        # The libraries round a decimal to a float differently, but read its text alike.
        return Numbers(series.cast(nw.String).cast(nw.Float64).to_numpy())
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        return (
            _from_arrow_text(series) if series.implementation.is_pyarrow() else _from_text(series)
        )
    if dtype.is_nested():
        raise XGBoostError(f"{title} has the nested type {dtype}. Give each part its own column.")
    return from_array(series.to_numpy(), title)


def _nullable_integers(series: nw.Series) -> np.ndarray:
    as_is = series.dtype.is_integer() and series.dtype not in (nw.Int128, nw.UInt128)
    values = np.asarray((series if as_is else series.cast(nw.Float64)).to_numpy(), np.float64)
    narrow = values.astype(np.float32)
    return narrow if np.array_equal(narrow, values, equal_nan=True) else values


def _from_arrow_text(series: nw.Series) -> Levels:
    """A dictionary may hold numbers too, which narwhals would not tell from text."""
    array = series.to_native().dictionary_encode().combine_chunks()
    indices = array.indices.cast("int64").fill_null(-1).to_numpy()
    values = array.dictionary.to_pylist()
    return Levels(indices, values, None if series.dtype == nw.String else np.arange(len(values)))


def _from_text(series: nw.Series) -> Levels:
    dtype = series.dtype
    if isinstance(dtype, nw.Enum):
        values, declared = list(dtype.categories), np.arange(len(dtype.categories))
    else:
        values, declared = series.unique().drop_nulls().to_list(), None
    if not values:
        return Levels(np.full(len(series), -1), values)
    indices = series.replace_strict(values, range(len(values)), return_dtype=nw.Int32)
    return Levels(indices.fill_null(-1).to_numpy(), values, declared, dtype != nw.String)
