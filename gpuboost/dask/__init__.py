"""Training and prediction on a Dask cluster, under the names of ``xgboost.dask``."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpuboost.dask.matrix import DaskDMatrix, DaskQuantileDMatrix
from gpuboost.dask.predicting import inplace_predict, predict
from gpuboost.dask.training import train

if TYPE_CHECKING:
    from gpuboost.dask.estimators import DaskXGBClassifier, DaskXGBRanker, DaskXGBRegressor

__all__ = [
    "DaskDMatrix",
    "DaskQuantileDMatrix",
    "DaskXGBClassifier",
    "DaskXGBRanker",
    "DaskXGBRegressor",
    "inplace_predict",
    "predict",
    "train",
]


def __getattr__(name: str) -> Any:
    """The estimators load on first use, so that only they need scikit-learn."""
    if name in __all__:
        return getattr(import_module(f"{__name__}.estimators"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
