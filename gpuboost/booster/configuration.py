"""Parameters in the nested JSON of XGBoost's save_config, where every value is text."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gpuboost.errors import XGBoostError
from gpuboost.formulas.links import from_margin
from gpuboost.model.model import Model
from gpuboost.params import Params
from gpuboost.params.spellings import NOT_BUILT
from gpuboost.params.table import SPECS


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(int(value))
    return value if isinstance(value, str) else json.dumps(value)


def to_config(params: Params, model: Model | None) -> str:
    unplaced = {name: value for name, value in vars(params).items() if value is not None}
    unplaced.pop("loss", None)  # code has no place in a configuration

    if updaters := ",".join(unplaced.pop("updater")):
        unplaced["updater"] = updaters

    def section(*names: str) -> dict[str, str]:
        texts = {name: _text(unplaced.pop(name)) for name in names if name in unplaced}
        return {key: text for name, text in texts.items() for key in (name, *SPECS[name].aliases)}

    shape = section("num_class", "base_score")
    shape["boost_from_average"] = _text(params.base_score is None)
    if model is not None:
        shape["num_feature"] = str(model.schema.n_features)
        shape["num_target"] = str(1 if params.num_class else model.n_outputs)
        fitted = np.ravel(from_margin(model.objective, model.intercept))
        shape.setdefault("base_score", _text(fitted.tolist()))
    learner = {
        "generic_param": section("device", "nthread", "seed", "verbosity"),
        "learner_model_param": shape,
        "learner_train_param": {
            **section(
                "booster",
                "multi_strategy",
                "objective",
                "disable_default_eval_metric",
                "n_estimators",
            ),
        },
        "metrics": [{"name": name} for name in unplaced.pop("eval_metric")],
        "objective": {
            "name": params.objective,
            "reg_loss_param": section("scale_pos_weight"),
            "pseudo_huber_param": section("huber_slope"),
            "tweedie_regression_param": section("tweedie_variance_power"),
        },
        "gradient_booster": {
            "name": "gbtree",
            "gbtree_model_param": {
                "num_trees": str(len(model.forest.listed_trees()) if model else 0),
                **section("num_parallel_tree"),
            },
            "gbtree_train_param": section("tree_method", "process_type", "updater"),
            "specified_updater": bool(updaters),
            "tree_train_param": section(*unplaced),
        },
    }
    return json.dumps({"learner": learner})


def constraints_for_xgboost(params: Params, names: Sequence[str] | None) -> dict[str, str]:
    """The constraints that are set, by position and as text, which XGBoost always reads."""
    place: dict[Any, int] = {name: index for index, name in enumerate(names or ())}
    texts = {}
    if monotone := params.monotone_constraints:
        if isinstance(monotone, Mapping):
            monotone = tuple(monotone.get(name, 0) for name in place)
        texts["monotone_constraints"] = f"({','.join(map(str, monotone))})"
    if groups := params.interaction_constraints:
        indices = [[place.get(feature, feature) for feature in group] for group in groups]
        texts["interaction_constraints"] = json.dumps(indices)
    return texts


def _settings(node: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in node.items():
        if isinstance(value, dict):
            yield from _settings(value)
        elif isinstance(value, str):
            yield name, value


def from_config(config: str) -> dict[str, Any]:
    """The parameters in a configuration that gpuboost or XGBoost saved."""
    try:
        learner = json.loads(config)["learner"]
        settings = dict(_settings(learner))
        booster = learner.get("gradient_booster", {})
        is_specified = booster.get("gbtree", booster).get("specified_updater")
        metrics = [metric["name"] for metric in learner.get("metrics", [])]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise XGBoostError(f"This is not a configuration from save_config: {error!r}.") from None
    if settings.get("boost_from_average") == "1":
        settings.pop("base_score", None)  # it was fitted, not asked for
    if not is_specified:
        settings.pop("updater", None)  # XGBoost derives it from tree_method
    known = {name: text for name, text in settings.items() if name in SPECS or name in NOT_BUILT}
    return {**known, "eval_metric": metrics}
