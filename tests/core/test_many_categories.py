"""Columns of many categories: the guard against fitting their noise."""

import math
from dataclasses import replace

import numpy as np
import pytest
import xgboost

import gpuboost as xgb
from tests.core.cases import plain_case
from tests.core.fitting import fit, make_dataset, predict, trees_of
from tests.core.test_parity import assert_same_bits, outcome


def skewed_codes(rng, n_codes, n_rows):
    return np.floor(n_codes * rng.random(n_rows) ** 3)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"cat_regularization": 0},
        {"cat_regularization": 0.1, "max_cat_threshold": 1000, "max_delta_step": 0.3},
        {"cat_regularization": 3, "subsample": 0.7, "objective": "binary:logistic"},
    ],
    ids=str,
)
def test_every_back_end_agrees(device, params):
    case = plain_case(3000, 4, n_categories={0: 33, 1: 900, 2: 301}, max_depth=3, **params)
    case.values[:, 1] = skewed_codes(np.random.default_rng(0), 900, len(case.values))
    expected = outcome(case, "reference")
    assert len(expected["categories"])
    assert_same_bits(outcome(case, device), expected, params)


@pytest.mark.parametrize("seed", range(4))
def test_the_root_is_the_best_discounted_run_of_frequent_categories(seed):
    rng = np.random.default_rng(seed)
    codes = skewed_codes(rng, 120, 900).astype(int)
    y = rng.normal(size=120)[codes] + rng.normal(size=900)
    sums, counts = np.bincount(codes, y, 120), np.bincount(codes, minlength=120)
    frequent = sorted(np.flatnonzero(counts >= 5), key=lambda c: sums[c] / (counts[c] + 11))

    def gain(chosen):
        g, h, size = sums[chosen].sum(), counts[chosen].sum(), len(chosen)
        plain = g**2 / (h + 1) + (y.sum() - g) ** 2 / (901 - h) - y.sum() ** 2 / 901
        return plain / (1 + max(size * math.log(math.e * len(frequent) / size) - 4, 0) / 5)

    sizes = range(1, math.ceil(len(frequent) / 2) + 1)
    best = max((end[:size] for end in (frequent, frequent[::-1]) for size in sizes), key=gain)
    data = make_dataset(codes[:, None] * 1.0, y, n_categories={0: 120})
    model = fit({"max_depth": 1, "base_score": 0}, data, 1).model
    assert model.forest.categories.tolist() == sorted(best)
    assert trees_of(model)[0][0]["gain"] == pytest.approx(gain(best), rel=1e-5)


def test_a_column_of_noise_costs_little_and_one_of_signal_is_learnt():
    rng = np.random.default_rng(0)
    values = np.column_stack(
        [rng.normal(size=12_000), rng.integers(100, size=12_000), rng.integers(800, size=12_000)]
    )
    truth = np.sin(2 * values[:, 0]) + rng.normal(size=100)[values[:, 1].astype(int)]
    y = truth + rng.normal(size=len(truth))
    data = make_dataset(values, y, n_categories={1: 100, 2: 800})

    def error(strength):
        model = fit({"eta": 0.1, "max_depth": 4, "cat_regularization": strength}, data, 60).model
        return np.mean((predict(model, values)[:, 0] - truth) ** 2)

    assert error(1) < min(0.05 * truth.var(), 0.5 * error(0))


def test_columns_of_up_to_32_categories_are_left_alone():
    case = plain_case(500, 3, n_categories={0: 32, 1: 5})
    plain = outcome(replace(case, params={"cat_regularization": 0}), "cpu")
    del plain["file"]  # which records the parameter
    assert_same_bits(outcome(case, "cpu"), plain, "")


@pytest.mark.filterwarnings("error")
def test_xgboost_runs_the_model_and_without_the_guard_grows_it():
    rng = np.random.default_rng(0)
    X = rng.integers(60, size=(3000, 1)).astype(np.float32)
    y = rng.normal(size=60)[X[:, 0].astype(int)] + rng.normal(size=3000)
    ours, theirs = (
        library.DMatrix(X, y, feature_types=["c"], enable_categorical=True)
        for library in (xgb, xgboost)
    )
    guarded = xgb.train({"cat_regularization": 2}, ours, 5)
    assert guarded.to_xgboost().predict(theirs) == pytest.approx(guarded.predict(ours), abs=1e-5)
    plain = xgb.train({"cat_regularization": 0, "max_depth": 1}, ours, 3).predict(ours)
    assert xgboost.train({"max_depth": 1}, theirs, 3).predict(theirs) == pytest.approx(
        plain, abs=1e-5
    )
