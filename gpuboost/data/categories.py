"""Category codes: learnt from the values present in training, and matched to them afterwards.

Categories known by value are an ascending int64 array, or else an object array of text.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from gpuboost.backends import arrays
from gpuboost.data.columns import (
    Column,
    Levels,
    Numbers,
    Value,
    canonical,
    parse_number,
    to_numbers,
)
from gpuboost.data.schema import Schema
from gpuboost.errors import XGBoostError

MAX_CATEGORIES = 65_535


def as_levels(column: Column) -> Levels:
    if isinstance(column, Levels):
        return column
    distinct, indices = np.unique(arrays.to_host(column.values), return_inverse=True)
    if distinct.size and np.isnan(distinct[-1]):
        indices[indices == distinct.size - 1] = -1
    return Levels(indices, distinct.tolist())


def in_order(values: Iterable[Value]) -> list[Any]:
    """The distinct values that are not missing: numbers ascending, then text by code point."""
    return sorted(set(values) - {None}, key=lambda value: (isinstance(value, str), value))


def learn_categories(
    column: Levels, missing: float, title: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Each row's code, the categories in code order, and the user's own code for each."""
    levels = column.present()
    if len(levels) > MAX_CATEGORIES:
        raise XGBoostError(
            f"{title} has {len(levels):,} distinct values, and a categorical column may have at "
            f"most {MAX_CATEGORIES:,}. Drop it if it is an identifier, convert it if it holds "
            "numbers, or merge its rare values."
        )
    found = ((level, canonical(column.values[level])) for level in levels)
    value_of = {level: value for level, value in found if value is not None and value != missing}
    ordered = in_order(value_of.values())
    if ordered and all(isinstance(value, int) and abs(value) < 2**63 for value in ordered):
        categories = np.array(ordered, np.int64)
    else:
        categories = np.array(list(dict.fromkeys(map(str, ordered))), object)
    code_of = {str(value): code for code, value in enumerate(categories.tolist())}
    codes = [code_of[str(value)] for value in value_of.values()]
    declared = None
    if column.declared is not None:
        declared = np.empty(len(categories), np.int64)
        declared[codes] = column.declared[list(value_of)]
    return column.spread(list(value_of), codes, np.float32), categories, declared


def learn_codes(values: Any, title: str) -> np.ndarray:
    """The bare codes that a column holds, ascending."""
    xp = arrays.namespace(values)
    absent = xp.isnan(values)
    valid = absent | ((values >= 0) & (values < MAX_CATEGORIES) & (values == xp.floor(values)))
    if not valid.all():
        row = int(xp.argmin(valid))
        raise XGBoostError(
            f"{title} is marked categorical and holds {float(values[row]):g} at row {row}, but the "
            f"codes in an array are whole numbers from 0 to {MAX_CATEGORIES - 1:,}. Pass missing= "
            "if that value marks a missing cell, or a data frame to use any values as categories."
        )
    seen = xp.zeros(MAX_CATEGORIES + 1, np.bool_)
    seen[xp.where(absent, MAX_CATEGORIES, values).astype(np.int32)] = True
    return np.flatnonzero(arrays.to_host(seen)[:-1]).astype(np.int32)


@dataclass(frozen=True)
class _Lookup:
    """A feature's codes by value. A number and the text that spells it are the same value."""

    code_of: dict[Any, int]
    has_text: bool
    numbers: np.ndarray  # ascending
    number_codes: np.ndarray


_lookups: WeakKeyDictionary[Schema, dict[int, _Lookup]] = WeakKeyDictionary()


def _lookup(schema: Schema, feature: int) -> _Lookup:
    """Kept with the schema, since building it would dwarf the prediction of one row."""
    known = _lookups.setdefault(schema, {})
    if feature not in known:
        known[feature] = _build_lookup(schema, feature)
    return known[feature]


def _build_lookup(schema: Schema, feature: int) -> _Lookup:
    if feature in schema.categories:
        code_of = {value: code for code, value in enumerate(schema.categories[feature].tolist())}
    else:
        code_of = {code: code for code in schema.codes[feature].tolist()}
    texts = [value for value in code_of if isinstance(value, str)]
    # Where both "7" and "007" are categories, the number 7 is the first.
    for text in sorted(texts, key=len):
        if (number := canonical(parse_number(text))) is not None:
            code_of.setdefault(number, code_of[text])
    numbers = sorted(value for value in code_of if not isinstance(value, str))
    whole = all(isinstance(number, int) and abs(number) < 2**63 for number in numbers)
    return _Lookup(
        code_of,
        bool(texts),
        np.array(numbers, np.int64 if whole else np.float64),
        np.array([code_of[number] for number in numbers], np.float32),
    )


def match(column: Column, schema: Schema, feature: int, missing: float, title: str) -> Any:
    """The codes that `schema` gives a column's values; NaN for those that it has not seen."""
    if feature not in schema.categories and feature not in schema.codes:
        return _codes_as_they_are(column, title)
    lookup = _lookup(schema, feature)
    if isinstance(column, Numbers):
        return _match_numbers(column.values, lookup, title)
    levels = column.present()
    values = [canonical(column.values[level]) for level in levels]
    has_text = any(isinstance(value, str) for value in values)
    if has_text and lookup.code_of and not lookup.has_text:
        numbers = to_numbers(column, title, "Its categories in training were numbers.")
        return _match_numbers(numbers, lookup, title)
    if not has_text and any(value not in (None, missing) for value in values):
        _check_takes_numbers(lookup, title)
    codes = [np.nan if value == missing else lookup.code_of.get(value, np.nan) for value in values]
    return column.spread(levels, codes, np.float32)


def _match_numbers(values: Any, lookup: _Lookup, title: str) -> Any:
    xp = arrays.namespace(values)
    if not lookup.numbers.size:
        if not xp.isnan(values).all():
            _check_takes_numbers(lookup, title)
        return xp.full(len(values), np.nan, np.float32)
    dtype = np.result_type(lookup.numbers.dtype, values.dtype)
    known, wanted = xp.asarray(lookup.numbers.astype(dtype, copy=False)), values.astype(dtype)
    place = xp.minimum(xp.searchsorted(known, wanted), len(known) - 1)
    return xp.where(known[place] == wanted, xp.asarray(lookup.number_codes)[place], np.nan)


def _check_takes_numbers(lookup: _Lookup, title: str) -> None:
    if lookup.has_text and not lookup.numbers.size:
        raise XGBoostError(
            f"{title} holds numbers, but its categories in training were text, such as "
            f"{next(iter(lookup.code_of))!r}. Pass the values themselves, not their codes."
        )


def _codes_as_they_are(column: Column, title: str) -> Any:
    """For XGBoost files that mark a column categorical and do not list its categories."""
    if isinstance(column, Levels) and column.declared is not None:
        return column.spread(list(range(len(column.values))), column.declared.tolist(), np.float32)
    return to_numbers(
        column,
        title,
        "The model's file does not list its categories, so pass their codes, or a category "
        "column that declares them in the order of training.",
    )


@dataclass(frozen=True)
class Categories:
    """The categories of a matrix or model. Given as `feature_types`, they recode new data."""

    schema: Schema

    def empty(self) -> bool:
        return not self.schema.categories

    def to_arrow(self) -> list[tuple[str, Any]]:
        """Each feature's name, with its categories in code order or None."""
        import pyarrow as pa

        known = self.schema.categories
        names = self.schema.names or [str(feature) for feature in range(self.schema.n_features)]
        return [(name, pa.array(known[i]) if i in known else None) for i, name in enumerate(names)]
