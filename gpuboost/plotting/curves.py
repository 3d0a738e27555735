"""Learning curves: a metric by round, for each data set."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuboost.errors import XGBoostError
from gpuboost.model.describe import printable
from gpuboost.optional import require
from gpuboost.plotting.common import LITERAL, booster_of, model_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# By metric and then by data set: a score a round, or a mean and a standard deviation a round.
Curves = dict[str, dict[str, np.ndarray]]


def plot_learning_curve(
    source: Any,
    metric: str | None = None,
    *,
    ax: "Axes | None" = None,
    title: str | None = "Learning curve",
    log_scale: bool = False,
    grid: bool = True,
) -> "Axes":
    """Draw `metric`, by default the last, for every data set that was evaluated.

    `source` is a fitted estimator, a Booster from `train`, an ``evals_result`` dict or the
    table from `cv`, whose curves get a band of one standard deviation. A dashed line marks the
    round that early stopping kept.
    """
    curves, best = _read(source)
    if not curves:
        raise XGBoostError(
            "There are no scores to plot. Train with evals=, or fit with eval_set=; a model file "
            "does not keep them."
        )
    metric = list(curves)[-1] if metric is None else metric
    if metric not in curves:
        raise XGBoostError(f"There are no scores for {metric!r}, only for {list(curves)}.")

    if ax is None:
        ax = require("matplotlib.pyplot", "plot").figure(layout="tight").add_subplot()
    lines: list[Any] = []
    labels = [printable(str(name)) for name in curves[metric]]
    for scores in curves[metric].values():
        rounds, mean = np.arange(len(scores)), scores if scores.ndim == 1 else scores[:, 0]
        lines += ax.plot(rounds, mean, marker="o" if len(scores) == 1 else None)
        if scores.ndim == 2:
            band = mean - scores[:, 1], mean + scores[:, 1]
            ax.fill_between(rounds, *band, color=lines[-1].get_color(), alpha=0.2, linewidth=0)
    if best is not None:
        lines.append(ax.axvline(best, color="grey", linestyle="--", linewidth=1))
        labels.append(f"best round ({best})")
    # A legend leaves out labels that start with an underscore, so the names go in afterwards.
    for text, label in zip(ax.legend(lines, [" "] * len(lines)).get_texts(), labels, strict=True):
        text.set(text=label, **LITERAL)
    ax.set(title=title, xlabel="Round")
    ax.set_ylabel(printable(str(metric)), **LITERAL)
    ax.locator_params(axis="x", integer=True)
    if log_scale:
        ax.set_yscale("log")
    ax.grid(False)
    if grid:
        ax.grid(alpha=0.4)
    return ax


def _read(source: Any) -> tuple[Curves, int | None]:
    """The curves, and the place of the best round in them if it is known."""
    if not isinstance(source, Mapping) and not hasattr(source, "columns"):
        best_score = float(model_of(source).attributes.get("best_score", "nan"))
        curves = _from_log(booster_of(source).evals_result)
        return curves, _place_of(best_score, curves)
    if all(isinstance(source[key], Mapping) for key in source):
        return _from_log(source), None
    return _from_table(source), None


def _place_of(best_score: float, curves: Curves) -> int | None:
    """Unlike best_iteration, this counts as the curves do when training was continued."""
    for by_data in reversed(curves.values()):
        for scores in reversed(by_data.values()):
            if best_score in scores:
                return int(np.argmax(scores == best_score))
    return None


def _from_log(log: Mapping[str, Mapping[str, Any]]) -> Curves:
    curves: Curves = {}
    for data, metrics in log.items():
        for metric, scores in metrics.items():
            curves.setdefault(metric, {})[data] = np.asarray(scores, float)
    return curves


def _from_table(table: Any) -> Curves:
    curves: Curves = {}
    for column in table:
        if match := re.fullmatch(r"(train|test)-(.+)-mean", str(column), re.DOTALL):
            data, metric = match.groups()
            scores, spread = np.asarray(table[column], float), f"{data}-{metric}-std"
            if spread in table:
                scores = np.column_stack([scores, table[spread]])
            curves.setdefault(metric, {})[data] = scores
    return curves
