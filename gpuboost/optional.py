"""Importing a library that only one of the package's extras installs."""

from importlib import import_module
from typing import Any


def require(module: str, extra: str | None = None) -> Any:
    """`extra` is named after the module's package, unless it is given."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        extra = extra or module.partition(".")[0]
        raise ImportError(f"This needs {error.name}: pip install 'gpuboost[{extra}]'.") from error
