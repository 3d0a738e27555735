"""Rows drawn by the size of their gradients: count the sizes, find the threshold, reweight."""

from typing import Any

from gpuboost.backends.cuda.cells import THREADS, striding_blocks
from gpuboost.backends.cuda.runtime import Runtime
from gpuboost.backends.cuda.source import source
from gpuboost.backends.sampling import Sample
from gpuboost.formulas.sampling import SIZE_OCTAVES


def draw_sample(runtime: Runtime, sample: Sample, gradients: Any, parallel: int) -> None:
    text, packed = source("sampling.cu"), sample.packed
    over_rows = (striding_blocks(runtime, sample.n_rows, ways=sample.n_draws), sample.n_draws)
    runtime.launch(text, "count_sizes", over_rows, THREADS, packed, gradients)
    sample.peers.add_up(runtime, sample.counts)
    runtime.launch(text, "find_threshold", (sample.n_draws,), SIZE_OCTAVES, packed)
    runtime.launch(text, "reweight", over_rows, THREADS, packed, gradients, parallel)
