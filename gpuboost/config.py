"""Settings that hold across calls: how much gpuboost says, and the default thread count."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, replace
from numbers import Integral
from typing import Any

from gpuboost.errors import XGBoostError


@dataclass(frozen=True)
class _Config:
    verbosity: int = 1
    nthread: int = 0


_LARGEST = {"verbosity": 3, "nthread": 65_536}
_XGBOOST_ALLOCATORS = ("use_rmm", "use_cuda_async_pool")
_DEFAULTS = _Config()
_current = ContextVar("gpuboost_config", default=_DEFAULTS)


def get_config() -> dict[str, Any]:
    """The settings of the calling thread."""
    return asdict(_current.get())


def set_config(**settings: Any) -> None:
    """Set `verbosity` (0 silent, 1 warnings, 2 and 3 also the device) or `nthread` (0 is all).

    The settings belong to the calling thread; a model's own parameters override them.
    """
    changes = {}
    for name, value in settings.items():
        if name in _XGBOOST_ALLOCATORS:
            if value:
                warn(f"{name} has no effect: GPU memory comes from CuPy's allocator.")
        elif name not in _LARGEST:
            raise XGBoostError(f"Unknown setting {name!r}. The settings are {', '.join(_LARGEST)}.")
        elif value is not None:
            if not isinstance(value, Integral) or not 0 <= int(value) <= _LARGEST[name]:
                raise XGBoostError(
                    f"{name} must be an integer from 0 to {_LARGEST[name]}, not {value!r}."
                )
            changes[name] = int(value)
    _current.set(replace(_current.get(), **changes))


@contextmanager
def config_context(**settings: Any) -> Iterator[None]:
    """Apply `set_config` for the length of a ``with`` block."""
    before = _current.get()
    set_config(**settings)
    try:
        yield
    finally:
        _current.set(before)


def effective_verbosity(own: int | None) -> int:
    return _current.get().verbosity if own is None else own


def effective_nthread(own: int) -> int:
    return own or _current.get().nthread


def warn(message: str, verbosity: int | None = None) -> None:
    if effective_verbosity(verbosity) > 0:
        warnings.warn(message, UserWarning, stacklevel=3)
