"""Write tiny models with the installed XGBoost, and its predictions, into files/.

Run it once in an environment for each XGBoost version; it does not need gpuboost.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost as xgb

VERSION = tuple(int(part) for part in xgb.__version__.split(".")[:2])
COLOURS = ["blue", "green", "grey", "pink", "red", "white"]
SIZES = [-5, 10, 200]


def table(n_rows, seed):
    """Two numbers and two category codes a row, a tenth of them missing."""
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(n_rows, 2)).round(2)
    values = np.column_stack([numbers, rng.integers(0, 6, n_rows), rng.integers(0, 3, n_rows)])
    values[rng.random(values.shape) < 0.1] = np.nan
    return values.astype(np.float32)


def frame(values):
    codes = np.nan_to_num(values[:, 2:], nan=-1).astype(int)
    return pd.DataFrame(
        {
            "a": values[:, 0],
            "b": values[:, 1],
            "colour": pd.Categorical.from_codes(codes[:, 0], COLOURS),
            "size": pd.Categorical.from_codes(codes[:, 1], SIZES),
        }
    )


def cases(values):
    """Yield a name, a file suffix, parameters and labels."""
    a, b, colour, size = np.nan_to_num(values).T
    y = a + b / 2 + 2 * (colour % 2) + 1.5 * (size == 1) + 3 * np.isnan(values[:, 1])
    three = np.digitize(y, [0.5, 2])
    yield "categorical", "json", {"objective": "binary:logistic", "max_depth": 3}, y > 2
    yield "classes", "ubj", {"objective": "multi:softprob", "num_class": 3}, three
    yield "dart", "json", {"booster": "dart", "rate_drop": 0.5, "one_drop": 1}, y
    yield "pruned", "ubj", {"tree_method": "exact", "gamma": 12, "max_depth": 4}, y
    yield "forest", "json", {"objective": "count:poisson", "num_parallel_tree": 2}, np.abs(y)
    if VERSION >= (2, 0):
        yield "vector", "json", {"multi_strategy": "multi_output_tree"}, np.column_stack([y, a])


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    train, test = table(300, seed=0), table(12, seed=1)
    expected = {}
    for name, suffix, params, label in cases(train):
        wrap = frame if name == "categorical" else np.asarray
        data = xgb.DMatrix(wrap(train), label, enable_categorical=True)
        booster = xgb.train({"tree_method": "hist", "max_depth": 2, **params}, data, 2)
        booster.save_model(folder / f"{name}.{suffix}")
        rows = xgb.DMatrix(wrap(test), enable_categorical=True)
        expected[f"{name}.{suffix}"] = booster.predict(rows, output_margin=True).tolist()
    (folder / "margins.json").write_text(json.dumps({"rows": test.tolist(), "margins": expected}))


if __name__ == "__main__":
    root = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "files"
    main(root / "xgboost-{}.{}".format(*VERSION))
