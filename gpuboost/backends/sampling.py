"""The arrays of gradient-based sampling, in a back end's memory; see formulas/sampling.py."""

from typing import Any

import numpy as np

from gpuboost.backends.bundles import Bundle
from gpuboost.backends.interface import Memory
from gpuboost.backends.plan import Plan
from gpuboost.backends.records import CLOCK
from gpuboost.formulas.fixed_point import N_STATISTICS
from gpuboost.formulas.sampling import SIZE_CLASSES

SAMPLE = Bundle(
    "Sample",
    {
        "clock": CLOCK,
        "counts": np.int64,
        "thresholds": np.float64,
        "gradients": np.float32,
        "statistics": np.int64,
        "row_ids": np.uint32,
    },
    {
        **dict.fromkeys(("n_rows", "all_rows", "width", "n_parallel", "seed"), np.int64),
        "wanted": np.float64,
    },
)


class Sample:
    """Gradients that are zero outside the sample. Each draw serves `width` outputs."""

    def __init__(self, memory: Memory, plan: Plan, clock: Any, share: float) -> None:
        n_outputs = plan["n_outputs"]
        self.n_rows, self.n_parallel, self.seed = plan["n_rows"], plan["n_parallel"], plan["seed"]
        self.width = n_outputs if plan["is_vector"] else 1
        self.n_draws = n_outputs // self.width
        self.peers, self.all_rows = plan.peers, plan.all_rows
        self.row_ids = None if plan.peers.row_ids is None else memory.upload(plan.peers.row_ids)
        self.wanted = share * self.all_rows
        self.clock = clock
        self.counts = memory.zeros((self.n_draws, SIZE_CLASSES), np.int64)  # zero between uses
        self.thresholds = memory.empty(self.n_draws, np.float64)
        self.gradients = memory.empty((n_outputs, 2, self.n_rows), np.float32)
        self.statistics = memory.zeros(n_outputs * N_STATISTICS, np.int64)
        self.packed = SAMPLE.pack(memory.address, **vars(self))
