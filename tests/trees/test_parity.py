"""Vector leaves, gradient-based sampling, dart and the updaters give the same bits everywhere.

GPUBOOST_TREE_CASES sets how many random cases each has.
"""

import os
from dataclasses import replace

import numpy as np
import pytest

from gpuboost.growing import rescoring
from gpuboost.model.files import from_bytes, to_bytes
from gpuboost.prediction import Predictor
from tests.core.cases import make_case, plain_case
from tests.core.fitting import fit
from tests.core.test_parity import assert_same_bits, limit_histograms, outcome

pytestmark = pytest.mark.filterwarnings("ignore:AUC is undefined")

SEEDS = range(int(os.environ.get("GPUBOOST_TREE_CASES", "4")))
VECTOR = {"multi_strategy": "multi_output_tree"}
SAMPLING = {"sampling_method": "gradient_based", "subsample": 0.3}
CLASSES = {"objective": "multi:softprob", "eval_metric": "mlogloss"}
DART = {"rate_drop": 0.4, "one_drop": True}


def assert_parity(case, monkeypatch, observe=outcome):
    expected = observe(case, "reference")
    if case.histogram_bytes:
        limit_histograms(monkeypatch, case.histogram_bytes)
    for device, nthread in ("cpu", 1), ("cpu", 3), ("cuda", 0):
        assert_same_bits(observe(case, device, nthread), expected, f"{device}, {case.params}")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "params",
    [VECTOR | CLASSES, SAMPLING, DART, VECTOR | CLASSES | SAMPLING | DART],
    ids=["vector", "sampling", "dart", "all"],
)
def test_random_cases(params, seed, monkeypatch):
    assert_parity(make_case(1000 * len(params) + seed, searches=600, **params), monkeypatch)


@pytest.mark.parametrize(
    "params",
    [
        {"max_depth": 4, "max_bin": 700, "colsample_bynode": 0.8, "subsample": 0.8},
        {"max_leaves": 6, "grow_policy": "lossguide", "monotone_constraints": (1,), "alpha": 0.5},
    ],
)
def test_vector_leaves_over_every_kind_of_column(params, monkeypatch):
    kinds = {1: 3, 2: 40, 3: 300}
    case = plain_case(2000, 5, 2, n_categories=kinds, num_class=3, **VECTOR, **CLASSES, **params)
    case.values[::7, 1:3] = np.nan
    assert_parity(case, monkeypatch)


def test_more_outputs_than_a_warp(monkeypatch):
    case = plain_case(300, 2, 1, n_categories={1: 6}, max_depth=2, **VECTOR)
    label = case.fields["label"][:, None] * np.random.default_rng(0).normal(size=35)
    assert_parity(replace(case, fields={"label": label}), monkeypatch)


def test_narrow_sampled_gradients(monkeypatch):
    params = VECTOR | CLASSES | SAMPLING
    assert_parity(plain_case(20_000, 2, 2, max_depth=2, num_class=3, **params), monkeypatch)


@pytest.mark.parametrize("seed", SEEDS[:2])
def test_exact_trees_with_sampling_and_dart(seed):
    case = make_case(seed, searches=600, exact=True, **SAMPLING, **DART)
    assert_same_bits(outcome(case, "cpu", 2), outcome(case, "reference"), case.params)


@pytest.mark.parametrize("max_depth", [3, 8])
def test_dart_with_room_for_the_leaves_of_only_some_trees(max_depth, monkeypatch):
    case = plain_case(
        500, 2, 5, max_depth=max_depth, max_leaves=200, num_class=2, **CLASSES, **DART
    )
    expected = outcome(case, "cpu")
    monkeypatch.setattr(rescoring, "_KEPT_BYTES", 3 * 500 * (1 if max_depth == 3 else 4))
    for device in "cpu", "cuda":
        assert_same_bits(outcome(case, device), expected, device)


def revised(case, device, nthread=0):
    """Grown on the training rows, and refreshed and pruned on those and the held-out ones."""
    train, held_out = case.datasets()
    grown = from_bytes(to_bytes(fit(case.params, train, case.rounds).model))
    both = replace(case, n_train=len(case.values) - 1).datasets()[0]
    params = case.params | {"process_type": "update", "updater": "refresh,prune", "gamma": 0.1}
    result = fit(
        params | {"device": device, "nthread": nthread}, both, case.rounds, [held_out], grown
    )
    margins = Predictor(result.model).predict(
        held_out.features, kind="margin", base_margin=held_out.base_margin
    )
    np.testing.assert_array_equal(result.trainer.predictions(0, output_margin=True), margins)
    return {"file": np.frombuffer(to_bytes(result.model), np.uint8), "metrics": result.scores}


@pytest.mark.parametrize("seed", SEEDS)
def test_updaters(seed, monkeypatch):
    assert_parity(make_case(seed, **(VECTOR | CLASSES if seed % 2 else {})), monkeypatch, revised)


def test_refreshing_a_tree_too_large_for_shared_memory(monkeypatch):
    assert_parity(plain_case(20_000, 3, 1, max_depth=0, max_leaves=1500), monkeypatch, revised)
