"""XGBoost's trees as a forest that kernels can follow without checking bounds."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpuboost.formulas import thresholds
from gpuboost.model.codec import fields
from gpuboost.model.codec.fields import count, field, require
from gpuboost.model.codec.numbering import renumber, require_of_trees
from gpuboost.model.forest import LEAF, NODE, Forest, offsets_of, ranks_within, spans

N_CODES = 2**24  # every code is exact in float32
MAX_EXPANDED_CATEGORIES = 2**26  # in all sets together, once vector leaves are expanded
_CATEGORIES_PER_NODE = 256  # allowed beyond that, for models that are large in themselves
_MAX_COUNT = 2**31 - 1


class _Trees:
    """The file's trees, read an array at a time across all of them."""

    def __init__(self, trees: list[dict[str, Any]], n_outputs: int) -> None:
        self.trees = trees
        params = [field(tree, "tree_param", dict) for tree in trees]
        self.sizes = np.array([count(p, "num_nodes", _MAX_COUNT) for p in params], np.int64)
        widths = [count(p, "size_leaf_vector", n_outputs, "1") or 1 for p in params]
        self.widths = np.array(widths, np.int64)
        self.is_vector = self.widths > 1
        self.ptr = offsets_of(self.sizes)
        self.require(self.sizes > 0, "no nodes")
        self.require(~self.is_vector | (self.widths == n_outputs), "leaves of the wrong size")

    def require(self, good: np.ndarray, problem: str) -> None:
        require_of_trees(good, np.arange(len(self.trees)), problem)

    def joined(self, key: str, dtype: type = np.int64) -> tuple[np.ndarray, np.ndarray]:
        return fields.joined([tree.get(key, []) for tree in self.trees], key, dtype)

    def column(
        self, key: str, dtype: type = np.int64, optional: np.ndarray | bool = False
    ) -> np.ndarray:
        """One entry a node; zeros for an `optional` tree that has another number of them."""
        values, lengths = self.joined(key, dtype)
        fits = lengths == self.sizes
        self.require(fits | optional, f"a length of {key!r} that differs from 'num_nodes'")
        if fits.all():
            return values
        column: np.ndarray = np.zeros(self.ptr[-1], dtype)
        column[np.repeat(fits, self.sizes)] = values[np.repeat(fits, lengths)]
        return column


def read_trees(
    model: dict[str, Any], dart_weights: np.ndarray | None, n_features: int, n_outputs: int
) -> Forest:
    """Read the `model` of a gbtree booster."""
    trees = _Trees(fields.items(model, "trees", dict), n_outputs)
    tree_output, round_ptr = _read_layout(model, len(trees.trees), n_outputs)
    # Reading `left` first proves the stated sizes, before anything of that size is allocated.
    left, right = trees.column("left_children"), trees.column("right_children")
    source, left, tree_ptr = renumber(left, right, trees.ptr)
    is_split = left != LEAF

    def column(key: str, dtype: type, optional: np.ndarray | bool = False) -> np.ndarray:
        return trees.column(key, dtype, optional)[source]

    nodes = np.zeros(len(source), NODE)
    nodes["left"] = left
    feature = column("split_indices", np.int64) * is_split
    known = ~is_split | ((feature >= 0) & (feature < n_features))
    require_of_trees(known, tree_ptr, f"a feature index outside the model's {n_features:,}")
    nodes["feature"] = feature
    nodes["default_left"] = (column("default_left", np.int64) != 0) & is_split
    for name, key in ("weight", "base_weights"), ("gain", "loss_changes"), ("cover", "sum_hessian"):
        nodes[name] = np.nan_to_num(column(key, np.float32, optional=trees.is_vector))
    nodes["n_categories"], categories = _read_sets(trees, source, is_split)

    conditions = column("split_conditions", np.float32)
    numeric = is_split & (nodes["n_categories"] == 0)
    require_of_trees(~(numeric & np.isnan(conditions)), tree_ptr, "a threshold that is NaN")
    nodes["threshold"][numeric] = thresholds.from_float32(conditions[numeric])
    nodes["value"] = np.where(is_split, 0, conditions)

    forest = Forest(nodes, categories, tree_ptr, tree_output, round_ptr)
    origin = np.arange(forest.n_trees)
    if trees.is_vector.any():
        forest, origin = _one_tree_per_output(forest, trees, source, right[source])
    values = forest.nodes["value"]
    if dart_weights is not None:
        require(len(dart_weights) == len(trees.trees), "'weight_drop' lacks one entry a tree")
        with np.errstate(over="ignore", invalid="ignore"):
            values *= np.repeat(dart_weights[origin], np.diff(forest.tree_ptr))
        forest = replace(forest, tree_weight=dart_weights[origin])
    require_of_trees(np.isfinite(values), forest.tree_ptr, "a leaf value that is not finite")
    return forest


def read_parallel_trees(model: dict[str, Any]) -> int:
    return count(field(model, "gbtree_model_param", dict), "num_parallel_tree", 65_535, "1") or 1


def _read_layout(
    model: dict[str, Any], n_trees: int, n_outputs: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each tree's output, and where each round starts."""
    stated = count(field(model, "gbtree_model_param", dict), "num_trees", _MAX_COUNT)
    require(stated == n_trees, f"'num_trees' is {stated:,}, but there are {n_trees:,} trees")
    outputs = fields.numbers(model, "tree_info")
    require(
        len(outputs) == n_trees and ((outputs >= 0) & (outputs < n_outputs)).all(),
        f"'tree_info' does not give each tree one of the {n_outputs:,} outputs",
    )
    if "iteration_indptr" in model:
        round_ptr = fields.numbers(model, "iteration_indptr")
    else:
        round_ptr = np.arange(0, n_trees + 1, n_outputs * read_parallel_trees(model))
    require(
        fields.are_offsets(round_ptr, n_trees), "'iteration_indptr' does not divide trees in rounds"
    )
    return outputs.astype(np.int32), round_ptr


def _read_sets(
    trees: _Trees, source: np.ndarray, is_split: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The size of each kept node's category set, and the sets in node order."""
    codes, codes_per_tree = trees.joined("categories")
    owners, per_tree = trees.joined("categories_nodes")
    starts, starts_per_tree = trees.joined("categories_segments")
    sizes, sizes_per_tree = trees.joined("categories_sizes")
    trees.require(
        (per_tree == starts_per_tree) & (per_tree == sizes_per_tree),
        "category arrays of different lengths",
    )
    owner_ptr, code_ptr = offsets_of(per_tree), offsets_of(codes_per_tree)
    tree = np.repeat(np.arange(len(per_tree)), per_tree)
    misplaced = "category sets that do not fill 'categories' one after another"
    require_of_trees((sizes > 0) & (sizes <= codes_per_tree[tree]), owner_ptr, misplaced)
    set_ptr = offsets_of(sizes)
    trees.require(np.diff(set_ptr[owner_ptr]) == codes_per_tree, misplaced)
    require_of_trees(starts == set_ptr[:-1] - code_ptr[tree], owner_ptr, misplaced)
    inside = (owners >= 0) & (owners < trees.sizes[tree])
    require_of_trees(inside, owner_ptr, "a category set for a node outside the tree")
    inside = (codes >= 0) & (codes < N_CODES)
    require_of_trees(inside, code_ptr, f"a category code outside 0 to {N_CODES - 1:,}")

    owners = owners + trees.ptr[tree]
    n_sets = np.bincount(owners, minlength=trees.ptr[-1])
    untyped = np.array(["split_type" not in entry for entry in trees.trees], bool)
    # A pruned node can keep its set.
    unused = np.ones(len(n_sets), bool)
    unused[source[is_split]] = False
    agree = unused | (n_sets == trees.column("split_type", optional=untyped)) & (n_sets <= 1)
    require_of_trees(agree, trees.ptr, "a 'split_type' that disagrees with its category sets")

    new_index = np.full(len(n_sets), -1)
    new_index[source[is_split]] = np.flatnonzero(is_split)
    owner_of_code = np.repeat(new_index[owners], sizes)
    keys = np.sort((owner_of_code * N_CODES + codes)[owner_of_code >= 0])
    require((keys[:-1] < keys[1:]).all(), "a category set holds a code twice")
    set_sizes = np.bincount(keys // N_CODES, minlength=len(source))
    return set_sizes, (keys % N_CODES).astype(np.int32)


def check_expanded_size(n_categories: int, n_nodes: int) -> None:
    """A file lists each output's leaves, but each set once: a small one could fill memory."""
    most = MAX_EXPANDED_CATEGORIES + _CATEGORIES_PER_NODE * n_nodes
    require(
        n_categories <= most,
        f"as one tree per output, the model's splits hold over {most:,} categories",
    )


def _one_tree_per_output(
    forest: Forest, trees: _Trees, source: np.ndarray, right: np.ndarray
) -> tuple[Forest, np.ndarray]:
    """Copy each tree with vector leaves once per output; also give each copy's original.

    From XGBoost 3.2 a leaf's right child is its row of `leaf_weights`; before, its own id is
    its row of `base_weights`. A round that mixes both kinds of tree counts as plain trees.
    """
    own_table = np.array(["leaf_weights" in tree for tree in trees.trees])
    tables = [tree.get("leaf_weights", tree.get("base_weights")) for tree in trees.trees]
    table, lengths = fields.joined(tables, "leaf_weights", np.float32)
    tree = forest.tree_of_node()
    is_vector_leaf = (forest.nodes["left"] == LEAF) & trees.is_vector[tree]
    row = np.where(own_table[tree], right, source - trees.ptr[tree])
    n_rows = lengths // trees.widths
    enough = n_rows >= np.bincount(tree[is_vector_leaf], minlength=forest.n_trees)
    has_row = enough[tree] & (row >= 0) & (row < n_rows[tree])
    require_of_trees(has_row | ~is_vector_leaf, forest.tree_ptr, "a leaf without its weights")
    check_expanded_size(forest.nodes["n_categories"] @ trees.widths[tree], trees.widths[tree].sum())

    copy_ptr = offsets_of(trees.widths)
    origin = np.repeat(np.arange(forest.n_trees), trees.widths)
    output = np.where(trees.is_vector[origin], ranks_within(copy_ptr), forest.tree_output[origin])
    round_ptr = copy_ptr[forest.round_ptr]
    order = np.lexsort((output, np.repeat(np.arange(forest.n_rounds), np.diff(round_ptr))))
    origin, output = origin[order], output[order].astype(np.int32)

    plain_trees = np.diff(offsets_of(~trees.is_vector)[forest.round_ptr])
    is_vector = np.repeat(plain_trees == 0, np.diff(round_ptr))
    copies = replace(forest.take_trees(origin, round_ptr), tree_output=output, is_vector=is_vector)
    node = spans(forest.tree_ptr, origin)
    width, leaves = trees.widths[tree[node]], is_vector_leaf[node]
    column = output[copies.tree_of_node()]
    cell = offsets_of(lengths)[tree[node]] + row[node] * width + column
    copies.nodes["value"][leaves] = table[cell[leaves]]

    weights, lengths = trees.joined("base_weights", np.float32)
    known = (trees.is_vector & (lengths == trees.sizes * trees.widths))[tree[node]]
    cell = offsets_of(lengths)[tree[node]] + (source - trees.ptr[tree])[node] * width + column
    copies.nodes["weight"][known] = np.nan_to_num(weights[cell[known]])
    return copies, origin
