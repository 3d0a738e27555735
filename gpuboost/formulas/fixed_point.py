"""Gradients and metric terms as integers, whose sums do not depend on order."""

import numpy as np

from gpuboost.formulas.elementary import larger, power_of_two
from gpuboost.formulas.random import Purpose, draw
from gpuboost.formulas.tracer import F32, F64, I32, I64, U32, Bool, Formula

NARROW_BITS = 15
WIDE_BITS = 30
# So many narrow values always sum within an int32.
ROWS_PER_FLUSH = 2 ** (31 - NARROW_BITS)
# Narrow gradients must leave this many bits for a value of typical size.
TYPICAL_BITS = 6
NOT_FINITE = 255  # the exponent field of infinity and NaN

# A round's statistics for one output: three of the gradients, then the same of the hessians.
LARGEST, EXPONENT_SUM, NONZERO, HESSIAN, N_STATISTICS = 0, 1, 2, 3, 6

# An exact total is a row of buckets, each for 8 exponents, then a count of terms too large.
N_BUCKETS = 64
TOTAL_SIZE = N_BUCKETS + 1
_LEAST_EXPONENT = -256


@Formula
def to_float32(x: F64) -> F32:
    """Subnormal results become zero, which is all that a GPU kernel would see of them."""
    return np.where(np.abs(x) < 2.0**-126, 0.0, x).astype(np.float32)


@Formula
def exponent_field(x: F32) -> I32:
    return (x.view(np.int32) >> 23) & 255


@Formula
def choose_units(
    grad_largest: I64,
    grad_sum: I64,
    grad_count: I64,
    hess_largest: I64,
    hess_sum: I64,
    hess_count: I64,
    may_narrow: Bool,
) -> tuple[Bool, F64, F64, F64]:
    """Whether to go narrow, what one integer step of each is worth, and the least gain.

    The typical size is the geometric mean, which outliers cannot drag up and light rows do
    drag down.
    """

    def typical(total: I64, count: I64) -> I64:
        return (total.astype(np.float64) / larger(count, 1).astype(np.float64)).astype(np.int64)

    grad_typical, hess_typical = typical(grad_sum, grad_count), typical(hess_sum, hess_count)
    spread = larger(grad_largest - grad_typical, hess_largest - hess_typical)
    narrow = may_narrow & (spread < NARROW_BITS - TYPICAL_BITS)
    shift = np.where(narrow, NARROW_BITS, WIDE_BITS) + 126
    least_gain = power_of_two(2 * grad_typical - hess_typical - 127 - 20)
    grad_unit, hess_unit = power_of_two(grad_largest - shift), power_of_two(hess_largest - shift)
    return narrow, grad_unit, hess_unit, least_gain


@Formula
def quantise(
    grad: F32, hess: F32, grad_scale: F64, hess_scale: F64, narrow: Bool, key: U32, row: U32
) -> tuple[I32, I32]:
    """Round narrow values at random, without bias, and wide ones to nearest."""
    bits = np.where(narrow, draw(draw(key, Purpose.ROUNDING.value), row), 0x80008000)
    limit = np.where(narrow, 2.0**NARROW_BITS - 1, 2.0**WIDE_BITS - 1)

    def rounded(x: F32, scale: F64, noise: U32) -> I32:
        offset = noise.astype(np.int32).astype(np.float64) * 2.0**-16
        steps = np.floor(x.astype(np.float64) * scale + offset)
        return larger(np.where(steps < limit, steps, limit), -limit).astype(np.int32)

    return rounded(grad, grad_scale, bits >> 16), rounded(hess, hess_scale, bits & 0xFFFF)


@Formula
def bucket_term(x: F64) -> tuple[I64, I64]:
    """Round `x` to 24 bits, and give its bucket and its value in that bucket's units."""
    bits = x.view(np.int64)
    exponent = ((bits >> 52) & 2047) - (1023 + _LEAST_EXPONENT)
    mantissa = ((bits & (2**52 - 1)) + (2**52 + 2**28)) >> 29
    size = np.where(exponent < 0, 0, mantissa << (exponent & 7))
    fits = exponent < 8 * N_BUCKETS
    bucket = np.where(fits, larger(exponent, 0) >> 3, N_BUCKETS)
    return bucket, np.where(fits, np.where(bits < 0, -size, size), 1)


@Formula
def bucket_value(bucket: I64, count: I64) -> F64:
    """What one bucket adds to `total_of`."""
    value = count.astype(np.float64) * power_of_two(8 * bucket + (_LEAST_EXPONENT - 23))
    return np.where((bucket == N_BUCKETS) & (count != 0), np.inf, value)


def total_of(buckets: np.ndarray) -> np.ndarray:
    """The totals that the last axis holds, added from the least bucket up."""
    exponents = 8 * np.arange(N_BUCKETS, dtype=np.int32) + _LEAST_EXPONENT - 23
    sums = np.ldexp(buckets[..., :N_BUCKETS].astype(np.float64), exponents).cumsum(axis=-1)
    return np.where(buckets[..., N_BUCKETS], np.inf, sums[..., -1])
