"""Each feature of the interface gives the same bits on every back end."""

import numpy as np
import pandas as pd
import pytest

import gpuboost as xgb
from gpuboost.backends.arrays import to_host
from tests.api.tables import classification, regression, rmse, squared_error

SMALL = {"max_depth": 2, "max_bin": 16, "subsample": 0.8}
X, Y = regression(60)
VALID = regression(30, seed=1)


def early_stopping(params):
    evals = [(xgb.DMatrix(*VALID), "valid")]
    scheduler = xgb.callback.LearningRateScheduler(np.linspace(1, 0.5, 20))
    booster = xgb.train(
        params, xgb.DMatrix(X, Y), 20, evals, early_stopping_rounds=2, callbacks=[scheduler]
    )
    return booster.save_raw(), booster.evals_result


def users_functions(params):
    dtrain = xgb.DMatrix(X, Y)
    booster = xgb.train(
        params,
        dtrain,
        3,
        [(dtrain, "train")],
        obj=squared_error,
        custom_metric=lambda margin, data: ("mine", rmse(data.get_label(), margin)),
    )
    return booster.save_raw(), booster.evals_result


def continuing(params):
    dtrain = xgb.DMatrix(X, Y)
    booster = xgb.train(params, dtrain, 2, xgb_model=xgb.train(params, dtrain, 2).save_raw())
    booster.update(dtrain, 4)
    leaves = booster.predict(dtrain, pred_leaf=True, iteration_range=(0, 3))
    return booster.save_raw(), booster.eval(xgb.DMatrix(*VALID)), leaves.tobytes()


def cross_validation(params):
    return xgb.cv(params, xgb.DMatrix(X, Y), 4, nfold=2, early_stopping_rounds=2, as_pandas=False)


def estimator(name, y, **arguments):
    def fit(params):
        frame = pd.DataFrame(X, columns=list("abcd")).assign(kind=list("uvwxyz") * 10)
        model = getattr(xgb, name)(n_estimators=2, **params, **arguments).fit(frame, y)
        return model._booster_to_save().save_raw(), model.predict(frame, True).tobytes()

    return fit


FEATURES = {
    "early stopping": early_stopping,
    "users' functions": users_functions,
    "continuing": continuing,
    "cv": cross_validation,
    "classes": estimator("XGBClassifier", classification(3, 60)[1] * 2, class_weight="balanced"),
    "forest": estimator("XGBRFRegressor", Y, feature_weights=[1, 2, 3, 4, 5]),
    "two targets": estimator("XGBRegressor", np.stack([Y, -Y], axis=1), tree_method="approx"),
    "constraints": estimator(
        "XGBRegressor", Y, monotone_constraints={"a": 1}, interaction_constraints=[["a", "b"]]
    ),
}


@pytest.mark.parametrize("feature", FEATURES)
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_features_match_the_reference(feature, device):
    run = FEATURES[feature]
    assert run({**SMALL, "device": device}) == run({**SMALL, "device": "reference"})


def test_gpu_hist_is_hist_on_cuda(emulator):
    gpu = estimator("XGBRegressor", Y, tree_method="gpu_hist")(SMALL)
    assert emulator.counters.launches > 0
    assert gpu == estimator("XGBRegressor", Y, tree_method="hist", device="cpu")(SMALL)


def test_device_arrays_stay_on_the_device(cupy):
    seen = []

    def objective(y_true, margin):
        seen.append((type(y_true), type(margin)))
        return margin - y_true, margin * 0 + 1

    def fit(place, device):
        model = xgb.XGBRegressor(objective=objective, n_estimators=2, device=device, **SMALL)
        return model.fit(place(X), place(Y), sample_weight=np.arange(60) % 3).predict(place(X))

    found = fit(cupy.asarray, "cuda")
    assert {type(found), *seen[0]} == {cupy.ndarray}
    np.testing.assert_array_equal(to_host(found), fit(np.asarray, "cpu"), strict=True)


def test_a_classifier_takes_device_arrays(cupy):
    y = classification(3, 60)[1] * 2
    gpu = xgb.XGBClassifier(n_estimators=2, **SMALL).fit(cupy.asarray(X), cupy.asarray(y))
    cpu = xgb.XGBClassifier(n_estimators=2, device="cpu", **SMALL).fit(X, y)
    np.testing.assert_array_equal(gpu.predict_proba(cupy.asarray(X)).get(), cpu.predict_proba(X))
    np.testing.assert_array_equal(gpu.predict(cupy.asarray(X)), cpu.predict(X))
