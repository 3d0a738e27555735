"""Labels, weights and the other values that go with a table's rows, read and checked."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from gpuboost.backends import arrays
from gpuboost.data.categories import as_levels, in_order
from gpuboost.data.columns import as_floats, canonical, to_numbers
from gpuboost.data.sources import Source, open_source
from gpuboost.errors import XGBoostError

_PER_ROW = ("label", "weight", "base_margin", "label_lower_bound", "label_upper_bound", "query")


@dataclass(frozen=True, eq=False)
class Fields:
    """Checked host arrays, which are never written to."""

    n_rows: int
    n_features: int
    label: np.ndarray | None = None  # (n_rows, targets), float32 or float64
    weight: np.ndarray | None = None  # (n_rows,) float64
    base_margin: np.ndarray | None = None  # (n_rows, outputs), float32 or float64
    feature_weights: np.ndarray | None = None  # (n_features,) float64
    label_lower_bound: np.ndarray | None = None  # (n_rows,)
    label_upper_bound: np.ndarray | None = None
    query: np.ndarray | None = None  # (n_rows,): each row's query group, numbered from 0
    query_weight: np.ndarray | None = None  # as given for each group; `weight` repeats it

    def updated(self, *, copy: bool = True, **given: Any) -> Self:
        """With the fields in `given` replaced: None changes nothing, an empty array clears."""
        given = {name: data for name, data in given.items() if data is not None}
        if "group" in given and "qid" in given:
            raise XGBoostError("Both group and qid say which rows form a query. Pass only one.")
        result = self
        # Groups come first, since they decide how many weights there may be.
        if "group" in given:
            result = result._with_query(_query_from_sizes(given.pop("group"), self.n_rows))
        if "qid" in given:
            result = result._with_query(_query_from_ids(given.pop("qid"), self.n_rows))
        for name, data in given.items():
            values = read_numbers(data, name, copy=copy)
            result = replace(result, **result._checked(name, values))
        result._check_bounds()
        return result

    def take(self, rows: np.ndarray) -> Self:
        held = {name: getattr(self, name) for name in _PER_ROW}
        taken = {name: values[rows] for name, values in held.items() if values is not None}
        if self.query is not None:
            kept, taken["query"] = np.unique(taken["query"], return_inverse=True)
            if self.query_weight is not None:
                taken["query_weight"] = self.query_weight[kept]
        return replace(self, n_rows=len(rows), **taken)

    def group_sizes(self) -> np.ndarray:
        return np.zeros(0, np.intp) if self.query is None else np.bincount(self.query)

    def as_given(self) -> dict[str, np.ndarray]:
        """The arguments of `updated` that give these fields again."""
        held = {each.name: getattr(self, each.name) for each in fields(self)}
        held["qid"] = held.pop("query")
        if (query_weight := held.pop("query_weight")) is not None:
            held["weight"] = query_weight
        return {name: values for name, values in held.items() if isinstance(values, np.ndarray)}

    def _with_query(self, query: np.ndarray | None) -> Self:
        if self.query_weight is None:
            return replace(self, query=query)
        if query is None or query.max() + 1 != len(self.query_weight):
            raise XGBoostError(
                f"The weights are for {len(self.query_weight)} query groups. Clear them with "
                "set_weight([]) before changing the number of groups."
            )
        return replace(self, query=query, weight=self.query_weight[query])

    def _checked(self, name: str, values: np.ndarray) -> dict[str, Any]:
        if name == "weight":
            return self._checked_weight(values)
        if not values.size and self.n_rows:
            return {name: None}
        if name == "feature_weights":
            weights = _as_vector(values, name, self.n_features, "columns")
            _check_weights(weights, name, "column")
            return {name: weights.astype(np.float64, copy=False)}
        if name in ("label_lower_bound", "label_upper_bound"):
            bounds = _as_vector(values, name, self.n_rows, "rows")
            _refuse(np.isnan(bounds), bounds, name, "Use 0 or inf for an open end.")
            return {name: bounds}
        is_flat = values.shape[1] == 1 and self.n_rows and not len(values) % self.n_rows
        if name == "base_margin" and is_flat:
            values = values.reshape(self.n_rows, -1)
        _check_length(values, name, self.n_rows, "rows")
        check_finite(values, name)
        return {name: values}

    def _checked_weight(self, values: np.ndarray) -> dict[str, Any]:
        if not values.size:
            return {"weight": None, "query_weight": None}
        if self.query is not None and len(values) != self.n_rows:
            weight = _as_vector(values, "weight", len(self.group_sizes()), "query groups")
            _check_weights(weight, "weight", "group")
            weight = weight.astype(np.float64, copy=False)
            return {"weight": weight[self.query], "query_weight": weight}
        weight = _as_vector(values, "weight", self.n_rows, "rows")
        _check_weights(weight, "weight", "row")
        return {"weight": weight.astype(np.float64, copy=False), "query_weight": None}

    def _check_bounds(self) -> None:
        lower, upper = self.label_lower_bound, self.label_upper_bound
        if lower is not None and upper is not None:
            _refuse(lower > upper, lower, "label_lower_bound", "It is above label_upper_bound.")


def to_base_margin(data: Any, n_rows: int) -> np.ndarray | None:
    """A base margin that comes without a DMatrix, as a host array (n_rows, outputs)."""
    return Fields(n_rows, 0).updated(copy=False, base_margin=data).base_margin


def row_positions(rindex: Any, n_rows: int) -> np.ndarray:
    rows = arrays.to_host(rindex)
    if rows.dtype == np.bool_ and rows.shape == (n_rows,):
        return np.flatnonzero(rows)
    if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
        raise XGBoostError("rindex must be a 1-D array of row numbers, or a boolean for each row.")
    outside = rows[(rows < 0) | (rows >= n_rows)]
    if outside.size:
        raise XGBoostError(f"rindex holds {outside[0]}, but the rows are 0 to {n_rows - 1}.")
    return rows.astype(np.intp)


def read_numbers(data: Any, name: str, *, copy: bool = False) -> np.ndarray:
    """Any container, host or device, as a 2-D host array of float32 or float64."""
    source = _open(data, name, copy)
    if source.matrix is not None:
        values: np.ndarray = arrays.to_host(source.matrix)
        return values.copy() if copy and source.borrowed and values is source.matrix else values
    remedy = "XGBClassifier takes class labels of any kind." if name == "label" else ""
    columns = [as_floats(to_numbers(each, name, remedy)) for each in source.columns.values()]
    return np.stack(columns, axis=1) if columns else np.zeros(source.shape)


def _open(data: Any, name: str, copy: bool, by_column: bool = False) -> Source:
    try:
        return open_source(data, copy=copy, by_column=by_column, vector=True)
    except XGBoostError as error:
        raise XGBoostError(f"Cannot read {name}. {error}") from None


def check_finite(values: np.ndarray, name: str) -> None:
    # One pass and no temporary; a sum that merely overflows finds no culprit.
    with np.errstate(over="ignore", invalid="ignore"):
        suspect = not np.isfinite(values.sum())
    if suspect:
        remedy = "It must be finite: leave out rows where it is missing (NaN) or infinite."
        _refuse(~np.isfinite(values), values, name, remedy)


def _check_weights(weights: np.ndarray, name: str, unit: str) -> None:
    if not (weights.min() >= 0 and weights.max() < np.inf):
        wrong = ~((weights >= 0) & (weights < np.inf))
        _refuse(wrong, weights, name, "Weights must be finite and not negative.", unit)


def _refuse(
    wrong: np.ndarray, values: np.ndarray, name: str, remedy: str, unit: str = "row"
) -> None:
    if wrong.any():
        place = np.unravel_index(wrong.argmax(), wrong.shape)
        raise XGBoostError(f"{name} holds {values[place]:g} at {unit} {place[0]}. {remedy}")


def _check_length(values: np.ndarray, name: str, length: int, unit: str) -> None:
    if len(values) != length:
        raise XGBoostError(f"{name} has length {len(values)}, but the data has {length} {unit}.")


def _as_vector(values: np.ndarray, name: str, length: int, unit: str) -> np.ndarray:
    if values.shape[1] != 1:
        raise XGBoostError(f"{name} must be 1-D, but it has shape {values.shape}.")
    _check_length(values, name, length, unit)
    return values[:, 0]


def _query_from_sizes(group: Any, n_rows: int) -> np.ndarray | None:
    sizes = read_numbers(group, "group").ravel()
    if not sizes.size:
        return None
    wrong = ~((sizes >= 1) & (sizes == np.floor(sizes)))
    _refuse(wrong, sizes, "group", "A group's size is a whole number, at least 1.", "position")
    if (total := sizes.sum(dtype=np.float64)) != n_rows:
        raise XGBoostError(
            f"The sizes in group add up to {total:.0f}, but there are {n_rows} rows."
        )
    return np.repeat(np.arange(len(sizes)), sizes.astype(np.intp))


def _query_from_ids(qid: Any, n_rows: int) -> np.ndarray | None:
    """Ids may be of any kind and in any order; groups are numbered in the order of their ids."""
    # As a named column, 64-bit ids are never rounded to floats.
    is_vector = isinstance(qid, np.ndarray) and qid.ndim == 1
    source = _open({"qid": qid} if is_vector or isinstance(qid, list) else qid, "qid", False, True)
    if not source.shape[0]:
        return None
    if source.shape != (n_rows, 1):
        raise XGBoostError(f"qid has shape {source.shape}, but the data has {n_rows} rows.")
    column = as_levels(source.column(0))
    levels = column.present()
    ids = [canonical(column.values[level]) for level in levels]
    number_of = {each: number for number, each in enumerate(in_order(ids))}
    query = column.spread(levels, [number_of.get(each, np.nan) for each in ids], np.float64)
    _refuse(np.isnan(query), query, "qid", "Every row needs a query id.")
    return query.astype(np.intp)
