"""Memory stays flat from fit to fit, and comes back after a failure."""

import gc
import pickle
import tracemalloc

import numpy as np
import pytest

import gpuboost as xgb
from gpuboost.errors import DeviceMemoryError, XGBoostError
from tests.reports.tasks import table

X, Y = (part[:30] for part in table())


def one_fit(device, turn):
    """Each has a shape of its own, and every fourth fails in its first round."""
    rows = slice(10 + turn % 20)
    data = xgb.DMatrix(X[rows, :1], Y[rows])
    params = {"device": device, "max_depth": 1, "max_bin": 4, "seed": turn}
    if turn % 4:
        xgb.train(params, data, 1).predict(data)
    else:
        with pytest.raises(XGBoostError, match="NaN"):
            xgb.train(params, data, 1, obj=lambda margin, _: (margin * np.nan, margin))


@pytest.fixture
def no_collector():
    """Memory must come back at once, not when the collector next looks for cycles."""
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def test_200_fits_leave_nothing_on_the_card(emulator, no_collector):
    held = emulator.used_bytes
    for turn in range(200):
        one_fit("cuda", turn)
        assert emulator.used_bytes == held, turn


def test_200_fits_hold_host_memory_flat():
    def held_after(turns):
        for turn in turns:
            one_fit("cpu", turn)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    held_after(range(4))
    tracemalloc.start()
    try:
        first = held_after(range(20))
        assert held_after(range(200)) - first < 40_000  # less than one small array a fit
    finally:
        tracemalloc.stop()


def test_a_fitted_model_holds_only_its_trees_on_the_card(emulator):
    held = emulator.used_bytes
    model = xgb.XGBRegressor(n_estimators=1, max_depth=1, device="cuda")
    model.fit(X, Y, eval_set=[(X[:9], Y[:9])], verbose=False)
    assert emulator.used_bytes == held


FULL = {"device": "cuda", "max_depth": 2, "n_estimators": 1}
JOBS = {
    "fit": lambda: xgb.XGBRegressor(**FULL).fit(X, Y),
    "train": lambda: xgb.train(FULL, xgb.DMatrix(X, Y)),
    "cv": lambda: xgb.cv(FULL, xgb.DMatrix(X, Y), nfold=2),
    "update": lambda: xgb.Booster(FULL).update(xgb.DMatrix(X, Y)),
}


@pytest.mark.parametrize("job", JOBS)
def test_a_full_card_says_what_was_needed_and_gets_its_memory_back(emulator, monkeypatch, job):
    JOBS[job]()  # the first use of a card also checks it
    gc.collect()
    held = emulator.used_bytes
    with emulator.counting() as counters:
        JOBS[job]()
    gc.collect()
    need = counters.peak_bytes - held
    monkeypatch.setattr(emulator, "total_bytes", held + need * 9 // 10)
    with pytest.raises(DeviceMemoryError, match=r"allocating [\d,]+ bytes.*max_bin") as caught:
        JOBS[job]()
    # The error is still held, as a notebook holds it; only the caller's DMatrix keeps its bins.
    assert emulator.used_bytes - held < (1 if job == "fit" else need // 20)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
