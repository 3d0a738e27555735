"""Models cross between XGBoost and gpuboost, in both formats, and predict the same."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xgboost

from gpuboost.errors import XGBoostError
from gpuboost.model import files
from tests.model.helpers import (
    FILES,
    FRAME,
    TARGET,
    VALUES,
    assert_same_margins,
    assert_same_model,
    from_xgboost,
    leaves,
    margins,
    to_xgboost,
    train_xgboost,
)

SAVED = sorted(path for path in FILES.glob("xgboost-*/*") if path.name != "margins.json")
BINARY, POSITIVE = TARGET > 1, np.abs(TARGET) + 0.1
CLASSES = np.digitize(TARGET, [0.5, 2])
OBJECTIVES = {
    "reg:squarederror": ({}, TARGET),
    "reg:squaredlogerror": ({}, POSITIVE),
    "reg:pseudohubererror": ({"huber_slope": 2.5}, TARGET),
    "reg:absoluteerror": ({}, TARGET),
    "reg:quantileerror": ({"quantile_alpha": [0.1, 0.9]}, TARGET),
    "reg:logistic": ({}, BINARY),
    "reg:gamma": ({}, POSITIVE),
    "reg:tweedie": ({"tweedie_variance_power": 1.2}, POSITIVE),
    "binary:logistic": ({"scale_pos_weight": 3.3}, BINARY),
    "binary:logitraw": ({}, BINARY),
    "binary:hinge": ({}, BINARY),
    "count:poisson": ({}, POSITIVE),
    "multi:softprob": ({"num_class": 3, "num_parallel_tree": 2}, CLASSES),
    "multi:softmax": ({"num_class": 3}, CLASSES),
    "survival:cox": ({}, POSITIVE),
    "survival:aft": ({"aft_loss_distribution": "logistic"}, POSITIVE),
    "rank:ndcg": ({"ndcg_exp_gain": False}, CLASSES),
    "rank:map": ({"lambdarank_num_pair_per_sample": 4}, BINARY),
    "rank:pairwise": ({}, CLASSES),
}
both_formats = pytest.mark.parametrize("raw_format", ["json", "ubj"])


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_files_of_every_version_predict_as_that_version_did(path):
    expected = json.loads((path.parent / "margins.json").read_text())
    rows = np.array(expected["rows"], np.float32)

    model = files.load(path)

    wanted = np.reshape(expected["margins"][path.name], (len(rows), -1))
    np.testing.assert_allclose(margins(model, rows), wanted, rtol=1e-5, atol=1e-6)
    assert model.from_xgboost
    assert model.forest.n_rounds == 2
    for raw_format in "json", "ubj":
        assert_same_model(files.from_bytes(files.to_bytes(model, raw_format)), model)
        assert_same_margins(model, to_xgboost(model, raw_format), rows)


@both_formats
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_every_objective_crosses_and_comes_back(objective, raw_format):
    params, label = OBJECTIVES[objective]
    bounds = {"label_lower_bound": POSITIVE, "label_upper_bound": POSITIVE}
    booster = train_xgboost({"objective": objective, **params}, label=label, **bounds)

    model = from_xgboost(booster, raw_format)
    back = to_xgboost(model, raw_format)

    assert_same_margins(model, booster)
    assert {"objective": objective, **model.params} == {"objective": objective, **params}
    np.testing.assert_allclose(back.inplace_predict(FRAME), booster.inplace_predict(FRAME), 1e-6)
    blocks = [json.loads(b.save_config())["learner"]["objective"] for b in (back, booster)]
    assert blocks[0] == blocks[1]


@pytest.mark.parametrize("params", [{}, {"grow_policy": "lossguide", "max_depth": 0}])
def test_leaf_ids_stay_xgboosts(params):
    booster = train_xgboost(params)
    expected = booster.predict(xgboost.DMatrix(FRAME, enable_categorical=True), pred_leaf=True)

    np.testing.assert_array_equal(leaves(from_xgboost(booster), VALUES), expected)


def test_pruned_nodes_are_dropped():
    booster = train_xgboost({"tree_method": "exact", "gamma": 8, "max_depth": 6}, VALUES)
    document = json.loads(booster.save_raw("json"))
    params = [t["tree_param"] for t in document["learner"]["gradient_booster"]["model"]["trees"]]
    assert any(p["num_deleted"] != "0" for p in params)

    model = from_xgboost(booster)

    alive = [int(p["num_nodes"]) - int(p["num_deleted"]) for p in params]
    assert np.diff(model.forest.tree_ptr).tolist() == alive
    assert_same_margins(model, booster)


def test_a_pruned_categorical_split_leaves_no_set_behind():
    grown = train_xgboost({"max_depth": 5})
    pruning = {"process_type": "update", "updater": "prune", "gamma": 15, "max_depth": 5}
    pruned = train_xgboost(pruning, start=grown)

    model = from_xgboost(pruned)

    assert len(model.forest.categories) < len(from_xgboost(grown).forest.categories)
    assert_same_margins(model, pruned)


def test_any_numbering_of_the_nodes_gives_the_same_model():
    booster = train_xgboost()
    document = json.loads(booster.save_raw("json"))
    rng = np.random.default_rng(0)
    for tree in document["learner"]["gradient_booster"]["model"]["trees"]:
        n = len(tree["parents"])
        old_id = np.array([0, *1 + rng.permutation(n - 1)])
        new_id = np.append(np.argsort(old_id), -1)
        for key in tree:
            if key not in ("id", "tree_param") and not key.startswith("categories"):
                tree[key] = [tree[key][i] for i in old_id]
        for key in "left_children", "right_children", "categories_nodes":
            tree[key] = new_id[tree[key]].tolist()

    assert_same_model(files.from_bytes(json.dumps(document).encode()), from_xgboost(booster))


def test_vector_leaves_become_trees_in_xgboosts_order():
    params = {"multi_strategy": "multi_output_tree", "num_parallel_tree": 2, "subsample": 0.5}
    booster = train_xgboost(params, VALUES, np.column_stack([TARGET, -TARGET, CLASSES]), rounds=2)

    model = from_xgboost(booster)

    assert model.forest.tree_output.tolist() == [0, 0, 1, 1, 2, 2] * 2
    assert model.forest.round_ptr.tolist() == [0, 6, 12]
    assert_same_margins(model, booster)


@both_formats
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "int64"])
def test_xgboost_matches_our_categories_by_value(dtype, raw_format):
    data = FRAME.assign(size=FRAME["size"].cat.rename_categories(pd.Index([9, 100, 3], dtype)))
    booster = train_xgboost(data=data)
    model = from_xgboost(booster, raw_format)
    reordered = data.assign(
        **{
            c: data[c].cat.reorder_categories(data[c].cat.categories[::-1].copy(deep=True))
            for c in data.columns[2:]
        }
    )

    predictions = to_xgboost(model, raw_format).inplace_predict(reordered)

    assert model.schema.categories[3].tolist() == [9, 100, 3]
    np.testing.assert_array_equal(predictions, booster.inplace_predict(data))


def test_category_names_that_xgboost_truncated_are_not_trusted():
    document = json.loads((FILES / "xgboost-3.2/categorical.json").read_text())
    names = document["learner"]["gradient_booster"]["model"]["cats"]["enc"][2]
    names["values"][:2] = np.frombuffer("é".encode(), np.int8).tolist()

    with pytest.warns(UserWarning, match="truncated the category names of feature 2"):
        model = files.from_bytes(json.dumps(document).encode())

    assert list(model.schema.categories) == [3]


@both_formats
def test_a_model_without_trees_crosses(raw_format):
    booster = train_xgboost({"base_score": 4.5}, rounds=0)

    model = from_xgboost(booster, raw_format)

    assert to_xgboost(model, raw_format).inplace_predict(FRAME[:2]).tolist() == [4.5, 4.5]


@pytest.mark.parametrize("base_score", [1e-9, 0.3, 1.0])
def test_the_intercept_is_clamped_as_xgboost_clamps_it(base_score):
    booster = train_xgboost(
        {"objective": "binary:logistic", "base_score": base_score}, label=BINARY
    )

    assert_same_margins(from_xgboost(booster), booster)


def test_one_intercept_is_written_as_old_versions_read_it():
    model = replace(from_xgboost(train_xgboost()), intercept=np.array([2.5]))

    assert b'"base_score":"2.5"' in files.to_bytes(model, "json")


@pytest.mark.filterwarnings("ignore:.*gblinear")
def test_gblinear_points_to_scikit_learn():
    booster = xgboost.train({"booster": "gblinear"}, xgboost.DMatrix(VALUES, TARGET), 1)

    with pytest.raises(XGBoostError, match=r"gblinear.*scikit-learn"):
        from_xgboost(booster)
