"""The objective in a file: its name, its block of parameters, and the intercept."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpuboost.formulas import links
from gpuboost.model.codec import fields
from gpuboost.model.codec.fields import field, require

_REGRESSION = "reg_loss_param", {"scale_pos_weight": 1.0}
_SOFTMAX = "softmax_multiclass_param", {"num_class": 0}
_RANKING = (
    "lambdarank_param",
    {
        "lambdarank_bias_norm": 1.0,
        "lambdarank_normalization": True,
        "lambdarank_num_pair_per_sample": 2**32 - 1,
        "lambdarank_pair_method": "topk",
        "lambdarank_score_normalization": True,
        "lambdarank_unbiased": False,
        "ndcg_exp_gain": True,
    },
)
# Each block's name, and its parameters with their defaults, which also give their types.
_BLOCKS: dict[str, tuple[str, Mapping[str, Any]]] = {
    "reg:squarederror": _REGRESSION,
    "reg:squaredlogerror": _REGRESSION,
    "reg:logistic": _REGRESSION,
    "reg:gamma": _REGRESSION,
    "binary:logistic": _REGRESSION,
    "binary:logitraw": _REGRESSION,
    "reg:pseudohubererror": ("pseudo_huber_param", {"huber_slope": 1.0}),
    "reg:quantileerror": ("quantile_loss_param", {"quantile_alpha": []}),
    "reg:expectileerror": ("expectile_loss_param", {"expectile_alpha": []}),
    "reg:tweedie": ("tweedie_regression_param", {"tweedie_variance_power": 1.5}),
    "count:poisson": ("poisson_regression_param", {"max_delta_step": 0.7}),
    "multi:softmax": _SOFTMAX,
    "multi:softprob": _SOFTMAX,
    "survival:aft": (
        "aft_loss_param",
        {"aft_loss_distribution": "normal", "aft_loss_distribution_scale": 1.0},
    ),
    "rank:ndcg": _RANKING,
    "rank:map": _RANKING,
    "rank:pairwise": _RANKING,
}

# From these versions on, XGBoost clamps base_score on its way to a margin.
_EPSILON = np.float32(1e-6)
_CLAMPS: dict[links.Link, tuple[tuple[int, int], Any, Any]] = {
    links.LOGIT: ((3, 2), _EPSILON, 1 - _EPSILON),
    links.LOG: ((3, 5), _EPSILON, np.inf),
}


def write_objective(name: str, params: Mapping[str, Any]) -> dict[str, Any]:
    if name not in _BLOCKS:
        return {"name": name}
    key, defaults = _BLOCKS[name]
    block = {p: _spell(params.get(p, default), default) for p, default in defaults.items()}
    return {"name": name, key: block}


def _spell(value: Any, default: Any) -> str:
    if isinstance(default, list):
        return spell_floats(np.atleast_1d(value))
    return str(int(value)) if isinstance(default, int) else str(value)


def spell_floats(values: np.ndarray) -> str:
    return f"[{','.join(str(value) for value in values.astype(np.float32))}]"


def read_objective(objective: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The name, and the parameters that differ from their defaults."""
    name = field(objective, "name", str)
    name = "reg:squarederror" if name == "reg:linear" else name
    require(name in links.OBJECTIVE_LINKS, f"its objective, {fields.shown(name)}, is unknown")
    key, defaults = _BLOCKS.get(name, ("", {}))
    block = field(objective, key, dict, {})
    values = {p: _parse(block, p, default) for p, default in defaults.items() if p in block}
    return name, {p: value for p, value in values.items() if value != defaults[p]}


def _parse(block: dict[str, Any], key: str, default: Any) -> Any:
    if isinstance(default, int):
        return type(default)(fields.count(block, key, 2**32 - 1))
    text = field(block, key, str)
    if isinstance(default, str):
        fields.require_unicode([text], repr(key))
        return text
    if isinstance(default, list) and text == "[]":
        return []
    # The shortest spelling turns XGBoost's 0.699999988 back into the 0.7 that was given.
    values = [float(str(value)) for value in fields.floats_in_text(text, key)]
    return values if isinstance(default, list) else values[0]


def base_score_of(name: str, intercept: np.ndarray) -> np.ndarray:
    """The nearest float32 base_score that every XGBoost takes."""
    low, high = np.finfo(np.float32).min, np.finfo(np.float32).max
    link = links.OBJECTIVE_LINKS[name]
    if link in _CLAMPS:
        low, high = _CLAMPS[link][1], min(high, _CLAMPS[link][2])
    return np.clip(links.from_margin(name, intercept), low, high).astype(np.float32)


def spell_base_score(base_score: np.ndarray) -> str:
    """A bare number where it can be: XGBoost before 3.1 reads any list as 0.5, in silence."""
    return str(base_score[0]) if len(np.unique(base_score)) == 1 else spell_floats(base_score)


def read_base_score(params: dict[str, Any], n_outputs: int) -> np.ndarray:
    values = fields.floats_in_text(field(params, "base_score", str), "base_score")
    require(
        len(values) in (1, n_outputs),
        f"'base_score' has {len(values):,} entries for {n_outputs:,} outputs",
    )
    return np.resize(values, n_outputs)


def intercept_of(name: str, base_score: np.ndarray, version: tuple[int, ...]) -> np.ndarray:
    """The margins that XGBoost `version` starts from."""
    link = links.OBJECTIVE_LINKS[name]
    if link in _CLAMPS:
        problem = f"'base_score' is outside the range of {name}"
        since, low, high = _CLAMPS[link]
        require(((base_score >= 0) & (base_score <= np.ceil(high))).all(), problem)
        if version >= since:
            base_score = np.clip(base_score, low, high)
        require(((base_score > 0) & (base_score < np.ceil(high))).all(), problem)
    if link is links.LOGIT:
        # XGBoost takes the logit from 1 / p in float32, which shows when p is near 1.
        base_score = 1 / (1 / np.maximum(base_score, np.finfo(np.float32).tiny)).astype(np.float64)
    return links.to_margin(name, base_score)
