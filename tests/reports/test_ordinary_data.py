"""Ordinary data just works."""

import datetime as dt
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import gpuboost as xgb
from gpuboost.errors import XGBoostError
from tests.reports.tasks import N_ROWS, TASKS, fit, table, task

NAMES = ['a "b" [c] <d>', "line\nbreak\x00", "$x$ \\ & 'é'", ""]


@pytest.mark.parametrize("kind", [xgb.XGBClassifier, xgb.XGBRFClassifier])
@pytest.mark.parametrize("labels", [["no", "yes"], [1, 2], [-1, 1], [0, 2, 5]], ids=str)
def test_labels_are_returned_as_given(kind, labels):
    codes = np.arange(N_ROWS) % len(labels)
    X, y = codes[:, None], np.array(labels)[codes]
    model = kind(n_estimators=3, device="reference").fit(X, y, eval_set=[(X, y)], verbose=False)
    assert model.predict(X).tolist() == y.tolist()


@pytest.mark.parametrize(
    ("objective", "device"),
    [(name, "reference") for name in TASKS] + [("reg:squarederror", d) for d in ("cpu", "cuda")],
)
@pytest.mark.parametrize("contain", [np.asarray, sparse.csr_matrix])
def test_huge_and_infinite_values_are_only_the_most_extreme(objective, device, contain):
    params, X, fields = task(objective, seed=19, device=device)
    X, params["subsample"] = np.clip(X, -1, 1).astype(np.float64), 1
    booster = fit(params, X, fields, 2)
    expected = booster.predict(X), booster.predict(X, pred_contribs=True)
    for extreme in (1e300, np.inf):
        far = contain(np.where(abs(X) == 1, np.copysign(extreme, X), X))
        loaded = xgb.Booster({"device": device}, model_file=fit(params, far, fields, 2).save_raw())
        assert_array_equal(loaded.predict(far), expected[0])
        assert_array_equal(loaded.predict(far, pred_contribs=True), expected[1])


def test_any_name_works_everywhere(tmp_path):
    params, X, fields = task("reg:quantileerror", seed=20)
    params |= {"monotone_constraints": {NAMES[1]: -1}, "interaction_constraints": [NAMES]}
    frame = pd.DataFrame(X, columns=NAMES)
    xgb.DMatrix(frame, **fields).save_binary(tmp_path / "matrix")
    trained = xgb.train(params | {"max_depth": 5}, xgb.DMatrix(tmp_path / "matrix"), 3)
    booster = xgb.Booster({"device": "reference"}, model_file=trained.save_raw("json"))
    booster.load_config(trained.save_config())

    assert booster.params == trained.params
    assert booster.feature_names == list(booster.get_score()) == NAMES
    assert set(booster.trees_to_dataframe().Feature) == {*NAMES, "Leaf"}
    assert {json.loads(tree)["split"] for tree in booster.get_dump(dump_format="json")} <= {*NAMES}
    assert_array_equal(booster.predict(frame[NAMES[::-1]]), trained.predict(X))


@pytest.mark.parametrize(
    "door",
    [
        lambda: xgb.XGBRegressor().fit(pd.DataFrame(np.eye(2), columns=[*"aa"]), [0, 1]),
        lambda: xgb.DMatrix(pd.DataFrame(np.eye(2), columns=[1, "1"])),
        lambda: xgb.DMatrix(pa.table([[1], [2]], names=[*"aa"])),
        lambda: xgb.QuantileDMatrix(sparse.eye(2), feature_names=[*"aa"]),
    ],
)
def test_duplicate_names_are_refused(door):
    with pytest.raises(XGBoostError, match="Duplicate column names"):
        door()


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [
        ("a", "b", "string"),
        ("a", "b", object),
        (dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 1, 0, 0, 1), "datetime64[ns]"),
        (Decimal("0.1"), Decimal("0.2"), object),
        (2**52, 2**52 + 1, "Int64"),
        (False, True, "boolean"),
        (0.5, 1.5, pd.ArrowDtype(pa.float64())),
    ],
    ids=str,
)
def test_each_type_of_column_is_learnt_with_its_nulls(low, high, dtype):
    frame, y = pd.DataFrame({"x": pd.Series([low, high, None] * 4, dtype=dtype)}), [1, 2, 7] * 4
    model = xgb.XGBRegressor(n_estimators=1, learning_rate=1, reg_lambda=0, device="reference")
    model.fit(frame, y).load_model(model.get_booster().save_raw("json"))
    for same in (frame, pa.table(frame)):
        assert model.predict(same).round(5).tolist() == y


@pytest.mark.parametrize("objective", ["rank:ndcg", "rank:map", "rank:pairwise"])
@pytest.mark.parametrize("contain", [np.asarray, sparse.csr_matrix])
def test_query_ids_need_no_order(objective, contain):
    (X, signal), qid = table(21), np.random.default_rng(21).choice([*"zkbq"], N_ROWS)

    def fitted(rows):
        ranker = xgb.XGBRanker(objective=objective, n_estimators=2, max_depth=2, device="reference")
        return ranker.fit(contain(X[rows]), signal[rows] > 0, qid=qid[rows])

    found = fitted(slice(None)).predict(X)
    assert found.std() > 0
    assert_array_equal(found, fitted(np.argsort(qid, kind="stable")).predict(X))


def test_unix_seconds_in_a_libsvm_file_are_told_apart(tmp_path):
    step = np.arange(60) // 30
    (tmp_path / "rows").write_text("".join(f"{step[i]} 0:{17 * 10**8 + i}\n" for i in range(60)))
    data = xgb.DMatrix(f"{tmp_path}/rows?format=libsvm")
    booster = xgb.train({"eta": 1, "lambda": 0, "device": "reference"}, data, 1)
    assert_array_equal(booster.predict(data), step)
