"""The built-in metrics, by name."""

from difflib import get_close_matches

from gpuboost.errors import XGBoostError
from gpuboost.metrics.auc import Auc
from gpuboost.metrics.means import MEANS, Mean

Metric = Mean | Auc
METRICS: dict[str, Metric] = {**MEANS, "auc": Auc()}


def is_builtin(name: str) -> bool:
    return name.partition("@")[0] in METRICS


def maximises(name: str) -> bool:
    return get_metric(name)[0].maximise


def get_metric(name: str) -> tuple[Metric, float]:
    """The metric, and the number after its "@" or the default for that."""
    base, at, text = name.partition("@")
    if base not in METRICS:
        close = get_close_matches(base, METRICS, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(METRICS)}."
        raise XGBoostError(f"Unknown metric {name!r}. {hint}")
    metric = METRICS[base]
    if not at:
        return metric, metric.default_option or 0.0
    if metric.default_option is None:
        raise XGBoostError(f"The metric {base} takes no '@' value, as in {name!r}.")
    try:
        return metric, float(text)
    except ValueError:
        raise XGBoostError(f"The metric {name!r} needs a number after '@'.") from None
