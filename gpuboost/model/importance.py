"""How much, and where, the trees use each feature."""

import numpy as np

from gpuboost.errors import XGBoostError
from gpuboost.model.describe import FeatureLabels, FeatureMap, shown_thresholds
from gpuboost.model.forest import LEAF
from gpuboost.model.model import Model

KINDS = ("weight", "gain", "cover", "total_gain", "total_cover")


def importance(model: Model, kind: str = "weight", fmap: FeatureMap = "") -> dict[str, float]:
    """The count of each feature's splits, or their mean or total gain or cover.

    Features come in the model's order, and those that never split are left out.
    """
    if kind not in KINDS:
        raise XGBoostError(f"importance_type must be one of {', '.join(KINDS)}, not {kind!r}.")
    nodes, labels = model.forest.listed()[0].nodes, FeatureLabels(model, fmap)
    is_split = nodes["left"] != LEAF
    used, place, counts = np.unique(
        nodes["feature"][is_split], return_inverse=True, return_counts=True
    )
    scores: np.ndarray = counts
    if kind != "weight":
        totals = np.bincount(place, nodes[kind.removeprefix("total_")][is_split])
        scores = totals if kind.startswith("total_") else totals / counts
    return {labels.name(feature): float(score) for feature, score in zip(used, scores, strict=True)}


def split_values(model: Model, feature: str, fmap: FeatureMap = "") -> np.ndarray:
    """The thresholds of a numeric feature's splits, but for those of present from missing."""
    forest = model.forest.listed()[0]
    nodes, labels = forest.nodes, FeatureLabels(model, fmap)
    index = labels.index(feature) if isinstance(feature, str) else None
    if index is None or index >= model.schema.n_features:
        raise XGBoostError(
            f"The model has no feature named {feature!r}. Its first is {labels.name(0)!r}."
        )
    own = (nodes["left"] != LEAF) & (nodes["feature"] == index)
    if labels.type(index) == "c" or nodes["n_categories"][own].any():
        raise XGBoostError(f"Feature {feature!r} is categorical, so its splits have no thresholds.")
    values = shown_thresholds(forest)[0][own]
    values = values[np.abs(values) != np.finfo(np.float32).max]
    return np.ceil(values) if labels.type(index) == "int" else values
