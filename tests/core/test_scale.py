"""Units, outliers and uneven weights cost no accuracy."""

import numpy as np
import pytest

from gpuboost.errors import XGBoostError
from gpuboost.growing import planning
from gpuboost.model.files import from_bytes, to_bytes
from tests.core.fitting import fit, make_dataset, predict

METHODS = ["hist", "approx", "exact"]


def r_squared(model, values, label):
    return 1 - np.mean((predict(model, values)[:, 0] - label) ** 2) / label.var()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("scale", "shift"), [(1e-5, 0), (1e-20, 0), (1e25, 0), (1, 1e9)])
def test_the_labels_units_do_not_matter(method, scale, shift):
    values = np.random.default_rng(0).random((200, 2))
    plain = 2 * values[:, 0] + values[:, 1]
    scores = []
    for label in (plain, plain * scale + shift):
        model = fit({"tree_method": method}, make_dataset(values, label), 20).model
        scores.append(r_squared(from_bytes(to_bytes(model, "json")), values, label))
    assert scores[0] > 0.99
    assert scores[1] == pytest.approx(scores[0], abs=1e-4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("format", ["json", "ubj"])
def test_consecutive_unix_seconds_are_told_apart(method, format):
    seconds, step = 1.7e9 + np.arange(60.0)[:, None], np.arange(60) // 30 * 1.0
    model = fit({"tree_method": method}, make_dataset(seconds, step), 40).model
    for version in (model, from_bytes(to_bytes(model, format))):
        assert r_squared(version, seconds, step) == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("start", "tick"), [(1.7e9, 1e-3), (1.7e12, 1), (1.7e15, 1), (-(2**52), 1)]
)
def test_finer_ticks_of_a_clock_are_told_apart(method, start, tick):
    times, step = start + tick * np.arange(60.0)[:, None], np.arange(60) // 31 * 1.0
    model = fit({"tree_method": method, "eta": 1, "lambda": 0}, make_dataset(times, step), 1).model
    assert r_squared(from_bytes(to_bytes(model)), times, step) == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_huge_and_infinite_values_lie_beyond_the_others(method):
    values = np.repeat([-np.inf, -5, 0, 5, 1e300], 4)[:, None]
    label = np.repeat([3.0, 0, 1, 0, 7], 4)
    model = fit({"tree_method": method}, make_dataset(values, label), 60).model
    np.testing.assert_allclose(predict(model, values)[:, 0], label, atol=1e-3)
    np.testing.assert_allclose(predict(model, -values[[0, -1]])[:, 0], [7, 3], atol=1e-3)


def test_weights_too_light_to_split_are_refused():
    values = np.random.default_rng(0).random((200, 2))
    with pytest.raises(XGBoostError, match=r"weights.*min_child_weight"):
        fit({}, make_dataset(values, values[:, 0], weight=np.full(200, 1 / 200)), 1)


N_ROWS = 20_000


def _hard_case(name):
    """Parameters, training data, and held-out data whose loss is what matters."""
    rng = np.random.default_rng(0)
    values = rng.standard_normal((2 * N_ROWS, 6), np.float32)
    signal = np.sin(2 * values[:, 0]) + values[:, 1] * values[:, 2].clip(-1, 1)
    params, label, weight = {}, signal + rng.normal(0, 0.3, len(values)), None
    held_out = np.arange(N_ROWS, 2 * N_ROWS)
    if name == "rare class":
        params = {"objective": "binary:logistic"}
        label = (rng.logistic(size=len(values)) < 2 * signal - 7) * 1.0
    elif name == "rare classes":
        params = {"objective": "multi:softprob", "num_class": 4}
        label = np.digitize(label, [0, 2.5, 3.2]) * 1.0
    elif name == "claims":
        label = rng.poisson(np.exp(signal - 3)) * rng.gamma(2, 500, len(values))
    elif name == "three huge labels":
        # They lie apart from the other rows, so that trees can fence them off.
        label[:3], values[:3, 5] = label[:3] * 1e6, np.nan
        params = {"lambda": 0, "base_score": 0}
    elif name == "log-normal weights":
        weight = rng.lognormal(0, 4, N_ROWS)
    elif name.startswith("weights of 1 and"):
        weight = np.where(values[:N_ROWS, 3] > 0, float(name.split()[-1]), 1)
        held_out = held_out[values[held_out, 3] < 0]
    train = make_dataset(values[:N_ROWS], label[:N_ROWS], weight=weight)
    return params | {"max_depth": 4}, train, make_dataset(values[held_out], label[held_out])


@pytest.mark.parametrize(
    "name",
    [
        "ordinary",
        "rare class",
        "rare classes",
        "claims",
        "three huge labels",
        "log-normal weights",
        "weights of 1 and 1e3",
        "weights of 1 and 1e6",
    ],
)
def test_narrow_gradients_cost_no_accuracy(name, monkeypatch):
    params, train, held_out = _hard_case(name)
    chosen = fit(params, train, 60, [held_out])
    monkeypatch.setattr(planning, "LEAST_ROWS_TO_NARROW", N_ROWS + 1)
    wide = fit(params, train, 60, [held_out])
    assert chosen.scores.min() <= wide.scores.min() * 1.01
    if name == "ordinary":
        assert to_bytes(chosen.model, "json") != to_bytes(wide.model, "json"), "never narrow"
