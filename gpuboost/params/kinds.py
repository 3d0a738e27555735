"""The kinds of value that a parameter takes. Each also reads its value from text."""

import ast
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuboost.formulas.loss import Loss


@dataclass(frozen=True)
class Kind:
    """`convert` returns a value's one spelling, or raises ValueError or TypeError."""

    allowed: str
    convert: Callable[[Any], Any]


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError


def _literal(value: Any) -> Any:
    """Read text such as ``"(1,0,-1)"``; pass anything else through."""
    if not isinstance(value, str):
        return value
    try:
        return ast.literal_eval(value.strip())
    except (SyntaxError, MemoryError, RecursionError) as error:
        raise ValueError from error


def _finite(value: Any) -> float:
    _require(not isinstance(value, bool | np.bool_) and np.ndim(value) == 0)
    _require(math.isfinite(float(value)))
    return float(value) + 0.0  # one spelling of zero


def _whole(value: Any) -> int:
    value = _literal(value)
    _require(_finite(value).is_integer())
    return int(value)


def _items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def number(low: float, high: float = math.inf, ends: str = "[]") -> Kind:
    """A finite number in an interval whose `ends` are written as in mathematics."""

    def convert(value: Any) -> float:
        result = _finite(value)
        _require(result >= low if ends[0] == "[" else result > low)
        _require(result <= high if ends[1] == "]" else result < high)
        return result

    if high == math.inf:
        return Kind(f"a number {'≥' if ends[0] == '[' else '>'} {low:g}", convert)
    return Kind(f"a number in {ends[0]}{low:g}, {high:g}{ends[1]}", convert)


def integer(low: int, high: int = 2**31 - 1) -> Kind:
    def convert(value: Any) -> int:
        result = _whole(value)
        _require(low <= result <= high)
        return result

    return Kind(f"an integer from {low:,} to {high:,}", convert)


def choice(*options: str) -> Kind:
    def convert(value: Any) -> str:
        _require(isinstance(value, str) and value in options)
        return str(value)

    return Kind("one of " + ", ".join(options), convert)


def _flag(value: Any) -> bool:
    text = str(value).lower()
    _require(text in ("0", "1", "false", "true"))
    return text in ("1", "true")


def _name(value: Any) -> str:
    _require(isinstance(value, str))
    return str(value)


def _loss(value: Any) -> Any:
    _require(isinstance(value, Loss))
    return value


def _names(value: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_name(item) for item in _items(value)))


def _numbers(value: Any) -> tuple[float, ...]:
    result = tuple(_finite(item) for item in _items(_literal(value)))
    _require(len(result) > 0)
    return result


def _levels(value: Any) -> tuple[float, ...]:
    levels = _numbers(value)
    _require(all(0 <= level <= 1 for level in levels))
    return levels


# XGBoost's names for the steps that grow trees, with the tree method of each.
GROWERS = {
    "grow_quantile_histmaker": "hist",
    "grow_gpu_hist": "hist",
    "grow_histmaker": "approx",
    "grow_gpu_approx": "approx",
    "grow_colmaker": "exact",
}
_UPDATER = choice("refresh", "prune", *GROWERS)


def _updaters(value: Any) -> tuple[str, ...]:
    names = value.split(",") if isinstance(value, str) else value
    return tuple(_UPDATER.convert(_name(name).strip()) for name in names)


def _device(value: Any) -> str:
    match = re.fullmatch(r"(auto|cpu|reference)|(?:cuda|gpu)(:[0-9]{1,4})?", _name(value))
    if match is None:
        raise ValueError
    return match[1] or "cuda" + (match[2] or "")


def _seed(value: Any) -> int:
    result = _whole(value)
    _require(-(2**63) <= result < 2**63)
    return result


def _direction(value: Any) -> int:
    return integer(-1, 1).convert(value)


def _monotone(value: Any) -> tuple[int, ...] | dict[str, int] | None:
    value = _literal(value)
    if isinstance(value, Mapping):
        return {str(name): _direction(value[name]) for name in sorted(value, key=str)} or None
    return tuple(_direction(item) for item in _items(value)) or None


def _feature(value: Any) -> int | str:
    return str(value) if isinstance(value, str) else integer(0).convert(value)


def _interactions(value: Any) -> tuple[tuple[int | str, ...], ...] | None:
    groups = list(_literal(value or "[]") if isinstance(value, str) else value)
    _require(not any(isinstance(group, str) for group in groups))
    return tuple(tuple(_feature(item) for item in group) for group in groups) or None


FLAG = Kind("true or false", _flag)
NAME = Kind("a name", _name)
LOSS = Kind("a function decorated with `gpuboost.loss`", _loss)
NAMES = Kind("a name or a list of names", _names)
NUMBERS = Kind("a number, or one for each output", _numbers)
LEVELS = Kind("a number in [0, 1], or a list of them", _levels)
UPDATERS = Kind(f"names separated by commas, each {_UPDATER.allowed}", _updaters)
DEVICE = Kind("one of auto, cpu, cuda, cuda:N, reference", _device)
SEED = Kind("a 64-bit integer", _seed)
THREADS = Kind(
    "an integer up to 65,536", lambda value: max(integer(-65_536, 65_536).convert(value), 0)
)
MONOTONE = Kind("-1, 0 or 1 for each feature, in order or in a dict by name", _monotone)
INTERACTIONS = Kind("a list of lists of feature indices or names", _interactions)
