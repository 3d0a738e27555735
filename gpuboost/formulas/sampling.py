"""Gradient-based sampling: a row is kept with chance min(1, size / threshold).

Sizes are rounded to classes, eight to each power of two. The threshold then follows from
integer counts alone, so no order of rows can change it.
"""

import numpy as np

from gpuboost.formulas.elementary import clamp, larger
from gpuboost.formulas.fixed_point import to_float32
from gpuboost.formulas.random import Purpose, draw
from gpuboost.formulas.tracer import F32, F64, I64, U32, Formula

SIZE_OCTAVES = 256
CLASSES_PER_OCTAVE = 8
SIZE_CLASSES = SIZE_OCTAVES * CLASSES_PER_OCTAVE
_FIRST_CLASS = (1023 - SIZE_OCTAVES // 2) * CLASSES_PER_OCTAVE  # in a float64's top bits
_FINER_BITS = 49


@Formula
def squared_size(grad: F32, hess: F32) -> F64:
    grad, hess = grad.astype(np.float64), hess.astype(np.float64)
    return grad * grad + 0.1 * hess * hess


@Formula
def size_class(squares: F64) -> I64:
    """Class 0 holds the rows with nothing to add."""
    found = (np.sqrt(squares).view(np.int64) >> _FINER_BITS) - _FIRST_CLASS
    return np.where(squares > 0.0, clamp(found, 1, SIZE_CLASSES - 1), 0)


@Formula
def class_size(index: I64) -> F64:
    """The middle of a class. Sums of these within one octave are exact."""
    middle = (((index + _FIRST_CLASS) << _FINER_BITS) | 2 ** (_FINER_BITS - 1)).view(np.float64)
    return np.where(index > 0, middle, 0.0)


@Formula
def trial_threshold(size_through: F64, rows_above: I64, wanted: F64) -> F64:
    """The threshold if just the rows above some class were sure; the true one is the least."""
    left_to_draw = wanted - rows_above.astype(np.float64)
    return np.where(left_to_draw > 0.0, size_through / left_to_draw, np.inf)


@Formula
def sample_factor(squares: F64, threshold: F64, key: U32, row: U32) -> F64:
    """One over the chance for a row that is kept, which leaves sums unbiased; otherwise 0."""
    size = class_size(size_class(squares))
    uniform = (draw(draw(key, Purpose.ROWS.value), row).astype(np.float64) + 0.5) * 2.0**-32
    return np.where(uniform * threshold < size, larger(threshold / size, 1.0), 0.0)


@Formula
def reweighted(x: F32, factor: F64) -> F32:
    largest = float(np.finfo(np.float32).max)
    return to_float32(clamp(x.astype(np.float64) * factor, -largest, largest))
