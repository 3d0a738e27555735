"""Reading the user's matrix, whatever its type and strides."""

import numpy as np

from gpuboost.backends.cpu.compiling import Float64s, MatrixBundle, helper
from gpuboost.backends.cpu.intrinsics import retyped


@helper
def read_column(matrix: MatrixBundle, column: int, first_row: int, n: int, out: Float64s) -> None:
    stride = matrix.row_stride
    start = matrix.bytes + (first_row * stride + column * matrix.column_stride)
    if matrix.is_double:
        for i in range(n):
            out[i] = retyped(start + i * stride, np.float64)[0]
    else:
        for i in range(n):
            out[i] = retyped(start + i * stride, np.float32)[0]


@helper
def read_cell(matrix: MatrixBundle, row: int, column: int) -> float:
    cell = matrix.bytes + (row * matrix.row_stride + column * matrix.column_stride)
    return retyped(cell, np.float64)[0] if matrix.is_double else retyped(cell, np.float32)[0]
