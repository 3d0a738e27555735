"""What the plots share: their input and their way with text."""

import math
from typing import Any

import numpy as np

from gpuboost.errors import XGBoostError
from gpuboost.model.model import Model

# Names come from users' data, so a dollar sign in one must not start a formula.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
MAX_INCHES = 80  # a side of a figure; 8,000 pixels at the usual resolution


def booster_of(source: Any) -> Any:
    return source.get_booster() if hasattr(source, "get_booster") else source


def model_of(source: Any) -> Model:
    model = getattr(booster_of(source), "model", None)
    if not isinstance(model, Model):
        kind = f"{type(source).__module__}.{type(source).__qualname__}"
        raise XGBoostError(f"Expected a gpuboost Booster or a fitted estimator, not a {kind}.")
    return model


def brief(value: float) -> str:
    """Four significant digits, with an exponent only for the very large and the very small."""
    if value == 0 or not math.isfinite(value) or not 1e-4 <= abs(value) < 1e9:
        return f"{value:.4g}"
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    return np.format_float_positional(value, 4, fractional=False, trim="-")
