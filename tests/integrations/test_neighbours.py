"""Tools that take a model from here: shap, ONNX, Treelite and MAPIE."""

import numpy as np
import pandas as pd
import pytest

import gpuboost as xgb
from gpuboost.integrations import encode, portable
from tests.api.tables import classification, regression


def fitted(n_classes):
    """A model with all that runtimes lack: names, text, flags and a marker for missing values."""
    X, y = classification(n_classes) if n_classes else regression()
    X[::7, 1] = -9
    frame = pd.DataFrame(X, columns=list("abcd"))
    frame = frame.assign(a=[f"class {round(x * 1.5)}" for x in X[:, 0]], c=X[:, 2] > 0)
    kind = xgb.XGBClassifier if n_classes else xgb.XGBRegressor
    model = kind(n_estimators=15, max_depth=3, validation_fraction=0.2, missing=-9)
    model.set_params(monotone_constraints={"d": 1}).fit(frame, y)
    new = frame.assign(a=frame.a.mask(frame.index % 11 == 0, "unseen"))[list("dcba")]
    expected = model.predict_proba(new) if n_classes else model.predict(new)
    return portable(model), encode(model, new), expected


def test_a_portable_model_predicts_the_same_here_and_can_train_on():
    model, X, expected = fitted(0)
    np.testing.assert_array_equal(model.predict(X), expected)
    loaded = xgb.Booster(model_file=model.get_booster().save_raw())
    np.testing.assert_array_equal(portable(loaded).predict(X), expected)
    assert loaded.params.monotone_constraints == (0, 0, 0, 1)
    assert model.fit(X, expected).get_booster().feature_types == list("cqqq")


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_onnx(n_classes):
    import onnxruntime
    from onnxmltools import convert_xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType

    onnxruntime.disable_telemetry_events()
    model, X, expected = fitted(n_classes)
    graph = convert_xgboost(model.to_xgboost(), initial_types=[("X", FloatTensorType([None, 4]))])
    found = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"X": X})[-1]
    np.testing.assert_allclose(found.squeeze(), expected, atol=1e-5)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_treelite(n_classes, tmp_path):
    import treelite

    model, X, expected = fitted(n_classes)
    model.save_model(tmp_path / "model.json")
    found = treelite.gtil.predict(treelite.frontend.load_xgboost_model(tmp_path / "model.json"), X)
    np.testing.assert_allclose(
        found.squeeze(), expected[:, 1] if n_classes == 2 else expected, atol=1e-5
    )


def test_shap_agrees_with_our_values_and_plots_them():
    import matplotlib.pyplot as plt
    import shap

    plt.switch_backend("agg")
    X, y = regression()
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = xgb.XGBRegressor(n_estimators=10).fit(frame, y)
    ours = model.get_booster().predict(frame, pred_contribs=True)
    theirs = shap.TreeExplainer(model.to_xgboost())(frame)
    np.testing.assert_allclose(theirs.values, ours[:, :-1], atol=1e-4)
    explanation = shap.Explanation(ours[:, :-1], ours[:, -1], frame, feature_names=list(frame))
    axes = shap.plots.beeswarm(explanation, show=False)
    assert axes.get_yticklabels()[-1].get_text() == "a"
    plt.close("all")


def test_mapie_intervals_cover_what_they_promise():
    from mapie.regression import SplitConformalRegressor

    model = xgb.XGBRegressor(n_estimators=20, max_depth=3).fit(*regression())
    conformal = SplitConformalRegressor(model, confidence_level=0.9, prefit=True)
    X, y = regression(4000, seed=2)
    X_calibration, y_calibration = regression(2000, seed=1)
    # MAPIE checks its arithmetic to 1e-8, which float32 labels fail.
    conformal.conformalize(X_calibration, y_calibration.astype(np.float64))
    _, intervals = conformal.predict_interval(X)
    lower, upper = intervals[:, :, 0].T
    assert np.mean((lower <= y) & (y <= upper)) == pytest.approx(0.9, abs=0.025)
