"""Saving and loading models in XGBoost's JSON and UBJSON formats."""

import os
import re
from pathlib import Path

import numpy as np

from gpuboost.atomic import replacing
from gpuboost.errors import XGBoostError
from gpuboost.formulas import links
from gpuboost.model.codec import extras, json_text, objective, ubjson
from gpuboost.model.codec.document import from_document, to_document
from gpuboost.model.codec.fields import BrokenModelError
from gpuboost.model.model import Model

_ENCODERS = {"json": json_text.dumps, "ubj": ubjson.dumps}


def to_bytes(model: Model, raw_format: str = "ubj") -> bytes:
    """The same model always gives the same bytes."""
    if raw_format not in _ENCODERS:
        raise XGBoostError(f"The format must be 'json' or 'ubj', not {raw_format!r}.")
    return _ENCODERS[raw_format](to_document(model))


def from_bytes(raw: bytes | bytearray | memoryview) -> Model:
    """Read either format, checking everything that a kernel would rely on."""
    return _decode(bytes(raw), "the model")


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """Write JSON to a ``.json`` path and UBJSON to any other, atomically."""
    raw = to_bytes(model, "json" if Path(path).suffix.lower() == ".json" else "ubj")
    with replacing(path) as temporary:
        temporary.write_bytes(raw)


def load(path: str | os.PathLike[str]) -> Model:
    """Read a file of either format, whatever its name."""
    title = f"the model file {os.fspath(path)!r}"
    try:
        raw = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise XGBoostError(f"Cannot load {title}: {error.strerror}.") from error
    return _decode(raw, title)


def _decode(raw: bytes, title: str) -> Model:
    try:
        if ubjson.looks_like(raw):
            return from_document(ubjson.loads(raw))
        if re.match(rb"[ \t\r\n]*\{", raw):
            return from_document(json_text.loads(raw))
    except BrokenModelError as problem:
        raise XGBoostError(f"Cannot load {title}: {problem}.") from None
    if not raw:
        raise XGBoostError(f"Cannot load {title}: it is empty.")
    raise XGBoostError(
        f"Cannot load {title}: it is neither JSON nor UBJSON. If it is a pickle or in XGBoost's "
        "old binary format, open it where it was made and call save_model('model.json')."
    )


def check_xgboost_can_run(model: Model, version: str = "3.2") -> None:
    """Raise unless XGBoost `version`, which computes in float32, would predict as `model` does."""
    release = [int(part) for part in version.split(".")[:2]]
    if release < [3, 2] and model.forest.is_vector.any():
        raise XGBoostError(
            f"XGBoost {version} cannot run this model: it keeps vector leaves in another form. "
            "Upgrade XGBoost to 3.2 or later."
        )
    if release < [3, 1] and (model.schema.categories or len(np.unique(model.intercept)) > 1):
        raise XGBoostError(
            f"XGBoost {version} cannot run this model: it keeps neither category values nor an "
            "intercept for each output. Upgrade XGBoost to 3.1 or later."
        )
    nodes = model.forest.nodes[extras.float64_splits(model.forest)]
    features = nodes["feature"][np.isfinite(nodes["threshold"])]
    if len(features):
        name = model.schema.names[features[0]] if model.schema.names else f"f{features[0]}"
        raise XGBoostError(
            f"XGBoost cannot run this model: it splits feature {name!r} between values that are "
            "the same in float32. Shift or rescale that feature, or cast it to float32, and train "
            "again."
        )
    base_score = objective.base_score_of(model.objective, model.intercept)
    margins = links.to_margin(model.objective, base_score)
    # Near a probability of 1, rounding to float32 alone moves the margin by up to 0.03.
    if model.float64_output or not np.allclose(margins, model.intercept, rtol=1e-6, atol=0.05):
        raise XGBoostError(
            "XGBoost cannot run this model: its float32 base_score cannot hold the intercept "
            "closely enough for these labels. Shift or rescale the labels, and train again."
        )
