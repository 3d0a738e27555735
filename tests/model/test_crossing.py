"""Through the public interface, a model predicts the same on both sides of a crossing."""

import json

import numpy as np
import pandas as pd
import pytest
import xgboost

import gpuboost
from tests.model.helpers import FILES, FRAME, TARGET, VALUES, train_xgboost
from tests.model.make_xgboost_files import frame
from tests.model.test_xgboost_files import BINARY, CLASSES, OBJECTIVES, POSITIVE, SAVED

TASKS = {
    "regression": ({"subsample": 0.8}, TARGET),
    "binary": ({"objective": "binary:logistic", "scale_pos_weight": 2}, BINARY),
    "classes": ({"objective": "multi:softprob", "num_class": 3, "num_parallel_tree": 2}, CLASSES),
    "labels": ({"objective": "multi:softmax", "num_class": 3}, CLASSES),
    "leaf-wise": ({"grow_policy": "lossguide", "max_leaves": 12, "max_depth": 0}, TARGET),
}


def train(params, data, label, rounds=4, **matrix):
    matrix = gpuboost.DMatrix(data, label, **matrix)
    return gpuboost.train({"device": "reference", "max_depth": 4, **params}, matrix, rounds)


def load(source):
    return gpuboost.Booster({"device": "reference"}, model_file=source)


def assert_agree(ours, theirs, data, **matrix):
    mine, other = (
        gpuboost.DMatrix(data, **matrix),
        xgboost.DMatrix(data, enable_categorical=True, **matrix),
    )
    for kind in {}, {"output_margin": True}, {"pred_leaf": True}, {"iteration_range": (1, 3)}:
        np.testing.assert_allclose(
            ours.predict(mine, **kind), theirs.predict(other, **kind), rtol=1e-5, atol=1e-5
        )


@pytest.mark.parametrize("suffix", ["json", "ubj"])
@pytest.mark.parametrize("task", TASKS)
def test_xgboost_predicts_the_same_from_our_file(task, suffix, tmp_path):
    ours, path = train(TASKS[task][0], FRAME, TASKS[task][1]), tmp_path / f"model.{suffix}"

    ours.save_model(path)

    theirs = xgboost.Booster(model_file=path)
    assert_agree(ours, theirs, FRAME)
    assert ours.get_dump(with_stats=True) == theirs.get_dump(with_stats=True)
    assert load(path).save_raw(suffix) == path.read_bytes()
    assert load(theirs.save_raw(suffix)).save_raw(suffix) == path.read_bytes()


def test_values_on_and_beside_a_threshold_go_the_same_way():
    x = np.random.default_rng(0).normal(size=(200, 1))
    ours = train({"max_depth": 6}, x, np.sin(9 * x[:, 0]))
    cuts = ours.trees_to_dataframe()["Split"].dropna().to_numpy()
    beside = cuts[:, None] * (1 + np.linspace(-2e-7, 2e-7, 21))

    assert_agree(ours, ours.to_xgboost(), beside.reshape(-1, 1))


def test_bare_codes_and_a_split_on_presence_cross():
    data = VALUES.copy()
    data[:, 0] = np.where(BINARY, 1, np.nan)
    types = {"feature_types": ["q", "q", "c", "c"]}

    ours = train({}, data, TARGET, **types)

    data[::2, 0] *= -100
    assert_agree(ours, ours.to_xgboost(), data, **types)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_we_predict_the_same_from_xgboosts_file(objective):
    params, label = OBJECTIVES[objective]
    bounds = {"label_lower_bound": POSITIVE, "label_upper_bound": POSITIVE}
    theirs = train_xgboost({"objective": objective, **params}, label=label, **bounds)

    assert_agree(load(theirs.save_raw()), theirs, FRAME)


def test_codes_that_xgboost_never_saw_go_its_way():
    types = {"feature_types": ["q", "q", "c", "c"]}
    theirs = train_xgboost(data=VALUES, **types)
    data = VALUES.copy()
    data[:5, 2] = 6, 31, 32, 1000, 70_000

    np.testing.assert_allclose(
        load(theirs.save_raw()).inplace_predict(data), theirs.inplace_predict(data), atol=1e-5
    )


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_we_predict_as_each_version_did(path):
    expected = json.loads((path.parent / "margins.json").read_text())
    rows = np.array(expected["rows"], np.float32)

    margins = load(path).inplace_predict(
        frame(rows) if path.stem == "categorical" else rows, predict_type="margin"
    )

    np.testing.assert_allclose(margins, expected["margins"][path.name], rtol=1e-5, atol=1e-6)


def test_xgboost_continues_our_model_and_we_continue_theirs():
    theirs = train_xgboost(start=train({}, FRAME, TARGET).to_xgboost())
    assert_agree(load(theirs.save_raw()), theirs, FRAME)

    data = gpuboost.DMatrix(FRAME, TARGET)
    ours = gpuboost.train({"device": "reference"}, data, 2, xgb_model=load(theirs.save_raw()))

    assert ours.num_boosted_rounds() == 9
    assert_agree(ours, ours.to_xgboost(), FRAME)


def test_a_step_between_seconds_survives_saving_and_is_kept_from_xgboost():
    seconds = 1.7e9 + np.arange(60.0)[:, None]
    step = seconds[:, 0] >= 1.7e9 + 30

    loaded = load(train({"eta": 1, "reg_lambda": 0}, seconds, step, rounds=1).save_raw("json"))

    np.testing.assert_allclose(loaded.inplace_predict(seconds), step, atol=1e-6)
    with pytest.raises(gpuboost.core.XGBoostError, match="float32"):
        loaded.to_xgboost()


def test_the_first_format_always_loads():
    """Never regenerate this file: it stands for those that users have saved."""
    booster = load(FILES / "format-1.json")
    rows = pd.DataFrame(
        {
            "second": 1.7e9 + np.array([29, 30, 29, -1]),
            "colour": ["blå", "red", "red", "unseen"],
            "size": [10, 200, -999, 200],
        }
    )

    expected = [0.42316929, 5.9794784, 2.1390617, 1.2164488]
    np.testing.assert_allclose(booster.inplace_predict(rows), expected, rtol=1e-6)
    assert booster.model.params == {"eta": 0.5, "max_depth": 3}
    assert (booster.model.missing, booster.attr("note")) == (-999, "kept")
