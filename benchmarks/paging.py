"""The job that times training from batches, with the bins in a cache file."""

import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import jobs
from benchmarks.jobs import Job
from benchmarks.libraries import BINS, Library
from benchmarks.tables import Split

_BATCH_CELLS = 1 << 23

Batches = Callable[[], Iterable[tuple[np.ndarray, np.ndarray]]]


def train_paged(library: Library, batches: Batches, rounds: int) -> Any:
    class Source(library.module.DataIter):
        def reset(self) -> None:
            self.coming = iter(batches())

        def next(self, input_data: Callable[..., None]) -> bool:
            if batch := next(self.coming, None):
                input_data(data=batch[0], label=batch[1])
            return batch is not None

    with tempfile.TemporaryDirectory() as folder:
        source = Source(cache_prefix=str(Path(folder, "cache")))
        source.reset()
        options = {"max_bin": BINS, "nthread": library.case.threads}
        matrix = library.module.ExtMemQuantileDMatrix(source, **options)
        model = library.module.train(library.params(), matrix, rounds)
        model.reset()
        del matrix  # XGBoost removes its own files, and warns if they are gone
    return model


def paged(library: Library, data: Split) -> Job:
    size = _BATCH_CELLS // data.x.shape[1]

    def batches(end: int = len(data.y)) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(data.x[i : i + size], data.y[i : i + size]) for i in range(0, end, size)]

    return Job(
        warm_up=lambda: train_paged(library, lambda: batches(1), jobs.WARM_UP_ROUNDS),
        run=lambda: train_paged(library, batches, library.case.rounds),
        loss=lambda model: jobs.loss_of(library, model, data),
    )


JOBS = {"paged": paged}
