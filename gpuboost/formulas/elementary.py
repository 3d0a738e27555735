"""exp, log and comparisons from IEEE arithmetic, since maths libraries disagree in the last bit."""

from collections.abc import Sequence
from math import factorial
from typing import Any

import numpy as np

from gpuboost.formulas.tracer import F64, I64, Formula

# ln 2 in two parts; the first is short enough that its product with an exponent is exact.
_LN2_HIGH = 0.693145751953125
_LN2_LOW = 1.4286068203094173e-06
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
# Adding this rounds to a whole number, and leaves that number in the low bits.
_ROUNDER = 1.5 * 2.0**52
_ROUNDER_BITS = 0x4338000000000000


def larger(a: Any, b: Any) -> Any:
    """`a` unless `b` is greater, so a NaN in `a` survives."""
    return np.where(b > a, b, a)


def smaller(a: Any, b: Any) -> Any:
    return np.where(b < a, b, a)


def clamp(x: Any, low: Any, high: Any) -> Any:
    return smaller(larger(x, low), high)


def _polynomial(x: F64, coefficients: Sequence[float]) -> F64:
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


@Formula
def power_of_two(exponent: I64) -> F64:
    return ((exponent + 1023) << 52).view(np.float64)


@Formula
def exp(x: F64) -> F64:
    """Within 1e-14 of the true value, relatively; saturates beyond ±708."""
    x = clamp(x, -708.0, 708.0)
    rounded = x * 1.4426950408889634 + _ROUNDER
    exponent = rounded - _ROUNDER
    rest = x - exponent * _LN2_HIGH - exponent * _LN2_LOW
    series = _polynomial(rest, [1 / factorial(n) for n in range(12)])
    return series * power_of_two(rounded.view(np.int64) - _ROUNDER_BITS)


@Formula
def log(x: F64) -> F64:
    """Within 1e-14 of the true value, relatively, for normal numbers."""
    bits = x.view(np.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = (bits - (exponent << 52)).view(np.float64)  # between √½ and √2
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    series = ratio * _polynomial(ratio * ratio, [2 / (2 * n + 1) for n in range(9)])
    scale = (exponent + _ROUNDER_BITS).view(np.float64) - _ROUNDER
    result = scale * _LN2_HIGH + (series + scale * _LN2_LOW)
    special = np.where(x == 0.0, -np.inf, np.where(x > 0.0, x, np.nan))
    return np.where((x > 0.0) & (x < np.inf), result, special)


@Formula
def sigmoid(x: F64) -> F64:
    return 1.0 / (1.0 + exp(-x))


@Formula
def ordered_bits(x: F64) -> I64:
    """An integer that sorts as `x` does, with both zeros equal."""
    bits = x.view(np.int64)
    return np.where(bits < 0, -(bits & 0x7FFFFFFFFFFFFFFF), bits)
