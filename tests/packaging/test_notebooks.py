"""Notebooks are kept without outputs; `make notebooks` executes them."""

import json
from pathlib import Path


def test_notebooks_hold_no_outputs():
    paths = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))
    cells = [cell for path in paths for cell in json.loads(path.read_bytes())["cells"]]
    assert cells
    assert not [cell["source"] for cell in cells if cell.get("outputs")]
