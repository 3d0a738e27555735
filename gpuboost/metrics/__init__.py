"""The built-in metrics, by name."""

import math
from difflib import get_close_matches

from gpuboost.errors import XGBoostError
from gpuboost.metrics import auc, ordered
from gpuboost.metrics.means import MEANS, USER_LOSS
from gpuboost.metrics.metric import Metric, Request, Sorting
from gpuboost.objectives import default_metric
from gpuboost.params import Params

_RANK = "a rank from 1", lambda rank: 1 <= rank < 2**32 and rank.is_integer()

METRICS: dict[str, Metric] = {
    **MEANS,
    "loss": USER_LOSS,
    "auc": Sorting(auc.auc, maximise=True),
    "aucpr": Sorting(auc.aucpr, maximise=True),
    "ams": Sorting(auc.ams, maximise=True, options=("a share", lambda share: 0 <= share <= 1)),
    "ndcg": Sorting(ordered.ndcg, maximise=True, options=_RANK, takes_minus=True),
    "map": Sorting(ordered.average_precision, maximise=True, options=_RANK, takes_minus=True),
    "pre": Sorting(ordered.precision, maximise=True, options=_RANK),
    "cox-nloglik": Sorting(ordered.cox_loss),
}


def metric_names(params: Params) -> tuple[str, ...]:
    if params.eval_metric or params.disable_default_eval_metric:
        return tuple(params.eval_metric)
    return (default_metric(params),)


def is_builtin(name: str) -> bool:
    return name.removesuffix("-").partition("@")[0] in METRICS


def maximises(name: str) -> bool:
    return get_metric(name)[0].maximise


def get_metric(name: str) -> tuple[Metric, Request]:
    base, at, text = name.removesuffix("-").partition("@")
    if base not in METRICS or (name.endswith("-") and not METRICS[base].takes_minus):
        close = get_close_matches(base, METRICS, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(METRICS)}."
        raise XGBoostError(f"Unknown metric {name!r}. {hint}")
    metric = METRICS[base]
    if not at:
        return metric, Request(name, None, name.endswith("-"))
    if metric.options is None:
        raise XGBoostError(f"The metric {base} takes no '@' value, as in {name!r}.")
    try:
        option = float(text)
    except ValueError:
        option = math.nan
    meaning, is_allowed = metric.options
    if not is_allowed(option):
        raise XGBoostError(f"The metric {name!r} needs a number after '@': {meaning}.")
    return metric, Request(name, option, name.endswith("-"))
