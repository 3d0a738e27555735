"""Tools that take a model from here: shap, ONNX, Treelite and MAPIE."""

import numpy as np
import pandas as pd
import pytest

import gpuboost as xgb
from tests.api.tables import classification, regression


def fitted(n_classes, with_categories=False):
    X, y = classification(n_classes) if n_classes else regression()
    X[::7, 1] = np.nan
    types = None
    if with_categories:
        X[:, 2], types = np.floor(np.abs(X[:, 0]) * 3), list("qqcq")
    kind = xgb.XGBClassifier if n_classes else xgb.XGBRegressor
    model = kind(n_estimators=30, max_depth=3, validation_fraction=0.2, feature_types=types)
    model.fit(X, y)
    return model, X, model.predict_proba(X) if n_classes else model.predict(X)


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

    model, X, expected = fitted(n_classes, with_categories=True)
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
