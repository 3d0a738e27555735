"""Dropout, against a plain implementation and XGBoost."""

import numpy as np
import pytest

import gpuboost as gb
from gpuboost.growing.dart import dropped_trees
from gpuboost.params import parse_params
from tests.trees.tables import table

DART = {"booster": "dart", "rate_drop": 0.3, "max_depth": 3, "device": "cpu", "base_score": 0}
X, Y = table()
VARIANTS = [
    {},
    {"sample_type": "weighted", "normalize_type": "forest", "one_drop": True, "skip_drop": 0.2},
    {"booster": "gbtree", "num_parallel_tree": 2, "subsample": 0.7},
]


def squared_error(margin, data):
    return margin.astype(np.float64) - data.get_label(), np.ones(len(margin))


@pytest.mark.parametrize("normalize_type", ["tree", "forest"])
def test_rounds_follow_the_definition(normalize_type):
    params = DART | {"normalize_type": normalize_type}
    booster = gb.train(params, gb.DMatrix(X, Y), 10)
    trees, n_dropped = np.zeros((0, len(X))), 0
    for done in range(10):
        dropped = dropped_trees(booster.params, booster.model.forest.take_rounds(range(done)))
        rest = gb.DMatrix(X, Y, base_margin=trees[~dropped].sum(axis=0))
        new = gb.train({"max_depth": 3}, rest, 1).inplace_predict(X, base_margin=np.zeros(len(X)))
        if count := dropped.sum():
            n_dropped, count = n_dropped + count, count if normalize_type == "tree" else 1
            trees[dropped] *= count / (count + 0.3)
            new /= count + 0.3
        trees = np.vstack([trees, new])
    assert n_dropped > 5
    np.testing.assert_allclose(booster.predict(X), trees.sum(axis=0), atol=1e-5)


@pytest.mark.parametrize("normalize_type", ["tree", "forest"])
def test_dropping_every_tree_matches_xgboost(normalize_type):
    xgboost = pytest.importorskip("xgboost")
    x, y = table(200, 2)
    x = np.nan_to_num(x).round(1)
    params = DART | {"rate_drop": 1, "normalize_type": normalize_type, "nthread": 1}
    theirs = xgboost.train(params, xgboost.DMatrix(x, y), 5).inplace_predict(x)
    np.testing.assert_allclose(gb.train(params, gb.DMatrix(x, y), 5).predict(x), theirs, atol=1e-5)


def test_trees_are_dropped_at_the_stated_rates():
    forest = gb.train(DART | {"max_depth": 1}, gb.DMatrix(X, Y), 20).model.forest

    def draws(**params):
        return np.array(
            [dropped_trees(parse_params(params | {"seed": s}), forest) for s in range(800)]
        )

    assert draws(rate_drop=0.2).mean() == pytest.approx(0.2, abs=0.015)
    assert draws(rate_drop=1, skip_drop=0.7).mean() == pytest.approx(0.3, abs=0.05)
    assert (draws(one_drop=True).sum(axis=1) == 1).all()
    expected = 0.1 * forest.tree_weight / forest.tree_weight.mean()
    assert np.ptp(expected) > 0.15
    found = draws(rate_drop=0.1, sample_type="weighted").mean(axis=0)
    np.testing.assert_allclose(found, expected, atol=0.045)


@pytest.mark.parametrize("params", VARIANTS)
@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
def test_resumed_training_equals_uninterrupted(params, strategy):
    data, params = gb.DMatrix(*table(n_outputs=2)), DART | params | {"multi_strategy": strategy}
    saved = gb.train(params, data, 5).save_raw("json")
    assert (
        gb.train({}, data, 5, xgb_model=saved).save_raw() == gb.train(params, data, 10).save_raw()
    )


def test_every_way_of_driving_the_rounds_agrees():
    data = gb.DMatrix(X, Y)
    expected = gb.train(DART, data, 8).predict(X)
    by_hand = gb.Booster(DART, [data])
    for _ in range(8):
        by_hand.boost(data, *squared_error(by_hand.predict(data, True, training=True), data))
    for booster in (
        by_hand,
        gb.train(DART, data, 8, obj=squared_error),
        gb.train(DART, data, 8, evals=[(data, "train")], verbose_eval=False),
        gb.train(DART, gb.QuantileDMatrix(X, Y), 8),
    ):
        np.testing.assert_array_equal(booster.predict(X), expected)


def test_early_stopping_keeps_the_model_of_the_best_round():
    params, train = DART | {"eta": 1, "max_depth": 8}, gb.DMatrix(X, Y)
    test = gb.DMatrix(*table(seed=1))
    stopped = gb.train(params, train, 60, [(test, "test")], early_stopping_rounds=5, verbose_eval=0)
    rounds = stopped.best_iteration + 1
    assert len(stopped.evals_result["test"]["rmse"]) == rounds + 5
    np.testing.assert_array_equal(stopped.predict(X), gb.train(params, train, rounds).predict(X))
    assert float(stopped.eval(test).split(":")[1]) == stopped.best_score
    scores = gb.cv(params, train, 60, nfold=2, early_stopping_rounds=3)["test-rmse-mean"]
    assert scores.argmin() == len(scores) - 1 < 59


@pytest.mark.parametrize("params", VARIANTS)
def test_xgboost_predicts_the_same(params):
    pytest.importorskip("xgboost")
    booster = gb.train(DART | params, gb.DMatrix(X, Y), 10)
    np.testing.assert_allclose(
        booster.to_xgboost().inplace_predict(X), booster.predict(X), atol=1e-6
    )
