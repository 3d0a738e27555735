"""The names that XGBoost programs import from ``xgboost.core``."""

from gpuboost.booster import Booster
from gpuboost.data.dmatrix import DataSplitMode, DMatrix
from gpuboost.data.iterator import DataIter
from gpuboost.data.quantile_dmatrix import ExtMemQuantileDMatrix, QuantileDMatrix
from gpuboost.errors import XGBoostError

__all__ = [
    "Booster",
    "DMatrix",
    "DataIter",
    "DataSplitMode",
    "ExtMemQuantileDMatrix",
    "QuantileDMatrix",
    "XGBoostError",
]
