"""`gpuboost tune`."""

import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpuboost as xgb
from gpuboost.cli.search import Search
from gpuboost.data import bins

TUNE = "tune houses.csv -t price -p n_estimators=15"


@pytest.fixture(autouse=True)
def _file(cli, houses):
    houses.to_csv("houses.csv", index=False)


def test_the_best_trial_is_saved_and_beats_the_defaults(cli, houses):
    out = cli.ok(f"{TUNE} --trials 8 -m tuned.json -p max_depth=3")
    for label in ("search", "held out"):
        default, tuned = map(float, re.findall(rf"{label} +([\d.]+) +([\d.]+)", out)[-1])
        assert tuned < default
    params = xgb.Booster(model_file="tuned.json").params
    assert params.max_depth == 3
    assert f"-p eta={params.eta:.4g}" in out
    cli.ok("predict tuned.json houses.csv -o prices.csv")
    assert np.corrcoef(pd.read_csv("prices.csv").prediction, houses.price)[0, 1] > 0.95


def test_one_trial_is_what_train_gives_on_every_device(cli):
    options = "houses.csv -t zone -p n_estimators=2 -p max_depth=2 --patience 0"
    cli.ok(f"train {options} -m trained.json")
    for device in ("cpu", "cuda"):
        cli.ok(f"tune {options} --trials 1 -m tuned.json --device {device}")
        assert Path("tuned.json").read_bytes() == Path("trained.json").read_bytes()


def test_an_interrupted_search_saves_its_best_and_resumes_to_the_same_end(cli, monkeypatch):
    cli.ok(f"{TUNE} --trials 8 -m whole.json")
    score = Search._score

    def interrupt_the_fourth(search, trial):
        if trial.number == 3:
            raise KeyboardInterrupt
        return score(search, trial)

    monkeypatch.setattr(Search, "_score", interrupt_the_fourth)
    line = f"{TUNE} --trials 8 -m resumed.json --study houses.study"
    assert cli(line).status == 130
    assert xgb.Booster(model_file="resumed.json").num_boosted_rounds()
    assert "3 of them done already" in cli.ok(line)
    assert Path("resumed.json").read_bytes() == Path("whole.json").read_bytes()
    assert "other data or options" in cli(f"{line} --drop area").err


def test_more_trials_bin_nothing_more(cli, monkeypatch):
    calls, original = [], bins.bin_values
    monkeypatch.setattr(bins, "bin_values", lambda *args: calls.append(1) or original(*args))
    cli.ok(f"{TUNE} --trials 1")
    once = len(calls)
    cli.ok(f"{TUNE} --trials 3")
    assert len(calls) == 2 * once > 0


def test_held_out_labels_do_not_steer_the_search(cli, houses):
    from gpuboost.training.splits import hold_out

    cli.ok(f"{TUNE} --trials 3 -m first.json")
    held = hold_out(np.zeros(len(houses), int), 0.2, 0)
    houses.assign(price=np.where(held, 0.5, houses.price)).to_csv("houses.csv", index=False)
    cli.ok(f"{TUNE} --trials 3 -m second.json")
    assert Path("first.json").read_bytes() == Path("second.json").read_bytes()


def test_refusals(cli, monkeypatch):
    Path("notes.txt").write_text("mine")
    assert "is not a study" in cli.fails(f"{TUNE} --study notes.txt")
    assert "is an input" in cli.fails(f"{TUNE} --study houses.csv")
    assert "different files" in cli.fails(f"{TUNE} --study same -m same")
    monkeypatch.setitem(sys.modules, "optuna", None)
    assert "gpuboost[optuna]" in cli.fails(TUNE)
