"""Rows grouped into queries, in a back end's memory, with the rules for pairing them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuboost.backends.bundles import Bundle, Packed


@dataclass(frozen=True, eq=False)
class Queries:
    """Query q owns the slots ``ptr[q]:ptr[q + 1]``. Positions and ranks count from its first."""

    ptr: Any
    members: Any  # by position: the rows, in their order
    keys: Any  # by rank: see formulas/pairs.py
    sums: Any  # (2, slots), by rank; sorting uses it as spare room
    largest: int  # the most documents in a query

    # Only pairs need the rest.
    gain: Any = None  # by position
    weight: Any = None  # by query
    discount: Any = None  # the worth of each rank, or None for average precision's
    bias: Any = None  # (tracked + 1, 2): clicked and skipped; later positions share the last
    documents: Any = None  # (DOC_FIELDS, slots), by rank
    top: int = 0  # so many first ranks pair with all below them
    n_partners: int = 0  # or else each document draws so many of other labels, with these:
    by_label: Any = None  # the positions, sorted by label
    peers: Any = None  # (slots, 2), by position: where its label starts there, and its count
    ranks: Any = None  # by position
    row_ids: Any = None  # by position: what draws hash, if it is not `members`
    seed: int = 0
    n_tracked: int = 0
    is_damped: bool = False
    steps: float = 1.0  # integer steps in 1

    def pack(self, address: Callable[[Any], int]) -> Packed:
        sizes = {"n_slots": len(self.members), "n_queries": len(self.ptr) - 1}
        fields = vars(self) | {"row_ids": self.members if self.row_ids is None else self.row_ids}
        return QUERIES.pack(address, **fields, **sizes)


QUERIES = Bundle(
    "Queries",
    dict.fromkeys(("ptr", "keys", "sums"), np.int64)
    | dict.fromkeys(("members", "by_label", "peers", "ranks", "row_ids"), np.int32)
    | dict.fromkeys(("gain", "weight", "discount", "bias", "documents"), np.float64),
    dict.fromkeys(("n_slots", "n_queries", "top", "n_partners", "seed", "n_tracked"), np.int64)
    | {"is_damped": np.int64, "steps": np.float64},
)
