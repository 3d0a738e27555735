"""The options that several commands share."""

from enum import StrEnum
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any

import typer

from gpuboost.cli import training
from gpuboost.cli.cells import Notation
from gpuboost.cli.table_file import Layout
from gpuboost.cli.target import Task
from gpuboost.errors import XGBoostError


class Encoding(StrEnum):
    UTF_8 = "utf-8"
    UTF_16 = "utf-16"
    LATIN_1 = "latin-1"


class DecimalMark(StrEnum):
    POINT = "."
    COMMA = ","


def _reading(help: str, metavar: str | None = None, **options: Any) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Reading the file", **options)


def columns(help: str) -> Any:
    return typer.Option(help=f"{help} May be repeated.", metavar="COL", rich_help_panel="Columns")


File = Annotated[Path, typer.Argument(metavar="FILE", help="A CSV or Parquet table with a header.")]
Device = Annotated[
    str | None,
    typer.Option(
        "--device",
        metavar="DEVICE",
        help="`auto` (the default), `cpu`, `cuda`, `cuda:N` or `reference`. The results are equal.",
    ),
]
ModelOut = Annotated[
    Path | None,
    typer.Option(
        "--model", "-m", metavar="OUT", help="Save the model here, as JSON if named `*.json`."
    ),
]
Missing = Annotated[
    list[str] | None,
    _reading(
        "Marks a missing cell, besides blanks, NA, N/A, NaN and NULL. May be repeated.", "TEXT"
    ),
]
Decimal = Annotated[
    DecimalMark | None,
    _reading("The decimal mark, where cells like 1,234 leave it open. The other groups thousands."),
]
DateFormat = Annotated[
    str | None,
    _reading("How dates are written if not as 2024-12-31, such as `%d/%m/%Y`.", "FORMAT"),
]
Delimiter = Annotated[str | None, _reading("The CSV separator, if it is found wrongly.", "CHAR")]
SkipRows = Annotated[
    int | None, _reading("Lines above the CSV header, if they are found wrongly.", "N", min=0)
]
TextEncoding = Annotated[Encoding, _reading("The CSV file's encoding.", case_sensitive=False)]


Target = Annotated[
    str, typer.Option("--target", "-t", metavar="COL", help="The column to predict.")
]
Param = Annotated[
    list[str] | None,
    typer.Option(
        "--param",
        "-p",
        metavar="KEY=VALUE",
        help=f"An XGBoost parameter, such as `max_depth=4`. May be repeated. Here `eta` "
        f"defaults to {training.DEFAULT_ETA} and `n_estimators` to {training.MOST_ROUNDS}.",
    ),
]
TaskKind = Annotated[
    Task | None,
    typer.Option(
        metavar="TASK",
        help="`regression` or `classification`. By default, text or a few whole "
        "numbers are taken as classes.",
    ),
]
Patience = Annotated[
    int, typer.Option(min=0, metavar="N", help="Stop after N rounds with no gain; 0 never stops.")
]
Drop = Annotated[
    list[str] | None, columns("Leave out a column, such as one unknown when predicting.")
]
Categorical = Annotated[
    list[str] | None, columns("Read a column as categories, such as postcodes.")
]
Numeric = Annotated[list[str] | None, columns("Read a column as numbers, even with leading zeros.")]
NotMissing = Annotated[
    list[str] | None, _reading("Is a value after all, as NA is for Namibia.", "TEXT")
]


def request(**options: Any) -> training.Request:
    """From the options that `train` and `tune` share."""
    given = SimpleNamespace(**options)
    if not 0 <= given.holdout < 1:
        raise XGBoostError(f"--holdout must be at least 0 and below 1, not {given.holdout}.")
    markers = tuple(given.missing or ()), tuple(given.not_missing or ())
    return training.Request(
        given.file,
        given.target,
        given.drop or (),
        given.categorical or (),
        given.numeric or (),
        [*map(_split_param, given.param or ()), ("device", given.device)],
        given.task,
        given.holdout,
        given.patience,
        given.model,
        Layout(given.delimiter, given.skip_rows, given.encoding),
        Notation(*markers, given.decimal, given.date_format),
    )


def _split_param(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise XGBoostError(f"--param takes KEY=VALUE, such as max_depth=4, not {text!r}.")
    return name.strip(), value.strip()
