"""Cross-validation: one model for each fold, trained in step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gpuboost.booster import Booster
from gpuboost.booster.session import Metric, Objective, require_dmatrix
from gpuboost.callback import EvalsLog, TrainingCallback
from gpuboost.data.dmatrix import DMatrix
from gpuboost.errors import releasing_memory
from gpuboost.params import Params, ParamsLike, canonical_values
from gpuboost.training.job import Job, read_job
from gpuboost.training.loop import run_rounds
from gpuboost.training.splits import draw_folds, placed_for_folds
from gpuboost.training.task import Scores, Task

Preprocess = Callable[[DMatrix, DMatrix, dict[str, Any]], tuple[DMatrix, DMatrix, ParamsLike]]


@dataclass(frozen=True)
class CVPack:
    """One fold."""

    bst: Booster
    task: Task

    @property
    def dtrain(self) -> DMatrix:
        return self.task.dtrain

    @property
    def dtest(self) -> DMatrix:
        return self.task.evals["test"]


class Folds:
    """What callbacks get as their model under `cv`: it acts on every one of `cvfolds`."""

    def __init__(self, cvfolds: Sequence[CVPack]) -> None:
        self.cvfolds = list(cvfolds)
        self._first = self.cvfolds[0].bst

    @property
    def params(self) -> Params:
        return self._first.params

    @property
    def best_iteration(self) -> int:
        return self._first.best_iteration

    @property
    def best_score(self) -> float:
        return self._first.best_score

    def num_boosted_rounds(self) -> int:
        return self._first.num_boosted_rounds()

    def attr(self, key: str) -> str | None:
        return self._first.attr(key)

    def set_attr(self, **attributes: Any) -> None:
        for fold in self.cvfolds:
            fold.bst.set_attr(**attributes)

    def set_param(self, params: ParamsLike | str, value: Any = None) -> None:
        for fold in self.cvfolds:
            fold.bst.set_param(params, value)

    def reset(self) -> None:
        for fold in self.cvfolds:
            fold.bst.reset()

    def bookmark(self) -> list[Any]:
        return [fold.bst.bookmark() for fold in self.cvfolds]

    def rewind(self, bookmarks: list[Any]) -> Self:
        pairs = zip(self.cvfolds, bookmarks, strict=True)
        return type(self)([replace(fold, bst=fold.bst.rewind(mark)) for fold, mark in pairs])

    def __getitem__(self, rounds: slice) -> Self:
        return type(self)([replace(fold, bst=fold.bst[rounds]) for fold in self.cvfolds])

    def advance(self, etas: Sequence[float]) -> list[dict[tuple[str, str], tuple[float, float]]]:
        """Each score's mean and standard deviation, for as many rounds as the first fold runs."""
        by_fold: list[Scores] = []
        for fold in self.cvfolds:
            # fpreproc may have given this fold a learning rate of its own.
            own = fold.bst.params.eta
            rates = [own, *etas[1:]] if len(set(etas)) > 1 else [own] * len(etas)
            scores = fold.task.advance(fold.bst, rates)
            while by_fold and len(scores) < len(etas):
                scores += fold.task.advance(fold.bst, rates[len(scores) :])
            etas = etas[: len(scores)]
            by_fold.append(scores)
        keys = list(by_fold[0][0])
        table = np.array([[[row[key] for key in keys] for row in scores] for scores in by_fold])
        # Fold by fold, so that the order of the sum does not depend on the table's shape.
        means = sum(table[1:], table[0]) / len(table)
        squares = (table - means) ** 2
        stds = np.sqrt(sum(squares[1:], squares[0]) / len(table))
        return [
            dict(zip(keys, zip(mean, std, strict=True), strict=True))
            for mean, std in zip(means.tolist(), stds.tolist(), strict=True)
        ]


def open_fold(
    job: Job,
    dtrain: DMatrix,
    dtest: DMatrix,
    fpreproc: Preprocess | None = None,
    scored: Sequence[str] = ("train", "test"),
) -> CVPack:
    params = job.params
    if fpreproc is not None:
        dtrain, dtest, changed = fpreproc(dtrain, dtest, dict(params))
        params = canonical_values(changed)
    sets = {"train": dtrain, "test": dtest}
    fold = CVPack(Booster(params), Task(job, dtrain, {name: sets[name] for name in scored}))
    fold.task.open(fold.bst)
    return fold


def train_in_step(job: Job, packs: Sequence[CVPack]) -> tuple[Folds, EvalsLog]:
    log = EvalsLog()
    log.maximises = packs[0].task.maximises
    log.is_training_data = "train".__eq__
    return run_rounds(job, Folds(packs), Folds.advance, log), log


@releasing_memory()
def cv(
    params: ParamsLike,
    dtrain: DMatrix,
    num_boost_round: int | None = None,
    nfold: int = 3,
    stratified: bool = False,
    folds: Any = None,
    metrics: str | Sequence[str] = (),
    obj: Objective | None = None,
    feval: Metric | None = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    fpreproc: Preprocess | None = None,
    as_pandas: bool = True,
    verbose_eval: bool | int | None = None,
    show_stdv: bool = True,
    seed: int = 0,
    callbacks: Sequence[TrainingCallback] | None = None,
    shuffle: bool = True,
    custom_metric: Metric | None = None,
    time_budget: float | None = None,
) -> Any:
    """Cross-validate. Arguments that `train` also has mean the same here.

    Parameters
    ----------
    folds : scikit-learn splitter, or iterable of (training rows, test rows)
        Takes the place of `nfold`, `stratified`, `shuffle` and `seed`.
    metrics : name or names
        Takes the place of ``params["eval_metric"]``.
    fpreproc : function (dtrain, dtest, params) -> (dtrain, dtest, params)
        Applied to each fold. It is given the parameters under their canonical names.

    Returns
    -------
    A pandas frame, or a dict of lists, with one row for each round and the columns
    ``train-<metric>-mean``, ``train-<metric>-std``, then the same for ``test``.
    After early stopping the last row is the best round.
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
        show_stdv=show_stdv,
        time_budget=time_budget,
    )
    if metrics:
        job = replace(job, params={**job.params, **canonical_values({"eval_metric": metrics})})
    splits = draw_folds(require_dmatrix(dtrain, "dtrain"), nfold, stratified, folds, seed, shuffle)
    # Users' functions get arrays where they left the data, so it moves only if there are none.
    if not (fpreproc or job.objective or job.metric):
        dtrain = placed_for_folds(dtrain, job.params, job.n_rounds, len(splits), len(splits))
    packs = [
        open_fold(job, dtrain.slice(ins, True), dtrain.slice(outs, True), fpreproc)
        for ins, outs in splits
    ]
    trained, log = train_in_step(job, packs)
    kept = trained.num_boosted_rounds()
    columns = {
        f"{data}-{metric}-{statistic}": [entry[place] for entry in entries[:kept]]
        for data, scores in log.items()
        for metric, entries in scores.items()
        for place, statistic in enumerate(("mean", "std"))
    }
    if not as_pandas:
        return columns
    import pandas as pd

    return pd.DataFrame(columns)
