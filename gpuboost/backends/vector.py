"""The workspace of a tree with vector leaves: one tree for each output, all split alike."""

from dataclasses import replace
from typing import Any

from gpuboost.backends.records import SPLIT
from gpuboost.backends.workspace import Budget, Workspace


class VectorWorkspace(Workspace):
    def _choose_sizes(self, budget: Budget) -> None:
        """Every output is in the one wave, and together they keep to one tree's budget."""
        n_outputs = self.plan["n_outputs"]
        super()._choose_sizes(replace(budget, histogram_bytes=budget.histogram_bytes // n_outputs))
        self.wave_size = self.numbers["wave_size"] = n_outputs
        # By new node and feature, the best split for all outputs. It has no sums.
        shape = self.numbers["max_jobs"], 2, self.plan["n_features"]
        self.shared_splits: Any = self.memory.empty(shape, SPLIT)
