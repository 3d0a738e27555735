"""Trees with vector leaves, against brute force and XGBoost."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest

import gpuboost as gb
from gpuboost.errors import XGBoostError
from tests.trees.tables import table

VECTOR = {"multi_strategy": "multi_output_tree", "device": "cpu"}


def score(grad, rows, reg_lambda=1.0):
    return (grad[rows].sum(axis=0) ** 2).sum() / (rows.sum() + reg_lambda)


def first_tree(booster):
    return json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"][0]


@pytest.mark.parametrize("seed", range(5))
def test_the_root_takes_the_best_sum_of_gains(seed):
    x, y = table(80, 3, seed)
    params = VECTOR | {"max_depth": 1, "base_score": 0, "eta": 1, "min_child_weight": 10}
    booster = gb.train(params, gb.DMatrix(x, y), 1)

    lefts = [
        np.where(np.isnan(column), missing_left, column < threshold)
        for column in x.T
        for threshold, missing_left in product(column, (False, True))
    ]
    allowed = [left for left in lefts if 10 <= left.sum() <= 70]
    best = max(allowed, key=lambda left: score(y, left) + score(y, ~left))
    gain = score(y, best) + score(y, ~best) - score(y, best | ~best)
    leaves = [y[rows].sum(axis=0) / (rows.sum() + 1) for rows in (best, ~best)]
    np.testing.assert_allclose(booster.predict(x), np.where(best[:, None], *leaves), atol=1e-6)
    assert first_tree(booster)["loss_changes"][0] == pytest.approx(gain, rel=1e-5)
    assert first_tree(booster)["sum_hessian"][0] == 3 * 80


@pytest.mark.parametrize("n_categories", [3, 12])
def test_categories_split_where_the_outputs_gain_most(n_categories):
    rng = np.random.default_rng(0)
    codes = rng.integers(n_categories, size=500)
    y = np.column_stack([0.1 * (codes == 0), codes % 3 == 1, -2.0 * (codes % 3 == 1)])
    frame = pd.DataFrame({"kind": pd.Categorical(codes)})
    booster = gb.train(VECTOR | {"max_depth": 1}, gb.DMatrix(frame, y), 1)
    assert first_tree(booster)["categories"] == list(range(1, n_categories, 3))


@pytest.mark.parametrize("params", [{}, {"grow_policy": "lossguide", "max_leaves": 9}])
def test_equal_outputs_give_the_plain_tree(params):
    x, y = table()
    params = params | {"subsample": 0.7, "colsample_bynode": 0.7, "max_depth": 4}
    plain = gb.train(params, gb.DMatrix(x, y), 5).predict(x)
    vector = gb.train(params | VECTOR, gb.DMatrix(x, np.column_stack([y, y])), 5).predict(x)
    np.testing.assert_array_equal(vector, np.column_stack([plain, plain]))


def test_every_output_keeps_a_monotone_constraint():
    x, y = table(n_outputs=3)
    params = VECTOR | {"monotone_constraints": (0, 0, 0, 1, 0)}
    booster = gb.train(params, gb.DMatrix(x, y + np.sin(3 * x[:, 3:4]) + x[:, 3:4]), 10)
    sweep = [booster.predict(np.where(np.arange(5) == 3, v, x)) for v in np.linspace(-3, 3, 30)]
    steps = np.diff(sweep, axis=0)
    assert steps.min() >= 0 < steps.max()


def tasks():
    x, y = table(1500, 3)  # XGBoost abridges longer vectors in its dumps
    yield x, y, {"eval_metric": "rmse"}
    yield x, y > 0, {"objective": "binary:logistic"}
    yield x, y.argmax(axis=1), {"objective": "multi:softprob", "num_class": 3}


@pytest.mark.parametrize(("x", "y", "params"), list(tasks()), ids=["targets", "labels", "classes"])
def test_as_accurate_as_xgboost_which_runs_the_file(x, y, params):
    xgboost = pytest.importorskip("xgboost")
    params = params | VECTOR | {"max_depth": 4, "num_parallel_tree": 2, "nthread": 1}
    boosters, losses = [], []
    for library in gb, xgboost:
        boosters.append(library.train(params, library.DMatrix(x[:1000], y[:1000]), 25))
        losses.append(float(boosters[-1].eval(library.DMatrix(x[1000:], y[1000:])).split(":")[1]))
    assert losses[0] < 1.02 * losses[1]

    ours, matrix = boosters[0], xgboost.DMatrix(x)
    for raw_format in "json", "ubj":
        theirs = xgboost.Booster(model_file=ours.save_raw(raw_format))
        np.testing.assert_allclose(theirs.predict(matrix), ours.predict(x), atol=1e-5)
    np.testing.assert_array_equal(
        theirs.predict(matrix, pred_leaf=True), ours.predict(x, pred_leaf=True), strict=True
    )
    assert theirs.get_dump() == ours.get_dump()
    for kind in "weight", "gain", "cover":
        scores = ours.get_score(importance_type=kind)
        assert scores == pytest.approx(theirs.get_score(importance_type=kind), rel=1e-4)


def test_a_vector_tree_counts_as_one_everywhere():
    x, y = table(n_outputs=6)
    data = gb.DMatrix(x, y)
    booster = gb.train(VECTOR | {"max_depth": 3}, data, 4)
    assert len(booster.get_dump()) == 4
    assert booster.predict(x, pred_leaf=True).shape == (600, 4)
    assert booster.predict(x, pred_leaf=True, strict_shape=True).shape == (600, 4, 1, 1)
    frame = booster.trees_to_dataframe()
    assert sum(booster.get_fscore().values()) == (frame["Feature"] != "Leaf").sum()
    leaf = json.loads(booster.get_dump(dump_format="json")[0])
    while "children" in leaf:
        leaf = leaf["children"][0]
    row = frame.set_index("ID").loc[f"0-{leaf['nodeid']}"]
    np.testing.assert_allclose(row["Gain"], leaf["leaf"], rtol=1e-8)
    assert len(leaf["leaf"]) == 6
    assert 2 * len(booster.save_raw()) < len(gb.train({"max_depth": 3}, data, 4).save_raw())


def test_rounds_of_both_kinds_save_load_and_resume():
    x, y = table(n_outputs=3)
    data, params = gb.DMatrix(x, y), {"num_parallel_tree": 2, "subsample": 0.8, "max_depth": 3}
    mixed = gb.train(params | VECTOR, data, 2, xgb_model=gb.train(params, data, 1))
    assert len(mixed.get_dump()) == 6 + 2 + 2
    loaded = gb.Booster(model_file=mixed.save_raw())
    assert loaded.save_raw() == mixed.save_raw()
    np.testing.assert_array_equal(loaded.predict(x), mixed.predict(x))
    assert gb.train({}, data, 1, xgb_model=mixed[:2].save_raw()).save_raw() == mixed.save_raw()


def test_a_plot_shows_one_tree_with_a_line_for_each_output():
    pytest.importorskip("graphviz")
    booster = gb.train(VECTOR | {"max_depth": 1}, gb.DMatrix(*table(n_outputs=10)), 2)
    assert gb.to_graphviz(booster, tree_idx=1).source.count("and 3 more") == 2
    with pytest.raises(XGBoostError, match="no tree 2: the model has 2,"):
        gb.to_graphviz(booster, tree_idx=2)


def test_the_exact_method_is_refused():
    with pytest.raises(XGBoostError, match=r"multi_output_tree.*not 'exact'"):
        gb.train(VECTOR | {"tree_method": "exact"}, gb.DMatrix(*table(n_outputs=2)))


def test_an_older_xgboost_is_not_given_vector_leaves(monkeypatch):
    monkeypatch.setattr(pytest.importorskip("xgboost"), "__version__", "3.1.2")
    with pytest.raises(XGBoostError, match=r"XGBoost 3\.1\.2 cannot run"):
        gb.train(VECTOR, gb.DMatrix(*table(n_outputs=2)), 1).to_xgboost()
