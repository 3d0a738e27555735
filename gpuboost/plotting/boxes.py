"""One tree as labelled boxes, for whichever library draws it."""

import textwrap
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from gpuboost.errors import XGBoostError
from gpuboost.formulas.thresholds import FLOAT32_MAX
from gpuboost.model.describe import FeatureLabels, FeatureMap, Node, printable, walk_trees
from gpuboost.model.model import Model
from gpuboost.plotting.common import brief, model_of

YES_COLOUR, NO_COLOUR = "#2166ac", "#b2182b"
SPLIT_STYLE = {"fillcolor": "#e8f0f8", "color": "#6b7f94", "fontcolor": "black"}
LEAF_STYLE = {"fillcolor": "#fdf3dc", "color": "#b79a52", "fontcolor": "black"}

_LINE_LENGTH = 26
_MOST_OUTPUTS = 8
_MOST_CATEGORIES = 6


@dataclass(frozen=True)
class Box:
    id: int
    depth: int
    lines: list[str]
    is_leaf: bool
    children: tuple[int, ...]  # the ids for "yes" and "no"; none at a leaf or at the depth limit
    answer: str  # on the edge from the parent


def checked_rankdir(rankdir: str | None) -> str:
    if rankdir not in (None, "TB", "UT", "LR", "BT", "RL"):
        raise XGBoostError(f"rankdir must be 'TB', 'LR', 'BT' or 'RL', not {rankdir!r}.")
    return "TB" if rankdir in (None, "UT") else str(rankdir)  # "UT" is from old tutorials


def chosen_tree(tree_idx: int | None, num_trees: int | None) -> int:
    if None not in (tree_idx, num_trees) and tree_idx != num_trees:
        raise XGBoostError(
            f"tree_idx={tree_idx} and num_trees={num_trees} both name the tree to draw. Give one."
        )
    return tree_idx or num_trees or 0


def tree_boxes(
    source: Any, index: int, fmap: FeatureMap, with_stats: bool, max_depth: int | None
) -> list[Box]:
    """The boxes of tree `index`, each after its parent."""
    model = model_of(source)
    listed = model.forest.listed_trees()
    n_trees = len(listed)
    if not isinstance(index, Integral) or not -n_trees <= index < n_trees:
        raise XGBoostError(f"There is no tree {index!r}: the model has {n_trees}, counted from 0.")
    if max_depth is not None and max_depth < 0:
        raise XGBoostError(f"max_depth must be at least 0, not {max_depth}.")
    copies = np.flatnonzero(model.forest.first_copies() == listed[index])
    (nodes,) = walk_trees(model.forest.take_trees(copies, np.array([0, len(copies)])))
    labels, answers, boxes = FeatureLabels(model, fmap), {0: ""}, []
    for node in nodes:
        if node.id not in answers:
            continue
        children: tuple[int, ...] = ()
        if node.is_leaf:
            lines = [brief(value) for value in node.vector or [node.value]]
            if len(lines) > _MOST_OUTPUTS:
                lines[_MOST_OUTPUTS - 1 :] = [f"and {len(lines) - _MOST_OUTPUTS + 1} more"]
        else:
            question, (yes, no) = _question(node, model, labels)
            lines = textwrap.wrap(question, _LINE_LENGTH, break_on_hyphens=False)
            if node.depth != max_depth:
                children = yes, no
                answers |= {yes: "yes", no: "no"}
                answers[node.missing] += ", missing"
        if with_stats:
            lines += [] if node.is_leaf else [f"gain {brief(node.gain)}"]
            lines.append(f"cover {brief(node.cover)}")
        if not node.is_leaf and not children:
            lines.append("…")
        boxes.append(Box(node.id, node.depth, lines, node.is_leaf, children, answers[node.id]))
    return boxes


def _question(node: Node, model: Model, labels: FeatureLabels) -> tuple[str, tuple[int, int]]:
    """What a split asks, and the children for yes and for no."""
    name, right_first = printable(labels.name(node.feature)), (node.left + 1, node.left)
    if node.codes:
        known = model.schema.categories.get(node.feature)
        values = node.codes if known is None else known[node.codes].tolist()
        return _membership(name, values), node.yes_no
    if node.is_float32 and node.threshold == -FLOAT32_MAX:
        return f"{name} is present", right_first
    if labels.type(node.feature) == "i" and 0 < node.threshold <= 1:
        return f"{name} is true", right_first
    threshold = np.float32(node.threshold) if node.is_float32 else np.float64(node.threshold)
    if node.threshold == 0 or 1e-4 <= abs(node.threshold) < 1e15:
        return f"{name} < {np.format_float_positional(threshold, trim='-')}", node.yes_no
    return f"{name} < {np.format_float_scientific(threshold, trim='-')}", node.yes_no


def _membership(name: str, values: list[Any]) -> str:
    texts = [printable(str(value)) for value in values[:_MOST_CATEGORIES]]
    texts = [text if text and "," not in text else f'"{text}"' for text in texts]
    if len(values) == 1:
        return f"{name} = {texts[0]}"
    if len(values) > len(texts):
        texts[-1] = f"and {len(values) - len(texts) + 1} more"
    return f"{name} in {{{', '.join(texts)}}}"
