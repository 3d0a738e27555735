"""Generated tables with a learnable, non-linear target, shared between processes as files."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

CHUNK_CELLS = 1 << 20
CATEGORY_LEVELS = (3, 8, 20, 50, 120, 250)


@dataclass(frozen=True)
class Table:
    """A shape, and the kinds of column that decide a booster's speed on it."""

    rows: int
    columns: int
    classes: int = 2  # 0 for regression
    rare: bool = False  # under 1% of the rows are positive
    categories: int = 0  # leading columns that hold category codes
    integers: int = 0  # next columns, with a few dozen distinct values
    flags: int = 0  # last columns, 0 or 1 and mostly 0
    missing: float = 0.0  # the share of cells that are NaN
    counts: bool = False  # a regression's labels are counts
    name: str = ""  # of a real table

    @property
    def test_rows(self) -> int:
        return min(max(self.rows // 4, 2_000), 100_000)

    def scaled(self, scale: float) -> "Table":
        return replace(self, rows=max(round(self.rows * scale), 1_000))

    def paths(self, folder: Path) -> tuple[Path, Path]:
        stem = "-".join(map(str, astuple(self)))
        return folder / f"{stem}-x.npy", folder / f"{stem}-y.npy"


@dataclass(frozen=True)
class Split:
    x: Any
    y: np.ndarray
    x_test: Any
    y_test: np.ndarray


def write(table: Table, folder: Path) -> None:
    """Generate the table, unless it is there. Its values do not depend on the thread count."""
    x_path, y_path = table.paths(folder)
    if y_path.exists():
        return
    shape = (table.rows + table.test_rows, table.columns)
    x = np.lib.format.open_memmap(x_path, "w+", np.float32, shape)
    y = np.empty(len(x), np.float32)

    def fill(rows: slice) -> None:
        rng = np.random.default_rng([1, rows.start])
        latent = rng.standard_normal(x[rows].shape, np.float32)
        y[rows] = _labels(table, _scores(table, latent), rng)
        x[rows] = _observed(table, latent)
        if table.missing:
            x[rows][rng.random(latent.shape, np.float32) < table.missing] = np.nan

    _in_chunks(shape, fill)
    np.save(y_path, y)


def read(table: Table, folder: Path) -> Split:
    """Copy the table into ordinary memory, so that no page fault is charged to a library."""
    x_path, y_path = table.paths(folder)
    mapped, y = np.load(x_path, mmap_mode="r"), np.load(y_path)
    x = np.empty(mapped.shape, np.float32)
    _in_chunks(x.shape, lambda rows: np.copyto(x[rows], mapped[rows]))
    return Split(x[: table.rows], y[: table.rows], x[table.rows :], y[table.rows :])


def as_frame(table: Table, x: np.ndarray) -> Any:
    """A pandas frame whose category columns hold text."""
    import pandas as pd

    frame = pd.DataFrame(x).add_prefix("x")
    for column, levels in enumerate(CATEGORY_LEVELS[: table.categories]):
        names = [f"level {code:03}" for code in range(levels)]
        frame[f"x{column}"] = pd.Categorical.from_codes(x[:, column].astype(int), names)
    return frame


def _in_chunks(shape: tuple[int, ...], work: Callable[[slice], None]) -> None:
    step = CHUNK_CELLS // shape[1]
    with ThreadPoolExecutor() as pool:
        list(pool.map(work, (slice(row, row + step) for row in range(0, shape[0], step))))


def _scores(table: Table, latent: np.ndarray) -> np.ndarray:
    """Sums of waves in one column, each gated by another: (outputs, rows), variance near 1."""
    rng = np.random.default_rng(0)
    n_terms = min(max(table.columns // 2, 12), 64)
    scores = np.zeros((table.classes if table.classes > 2 else 1, len(latent)), np.float32)
    for _ in range(n_terms):
        waving, gating = rng.choice(table.columns, 2, replace=False)
        pace, phase, edge = rng.uniform((0.7, 0, -1), (2.5, 6.3, 0.5)).tolist()
        term = np.sin(pace * latent[:, waving] + phase) * (latent[:, gating] > edge)
        weights = rng.standard_normal((len(scores), 1), np.float32)
        scores += weights * (3 / n_terms) ** 0.5 * term
    return scores


def _labels(table: Table, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if table.counts:
        return rng.poisson(np.exp(scores[0] / 2))
    if table.classes == 0:
        return scores[0] + 0.5 * rng.standard_normal(scores.shape[1], np.float32)
    if table.classes == 2:
        margin = 2.5 * (scores[0] - scores[0].mean()) - (8 if table.rare else 0)
        return rng.random(len(margin), np.float32) < 1 / (1 + np.exp(-margin))
    return np.argmax(2.5 * scores + rng.gumbel(size=scores.shape), axis=0)


def _observed(table: Table, latent: np.ndarray) -> np.ndarray:
    """Coarsen the columns in place."""
    for column, levels in enumerate(CATEGORY_LEVELS[: table.categories]):
        rank = np.clip((latent[:, column] + 2) * levels / 4, 0, levels - 1).astype(int)
        latent[:, column] = np.random.default_rng(column).permutation(levels)[rank]
    integers = latent[:, table.categories : table.categories + table.integers]
    np.rint(4 * integers, out=integers)
    flags = latent[:, table.columns - table.flags :]
    flags[:] = flags > 1.5
    return latent
