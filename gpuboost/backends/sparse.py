"""A matrix that lists only some of its cells, and its bins, which take four bytes an entry.

Bins are numbered across all features, so one number names an entry's feature and its bin, and
a row's numbers ascend. A feature's absent cells share one bin. Histograms add the entries only,
and give that bin whatever is left of the node's sums.
"""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gpuboost.backends.layout import Bins, Cuts, Layout
from gpuboost.model.forest import offsets_of
from gpuboost.model.packed import PackedForest


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """Row r holds ``values[ptr[r]:ptr[r + 1]]``, in ascending `columns`, and `fill` elsewhere."""

    ptr: np.ndarray  # int64
    columns: np.ndarray  # int32
    values: np.ndarray  # float32 or float64
    shape: tuple[int, int]
    fill: float = 0.0  # or NaN
    # A LIBSVM file does not say how many empty columns follow its last entry.
    may_widen: bool = False

    @classmethod
    def of(cls, csr: Any, **options: Any) -> "SparseMatrix":
        """Shares memory with a SciPy CSR matrix of floats, which has no unsorted or twin entry."""
        parts: Any = (csr.indptr, np.int64), (csr.indices, np.int32), (csr.data, None)
        ptr, columns, values = (np.require(part, dtype, ["C", "A"]) for part, dtype in parts)
        return cls(ptr, columns, values, csr.shape, **options)

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    def as_scipy(self, values: np.ndarray | None = None) -> Any:
        """Shares memory with this matrix, or with other `values` for its entries."""
        return _csr(self.values if values is None else values, self.columns, self.ptr, self.shape)

    def __getitem__(self, rows: slice | np.ndarray) -> "SparseMatrix":
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            return SparseMatrix.of(self.as_scipy()[rows], fill=self.fill, may_widen=self.may_widen)
        first, end, _ = rows.indices(self.shape[0])
        ptr = self.ptr[first : max(first, end) + 1]
        span, shape = slice(ptr[0], ptr[-1]), (len(ptr) - 1, self.shape[1])
        columns, values = self.columns[span], self.values[span]
        return replace(self, ptr=ptr - ptr[0], columns=columns, values=values, shape=shape)

    def entry_rows(self) -> np.ndarray:
        return np.repeat(np.arange(self.shape[0]), np.diff(self.ptr))

    def dense(self) -> np.ndarray:
        cells = np.full(self.shape, self.fill, self.dtype)
        cells[self.entry_rows(), self.columns] = self.values
        return cells

    def has_missing(self) -> np.ndarray:
        found = np.zeros(self.shape[1], bool)
        if np.isnan(self.fill):
            found = np.bincount(self.columns, minlength=self.shape[1]) < self.shape[0]
        found[self.columns[np.isnan(self.values)]] = True
        return found


def densified(values: Any) -> Any:
    return values.dense() if isinstance(values, SparseMatrix) else values


def stacked(matrices: list[Any]) -> Any:
    """Host matrices one below another: all dense, or all sparse with one fill."""
    if not isinstance(matrices[0], SparseMatrix):
        return np.concatenate(matrices)
    lengths = np.concatenate([[0], *(np.diff(matrix.ptr) for matrix in matrices)])
    columns = np.concatenate([matrix.columns for matrix in matrices])
    values = np.concatenate([matrix.values for matrix in matrices])
    shape = len(lengths) - 1, matrices[0].shape[1]
    return SparseMatrix(np.cumsum(lengths), columns, values, shape, matrices[0].fill)


def _csr(values: np.ndarray, columns: np.ndarray, ptr: np.ndarray, shape: tuple[int, int]) -> Any:
    from scipy.sparse import csr_matrix  # unlike csr_array, it does not widen `columns`

    return csr_matrix((values, columns, ptr), shape)


class SparseCuts(Cuts):
    """Cuts of sparse bins. Only a builder on these can follow its trees through sparse bins."""


class SparseLayout(Layout):
    """Feature f's bins are numbered from ``first_bins[f]``. Its tiles hold no rows."""

    def __init__(self, cuts: Cuts, matrix: SparseMatrix) -> None:
        super().__init__(cuts, 0)
        self.n_rows, self.ptr, self.fill = matrix.shape[0], matrix.ptr, matrix.fill
        self.first_bins = offsets_of(cuts.n_bins)
        below_zero = np.concatenate([[0], np.cumsum(cuts.values <= 0)])[cuts.ptr]
        absent = cuts.n_bins - 1 if np.isnan(matrix.fill) else np.diff(below_zero)
        self.absent_bins = absent.astype(np.int32)

    def feature_of_bin(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.features), dtype=np.int32), self.features["n_bins"])

    def column(self, cells: np.ndarray, feature: int) -> np.ndarray:
        """A copy of one feature's bins, found among all the entries."""
        first, end = self.first_bins[feature : feature + 2]
        own = np.flatnonzero((cells >= first) & (cells < end))
        column = np.full(self.n_rows, self.absent_bins[feature])
        column[np.searchsorted(self.ptr, own, side="right") - 1] = cells[own] - first
        return column


@dataclass(frozen=True, eq=False)
class SparseBins(Bins):
    """`cells` holds the int32 number of each entry's bin."""

    layout: SparseLayout
    ptr: Any
    first_bins: Any
    absent_bins: Any

    def as_matrix(self) -> SparseMatrix:
        """For host bins, the entries with their bins' numbers as values."""
        layout, shape = self.layout, (self.layout.n_rows, len(self.features))
        columns = layout.feature_of_bin()[self.cells]
        return SparseMatrix(layout.ptr, columns, self.cells, shape, layout.fill)

    @cached_property
    def by_feature(self) -> SparseMatrix:
        """The transpose of `as_matrix`."""
        return SparseMatrix.of(self.as_matrix().as_scipy().T.tocsr())


@dataclass(frozen=True)
class NarrowForest:
    """A forest that reads a matrix of only the features that it uses."""

    forest: PackedForest
    places: np.ndarray  # int32: each feature's column there, or −1
    width: int


def narrowed(forest: PackedForest, n_features: int) -> NarrowForest:
    if "narrow" not in forest.copies:
        used = np.unique(forest.columns >> 1)
        places = np.full(n_features, -1, np.int32)
        places[used] = np.arange(len(used))
        twin = copy.copy(forest)
        twin.columns, twin.copies = 2 * places[forest.columns >> 1] + (forest.columns & 1), {}
        forest.copies["narrow"] = NarrowForest(twin, places, max(len(used), 1))
    narrow: NarrowForest = forest.copies["narrow"]
    return narrow
