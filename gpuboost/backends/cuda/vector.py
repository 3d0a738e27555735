"""The splits of a tree with vector leaves; reference/vector.py states the rules."""

from gpuboost.backends.cuda.builder import Builder
from gpuboost.backends.interface import Wave
from gpuboost.backends.vector import VectorWorkspace


class VectorBuilder(Builder, VectorWorkspace):
    def find_splits(self, wave: Wave, step: int) -> None:
        """Each output's own search subtracts its histograms and proposes its category sets."""
        super().find_splits(wave, step)
        nodes = 2 * self.most_jobs(step)
        grids = {
            "search_numeric_vectors": (self.plan["n_features"], nodes),
            "search_categorical_vectors": (self.numbers["n_categorical"], nodes),
            "choose_vector_splits": (1, nodes),
        }
        for kernel, grid in grids.items():
            self._launch("vector.cu", kernel, grid, 256, self.shared_splits)
