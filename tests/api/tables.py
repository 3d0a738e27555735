"""Small seeded tables, and the measures that the tests share."""

import numpy as np

import gpuboost as xgb


def regression(n_rows=300, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4)).astype(np.float32)
    y = 2 * X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=n_rows)
    return X, y.astype(np.float32)


def classification(n_classes=2, n_rows=300, seed=0):
    X, y = regression(n_rows, seed)
    return X, np.digitize(y, np.linspace(-3, 3, n_classes + 1)[1:-1])


def coarse(n_rows=2000, seed=0):
    """Few distinct values, so that XGBoost has the same cuts and, in shallow trees, splits."""
    X, y = regression(n_rows, seed)
    return np.round(X * 2).clip(-3, 3), y


def matrices():
    return xgb.DMatrix(*regression()), xgb.DMatrix(*regression(200, seed=1))


def trees(booster):
    return booster.get_dump(with_stats=True)


def squared_error(margin, dtrain):
    return margin - dtrain.get_label(), np.ones(margin.shape)


def rmse(y, predictions):
    return float(np.sqrt(np.mean((np.asarray(y, np.float64) - predictions) ** 2)))
