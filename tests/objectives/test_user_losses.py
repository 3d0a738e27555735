"""Losses written as one line of NumPy."""

import math
import pickle

import numpy as np
import pytest
from scipy.special import expit
from sklearn.base import clone

import gpuboost as xgb
from tests.objectives.problems import problem, train
from tests.objectives.test_training import assert_same_everywhere


@xgb.loss
def log_cosh(y, margin):
    return np.logaddexp(margin - y, y - margin)


SMOOTH = [
    lambda y, m: np.sqrt(1 + (m - y) ** 2) + np.hypot(m, y) / (3 + np.square(m)),
    lambda y, m: np.exp(m) - y * m + np.expm1(-m) * np.log1p(m * m),
    lambda y, m: np.log(np.cosh(m - y)) + np.sinh(m) * np.tanh(y * m),
    lambda y, m: np.where((m > y) & ~(y < 0), 2 * (m - y) ** 2, abs(m - y) ** 3),
    lambda y, m: np.abs(m - y) ** 1.5 + np.abs(m) ** 1.3 + 2.0**m + (3 + m * m) ** -2,
    lambda y, m: np.maximum(m, y) ** 2 * np.minimum(m, 1) + np.clip(m, -0.5, None) ** 4,
    lambda y, m: -y * np.log(expit(m)) + np.log2(2 + m * m) + np.log10(np.exp2(m)) * (y > 0),
    lambda y, m: np.logaddexp(m * y, -m) + np.sign(y) * np.reciprocal(2 + m * m) + np.ceil(y) * m,
]


@pytest.mark.parametrize("function", SMOOTH)
def test_values_and_derivatives_match_numpy(function):
    y, margin = np.random.default_rng(0).normal(size=(2, 50))
    loss = xgb.loss(function)
    low, at, high = (function(y, margin + k * 1e-5) for k in (-1, 0, 1))
    grad, hess = loss.derivatives(y, margin)
    np.testing.assert_allclose(loss(y, margin), at, rtol=1e-12, atol=1e-13)
    np.testing.assert_allclose(grad, (high - low) / 2e-5, rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(hess, (high - 2 * at + low) / 1e-10, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("objective", "function"),
    [
        ("reg:squarederror", lambda y, m: (m - y) ** 2 / 2),
        ("binary:logistic", lambda y, m: np.logaddexp(0, m) - y * m),
    ],
)
def test_one_liners_predict_as_the_built_ins_do(objective, function):
    params, values, fields = problem(objective)
    found, _ = train(params | {"loss": xgb.loss(function)}, values, fields, 10)
    expected, _ = train(params, values, fields, 10)
    np.testing.assert_allclose(found.predict(values), expected.predict(values), atol=1e-5)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (20, 500), (1e6, 0)])
@pytest.mark.parametrize("hessian", ["vanishing", "zero", "negative"])
def test_a_poor_hessian_does_not_derail_training(hessian, scale, offset):
    loss = {
        "vanishing": log_cosh,
        "zero": xgb.loss(lambda y, m: abs(m - y)),
        "negative": xgb.loss(lambda y, m: np.log1p((4 * (m - y) / scale) ** 2)),
    }[hessian]
    params, values, fields = problem("reg:squarederror")
    fields["label"] = fields["label"] * scale + offset
    booster, _ = train(params | {"objective": loss, "max_depth": 2}, values, fields, 12)
    assert np.mean(((booster.predict(values) - offset) / scale - values[:, 0]) ** 2) < 0.1


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_every_device_gives_the_same_model(device):
    params, values, fields = problem("reg:squarederror")
    assert_same_everywhere(params | {"objective": log_cosh, "max_depth": 3}, values, fields, device)


def test_the_loss_is_its_metric_and_gives_the_intercept():
    params, values, fields = problem("reg:squarederror")
    label, weight = fields["label"] ** 3, fields["weight"]
    booster, log = train(
        params | {"objective": log_cosh}, values, {"label": label, "weight": weight}
    )
    expected = np.average(log_cosh(label, booster.predict(values)), weights=weight)
    assert log == {"loss": [*log["loss"][:2], pytest.approx(expected)]}
    assert np.average(np.tanh(booster.model.intercept - label), weights=weight) == pytest.approx(
        0, abs=1e-6
    )


def test_estimators_clone_pickle_and_save_without_the_function(tmp_path):
    _, values, fields = problem("binary:logistic", 200)
    logistic = xgb.loss(lambda y, m: np.logaddexp(0, m) - y * m)
    options = {"n_estimators": 3, "device": "reference"}
    model = clone(xgb.XGBClassifier(objective=logistic, **options)).fit(values, fields["label"])
    expected = xgb.XGBClassifier(**options).fit(values, fields["label"]).predict_proba(values)
    model.save_model(tmp_path / "model.json")
    loaded = xgb.XGBClassifier(device="reference")
    loaded.load_model(tmp_path / "model.json")
    for each in (model, pickle.loads(pickle.dumps(model)), loaded):
        np.testing.assert_allclose(each.predict_proba(values), expected, atol=1e-6)
    assert '"loss"' not in model.get_booster().save_config()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda y, m: np.sin(m - y), "cannot use sin"),
        (lambda y, m: np.mean((m - y) ** 2), "cannot use mean"),
        (lambda y, m: ((m - y) ** 2).sum(), r"cannot use \.sum"),
        (lambda y, m: max(m, y), "np.where"),
        (lambda y, m: math.exp(m), "math module"),
        (lambda y, m: m[0] - y, "indexing"),
        (lambda y, m: np.ones(5) * m, "not a single number"),
        (lambda y, m: y * y, "no slope"),
    ],
)
def test_an_error_names_the_operation(function, message):
    with pytest.raises(xgb.XGBoostError, match=message):
        xgb.loss(function)


def test_a_derivative_that_is_not_finite_names_its_row():
    params, values, fields = problem("reg:gamma", 50)
    fields["label"][17] = -1
    with pytest.raises(xgb.XGBoostError, match="nan at row 17"):
        train(params | {"objective": xgb.loss(lambda y, m: (m - np.log(y)) ** 2)}, values, fields)
    with pytest.raises(xgb.XGBoostError, match="no minimum"):
        train(params | {"objective": xgb.loss(lambda y, m: m - y)}, values, fields)
