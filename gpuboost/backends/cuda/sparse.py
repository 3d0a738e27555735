"""Binning, growing and prediction on sparse matrices, as launches of the CUDA kernels."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuboost.backends.bundles import Packed, pack_matrix
from gpuboost.backends.cuda.builder import Builder
from gpuboost.backends.cuda.predict import predict
from gpuboost.backends.cuda.runtime import Runtime
from gpuboost.backends.cuda.source import source
from gpuboost.backends.cuda.staging import chunks
from gpuboost.backends.cuda.vector import VectorBuilder
from gpuboost.backends.interface import Wave
from gpuboost.backends.layout import Bins
from gpuboost.backends.plan import Plan
from gpuboost.backends.sparse import SparseBins, SparseMatrix, narrowed
from gpuboost.formulas.elementary import ordered_bits
from gpuboost.model.packed import PackedForest

_THREADS, _WARPS = 256, 8
_CLEARED_BY_A_THREAD = 8
_CHUNK_BYTES = 512 << 20  # of densified rows


def _blocks(count: int, per_block: int = _THREADS) -> int:
    return -(-count // per_block)


def _value_chunks(runtime: Runtime, matrix: SparseMatrix) -> Iterator[tuple[int, Packed, int]]:
    for first, chunk in chunks(runtime, matrix.values.reshape(-1, 1)):
        yield first, pack_matrix(runtime.address, chunk), chunk.shape[0]


def assign_sparse_bins(runtime: Runtime, matrix: SparseMatrix, bins: SparseBins) -> None:
    runtime.write(bins.cells, matrix.columns)
    tables = bins.features, runtime.upload(ordered_bits(bins.cuts.values)), bins.first_bins
    for first, values, count in _value_chunks(runtime, matrix):
        shape, args = ((_blocks(count),), _THREADS), (values, *tables, bins.cells[first:])
        runtime.launch(source("sparse_values.cu"), "assign_sparse_bins", *shape, *args)


def predict_sparse(
    runtime: Runtime,
    forest: PackedForest,
    matrix: SparseMatrix,
    trees: range,
    scores: Any,
    leaves: Any,
) -> None:
    """Densify the features that the forest uses, a chunk of rows at a time."""
    narrow, n_rows = narrowed(forest, matrix.shape[1]), matrix.shape[0]
    row_bytes = narrow.width * matrix.dtype.itemsize
    size = max(1, min(n_rows, _CHUNK_BYTES // row_bytes))
    places, columns = (
        runtime.upload(narrow.places),
        runtime.empty((narrow.width, size), matrix.dtype),
    )
    for first in range(0, n_rows, size):
        rows = slice(first, first + size)
        chunk = matrix[rows]
        columns[...] = chunk.fill
        dense = columns.T[: chunk.shape[0]]
        entries = map(runtime.upload, (chunk.ptr, chunk.columns, chunk.values.view(np.uint32)))
        args = *entries, places, pack_matrix(runtime.address, dense)
        grid = (_blocks(chunk.shape[0], _WARPS),)
        runtime.launch(source("sparse_values.cu"), "scatter_entries", grid, _THREADS, *args)
        if leaves is not None:
            predict(runtime, narrow.forest, dense, trees, None, leaves[rows])
        else:
            own_scores = scores[:, rows].copy()
            predict(runtime, narrow.forest, dense, trees, own_scores, None)
            scores[:, rows] = own_scores


def _entries(bins: SparseBins) -> tuple[Any, ...]:
    return bins.ptr, bins.cells, bins.features, bins.first_bins, bins.absent_bins


class SparseBuilder(Builder):
    bins: SparseBins

    def __init__(
        self, runtime: Runtime, plan: Plan, bins: SparseBins, clock: Any, etas: Any
    ) -> None:
        super().__init__(runtime, plan, bins, clock, etas)
        self.row_nodes = runtime.empty((self.wave_size, plan["n_rows"]), np.int32)
        self.bin_places = runtime.empty(int(bins.layout.first_bins[-1]), np.int32)
        self.feature_blocks = _blocks(plan["n_features"], _WARPS)
        self._sparse("place_bins", (self.feature_blocks,), bins.first_bins, self.bin_places)

    def _sparse(self, kernel: str, grid: tuple[int, ...], *args: Any) -> None:
        self._launch("sparse.cu", kernel, grid, _THREADS, *args)

    def build_histograms(self, wave: Wave, step: int) -> None:
        bins, jobs = self.bins, (self.most_jobs(step), wave.n_trees)
        blocks = _blocks(self.numbers["histogram_size"], _THREADS * _CLEARED_BY_A_THREAD)
        self._sparse("open_histograms", (blocks, *jobs))
        args = bins.ptr, bins.cells, self.bin_places, self.row_nodes if step else None
        self._sparse("add_entries", (_blocks(self.plan["n_rows"]), wave.n_trees), *args)
        self._sparse("add_absent", (self.feature_blocks, *jobs), bins.absent_bins)

    def partition(self, wave: Wave, step: int) -> None:
        grid = _blocks(self.plan["n_rows"]), wave.n_trees
        self._sparse("route_rows", grid, *_entries(self.bins), step, self.row_nodes)

    def finish(self, wave: Wave, step: int, scores: Any) -> None:
        self.save_trees(wave)
        self._descend(wave, self.bins, self.row_nodes if step else None, scores)

    def add_leaves(self, wave: Wave, bins: Bins, scores: Any) -> None:
        if not isinstance(bins, SparseBins):
            return super().add_leaves(wave, bins, scores)
        self._descend(wave, bins, None, scores)

    def _descend(self, wave: Wave, bins: SparseBins, row_nodes: Any, scores: Any) -> None:
        n_rows = bins.layout.n_rows
        args = *_entries(bins), n_rows, row_nodes, wave.first_output, scores
        self._sparse("add_sparse_leaves", (_blocks(n_rows), wave.n_trees), *args)


class SparseVectorBuilder(SparseBuilder, VectorBuilder):
    """Vector leaves change only the search for splits, which sparse bins leave as it is."""
