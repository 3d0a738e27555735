"""The workers that hold a table's rows between them, as one of them sees the others.

Every worker runs the same training on its own rows, and calls these methods in the same order.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

if TYPE_CHECKING:
    from gpuboost.backends.interface import Memory

_Own = TypeVar("_Own")
_Result = TypeVar("_Result")


class Peers:
    """This class stands for a process that holds every row; a cluster overrides it."""

    # The numbers that this worker's rows have in the whole table. Draws hash these.
    row_ids: np.ndarray | None = None
    n_rows = 0  # of the whole table, unless alone
    rank, n_workers = 0, 1

    @property
    def is_alone(self) -> bool:
        return self.row_ids is None

    def count(self, own_rows: int) -> int:
        """The rows of the whole table."""
        return own_rows if self.is_alone else self.n_rows

    def numbers(self, rows: np.ndarray) -> np.ndarray:
        """What this worker's `rows` are numbered in the whole table."""
        return rows if self.row_ids is None else self.row_ids[rows]

    def combine(self, own: _Own, function: Callable[[list[_Own]], _Result]) -> _Result:
        """The first worker calls `function` with every worker's value, and all get the result."""
        return function([own])

    def sum(self, own: np.ndarray) -> np.ndarray:
        """Of int64 host arrays."""
        return own

    def add_up(self, memory: "Memory", array: Any) -> None:
        """As `sum`, in place, for a contiguous array in a back end's memory."""

    def any(self, own: Any) -> bool:
        return self.combine(bool(own), any)

    def joined(self, own: np.ndarray) -> np.ndarray:
        """Every worker's items end to end, so only for uses that their order cannot change."""
        return own if self.is_alone else self.combine(own, np.concatenate)


ALONE = Peers()
