"""What a back end provides. Arrays typed Any are in the back end's own memory."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from gpuboost.backends.layout import Bins
from gpuboost.backends.peers import ALONE, Peers
from gpuboost.backends.plan import Plan
from gpuboost.backends.sparse import SparseBins, SparseMatrix
from gpuboost.formulas.tracer import Formula
from gpuboost.model.forest import Forest
from gpuboost.model.packed import PackedForest

if TYPE_CHECKING:
    from gpuboost.backends.queries import Queries
    from gpuboost.backends.sampling import Sample


@dataclass(frozen=True, eq=False)
class Rows:
    """What cell formulas read. A margin is the base margin or intercept, plus the score."""

    scores: Any  # (outputs, rows) float32 sums of leaves
    intercept: Any  # (outputs,) float64
    base_margin: Any = None  # (outputs, rows) float64
    label: Any = None  # (outputs or 1, rows) float32 or float64
    weight: Any = None  # (rows,) float64
    pair: Any = None  # (2, rows) float64: two more numbers for each row, such as its bounds
    settings: Any = None  # (outputs, N_SETTINGS) float64: see formulas/cells.py
    peers: Peers = ALONE  # who holds the table's other rows


@dataclass(frozen=True)
class Wave:
    """Trees that grow side by side: one of the parallel trees of a run of outputs."""

    first_output: int
    n_trees: int
    parallel: int


class Memory(Protocol):
    """Work is queued, and may not have happened until `download` or the end of `active`."""

    name: str

    @property
    def xp(self) -> Any: ...
    def active(self) -> AbstractContextManager[None]: ...
    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> Any: ...
    def zeros(self, shape: int | tuple[int, ...], dtype: Any) -> Any: ...
    def upload(self, host: np.ndarray) -> Any: ...
    def write(self, array: Any, host: np.ndarray) -> None: ...
    def download(self, array: Any, record: np.dtype | None = None) -> np.ndarray: ...

    def address(self, array: Any) -> int: ...

    def readable(self, values: Any) -> Any:
        """The user's host or device matrix, moved only if this back end cannot read it there."""

    def wait(self) -> None:
        """Finish the uploads so far, so that other threads may use them."""

    def settle(self) -> None:
        """Order the queued work before any use of `xp` functions."""

    def capture(self, enqueue: Callable[[], None]) -> Callable[[int], None]:
        """Record the work that `enqueue` queues; the result runs it a number of times."""


class TreeBuilder(Protocol):
    """The steps of growing a wave of trees, which growing/grower.py puts in order."""

    # The most rounds whose trees it can hold until `collect`.
    capacity: int
    # The most trees in a wave.
    wave_size: int
    # The number of steps that surely finishes a tree, or None if `is_growing` must be asked.
    n_steps: int | None

    def plant(self, wave: Wave, gradients: Any, statistics: Any) -> None:
        """Turn the gradients into integers, sample the rows, and make the roots."""

    def build_histograms(self, wave: Wave, step: int) -> None: ...

    def find_splits(self, wave: Wave, step: int) -> None:
        """Find the best split of each new node."""

    def expand(self, wave: Wave, step: int) -> None:
        """Choose the nodes to split next, and make their children."""

    def is_growing(self, wave: Wave) -> bool: ...

    def partition(self, wave: Wave, step: int) -> None:
        """Send the rows of the nodes just split to their children."""

    def finish(self, wave: Wave, step: int, scores: Any) -> None:
        """Keep the trees, and add their leaves to the training rows' scores."""

    def add_leaves(self, wave: Wave, bins: Bins, scores: Any) -> None:
        """Add the finished trees' leaves to the scores of other rows."""

    def collect(self, n_rounds: int) -> Forest: ...


class Backend(Memory, Protocol):
    def pick_quantiles(
        self, values: Any, rows: np.ndarray, weights: np.ndarray, budgets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Find the least value of each bin, from the sample `rows` with integer `weights`.

        ``budgets[f]`` is feature f's most bins without and with missing values in the sample.
        Returns the picks (features, most bins), their counts, and which features had NaN.
        """

    def assign_bins(self, values: Any, bins: Bins) -> np.ndarray:
        """Fill `bins` from a host or device matrix; returns which features held NaN."""

    def assign_sparse_bins(self, matrix: SparseMatrix, bins: SparseBins) -> None: ...

    def gradients(
        self, formula: Formula, rows: Rows, option: float, gradients: Any, statistics: Any
    ) -> None:
        """Fill (outputs, 2, rows) `gradients`, and gather their zeroed `statistics`."""

    def describe(self, gradients: Any, statistics: Any) -> None:
        """Gather the statistics of gradients that came from elsewhere."""

    def total(
        self, formula: Formula, rows: Rows, option: float, outputs: range, buckets: Any
    ) -> None:
        """Add the formula's value at each cell of `outputs` to an exact total."""

    def average(self, buckets: Any, settings: Any) -> None:
        """Turn each output's exact total into its MEAN among `settings`, leaving zeros."""

    def rank(self, queries: "Queries", scores: Any) -> None:
        """Sort `queries.keys` within each query, by falling float32 `scores`."""

    def sum_pairs(
        self, formula: Formula, queries: "Queries", scores: Any, clock: Any, out: Any
    ) -> None:
        """After `rank`, fill float32 (2, rows) `out` with each row's sums over its pairs."""

    def transform(self, formula: Formula, rows: Rows, out: Any) -> None:
        """Fill (rows, the first outputs) `out`, float32 or float64, with the formula's values."""

    def end_round(self, clock: Any, current: Any, log: Any) -> None:
        """Move `current` to the round's row of `log`, leaving zeros, and advance the clock."""

    def draw_sample(self, sample: "Sample", gradients: Any, parallel: int) -> None:
        """Fill the sample's gradients for one of the parallel trees, and zero its statistics."""

    def sum_by_leaf(self, leaves: Any, gradients: Any, statistics: Any, sums: Any) -> None:
        """Add one output's gradients, as wide integers, to the (nodes, 2) `sums` of `leaves`."""

    def add_by_leaf(self, leaves: Any, table: Any, values: Any, scores: Any) -> None:
        """For each (place, root, output) of `table`, add ``values[root + leaves[place]]``.

        `leaves` is (places, rows), uint8 or float32.
        """

    def tree_builder(self, plan: Plan, bins: Bins, clock: Any, etas: Any) -> TreeBuilder: ...

    def predict(
        self, forest: PackedForest, values: Any, trees: range, scores: Any, leaves: Any
    ) -> None:
        """Add to (outputs, rows) `scores`, or fill float32 (rows, trees) `leaves`; one is None.

        `values` is a host or device matrix, or a SparseMatrix.
        """


class HostBackend(Backend, Protocol):
    def exact_builder(
        self, plan: Plan, values: np.ndarray, gamma: float, clock: Any, etas: Any
    ) -> TreeBuilder:
        """A builder that reads values wherever others read bins, and prunes by `gamma`."""
