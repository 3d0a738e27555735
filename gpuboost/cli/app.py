"""The commands, their options and their help; and errors as one line."""

import sys
import warnings
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Annotated, NoReturn

import duckdb
import typer

from gpuboost.cli import doctor, options, predicting, terminal, training, tuning
from gpuboost.cli.cells import Notation
from gpuboost.cli.table_file import Layout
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


@app.command("train")
def train_command(
    file: options.File,
    target: options.Target,
    model: options.ModelOut = None,
    param: options.Param = None,
    task: options.TaskKind = None,
    holdout: Annotated[
        float,
        typer.Option(
            metavar="SHARE",
            help="The share of rows kept out of training, to stop early and to score. With 0, "
            f"`n_estimators` defaults to {training.ROUNDS_WITHOUT_HOLDOUT}.",
        ),
    ] = training.HOLDOUT,
    patience: options.Patience = training.PATIENCE,
    device: options.Device = None,
    drop: options.Drop = None,
    categorical: options.Categorical = None,
    numeric: options.Numeric = None,
    missing: options.Missing = None,
    not_missing: options.NotMissing = None,
    decimal: options.Decimal = None,
    date_format: options.DateFormat = None,
    delimiter: options.Delimiter = None,
    skip_rows: options.SkipRows = None,
    encoding: options.TextEncoding = options.Encoding.UTF_8,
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
    training.run(options.request(**locals()))


@app.command("tune")
def tune_command(
    file: options.File,
    target: options.Target,
    trials: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many, with those that --study has already.")
    ] = tuning.TRIALS,
    model: options.ModelOut = None,
    study: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="Keep the trials here, and resume from any it holds."),
    ] = None,
    param: options.Param = None,
    task: options.TaskKind = None,
    holdout: Annotated[
        float,
        typer.Option(metavar="SHARE", help="The share of rows kept out of the search, to score."),
    ] = training.HOLDOUT,
    patience: options.Patience = training.PATIENCE,
    device: options.Device = None,
    drop: options.Drop = None,
    categorical: options.Categorical = None,
    numeric: options.Numeric = None,
    missing: options.Missing = None,
    not_missing: options.NotMissing = None,
    decimal: options.Decimal = None,
    date_format: options.DateFormat = None,
    delimiter: options.Delimiter = None,
    skip_rows: options.SkipRows = None,
    encoding: options.TextEncoding = options.Encoding.UTF_8,
) -> None:
    """Search for the best parameters, and train a model with them. Needs `gpuboost[optuna]`.

    Reads the table as `train` does, and searches depth, learning rate, sampling and
    regularisation. A parameter given by `--param` is not searched. The report compares the best
    trial with the defaults, on rows that the search never saw.

    `gpuboost tune churn.csv --target Churn --trials 50 --study churn.study --model churn.json`
    """
    tuning.run(options.request(**locals()), trials, study)


@app.command("predict")
def predict_command(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A model that gpuboost or XGBoost saved.")
    ],
    file: options.File,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="OUT", help="Parquet if named so, otherwise CSV."),
    ],
    keep: Annotated[
        list[str] | None, options.columns("Copy a column to the output, such as an identifier.")
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add each feature's SHAP value, and the bias.")
    ] = False,
    device: options.Device = None,
    missing: options.Missing = None,
    decimal: options.Decimal = None,
    date_format: options.DateFormat = None,
    delimiter: options.Delimiter = None,
    skip_rows: options.SkipRows = None,
    encoding: options.TextEncoding = options.Encoding.UTF_8,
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
def demo_command(device: options.Device = None, model: options.ModelOut = None) -> None:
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
