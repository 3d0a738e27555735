"""Each metric, against XGBoost's on the same model, or scikit-learn's, or its definition."""

import numpy as np
import pytest
from sklearn import metrics

import gpuboost as xgb
from gpuboost.metrics import METRICS
from tests.objectives.problems import LOSSES, NOISES, aft_loss, cox_loss, problem, train

AS_XGBOOST = {
    "reg:gamma": ["rmse", "rmsle", "mae", "mape", "mphe", "gamma-nloglik", "gamma-deviance"],
    "count:poisson": ["poisson-nloglik", "tweedie-nloglik@1.2"],
    "binary:logistic": ["logloss", "error", "error@0.3", "auc", "aucpr", "ams@0"],
    "multi:softprob": ["mlogloss", "merror", "auc", "aucpr"],
    "survival:aft": ["interval-regression-accuracy"],
    "rank:ndcg": ["ndcg-", "ndcg@3-"],
    "rank:map": ["map", "map@3-", "pre", "pre@2"],
}


def test_every_metric_is_checked():
    named = {name.rstrip("-").partition("@")[0] for names in AS_XGBOOST.values() for name in names}
    assert set(METRICS) - named == {"quantile", "expectile", "aft-nloglik", "cox-nloglik", "loss"}


def scored(objective, weighted=True, **changes):
    """Shallow trees give many rows the same prediction, so ties are tested too."""
    params, values, fields = problem(objective, 400, weighted)
    values = values.astype(np.float32)
    booster, log = train(params | {"max_depth": 2} | changes, values, fields)
    return booster, values, fields, {name: scores[-1] for name, scores in log.items()}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("objective", AS_XGBOOST)
def test_metrics_match_xgboosts(objective, weighted):
    xgboost = pytest.importorskip("xgboost")
    names = AS_XGBOOST[objective]
    booster, values, fields, found = scored(objective, weighted, eval_metric=names)
    if "qid" in fields:
        order = np.argsort(fields["qid"], kind="stable")
        values, fields = values[order], fields | {n: fields[n][order] for n in ("label", "qid")}
    theirs = booster.to_xgboost()
    theirs.set_param([("eval_metric", name) for name in names])
    line = theirs.eval(xgboost.DMatrix(values, **fields))
    expected = [float(entry.rpartition(":")[2]) for entry in line.split("\t")[-len(names) :]]
    assert found == pytest.approx(dict(zip(names, expected, strict=True)), rel=2e-5)


def test_ams_of_a_share():
    booster, values, fields, found = scored("binary:logistic", eval_metric="ams@0.25")
    top = np.argsort(-booster.predict(values), kind="stable")[:100]
    signal = fields["weight"][top] @ fields["label"][top]
    background = fields["weight"][top].sum() - signal + 10
    expected = np.sqrt(2 * ((signal + background) * np.log1p(signal / background) - signal))
    assert found["ams@0.25"] == pytest.approx(expected)


@pytest.mark.parametrize(("name", "factor"), [("quantile", 1), ("expectile", 2)])
def test_levels_count_alike(name, factor):
    objective = f"reg:{name}error"
    booster, values, fields, found = scored(objective)
    losses = LOSSES[objective](booster.predict(values), fields["label"][:, None]).mean(1)
    assert found[name] == pytest.approx(factor * np.average(losses, weights=fields["weight"]))


@pytest.mark.parametrize("noise", NOISES)
def test_aft_uses_its_distribution_and_scale(noise):
    booster, values, fields, found = scored("survival:aft", aft_loss_distribution=noise)
    losses = aft_loss(booster.predict(values, output_margin=True)[:, None], fields, noise)
    assert found["aft-nloglik"] == pytest.approx(np.average(losses[:, 0], weights=fields["weight"]))


def test_cox():
    booster, values, fields, found = scored("survival:cox")
    label, weight = fields["label"], fields["weight"]
    total = cox_loss(booster.predict(values, output_margin=True).astype(float), label, weight)
    assert found["cox-nloglik"] == pytest.approx(total / weight[label > 0].sum())


def test_auc_of_queries_is_the_weighted_mean_of_those_with_both_labels():
    booster, values, fields, found = scored("rank:map", eval_metric="auc")
    label, predictions = fields["label"], booster.predict(values)
    queries = [(fields["qid"] == q, weight) for q, weight in enumerate(fields["weight"])]
    areas, weights = np.transpose(
        [
            (metrics.roc_auc_score(label[q], predictions[q]), w)
            for q, w in queries
            if np.ptp(label[q])
        ]
    )
    assert found["auc"] == pytest.approx(np.average(areas, weights=weights))


def test_aucpr_of_queries_is_that_of_each_alone():
    params, values, fields = problem("binary:logistic", 200, weighted=False)
    params |= {"eval_metric": "aucpr", "max_depth": 2}
    qid, label = np.arange(200) % 2, fields["label"]
    booster, log = train(params, values, fields | {"qid": qid})
    lines = [booster.eval(xgb.DMatrix(values[qid == q], label[qid == q])) for q in (0, 1)]
    alone = [float(line.rpartition(":")[2]) for line in lines]
    assert log["aucpr"][-1] == pytest.approx(np.mean(alone))


def test_a_query_with_nothing_relevant_scores_one_or_with_a_minus_zero():
    _, _, fields, found = scored("rank:ndcg", eval_metric=["ndcg@3", "ndcg@3-"])
    is_empty = np.bincount(fields["qid"], fields["label"]) == 0
    share = np.average(is_empty, weights=fields["weight"])
    assert found["ndcg@3"] - found["ndcg@3-"] == pytest.approx(share) and share > 0
