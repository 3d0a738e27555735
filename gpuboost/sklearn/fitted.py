"""What a fitted estimator offers besides predictions: its Booster, attributes and file."""

import json
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags

from gpuboost.booster import Booster
from gpuboost.booster.booster import ModelSource
from gpuboost.booster.configuration import constraints_for_xgboost
from gpuboost.booster.inspecting import FilePath
from gpuboost.booster.state import without_estimator
from gpuboost.errors import XGBoostError
from gpuboost.formulas.links import from_margin
from gpuboost.params import Params
from gpuboost.sklearn.arguments import Arguments
from gpuboost.sklearn.saving import arguments_to_json, restore_arguments

_WHERE_TO_PREDICT = {"device": Params.device, "n_jobs": 0, "nthread": 0}


class Fitted(Arguments):
    _Booster: Booster  # under XGBoost's name, which tools reach for

    def __sklearn_is_fitted__(self) -> bool:
        return "_Booster" in vars(self)

    def get_booster(self) -> Booster:
        try:
            return self._Booster
        except AttributeError:
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted: call fit or load_model."
            ) from None

    def set_params(self, **params: Any) -> Self:
        """Set arguments for the next `fit`. The device and thread count also apply at once."""
        if self.__sklearn_is_fitted__():
            for name in params.keys() & _WHERE_TO_PREDICT.keys():
                value = _WHERE_TO_PREDICT[name] if params[name] is None else params[name]
                self._Booster.set_param(name, value)
        return super().set_params(**params)

    def evals_result(self) -> dict[str, dict[str, list[float]]]:
        """``result["validation_0"][metric]`` lists a score for every round that was trained."""
        if not self.get_booster().evals_result:
            raise XGBoostError("There are no evaluation results: pass eval_set to fit.")
        return self._Booster.evals_result

    @property
    def evals_result_(self) -> dict[str, dict[str, list[float]]]:
        return self.get_booster().evals_result

    @property
    def best_iteration(self) -> int:
        return self.get_booster().best_iteration

    @property
    def best_score(self) -> float:
        return self.get_booster().best_score

    @property
    def best_ntree_limit(self) -> int:
        return self.get_booster().best_ntree_limit

    @property
    def n_features_in_(self) -> int:
        return self.get_booster().num_features()

    @property
    def feature_names_in_(self) -> np.ndarray:
        names = self.get_booster().feature_names
        if names is None:
            raise AttributeError("feature_names_in_ exists only when the columns of X have names.")
        return np.array(names, object)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of `importance_type`, which is "gain" unless set."""
        booster = self.get_booster()
        scores = booster.get_score(importance_type=self.importance_type or "gain")
        names = booster.feature_names or [f"f{index}" for index in range(booster.num_features())]
        values = np.array([scores.get(name, 0.0) for name in names])
        return (values / (values.sum() or 1)).astype(np.float32)

    @property
    def intercept_(self) -> np.ndarray:
        """The prediction before any tree, for each output: XGBoost's base_score."""
        model = self.get_booster().model
        return np.array(from_margin(model.objective, model.intercept))

    @property
    def coef_(self) -> np.ndarray:
        raise AttributeError("Trees have no coefficients. See feature_importances_.")

    def _booster_to_save(self) -> Booster:
        booster = self.get_booster().copy()
        arguments = arguments_to_json(self, booster.params)
        booster.model = replace(
            booster.model, metadata={**booster.model.metadata, "estimator": arguments}
        )
        if kind := get_tags(self).estimator_type:
            booster.set_attr(scikit_learn=json.dumps({"_estimator_type": kind}))
        return booster

    def save_model(self, fname: FilePath) -> None:
        """Save the model with the estimator's arguments and class labels."""
        self._booster_to_save().save_model(fname)

    def load_model(self, fname: ModelSource) -> None:
        """Load what an estimator or a Booster saved, here or in XGBoost."""
        where = {name: self.get_params().get(name) for name in _WHERE_TO_PREDICT}
        booster = Booster(where, model_file=fname)
        model = booster.model
        kind = get_tags(self).estimator_type
        other = {"classifier": "regressor", "regressor": "classifier"}.get(kind)
        if other and f'"{other}"' in model.attributes.get("scikit_learn", ""):
            raise XGBoostError(f"The file holds a {other}, and {type(self).__name__} is a {kind}.")
        if model.from_xgboost and booster.attr("best_iteration") is not None:
            # XGBoost keeps the rounds past the best, and its estimators skip them.
            attributes = booster.attributes()
            booster = booster[: min(booster.best_iteration + 1, booster.num_boosted_rounds())]
            booster.set_attr(**attributes)
        booster.model = without_estimator(booster.model)
        self._check_loaded(booster)
        shaping = {**booster.params.shaping(), "objective": model.objective}
        restore_arguments(self, model.metadata.get("estimator", shaping))
        self.missing = np.nan if np.isnan(model.missing) else model.missing
        self._Booster = booster

    def _check_loaded(self, booster: Booster) -> None:
        """A subclass takes what it needs from a loaded Booster, or refuses it."""

    def to_xgboost(self) -> Any:
        """The real XGBoost estimator of this kind. Its classes are the places in `classes_`."""
        import xgboost

        booster = self._booster_to_save()
        ours = next(
            ancestor
            for ancestor in type(self).__mro__
            if ancestor.__module__.startswith(__package__) and hasattr(xgboost, ancestor.__name__)
        )
        twin = ours()
        restore_arguments(twin, booster.model.metadata["estimator"])
        arguments = {**twin.get_params(), "missing": booster.model.missing}
        arguments |= constraints_for_xgboost(booster.params, booster.feature_names)
        for name in ("class_weight", "validation_fraction", "time_budget"):
            arguments.pop(name, None)
        converted = getattr(xgboost, ours.__name__)(**arguments)
        converted.load_model(booster.to_xgboost().save_raw())
        # Loading fills every argument from XGBoost's defaults.
        return converted.set_params(
            **{k: v for k, v in arguments.items() if v is not None and k != "objective"}
        )
