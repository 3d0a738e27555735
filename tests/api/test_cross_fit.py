"""`cross_fit`, against scikit-learn's own loops over folds."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn import model_selection as selection
from sklearn.base import clone
from sklearn.linear_model import Ridge

import gpuboost as xgb
from tests.api.tables import classification, regression, trees

SMALL = {"n_estimators": 4, "max_depth": 3}
GROUPS = np.random.default_rng(0).permutation(300) % 15


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_classifier_gives_what_separate_fits_give(device, n_classes):
    X, codes = classification(n_classes)
    y = np.array(["low", "middle", "top"])[codes]
    estimator = xgb.XGBClassifier(class_weight="balanced", subsample=0.8, **SMALL)
    result = xgb.cross_fit(clone(estimator).set_params(device=device), X, y, cv=3)
    expected = selection.cross_val_predict(estimator, X, y, cv=3, method="predict_proba")
    np.testing.assert_array_equal(result.oof, expected, strict=True)
    losses = -selection.cross_val_score(estimator, X, y, cv=3, scoring="neg_log_loss")
    assert result.scores == pytest.approx(losses, rel=1e-5)
    assert result.metric.endswith("logloss")
    assert set(result.models[0].predict(X)) == set(y)
    mean = np.mean([model.predict_proba(X) for model in result.models], axis=0)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(result)).predict(X), mean, rtol=1e-6)


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, sparse.csr_matrix])
def test_groups_weights_and_margins_follow_their_rows(container):
    X, y = regression()
    weight, margin = np.random.default_rng(0).uniform(0.5, 2, (2, 300))
    estimator = xgb.XGBRegressor(**SMALL)
    result = xgb.cross_fit(
        estimator, container(X), y, 3, groups=GROUPS, sample_weight=weight, base_margin=margin
    )
    assert not estimator.__sklearn_is_fitted__()
    for fold, (ins, outs) in enumerate(selection.GroupKFold(3).split(X, y, GROUPS)):
        model = clone(estimator).fit(X[ins], y[ins], weight[ins], base_margin=margin[ins])
        expected = model.predict(X[outs], base_margin=margin[outs])
        np.testing.assert_array_equal(result.oof[outs], expected)
        rmse = metrics.root_mean_squared_error(y[outs], expected, sample_weight=weight[outs])
        assert result.scores[fold] == pytest.approx(rmse, rel=1e-5)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_no_folds_labels_reach_its_own_model(device):
    X, y = classification()
    X = pd.DataFrame(X).assign(town=pd.Categorical(np.arange(300) % 40)).rename(columns=str)
    estimator = xgb.XGBClassifier(
        class_weight="balanced", validation_fraction=0.2, early_stopping_rounds=1, **SMALL
    ).set_params(device=device, max_bin=16)
    changed = np.where(np.arange(300) < 150, np.arange(300) % 7 == 0, y)
    before, after = (xgb.cross_fit(estimator, X, each, selection.KFold(2)) for each in (y, changed))
    first, second = (
        [each.models[i].get_booster().save_raw() for each in (before, after)] for i in (0, 1)
    )
    assert first[0] == first[1]
    assert second[0] != second[1]


def test_rows_tested_twice_get_the_mean_and_rows_never_tested_nan():
    X, y = regression()
    rows = np.arange(300)
    splits = [(rows[:100], rows[100:250]), (rows[:200], rows[200:])]
    result = xgb.cross_fit(xgb.XGBRegressor(**SMALL), X, np.c_[y, -y], splits)
    assert np.isnan(result.oof[:100]).all()
    np.testing.assert_array_equal(result.oof[100:200], result.models[0].predict(X[100:200]))
    np.testing.assert_allclose(result.oof[200:250], result.predict(X[200:250]), atol=1e-6)


def test_a_class_that_a_fold_lacks_keeps_its_column():
    X, y = regression()[0], np.repeat([0, 1, 2], 100)
    result = xgb.cross_fit(xgb.XGBClassifier(**SMALL), X, y, selection.KFold(3))
    assert result.oof.sum(axis=1) == pytest.approx(np.ones(300), abs=1e-5)
    assert (result.oof.argmin(axis=1) == y).all()


def test_a_rankers_queries_stay_whole():
    X, y = classification(3)
    frame = pd.DataFrame(X).add_prefix("x")
    result = xgb.cross_fit(xgb.XGBRanker(**SMALL), frame, y, 3, groups=GROUPS)
    by_column = xgb.cross_fit(xgb.XGBRanker(**SMALL), frame.assign(qid=GROUPS), y, 3)
    np.testing.assert_array_equal(result.oof, by_column.oof)
    ins, outs = next(selection.GroupKFold(3).split(X, y, GROUPS))
    model = xgb.XGBRanker(**SMALL).fit(frame.iloc[ins], y[ins], qid=GROUPS[ins])
    assert trees(result.models[0].get_booster()) == trees(model.get_booster())
    assert result.scores[0] == model.score(frame.assign(qid=GROUPS).iloc[outs], y[outs])


def test_a_function_scores_the_folds():
    X, y = regression()
    estimator = xgb.XGBRegressor(eval_metric=metrics.r2_score, **SMALL)
    result = xgb.cross_fit(estimator, X, y, 3)
    assert result.metric == "r2_score"
    assert result.scores == pytest.approx(selection.cross_val_score(estimator, X, y, cv=3))


@pytest.mark.parametrize("run", ["cross_fit", "cv"])
def test_the_table_goes_to_the_card_once(emulator, run):
    X = np.random.default_rng(0).integers(4, size=(1500, 60)).astype(np.float64)
    params = {"device": "cuda", "max_depth": 1, "max_bin": 4}
    xgb.train(params, xgb.DMatrix(X[:9], X[:9, 0]), 1)  # the card is tried on first use
    with emulator.counting() as counts:
        if run == "cv":
            xgb.cv(params, xgb.DMatrix(X, X[:, 0]), 1, nfold=3)
        else:
            xgb.cross_fit(xgb.XGBRegressor(n_estimators=1, **params), X, X[:, 0], 3)
    assert X.nbytes < counts.bytes_to_device < 1.5 * X.nbytes


@pytest.mark.parametrize(
    ("estimator", "cv", "message"),
    [
        (Ridge(), 3, "not Ridge"),
        (xgb.XGBRegressor(), [([0, 1, 2], [2, 3])], "trains and tests on row 2"),
        (xgb.XGBRegressor(), [], "at least one fold"),
        (xgb.XGBRegressor(early_stopping_rounds=3), 3, "validation_fraction"),
    ],
)
def test_refusals(estimator, cv, message):
    with pytest.raises(xgb.XGBoostError, match=message):
        xgb.cross_fit(estimator, *regression(), cv)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_folds_that_stop_on_their_own_rows_equal_the_references(device):
    X, y = classification()
    estimator = xgb.XGBClassifier(
        class_weight="balanced", validation_fraction=0.2, early_stopping_rounds=1, **SMALL
    )

    def files(device):
        placed = clone(estimator).set_params(device=device)
        models = [*xgb.cross_fit(placed, X, y, cv=2).models, placed.fit(X, y)]
        return [model.get_booster().save_raw() for model in models]

    assert files(device) == files("reference")
