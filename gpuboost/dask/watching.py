"""Waiting for a cluster, in ways that end even if its workers do."""

import time
from collections.abc import Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from distributed import Client, Future, get_client, wait

from gpuboost.errors import XGBoostError

PATIENCE = 45.0  # seconds without a sign of life
_SECONDS_BETWEEN_LOOKS = 0.5


def client_or_default(client: Client | None) -> Client:
    if client is not None and not isinstance(client, Client):
        raise XGBoostError(f"The first argument is a Dask Client, not {type(client).__name__}.")
    client = client or get_client()
    if client.asynchronous:
        raise XGBoostError("gpuboost.dask needs a Client made without asynchronous=True.")
    return client


class Watch:
    def __init__(self, client: Client) -> None:
        self.client = client
        self._heard: dict[str, tuple[float, float]] = {}  # a heartbeat's time, and when we saw it

    def workers(self) -> set[str]:
        """Those alive. One that is frozen keeps its partitions from being computed elsewhere."""
        now, workers = time.monotonic(), self.client.scheduler_info(n_workers=-1)["workers"]
        for address, worker in workers.items():
            if self._heard.get(address, (None,))[0] != worker["last_seen"]:
                self._heard[address] = worker["last_seen"], now
            elif now - self._heard[address][1] > PATIENCE:
                raise XGBoostError(
                    f"The worker {address} has not answered for {PATIENCE:g} seconds. Stop it or "
                    "mend its connection, and train again."
                )
        return set(workers)

    def pause(self, futures: Sequence[Future], until: str) -> None:
        with suppress(TimeoutError, CancelledError):
            wait(futures, _SECONDS_BETWEEN_LOOKS, until)

    def holders(self, futures: Sequence[Future]) -> list[list[str]]:
        """Wait until every result is in memory, computed again if it was lost, and say where."""
        busy_at = time.monotonic()
        while True:
            self.pause(futures, "ALL_COMPLETED")
            alive = self.workers()
            for future in futures:
                if future.status == "error":
                    raise future.exception()
                if future.status == "cancelled":
                    raise _gone("it came from data that was scattered, and not from a recipe")
            places = self.client.who_has(futures)
            found = [sorted(alive.intersection(places.get(f.key, ()))) for f in futures]
            if all(found):
                return found
            if any(self.client.processing().values()):
                busy_at = time.monotonic()
            elif time.monotonic() - busy_at > PATIENCE:
                raise _gone(f"for {PATIENCE:g} seconds no worker has been able to compute it")
            time.sleep(_SECONDS_BETWEEN_LOOKS / 10)

    def results(self, futures: Sequence[Future]) -> list[Any]:
        self.holders(futures)
        return list(self.client.gather(futures))


def _gone(cause: str) -> XGBoostError:
    return XGBoostError(
        f"A partition of the data is lost, or has no worker to hold it: {cause}. Dask can "
        "rebuild partitions that are read from files."
    )
