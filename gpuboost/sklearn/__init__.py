"""XGBoost's scikit-learn estimators, and their out-of-fold predictions."""

from gpuboost.sklearn.classifier import XGBClassifier
from gpuboost.sklearn.cross_fitting import CrossFit, cross_fit
from gpuboost.sklearn.estimator import XGBModel, XGBRegressor
from gpuboost.sklearn.forests import XGBRFClassifier, XGBRFRegressor
from gpuboost.sklearn.ranker import XGBRanker

__all__ = [
    "CrossFit",
    "XGBClassifier",
    "XGBModel",
    "XGBRFClassifier",
    "XGBRFRegressor",
    "XGBRanker",
    "XGBRegressor",
    "cross_fit",
]
