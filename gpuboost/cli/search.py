"""Optuna's search for parameters, over folds that are binned once."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from gpuboost.callback import EarlyStopping, mean_of
from gpuboost.data.dmatrix import DMatrix
from gpuboost.errors import XGBoostError
from gpuboost.integrations import PruningCallback
from gpuboost.metrics import maximises, metric_names
from gpuboost.params import parse_params
from gpuboost.training.folds import open_fold, train_in_step
from gpuboost.training.job import Job

_Float, _Int = optuna.distributions.FloatDistribution, optuna.distributions.IntDistribution
# `gamma` and `alpha` are in the labels' units, so no one range suits every table.
SPACE = {
    "max_depth": _Int(2, 12),
    "eta": _Float(0.02, 0.3, log=True),
    "subsample": _Float(0.5, 1),
    "colsample_bynode": _Float(0.2, 1),
    "min_child_weight": _Float(0.05, 50, log=True),
    "reg_lambda": _Float(0.1, 100, log=True),
}
_RANDOM_TRIALS = 6
# Trials are compared after equal sums of learning rates, or the slow learners would all be pruned.
_ETA_IN_A_STEP = 2
_STEPS_BEFORE_PRUNING = 2
_WHERE_IT_RUNS = ("device", "nthread", "verbosity")


@dataclass(frozen=True)
class Search:
    folds: list[tuple[DMatrix, DMatrix]]
    params: Mapping[str, Any]  # with the defaults of what is searched
    names: list[str]  # of the parameters to search
    n_rounds: int
    patience: int

    @property
    def metric(self) -> str:
        names = metric_names(parse_params(self.params))
        if not names:
            raise XGBoostError("Tuning needs a metric: pass --param eval_metric=NAME.")
        return names[-1]

    def open_study(self, path: Path | None, data: list[np.ndarray]) -> optuna.Study:
        """A new study, or the one in `path` if it is of the same `data` and settings."""
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        settings = {k: v for k, v in self.params.items() if k not in _WHERE_IT_RUNS}
        about = settings, self.names, self.n_rounds, self.patience, len(self.folds)
        digest = hashlib.sha256(json.dumps(about, sort_keys=True).encode())
        for array in data:
            digest.update(np.ascontiguousarray(array).data)
        storage = None if path is None else _storage(path)
        if storage and set(optuna.get_all_study_names(storage)) - {digest.hexdigest()}:
            raise XGBoostError(
                f"{path} holds a study of other data or options. Pass those again to resume it, "
                "or name another --study."
            )
        return optuna.create_study(
            study_name=digest.hexdigest(),
            storage=storage,
            load_if_exists=True,
            direction="maximize" if maximises(self.metric) else "minimize",
            pruner=optuna.pruners.MedianPruner(_RANDOM_TRIALS // 2, _STEPS_BEFORE_PRUNING),
        )

    def run_trial(self, study: optuna.Study) -> FrozenTrial:
        """The first has the defaults. Each draws by its number, so resuming changes nothing."""
        done = len(finished(study))
        seed = (self.params.get("seed", 0) + done * 7919) % 2**32
        # A trial that a killed process left running must not count among the draws.
        study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=_RANDOM_TRIALS, seed=seed, constant_liar=False
        )
        if not done:
            defaults = parse_params(self.params)
            study.enqueue_trial({name: getattr(defaults, name) for name in self.names})
        trial = study.ask({name: SPACE[name] for name in self.names})
        try:
            return study.tell(trial, self._score(trial))
        except optuna.TrialPruned:
            return study.tell(trial, state=TrialState.PRUNED)
        except BaseException:
            study.tell(trial, state=TrialState.FAIL)
            raise

    def _score(self, trial: optuna.Trial) -> float:
        params = {**self.params, **trial.params}
        interval = max(1, round(_ETA_IN_A_STEP / max(params["eta"], 1e-6)))
        callbacks: list[Any] = [PruningCallback(trial, interval=interval)]
        if self.patience:
            callbacks.append(EarlyStopping(self.patience))
        job = Job(params, self.n_rounds, None, None, callbacks)
        packs = [open_fold(job, *fold, scored=["test"]) for fold in self.folds]
        trained, log = train_in_step(job, packs)
        rounds = trained.num_boosted_rounds()
        trial.set_user_attr("rounds", rounds)
        return mean_of(log["test"][self.metric][rounds - 1])


def finished(study: optuna.Study) -> list[FrozenTrial]:
    return study.get_trials(deepcopy=False, states=(TrialState.COMPLETE, TrialState.PRUNED))


def _storage(path: Path) -> JournalStorage:
    if path.exists():
        with path.open("rb") as file:
            start = file.read(11)
        if start not in (b"", b'{"op_code":'):  # Optuna would append to it
            raise XGBoostError(f"{path} exists, and is not a study. Name another --study.")
    return JournalStorage(JournalFileBackend(str(path)))
