"""The state of growing trees, in the memory of the CPU or CUDA back end.

It sizes and owns the arrays; each back end's builder adds the kernels that work on them.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from gpuboost.backends import records
from gpuboost.backends.bundles import BINS, Bundle, Packed, bins_fields
from gpuboost.backends.interface import Memory, Wave
from gpuboost.backends.layout import Bins
from gpuboost.backends.plan import Plan
from gpuboost.model.forest import LEAF, NODE, Forest

MOST_JOBS = 1024  # nodes split in one step
_MOST_CAPTURED_STEPS = {records.NEWEST_FIRST: 16, records.OLDEST_FIRST: 16, records.BEST_FIRST: 512}
_SAVED_BYTES = 32 << 20
_FIRST_SLOTS = 16
MOST_ROUNDS_AT_ONCE = 256

# Arrays that grow with the trees: each one's type, and its axes by the names of their lengths.
Shapes = dict[str, tuple[Any, tuple[str | int, ...]]]
_SHAPES: Shapes = {
    "trees": (records.TREE, ("wave_size",)),
    "jobs": (records.JOB, ("wave_size", "max_jobs")),
    "nodes": (records.GROWING_NODE, ("wave_size", "max_nodes")),
    "open": (np.int32, ("wave_size", "max_nodes")),
    "sets": (np.uint32, ("wave_size", "max_nodes", "set_words")),
    "free_slots": (np.int32, ("wave_size", "max_slots")),
    "histograms": (np.int64, ("wave_size", "max_slots", "histogram_size", 2)),
    # By new node and feature.
    "candidates": (records.SPLIT, ("wave_size", "max_jobs", 2, "n_features")),
    "candidate_sets": (np.uint32, ("wave_size", "max_jobs", 2, "n_categorical", "set_words")),
    "ranks": (np.int64, ("wave_size", "max_jobs", 2, "n_masked")),
    # Finished trees, by round and by tree within it.
    "saved": (NODE, ("capacity", "round_size", "max_nodes")),
    "saved_sets": (np.uint32, ("capacity", "round_size", "max_nodes", "set_words")),
    "saved_sizes": (np.int32, ("capacity", "round_size")),
}
_CONSTANTS: dict[str, Any] = {
    "clock": records.CLOCK,
    "etas": np.float64,
    "cuts": np.float64,
    "histogram_ptr": np.int64,
    "categorical": np.int32,  # the categorical features
    "categorical_place": np.int32,  # by feature, its place among those
    "monotone": np.float64,
    "feature_counts": np.int64,
    "feature_weights": np.float64,
    "groups": np.uint8,
    "row_ids": np.uint32,  # null unless the rows are some of a larger table's
}
# In `ranks`, a feature that its node may not split on.
MASKED = 2**63 - 1


def work_bundle(own: Shapes, *own_numbers: str) -> Bundle:
    """The struct through which a back end's kernels see the workspace and its `own` arrays."""
    shapes = _SHAPES | own
    lengths = [axis for _, axes in shapes.values() for axis in axes if isinstance(axis, str)]
    arrays = BINS.arrays | _CONSTANTS | {name: dtype for name, (dtype, _) in shapes.items()}
    numbers = dict.fromkeys([*lengths, "n_groups", *own_numbers], np.int64) | BINS.numbers
    rules = {name: records.RULES[name] for name in records.RULES.names or ()}
    return Bundle("Work", arrays, numbers | rules)


@dataclass(frozen=True)
class Budget:
    histogram_bytes: int  # for one tree; past it, a level is split in several steps
    wave_bytes: int  # for trees that grow side by side
    bytes_per_row: int


def _tightest(budgets: list[Budget]) -> Budget:
    return min(budgets, key=lambda budget: budget.histogram_bytes)


class Workspace:
    own_shapes: ClassVar[Shapes]
    bundle: ClassVar[Bundle]

    def __init__(
        self,
        memory: Memory,
        plan: Plan,
        bins: Bins,
        clock: Any,
        etas: Any,
        histogram_sizes: np.ndarray,
        budget: Budget,
    ) -> None:
        self.memory, self.plan, self.bins = memory, plan, bins
        categorical = np.flatnonzero(bins.cuts.n_categories)
        self.numbers: dict[str, Any] = {
            **{name: plan.rules[name] for name in records.RULES.names or ()},
            "histogram_size": int(histogram_sizes.sum()),
            "n_categorical": len(categorical),
            "set_words": -(-int(bins.cuts.n_categories.max()) // 32),
            "n_masked": plan["n_features"] if plan.masks_features else 0,
            "n_groups": 0 if plan.groups is None else len(plan.groups),
            "round_size": plan["n_outputs"] * plan["n_parallel"],
        }
        # Workers take their steps together, so each keeps to the smallest card.
        self._choose_sizes(plan.peers.combine(budget, _tightest))
        constants = {
            "cuts": bins.cuts.values,
            "histogram_ptr": np.cumsum(histogram_sizes) - histogram_sizes,
            "categorical": categorical,
            "categorical_place": np.cumsum(bins.cuts.n_categories > 0) - 1,
            "monotone": plan.monotone,
            "feature_counts": plan.feature_counts,
            "feature_weights": plan.feature_weights,
            "groups": plan.groups,
            "row_ids": plan.peers.row_ids,
        }
        self.arrays: dict[str, Any] = {"clock": clock, "etas": etas}
        for name, host in constants.items():
            typed = None if host is None else np.asarray(host, _CONSTANTS[name])
            self.arrays[name] = None if typed is None else memory.upload(typed)

    def _choose_sizes(self, budget: Budget) -> None:
        plan, numbers = self.plan, self.numbers
        slot_bytes = 16 * numbers["histogram_size"]
        slots = min(plan.most_leaves, 2 ** (min(plan["max_depth"], 31) - 1))
        bounded = (
            slots <= MOST_JOBS
            and slots * slot_bytes <= budget.histogram_bytes
            and plan.most_steps <= _MOST_CAPTURED_STEPS[plan["order"]]
        )
        self.n_steps = plan.most_steps if bounded else None
        # Newest first, a few batches of nodes hold histograms at any time.
        jobs = slots if bounded else budget.histogram_bytes // (8 * slot_bytes)
        jobs = 1 if plan["order"] == records.BEST_FIRST else max(1, min(jobs, slots, MOST_JOBS))
        tree_bytes = min(slots, 8 * MOST_JOBS) * slot_bytes + plan.all_rows * budget.bytes_per_row
        self.wave_size = max(1, min(plan["n_outputs"], budget.wave_bytes // tree_bytes, 1024))
        nodes = 2 * plan.most_leaves - 1 if bounded else 4 * _FIRST_SLOTS
        round_bytes = numbers["round_size"] * nodes * (NODE.itemsize + 4 * numbers["set_words"])
        rounds = min(_SAVED_BYTES // round_bytes, MOST_ROUNDS_AT_ONCE)
        self.capacity = max(1, rounds) if bounded else 1
        numbers.update(
            wave_size=self.wave_size,
            capacity=self.capacity,
            max_jobs=jobs,
            max_nodes=nodes,
            max_slots=slots if bounded else _FIRST_SLOTS,
        )

    def allocate(self, **numbers: int) -> None:
        """Make or enlarge the arrays to suit `numbers`, keeping what they hold."""
        self.numbers.update(numbers)
        for name, (dtype, axes) in (_SHAPES | self.own_shapes).items():
            old = self.arrays.get(name)
            if old is None or not numbers.keys().isdisjoint(axes):
                shape = tuple(int(self.numbers.get(str(axis), axis)) for axis in axes)
                self.arrays[name] = self.memory.empty(shape, dtype)
                if old is not None:
                    self.arrays[name][tuple(slice(length) for length in old.shape)] = old
        fields = self.numbers | self.arrays | bins_fields(self.bins)
        self.work: Packed = self.bundle.pack(self.memory.address, **fields)

    def most_jobs(self, step: int) -> int:
        """A bound on the jobs that are current when `step` begins."""
        return int(min(self.numbers["max_jobs"], 2 ** min(max(step - 1, 0), 31)))

    def is_growing(self, wave: Wave) -> bool:
        """Also makes room for the next step's nodes and histograms."""
        trees = self.memory.download(self.arrays["trees"], records.TREE)[: wave.n_trees]
        splittable = trees["end_open"] - trees["first_open"] + 2 * trees["n_jobs"]
        jobs = np.minimum(splittable, self.numbers["max_jobs"])
        needs = {
            "max_nodes": int((trees["n_nodes"] + 2 * jobs).max()),
            "max_slots": int((trees["n_slots"] - trees["n_free"] + jobs).max()),
        }
        short = {name: need * 3 // 2 for name, need in needs.items() if need > self.numbers[name]}
        if short:
            self.allocate(**short)
        return bool(trees["n_jobs"].any())

    def collect(self, n_rounds: int) -> Forest:
        def download(name: str, record: np.dtype | None = None) -> np.ndarray:
            return self.memory.download(self.arrays[name][:n_rounds], record)

        sizes = download("saved_sizes")
        places = np.flatnonzero(np.arange(self.numbers["max_nodes"]) < sizes[..., None])
        nodes = download("saved", NODE).reshape(-1).take(places)
        if self.n_steps is None and self.plan["order"] == records.NEWEST_FIRST:
            order = _number_by_level(nodes, sizes.ravel())
            nodes, places = nodes.take(order), places[order]
        categories = np.zeros(0, np.intp)
        if self.numbers["set_words"]:
            sets = download("saved_sets").reshape(-1, self.numbers["set_words"])
            chosen = sets[places[nodes["n_categories"] > 0]].view(np.uint8)
            categories = np.unpackbits(chosen, axis=1, bitorder="little").nonzero()[1]
        return self.plan.forest(nodes, categories.astype(np.int32), sizes)


def _number_by_level(nodes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the breadth-first order of the trees' nodes, and rewrite their links to suit it."""
    roots = np.cumsum(sizes) - sizes
    root_of = np.repeat(roots, sizes)
    left = nodes["left"] + root_of
    inner = nodes["left"] != LEAF
    levels = [roots]
    while len(levels[-1]):
        parents = levels[-1][inner[levels[-1]]]
        levels.append((left[parents, None] + [0, 1]).ravel())
    order = np.concatenate(levels)
    order = order[np.argsort(root_of[order], kind="stable")]
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    nodes["left"][inner] = place[left[inner]] - root_of[inner]
    return order
