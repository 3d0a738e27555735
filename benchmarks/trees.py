"""The jobs that time sampling, dart, forests, constraints, updaters and several outputs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import jobs
from benchmarks.jobs import Job
from benchmarks.libraries import Library
from benchmarks.losses import held_out_loss
from benchmarks.tables import Split

_TARGETS = 8
_ROWS_OF_THE_OLD_MODEL = 20_000
_VECTOR = {"multi_strategy": "multi_output_tree"}


def _with(library: Library, extra: dict[str, Any]) -> Library:
    class Changed(type(library)):
        def params(self) -> dict[str, Any]:
            return super().params() | extra

    return Changed(library.case)


def _fit_with(**extra: Any) -> Callable[[Library, Split], Job]:
    return lambda library, data: jobs.fit(_with(library, extra), data)


def _several_targets(**extra: Any) -> Callable[[Library, Split], Job]:
    def job(library: Library, data: Split) -> Job:
        def targets(x: np.ndarray, y: np.ndarray) -> np.ndarray:
            return y[:, None] + np.sin(x[:, :_TARGETS])

        y, y_test = targets(data.x, data.y), targets(data.x_test, data.y_test)
        changed = _with(library, extra)

        def loss(model: Any) -> float:
            return held_out_loss(y_test.ravel(), library.predict(model, data.x_test), 0)

        return jobs.training(changed, "fit", data.x, y, loss)

    return job


def _revising(**extra: Any) -> Callable[[Library, Split], Job]:
    def job(library: Library, data: Split) -> Job:
        module, case = library.module, library.case
        old = library.fit(data.x[:_ROWS_OF_THE_OLD_MODEL], data.y[:_ROWS_OF_THE_OLD_MODEL])
        params = library.params() | {"process_type": "update", **extra}
        del params["tree_method"]

        def run() -> Any:
            matrix = module.DMatrix(data.x, data.y, nthread=case.threads)
            return module.train(params, matrix, case.rounds, xgb_model=old.save_raw())

        def loss(model: Any) -> float:
            predictions = library.predict(model, data.x_test)
            return held_out_loss(data.y_test, predictions, case.table.classes)

        return Job(warm_up=run, run=run, loss=loss)

    return job


JOBS = {
    "constraints": _fit_with(
        monotone_constraints="(1,-1)", interaction_constraints=str([[*range(14)], [*range(10, 28)]])
    ),
    "forest": _fit_with(num_parallel_tree=4, subsample=0.8, colsample_bynode=0.8),
    "sampling": _fit_with(sampling_method="gradient_based", subsample=0.2),
    "dart": _fit_with(booster="dart", rate_drop=0.1),
    "refresh": _revising(updater="refresh"),
    "prune": _revising(updater="prune", max_depth=4),
    "targets": _several_targets(),
    "vector": _several_targets(**_VECTOR),
}
