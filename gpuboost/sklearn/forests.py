"""Random forests: one round of many trees, each on its own draw of rows and features."""

from typing import Any

from gpuboost.errors import XGBoostError
from gpuboost.sklearn.classifier import XGBClassifier
from gpuboost.sklearn.estimator import XGBModel, XGBRegressor


class _Forest(XGBModel):
    def __init__(
        self,
        *,
        learning_rate: float = 1.0,
        subsample: float = 0.8,
        colsample_bynode: float = 0.8,
        reg_lambda: float = 1e-5,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            learning_rate=learning_rate,
            subsample=subsample,
            colsample_bynode=colsample_bynode,
            reg_lambda=reg_lambda,
            **kwargs,
        )

    def get_xgb_params(self) -> dict[str, Any]:
        if self.num_parallel_tree is None:
            trees = super().get_num_boosting_rounds()
        elif self.n_estimators in (None, self.num_parallel_tree):
            trees = self.num_parallel_tree
        else:
            raise XGBoostError(
                f"n_estimators={self.n_estimators} and num_parallel_tree={self.num_parallel_tree} "
                "disagree about the size of the forest. Give only one."
            )
        return {**super().get_xgb_params(), "num_parallel_tree": trees}

    def get_num_boosting_rounds(self) -> int:
        return 1

    def _round_control(self, early_stopping_rounds: Any, callbacks: Any) -> tuple[Any, Any]:
        asked = super()._round_control(early_stopping_rounds, callbacks)
        if any(asked) or self.validation_fraction or self.time_budget:
            raise XGBoostError(
                "A forest is one round, so it has no early stopping or callbacks, and no "
                "validation_fraction or time_budget."
            )
        return None, None


class XGBRFRegressor(_Forest, XGBRegressor):
    """A random forest of `n_estimators` trees, for regression."""


class XGBRFClassifier(_Forest, XGBClassifier):
    """A random forest of `n_estimators` trees for each output, for classification."""
