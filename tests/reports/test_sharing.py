"""Threads, forks and pickles may share a matrix or a model."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuboost as xgb
from tests.reports.tasks import table
from tests.reports.test_anywhere import in_a_fork

X, Y = table(24)
SMALL = {"max_depth": 2, "max_bin": 8}
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")


@pytest.fixture
def threads():
    """They take turns as often as Python allows."""
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    with ThreadPoolExecutor(4) as pool:
        yield pool
    sys.setswitchinterval(before)


def test_threads_train_on_one_matrix_with_their_own_bins(threads):
    def saved(turn, data):
        return xgb.train({"max_depth": 2, "max_bin": 2 + turn % 4}, data, 1).save_raw()

    expected, shared = [saved(turn, xgb.DMatrix(X, Y)) for turn in range(4)], xgb.DMatrix(X, Y)
    assert list(threads.map(saved, range(40), [shared] * 40)) == expected * 10


def test_threads_ask_anything_of_a_model_in_a_hand_written_loop(threads):
    booster, data = xgb.Booster(SMALL), xgb.DMatrix(X, Y)
    booster.update(data)
    questions = [
        lambda model: model.predict(data, output_margin=True),
        lambda model: model.predict(data, output_margin=True),
        lambda model: model.predict(X[:1]),
        lambda model: model.predict(X, pred_contribs=True),
        lambda model: model.predict(X, pred_interactions=True),
    ]
    expected = [ask(booster.copy()).tobytes() for ask in questions]
    assert list(threads.map(lambda ask: ask(booster).tobytes(), questions * 15)) == expected * 15


def test_a_forked_child_uses_what_the_card_has_trained_on(emulator):
    booster, data = xgb.Booster(SMALL | {"device": "cuda"}), xgb.DMatrix(X, Y)
    booster.update(data)

    def check():
        with emulator.counting() as counted:
            on_the_cpu = xgb.train(SMALL, data, 1, [(data, "train")], verbose_eval=False)
            assert_array_equal(booster.predict(data, True), on_the_cpu.predict(data, True))
        assert counted == type(counted)()

    xgb.train(SMALL, xgb.DMatrix(X, Y), 1).predict(X)  # compiled once, for later tests too
    in_a_fork(check)


@pytest.mark.parametrize("kind", [xgb.DMatrix, xgb.QuantileDMatrix])
@pytest.mark.parametrize("on_the_card", [False, True])
def test_a_pickle_holds_nothing_of_the_card(cupy, kind, on_the_card):
    options = {"max_bin": 8} if kind is xgb.QuantileDMatrix else {}
    data = kind(cupy.asarray(X) if on_the_card else X, Y, **options)
    booster = xgb.train(SMALL | {"device": "cuda"}, data, 1)
    booster.predict(X, pred_contribs=True)
    raw = pickle.dumps((booster, data))

    assert b"cupy" not in raw and b"emulator" not in raw
    loaded, same = pickle.loads(raw)
    assert xgb.train(SMALL | {"device": "cpu"}, same, 1).save_raw() == loaded.save_raw()
    assert np.array_equal(loaded.predict(same), booster.predict(X))
