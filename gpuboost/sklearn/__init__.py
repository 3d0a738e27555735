"""XGBoost's scikit-learn estimators."""

from gpuboost.sklearn.classifier import XGBClassifier
from gpuboost.sklearn.estimator import XGBModel, XGBRegressor
from gpuboost.sklearn.forests import XGBRFClassifier, XGBRFRegressor

__all__ = ["XGBClassifier", "XGBModel", "XGBRFClassifier", "XGBRFRegressor", "XGBRegressor"]
