"""Booster: its surface beside XGBoost's, and what it remembers."""

import copy
import io
import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xgboost

import gpuboost as xgb
from gpuboost.model.forest import Forest
from tests.api.tables import classification, matrices, regression, squared_error, trees

TASKS = {
    "regression": ({}, regression()),
    "binary": ({"objective": "binary:logistic"}, classification()),
    "softmax": ({"objective": "multi:softmax", "num_class": 3}, classification(3)),
    "forest": (
        {"objective": "multi:softprob", "num_class": 3, "num_parallel_tree": 2, "subsample": 0.5},
        classification(3),
    ),
}


@pytest.fixture(scope="module")
def booster():
    return xgb.train({"max_depth": 3, "eta": 0.2}, matrices()[0], 6)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("strict_shape", [False, True])
def test_predictions_have_xgboosts_shapes_and_values(task, strict_shape):
    params, (X, y) = TASKS[task]
    ours = xgb.train(params, xgb.DMatrix(X, y), 4)
    theirs = ours.to_xgboost()
    for options in (
        {},
        {"output_margin": True, "iteration_range": (1, 3)},
        {"pred_leaf": True},
        {"pred_leaf": True, "iteration_range": (0, 1)},
    ):
        expected = theirs.predict(xgboost.DMatrix(X), strict_shape=strict_shape, **options)
        found = ours.predict(xgb.DMatrix(X), strict_shape=strict_shape, **options)
        np.testing.assert_allclose(found, expected, atol=1e-5, strict=True)


def test_it_has_every_public_name_of_xgboosts():
    for name in ("Booster", "XGBRegressor", "XGBClassifier", "XGBRFClassifier"):
        public = {attribute for attribute in dir(getattr(xgboost, name)) if attribute[0] != "_"}
        assert public <= {*dir(getattr(xgb, name)), "classes_"}, name  # fit sets classes_
    assert all(getattr(xgb, name) for name in xgb.__all__)


def test_training_imports_nothing_heavy():
    code = (
        "import sys, gpuboost as xgb; xgb.train, xgb.Booster, xgb.callback;"
        "print({'pandas', 'sklearn', 'matplotlib', 'duckdb', 'cupy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_slices(booster):
    X = regression()[0]
    assert trees(booster[1:6:2]) == trees(booster)[1:6:2]
    assert trees(booster[-1]) == trees(booster)[-1:]
    assert [trees(part)[0] for part in booster] == trees(booster)
    expected = booster[:2].predict(X)
    np.testing.assert_array_equal(booster.predict(X, iteration_range=(0, 2)), expected)
    np.testing.assert_array_equal(booster.predict(X, ntree_limit=2), expected)
    for outside in (6, slice(0, 7), slice(3, 3), slice(None, None, -1)):
        with pytest.raises(IndexError):
            booster[outside]


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda booster: pickle.loads(pickle.dumps(booster))]
)
def test_copies_are_whole_and_independent(booster, duplicate):
    before = booster.save_raw()
    twin = duplicate(booster)
    assert (twin.save_raw(), twin.save_config()) == (before, booster.save_config())
    twin.set_attr(note="changed")
    twin.set_param("eta", 1)
    twin.update(matrices()[0], 6)
    assert (booster.save_raw(), booster.params.eta) == (before, 0.2)


def test_attributes_and_names_are_saved(booster):
    booster = booster.copy()
    booster.set_attr(kept=1, dropped="x")
    booster.set_attr(dropped=None)
    booster.feature_names = list("abcd")
    booster.feature_types = ["numerical"] * 4
    loaded = xgb.Booster(model_file=booster.save_raw("json"))
    assert (loaded.attributes(), loaded.attr("dropped")) == ({"kept": "1"}, None)
    assert (loaded.feature_names, loaded.feature_types) == (list("abcd"), ["q"] * 4)
    assert set(loaded.get_fscore()) <= set("abcd")
    with pytest.raises(xgb.XGBoostError, match="categorical"):
        booster.feature_types = list("cqqq")


def test_loading_replaces_the_last_models_parameters(booster):
    params, (X, y) = TASKS["forest"]
    reused = xgb.train({**params, "nthread": 1}, xgb.DMatrix(X, y), 1)
    reused.load_model(booster.save_raw())
    assert reused.params.changed() == {"eta": 0.2, "max_depth": 3, "nthread": 1}


def test_configuration_crosses_between_the_libraries():
    params = {"objective": "binary:logistic", "eta": 0.25, "lambda": 3, "eval_metric": "auc"}
    params |= {"monotone_constraints": (1, 0, 0, 0), "nthread": 1, "device": "cpu", "seed": 4}
    X, y = classification()
    ours, theirs = (lib.train(params, lib.DMatrix(X, y), 1) for lib in (xgb, xgboost))
    for source in (ours, theirs):
        empty = xgb.Booster()
        empty.load_config(source.save_config())
        assert empty.params == ours.params
        learner = json.loads(source.save_config())["learner"]
        assert float(learner["gradient_booster"]["tree_train_param"]["learning_rate"]) == 0.25
        assert json.loads(learner["learner_model_param"]["base_score"]) == pytest.approx([y.mean()])


def test_to_xgboost_carries_the_parameters():
    params = {"eta": 0.25, "monotone_constraints": {"b": 1}, "interaction_constraints": [[0, "b"]]}
    dtrain = xgb.DMatrix(*regression(), feature_names=list("abcd"))
    converted = xgb.train(params, dtrain, 1).to_xgboost()
    assert type(converted) is xgboost.Booster
    found = json.loads(converted.save_config())["learner"]["gradient_booster"]["tree_train_param"]
    assert (found["eta"], found["monotone_constraints"]) == ("0.25", "(0,1,0,0)")
    assert json.loads(found["interaction_constraints"]) == [[0, 1]]


def test_dump_files_and_split_histograms_match_xgboosts(booster, tmp_path):
    theirs, text = booster.to_xgboost(), io.StringIO()
    booster.dump_model(tmp_path / "dump.json", dump_format="json")
    assert len(json.loads((tmp_path / "dump.json").read_text())) == 6
    booster.dump_model(text)
    theirs.dump_model(tmp_path / "dump.txt")
    assert text.getvalue() == (tmp_path / "dump.txt").read_text()
    pd.testing.assert_frame_equal(
        booster.get_split_value_histogram("f0", bins=3),
        theirs.get_split_value_histogram("f0", bins=3),
    )


def test_a_hand_written_loop_equals_train():
    dtrain, dvalid = matrices()
    params = {"subsample": 0.7, "max_depth": 3}
    expected = xgb.train(params, dtrain, 4, [(dvalid, "valid")])
    manual = xgb.Booster(params, [dtrain, dvalid])
    for index, score in enumerate(expected.evals_result["valid"]["rmse"]):
        manual.update(dtrain, index)
        assert manual.eval(dvalid, "valid", index) == f"[{index}]\tvalid-rmse:{score!r}"
    assert manual.save_raw() == expected.save_raw()
    assert manual.eval(dvalid) == expected.eval(matrices()[1])


def test_a_loop_over_boost_equals_a_custom_objective():
    dtrain = matrices()[0]
    manual = xgb.Booster({}, [dtrain])
    for index in range(4):
        grad, hess = squared_error(manual.predict(dtrain, output_margin=True), dtrain)
        manual.boost(*([dtrain, grad, hess] if index % 2 else [dtrain, index, grad, hess]))
    assert manual.save_raw() == xgb.train({}, dtrain, 4, obj=squared_error).save_raw()
    margins = [manual.predict(data, output_margin=True) for data in (dtrain, regression()[0])]
    np.testing.assert_array_equal(*margins, strict=True)


def test_update_sees_new_labels():
    dtrain, (X, y) = matrices()[0], regression()
    manual = xgb.Booster()
    manual.update(dtrain, 0)
    expected = xgb.train({}, xgb.DMatrix(X, -y), 1, xgb_model=manual)
    dtrain.set_label(-y)
    manual.update(dtrain, 1)
    assert manual.save_raw() == expected.save_raw()


def test_rounds_are_joined_once(monkeypatch):
    copied, concatenate = [], Forest.concatenate

    def counting(forests):
        copied.append(sum(forest.n_rounds for forest in forests))
        return concatenate(forests)

    monkeypatch.setattr(Forest, "concatenate", counting)
    dtrain = matrices()[0]
    options = {"obj": squared_error, "early_stopping_rounds": 5, "verbose_eval": False}
    xgb.train({"max_depth": 1}, dtrain, 60, [(dtrain, "train")], **options).save_raw()
    assert 60 <= sum(copied) <= 3 * 60


def test_columns_are_matched_by_name_and_counted():
    X, y = regression()
    frame = pd.DataFrame(X, columns=list("abcd"))
    named = xgb.train({}, xgb.DMatrix(frame, y), 3)
    expected = named.predict(X)
    for door in (lambda data: data, xgb.DMatrix):
        np.testing.assert_array_equal(named.predict(door(frame[list("dcba")])), expected)
        renamed = door(frame.set_axis(list("wxyz"), axis=1))
        np.testing.assert_array_equal(named.predict(renamed, validate_features=False), expected)
        for wrong in (renamed, door(X[:, :2])):
            with pytest.raises(xgb.XGBoostError):
                named.predict(wrong)


def test_the_missing_marker_is_remembered():
    X = np.repeat([[1.0], [2.0], [-999.0]], 20, axis=0)
    trained = xgb.train({}, xgb.DMatrix(X, np.repeat([0, 5, 9], 20), missing=-999), 30)
    loaded = xgb.Booster(model_file=trained.save_raw())
    for row in (np.array([[-999.0]]), xgb.DMatrix(np.array([[-999.0]])), np.array([[np.nan]])):
        assert loaded.predict(row) == pytest.approx([9], abs=0.01)


def test_a_base_margin_is_asked_for_again():
    X, y = regression()
    offset = np.full(len(y), 10.0)
    dtrain, bare = xgb.DMatrix(X, y + 10, base_margin=offset), xgb.DMatrix(X, y)
    loaded = xgb.Booster(model_file=xgb.train({}, dtrain, 10).save_raw())
    assert loaded.predict(dtrain).mean() == pytest.approx(y.mean() + 10, abs=0.05)
    with_offset = loaded.inplace_predict(X, base_margin=offset)
    np.testing.assert_array_equal(with_offset, loaded.predict(dtrain))
    for forgetful in (
        lambda: loaded.predict(bare),
        lambda: loaded.inplace_predict(X),
        lambda: loaded.eval(bare),
        lambda: xgb.train({}, bare, xgb_model=loaded),
        lambda: xgb.train({}, dtrain, evals=[(bare, "bare")]),
    ):
        with pytest.raises(xgb.XGBoostError, match="zeros"):
            forgetful()


def test_the_objective_can_change_how_a_model_predicts():
    params, (X, y) = TASKS["softmax"]
    model = xgb.train(params, xgb.DMatrix(X, y), 2)
    classes = model.predict(X)
    model.set_param({"objective": "multi:softprob"})
    np.testing.assert_array_equal(model.predict(X).argmax(axis=1), classes)
    with pytest.raises(xgb.XGBoostError, match="cannot change"):
        model.set_param({"objective": "binary:logistic"})


def test_a_pickle_from_a_gpu_predicts_without_one(monkeypatch):
    X, y = regression(40)
    estimator = xgb.XGBRegressor(device="cuda", n_estimators=2, max_depth=2).fit(X, y)
    expected, pickled = estimator.predict(X), pickle.dumps(estimator)
    status = SimpleNamespace(cards=[], problem="no driver", remedy="install one")
    monkeypatch.setattr("gpuboost.booster.predicting.cuda_status", lambda: status)
    monkeypatch.setattr("gpuboost.backends.cuda_status", lambda: status)
    np.testing.assert_array_equal(pickle.loads(pickled).predict(X), expected)
    with pytest.raises(xgb.DeviceError):
        pickle.loads(pickled).fit(X, y)


def test_threads_predict_at_once():
    X, y = regression()
    expected = xgb.train({}, xgb.DMatrix(X, y), 6).predict(X)
    fresh = xgb.train({}, xgb.DMatrix(X, y), 6)
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda start: fresh.predict(X[start : start + 5]), range(0, 300, 5)))
    np.testing.assert_array_equal(np.concatenate(found), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"iteration_range": (0, 7)}, "6 rounds"),
        ({"iteration_range": (3, 2)}, "6 rounds"),
        ({"iteration_range": 3}, "pair of integers"),
        ({"iteration_range": (0, 2), "ntree_limit": 3}, "either"),
    ],
)
def test_errors_name_the_cause(booster, options, message):
    with pytest.raises(xgb.XGBoostError, match=message):
        booster.predict(regression()[0], **options)


def test_a_failed_load_loses_nothing(booster):
    kept = booster.copy()
    with pytest.raises(xgb.XGBoostError):
        kept.load_model(b"{}")
    assert kept.save_raw() == booster.save_raw()
    with pytest.raises(xgb.XGBoostError, match="no model yet"):
        xgb.Booster().predict(regression()[0])
