"""Thresholds that treat float32 and float64 input alike.

XGBoost rounds a value to float32 and then compares. Comparing the unrounded value with the
least float64 that rounds to the threshold gives the same answer, and leaves room for
thresholds that lie between two float32 values.
"""

import numpy as np

FLOAT32_MAX = float(np.finfo(np.float32).max)


def from_float32(thresholds: np.ndarray) -> np.ndarray:
    """The least float64 values that round to `thresholds`.

    The lowest finite float32 stands for minus infinity: every present value goes right.
    """
    exact = np.asarray(thresholds, np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        below = np.nextafter(exact, np.float32(-np.inf))
        middle = (below.astype(np.float64) + exact) / 2
        least = np.where(middle.astype(np.float32) == exact, middle, np.nextafter(middle, np.inf))
    return np.where(exact <= -FLOAT32_MAX, -np.inf, least)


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
