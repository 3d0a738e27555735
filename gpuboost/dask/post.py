"""Messages between the workers of one training, carried by Dask's own connections."""

import asyncio
import pickle
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from distributed import get_worker
from distributed.comm import connect
from distributed.protocol import to_serialize

_HANDLER = "gpuboost_deliver"
_SECONDS_BETWEEN_CHECKS = 0.2
_LARGE_BYTES = 1 << 18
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
        self._loop = self._worker.loop.asyncio_loop  # type: ignore[attr-defined]
        self._outboxes: dict[int, tuple[asyncio.Queue[Any], asyncio.Task[None]]] = {}
        self.bytes_sent = 0

    def close(self) -> None:
        del _inboxes[self.training, self.rank]
        with suppress(RuntimeError):  # the worker's loop has ended, and its connections with it
            for rank in np.flatnonzero(self._n_sent).tolist():
                self._loop.call_soon_threadsafe(self._queue, rank, None)

    def check(self) -> None:
        task = self._worker.state.tasks.get(self._task)
        if task is None or task.state not in _RUNNING or "clos" in self._worker.status.name:
            raise Interrupted(f"The training was stopped on {self._worker.address}.")
        if self._failure:
            raise Interrupted(self._failure)

    def send(self, rank: int, content: Any) -> None:
        self._send(rank, pickle.dumps(content, pickle.HIGHEST_PROTOCOL))

    def receive(self, rank: int) -> Any:
        return pickle.loads(self._receive(rank))

    def send_integers(self, rank: int, array: np.ndarray) -> None:
        """In four bytes each if all fit, as sums of narrow gradients mostly do."""
        fits = array.min() >= -(2**31) and array.max() < 2**31
        self._send(rank, array.astype(np.int32 if fits else np.int64, order="C").data.cast("B"))

    def receive_integers(self, rank: int, like: np.ndarray) -> np.ndarray:
        content = self._receive(rank)
        return np.frombuffer(content, f"i{len(content) // like.size}").reshape(like.shape)

    def _send(self, rank: int, content: bytes | memoryview) -> None:
        self.bytes_sent += len(content)
        self._n_sent[rank] += 1
        # A large message is a frame of its own, which Dask does not copy.
        message = {
            "op": _HANDLER,
            "reply": False,
            "training": self.training,
            "rank": rank,
            "subject": (self.rank, self._n_sent[rank]),
            "content": to_serialize(content) if len(content) > _LARGE_BYTES else content,
        }
        self._loop.call_soon_threadsafe(self._queue, rank, message)

    def _queue(self, rank: int, message: dict[str, Any] | None) -> None:
        """On the worker's event loop, as is `_carry`."""
        if rank not in self._outboxes:
            outbox: asyncio.Queue[Any] = asyncio.Queue()
            carrier = asyncio.create_task(self._carry(self.addresses[rank], outbox))
            self._outboxes[rank] = outbox, carrier
        self._outboxes[rank][0].put_nowait(message)

    async def _carry(self, address: str, outbox: asyncio.Queue[Any]) -> None:
        """One connection to another worker's own port, until None closes it."""
        try:
            connection = await connect(address, **self._worker.connection_args)
            try:
                while message := await outbox.get():
                    await connection.write(message)
            finally:
                await connection.close()
        except Exception as error:
            self._failure = f"The worker {address} cannot be reached ({error})."

    def _receive(self, rank: int) -> Any:
        self._n_received[rank] += 1
        return self.take((rank, self._n_received[rank]))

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
