"""Bins that do not fit on the card stream through it, and the model is the same."""

import numpy as np
import pytest

import gpuboost as xgb
from gpuboost import backends
from gpuboost.backends.cuda import paged
from gpuboost.data import bins
from tests.scale.tables import PARAMS, Batches, fit, table

CASES = {
    "sampled": {},
    "leaf by leaf": {"grow_policy": "lossguide", "max_leaves": 5, "max_depth": 0},
    "unbounded": {"max_depth": 0, "min_child_weight": 60},
    "many bins": {"max_bin": 400, "max_depth": 2},
    "two outputs": {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.9]},
    "approx": {"tree_method": "approx", "max_depth": 2},
}
CASES["vector leaves"] = CASES["two outputs"] | {"multi_strategy": "multi_output_tree"}


@pytest.mark.parametrize("case", CASES)
def test_streamed_pages_give_the_same_model(case, emulator, monkeypatch):
    monkeypatch.setattr(bins, "_fits", lambda backend, _: backend.xp is np)
    monkeypatch.setattr(bins, "_rows_at_once", lambda *_: 300)
    monkeypatch.setattr(paged, "_MOST_PAGE_BYTES", 1500)
    monkeypatch.setattr(paged, "_room_to_keep", lambda _: 2000)
    sets = [xgb.DMatrix(X, **fields) for X, fields in (table(700), table(400, seed=1))]
    params = PARAMS | CASES[case]
    assert fit(params | {"device": "cuda"}, *sets, rounds=2) == fit(params, *sets, rounds=2)
    assert emulator.counters.kernels["add_page"]["runs"] >= 2 * 2 * 4


@pytest.mark.parametrize("kind", ["values", "bins", "file"])
def test_a_card_smaller_than_the_bins_needs_no_setting(kind, emulator, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 3, (17_000, 128)).astype(np.float32)
    fields, params = {"label": X[:, 0] * X[:, 100]}, {"max_depth": 1, "subsample": 0.02}
    source = xgb.QuantileDMatrix(X, **fields)
    if kind == "file":
        source = xgb.ExtMemQuantileDMatrix(Batches(X, fields))
    elif kind == "values":
        source = xgb.DMatrix(X[:1500], fields["label"][:1500])
        monkeypatch.setattr(bins, "_TRAINING_BYTES_A_ROW", 2000)
    expected = fit(params, source, rounds=1)
    monkeypatch.setattr(emulator, "total_bytes", emulator.used_bytes + X.size)
    assert fit(params | {"device": "cuda"}, source, rounds=1) == expected
    assert emulator.counters.kernels["add_page"]["runs"] > 2


def test_a_large_host_table_is_binned_on_the_card_and_stays_the_hosts(emulator, monkeypatch):
    X, fields = table(300)
    expected = fit({}, xgb.DMatrix(X, **fields), rounds=1)
    monkeypatch.setattr(backends, "WORK_WORTH_A_GPU", X.size * 100)
    data = xgb.QuantileDMatrix(X, **fields)
    assert emulator.counters.kernels["assign_bins"]["runs"]
    booster = xgb.train({}, data, 1)
    assert emulator.counters.kernels["build_histograms"]["runs"]
    assert booster.save_raw() == expected[0]
    assert isinstance(booster.predict(data), np.ndarray)
