"""The workers of one training, as the client sees them, and their replacement if one dies."""

import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

from distributed import Client, Future, KilledWorker

from gpuboost.booster import Booster
from gpuboost.config import effective_verbosity, get_config, warn
from gpuboost.dask import worker
from gpuboost.dask.matrix import DaskDMatrix
from gpuboost.dask.post import Interrupted, open_inbox
from gpuboost.dask.watching import Watch
from gpuboost.errors import XGBoostError
from gpuboost.growing.dart import drops_trees
from gpuboost.model.forest import Forest
from gpuboost.training.job import Job
from gpuboost.training.task import Scores, Task

_SECONDS_A_REQUEST = 1.0  # so about as much work as a death can undo
_MOST_LOSSES_IN_A_ROW = 3


class Crew:
    """The client keeps the model, so a new crew can go on from its last round."""

    def __init__(
        self, client: Client, job: Job, matrices: list[DaskDMatrix], evals: dict[str, int]
    ):
        self._client, self._watch = client, Watch(client)
        self._job, self._matrices, self._evals = replace(job, callbacks=[]), matrices, evals
        self._servers: list[Future] = []
        self._rounds_a_request, self._n_rounds, self._is_new = 1, 0, True
        self._values: dict[str, Any] = {}  # the parameters that the workers have
        self.revising: Forest | None = None
        self._task = Task(job, cast(Any, None), {})  # of no data: it knows the metrics' directions
        self.maximises = self._task.maximises

    def open(self, booster: Booster) -> None:
        """Give `booster` the model that training starts from."""
        self._persist(booster, None)

    def advance(self, booster: Booster, etas: Sequence[float]) -> Scores:
        """Train at least one round, and at most one for each learning rate."""
        began, etas = time.perf_counter(), etas[: self._rounds_a_request]
        trained: worker.Trained = self._persist(booster, etas)
        affordable = int(len(etas) * _SECONDS_A_REQUEST / (time.perf_counter() - began))
        # Later rounds of dart rescale the trees that a callback may want to keep.
        self._rounds_a_request = 1 if drops_trees(booster.params) else max(affordable, 1)
        booster._snapshot = booster._trained().with_rounds(trained.forest, trained.earlier)
        self._n_rounds, self._task._custom_names = (
            booster.num_boosted_rounds(),
            trained.custom_names,
        )
        if effective_verbosity(booster.params.verbosity) >= 3:
            print(f"The first worker sent {trained.bytes_sent:,} bytes in {len(etas)} round(s).")
        return trained.scores

    def dismiss(self) -> None:
        """Let the workers end in good order, before the caller can close the cluster."""
        if self._servers:
            dismissal = self._submit(0, worker.dismiss, self._training, self._turn + 1)
            self._watch.pause([dismissal, *self._servers], "ALL_COMPLETED")

    def close(self) -> None:
        servers, self._servers = self._servers, []
        if servers:
            self._client.cancel(servers)

    def _persist(self, booster: Booster, etas: Sequence[float] | None) -> Any:
        for _ in range(_MOST_LOSSES_IN_A_ROW):
            try:
                if not self._servers or self._n_rounds != booster.num_boosted_rounds():
                    self._start(booster)
                if etas is None:
                    return None
                changed = None if booster._values is self._values else booster._values
                self._values = booster._values
                return self._ask((changed, etas))
            except Interrupted as error:
                self.close()
                cause, kept = str(error), booster.num_boosted_rounds()
                warn(f"{cause} Training goes on from round {kept}.", booster.params.verbosity)
        raise XGBoostError(
            f"Training lost a worker {_MOST_LOSSES_IN_A_ROW} times without gaining a round. "
            f"{cause} See the workers' logs: they may be running out of memory."
        )

    def _assign(self) -> dict[str, list[list[Future]]]:
        """Each worker's parts, by table. Only evaluation parts move, off idle workers."""
        assigned: dict[str, list[list[Future]]] = defaultdict(lambda: [[] for _ in self._matrices])
        for place, matrix in enumerate(self._matrices):
            load: Counter[str] = Counter()
            parts = [pair for pair in zip(matrix.parts, matrix.sizes, strict=True) if pair[1]]
            holders = self._watch.holders([part for part, _ in parts])
            for (part, size), choices in zip(parts, holders, strict=True):
                if place:
                    choices = [address for address in choices if address in assigned] or [*assigned]
                address = min(choices, key=load.__getitem__)
                assigned[address][place].append(part)
                load[address] += size
        return assigned

    def _start(self, booster: Booster) -> None:
        self.close()
        assigned = self._assign()
        self._addresses, self._training = list(assigned), f"gpuboost-{uuid.uuid4().hex}"
        self._values, self._turn = booster._values, -1
        brief = worker.Brief(
            self._training,
            self._addresses,
            replace(self._job, params=booster._values),
            booster.model if booster._snapshot else None,
            self.revising,
            [self._table(matrix, booster) for matrix in self._matrices],
            self._evals,
            get_config(),
        )
        ranks = range(len(assigned))
        for inbox in [self._submit(rank, open_inbox, self._training, rank) for rank in ranks]:
            self._await(inbox)
        self._servers = [
            self._submit(rank, worker.serve, brief, rank, parts)
            for rank, parts in enumerate(assigned.values())
        ]
        opened: worker.Opened = self._ask(None)
        if self._is_new:
            booster._replace_model(opened.model)
        self._is_new, self._n_rounds = False, booster.num_boosted_rounds()
        self.revising = opened.revising

    def _table(self, matrix: DaskDMatrix, booster: Booster) -> worker.Table:
        is_quantised = matrix.is_quantised and self._matrices[0].is_quantised
        max_bin = (matrix.max_bin or booster.params.max_bin) if is_quantised else None
        names = "missing", "feature_names", "feature_types", "enable_categorical"
        options = {name: getattr(matrix, name) for name in names}
        options["nthread"] = booster.params.nthread
        return worker.Table(matrix.first_rows, max_bin, matrix.feature_weights, options)

    def _submit(self, rank: int, function: Any, *args: Any) -> Future:
        return self._client.submit(function, *args, workers=[self._addresses[rank]], pure=False)

    def _ask(self, request: Any) -> Any:
        self._turn += 1
        return self._await(self._submit(0, worker.ask, self._training, self._turn, request))

    def _await(self, future: Future) -> Any:
        """Until dismissed, a server ends only on a fault, so any that has ended speaks first."""
        futures = [*self._servers, future]
        try:
            while True:
                self._watch.pause(futures, "FIRST_COMPLETED")
                for ended in filter(Future.done, futures):
                    with suppress(TimeoutError):
                        outcome = ended.result(timeout=1)
                        # A task that only waited may see the fault before its cause comes in.
                        if isinstance(outcome, Interrupted) and ended is future and self._servers:
                            futures = self._servers
                            break
                        if isinstance(outcome, Exception):
                            raise outcome
                        return outcome
                for address in {*self._addresses} - self._watch.workers():
                    raise Interrupted(f"The worker {address} has died.")
        except (CancelledError, KilledWorker):
            raise Interrupted("A worker or its partitions have been lost.") from None
        finally:
            future.release()
