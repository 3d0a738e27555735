"""What each column of a training file means: a number, a time, categories, or nothing."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gpuboost.cli import terminal
from gpuboost.cli.cells import CLOCK_TIME, ISO_TIME, Cells, is_number_type, is_time_type
from gpuboost.cli.table_file import FileColumn
from gpuboost.data.categories import MAX_CATEGORIES
from gpuboost.errors import XGBoostError

Kind = Literal["number", "time", "category"]

# Wider than what can be read, so that such cells are refused instead of becoming categories.
_LIKE_A_NUMBER = r"[-+]?[$€£¥]? ?(\d+|\d{1,3}([.,'' \x{a0}\x{202f}]\d{3})+)([.,]\d+)? ?[%$€£]?"
_LIKE_A_TIME = (
    rf"{ISO_TIME}|{CLOCK_TIME}|\d\d?[-/]\d\d?[-/]\d\d(\d\d)?( .*)?|\d\d?\.\d\d?\.\d{{4}}( .*)?"
)
_ID_NAME = re.compile(
    r"(?i:(.*[ _.])?id|column \d+|unnamed: \d+|__index_level_\d+__|index|row[ _.]?(names?|number)?)"
    r"|.*[a-z]I[dD]"
)
_FEWEST_IDENTIFIERS = 20


@dataclass(frozen=True)
class Reading:
    kind: Kind
    values: np.ndarray  # floats with NaN, or for categories of text, objects with None


def read_as_found(cells: Cells, column: FileColumn, remedy: str) -> Reading:
    """`remedy` continues the advice for a stray cell among numbers or times."""
    if is_time_type(column):
        return Reading("time", cells.times(column))
    if column.type.endswith("]") or column.type.startswith(("STRUCT", "MAP", "UNION")):
        raise XGBoostError(f"Column {column.name!r} has the nested type {column.type}. --drop it.")
    values = cells.attempt(column, cells.number_sql(column))
    if values is not None and not _holds_codes(cells, column):
        return Reading("number", values)
    if values is not None:
        terminal.note(
            f"{column.name!r} has leading zeros, so it is read as codes; --numeric says otherwise."
        )
        return Reading("category", cells.texts(column))
    kind = _kind_of_text(cells, column)
    if kind == "category":
        return Reading(kind, cells.texts(column))
    return Reading(kind, (cells.numbers if kind == "number" else cells.times)(column, remedy))


def _holds_codes(cells: Cells, column: FileColumn) -> bool:
    """Digits with leading zeros, to one width or often enough not to be a slip."""
    if column.type != "VARCHAR":
        return False
    text = cells.text_sql(column)
    [(padded,)] = cells.file.rows(
        f"SELECT count(*) FROM cells WHERE trim({column.sql})[:2] BETWEEN '00' AND '09'"
    )
    if not padded:
        return False
    [(present, widths, digits)] = cells.file.rows(
        f"SELECT count(x), count(DISTINCT length(x)), bool_and(regexp_full_match(x, '\\d+')) "
        f"FROM (SELECT {text} AS x FROM cells)"
    )
    return bool(digits and (widths == 1 or padded * 20 >= present))


def _kind_of_text(cells: Cells, column: FileColumn) -> Kind:
    """Judged by distinct values, since a marker for missing may fill most rows."""
    number = f"({cells.number_sql(column)} IS NOT NULL OR regexp_full_match(x, '{_LIKE_A_NUMBER}'))"
    time = f"({cells.time_sql(column)} IS NOT NULL OR regexp_full_match(x, '{_LIKE_A_TIME}'))"
    [(distinct, numbers, times, flags, padded, word)] = cells.file.rows(
        f"SELECT count(*), count(*) FILTER ({number}), count(*) FILTER ({time}), "
        f"count({cells.flag_sql(column)}), count(*) FILTER (regexp_full_match(x, '0\\d+')), "
        f"min(x) FILTER (NOT {number}) FROM (SELECT *, {cells.text_sql(column)} AS x "
        f"FROM (SELECT DISTINCT {column.sql} FROM cells)) WHERE x IS NOT NULL"
    )

    def nearly_all(count: int) -> bool:
        return count == distinct or count >= max(10, 5 * (distinct - count))

    if flags == distinct or (nearly_all(numbers) and padded * 20 < numbers):
        return "number"
    if nearly_all(times):
        return "time"
    if numbers * 2 > distinct and word is not None:
        terminal.note(
            f"{column.name!r} is read as categories, since it holds {word[:60]!r} beside numbers. "
            "If that marks a missing value, pass --missing."
        )
    return "category"


def read_categories(cells: Cells, column: FileColumn, known: Sequence[str] = ()) -> np.ndarray:
    return cells.numbers(column) if is_number_type(column) else cells.texts(column, known)


def read_features(
    cells: Cells,
    columns: Sequence[FileColumn],
    categorical: Sequence[FileColumn],
    numeric: Sequence[FileColumn],
    keep: Callable[[np.ndarray], np.ndarray],
) -> dict[str, Reading]:
    """The columns worth learning from. Those that the user typed are always kept."""
    features, empty = {}, []
    remedy = ", or pass --categorical or --drop for the column"
    with terminal.progress() as progress:
        for column in progress.track(columns, description="Reading columns"):
            if column in categorical:
                features[column.name] = Reading("category", keep(read_categories(cells, column)))
            elif column in numeric:
                features[column.name] = Reading("number", keep(cells.numbers(column)))
            else:
                reading = read_as_found(cells, column, remedy)
                if reading.kind != "category" and np.isnan(reading.values).all():
                    empty.append(repr(column.name))
                elif not _is_identifier(column.name, reading):
                    features[column.name] = Reading(reading.kind, keep(reading.values))
    if empty:
        terminal.note(f"Left out for having no values: {', '.join(empty)}.")
    return features


def _is_identifier(name: str, reading: Reading) -> bool:
    """Trees would learn such a column by heart, and gain nothing on new rows."""
    values = reading.values
    if reading.kind == "category":
        cells = values.tolist()
        present, distinct = len(cells) - cells.count(None), len(set(cells) - {None})
        found = distinct > max(present // 2, _FEWEST_IDENTIFIERS) or distinct > MAX_CATEGORIES
        keep = "--categorical keeps it" if distinct <= MAX_CATEGORIES else "that is too many"
    elif reading.kind == "number" and _ID_NAME.fullmatch(name):
        present, distinct = len(values), len(np.unique(values))
        found = distinct == present > _FEWEST_IDENTIFIERS and bool((values == values.round()).all())
        keep = "--numeric keeps it"
    else:
        return False
    if found:
        terminal.note(
            f"{name!r} is left out as an identifier, with {distinct:,} values in {present:,} "
            f"rows; {keep}."
        )
    return found
