"""Past a limit the refusal is clear, and comes before any large allocation."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import gpuboost as xgb
from gpuboost.errors import XGBoostError
from tests.conftest import EMULATED

X, Y = np.eye(4), np.arange(4)


def wide(n_columns):
    return sparse.csr_matrix(([1.0, 1, 2, 3], [0, 0, 0, n_columns - 1], range(5)))


def train(data=X, label=Y, **params):
    return xgb.train({"device": "reference", **params}, xgb.DMatrix(data, label), 1)


def interactions():
    booster = train(wide(2**14 + 1), max_depth=1, device="cpu")
    return lambda: booster.predict(wide(2**14 + 1), pred_interactions=True)


REFUSALS = {
    "2,147,483,648 rows": lambda: xgb.train(
        {}, xgb.DMatrix._borrowing(np.broadcast_to(np.float32(0), (2**31, 1)))
    ),
    "16,777,217 columns": lambda: train(wide(2**24 + 1)),
    "2,147,483,647 columns.*67,108,864": lambda: xgb.QuantileDMatrix(wide(2**31 - 1)),
    "67,108,865 columns": lambda: xgb.DMatrix(wide(2**26 + 1), feature_types="q"),
    "65,536 targets": lambda: train(label=np.zeros((4, 2**16), np.float32)),
    "1,000,000,000 targets": lambda: xgb.DMatrix(X, wide(10**9)),
    "num_class.*65,535": lambda: train(objective="multi:softprob", num_class=10**6),
    "6,000,000 trees in a round": lambda: train(
        objective="multi:softprob", num_class=100, num_parallel_tree=60_000
    ),
    "max_bin.*65,536": lambda: train(max_bin=2**16 + 1),
    "max_depth.*2,147,483,647": lambda: train(max_depth=2**31),
    "65,536 distinct values": lambda: xgb.DMatrix({"id": np.arange(2**16)}, feature_types="c"),
    "whole numbers from 0 to 65,534": lambda: xgb.DMatrix([[1e9]], feature_types="c"),
    "50,000 distinct.*XGBRegressor": lambda: xgb.XGBClassifier().fit(
        np.zeros((50_000, 1)), np.arange(50_000)
    ),
}


def peak_of_refusal(job, message):
    with pytest.raises(XGBoostError, match=message):
        job()  # imports what it needs
    tracemalloc.start()
    try:
        with pytest.raises(XGBoostError):
            job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("message", REFUSALS)
def test_a_refusal_names_the_limit_and_takes_little_memory(message):
    assert peak_of_refusal(REFUSALS[message], message) < 16 << 20


def test_interactions_of_too_many_features_are_refused():
    assert peak_of_refusal(interactions(), "16,385 features.*pred_contribs") < 1 << 20


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_largest_settings_cost_only_what_the_data_needs(device):
    largest = dict.fromkeys(("max_depth", "max_leaves", "max_cat_threshold"), 2**31 - 1)
    booster = train(device=device, max_bin=2**16, eta=1, reg_lambda=0, **largest)
    assert_array_equal(booster.predict(X), Y)


def test_a_full_host_says_what_to_change(monkeypatch):
    monkeypatch.setattr("gpuboost.booster.session.Trainer", lambda *_, **__: np.empty(2**58))
    with pytest.raises(MemoryError, match=r"(?s)Unable to allocate.*Use fewer rows"):
        xgb.XGBRegressor().fit(X, Y)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_values_may_lie_more_than_four_billion_cells_apart(device, tmp_path):
    """The file is nearly all holes, so it takes no room."""
    rows = np.memmap(tmp_path / "holes", np.float32, "w+", shape=(40, 2**27))[:, :2]
    rows[:] = np.random.default_rng(0).random((40, 2))
    found, expected = (
        xgb.XGBRegressor(n_estimators=1, max_depth=2, device=device).fit(X, X[:, 0]).predict(X)
        for X in (rows, np.array(rows))
    )
    assert_array_equal(found, expected)


def check_four_billion_bins(device, n_rows=2**27 + 2**20, n_columns=32):
    """Cell (i, j) is item i + j of one vector, so only the bins take the table's size."""
    items = np.zeros(n_rows + n_columns - 1, np.float32)
    items[-(2**19) :] = np.random.default_rng(0).integers(2, size=2**19)
    rows = np.lib.stride_tricks.sliding_window_view(items, n_columns)
    label = np.ascontiguousarray(rows[:, -1])
    exact = {"n_estimators": 1, "learning_rate": 1, "reg_lambda": 0, "base_score": 0}
    model = xgb.XGBRegressor(**exact, max_depth=2, device=device).fit(rows, label)
    assert abs(model.predict(rows) - label).max() < 1e-3


@pytest.mark.skipif(EMULATED, reason="too large to emulate")
def test_a_card_takes_more_than_four_billion_bins():
    check_four_billion_bins("cuda")
