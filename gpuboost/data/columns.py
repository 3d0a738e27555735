"""One column of a user's table, as numbers or as levels, whatever held it."""

import datetime as dt
import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from gpuboost.errors import XGBoostError

# A cell in one spelling: a whole number is an int, and None is missing.
Value = str | int | float | None

_EPOCH = dt.datetime(1970, 1, 1)
_SECOND = np.timedelta64(1, "s")
_FLOAT32_WHOLE = 2**24
_PLAIN_NUMBERS = (int, float, Decimal, np.integer, np.floating, np.bool_, type(None))


class CellTypeError(XGBoostError, TypeError):
    """A cell holds an object that is neither a number nor a category."""


@dataclass(frozen=True)
class Numbers:
    """Booleans, integers or floats, with NaN for missing; `kind` is a `Schema.types` entry."""

    values: Any
    kind: str = "float"


@dataclass(frozen=True)
class Levels:
    """Row i holds ``values[indices[i]]``, or is missing where the index is -1."""

    indices: np.ndarray
    values: list[Any]
    # The code that the user's own category type gives each value, where there is such a type.
    declared: np.ndarray | None = None
    is_category_type: bool = False  # true also of types whose codes mean nothing, as in Polars

    def present(self) -> list[int]:
        seen = np.zeros(len(self.values) + 1, np.bool_)
        seen[self.indices] = True
        return np.flatnonzero(seen[:-1]).tolist()

    def spread(self, levels: list[int], results: Sequence[float], dtype: Any) -> np.ndarray:
        """Give each row the result of its level, or NaN where that is not among `levels`."""
        table = np.full(len(self.values) + 1, np.nan, dtype)
        table[levels] = results
        return table[self.indices]


Column = Numbers | Levels


def kind_of(dtype: np.dtype) -> str:
    return {"b": "i", "i": "int", "u": "int"}.get(dtype.kind, "float")


def fits_float32(values: Any) -> bool:
    """Whether float32 is sure to hold an array of booleans, integers or floats exactly."""
    if values.dtype.kind in "iu" and values.dtype.itemsize > 2 and values.size:
        return max(-int(values.min()), int(values.max())) <= _FLOAT32_WHOLE
    return values.dtype.kind != "f" or values.dtype.itemsize <= 4


def as_floats(array: Any) -> Any:
    """The same numbers as aligned float32 or float64: `array` itself if it is that already."""
    if array.dtype in (np.float32, np.float64):
        return array.copy() if isinstance(array, np.ndarray) and not array.flags.aligned else array
    with np.errstate(over="ignore"):
        return array.astype(np.float32 if fits_float32(array) else np.float64)


def from_array(array: np.ndarray, title: str) -> Column:
    """Read a 1-D NumPy array of any type; `title` is how errors name it."""
    if isinstance(array, np.ma.MaskedArray):
        return _from_masked(array, title)
    kind = array.dtype.kind
    if kind in "biuf":
        return Numbers(array, kind_of(array.dtype))
    if kind in "Mm":
        return Numbers(_seconds(array))
    if kind == "c":
        raise XGBoostError(f"Complex data not supported. {title} must hold real numbers.")
    return _from_objects(array.astype(object, copy=False), title)


def _from_masked(array: np.ma.MaskedArray, title: str) -> Column:
    present = ~np.ma.getmaskarray(array)
    if present.all():
        return from_array(array.data, title)
    if array.dtype.kind in "biuf":
        dtype = np.float32 if fits_float32(array.data[present]) else np.float64
        return Numbers(np.where(present, array.data.astype(dtype), np.nan), kind_of(array.dtype))
    null = np.array("NaT", array.dtype) if array.dtype.kind in "Mm" else np.array(None)
    return from_array(np.where(present, array.data, null), title)


def _seconds(times: np.ndarray) -> np.ndarray:
    """Durations in seconds, and instants in seconds since 1970, alike for every unit."""
    if np.datetime_data(times.dtype)[0] in ("Y", "M"):
        times = times.astype(f"{times.dtype.kind}8[s]")
    spans = times - np.datetime64(0, "s") if times.dtype.kind == "M" else times
    # Nanoseconds since 1970 do not fit a float64, so divide before converting.
    with np.errstate(invalid="ignore"):
        whole, rest = np.divmod(spans, _SECOND)
    return np.asarray(whole + rest / _SECOND)


def _from_objects(cells: np.ndarray, title: str) -> Column:
    items = cells.tolist()
    types = set(map(type, items))
    # NumPy counts a duration as an integer, of no stated unit.
    if np.timedelta64 not in types and all(issubclass(each, _PLAIN_NUMBERS) for each in types):
        return Numbers(cells.astype(np.float64))
    try:
        level_of = {item: level for level, item in enumerate(dict.fromkeys(items))}
    except TypeError:
        raise _cell_error(items, title) from None
    indices = np.fromiter(map(level_of.__getitem__, items), np.intp, len(items))
    if types <= {str}:
        return Levels(indices, list(level_of))
    if not all(map(_is_readable, level_of)):
        raise _cell_error(items, title)
    values = list(map(canonical, level_of))
    if not any(isinstance(value, str) for value in values):
        return Numbers(np.array(values, np.float64)[indices])
    renumbered = np.where([value is None for value in values], -1, np.arange(len(values)))
    return Levels(renumbered[indices], values)


def _is_readable(cell: Any) -> bool:
    return type(cell).__hash__ is not None and not isinstance(cell, complex | tuple)


def _cell_error(items: list[Any], title: str) -> CellTypeError:
    row = next(row for row, cell in enumerate(items) if not _is_readable(cell))
    return CellTypeError(
        f"{title} holds a {type(items[row]).__name__} at row {row}. Each cell of this argument "
        "must be a string, a real number, a date or missing."
    )


def canonical(cell: Any) -> Value:
    """The one spelling of a cell, so that 1, 1.0 and True are the same category."""
    if isinstance(cell, str):
        return str.__str__(cell)
    if cell is None or type(cell).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return None
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return canonical(_seconds(np.array([cell]))[0])
    if isinstance(cell, numbers.Integral | np.bool_):
        return int(cell)
    if isinstance(cell, numbers.Real | Decimal):
        number = float(cell)
        return None if math.isnan(number) else int(number) if number.is_integer() else number
    if isinstance(cell, dt.date | dt.time | dt.timedelta):
        whole, rest = divmod(_elapsed(cell), dt.timedelta(seconds=1))
        return canonical(whole + rest.microseconds / 1e6)
    return str(cell)


def _elapsed(moment: dt.date | dt.time | dt.timedelta) -> dt.timedelta:
    if isinstance(moment, dt.datetime):
        return moment.replace(tzinfo=None) - _EPOCH - (moment.utcoffset() or dt.timedelta())
    if isinstance(moment, dt.date):
        return moment - _EPOCH.date()
    if isinstance(moment, dt.time):
        return _elapsed(dt.datetime.combine(_EPOCH, moment))
    return moment


def parse_number(value: Value) -> int | float | None:
    """The number that a value is or spells, NaN if it is missing, or None if it is other text."""
    if not isinstance(value, str):
        return math.nan if value is None else value
    for parse in (int, float):
        try:
            return None if "_" in value else parse(value)
        except ValueError:
            continue
    return None


def to_numbers(column: Column, title: str, remedy: str) -> Any:
    """The column's numbers, with text read as the numbers that it spells."""
    if isinstance(column, Numbers):
        return column.values
    levels = column.present()
    parsed = [parse_number(canonical(column.values[level])) for level in levels]
    if None in parsed:
        refused = [level for level, number in zip(levels, parsed, strict=True) if number is None]
        row = int(np.argmax(np.isin(column.indices, refused)))
        value = column.values[column.indices[row]]
        raise XGBoostError(
            f"{title} holds {value!r} at row {row}, which is not a number. {remedy}".strip()
        )
    return column.spread(levels, [number for number in parsed if number is not None], np.float64)
