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
        self._message = self._own[0, :0]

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
        if len(self._message) < len(jobs):
            self._message = memory.empty((len(jobs), *summed.shape[1:]), np.int64)
        message = self._message[: len(jobs)]
        # A CPU takes one job at a time, which stays in its cache. A card takes all of a side.
        table = np.stack([np.arange(len(jobs)), new, parent])
        groups = list(zip(built_right.tolist(), table.T.tolist(), strict=True))
        if memory.xp is not np:
            sides = np.unique(built_right).tolist()
            groups = [(side, memory.upload(table[:, built_right == side])) for side in sides]
        for is_right, (place, built, other) in groups:
            own[built] = summed[built]
            own[other] -= own[built]
            message[place] = own[other if is_right else built]
        self._space.plan.peers.add_up(memory, message)
        for is_right, (place, built, other) in groups:
            summed[built] = summed[other] - message[place] if is_right else message[place]
