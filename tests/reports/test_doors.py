"""The same row gets the same answer, through every door."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gpuboost as xgb
from gpuboost.backends.arrays import to_host
from gpuboost.errors import XGBoostError
from tests.reports.tasks import N_ROWS, TASKS, fit, table, task

CONTAINERS = {
    "float64": lambda X: X.astype(np.float64),
    "big-endian, by column": lambda X: np.asfortranarray(X.astype(">f4")),
    "backwards": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "masked": lambda X: np.ma.array(np.nan_to_num(X), mask=np.isnan(X)),
    "list": lambda X: X.tolist(),
    "frame": lambda X: pd.DataFrame(X).astype("Float32"),
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_array,
}
# Each gives one row of numbers for each row of the data.
DOORS = {
    "DMatrix": lambda model, X: model.get_booster().predict(xgb.DMatrix(X)),
    "in place": lambda model, X: model.get_booster().inplace_predict(X),
    "by position": lambda model, X: model.get_booster().predict(X, validate_features=False),
    "estimator": lambda model, X: model.predict(X),
    "SHAP": lambda model, X: model.get_booster().predict(X, pred_contribs=True).sum(axis=-1),
}


def regressor(device="reference", **arguments):
    return xgb.XGBRegressor(**{"n_estimators": 3, "max_depth": 2, "device": device, **arguments})


@pytest.mark.parametrize(
    ("objective", "device"),
    [(name, "reference") for name in TASKS] + [("reg:squarederror", "cpu")],
)
def test_every_container_trains_and_predicts_alike(objective, device):
    params, X, fields = task(objective, seed=6, device=device)
    booster = fit(params, X, fields)
    expected = booster.predict(X)
    for name, contain in CONTAINERS.items():
        assert fit(params, contain(X), fields).predict(X).tobytes() == expected.tobytes(), name
        for data in (contain(X), xgb.DMatrix(contain(X))):
            assert_array_equal(booster.predict(data), expected, name, strict=True)
    assert_array_equal([booster.predict(row[None])[0] for row in X[:9]], expected[:9])


@pytest.mark.parametrize("objective", TASKS)
def test_training_sees_what_prediction_gives(objective):
    params, X, fields = task(objective, seed=7)
    held_out, seen, log = xgb.DMatrix(table(8)[0], **fields), [], {}
    booster = fit(
        params,
        X,
        fields,
        evals=[(held_out, "held")],
        evals_result=log,
        verbose_eval=False,
        custom_metric=lambda predictions, _: seen.append(predictions) or ("nothing", 0),
    )
    assert_array_equal(seen[-1], booster.predict(held_out))
    logged = next(iter(log["held"].values()))[-1]
    assert float(booster.eval(held_out).rpartition(":")[2]) == logged
    contributions = booster.predict(held_out, pred_contribs=True)
    assert_allclose(contributions.sum(axis=-1), booster.predict(held_out, True), atol=1e-5)


def test_a_device_array_is_one_more_container(cupy):
    X, y = table(9)
    model = regressor("cuda").fit(cupy.asarray(X), y)
    expected = regressor().fit(sparse.csr_matrix(X), y).predict(X)
    for name in DOORS.keys() - {"SHAP"}:
        assert_array_equal(to_host(DOORS[name](model, cupy.asarray(X))), expected, name)


def test_after_early_stopping_every_door_gives_the_best_round():
    (X, y), held_out = table(10), table(11)
    model = regressor(n_estimators=60, learning_rate=1, early_stopping_rounds=3)
    model.fit(X, y, eval_set=[held_out], verbose=False)
    assert len(model.evals_result()["validation_0"]["rmse"]) == model.best_iteration + 4
    best = regressor(n_estimators=model.best_iteration + 1, learning_rate=1).fit(X, y).predict(X)
    for name, door in DOORS.items():
        assert_allclose(door(model, X), best, atol=1e-5 * (name == "SHAP"), err_msg=name)


@pytest.mark.parametrize("door", sorted(DOORS.keys() - {"by position"}))
def test_columns_are_matched_by_name_and_categories_by_value(door):
    X, y = table(12)
    codes = np.arange(N_ROWS) % 3 * 10 + 10
    frame = pd.DataFrame(X, columns=[*"abcd"]).assign(kind=pd.Categorical(codes))
    frame.loc[::4, "kind"] = np.nan
    model = regressor().fit(frame, y + 3 * (frame.kind == 20) - 3 * frame.kind.isna())
    expected = DOORS[door](model, frame)
    unseen = frame.kind.cat.add_categories(5).fillna(5).cat.reorder_categories([30, 5, 10, 20])
    for same in (frame.iloc[:, ::-1], frame.astype(float).to_numpy(), frame.assign(kind=unseen)):
        assert_array_equal(DOORS[door](model, same), expected)


MORE_DOORS = DOORS | {
    "one row": lambda model, X: model.get_booster().predict(X[:1]),
    "leaves": lambda model, X: model.apply(X),
    "bins": lambda model, X: model.get_booster().predict(xgb.QuantileDMatrix(X)),
    "eval": lambda model, X: model.get_booster().eval(xgb.DMatrix(X, np.zeros(N_ROWS))),
    "update": lambda model, X: model.get_booster().update(xgb.DMatrix(X, np.zeros(N_ROWS))),
    "continuing": lambda model, X: regressor().fit(X, np.zeros(N_ROWS), xgb_model=model),
}


@pytest.mark.parametrize("door", MORE_DOORS)
@pytest.mark.parametrize("width", [2, 4])
@pytest.mark.parametrize("contain", [np.asarray, sparse.csr_matrix])
def test_another_number_of_columns_is_refused(door, width, contain):
    X, y = table()
    with pytest.raises(XGBoostError, match="features"):
        MORE_DOORS[door](regressor().fit(X[:, :3], y), contain(X[:, :width]))


@pytest.mark.parametrize("door", sorted(MORE_DOORS.keys() - {"leaves"}))
def test_a_forgotten_base_margin_is_asked_for(door):
    X, y = table()
    model = regressor("cpu").fit(X, y + 10, base_margin=np.full(N_ROWS, 10))
    with pytest.raises(XGBoostError, match=r"base_margin.*zeros"):
        MORE_DOORS[door](model, X)


@pytest.mark.parametrize("device", ["reference", "cpu", "cuda"])
@pytest.mark.parametrize("contain", [np.asarray, sparse.csr_matrix])
def test_every_present_value_stays_on_the_present_side(device, contain):
    X, y = np.tile([1, 2, np.nan], 20)[:, None], np.tile([1, 1, 0], 20)
    model = regressor(device, n_estimators=1, learning_rate=1, reg_lambda=0).fit(contain(X), y)
    others = np.array([100, -100, 0, np.inf, -np.inf, np.nan])[:, None]
    assert_allclose(model.predict(contain(others)), [1, 1, 1, 1, 1, 0], atol=1e-6)


class Halves(xgb.DataIter):
    def __init__(self, X, fields, folder):
        super().__init__(folder)
        self.X, self.fields = X, fields

    def reset(self):
        self.waiting = [slice(40, None), slice(40)]

    def next(self, input_data):
        if not self.waiting:
            return False
        rows = self.waiting.pop()
        input_data(data=self.X[rows], **{name: of[rows] for name, of in self.fields.items()})
        return True


@pytest.mark.parametrize("kind", ["DMatrix", "QuantileDMatrix", "ExtMemQuantileDMatrix"])
@pytest.mark.parametrize("contain", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("objective", ["rank:ndcg", "reg:gamma", "reg:quantileerror"])
def test_batches_are_one_more_container_and_can_be_pickled(kind, contain, objective, tmp_path):
    params, X, fields = task(objective, seed=27)
    X = np.nan_to_num(X, nan=-999) + np.array([1.7e9, 0, 0, 0])
    expected = fit(params, X, fields | {"missing": -999})
    data = getattr(xgb, kind)(Halves(contain(X), fields, tmp_path), missing=-999)
    for same in (data, pickle.loads(pickle.dumps(data))):
        assert xgb.train(params, same, 3).save_raw() == expected.save_raw()
        assert_array_equal(expected.predict(same), expected.predict(X))
