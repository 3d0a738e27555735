"""A model and its input as plain numbers by position, which is all that other runtimes read."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from gpuboost.backends.arrays import to_host
from gpuboost.backends.sparse import densified
from gpuboost.booster import Booster
from gpuboost.booster.configuration import constraints_for_xgboost
from gpuboost.data.adapters import to_matrix
from gpuboost.model.files import check_xgboost_can_run


def _booster_of(model: Any) -> Booster:
    return model if isinstance(model, Booster) else model.get_booster()


def encode(model: Any, X: Any) -> np.ndarray:
    """`X` as a float32 host matrix: in the model's order, with its codes, and NaN for missing."""
    known = _booster_of(model).model
    values, _ = to_matrix(X, schema=known.schema, missing=known.missing)
    return np.ascontiguousarray(to_host(densified(values)), np.float32)


def portable(model: Any) -> Any:
    """A copy of a Booster or estimator that reads what `encode` gives, and predicts the same."""
    booster = _booster_of(model).copy()
    check_xgboost_can_run(booster.model)
    schema = booster.model.schema
    codes = {f: np.arange(len(values), dtype=np.int32) for f, values in schema.categories.items()}
    types = schema.types and tuple("c" if kind == "c" else "q" for kind in schema.types)
    plain = replace(schema, names=None, types=types, categories={}, codes={**schema.codes, **codes})
    by_position = constraints_for_xgboost(booster.params, schema.names)
    booster.set_param(by_position)
    shaping = booster.params.shaping()
    params = {**booster.model.params, **{name: shaping[name] for name in by_position}}
    booster.model = replace(booster.model, schema=plain, params=params, missing=np.nan)
    if isinstance(model, Booster):
        return booster
    twin = copy.copy(model)
    twin._Booster = booster
    return twin.set_params(missing=np.nan, feature_types=types, **by_position)
