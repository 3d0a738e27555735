"""The stand-in ``cupy`` namespace: a subset of CuPy's, with NumPy doing the work."""

import builtins
from types import SimpleNamespace

import numpy as np

from tests.emulator import cuda
from tests.emulator.arrays import DLPACK_CUDA, Capsule, compute, flushing, ndarray, upload
from tests.emulator.card import card
from tests.emulator.kernels import RawKernel, RawModule

__all__ = ["RawKernel", "RawModule", "cuda", "from_dlpack", "get_default_memory_pool", "ndarray"]
__all__ += ["argsort", "array", "asarray", "asnumpy", "empty", "empty_like", "sort"]
__version__ = "0+emulator"

_FROM_NUMPY = """
    bool_ int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 intp
    integer floating dtype finfo iinfo issubdtype nan inf newaxis
"""
_CREATING = "zeros ones full arange linspace eye"
_ARITHMETIC = """
    abs absolute add subtract multiply divide floor_divide negative minimum maximum fmin fmax
    floor ceil rint trunc sqrt square sign signbit exp log log1p tanh frexp ldexp nextafter
    isnan isinf isfinite equal not_equal less less_equal greater greater_equal
    logical_and logical_or logical_not bitwise_and bitwise_or bitwise_xor left_shift right_shift
    where clip diff searchsorted isin nan_to_num
    sum mean min max nanmin nanmax argmin argmax any all count_nonzero cumsum
"""
_MOVING = """
    zeros_like ones_like full_like ascontiguousarray asfortranarray copy copyto
    reshape ravel transpose squeeze expand_dims broadcast_to atleast_1d atleast_2d flip
    concatenate stack hstack vstack column_stack tile repeat take take_along_axis array_equal
"""
# CuPy reads a size back before it can allocate the results of these.
_SYNCHRONISING = "unique nonzero flatnonzero argwhere bincount"


def _has_device_array(x):
    return isinstance(x, ndarray) or (
        isinstance(x, list | tuple) and builtins.any(map(_has_device_array, x))
    )


def _offer(function, *, creates=False, synchronises=False):
    def call(*args, **kwargs):
        if not creates and not _has_device_array(args):
            raise TypeError(f"Unsupported type {type(args[0])}: expected a device array")
        if synchronises:
            card.synchronise()
        return compute(function, *args, **kwargs)

    return call


_GENERATED = (
    {name: getattr(np, name) for name in _FROM_NUMPY.split()}
    | {name: _offer(getattr(np, name), creates=True) for name in _CREATING.split()}
    | {name: _offer(flushing(getattr(np, name))) for name in _ARITHMETIC.split()}
    | {name: _offer(getattr(np, name)) for name in _MOVING.split()}
    | {name: _offer(getattr(np, name), synchronises=True) for name in _SYNCHRONISING.split()}
)
globals().update(_GENERATED)
__all__ += list(_GENERATED)


def empty(shape, dtype=float, order="C"):
    return ndarray(shape, dtype, order)


def empty_like(prototype, dtype=None):
    return ndarray(prototype.shape, prototype.dtype if dtype is None else dtype)


def asarray(a, dtype=None, order=None):
    if not isinstance(a, ndarray):
        return upload(np.asarray(a, dtype, order))
    return a.astype(a.dtype if dtype is None else dtype, order or "K", copy=False)


def array(obj, dtype=None):
    result = asarray(obj, dtype)
    return result.copy("K") if result is obj else result


def asnumpy(a):
    return a.get() if isinstance(a, ndarray) else np.asarray(a)


def sort(a, axis=-1):
    return _offer(np.sort)(a, axis, kind="stable")


def argsort(a, axis=-1, kind=None):
    if kind not in (None, "stable"):
        raise ValueError("kind can only be None or 'stable'")
    return _offer(np.argsort)(a, axis, kind="stable")


def get_default_memory_pool():
    """Memory goes back to the card with its last array, so no block is ever kept."""
    return SimpleNamespace(free_all_blocks=lambda: None, free_bytes=lambda: 0)


def from_dlpack(array):
    if array.__dlpack_device__()[0] != DLPACK_CUDA:
        raise TypeError("CPU arrays cannot be directly imported to CuPy")
    capsule = array.__dlpack__(stream=cuda.get_current_stream().ptr or 1)
    if not isinstance(capsule, Capsule):
        raise TypeError("the emulator cannot read another library's device memory")
    return capsule.array[...]
