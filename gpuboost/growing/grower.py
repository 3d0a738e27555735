"""The one order in which every back end's steps grow a round's trees."""

from collections.abc import Sequence
from itertools import count
from typing import Any

from gpuboost.backends.interface import TreeBuilder, Wave
from gpuboost.backends.plan import Plan


def grow_round(
    builder: TreeBuilder,
    plan: Plan,
    gradients: Any,
    statistics: Any,
    scores: Any,
    followers: Sequence[tuple[Any, Any]],
) -> None:
    """Add a round's leaves to `scores`, and to those of each (bins, scores) in `followers`.

    Bounded trees read nothing back, so the whole round can be captured and replayed.
    """
    n_outputs = plan["n_outputs"]
    for parallel in range(plan["n_parallel"]):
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
                builder.add_leaves(wave, bins, their_scores)
