"""What a Booster holds: parameters, a model and its attributes."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gpuboost.booster.snapshot import Snapshot
from gpuboost.config import effective_nthread
from gpuboost.data.adapters import categorical_features, check_names, check_types
from gpuboost.data.categories import Categories
from gpuboost.data.dmatrix import DMatrix
from gpuboost.errors import XGBoostError
from gpuboost.formulas.links import OBJECTIVE_LINKS
from gpuboost.growing.dart import dropped_trees, drops_trees, scaled
from gpuboost.model.forest import Forest
from gpuboost.model.model import Model
from gpuboost.params import Params, ParamsLike, canonical_values
from gpuboost.params.table import SPECS
from gpuboost.prediction import n_classes_of

if TYPE_CHECKING:
    from gpuboost.booster.session import Session

EARLY_STOPPING_ATTRIBUTES = ("best_iteration", "best_score")


def without_early_stopping(attributes: Mapping[str, str]) -> dict[str, str]:
    return {key: text for key, text in attributes.items() if key not in EARLY_STOPPING_ATTRIBUTES}


def without_estimator(model: Model) -> Model:
    """Without the arguments that an estimator adds on saving, which more training outdates."""
    return replace(
        model,
        attributes={key: text for key, text in model.attributes.items() if key != "scikit_learn"},
        metadata={key: value for key, value in model.metadata.items() if key != "estimator"},
    )


def _is_multiclass(objective: str) -> bool:
    return objective.startswith("multi:")


def _remembered_params(model: Model) -> dict[str, Any]:
    # A model from XGBoost may name parameters of features that can be run here but not trained.
    values = canonical_values({name: model.params[name] for name in model.params if name in SPECS})
    return {**values, "objective": model.objective, "num_class": n_classes_of(model)}


class BoosterState:
    def __init__(self) -> None:
        self._values: dict[str, Any] = {}  # the parameters that are set, by canonical name
        self._params = Params()
        self._snapshot: Snapshot | None = None
        self._early_attributes: dict[str, str] = {}  # set before there is a model to hold them
        self._cache: tuple[DMatrix, ...] = ()
        self._session: Session | None = None
        self._revising: Forest | None = None  # the trees that process_type="update" works through
        self.evals_result: dict[str, dict[str, list[Any]]] = {}

    @property
    def params(self) -> Params:
        """The parameters that the next round would be trained with."""
        return self._params

    @property
    def model(self) -> Model:
        """The immutable model. Assigning one also restores the parameters that shaped it."""
        return self._trained().model

    @model.setter
    def model(self, model: Model) -> None:
        remembered = _remembered_params(model)
        if self._snapshot is None:
            # What was asked of an empty booster still stands, but cannot change the task.
            asked = {n: v for n, v in self._values.items() if n not in ("objective", "num_class")}
        else:
            asked = {n: v for n, v in self._values.items() if not SPECS[n].shapes_model}
        self._set_values({**remembered, **asked})
        self._replace_model(model)

    def _replace_model(self, model: Model) -> None:
        self._snapshot = Snapshot.of(model)
        self._session = self._revising = None

    def _trained(self) -> Snapshot:
        if self._snapshot is None:
            raise XGBoostError("This Booster has no model yet. Train it, or call load_model.")
        return self._snapshot

    def _as_in_training(self) -> Self:
        """With the trees that the next round drops adding nothing."""
        if self._snapshot is None or not drops_trees(self._params):
            return self
        twin, forest = copy.copy(self), self.model.forest
        factors = np.where(dropped_trees(self._params, forest), 0.0, 1.0)
        twin._replace_model(replace(self.model, forest=scaled(forest, factors)))
        return twin

    def _set_values(self, values: dict[str, Any]) -> None:
        self._values, self._params = values, Params(**values)

    def _run_params(self) -> Params:
        return replace(self._params, nthread=effective_nthread(self._params.nthread))

    def set_param(self, params: ParamsLike | str, value: Any = None) -> None:
        """Set parameters from a dict, from (name, value) pairs, or from one name and `value`."""
        changes = canonical_values({params: value} if isinstance(params, str) else params)
        if self._snapshot is not None and "objective" in changes:
            self._change_objective(changes["objective"])
        self._set_values({**self._values, **changes})

    def _change_objective(self, objective: str) -> None:
        current = self._trained().base.objective
        if objective == current:
            return
        if objective not in OBJECTIVE_LINKS or _is_multiclass(objective) != _is_multiclass(current):
            raise XGBoostError(f"A model trained for {current} cannot change to {objective!r}.")
        self._replace_model(replace(self.model, objective=objective))

    def attributes(self) -> dict[str, str]:
        return dict(self._snapshot.attributes if self._snapshot else self._early_attributes)

    def attr(self, key: str) -> str | None:
        return self.attributes().get(key)

    def set_attr(self, **attributes: Any) -> None:
        """Keep each value with the model, as text. None deletes an attribute."""
        merged = {**self.attributes(), **attributes}
        kept = {key: str(value) for key, value in merged.items() if value is not None}
        if self._snapshot is None:
            self._early_attributes = kept
        else:
            self._snapshot = self._snapshot.with_attributes(kept)

    def _early_stopping_attribute(self, key: str) -> str:
        text = self.attr(key)
        if text is None:
            raise AttributeError(f"{key} exists only after early stopping.")
        return text

    @property
    def best_iteration(self) -> int:
        """The round that early stopping chose, counted from 0."""
        return int(self._early_stopping_attribute("best_iteration"))

    @best_iteration.setter
    def best_iteration(self, iteration: int) -> None:
        self.set_attr(best_iteration=iteration)

    @property
    def best_score(self) -> float:
        return float(self._early_stopping_attribute("best_score"))

    @best_score.setter
    def best_score(self, score: float) -> None:
        self.set_attr(best_score=score)

    @property
    def best_ntree_limit(self) -> int:
        """The `ntree_limit` that predicts with the best rounds, or with all without a best."""
        best = self.attr("best_iteration")
        rounds = self.num_boosted_rounds() if best is None else int(best) + 1
        return rounds * self._parallel_trees()

    def _parallel_trees(self) -> int:
        model = self.model
        return max(model.forest.n_trees // max(model.forest.n_rounds * model.n_outputs, 1), 1)

    def _leaf_shape(self, rounds: tuple[int, int], n_trees: int) -> tuple[int, int, int]:
        """(rounds, outputs, parallel trees); a tree with vector leaves counts as one output."""
        forest = self.model.forest
        is_vector = forest.is_vector[slice(*forest.round_ptr[list(rounds)])].any()
        outputs = 1 if is_vector else self.model.n_outputs
        shape = rounds[1] - rounds[0], outputs, self._parallel_trees()
        if math.prod(shape) != n_trees:
            raise XGBoostError(
                "These rounds differ in their number of trees, so strict_shape cannot apply."
            )
        return shape

    def num_boosted_rounds(self) -> int:
        return self._snapshot.n_rounds if self._snapshot else 0

    def num_features(self) -> int:
        return self._trained().base.schema.n_features

    @property
    def feature_names(self) -> list[str] | None:
        names = self._snapshot.base.schema.names if self._snapshot else None
        return None if names is None else list(names)

    @feature_names.setter
    def feature_names(self, names: Sequence[str] | None) -> None:
        texts = None if names is None else check_names(names, self.num_features())
        self._replace_model(replace(self.model, schema=replace(self.model.schema, names=texts)))

    @property
    def feature_types(self) -> list[str] | None:
        types = self._snapshot.base.schema.types if self._snapshot else None
        return None if types is None else list(types)

    @feature_types.setter
    def feature_types(self, types: Sequence[str] | None) -> None:
        schema = self.model.schema
        spelt = None if types is None else check_types(types, schema.n_features)
        if categorical_features(spelt) != categorical_features(schema.types):
            raise XGBoostError(
                "feature_types cannot change which features of a trained model are categorical."
            )
        self._replace_model(replace(self.model, schema=replace(schema, types=spelt)))

    def get_categories(self, export_to_arrow: bool = False) -> Categories:
        """The categories that training saw. Their `to_arrow` works whatever the argument says."""
        return Categories(self._trained().base.schema)
