"""Predictions and scores of a finished model, on whichever back end suits."""

from functools import cached_property
from typing import Any, Literal

import numpy as np

from gpuboost.backends import choose_backend
from gpuboost.backends.arrays import is_device_array, namespace
from gpuboost.backends.interface import Backend, Rows
from gpuboost.data.dataset import Dataset, Features
from gpuboost.data.rows import descend, place_rows
from gpuboost.explanation import Explainer
from gpuboost.formulas import links
from gpuboost.metrics import metric_names
from gpuboost.metrics.scorer import Scorer
from gpuboost.model.model import Model
from gpuboost.model.packed import PackedForest
from gpuboost.params import Params

Kind = Literal["value", "margin", "leaf", "exact", "approximate", "interactions"]
EXPLANATIONS = ("exact", "approximate", "interactions")
_MOST_ROW_QUESTIONS = 8  # kinds and ranges of rounds whose recordings are kept


def n_classes_of(model: Model) -> int:
    """0 unless the outputs are the classes of one label."""
    has_classes = model.objective.startswith("multi:") or model.params.get("num_class", 0) > 1
    return model.n_outputs if has_classes else 0


def transformed(backend: Backend, model: Model, rows: Rows, output_margin: bool) -> Any:
    """The (rows, outputs) margins or predictions, in the back end's memory."""
    link = links.IDENTITY if output_margin else links.link_of(model.objective, model.params)
    shape = rows.scores.shape[1], 1 if link is links.ARGMAX else model.n_outputs
    out = backend.empty(shape, np.float64 if model.float64_output else np.float32)
    backend.transform(link.float64 if model.float64_output else link.float32, rows, out)
    return out


def beside(features: Features, backend: Backend, array: Any) -> Any:
    """`array` on the host or on the device, as the features are."""
    if not is_device_array(features.resident):
        return backend.download(array)
    if is_device_array(array):
        return array
    return namespace(features.resident).asarray(backend.download(array))


class Predictor:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.packed = PackedForest(model.forest)
        self._idle: dict[tuple[str, tuple[int, int]], list[_RowRecording]] = {}

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.model, self.packed)

    @cached_property
    def _listed(self) -> tuple[np.ndarray, PackedForest]:
        """The trees that have leaves of their own: one with vector leaves counts once."""
        forest = self.model.forest
        packed = PackedForest(forest.listed()[0]) if forest.is_vector.any() else self.packed
        return forest.listed_trees(), packed

    def _trees(self, rounds: tuple[int, int] | None) -> range:
        forest = self.model.forest
        begin, end = rounds or (0, forest.n_rounds)
        return range(forest.round_ptr[begin], forest.round_ptr[end])

    def rows(self, backend: Backend, data: Dataset, rounds: tuple[int, int] | None = None) -> Rows:
        """The data's rows, scored by the model's trees."""
        rows, trees = place_rows(backend, data, self.model.intercept), self._trees(rounds)
        if trees:
            data.features.check_can_follow(self.model.forest)
            descend(backend, self.packed, data.features, trees, rows.scores, None)
        return rows

    def predict(
        self,
        features: Features,
        *,
        kind: Kind = "value",
        rounds: tuple[int, int] | None = None,
        base_margin: np.ndarray | None = None,
        device: str = "auto",
        nthread: int = 0,
    ) -> Any:
        trees = self._trees(rounds)
        if kind in EXPLANATIONS:
            return self._explainer.explain(features, kind, trees, base_margin, device, nthread)
        work = features.n_rows * len(trees)
        backend = choose_backend(device, nthread, work=work, data=features.resident)
        with backend.active():
            if kind == "leaf":
                listed, packed = self._listed
                trees = range(*np.searchsorted(listed, [trees.start, trees.stop]))
                out = backend.empty((features.n_rows, len(trees)), np.float32)
                features.check_can_follow(self.model.forest)
                descend(backend, packed, features, trees, None, out)
            else:
                rows = self.rows(backend, Dataset(features, base_margin=base_margin), rounds)
                out = transformed(backend, self.model, rows, kind == "margin")
            return beside(features, backend, out)

    def predict_row(self, row: np.ndarray, kind: str, rounds: tuple[int, int]) -> np.ndarray:
        """The "value" or "margin" of a (1, features) host matrix, with the least overhead."""
        idle = self._idle.get((kind, rounds))
        if idle is None:
            if len(self._idle) >= _MOST_ROW_QUESTIONS:
                self._idle.clear()
            idle = self._idle[kind, rounds] = []
        try:  # pop is atomic, so no two threads hold one recording
            recording = idle.pop()
        except IndexError:
            recording = _RowRecording(self, kind == "margin", rounds)
        recording.row[...] = row
        recording.run()
        result: np.ndarray = recording.out.copy()
        idle.append(recording)
        return result


class _RowRecording:
    """The launches of a prediction on the CPU, over one row's buffers of their own."""

    def __init__(self, predictor: Predictor, output_margin: bool, rounds: tuple[int, int]) -> None:
        from gpuboost.backends.cpu.recording import Recorder

        model, self._recorder = predictor.model, Recorder()
        self.row = np.zeros((1, model.schema.n_features))
        rows = predictor.rows(self._recorder, Dataset(Features(self.row, model.schema)), rounds)
        self.out = transformed(self._recorder, model, rows, output_margin)
        self.run = self._recorder.replay()


def evaluate(model: Model, params: Params, data: Dataset) -> dict[str, float]:
    backend = choose_backend(params.device, params.nthread, data=data.features.resident)
    names = metric_names(params)
    with backend.active():
        rows = Predictor(model).rows(backend, data)
        scorer = Scorer(backend, names, data, rows, params, n_classes_of(model))
        return dict(zip(names, scorer.score_now(), strict=True))
