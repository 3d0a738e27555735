"""Units and scale do not matter."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuboost as xgb
from gpuboost.errors import XGBoostError
from tests.reports.tasks import N_ROWS, TASKS, fit, table, task


def reloaded(booster):
    return xgb.Booster({"device": booster.params.device}, model_file=booster.save_raw("json"))


@pytest.mark.parametrize(
    ("objective", "device"),
    [(name, "reference") for name in TASKS] + [("reg:squarederror", d) for d in ("cpu", "cuda")],
)
def test_each_column_may_have_any_unit_and_origin(objective, device):
    params, X, fields = task(objective, seed=1, device=device)
    X = np.round(X * 8).astype(np.float64)  # so that every change below is exact
    expected = fit(params, X, fields).predict(X)
    for changed in (X * 2.0 ** np.array([-600, -140, 130, 600]), X + np.array([2, -2, 9, 0]) * 1e9):
        booster = fit(params, changed, fields)
        assert_array_equal(reloaded(booster).predict(changed), expected)


@pytest.mark.parametrize("objective", [name for name in TASKS if not name.startswith("rank")])
@pytest.mark.parametrize("unit", [2.0**-40, 2.0**40])
def test_weights_may_have_any_unit_that_the_penalties_share(objective, unit):
    params, X, fields = task(objective, seed=2)
    weight = np.random.default_rng(2).integers(1, 5, N_ROWS)

    def predictions(unit):
        penalties = {"lambda": unit, "min_child_weight": unit / 8}
        return fit(params | penalties, X, fields | {"weight": weight * unit}).predict(X)

    # Cox's hessian counts a weight above 1 as tied rows, so it has one form on each side of 1.
    other = unit**0.5 if objective == "survival:cox" else 1.0
    assert_allclose(predictions(unit), predictions(other), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("objective", ["reg:squarederror", "binary:logistic", "multi:softprob"])
def test_a_weight_of_two_is_a_repeated_row(objective):
    params, X, fields = task(objective, seed=3)
    params["subsample"], weight = 1, np.arange(N_ROWS) % 2 + 1
    repeated = fit(params, X.repeat(weight, axis=0), {"label": fields["label"].repeat(weight)})
    assert_array_equal(fit(params, X, fields | {"weight": weight}).predict(X), repeated.predict(X))


@pytest.mark.parametrize(
    ("objective", "total"),
    [("reg:squarederror", 1), ("binary:logistic", 5), ("multi:softprob", 3)],
)
def test_weights_too_light_for_any_split_are_named(objective, total):
    params, X, fields = task(objective)
    params["min_child_weight"], fields["weight"] = 1, np.full(N_ROWS, total / N_ROWS)
    with pytest.raises(XGBoostError, match=r"weights.*min_child_weight"):
        fit(params, X, fields)


def test_pseudo_huber_converges_on_targets_near_500():
    X, signal = table()
    y = 500 + 20 * signal / signal.std()
    model = xgb.XGBRegressor(objective="reg:pseudohubererror", n_estimators=20, device="reference")
    assert model.fit(X, y).score(X, y) > 0.9


def test_a_constant_label_beyond_float32_is_predicted():
    params, X, _ = task("reg:squarederror")
    assert_allclose(
        reloaded(fit(params, X, {"label": np.full(N_ROWS, 2.0**130)})).predict(X), 2.0**130
    )


def squared_error(y, margin):
    return margin - y, np.ones(len(y))


@pytest.mark.parametrize(
    "arguments", [{}, {"booster": "dart", "rate_drop": 0.3}, {"objective": squared_error}]
)
def test_an_estimator_learns_and_stops_alike_far_from_zero(arguments):
    (X, y), (X_held, y_held) = table(4), table(5)

    def fitted(shift):
        start = {"base_score": shift} if "objective" in arguments else {}
        model = xgb.XGBRegressor(
            n_estimators=30, max_depth=2, early_stopping_rounds=2, device="reference"
        ).set_params(**arguments, **start)
        return model.fit(X, y + shift, eval_set=[(X_held, y_held + shift)], verbose=False)

    near, far = fitted(0), fitted(1e9)
    assert far.best_iteration == near.best_iteration
    assert far.best_score == pytest.approx(near.best_score, rel=1e-4)
    assert_allclose(far.predict(X_held) - 1e9, near.predict(X_held), atol=1e-4)
