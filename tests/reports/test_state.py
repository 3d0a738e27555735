"""What is saved comes back, and no state leaks."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gpuboost as xgb
from tests.reports.tasks import N_ROWS, TASKS, fit, table, task

ROUND_TRIPS = {
    "json": lambda booster: xgb.Booster({"device": "reference"}, None, booster.save_raw("json")),
    "ubj": lambda booster: xgb.Booster({"device": "reference"}, None, booster.save_raw("ubj")),
    "pickle": lambda booster: pickle.loads(pickle.dumps(booster)),
    "copy": copy.deepcopy,
    "slice": lambda booster: booster[:],
}


@pytest.mark.parametrize("objective", TASKS)
def test_every_round_trip_predicts_and_resumes_as_if_there_had_been_none(objective):
    params, X, fields = task(objective, seed=13)
    X, fields["missing"] = np.nan_to_num(X, nan=-999), -999
    half, whole = fit(params, X, fields, 2), fit(params, X, fields, 4)
    saved = half.save_raw()
    for name, round_trip in ROUND_TRIPS.items():
        back = round_trip(half)
        assert_array_equal(back.predict(X), half.predict(np.where(X == -999, np.nan, X)), name)
        resumed = fit({"device": "reference"}, X, fields, 2, xgb_model=back)
        assert resumed.save_raw() == whole.save_raw(), name
        assert back.save_raw() == half.save_raw() == saved, name


def uses(params, X, y):
    """Each leaves something behind on a DMatrix: bins, a view of its columns, or new fields."""

    def reweigh(data):
        data.set_weight(np.arange(N_ROWS) ** 3)
        xgb.train(params, data, 1)
        data.set_weight([])

    def relabel(data):
        data.set_label(-y)
        xgb.train(params, data, 1)
        data.set_label(y)

    def fail(data):
        with pytest.raises(ZeroDivisionError):
            xgb.train(params, data, 1, obj=lambda *_: 1 / 0)

    other = xgb.DMatrix(X * 2, y, missing=0)
    return [
        reweigh,
        relabel,
        fail,
        lambda data: xgb.train(params | {"max_bin": 3}, data, 1),
        lambda data: xgb.train(params | {"tree_method": "approx"}, data, 2),
        lambda data: xgb.train(params | {"device": "cpu"}, data, 1),
        lambda data: xgb.train(params, other, 1, [(data, "held")], verbose_eval=False),
        lambda data: xgb.train(params, other, 1).predict(data).fill(0),
        lambda data: xgb.cv(params, data, 1, nfold=2),
        lambda data: data.get_label().fill(0),
        lambda data: data.get_data().data.fill(0),
    ]


@pytest.mark.parametrize(("seed", "device"), [(0, "reference"), (1, "cpu"), (2, "cuda")])
def test_a_matrix_remembers_nothing_of_its_earlier_uses(seed, device):
    X, y = table(seed)
    params = {"device": device, "max_depth": 2, "max_bin": 8}
    expected = xgb.train(params, xgb.DMatrix(X, y), 1).save_raw()
    data = xgb.DMatrix(X, y)
    for use in np.random.default_rng(seed).permutation(uses(params, X, y)):
        use(data)
        assert xgb.train(params, data, 1).save_raw() == expected


def test_a_refitted_estimator_equals_a_new_one():
    X, y = table(14)
    frame = pd.DataFrame(X, columns=[*"abcd"]).assign(kind=[*"uvw"] * 30)
    fits = [
        {"X": frame, "y": np.digitize(y, [-1, 1]), "base_margin": np.ones((N_ROWS, 3))},
        {"X": X[:, :2], "y": y > 0, "eval_set": [(X[:, 2:], y > 0)], "early_stopping_rounds": 1},
        {"X": X, "y": np.where(y > 0, "yes", "no")},
    ]

    def outcome(model, arguments):
        booster = model.fit(**arguments, verbose=False)._booster_to_save()
        return booster.save_raw(), booster.evals_result, model.classes_.tolist()

    used = xgb.XGBClassifier(n_estimators=3, max_depth=2, device="reference")
    given = used.get_params()
    for arguments in [*fits, *fits[::-1]]:
        assert outcome(used, arguments) == outcome(xgb.XGBClassifier(**given), arguments)
        assert used.get_params() == given


@pytest.mark.parametrize(
    "labels",
    [
        ["no", "yes"],
        [False, True],
        [-1, 1],
        [0.0, 2.0, 5.0],
        [2**60, 2**60 + 1],
        np.array([b"a", b"b"]),
        np.array(["2020-01-01", "2021-01-01"], "datetime64[D]"),
    ],
    ids=str,
)
def test_class_labels_come_back_from_a_file(labels, tmp_path):
    X, y = table(15)
    y = np.asarray(labels)[(y.argsort().argsort() * len(labels)) // N_ROWS]
    model = xgb.XGBClassifier(n_estimators=2, max_depth=2, device="reference").fit(X, y)
    model.save_model(tmp_path / "model.json")
    loaded = xgb.XGBClassifier(device="reference")
    loaded.load_model(tmp_path / "model.json")
    assert repr(loaded.predict(X).tolist()) == repr(model.predict(X).tolist())
    assert loaded.get_params() == model.get_params()


def test_the_callers_arguments_are_left_as_they_were():
    params, X, fields = task("multi:softprob")
    params |= {"eval_metric": ["merror"], "n_estimators": 2}
    callbacks = [xgb.callback.EvaluationMonitor(period=9)]
    before = pickle.dumps((params, X, fields, len(callbacks)))
    data = xgb.QuantileDMatrix(X, **fields, missing=0)
    xgb.train(params, data, None, [(data, "a")], early_stopping_rounds=1, callbacks=callbacks)
    xgb.cv(params, data, None, nfold=2, metrics="mlogloss", callbacks=callbacks)
    assert pickle.dumps((params, X, fields, len(callbacks))) == before
