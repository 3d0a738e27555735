"""The examples on the manual's page for the Python interface run as written."""

import re
from pathlib import Path


def test_the_examples_run(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "python-api.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert names["loaded"].score(names["X_valid"], names["y_valid"]) > 0.9
    assert names["more"].num_boosted_rounds() == names["booster"].best_iteration + 11
