"""Rows drawn by the size of their gradients: count the sizes, find the threshold, reweight."""

from typing import Annotated, Any

import numpy as np

from gpuboost.backends.cpu.compiling import Float32s, Float64s, Kernel, helper
from gpuboost.backends.cpu.intrinsics import atomic_add, is_null, stack
from gpuboost.backends.cpu.runtime import Runtime
from gpuboost.backends.sampling import SAMPLE, Sample
from gpuboost.formulas.fixed_point import N_STATISTICS
from gpuboost.formulas.random import tree_key
from gpuboost.formulas.sampling import (
    CLASSES_PER_OCTAVE,
    SIZE_CLASSES,
    class_size,
    reweighted,
    sample_factor,
    size_class,
    squared_size,
    trial_threshold,
)

_BLOCK = 1024
_SPAN = 16 * _BLOCK
SampleBundle = Annotated[Any, SAMPLE]


@helper
def _square(
    sample: SampleBundle, gradients: Float32s, draw: int, first: int, n: int, squares: Float64s
) -> None:
    for i in range(n):
        squares[i] = 0.0
    for output in range(draw * sample.width, (draw + 1) * sample.width):
        grads = gradients + (2 * output * sample.n_rows + first)
        hessians = grads + sample.n_rows
        for i in range(n):
            squares[i] += squared_size(grads[i], hessians[i])


@Kernel
def _count(task: int, thread: int, sample: SampleBundle, gradients: Float32s, n_spans: int) -> None:
    draw, begin = task // n_spans, task % n_spans * _SPAN
    squares, classes = stack(np.float64, _BLOCK), stack(np.int64, _BLOCK)
    counts = stack(np.int32, SIZE_CLASSES)
    for index in range(SIZE_CLASSES):
        counts[index] = 0
    for first in range(begin, min(begin + _SPAN, sample.n_rows), _BLOCK):
        n = min(_BLOCK, sample.n_rows - first)
        _square(sample, gradients, draw, first, n, squares)
        for i in range(n):
            classes[i] = size_class(squares[i])
        for i in range(n):
            counts[classes[i]] += 1
    for index in range(SIZE_CLASSES):
        if counts[index]:
            atomic_add(sample.counts + (draw * SIZE_CLASSES + index), counts[index])


@Kernel
def _find_threshold(draw: int, thread: int, sample: SampleBundle) -> None:
    counts = sample.counts + draw * SIZE_CLASSES
    threshold, below, within, rows_above = np.inf, 0.0, 0.0, sample.all_rows
    for index in range(SIZE_CLASSES):
        if index % CLASSES_PER_OCTAVE == 0:
            below, within = below + within, 0.0
        within += counts[index] * class_size(index)
        rows_above -= counts[index]
        counts[index] = 0
        threshold = min(threshold, trial_threshold(below + within, rows_above, sample.wanted))
    sample.thresholds[draw] = threshold
    for i in range(sample.width * N_STATISTICS):
        sample.statistics[draw * sample.width * N_STATISTICS + i] = 0


@Kernel
def _reweight(
    task: int, thread: int, sample: SampleBundle, gradients: Float32s, n_spans: int, parallel: int
) -> None:
    draw, begin = task // n_spans, task % n_spans * _SPAN
    key = tree_key(sample.seed, sample.clock[0].round, draw * sample.n_parallel + parallel)
    threshold, factors = sample.thresholds[draw], stack(np.float64, _BLOCK)
    ids, is_alone = sample.row_ids, is_null(sample.row_ids)
    for first in range(begin, min(begin + _SPAN, sample.n_rows), _BLOCK):
        n = min(_BLOCK, sample.n_rows - first)
        _square(sample, gradients, draw, first, n, factors)
        for i in range(n):
            row = first + i if is_alone else ids[first + i]
            factors[i] = sample_factor(factors[i], threshold, key, row)
        for plane in range(2 * draw * sample.width, 2 * (draw + 1) * sample.width):
            start = plane * sample.n_rows + first
            for i in range(n):
                sample.gradients[start + i] = reweighted(gradients[start + i], factors[i])


def draw_sample(runtime: Runtime, sample: Sample, gradients: np.ndarray, parallel: int) -> None:
    n_spans = -(-sample.n_rows // _SPAN)
    over_rows = sample.n_draws * n_spans, sample.packed, gradients, n_spans
    runtime.launch(_count, *over_rows)
    sample.peers.add_up(runtime, sample.counts)
    runtime.launch(_find_threshold, sample.n_draws, sample.packed)
    runtime.launch(_reweight, *over_rows, parallel)
