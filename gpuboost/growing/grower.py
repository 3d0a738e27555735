"""The one order in which every back end's steps grow a round's trees."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from gpuboost.backends.interface import TreeBuilder, Wave
from gpuboost.backends.plan import Plan
from gpuboost.formulas.gain import saved
from gpuboost.model.forest import Forest


def grow_round(
    builder: TreeBuilder,
    plan: Plan,
    gradients_for: Callable[[int], tuple[Any, Any]],
    scores: Any,
    followers: Sequence[tuple[Any, Any]],
) -> None:
    """Add a round's leaves to `scores`, and to those of each (bins, scores) in `followers`.

    `gradients_for` gives the gradients and their statistics for each of the parallel trees.
    Bounded trees read nothing back, so the whole round can be captured and replayed.
    """
    n_outputs = plan["n_outputs"]
    for parallel in range(plan["n_parallel"]):
        gradients, statistics = gradients_for(parallel)
        for first in range(0, n_outputs, builder.wave_size):
            wave = Wave(first, min(builder.wave_size, n_outputs - first), parallel)
            builder.plant(wave, gradients, statistics)
            for step in count():
                builder.build_histograms(wave, step)
                builder.find_splits(wave, step)
                builder.expand(wave, step)
                if step + 1 == builder.n_steps or not (builder.n_steps or builder.is_growing(wave)):
                    break
                builder.partition(wave, step)
            builder.finish(wave, step, scores)
            for bins, their_scores in followers:
                if hasattr(bins, "add_leaves"):  # pages, which pass through a card one by one
                    bins.add_leaves(builder, wave, their_scores)
                else:
                    builder.add_leaves(wave, bins, their_scores)


def collect_trees(builder: TreeBuilder, plan: Plan, n_rounds: int) -> Forest:
    forest = builder.collect(n_rounds)
    if plan["is_vector"]:
        forest = replace(forest, is_vector=np.ones(forest.n_trees, bool))
        forest.nodes["cover"] = saved(forest.summed_over_copies(forest.nodes["cover"]))
    return forest
