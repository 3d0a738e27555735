"""Seeded training problems, which between them reach every branch of the core."""

import os
from dataclasses import dataclass

import numpy as np

from tests.core.fitting import make_dataset

N_CASES = int(os.environ.get("GPUBOOST_PARITY_CASES", "32"))
FIRST_SEED = int(os.environ.get("GPUBOOST_PARITY_SEED", "0"))

_ROWS = [1, 2, 7, 31, 33, 65, 100, 257, 700, 1025, 2049, 4500]
_FEATURES = [1, 2, 3, 5, 8, 9, 13, 17, 31, 32, 33, 40, 65, 70]
_METRICS = {
    "reg:squarederror": ["rmse", "mae"],
    "reg:logistic": ["rmse", "logloss"],
    "binary:logistic": ["logloss", "error", "error@0.3", "auc"],
    "multi:softprob": ["mlogloss", "merror", "auc"],
    "multi:softmax": ["mlogloss", "merror"],
}
_CHOICES = {
    "eta": [0.05, 1.0],
    "lambda": [0, 0.1, 30],
    "alpha": [0.01, 2],
    "gamma": [0.01, 3],
    "min_child_weight": [0, 0.2, 12],
    "max_delta_step": [0.1, 2],
    "max_bin": [2, 3, 16, 255, 257, 1000, 65_536],
    "subsample": [0.05, 0.5, 0.9],
    "colsample_bytree": [0.3, 0.8],
    "colsample_bylevel": [0.3, 0.8],
    "colsample_bynode": [0.3, 0.8],
    "seed": [1, -5, 2**40 + 3],
    "max_cat_to_onehot": [1, 9, 1000],
    "max_cat_threshold": [1, 2, 5, 1000],
}
# The reference searches about this many (node, feature) pairs in half a second.
_SEARCHES = 2500


@dataclass(frozen=True)
class Case:
    params: dict
    rounds: int
    values: np.ndarray  # the training rows, then the held-out ones
    n_train: int
    n_categories: dict
    fields: dict  # the label, weight and base margin of all the rows
    feature_weights: np.ndarray | None = None
    histogram_bytes: int | None = None  # in place of the back end's budget

    def datasets(self, place=np.asarray):
        """Fresh training and held-out data, so that no back end sees another's bins."""
        return [
            make_dataset(
                place(self.values[rows]),
                n_categories=self.n_categories,
                feature_weights=self.feature_weights,
                **{name: field[rows] for name, field in self.fields.items()},
            )
            for rows in (slice(self.n_train), slice(self.n_train, None))
        ]


def _pick(rng, options):
    return options[rng.integers(len(options))]


def _numeric_column(rng, n, dtype):
    normal, tiny = rng.normal(size=n), np.finfo(np.float32).smallest_subnormal
    edges = [-np.inf, -np.finfo(dtype).max, -1, -tiny, -0.0, 0.0, tiny, 3 * tiny, 1e-30, np.inf]
    kinds = [
        lambda: normal,
        lambda: normal,
        lambda: np.exp(6 * normal),
        lambda: np.round(normal * _pick(rng, [1, 10, 60])),
        lambda: normal > 0.8,
        lambda: np.where(rng.random(n) < 0.9, 0, normal),
        lambda: 1.7e9 + np.round(100 * normal),  # float32 merges neighbours
        lambda: rng.choice(edges, n),
        lambda: np.full(n, 2.5),
    ]
    return _pick(rng, kinds)().astype(dtype)


def _table(rng, n_rows, n_features, categorical_share):
    """Values, the categorical features' sizes, and what each feature adds to the signal."""
    dtype, missing_share = _pick(rng, [np.float32, np.float64]), _pick(rng, [0, 0.3, 0.9])
    values, n_categories = np.empty((n_rows, n_features), dtype), {}
    signal = np.zeros(n_rows)
    for feature in range(n_features):
        if rng.random() < categorical_share:
            count = n_categories[feature] = _pick(rng, [1, 2, 3, 4, 7, 33, 255, 256, 600])
            column = np.floor(count * rng.random(n_rows) ** _pick(rng, [1, 3])).astype(dtype)
            effect = rng.normal(size=count)[column.astype(int)]
        else:
            column = _numeric_column(rng, n_rows, dtype)
            effect = np.sin(np.searchsorted(np.sort(column), column) * (rng.normal() * 4 / n_rows))
        if rng.random() < missing_share:
            missing = rng.random(n_rows) < _pick(rng, [0.01, 0.3, 0.3, 0.95, 1])
            column[missing], effect[missing] = np.nan, rng.normal()
        values[:, feature] = column
        signal += effect * (1 + signal.clip(-1, 1) / 2)
    return _strided(rng, values), n_categories, signal / np.sqrt(n_features)


def _strided(rng, values):
    layouts = [
        lambda: values,
        lambda: np.asfortranarray(values),
        lambda: values[::-1, ::-1].copy()[::-1, ::-1],
        lambda: np.repeat(values, 2, axis=1)[:, ::2],
    ]
    return _pick(rng, layouts)()


def _fields(rng, signal, objective, n_outputs):
    n_rows = len(signal)
    noisy = signal[:, None] * rng.normal(size=n_outputs) + rng.normal(0, 0.3, (n_rows, n_outputs))
    if objective.startswith("multi:"):
        label = noisy.argmax(axis=1)[:, None]
    elif objective == "reg:squarederror":
        label = noisy * _pick(rng, [1, 1, 1, 1e-6, 1e8]) + _pick(rng, [0, 0, 1e9])
    else:
        label = noisy > 0 if objective == "binary:logistic" else 1 / (1 + np.exp(-noisy))
    fields = {"label": label.astype(_pick(rng, [np.float32, np.float64]))}
    if rng.random() < 0.4:
        weights = [
            rng.integers(0, 4, n_rows),
            0.5 + rng.random(n_rows),
            rng.lognormal(0, 3, n_rows),
        ]
        fields["weight"] = _pick(rng, weights).astype(np.float64)
        fields["weight"][[0, -1]] = 30  # neither part is too light to be accepted
    if rng.random() < 0.2:
        fields["base_margin"] = rng.normal(size=noisy.shape).astype(fields["label"].dtype)
    return fields


def _tree_params(rng, n_features, n_categories):
    params = {
        name: _pick(rng, options) for name, options in _CHOICES.items() if rng.random() < 0.25
    }
    params["tree_method"] = _pick(rng, ["hist", "hist", "approx"])
    params["max_depth"] = _pick(rng, [0, 0, 1, 2, 3, 4, 6, 6, 9, 20])
    params["num_parallel_tree"] = _pick(rng, [1, 1, 1, 1, 3])
    if rng.random() < 0.35:
        params["max_leaves"] = _pick(rng, [1, 2, 3, 7, 12, 40])
        params["grow_policy"] = _pick(rng, ["depthwise", "lossguide"])
    if rng.random() < 0.25:
        signs = rng.integers(-1, 2, n_features)
        signs[list(n_categories)] = 0
        params["monotone_constraints"] = tuple(signs.tolist())
    if rng.random() < 0.25:
        size = max(1, n_features // 2)
        groups = [rng.choice(n_features, size, replace=False) for _ in range(rng.integers(1, 4))]
        params["interaction_constraints"] = [group.tolist() for group in groups]
    return params


def make_case(seed, n_rows=None, n_features=None, *, searches=_SEARCHES, exact=False, **fixed):
    """A random problem with the parameters `fixed`, made small enough for so many `searches`."""
    rng = np.random.default_rng(seed)
    n_rows, n_features = n_rows or _pick(rng, _ROWS), n_features or _pick(rng, _FEATURES)
    objective = fixed.get("objective") or _pick(rng, [*_METRICS, "reg:squarederror"])
    has_classes = objective.startswith("multi:")
    n_outputs = _pick(rng, [2, 3, 5] if has_classes else [1, 1, 1, 2])
    n_held_out = _pick(rng, [1, 33, n_rows // 3 + 1])
    categorical_share = 0 if exact else _pick(rng, [0, 0, 0.3, 0.9])
    values, n_categories, signal = _table(rng, n_rows + n_held_out, n_features, categorical_share)
    fields = _fields(rng, signal, objective, n_outputs)

    params = _tree_params(rng, n_features, n_categories)
    metrics = [name for name in _METRICS[objective] if rng.random() < 0.5]
    params |= {"objective": objective, "eval_metric": metrics or None}
    if has_classes:
        params["num_class"] = n_outputs
    elif rng.random() < 0.2:
        params["scale_pos_weight"] = 3.5
    if exact:
        params |= {"tree_method": "exact", "max_leaves": 0, "max_bin": None}
    params |= fixed

    def cost():
        leaves = min(n_rows, 2 ** (params["max_depth"] or 30), params.get("max_leaves") or n_rows)
        return leaves * n_features * n_outputs * params["num_parallel_tree"]

    while "max_depth" not in fixed and cost() > searches and params["max_depth"] != 2:
        params["max_depth"] = max(2, min(params["max_depth"] or 12, 12) - 1)
    rounds = int(np.clip(searches // cost(), 2, 5))
    feature_weights = rng.integers(0, 4, n_features) * 1.5 if rng.random() < 0.2 else None
    budget = _pick(rng, [None, None, 1, 400_000])
    return Case(params, rounds, values, n_rows, n_categories, fields, feature_weights, budget)


def plain_case(n_rows, n_features, rounds=2, *, n_categories=None, **params):
    """Ordinary data with mild gradients, which go narrow where there are enough rows."""
    rng = np.random.default_rng(n_rows)
    values = rng.standard_normal((n_rows + 1000, n_features), np.float32)
    for feature, count in (n_categories or {}).items():
        values[:, feature] = rng.integers(count, size=len(values))
    signal = np.sin(2 * values[:, :8]).sum(axis=1) + values[:, 0] * values[:, -1].clip(-1, 1)
    values[rng.random(len(values)) < 0.1, 0] = np.nan
    signal += rng.normal(size=len(values))
    if "num_class" in params:
        label = np.floor(signal) % params["num_class"]
    else:
        label = signal > 0 if params.get("objective") == "binary:logistic" else signal
    fields = {"label": label.astype(np.float32)}
    return Case(params, rounds, values, n_rows, n_categories or {}, fields)
