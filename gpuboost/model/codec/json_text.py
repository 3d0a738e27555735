"""JSON as XGBoost reads and writes it."""

import json
import re
from typing import Any

import orjson

from gpuboost.model.codec.fields import BrokenModelError

# XGBoost's parser stops at \b and \f. Matching \\ too keeps the scan in step with the escapes.
_ESCAPES = {rb"\b": rb"\u0008", rb"\f": rb"\u000c", rb"\\": rb"\\"}


def dumps(document: dict[str, Any]) -> bytes:
    """Encode, with each float32 in its shortest spelling."""
    raw = orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)
    return re.sub(rb"\\[bf\\]", lambda escape: _ESCAPES[escape[0]], raw)


def loads(raw: bytes) -> Any:
    try:
        return orjson.loads(raw)
    except orjson.JSONDecodeError:
        # XGBoost also writes NaN and Infinity, which only the slower parser takes.
        return loads_with_nan(raw)


def loads_with_nan(raw: bytes | str) -> Any:
    try:
        return json.loads(raw, strict=False)
    except RecursionError:
        raise BrokenModelError("its JSON nests too deeply") from None
    except ValueError as error:
        raise BrokenModelError(f"its JSON is cut short or malformed ({error})") from None
