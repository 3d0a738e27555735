"""Fill the cache of CPU kernels, by training and predicting once in each common way."""

import numpy as np

import gpuboost

JOBS = [
    {"objective": "reg:squarederror", "eval_metric": ["rmse"]},
    {"objective": "binary:logistic", "eval_metric": ["logloss", "error", "auc"]},
    {"objective": "multi:softprob", "eval_metric": ["mlogloss", "merror", "auc"], "num_class": 2},
    {"subsample": 0.5, "colsample_bynode": 0.5, "grow_policy": "lossguide", "max_leaves": 8},
    {"tree_method": "approx"},
    {"tree_method": "exact"},
]

rng = np.random.default_rng(0)
x = rng.integers(10, size=(100_000, 4)).astype(np.float32)
y = x[:, 0] > x[:, 1]
for params in JOBS:
    types = ["q" if params.get("tree_method") == "exact" else "c", "q", "q", "q"]
    train, test = (gpuboost.DMatrix(x[:n], y[:n], feature_types=types) for n in (len(x), 100))
    evals = [(train, "train"), (test, "test")]
    model = gpuboost.train(params | {"device": "cpu"}, train, 2, evals=evals, verbose_eval=False)
    model.predict(train)
    model.predict(test)
    model.predict(test, output_margin=True)
    model.predict(test, pred_leaf=True)
