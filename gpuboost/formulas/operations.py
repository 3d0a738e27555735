"""The NumPy functions that a user's loss may call, each with its value and its derivative.

Truth is 1.0 or 0.0, so a comparison can be multiplied like any number. `f` applies an
operation by name, and also accepts plain numbers.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuboost.formulas import elementary
from gpuboost.formulas.tracer import COMPARISONS

_MOST_REPEATED_POWER = 64


@dataclass(frozen=True)
class Primitive:
    value: Callable[..., Any]
    # Of (f, the result, the operands, the operands' derivatives).
    slope: Callable[..., Any] = lambda *_: 0.0


def _truth(condition: Callable[..., Any]) -> Primitive:
    return Primitive(lambda *operands: np.where(condition(*operands), 1.0, 0.0))


def _chained(value: Callable[..., Any], outer: Callable[..., Any]) -> Primitive:
    return Primitive(value, lambda f, y, x, dx: f("multiply", outer(f, y, x), dx))


PRIMITIVES = {
    "add": Primitive(np.add, lambda f, y, a, b, da, db: da + db),
    "subtract": Primitive(np.subtract, lambda f, y, a, b, da, db: da - db),
    "multiply": Primitive(np.multiply, lambda f, y, a, b, da, db: f("multiply", da, b) + a * db),
    "divide": Primitive(np.divide, lambda f, y, a, b, da, db: f("divide", da - y * db, b)),
    "negative": Primitive(np.negative, lambda f, y, x, dx: -dx),
    "absolute": _chained(np.abs, lambda f, y, x: np.sign(x)),
    "sqrt": _chained(np.sqrt, lambda f, y, x: 0.5 / y),
    "exp": _chained(elementary.exp, lambda f, y, x: y),
    "expm1": _chained(elementary.expm1, lambda f, y, x: np.exp(x)),
    "log": Primitive(elementary.log, lambda f, y, x, dx: dx / x),
    "log1p": Primitive(elementary.log1p, lambda f, y, x, dx: dx / (1.0 + x)),
    "tanh": _chained(elementary.tanh, lambda f, y, x: 1.0 - y * y),
    "sigmoid": _chained(elementary.sigmoid, lambda f, y, x: y * (1.0 - y)),
    "softplus": _chained(elementary.softplus, lambda f, y, x: f("sigmoid", x)),
    "floor": Primitive(np.floor),
    "where": Primitive(
        lambda condition, a, b: np.where(condition != 0.0, a, b),
        lambda f, y, condition, a, b, _, da, db: f("where", condition, da, db),
    ),
    **{name: _truth(getattr(np, name)) for name in COMPARISONS},
    "logical_and": _truth(lambda a, b: (a != 0.0) & (b != 0.0)),
    "logical_or": _truth(lambda a, b: (a != 0.0) | (b != 0.0)),
    "logical_not": _truth(lambda x: x == 0.0),
}


def _power(f: Any, base: Any, exponent: Any) -> Any:
    """Whole and half powers are products, which also take a base that is zero or negative."""
    is_number = isinstance(exponent, int | float | np.number)
    if not is_number or exponent % 0.5 or abs(exponent) > _MOST_REPEATED_POWER:
        return f("where", f("equal", base, 0.0), 0.0, f("exp", exponent * f("log", base)))
    if exponent < 0:
        return 1.0 / _power(f, base, -exponent)
    if exponent < 1:
        return f("sqrt", base) if exponent else 1.0
    if exponent % 1:
        whole = _power(f, base, exponent - 0.5) * f("sqrt", base)
        return f("where", f("equal", base, 0.0), 0.0, whole)
    half = _power(f, base, exponent // 2)
    return half * half * base if exponent % 2 else half * half


def _log_add_exp(f: Any, a: Any, b: Any) -> Any:
    """From the constant, if there is one, so that a logistic loss has the built-in's slope."""
    base, other = (b, a) if isinstance(b, int | float) else (a, b)
    return base + f("softplus", other - base)


def _clip(f: Any, x: Any, low: Any, high: Any) -> Any:
    x = x if low is None else f("maximum", x, low)
    return x if high is None else f("minimum", x, high)


def _alias(name: str) -> Callable[..., Any]:
    return lambda f, *operands: f(name, *operands)


COMPOSITES: dict[str, Callable[..., Any]] = {
    "power": _power,
    "float_power": _power,
    "square": lambda f, x: x * x,
    "reciprocal": lambda f, x: 1.0 / x,
    "positive": lambda f, x: x,
    "fabs": _alias("absolute"),
    "sign": lambda f, x: (x > 0.0) - (x < 0.0),
    "ceil": lambda f, x: -np.floor(-x),
    "maximum": lambda f, a, b: f("where", b > a, b, a),
    "minimum": lambda f, a, b: f("where", b < a, b, a),
    "fmax": _alias("maximum"),
    "fmin": _alias("minimum"),
    "clip": _clip,
    "hypot": lambda f, a, b: np.sqrt(a * a + b * b),
    "exp2": lambda f, x: np.exp(x * math.log(2)),
    "log2": lambda f, x: np.log(x) / math.log(2),
    "log10": lambda f, x: np.log(x) / math.log(10),
    "logaddexp": _log_add_exp,
    "expit": _alias("sigmoid"),
    "sinh": lambda f, x: (np.expm1(x) - np.expm1(-x)) / 2.0,
    "cosh": lambda f, x: (np.exp(x) + np.exp(-x)) / 2.0,
    "bitwise_and": _alias("logical_and"),
    "bitwise_or": _alias("logical_or"),
    "invert": _alias("logical_not"),
}
