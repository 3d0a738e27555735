"""A queue of kernel launches, run by a team of threads when their results are needed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpuboost.backends.bundles import Packed
from gpuboost.backends.cpu import team
from gpuboost.backends.cpu.compiling import Kernel
from gpuboost.backends.host import HostMemory


class Runtime(HostMemory):
    """One caller's queue. Concurrent callers each make their own."""

    name = "cpu"

    def __init__(self, n_threads: int) -> None:
        self.n_threads = min(n_threads, team.MOST_THREADS) or team.default_threads()
        self._forget()

    def _forget(self) -> None:
        self._steps: list[list[int]] = []
        self._arguments: list[Any] = []  # kept alive until the steps have run
        self._most_tasks = 1

    @contextmanager
    def active(self) -> Iterator[None]:
        try:
            yield
            self.settle()
        finally:
            self._forget()

    def launch(self, kernel: Kernel, tasks: int | np.ndarray, *args: Any) -> None:
        """`tasks` is a number, or an int64 array whose first item an earlier step will set."""
        counted_later = isinstance(tasks, np.ndarray)
        count = -self.address(tasks) if isinstance(tasks, np.ndarray) else tasks
        step = [kernel.compiled.address, count, *map(self._word, args)]
        self._steps.append(step + [0] * (team.STEP_WORDS - len(step)))
        self._arguments.append((tasks, args))
        self._most_tasks = max(self._most_tasks, self.n_threads if counted_later else count)

    def _word(self, argument: Any) -> int:
        if isinstance(argument, Packed):
            return self.address(argument.record)
        if isinstance(argument, np.ndarray):
            return self.address(argument)
        return 0 if argument is None else int(argument)

    def _take_program(self) -> Callable[[int], None]:
        program = Packed(np.array(self._steps, np.int64), self._arguments)
        n_threads = min(self.n_threads, self._most_tasks)
        self._forget()
        return lambda times: team.run(program.record, times, n_threads)

    def settle(self) -> None:
        if self._steps:
            self._take_program()(1)

    def capture(self, enqueue: Callable[[], None]) -> Callable[[int], None]:
        self.settle()
        enqueue()
        return self._take_program()
