"""Run a list of kernels on several threads, with no Python between one and the next.

A program is the CPU's counterpart of a CUDA graph. Threads claim tasks from one ticket, and
whoever finishes a step's last task opens the next step. Nobody waits for a thread, only for
tasks, so a helper that is late or never scheduled costs nothing.
"""

import ctypes
import math
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from gpuboost.backends.cpu.compiling import Int64s, Kernel, helper
from gpuboost.backends.cpu.intrinsics import (
    MOST_ARGUMENTS,
    atomic_add,
    atomic_load,
    atomic_swap,
    call_at,
    swap_if_equal,
    words_at,
)

MOST_THREADS = 256
# A step: the kernel's address, its tasks (or minus the address of their count), its arguments.
STEP_WORDS = 2 + MOST_ARGUMENTS
# The shared state, a cache line apart. The ticket is the step's number, then its tasks left.
_TICKET, _TASKS, _DONE, _STATE_WORDS = 0, 1, 16, 32
_SPINS_BEFORE_YIELD = 20_000

if sys.platform == "win32":
    _give_way = ctypes.windll.kernel32.SwitchToThread
else:
    _give_way = ctypes.CDLL(None).sched_yield
_GIVE_WAY = ctypes.cast(_give_way, ctypes.c_void_p).value


@helper
def _open_step(program: Int64s, n_steps: int, number: int, end: int, state: Int64s) -> None:
    tasks = 0
    while number < end:
        tasks = program[number % n_steps * STEP_WORDS + 1]
        if tasks < 0:
            tasks = words_at(-tasks)[0]
        if tasks:
            break
        number += 1
    state[_TASKS] = tasks
    state[_DONE] = 0
    atomic_swap(state + _TICKET, number << 32 | tasks)


@Kernel
def _work(
    thread: int, program: Int64s, n_steps: int, end: int, state: Int64s, give_way: int
) -> None:
    if thread == 0:
        _open_step(program, n_steps, 0, end, state)
    spins = 0
    while True:
        ticket = atomic_load(state + _TICKET)
        number, left = ticket >> 32, ticket & 0xFFFFFFFF
        if number == end:
            return
        if left == 0:
            spins += 1
            if spins > _SPINS_BEFORE_YIELD:
                call_at(give_way, 0, 0, state)
        elif swap_if_equal(state + _TICKET, ticket, ticket - 1):
            spins = 0
            step, tasks = program + number % n_steps * STEP_WORDS, state[_TASKS]
            call_at(step[0], tasks - left, thread, step + 2)
            if atomic_add(state + _DONE, 1) == tasks - 1:
                _open_step(program, n_steps, number + 1, end, state)


@cache
def _worker() -> Any:
    return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 6)(_work.compiled.address)


@cache
def pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MOST_THREADS, "gpuboost")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.cache_clear)


def run(program: np.ndarray, times: int, n_threads: int) -> None:
    """Run (steps, STEP_WORDS) `program` to its end, `times` over."""
    state = np.zeros(_STATE_WORDS, np.int64)
    worker = _worker()

    def work(thread: int) -> None:  # holds both arrays, for a helper that comes late
        steps = len(program)
        worker(thread, program.ctypes.data, steps, steps * times, state.ctypes.data, _GIVE_WAY)

    try:
        for thread in range(1, n_threads):
            pool().submit(work, thread)
    finally:  # even after Ctrl-C, or the helpers would wait for ever
        work(0)


@cache
def _cpu_quota() -> int:
    with suppress(OSError, ValueError):  # no control group, or "max"
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return math.ceil(int(quota) / int(period))
    return MOST_THREADS


def default_threads() -> int:
    """The cores this process may use: by affinity, container quota and OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores or 1, _cpu_quota(), int(asked) if asked.isdigit() else MOST_THREADS))
