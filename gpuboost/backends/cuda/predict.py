"""Rows through a packed forest."""

from typing import Any

import numpy as np

from gpuboost.backends.bundles import Packed, pack_matrix
from gpuboost.backends.cuda.runtime import Runtime
from gpuboost.backends.cuda.shapes import FOREST, KEYED_STEP
from gpuboost.backends.cuda.source import source
from gpuboost.backends.cuda.staging import chunks
from gpuboost.formulas.thresholds import for_dtype
from gpuboost.model.packed import PackedForest

_THREADS = 128
_MOST_STAGED_BYTES = 48 << 10


def _place(runtime: Runtime, forest: PackedForest, dtype: np.dtype) -> Packed:
    integer = np.dtype(f"i{dtype.itemsize}")
    thresholds, top = for_dtype(forest.steps["threshold"], dtype), np.iinfo(integer).max
    bits = thresholds.view(integer)
    keys = np.where(np.isnan(thresholds), top, np.where(bits < 0, -(bits & top), bits))
    steps = np.empty(len(keys), KEYED_STEP)
    steps["threshold"], steps["column"], steps["left"] = (
        keys,
        forest.steps["column"],
        forest.steps["left"],
    )
    hosts = vars(forest) | {"steps": steps}
    arrays = {name: runtime.upload(hosts[name]) for name in FOREST.arrays}
    runtime.wait()
    return FOREST.pack(runtime.address, **arrays, n_columns=len(forest.columns))


def predict(
    runtime: Runtime, forest: PackedForest, values: Any, trees: range, scores: Any, leaves: Any
) -> None:
    key = runtime.name, values.dtype
    if key not in forest.copies:
        forest.copies[key] = _place(runtime, forest, values.dtype)
    staged_bytes = len(forest.columns) * _THREADS * values.itemsize
    staged = staged_bytes <= _MOST_STAGED_BYTES
    others = values.shape[0], int(trees.start), int(trees.stop), int(staged), scores, leaves
    for first, chunk in chunks(runtime, values):
        args = forest.copies[key], pack_matrix(runtime.address, chunk), first, *others
        grid, shared = (-(-chunk.shape[0] // _THREADS),), staged_bytes * staged
        runtime.launch(source("predict.cu"), "predict", grid, _THREADS, *args, shared_bytes=shared)
