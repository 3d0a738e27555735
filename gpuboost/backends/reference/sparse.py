"""Binning, histograms and prediction from the entries of a sparse matrix."""

import numpy as np

from gpuboost.backends.interface import Wave
from gpuboost.backends.reference.binning import find_bins
from gpuboost.backends.reference.builder import Builder
from gpuboost.backends.reference.predict import predict
from gpuboost.backends.sparse import SparseBins, SparseMatrix, narrowed
from gpuboost.model.packed import PackedForest

_CHUNK_CELLS = 2**22


def assign_sparse_bins(matrix: SparseMatrix, bins: SparseBins) -> None:
    by_feature = np.argsort(matrix.columns, kind="stable")
    ends = np.cumsum(np.bincount(matrix.columns, minlength=matrix.shape[1]))
    for feature, entries in enumerate(np.split(by_feature, ends[:-1])):
        found = find_bins(matrix.values[entries], bins, feature)
        bins.cells[entries] = bins.first_bins[feature] + found


class SparseBuilder(Builder):
    bins: SparseBins

    def build_histograms(self, wave: Wave, step: int) -> None:
        firsts, matrix = self.bins.first_bins, self.bins.as_matrix()
        for node in self.tree.new:
            own, sums = matrix[node.rows], np.zeros((firsts[-1], 2), np.int64)
            for plane, of_row in enumerate(self.tree.pairs[node.rows].T):
                np.add.at(sums[:, plane], own.values, np.repeat(of_row, np.diff(own.ptr)))
            listed = np.add.reduceat(sums, firsts[:-1])
            sums[firsts[:-1] + self.bins.absent_bins] += node.sums - listed
            node.histograms = np.split(sums, firsts[1:-1])


def predict_sparse(
    forest: PackedForest,
    matrix: SparseMatrix,
    trees: range,
    scores: np.ndarray | None,
    leaves: np.ndarray | None,
) -> None:
    narrow = narrowed(forest, matrix.shape[1])
    size = max(1, _CHUNK_CELLS // narrow.width)
    for first in range(0, matrix.shape[0], size):
        rows = slice(first, first + size)
        chunk = matrix[rows]
        # The entries of unused features land in a spare last column.
        values = np.full((chunk.shape[0], narrow.width + 1), chunk.fill, chunk.dtype)
        values[chunk.entry_rows(), narrow.places[chunk.columns]] = chunk.values
        own_scores = None if scores is None else scores[:, rows]
        predict(narrow.forest, values, trees, own_scores, None if leaves is None else leaves[rows])
