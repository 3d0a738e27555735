"""The manual's examples of objectives and of sparse input run as written."""

import re
from pathlib import Path

import numpy as np


def run(page):
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
    return names


def test_objectives():
    names = run("objectives.md")
    values, label = names["X"], names["y"]
    assert names["robust"].score(values, label) > 0.9
    assert 0.7 < np.mean((names["low"] < label) & (label < names["high"])) < 0.9
    assert names["grades"][names["qid"] == 0][names["best_first"][0]] == 2
    for model, sign in ("cox", -1), ("aft", 1):
        assert sign * np.corrcoef(np.log(names[model].predict(values)), label)[0, 1] > 0.8


def test_sparse():
    names = run("sparse.md")
    assert names["model"].score(names["X"], names["y"]) > 0.2
