"""Memory for the back ends that work on NumPy arrays."""

from typing import Any

import numpy as np

from gpuboost.backends.arrays import is_device_array, to_host

_LINE = 64
_WORTH_ALIGNING = 1 << 14


class HostMemory:
    xp: Any = np

    def settle(self) -> None:
        """Nothing is queued unless a subclass queues it."""

    def wait(self) -> None:
        """Uploads are never queued."""

    def readable(self, values: Any) -> Any:
        return to_host(values) if is_device_array(values) else values

    def address(self, array: np.ndarray) -> int:
        return array.ctypes.data

    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> np.ndarray:
        """Large arrays start on a cache line, so that no tile's row straddles two."""
        array = np.empty(shape, dtype)
        if array.nbytes < _WORTH_ALIGNING:
            return array
        space = np.empty(array.nbytes + _LINE, np.uint8)
        return np.ndarray(shape, dtype, space, -space.ctypes.data % _LINE)

    def zeros(self, shape: int | tuple[int, ...], dtype: Any) -> np.ndarray:
        return np.zeros(shape, dtype)

    def upload(self, host: np.ndarray) -> np.ndarray:
        """Shares memory with `host` where it can."""
        return np.ascontiguousarray(host)

    def write(self, array: np.ndarray, host: np.ndarray) -> None:
        self.settle()
        array[...] = host

    def download(self, array: np.ndarray, record: np.dtype | None = None) -> np.ndarray:
        """Shares memory with `array`."""
        self.settle()
        return array
