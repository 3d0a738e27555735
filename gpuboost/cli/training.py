"""`gpuboost train`: from a file to a model, and a report on it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from rich.progress import Progress

from gpuboost.backends import choose_backend
from gpuboost.booster import Booster
from gpuboost.callback import ANY_NUMBER, TrainingCallback
from gpuboost.cli import streaming, terminal
from gpuboost.cli.cells import Cells, Notation
from gpuboost.cli.folders import files_of
from gpuboost.cli.meaning import Reading, read_features
from gpuboost.cli.output import check_destination
from gpuboost.cli.table_file import Layout, TableFile
from gpuboost.cli.target import Target, Task, choose_held_out, read_target
from gpuboost.data.dmatrix import DMatrix
from gpuboost.data.sources import some
from gpuboost.errors import XGBoostError
from gpuboost.params import canonical_values
from gpuboost.prediction import evaluate
from gpuboost.training import train

DEFAULT_ETA = 0.1
MOST_ROUNDS = 2000
ROUNDS_WITHOUT_HOLDOUT = 100
PATIENCE = 30
HOLDOUT = 0.2
_TOP_FEATURES = 10


@dataclass(frozen=True)
class Request:
    file: Path
    target: str
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    params: Sequence[tuple[str, Any]] = ()
    task: Task | None = None
    holdout: float = HOLDOUT
    patience: int = PATIENCE
    model: Path | None = None
    layout: Layout = field(default_factory=Layout)
    notation: Notation = field(default_factory=Notation)


class _Bar(TrainingCallback):
    def __init__(self, progress: Progress, n_rounds: int) -> None:
        self.progress = progress
        self.bar = progress.add_task("Training", total=n_rounds)

    def rounds_ahead(self, epoch: int) -> int:
        return ANY_NUMBER

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        scores = [f", {k} {v[-1]:.5g}" for log in evals_log.values() for k, v in log.items()]
        self.progress.update(self.bar, advance=1, description=f"Round {epoch + 1}{''.join(scores)}")
        return False


def prepare(
    request: Request, rounds_without_holdout: int = ROUNDS_WITHOUT_HOLDOUT
) -> tuple[Target, dict[str, Reading], np.ndarray, dict[str, Any]]:
    """Read and describe the file. Also returns the held-out rows, and the parameters."""
    params = {"eta": DEFAULT_ETA, **canonical_values(request.params)}
    if request.model is not None:
        check_destination(request.model, files_of(request.file))
    target, features = _read(request, _task(request.task, params.get("objective")))
    params |= _objective(target, params)
    held = choose_held_out(target, request.holdout, params.get("seed", 0))
    n_rounds = params.setdefault(
        "n_estimators", MOST_ROUNDS if held.any() else rounds_without_holdout
    )
    work = len(held) * len(features) * n_rounds
    device = params.get("device", "auto")
    if device != "auto" or params.get("tree_method") != "exact":
        params["device"] = choose_backend(device, params.get("nthread", 0), work=work).name
    _describe(target, features, held, params)
    return target, features, held, params


def run(request: Request) -> None:
    target, features, held, params = prepare(request)
    n_rounds = params.pop("n_estimators")
    sets: dict[str, DMatrix] = {}
    is_large = any(isinstance(each.values, streaming.Spilled) for each in features.values())
    for name, rows in ("training", ~held), ("held out", held):
        if rows.any() and is_large:
            ref = sets.get("training")
            sets[name] = streaming.streamed_matrix(features, target.label, rows, params, ref)
        elif rows.any():
            sets[name] = matrix(features, target, rows)
    started = time.perf_counter()
    try:
        with terminal.progress() as progress:
            booster = train(
                params,
                sets["training"],
                n_rounds,
                evals=[(sets["held out"], "holdout")] if held.any() else None,
                early_stopping_rounds=request.patience if held.any() else None,
                verbose_eval=False,
                callbacks=[_Bar(progress, n_rounds)],
            )
    except KeyboardInterrupt as interrupt:
        if (partial := getattr(interrupt, "booster", None)) and partial.num_boosted_rounds():
            terminal.note(
                f"Interrupted after {terminal.count(partial.num_boosted_rounds(), 'round')}."
            )
            save(partial, request, target, features)
        raise
    seconds = time.perf_counter() - started
    kept = terminal.count(booster.num_boosted_rounds(), "round")
    terminal.say("Trained", f"{kept} kept of at most {n_rounds:,}, in {seconds:.1f} s")
    save(booster, request, target, features)
    report(booster, target, sets)


def _task(task: Task | None, objective: str | None) -> Task | None:
    if objective is None:
        return task
    classifies = objective.startswith(("binary:", "multi:"))
    implied = Task.CLASSIFICATION if classifies else Task.REGRESSION
    if task not in (None, implied):
        raise XGBoostError(f"--task {task} disagrees with the objective {objective}.")
    return implied


def _read(request: Request, task: Task | None) -> tuple[Target, dict[str, Reading]]:
    with terminal.progress() as progress:
        progress.add_task("Reading the file", total=None)
        file = TableFile(request.file, request.layout, [request.target])
    [target_column] = file.find([request.target], "given as --target")
    dropped = file.find(request.drop, "given to --drop")
    categorical = file.find(request.categorical, "given to --categorical")
    numeric = file.find(request.numeric, "given to --numeric")
    if target_column in (*dropped, *categorical, *numeric):
        raise XGBoostError(
            f"{target_column.name!r} is the target, so --drop, --categorical and --numeric do not "
            "apply to it. --task says how to read it."
        )
    if both := [column.name for column in categorical if column in numeric]:
        raise XGBoostError(f"{some(both)} cannot be both --categorical and --numeric.")
    columns = [column for column in file.columns if column not in (target_column, *dropped)]
    cells = Cells(file, request.notation, [target_column, *columns])
    target = read_target(cells, target_column, task)
    keep = streaming.keeper(len(target.label), len(columns))
    features = read_features(cells, columns, categorical, numeric, keep)
    if not features:
        raise XGBoostError(f"{request.file} has no column left to learn from.")
    return target, features


def _objective(target: Target, params: dict[str, Any]) -> dict[str, Any]:
    if target.classes is None:
        return {"objective": params.get("objective", "reg:squarederror")}
    n_classes = len(target.classes)
    objective = params.get("objective", "binary:logistic" if n_classes == 2 else "multi:softprob")
    is_multi = objective.startswith("multi:")
    if params.get("num_class", n_classes) != n_classes or not (is_multi or n_classes == 2):
        asked = f"num_class={params.get('num_class')}" if "num_class" in params else objective
        raise XGBoostError(f"{target.name!r} has {n_classes} classes, which does not fit {asked}.")
    return {"objective": objective, "num_class": n_classes if is_multi else 0}


def matrix(features: dict[str, Reading], target: Target, rows: np.ndarray) -> DMatrix:
    return DMatrix._borrowing(
        {name: reading.values[rows] for name, reading in features.items()},
        target.label[rows],
        feature_types=["c" if each.kind == "category" else "float" for each in features.values()],
    )


def _describe(
    target: Target, features: dict[str, Reading], held: np.ndarray, params: dict[str, Any]
) -> None:
    n_categorical = sum(reading.kind == "category" for reading in features.values())
    terminal.say(
        "Data",
        f"{terminal.count(len(held), 'row')} ({held.sum():,} held out), "
        f"{terminal.count(len(features), 'feature')} ({n_categorical:,} categorical)",
    )
    task = f"regression on {target.name!r}"
    if target.classes is not None:
        task = f"classification of {target.name!r} into {some(target.classes)}"
    terminal.say("Task", f"{task}, by {params['objective']}")
    if target.classes and len(target.classes) > 2 and not isinstance(target.classes[0], str):
        terminal.note("If those numbers are a quantity, pass --task regression.")
    terminal.say("Device", params.get("device", "cpu"))


def save(booster: Booster, request: Request, target: Target, features: dict[str, Reading]) -> None:
    if request.model is None:
        terminal.say("Model", "not saved; pass --model model.json to keep it")
        return
    notation = request.notation
    metadata: dict[str, Any] = {
        "file": {
            "times": [name for name, reading in features.items() if reading.kind == "time"],
            "missing": list(notation.missing),
            "date_format": notation.date_format,
        }
    }
    if target.classes is not None:
        metadata["classes"] = target.classes
    booster.model = replace(booster.model, metadata={**booster.model.metadata, **metadata})
    booster.save_model(request.model)
    terminal.say("Model", f"saved to {request.model}")


def report(booster: Booster, target: Target, sets: dict[str, DMatrix]) -> None:
    model = booster.model
    usual = {"binary": ("auc", "error"), "multi": ("merror",)}.get(
        model.objective.split(":")[0], ("rmse",)
    )
    watched = booster.evals_result.get("holdout", booster.params.eval_metric)
    params = replace(booster.params, eval_metric=tuple(dict.fromkeys([*watched, *usual])))
    columns = []
    for data in sets.values():
        scores = evaluate(model, params, data.dataset(model.schema))
        if target.classes is None:
            variance = data.get_label().var()
            scores["r2"] = 1 - scores["rmse"] ** 2 / variance if variance else np.nan
        else:
            scores["accuracy"] = 1 - scores[usual[-1]]
        columns.append(scores)
    rows = [[name, *(f"{scores[name]:.5g}" for scores in columns)] for name in columns[0]]
    terminal.table("Scores", [["", *sets], *rows])

    gains = booster.get_score(importance_type="total_gain")
    total = sum(gains.values())
    if total:
        top = sorted(gains, key=gains.__getitem__, reverse=True)[:_TOP_FEATURES]
        shares = [(name, gains[name] / total) for name in top]
        terminal.table(
            "Top features, by share of the gain",
            [[name, f"{share:6.1%}", terminal.bar(share)] for name, share in shares],
        )
