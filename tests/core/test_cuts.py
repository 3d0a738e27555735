"""Cuts part a column into bins of nearly equal weight."""

import numpy as np
import pytest

from gpuboost.model.files import to_bytes
from tests.core.fitting import fit, fit_gradients, make_dataset


def cuts_of(column, max_bin, weight=None):
    return make_dataset(column[:, None]).features.cuts(max_bin, weight).values


def rank_error(column, weight, cuts, n_bins):
    """The furthest that a cut lies from its place, as a share of the weight."""
    assert len(cuts) == n_bins - 1
    ranks = np.array([weight[column < cut].sum() for cut in cuts]) / weight.sum()
    return np.abs(ranks - np.arange(1, n_bins) / n_bins).max()


@pytest.mark.parametrize("order", [np.asarray, np.sort])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("n_rows", "limit"), [(5000, 0.002), (300_000, 0.008)])
def test_rank_error_is_small(n_rows, limit, weighted, order):
    column = order(np.random.default_rng(0).lognormal(0, 3, n_rows))
    weight = 1 + 20 * (column > 5.0) if weighted else np.ones(n_rows)
    cuts = cuts_of(column, 64, weight * 1.0 if weighted else None)
    assert rank_error(column, weight, cuts, 64) < limit


@pytest.mark.parametrize("n_rows", [5000, 100_000])
def test_approx_follows_each_rounds_hessians(n_rows):
    rng = np.random.default_rng(0)
    column = rng.normal(size=n_rows)
    hessians = [np.exp(column.clip(-2, 2)), np.exp(-column.clip(-2, 2))]
    # Every bin has a mean of its own, so an unlimited tree uses every cut.
    params = {"tree_method": "approx", "max_bin": 16, "max_depth": 0, "lambda": 0}
    gradients = [(column * hess, hess) for hess in hessians]
    forest = fit_gradients(params, make_dataset(column[:, None]), gradients).model.forest
    for number, hess in enumerate(hessians):
        nodes = forest.take_rounds([number]).nodes
        cuts = np.sort(nodes["threshold"][nodes["left"] >= 0])
        assert rank_error(column, hess, cuts, 16) < 0.008


def test_few_values_each_get_a_bin():
    column = np.random.default_rng(0).choice([-3.0, 1, 2, 5], 1000, p=[0.97, 0.01, 0.01, 0.01])
    np.testing.assert_array_equal(cuts_of(column, 4).astype(np.float32), [1, 2, 5])


def test_a_common_value_leaves_the_other_bins_to_the_rest():
    rng = np.random.default_rng(0)
    assert len(cuts_of(np.where(rng.random(20_000) < 0.9, 0, rng.random(20_000)), 64)) >= 50


@pytest.mark.parametrize("max_bin", [3, 16, 256])
def test_max_bin_includes_the_missing_bin(max_bin):
    values = np.random.default_rng(0).normal(size=(3000, 2))
    values[0, 1] = np.nan
    cuts = make_dataset(values).features.cuts(max_bin, None)
    assert cuts.n_bins.tolist() == [max_bin, max_bin]
    assert cuts.has_missing.tolist() == [False, True]


@pytest.mark.parametrize("method", ["hist", "approx", "exact"])
@pytest.mark.parametrize("objective", ["reg:squarederror", "binary:logistic"])
def test_a_weight_of_two_is_a_repeated_row_and_zero_is_no_row(method, objective):
    rng = np.random.default_rng(0)
    values, weight = rng.normal(size=(900, 3)), rng.integers(3, size=900)
    label = (values.sum(axis=1) + rng.normal(size=900) > 0) * 1.0
    params = {"tree_method": method, "objective": objective, "max_depth": 4}
    weighted = make_dataset(values, label, weight=weight * 1.0)
    repeated = make_dataset(values.repeat(weight, axis=0), label.repeat(weight))
    first, second = (fit(params, data, 5).model.forest.nodes for data in (weighted, repeated))
    for field in ("left", "feature", "threshold"):
        np.testing.assert_array_equal(first[field], second[field])
    np.testing.assert_allclose(first["value"], second["value"], atol=1e-6)


def test_the_order_of_a_small_tables_rows_does_not_matter():
    rng = np.random.default_rng(0)
    values, label, weight = rng.normal(size=(900, 3)), rng.normal(size=900), rng.random(900)
    first, second = (
        fit({"max_bin": 32}, make_dataset(values[rows], label[rows], weight=weight[rows]), 5).model
        for rows in (np.arange(900), rng.permutation(900))
    )
    assert to_bytes(first, "json") == to_bytes(second, "json")
