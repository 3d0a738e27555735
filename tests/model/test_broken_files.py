"""A broken model file gets an error that names the cause."""

import json
import pickle

import numpy as np
import pytest

from gpuboost.errors import XGBoostError
from gpuboost.model import files
from gpuboost.model.codec import ubjson
from tests.model import mutations
from tests.model.helpers import FILES, stumps

MODEL = "gradient_booster/model"
TREE = f"{MODEL}/trees/1"


def edited(name, changes):
    document = json.loads((FILES / "xgboost-3.5" / name).read_text())
    for path, value in changes.items():
        *parents, last = [int(key) if key.isdigit() else key for key in path.split("/")]
        parent = document["learner"]
        for key in parents:
            parent = parent[key]
        parent[last] = value
    return json.dumps(document).encode()


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        (f"{TREE}/left_children/1", 13, "tree 1 has a child index outside"),
        (f"{TREE}/left_children/1", 0, "tree 1 has a child index outside"),
        (f"{TREE}/right_children/1", -1, "tree 1 has a child index outside"),
        (f"{TREE}/left_children/1", 2**32 + 3, "tree 1 has a child index outside"),
        (f"{TREE}/left_children/3", 1, "tree 1 has a cycle"),
        (f"{TREE}/right_children/1", 5, "two parents"),
        (f"{TREE}/left_children/1", 3.5, "'left_children' .* not a list of integers"),
        (f"{TREE}/split_indices/0", 4, "feature index outside the model's 4"),
        (f"{TREE}/split_indices/0", -1, "feature index outside"),
        (f"{TREE}/split_indices/2", 0, "feature 0 has categories but not type 'c'"),
        (f"{TREE}/split_conditions/0", np.nan, "threshold that is NaN"),
        (f"{TREE}/split_conditions/12", 1e39, "leaf value that is not finite"),
        (f"{TREE}/sum_hessian", [1.0], "length of 'sum_hessian'"),
        (f"{TREE}/tree_param/num_nodes", "2000000000", "length of 'left_children'"),
        (f"{TREE}/tree_param/num_nodes", "0", "no nodes"),
        (f"{TREE}/categories/0", -1, "category code outside"),
        (f"{TREE}/categories/0", 3, "category code that its feature does not have"),
        (f"{TREE}/categories_sizes/0", 2**62, "category sets that do not fill"),
        (f"{TREE}/categories_segments/1", 99, "category sets that do not fill"),
        (f"{TREE}/categories_nodes/0", 13, "node outside the tree"),
        (f"{TREE}/split_type/0", 1, "'split_type' that disagrees"),
        (f"{MODEL}/tree_info/0", 1, "'tree_info'"),
        (f"{MODEL}/iteration_indptr/2", 3, "'iteration_indptr'"),
        (f"{MODEL}/gbtree_model_param/num_trees", "3", "'num_trees' is 3, but there are 2"),
        (f"{MODEL}/weight_drop", [1.0], "'weight_drop'"),
        (f"{MODEL}/cats/enc/2/offsets/1", 99, "'offsets'"),
        (f"{MODEL}/cats/enc/2/utf8_bytes/1", 255, "not UTF-8"),
        (f"{MODEL}/cats/enc/3/values/1", -5, "feature 3 repeats a category"),
        ("feature_names/1", "a", "same name"),
        ("feature_names/1", "\ud800", "not Unicode"),
        ("feature_types", ["c"], "1 entries for 4 features"),
        ("learner_model_param/num_feature", "4000000000", "'num_feature'.* from 0 to"),
        ("learner_model_param/num_class", "1000000", "'num_class'.* from 0 to 65,535"),
        ("learner_model_param/base_score", "[1.5]", "outside the range of binary:logistic"),
        ("learner_model_param/base_score", "[0.5,0.5]", "2 entries for 1 outputs"),
        ("objective/name", "reg:\x1b[2Jnew", r"objective, 'reg:\\x1b\[2Jnew', is unknown"),
        ("attributes/gpuboost", "[" * 100_000, "nests too deeply"),
    ],
    ids=lambda value: ascii(value)[-30:],
)
def test_the_cause_is_named(path, value, cause):
    with pytest.raises(XGBoostError, match=f"Cannot load the model: .*{cause}"):
        files.from_bytes(edited("categorical.json", {path: value}))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("quantile_alpha", ["x", 0.5]),
        ("quantile_alpha", [1e39]),
        ("num_parallel_tree", "x"),
        ("eta", None),
        ("nthread", 60_000),
    ],
)
def test_saved_parameters_are_checked_as_a_users_are(name, value):
    document = json.loads(files.to_bytes(stumps(0.5), "json"))
    attributes = document["learner"]["attributes"]
    attributes["gpuboost"] = json.dumps(
        json.loads(attributes["gpuboost"]) | {"params": {name: value}}
    )

    with pytest.raises(XGBoostError, match=f"its parameter {name} cannot be"):
        files.from_bytes(json.dumps(document).encode())


@pytest.mark.parametrize("row", [-1, 4, 2**62])
def test_a_vector_leaf_must_have_its_weights(row):
    with pytest.raises(XGBoostError, match="tree 1 has a leaf without its weights"):
        files.from_bytes(edited("vector.json", {f"{TREE}/right_children/6": row}))


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (b"", "it is empty"),
        (b"a,b\n1,2\n", "neither JSON nor UBJSON"),
        (pickle.dumps({"learner": {}}), "pickle"),
        (b"{}", "'learner' is absent"),
        (b'{"learner": {', "cut short"),
        (b'{"a":' * 100_000, "nests too deeply"),
        (b"{i\x01a" * 100_000, "nests more than 32 deep"),
        (b"{i\x01a[$d#L" + (2**60).to_bytes(8), "false length"),
        (b"{i\x01a[#i\xff}", "false length"),
        (b"{i\x01a[$Z#i\x7f}", "no known type"),
        (b"{i\x01aZ}!", "before the file does"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_file_that_is_no_model_is_named(raw, cause, tmp_path):
    (tmp_path / "model.bin").write_bytes(raw)

    with pytest.raises(XGBoostError, match=rf"model\.bin.*{cause}"):
        files.load(tmp_path / "model.bin")


def test_ubjson_of_other_writers_is_read():
    raw = b"{#U\x02i\x01a[TFZI\x01\x00D?\xf8\0\0\0\0\0\0]U\x01b{I\0\x01cSl\0\0\0\x02\xc3\xa9}"

    assert ubjson.loads(raw) == {"a": [True, False, None, 256, 1.5], "b": {"c": "é"}}


def test_mutated_files_load_soundly_or_are_refused():
    outcomes = mutations.run(range(600), use_every=8)

    assert min(outcomes["loaded"], outcomes["refused"]) > 100
