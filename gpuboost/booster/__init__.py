"""XGBoost's Booster over an immutable Model, one module for each side of its interface."""

from gpuboost.booster.booster import Booster

__all__ = ["Booster"]
