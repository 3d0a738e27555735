"""Universal Binary JSON, with NumPy arrays as its typed arrays."""

import struct
from functools import lru_cache
from typing import Any

import numpy as np

from gpuboost.model.codec.fields import BrokenModelError

MAX_NESTING = 32  # a model nests 7 deep

_FORMATS = {"i": "b", "U": "B", "I": "h", "l": "i", "L": "q", "d": "f", "D": "d"}
_SCALARS = {ord(marker): struct.Struct(f">{code}") for marker, code in _FORMATS.items()}
_DTYPES = {ord(marker): np.dtype(f">{code}") for marker, code in _FORMATS.items()}
_TYPED_HEADS = {d.newbyteorder("="): (b"[$%c#L" % marker, d) for marker, d in _DTYPES.items()}
_LENGTHS = {marker: _SCALARS[marker] for marker in b"iUIlL"}
_CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}
_OBJECT, _END_OBJECT, _ARRAY, _END_ARRAY, _TYPE, _COUNT, _STRING = b"{}[]$#S"
_int64 = _SCALARS[ord("L")].pack


def looks_like(raw: bytes) -> bool:
    """An object that opens with a key's length or a count, as JSON text cannot."""
    return len(raw) > 1 and raw[0] == _OBJECT and (raw[1] in _LENGTHS or raw[1] == _COUNT)


def dumps(document: dict[str, Any]) -> bytes:
    """Encode as XGBoost requires: every length is an int64, and lists are counted."""
    pieces: list[bytes] = []
    _write(document, pieces)
    return b"".join(pieces)


@lru_cache(maxsize=128)
def _text(text: str) -> bytes:
    encoded = text.encode()
    return b"L" + _int64(len(encoded)) + encoded


def _write(value: Any, pieces: list[bytes]) -> None:
    if isinstance(value, np.ndarray):
        head, big_endian = _TYPED_HEADS[value.dtype]
        pieces += head, _int64(len(value)), value.astype(big_endian).tobytes()
    elif isinstance(value, str):
        pieces += b"S", _text(value)
    elif isinstance(value, dict):
        pieces.append(b"{")
        for key, item in value.items():
            pieces.append(_text(key))
            _write(item, pieces)
        pieces.append(b"}")
    elif isinstance(value, list):
        pieces += b"[#L", _int64(len(value))
        for item in value:
            _write(item, pieces)
    else:
        pieces += b"L", _int64(value)


def loads(raw: bytes) -> Any:
    """Decode; typed arrays are big-endian views of `raw`."""
    try:
        value, end = _read(raw, 0, 0)
    except (IndexError, struct.error):
        raise BrokenModelError("its UBJSON is cut short") from None
    except UnicodeDecodeError:
        raise BrokenModelError("its UBJSON holds text that is not UTF-8") from None
    if end != len(raw):
        raise BrokenModelError(f"its UBJSON ends at byte {end:,}, before the file does")
    return value


def _read_length(raw: bytes, at: int, item_size: int = 1) -> tuple[int, int]:
    """A count of items that the rest of the file has room for, and where they start."""
    scalar = _LENGTHS.get(raw[at])
    if scalar is None:
        raise BrokenModelError(f"its UBJSON lacks a length at byte {at:,}")
    (length,) = scalar.unpack_from(raw, at + 1)
    start = at + 1 + scalar.size
    if not 0 <= length * item_size <= len(raw) - start:
        raise BrokenModelError(f"its UBJSON is cut short, or has a false length at byte {at:,}")
    return length, start


def _read(raw: bytes, at: int, depth: int) -> tuple[Any, int]:
    """The value whose marker is at `at`, and where the next one starts."""
    marker = raw[at]
    at += 1
    if marker == _ARRAY and raw[at] == _TYPE:
        dtype = _DTYPES.get(raw[at + 1])
        if dtype is None or raw[at + 2] != _COUNT:
            raise BrokenModelError(f"its UBJSON has an array of no known type at byte {at:,}")
        length, at = _read_length(raw, at + 3, dtype.itemsize)
        return np.frombuffer(raw, dtype, length, at), at + length * dtype.itemsize
    if marker == _STRING:
        length, at = _read_length(raw, at)
        return raw[at : at + length].decode(), at + length
    if marker in _SCALARS:
        scalar = _SCALARS[marker]
        return scalar.unpack_from(raw, at)[0], at + scalar.size
    if marker in _CONSTANTS:
        return _CONSTANTS[marker], at
    if marker not in (_OBJECT, _ARRAY):
        raise BrokenModelError(f"its UBJSON has an unknown marker at byte {at - 1:,}")
    if depth == MAX_NESTING:
        raise BrokenModelError(f"it nests more than {MAX_NESTING} deep")
    counted, at = _read_length(raw, at + 1) if raw[at] == _COUNT else (None, at)
    return (_read_object if marker == _OBJECT else _read_list)(raw, at, counted, depth + 1)


def _read_object(raw: bytes, at: int, length: int | None, depth: int) -> tuple[Any, int]:
    members: dict[str, Any] = {}
    while raw[at] != _END_OBJECT if length is None else len(members) < length:
        size, at = _read_length(raw, at)
        key = raw[at : at + size].decode()
        members[key], at = _read(raw, at + size, depth)
    return members, at + (length is None)


def _read_list(raw: bytes, at: int, length: int | None, depth: int) -> tuple[Any, int]:
    values: list[Any] = []
    while raw[at] != _END_ARRAY if length is None else len(values) < length:
        value, at = _read(raw, at, depth)
        values.append(value)
    return values, at + (length is None)
