"""XGBoost's DMatrix: a table together with its labels and weights."""

import copy
import math
import os
from collections.abc import Iterable
from dataclasses import replace
from enum import IntEnum
from typing import Any, Self

import numpy as np

from gpuboost.backends import arrays
from gpuboost.backends.sparse import SparseMatrix
from gpuboost.data import matrix_file, sparse
from gpuboost.data.adapters import (
    Table,
    categorical_features,
    check_missing,
    check_names,
    check_types,
    read_table,
)
from gpuboost.data.batches import BatchedTable
from gpuboost.data.categories import Categories
from gpuboost.data.dataset import Dataset, Features
from gpuboost.data.fields import Fields, row_positions
from gpuboost.data.iterator import DataIter
from gpuboost.data.schema import Schema
from gpuboost.data.sources import column_title
from gpuboost.data.store import cache_folder
from gpuboost.data.views import Views, relabelled
from gpuboost.errors import XGBoostError
from gpuboost.model.forest import offsets_of
from gpuboost.params import Params

_FLOAT_FIELDS = (
    "label",
    "weight",
    "base_margin",
    "label_lower_bound",
    "label_upper_bound",
    "feature_weights",
)


class DataSplitMode(IntEnum):
    ROW = 0
    COL = 1


class DMatrix:
    """A copy of a table, with what goes with its rows.

    Parameters
    ----------
    data : array, list of rows, dict of columns, data frame, sparse matrix, path, or DataIter
        A device array stays on its device. Text and category columns become categorical.
        Absent cells of a sparse matrix are zero. A path is "file?format=libsvm", or a file
        from `save_binary`.
    label, weight, base_margin : array-like
        One entry, or row, for each row of `data`. With query groups, weights may be per group.
    missing : float, optional
        A value that marks missing cells, besides NaN and nulls. By default a model that reads
        this matrix uses the one that it was trained with.
    feature_names, feature_types : sequence of str, optional
        Types are "q" or "numerical" ("float", "int" and "i" too), and "c" or "categorical".
    group, qid : array-like, optional
        The sizes of consecutive query groups, or each row's query id in any order.
    enable_categorical : bool
        If false, a categorical column is an error.
    silent : bool
        Nothing is printed either way.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        *,
        weight: Any = None,
        base_margin: Any = None,
        missing: float | None = None,
        silent: bool = False,
        feature_names: Iterable[str] | None = None,
        feature_types: Iterable[str] | Categories | None = None,
        nthread: int | None = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_weights: Any = None,
        enable_categorical: bool = True,
        data_split_mode: DataSplitMode = DataSplitMode.ROW,
    ) -> None:
        self._read(
            data,
            copy=True,
            missing=missing,
            silent=silent,
            feature_names=feature_names,
            feature_types=feature_types,
            nthread=nthread,
            enable_categorical=enable_categorical,
            data_split_mode=data_split_mode,
        )
        self.set_info(
            label=label,
            weight=weight,
            base_margin=base_margin,
            group=group,
            qid=qid,
            label_lower_bound=label_lower_bound,
            label_upper_bound=label_upper_bound,
            feature_weights=feature_weights,
        )

    @classmethod
    def _borrowing(
        cls,
        data: Any,
        label: Any = None,
        *,
        schema: Schema | None = None,
        missing: float | None = None,
        feature_names: Iterable[str] | None = None,
        feature_types: Iterable[str] | Categories | None = None,
        nthread: int | None = None,
        enable_categorical: bool = True,
        **fields: Any,
    ) -> Self:
        """A DMatrix over the caller's own arrays, for use before the caller can change them.

        `schema` reads `data` straight into a model's columns; `fields` are as in `set_info`.
        """
        matrix = cls.__new__(cls)
        matrix._read(
            data,
            copy=False,
            missing=missing,
            feature_names=feature_names,
            feature_types=feature_types if schema is None else None,
            schema=schema,
            nthread=nthread,
            enable_categorical=enable_categorical,
        )
        matrix._fields = matrix._fields.updated(copy=False, label=label, **fields)
        return matrix

    def _read(
        self,
        data: Any,
        *,
        copy: bool,
        missing: float | None,
        feature_names: Iterable[str] | None,
        feature_types: Iterable[str] | Categories | None,
        nthread: int | None,
        enable_categorical: bool,
        schema: Schema | None = None,
        silent: bool = False,
        data_split_mode: DataSplitMode = DataSplitMode.ROW,
    ) -> None:
        if data_split_mode != DataSplitMode.ROW:
            raise XGBoostError("Data split by column is not supported: each worker holds rows.")
        saved: dict[str, np.ndarray] = {}
        if isinstance(feature_types, Categories):
            schema, feature_types = feature_types.schema, None
            if schema.absent_is_missing:
                schema = replace(schema, absent_is_missing=False)
        self.missing = check_missing(missing)
        self.nthread = -1 if nthread is None else nthread
        self.silent = silent
        if isinstance(data, DataIter):
            batches = BatchedTable(data, schema, self.missing, feature_names, feature_types)
            _check_categorical(batches.schema, enable_categorical)
            self._fields, self._views = batches.fields, Views(self._from_batches(batches, data), {})
            return
        if sparse.is_text_uri(data):
            matrix, saved = sparse.load_libsvm(data)
            data, copy = Table(matrix, Schema(matrix.shape[1])), False
        elif isinstance(data, str | os.PathLike):
            data, saved, saved_missing = matrix_file.load(data)
            missing = saved_missing if math.isnan(check_missing(missing)) else missing
        table = read_table(
            data,
            schema=schema,
            missing=missing,
            feature_names=feature_names,
            feature_types=feature_types,
            copy=copy,
        )
        _check_categorical(table.schema, enable_categorical)
        self.missing = check_missing(missing)
        self._fields = Fields(*table.values.shape).updated(copy=False, **saved)
        self._views = Views(Features(table.values, table.schema), table.declared)

    def _from_batches(self, batches: BatchedTable, iterator: DataIter) -> Features:
        return batches.with_values(self._cache_folder(iterator))

    def _cache_folder(self, iterator: DataIter) -> str | None:
        return None if iterator.cache_prefix is None else cache_folder(iterator.cache_prefix)

    @property
    def _features(self) -> Features:
        return self._views.own

    def dataset(self, schema: Schema | None = None, missing: float = math.nan) -> Dataset:
        """What training and prediction read, aligned to a model's `schema` and `missing`.

        The same object comes back until a setter is called, and its bins outlive setters.
        """
        marker = missing if math.isnan(self.missing) else math.nan
        return self._views.dataset(self._fields, schema, marker)

    def set_info(
        self,
        *,
        label: Any = None,
        weight: Any = None,
        base_margin: Any = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_names: Iterable[str] | None = None,
        feature_types: Iterable[str] | None = None,
        feature_weights: Any = None,
    ) -> None:
        """Replace the fields that are given; an empty array clears one. An error changes none."""
        fields = self._fields.updated(
            label=label,
            weight=weight,
            base_margin=base_margin,
            group=group,
            qid=qid,
            label_lower_bound=label_lower_bound,
            label_upper_bound=label_upper_bound,
            feature_weights=feature_weights,
        )
        names = None if feature_names is None else check_names(feature_names, self.num_col())
        if feature_types is not None:
            self.feature_types = feature_types
        if names is not None:
            self.feature_names = names
        self._fields = fields

    def set_label(self, label: Any) -> None:
        self.set_info(label=label)

    def set_weight(self, weight: Any) -> None:
        self.set_info(weight=weight)

    def set_base_margin(self, margin: Any) -> None:
        self.set_info(base_margin=margin)

    def set_group(self, group: Any) -> None:
        self.set_info(group=group)

    def set_float_info(self, field: str, data: Any) -> None:
        self.set_info(**{_known(field, _FLOAT_FIELDS): data})

    set_float_info_npy2d = set_float_info

    def set_uint_info(self, field: str, data: Any) -> None:
        if _known(field, ("group", "group_ptr", "qid")) == "group_ptr":
            field, data = "group", np.diff(arrays.to_host(data).astype(np.int64))
        self.set_info(**{field: data})

    def get_float_info(self, field: str) -> np.ndarray:
        """A host copy of a field, 1-D unless it has several columns, and empty if it is unset."""
        values = self._fields.as_given().get(_known(field, _FLOAT_FIELDS))
        if values is None:
            return np.zeros(0, np.float32)
        return (values[:, 0] if values.shape[1:] == (1,) else values).copy()

    def get_uint_info(self, field: str) -> np.ndarray:
        _known(field, ("group_ptr",))
        sizes = self.get_group()
        return offsets_of(sizes).astype(np.uint32) if sizes.size else sizes

    def get_label(self) -> np.ndarray:
        return self.get_float_info("label")

    def get_weight(self) -> np.ndarray:
        return self.get_float_info("weight")

    def get_base_margin(self) -> np.ndarray:
        return self.get_float_info("base_margin")

    def get_group(self) -> np.ndarray:
        """The size of each query group, in the order of their ids."""
        return self._fields.group_sizes().astype(np.uint32)

    def get_data(self) -> Any:
        """The cells neither missing nor absent, as a SciPy CSR matrix; categories are codes."""
        values = self._features.matrix()
        is_sparse = isinstance(values, SparseMatrix)
        return sparse.present_cells(values if is_sparse else arrays.to_host(values))

    def get_quantile_cut(self) -> tuple[np.ndarray, np.ndarray]:
        """Feature f's bin edges, or its category codes, are ``values[indptr[f]:indptr[f + 1]]``.

        Edges run from minus to plus infinity. Returns ``(indptr, values)``.
        """
        cuts = self._features.cuts(self._max_bin(), self._fields.weight)
        counts = self._features.schema.category_counts()
        edges = [
            np.arange(count, dtype=np.float64) if count else np.r_[-np.inf, inner, np.inf]
            for count, inner in zip(counts, np.split(cuts.values, cuts.ptr[1:-1]), strict=True)
        ]
        return np.cumsum([0, *map(len, edges)]).astype(np.uint64), np.concatenate(edges)

    def _max_bin(self) -> int:
        """That of the latest training on this matrix, if there was one."""
        return self._features._max_bin or Params().max_bin

    def get_categories(self, export_to_arrow: bool = False) -> Categories:
        """The result's `to_arrow` works whatever `export_to_arrow` says."""
        return Categories(self._features.schema)

    def num_row(self) -> int:
        return self._fields.n_rows

    def num_col(self) -> int:
        return self._fields.n_features

    def num_nonmissing(self) -> int:
        """Of a sparse matrix, only the entries that it lists are counted."""
        count = 0
        for _, values in self._features.pieces():
            cells = values.values if isinstance(values, SparseMatrix) else values
            count += int(cells.size - arrays.namespace(cells).isnan(cells).sum())
        return count

    def data_split_mode(self) -> DataSplitMode:
        return DataSplitMode.ROW

    def slice(self, rindex: Any, allow_groups: bool = False) -> Self:
        """The rows at the positions `rindex`, or where it is true, with their fields."""
        if self._fields.query is not None and not allow_groups:
            raise XGBoostError("Slicing may split query groups. Pass allow_groups=True to go on.")
        rows = row_positions(rindex, self.num_row())
        part = copy.copy(self)
        part._fields = self._fields.take(rows)
        part._views = Views(self._features.take(rows), self._views.declared)
        return part

    def save_binary(self, fname: str | os.PathLike[str], silent: bool = True) -> None:
        """Write a file that ``DMatrix(fname)`` reads back. XGBoost cannot read it."""
        matrix_file.save(fname, self._views.table(), self._fields.as_given(), self.missing)
        if not silent:
            print(f"Saved {self.num_row()} rows and {self.num_col()} columns to {fname}")

    @property
    def feature_names(self) -> list[str] | None:
        names = self._features.schema.names
        return None if names is None else list(names)

    @feature_names.setter
    def feature_names(self, names: Iterable[str] | None) -> None:
        self._relabel(names=None if names is None else check_names(names, self.num_col()))

    @property
    def feature_types(self) -> list[str] | None:
        types = self._features.schema.types
        return None if types is None else list(types)

    @feature_types.setter
    def feature_types(self, feature_types: Iterable[str] | None) -> None:
        types = None if feature_types is None else check_types(feature_types, self.num_col())
        if categorical_features(types) == categorical_features(self._features.schema.types):
            self._relabel(types=types)
        else:
            table = read_table(self._views.table(), feature_types=types or "q")
            features = Features(table.values, replace(table.schema, types=types))
            self._views = Views(features, table.declared)

    def _relabel(self, **changes: Any) -> None:
        features = relabelled(self._features, replace(self._features.schema, **changes))
        self._views = Views(features, self._views.declared)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.num_row()} rows and {self.num_col()} columns>"


def _check_categorical(schema: Schema, is_enabled: bool) -> None:
    if not is_enabled and (found := categorical_features(schema.types)):
        raise XGBoostError(
            f"{column_title(schema.names, found[0])} is categorical, but "
            "enable_categorical is False. Leave that argument out, or encode the column."
        )


def _known(field: str, names: tuple[str, ...]) -> str:
    if field not in names:
        raise XGBoostError(f"Unknown field {field!r}. The fields are {', '.join(names)}.")
    return field
