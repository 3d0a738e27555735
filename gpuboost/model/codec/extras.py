"""What XGBoost's format lacks, as one JSON text among the attributes.

XGBoost carries attributes along while it slices, continues or refreshes a model. So the text
holds a checksum of what XGBoost predicts from, and what describes the trees counts only while
that checksum holds.
"""

import json
import zlib
from dataclasses import replace
from typing import Any

import numpy as np

from gpuboost.config import warn
from gpuboost.data.schema import Schema
from gpuboost.errors import XGBoostError
from gpuboost.formulas import thresholds
from gpuboost.model.codec import columns, fields, json_text
from gpuboost.model.codec.fields import field, require
from gpuboost.model.codec.read_trees import N_CODES
from gpuboost.model.codec.write_trees import deciding_columns
from gpuboost.model.forest import LEAF, Forest
from gpuboost.model.model import Model
from gpuboost.params import canonical_values
from gpuboost.params.table import SPECS

ATTRIBUTE = "gpuboost"
FORMAT = 1

_VALUE_TYPES = ("bool", "float16", "float32", "float64", "int64", "object")


def float64_splits(forest: Forest) -> np.ndarray:
    """The nodes whose thresholds a float32 cannot stand for."""
    nodes = forest.nodes
    numeric = np.flatnonzero((nodes["left"] != LEAF) & (nodes["n_categories"] == 0))
    return numeric[thresholds.needs_float64(nodes["threshold"][numeric])]


def _checksum(model: Model, base_score: np.ndarray) -> int:
    forest, schema = model.forest, model.schema
    named = [(feature, len(values)) for feature, values in sorted(schema.categories.items())]
    arrays = [
        *deciding_columns(forest).values(),
        forest.nodes["n_categories"],
        forest.categories,
        forest.tree_ptr,
        forest.tree_output,
        base_score + np.float32(0),  # no negative zero
        np.array([(schema.n_features, 0)] + [pair for pair in named if pair[1]]),
    ]
    checksum = zlib.crc32(model.objective.encode())
    for array in arrays:
        words = array.astype("<f4" if array.dtype.kind == "f" else "<i4")
        checksum = zlib.crc32(words.data, checksum)
    return checksum


def write_extras(model: Model, base_score: np.ndarray) -> str:
    schema, precise = model.schema, float64_splits(model.forest)
    weights = model.forest.tree_weight
    optional = {
        "params": json.loads(json.dumps(dict(model.params), sort_keys=True)),
        "metadata": dict(sorted(model.metadata.items())),
        "missing": None if np.isnan(model.missing) else str(float(model.missing)),
        "needs_base_margin": bool(model.needs_base_margin),
        "float64_output": bool(model.float64_output),
        "from_xgboost": bool(model.from_xgboost),
        "has_cats": any(len(values) for values in schema.categories.values()),
        "float64_nodes": precise.tolist(),
        "float64_thresholds": model.forest.nodes["threshold"][precise].tolist(),
        "tree_weights": weights.tolist() if (weights != 1).any() else None,
        "codes": [
            {"feature": int(feature), "values": codes.tolist()}
            for feature, codes in sorted(schema.codes.items())
        ],
        "categories": [
            {"feature": int(feature), "dtype": values.dtype.name, "values": values.tolist()}
            for feature, values in sorted(schema.categories.items())
            if not columns.fits_cats(values)
        ],
    }
    extras = {
        "format": FORMAT,
        "checksum": _checksum(model, base_score),
        "intercept": np.asarray(model.intercept, np.float64).tolist(),
    }
    extras |= {key: value for key, value in optional.items() if value}
    return json.dumps(extras, separators=(",", ":"))


def apply_extras(model: Model, text: str, base_score: np.ndarray) -> Model:
    """Complete a `model` that was read from XGBoost's part of the file."""
    extras = field({ATTRIBUTE: json_text.loads_with_nan(text)}, ATTRIBUTE, dict)
    version = field(extras, "format", int)
    if version > FORMAT:
        raise XGBoostError(
            f"This model is in gpuboost's format {fields.shown(version)}, and this gpuboost reads "
            f"up to format {FORMAT}. Upgrade gpuboost."
        )
    require(version == FORMAT, "its gpuboost format is unknown")
    is_current = field(extras, "checksum", int) == _checksum(model, base_score)
    # These describe the data and the task, which other trees do not change.
    model = replace(
        model,
        schema=_with_category_values(model.schema, extras, is_current),
        metadata=field(extras, "metadata", dict, {}),
        missing=_read_missing(extras),
        needs_base_margin=field(extras, "needs_base_margin", bool, False),
    )
    if not is_current:
        _warn_of_losses(model, extras)
        return model
    intercept = fields.numbers(extras, "intercept", np.float64)
    require(
        len(intercept) == model.n_outputs and np.isfinite(intercept).all(),
        "'intercept' is not one finite number for each output",
    )
    return replace(
        model,
        forest=_with_tree_weights(_with_float64_thresholds(model.forest, extras), extras),
        schema=replace(model.schema, codes=_read_codes(model.schema, extras)),
        intercept=intercept,
        params=_read_params(extras),
        float64_output=field(extras, "float64_output", bool, False),
        from_xgboost=field(extras, "from_xgboost", bool, False),
    )


def _warn_of_losses(model: Model, extras: dict[str, Any]) -> None:
    if extras.get("float64_nodes") or extras.get("float64_output"):
        warn(
            "Another program has changed this model since gpuboost saved it. Its float64 "
            "thresholds and intercept no longer apply, so it predicts as XGBoost does."
        )
    if extras.get("has_cats") and not model.schema.categories:
        warn(
            "Another program, such as XGBoost before 3.1, dropped the category values of this "
            "model. Its categorical columns are now read by their codes."
        )


def _read_params(extras: dict[str, Any]) -> dict[str, Any]:
    """Checked as a user's are. Those of a later gpuboost are only carried along."""
    params = field(extras, "params", dict, {})
    checked = {name: value for name, value in params.items() if name not in SPECS}
    for name in params.keys() & SPECS.keys():
        try:
            require(SPECS[name].shapes_model, "a file has no say in it")
            checked[name] = json.loads(json.dumps(canonical_values({name: params[name]})[name]))
        except (XGBoostError, KeyError):
            problem = f"its parameter {name} cannot be {fields.shown(params[name])}"
            raise fields.BrokenModelError(problem) from None
    return checked


def _read_missing(extras: dict[str, Any]) -> float:
    text = field(extras, "missing", str, "nan")
    try:
        return float(text)
    except ValueError:
        raise fields.BrokenModelError(f"'missing' is {fields.shown(text)}, not a number") from None


def _with_float64_thresholds(forest: Forest, extras: dict[str, Any]) -> Forest:
    if "float64_nodes" not in extras:
        return forest
    at = fields.numbers(extras, "float64_nodes")
    precise = fields.numbers(extras, "float64_thresholds", np.float64)
    nodes = forest.nodes.copy()
    require(
        len(at) == len(precise)
        and ((at >= 0) & (at < len(nodes))).all()
        and (thresholds.to_float32(precise) == thresholds.to_float32(nodes["threshold"][at])).all(),
        "'float64_thresholds' disagrees with the trees",
    )
    nodes["threshold"][at] = precise
    return replace(forest, nodes=nodes)


def _with_tree_weights(forest: Forest, extras: dict[str, Any]) -> Forest:
    if "tree_weights" not in extras:
        return forest
    weights = fields.numbers(extras, "tree_weights", np.float32)
    require(
        len(weights) == forest.n_trees and np.isfinite(weights).all(),
        "'tree_weights' is not one finite number for each tree",
    )
    return replace(forest, tree_weight=weights)


def _by_feature(extras: dict[str, Any], key: str) -> dict[int, dict[str, Any]]:
    return {field(entry, "feature", int): entry for entry in fields.items(extras, key, dict, [])}


def _read_codes(schema: Schema, extras: dict[str, Any]) -> dict[int, np.ndarray]:
    codes = {}
    for feature, entry in _by_feature(extras, "codes").items():
        values = fields.numbers(entry, "values")
        require(
            0 <= feature < schema.n_features
            and feature not in schema.categories
            and ((values >= 0) & (values < N_CODES)).all()
            and (values[:-1] < values[1:]).all(),
            f"the codes of feature {fields.shown(feature)} are out of range or out of order",
        )
        codes[feature] = values.astype(np.int32)
    return codes


def _with_category_values(schema: Schema, extras: dict[str, Any], is_current: bool) -> Schema:
    """Restore the values of categories that `cats` still spells as they were written."""
    categories = dict(schema.categories)
    for feature, entry in _by_feature(extras, "categories").items():
        dtype = field(entry, "dtype", str)
        require(dtype in _VALUE_TYPES, f"categories have the unknown type {fields.shown(dtype)}")
        with np.errstate(over="ignore", invalid="ignore"):
            values = fields.numbers(entry, "values", np.float64).astype(dtype)
        in_cats = categories[feature].tolist() if feature in categories else []
        agree = 0 <= feature < schema.n_features and columns.spelled(values) == in_cats
        require(agree or not is_current, "its two lists of a feature's categories disagree")
        if agree and (is_current or in_cats):
            categories[feature] = values
    return replace(schema, categories=categories)
