"""The stand-in for ``cupy.cuda``: the device, streams and graphs."""

import os
from types import SimpleNamespace

from tests.emulator import memory
from tests.emulator.card import MAX_THREADS, SHARED_BYTES_WITHOUT_OPT_IN, EmulatorError, card

__all__ = ["Device", "Event", "Graph", "Stream", "compiler", "get_current_stream", "memory"]
__all__ += ["nvrtc", "runtime"]


class CUDARuntimeError(RuntimeError):
    pass


class CompileException(Exception):
    pass


class Device:
    def __init__(self, device=None):
        self.id = device or 0

    def __enter__(self):
        _require_device(self.id)
        return self

    def __exit__(self, *error):
        pass

    @property
    def pci_bus_id(self):
        return f"the card of process {os.getpid()}"

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def synchronize(self):
        card.synchronise()


class Event:
    def __init__(self, block=False, disable_timing=False):
        self._copies = []

    def record(self, stream=None):
        on = stream.ptr if stream else card.current_stream()
        self._copies = [copy for copy in card.copies_in_flight if copy.stream == on]

    @property
    def done(self):
        return not any(copy in card.copies_in_flight for copy in self._copies)

    def synchronize(self):
        card.synchronise(self._copies)


class Graph:
    def __init__(self, nodes):
        self._nodes = nodes

    def launch(self, stream=None):
        card.refuse_in_capture("graph launch")
        card.note_work()
        card.counters.graph_launches += 1
        for node in self._nodes:
            node()


class Stream:
    """Work runs as it is enqueued, but counts as unfinished until its stream is waited for."""

    def __init__(self, null=False, non_blocking=False):
        self.ptr = 0 if null else id(self)
        self._outer = []

    def __enter__(self):
        self._outer.append(card.thread.stream)
        card.thread.stream = self
        return self

    def __exit__(self, *error):
        card.thread.stream = self._outer.pop()

    def synchronize(self):
        """Waiting for an idle stream takes no time, and is not counted."""
        card.refuse_in_capture("synchronisation")
        if self.ptr in card.busy_streams:
            with self:
                card.synchronise()

    def record(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def is_capturing(self):
        return card.thread.capturing is self

    def begin_capture(self):
        card.refuse_in_capture("a second capture")
        if not self.ptr:
            raise EmulatorError("the default stream cannot be captured")
        card.thread.capturing, self.recorded = self, []

    def end_capture(self):
        if not self.is_capturing():
            raise EmulatorError("this stream is not being captured")
        card.thread.capturing = None
        card.counters.captures += 1
        return Graph(self.recorded)


Stream.null = Stream(null=True)


def get_current_stream():
    return card.thread.stream or Stream.null


def _require_device(ordinal):
    if ordinal != 0:
        raise CUDARuntimeError("cudaErrorInvalidDevice: invalid device ordinal")


def _properties(device):
    _require_device(device)
    return {
        "name": card.name.encode(),
        "major": 7,
        "minor": 5,
        "multiProcessorCount": card.multiprocessors,
        "maxThreadsPerBlock": MAX_THREADS,
        "maxThreadsPerMultiProcessor": MAX_THREADS,
        "sharedMemPerBlock": SHARED_BYTES_WITHOUT_OPT_IN,
        "sharedMemPerBlockOptin": card.shared_bytes,
        "sharedMemPerMultiprocessor": card.shared_bytes,
        "totalGlobalMem": card.total_bytes,
    }


runtime = SimpleNamespace(
    CUDARuntimeError=CUDARuntimeError,
    deviceSynchronize=card.synchronise,
    driverGetVersion=lambda: 12_000,
    getDevice=lambda: 0,
    getDeviceCount=lambda: 1,
    getDeviceProperties=_properties,
    memGetInfo=lambda: (card.total_bytes - card.used_bytes, card.total_bytes),
)
compiler = SimpleNamespace(CompileException=CompileException)
nvrtc = SimpleNamespace(getVersion=lambda: (12, 0))
