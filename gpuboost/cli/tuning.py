"""`gpuboost tune`: search for parameters, and train and report the best."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuboost.booster import Booster
from gpuboost.cli import terminal, training
from gpuboost.cli.output import check_destination
from gpuboost.cli.target import Target
from gpuboost.data.dmatrix import DMatrix
from gpuboost.data.quantile_dmatrix import QuantileDMatrix
from gpuboost.errors import XGBoostError
from gpuboost.optional import require
from gpuboost.params import canonical_values
from gpuboost.prediction import evaluate
from gpuboost.training import train
from gpuboost.training.splits import deal

if TYPE_CHECKING:
    from gpuboost.cli.search import Search

TRIALS = 30
_PARTS = 5
_ROWS_TO_SCORE = 10_000  # enough to rank trials by; a smaller table is scored on more folds


def run(request: training.Request, n_trials: int, study_path: Path | None) -> None:
    try:
        require("optuna")
    except ImportError as error:
        raise XGBoostError(str(error)) from None
    from gpuboost.cli.search import SPACE, Search

    names = [name for name in SPACE if name not in canonical_values(request.params)]
    if not names:
        raise XGBoostError("--param fixes every parameter that tune searches. Use gpuboost train.")
    if study_path is not None:
        check_destination(study_path, [request.file])
        if request.model is not None and study_path.resolve() == request.model.resolve():
            raise XGBoostError("--study and --model must be different files.")
    target, features, held, params = training.prepare(request, training.MOST_ROUNDS)
    n_rounds = params.pop("n_estimators")
    if n_rounds < 1:
        raise XGBoostError("Tuning needs n_estimators of at least 1.")
    sets = {"training": training.matrix(features, target, ~held)}
    data = [sets["training"].dataset().features.values, target.label[~held]]
    if params.get("tree_method", "hist") == "hist":
        sets["training"] = _binned(sets["training"], params)
    folds = _folds(sets["training"], target, ~held, params.get("seed", 0))
    search = Search(folds, params, names, n_rounds, request.patience)
    study = search.open_study(study_path, data)
    was_interrupted = _run_trials(search, study, n_trials)

    def fit(trial: Any) -> Booster:
        return train(params | trial.params, sets["training"], trial.user_attrs["rounds"])

    best = study.best_trial
    booster = fit(best)
    chosen = {**best.params, "n_estimators": best.user_attrs["rounds"]}
    terminal.say("Best", " ".join(f"-p {name}={value:.4g}" for name, value in chosen.items()))
    training.save(booster, request, target, features)
    if held.any():
        sets["held out"] = training.matrix(features, target, held)
    training.report(booster, target, sets)
    default = next(trial for trial in study.trials if trial.state == best.state)
    rows = [["", "defaults", "tuned"], ["search", f"{default.value:.5g}", f"{best.value:.5g}"]]
    if held.any():
        held_out = sets["held out"].dataset(booster.model.schema)
        scores = (evaluate(each.model, each.params, held_out) for each in (fit(default), booster))
        rows.append(["held out", *(f"{score[search.metric]:.5g}" for score in scores)])
    terminal.table(f"What tuning did to {search.metric}", rows)
    if was_interrupted:
        raise KeyboardInterrupt


def _binned(data: DMatrix, params: dict[str, Any]) -> DMatrix:
    """Slices of it share its cuts, and keep their bins from one trial to the next."""
    options: dict[str, Any] = {name: params.get(name) for name in ("max_bin", "nthread")}
    return QuantileDMatrix(data._views.table(), data.get_label(), **options)


def _folds(
    data: DMatrix, target: Target, rows: np.ndarray, seed: int
) -> list[tuple[DMatrix, DMatrix]]:
    labels = target.label[rows]
    if len(labels) < 2 * _PARTS:
        raise XGBoostError(f"Tuning needs {2 * _PARTS} training rows, and there are {len(labels)}.")
    parts = deal(labels if target.classes else np.zeros(len(labels)), _PARTS, seed)
    n_folds = min(_PARTS, -(-_ROWS_TO_SCORE * _PARTS // len(labels)))
    return [(data.slice(parts != fold), data.slice(parts == fold)) for fold in range(n_folds)]


def _run_trials(search: "Search", study: Any, n_trials: int) -> bool:
    """Returns whether Ctrl-C ended the search, with a trial to show for it."""
    from gpuboost.cli.search import finished

    done = len(finished(study))
    scored = f"{search.metric} on {terminal.count(len(search.folds), 'fold')}"
    resumed = f", {done:,} of them done already" if done else ""
    terminal.say("Search", f"{terminal.count(max(n_trials, done), 'trial')}{resumed}, by {scored}")
    try:
        with terminal.progress() as progress:
            bar = progress.add_task("Tuning", total=n_trials, completed=done)
            for number in range(done + 1, n_trials + 1):
                if search.run_trial(study).number == study.best_trial.number:
                    terminal.say(f"Trial {number}", f"{study.best_value:.5g}")
                progress.update(bar, advance=1, description=f"Trial {number}")
    except KeyboardInterrupt:
        if not finished(study):
            raise
        terminal.note("Interrupted, so the best trial so far is trained. Ctrl-C again quits.")
        return True
    return False
