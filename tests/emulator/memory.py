"""Device allocations and pointers into them."""

import ctypes
import weakref

from tests.emulator.card import EmulatorError, card
from tests.emulator.engine import engine


class OutOfMemoryError(MemoryError):
    pass


class Memory:
    """Poisoned bytes that are freed with the last array that views them."""

    def __init__(self, size):
        card.refuse_in_capture("allocation")
        fits = card.used_bytes + size <= card.total_bytes
        self.ptr, self.size = fits and engine().emulator_allocate(size), size
        if not self.ptr:
            raise OutOfMemoryError(
                f"Out of memory allocating {size:,} bytes "
                f"(allocated so far: {card.used_bytes:,} bytes)."
            )
        card.used_bytes += size
        card.counters.allocations += 1
        card.counters.peak_bytes = max(card.counters.peak_bytes, card.used_bytes)
        weakref.finalize(self, _release, self.ptr, size).atexit = False

    @property
    def __array_interface__(self):
        return {"version": 3, "shape": (self.size,), "typestr": "|u1", "data": (self.ptr, False)}


def _release(pointer, size):
    card.used_bytes -= size
    engine().emulator_release(pointer, size)


def require_live(pointer, user):
    """Graphs hold addresses and not arrays, as on a card, so a replay may find one freed."""
    if not engine().emulator_is_live(pointer):
        raise EmulatorError(f"{user} uses freed memory: keep a graph's arrays alive")


class Pinned(bytearray):
    """Host memory that a card reads while the host runs on."""


class CopyInFlight:
    """A copy on another stream than the kernels' fills its `target` only when waited for."""

    def __init__(self, host, stream, target=None):
        self._host, self._sent, self.stream, self._target = host, host.tobytes(), stream, target
        if target is not None:
            target.view("u1")[...] = 0xA5

    def finish(self):
        if self._host.tobytes() != self._sent:
            raise EmulatorError("pinned memory changed before its copy was waited for")
        if self._target is not None:
            self._target[...] = self._host


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr = mem, mem.ptr + offset

    def memset_async(self, value, size, stream=None):
        pointer, allocation = self.ptr, self.mem.ptr
        if pointer + size > allocation + self.mem.size:
            raise EmulatorError(f"out of bounds: memset of {size} bytes runs past its array")

        def memset():
            require_live(allocation, "memset")
            ctypes.memset(pointer, value, size)

        card.enqueue(memset, "memsets", stream)
