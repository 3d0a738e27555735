"""Gradient-boosted trees with XGBoost's interface, and the same model on every GPU and CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpuboost import callback, integrations
    from gpuboost.config import config_context, get_config, set_config
    from gpuboost.core import Booster, DataIter, DMatrix, ExtMemQuantileDMatrix, QuantileDMatrix
    from gpuboost.errors import DeviceError, XGBoostError
    from gpuboost.formulas.loss import loss
    from gpuboost.plotting import plot_importance, plot_learning_curve, plot_tree, to_graphviz
    from gpuboost.sklearn import (
        XGBClassifier,
        XGBModel,
        XGBRanker,
        XGBRegressor,
        XGBRFClassifier,
        XGBRFRegressor,
        cross_fit,
    )
    from gpuboost.training import cv, train

__version__ = "0.1.0"

__all__ = [
    "Booster",
    "DMatrix",
    "DataIter",
    "DeviceError",
    "ExtMemQuantileDMatrix",
    "QuantileDMatrix",
    "XGBClassifier",
    "XGBModel",
    "XGBRFClassifier",
    "XGBRFRegressor",
    "XGBRanker",
    "XGBRegressor",
    "XGBoostError",
    "callback",
    "config_context",
    "cross_fit",
    "cv",
    "get_config",
    "integrations",
    "loss",
    "plot_importance",
    "plot_learning_curve",
    "plot_tree",
    "set_config",
    "to_graphviz",
    "train",
]

# Names load on first use, so that nobody waits for, or needs, scikit-learn and matplotlib.
_NAMES_BY_MODULE = {
    "callback": (),
    "config": ("config_context", "get_config", "set_config"),
    "core": ("Booster", "DMatrix", "DataIter", "ExtMemQuantileDMatrix", "QuantileDMatrix"),
    "errors": ("DeviceError", "XGBoostError"),
    "formulas.loss": ("loss",),
    "integrations": (),
    "plotting": ("plot_importance", "plot_learning_curve", "plot_tree", "to_graphviz"),
    "sklearn": (
        "XGBClassifier",
        "XGBModel",
        "XGBRanker",
        "XGBRegressor",
        "XGBRFClassifier",
        "XGBRFRegressor",
        "cross_fit",
    ),
    "training": ("cv", "train"),
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name == module or name in names:
            loaded = import_module(f"{__name__}.{module}")
            globals()[name] = loaded if name == module else getattr(loaded, name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(
        {*__all__, *(name for name in _NAMES_BY_MODULE if "." not in name), "__version__"}
    )
