"""Writing predictions, whole or not at all."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpuboost.atomic import replacing
from gpuboost.cli import terminal
from gpuboost.cli.table_file import FileColumn, TableFile, literal
from gpuboost.errors import XGBoostError

# A spreadsheet runs a cell that starts so; a lone sign or a number is harmless.
_FORMULA = r"^([=+\-@\t\r].)"
_SQL_TYPES = {bool: "BOOLEAN", int: "BIGINT", float: "DOUBLE", str: "VARCHAR"}


@dataclass(frozen=True)
class Labels:
    """Row i has the label ``classes[indices[i]]``."""

    indices: np.ndarray
    classes: list[Any]


def check_destination(path: Path, inputs: Sequence[Path]) -> None:
    """Fail before the work is done, not after."""
    if path.is_dir():
        raise XGBoostError(f"Cannot write {path}: it is a directory.")
    if not path.parent.is_dir():
        raise XGBoostError(f"Cannot write {path}: there is no directory {path.parent}.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise XGBoostError(f"Cannot write {path}: permission denied.")
    if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
        raise XGBoostError(f"{path} is an input, and would be overwritten. Choose another name.")


def write_predictions(
    file: TableFile,
    kept: Sequence[FileColumn],
    results: Mapping[str, np.ndarray | Labels],
    path: Path,
) -> None:
    """Write `kept` columns and then `results`: Parquet if the name says so, and else CSV."""
    if taken := [column.name for column in kept if column.name in results]:
        raise XGBoostError(f"Cannot --keep {taken[0]!r}: the output has its own column so named.")
    selected = {column.name: (column.sql, column.type) for column in kept}
    arrays = {}
    for index, (name, values) in enumerate(results.items()):
        if isinstance(values, Labels):
            arrays[f"r{index}"] = values.indices
            selected[name] = _label_sql(f"r{index}", values.classes)
        else:
            arrays[f"r{index}"] = np.ascontiguousarray(values)
            selected[name] = f"r{index}", "DOUBLE"
    file.database.register("results", arrays)
    source = "cells POSITIONAL JOIN results" if kept else "results"
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        options = "FORMAT parquet"
        columns = {name: sql for name, (sql, _) in selected.items()}
    else:
        options = f"FORMAT csv, HEADER, DELIMITER {literal(chr(9) if suffix == '.tsv' else ',')}"
        columns = _for_spreadsheets(file, source, selected)
    listed = ", ".join(
        f'{sql} AS "{name.replace(chr(34), chr(34) * 2)}"' for name, sql in columns.items()
    )
    with replacing(path) as temporary:
        file.rows(
            f"COPY (SELECT {listed} FROM {source}) TO {literal(str(temporary.absolute()))} "
            f"({options}, USE_TMP_FILE false)"
        )


def _label_sql(indices: str, classes: list[Any]) -> tuple[str, str]:
    types = set(map(type, classes))
    kind = float if types == {int, float} else types.pop() if len(types) == 1 else str
    sql_type = _SQL_TYPES.get(kind, "VARCHAR")
    texts = ", ".join(literal(str(label)) for label in classes)
    return f"([{texts}]::{sql_type}[])[{indices} + 1]", sql_type


def _as_text(sql: str) -> str:
    is_formula = f"regexp_matches({sql}, '(?s){_FORMULA}') AND try_cast({sql} AS DOUBLE) IS NULL"
    return f"CASE WHEN {is_formula} THEN '''' || {sql} ELSE {sql} END"


def _for_spreadsheets(
    file: TableFile, source: str, selected: Mapping[str, tuple[str, str]]
) -> dict[str, str]:
    columns = {}
    for name, (sql, sql_type) in selected.items():
        [(heading,)] = file.rows(f"SELECT {_as_text(literal(name))}")
        columns[heading] = _as_text(sql) if sql_type == "VARCHAR" else sql
        if sql_type == "VARCHAR" and file.rows(
            f"SELECT 1 FROM {source} WHERE {_as_text(sql)} != {sql} LIMIT 1"
        ):
            terminal.note(
                f"Cells of {name!r} that a spreadsheet would run as formulas start with an added "
                "apostrophe. Parquet output has them unchanged."
            )
    return columns
