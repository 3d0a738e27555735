"""`train` on a cluster. The rounds run on the workers, and the callbacks on the client."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any, TypedDict

from dask.base import tokenize
from distributed import Client

from gpuboost.booster import Booster
from gpuboost.booster.booster import ModelSource
from gpuboost.booster.session import Metric, Objective
from gpuboost.callback import EvalsLog, TrainingCallback
from gpuboost.config import warn
from gpuboost.dask.crew import Crew
from gpuboost.dask.matrix import DaskDMatrix
from gpuboost.dask.watching import client_or_default
from gpuboost.errors import XGBoostError
from gpuboost.growing.sharing import check_can_share
from gpuboost.growing.updaters import check_rounds_to_revise, with_updater_settled
from gpuboost.params import Params, ParamsLike
from gpuboost.training.job import read_job
from gpuboost.training.loop import run_rounds


class Result(TypedDict):
    booster: Booster
    history: dict[str, dict[str, list[Any]]]


def train(
    client: Client | None,
    params: ParamsLike,
    dtrain: DaskDMatrix,
    num_boost_round: int | None = None,
    *,
    evals: Sequence[tuple[DaskDMatrix, str]] | None = None,
    obj: Objective | None = None,
    early_stopping_rounds: int | None = None,
    xgb_model: ModelSource | Booster | None = None,
    verbose_eval: bool | int | None = True,
    callbacks: Sequence[TrainingCallback] | None = None,
    custom_metric: Metric | None = None,
    maximize: bool | None = None,
    time_budget: float | None = None,
    coll_cfg: Any = None,
) -> Result:
    """As `gpuboost.train`, and with the same model. Returns it as "booster", with its "history".

    `obj` is called on each worker, with that worker's rows. `custom_metric` is called on one,
    with the predictions, labels and weights of all rows, but no features.
    """
    if coll_cfg is not None:
        warn("coll_cfg has no effect: there is no tracker, and Dask carries the messages.")
    job = read_job(
        params,
        num_boost_round,
        obj=obj,
        custom_metric=custom_metric,
        feval=None,
        callbacks=callbacks,
        verbose_eval=verbose_eval,
        early_stopping_rounds=early_stopping_rounds,
        maximize=maximize,
        time_budget=time_budget,
    )
    booster = Booster({"device": Params.device, **job.params}, model_file=xgb_model)
    named = _named(dtrain, evals)
    check_can_share(with_updater_settled(booster.params), "qid" in dtrain.collections)
    matrices = list(dict.fromkeys([dtrain, *named.values()]))
    places = {name: matrices.index(matrix) for name, matrix in named.items()}
    with closing(Crew(client_or_default(client), job, matrices, places)) as crew:
        crew.open(booster)
        if crew.revising is not None:
            check_rounds_to_revise(job.n_rounds, crew.revising)
        log = EvalsLog()
        log.maximises = crew.maximises
        log.is_training_data = lambda name: _identity(named[name]) == _identity(dtrain)
        booster = run_rounds(job, booster, crew.advance, log)
        crew.dismiss()
    return {"booster": booster, "history": booster.evals_result}


def _identity(matrix: DaskDMatrix) -> str:
    return str(tokenize(matrix.collections["data"], matrix.collections.get("label")))


def _named(dtrain: Any, evals: Any) -> dict[str, DaskDMatrix]:
    named: dict[str, DaskDMatrix] = {}
    for entry in evals or ():
        if not isinstance(entry, tuple | list) or len(entry) != 2 or not isinstance(entry[1], str):
            raise XGBoostError("evals is a list of (DaskDMatrix, name) pairs.")
        if entry[1] in named:
            raise XGBoostError(f"Two evaluation sets are named {entry[1]!r}.")
        named[entry[1]] = entry[0]
    roles = {f"The evaluation set {name!r}": matrix for name, matrix in named.items()}
    for role, matrix in ({"dtrain": dtrain} | roles).items():
        if not isinstance(matrix, DaskDMatrix):
            raise XGBoostError(f"{role} must be a DaskDMatrix, not {type(matrix).__name__}.")
        if not matrix.num_row():
            raise XGBoostError(f"{role} has no rows.")
        if matrix.ref not in (None, dtrain):
            raise XGBoostError(f"{role} has a ref that is not the training matrix.")
    return named
