"""Explanations of a model's margins: SHAP values, their approximation, and interactions."""

from importlib import import_module
from typing import Any

import numpy as np

from gpuboost.backends import choose_backend
from gpuboost.backends.arrays import is_device_array, namespace
from gpuboost.backends.forks import TILE_ROWS, Explanation, ForkedForest
from gpuboost.data.dataset import Features
from gpuboost.errors import XGBoostError
from gpuboost.model.forest import offsets_of
from gpuboost.model.model import Model
from gpuboost.model.packed import PackedForest

# What a chunk of rows may take: on the host, each thread's part should stay in its cache.
_HOST_BYTES_A_THREAD = 1 << 20
_DEVICE_BYTES = 256 << 20


class _Arrangement:
    """How an explanation's cells become the columns of the result, in one back end's memory."""

    def __init__(self, explanation: Explanation, features: np.ndarray, width: int, xp: Any) -> None:
        self.xp, self.n_slots, self.has_pairs = xp, len(features), len(explanation.pairs) > 0
        slots, unused = np.arange(self.n_slots), explanation.n_cells - 1
        sources: np.ndarray
        if explanation.kind == "interactions":
            sources = np.full((width, width), unused)
            sources[features, features] = slots
            first, second = features[explanation.pairs.T]
            sources[first, second] = sources[second, first] = np.arange(self.n_slots, unused)
            owners = explanation.pairs.ravel()
            # Each slot's pairs in a run, after a zero.
            runs = np.append(unused, self.n_slots + np.argsort(owners) // 2)
            ends = offsets_of(np.bincount(owners, minlength=self.n_slots))
            self.runs, self.ends = xp.asarray(runs), xp.asarray(ends)
        else:
            sources = np.full(width, unused)
            sources[features] = slots
        self.sources = xp.asarray(sources.ravel())

    def columns(self, sums: Any, units: Any) -> Any:
        """(rows, outputs, columns) in the type of `units`; the bias is left at zero."""
        xp = self.xp
        if self.has_pairs:
            # A pair's value is shared by its two entries, and taken from both features' own.
            sums[:, :, self.n_slots :] //= 2
            running = xp.cumsum(xp.take(sums, self.runs, axis=2), axis=2)
            sums[:, :, : self.n_slots] -= xp.diff(xp.take(running, self.ends, axis=2), axis=2)
        cells = sums.transpose(0, 3, 1, 2).astype(units.dtype, order="C")
        cells *= units[:, None]
        return xp.take(cells.reshape(-1, *sums.shape[1:3]), self.sources, axis=2)


class Explainer:
    """Keeps the tables that it builds for a model. Threads may share one."""

    def __init__(self, model: Model, packed: PackedForest) -> None:
        self.model = model
        self.forest = ForkedForest(model.forest, packed, model.n_outputs)
        self._explanations: dict[str, Explanation] = {}

    def _bias(self, trees: range, base_margin: np.ndarray | None, n_rows: int) -> np.ndarray:
        """(rows, outputs): where a margin starts, plus the trees' means."""
        model = self.model
        if base_margin is not None and base_margin.shape != (n_rows, model.n_outputs):
            raise XGBoostError(
                f"base_margin has shape {base_margin.shape}, but the data has {n_rows} rows "
                f"and the model {model.n_outputs} output(s)."
            )
        outputs, means = model.forest.tree_output[trees], self.forest.tree_means[trees]
        start = model.intercept if base_margin is None else base_margin
        bias = start + np.bincount(outputs, means, model.n_outputs)
        return np.broadcast_to(bias, (n_rows, model.n_outputs))

    def explain(
        self,
        features: Features,
        kind: str,
        trees: range,
        base_margin: np.ndarray | None,
        device: str,
        nthread: int,
    ) -> Any:
        """(rows, outputs, features + 1), with the last axis twice for "interactions"."""
        model, n_rows = self.model, features.n_rows
        features.check_can_follow(model.forest)
        bias = self._bias(trees, base_margin, n_rows)
        if kind not in self._explanations:
            self._explanations[kind] = Explanation(self.forest, kind)
        explanation = self._explanations[kind]
        walks = explanation.walks_of(trees)
        steps = len(trees) if kind == "approximate" else len(self.forest.forks)
        backend = choose_backend(device, nthread, work=n_rows * steps, data=features.resident)
        family = backend.name.partition(":")[0]
        add_sums = import_module(f"gpuboost.backends.{family}.explain").explain

        width = model.schema.n_features + 1
        shape = (width, width) if kind == "interactions" else (width,)
        n_columns, dtype = int(np.prod(shape)), np.float64 if model.float64_output else np.float32
        row_bytes = 8 * (model.n_outputs * (explanation.n_cells + n_columns) + 2 * width)
        if family == "cuda":
            n_tiles = max(_DEVICE_BYTES // (row_bytes * TILE_ROWS), 1)
        else:
            n_tiles = max(_HOST_BYTES_A_THREAD // (row_bytes * TILE_ROWS), 2)
            n_tiles *= getattr(backend, "n_threads", 1)

        with backend.active():
            xp = namespace(features.resident)
            out = xp.empty((n_rows, model.n_outputs, n_columns), dtype)
            arrangement = _Arrangement(explanation, self.forest.features, width, backend.xp)
            units = backend.upload(self.forest.units.astype(dtype))
            for first in range(0, n_rows, n_tiles * TILE_ROWS):
                count = min(n_tiles * TILE_ROWS, n_rows - first)
                rows = slice(first, first + count)
                cells = (model.n_outputs, explanation.n_cells, TILE_ROWS)
                sums = backend.zeros((-(-count // TILE_ROWS), *cells), np.int64)
                if walks:
                    values = backend.readable(features.dense(rows))
                    add_sums(backend, explanation, values, walks, sums)
                    backend.settle()
                columns = arrangement.columns(sums, units)[:count]
                stays = is_device_array(out) and is_device_array(columns)
                out[rows] = columns if stays else xp.asarray(backend.download(columns))
            out[:, :, -1] = xp.asarray(bias.astype(dtype))
        return out.reshape(n_rows, model.n_outputs, *shape)
