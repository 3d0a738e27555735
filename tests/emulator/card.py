"""The emulated card's limits, state and counters."""

import os
import random
import threading
from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field

MAX_THREADS = 1024
MAX_GRID = (2**31 - 1, 65_535, 65_535)
SHARED_BYTES_WITHOUT_OPT_IN = 48 * 1024


class EmulatorError(Exception):
    """Something that a card refuses, or gets wrong without saying so."""


@dataclass
class Counters:
    """Work done. A kernel that a graph replays counts in `kernels` but not in `launches`."""

    launches: int = 0
    graph_launches: int = 0
    captures: int = 0
    memsets: int = 0
    array_operations: int = 0
    synchronisations: int = 0
    allocations: int = 0
    peak_bytes: int = 0
    bytes_to_device: int = 0
    bytes_to_host: int = 0
    kernels: defaultdict[str, Counter] = field(default_factory=lambda: defaultdict(Counter))


class _PerThread(threading.local):
    stream = None
    capturing = None


class Card:
    """As small as real cards come, so that tests are quick and reach the tight cases."""

    def __init__(self):
        self.name = "Emulated GPU"
        self.multiprocessors = 2
        self.shared_bytes = 64 * 1024
        self.total_bytes = 2 * 1024**3
        self.used_bytes = 0
        self.counters = Counters()
        self.profile, self.counts_sectors = None, False
        self.thread = _PerThread()
        self.copies_in_flight = []
        self.busy_streams = set()  # on a card, their work might not have run yet
        self.order = random.Random(int(os.environ.get("GPUBOOST_EMULATOR_SEED", "0")))

    @contextmanager
    def counting(self):
        """Count the block's work afresh; the counters stay as the block left them."""
        outer, self.counters = self.counters, Counters()
        try:
            yield self.counters
        finally:
            self.counters = outer

    @contextmanager
    def profiling(self, sectors=False):
        """List the counts of each run of a kernel. Counting memory sectors is slow."""
        self.profile, self.counts_sectors = [], sectors
        try:
            yield self.profile
        finally:
            self.profile, self.counts_sectors = None, False

    def refuse_in_capture(self, what):
        if self.thread.capturing is not None:
            raise EmulatorError(f"{what} during graph capture")

    def synchronise(self, copies=None):
        """Wait for `copies` from pinned memory, or for everything."""
        self.refuse_in_capture("synchronisation")
        self.counters.synchronisations += 1
        if copies is None:
            self.busy_streams.discard(self.current_stream())
        for copy in [c for c in self.copies_in_flight if copies is None or c in copies]:
            self.copies_in_flight.remove(copy)
            copy.finish()

    def current_stream(self):
        return self.thread.stream.ptr if self.thread.stream else 0

    def note_work(self):
        """The product keeps to one stream at a time, since nothing orders two of them."""
        if self.busy_streams - {self.current_stream()}:
            raise EmulatorError("work is queued while another stream's is unfinished")
        self.busy_streams.add(self.current_stream())

    def enqueue(self, work, counter, stream=None):
        """Do `work` now, or record it if its stream is being captured."""
        capturing = self.thread.capturing
        if capturing is not None and (stream or self.thread.stream) is capturing:
            capturing.recorded.append(work)
            return
        self.refuse_in_capture("work on another stream")
        self.note_work()
        setattr(self.counters, counter, getattr(self.counters, counter) + 1)
        work()


card = Card()
