"""A tree drawn with matplotlib alone."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from gpuboost.config import warn
from gpuboost.model.describe import FeatureMap
from gpuboost.optional import require
from gpuboost.plotting import boxes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_tree(
    booster: Any,
    *,
    fmap: FeatureMap = "",
    num_trees: int | None = None,
    rankdir: str | None = None,
    ax: "Axes | None" = None,
    with_stats: bool = False,
    tree_idx: int | None = None,
    max_depth: int | None = None,
    yes_color: str | None = None,
    no_color: str | None = None,
    condition_node_params: Mapping[str, Any] | None = None,
    leaf_node_params: Mapping[str, Any] | None = None,
    **kwargs: Any,
) -> "Axes":
    """Draw tree `tree_idx` (or `num_trees`; the first by default) of a Booster or an estimator.

    `rankdir` is the direction of growth: "TB", "LR", "BT" or "RL". `max_depth` draws the top of
    the tree only. Without `ax`, the figure is as large as the tree needs; the text scales with
    it. The ``*_params`` may set ``fillcolor``, ``color`` and ``fontcolor``.
    """
    index = boxes.chosen_tree(tree_idx, num_trees)
    tree = boxes.tree_boxes(booster, index, fmap, with_stats, max_depth)
    direction = boxes.checked_rankdir(rankdir)
    split_style = {**boxes.SPLIT_STYLE, **(condition_node_params or {})}
    leaf_style = {**boxes.LEAF_STYLE, **(leaf_node_params or {})}
    if unused := {*kwargs, *split_style, *leaf_style} - set(boxes.SPLIT_STYLE):
        warn(f"plot_tree draws without Graphviz and ignores {sorted(unused)}; see to_graphviz.")

    require("matplotlib", "plot")
    from gpuboost.plotting.tree_artists import TreeDrawing

    drawing = TreeDrawing(tree, direction)
    ax = drawing.new_axes() if ax is None else ax
    drawing.add_edges(ax, yes_color or boxes.YES_COLOUR, no_color or boxes.NO_COLOUR)
    drawing.add_boxes(ax, split_style, leaf_style)
    drawing.frame(ax)
    return ax
