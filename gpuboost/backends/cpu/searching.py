"""How many of a sorted table's numbers each value reaches, by comparing sixteen at a time."""

import numpy as np

from gpuboost.backends.cpu.compiling import Float64s, Int64s, helper
from gpuboost.backends.cpu.intrinsics import stack
from gpuboost.backends.cpu.runtime import Runtime
from gpuboost.backends.cpu.simd import FAN, count_at_most
from gpuboost.model.forest import offsets_of


def padded_tables(
    runtime: Runtime, numbers: np.ndarray, ptr: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each run ``numbers[ptr[i]:ptr[i + 1]]``, padded to a power of two with at least one NaN."""
    counts = np.diff(ptr)
    sizes = np.maximum(1 << np.frexp(counts)[1], FAN)
    table_ptr = offsets_of(sizes)
    tables = runtime.empty(table_ptr[-1], np.float64)
    tables.fill(np.nan)
    tables[np.arange(len(numbers)) + np.repeat(table_ptr[:-1] - ptr[:-1], counts)] = numbers
    return tables, table_ptr


@helper
def count_reached(
    tables: Float64s, table_ptr: Int64s, values: Float64s, n: int, counts: Int64s
) -> None:
    """In the table that `table_ptr` begins with. NaN reaches nothing."""
    table, size = tables + table_ptr[0], table_ptr[1] - table_ptr[0]
    if size == FAN:
        for i in range(n):
            counts[i] = count_at_most(table, values[i])
        return
    step, ends = max(size // FAN, FAN), stack(np.float64, FAN)
    for part in range(FAN):
        ends[part] = table[min((part + 1) * step, size) - 1]
    for i in range(n):
        counts[i] = step * count_at_most(ends, values[i])
    while step > FAN:
        step >>= 1
        for i in range(n):
            counts[i] += step * (table[counts[i] + step - 1] <= values[i])
    for i in range(n):
        counts[i] += count_at_most(table + counts[i], values[i])
