"""The errors that gpuboost raises besides Python's own."""

from collections.abc import Callable
from typing import Any

INSTALL_CUDA = "pip install 'gpuboost[cuda13]', or 'gpuboost[cuda12]' if nvidia-smi reports CUDA 12"


class XGBoostError(ValueError):
    """Bad input or a bad model file, under the name that XGBoost programs catch."""


class DeviceError(XGBoostError):
    """The requested device cannot do the job; the message says why and what to change."""


class DeviceMemoryError(DeviceError):
    """The GPU's memory ran out. `release` gives the card back the memory that nothing holds."""

    def __init__(self, message: str, release: Callable[[], None] = lambda: None) -> None:
        super().__init__(message)
        self.release = release

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args
