"""Rows whose scores are rebuilt from finished trees, for boosting that changes those trees."""

import numpy as np

from gpuboost.backends.interface import Backend, Rows
from gpuboost.data.dataset import Dataset
from gpuboost.model.packed import PackedForest


class Rescored:
    def __init__(self, backend: Backend, data: Dataset, rows: Rows) -> None:
        self.backend, self.scores = backend, rows.scores
        values = backend.readable(data.features.dense())
        # A GPU would otherwise stream them from the host in every round.
        is_streamed = isinstance(values, np.ndarray) and backend.xp is not np
        self.values = backend.upload(values) if is_streamed else values

    def add(self, trees: PackedForest) -> None:
        if len(trees.trees):
            self.backend.predict(trees, self.values, range(len(trees.trees)), self.scores, None)

    def set(self, trees: PackedForest) -> None:
        self.backend.settle()
        self.scores[...] = 0
        self.add(trees)
