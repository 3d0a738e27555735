"""Histograms summed over workers, between a builder's steps.

Each worker builds whichever child has fewer of its own rows, so they differ in which. Each
therefore keeps its own histograms beside the summed ones, and all send the left child's.
"""

from typing import Any

import numpy as np

from gpuboost.backends.interface import Wave
from gpuboost.backends.records import GROWING_NODE, JOB, NONE, TREE
from gpuboost.backends.workspace import Workspace


class SharedBuilder:
    """A TreeBuilder whose trees are those that every worker's rows would grow together."""

    def __init__(self, builder: Any) -> None:
        self._builder = builder
        self._space: Workspace = builder
        self._own = builder.memory.empty(builder.arrays["histograms"].shape, np.int64)

    def __getattr__(self, step: str) -> Any:
        return getattr(self._builder, step)

    def build_histograms(self, wave: Wave, step: int) -> None:
        self._builder.build_histograms(wave, step)
        memory, arrays = self._space.memory, self._space.arrays
        jobs = memory.download(arrays["jobs"], JOB)[: wave.n_trees]
        counts = memory.download(arrays["trees"], TREE)["n_jobs"][: wave.n_trees, None]
        tree, place = np.nonzero((np.arange(jobs.shape[1]) < counts) & (jobs["new_slot"] != NONE))
        if step == 0:
            self._sum_roots(wave.n_trees)
        elif len(tree):
            self._sum_children(tree, jobs[tree, place])

    def _sum_roots(self, n_trees: int) -> None:
        """Their totals travel with their histograms, as one more bin."""
        memory, arrays = self._space.memory, self._space.arrays
        nodes, summed = arrays["nodes"][:n_trees, 0], arrays["histograms"][:n_trees, 0]
        roots = memory.download(nodes, GROWING_NODE).copy()
        self._own[:n_trees, 0] = summed
        totals = memory.upload(np.stack([roots["grad"], roots["hess"]], axis=1)[:, None])
        message = memory.xp.concatenate([summed, totals], axis=1)
        self._space.plan.peers.add_up(memory, message)
        summed[...] = message[:, :-1]
        roots["grad"], roots["hess"] = memory.download(message[:, -1]).T
        nodes[...] = memory.upload(roots)

    def _sum_children(self, tree: np.ndarray, jobs: np.ndarray) -> None:
        memory, summed = self._space.memory, self._space.arrays["histograms"]
        if self._own.shape != summed.shape:
            old, self._own = self._own, memory.empty(summed.shape, np.int64)
            self._own[:, : old.shape[1]] = old
        own, summed = (array.reshape(-1, *array.shape[2:]) for array in (self._own, summed))
        first_slot = tree * self._own.shape[1]
        new, parent = first_slot + jobs["new_slot"], first_slot + jobs["parent_slot"]
        built_right = jobs["right_rows"] < jobs["left_rows"]
        indices = new, parent, np.where(built_right, parent, new), np.flatnonzero(built_right)
        new, parent, left, right = map(memory.upload, indices)
        own[new] = built = summed[new]
        own[parent] -= built
        message = own[left]
        self._space.plan.peers.add_up(memory, message)
        message[right] = summed[parent[right]] - message[right]
        summed[new] = message
