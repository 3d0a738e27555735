"""A dataset's labels, weights and margins in a back end's memory."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpuboost.backends.interface import Backend, Rows
from gpuboost.data.dataset import Dataset, Features
from gpuboost.errors import XGBoostError
from gpuboost.formulas.cells import N_SETTINGS, SETTING, TOTAL_WEIGHT, UNIT
from gpuboost.formulas.fixed_point import TOTAL_SIZE, total_of
from gpuboost.formulas.tracer import Formula
from gpuboost.model.packed import PackedForest


def _by_output(backend: Backend, columns: np.ndarray | None, dtype: Any) -> Any:
    return None if columns is None else backend.upload(np.ascontiguousarray(columns.T, dtype))


def _label_type(label: np.ndarray | None) -> Any:
    """Float32 labels stay so, unless some are subnormal, which a GPU would read as zero."""
    if label is None or label.dtype != np.float32:
        return np.float64
    for start in range(0, len(label), 2**16):  # in pieces that stay in the cache
        magnitudes = label[start : start + 2**16].view(np.uint32) << 1
        if (magnitudes - 1).min() < 2**24 - 1:
            return np.float64
    return np.float32


def place_rows(backend: Backend, data: Dataset, intercept: np.ndarray) -> Rows:
    """The scores start at zero."""
    shape = (len(intercept), data.features.n_rows)
    if data.base_margin is not None and data.base_margin.shape != shape[::-1]:
        raise XGBoostError(
            f"base_margin has shape {data.base_margin.shape}, but the data has {shape[1]} rows "
            f"and the model {shape[0]} output(s)."
        )
    return Rows(
        backend.zeros(shape, np.float32),
        backend.upload(intercept.copy()),
        _by_output(backend, data.base_margin, np.float64),
        _by_output(backend, data.label, _label_type(data.label)),
        _by_output(backend, data.weight, np.float64),
        peers=data.peers,
    )


def descend(
    backend: Backend, forest: PackedForest, features: Features, trees: range, scores: Any, out: Any
) -> None:
    """`Backend.predict`, in pieces if the features are only bins."""
    for rows, values in features.pieces():
        is_whole = values.shape[0] == features.n_rows
        own = scores if is_whole or scores is None else scores[:, rows].copy()
        leaves = None if out is None else out[rows]
        backend.predict(forest, backend.readable(values), trees, own, leaves)
        if not is_whole:
            backend.settle()
            if scores is not None:
                scores[:, rows] = own


def with_settings(
    backend: Backend, rows: Rows, setting: Any, unit: Any = 1.0, total_weight: Any = 1.0
) -> Rows:
    """Each argument is a number, or one for each output."""
    settings = np.zeros((rows.scores.shape[0], N_SETTINGS))
    settings[:, SETTING], settings[:, UNIT], settings[:, TOTAL_WEIGHT] = setting, unit, total_weight
    return replace(rows, settings=backend.upload(settings))


def totals(
    backend: Backend, formula: Formula, rows: Rows, option: float, groups: list[range]
) -> np.ndarray:
    """The formula's exact total over each group of outputs, and over every worker's rows."""
    buckets = backend.zeros((len(groups), TOTAL_SIZE), np.int64)
    for place, outputs in enumerate(groups):
        backend.total(formula, rows, option, outputs, buckets[place])
    return total_of(rows.peers.sum(backend.download(buckets)))
