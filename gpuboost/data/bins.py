"""Making binned matrices, moving them between back ends, and reading values back."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuboost.backends.arrays import to_host
from gpuboost.backends.interface import Backend
from gpuboost.backends.layout import Bins, Cuts, Layout


def _place(backend: Backend, cuts: Cuts, layout: Layout, cells: Any) -> Bins:
    tables = map(backend.upload, (layout.features, layout.tiles, layout.members))
    return Bins(cuts, layout, cells, *tables)


def bin_values(backend: Backend, values: Any, cuts: Cuts) -> tuple[Bins, np.ndarray]:
    """Also returns the features whose missing values had no bin of their own to go to."""
    layout = Layout(cuts, values.shape[0])
    bins = _place(backend, cuts, layout, backend.empty(layout.n_bytes, np.uint8))
    return bins, backend.assign_bins(values, bins) & ~cuts.has_missing


def cut_and_bin(backend: Backend, values: Any, find_cuts: Callable[[np.ndarray], Cuts]) -> Bins:
    """Bin with cuts from ``find_cuts(known_missing)``: in one pass, unless the sample misleads."""
    bins, overlooked = bin_values(backend, values, find_cuts(np.zeros(values.shape[1], bool)))
    if overlooked.any():
        del bins
        bins, _ = bin_values(backend, values, find_cuts(overlooked))
    return bins


def moved(backend: Backend, bins: Bins) -> Bins:
    return _place(backend, bins.cuts, bins.layout, backend.upload(to_host(bins.cells)))


def lower_edges(bins: Bins, rows: slice | np.ndarray) -> np.ndarray:
    """For host `bins`, float64 values of `rows` that fall in the same bins."""
    cuts, n_bins, columns = bins.cuts, bins.cuts.n_bins, []
    for feature, n_categories in enumerate(cuts.n_categories):
        own = cuts.values[cuts.ptr[feature] : cuts.ptr[feature + 1]]
        lowest = own[0] - abs(own[0]) - 1 if len(own) else 0.0
        edges = np.arange(n_categories) if n_categories else np.concatenate([[lowest], own])
        by_bin = np.append(edges, np.nan)[: n_bins[feature]]
        columns.append(by_bin[bins.layout.column(bins.cells, feature)[rows]])
    return np.array(columns).T
