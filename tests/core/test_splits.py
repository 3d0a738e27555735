"""The reference grows the trees that a brute-force search with the textbook formula does."""

import numpy as np
import pytest

from tests.core.brute_force import BruteForce, nodes_by_rows
from tests.core.fitting import fit, fit_gradients, make_dataset, predict, trees_of

METHODS = ["hist", "approx", "exact"]
PENALTIES = [
    {},
    {"lambda": 0, "min_child_weight": 0},
    {"lambda": 7, "alpha": 0.8},
    {"min_child_weight": 9},
    {"gamma": 2.5},
    {"max_delta_step": 0.3, "alpha": 0.2},
]


def assert_equals_brute_force(rng, values, params, n_categories):
    effects = np.sin(np.nan_to_num(values, nan=rng.normal()) * 2.3).sum(axis=1)
    grad = (effects + rng.normal(size=len(values))).astype(np.float32).astype(np.float64)
    hess = rng.uniform(0.2, 2, len(values)).astype(np.float32).astype(np.float64)
    params = params | {"device": "reference", "max_depth": 4, "eta": 0.5}
    data = make_dataset(values, n_categories=n_categories)
    forest = fit_gradients(params, data, [(grad, hess)]).model.forest

    found = nodes_by_rows(forest, values)
    expected = BruteForce(values, grad, hess, params, n_categories).grow(np.arange(len(values)))
    assert len(forest.nodes) == len(expected) > 3
    assert found.keys() == expected.keys()
    for rows, node in expected.items():
        np.testing.assert_allclose(found[rows], node, rtol=1e-5, atol=1e-6)
    leaves = forest.nodes[forest.nodes["left"] < 0]
    np.testing.assert_array_equal(leaves["value"], leaves["weight"] / 2)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("missing", [0, 0.25])
@pytest.mark.parametrize("seed", range(len(PENALTIES)))
def test_numeric_splits(method, missing, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(90, 3))
    values[:, 1] = values[:, 1].round()
    values[rng.random(values.shape) < missing] = np.nan
    assert_equals_brute_force(rng, values, PENALTIES[seed] | {"tree_method": method}, {})


@pytest.mark.parametrize("missing", [0, 0.25])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "params",
    # Without penalties, the best of all subsets is a run of the categories sorted by weight.
    [{"lambda": 0, "min_child_weight": 0}, {"max_cat_to_onehot": 99, "alpha": 0.3}],
    ids=["partition", "one against the rest"],
)
def test_categorical_splits(params, seed, missing):
    rng = np.random.default_rng(seed)
    values = rng.integers([7, 3, 5], size=(200, 3)).astype(np.float32)
    values[rng.random(values.shape) < missing] = np.nan
    assert_equals_brute_force(rng, values, params, {0: 7, 1: 3})


@pytest.mark.parametrize("method", METHODS)
def test_equal_gains_go_to_the_lower_feature_and_threshold(method):
    values = np.tile(np.arange(4.0)[:, None], 2)
    data = make_dataset(values, np.array([1.0, 0, 0, 1]))
    root = trees_of(fit({"tree_method": method, "device": "reference"}, data, 1).model)[0][0]
    assert root["feature"] == 0
    assert 0 < root["threshold"] <= 1


@pytest.mark.parametrize("method", METHODS)
def test_every_present_value_stays_on_the_present_side(method):
    values = np.tile([[1.0], [2.0], [np.nan]], (9, 1))
    params = {"tree_method": method, "eta": 1, "lambda": 0}
    model = fit(params, make_dataset(values, np.isfinite(values) * 1.0), 1).model
    probes = np.array([[100], [-100], [np.inf], [-np.inf], [np.nan]])
    np.testing.assert_allclose(predict(model, probes)[:, 0], [1, 1, 1, 1, 0], atol=1e-6)


def test_a_categorical_column_splits_by_presence_alone():
    values = np.tile([0, 1, 2, 3, 4, 5, np.nan], 5)[:, None]
    data = make_dataset(values, np.isnan(values) * 1.0, n_categories={0: 6})
    model = fit({"eta": 1, "lambda": 0, "max_depth": 1, "max_cat_threshold": 2}, data, 1).model
    np.testing.assert_allclose(predict(model, values), data.label, atol=1e-6)
