"""Wherever Ctrl-C falls, it keeps whole rounds and leaves nothing stale behind."""

import inspect
import itertools
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import gpuboost as xgb
from tests.reports.tasks import task

N_PLACES = 12


def interrupted(job, at_call):
    """Run `job` with Ctrl-C at a call within gpuboost. Gives it, and the number of calls."""
    calls = itertools.count()

    def watch(frame, event, _):
        own = frame.f_globals.get("__name__", "").startswith("gpuboost")
        if (
            event == "call"
            and own
            and not frame.f_code.co_flags & inspect.CO_GENERATOR
            and next(calls) == at_call
        ):
            raise KeyboardInterrupt

    sys.setprofile(watch)
    try:
        job()
    except KeyboardInterrupt as interrupt:
        return interrupt, at_call
    finally:
        sys.setprofile(None)
    return None, next(calls)


def places(job):
    job()
    return np.linspace(0, interrupted(job, -1)[1] * 0.97, N_PLACES).astype(int).tolist()


@pytest.mark.parametrize(
    ("objective", "device", "contain"),
    [
        ("reg:squarederror", "cpu", np.asarray),
        ("reg:squarederror", "cpu", sparse.csr_matrix),
        ("reg:squarederror", "cuda", np.asarray),
        ("reg:gamma", "reference", np.asarray),
    ],
)
def test_the_rounds_kept_resume_to_the_uninterrupted_model(objective, device, contain):
    params, X, fields = task(objective, seed=22, device=device)
    params["max_bin"], made, n_kept = 8, [], set()

    def job():
        made.append(xgb.DMatrix(contain(X), **fields))
        each_round = xgb.callback.TrainingCallback()
        return xgb.train(params, made[-1], 3, callbacks=[each_round])

    whole = job().save_raw()
    for place in places(job):
        kept = getattr(interrupted(job, place)[0], "booster", None)
        n_rounds = 0 if kept is None else kept.num_boosted_rounds()
        assert xgb.train(params, made[-1], 3 - n_rounds, xgb_model=kept).save_raw() == whole, place
        n_kept.add(n_rounds)
    assert n_kept & {1, 2}


@pytest.mark.parametrize("objective", ["reg:squarederror", "reg:gamma"])
def test_a_hand_written_loop_goes_on_after_it(objective):
    params, X, fields = task(objective, seed=23, device="cpu")
    data, boosters = xgb.DMatrix(X, **fields), []
    whole = xgb.train(params, data, 3)

    def finish(booster):
        while booster.num_boosted_rounds() < 3:
            booster.update(data)
            booster.predict(data, output_margin=True)

    def job():
        boosters.append(xgb.Booster(params))
        finish(boosters[-1])

    for place in places(job)[1:]:
        interrupted(job, place)
        finish(boosters[-1])
        assert boosters[-1].save_raw() == whole.save_raw(), place
        assert_array_equal(boosters[-1].predict(data, True), whole.predict(X, True))
