"""What only the exact method does: midpoints, pruning, XGBoost's trees, and its refusals."""

import json

import numpy as np
import pytest

from gpuboost.errors import XGBoostError
from gpuboost.formulas.thresholds import needs_float64, to_float32
from gpuboost.growing.trainer import Trainer
from gpuboost.params import parse_params
from tests.core.cases import plain_case
from tests.core.fitting import fit, make_dataset, predict, trees_of

EXACT = {"tree_method": "exact"}
on_each_device = pytest.mark.parametrize("device", ["reference", "cpu"])


def assert_same_tree(ours, theirs, node=0, twin=0):
    """Returns the number of splits. XGBoost's arrays keep the nodes that it has pruned."""
    left, twin_left = ours["left"][node], theirs["left_children"][twin]
    condition = np.float32(theirs["split_conditions"][twin])
    assert ours["cover"][node] == pytest.approx(theirs["sum_hessian"][twin], rel=1e-4)
    assert (left < 0) == (twin_left < 0)
    if left < 0:
        assert ours["value"][node] == pytest.approx(condition, rel=1e-4, abs=1e-6)
        return 0
    assert ours["feature"][node] == theirs["split_indices"][twin]
    assert ours["gain"][node] == pytest.approx(theirs["loss_changes"][twin], rel=1e-3)
    assert to_float32(ours["threshold"])[node] == condition
    assert ours["default_left"][node] == theirs["default_left"][twin]
    return 1 + sum(assert_same_tree(ours, theirs, left + k, twin_left + k) for k in (0, 1))


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"lambda": 5, "alpha": 2, "eta": 0.7},
        {"gamma": 25},
        {"objective": "binary:logistic"},
        {"objective": "multi:softprob", "num_class": 3},
        {"monotone_constraints": (0, 1, -1)},
        {"interaction_constraints": "[[0, 1], [2, 3]]"},
    ],
    ids=str,
)
def test_trees_are_xgboosts(params):
    """Uneven weights and large nodes keep gains from tying."""
    xgboost = pytest.importorskip("xgboost")
    case = plain_case(3000, 4, **EXACT, **params, max_depth=4, min_child_weight=30, base_score=0.5)
    values, label = case.values, case.fields["label"]
    weight = np.random.default_rng(0).uniform(0.5, 2, len(label))
    model = fit(case.params, make_dataset(values, label, weight=weight), 4).model
    booster = xgboost.train(case.params, xgboost.DMatrix(values, label, weight=weight), 4)

    theirs = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    pairs = zip(trees_of(model), theirs, strict=True)
    assert sum(assert_same_tree(*pair) for pair in pairs) > 20


@on_each_device
def test_a_threshold_lies_midway_between_the_nodes_own_values(device):
    values = np.array([[0, 1], [0, 9], [1, 2], [1, 4], [1, 3.9]])
    data = make_dataset(values, np.array([0.0, 1, 10, 11, 11]), weight=np.array([1.0, 1, 1, 1, 0]))
    tree = trees_of(fit(EXACT | {"device": device, "lambda": 0}, data, 1).model)[0]
    assert to_float32(tree["threshold"][:3]).tolist() == [0.5, 5, 3]
    assert not needs_float64(tree["threshold"][:3]).any()


@on_each_device
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("low", [-np.inf, -1, -0.0, 0, 1e-45, 1, 3.4028233e38])
def test_adjacent_float32_values_are_parted(device, dtype, low):
    values = np.array([[low], [np.nextafter(np.float32(low), np.float32(np.inf))]], np.float32)
    params = EXACT | {"device": device, "lambda": 0, "eta": 1}
    model = fit(params, make_dataset(values.astype(dtype), np.array([0.0, 1])), 1).model
    assert predict(model, values.astype(dtype))[:, 0].tolist() == [0, 1]


@on_each_device
def test_unseen_missing_values_go_left(device):
    data = make_dataset(np.arange(10.0)[:, None], np.arange(10.0))
    model = fit(EXACT | {"device": device}, data, 3).model
    assert predict(model, np.array([[np.nan]])) == predict(model, np.array([[0.0]]))


@on_each_device
@pytest.mark.parametrize(("gamma", "n_nodes"), [(0, 7), (5, 7), (50, 1)])
def test_a_weak_split_survives_above_a_strong_one(device, gamma, n_nodes):
    values = np.repeat([[0.0, 0], [0, 1], [1, 0], [1, 1]], 20, axis=0)
    data = make_dataset(values, np.repeat([0, 1, 1, 0.1], 20))
    nodes = fit(EXACT | {"device": device, "gamma": gamma}, data, 1).model.forest.nodes
    assert len(nodes) == n_nodes
    assert nodes["gain"][0] < 5


@pytest.mark.parametrize(
    ("params", "message"),
    [({"device": "cuda"}, "CPU only.*device='cuda'"), ({"max_leaves": 8}, "max_leaves")],
)
def test_parameters_that_it_cannot_follow_are_refused(params, message):
    with pytest.raises(XGBoostError, match=f"exact.*{message}"):
        fit(EXACT | params, plain_case(50, 2).datasets()[0], 1)


def test_max_bin_gets_a_warning():
    with pytest.warns(UserWarning, match="max_bin has no effect"):
        fit(EXACT | {"max_bin": 16}, plain_case(50, 2).datasets()[0], 1)


def test_a_categorical_column_is_refused():
    with pytest.raises(XGBoostError, match="Column 1 is categorical"):
        fit(EXACT, plain_case(50, 2, n_categories={1: 3}).datasets()[0], 1)


@pytest.mark.parametrize("quantised", [0, 1])
def test_a_quantised_matrix_is_refused(quantised):
    datasets = plain_case(50, 2).datasets()
    datasets[quantised].features.quantise(256, None, None)
    with pytest.raises(XGBoostError, match=r"exact.*QuantileDMatrix"):
        fit(EXACT, datasets[0], 1, datasets[1:])


def test_auto_takes_the_cpu_even_for_a_large_job_on_a_device(cupy):
    case = plain_case(50, 2)
    trainer = Trainer(parse_params(EXACT), case.datasets(cupy.asarray)[0], planned_rounds=10**12)
    assert trainer.backend.name == "cpu"
    expected = fit(EXACT, case.datasets()[0], 1).model.forest.nodes
    np.testing.assert_array_equal(trainer.run(1).forest.nodes, expected)
