"""Tables too large to hold as numbers: their columns wait in a temporary file."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gpuboost.cli.meaning import Reading
from gpuboost.data.categories import as_levels
from gpuboost.data.columns import from_array
from gpuboost.data.dmatrix import DMatrix
from gpuboost.data.iterator import DataIter
from gpuboost.data.quantile_dmatrix import ExtMemQuantileDMatrix
from gpuboost.data.store import FileStore, cache_folder
from gpuboost.growing.updaters import with_updater_settled
from gpuboost.params import Params

MOST_CELLS_IN_MEMORY = 2**26
CELLS_IN_A_BATCH = 2**23


def rows_in_a_batch(n_columns: int) -> int:
    return max(1, CELLS_IN_A_BATCH // n_columns)


class Spill:
    """Room for columns of `n_rows`, which are all written before any is read."""

    def __init__(self, n_rows: int, n_columns: int) -> None:
        self._n_rows, self._n_kept = n_rows, 0
        self._store = FileStore(8 * n_rows * n_columns, cache_folder(None))

    def write(self, column: int, first_row: int, values: np.ndarray) -> None:
        self._store.write(8 * self._n_rows * column + first_row * values.itemsize, values)

    def read(self, column: int, dtype: np.dtype) -> np.ndarray:
        return self._bytes[8 * self._n_rows * column :].view(dtype)[: self._n_rows]

    @cached_property
    def _bytes(self) -> np.ndarray:
        return self._store.finish()

    def keep(self, values: np.ndarray) -> Any:
        """Write a whole column of numbers or text, and give what stands for it."""
        texts = None
        if values.dtype == object:
            levels = as_levels(from_array(values, "A column"))
            values, texts = (
                levels.indices.astype(np.int32),
                np.array([*levels.values, None], object),
            )
        else:
            with np.errstate(over="ignore"):
                narrow = values.astype(np.float32)
            values = narrow if np.array_equal(narrow, values, equal_nan=True) else values
        self.write(self._n_kept, 0, values)
        self._n_kept += 1
        return Spilled(self, self._n_kept - 1, values.dtype, texts)


@dataclass(frozen=True)
class Spilled:
    spill: Spill
    column: int
    dtype: np.dtype
    texts: np.ndarray | None  # by code

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        stored = self.spill.read(self.column, self.dtype)[rows]
        return np.asarray(stored if self.texts is None else self.texts[stored])


def keeper(n_rows: int, n_columns: int) -> Callable[[np.ndarray], Any]:
    """What to do with each column once it has been read."""
    if n_rows * n_columns <= MOST_CELLS_IN_MEMORY:
        return lambda values: values
    return Spill(n_rows, n_columns).keep


class _Batches(DataIter):
    def __init__(self, columns: Mapping[str, Any], label: np.ndarray, chosen: np.ndarray) -> None:
        super().__init__(cache_folder(None))
        self._columns, self._label, self._chosen = columns, label, chosen

    def reset(self) -> None:
        size = rows_in_a_batch(len(self._columns))
        firsts = range(0, len(self._chosen), size)
        rows = (first + np.flatnonzero(self._chosen[first : first + size]) for first in firsts)
        self._coming: Iterator[np.ndarray] = filter(len, rows)

    def next(self, input_data: Callable[..., None]) -> bool:
        rows = next(self._coming, None)
        if rows is not None:
            data = {name: column[rows] for name, column in self._columns.items()}
            input_data(data=data, label=self._label[rows])
        return rows is not None


def streamed_matrix(
    features: Mapping[str, Reading],
    label: np.ndarray,
    chosen: np.ndarray,
    given: dict[str, Any],
    ref: DMatrix | None,
) -> DMatrix:
    """The `chosen` rows, in a file: as bins, unless the method reads the values."""
    batches = _Batches({name: each.values for name, each in features.items()}, label, chosen)
    types = ["c" if each.kind == "category" else "float" for each in features.values()]
    params = Params(**given)
    if with_updater_settled(params).tree_method != "hist":
        return DMatrix(batches, feature_types=types if ref is None else ref.get_categories())
    options: dict[str, Any] = {"max_bin": params.max_bin, "nthread": params.nthread}
    return ExtMemQuantileDMatrix(batches, feature_types=types, ref=ref, **options)
