"""A tree as a Graphviz graph."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from gpuboost.model.describe import FeatureMap
from gpuboost.optional import require
from gpuboost.plotting import boxes

if TYPE_CHECKING:
    import graphviz

_NODES = {"shape": "box", "style": "rounded,filled", "fontname": "Helvetica"}


def to_graphviz(
    booster: Any,
    *,
    fmap: FeatureMap = "",
    num_trees: int | None = None,
    rankdir: str | None = None,
    yes_color: str | None = None,
    no_color: str | None = None,
    condition_node_params: Mapping[str, Any] | None = None,
    leaf_node_params: Mapping[str, Any] | None = None,
    with_stats: bool = False,
    tree_idx: int | None = None,
    max_depth: int | None = None,
    **kwargs: Any,
) -> "graphviz.Source":
    """The tree that `plot_tree` draws, as a graph that a notebook displays.

    The two ``*_params`` hold Graphviz attributes of nodes; other keywords are those of the graph.
    """
    graphviz = require("graphviz", "plot")
    index = boxes.chosen_tree(tree_idx, num_trees)
    tree = {box.id: box for box in boxes.tree_boxes(booster, index, fmap, with_stats, max_depth)}
    graph = graphviz.Digraph(
        graph_attr=_as_text(
            {"rankdir": boxes.checked_rankdir(rankdir), "ordering": "out"} | kwargs
        ),
        node_attr=_NODES,
        edge_attr={"fontname": _NODES["fontname"], "fontsize": "11"},
    )
    split_style = _as_text({**boxes.SPLIT_STYLE, **(condition_node_params or {})})
    leaf_style = _as_text({**boxes.LEAF_STYLE, **(leaf_node_params or {})})
    colours = yes_color or boxes.YES_COLOUR, no_color or boxes.NO_COLOUR
    for box in tree.values():
        # Graphviz reads entities such as &lt; even in a plain label.
        lines = [graphviz.escape(line).replace("&", "&amp;") for line in box.lines]
        style = leaf_style if box.is_leaf else split_style
        graph.node(str(box.id), graphviz.nohtml("\\n".join(lines)), _attributes=style)
        for child, colour in zip(box.children, colours, strict=False):
            graph.edge(str(box.id), str(child), tree[child].answer, color=colour, fontcolor=colour)
    return graphviz.Source(graph.source)


def _as_text(attributes: Mapping[str, Any]) -> dict[str, str]:
    return {key: str(value) for key, value in attributes.items()}
