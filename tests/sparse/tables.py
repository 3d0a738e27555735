"""Sparse tables whose dense forms are the independent answer."""

import numpy as np

import gpuboost as xgb

CATEGORIES = ["c", *["q"] * 23]


def table(n_rows=500, n_columns=24, *, seed=0, dtype=np.float32, share=0.1):
    """Column 0 holds codes, 1 is full, 2 is empty and 3 has NaN; some rows have one entry."""
    rng = np.random.default_rng(seed)
    cells = rng.normal(size=(n_rows, n_columns)).astype(dtype)
    cells[:, 0] = rng.integers(1, 7, n_rows)
    listed = rng.random(cells.shape) < share
    listed[:, 0], listed[:, 3] = rng.random((2, n_rows)) < 0.4
    listed[:, 2] = listed[::7] = False
    listed[:, 1] = True
    cells[~listed] = 0
    label = cells[:, 1:8].sum(axis=1) + cells[:, 0] % 3 + rng.normal(size=n_rows) / 4
    holes = rng.random(n_rows) < 0.1
    cells[holes, 3] = np.nan
    return cells, label + 2 * holes


def model_bytes(params, train, rounds=3, **options):
    return bytes(xgb.train(params, train, rounds, **options).save_raw())
