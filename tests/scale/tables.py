"""A table with every awkward feature, and ways to hand it over in parts."""

from itertools import pairwise

import numpy as np
import pandas as pd

import gpuboost as xgb

# Rows, columns and rounding are all drawn, and early stopping ends it.
PARAMS = {"subsample": 0.7, "colsample_bynode": 0.8, "max_depth": 4, "eta": 1.0, "max_bin": 32}


def table(n_rows, seed=0):
    """The last rows alone have one category, and the only missing value of one column."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "normal": rng.normal(size=n_rows),
            "holes": np.where(rng.random(n_rows) < 0.2, np.nan, rng.random(n_rows)),
            "count": rng.integers(0, 9, n_rows),
            "word": rng.choice(list("bcdefgh"), n_rows),
            "size": pd.Categorical(rng.choice([0.5, 2.5, 10.5], n_rows)),
        }
    )
    X.loc[n_rows - 5 :, "word"] = "a"
    X.loc[n_rows - 1, "normal"] = np.nan
    signal = X["count"] / 4 + (X.word < "e") + X.holes.isna() - X.normal.fillna(0).abs()
    y = (signal + 2 * rng.normal(size=n_rows)).to_numpy()
    return X, {"label": y, "weight": rng.integers(0, 4, n_rows).astype(float)}


def spans(n_rows, shares):
    return [slice(*pair) for pair in pairwise([0, *(int(s * n_rows) for s in shares), n_rows])]


class Batches(xgb.DataIter):
    """Uneven batches, one of them empty."""

    def __init__(self, X, fields, shares=(0.01, 0.01, 0.6), **options):
        super().__init__(**options)
        self.X, self.fields, self.spans = X, fields, spans(X.shape[0], shares)

    def reset(self):
        self.coming = iter(self.spans)

    def next(self, input_data):
        if rows := next(self.coming, None):
            input_data(data=self.X[rows], **{k: v[rows] for k, v in self.fields.items()})
        return rows is not None


def outcome(booster):
    return bytes(booster.save_raw()), booster.evals_result


def fit(params, dtrain, dtest=None, rounds=4, **options):
    evals = [] if dtest is None else [(dtrain, "train"), (dtest, "test")]
    return outcome(xgb.train(params, dtrain, rounds, evals, verbose_eval=False, **options))
