"""Features and nodes as people read them: what dumps, importances and plots start from."""

import os
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpuboost.errors import XGBoostError
from gpuboost.formulas import thresholds
from gpuboost.model.codec.columns import FEATURE_TYPES
from gpuboost.model.forest import LEAF, Forest
from gpuboost.model.model import Model

FeatureMap = str | os.PathLike[str] | None


class FeatureLabels:
    """Each feature's name and type, from a feature map if one is given, else from the model."""

    def __init__(self, model: Model, fmap: FeatureMap = "") -> None:
        schema = model.schema
        self._names, self._types = (
            _read_feature_map(Path(fmap)) if fmap else (schema.names or (), schema.types or ())
        )

    def name(self, feature: int) -> str:
        return self._names[feature] if feature < len(self._names) else f"f{feature}"

    def type(self, feature: int) -> str:
        return self._types[feature] if feature < len(self._types) else "q"

    def index(self, name: str) -> int | None:
        if name in self._names:
            return self._names.index(name)
        number = name.removeprefix("f")
        return int(number) if number.isdecimal() and self.name(int(number)) == name else None


def _read_feature_map(path: Path) -> tuple[tuple[str, ...], tuple[str, ...]]:
    try:
        lines = path.expanduser().read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as error:
        raise XGBoostError(f"Cannot read the feature map {str(path)!r}: {error}") from error
    rows = [line.split() for line in lines if line.strip()]
    for feature, row in enumerate(rows):
        if len(row) < 3 or row[0] != str(feature) or row[-1] not in FEATURE_TYPES:
            raise XGBoostError(
                f"The feature map {str(path)!r} has {' '.join(row)!r} where it needs the index "
                f"{feature}, a name, and one of the types q, i, int, float and c."
            )
    names = tuple(" ".join(row[1:-1]) for row in rows)
    if len(set(names)) < len(names):
        raise XGBoostError(f"The feature map {str(path)!r} gives two features the same name.")
    return names, tuple(row[-1] for row in rows)


def printable(text: str) -> str:
    """Spell out line breaks and other control characters."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shown_thresholds(forest: Forest) -> tuple[np.ndarray, np.ndarray]:
    """Each node's threshold as a finite number of the data, and whether that is a float32."""
    exact = forest.nodes["threshold"]
    is_float32 = ~thresholds.needs_float64(exact) | np.isinf(exact)
    return np.where(is_float32, thresholds.to_float32(exact), exact), is_float32


class Node(NamedTuple):
    id: int
    depth: int
    left: int  # the right child is left + 1
    feature: int
    threshold: float
    is_float32: bool
    default_left: bool
    value: float
    gain: float
    cover: float
    codes: list[int]  # the categories that go right
    vector: list[float]  # each output's value, in a tree with vector leaves

    @property
    def is_leaf(self) -> bool:
        return self.left == LEAF

    @property
    def missing(self) -> int:
        return self.left + (not self.default_left)

    @property
    def yes_no(self) -> tuple[int, int]:
        """The children for "below the threshold" or "in the set", and for the contrary."""
        return (self.left + 1, self.left) if self.codes else (self.left, self.left + 1)


def walk_trees(forest: Forest) -> Iterator[list[Node]]:
    """Each listed tree's nodes, depth first and left before right."""
    forest, vectors = forest.listed()
    shown, is_float32 = shown_thresholds(forest)
    nodes, set_ptr = forest.nodes, forest.category_ptr()
    columns = [nodes["left"], nodes["feature"], shown, is_float32, nodes["default_left"]]
    columns += nodes["value"], nodes["gain"], nodes["cover"], set_ptr[:-1], set_ptr[1:]
    codes = forest.categories.tolist()
    for place, (begin, end) in enumerate(pairwise(forest.tree_ptr)):
        rows = list(zip(*(column[begin:end].tolist() for column in columns), strict=True))
        vector = vectors[place]["value"].tolist() if place in vectors else [[]] * len(rows)
        tree, waiting = [], [(0, 0)]
        while waiting:
            at, depth = waiting.pop()
            *row, first, last = rows[at]
            node = Node._make([at, depth, *row, codes[first:last], vector[at]])
            tree.append(node)
            if not node.is_leaf:
                waiting += (node.left + 1, depth + 1), (node.left, depth + 1)
        yield tree
