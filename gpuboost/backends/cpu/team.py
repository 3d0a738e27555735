"""Run a list of kernels on several threads, with no Python between one and the next.

A program is the CPU's counterpart of a CUDA graph. Threads claim tasks from one ticket, and
whoever finishes a step's last task opens the next step. Nobody waits for a thread, only for
tasks, so a helper that is late or never scheduled costs nothing. The caller's thread returns
to Python several times a second, to notice Ctrl-C.
"""

import ctypes
import os
import sys
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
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
from gpuboost.backends.cpu.quota import cpu_quota

MOST_THREADS = 256
# A step: the kernel's address, its tasks (or minus the address of their count), its arguments.
STEP_WORDS = 2 + MOST_ARGUMENTS
# The shared state, a cache line apart. The ticket is the step's number, then its tasks left.
_TICKET, _TASKS, _STOPPED, _DONE = 0, 1, 2, 16
_OPENED, _ENDED, _TIME, _STATE_WORDS = 32, 33, 34, 48  # the caller's thread's own
_SPINS_BEFORE_YIELD = 20_000

if sys.platform == "win32":
    _give_way = ctypes.windll.kernel32.SwitchToThread
    _read_clock = ctypes.cdll.ucrtbase._timespec64_get
else:
    _give_way = ctypes.CDLL(None).sched_yield
    _read_clock = ctypes.CDLL(None).timespec_get
_GIVE_WAY = ctypes.cast(_give_way, ctypes.c_void_p).value
_READ_CLOCK = ctypes.cast(_read_clock, ctypes.c_void_p).value


@helper
def _open_step(program: Int64s, n_steps: int, number: int, end: int, state: Int64s) -> None:
    tasks = 0
    if atomic_load(state + _STOPPED):
        number = end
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


@helper
def _eighth_of_a_second(read_clock: int, time: int) -> int:
    call_at(read_clock, time, 1, words_at(time))
    return words_at(time)[0] * 8 + (words_at(time)[1] >> 27 & 7)


@Kernel
def _work(
    thread: int,
    program: Int64s,
    n_steps: int,
    end: int,
    address: int,
    give_way: int,
    read_clock: int,
) -> None:
    """Work to the end; or, given `read_clock`, only until the clock has moved on."""
    state, time = words_at(address), address + 8 * _TIME
    if thread == 0 and not state[_OPENED]:
        state[_OPENED] = 1
        _open_step(program, n_steps, 0, end, state)
    began = _eighth_of_a_second(read_clock, time) if read_clock else 0
    spins = 0
    while True:
        ticket = atomic_load(state + _TICKET)
        number, left = ticket >> 32, ticket & 0xFFFFFFFF
        if number == end:
            if thread == 0:
                state[_ENDED] = 1
            return
        if left == 0:
            spins += 1
            if spins > _SPINS_BEFORE_YIELD:
                call_at(give_way, 0, 0, state)
        elif swap_if_equal(state + _TICKET, ticket, ticket - 1):
            spins = 0
            step, tasks = program + number % n_steps * STEP_WORDS, state[_TASKS]
            if not atomic_load(state + _STOPPED):
                call_at(step[0], tasks - left, thread, step + 2)
            if atomic_add(state + _DONE, 1) == tasks - 1:
                _open_step(program, n_steps, number + 1, end, state)
            if read_clock and _eighth_of_a_second(read_clock, time) != began:
                return


@cache
def _worker() -> Any:
    return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 7)(_work.compiled.address)


@cache
def pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MOST_THREADS, "gpuboost")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.cache_clear)


def _start_helpers(work: Callable[[int], None], n_threads: int) -> list[Future[None]]:
    helpers = []
    # No thread starts once the main one has ended, or at the system's limit; the caller is enough.
    with suppress(RuntimeError):
        for thread in range(1, n_threads):
            helpers.append(pool().submit(work, thread))
    return helpers


def share(function: Callable[[int], None], items: range, n_threads: int) -> None:
    """Call a Python function with each item, on several threads."""
    waiting = iter(items)

    def work(_: int) -> None:
        for item in waiting:
            function(item)

    try:
        helpers = _start_helpers(work, min(n_threads, len(items)))
        work(0)
    finally:
        deque(waiting, 0)  # after Ctrl-C, leaves the helpers nothing more to do
    for future in helpers:
        future.result()


def run(program: np.ndarray, times: int, n_threads: int) -> None:
    """Run (steps, STEP_WORDS) `program` to its end, `times` over."""
    state = np.zeros(_STATE_WORDS, np.int64)
    worker, steps = _worker(), len(program)
    end = steps * times

    # It holds both arrays, for a helper that comes late.
    def work(thread: int, read_clock: int | None = 0) -> None:
        worker(thread, program.ctypes.data, steps, end, state.ctypes.data, _GIVE_WAY, read_clock)

    try:
        _start_helpers(work, n_threads)
        while not state[_ENDED]:
            work(0, _READ_CLOCK)
    except BaseException:  # no task may outlive the arrays that the caller is about to free
        state[_STOPPED] = 1
        work(0)
        raise


def default_threads() -> int:
    """The cores this process may use: by affinity, container quota and OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    limits = cores or 1, cpu_quota(), int(asked) if asked.isdigit() else MOST_THREADS
    return max(1, int(min(*limits, MOST_THREADS)))
