"""The column to predict: which rows have it, the task that it sets, and the rows held out."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from gpuboost.cli import terminal
from gpuboost.cli.cells import Cells, is_number_type, is_time_type
from gpuboost.cli.meaning import read_as_found
from gpuboost.cli.table_file import FileColumn
from gpuboost.data.adapters import to_matrix
from gpuboost.data.columns import canonical
from gpuboost.errors import XGBoostError
from gpuboost.training.splits import hold_out

MOST_CLASSES = 1000
_MOST_NUMBERED_CLASSES = 20  # more whole numbers than this are taken for a quantity
_FEWEST_ROWS_PER_CLASS = 5


class Task(StrEnum):
    REGRESSION = "regression"
    CLASSIFICATION = "classification"


@dataclass(frozen=True)
class Target:
    name: str
    label: np.ndarray  # the values, or each row's place in `classes`
    classes: list[Any] | None


def read_target(cells: Cells, column: FileColumn, task: Task | None) -> Target:
    """Rows with no target are deleted from the file's table."""
    if is_time_type(column):
        raise XGBoostError(f"The target {column.name!r} holds times, not numbers or classes.")
    n_rows = cells.file.n_rows
    lacking = cells.file.leave_out(cells.is_missing_sql(column, as_text=True))
    values = _values(cells, column, task) if lacking < n_rows else np.zeros(0)
    if values.dtype != object and np.isnan(values).any():
        lacking += cells.file.leave_out(f"coalesce(isnan({cells.number_sql(column)}), true)")
        values = values[~np.isnan(values)]
    if not len(values):
        raise XGBoostError(f"{cells.file.path} has no rows with a value of {column.name!r}.")
    if lacking:
        terminal.note(f"Left out {terminal.count(lacking, 'row')} with no {column.name!r}.")
    if values.dtype != object:
        if np.isinf(values).any():
            row = cells.file.arrays("number")[0][np.isinf(values).argmax()]
            raise XGBoostError(f"The target {column.name!r} is infinite in row {row}.")
        if task == Task.REGRESSION or (task is None and not _looks_like_classes(values)):
            return Target(column.name, values, None)
    return _as_classes(column, values)


def _values(cells: Cells, column: FileColumn, task: Task | None) -> np.ndarray:
    if task == Task.REGRESSION or is_number_type(column) or column.type == "BOOLEAN":
        return cells.numbers(column)
    are_numbers = cells.attempt(column, cells.number_sql(column)) is not None
    are_flags = cells.attempt(column, cells.flag_sql(column)) is not None
    if not are_numbers and (are_flags or task == Task.CLASSIFICATION):
        return cells.texts(column)
    reading = read_as_found(cells, column, ", or pass --task classification")
    return cells.texts(column) if reading.kind == "time" else reading.values


def _looks_like_classes(values: np.ndarray) -> bool:
    distinct = np.unique(values)
    most = min(_MOST_NUMBERED_CLASSES, len(values) // _FEWEST_ROWS_PER_CLASS)
    return len(distinct) == 2 or (2 < len(distinct) <= most and (distinct % 1 == 0).all())


def _as_classes(column: FileColumn, values: np.ndarray) -> Target:
    n_classes = len(set(values.tolist()) - {None})
    if n_classes < 2:
        raise XGBoostError(
            f"The target {column.name!r} has one value, so there is nothing to learn."
        )
    if n_classes > min(MOST_CLASSES, max(len(values) // 2, _MOST_NUMBERED_CLASSES)):
        raise XGBoostError(
            f"The target {column.name!r} has {n_classes:,} distinct values in {len(values):,} "
            "rows, which is too many classes. If it is a quantity, pass --task regression."
        )
    if values.dtype == object:
        codes, schema = to_matrix(values[:, None], feature_types="c")
        return Target(column.name, codes[:, 0], schema.categories[0].tolist())
    distinct, codes = np.unique(values, return_inverse=True)
    as_given = bool if column.type == "BOOLEAN" else canonical
    return Target(column.name, codes, [as_given(value) for value in distinct])


def choose_held_out(target: Target, share: float, seed: int) -> np.ndarray:
    """A mask of random rows. Each class gives the same share, and keeps a row for training."""
    n_rows = len(target.label)
    strata = target.label.astype(np.intp) if target.classes else np.zeros(n_rows, np.intp)
    return hold_out(strata, share, seed)
