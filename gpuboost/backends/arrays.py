"""Telling host arrays from device arrays, without importing CuPy until one turns up."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

_DLPACK_CUDA = (2, 13)  # plain and managed device memory


def is_device_array(array: Any) -> bool:
    if isinstance(array, np.ndarray):
        return False
    locate = getattr(type(array), "__dlpack_device__", None)
    # Arrow arrays with nulls raise from this method, and are never on a device here.
    if locate is None or hasattr(type(array), "__arrow_c_array__"):
        return False
    return locate(array)[0] in _DLPACK_CUDA


def adopt(array: Any) -> Any:
    """View a device array as a CuPy array."""
    from gpuboost.backends.cuda import runtime

    return runtime.adopt(array)


def namespace(array: Any) -> Any:
    """The module, NumPy or CuPy, whose functions suit `array`."""
    if not is_device_array(array):
        return np
    from gpuboost.backends.cuda import runtime

    return runtime.xp


def to_host(array: Any) -> np.ndarray:
    if not is_device_array(array):
        return np.asarray(array)
    from gpuboost.backends.cuda import runtime

    return runtime.to_host(runtime.adopt(array))


def device_of(array: Any) -> AbstractContextManager[None]:
    """Compute on the card that holds an adopted `array`, which need not be the current one."""
    if not is_device_array(array):
        return nullcontext()
    from gpuboost.backends.cuda import runtime

    return runtime.Runtime(array.device.id).active()
