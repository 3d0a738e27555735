"""XGBoost's scikit-learn estimators."""

from gpuboost.sklearn.classifier import XGBClassifier
from gpuboost.sklearn.estimator import XGBModel, XGBRegressor
from gpuboost.sklearn.forests import XGBRFClassifier, XGBRFRegressor
from gpuboost.sklearn.ranker import XGBRanker

__all__ = [
    "XGBClassifier",
    "XGBModel",
    "XGBRFClassifier",
    "XGBRFRegressor",
    "XGBRanker",
    "XGBRegressor",
]
