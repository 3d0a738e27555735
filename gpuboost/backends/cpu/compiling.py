"""Kernels: Python functions compiled to C functions on first use, and cached on disk."""

import hashlib
import inspect
import os
import sys
import threading
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Annotated, Any, get_args

import numba
import numpy as np
from numba.core import caching, event

from gpuboost.backends.bundles import BINS, MATRIX, ROWS, Bundle
from gpuboost.backends.cpu.lowering import BundlePointer, Pointer
from gpuboost.formulas.tracer import Formula

# A kernel's arguments are ints, pointers and bundles.
Bytes = Annotated[Any, np.uint8]
Int32s = Annotated[Any, np.int32]
Int64s = Annotated[Any, np.int64]
Float32s = Annotated[Any, np.float32]
Float64s = Annotated[Any, np.float64]
MatrixBundle = Annotated[Any, MATRIX]
BinsBundle = Annotated[Any, BINS]
RowsBundle = Annotated[Any, ROWS]

# A function that only kernels call.
_UNWRAPPED: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
helper: Callable[[Any], Callable[..., Any]] = numba.njit(error_model="numpy", **_UNWRAPPED)

_compiling = threading.RLock()
if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would wait for that thread for ever.
    os.register_at_fork(
        before=_compiling.acquire,
        after_in_parent=_compiling.release,
        after_in_child=_compiling.release,
    )


@cache
def _digest_of_sources() -> str:
    """numba notices edits only to a kernel's own file, so its cache is keyed on this too."""
    backends = Path(__file__).parents[1]
    folders = (backends, backends / "cpu", backends.parent / "formulas")
    files = [file for folder in folders for file in sorted(folder.glob("*.py"))]
    files += [backends.parent / "model" / name for name in ("forest.py", "packed.py")]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


class _Notice(event.Listener):
    """Explains the wait, once, if numba has to compile rather than read its cache."""

    given = False

    def on_start(self, _: Any) -> None:
        if not _Notice.given:
            _Notice.given = True
            print("gpuboost: compiling CPU kernels; later runs reuse them.", file=sys.stderr)

    def on_end(self, _: Any) -> None:
        """Nothing to add."""


@contextmanager
def _heeding_ctrl_c() -> Iterator[None]:
    """While LLVM works, Ctrl-C is raised in one of its callbacks, where Python would drop it."""
    before, dropped = sys.unraisablehook, list[BaseException]()

    def keep(unraisable: Any) -> None:
        if isinstance(unraisable.exc_value, KeyboardInterrupt):
            dropped.append(unraisable.exc_value)
        else:
            before(unraisable)

    sys.unraisablehook = keep
    try:
        yield
    finally:
        sys.unraisablehook = before
    if dropped and threading.current_thread() is threading.main_thread():
        raise dropped[0]


def _numba_type(annotation: Any) -> Any:
    if annotation is int:
        return numba.int64
    kind = get_args(annotation)[1]
    return BundlePointer(kind) if isinstance(kind, Bundle) else Pointer(kind)


class Kernel:
    """A function of (task, thread, ...), which a team of threads calls once for each task."""

    def __init__(self, function: Callable[..., None], formula: Formula | None = None) -> None:
        self.function = function
        self.formula = formula
        self._compiled: Any = None
        self._specialised: dict[str, Kernel] = {}

    def using(self, formula: Formula) -> "Kernel":
        """This kernel, with `formula` as the value of its module's name FORMULA."""
        if formula.digest not in self._specialised:
            self._specialised[formula.digest] = Kernel(self.function, formula)
        return self._specialised[formula.digest]

    @property
    def compiled(self) -> Any:
        if self._compiled is None:
            with _compiling, _heeding_ctrl_c(), event.install_listener("numba:run_pass", _Notice()):
                self._compiled = self._compiled or self._compile()
        return self._compiled

    def _compile(self) -> Any:
        source, formula = self.function, self.formula
        names = source.__globals__ | {"FORMULA": formula}
        function = types.FunctionType(source.__code__, names)
        # numba names its cache files after the function.
        suffix = f"_{formula.digest}" if formula else ""
        function.__qualname__ = f"{source.__name__}_{_digest_of_sources()}{suffix}"
        parameters = inspect.signature(source).parameters.values()
        signature = numba.void(*(_numba_type(p.annotation) for p in parameters))
        cached = numba.cfunc(signature, cache=True, error_model="numpy")
        with suppress(Exception):
            return cached(function)
        with suppress(Exception):  # the cache may be damaged: start it again
            caching.FunctionCache(function).flush()
            return cached(function)
        # It cannot be written; or the kernel has a fault, which recurs here.
        return numba.cfunc(signature, error_model="numpy")(function)
