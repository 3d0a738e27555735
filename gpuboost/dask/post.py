"""Messages between the workers of one training, carried by Dask's own connections."""

import asyncio
import pickle
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from typing import Any

import numpy as np
from distributed import get_worker
from distributed.protocol import to_serialize

_HANDLER = "gpuboost_deliver"
_SECONDS_BETWEEN_CHECKS = 0.2
_RUNNING = ("executing", "long-running")


class Interrupted(Exception):
    """Another worker cannot be reached, or this one's task is no longer wanted."""


class _Inbox:
    def __init__(self) -> None:
        self.letters: dict[Hashable, Any] = {}
        self.changed = threading.Condition()

    def put(self, subject: Hashable, content: Any) -> None:
        with self.changed:
            self.letters[subject] = content
            self.changed.notify_all()


# By training and rank, since one process may run several workers.
_inboxes: dict[tuple[str, int], _Inbox] = {}


def _deliver(training: str, rank: int, subject: Sequence[int], content: Any) -> None:
    if inbox := _inboxes.get((training, rank)):
        inbox.put(tuple(subject), content)


def open_inbox(training: str, rank: int) -> None:
    """A task that each worker runs before any may send."""
    get_worker().handlers[_HANDLER] = _deliver
    _inboxes[training, rank] = _Inbox()


class Post:
    """For use inside a task. Every wait ends soon after that task is cancelled."""

    def __init__(self, training: str, rank: int, addresses: Sequence[str]) -> None:
        self.training, self.rank, self.addresses = training, rank, addresses
        self._worker = get_worker()
        self._task = self._worker.get_current_task()
        if (training, rank) not in _inboxes:
            raise Interrupted(f"The worker {self._worker.address} has left this training.")
        self.inbox = _inboxes[training, rank]
        self._n_sent, self._n_received = [0] * len(addresses), [0] * len(addresses)
        self._failure: str | None = None
        self.bytes_sent = 0

    def close(self) -> None:
        del _inboxes[self.training, self.rank]

    def check(self) -> None:
        task = self._worker.state.tasks.get(self._task)
        if task is None or task.state not in _RUNNING or "clos" in self._worker.status.name:
            raise Interrupted(f"The training was stopped on {self._worker.address}.")
        if self._failure:
            raise Interrupted(self._failure)

    def send(self, rank: int, content: Any) -> None:
        """An int64 array goes as it is, so it must not be changed afterwards."""
        if not (isinstance(content, np.ndarray) and content.dtype == np.int64 and content.size):
            content = np.frombuffer(pickle.dumps(content, pickle.HIGHEST_PROTOCOL), np.uint8)
        self.bytes_sent += content.nbytes
        self._n_sent[rank] += 1
        address, subject = self.addresses[rank], (self.rank, self._n_sent[rank])

        async def deliver() -> None:
            await getattr(self._worker.rpc(address), _HANDLER)(
                training=self.training, rank=rank, subject=subject, content=to_serialize(content)
            )

        def note_failure(sent: Future[None]) -> None:
            if sent.cancelled() or sent.exception():
                self._failure = f"The worker {address} cannot be reached."

        loop = self._worker.loop.asyncio_loop  # type: ignore[attr-defined]
        asyncio.run_coroutine_threadsafe(deliver(), loop).add_done_callback(note_failure)

    def receive(self, rank: int) -> Any:
        self._n_received[rank] += 1
        content = self.take((rank, self._n_received[rank]))
        return content if content.dtype == np.int64 else pickle.loads(content)

    def take(self, subject: Hashable) -> Any:
        inbox = self.inbox
        with inbox.changed:
            while subject not in inbox.letters:
                self.check()
                inbox.changed.wait(_SECONDS_BETWEEN_CHECKS)
            return inbox.letters.pop(subject)

    def wait_until(self, is_done: Callable[[], bool]) -> None:
        while not is_done():
            self.check()
            time.sleep(0)  # lets the worker's own thread run
