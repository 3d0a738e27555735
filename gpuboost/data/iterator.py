"""XGBoost's DataIter: a user's source of batches."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

from gpuboost.backends.peers import ALONE, Peers
from gpuboost.config import warn
from gpuboost.errors import XGBoostError

# What may come with each batch's rows, and what describes the columns of all.
ROW_FIELDS = (
    "label",
    "weight",
    "base_margin",
    "label_lower_bound",
    "label_upper_bound",
    "group",
    "qid",
)
COLUMN_FIELDS = ("feature_names", "feature_types", "feature_weights")

Batch = dict[str, Any]  # "data", and any of those fields


class DataIter(ABC):
    """Subclass this to give a matrix its rows in batches. They are read up to three times.

    Parameters
    ----------
    cache_prefix : path, optional
        A folder, or the start of a path in one. The matrix is then kept in a file there.
    """

    cache_prefix: str | os.PathLike[str] | None = None
    _peers: Peers = ALONE  # who holds the table's other batches
    _device = "auto"  # where the batches are binned

    def __init__(
        self,
        cache_prefix: str | os.PathLike[str] | None = None,
        release_data: bool = True,
        *,
        on_host: bool | None = None,
        min_cache_page_bytes: int | None = None,
    ) -> None:
        self.cache_prefix = cache_prefix
        if not release_data:
            warn("release_data=False has no effect: no batch is kept once it has been read.")
        if on_host is not None:
            warn("on_host has no effect: the system keeps as much of the cache in memory as fits.")
        if min_cache_page_bytes is not None:
            warn("min_cache_page_bytes has no effect: pages do not depend on the batches' sizes.")

    @abstractmethod
    def reset(self) -> None:
        """Go back to the first batch."""

    @abstractmethod
    def next(self, input_data: Callable[..., None]) -> bool:
        """Call ``input_data(data=..., label=...)`` once and return True, or return False."""


def batches_of(iterator: DataIter) -> Iterator[Batch]:
    given: list[Batch] = []

    def input_data(data: Any, label: Any = None, **fields: Any) -> None:
        for name in fields.keys() - {*ROW_FIELDS, *COLUMN_FIELDS}:
            known = ", ".join((*ROW_FIELDS, *COLUMN_FIELDS))
            raise XGBoostError(f"input_data has no argument {name!r}. It takes data, {known}.")
        fields |= {"label": label}
        given.append({"data": data} | {k: v for k, v in fields.items() if v is not None})

    iterator.reset()
    while True:
        has_batch = iterator.next(input_data)
        if len(given) != bool(has_batch):
            raise XGBoostError(
                f"{type(iterator).__name__}.next called input_data {len(given)} time(s) and "
                f"returned {has_batch!r}. It must call it once and return True, or, when no batch "
                "is left, just return False."
            )
        if not has_batch:
            break
        yield given.pop()
    iterator.reset()
