"""Pruning Optuna's trials."""

import optuna
import pytest
from sklearn.base import clone

import gpuboost as xgb
from gpuboost.integrations import PruningCallback
from tests.api.tables import classification, matrices, regression


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_poor_trial_is_pruned_and_a_good_one_reports_its_curve(device):
    dtrain, dvalid = matrices()
    curves = []

    def objective(trial):
        params = {"eta": trial.suggest_float("eta", 0, 1), "max_depth": 2, "device": device}
        evals, curve = [(dvalid, "valid"), (dtrain, "train")], {}
        curves.append(curve)
        callbacks = [PruningCallback(trial, interval=2)]
        xgb.train(params, dtrain, 8, evals, evals_result=curve, callbacks=callbacks)
        return curve["valid"]["rmse"][-1]

    study = optuna.create_study(pruner=optuna.pruners.MedianPruner(1, 1))
    study.enqueue_trial({"eta": 0.3})
    study.enqueue_trial({"eta": 0.001})
    study.optimize(objective, 2)
    good, poor = study.trials
    assert good.intermediate_values == dict(enumerate(curves[0]["valid"]["rmse"][1::2]))
    assert poor.state == optuna.trial.TrialState.PRUNED
    assert len(curves[1]["valid"]["rmse"]) == 4
    assert objective(study.best_trial) == good.value


def test_cv_reports_the_mean_and_a_clone_reports_to_the_same_study():
    study = optuna.create_study()
    table = xgb.cv({}, matrices()[0], 3, callbacks=[PruningCallback(study.ask())])
    assert list(study.trials[0].intermediate_values.values()) == list(table["test-rmse-mean"])
    callbacks = [PruningCallback(study.ask())]
    clone(xgb.XGBRegressor(n_estimators=3, validation_fraction=0.2, callbacks=callbacks)).fit(
        *regression()
    )
    assert len(study.trials[1].intermediate_values) == 3


def test_a_study_that_would_prune_the_best_is_refused():
    callbacks = [PruningCallback(optuna.create_study().ask())]
    model = xgb.XGBClassifier(eval_metric="auc", validation_fraction=0.2, callbacks=callbacks)
    with pytest.raises(xgb.XGBoostError, match="auc is better when higher"):
        model.fit(*classification())
