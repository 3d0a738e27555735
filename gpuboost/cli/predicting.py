"""`gpuboost predict`: reads a file as training read its own, and writes a row for each row."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gpuboost.booster import Booster
from gpuboost.cli import streaming, terminal
from gpuboost.cli.cells import Cells, Notation, is_time_type
from gpuboost.cli.folders import files_of
from gpuboost.cli.meaning import read_categories
from gpuboost.cli.output import Labels, check_destination, write_predictions
from gpuboost.cli.table_file import FileColumn, Layout, TableFile
from gpuboost.data.sources import some
from gpuboost.errors import XGBoostError
from gpuboost.model.model import Model

Results = dict[str, np.ndarray | Labels]  # by heading


def run(
    model_path: Path,
    path: Path,
    output: Path,
    keep: Sequence[str],
    explain: bool,
    device: str | None,
    layout: Layout,
    notation: Notation,
) -> None:
    check_destination(output, [model_path, *files_of(path)])
    booster = Booster({"device": device}, model_file=model_path)
    model = booster.model
    trained = _training_file(model, model_path)
    notation = replace(
        notation,
        missing=(*notation.missing, *trained.get("missing", ())),
        date_format=notation.date_format or trained.get("date_format"),
    )
    with terminal.progress() as progress:
        step = progress.add_task("Reading the file", total=None)
        file = TableFile(path, layout, model.schema.names or ())
        kept = file.find(keep, "given to --keep")
        columns = _feature_columns(file, model, kept)
        cells = Cells(file, notation, columns)
        names = model.schema.names or [column.name for column in columns]
        unseen: dict[str, set[str]] = defaultdict(set)

        def predict() -> Results:
            table = {
                name: _read_feature(cells, column, model, feature, trained.get("times"), unseen)
                for feature, (name, column) in enumerate(zip(names, columns, strict=True))
            }
            found = _results(model, booster.inplace_predict(table, strict_shape=True), model_path)
            if explain:
                values = booster.predict(table, pred_contribs=True, strict_shape=True)
                found |= _explanations(model, names, values, model_path)
            return found

        progress.update(step, description="Explaining" if explain else "Predicting")
        width = len(columns) * (1 + explain * model.n_outputs) + model.n_outputs
        is_large = file.n_rows * width > streaming.MOST_CELLS_IN_MEMORY
        results = _in_batches(file, width, predict) if is_large else predict()
        for name, values in unseen.items():
            terminal.note(
                f"{name!r} holds values that training did not see, which count as missing: "
                f"{some(sorted(values), 3)}."
            )
        progress.update(step, description="Writing")
        write_predictions(file, kept, results, output)
    terminal.say("Wrote", f"{terminal.count(file.n_rows, 'row')} to {output}")
    if explain and model.objective.startswith("binary:") and model.n_outputs == 1:
        positive = _classes(model, 2, model_path)[1]
        terminal.note(f"Positive SHAP values speak for the class {positive!r}.")


def _in_batches(file: TableFile, width: int, predict: Callable[[], Results]) -> Results:
    """The results wait in a file, from which they come mapped."""
    n_rows, first, spill = file.n_rows, 0, None
    for _ in file.windows(streaming.rows_in_a_batch(width)):
        latest = predict()
        arrays = [each.indices if isinstance(each, Labels) else each for each in latest.values()]
        spill = spill or streaming.Spill(n_rows, len(arrays))
        for column, values in enumerate(arrays):
            spill.write(column, first, values)
        first += len(arrays[0])
    assert spill
    results: Results = {}
    for column, (name, like) in enumerate(latest.items()):
        values = spill.read(column, arrays[column].dtype)
        results[name] = replace(like, indices=values) if isinstance(like, Labels) else values
    return results


def _training_file(model: Model, model_path: Path) -> dict[str, Any]:
    """What `gpuboost train` noted about its file; empty for a model from elsewhere."""
    noted = model.metadata.get("file", {})
    lists = [noted.get(key, []) for key in ("times", "missing")] if type(noted) is dict else [0]
    if not all(type(items) is list and all(type(x) is str for x in items) for items in lists) or (
        not isinstance(noted.get("date_format"), str | None)
    ):
        raise XGBoostError(
            f"{model_path} is damaged: its notes on the training file are malformed."
        )
    return dict(noted)


def _feature_columns(file: TableFile, model: Model, kept: Sequence[FileColumn]) -> list[FileColumn]:
    if model.schema.names is not None:
        return file.find(model.schema.names, "which the model needs")
    columns = [column for column in file.columns if column not in kept]
    if len(columns) != model.schema.n_features:
        raise XGBoostError(
            f"The model has {model.schema.n_features} features and no names for them, but "
            f"{file.path} has {len(columns)} columns. Name each other column with --keep."
        )
    return columns


def _read_feature(
    cells: Cells,
    column: FileColumn,
    model: Model,
    feature: int,
    times: Sequence[str] | None,
    unseen: dict[str, set[str]],
) -> np.ndarray:
    """Categories that the model lacks are added to `unseen`, by column."""
    categories = model.schema.categories.get(feature)
    if categories is not None and categories.dtype == object:
        values = read_categories(cells, column, categories.tolist())
        if values.dtype == object and (new := set(values.tolist()) - {None, *categories}):
            unseen[column.name] |= new
        return values
    if times is not None and model.schema.names:
        is_time = model.schema.names[feature] in times
        return cells.times(column) if is_time else cells.numbers(column)
    # A model trained in Python does not record which of its numbers were times.
    if is_time_type(column) or (
        cells.attempt(column, cells.number_sql(column)) is None
        and cells.attempt(column, cells.time_sql(column)) is not None
    ):
        return cells.times(column)
    return cells.numbers(column)


def _classes(model: Model, n_classes: int, path: Path) -> list[Any]:
    classes = model.metadata.get("classes", list(range(n_classes)))
    if not isinstance(classes, list) or len(classes) != n_classes:
        raise XGBoostError(f"{path} is damaged: it does not have a label for each of its classes.")
    return classes


def _results(model: Model, predicted: np.ndarray, path: Path) -> Results:
    is_multi = model.objective.startswith("multi:")
    if not is_multi and model.n_outputs > 1:
        return {f"prediction_{output}": values for output, values in enumerate(predicted.T)}
    if not is_multi and not model.objective.startswith("binary:"):
        return {"prediction": predicted[:, 0]}
    n_classes = model.n_outputs if is_multi else 2
    classes = _classes(model, n_classes, path)
    if model.objective == "multi:softmax":
        return {"prediction": Labels(predicted[:, 0].astype(np.int32), classes)}
    if model.objective in ("binary:hinge", "binary:logitraw"):
        return {"prediction": Labels((predicted[:, 0] > 0).astype(np.int32), classes)}
    probabilities = predicted if is_multi else np.c_[1 - predicted, predicted]
    return {
        "prediction": Labels(probabilities.argmax(axis=1), classes),
        **{f"probability_{label}": p for label, p in zip(classes, probabilities.T, strict=True)},
    }


def _explanations(
    model: Model, names: Sequence[str], values: np.ndarray, path: Path
) -> dict[str, np.ndarray]:
    """A column for each output and feature of (rows, outputs, features + 1) `values`."""
    outputs: Sequence[Any] = range(model.n_outputs)
    if model.objective.startswith("multi:"):
        outputs = _classes(model, model.n_outputs, path)
    columns = {}
    for place, output in enumerate(outputs):
        tag = f"_{output}" if len(outputs) > 1 else ""
        headings = [*(f"shap{tag}_{name}" for name in names), f"bias{tag}"]
        for heading, column in zip(headings, values[:, place].T, strict=True):
            if heading in columns:
                raise XGBoostError(
                    f"Two pairs of a class and a feature would share the column {heading!r}. "
                    "Rename the class or the feature, or explain this model in Python."
                )
            columns[heading] = column
    return columns
