"""The errors that gpuboost raises besides Python's own."""

import gc
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

INSTALL_CUDA = "pip install 'gpuboost[cuda13]', or 'gpuboost[cuda12]' if nvidia-smi reports CUDA 12"
_USE_LESS = (
    "Use fewer rows, columns or classes, or a lower max_bin or max_depth; or predict for a part "
    "of the rows at a time."
)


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


@contextmanager
def releasing_memory() -> Iterator[None]:
    """Decorates an entry point, so that an error that is kept does not keep memory full."""
    try:
        yield
    except DeviceMemoryError as error:
        traceback.clear_frames(error.__traceback__)
        error.__context__ = None
        gc.collect()
        error.release()
        raise
    except MemoryError as error:
        traceback.clear_frames(error.__traceback__)
        if _USE_LESS not in getattr(error, "__notes__", ()):
            error.add_note(_USE_LESS)
        raise
