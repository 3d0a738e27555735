"""Rows drawn by the size of their gradients."""

import numpy as np

from gpuboost.backends.sampling import Sample
from gpuboost.formulas import sampling
from gpuboost.formulas.random import tree_key


def _threshold(counts: np.ndarray, wanted: float) -> float:
    sizes = counts * sampling.class_size(np.arange(len(counts)))
    within = sizes.reshape(sampling.SIZE_OCTAVES, -1).cumsum(axis=1)
    below = np.append(0.0, within[:-1, -1].cumsum())
    through = (below[:, None] + within).ravel()
    return float(sampling.trial_threshold(through, counts.sum() - counts.cumsum(), wanted).min())


def draw_sample(sample: Sample, gradients: np.ndarray, parallel: int) -> None:
    sample.statistics[:] = 0
    for draw in range(sample.n_draws):
        outputs = slice(draw * sample.width, (draw + 1) * sample.width)
        squares = sampling.squared_size(*gradients[outputs].swapaxes(0, 1)).cumsum(axis=0)[-1]
        key = tree_key(sample.seed, sample.clock["round"][0], draw * sample.n_parallel + parallel)
        counts = np.bincount(sampling.size_class(squares), minlength=sampling.SIZE_CLASSES)
        threshold = _threshold(sample.peers.sum(counts), sample.wanted)
        numbers = sample.peers.numbers(np.arange(sample.n_rows))
        factors = sampling.sample_factor(squares, threshold, key, numbers)
        sample.gradients[outputs] = sampling.reweighted(gradients[outputs], factors)
