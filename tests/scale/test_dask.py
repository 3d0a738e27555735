"""Any number of workers, and any partitions, give the model of one machine."""

import time

import numpy as np
import pytest

import gpuboost as xgb
from gpuboost import dask as dxgb
from gpuboost.dask import post
from tests.conftest import EMULATED
from tests.scale.clusters import SHARES, addresses, placed
from tests.scale.tables import PARAMS, fit, outcome, table


def spread(client, X, fields, n_workers=3, kind=dxgb.DaskDMatrix, shares=SHARES):
    workers = addresses(client)[:n_workers]
    # One frame keeps a partition's columns together, whatever Dask thinks of empty chunks.
    frame = placed(client, X.assign(**fields), workers, shares)
    data = kind(client, frame[list(X)], **{name: frame[name] for name in fields})
    holders = {holder for own in client.who_has(data.parts).values() for holder in own}
    assert len(holders) >= min(n_workers, len(shares))
    return data


def fit_on(client, params, dtrain, dtest, rounds=4, **options):
    evals = [(dtrain, "train"), (dtest, "test")]
    result = dxgb.train(client, params, dtrain, rounds, evals=evals, verbose_eval=False, **options)
    assert result["history"] == result["booster"].evals_result
    return outcome(result["booster"])


def whole(*tables):
    return [xgb.DMatrix(X, **fields) for X, fields in tables]


@pytest.mark.parametrize(
    ("device", "n_rows", "n_workers", "kind"),
    [
        ("cpu", 100_000, 1, dxgb.DaskQuantileDMatrix),
        ("cpu", 100_000, 2, dxgb.DaskDMatrix),
        ("cpu", 100_000, 3, dxgb.DaskQuantileDMatrix),
        ("reference", 500, 2, dxgb.DaskDMatrix),
        ("cuda", 500, 1, dxgb.DaskDMatrix),
        ("cuda", 500, 2, dxgb.DaskQuantileDMatrix),
        ("cuda", 500, 3, dxgb.DaskDMatrix),
    ],
)
def test_workers_give_one_machines_model(client, device, n_rows, n_workers, kind):
    """The evaluation set is one partition, so most workers have none of it."""
    train, test, params = table(n_rows), table(300, seed=1), PARAMS | {"device": device}
    sets = spread(client, *train, n_workers, kind), spread(client, *test, 3, kind, shares=())
    stopping = {"rounds": 30, "early_stopping_rounds": 1}
    expected = fit(params, *whole(train, test), **stopping)  # first, so that one process compiles
    assert fit_on(client, params, *sets, **stopping) == expected
    assert len(expected[1]["test"]["rmse"]) < 30


def _offer_nccl(is_offered):
    from cupy.cuda import nccl

    nccl.available = is_offered


@pytest.mark.skipif(not EMULATED, reason="takes NCCL away from the emulator")
def test_cards_sum_by_nccl_or_else_by_dask(client, capsys):
    train, sent = table(500), {}
    params = PARAMS | {"sampling_method": "gradient_based", "max_depth": 3}
    dtrain, expected = spread(client, *train, 2), fit(params, *whole(train), rounds=1)
    for is_offered in (False, True):
        client.run(_offer_nccl, is_offered)
        result = dxgb.train(client, params | {"device": "cuda", "verbosity": 3}, dtrain, 1)
        assert outcome(result["booster"]) == expected
        sent[is_offered] = int(capsys.readouterr().out.split()[4].replace(",", ""))
    assert sent[True] < 200 < 4 * 5 * 32 * 8 < sent[False]


def _classes(fields):
    """The last rows alone have the class 2."""
    label = (fields["label"] > 1).astype(float)
    label[-20:] = 2
    return fields | {"label": label}


def _queries(fields):
    qid = np.random.default_rng(0).integers(0, 25, len(fields["label"]))
    qid[:60] = 30 + np.arange(60) // 7
    return {"label": (fields["label"] > 1).astype(float), "qid": qid, "weight": qid % 3 + 0.1}


def _bounds(fields):
    lower = np.exp(fields["label"] / 3)
    return {"label_lower_bound": lower, "label_upper_bound": np.where(lower > 2, np.inf, lower)}


def _amounts(fields):
    label = np.floor(np.abs(fields["label"]))
    label[-1] = 0.5
    return {"label": label, "base_margin": fields["weight"] / 9}


def _binary(fields):
    return fields | {"label": (fields["label"] > 1).astype(float)}


RANKING = ["ndcg@5", "map", "pre@3", "auc", "aucpr"]
CASES = {
    "classes": ({"objective": "multi:softprob", "num_class": 3, "eval_metric": "auc"}, _classes),
    "vector leaves": (
        {"objective": "multi:softprob", "num_class": 3, "multi_strategy": "multi_output_tree"},
        _classes,
    ),
    "curves": ({"objective": "binary:logistic", "eval_metric": ["aucpr", "error", "auc"]}, _binary),
    "ranking": ({"objective": "rank:ndcg", "eval_metric": RANKING}, _queries),
    "drawn pairs": ({"objective": "rank:map", "lambdarank_pair_method": "mean"}, _queries),
    "quantiles": ({"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.8]}, dict),
    "survival": ({"objective": "survival:aft"}, _bounds),
    "counts": ({"objective": "count:poisson"}, _amounts),
    "by gradient": ({"sampling_method": "gradient_based", "num_parallel_tree": 2}, dict),
    "leaf by leaf": ({"grow_policy": "lossguide", "max_leaves": 9, "max_depth": 0}, dict),
    "unbounded": ({"max_depth": 0, "min_child_weight": 5}, dict),
    "approx": ({"objective": "binary:logistic", "tree_method": "approx"}, _binary),
    "dart": ({"rate_drop": 0.5}, dict),
}


@pytest.mark.parametrize("case", CASES)
def test_every_kind_of_training(client, case):
    params, relabel = PARAMS | {"eta": 0.3} | CASES[case][0], CASES[case][1]
    train, test = ((X, relabel(fields)) for X, fields in (table(900), table(300, seed=1)))
    sets = spread(client, *train), spread(client, *test, 2, shares=(0.5,))
    assert fit(params, *whole(train, test)) == fit_on(client, params, *sets)


def test_user_functions_schedules_and_earlier_models(client):
    def objective(margin, data):
        return (margin - data.get_label()) * data.get_weight(), data.get_weight()

    def median_error(predictions, data):
        return "median", np.median(np.abs(predictions - data.get_label()))

    train, test = table(600), table(200, seed=1)
    sets, local = (spread(client, *train), spread(client, *test)), whole(train, test)
    start = xgb.train(PARAMS, local[1], 4)
    refresh = {"process_type": "update", "updater": "refresh"}
    schedule = xgb.callback.LearningRateScheduler([0.5, 0.1, 0.3, 0.2])
    for params, options in [
        (PARAMS, {"obj": objective, "custom_metric": median_error}),
        (PARAMS, {"xgb_model": start, "callbacks": [schedule]}),
        (refresh, {"xgb_model": start}),
    ]:
        assert fit(params, *local, **options) == fit_on(client, params, *sets, **options)


def test_predictions_keep_the_rows_order(client):
    X, fields = table(400)
    X.index += 1000
    booster, workers = xgb.train(PARAMS, xgb.DMatrix(X, **fields), 3), addresses(client)
    frame, data = placed(client, X, workers), spread(client, X, _queries(fields))
    series = dxgb.predict(client, {"booster": booster}, frame).compute()
    assert series.index.equals(X.index)
    np.testing.assert_array_equal(series, booster.predict(X))
    for options in ({"pred_leaf": True}, {"pred_interactions": True}):
        found = dxgb.predict(client, booster, data, **options).compute()
        np.testing.assert_array_equal(found, booster.predict(X, **options), strict=True)

    values, margin = X[["normal", "holes"]].to_numpy(), fields["weight"]
    booster = xgb.train({}, xgb.DMatrix(values, fields["label"], base_margin=margin), 2)
    arrays = [placed(client, each, workers) for each in (values, margin)]
    found = dxgb.inplace_predict(client, booster, arrays[0], base_margin=arrays[1]).compute()
    np.testing.assert_array_equal(found, booster.inplace_predict(values, base_margin=margin))


@pytest.mark.parametrize("name", ["Regressor", "Classifier", "Ranker"])
def test_estimators_save_the_local_ones_file(client, name, tmp_path):
    X, fields = table(600)
    arguments, given = {"n_estimators": 3, "subsample": 0.8}, {"y": fields["label"]}
    if name == "Classifier":
        given["y"] = np.array(["no", "yes", "rare"])[_classes(fields)["label"].astype(int)]
        arguments["class_weight"], given["sample_weight"] = "balanced", fields["weight"]
    if name == "Ranker":
        given = {"y": _queries(fields)["label"], "qid": _queries(fields)["qid"]}
    frame = placed(client, X.assign(**given), addresses(client))
    local = getattr(xgb, f"XGB{name}")(**arguments).fit(X, **given)
    remote = getattr(dxgb, f"DaskXGB{name}")(**arguments)
    remote.client = client
    remote.fit(frame[list(X)], **{field: frame[field] for field in given})
    for model, path in (local, "local.json"), (remote, "remote.json"):
        model.save_model(tmp_path / path)
    assert (tmp_path / "local.json").read_text() == (tmp_path / "remote.json").read_text()
    for method in ["predict", "apply"] + ["predict_proba"] * (name == "Classifier"):
        found = getattr(remote, method)(frame[list(X)]).compute()
        np.testing.assert_array_equal(found, getattr(local, method)(X))


def test_what_cannot_be_spread_is_refused(client):
    X, fields = table(100)
    data = spread(client, X, fields)
    for params in (
        {"tree_method": "exact"},
        {"objective": "survival:cox"},
        {"objective": "rank:map"},
    ):
        with pytest.raises(xgb.XGBoostError, match="needs all rows in one place"):
            dxgb.train(client, params, data)
    frame = placed(client, X, addresses(client))
    with pytest.raises(xgb.XGBoostError, match="label must be a Dask array"):
        dxgb.DaskDMatrix(client, frame, fields["label"])
    with pytest.raises(xgb.XGBoostError, match="partitioned alike"):
        dxgb.DaskDMatrix(client, frame, frame["count"].repartition(npartitions=2))
    with pytest.raises(xgb.XGBoostError, match="dtrain has no rows"):
        dxgb.train(client, {}, dxgb.DaskDMatrix(client, frame[frame["count"] < 0]))


def test_one_workers_bad_label_ends_training_on_all(client):
    X, fields = table(200)
    data = spread(client, X, _classes(fields))
    with pytest.raises(xgb.XGBoostError, match="is 2, but binary:logistic needs") as raised:
        dxgb.train(client, {"objective": "binary:logistic"}, data)
    assert "On the worker tcp://127.0.0.1" in raised.value.__notes__[0]
    deadline = time.monotonic() + 20
    while any(client.run(_open_inboxes).values()):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def _open_inboxes():
    return len(post._inboxes)
