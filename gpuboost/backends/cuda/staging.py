"""Rows of a host matrix to the card, a chunk at a time, so it is never whole on the device."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from gpuboost.backends.cuda.runtime import Runtime

CHUNK_BYTES = 32 << 20
_COPYING_THREADS = 8  # one thread copies far slower than the bus carries


def chunks(
    runtime: Runtime, values: Any, rows: np.ndarray | None = None
) -> Iterator[tuple[int, Any]]:
    """Yield (first row, device matrix) for all the rows, or for a host matrix's chosen `rows`.

    Threads fill one pinned buffer while the card reads the other. A chunk is valid for work
    queued before the next is asked for.
    """
    if not isinstance(values, np.ndarray):
        yield 0, values
        return
    n_rows, n_columns = len(values if rows is None else rows), values.shape[1]
    by_column = values.strides[0] < values.strides[1]
    row_bytes = max(n_columns * values.itemsize, 1)
    if n_rows * row_bytes <= CHUNK_BYTES // 8:
        taken = values if rows is None else values[rows]
        yield 0, runtime.upload(taken.T).T if by_column else runtime.upload(taken)
        return

    def as_matrix(buffer: Any, count: int) -> Any:
        flat = buffer[: count * row_bytes].view(values.dtype)
        return flat.reshape(n_columns, count).T if by_column else flat.reshape(count, n_columns)

    def fill(staged: np.ndarray, first: int) -> None:
        span = slice(first, first + len(staged))
        staged[...] = values[span if rows is None else rows[span]]

    size = min(n_rows, max(1, CHUNK_BYTES // row_bytes))
    buffers = [runtime.pinned(size * row_bytes) for _ in range(2)]
    device = runtime.empty(size * row_bytes, np.uint8)
    waits: list[Callable[[], None]] = []
    try:
        with ThreadPoolExecutor(_COPYING_THREADS) as threads:
            for turn, first in enumerate(range(0, n_rows, size)):
                count, pinned = min(size, n_rows - first), buffers[turn % 2]
                if len(waits) == 2:
                    waits.pop(0)()
                staged, share = as_matrix(pinned, count), -(-count // _COPYING_THREADS)
                parts = [staged[start : start + share] for start in range(0, count, share)]
                list(threads.map(fill, parts, range(first, first + count, share)))
                used = slice(count * row_bytes)
                waits.append(runtime.start_write(device[used], pinned[used]))
                yield first, as_matrix(device, count)
    finally:
        for wait in waits:
            wait()
