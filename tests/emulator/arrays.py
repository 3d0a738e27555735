"""Device arrays: NumPy does the arithmetic, in memory that the host may not read unasked."""

import math
import operator

import numpy as np

from tests.emulator.card import card
from tests.emulator.cuda import Device
from tests.emulator.memory import CopyInFlight, Memory, MemoryPointer, Pinned

DLPACK_CUDA = 2
ABSENT_FROM_CUPY = {"initial", "where", "stable", "subok", "like"}


class ndarray:
    # NumPy then leaves operators to this class, and its own ufuncs refuse it.
    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, shape, dtype=float, order="C"):
        dtype = np.dtype(dtype)
        if dtype.kind not in "biufc" or not dtype.isnative:
            raise ValueError(f"Unsupported dtype {dtype}")
        shape = tuple(map(operator.index, shape if np.iterable(shape) else [shape]))
        if min(shape, default=0) < 0:
            raise ValueError("Negative dimensions are not allowed")
        self._memory = Memory(math.prod(shape) * dtype.itemsize)
        self._values = np.ndarray(shape, dtype, np.asarray(self._memory), order=order)

    @property
    def data(self):
        return MemoryPointer(self._memory, self._values.ctypes.data - self._memory.ptr)

    @property
    def device(self):
        return Device(0)

    @property
    def T(self):
        return self.transpose()

    def get(self, order="C"):
        card.synchronise()
        card.counters.bytes_to_host += self.nbytes
        return self._values.copy(order)

    def set(self, arr, stream=None):
        card.refuse_in_capture("a copy to the device")
        if not isinstance(arr, np.ndarray):
            raise TypeError("Only numpy.ndarray can be set to cupy.ndarray")
        if arr.dtype != self.dtype:
            raise TypeError(f"{arr.dtype} array cannot be set to {self.dtype} array")
        if arr.shape != self.shape:
            raise ValueError(f"Shape mismatch. Old shape: {self.shape}, new shape: {arr.shape}")
        if not self.flags.forc:
            raise RuntimeError("Cannot set to non-contiguous array")
        card.note_work()
        card.counters.bytes_to_device += self.nbytes
        self._values[...] = arr
        if isinstance(_owner(arr), Pinned):
            on = stream.ptr if stream else card.current_stream()
            aside = None if on == card.current_stream() else self._values
            card.copies_in_flight.append(CopyInFlight(arr, on, aside))

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def astype(self, dtype, order="K", copy=True):
        convert = np.ndarray.astype
        if np.dtype(dtype) != self.dtype:
            convert = flushing(convert)
        return compute(convert, self, dtype, order=order, copy=copy)

    def copy(self, order="C"):
        return compute(np.ndarray.copy, self, order)

    def fill(self, value):
        self[...] = value

    def __getitem__(self, key):
        key = _host_key(key)
        # The ellipsis makes a single element a view, as it is in CuPy.
        key = key if any(part is ... for part in key) else (*key, ...)
        return compute(lambda values: values[key], self)

    def __setitem__(self, key, value):
        key = _host_key(key)
        compute(lambda values, new: values.__setitem__(key, new), self, value)

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __repr__(self):
        return f"device {self._values!r}"

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    def __reduce__(self):
        return upload, (self.get(),)

    @property
    def __cuda_array_interface__(self):
        return {**self._values.__array_interface__, "stream": 1}

    def __dlpack_device__(self):
        return DLPACK_CUDA, 0

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        return Capsule(self)


class Capsule:
    """What DLPack hands over. Only the stand-in's `from_dlpack` can open it."""

    def __init__(self, array):
        self.array = array


def upload(host):
    array = _empty_like(host)
    array.set(host.astype(array.dtype, copy=False))
    return array


def compute(function, *args, **kwargs):
    """Apply a NumPy function to device arrays; its results are device arrays too."""
    if absent := ABSENT_FROM_CUPY & kwargs.keys():
        raise TypeError(f"CuPy has no keyword {absent.pop()!r} here")
    with np.errstate(all="ignore"):
        result = function(*_unwrap(args), **{name: _unwrap(x) for name, x in kwargs.items()})
    if "out" in kwargs or result is None or not _is_view(result):
        card.refuse_in_capture("an array operation")
        card.note_work()
        card.counters.array_operations += 1
    for given in (*args, kwargs.get("out")):
        if isinstance(given, ndarray) and given._values is result:
            return given
    return _wrap(result)


def flushing(function):
    """CuPy compiles its own arithmetic with -ftz=true too."""

    def flush(x):
        if not isinstance(x, np.ndarray | np.generic) or x.dtype != np.float32:
            return x
        subnormal = (np.abs(x) < np.finfo(np.float32).tiny) & (x != 0)
        if not subnormal.any():
            return x
        flushed = np.array(x)
        np.multiply(flushed, 0, out=flushed, where=subnormal)
        return flushed

    return lambda *args, **kwargs: flush(function(*map(flush, args), **kwargs))


def _empty_like(host):
    by_columns = host.flags.f_contiguous and not host.flags.c_contiguous
    return ndarray(host.shape, host.dtype.newbyteorder("="), "F" if by_columns else "C")


def _owner(values):
    while isinstance(values, np.ndarray):
        values = values.base
    return values


def _is_view(result):
    return isinstance(_owner(result), Memory)


def _unwrap(x):
    if isinstance(x, ndarray):
        return x._values
    if isinstance(x, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>: copy it to the device first")
    return type(x)(map(_unwrap, x)) if type(x) in (list, tuple) else x


def _wrap(result):
    if isinstance(result, list | tuple):
        return tuple(map(_wrap, result))
    if result is None or result is NotImplemented:
        return result
    if _is_view(result):
        array = ndarray.__new__(ndarray)
        array._memory, array._values = _owner(result), result
    else:
        result = np.asarray(result)
        array = _empty_like(result)
        array._values[...] = result
    return array


def _host_key(key):
    """CuPy takes host or device indices, and waits for the size that a mask selects."""
    parts = key if isinstance(key, tuple) else (key,)
    for part in parts:
        if isinstance(part, ndarray) and part.dtype == bool:
            card.synchronise()
        elif isinstance(part, np.ndarray | list):
            card.counters.bytes_to_device += np.asarray(part).nbytes
    return tuple(part._values if isinstance(part, ndarray) else part for part in parts)


def _method(function):
    return lambda *args, **kwargs: compute(function, *args, **kwargs)


def _operator(name):
    function = flushing(getattr(np.ndarray, name))

    def apply(self, *other):
        if any(isinstance(x, list | tuple) for x in other):
            raise TypeError(f"Unsupported type {type(other[0])}")
        return compute(function, self, *other)

    return apply


def _in_place(name):
    def update(values, other):
        getattr(values, name)(other)

    def apply(self, other):
        compute(update, self, other)
        return self

    return apply


for _name in ("shape", "dtype", "ndim", "size", "nbytes", "itemsize", "strides", "flags"):
    setattr(ndarray, _name, property(operator.attrgetter(f"_values.{_name}")))
for _name in (
    *("reshape", "ravel", "flatten", "transpose", "swapaxes", "squeeze", "view", "take", "repeat"),
    *("sum", "prod", "mean", "std", "var", "min", "max", "argmin", "argmax", "any", "all"),
    *("cumsum", "clip", "round", "sort"),
):
    setattr(ndarray, _name, _method(getattr(np.ndarray, _name)))
for _name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "pos", "abs", "invert"):
    setattr(ndarray, f"__{_name}__", _operator(f"__{_name}__"))
for _name in (
    *("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"),
    *("and", "or", "xor", "lshift", "rshift"),
):
    setattr(ndarray, f"__{_name}__", _operator(f"__{_name}__"))
    setattr(ndarray, f"__r{_name}__", _operator(f"__r{_name}__"))
    setattr(ndarray, f"__i{_name}__", _in_place(f"__i{_name}__"))
