"""A small learnable problem for each objective, and each loss as a textbook writes it."""

import numpy as np
from scipy import stats

import gpuboost as xgb

LEVELS = [0.1, 0.5, 0.9]
OPTIONS = {
    "reg:pseudohubererror": {"huber_slope": 0.7},
    "reg:quantileerror": {"quantile_alpha": LEVELS},
    "reg:expectileerror": {"expectile_alpha": LEVELS},
    "reg:tweedie": {"tweedie_variance_power": 1.3},
    "survival:aft": {"aft_loss_distribution_scale": 0.8},
    "multi:softprob": {"num_class": 3},
    "multi:softmax": {"num_class": 3},
}
NOISES = {"normal": stats.norm, "logistic": stats.logistic, "extreme": stats.gumbel_l}


def problem(objective, n_rows=600, weighted=True):
    """The parameters, the values, and the DMatrix's other arguments. Labels rise with column 0."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(n_rows, 3))
    noisy = values[:, 0] + 0.5 * rng.normal(size=n_rows)
    fields = {"label": noisy, "weight": rng.uniform(0.5, 2, n_rows)}
    family = objective.partition(":")[0]
    if objective in ("reg:gamma", "reg:squaredlogerror"):
        fields["label"] = np.exp(noisy)
    elif objective in ("reg:tweedie", "count:poisson"):
        fields["label"] = rng.poisson(np.exp(noisy)) * 1.0
    elif objective == "reg:logistic":
        fields["label"] = 1 / (1 + np.exp(-noisy))
    elif family == "binary" or objective == "rank:map":
        fields["label"] = (noisy > 0.5) * 1.0
    elif family in ("multi", "rank"):
        fields["label"] = np.digitize(noisy, [0, 1]) * 1.0
    elif objective == "survival:cox":
        time = np.ceil(20 * np.exp(-noisy))
        fields["label"] = np.where(rng.random(n_rows) < 0.7, time, -time)
    elif objective == "survival:aft":
        time, kind = np.exp(fields.pop("label")), rng.integers(4, size=n_rows)
        fields["label_lower_bound"] = time * np.array([1, 0.7, 0, 0.7])[kind]
        fields["label_upper_bound"] = time * np.array([1, 1.3, 1.3, np.inf])[kind]
    if family == "rank":
        # Unsorted, from one document up to a few warps of them.
        fields["qid"] = np.unique((rng.random(n_rows) ** 4 * 40).astype(int), return_inverse=True)[
            1
        ]
        fields["weight"] = rng.uniform(0.5, 2, fields["qid"].max() + 1)
    if not weighted:
        del fields["weight"]
    return (
        {"objective": objective, "device": "reference", **OPTIONS.get(objective, {})},
        values,
        fields,
    )


def train(params, values, fields, rounds=3):
    """The booster, and its scores on the training data."""
    matrix, log = xgb.DMatrix(values, **fields), {}
    evals = [(matrix, "train")]
    booster = xgb.train(params, matrix, rounds, evals, evals_result=log, verbose_eval=False)
    return booster, log["train"]


def level_weights(residual):
    return np.where(residual >= 0, 1 - np.array(LEVELS), LEVELS)


def aft_loss(margin, fields, noise="normal", scale=0.8):
    lower, upper = (fields[f"label_{end}_bound"][:, None] for end in ("lower", "upper"))
    with np.errstate(all="ignore"):
        low, high = ((np.log(bound) - margin) / scale for bound in (lower, upper))
        law = NOISES[noise]
        chance = np.where(low > 0, law.sf(low) - law.sf(high), law.cdf(high) - law.cdf(low))
        return -np.log(np.where(lower == upper, law.pdf(low) / (scale * lower), chance))


def cox_loss(margin, label, weight):
    at_risk = np.abs(label)[None, :] >= np.abs(label)[:, None]
    return (weight * (np.log(at_risk @ (weight * np.exp(margin))) - margin))[label > 0].sum()


def _logistic(m, y):
    return np.logaddexp(0, m) - y * m


def _softmax(m, y):
    return np.logaddexp.reduce(m, 1, keepdims=True) - np.take_along_axis(m, y.astype(int), 1)


# Of (rows, outputs) margins and a column of labels. Expectiles take predictions.
LOSSES = {
    "reg:squarederror": lambda m, y: (m - y) ** 2 / 2,
    "reg:squaredlogerror": lambda m, y: (np.log1p(m) - np.log1p(y)) ** 2 / 2,
    "reg:pseudohubererror": lambda m, y: np.hypot(0.7, m - y),
    "reg:absoluteerror": lambda m, y: np.abs(m - y),
    "reg:quantileerror": lambda m, y: level_weights(m - y) * np.abs(m - y),
    "reg:expectileerror": lambda m, y: level_weights(m - y) * (m - y) ** 2 / 2,
    "reg:logistic": _logistic,
    "reg:gamma": lambda m, y: y * np.exp(-m) + m,
    "reg:tweedie": lambda m, y: np.exp(0.7 * m) / 0.7 + y * np.exp(-0.3 * m) / 0.3,
    "count:poisson": lambda m, y: np.exp(m) - y * m,
    "binary:logistic": _logistic,
    "binary:logitraw": _logistic,
    "binary:hinge": lambda m, y: np.maximum(1 - (2 * y - 1) * m, 0),
    "multi:softprob": _softmax,
    "multi:softmax": _softmax,
}
