"""The records that kernels share. CUDA's structs are printed from these definitions."""

from typing import Any

import numpy as np

from gpuboost.model.forest import NODE
from gpuboost.model.packed import PACKED_TREE


def _record(**fields: Any) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


NONE = -1

# How a feature is binned and where its bins lie; see layout.py.
FEATURE = _record(
    offset=np.int64,  # of row 0's bin, in bytes, in the copy best for reading one feature
    first_cut=np.int64,
    stride=np.int32,  # bytes from one row's bin to the next
    n_bins=np.int32,  # the missing bin included
    missing_bin=np.int32,  # the last bin, or NONE
    is_categorical=np.int32,
)

# A run of features whose histograms are built together.
TILE = _record(offset=np.int64, stride=np.int32, first=np.int32, width=np.int32, large=np.int32)

# What stays the same for a whole fit.
RULES = _record(
    reg_lambda=np.float64,
    alpha=np.float64,
    gamma=np.float64,
    min_child_weight=np.float64,
    max_weight=np.float64,  # max_delta_step, or infinity
    seed=np.int64,
    n_rows=np.int64,
    n_features=np.int64,
    n_outputs=np.int64,
    n_parallel=np.int64,
    max_depth=np.int64,
    max_leaves=np.int64,
    order=np.int64,
    is_bounded=np.int64,  # whether weights are ever clipped
    may_narrow=np.int64,
    sample_limit=np.int64,
    is_presampled=np.int64,  # whether rows with no gradient are outside the sample
    is_vector=np.int64,  # whether a wave is one tree with vector leaves, with one set of draws
    max_cat_to_onehot=np.int64,
    max_cat_threshold=np.int64,
    cat_regularization=np.float64,
    all_rows=np.int64,  # on every worker together
)
# The order in which open nodes are split. With no limit on leaves any order gives the same
# tree, and newest first holds the fewest histograms.
NEWEST_FIRST, OLDEST_FIRST, BEST_FIRST = range(3)
ALL_ROWS = 2**32 - 1  # the sample_limit that keeps every row

# The round, and its place in the batch of rounds that the host will collect together.
CLOCK = _record(round=np.int64, place=np.int64)

# A tree being grown.
TREE = _record(
    grad_unit=np.float64,
    hess_unit=np.float64,
    least_hess=np.float64,
    least_gain=np.float64,
    key=np.uint32,
    narrow=np.int32,
    n_nodes=np.int32,
    n_jobs=np.int32,
    first_open=np.int32,  # nodes with a split worth making are open[first_open:end_open]
    end_open=np.int32,
    n_slots=np.int32,  # histogram slots ever used
    n_free=np.int32,
)

# A feature's best split. At a categorical feature, `bin` only numbers the candidates.
SPLIT = _record(
    rank=np.int64,  # the ordered bits of its score
    left_grad=np.int64,
    left_hess=np.int64,
    bin=np.int32,  # bins below this go left
    default_left=np.int32,
)

GROWING_NODE = _record(
    grad=np.int64,
    hess=np.int64,
    left_grad=np.int64,
    left_hess=np.int64,
    gain=np.float64,  # 0 unless there is a split worth making
    lower=np.float64,  # bounds on the weight
    upper=np.float64,
    left=np.int32,
    feature=np.int32,
    bin=np.int32,
    default_left=np.int32,
    parent=np.int32,
    depth=np.int32,
    path=np.uint32,  # a hash of the turns from the root, the same in any order of growth
    slot=np.int32,  # where its histogram is
    begin=np.int32,  # its span of the CUDA back end's row list
    end=np.int32,
)

# A pair of new siblings. One's histogram is built in new_slot; subtracting it turns the
# parent's into the other's. The root is a job with no parent, and only a left child.
JOB = _record(
    parent=np.int32,
    left=np.int32,
    parent_slot=np.int32,
    new_slot=np.int32,  # NONE where the children are too deep to split
    left_rows=np.int32,
    right_rows=np.int32,
    begin=np.int32,
    end=np.int32,
)

RECORDS = {
    "Feature": FEATURE,
    "Tile": TILE,
    "Clock": CLOCK,
    "Tree": TREE,
    "Split": SPLIT,
    "Node": GROWING_NODE,
    "Job": JOB,
    "SavedNode": NODE,
    "PackedTree": PACKED_TREE,
}
