"""The headline chart: gpuboost's speed over each peer's, one panel for each run."""

from pathlib import Path
from statistics import geometric_mean
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from benchmarks.cases import TRAINING_JOBS
from benchmarks.report import hardware, titled
from benchmarks.standing import leads

_AHEAD, _BEHIND, _INK = "#2a78b5", "#c8553d", "#333333"


def _draw_run(axes: Any, results: dict[str, Any]) -> None:
    """A bar for the geometric mean over the training cases, and a dot for each case."""
    training = [case for case in results["cases"] if case["job"] in TRAINING_JOBS]
    by_peer = {peer: list(leads(training, peer).values()) for peer in results["versions"]}
    means = {
        p: geometric_mean(ratios) for p, ratios in by_peer.items() if ratios and p != "gpuboost"
    }
    peers = sorted(means, key=means.__getitem__)
    for place, peer in enumerate(peers):
        ratios, mean = by_peer[peer], means[peer]
        colour = _AHEAD if mean >= 1 else _BEHIND
        axes.barh(place, mean - 1, 0.6, left=1, color=colour, alpha=0.35)
        colours = [_AHEAD if ratio >= 1 else _BEHIND for ratio in ratios]
        axes.scatter(ratios, [place] * len(ratios), s=9, c=colours, linewidths=0)
        beside = {"transform": axes.get_yaxis_transform(), "va": "center", "weight": "bold"}
        axes.text(1.02, place, f"{mean:.1f}×", **beside)
    axes.set_yticks(range(len(peers)), [titled(peer, results) for peer in peers])
    axes.set_ylim(len(peers) - 0.5, -0.5)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.axvline(1, color=_INK, linewidth=1)
    axes.spines[["left", "top", "right"]].set_visible(False)
    axes.tick_params(axis="y", length=0)
    axes.set_title(hardware(results), loc="left", fontsize=10)


def draw(runs: list[dict[str, Any]], path: Path) -> None:
    heights = [len(results["versions"]) for results in runs]
    figure = Figure(figsize=(7.5, 0.8 + sum(0.5 + 0.25 * h for h in heights)), layout="constrained")
    figure.suptitle("How many times faster gpuboost trains", weight="bold")
    figure.supxlabel("Bars are geometric means; each dot is one case.", fontsize=9)
    panels = figure.subplots(len(runs), sharex=True, squeeze=False, height_ratios=heights)
    for (axes,), results in zip(panels, runs, strict=True):
        _draw_run(axes, results)
    with matplotlib.rc_context({"svg.hashsalt": "gpuboost"}):  # the same bytes each time
        figure.savefig(path, metadata={"Date": None})
