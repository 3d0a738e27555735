"""Checking that a file's nodes form trees, and numbering them as `Forest` requires."""

import numpy as np

from gpuboost.model.codec.fields import BrokenModelError
from gpuboost.model.forest import LEAF, offsets_of, ranks_within


def require_of_trees(good: np.ndarray, ptr: np.ndarray, problem: str) -> None:
    """Name the tree of the first item that is not good; tree t owns items ptr[t]:ptr[t + 1]."""
    if not good.all():
        tree = np.searchsorted(ptr, good.argmin(), side="right") - 1
        raise BrokenModelError(f"tree {tree} has {problem}")


def renumber(
    left: np.ndarray, right: np.ndarray, tree_ptr: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Drop unreachable nodes, and put siblings side by side after their parent.

    Returns the file's index of each node kept, its new left child, and the new `tree_ptr`.
    A tree that is already in order keeps its node ids.
    """
    ids, sizes = ranks_within(tree_ptr), np.diff(tree_ptr)
    size = np.repeat(sizes, sizes)
    is_split = left != LEAF
    inside = (left > 0) & (left < size) & (right > 0) & (right < size)
    require_of_trees(inside | ~is_split, tree_ptr, "a child index outside the tree")

    splits = np.flatnonzero(is_split)
    roots = splits - ids[splits]
    children = np.concatenate([roots + left[splits], roots + right[splits]])
    # One parent each, and always an earlier one: no cycle, and every node is reachable.
    in_order = np.bincount(children, minlength=len(left)) == (ids > 0)
    in_order &= ~is_split | ((left > ids) & (right == left + 1))

    source, new_left, keep = np.arange(len(left)), left.copy(), np.ones(len(left), bool)
    for tree in np.unique(np.searchsorted(tree_ptr, np.flatnonzero(~in_order), side="right") - 1):
        begin, end = tree_ptr[tree : tree + 2]
        order, lefts = _breadth_first(left[begin:end].tolist(), right[begin:end].tolist(), tree)
        sizes[tree] = len(order)
        stop = begin + len(order)
        source[begin:stop], new_left[begin:stop], keep[stop:end] = begin + order, lefts, False
    return source[keep], new_left[keep], offsets_of(sizes)


def _breadth_first(left: list[int], right: list[int], tree: int) -> tuple[np.ndarray, list[int]]:
    order, new_left, seen = [0], [], {0}
    for node in order:
        if left[node] == LEAF:
            new_left.append(LEAF)
            continue
        new_left.append(len(order))
        order += left[node], right[node]
        seen.update(order[-2:])
        if len(seen) < len(order):
            raise BrokenModelError(f"tree {tree} has a cycle, or a node with two parents")
    return np.array(order), new_left
