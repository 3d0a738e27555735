"""The commands, their options and their help; and errors as one line."""

import sys
import warnings
from collections.abc import Sequence
from enum import StrEnum
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, NoReturn

import duckdb
import typer

from gpuboost.cli import doctor, predicting, terminal, training
from gpuboost.cli.cells import Notation
from gpuboost.cli.table_file import Layout
from gpuboost.cli.target import Task
from gpuboost.errors import XGBoostError

_INTERRUPTED = 130

app = typer.Typer(
    add_completion=False,
    rich_markup_mode="markdown",
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    help="""Gradient-boosted trees for CSV and Parquet tables, with one model on every GPU and CPU.

    Start with `gpuboost demo`. Then, on your own data:

    * `gpuboost train houses.csv --target price --model model.json`
    * `gpuboost predict model.json new.csv --output prices.csv`
    """,
)


class Encoding(StrEnum):
    UTF_8 = "utf-8"
    UTF_16 = "utf-16"
    LATIN_1 = "latin-1"


class DecimalMark(StrEnum):
    POINT = "."
    COMMA = ","


def _reading(help: str, metavar: str | None = None, **options: Any) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Reading the file", **options)


def _columns(help: str) -> Any:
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


@app.command("train")
def train_command(
    file: File,
    target: Annotated[
        str, typer.Option("--target", "-t", metavar="COL", help="The column to predict.")
    ],
    model: ModelOut = None,
    param: Annotated[
        list[str] | None,
        typer.Option(
            "--param",
            "-p",
            metavar="KEY=VALUE",
            help=f"An XGBoost parameter, such as `max_depth=4`. May be repeated. Here `eta` "
            f"defaults to {training.DEFAULT_ETA} and `n_estimators` to {training.MOST_ROUNDS}.",
        ),
    ] = None,
    task: Annotated[
        Task | None,
        typer.Option(
            metavar="TASK",
            help="`regression` or `classification`. By default, text or a few whole "
            "numbers are taken as classes.",
        ),
    ] = None,
    holdout: Annotated[
        float,
        typer.Option(
            metavar="SHARE",
            help="The share of rows kept out of training, to stop early and to score. With 0, "
            f"`n_estimators` defaults to {training.ROUNDS_WITHOUT_HOLDOUT}.",
        ),
    ] = training.HOLDOUT,
    patience: Annotated[
        int,
        typer.Option(min=0, metavar="N", help="Stop after N rounds with no gain; 0 never stops."),
    ] = training.PATIENCE,
    device: Device = None,
    drop: Annotated[
        list[str] | None, _columns("Leave out a column, such as one unknown when predicting.")
    ] = None,
    categorical: Annotated[
        list[str] | None, _columns("Read a column as categories, such as postcodes.")
    ] = None,
    numeric: Annotated[
        list[str] | None, _columns("Read a column as numbers, even with leading zeros.")
    ] = None,
    missing: Missing = None,
    not_missing: Annotated[
        list[str] | None, _reading("Is a value after all, as NA is for Namibia.", "TEXT")
    ] = None,
    decimal: Decimal = None,
    date_format: DateFormat = None,
    delimiter: Delimiter = None,
    skip_rows: SkipRows = None,
    encoding: TextEncoding = Encoding.UTF_8,
) -> None:
    """Train a model to predict one column of a table from the others.

    The table needs no preparation: text becomes categories, blanks are missing values, dates
    become numbers, and identifiers and rows with no target are left out. Training stops when
    the held-out score stops improving.

    `gpuboost train churn.csv --target Churn --model churn.json`

    If the held-out score is far worse than the training score, the model is learning noise:
    try `--param max_depth=3 --param subsample=0.8`. If it is too good to be true, see whether
    a top feature gives the answer away, and `--drop` it.
    """
    if not 0 <= holdout < 1:
        raise XGBoostError(f"--holdout must be at least 0 and below 1, not {holdout}.")
    request = training.Request(
        file,
        target,
        drop or (),
        categorical or (),
        numeric or (),
        [*map(_split_param, param or ()), ("device", device)],
        task,
        holdout,
        patience,
        model,
        Layout(delimiter, skip_rows, encoding),
        Notation(tuple(missing or ()), tuple(not_missing or ()), decimal, date_format),
    )
    training.run(request)


def _split_param(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise XGBoostError(f"--param takes KEY=VALUE, such as max_depth=4, not {text!r}.")
    return name.strip(), value.strip()


@app.command("predict")
def predict_command(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A model that gpuboost or XGBoost saved.")
    ],
    file: File,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="OUT", help="Parquet if named so, otherwise CSV."),
    ],
    keep: Annotated[
        list[str] | None, _columns("Copy a column to the output, such as an identifier.")
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add each feature's SHAP value, and the bias.")
    ] = False,
    device: Device = None,
    missing: Missing = None,
    decimal: Decimal = None,
    date_format: DateFormat = None,
    delimiter: Delimiter = None,
    skip_rows: SkipRows = None,
    encoding: TextEncoding = Encoding.UTF_8,
) -> None:
    """Write a prediction for each row of a table.

    Columns are found by name and read as they were in training; others are ignored. The column
    `prediction` holds the value or the class, and `probability_LABEL` the chance of each class.
    With `--explain`, `shap_FEATURE` holds what each feature adds to `bias` to give the margin.

    `gpuboost predict churn.json customers.csv --output risk.csv --keep customerID`
    """
    layout = Layout(delimiter, skip_rows, encoding)
    notation = Notation(tuple(missing or ()), (), decimal, date_format)
    predicting.run(model, file, output, keep or (), explain, device, layout, notation)


@app.command("doctor")
def doctor_command() -> None:
    """Check the installation, and say how to mend what is missing.

    Trains a small model on each device and compares it with the NumPy reference. Having no GPU
    is not a failure.
    """
    if not doctor.run():
        raise typer.Exit(1)


@app.command("demo")
def demo_command(device: Device = None, model: ModelOut = None) -> None:
    """Predict the prices of 53,940 diamonds, from a table that comes with gpuboost."""
    folder = resources.files("gpuboost.cli") / "demo_data"
    terminal.say("Demo", (folder / "CREDIT.txt").read_text("utf-8").splitlines()[0])
    with resources.as_file(folder / "diamonds.parquet") as file:
        terminal.say("Runs", f"gpuboost train {file} --target price")
        training.run(training.Request(file, "price", params=[("device", device)], model=model))
    print()
    terminal.say("Next", "gpuboost train YOUR_FILE --target COLUMN --model model.json")


def run(arguments: Sequence[str]) -> int:
    """Run a command line, and return its exit status."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: terminal.note(str(message))
            status = app(list(arguments) or ["--help"], "gpuboost", standalone_mode=False)
        return int(status or 0)
    except (KeyboardInterrupt, typer.Abort):
        return _INTERRUPTED
    except typer.TyperException as error:
        terminal.complain(f"{error.format_message()} See --help.")
        return 2
    except OSError as error:
        terminal.complain(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except (XGBoostError, duckdb.Error) as error:
        terminal.complain(str(error).split("\n\n")[0])
    except MemoryError:
        terminal.complain("Out of memory. Use fewer rows or columns.")
    return 1


def main() -> NoReturn:
    sys.exit(run(sys.argv[1:]))
