"""The classifier: any labels in, the same labels out."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from gpuboost.backends.arrays import namespace, to_host
from gpuboost.booster import Booster
from gpuboost.booster.predicting import IterationRange
from gpuboost.config import warn
from gpuboost.errors import XGBoostError
from gpuboost.params import parse_params
from gpuboost.sklearn import labels
from gpuboost.sklearn.estimator import Rows, XGBModel

_LOGISTIC = ("binary:logistic", "reg:logistic")
# Objectives whose value is no probability, though their margin gives one.
_FROM_MARGINS = ("multi:softmax", "binary:logitraw")


def _saved_classes(booster: Booster) -> np.ndarray:
    return labels.from_metadata(booster.model.metadata, booster.params.num_class or 2)


class XGBClassifier(ClassifierMixin, XGBModel):
    """Boosted trees for two classes, for more, or for several columns of 0/1 labels.

    `class_weight` is "balanced" or a dict by label, and multiplies the training weights.
    See XGBModel for the other arguments.
    """

    def __init__(
        self, *, objective: Any = "binary:logistic", class_weight: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(objective=objective, **kwargs)
        self.class_weight = class_weight

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    def _check_loaded(self, booster: Booster) -> None:
        objective = booster.params.objective
        is_classifier = objective in _LOGISTIC or objective.startswith(("binary:", "multi:"))
        if not is_classifier and "classes" not in booster.model.metadata:
            raise XGBoostError(f"The model is trained for {objective}: load it in XGBRegressor.")
        self.classes_ = _saved_classes(booster)

    def _prepare(
        self, sets: list[Rows], params: dict[str, Any], start: Booster | None
    ) -> tuple[list[Rows], Callable[[Booster], Booster]]:
        first, y = sets[0], labels.as_labels(sets[0].y)
        num_class = parse_params({"num_class": params.pop("num_class", None)}).num_class
        classes = self._find_classes(y, num_class, start)
        if num_class > 1 and num_class != len(classes):
            warn(
                f"num_class={num_class} has no effect: y has {len(classes)} classes.",
                self.verbosity,
            )
        self._choose_objective(params, len(classes))

        codes = labels.encode(y, classes)
        encoded = [
            replace(
                rows,
                y=codes if rows.y is first.y else labels.encode(labels.as_labels(rows.y), classes),
            )
            for rows in sets
        ]
        if self.class_weight is not None:
            reweigh = partial(labels.row_weights, self.class_weight, classes)
            encoded[0] = replace(encoded[0], reweigh=reweigh)

        def finish(booster: Booster) -> Booster:
            metadata = {**booster.model.metadata, **labels.to_metadata(classes)}
            booster.model = replace(booster.model, metadata=metadata)
            self.classes_ = classes
            return booster

        return encoded, finish

    def _find_classes(self, y: np.ndarray, num_class: int, start: Booster | None) -> np.ndarray:
        if start is None:
            return labels.find_classes(y, num_class)
        same = self.__sklearn_is_fitted__() and start.model is self._Booster.model
        return self.classes_ if same else _saved_classes(start)

    def _choose_objective(self, params: dict[str, Any], n_classes: int) -> None:
        objective = params.get("objective") or "binary:logistic"
        if n_classes > 2 and not str(objective).startswith("multi:"):
            if objective not in _LOGISTIC:
                raise XGBoostError(
                    f"objective={objective!r} cannot tell {n_classes} classes apart. "
                    "Leave it unset, or use multi:softprob."
                )
            objective = "multi:softprob"
        params["objective"] = objective
        if str(objective).startswith("multi:"):
            params["num_class"] = max(n_classes, 2)

    def _probabilities(self, X: Any, *options: Any) -> Any:
        """One column for each class, or for each binary label that of the class 1."""
        objective = self.get_booster().params.objective
        if objective not in _FROM_MARGINS:
            return self._predict(X, "value", *options)
        margins = self._predict(X, "margin", *options)
        xp = namespace(margins)
        if objective == "binary:logitraw":
            return xp.exp(-xp.logaddexp(0, -margins))
        powers = xp.exp(margins - margins.max(axis=1, keepdims=True))
        return powers / powers.sum(axis=1, keepdims=True)

    def predict_proba(
        self,
        X: Any,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: IterationRange = None,
        *,
        ntree_limit: int | None = None,
    ) -> Any:
        """A column for each of `classes_`; for several 0/1 labels, a column for each label."""
        found = self._probabilities(X, validate_features, base_margin, iteration_range, ntree_limit)
        xp = namespace(found)
        if len(self.classes_) == 1:
            return xp.ones((len(found), 1), found.dtype)
        if found.ndim > 1:
            return found
        # One row is filled by scalars: stacking or slicing would take longer than its trees.
        both = xp.empty((len(found), 2), found.dtype)
        rows = 0 if len(found) == 1 else slice(None)
        both[rows, 1] = chance = found[rows]
        both[rows, 0] = 1 - chance
        return both

    def predict(
        self,
        X: Any,
        output_margin: bool = False,
        *,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: IterationRange = None,
        ntree_limit: int | None = None,
    ) -> Any:
        """The likeliest label, as it was given to `fit`. Labels are always on the host."""
        options = (validate_features, base_margin, iteration_range, ntree_limit)
        if output_margin:
            return self._predict(X, "margin", *options)
        found = self._probabilities(X, *options)
        codes = found.argmax(axis=1) if self._Booster.params.num_class else found > 0.5
        return self.classes_.take(to_host(codes).astype(np.intp), mode="clip")
