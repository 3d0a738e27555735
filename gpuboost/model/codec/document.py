"""A model as the nested objects of XGBoost's format, and back."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpuboost.errors import XGBoostError
from gpuboost.limits import MAX_COLUMNS, MAX_OUTPUTS
from gpuboost.model.codec import columns, extras, fields, objective
from gpuboost.model.codec.fields import count, field, require
from gpuboost.model.codec.read_trees import check_expanded_size, read_parallel_trees, read_trees
from gpuboost.model.codec.write_trees import write_trees
from gpuboost.model.model import Model

LAYOUT_VERSION = [3, 2, 0]  # the XGBoost whose layout we write


def to_document(model: Model) -> dict[str, Any]:
    if extras.ATTRIBUTE in model.attributes:
        raise XGBoostError(f"The attribute {extras.ATTRIBUTE!r} is reserved. Use another name.")
    if model.forest.is_vector.any():
        check_expanded_size(len(model.forest.categories), len(model.forest.nodes))
    (forest, vectors), schema, n_outputs = model.forest.listed(), model.schema, model.n_outputs
    has_classes = model.objective.startswith("multi:") or model.params.get("num_class") == n_outputs
    base_score = objective.base_score_of(model.objective, model.intercept)
    booster = {
        "cats": columns.write_cats(schema),
        "gbtree_model_param": {
            "num_parallel_tree": str(model.params.get("num_parallel_tree", 1)),
            "num_trees": str(forest.n_trees),
        },
        "iteration_indptr": forest.round_ptr.tolist(),
        "tree_info": forest.tree_output.tolist(),
        "trees": write_trees(forest, vectors, schema.n_features),
    }
    attributes = {**model.attributes, extras.ATTRIBUTE: extras.write_extras(model, base_score)}
    learner = {
        "attributes": dict(sorted(attributes.items())),
        "feature_names": [str(name) for name in schema.names or ()],
        "feature_types": list(schema.types or ()),
        "learner_model_param": {
            "base_score": objective.spell_base_score(base_score),
            "boost_from_average": "0",
            "num_class": str(n_outputs if has_classes else 0),
            "num_feature": str(schema.n_features),
            "num_target": str(1 if has_classes else n_outputs),
        },
        "objective": objective.write_objective(
            model.objective, {**model.params, "num_class": n_outputs}
        ),
        "gradient_booster": {"name": "gbtree", "model": booster},
    }
    return {"learner": learner, "version": LAYOUT_VERSION}


def from_document(document: dict[str, Any]) -> Model:
    learner = field(document, "learner", dict)
    version = tuple(fields.items(document, "version", int, []))[:2]
    booster, dart_weights = _read_booster(field(learner, "gradient_booster", dict))

    shape = field(learner, "learner_model_param", dict)
    n_features = count(shape, "num_feature", MAX_COLUMNS)
    n_classes = count(shape, "num_class", MAX_OUTPUTS)
    n_targets = count(shape, "num_target", MAX_OUTPUTS, "1")
    require(min(n_classes, n_targets) <= 1, "it has both several classes and several targets")
    n_outputs = max(n_classes, n_targets, 1)
    base_score = objective.read_base_score(shape, n_outputs)

    name, params = objective.read_objective(field(learner, "objective", dict))
    require(params.get("num_class", n_outputs) == n_outputs, "its two 'num_class' disagree")
    require(n_classes or not name.startswith("multi:"), f"it has no classes for {name}")
    for key, value, default in (
        ("objective", name, "reg:squarederror"),
        ("num_class", n_classes, 0),
        ("num_parallel_tree", read_parallel_trees(booster), 1),
    ):
        if value != default:
            params[key] = value

    attributes = dict(field(learner, "attributes", dict, {}))
    require(all(isinstance(text, str) for text in attributes.values()), "an attribute is not text")
    fields.require_unicode([*attributes, *attributes.values()], "an attribute")
    extras_text = attributes.pop(extras.ATTRIBUTE, None)
    cuts_names = extras_text is None and version in ((3, 1), (3, 2))
    model = Model(
        read_trees(booster, dart_weights, n_features, n_outputs),
        columns.read_schema(learner, field(booster, "cats", dict, {}), n_features, cuts_names),
        name,
        objective.intercept_of(name, base_score, version),
        params,
        attributes,
        from_xgboost=True,
    )
    if extras_text is not None:
        model = extras.apply_extras(model, extras_text, base_score)
    types = columns.checked_types(model.schema, model.forest)
    return replace(model, schema=replace(model.schema, types=types))


def _read_booster(booster: dict[str, Any]) -> tuple[dict[str, Any], np.ndarray | None]:
    """The object that holds the trees, and dart's weights from any of their three places."""
    name = field(booster, "name", str)
    if name == "gblinear":
        raise XGBoostError(
            "This is a gblinear model, and gpuboost runs trees only. Fit a linear model with "
            "scikit-learn instead, such as ElasticNet or LogisticRegression."
        )
    require(name in ("gbtree", "dart"), f"its booster, {fields.shown(name)}, is unknown")
    model = field(field(booster, "gbtree", dict) if name == "dart" else booster, "model", dict)
    for holder in booster, model:
        if "weight_drop" in holder or name == "dart":
            weights = fields.numbers(holder, "weight_drop", np.float32)
            return model, weights if len(weights) else None
    return model, None
