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
LOG_ROOT_TAU = 0.9189385332046728
# (1 + z) times Mills' ratio, interpolated at the Chebyshev points of (z - 5) / (z + 5).
_MILLS = (
    *(1.1568486282916404, -0.22948753825241117, 0.07778159890998174, 0.025072179350109844),
    *(-0.06617760188510145, 0.06150504453982125, -0.038026580711156735, 0.016348244773206164),
    *(-0.004201350353172175, 1.946007445483321e-05, 0.0004572219940699697),
    *(-0.00013416503490285928, -2.5121092145733808e-05, 2.2339426600915936e-05),
    *(1.5882910196928116e-07, -2.884035085217974e-06, 1.1467475107767515e-07),
    2.5050071093978153e-07,
)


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
def nearest_integer(x: F64) -> I64:
    """For sizes below 2⁵¹. Unlike a cast, it vectorises on any CPU."""
    return (x + _ROUNDER).view(np.int64) - _ROUNDER_BITS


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
def log1p(x: F64) -> F64:
    """log(1 + x), mended by what rounding the sum lost."""
    whole = 1.0 + x
    return log(whole) + np.where((whole > 0.0) & (x < 1.0), (x - (whole - 1.0)) / whole, 0.0)


@Formula
def expm1(x: F64) -> F64:
    series = x * _polynomial(x, [1 / factorial(n) for n in range(1, 9)])
    return np.where(np.abs(x) < 0.0625, series, exp(x) - 1.0)


@Formula
def softplus(x: F64) -> F64:
    return larger(x, 0.0) + log1p(exp(-np.abs(x)))


@Formula
def tanh(x: F64) -> F64:
    excess = expm1(-2.0 * np.abs(x))
    size = excess / (excess + 2.0)
    return np.where(x > 0.0, -size, size)


@Formula
def log_factorial(x: F64) -> F64:
    """log Γ(x + 1) for x ≥ 0, within 1e-11: Stirling's series, eight steps further up."""
    z, steps = x + 9.0, x + 1.0
    for step in range(2, 9):
        steps = steps * (x + float(step))
    series = _polynomial(1.0 / (z * z), [1 / 12, -1 / 360, 1 / 1260, -1 / 1680]) / z
    return (z - 0.5) * log(z) - z + LOG_ROOT_TAU + series - log(steps)


@Formula
def mills_ratio(z: F64) -> F64:
    """The normal distribution's tail beyond z ≥ 0 over its density there, within 1e-12."""
    return _polynomial((z - 5.0) / (z + 5.0), _MILLS) / (1.0 + z)


@Formula
def ordered_bits(x: F64) -> I64:
    """An integer that sorts as `x` does, with both zeros equal."""
    bits = x.view(np.int64)
    return np.where(bits < 0, -(bits & 0x7FFFFFFFFFFFFFFF), bits)
