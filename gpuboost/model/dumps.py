"""Trees as text, JSON, dot and a data frame, laid out as XGBoost lays them out."""

import json
import math
from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from gpuboost.errors import XGBoostError
from gpuboost.model.describe import (
    FeatureLabels,
    FeatureMap,
    Node,
    printable,
    shown_thresholds,
    walk_trees,
)
from gpuboost.model.forest import LEAF
from gpuboost.model.model import Model

if TYPE_CHECKING:
    import pandas as pd


def dump(
    model: Model, dump_format: str = "text", with_stats: bool = False, fmap: FeatureMap = ""
) -> list[str]:
    """One string for each tree."""
    if dump_format not in _WRITERS:
        raise XGBoostError(f"dump_format must be 'text', 'json' or 'dot', not {dump_format!r}.")
    write, labels = _WRITERS[dump_format], FeatureLabels(model, fmap)
    return [write(tree, labels, with_stats) for tree in walk_trees(model.forest)]


@lru_cache(maxsize=4096)
def _quoted(name: str) -> str:
    """A JSON string that keeps to one line."""
    return json.dumps(name, ensure_ascii=not name.isprintable())


def _threshold(node: Node, labels: FeatureLabels, round_up: bool = True) -> str:
    if round_up and labels.type(node.feature) == "int":
        return str(math.ceil(node.threshold))
    return f"{node.threshold:.9g}" if node.is_float32 else repr(node.threshold)


def _leaf(node: Node) -> str:
    if not node.vector:
        return f"{node.value:.9g}"
    return f"[{', '.join(f'{value:.9g}' for value in node.vector)}]"


def _is_indicator(node: Node, labels: FeatureLabels) -> bool:
    return labels.type(node.feature) == "i" and not node.codes


def _branches(node: Node, labels: FeatureLabels) -> dict[str, int]:
    if _is_indicator(node, labels):
        return {"yes": node.left + node.default_left, "no": node.missing}
    yes, no = node.yes_no
    return {"yes": yes, "no": no, "missing": node.missing}


def _condition(node: Node, labels: FeatureLabels, round_up: bool = True) -> str:
    """What follows the feature's name."""
    if node.codes:
        return f":{{{','.join(map(str, node.codes))}}}"
    return "" if _is_indicator(node, labels) else f"<{_threshold(node, labels, round_up)}"


def _stats(node: Node, with_stats: bool) -> dict[str, str]:
    if not with_stats:
        return {}
    cover = {"cover": f"{node.cover:.9g}"}
    return cover if node.is_leaf else {"gain": f"{node.gain:.9g}"} | cover


def _text(tree: list[Node], labels: FeatureLabels, with_stats: bool) -> str:
    lines = []
    for node in tree:
        if node.is_leaf:
            head, pairs = "", [f"leaf={_leaf(node)}"]
        else:
            head = f"[{_quoted(labels.name(node.feature))[1:-1]}{_condition(node, labels)}] "
            pairs = [f"{key}={child}" for key, child in _branches(node, labels).items()]
        pairs += [f"{key}={value}" for key, value in _stats(node, with_stats).items()]
        lines.append("\t" * node.depth + f"{node.id}:{head}{','.join(pairs)}\n")
    return "".join(lines)


def _json(tree: list[Node], labels: FeatureLabels, with_stats: bool) -> str:
    pieces = []
    next_depths = [node.depth for node in tree[1:]] + [0]
    for node, next_depth in zip(tree, next_depths, strict=True):
        pieces.append("  " * (node.depth + 1) + f'{{ "nodeid": {node.id}, ')
        stats = "".join(f', "{key}": {value}' for key, value in _stats(node, with_stats).items())
        if node.is_leaf:
            pieces.append(f'"leaf": {_leaf(node)} {stats}' + (" }" if stats else "}"))
            pieces += ["\n" + "  " * depth + "]}" for depth in range(node.depth, next_depth, -1)]
            pieces.append(", \n" if next_depth else "")
            continue
        pieces.append(f'"depth": {node.depth}, "split": {_quoted(labels.name(node.feature))}')
        if not _is_indicator(node, labels):
            pieces.append(f', "split_condition": {node.codes or _threshold(node, labels)}')
        pieces += [f', "{key}": {child}' for key, child in _branches(node, labels).items()]
        pieces.append(f' {stats}, "children": [\n')
    return "".join(pieces)


def _dot(tree: list[Node], labels: FeatureLabels, with_stats: bool) -> str:
    lines = ["digraph {", "    graph [ rankdir=TB ]"]
    for node in tree:
        if node.is_leaf:
            label = f"leaf={_leaf(node)}"
        else:
            name = printable(labels.name(node.feature))
            name = name.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
            label = name + _condition(node, labels, round_up=False)
        label += "".join(f"\n{key}={value}" for key, value in _stats(node, with_stats).items())
        lines += "", f'    {node.id} [ label="{label}" ]'
        for child in () if node.is_leaf else (node.left, node.left + 1):
            answer = "yes" if child == node.yes_no[0] else "no"
            suffix, colour = (", missing", "#0000FF") if child == node.missing else ("", "#FF0000")
            lines.append(f'    {node.id} -> {child} [label="{answer}{suffix}" color="{colour}"]')
    return "\n".join([*lines, "}"])


_WRITERS: dict[str, Callable[[list[Node], FeatureLabels, bool], str]] = {
    "text": _text,
    "json": _json,
    "dot": _dot,
}


def trees_to_dataframe(model: Model, fmap: FeatureMap = "") -> "pd.DataFrame":
    """One row a node. A leaf has the feature "Leaf", and its value under "Gain".

    A vector leaf's value is a list, which makes that a column of objects.
    """
    import pandas as pd

    (forest, vectors), labels = model.forest.listed(), FeatureLabels(model, fmap)
    nodes, tree, node = forest.nodes, forest.tree_of_node(), forest.node_in_tree()
    is_split, has_set = nodes["left"] != LEAF, nodes["n_categories"] > 0
    ids = np.array([f"{t}-{n}" for t, n in zip(tree.tolist(), node.tolist(), strict=True)], object)
    left = np.arange(len(nodes)) - node + nodes["left"]

    def child(goes_right: np.ndarray) -> np.ndarray:
        return np.where(is_split, ids[(left + goes_right) * is_split], np.nan)

    used, place = np.unique(nodes["feature"] * is_split, return_inverse=True)
    names = np.array([labels.name(feature) for feature in used], object)[place]
    is_whole = np.array([labels.type(feature) == "int" for feature in used], bool)[place]
    shown = shown_thresholds(forest)[0]
    sets = np.where(is_split, np.array(None), np.nan)
    set_ptr = forest.category_ptr()
    for at in np.flatnonzero(has_set):
        sets[at] = [str(code) for code in forest.categories[set_ptr[at] : set_ptr[at + 1]].tolist()]
    gains = np.where(is_split, nodes["gain"], nodes["value"]).astype(object if vectors else float)
    for at in np.flatnonzero(forest.is_vector[tree] & ~is_split):
        gains[at] = vectors[tree[at]]["value"][node[at]].tolist()
    return pd.DataFrame(
        {
            "Tree": tree,
            "Node": node,
            "ID": ids,
            "Feature": np.where(is_split, names, "Leaf"),
            "Split": np.where(
                is_split & ~has_set, np.where(is_whole, np.ceil(shown), shown), np.nan
            ),
            "Yes": child(has_set),
            "No": child(~has_set),
            "Missing": child(~nodes["default_left"]),
            "Gain": gains,
            "Cover": nodes["cover"].astype(np.float64),
            "Category": sets,
        }
    )
