"""The estimators inside scikit-learn's own checks and tools."""

import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpuboost as xgb
from tests.api.tables import classification, regression

ESTIMATORS = [
    xgb.XGBModel(n_estimators=5),
    xgb.XGBRegressor(n_estimators=5),
    xgb.XGBClassifier(n_estimators=10),
    xgb.XGBRFRegressor(n_estimators=5),
    xgb.XGBRFClassifier(n_estimators=5),
]


def exceptions(estimator):
    listed = {}
    if isinstance(estimator, xgb.XGBRegressor):
        listed["check_regressor_multioutput"] = "It wants float64; XGBoost's interface is float32."
    weights = "check_sample_weight_equivalence_on_dense_data"
    if estimator.subsample is not None:
        listed[weights] = "A forest draws a weighted row once, and its copies one by one."
    elif isinstance(estimator, xgb.XGBClassifier):
        listed[weights] = (
            "Its 15 rows have splits of equal gain, and rounding 3 × gradient to float32 picks "
            "another of them. The next test checks weights that need no rounding."
        )
    if weights in listed:
        listed[weights.replace("dense", "sparse")] = listed[weights]
    return listed


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=exceptions, xfail_strict=True)
def test_check_estimator(estimator, check):
    check(estimator)


def test_a_classifiers_weights_are_repeated_rows():
    rng = np.random.default_rng(0)
    X, y, weights = rng.random((30, 30)), np.arange(30) % 3, rng.choice([0, 1, 2, 4], 30)
    weighted = xgb.XGBClassifier(n_estimators=5).fit(X, y, sample_weight=weights)
    repeated = xgb.XGBClassifier(n_estimators=5).fit(X.repeat(weights, axis=0), y.repeat(weights))
    np.testing.assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), rtol=1e-6)


def test_grid_search_over_a_pipeline_reaches_named_and_extra_arguments():
    pipeline = make_pipeline(StandardScaler(), xgb.XGBRegressor(n_estimators=10))
    grid = {"xgbregressor__max_depth": [1, 3], "xgbregressor__eta": [0.001, 0.3]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(*regression())
    assert len(set(search.cv_results_["mean_test_score"])) == 4
    assert search.best_params_["xgbregressor__eta"] == 0.3


def test_calibration():
    X, codes = classification(3)
    y = np.array(["low", "middle", "top"])[codes]
    calibrated = CalibratedClassifierCV(xgb.XGBClassifier(n_estimators=5), cv=2).fit(X, y)
    np.testing.assert_allclose(calibrated.predict_proba(X).sum(axis=1), 1, atol=1e-6)
    assert calibrated.score(X, y) > 0.7


def test_metadata_routing_delivers_the_weights():
    (X, y), weights = regression(), np.arange(300) % 3
    train, test = np.arange(200), np.arange(200, 300)
    with sklearn.config_context(enable_metadata_routing=True):
        model = xgb.XGBRegressor(n_estimators=3).set_fit_request(sample_weight=True)
        result = cross_validate(
            model.set_score_request(sample_weight=False),
            X,
            y,
            cv=[(train, test)],
            params={"sample_weight": weights},
            return_estimator=True,
        )
    direct = clone(model).fit(X[train], y[train], sample_weight=weights[train])
    np.testing.assert_array_equal(result["estimator"][0].predict(X), direct.predict(X))


def test_a_subclass_may_have_arguments_of_its_own():
    class Tagged(xgb.XGBRegressor):
        def __init__(self, tag="none", **kwargs):
            super().__init__(**kwargs)
            self.tag = tag

    model = clone(Tagged(tag="mine", n_estimators=2, eta=0.5)).fit(*regression())
    assert (model.tag, model.get_booster().params.eta) == ("mine", 0.5)


def test_repr_shows_what_was_set():
    model = xgb.XGBRFClassifier(max_depth=2, subsample=0.8, eta=1)
    assert repr(model) == "XGBRFClassifier(max_depth=2, eta=1)"


def test_a_misspelt_argument_is_an_error_at_fit():
    with pytest.raises(xgb.XGBoostError, match="Did you mean 'max_depth'"):
        xgb.XGBRegressor().set_params(max_dept=1).fit(*regression())
