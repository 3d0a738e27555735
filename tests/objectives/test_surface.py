"""Whatever XGBoost offers either works here, or is listed in the manual as not supported."""

import inspect
import json
import pkgutil
import re
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import gpuboost
from gpuboost.objectives import OBJECTIVES
from gpuboost.params import parse_params

xgboost = pytest.importorskip("xgboost")

PAGE = (Path(__file__).parents[2] / "docs" / "differences.md").read_text(encoding="utf-8")
FIRST_CELLS = re.findall(r"^\|(.*?)\|", PAGE.partition("## Not supported")[2], re.MULTILINE)
LISTED = set(re.findall(r"`(.+?)`", " ".join(FIRST_CELLS)))

PROTOCOLS = {"__getitem__", "__iter__", "__copy__", "__deepcopy__"}
# Entries of a saved configuration that record its state, and are not given by users.
STATE = {"name", "num_trees", "specified_updater", "updater_seq"}


def keywords(ours):
    """With those that a constructor passes on to its base class."""
    found = inspect.signature(ours).parameters
    passes_on = inspect.isclass(ours) and any(p.kind == p.VAR_KEYWORD for p in found.values())
    return set(found) | (keywords(ours.__mro__[1]) if passes_on else set())


def missing_arguments(name, theirs, ours):
    """Each must be named in our signature, and in the same place if it can go by position."""
    wanted, found = (inspect.signature(each).parameters for each in (theirs, ours))
    places = [each.name for each in found.values() if each.kind <= each.POSITIONAL_OR_KEYWORD]
    for place, argument in enumerate(wanted.values()):
        if argument.kind == argument.POSITIONAL_OR_KEYWORD:
            is_taken = places[place : place + 1] == [argument.name]
        else:
            is_taken = argument.kind != argument.KEYWORD_ONLY or argument.name in keywords(ours)
        if not is_taken:
            yield f"{name}({argument.name}=)"


def gaps(owner, theirs, ours, names):
    for name in names:
        if not hasattr(ours, name):
            yield owner + name
            continue
        wanted, found = getattr(theirs, name), getattr(ours, name)
        if inspect.isclass(wanted) or (inspect.isroutine(wanted) and name not in PROTOCOLS):
            yield from missing_arguments(owner + name, wanted, found)
        if inspect.isclass(wanted) and not inspect.isclass(theirs):
            members = [each for each in dir(wanted) if each[0] != "_" or each in PROTOCOLS]
            # Attributes that fit makes are looked for on fitted estimators.
            members = [each for each in members if not re.fullmatch(r"\w+[a-z]_", each)]
            yield from gaps(f"{owner}{name}.", wanted, found, members)


def test_modules():
    names = {module.name for module in pkgutil.iter_modules(xgboost.__path__)}
    absent = {name for name in names if name[0] != "_" and not find_spec(f"gpuboost.{name}")}
    assert absent <= LISTED


def test_names_and_signatures():
    callbacks = xgboost.callback.__all__
    assert set(gaps("", xgboost, gpuboost, xgboost.__all__)) <= LISTED
    assert set(gaps("callback.", xgboost.callback, gpuboost.callback, callbacks)) <= LISTED


def test_the_walk_notices_what_is_missing():
    class Partial:
        class Booster:
            def __init__(self, cache=None, params=None): ...
            def predict(self, data): ...

    found = set(gaps("", xgboost, Partial, ["Booster", "cv"]))
    assert found > {"cv", "Booster(params=)", "Booster.eval", "Booster.predict(pred_leaf=)"}
    assert "Booster.predict(data=)" not in found


@pytest.mark.parametrize("name", [name for name in xgboost.__all__ if name.startswith("XGB")])
def test_attributes_of_fitted_estimators(name):
    def attributes(library, **options):
        model = getattr(library, name)(n_estimators=2, **options)
        queries = {"qid": np.zeros(8)} if name == "XGBRanker" else {}
        model.fit(np.arange(8.0)[:, None], np.arange(8) // 4, **queries)
        found = {each for each in dir(model) if each[0] != "_" and hasattr(model, each)}
        return found | set(model.get_params())

    missing = attributes(xgboost, n_jobs=1) - attributes(gpuboost, device="reference")
    assert missing <= LISTED


def leaves(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield from leaves(value) if isinstance(value, dict | list) else [(key, value)]


CONFIGURATIONS = [
    *({"objective": name} for name in OBJECTIVES if name != "reg:expectileerror"),  # from 3.3
    *({"booster": name} for name in ("dart", "gblinear")),
    *({"tree_method": name} for name in ("exact", "approx")),
]


def test_parameters_are_accepted_at_xgboosts_defaults():
    """XGBoost's saved configurations name every parameter that it has."""
    matrix, defaults = xgboost.DMatrix(np.eye(4), [0, 1, 0, 1]), {}
    for params in CONFIGURATIONS:
        classes = 2 if params.get("objective", "").startswith("multi") else 0
        params = params | {"num_class": classes, "quantile_alpha": 0.5, "verbosity": 0}
        with xgboost.config_context():  # its verbosity is global
            config = xgboost.Booster(params, [matrix]).save_config()
        defaults |= leaves(json.loads(config)["learner"])
    assert defaults.keys() > {"eta", "rate_drop", "huber_slope", "lambdarank_unbiased"}

    for name in defaults.keys() - STATE - LISTED:
        parse_params({name: defaults[name], "verbosity": 0})
    with gpuboost.config_context(**xgboost.get_config()):
        assert gpuboost.get_config()["verbosity"] == xgboost.get_config()["verbosity"]


def test_objectives_are_xgboosts():
    with pytest.raises(xgboost.core.XGBoostError) as refusal:
        xgboost.train({"objective": "none"}, xgboost.DMatrix(np.eye(2), [0, 1]))
    names = re.findall(r"Objective candidate: (\S+)", str(refusal.value))
    assert len(names) > 15
    assert {parse_params({"objective": name}).objective for name in names} <= OBJECTIVES.keys()
