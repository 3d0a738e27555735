"""A sparse matrix gives the bits of its dense form, on every back end."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

import gpuboost as xgb
from gpuboost.backends import choose_backend
from gpuboost.backends.sparse import SparseBins
from gpuboost.data.cuts import sample_rows
from tests.sparse.tables import CATEGORIES, model_bytes, table

DEVICES = ["cpu", "cuda", "reference"]
# Parameters, then the DMatrix's arguments.
CASES = {
    "plain": ({}, {}),
    "stumps": ({"max_depth": 1, "max_bin": 4}, {}),
    "zero is missing": ({"max_bin": 16}, {"missing": 0}),
    "categories": ({}, {"feature_types": CATEGORIES}),
    "missing categories": ({}, {"feature_types": CATEGORIES, "missing": 0}),
    "sampled": ({"subsample": 0.6, "colsample_bynode": 0.5}, {"missing": 2}),
    "large bins": ({"max_bin": 400}, {"weight": np.arange(500) % 4}),
    "leafwise": ({"grow_policy": "lossguide", "max_leaves": 6}, {}),
    "unbounded": ({"max_depth": 0, "min_child_weight": 20}, {}),
    "classes": ({"objective": "multi:softprob", "num_class": 3}, {}),
    "approx": ({"tree_method": "approx", "max_bin": 8}, {}),
}


def is_binned_sparsely(matrix):
    bins = matrix.dataset().features.bins(choose_backend("cpu"), 256, None)
    return isinstance(bins, SparseBins)


def outcome(form, params, options, dtype=np.float32):
    (cells, label), (other, other_label) = table(dtype=dtype), table(seed=1, dtype=dtype)
    other[::5, 4], other[1::5, 5] = np.nan, np.inf
    if "num_class" in params:
        label, other_label = (np.digitize(each, [0, 2]) for each in (label, other_label))
    train = xgb.DMatrix(form(cells), label, **options)
    evals = [(xgb.DMatrix(form(other), other_label, **options), "other"), (train, "train")]
    log = {}
    params = {"max_depth": 3, **params}
    booster = xgb.train(params, train, 2, evals, evals_result=log, verbose_eval=False)
    predictions = [booster.predict(form(other), pred_leaf=leaf).tobytes() for leaf in (False, True)]
    return bytes(booster.save_raw()), log, predictions


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("case", CASES)
def test_same_model_scores_and_predictions(device, case):
    params, options = CASES[case]
    expected = outcome(np.asarray, {**params, "device": "cpu"}, options)
    assert outcome(csr_array, {**params, "device": device}, options) == expected


@pytest.mark.parametrize("device", DEVICES)
def test_float64(device):
    expected = outcome(np.asarray, {"device": "cpu"}, {}, np.float64)
    assert outcome(csr_array, {"device": device}, {}, np.float64) == expected


def test_exact():
    params = {"tree_method": "exact"}
    assert outcome(csr_array, params, {"missing": 0}) == outcome(np.asarray, params, {"missing": 0})


@pytest.mark.parametrize(("device", "nthread"), [("cpu", 1), ("cpu", 3), ("cuda", 0)])
def test_rows_beyond_the_sample_and_narrow_gradients(device, nthread):
    cells, label = table(70_000, 16 if device == "cuda" else 80, share=0.15 if nthread else 0.05)
    unsampled = np.setdiff1d(np.arange(len(cells)), sample_rows(len(cells), 256, None))
    cells[unsampled[:40], 2], label[unsampled[:40]] = 1, 30
    cells[unsampled[40:80], 4], label[unsampled[40:80]] = np.nan, -30
    train, params = xgb.DMatrix(csr_array(cells), label), {"max_depth": 3 if nthread == 0 else 9}
    expected = model_bytes({**params, "device": "cpu"}, xgb.DMatrix(cells, label), 1)
    assert model_bytes({**params, "device": device, "nthread": nthread}, train, 1) == expected
    assert is_binned_sparsely(train)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("share", [0.1, 0.6])
@pytest.mark.parametrize(
    "forms", [(csr_array, np.asarray), (np.asarray, csr_array), (csr_array,) * 2]
)
def test_quantile_matrices_of_either_kind_go_together(device, share, forms):
    (cells, label), (other, other_label) = table(share=share), table(90, seed=1)

    def run(first, second, device):
        train, log = xgb.QuantileDMatrix(first(cells), label), {}
        valid = xgb.QuantileDMatrix(second(other), other_label, ref=train)
        params = {"device": device, "max_depth": 2}
        booster = xgb.train(params, train, 2, [(valid, "v")], evals_result=log, verbose_eval=False)
        assert is_binned_sparsely(train) == (first is csr_array and share < 0.5)
        return bytes(booster.save_raw()), log, booster.predict(valid).tobytes()

    assert run(*forms, device) == run(np.asarray, np.asarray, "cpu")


@pytest.mark.parametrize("device", DEVICES)
def test_a_matrix_with_no_entries(device):
    empty, label = csr_array((40, 3), dtype=np.float32), np.arange(40.0)
    booster = xgb.train({"device": device}, xgb.DMatrix(empty, label), 2)
    assert_array_equal(booster.predict(empty), np.full(40, 19.5))
    assert booster.predict(empty[:0]).shape == (0,)


@pytest.mark.parametrize("device", DEVICES)
def test_prediction_in_chunks(device, monkeypatch):
    monkeypatch.setattr("gpuboost.backends.reference.sparse._CHUNK_CELLS", 1000)
    monkeypatch.setattr("gpuboost.backends.cuda.sparse._CHUNK_BYTES", 8000)
    cells, label = table(700)
    cells[::3, 4] = 1e-44
    label = np.stack([label, cells[:, 4] > 0], axis=1)
    booster = xgb.train({"device": "cpu"}, xgb.DMatrix(cells, label), 3)
    expected = [booster.predict(cells, pred_leaf=leaf) for leaf in (False, True)]
    booster.set_param("device", device)
    for leaf in (False, True):
        assert_array_equal(booster.predict(csr_array(cells), pred_leaf=leaf), expected[leaf])
