"""Before a card is first used in an environment, train a tiny model on it and on the reference.

A pass is remembered in the user's cache folder, under a digest of the card, the driver, NVRTC
and the kernels' sources. A fault is remembered only by this process.
"""

import hashlib
import os
from contextlib import suppress
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from gpuboost.backends import CARD_CHECKS, choose_backend
from gpuboost.backends.interface import Backend
from gpuboost.data.dataset import Dataset, Features
from gpuboost.data.schema import Schema
from gpuboost.formulas.random import draw
from gpuboost.growing.trainer import Trainer
from gpuboost.model.forest import Forest
from gpuboost.params import Params
from gpuboost.prediction import Predictor, transformed

_PARAMS = Params(objective="binary:logistic", max_depth=3, subsample=0.8)
_ROWS, _CATEGORIES, _ROUNDS = 1500, 7, 2
_faults: dict[str, str | None] = {}  # by back end


def _table() -> Dataset:
    """Three numeric columns, one with missing values, and a categorical one."""
    values = (draw(0, np.arange(4 * _ROWS)) * 2.0**-32).astype(np.float32).reshape(_ROWS, 4)
    values[:, 3] = np.floor(values[:, 3] * _CATEGORIES)
    label = values[:, 0] + values[:, 1] * values[:, 2] + values[:, 3] % 2 > 1.2
    values[::9, 1] = np.nan
    schema = Schema(4, types=("q", "q", "q", "c"), codes={3: np.arange(_CATEGORIES)})
    return Dataset(Features(values, schema), label[:, None].astype(np.float32))


def _outcome(backend: Backend) -> list[bytes]:
    """The trees, the metrics and the predictions."""
    data = _table()
    trainer = Trainer(_PARAMS, data, [data], backend=backend)
    rounds = [trainer.run(1) for _ in range(_ROUNDS)]
    forest = Forest.concatenate([one.forest for one in rounds])
    model = replace(trainer.model, forest=forest)
    with backend.active():
        rows = Predictor(model).rows(backend, data)
        predictions = backend.download(transformed(backend, model, rows, False))
    nodes = [forest.nodes[field] for field in forest.nodes.dtype.names or ()]
    arrays = [*nodes, forest.categories, *(one.scores for one in rounds), predictions]
    return [array.tobytes() for array in arrays]


def _certificate(environment: str) -> Path:
    from gpuboost.backends.cuda.source import source

    names = sorted(file.name for file in files("cuda_kernels").iterdir())
    texts = [(files("cuda_kernels") / n).read_text() for n in names if n.endswith((".cu", ".cuh"))]
    digest = hashlib.sha256("".join([environment, source("common.cuh"), *texts]).encode())
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(cache, "gpuboost") / f"card-{digest.hexdigest()[:32]}"


def _find_fault(backend: Any) -> str | None:
    from gpuboost.backends.cuda.runtime import versions

    environment = ", ".join([backend.card, *(f"{k} {v}" for k, v in versions().items())])
    certificate = _certificate(environment)
    if os.path.exists(certificate):
        return None
    if _outcome(backend) != _outcome(choose_backend("reference")):
        return (
            f"A small test model trained on {environment} differs from the reference, so the "
            "card's results cannot be trusted. Update the driver and NVRTC, and report this."
        )
    with suppress(OSError):  # a read-only home only means checking again next time
        certificate.parent.mkdir(parents=True, exist_ok=True)
        certificate.write_text(environment, encoding="utf-8")
    return None


def card_fault(backend: Any) -> str | None:
    """What is wrong with a CUDA back end's card, if anything."""
    if os.environ.get("GPUBOOST_CHECK_CARD") == "0":
        return None
    if backend.name not in _faults:
        _faults[backend.name] = _find_fault(backend)
    return _faults[backend.name]


CARD_CHECKS.append(card_fault)
