"""A seeded table with a task for each family of objectives, and each way of growing."""

import numpy as np

import gpuboost as xgb

N_ROWS = 90
TASKS = {
    "reg:squarederror": {},
    "reg:absoluteerror": {"tree_method": "approx"},
    "reg:quantileerror": {"quantile_alpha": [0.1, 0.9], "multi_strategy": "multi_output_tree"},
    "reg:expectileerror": {"expectile_alpha": [0.3, 0.7]},
    "reg:gamma": {"booster": "dart", "rate_drop": 0.5},
    "count:poisson": {"grow_policy": "lossguide", "max_leaves": 4},
    "binary:logistic": {"tree_method": "exact"},
    "multi:softprob": {"num_class": 3, "num_parallel_tree": 2},
    "rank:ndcg": {"lambdarank_pair_method": "mean"},
    "survival:cox": {"sampling_method": "gradient_based"},
}


def table(seed=0):
    """Four float32 columns with zeros and missing values, and a signal in all of them."""
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(N_ROWS, 4)) * (rng.random((N_ROWS, 4)) < 0.7)).astype(np.float32)
    signal = X @ [1, -0.7, 0.5, 0.3] + rng.normal(0, 0.2, N_ROWS)
    X[rng.random(X.shape) < 0.1] = np.nan
    return X, signal


def task(objective, seed=0, device="reference"):
    """Parameters, features, and the keywords of a DMatrix."""
    X, signal = table(seed)
    fields = {"label": np.exp(signal / 2)}
    if objective.startswith(("multi", "rank", "count", "binary")):
        fields["label"] = np.digitize(signal, [0] if "binary" in objective else [-0.5, 0.5])
    if objective.startswith("rank"):
        fields["qid"] = np.arange(N_ROWS) % 5
    shared = {"max_depth": 2, "subsample": 0.7, "min_child_weight": 0.1, "seed": seed}
    return {"objective": objective, "device": device, **shared, **TASKS[objective]}, X, fields


def fit(params, X, fields, rounds=3, **arguments):
    return xgb.train(params, xgb.DMatrix(X, **fields), rounds, **arguments)
