"""Thresholds that treat float32 and float64 input alike.

XGBoost rounds a value to float32 and then compares. Comparing the unrounded value with the
least float64 that rounds to the threshold gives the same answer, and leaves room for
thresholds that lie between two float32 values.
"""

import numpy as np

from gpuboost.formulas.elementary import clamp
from gpuboost.formulas.tracer import F32, F64, Bool, Formula

FLOAT32_MAX = float(np.finfo(np.float32).max)
# The very lowest float32 is kept for the split of present from missing.
_LOWEST_CUT = float(np.nextafter(np.float32(-FLOAT32_MAX), np.float32(0)))
FARTHEST = 1e300  # values beyond this count as equal, so that their sums stay finite
# Values this close, relatively, differ only by float64 rounding and are not worth parting.
_ROUNDING_NOISE = 2.0**-44


@Formula
def from_float32(exact: F32) -> F64:
    """The least float64 that rounds to `exact`.

    The lowest finite float32 stands for minus infinity: every present value goes right.
    """
    bits = exact.view(np.int32)
    below = np.where(exact > 0.0, bits - 1, (bits | -(2**31)) + 1).view(np.float32)
    middle = (below.astype(np.float64) + exact.astype(np.float64)) * 0.5
    wide_bits = middle.view(np.int64)
    above = np.where(middle > 0.0, wide_bits + 1, wide_bits - 1).view(np.float64)
    least = np.where(middle.astype(np.float32) == exact, middle, above)
    return np.where(exact <= -FLOAT32_MAX, -np.inf, least)


@Formula
def nearest_cut(x: F64) -> F32:
    return clamp(x, _LOWEST_CUT, FLOAT32_MAX).astype(np.float32)


@Formula
def can_part(low: F64, high: F64) -> Bool:
    """Whether a split may fall between two neighbours in a sorted column."""
    low, high = clamp(low, -FARTHEST, FARTHEST), clamp(high, -FARTHEST, FARTHEST)
    gap, size = high - low, np.abs(high)
    # Whole numbers, such as microseconds since 1970, are exact.
    is_real = (gap > size * _ROUNDING_NOISE) | ((gap >= 1.0) & (size <= 2.0**53))
    return (nearest_cut(low) != nearest_cut(high)) | is_real


@Formula
def midpoint(low: F64, high: F64) -> F64:
    """The threshold halfway: one that float32 can state, unless float32 would merge the two."""
    below, above = nearest_cut(low), nearest_cut(high)
    middle = ((below.astype(np.float64) + above.astype(np.float64)) * 0.5).astype(np.float32)
    unrounded = (clamp(low, -FARTHEST, FARTHEST) + clamp(high, -FARTHEST, FARTHEST)) * 0.5
    return np.where(below < above, from_float32(np.where(middle > below, middle, above)), unrounded)


def to_float32(thresholds: np.ndarray) -> np.ndarray:
    """Finite thresholds that send every finite float32 the way `thresholds` do."""
    return np.clip(for_dtype(thresholds, np.dtype(np.float32)), -FLOAT32_MAX, FLOAT32_MAX)


def needs_float64(thresholds: np.ndarray) -> np.ndarray:
    """Which thresholds a float32 cannot stand for."""
    return from_float32(to_float32(thresholds)) != thresholds


def for_dtype(thresholds: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Round up to `dtype`, which keeps ``x < threshold`` the same for every x of that type."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(dtype)
        rounded = np.where(nearest < thresholds, np.nextafter(nearest, dtype.type(np.inf)), nearest)
    return rounded + dtype.type(0)  # no negative zero
