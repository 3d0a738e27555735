"""What the tests of model files share: small models, and a plain way to predict from them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import xgboost

from gpuboost.data.schema import Schema
from gpuboost.model import files
from gpuboost.model.forest import LEAF, NODE, Forest
from gpuboost.model.model import Model
from tests.model.make_xgboost_files import frame, table

FILES = Path(__file__).parent / "files"
NAMES = ('a "b" [c] <d>', "line\nbreak\b\f\x00", "back\\slash\\b", "é 日本 🌲")
VALUES = table(300, seed=0)
FRAME = frame(VALUES)
TARGET = np.nan_to_num(VALUES) @ [1, 0.5, 0, 0] + 2 * (VALUES[:, 2] % 2 == 1) + (VALUES[:, 3] == 1)


def stumps(threshold, value=1.0):
    threshold = np.atleast_1d(threshold)
    nodes = np.zeros((len(threshold), 3), NODE)
    nodes["left"] = 1, LEAF, LEAF
    nodes["threshold"][:, 0], nodes["value"][:, 2] = threshold, value
    ptr = np.arange(len(nodes) + 1)
    forest = Forest(nodes.ravel(), np.zeros(0, np.int32), 3 * ptr, np.zeros(len(nodes), "i4"), ptr)
    return Model(forest, Schema(1), "reg:squarederror", np.zeros(1))


def leaves(model, rows):
    """Each row's leaf in each tree, one step at a time."""
    forest = model.forest
    ptr, found = forest.category_ptr(), np.zeros((len(rows), forest.n_trees), int)
    for i, row in enumerate(np.asarray(rows, np.float64)):
        for tree, root in enumerate(forest.tree_ptr[:-1]):
            at = root
            while (node := forest.nodes[at])["left"] != LEAF:
                value = row[node["feature"]]
                if np.isnan(value):
                    goes_left = node["default_left"]
                elif node["n_categories"]:
                    goes_left = value not in forest.categories[ptr[at] : ptr[at + 1]]
                else:
                    goes_left = value < node["threshold"]
                at = root + node["left"] + (not goes_left)
            found[i, tree] = at - root
    return found


def margins(model, rows):
    forest = model.forest
    values = forest.nodes["value"][leaves(model, rows) + forest.tree_ptr[:-1]]
    sums = [values[:, forest.tree_output == k].sum(axis=1) for k in range(model.n_outputs)]
    return model.intercept + np.column_stack(sums)


def assert_same_margins(model, booster, rows=VALUES[:60]):
    expected = booster.inplace_predict(rows, predict_type="margin", validate_features=False)
    np.testing.assert_allclose(
        margins(model, rows), expected.reshape(len(rows), -1), rtol=1e-5, atol=1e-5
    )


def assert_same_model(first, second):
    for name in NODE.names:
        assert first.forest.nodes[name].tobytes() == second.forest.nodes[name].tobytes(), name
    for name in "categories", "tree_ptr", "tree_output", "round_ptr":
        np.testing.assert_array_equal(
            getattr(first.forest, name), getattr(second.forest, name), strict=True
        )
    np.testing.assert_equal(vars(first.schema), vars(second.schema))
    np.testing.assert_equal(
        vars(replace(first, forest=None, schema=None)),
        vars(replace(second, forest=None, schema=None)),
    )


def train_xgboost(params=None, data=FRAME, label=TARGET, rounds=3, start=None, **matrix):
    data = xgboost.DMatrix(data, label, enable_categorical=True, **matrix)
    params = {"max_depth": 3, "nthread": 1, **(params or {})}
    return xgboost.train(params, data, rounds, xgb_model=start)


def from_xgboost(booster, raw_format="ubj"):
    return files.from_bytes(booster.save_raw(raw_format))


def to_xgboost(model, raw_format="ubj"):
    return xgboost.Booster({"nthread": 1}, model_file=bytearray(files.to_bytes(model, raw_format)))
