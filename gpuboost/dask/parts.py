"""The partitions of a table, with each row's place in the whole and each query in one part."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import getitem
from typing import Any

import dask
import dask.array as da
import numpy as np

from gpuboost.backends.arrays import to_host
from gpuboost.data.iterator import Batch
from gpuboost.errors import XGBoostError


@dataclass(frozen=True)
class Piece:
    """Rows of one partition: all of them, or those at `rows`."""

    batch: Batch
    partition: int
    rows: np.ndarray | None = None

    @property
    def n_rows(self) -> int:
        return int(self.batch["data"].shape[0])

    def take(self, rows: np.ndarray) -> "Piece":
        batch = {
            name: each.iloc[rows] if hasattr(each, "iloc") else each[rows]
            for name, each in self.batch.items()
        }
        return Piece(batch, self.partition, rows)

    def __sizeof__(self) -> int:
        """Dask reads this when it decides what to move and what to spill."""
        return int(dask.sizeof.sizeof(self.batch))


Part = list[Piece]  # what stays together on one worker


def blocks_of(collections: Mapping[str, Any]) -> list[dict[str, Any]]:
    """For each partition of the first collection, that of each, as a delayed value."""
    blocks, first = {}, next(iter(collections.values()))
    for name, collection in collections.items():
        if not dask.is_dask_collection(collection) or not hasattr(collection, "to_delayed"):
            raise XGBoostError(
                f"{name} must be a Dask array, frame or series, not {type(collection).__name__}. "
                "dask.array.from_array and dask.dataframe.from_pandas make them."
            )
        if isinstance(collection, da.Array):
            collection = _by_rows(collection, first, name)
        blocks[name] = list(np.ravel(_delayed(collection)))
    counts = {name: len(own) for name, own in blocks.items()}
    if len({*counts.values()}) > 1:
        raise XGBoostError(f"These must be partitioned alike, but have {counts} partitions.")
    return [dict(zip(blocks, own, strict=True)) for own in zip(*blocks.values(), strict=True)]


def _delayed(collection: Any) -> np.ndarray:
    blocks = collection.to_delayed()
    return blocks if isinstance(blocks, np.ndarray) else np.fromiter(blocks, object)


def _by_rows(array: da.Array, like: Any, name: str) -> da.Array:
    chunks: dict[int, Any] = {
        axis: -1 for axis in range(1, array.ndim) if array.numblocks[axis] > 1
    }
    if isinstance(like, da.Array) and not np.isnan([like.shape[0], array.shape[0]]).any():
        if like.shape[0] != array.shape[0]:
            raise XGBoostError(
                f"{name} has length {array.shape[0]}, but the data has {like.shape[0]} rows."
            )
        chunks[0] = like.chunks[0]
    return array.rechunk(chunks) if chunks else array


def make_part(partition: int, names: Sequence[str], *blocks: Any) -> Part:
    piece = Piece(dict(zip(names, blocks, strict=True)), partition)
    for name, block in piece.batch.items():
        if block.shape[0] != piece.n_rows:
            raise XGBoostError(
                f"Partition {partition} has {piece.n_rows} rows, and {block.shape[0]} of {name}. "
                "Partition them alike."
            )
    return [piece]


def count_rows(part: Part) -> int:
    return sum(piece.n_rows for piece in part)


def _query_ids(part: Part) -> np.ndarray:
    return to_host(part[0].batch["qid"]).reshape(-1)


def list_queries(part: Part) -> np.ndarray:
    try:
        return np.unique(_query_ids(part))
    except TypeError:
        raise XGBoostError("Every row needs a query id, and all of one type.") from None


def _split(part: Part, destinations: np.ndarray) -> dict[int, Piece]:
    """`destinations` has an entry for each of `list_queries`."""
    by_row = destinations[np.unique(_query_ids(part), return_inverse=True)[1]]
    return {to: part[0].take(np.flatnonzero(by_row == to)) for to in set(destinations.tolist())}


def _join(*pieces: Piece) -> Part:
    return list(pieces)


def with_queries_together(parts: Sequence[Any], queries: Sequence[np.ndarray]) -> list[Any]:
    """Each query goes to one of the parts that have some of it. Other parts stay as they are."""
    sizes = [len(own) for own in queries]
    holder = np.repeat(np.arange(len(parts)), sizes)
    _, query, counts = np.unique(np.concatenate(queries), return_inverse=True, return_counts=True)
    holders, firsts = holder[np.argsort(query, kind="stable")], np.cumsum(counts) - counts
    owner = holders[firsts + np.arange(len(counts)) % counts]
    by_part = np.split(owner[query], np.cumsum(sizes)[:-1])
    arriving = defaultdict(list)
    for index, (part, destinations) in enumerate(zip(parts, by_part, strict=True)):
        if (destinations == index).all():
            arriving[index].append(dask.delayed(getitem)(part, 0))
            continue
        pieces = dask.delayed(_split)(part, destinations)
        for to in np.unique(destinations).tolist():
            arriving[to].append(pieces[to])
    return [dask.delayed(_join)(*pieces) for pieces in arriving.values()]
