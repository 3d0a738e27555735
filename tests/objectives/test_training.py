"""What holds for every objective: one model everywhere, any unit, constraints, clear errors."""

import numpy as np
import pytest

import gpuboost as xgb
from gpuboost.objectives import OBJECTIVES
from tests.objectives.problems import LEVELS, problem, train

# The plain objectives are compared far more widely in tests/core. Between them these cases
# reach every kernel, and each field that a kernel offers a formula.
PARITY = {
    "reg:quantileerror": {},
    "reg:expectileerror": {},
    "reg:tweedie": {"eval_metric": ["poisson-nloglik"]},
    "survival:aft": {},
    "survival:cox": {},
    "rank:ndcg": {"eval_metric": ["ndcg@5", "auc"], "lambdarank_unbiased": True},
    "rank:map": {
        "eval_metric": ["map", "pre@3", "aucpr", "ams@0"],
        "lambdarank_pair_method": "mean",
        "lambdarank_num_pair_per_sample": 2,
    },
}


def assert_same_everywhere(params, values, fields, device):
    expected, scores = train(params | {"device": "reference"}, values, fields)
    found, found_scores = train(params | {"device": device}, values, fields)
    assert found.save_raw() == expected.save_raw()
    assert found_scores == scores
    assert found.predict(values).tobytes() == expected.predict(values).tobytes()


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("objective", PARITY)
def test_every_device_gives_the_same_model_and_scores(objective, device):
    params, values, fields = problem(objective, 700)
    assert_same_everywhere(params | PARITY[objective] | {"max_depth": 3}, values, fields, device)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_query_larger_than_a_sorting_tile(device):
    params, values, fields = problem("rank:map", 4500, weighted=False)
    fields["qid"] = (np.arange(4500) % 50 == 0) * 1
    params |= {"max_depth": 3, "lambdarank_num_pair_per_sample": 3}
    assert_same_everywhere(params, values, fields, device)


@pytest.mark.parametrize("objective", ["reg:quantileerror", "rank:map"])
def test_a_round_is_one_graph(objective, emulator):
    params, values, fields = problem(objective)
    xgb.train(params | {"device": "cuda", "max_depth": 3}, xgb.DMatrix(values, **fields), 4)
    assert emulator.counters.graph_launches == 4


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_learns_within_monotone_constraints_and_resumes(objective):
    params, values, fields = problem(objective, 300)
    params |= {"monotone_constraints": (1, -1, 0), "max_depth": 3}
    booster, log = train(params, values, fields, 6)
    (name, scores), *_ = log.items()
    assert scores[-1] >= scores[0] if name.startswith(("ndcg", "map")) else scores[-1] < scores[0]

    grid = np.repeat(values[:20, None], 30, axis=1)
    for feature, sign in enumerate((1, -1)):
        moved = grid.copy()
        moved[..., feature] = np.linspace(-3, 3, 30)
        found = booster.predict(moved.reshape(-1, 3), output_margin="num_class" in params)
        assert (sign * np.diff(found.reshape(20, 30, -1), axis=1) >= 0).all()

    half = xgb.Booster({"device": "reference"}, model_file=booster[:3].save_raw())
    resumed = xgb.train({"device": "reference"}, xgb.DMatrix(values, **fields), 3, xgb_model=half)
    assert resumed.save_raw() == booster.save_raw()


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_features_of_different_groups_never_share_a_tree(objective):
    params, values, fields = problem(objective, 200)
    values[:, 1] += values[:, 0]
    params |= {"interaction_constraints": [[0], [1, 2]], "max_depth": 3, "colsample_bynode": 0.7}
    splits = train(params, values, fields)[0].trees_to_dataframe().query("Feature != 'Leaf'")
    used = splits.groupby("Tree")["Feature"].agg(set)
    assert len(used) and all(each == {"f0"} or "f0" not in each for each in used)


def explained(objective, scale, offset=0.0):
    params, values, fields = problem(objective, weighted=False)
    params["max_depth"] = 2
    for name in fields:
        fields[name] = fields[name] * scale + offset
    found = train(params, values, fields, 20)[0].predict(values).astype(np.float64)
    found = (found - offset) / scale
    if found.ndim == 2:
        assert (np.diff(found, axis=1) >= 0).all()
        label = (fields["label"][:, None] - offset) / scale
        np.testing.assert_allclose((label < found).mean(0), LEVELS, atol=0.15)
        found = found[:, 1]
    if objective in ADDITIVE:
        return 1 - np.mean((found - values[:, 0]) ** 2)
    return 1 - np.mean((np.log(np.maximum(found, 0.01)) - values[:, 0]) ** 2)


ADDITIVE = ["reg:pseudohubererror", "reg:absoluteerror", "reg:quantileerror", "reg:expectileerror"]
SCALED = ["reg:squaredlogerror", "reg:gamma", "reg:tweedie", "count:poisson", "survival:aft"]


@pytest.mark.parametrize("scale", [1e-5, 1e9])
@pytest.mark.parametrize("objective", ADDITIVE + SCALED)
def test_learns_in_any_unit(objective, scale):
    assert explained(objective, scale) > (0.9 if objective in ADDITIVE else 0.7)


@pytest.mark.parametrize(("scale", "offset"), [(20, 500), (1, 1e9)])
@pytest.mark.parametrize("objective", ADDITIVE)
def test_learns_far_from_zero(objective, scale, offset):
    assert explained(objective, scale, offset) > 0.9


@pytest.mark.parametrize(("levels", "rounds"), [(LEVELS, 30), ([0.01, 0.99], 100)])
def test_quantiles_are_learnt_in_few_rounds(levels, rounds):
    rng = np.random.default_rng(0)
    values = rng.integers(4, size=(1000, 1))
    label = 3.0 ** values[:, 0] * (4 + rng.normal(size=1000))
    params = {"objective": "reg:quantileerror", "quantile_alpha": levels, "device": "reference"}
    found = train(params, values, {"label": label}, rounds)[1]["quantile"][-1]
    best = np.array([np.quantile(label[values[:, 0] == k], levels) for k in range(4)])
    excess = label[:, None] - best[values[:, 0]]
    assert found < 1.05 * np.maximum(excess * levels, excess * levels - excess).mean()


def test_quantiles_never_cross():
    params, values, fields = problem("reg:quantileerror", 200)
    booster, _ = train(params | {"quantile_alpha": [0.45, 0.5, 0.55]}, values, fields, 5)
    margins = booster.predict(values, output_margin=True)
    assert (np.diff(margins, axis=1) < 0).any()
    np.testing.assert_array_equal(booster.predict(values), np.sort(margins, axis=1))


@pytest.mark.parametrize("objective", ["reg:absoluteerror", "count:poisson", "binary:logistic"])
def test_several_targets_train_as_they_would_alone(objective):
    params, values, fields = problem(objective, 200)
    labels = np.column_stack([fields["label"], fields["label"][::-1]])
    together = train(params, values, fields | {"label": labels})[0].predict(values)
    for found, label in zip(together.T, labels.T, strict=True):
        alone = train(params, values, fields | {"label": label})[0].predict(values)
        np.testing.assert_array_equal(found, alone)


@pytest.mark.parametrize("objective", sorted(set(OBJECTIVES) - {"reg:expectileerror"}))
def test_xgboost_predicts_the_same_from_our_model(objective):
    xgboost = pytest.importorskip("xgboost")
    params, values, fields = problem(objective, 200)
    values = values.astype(np.float32)
    booster, _ = train(params, values, fields, 2)
    theirs = booster.to_xgboost().predict(xgboost.DMatrix(values))
    theirs = np.sort(theirs, axis=1) if objective == "reg:quantileerror" else theirs
    np.testing.assert_allclose(booster.predict(values), theirs, rtol=1e-5, atol=1e-6)


def test_scale_pos_weight_only_warns_where_it_has_no_meaning():
    params, values, fields = problem("multi:softprob", 100)
    with pytest.warns(UserWarning, match="scale_pos_weight has no effect"):
        found, _ = train(params | {"scale_pos_weight": 5}, values, fields, 1)
    np.testing.assert_array_equal(
        found.predict(values), train(params, values, fields, 1)[0].predict(values)
    )


@pytest.mark.parametrize(
    ("objective", "changes", "fields", "message"),
    [
        ("reg:gamma", {}, {"label": np.arange(50.0)}, "row 0 is 0.*above 0"),
        ("count:poisson", {}, {"label": 3 - np.arange(50.0)}, "row 4 is -1.*0 or more"),
        ("reg:squaredlogerror", {}, {"label": -np.ones(50, np.float32)}, "above -1"),
        ("reg:quantileerror", {"quantile_alpha": None}, {}, "needs quantile_alpha"),
        ("reg:quantileerror", {"quantile_alpha": [0.9, 0.1]}, {}, "must ascend"),
        ("reg:quantileerror", {}, {"label": np.ones((50, 2))}, "one target"),
        ("survival:aft", {}, {"label_upper_bound": None}, "label_upper_bound"),
        ("survival:aft", {}, {"label_lower_bound": -np.ones(50)}, "Row 0 has the bounds -1"),
        ("survival:cox", {}, {"label": -np.ones(50)}, "needs an event"),
        ("rank:map", {}, {"label": np.arange(50.0)}, "0 or 1"),
        ("rank:ndcg", {}, {"label": np.arange(50.0)}, "row 32 is 32.*ndcg_exp_gain"),
        ("rank:ndcg", {}, {"weight": np.arange(50.0) + 1}, "one weight for each query"),
        ("reg:gamma", {"eval_metric": "rmsee"}, {}, "Did you mean 'rmse'"),
        ("rank:ndcg", {"eval_metric": "ndcg@0"}, {}, "a rank from 1"),
    ],
)
def test_errors_name_the_cause(objective, changes, fields, message):
    params, values, usual = problem(objective, 50)
    with pytest.raises(xgb.XGBoostError, match=message):
        xgb.train(params | changes, xgb.DMatrix(values, **usual | fields), 1)
