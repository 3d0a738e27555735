"""The CUDA back end's own records and launch shapes, which its kernels are compiled with."""

import numpy as np

from gpuboost.backends.bundles import Bundle
from gpuboost.backends.workspace import Shapes, work_bundle
from gpuboost.model.packed import PACKED_TREE

TUNING = {
    "HISTOGRAM_THREADS": 1024,
    "HISTOGRAM_BLOCKS": 1,  # for each multiprocessor
    "HISTOGRAM_IN_FLIGHT": 4,
    "FLUSH_ROWS": 1024,  # a flush costs as much as adding this many rows
    "LEAST_SHARE": 2048,  # fewer rows are not worth another block's flush
    "PARTITION_THREADS": 512,
    "PARTITION_BLOCKS": 2,
    "PARTITION_EACH": 8,
    "PARTITION_TOGETHER": 2,
    "SPLIT_BLOCKS": 3,
    "SORT_TILE": 4096,
}

# A split as rows need it; see make_route in work.cuh.
ROUTE = np.dtype(
    {
        "names": ["offset", "left", "bin", "last_bin", "remainder", "stride", "flags"],
        "formats": ["u4", "i4", "u2", "u2", "u1", "u1", "u2"],
    }
)
# The penalties in a tree's integer units, for the float32 screen of splits.
SCREEN = np.dtype(
    [("alpha", "i8"), ("least_hess", "i8"), ("score_scale", "f8"), ("reg_lambda", "f4")], align=True
)
# A packed node whose threshold is the ordered bits of a value of the input's type.
KEYED_STEP = np.dtype([("threshold", np.int64), ("column", np.int32), ("left", np.int32)])
RECORDS = {"Route": ROUTE, "Screen": SCREEN, "KeyedStep": KEYED_STEP}

SHAPES: Shapes = {
    "low_pairs": (np.int32, ("wave_size", "n_rows")),
    "high_pairs": (np.int32, ("wave_size", "n_rows")),
    "row_list": (np.int32, ("wave_size", "n_rows", 2)),
    "positions": (np.uint16, ("wave_size", "n_rows", "position_words")),
    "routes": (ROUTE, ("wave_size", "max_nodes")),
    "leaf_values": (np.float32, ("wave_size", "max_nodes")),
    "screens": (SCREEN, ("wave_size",)),
    "sort_keys": (np.int64, ("wave_size", "max_jobs", 2, "n_sort_keys")),
    "sort_ptr": (np.int64, ("n_categorical",)),
}
WORK = work_bundle(SHAPES, "exclusive_rows", "flush_rows", "least_share", "block_rows")

FOREST = Bundle(
    "Forest",
    {
        "trees": PACKED_TREE,
        "steps": KEYED_STEP,
        "values": np.float32,
        "columns": np.int32,
        "set_ptr": np.int64,
        "sets": np.uint32,
    },
    {"n_columns": np.int64},
)
