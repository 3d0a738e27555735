"""Trains one model."""

from collections.abc import MutableMapping, Sequence
from typing import Any

from gpuboost.booster import Booster
from gpuboost.booster.booster import ModelSource
from gpuboost.booster.session import Metric, Objective
from gpuboost.booster.updating import Evals, named_evals
from gpuboost.callback import EvalsLog, TrainingCallback
from gpuboost.config import warn
from gpuboost.data.dmatrix import DMatrix
from gpuboost.errors import releasing_memory
from gpuboost.growing.updaters import check_rounds_to_revise
from gpuboost.params import Params, ParamsLike
from gpuboost.training.job import read_job
from gpuboost.training.loop import run_rounds
from gpuboost.training.task import Task


@releasing_memory()
def train(
    params: ParamsLike,
    dtrain: DMatrix,
    num_boost_round: int | None = None,
    evals: Evals | None = None,
    obj: Objective | None = None,
    feval: Metric | None = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    evals_result: MutableMapping[str, Any] | None = None,
    verbose_eval: bool | int | None = True,
    xgb_model: ModelSource | Booster | None = None,
    callbacks: Sequence[TrainingCallback] | None = None,
    custom_metric: Metric | None = None,
    time_budget: float | None = None,
) -> Booster:
    """Train a Booster for `num_boost_round` rounds (10 unless given here or in `params`).

    Parameters
    ----------
    evals : list of (DMatrix, name)
        Scored after each round. The scores are printed every `verbose_eval` rounds, and kept
        in `evals_result` and in the Booster's attribute of that name.
    obj : function (margin, dtrain) -> (gradient, hessian)
        A custom objective. Its derivatives are used as given, so it applies any weights.
    custom_metric : function (prediction, dmatrix) -> (name, value)
        It is given margins when the objective is custom. `feval` is its older name.
    early_stopping_rounds : int
        See `callback.EarlyStopping`, which also takes `maximize`.
    xgb_model : Booster, path or bytes
        A model to continue, which is left as it is. Its parameters apply unless given again.
    time_budget : float
        Seconds after which no more rounds are begun. With `evals`, the best so far are kept.

    On Ctrl-C, the KeyboardInterrupt carries the rounds so far as its attribute `booster`.
    """
    job = read_job(
        params,
        num_boost_round,
        obj=obj,
        custom_metric=custom_metric,
        feval=feval,
        callbacks=callbacks,
        verbose_eval=verbose_eval,
        early_stopping_rounds=early_stopping_rounds,
        maximize=maximize,
        time_budget=time_budget,
    )
    # Where an earlier model was trained has no bearing on where this one is.
    booster = Booster({"device": Params.device, **job.params}, model_file=xgb_model)
    task = Task(job, dtrain, named_evals(evals))
    session = task.open(booster)
    start, revising = session.start, session.trainer.revising
    del session  # the booster frees it when training ends
    if revising is not None:
        check_rounds_to_revise(job.n_rounds, revising)
        if job.n_rounds < revising.n_rounds:
            warn(
                f"process_type='update' keeps only the rounds that it revisits: {job.n_rounds} of "
                f"{revising.n_rounds}. Pass num_boost_round={revising.n_rounds} to keep them all.",
                booster.params.verbosity,
            )
    log = EvalsLog()
    log.maximises = task.maximises
    log.is_training_data = lambda name: task.is_training_data(name, start)
    try:
        return run_rounds(job, booster, task.advance, log)
    finally:
        if evals_result is not None:
            evals_result.clear()
            evals_result.update(log)
