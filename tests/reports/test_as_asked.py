"""The model does what was asked, at every entry point."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import mean_absolute_error, r2_score

import gpuboost as xgb
from gpuboost import backends
from gpuboost.errors import DeviceError, XGBoostError
from tests.reports.tasks import TASKS, fit, table, task

X, Y = table()
ENTRY_POINTS = {
    "train": lambda params: xgb.train(params, xgb.DMatrix(X, Y), 1),
    "pairs": lambda params: xgb.train(list(params.items()), xgb.DMatrix(X, Y), 1),
    "cv": lambda params: xgb.cv(params, xgb.DMatrix(X, Y), 1),
    "update": lambda params: xgb.Booster(params).update(xgb.DMatrix(X, Y)),
    "regressor": lambda params: xgb.XGBRegressor(**params).fit(X, Y),
    "classifier": lambda params: xgb.XGBClassifier().set_params(**params).fit(X, Y > 0),
    "forest": lambda params: xgb.XGBRFRegressor(**params).fit(X, Y),
    "ranker": lambda params: xgb.XGBRanker(**params).fit(X, Y > 0, group=[len(Y)]),
}


@pytest.mark.parametrize("entry", ENTRY_POINTS)
@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"eta": 0.01, "learning_rate": 0.9}, "eta.*learning_rate|learning_rate.*eta"),
        ({"lambda": 2, "reg_lambda": 3}, "lambda.*lambda"),
        ({"max_dept": 1}, "max_dept.*max_depth"),
        ({"eval_metric": "rmze"}, "rmze"),
        ({"monotone_constraints": {"age": 1}}, "monotone_constraints.*'age'"),
    ],
)
def test_a_parameter_that_cannot_be_followed_is_named(entry, params, message):
    with pytest.raises(XGBoostError, match=message):
        ENTRY_POINTS[entry](params | {"device": "reference"})


@pytest.mark.parametrize("entry", ENTRY_POINTS)
@pytest.mark.parametrize("params", [{"device": "cuda"}, {"tree_method": "gpu_hist"}])
def test_cuda_without_a_gpu_names_the_cause_and_the_remedy(entry, params, monkeypatch):
    status = backends.CudaStatus([], "No driver.", "Install one.")
    monkeypatch.setattr(backends, "_probe_cuda", lambda: (status, 0))
    with pytest.raises(DeviceError, match=r"No driver\. Install one\. device='cpu'"):
        ENTRY_POINTS[entry](params)


@pytest.mark.parametrize("objective", TASKS)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_monotone_constraint_holds_against_the_data_in_every_way_of_growing(objective, sign):
    params, X, fields = task(objective, seed=16)
    X[:, 0] = np.sin(3 * X[:, 0]) + X[:, 0] / 4
    params |= {"monotone_constraints": (sign, 0, 0, 0), "max_depth": 3, "eta": 1}
    grid = X[:20, None].repeat(15, axis=1)
    grid[:, :, 0] = np.linspace(-2, 2, 15)
    booster = fit(params, X, fields, 5)
    found = booster.predict(grid.reshape(-1, 4), output_margin="multi" in objective)
    assert (sign * np.diff(found.reshape(20, 15, -1), axis=1) >= 0).all()


def test_quantiles_never_cross_in_a_slice_a_lone_row_or_a_loaded_model():
    params = {"objective": "reg:quantileerror", "quantile_alpha": [0.45, 0.5, 0.55], "eta": 1}
    booster = fit(params | {"device": "reference"}, X, {"label": Y}, 6)
    others = table(17)[0] * 2
    loaded = xgb.Booster({"device": "reference"}, model_file=booster.save_raw())
    for found in (
        booster[2:4].predict(others),
        booster.predict(others, iteration_range=(0, 3)),
        np.concatenate([booster.predict(row[None]) for row in others[:20]]),
        loaded.predict(others),
    ):
        assert (np.diff(found, axis=1) >= 0).all()


def map_err(y, predictions):
    return mean_absolute_error(y, predictions)


@pytest.mark.parametrize(("metric", "best"), [(r2_score, np.argmax), (map_err, np.argmin)])
def test_early_stopping_watches_the_held_out_rows_in_the_right_direction(metric, best):
    model = xgb.XGBRegressor(eval_metric=metric, early_stopping_rounds=2, device="reference")
    model.fit(X, Y, eval_set=[table(18), (X.copy(), Y.copy())], verbose=False)
    assert 0 < model.best_iteration == best(model.evals_result()["validation_0"][metric.__name__])


@pytest.mark.parametrize("objective", ["reg:gamma", "rank:ndcg", "survival:aft"])
@pytest.mark.parametrize("contain", [np.asarray, sparse.csr_matrix])
def test_a_copy_of_the_training_data_is_not_watched_though_it_is_last(objective, contain):
    def matrix(seed):
        params, X, fields = task(objective if objective in TASKS else "reg:gamma", seed)
        if objective == "survival:aft":
            fields = dict.fromkeys(("label_lower_bound", "label_upper_bound"), fields["label"])
        return params | {"objective": objective}, xgb.DMatrix(contain(X), **fields)

    (params, train), evals = matrix(25), [(matrix(26)[1], "held"), (matrix(25)[1], "train")]
    booster = xgb.train(params, train, 2, evals, early_stopping_rounds=1, verbose_eval=False)
    (scores,) = booster.evals_result["held"].values()
    assert booster.best_score == scores[booster.best_iteration]
