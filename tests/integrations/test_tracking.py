"""MLflow on a local store, and Weights & Biases offline."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import gpuboost as xgb
from gpuboost.integrations import MLflowCallback, WandbCallback
from tests.api.tables import classification, matrices, regression


class Breaks(xgb.callback.TrainingCallback):
    def after_iteration(self, model, epoch, evals_log):
        if epoch == 2:
            raise RuntimeError("broken")


def fitted_classifier(tracker):
    X, codes = classification(3)
    frame = pd.DataFrame(X).add_prefix("x").assign(shade=np.array(["dark", "pale"])[codes % 2])
    model = xgb.XGBClassifier(
        max_depth=2, validation_fraction=0.3, early_stopping_rounds=2, callbacks=[tracker]
    )
    model.set_params(eval_metric=["merror", "mlogloss"], learning_rate=0.9)
    model.fit(frame, np.array(["low", "middle", "top"])[codes])
    assert model.best_iteration < 90
    return pickle.loads(pickle.dumps(model)), frame


def test_mlflow_gets_everything_and_serves_the_model(mlflow):
    tracker = MLflowCallback(run_name="first")
    model, frame = fitted_classifier(tracker)
    run = mlflow.get_run(tracker.run_id)
    assert (run.info.status, run.info.run_name) == ("FINISHED", "first")
    assert run.data.params.items() >= {"max_depth": "2", "eta": "0.9", "subsample": "1.0"}.items()
    assert run.data.metrics["rounds"] == model.best_iteration + 1
    curve = mlflow.MlflowClient().get_metric_history(tracker.run_id, "validation_0-mlogloss")
    expected = list(enumerate(model.evals_result()["validation_0"]["mlogloss"]))
    assert sorted((point.step, point.value) for point in curve) == expected
    gains = mlflow.artifacts.load_dict(f"{run.info.artifact_uri}/total_gain.json")
    assert gains == model.get_booster().get_score(importance_type="total_gain")

    served = mlflow.pyfunc.load_model(tracker.model_uri)
    np.testing.assert_array_equal(served.predict(frame), model.predict(frame))
    probabilities = served.get_raw_model().predict_proba(frame)
    np.testing.assert_array_equal(probabilities, model.predict_proba(frame))


def test_mlflow_joins_an_active_run_and_leaves_it_open(mlflow):
    X, y = classification()
    tracker, data = MLflowCallback(), xgb.DMatrix(X, y)
    params = {"objective": "binary:logistic", "eval_metric": "error@0.3"}
    with mlflow.start_run() as run:
        booster = xgb.train(params, data, 3, [(data, "train")], callbacks=[tracker])
        assert mlflow.active_run().info.run_id == tracker.run_id == run.info.run_id
    assert "train-error_at_0.3" in mlflow.get_run(tracker.run_id).data.metrics
    served = mlflow.pyfunc.load_model(tracker.model_uri)
    np.testing.assert_array_equal(served.predict(X), booster.predict(X))


def test_mlflow_keeps_the_curve_of_a_failed_run_and_the_means_of_cv(mlflow):
    tracker, (dtrain, dvalid) = MLflowCallback(), matrices()
    with pytest.raises(RuntimeError, match="broken"):
        xgb.train({}, dtrain, 9, [(dvalid, "valid")], callbacks=[tracker, Breaks()])
    assert mlflow.get_run(tracker.run_id).info.status == "FAILED"
    assert len(mlflow.MlflowClient().get_metric_history(tracker.run_id, "valid-rmse")) == 3
    table = xgb.cv({}, dtrain, 3, callbacks=[tracker])
    assert mlflow.get_run(tracker.run_id).data.metrics["test-rmse"] == table.iloc[-1, 2]
    assert tracker.model_uri is None


def records_of_the_run(folder):
    """The offline log is LevelDB's format: a header, then pieces of records in 32 KB blocks."""
    from wandb.proto.wandb_internal_pb2 import Record

    [path] = folder.glob("wandb/offline-run-*/*.wandb")
    log, at, pieces = path.read_bytes(), 7, b""
    while at + 7 <= len(log):
        size, kind = int.from_bytes(log[at + 4 : at + 6], "little"), log[at + 6]
        pieces += log[at + 7 : at + 7 + size]
        at += 7 + size
        at += -at % 2**15 if -at % 2**15 < 7 else 0
        if kind in (1, 4):  # a whole record, or its last piece
            yield Record.FromString(pieces)
            pieces = b""


def values(items):
    return {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}


def test_wandb_gets_everything(wandb, tmp_path):
    model, frame = fitted_classifier(WandbCallback(project="tests"))
    wandb.teardown()
    records = list(records_of_the_run(tmp_path))
    config = values(item for record in records for item in record.config.update)
    assert (config["max_depth"], config["eta"]) == (2, 0.9)
    history = [values(record.history.item) for record in records if record.HasField("history")]
    curve = [(row["round"], row["validation_0-mlogloss"]) for row in history if "round" in row]
    assert curve == list(enumerate(model.evals_result()["validation_0"]["mlogloss"]))
    summary = values(item for record in records for item in record.summary.update)
    assert summary["best_iteration"] == model.best_iteration
    [table] = tmp_path.glob("wandb/offline-run-*/files/media/table/importances*")
    gains = model.get_booster().get_score(importance_type="total_gain")
    assert dict(json.loads(table.read_text())["data"]) == gains
    [artifact] = (record.artifact for record in records if record.artifact.type == "model")
    loaded = xgb.XGBClassifier()
    loaded.load_model(artifact.manifest.contents[0].local_path)
    np.testing.assert_array_equal(loaded.predict(frame), model.predict(frame))
    assert any(record.HasField("exit") for record in records)


def test_wandb_joins_an_active_run_and_leaves_it_open(wandb):
    with wandb.init() as run:
        run.log({"mine": 1})
        xgb.XGBRegressor(n_estimators=3, callbacks=[WandbCallback(False)]).fit(*regression())
        assert wandb.run is run
        assert run.summary["rounds"] == 3


def test_no_tool_is_imported_until_it_is_used():
    script = """if True:
        import sys
        import gpuboost, gpuboost.cli
        sys.modules["wandb"] = None
        try:
            gpuboost.integrations.WandbCallback()
        except ImportError as error:
            print(error, {"mlflow", "optuna"} & set(sys.modules))
    """
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed == "This needs wandb: pip install 'gpuboost[wandb]'. set()\n"
