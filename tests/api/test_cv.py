"""Cross-validation, beside XGBoost's and beside training each fold alone."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.model_selection import KFold

import gpuboost as xgb
from tests.api.tables import coarse, matrices, regression, rmse, squared_error


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"nfold": 4, "seed": 3, "metrics": ["auc", "logloss"]},
        {"shuffle": False},
        {"stratified": True, "seed": 1},
        {"folds": KFold(2)},
    ],
)
def test_the_table_is_xgboosts(options):
    X, y = coarse()
    params = {"objective": "binary:logistic", "max_depth": 2}
    ours, theirs = (lib.cv(params, lib.DMatrix(X, y > 0), 4, **options) for lib in (xgb, xgboost))
    pd.testing.assert_frame_equal(ours, theirs, atol=1e-5)


def test_each_fold_is_a_model_of_its_own():
    X, y = regression()
    folds, params = list(KFold(3).split(X)), {"subsample": 0.7, "max_bin": 16}
    scores = [
        rmse(y[test], xgb.train(params, xgb.DMatrix(X[train], y[train]), 5).predict(X[test]))
        for train, test in folds
    ]
    table = xgb.cv(params, xgb.DMatrix(X, y), 5, folds=iter(folds), as_pandas=False)
    assert table["test-rmse-mean"][-1] == pytest.approx(np.mean(scores), rel=1e-6)
    assert table["test-rmse-std"][-1] == pytest.approx(np.std(scores), rel=1e-4)


def test_early_stopping_ends_the_table_and_the_models_at_the_best_round(capsys):
    class Keep(xgb.callback.TrainingCallback):
        def after_training(self, model):
            self.rounds = [fold.bst.num_boosted_rounds() for fold in model.cvfolds]
            return model

    dtrain, keep = matrices()[0], Keep()
    whole = xgb.cv({}, dtrain, 30)
    stopped = xgb.cv({}, dtrain, 999, early_stopping_rounds=10, verbose_eval=50)
    pd.testing.assert_frame_equal(stopped, whole[: whole["test-rmse-mean"].idxmin() + 1])
    first = "[0]\ttrain-rmse:{:.5f}+{:.5f}\ttest-rmse:{:.5f}+{:.5f}".format(*whole.iloc[0])
    assert capsys.readouterr().out.splitlines()[0] == first
    xgb.cv({}, dtrain, 999, callbacks=[xgb.callback.EarlyStopping(rounds=10), keep])
    assert keep.rounds == [len(stopped)] * 3


def test_users_functions_apply_to_each_fold():
    def preprocess(dtrain, dtest, params):
        return dtrain, dtest, {**params, "learning_rate": 0.1}

    dtrain = matrices()[0]
    table = xgb.cv(
        {"base_score": 0},
        dtrain,
        4,
        obj=squared_error,
        custom_metric=lambda found, data: ("mine", rmse(data.get_label(), found)),
        fpreproc=preprocess,
    )
    expected = xgb.cv({"base_score": 0, "eta": 0.1}, dtrain, 4)
    np.testing.assert_allclose(table["train-mine-mean"], expected["train-rmse-mean"], rtol=1e-4)


@pytest.mark.parametrize("options", [{"nfold": 1}, {"nfold": 301}, {"folds": []}])
def test_impossible_folds_are_refused(options):
    with pytest.raises(xgb.XGBoostError, match="fold"):
        xgb.cv({}, matrices()[0], **options)
