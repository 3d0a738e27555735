"""The names that XGBoost programs import from ``xgboost.core``."""

from gpuboost.booster import Booster
from gpuboost.data.dmatrix import DataSplitMode, DMatrix, QuantileDMatrix
from gpuboost.errors import XGBoostError

__all__ = ["Booster", "DMatrix", "DataSplitMode", "QuantileDMatrix", "XGBoostError"]
