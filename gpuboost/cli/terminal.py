"""Printing. Names and cells come from users' files, so none is read as markup or as escapes."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from gpuboost.model.describe import printable

_out = Console(highlight=False)
_err = Console(highlight=False, stderr=True)


def _printable(text: str, console: Console) -> str:
    return printable(text).encode(console.encoding, "backslashreplace").decode(console.encoding)


def say(label: str, text: str, style: str = "bold") -> None:
    _out.print(Text.assemble((f"{label:<10}", style), _printable(text, _out)), soft_wrap=True)


def note(text: str) -> None:
    say("Note", text, "yellow")


def complain(text: str) -> None:
    line = _printable(" ".join(text.splitlines()), _err)
    _err.print(Text.assemble(("Error: ", "bold red"), line), soft_wrap=True)


def table(title: str, rows: Iterable[Sequence[str]]) -> None:
    grid = Table(box=None, show_header=False, padding=(0, 0, 0, 2))
    for row in rows:
        grid.add_row(*(Text(_printable(cell, _out)) for cell in row))
    _out.print(Text(f"\n{title}", "bold"), grid)


def bar(share: float) -> str:
    return ("█" if _out.encoding.startswith("utf") else "#") * round(share * 30)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def progress() -> Progress:
    """Bars that leave no trace, and are drawn only on a terminal."""
    return Progress(
        SpinnerColumn("line"),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        console=_err,
        transient=True,
        disable=not _err.is_terminal,
        redirect_stdout=_out.is_terminal,
    )
