"""Turn a user's table into one matrix of floats, and the schema that says what it means."""

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpuboost.backends import arrays
from gpuboost.backends.sparse import SparseMatrix
from gpuboost.config import warn
from gpuboost.data import sparse
from gpuboost.data.categories import as_levels, learn_categories, learn_codes, match
from gpuboost.data.columns import (
    Column,
    Levels,
    Numbers,
    as_floats,
    fits_float32,
    parse_number,
    to_numbers,
)
from gpuboost.data.schema import Schema
from gpuboost.data.sources import (
    Source,
    check_unique,
    column_of,
    column_title,
    open_source,
    some,
)
from gpuboost.errors import XGBoostError
from gpuboost.limits import MAX_COLUMNS, check_limit

_TYPE_SPELLINGS = {name: name for name in ("float", "int", "i", "q", "c")} | {
    "categorical": "c",
    "numerical": "q",
}
# Text with this many distinct values, nearly all of them numbers, is unlikely to be categories.
_MANY_NUMBERS = 100
_CELLS_AT_ONCE = 2**24


@dataclass(frozen=True, eq=False)
class Table:
    """A matrix and its schema; see `to_matrix`."""

    values: Any
    schema: Schema
    # By feature, the code that the user's category type gave each category. Only XGBoost
    # files that do not list their categories are read by those.
    declared: Mapping[int, np.ndarray] = field(default_factory=dict)

    def as_source(self) -> Source:
        columns = {}
        for feature, categories in self.schema.categories.items():
            held = arrays.to_host(column_of(self.values, feature))
            codes = np.nan_to_num(held, nan=-1).astype(np.intp)
            columns[feature] = Levels(codes, categories.tolist(), self.declared.get(feature))
        names, types = self.schema.names, self.schema.types
        return Source(
            self.values.shape, names, types, self.values, columns, borrowed=True, is_array=True
        )


def to_matrix(
    data: Any,
    *,
    schema: Schema | None = None,
    missing: float | None = math.nan,
    feature_names: Iterable[str] | None = None,
    feature_types: Iterable[str] | None = None,
) -> tuple[Any, Schema]:
    """Read an array, a list of rows, a dict of columns, or a pandas, Polars or Arrow table.

    With a model's `schema`, columns are aligned by name, categories are matched by value, and
    its types take the place of `feature_types`.

    Returns
    -------
    values : float32 or float64 array of shape (n_rows, n_features)
        On the device if `data` is, and `data` itself where nothing needs converting. NaN is
        missing, and a categorical column holds the schema's codes. Sparse input gives a
        SparseMatrix.
    schema : Schema
        The one given, or else the one learnt from `data`.
    """
    if schema is not None and _is_ready(data, schema, missing) and feature_names is None:
        return data, schema
    table = read_table(
        data,
        schema=schema,
        missing=missing,
        feature_names=feature_names,
        feature_types=feature_types,
    )
    return table.values, table.schema


def _is_ready(data: Any, schema: Schema, missing: float | None) -> bool:
    """The common case of serving, where a microsecond counts."""
    return (
        type(data) is np.ndarray
        and data.shape[1:] == (schema.n_features,)
        and data.dtype.char in "fd"
        and data.dtype.isnative
        and data.flags.aligned
        and (missing is None or missing != missing)
        and not (schema.categories or schema.codes)
    )


def read_table(
    data: Any,
    *,
    schema: Schema | None = None,
    missing: float | None = math.nan,
    feature_names: Iterable[str] | None = None,
    feature_types: Iterable[str] | None = None,
    copy: bool = False,
) -> Table:
    """As `to_matrix`, for a Table too. With `copy`, the result shares no memory with `data`."""
    missing = check_missing(missing)
    if feature_types is not None and not isinstance(feature_types, str):
        feature_types = tuple(feature_types)
    if feature_names is not None and not isinstance(feature_names, str):
        feature_names = tuple(feature_names)
    marked = (feature_types if schema is None else schema.types) or ()
    by_column = not math.isnan(missing) or "c" in marked or "categorical" in marked
    if isinstance(data, Table):
        source = data.as_source()
    else:
        source = open_source(data, copy=copy, by_column=by_column)
    if isinstance(source.matrix, SparseMatrix):
        _suit_sparse(source, schema, feature_names)
    n_features = source.shape[1]
    if not n_features:
        raise XGBoostError(
            f"The data has 0 feature(s) (shape={source.shape}) while a minimum of 1 is required."
        )
    check_limit(n_features, MAX_COLUMNS, "columns", "Drop the empty ones, or hash them to fewer.")
    if feature_names is not None:
        source.names = check_names(feature_names, n_features)
    if feature_types is not None:
        source.types = check_types(feature_types, n_features)
    with arrays.device_of(source.matrix):
        if schema is not None:
            return Table(_align(source, schema, missing, copy), schema)
        table = _learn(source, missing, copy)
    if feature_types is None:
        _warn_of_numbers_as_text(source, table.schema)
    return table


def _suit_sparse(source: Source, schema: Schema | None, feature_names: Any) -> None:
    """Give absent cells the model's meaning, and a LIBSVM file the columns that it lacks."""
    if schema is not None and schema.absent_is_missing:
        source.matrix = replace(source.matrix, fill=math.nan)
    if source.matrix.may_widen and source.names is None:
        named = len(feature_names) if isinstance(feature_names, tuple) else 0
        width = max(source.shape[1], named or (schema.n_features if schema else 0))
        source.shape = source.shape[0], width
        source.matrix = replace(source.matrix, shape=source.shape)


def check_missing(missing: Any) -> float:
    if missing is not None and not isinstance(missing, numbers.Real):
        raise XGBoostError(f"missing must be a number, not {missing!r}.")
    return math.nan if missing is None else float(missing)


def check_names(feature_names: Iterable[str], n_features: int) -> tuple[str, ...]:
    names = (feature_names,) if isinstance(feature_names, str) else tuple(map(str, feature_names))
    if len(names) != n_features:
        raise XGBoostError(f"feature_names has {len(names)} names for {n_features} columns.")
    check_unique(names)
    return names


def check_types(feature_types: Iterable[str], n_features: int) -> tuple[str, ...]:
    """One type for each column, in XGBoost's short spelling; a lone string stands for all."""
    types = [feature_types] * n_features if isinstance(feature_types, str) else list(feature_types)
    if len(types) != n_features:
        raise XGBoostError(f"feature_types has {len(types)} types for {n_features} columns.")
    for name in types:
        if not isinstance(name, str) or name not in _TYPE_SPELLINGS:
            raise XGBoostError(
                f"feature_types holds {name!r}. Use one of {some(list(_TYPE_SPELLINGS), 7)}."
            )
    return tuple(map(_TYPE_SPELLINGS.__getitem__, types))


def categorical_features(types: Sequence[str] | None) -> list[int]:
    if types is None or "c" not in types:
        return []
    return [feature for feature, name in enumerate(types) if name == "c"]


def _learn(source: Source, missing: float, copy: bool) -> Table:
    ready, categories, codes, declared = {}, {}, {}, {}
    for feature in categorical_features(source.types):
        title = column_title(source.names, feature)
        column = _unmarked(source.column(feature), missing)
        if isinstance(column, Numbers) and source.is_array:
            codes[feature] = learn_codes(as_floats(column.values), title)
            continue
        ready[feature], categories[feature], own = learn_categories(
            as_levels(column), missing, title
        )
        if own is not None:
            declared[feature] = own
    remedy = "Mark the column 'c' in feature_types, or convert it to numbers."
    values = _assemble(source, None, ready, missing, copy, remedy)
    schema = Schema(source.shape[1], source.names, source.types, categories, codes)
    return Table(values, schema, declared)


def _align(source: Source, schema: Schema, missing: float, copy: bool) -> Any:
    order = _column_order(source, schema)
    ready = {}
    for feature in {*categorical_features(schema.types), *schema.categories, *schema.codes}:
        index = feature if order is None else order[feature]
        column = _unmarked(source.column(index), missing)
        ready[feature] = match(column, schema, feature, missing, column_title(source.names, index))
    remedy = "The column held numbers in training; use NaN or null for a missing one."
    return _assemble(source, order, ready, missing, copy, remedy)


def _column_order(source: Source, schema: Schema) -> list[int] | None:
    """Where each of the model's features is in `source`, or None if each is in its place."""
    if source.names is not None and schema.names is not None and source.names != schema.names:
        place = {name: index for index, name in enumerate(source.names)}
        wanted = set(schema.names)
        problems = []
        if lacking := [name for name in schema.names if name not in place]:
            problems.append(f"lacks {some(lacking)}")
        if extra := [name for name in source.names if name not in wanted]:
            problems.append(f"has {some(extra)}, which training did not see")
        if problems:
            raise XGBoostError(
                f"The columns do not match the model's feature_names: the data "
                f"{', and '.join(problems)}."
            )
        return [place[name] for name in schema.names]
    if source.shape[1] != schema.n_features:
        raise XGBoostError(
            f"The data has {source.shape[1]} features, but the model is expecting "
            f"{schema.n_features} features as input."
        )
    return None


def _assemble(
    source: Source,
    order: list[int] | None,
    codes: Mapping[int, Any],
    missing: float,
    copy: bool,
    remedy: str,
) -> Any:
    """The matrix of the source's columns in `order`, with `codes` for the features it has."""
    ready = dict(codes)
    feature_of = {index: feature for feature, index in enumerate(order or ())}
    for index, column in source.columns.items():
        if (feature := feature_of.get(index, index)) not in ready:
            values = to_numbers(column, column_title(source.names, index), remedy)
            ready[feature] = _without_marker(values, missing)
    if isinstance(source.matrix, SparseMatrix):
        return _assemble_sparse(source.matrix, order, ready, missing, copy)
    narrow = all(map(fits_float32, ready.values()))
    if source.matrix is None:
        matrix = np.empty(source.shape, np.float32 if narrow else np.float64, order="F")
    else:
        matrix = _without_marker(source.matrix, missing)
        if order is not None:
            matrix = matrix[:, order]
        if not narrow and matrix.dtype == np.float32:
            matrix = matrix.astype(np.float64)
        if matrix is source.matrix and source.borrowed and (copy or ready):
            matrix = _copied(matrix)
    xp = arrays.namespace(matrix)
    for feature, values in ready.items():
        matrix[:, feature] = xp.asarray(values)
    return matrix


def _copied(matrix: Any) -> Any:
    """On the host in pieces, since Ctrl-C waits for each call of NumPy."""
    if not isinstance(matrix, np.ndarray):
        return matrix.copy(order="K")
    twin, step = np.empty_like(matrix), max(_CELLS_AT_ONCE // matrix.shape[1], 1)
    for first in range(0, len(matrix), step):
        twin[first : first + step] = matrix[first : first + step]
    return twin


def _assemble_sparse(
    matrix: SparseMatrix,
    order: list[int] | None,
    ready: Mapping[int, Any],
    missing: float,
    copy: bool,
) -> SparseMatrix:
    matrix = sparse.marking(matrix, _without_marker(matrix.values, missing), missing)
    if order is not None:
        matrix = sparse.reordered(matrix, order)
    if ready:
        return sparse.with_columns(matrix, ready)
    return deepcopy(matrix) if copy else matrix


def _unmarked(column: Column, missing: float) -> Column:
    if isinstance(column, Levels):
        return column
    return Numbers(_without_marker(column.values, missing))


def _without_marker(values: Any, missing: float) -> Any:
    """`values` with NaN for `missing`, which is first rounded to their own type."""
    if math.isnan(missing):
        return values
    with np.errstate(over="ignore"):
        marked = values == missing
    if not marked.any():
        return values
    return arrays.namespace(values).where(marked, np.nan, as_floats(values))


def _warn_of_numbers_as_text(source: Source, schema: Schema) -> None:
    for feature, categories in schema.categories.items():
        column = source.column(feature)
        if isinstance(column, Numbers) or column.declared is not None or column.is_category_type:
            continue
        if categories.dtype != object or len(categories) < _MANY_NUMBERS:
            continue
        words = [text for text in categories.tolist() if parse_number(text) is None]
        if len(words) * 20 <= len(categories):
            culprit = f" (all but {some(words, 3)})" if words else ""
            warn(
                f"{column_title(schema.names, feature)} is text, so it is taken as "
                f"{len(categories):,} categories, but its values look like numbers{culprit}. "
                "Convert it to numbers, or to a category type if categories are meant."
            )
