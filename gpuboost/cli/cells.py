"""Reading a file's columns as numbers, times or text."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from gpuboost.cli import terminal
from gpuboost.cli.table_file import FileColumn, TableFile, literal
from gpuboost.data.categories import as_levels
from gpuboost.data.columns import from_array, parse_number
from gpuboost.errors import XGBoostError

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "\\N")
ISO_TIME = r"\d{4}[-/]\d\d?[-/]\d\d?([ T].*)?"
CLOCK_TIME = r"\d\d?:\d\d(:\d\d(\.\d+)?)?"

_NUMBER_TYPE = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\([\d,]+\)")
_TIME_TYPE = re.compile(r"DATE|INTERVAL|TIME[A-Z_ ]*")
_ROWS_SAMPLED = 20_000


@dataclass(frozen=True)
class Notation:
    """How the user says that cells are written."""

    missing: tuple[str, ...] = ()  # besides MISSING
    not_missing: tuple[str, ...] = ()
    decimal: str | None = None
    date_format: str | None = None


def is_number_type(column: FileColumn) -> bool:
    return _NUMBER_TYPE.fullmatch(column.type) is not None


def is_time_type(column: FileColumn) -> bool:
    return _TIME_TYPE.fullmatch(column.type) is not None


def tidy(text: str) -> str:
    """Padding, no-break spaces and the way that accents are stored make no new category."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip()


def _thousands(decimal: str) -> str:
    """A pattern for what may group digits; with no known decimal mark, only spaces do."""
    other_mark = {".": ",", ",": "."}.get(decimal, "")
    return rf"[{other_mark} \x{{a0}}\x{{202f}}]"


def _is_number_sql(text: str, decimal: str) -> str:
    whole = rf"(\d*|[1-9]\d{{0,2}}({_thousands(decimal)}\d{{3}})+)"
    fraction = rf"([{decimal}]\d+)?" if decimal else ""
    return rf"regexp_full_match({text}, '[-+]?{whole}{fraction}([eE][-+]?\d+)?')"


class Cells:
    """The cells of `columns`. Those that cannot be read as asked are errors, never guesses."""

    def __init__(self, file: TableFile, notation: Notation, columns: Sequence[FileColumn]) -> None:
        self.file = file
        self.notation = notation
        self._markers = {*MISSING, *map(tidy, notation.missing)} - set(notation.not_missing)
        self._marks = {} if notation.decimal else self._find_decimal_marks(columns)
        found = set(self._marks.values())
        self._usual_mark = notation.decimal or (min(found) if len(found) == 1 else "")
        # Spreadsheets separate with semicolons where the comma is the decimal mark.
        self._doubts_points = not self._usual_mark and (bool(found) or file.delimiter == ";")
        if "," in found:
            terminal.note("Cells such as 3,14 are read as numbers with a decimal comma.")

    def _find_decimal_marks(self, columns: Sequence[FileColumn]) -> dict[FileColumn, str]:
        """For the columns whose cells settle it: 3,14 does, and 3,141 does not."""
        texts = [column for column in columns if column.type == "VARCHAR"]
        if not texts:
            return {}
        # The patterns are slow, and most cells are plain numbers that need neither.
        is_plain = "x LIKE '%._%' AND x NOT LIKE '%.___' AND try_cast(x AS DOUBLE) IS NOT NULL"
        vote = f"{_is_number_sql('x', ',')}::INT - {_is_number_sql('x', '.')}::INT"
        votes = self.file.rows(
            f"SELECT place, sum(CASE WHEN {is_plain} THEN -1 ELSE {vote} END) "
            f"FROM (SELECT unnest([{', '.join(column.sql for column in texts)}]) AS x, "
            f"unnest(range({len(texts)})) AS place FROM (FROM cells LIMIT {_ROWS_SAMPLED})) "
            "WHERE contains(x, '.') OR contains(x, ',') GROUP BY place"
        )
        return {texts[place]: "," if lead > 0 else "." for place, lead in votes if lead}

    def text_sql(self, column: FileColumn, markers: Collection[str] | None = None) -> str:
        """The cell as trimmed text, or null if it is missing."""
        text = f"{column.sql}::VARCHAR"
        if self.file.delimiter is None:
            text = f"trim({text})"
        listed = ", ".join(
            map(literal, ["", *sorted(self._markers if markers is None else markers)])
        )
        return f"CASE WHEN {text} NOT IN ({listed}){self._unless_marked(text)} THEN {text} END"

    def _unless_marked(self, sql: str) -> str:
        """A number that marks missing values does so however it is written."""
        numbers = [text for text in self.notation.missing if parse_number(text) is not None]
        return "".join(
            f" AND try_cast({sql} AS DOUBLE) IS DISTINCT FROM {literal(str(float(text)))}::DOUBLE"
            for text in numbers
        )

    def _typed_sql(self, column: FileColumn) -> str:
        number = f"{column.sql}::DOUBLE"
        if column.type.startswith("DECIMAL"):
            number = f"{column.sql}::VARCHAR::DOUBLE"
        return f"CASE WHEN NOT isnan({number}){self._unless_marked(number)} THEN {number} END"

    def number_sql(self, column: FileColumn) -> str:
        """The cell as a number, or null if it is missing or is no number."""
        if is_number_type(column) or column.type == "BOOLEAN":
            return self._typed_sql(column)
        text, mark = self.text_sql(column), self._marks.get(column, self._usual_mark)
        # DuckDB would read the code 1_2 as 12.
        is_plain = f"NOT contains({text}, '_')"
        if mark == ",":
            is_plain += f" AND NOT contains({text}, '.')"
        elif not mark and self._doubts_points:
            is_plain += rf" AND NOT regexp_full_match({text}, '[-+]?[1-9]\d{{0,2}}\.\d{{3}}')"
        ungrouped = f"replace(regexp_replace({text}, '{_thousands(mark)}', '', 'g'), ',', '.')"
        return (
            f"coalesce(CASE WHEN {is_plain} THEN try_cast({text} AS DOUBLE) END, "
            f"CASE WHEN {_is_number_sql(text, mark)} THEN try_cast({ungrouped} AS DOUBLE) END)"
        )

    def flag_sql(self, column: FileColumn) -> str:
        return f"CASE lower({column.sql}::VARCHAR) WHEN 'true' THEN 1 WHEN 'false' THEN 0 END"

    def time_sql(self, column: FileColumn) -> str:
        """The cell in seconds, as the library counts them for a data frame."""
        if is_time_type(column):
            return f"epoch({column.sql})"
        text, given = self.text_sql(column), self.notation.date_format
        iso = (
            f"CASE WHEN regexp_full_match({text}, '{ISO_TIME}') "
            f"THEN epoch(try_cast({text} AS TIMESTAMPTZ)) "
            f"WHEN regexp_full_match({text}, '{CLOCK_TIME}') "
            f"THEN epoch(try_cast({text} AS TIME)) END"
        )
        if given is None:
            return iso
        return f"coalesce(epoch(try_strptime({text}, {literal(given)})), {iso})"

    def attempt(self, column: FileColumn, sql: str) -> np.ndarray | None:
        """The values of `sql`, with NaN for missing; None if it cannot read every cell."""
        is_typed = is_number_type(column) or is_time_type(column) or column.type == "BOOLEAN"
        present = "false" if is_typed else f"{self.text_sql(column)} IS NOT NULL"
        values, is_present = self.file.arrays(f"({sql})::DOUBLE", present)
        return (
            None
            if (np.ma.getmaskarray(values) & is_present).any()
            else np.ma.filled(values, np.nan)
        )

    def numbers(self, column: FileColumn, remedy: str = "") -> np.ndarray:
        if is_time_type(column):
            raise XGBoostError(f"Column {column.name!r} holds times, where numbers are needed.")
        sql = f"coalesce({self.number_sql(column)}, {self.flag_sql(column)})"
        values = self.attempt(column, sql if column.type == "VARCHAR" else self.number_sql(column))
        return values if values is not None else self._refuse(column, sql, "a number", remedy)

    def times(self, column: FileColumn, remedy: str = "") -> np.ndarray:
        if is_number_type(column) or column.type == "BOOLEAN":
            raise XGBoostError(f"Column {column.name!r} holds numbers, where times are needed.")
        sql = self.time_sql(column)
        values = self.attempt(column, sql)
        return values if values is not None else self._refuse(column, sql, "a date", remedy)

    def _refuse(self, column: FileColumn, sql: str, wanted: str, remedy: str) -> NoReturn:
        [(number, text)] = self.file.rows(
            f"SELECT number, {column.sql}::VARCHAR FROM cells WHERE {self.text_sql(column)} "
            f"IS NOT NULL AND {sql} IS NULL ORDER BY number LIMIT 1"
        )
        if wanted == "a date" and re.search(r"\d", text):
            problem = "which is not an ISO date. Pass --date-format, such as '%d/%m/%Y'"
        elif re.fullmatch(r"[-+]?\d*[.,][\d.,]+", text):
            problem = "and its decimal mark is in doubt. Pass --decimal . or --decimal ,"
        else:
            problem = f"which is not {wanted}. Mend it, pass --missing if it marks a missing value"
        raise XGBoostError(
            f"Column {column.name!r} holds {text[:60]!r} in row {number}, {problem}{remedy}."
        )

    def texts(self, column: FileColumn, known: Sequence[str] = ()) -> np.ndarray:
        """An object array with None for missing. A cell that spells one of `known` is that."""
        # Parquet has nulls, so there the text NA is a value.
        markers = self._markers if self.file.delimiter else {"", *map(tidy, self.notation.missing)}
        spelling: dict[str, str | None] = dict.fromkeys(markers)
        spelling |= {tidy(text): text for text in known if text} | {t: t for t in known if t}
        [cells] = self.file.arrays(f"{column.sql}::VARCHAR")
        levels = as_levels(from_array(cells, column.name))
        tidied = [tidy(text) if isinstance(text, str) else "" for text in levels.values]
        table = [spelling.get(text, text or None) for text in tidied]
        return np.array([*table, None], object)[levels.indices]

    def is_missing_sql(self, column: FileColumn, as_text: bool) -> str:
        if is_number_type(column):
            return f"{self._typed_sql(column)} IS NULL"
        markers = self.notation.missing if as_text and not self.file.delimiter else None
        return f"{self.text_sql(column, markers)} IS NULL"
