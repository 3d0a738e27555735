"""Rows drawn by the size of their gradients."""

import numpy as np

from gpuboost.backends.sampling import Sample
from gpuboost.formulas import sampling
from gpuboost.formulas.random import tree_key


def _threshold(squares: np.ndarray, wanted: float) -> float:
    counts = np.bincount(sampling.size_class(squares), minlength=sampling.SIZE_CLASSES)
    sizes = counts * sampling.class_size(np.arange(len(counts)))
    within = sizes.reshape(sampling.SIZE_OCTAVES, -1).cumsum(axis=1)
    below = np.append(0.0, within[:-1, -1].cumsum())
    through = (below[:, None] + within).ravel()
    return float(sampling.trial_threshold(through, len(squares) - counts.cumsum(), wanted).min())


def draw_sample(sample: Sample, gradients: np.ndarray, parallel: int) -> None:
    sample.statistics[:] = 0
    for draw in range(sample.n_draws):
        outputs = slice(draw * sample.width, (draw + 1) * sample.width)
        squares = sampling.squared_size(*gradients[outputs].swapaxes(0, 1)).cumsum(axis=0)[-1]
        key = tree_key(sample.seed, sample.clock["round"][0], draw * sample.n_parallel + parallel)
        threshold = _threshold(squares, sample.wanted)
        factors = sampling.sample_factor(squares, threshold, key, np.arange(sample.n_rows))
        sample.gradients[outputs] = sampling.reweighted(gradients[outputs], factors)
