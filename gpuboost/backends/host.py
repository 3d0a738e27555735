"""Memory for the back ends that work on NumPy arrays."""

from typing import Any

import numpy as np

from gpuboost.backends.arrays import to_host


class HostMemory:
    xp: Any = np

    def settle(self) -> None:
        """Nothing is queued unless a subclass queues it."""

    def readable(self, values: Any) -> np.ndarray:
        return to_host(values)

    def address(self, array: np.ndarray) -> int:
        return array.ctypes.data

    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> np.ndarray:
        return np.empty(shape, dtype)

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
