"""From the user's parameters to the plan that tree builders follow."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpuboost.backends import records
from gpuboost.backends.plan import UNLIMITED, Plan
from gpuboost.data.dataset import Dataset
from gpuboost.data.schema import Schema
from gpuboost.errors import XGBoostError
from gpuboost.params import Params

# Smaller tables gain nothing from narrow gradients, and wide ones agree with exact arithmetic.
LEAST_ROWS_TO_NARROW = 2**14
_WIDEST_WEIGHTS_TO_NARROW = 2**10


def samples_by_gradient(params: Params) -> bool:
    return params.sampling_method == "gradient_based" and params.subsample < 1


def make_plan(params: Params, data: Dataset, n_outputs: int) -> Plan:
    schema, n_rows = data.features.schema, data.features.n_rows
    monotone = _monotone(params.monotone_constraints, schema)
    order = records.BEST_FIRST if params.grow_policy == "lossguide" else records.OLDEST_FIRST
    by_gradient = samples_by_gradient(params)
    even_share = 1 if by_gradient else params.subsample
    values = {
        "reg_lambda": params.reg_lambda,
        "alpha": params.reg_alpha,
        "gamma": params.gamma,
        "min_child_weight": params.min_child_weight,
        "max_weight": params.max_delta_step or np.inf,
        "seed": params.seed,
        "n_rows": n_rows,
        "n_features": schema.n_features,
        "n_outputs": n_outputs,
        "n_parallel": params.num_parallel_tree,
        "max_depth": params.max_depth or UNLIMITED,
        "max_leaves": params.max_leaves or UNLIMITED,
        "order": order if params.max_leaves else records.NEWEST_FIRST,
        "is_bounded": params.max_delta_step > 0 or monotone.any(),
        "may_narrow": params.tree_method != "exact" and _may_narrow(data),
        "sample_limit": max(round(even_share * 2**32) - 1, 0),
        "is_presampled": by_gradient,
        "is_vector": params.multi_strategy == "multi_output_tree" and n_outputs > 1,
        "max_cat_to_onehot": params.max_cat_to_onehot,
        "max_cat_threshold": params.max_cat_threshold,
        "cat_regularization": params.cat_regularization,
        "all_rows": data.all_rows,
    }
    if values["is_vector"] and params.tree_method == "exact":
        raise XGBoostError(
            "multi_strategy='multi_output_tree' grows from histograms, so it needs "
            "tree_method='hist' or 'approx', not 'exact'."
        )
    rules = np.array(tuple(values[name] for name in records.RULES.names or ()), records.RULES)
    counts = [schema.n_features]
    for share in (params.colsample_bytree, params.colsample_bylevel, params.colsample_bynode):
        counts.append(max(1, int(np.float32(share) * np.float32(counts[-1]))))
    weights = np.ones(schema.n_features) if data.feature_weights is None else data.feature_weights
    weights = np.asarray(weights, np.float64)
    groups = _groups(params.interaction_constraints, schema)
    return Plan(rules, monotone, np.array(counts[1:]), weights, groups, data.peers)


def _may_narrow(data: Dataset) -> bool:
    n_rows, weight = data.all_rows, data.weight
    if n_rows < LEAST_ROWS_TO_NARROW or weight is None:
        return n_rows >= LEAST_ROWS_TO_NARROW
    lightest = data.peers.combine(weight.min(where=weight > 0, initial=np.inf), min)
    return bool(data.peers.combine(weight.max(), max) <= lightest * _WIDEST_WEIGHTS_TO_NARROW)


def _feature_index(feature: int | str, schema: Schema, parameter: str) -> int:
    if isinstance(feature, str) and feature in (schema.names or ()):
        return (schema.names or ()).index(feature)
    if not isinstance(feature, str) and 0 <= feature < schema.n_features:
        return feature
    raise XGBoostError(
        f"{parameter} names {feature!r}, which is none of the {schema.n_features} columns."
    )


def _monotone(constraints: Any, schema: Schema) -> np.ndarray:
    signs = np.zeros(schema.n_features)
    given = (
        constraints.items() if isinstance(constraints, Mapping) else enumerate(constraints or ())
    )
    for feature, sign in given:
        signs[_feature_index(feature, schema, "monotone_constraints")] = sign
    for feature in np.flatnonzero(signs * schema.category_counts()).tolist():
        name = schema.names[feature] if schema.names else feature
        raise XGBoostError(f"Column {name!r} is categorical, so it has no order to be monotone in.")
    return signs


def _groups(constraints: Any, schema: Schema) -> np.ndarray | None:
    if not constraints:
        return None
    groups = np.zeros((len(constraints), schema.n_features), np.uint8)
    for members, group in zip(groups, constraints, strict=True):
        members[[_feature_index(f, schema, "interaction_constraints") for f in group]] = 1
    return groups
