"""The Python examples of the README and of every page of the manual run as written."""

import re
from pathlib import Path

import pandas as pd
import pytest

import gpuboost
from tests.api.tables import regression
from tests.conftest import EMULATED

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {
    page.name: re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.M)
    for page in PAGES
}


def what_the_reader_has():
    """What pages that show only fragments take for granted."""
    (X_train, y_train), (X_valid, y_valid) = regression(), regression(seed=1)
    model = gpuboost.XGBRegressor(n_estimators=3, max_depth=2, validation_fraction=0.2)
    booster = model.fit(X_train, y_train).get_booster()
    data = new_data = gpuboost.DMatrix(X_valid, y_valid)
    pd.DataFrame(X_train).add_prefix("x").assign(price=y_train).to_parquet("part.parquet")
    training_paths = test_paths = ["part.parquet"]
    return {**locals(), "gpuboost": gpuboost, "xgb": gpuboost}


@pytest.mark.parametrize("page", [page for page, blocks in EXAMPLES.items() if blocks])
def test_the_examples_run(page, request, tmp_path, monkeypatch):
    import matplotlib.pyplot as plt

    if page == "kernels.md" and not EMULATED:
        pytest.skip("its example reads the emulator's counters")
    # Code under `if __name__ == "__main__"` starts a cluster, and is only compiled.
    code = "\n".join(EXAMPLES[page]).replace("/mnt/scratch", ".")
    for tool in ("mlflow", "wandb"):
        if tool in code.lower():
            request.getfixturevalue(tool)
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    is_fragment = "import gpuboost" not in code or page in ("plots.md", "scaling.md")
    exec(compile(code, page, "exec"), what_the_reader_has() if is_fragment else {})
    plt.close("all")
