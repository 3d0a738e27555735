"""A CSV or Parquet file, or a folder of them, held in DuckDB, with its columns found by name."""

import difflib
import glob
import re
import tempfile
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import duckdb
import numpy as np

from gpuboost.cli import terminal
from gpuboost.cli.folders import files_of, is_parquet
from gpuboost.data.sources import check_unique, some
from gpuboost.errors import XGBoostError

_Result = TypeVar("_Result")
_MOST_TITLE_ROWS = 50
_SHARE_OF_MEMORY = 0.3  # of what DuckDB would take, since training needs the rest
_CSV_FAULTS = "Look for uneven lines, an unclosed quote or mixed line ends."
_LAYOUT_OPTIONS = "--delimiter, --skip-rows and --encoding say how a CSV file is laid out."


@dataclass(frozen=True)
class Layout:
    """What the user says about a CSV file; DuckDB's sniffer finds the rest."""

    delimiter: str | None = None
    skip_rows: int | None = None
    encoding: str = "utf-8"


@dataclass(frozen=True)
class FileColumn:
    name: str
    sql: str  # its name in the table `cells`
    type: str  # DuckDB's; always VARCHAR for CSV


def literal(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def _pattern(path: Path) -> str:
    return literal(glob.escape(str(path.absolute())))


def _source(path: Path) -> str:
    return f"{_pattern(path)}, hive_partitioning = false"


def _loose(name: str) -> str:
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", name)).casefold()


class TableFile:
    """The table `cells` has the file's columns, and `number`, counted from 1 below the header.

    The header of a CSV file is its first row to hold one of the `expected` names.
    """

    def __init__(self, path: Path, layout: Layout, expected: Sequence[str]) -> None:
        self.path = path
        self.delimiter: str | None = None  # None for Parquet
        files = files_of(path)
        reads_parquet = is_parquet(files[0])
        # Nothing is ever downloaded, and what memory cannot hold goes to a private folder.
        self._spilled = tempfile.TemporaryDirectory(prefix="gpuboost-", ignore_cleanup_errors=True)
        self.database = duckdb.connect(
            config={"autoinstall_known_extensions": False, "temp_directory": self._spilled.name}
        )
        self._worker = ThreadPoolExecutor(1)
        size, unit = self.rows("SELECT current_setting('memory_limit')")[0][0].split()
        self.rows(
            "SET TimeZone = 'UTC'; SET enable_progress_bar = false; "
            f"SET memory_limit = '{float(size) * _SHARE_OF_MEMORY} {unit}'"
        )
        self.columns: list[FileColumn] = []
        self._reading = path
        try:
            if reads_parquet:
                self._load_parquet(files)
            else:
                self._load_csv_files(files, layout, expected)
        except (duckdb.InvalidInputException, duckdb.IOException, duckdb.BinderException) as error:
            lines = str(error).split("Possible")[0].splitlines()
            cause = " ".join([line for line in lines if not line.startswith("Original Line")][:2])
            advice = "" if reads_parquet else f" {_CSV_FAULTS} {_LAYOUT_OPTIONS}"
            raise XGBoostError(
                f"Cannot read {self._reading}. {cause.rstrip('. ')}.{advice}"
            ) from None
        check_unique([column.name for column in self.columns])
        self._by_name = {column.name: column for column in self.columns}
        self._by_loose_name: dict[str, list[FileColumn]] = {}
        for column in self.columns:
            self._by_loose_name.setdefault(_loose(column.name), []).append(column)

    def _await(self, query: Callable[[], _Result]) -> _Result:
        """DuckDB may not notice Ctrl-C until its query ends, so that runs on another thread."""
        running = self._worker.submit(query)
        try:
            while not running.done():
                wait([running], timeout=0.1)
        except KeyboardInterrupt:
            while not running.done():
                self.database.interrupt()
                wait([running], timeout=0.1)
            raise
        try:
            return running.result()
        except duckdb.OutOfMemoryException as error:
            raise XGBoostError(
                f"{self.path} fits neither in memory nor in {tempfile.gettempdir()}. Make room "
                f"there, or name another folder in TMPDIR. {str(error).splitlines()[0]}"
            ) from None

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self._await(lambda: self.database.execute(query).fetchall())

    def arrays(self, *expressions: str) -> list[np.ndarray]:
        """The expressions' values in row order, masked where they are null."""
        named = ", ".join(f"{sql} AS e{index}" for index, sql in enumerate(expressions))
        query = f"SELECT {named} FROM cells"
        fetched = self._await(lambda: self.database.execute(query).fetchnumpy())
        return [np.asanyarray(values) for values in fetched.values()]

    @property
    def n_rows(self) -> int:
        return int(self.rows("SELECT count(*) FROM cells")[0][0])

    def windows(self, size: int) -> Iterator[None]:
        """For each run of at most `size` rows in turn, `cells` has only those."""
        [(last,)] = self.rows("SELECT max(number) FROM cells")
        self.rows("ALTER TABLE cells RENAME TO all_cells")
        for first in range(1, last + 1, size):
            span = f"number BETWEEN {first} AND {first + size - 1}"
            self.rows(f"CREATE OR REPLACE VIEW cells AS FROM all_cells WHERE {span}")
            if self.n_rows:
                yield
        self.rows("DROP VIEW cells; ALTER TABLE all_cells RENAME TO cells")

    def leave_out(self, condition: str) -> int:
        """Delete the rows where `condition` holds, and count them."""
        return int(self.rows(f"DELETE FROM cells WHERE {condition}")[0][0])

    def find(self, names: Sequence[str], purpose: str) -> list[FileColumn]:
        """Exact names come first; otherwise letter case, spaces and underscores do not matter."""
        found, lacking, claimed = [], [], set(names)
        for name in names:
            alike = [c for c in self._by_loose_name.get(_loose(name), []) if c.name not in claimed]
            if name in self._by_name:
                found.append(self._by_name[name])
            elif len(alike) == 1:
                found.append(alike[0])
                claimed.add(alike[0].name)
            else:
                lacking.append(name)
        if not lacking:
            return found
        others = [name for name in self._by_name if name not in claimed]
        close = difflib.get_close_matches(lacking[0], others, n=1)
        advice = f"Its columns are {some([name[:40] for name in self._by_name], 8)}."
        if close:
            advice = f"Did you mean {close[0]!r}?"
        elif self.delimiter is not None and not found:
            faults = f" {_CSV_FAULTS}" if len(self.columns) == 1 else ""
            advice += f"{faults} {_LAYOUT_OPTIONS}"
        raise XGBoostError(f"{self.path} has no column {some(lacking)}, {purpose}. {advice}")

    def _check_same_columns(self, names: list[str], first: list[str]) -> None:
        if names != first:
            raise XGBoostError(
                f"{self._reading} has the columns {some(names, 8)}, but the folder's first file "
                f"has {some(first, 8)}."
            )

    def _load_parquet(self, files: list[Path]) -> None:
        """Folders named key=value, as Spark and Dask write them, give their rows a column."""
        first: list[str] = []
        for self._reading in files if files[1:] else ():
            described = self.rows(f"DESCRIBE FROM read_parquet({_source(self._reading)})")
            own = sorted(row[0] for row in described)
            self._check_same_columns(own, first := first or own)
        self._reading = self.path
        by_folder = any("=" in str(file.parent.relative_to(self.path)) for file in files[1:])
        scan = (
            f"read_parquet([{', '.join(map(_pattern, files))}], "
            f"hive_partitioning = {by_folder}, union_by_name = {len(files) > 1})"
        )
        described = self.rows(f"DESCRIBE FROM {scan}")
        self.columns = [FileColumn(row[0], f"c{j}", row[1]) for j, row in enumerate(described)]
        names = ", ".join(column.sql for column in self.columns)
        self.rows(
            f"CREATE TABLE cells AS SELECT *, row_number() OVER () AS number FROM {scan} t({names})"
        )

    def _load_csv_files(self, files: list[Path], layout: Layout, expected: Sequence[str]) -> None:
        for self._reading in files:
            self._load_csv(layout, expected)
        names = ", ".join(column.sql for column in self.columns)
        if len(self.columns) > 1 and (empty := self.leave_out(f"coalesce({names}) IS NULL")):
            terminal.note(f"Skipped {terminal.count(empty, 'empty row')}.")

    def _load_csv(self, layout: Layout, expected: Sequence[str]) -> None:
        wanted = set(map(_loose, expected))
        # The sniffer takes a file with one uneven line for a single column, unless it is
        # allowed to reject lines; but then it cannot pass over a title.
        readings = []
        for may_reject in (False, True):
            scan, delimiter = self._sniff(layout, may_reject)
            top = self.rows(f"FROM {scan}, ignore_errors = {may_reject}) LIMIT {_MOST_TITLE_ROWS}")
            named = [any(_loose(cell or "") in wanted for cell in row) for row in top]
            readings.append((any(named), f"{scan}, store_rejects = {may_reject})", delimiter, top))
            if any(named) or not wanted:
                break
        is_named, scan, self.delimiter, top = max(readings, key=lambda reading: reading[0])
        if not top:
            raise XGBoostError(f"{self._reading} has no header.")
        place = named.index(True) if is_named else 0
        header = [(cell or "").strip() or f"column {j + 1}" for j, cell in enumerate(top[place])]
        start, before = "CREATE TABLE cells AS", 0
        if self.columns:
            self._check_same_columns(header, [column.name for column in self.columns])
            start, before = "INSERT INTO cells", self.n_rows
        self.columns = [FileColumn(name, f"c{j}", "VARCHAR") for j, name in enumerate(header)]
        names = ", ".join(column.sql for column in self.columns)
        self.rows(
            f"{start} FROM (SELECT nullif(trim(COLUMNS(*)), ''), row_number() OVER () + "
            f"{before - place - 1} AS number FROM {scan} t({names})) WHERE number > {before}"
        )
        if is_named and may_reject:
            self._refuse_rejected_lines()

    def _sniff(self, layout: Layout, may_reject: bool) -> tuple[str, str]:
        """A call to read the file with its header as a row, left open; and its delimiter."""
        fixed = (
            f"{_source(self._reading)}, all_varchar = true, comment = '', "
            f"quote = '\"', escape = '\"', encoding = {literal(layout.encoding)}"
        )
        given = "" if layout.delimiter is None else f", delim = {literal(layout.delimiter)}"
        given += "" if layout.skip_rows is None else f", skip = {layout.skip_rows}"
        [(skip, delimiter)] = self.rows(
            f"SELECT SkipRows, Delimiter FROM sniff_csv({fixed}{given}, header = true, "
            f"ignore_errors = {may_reject})"
        )
        scan = f"read_csv({fixed}, header = false, skip = {skip}, delim = {literal(delimiter)}"
        return scan, delimiter

    def _refuse_rejected_lines(self) -> None:
        for line, kind in self.rows(
            r"SELECT line, error_type FROM reject_errors WHERE regexp_matches(csv_line, '\S') "
            "ORDER BY line LIMIT 1"
        ):
            raise XGBoostError(
                f"Line {line} of {self._reading} does not fit its header ({kind.lower()}). Mend "
                f"the line. {_LAYOUT_OPTIONS}"
            )
