"""The bar chart of feature importances."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from gpuboost.errors import XGBoostError
from gpuboost.model.describe import FeatureMap, printable
from gpuboost.model.importance import importance
from gpuboost.optional import require
from gpuboost.plotting.common import LITERAL, MAX_INCHES, brief, model_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_INCHES_PER_BAR = 0.22
_LONGEST_NAME = 48


def plot_importance(
    booster: Any,
    ax: "Axes | None" = None,
    *,
    height: float = 0.6,
    xlim: tuple[float, float] | None = None,
    ylim: tuple[float, float] | None = None,
    title: str | None = "Feature importance",
    xlabel: str | None = "Importance score",
    ylabel: str | None = "Features",
    fmap: FeatureMap = "",
    importance_type: str = "weight",
    max_num_features: int | None = None,
    grid: bool = True,
    show_values: bool = True,
    values_format: str | None = None,
    **kwargs: Any,
) -> "Axes":
    """Draw a bar for each feature that splits, the most important on top.

    `booster` is a Booster, an estimator, or a dict of scores by name. `values_format` is a
    format string in ``v``, such as ``"{v:.2f}"``. Other keywords go to ``Axes.barh``.
    """
    is_scores = isinstance(booster, Mapping)
    scores = booster if is_scores else importance(model_of(booster), importance_type, fmap)
    if not scores:
        raise XGBoostError("There are no importances to plot: no tree of this model has a split.")
    if max_num_features is not None and max_num_features < 1:
        raise XGBoostError(f"max_num_features must be at least 1, not {max_num_features}.")
    ranked = sorted(scores.items(), key=lambda item: -item[1])[:max_num_features]
    names, values = zip(*reversed(ranked), strict=True)

    if ax is None:
        plt = require("matplotlib.pyplot", "plot")
        width, least = plt.rcParams["figure.figsize"]
        tall = min(max(least, 1 + _INCHES_PER_BAR * len(names)), MAX_INCHES)
        ax = plt.figure(figsize=(width, tall), layout="tight").add_subplot()
    bars = ax.barh(range(len(names)), values, height=height, **kwargs)
    ax.set_yticks(range(len(names)), [_shortened(str(name)) for name in names], **LITERAL)
    if show_values:
        texts = [brief(v) if values_format is None else values_format.format(v=v) for v in values]
        ax.bar_label(bars, texts, padding=3, fontsize="small")
        ax.margins(x=0.16)
    ax.set(title=title, xlabel=xlabel, ylabel=ylabel, axisbelow=True)
    ax.set_xlim(xlim or ax.get_xlim())
    ax.set_ylim(ylim or (-1, len(names)))
    ax.grid(False)
    if grid:
        ax.grid(axis="x", alpha=0.4)
    return ax


def _shortened(name: str) -> str:
    """Keep both ends, since generated names often differ only at one."""
    name, half = printable(name), _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}"
