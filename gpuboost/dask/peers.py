"""Sums and agreements over the workers of one training."""

import socket
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuboost.backends.interface import Memory
from gpuboost.backends.peers import Peers
from gpuboost.dask.post import Post


class Cluster:
    """What the workers' tables share: the post, and NCCL if each has a card of its own."""

    def __init__(self, post: Post) -> None:
        self.post, self.rank, self.n_workers = post, post.rank, len(post.addresses)
        self.card_sums: Any = None

    def combine(self, own: list[Any], function: Callable[[list[Any]], Any]) -> Any:
        """`own` lists this worker's values: one, or none."""
        post, others = self.post, range(1, self.n_workers)
        if self.rank:
            post.send(0, own)
            return post.receive(0)[0]
        result = function([*own, *(value for rank in others for value in post.receive(rank))])
        for rank in others:
            post.send(rank, [result])
        return result

    def add_up(self, total: np.ndarray) -> None:
        """In place, by recursive doubling. Workers past the last power of two use a partner."""
        post, rank, paired = self.post, self.rank, 1 << self.n_workers.bit_length() - 1
        if rank >= paired:
            post.send_integers(rank - paired, total)
            total[...] = post.receive_integers(rank - paired, total)
            return
        has_partner = rank + paired < self.n_workers
        if has_partner:
            total += post.receive_integers(rank + paired, total)
        for bit in range(paired.bit_length() - 1):
            post.send_integers(rank ^ 1 << bit, total)
            total += post.receive_integers(rank ^ 1 << bit, total)
        if has_partner:
            post.send_integers(rank + paired, total)

    def connect_cards(self, backend: Any) -> None:
        """NCCL refuses two workers on one card, whose sums therefore go by the post."""
        from gpuboost.backends.cuda import runtime

        def meet(cards: list[tuple[str, str]]) -> Any:
            """Only the first worker makes an id, since each one starts a listener of NCCL's."""
            return runtime.nccl_id() if len(set(cards)) == len(cards) else None

        if self.n_workers > 1:
            own = socket.gethostname(), backend.bus_id()
            if meeting := self.combine([own], meet):
                with backend.active():
                    self.card_sums = runtime.CardSums(self.n_workers, meeting, self.rank)

    def close(self) -> None:
        if self.card_sums:
            self.card_sums.close()
        self.post.close()


class TablePeers(Peers):
    """A worker with no rows of an evaluation set holds a stand-in row, and adds nothing."""

    def __init__(self, cluster: Cluster, row_ids: np.ndarray, n_rows: int, counts: bool) -> None:
        self._cluster, self._counts = cluster, counts
        self.row_ids, self.n_rows = row_ids, n_rows
        self.rank, self.n_workers = cluster.rank, cluster.n_workers

    def combine(self, own: Any, function: Callable[[list[Any]], Any]) -> Any:
        return self._cluster.combine([own] * self._counts, function)

    def sum(self, own: np.ndarray) -> np.ndarray:
        total = own.copy() if self._counts else np.zeros_like(own)
        if total.size:
            self._cluster.add_up(total)
        return total

    def add_up(self, memory: Memory, array: Any) -> None:
        cluster = self._cluster
        if isinstance(array, np.ndarray):
            memory.settle()
            cluster.add_up(array)
            return
        if cluster.card_sums is None:
            memory.write(array, self.sum(memory.download(array)))
            return
        try:
            cluster.post.wait_until(cluster.card_sums.start(array))
        except BaseException:  # or the card would wait for ever, and with it whoever waits for it
            cluster.card_sums.close()
            cluster.card_sums = None
            raise
