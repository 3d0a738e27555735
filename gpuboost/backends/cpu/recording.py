"""Work recorded once and repeated on the calling thread, for jobs that take microseconds."""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpuboost.backends.cpu import CpuBackend
from gpuboost.backends.cpu.compiling import Bytes, Int64s, Kernel
from gpuboost.backends.cpu.intrinsics import call_at
from gpuboost.backends.cpu.team import STEP_WORDS


@Kernel
def _run_alone(program: Int64s) -> None:
    step = program
    while step[0]:
        for task in range(step[1]):
            call_at(step[0], task, 0, step + 2)
        step = step + STEP_WORDS


@Kernel
def _clear(task: int, thread: int, array: Bytes, n_bytes: int) -> None:
    for i in range(n_bytes):
        array[i] = 0


class Recorder(CpuBackend):
    """Queues launches whose numbers of tasks are known. It must outlive its replays."""

    def __init__(self) -> None:
        super().__init__(1)

    def zeros(self, shape: int | tuple[int, ...], dtype: Any) -> np.ndarray:
        """Each replay clears it again."""
        array = super().zeros(shape, dtype)
        self.launch(_clear, 1, array, array.nbytes)
        return array

    def settle(self) -> None:
        raise RuntimeError("Work that reads its own results back cannot be recorded.")

    def replay(self) -> Callable[[], None]:
        """One call into C that runs everything launched so far."""
        self._program = np.array([*self._steps, [0] * STEP_WORDS], np.int64)
        run = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(_run_alone.compiled.address)
        return partial(run, ctypes.c_void_p(self.address(self._program)))
