"""The files that a path on the command line stands for."""

import re
from pathlib import Path

from gpuboost.errors import XGBoostError

_PARQUET = {".parquet", ".pq"}
_TEXT = {".csv", ".tsv"}


def is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(4)
    if not start:
        raise XGBoostError(f"{path} is empty.")
    return start == b"PAR1" or path.suffix.lower() == ".parquet"


def files_of(path: Path) -> list[Path]:
    """A folder's tables, at any depth, in the order of their paths.

    Spark and Dask start the names of files that are not data with "_" or ".".
    """
    if not path.is_dir():
        if path.exists() and not path.is_file():
            raise XGBoostError(
                f"{path} is a stream, and is read more than once. Save it to a file."
            )
        return [path]
    files = [
        file
        for file in sorted(path.rglob("*"), key=_natural)
        if not any(part.startswith(("_", ".")) for part in file.relative_to(path).parts)
        and Path(file.name.lower().removesuffix(".gz")).suffix in _PARQUET | _TEXT
        and file.is_file()
        and file.stat().st_size
    ]
    if not files:
        raise XGBoostError(f"The folder {path} has no .parquet, .csv or .tsv file.")
    if len(set(map(is_parquet, files))) > 1:
        raise XGBoostError(f"The folder {path} has both Parquet and CSV files. Keep to one kind.")
    return files


def _natural(path: Path) -> list[str | int]:
    """So that part.10 comes after part.9."""
    pieces = re.split(r"([0-9]+)", path.as_posix())
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)]
