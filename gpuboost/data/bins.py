"""Making binned matrices, moving them between back ends, and reading values back."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, cast

import numpy as np

from gpuboost.backends.arrays import to_host
from gpuboost.backends.host import HostMemory
from gpuboost.backends.interface import Backend, Memory
from gpuboost.backends.layout import Bins, Cuts, Layout, StreamedBins
from gpuboost.backends.sparse import (
    SparseBins,
    SparseCuts,
    SparseLayout,
    SparseMatrix,
    densified,
    stacked,
)
from gpuboost.data.store import open_store
from gpuboost.errors import XGBoostError

_MOST_SPARSE_BINS = 2**30  # with a GPU's padding, places in a histogram stay within an int32
_CELLS_AT_ONCE = 2**26
_NO_COLUMNS = np.zeros(0, np.int32)  # an entry's bin names its column
_PAGE_BYTES = 128 << 20
_TRAINING_BYTES_A_ROW = 48  # on a card, besides the bins


def _place(backend: Memory | HostMemory, cuts: Cuts, layout: Layout, cells: Any) -> Bins:
    tables = map(backend.upload, (layout.features, layout.tiles, layout.members))
    if isinstance(layout, SparseLayout):
        own = map(backend.upload, (layout.ptr, layout.first_bins, layout.absent_bins))
        return SparseBins(cuts, layout, cells, *tables, *own)
    return Bins(cuts, layout, cells, *tables)


def bin_values(backend: Backend, values: Any, cuts: Cuts) -> tuple[Bins, np.ndarray]:
    """Also returns the features whose missing values had no bin of their own to go to."""
    if isinstance(values, SparseMatrix) and isinstance(cuts, SparseCuts):
        return _bin_entries(backend, values, cuts), values.has_missing() & ~cuts.has_missing
    layout = Layout(cuts, values.shape[0])
    if _fits(backend, layout):
        return _bin_whole(backend, values, cuts, layout)
    bins, merged = bin_pieces(backend, [values], cuts, layout.n_rows, None)
    return moved(backend, bins), merged


def _fits(backend: Any, layout: Layout) -> bool:
    """A card keeps a fifth of its free memory for histograms and evaluation."""
    if backend.xp is np or isinstance(layout, SparseLayout) or not layout.n_rows:
        return True
    needed = layout.n_bytes + _TRAINING_BYTES_A_ROW * layout.n_rows
    return bool(needed <= backend.free_bytes() * 4 // 5)


def _rows_at_once(backend: Any, n_features: int) -> int:
    room = _CELLS_AT_ONCE if backend.xp is np else backend.free_bytes() // 32
    return max(1, min(room, _CELLS_AT_ONCE) // n_features)


def _bin_whole(
    backend: Backend, values: Any, cuts: Cuts, layout: Layout
) -> tuple[Bins, np.ndarray]:
    bins = _place(backend, cuts, layout, backend.empty(layout.n_bytes, np.uint8))
    return bins, backend.assign_bins(densified(values), bins) & ~cuts.has_missing


def _bin_entries(backend: Backend, matrix: SparseMatrix, cuts: Cuts) -> Bins:
    layout = SparseLayout(cuts, matrix)
    if layout.first_bins[-1] > _MOST_SPARSE_BINS:
        raise XGBoostError(
            f"The columns have {layout.first_bins[-1]:,} bins in all, and a sparse matrix may "
            f"have {_MOST_SPARSE_BINS:,}. Lower max_bin."
        )
    bins = _place(backend, cuts, layout, backend.empty(len(matrix.values), np.int32))
    backend.assign_sparse_bins(matrix, cast(SparseBins, bins))
    return bins


def bin_pieces(
    backend: Backend, matrices: Iterable[Any], cuts: Cuts, n_rows: int, folder: str | None
) -> tuple[Bins, np.ndarray]:
    """As `bin_values` for matrices one below another, into host memory or a file in `folder`."""
    size, merged = _rows_at_once(backend, len(cuts.has_missing)), np.zeros_like(cuts.has_missing)
    layout, first = Layout(cuts, n_rows), 0
    store, entries = None, []
    for values in matrices:
        if isinstance(values, SparseMatrix) and isinstance(cuts, SparseCuts):
            own, overlooked = bin_values(backend, values, cuts)
            entries.append(replace(values, values=backend.download(own.cells), columns=_NO_COLUMNS))
            merged |= overlooked
            continue
        store = store or open_store(layout.n_bytes, folder)
        for start in range(0, values.shape[0], size):
            piece = values[start : start + size]
            own, overlooked = _bin_whole(backend, piece, cuts, Layout(cuts, piece.shape[0]))
            cells, count = backend.download(own.cells), own.layout.n_rows
            for (to, stride), (source, _) in zip(layout.runs, own.layout.runs, strict=True):
                store.write(to + first * stride, cells[source : source + count * stride])
            merged |= overlooked
            first += count
    if store is None:
        whole = stacked(entries)
        return _place(HostMemory(), cuts, SparseLayout(cuts, whole), whole.values), merged
    page_rows = max(1, _PAGE_BYTES * n_rows // layout.n_bytes) if store.is_mapped else 0
    bins = _place(HostMemory(), cuts, layout, store.finish())
    return replace(bins, page_rows=page_rows), merged


def cut_and_bin(backend: Backend, values: Any, find_cuts: Callable[[np.ndarray], Cuts]) -> Bins:
    """Bin with cuts from ``find_cuts(known_missing)``: in one pass, unless the sample misleads."""
    bins, overlooked = bin_values(backend, values, find_cuts(np.zeros(values.shape[1], bool)))
    if overlooked.any():
        del bins
        bins, _ = bin_values(backend, values, find_cuts(overlooked))
    return bins


def moved(backend: Backend, bins: Bins) -> Bins:
    if not _fits(backend, bins.layout):
        placed = _place(backend, bins.cuts, bins.layout, to_host(bins.cells))
        return replace(StreamedBins(**vars(placed)), page_rows=bins.page_rows)
    placed = _place(backend, bins.cuts, bins.layout, backend.upload(to_host(bins.cells)))
    return replace(placed, page_rows=bins.page_rows)


def lower_edges(bins: Bins, rows: slice | np.ndarray) -> Any:
    """For host `bins`, float64 values of `rows` that fall in the same bins; sparse if they are."""
    cuts, edges = bins.cuts, _edge_of_bin(bins.cuts)
    if isinstance(bins, SparseBins):
        numbered = bins.as_matrix()[rows]
        return replace(numbered, values=edges[numbered.values])
    firsts = np.cumsum(cuts.n_bins) - cuts.n_bins
    columns = (bins.layout.column(bins.cells, feature)[rows] for feature in range(len(firsts)))
    return np.array(
        [edges[first:][column] for first, column in zip(firsts, columns, strict=True)]
    ).T


def _edge_of_bin(cuts: Cuts) -> np.ndarray:
    """A value in each bin, of one feature after another."""
    n_bins = cuts.n_bins
    feature = np.repeat(np.arange(len(n_bins)), n_bins)
    own = np.arange(len(feature)) - (np.cumsum(n_bins) - n_bins)[feature]
    edges = np.append(cuts.values, 0).take(cuts.ptr[feature] + np.maximum(own - 1, 0), mode="clip")
    edges = np.where(
        own > 0, edges, np.where(np.diff(cuts.ptr)[feature], edges - abs(edges) - 1, 0)
    )
    edges = np.where(cuts.n_categories[feature], own, edges)
    return np.where(own < (n_bins - cuts.has_missing)[feature], edges, np.nan)
