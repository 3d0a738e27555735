"""Trees as flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

LEAF = -1

NODE = np.dtype(
    [
        ("threshold", np.float64),  # left when float64(x) < threshold; see formulas/thresholds.py
        ("left", np.int32),  # counted from the tree's root, or LEAF; the right child is left + 1
        ("feature", np.int32),
        ("n_categories", np.int32),  # the size of the set that goes right; 0 at numeric splits
        ("value", np.float32),  # what a leaf adds to the margin
        ("weight", np.float32),  # the node's Newton step, before the learning rate
        ("gain", np.float32),
        ("cover", np.float32),
        ("default_left", np.bool_),
    ],
    align=True,
)


def offsets_of(sizes: Sequence[int] | np.ndarray) -> np.ndarray:
    """Where each of several consecutive groups starts, and where the last ends."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, dtype=np.int64, out=offsets[1:])
    return offsets


def spans(offsets: np.ndarray, picks: np.ndarray) -> np.ndarray:
    """Indices of the items in groups `picks`, where group i is offsets[i]:offsets[i + 1]."""
    sizes = offsets[picks + 1] - offsets[picks]
    return np.repeat(offsets[picks] - offsets_of(sizes)[:-1], sizes) + np.arange(sizes.sum())


def ranks_within(offsets: np.ndarray) -> np.ndarray:
    """Each item's place in its group."""
    return np.arange(offsets[-1]) - np.repeat(offsets[:-1], np.diff(offsets))


@dataclass(frozen=True, eq=False)
class Forest:
    """An immutable sequence of trees, grouped in rounds. Children come after their parents.

    Tree t owns ``nodes[tree_ptr[t]:tree_ptr[t + 1]]`` and adds to output ``tree_output[t]``.
    Round r owns trees ``round_ptr[r]:round_ptr[r + 1]``. `categories` holds the set of each
    categorical split in node order, each ascending.

    A tree with vector leaves is held as one copy for each output, all of one shape, and marked
    in `is_vector`. Such trees fill their round, in order of output. Each copy holds the whole
    tree's gains and covers.

    Leaves already include dart's `tree_weight`, which only steers later dropouts.
    """

    nodes: np.ndarray = field(default_factory=lambda: np.zeros(0, NODE))
    categories: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))
    tree_ptr: np.ndarray = field(default_factory=lambda: np.zeros(1, np.int64))
    tree_output: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))
    round_ptr: np.ndarray = field(default_factory=lambda: np.zeros(1, np.int64))
    # By tree; left out, they are all false and all 1.
    is_vector: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))
    tree_weight: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))

    def __post_init__(self) -> None:
        if not len(self.is_vector):
            object.__setattr__(self, "is_vector", np.zeros(self.n_trees, bool))
        if not len(self.tree_weight):
            object.__setattr__(self, "tree_weight", np.ones(self.n_trees, np.float32))

    @property
    def n_trees(self) -> int:
        return len(self.tree_output)

    @property
    def n_rounds(self) -> int:
        return len(self.round_ptr) - 1

    def category_ptr(self) -> np.ndarray:
        """Node i's set is ``categories[ptr[i]:ptr[i + 1]]``."""
        return offsets_of(self.nodes["n_categories"])

    def sets_of(self, nodes: np.ndarray) -> np.ndarray:
        """The categories of these nodes, one set after another."""
        if not len(self.categories):
            return self.categories
        return self.categories[spans(self.category_ptr(), nodes)]

    def tree_of_node(self) -> np.ndarray:
        return np.repeat(np.arange(self.n_trees), np.diff(self.tree_ptr))

    def node_in_tree(self) -> np.ndarray:
        """Each node's id, counted from its tree's root."""
        return ranks_within(self.tree_ptr)

    def listed_trees(self) -> np.ndarray:
        """The trees as users count them: of one with vector leaves, the first copy."""
        return np.flatnonzero(~self.is_vector | (self.tree_output == 0))

    def first_copies(self) -> np.ndarray:
        """For each tree, the listed tree that stands for it."""
        if not self.is_vector.any():
            return np.arange(self.n_trees)
        per_output = np.diff(offsets_of(self.tree_output == 0)[self.round_ptr])
        distance = self.tree_output * np.repeat(per_output, np.diff(self.round_ptr))
        return np.asarray(np.arange(self.n_trees) - distance * self.is_vector)

    def summed_over_copies(self, by_node: np.ndarray) -> np.ndarray:
        """For each node, the float64 sum over its copies, added in order of output."""
        if not self.is_vector.any():
            return by_node.astype(np.float64)
        first = spans(self.tree_ptr, self.first_copies())
        return np.bincount(first, by_node)[first]

    def listed(self) -> tuple[Self, dict[int, np.ndarray]]:
        """The listed trees, and by their places the (nodes, outputs) of those that are vectors."""
        if not self.is_vector.any():
            return self, {}
        trees, first = self.listed_trees(), self.first_copies()
        groups = np.split(np.argsort(first, kind="stable"), np.bincount(first)[trees].cumsum()[:-1])
        vectors = {
            place: self.nodes[spans(self.tree_ptr, copies)].reshape(len(copies), -1).T
            for place, copies in enumerate(groups)
            if self.is_vector[copies[0]]
        }
        return self.take_trees(trees, np.searchsorted(trees, self.round_ptr)), vectors

    def take_trees(self, trees: np.ndarray, round_ptr: np.ndarray) -> Self:
        nodes = spans(self.tree_ptr, trees)
        return type(self)(
            self.nodes.take(nodes),
            self.sets_of(nodes),
            offsets_of(np.diff(self.tree_ptr)[trees]),
            self.tree_output[trees],
            round_ptr,
            self.is_vector[trees],
            self.tree_weight[trees],
        )

    def take_rounds(self, rounds: Sequence[int] | np.ndarray) -> Self:
        picks = np.asarray(rounds, np.int64)
        round_ptr = offsets_of(np.diff(self.round_ptr)[picks])
        return self.take_trees(spans(self.round_ptr, picks), round_ptr)

    @classmethod
    def concatenate(cls, forests: Sequence[Self]) -> Self:
        parts = [cls(), *forests]
        return cls(
            np.concatenate([part.nodes for part in parts], dtype=NODE),
            np.concatenate([part.categories for part in parts]),
            offsets_of(np.concatenate([np.diff(part.tree_ptr) for part in parts])),
            np.concatenate([part.tree_output for part in parts]),
            offsets_of(np.concatenate([np.diff(part.round_ptr) for part in parts])),
            np.concatenate([part.is_vector for part in parts]),
            np.concatenate([part.tree_weight for part in parts]),
        )
