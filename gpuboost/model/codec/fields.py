"""Typed access to a parsed document that nobody vouches for."""

import array
import re
import reprlib
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from gpuboost.errors import XGBoostError

T = TypeVar("T")

_KINDS = {dict: "an object", list: "a list", str: "text", int: "an integer", bool: "true or false"}
_REQUIRED: Any = object()

# Going through float64 rounds this shortest float32 spelling, alone of all, to a neighbour.
_ROUNDS_TWICE = 7.038531e-26


class BrokenModelError(XGBoostError):
    """What is wrong inside a model file; the caller adds which file."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise BrokenModelError(problem)


def shown(value: object) -> str:
    """A value from the file, short and harmless enough for a message."""
    return reprlib.repr(value)


def field(parent: dict[str, Any], key: str, kind: type[T], default: T = _REQUIRED) -> T:
    value = parent.get(key, default)
    if value is _REQUIRED:
        raise BrokenModelError(f"{key!r} is absent")
    if not isinstance(value, kind):
        raise BrokenModelError(f"{key!r} is {shown(value)}, which is not {_KINDS[kind]}")
    return value


def items(parent: dict[str, Any], key: str, kind: type[T], default: Any = _REQUIRED) -> list[T]:
    values = field(parent, key, list, default)
    require(all(isinstance(v, kind) for v in values), f"an entry of {key!r} is not {_KINDS[kind]}")
    return values


def require_unicode(texts: Iterable[str], what: str) -> None:
    """JSON escapes can spell half a surrogate pair, which nothing can print or save."""
    require(not re.search("[\ud800-\udfff]", "".join(texts)), f"{what} is not Unicode text")


def count(parent: dict[str, Any], key: str, most: int, default: str = _REQUIRED) -> int:
    """A whole number that XGBoost writes as text."""
    text = field(parent, key, str, default)
    if not (text.isdecimal() and len(text) < 20 and int(text) <= most):
        raise BrokenModelError(f"{key!r} is {shown(text)}, not a whole number from 0 to {most:,}")
    return int(text)


def floats_in_text(text: str, key: str) -> np.ndarray:
    """The finite float32 values in text like ``5E-1`` or ``[1E-1,9E-1]``."""
    try:
        values = [float(part) for part in text.strip("[]() ").rstrip(",").split(",")]
    except ValueError:
        raise BrokenModelError(f"{key!r} is {shown(text)}, which is not a number") from None
    rounded = to_float32(np.array(values))
    require(np.isfinite(rounded).all(), f"{key!r} is {shown(text)}, which is not finite")
    return rounded


def to_float32(parsed: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        twice = np.abs(parsed) == _ROUNDS_TWICE
        return np.where(twice, np.nextafter(parsed, 0), parsed).astype(np.float32)


def joined(parts: Sequence[Any], key: str, dtype: type) -> tuple[np.ndarray, np.ndarray]:
    """Join arrays of numbers as int64, float32 or float64, and give each one's length."""
    integers = dtype is np.int64
    problem = f"{key!r} is absent or is not a list of {'integers' if integers else 'numbers'}"
    values: np.ndarray
    if parts and all(isinstance(part, np.ndarray) for part in parts):
        values = np.concatenate(parts)
        require(not integers or values.dtype.kind in "iu", problem)
    else:
        # Unlike NumPy, the array module refuses text, nesting and fractions.
        buffer: Any = array.array("q" if integers else "d")
        try:
            for part in parts:
                buffer.fromlist(part.tolist() if isinstance(part, np.ndarray) else part)
        except (TypeError, OverflowError):
            raise BrokenModelError(problem) from None
        values = np.asarray(buffer)
    if dtype is np.float32 and values.dtype == np.float64:
        values = to_float32(values)
    with np.errstate(invalid="ignore"):
        return values.astype(dtype, copy=False), np.array([len(p) for p in parts], np.int64)


def numbers(parent: dict[str, Any], key: str, dtype: type = np.int64) -> np.ndarray:
    return joined([parent.get(key)], key, dtype)[0]


def are_offsets(offsets: np.ndarray, total: int) -> bool:
    """Whether `offsets` rise from 0 to `total`."""
    if len(offsets) == 0:
        return False
    return bool(offsets[0] == 0 and offsets[-1] == total and (offsets[:-1] <= offsets[1:]).all())
