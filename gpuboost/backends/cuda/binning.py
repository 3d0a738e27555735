"""Quantiles of a sample, and values to bins."""

from typing import Any

import numpy as np

from gpuboost.backends.bundles import BINS, bins_fields, pack_matrix
from gpuboost.backends.cuda.runtime import Runtime
from gpuboost.backends.cuda.source import source
from gpuboost.backends.cuda.staging import chunks
from gpuboost.backends.layout import Bins
from gpuboost.formulas.elementary import ordered_bits


def pick_quantiles(
    runtime: Runtime, values: Any, rows: np.ndarray, weights: np.ndarray, budgets: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n_features, n_sampled = len(budgets), len(rows)
    if isinstance(values, np.ndarray):
        sample, placed_rows = runtime.empty((n_sampled, n_features), values.dtype), None
        for first, chunk in chunks(runtime, values, rows if n_sampled < len(values) else None):
            sample[first : first + chunk.shape[0]] = chunk
    else:
        sample, placed_rows = values, runtime.upload(rows)
    most_picks = int(min(n_sampled, budgets.max()))
    picks = runtime.zeros((n_features, most_picks), np.float64)
    counts, has_missing = (runtime.empty(n_features, np.int64) for _ in range(2))
    together = min(n_features, runtime.multiprocessors)
    scratch = [runtime.empty((together, n_sampled), np.int64) for _ in range(2)]
    inputs = pack_matrix(runtime.address, sample), placed_rows, runtime.upload(weights), n_sampled
    others = (
        runtime.upload(budgets.astype(np.int64)),
        *scratch,
        picks,
        most_picks,
        counts,
        has_missing,
    )
    for first in range(0, n_features, together):
        grid = (min(together, n_features - first),)
        runtime.launch(
            source("quantiles.cu"), "pick_quantiles", grid, 1024, *inputs, first, *others
        )
    return runtime.download(picks), runtime.download(counts), runtime.download(has_missing) > 0


def assign_bins(runtime: Runtime, values: Any, bins: Bins) -> np.ndarray:
    tables, table_ptr = bins.cuts.search_tables()
    has_missing = runtime.zeros(values.shape[1], np.int32)
    binned = BINS.pack(runtime.address, **bins_fields(bins))
    others = binned, runtime.upload(ordered_bits(tables)), runtime.upload(table_ptr), has_missing
    for first, chunk in chunks(runtime, values):
        grid = (-(-chunk.shape[0] // 256) * len(bins.layout.tiles),)
        matrix = pack_matrix(runtime.address, chunk)
        runtime.launch(source("binning.cu"), "assign_bins", grid, 256, matrix, first, *others)
    return runtime.download(has_missing) > 0
