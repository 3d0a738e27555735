"""A forest as XGBoost's list of trees."""

from itertools import pairwise
from typing import Any

import numpy as np

from gpuboost.errors import XGBoostError
from gpuboost.formulas import thresholds
from gpuboost.model.forest import LEAF, Forest, offsets_of

ROOT_PARENT = 2**31 - 1
_UNUSED_THRESHOLD = np.float32(1e-45)  # XGBoost's own filler at categorical splits


def deciding_columns(forest: Forest) -> dict[str, np.ndarray]:
    """The node arrays that decide predictions, with one filler for whatever is unused."""
    nodes = forest.nodes
    is_split = nodes["left"] != LEAF
    conditions = nodes["value"].copy()
    conditions[is_split] = thresholds.to_float32(nodes["threshold"][is_split])
    conditions[nodes["n_categories"] > 0] = _UNUSED_THRESHOLD
    return {
        "default_left": (nodes["default_left"] & is_split).astype(np.uint8),
        "left_children": nodes["left"].copy(),
        "split_conditions": conditions,
        "split_indices": nodes["feature"] * is_split,
    }


def _node_columns(forest: Forest) -> dict[str, np.ndarray]:
    nodes, columns = forest.nodes, deciding_columns(forest)
    finite = np.isfinite(columns["split_conditions"])
    if not finite.all():
        raise XGBoostError(
            f"Tree {forest.tree_of_node()[finite.argmin()]} holds a value that is not finite, "
            "so the model cannot be saved. Training has diverged: lower eta or raise reg_lambda."
        )
    left, ids = columns["left_children"], forest.node_in_tree()
    splits = np.flatnonzero(left != LEAF)
    left_child = splits - ids[splits] + left[splits]
    parents = np.full(len(nodes), ROOT_PARENT, np.int32)
    parents[left_child] = parents[left_child + 1] = ids[splits]
    return columns | {
        "base_weights": np.nan_to_num(nodes["weight"]),
        "loss_changes": np.nan_to_num(nodes["gain"]),
        "parents": parents,
        "right_children": left + (left != LEAF),
        "split_type": (nodes["n_categories"] > 0).astype(np.uint8),
        "sum_hessian": np.nan_to_num(nodes["cover"]),
    }


def _make_vector(tree: dict[str, Any], copies: np.ndarray) -> None:
    """Give a tree its (nodes, outputs) weights. A leaf's right child is its row of values."""
    is_leaf = tree["left_children"] == LEAF
    tree["tree_param"]["size_leaf_vector"] = str(copies.shape[1])
    tree["base_weights"] = np.nan_to_num(copies["weight"]).ravel()
    tree["leaf_weights"] = copies["value"][is_leaf].ravel()
    tree["right_children"][is_leaf] = np.arange(is_leaf.sum())
    tree["split_conditions"][is_leaf] = _UNUSED_THRESHOLD
    tree["parents"][0] = -1


def write_trees(
    forest: Forest, vectors: dict[int, np.ndarray], n_features: int
) -> list[dict[str, Any]]:
    """From `Forest.listed`. Each array has the very type that XGBoost demands of UBJSON."""
    columns = _node_columns(forest)
    categories = np.ascontiguousarray(forest.categories, np.int32)
    owners = np.flatnonzero(forest.nodes["n_categories"])
    sizes = forest.nodes["n_categories"][owners].astype(np.int64)
    owner_ids = forest.node_in_tree()[owners].astype(np.int32)
    set_ptr = offsets_of(sizes)
    owner_ptr = np.searchsorted(owners, forest.tree_ptr)
    segments = set_ptr[:-1] - np.repeat(set_ptr[owner_ptr[:-1]], np.diff(owner_ptr))

    bounds = zip(pairwise(forest.tree_ptr.tolist()), pairwise(owner_ptr.tolist()), strict=True)
    trees = [
        {
            "id": tree,
            "tree_param": {
                "num_deleted": "0",
                "num_feature": str(n_features),
                "num_nodes": str(end - begin),
                "size_leaf_vector": "1",
            },
            **{key: column[begin:end] for key, column in columns.items()},
            "categories": categories[set_ptr[first] : set_ptr[last]],
            "categories_nodes": owner_ids[first:last],
            "categories_segments": segments[first:last],
            "categories_sizes": sizes[first:last],
        }
        for tree, ((begin, end), (first, last)) in enumerate(bounds)
    ]
    for place, copies in vectors.items():
        _make_vector(trees[place], copies)
    return trees
