"""Parameters: their spellings, their errors, and their page in the docs."""

import json
import threading
from pathlib import Path

import numpy as np
import pytest
import xgboost

import gpuboost as xgb
from gpuboost.params import Params, parse_params
from gpuboost.params.__main__ import reference
from gpuboost.params.table import SPECS

pytestmark = pytest.mark.filterwarnings("error")


def test_defaults_are_xgboosts():
    trained = xgboost.train({}, xgboost.DMatrix(np.eye(3), [1, 2, 3]), 1)
    theirs = json.loads(trained.save_config())["learner"]["gradient_booster"]["tree_train_param"]
    numeric = [name for name in theirs if isinstance(getattr(Params(), name, None), int | float)]
    assert len(numeric) >= 15
    for name in numeric:
        assert SPECS[name].default == pytest.approx(float(theirs[name])), name


@pytest.mark.parametrize(
    ("given", "means"),
    [
        ({"learning_rate": "0.1", "eta": 0.1}, Params(eta=0.1)),
        (
            {"lambda": 2, "alpha": 3, "min_split_loss": 4},
            Params(reg_lambda=2, reg_alpha=3, gamma=4),
        ),
        (
            {"n_jobs": -1, "random_state": np.int64(7), "max_depth": 3.0},
            Params(seed=7, max_depth=3),
        ),
        ({"tree_method": "gpu_hist", "predictor": "gpu_predictor"}, Params(device="cuda")),
        ({"tree_method": "gpu_hist", "gpu_id": 1, "device": "gpu"}, Params(device="cuda:1")),
        ({"tree_method": "auto", "gpu_id": -1, "use_label_encoder": False}, Params()),
        ({"objective": "reg:linear", "silent": 1, "max_depth": None}, Params(verbosity=0)),
        ({"booster": "gbtree", "rate_drop": 0.0, "refresh_leaf": 1}, Params()),
        ({"monotone_constraints": "(1,0,-1)"}, Params(monotone_constraints=(1, 0, -1))),
        ({"interaction_constraints": "[[0, 1]]"}, Params(interaction_constraints=((0, 1),))),
        ({"base_score": "[5E-1]"}, Params(base_score=(0.5,))),
        ([("eval_metric", "auc"), ("eval_metric", ["mae"])], Params(eval_metric=("auc", "mae"))),
    ],
)
def test_spellings(given, means):
    assert parse_params(given) == means


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"eta": 0.01, "learning_rate": 0.9}, r"eta=0.01 and learning_rate=0.9"),
        ({"tree_method": "gpu_hist", "device": "cpu"}, "gpu_hist.*cpu"),
        ({"gpu_id": 1, "device": "cuda:10"}, "gpu_id=1.*cuda:10"),
        ({"max_dept": 1}, "Did you mean 'max_depth'"),
        ({"subsample": 0}, r"subsample must be a number in \(0, 1\]"),
        ({"eta": float("nan")}, "eta must be"),
        ({"eta": [0.1]}, "eta must be"),
        ({"max_depth": 2.5}, "max_depth must be an integer"),
        ({"max_depth": "deep"}, "max_depth must be an integer"),
        ({"max_bin": 65_537}, "max_bin"),
        ({"device": "tpu"}, "device must be one of"),
        ({"monotone_constraints": (2,)}, "monotone_constraints"),
        ({"interaction_constraints": ["a", "b"]}, "list of lists"),
        ({"booster": "gblinear"}, "scikit-learn"),
        ({"default_direction": "left"}, "does not have"),
        ({"updater": "refresh,shotgun"}, "updater must be"),
        ({"quantile_alpha": np.array([0.1, 1.9])}, "quantile_alpha must be"),
        ("eta=1", "a dict or a list"),
    ],
)
def test_errors_name_the_cause(given, message):
    with pytest.raises(xgb.XGBoostError, match=message):
        parse_params(given)


def test_a_parameter_with_no_meaning_warns_unless_silenced():
    with pytest.warns(UserWarning, match="sketch_eps has no effect"):
        assert parse_params({"sketch_eps": 0.1}) == Params()
    parse_params({"sketch_eps": 0.1, "verbosity": 0})
    with xgb.config_context(verbosity=0):
        parse_params({"sketch_eps": 0.1})


def test_shaping_has_one_spelling_and_no_trace_of_the_machine():
    shared = {"monotone_constraints": {"b": 1, "a": -1}, "interaction_constraints": [["a"], [0]]}
    gpu = parse_params({"tree_method": "gpu_hist", "learning_rate": 1, "n_jobs": 3, **shared})
    cpu = parse_params({**shared, "eta": "1.0", "device": "cpu", "max_depth": 6, "verbosity": 2})
    assert json.dumps(gpu.shaping()) == json.dumps(cpu.shaping())
    assert parse_params(json.loads(json.dumps(cpu.shaping()))) == parse_params({**shared, "eta": 1})


def test_config_is_restored_and_belongs_to_its_thread():
    seen = []
    with pytest.raises(KeyError), xgb.config_context(verbosity=3, nthread=2):
        thread = threading.Thread(target=xgb.set_config, kwargs={"verbosity": 0})
        thread.start()
        thread.join()
        seen.append(xgb.get_config())
        raise KeyError
    assert seen == [{"verbosity": 3, "nthread": 2}]
    assert xgb.get_config() == {"verbosity": 1, "nthread": 0}
    for bad in ({"verbosity": 9}, {"verbose": 1}):
        with pytest.raises(xgb.XGBoostError, match="verbos"):
            xgb.set_config(**bad)


def test_the_reference_page_is_current():
    page = Path(__file__).parents[2] / "docs" / "parameters.md"
    assert page.read_text(encoding="utf-8") == reference(), "Run python -m gpuboost.params"
