"""Ranking through the public interface."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import ndcg_score
from sklearn.model_selection import GroupKFold, cross_val_score

import gpuboost as xgb
from tests.objectives.problems import problem, train

OPTIONS = {"n_estimators": 3, "max_depth": 3, "device": "reference"}


@pytest.fixture
def table():
    _, values, fields = problem("rank:ndcg", 300)
    return values.astype(np.float32), fields["label"], fields["qid"]


def test_unsorted_ids_sizes_and_a_column_give_one_model(table):
    values, label, qid = table
    order = np.argsort(qid, kind="stable")
    by_id = xgb.XGBRanker(**OPTIONS).fit(values, label, qid=[f"query {q:02}" for q in qid])
    by_size = xgb.XGBRanker(**OPTIONS).fit(values[order], label[order], group=np.bincount(qid))
    frame = pd.DataFrame(values, columns=list("abc")).assign(qid=qid)
    by_column = xgb.XGBRanker(**OPTIONS).fit(frame, label)
    np.testing.assert_array_equal(by_id.predict(values), by_size.predict(values))
    np.testing.assert_array_equal(by_id.predict(values), by_column.predict(frame))
    scores = cross_val_score(by_column, frame, label, groups=qid, cv=GroupKFold(2))
    assert (scores > 0.85).all()


@pytest.mark.parametrize("objective", ["rank:ndcg", "rank:pairwise"])
def test_trees_are_xgboosts(objective, table):
    xgboost = pytest.importorskip("xgboost")
    order = np.argsort(table[2], kind="stable")
    values, label, qid = (column[order] for column in table)
    options = {"objective": objective, "max_bin": 512, "max_depth": 2, "n_estimators": 2}
    options |= {"lambdarank_num_pair_per_sample": 5, "base_score": 0.0}
    weight = np.linspace(1, 2, qid.max() + 1)
    ours = xgb.XGBRanker(device="reference", **options).fit(
        values, label, qid=qid, sample_weight=weight
    )
    theirs = xgboost.XGBRanker(**options).fit(values, label, qid=qid, sample_weight=weight)
    np.testing.assert_allclose(ours.predict(values), theirs.predict(values), atol=1e-5)


def test_a_function_scores_each_query(table):
    values, label, qid = table
    model = xgb.XGBRanker(eval_metric=ndcg_score, **OPTIONS)
    model.fit(values, label, qid=qid, eval_set=[(values, label)], eval_qid=[qid])
    found = model.predict(values)
    queries = [qid == q for q in np.unique(qid)]
    expected = [ndcg_score([label[q]], [found[q]]) if q.sum() > 1 else 1 for q in queries]
    assert model.evals_result()["validation_0"]["ndcg_score"][-1] == pytest.approx(
        np.mean(expected)
    )


def test_queries_are_required(table):
    values, label, qid = table
    with pytest.raises(xgb.XGBoostError, match="group or qid"):
        xgb.XGBRanker(**OPTIONS).fit(values, label)
    with pytest.raises(xgb.XGBoostError, match="eval_group or eval_qid"):
        xgb.XGBRanker(**OPTIONS).fit(values, label, qid=qid, eval_set=[(values, label)])


def test_cv_keeps_queries_whole(table):
    values, label, qid = table
    sizes = []

    def note(dtrain, dtest, params):
        sizes.extend(dtest.get_group())
        return dtrain, dtest, params

    params = {"objective": "rank:ndcg", "device": "reference"}
    scores = xgb.cv(params, xgb.DMatrix(values, label, qid=qid), 2, fpreproc=note)
    assert sorted(sizes) == sorted(np.bincount(qid))
    assert scores["test-ndcg@32-mean"].iloc[-1] > 0.85


def test_unbiased_ranking_discounts_a_feature_that_only_marks_the_position():
    rng = np.random.default_rng(0)
    position, merit = np.tile(np.arange(6), 150), rng.normal(size=900)
    clicks = (rng.random(900) < 1 / (1 + np.exp(-2 * merit))) & (rng.random(900) < 0.7**position)
    values, fields = np.column_stack([merit, position]), {"label": clicks * 1.0, "group": [6] * 150}
    params = {
        "objective": "rank:ndcg",
        "device": "reference",
        "max_depth": 2,
        "lambdarank_bias_norm": 0,
    }
    plain, unbiased = (
        np.corrcoef(
            train(params | {"lambdarank_unbiased": u}, values, fields, 8)[0].predict(values),
            position,
        )[0, 1]
        for u in (False, True)
    )
    assert plain < -0.3 and abs(unbiased) < abs(plain) - 0.05
