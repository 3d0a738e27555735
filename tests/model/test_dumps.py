"""Dumps, tables and importances equal XGBoost's on the same model file."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from gpuboost.data.schema import Schema
from gpuboost.errors import XGBoostError
from gpuboost.model import files
from gpuboost.model.dumps import dump, trees_to_dataframe
from gpuboost.model.forest import LEAF, NODE
from gpuboost.model.importance import KINDS, importance, split_values
from tests.model.helpers import FRAME, NAMES, TARGET, VALUES, from_xgboost, stumps, train_xgboost

WHOLE = (np.nan_to_num(VALUES[:, 0]) * 10).astype(int)
MIXED = FRAME.assign(a=WHOLE)
BOOSTERS = {
    "unnamed": lambda: train_xgboost({"max_depth": 5}, VALUES),
    "mixed": lambda: train_xgboost({"grow_policy": "lossguide", "max_leaves": 6}, MIXED),
    "midpoints": lambda: train_xgboost({"tree_method": "exact"}, MIXED[["a", "b"]]),
    "classes": lambda: train_xgboost(
        {"objective": "multi:softprob", "num_class": 3}, label=np.digitize(TARGET, [0.5, 2])
    ),
    "lone leaf": lambda: train_xgboost({"gamma": 1e9}),
    "flags": lambda: train_xgboost(data=pd.DataFrame({"x": VALUES[:, 0] > 0, "y": TARGET > 2})),
}


def as_xgboost_indents(trees):
    """XGBoost forgets to indent the splits of indicators."""
    return [re.sub(r"\t+(\d+:\[\w+\] )", r"\1", tree) for tree in trees]


@pytest.mark.parametrize("dump_format", ["text", "json", "dot"])
@pytest.mark.parametrize("name", BOOSTERS)
def test_dumps_equal_xgboosts(name, dump_format):
    booster = BOOSTERS[name]()
    model = from_xgboost(booster)
    # XGBoost's dot dump shows the statistics of categorical splits even when not asked to.
    asked = [True] if dump_format == "dot" and len(model.forest.categories) else [True, False]

    for with_stats in asked:
        expected = booster.get_dump(with_stats=with_stats, dump_format=dump_format)
        assert as_xgboost_indents(dump(model, dump_format, with_stats)) == expected


@pytest.mark.parametrize("name", ["unnamed", "mixed", "midpoints", "classes"])
def test_the_table_equals_xgboosts(name):
    booster = BOOSTERS[name]()

    table = trees_to_dataframe(from_xgboost(booster))

    expected = booster.trees_to_dataframe()[table.columns]
    sets = [
        [s if isinstance(s, list) else None for s in t.pop("Category")] for t in (table, expected)
    ]
    assert sets[0] == sets[1]
    pd.testing.assert_frame_equal(table, expected.astype(table.dtypes), rtol=1e-6)


def test_a_model_without_trees_has_empty_descriptions():
    model = from_xgboost(train_xgboost(rounds=0))

    assert (dump(model), importance(model, "gain")) == ([], {})
    assert trees_to_dataframe(model).shape == (0, 11)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", BOOSTERS)
def test_importances_equal_xgboosts(name, kind):
    booster = BOOSTERS[name]()

    scores, expected = importance(from_xgboost(booster), kind), booster.get_score("", kind)

    assert scores == pytest.approx(expected, rel=1e-5)
    assert list(scores) == list(expected)


@pytest.mark.parametrize(("name", "feature"), [("unnamed", "f1"), ("midpoints", "a")])
def test_split_values_give_xgboosts_histogram(name, feature):
    booster = BOOSTERS[name]()

    counts, edges = np.histogram(split_values(from_xgboost(booster), feature), 3)

    expected = booster.get_split_value_histogram(feature, bins=3, as_pandas=False)
    np.testing.assert_allclose(np.column_stack([edges[1:], counts])[counts > 0], expected, 1e-6)


def test_a_feature_map_gives_names_and_types(tmp_path):
    fmap = tmp_path / "features.txt"
    fmap.write_text("0\tage\tint\n1\tpay\tq\n2\tflag\ti\n3\tlast\tfloat\n")
    booster = BOOSTERS["unnamed"]()
    model = from_xgboost(booster)

    assert as_xgboost_indents(dump(model, "text", True, fmap)) == booster.get_dump(fmap, True)
    assert importance(model, "weight", fmap) == booster.get_score(fmap)
    assert set(trees_to_dataframe(model, fmap)["Feature"]) == {"age", "pay", "flag", "last", "Leaf"}


@pytest.mark.parametrize("name", NAMES)
def test_any_name_stays_one_name(name):
    model = replace(stumps(0.5), schema=Schema(1, (name,)))

    assert json.loads(dump(model, "json")[0])["split"] == name
    first, *leaves = dump(model, "text")[0].splitlines()
    assert len(leaves) == 2
    assert json.loads(f'"{first[3 : first.rindex("<")]}"') == name
    assert trees_to_dataframe(model)["Feature"][0] == name
    assert importance(model) == {name: 1}


def test_thresholds_beyond_float32_are_shown_in_full_and_as_valid_json():
    model = stumps([1_700_000_030.5, -np.inf])

    shown = [json.loads(tree)["split_condition"] for tree in dump(model, "json")]

    assert shown == [1_700_000_030.5, -3.40282347e38]
    assert split_values(model, "f0").tolist() == [1_700_000_030.5]


def test_a_tree_deeper_than_pythons_stack_loads_and_dumps():
    nodes = np.zeros(3001, NODE)
    nodes["left"] = LEAF
    nodes["left"][:-1:2] = np.arange(1, 3001, 2)
    model = stumps(0.5)
    model = replace(model, forest=replace(model.forest, nodes=nodes, tree_ptr=np.array([0, 3001])))

    lines = dump(files.from_bytes(files.to_bytes(model)))[0].splitlines()

    assert lines[-1] == "\t" * 1500 + "3000:leaf=0"


def test_bad_requests_are_named(tmp_path):
    model = from_xgboost(train_xgboost())
    (tmp_path / "map").write_text("0 a q\n2 b q\n")

    for call, cause in [
        (lambda: dump(model, "xml"), "not 'xml'"),
        (lambda: dump(model, fmap=tmp_path / "map"), "'2 b q' where it needs the index 1"),
        (lambda: dump(model, fmap=tmp_path / "absent"), "Cannot read the feature map"),
        (lambda: importance(model, "shap"), "total_cover, not 'shap'"),
        (lambda: split_values(model, "f0"), "no feature named 'f0'"),
        (lambda: split_values(model, "colour"), "categorical"),
    ]:
        with pytest.raises(XGBoostError, match=cause):
            call()
