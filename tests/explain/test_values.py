"""SHAP values against their definition, on every back end."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_matrix

import gpuboost
from gpuboost import explanation
from gpuboost.backends.cuda import explain as cuda_explain
from gpuboost.errors import XGBoostError
from gpuboost.model.forest import Forest
from tests.explain import shapley_sum
from tests.explain.forests import booster_of, random_model, random_rows

KINDS = {
    "exact": ({"pred_contribs": True}, shapley_sum.contributions),
    "approximate": ({"pred_contribs": True, "approx_contribs": True}, shapley_sum.along_the_path),
    "interactions": ({"pred_interactions": True}, shapley_sum.interactions),
}
SMALL = {
    "stumps": random_model(0, 3, [1, 1, 0]),
    "features repeat": random_model(1, 2, [6, 5]),
    "categories": random_model(2, 5, [4, 0, 5], n_categorical=3),
    "outputs": random_model(3, 6, [3, 2], n_outputs=3, n_categorical=1),
    "empty nodes": random_model(4, 4, [5, 5], empty=0.3),
    "every number of points": random_model(5, 12, [2, 4, 6, 8, 10, 12], branching=0.25),
    "two walks": random_model(6, 13, [16], branching=0.2),
}
DEEP = random_model(7, 70, [150, 3], n_categorical=4, branching=0.15)
MODELS = SMALL | {"deep": DEEP}


def explain(model, x, kind, device="cpu", nthread=1, **options):
    booster = booster_of(model, device, nthread)
    return booster.predict(x, strict_shape=True, **KINDS[kind][0], **options)


def assert_same_bits(found, expected):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert found.tobytes() == expected.tobytes()


def with_leaves(model, values):
    nodes = model.forest.nodes.copy()
    nodes["value"] = values
    return replace(model, forest=replace(model.forest, nodes=nodes))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", SMALL)
def test_values_match_the_sum_over_every_set(name, kind):
    model = SMALL[name]
    x = random_rows(model, 8 if model.schema.n_features < 10 else 2)
    expected = [KINDS[kind][1](model, row) for row in x]
    np.testing.assert_allclose(explain(model, x, kind), expected, rtol=0, atol=2e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", MODELS)
def test_back_ends_give_the_same_bits(name, kind):
    model = MODELS[name]
    x = random_rows(model, 33 if name == "deep" else 131, np.float64 if len(name) % 2 else "f4")
    expected = explain(model, x, kind, "reference")
    for device, nthread in ("cpu", 1), ("cpu", 3), ("cuda", 1):
        assert_same_bits(explain(model, x, kind, device, nthread), expected)


@pytest.mark.parametrize("name", MODELS)
def test_values_add_up(name):
    model = MODELS[name]
    x = random_rows(model, 100)
    margin = booster_of(model).predict(x, output_margin=True, strict_shape=True)
    exact, approximate, pairs = (explain(model, x, kind) for kind in KINDS)
    np.testing.assert_allclose(exact.sum(axis=2, dtype=float), margin, rtol=0, atol=3e-6)
    np.testing.assert_allclose(approximate.sum(axis=2, dtype=float), margin, rtol=0, atol=3e-6)
    np.testing.assert_allclose(pairs.sum(axis=3, dtype=float), exact, rtol=0, atol=3e-6)
    assert_same_bits(pairs.swapaxes(2, 3), pairs)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("device", ["auto", "cpu"])
def test_device_input_gives_device_output(cupy, kind, device):
    model = SMALL["every number of points"]
    x = random_rows(model, 140)
    found = explain(model, cupy.asarray(np.asfortranarray(x))[::2], kind, device)
    assert isinstance(found, cupy.ndarray)
    assert_same_bits(found.get(), explain(model, x[::2], kind))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_chunks_of_rows_change_nothing(monkeypatch, device):
    model = SMALL["outputs"]
    x = random_rows(model, 300)
    expected = explain(model, x, "interactions")
    monkeypatch.setattr(explanation, "_HOST_BYTES_A_THREAD", 1)
    monkeypatch.setattr(explanation, "_DEVICE_BYTES", 1)
    assert_same_bits(explain(model, x, "interactions", device), expected)


def test_frames_in_global_memory_are_reused(monkeypatch):
    x = random_rows(DEEP, 140)
    monkeypatch.setattr(cuda_explain, "_MOST_SPILLED_BYTES", 1)
    assert_same_bits(explain(DEEP, x, "exact", "cuda"), explain(DEEP, x, "exact"))


@pytest.mark.parametrize("exponent", [-60, 100])
def test_a_change_of_unit_changes_only_the_unit(exponent):
    model = SMALL["categories"]
    x = random_rows(model, 20)
    scaled = with_leaves(model, np.ldexp(model.forest.nodes["value"], exponent))
    expected = np.ldexp(explain(model, x, "exact")[..., :-1], exponent)
    for device in "cpu", "cuda":
        assert_same_bits(explain(scaled, x, "exact", device)[..., :-1], expected)


@pytest.mark.parametrize("side", [0, 1])
def test_a_rare_huge_leaf_does_not_blur_other_rows(side):
    model = random_model(8, 2, [2], branching=1)
    nodes = model.forest.nodes
    rare = nodes[1]["left"] + side
    nodes["cover"][rare], nodes["value"][rare] = 1e-6, 1e8
    x = random_rows(model, 30)
    expected = np.array([shapley_sum.contributions(model, row) for row in x])
    ordinary = np.abs(expected).max(axis=(1, 2)) < 100
    assert ordinary.sum() > 5
    np.testing.assert_allclose(explain(model, x, "exact")[ordinary], expected[ordinary], atol=2e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("device", ["reference", "cpu", "cuda"])
def test_iteration_range_explains_those_rounds(kind, device):
    model = random_model(9, 4, [2, 0, 3, 2], n_outputs=2)
    x = random_rows(model, 3)
    for begin, end in (0, 1), (1, 2), (1, 3), (2, 2):
        part = replace(model, forest=model.forest.take_rounds(range(begin, end)))
        found = explain(model, x, kind, device, iteration_range=(begin, end))
        np.testing.assert_allclose(found, [KINDS[kind][1](part, row) for row in x], atol=2e-6)


def test_base_margin_takes_the_place_of_the_intercept():
    model = replace(SMALL["outputs"], needs_base_margin=True)
    x, start = random_rows(model, 5), np.arange(15.0).reshape(5, 3)
    expected = explain(SMALL["outputs"], x, "exact")
    expected[:, :, -1] += start - model.intercept
    found = explain(model, gpuboost.DMatrix(x, base_margin=start), "exact")
    np.testing.assert_allclose(found, expected, atol=2e-6)
    with pytest.raises(XGBoostError, match="trained with a base_margin"):
        explain(model, x, "exact")
    with pytest.raises(XGBoostError, match="base_margin has shape"):
        explain(model, gpuboost.DMatrix(x, base_margin=start[:, 0]), "exact")


def test_a_model_that_needs_float64_is_explained_in_it():
    model = replace(SMALL["categories"], intercept=np.array([1e12]), float64_output=True)
    x = random_rows(model, 9)
    found = explain(model, x, "exact")
    assert_same_bits(explain(model, x, "exact", "cuda"), found)
    np.testing.assert_allclose(found.sum(axis=2)[:, 0], booster_of(model).predict(x), 0, 1e-3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("device", ["reference", "cpu", "cuda"])
def test_no_rows_and_no_trees(kind, device):
    model = SMALL["stumps"]
    x = random_rows(model, 2)
    assert explain(model, x[:0], kind, device).shape[:3] == (0, 1, 4)
    found = explain(replace(model, forest=Forest()), x, kind, device).reshape(2, -1)
    assert not found[:, :-1].any()
    assert (found[:, -1] == model.intercept.astype(np.float32)).all()


def test_quantised_rows_are_explained_as_their_values():
    x = np.random.default_rng(0).normal(size=(200, 3))
    quantised = gpuboost.QuantileDMatrix(x, x[:, 0] * x[:, 1])
    booster = gpuboost.train({"max_depth": 3, "device": "reference"}, quantised, 2)
    expected = booster.predict(x, pred_contribs=True)
    assert_same_bits(booster.predict(quantised, pred_contribs=True), expected)


def test_a_model_without_covers_is_refused():
    model = random_model(0, 2, [2])
    model.forest.nodes["cover"] = 0
    with pytest.raises(XGBoostError, match="sum_hessian"):
        explain(model, random_rows(model, 1), "exact")


@pytest.mark.parametrize(
    "flags",
    [
        ("pred_leaf", "pred_contribs"),
        ("pred_contribs", "pred_interactions"),
        ("approx_contribs", "pred_interactions"),
    ],
)
def test_one_kind_at_a_time(flags):
    with pytest.raises(XGBoostError, match="Ask for"):
        booster_of(SMALL["stumps"]).predict(np.zeros((1, 3)), **dict.fromkeys(flags, True))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_sparse_rows_are_explained_as_their_dense_form(monkeypatch, device):
    model = SMALL["every number of points"]
    x = random_rows(model, 150)
    expected = explain(model, x, "exact")
    monkeypatch.setattr(explanation, "_HOST_BYTES_A_THREAD", 1)
    monkeypatch.setattr(explanation, "_DEVICE_BYTES", 1)
    assert_same_bits(explain(model, csr_matrix(x), "exact", device), expected)
