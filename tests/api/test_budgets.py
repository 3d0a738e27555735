"""`validation_fraction` and `time_budget`."""

import itertools

import numpy as np
import pytest
from sklearn.base import clone

import gpuboost as xgb
from gpuboost.training import budget
from tests.api.tables import classification, matrices, regression, trees


def held_out_matrices(estimator, *args, **options):
    """What the fit scores, as a custom metric sees it."""
    seen = []

    def spy(predictions, matrix):
        seen.append(matrix)
        return "spy", 0.0

    clone(estimator).set_params(n_estimators=1).fit(*args, eval_metric=spy, **options)
    return seen


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_fraction_is_a_hand_made_split(device):
    X, y = regression()
    options = {"n_estimators": 60, "max_depth": 3, "early_stopping_rounds": 2, "random_state": 4}
    estimator = xgb.XGBRegressor(validation_fraction=0.25, device=device, **options)
    held = np.isin(y, held_out_matrices(estimator, X, y)[0].get_label())
    by_hand = xgb.XGBRegressor(device="reference", **options)
    by_hand.fit(X[~held], y[~held], eval_set=[(X[held], y[held])], verbose=False)
    assert held.sum() == 75
    assert trees(estimator.fit(X, y).get_booster()) == trees(by_hand.get_booster())
    assert estimator.evals_result() == by_hand.evals_result()


def test_a_fraction_alone_stops_early_and_quietly_and_follows_the_seed(capsys):
    X, y = regression()
    model = xgb.XGBRegressor(n_estimators=500, validation_fraction=0.2).fit(X, y)
    assert len(model.evals_result()["validation_0"]["rmse"]) == model.best_iteration + 31
    assert capsys.readouterr().out == ""
    other = clone(model).set_params(seed=1).fit(X, y, verbose=10)
    assert "[10]\tvalidation_0-rmse" in capsys.readouterr().out
    assert other.best_score != model.best_score == clone(model).fit(X, y).best_score


def test_the_fraction_is_watched_rather_than_an_eval_set():
    X, y = regression()
    alone = xgb.XGBRegressor(validation_fraction=0.2, early_stopping_rounds=3).fit(X, y)
    beside = clone(alone).fit(X, y, eval_set=[(X, y), regression(seed=1)], verbose=False)
    assert beside.evals_result()["validation_2"] == alone.evals_result()["validation_0"]
    assert beside.best_iteration == alone.best_iteration


def test_each_class_gives_its_share_and_keeps_its_weight():
    X, y = regression()[0], np.repeat(["common", "rare", "single"], [279, 20, 1])
    estimator = xgb.XGBClassifier(validation_fraction=0.2, class_weight={"rare": 7})
    [held] = held_out_matrices(estimator, X, y)
    assert np.bincount(held.get_label().astype(int)).tolist() == [55, 4]
    assert held.get_weight().sum() == 55 + 4 * 7


def test_queries_are_held_out_whole():
    X, y = classification(3)
    qid = np.random.default_rng(0).permutation(300) % 20
    [held] = held_out_matrices(xgb.XGBRanker(validation_fraction=0.25), X, y, qid=qid)
    assert held.get_group().tolist() == [15] * 5


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (xgb.XGBRegressor(validation_fraction=1), "below 1"),
        (xgb.XGBRegressor(validation_fraction="0.1"), "above 0"),
        (xgb.XGBRegressor(validation_fraction=0.001), "none of the 300 rows"),
        (xgb.XGBRegressor(time_budget=0), "positive number of seconds"),
        (xgb.XGBRegressor(time_budget=float("nan")), "positive number of seconds"),
        (xgb.XGBRFRegressor(time_budget=1), "one round"),
        (xgb.XGBRFRegressor(validation_fraction=0.1), "one round"),
    ],
)
def test_refusals(estimator, message):
    with pytest.raises(xgb.XGBoostError, match=message):
        estimator.fit(*regression())


@pytest.mark.filterwarnings("error")
def test_both_arguments_are_saved_and_kept_from_xgboost(tmp_path):
    X, y = regression()
    model = xgb.XGBRegressor(n_estimators=3, validation_fraction=0.2, time_budget=600).fit(X, y)
    model.save_model(tmp_path / "model.json")
    loaded = xgb.XGBRegressor()
    loaded.load_model(tmp_path / "model.json")
    assert (loaded.validation_fraction, loaded.time_budget) == (0.2, 600)
    assert not {"validation_fraction", "time_budget"} & model.to_xgboost().get_params().keys()


class EveryRound(xgb.callback.TrainingCallback):
    """Ends a batch, and so has the clock read, after each round."""


@pytest.fixture
def second_a_round(monkeypatch):
    monkeypatch.setattr(budget, "monotonic", itertools.count().__next__)
    return [EveryRound()]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_budget_gives_a_prefix_of_the_same_model(device):
    dtrain, params = matrices()[0], {"subsample": 0.8, "max_depth": 2}
    model = xgb.train(params | {"device": device}, dtrain, 10**9, time_budget=0.05)
    assert model.save_raw() == xgb.train(params, dtrain, model.num_boosted_rounds()).save_raw()


@pytest.mark.parametrize("params", [{}, {"booster": "dart", "rate_drop": 0.01}])
@pytest.mark.parametrize("patience", [None, 1000])
def test_a_budget_keeps_the_best_rounds_so_far(second_a_round, params, patience):
    dtrain, dvalid = matrices()
    model = xgb.train(
        params | {"eta": 0.8},
        dtrain,
        1000,
        [(dvalid, "valid")],
        early_stopping_rounds=patience,
        verbose_eval=False,
        callbacks=second_a_round,
        time_budget=25,
    )
    scores = model.evals_result["valid"]["rmse"]
    assert len(scores) == 25
    assert model.num_boosted_rounds() == np.argmin(scores) + 1 < 25
    assert float(model.eval(dvalid).rpartition(":")[2]) == pytest.approx(min(scores))


def test_a_budget_that_is_not_reached_changes_nothing():
    dtrain, dvalid = matrices()
    options = {"evals": [(dvalid, "valid")], "verbose_eval": False}
    limited = xgb.train({"eta": 0.8}, dtrain, 25, time_budget=3600, **options)
    assert limited.save_raw() == xgb.train({"eta": 0.8}, dtrain, 25, **options).save_raw()


def test_estimators_and_cv_take_a_budget(second_a_round):
    model = xgb.XGBRegressor(time_budget=7, callbacks=second_a_round).fit(*regression())
    assert model.get_booster().num_boosted_rounds() == 7
    assert (
        len(xgb.cv({"eta": 0.01}, matrices()[0], 99, callbacks=second_a_round, time_budget=5)) == 5
    )
