// transform.cu: predictions from margins.
//
// Threads: one per row, striding over the grid.
// Layout:  `out` is [row][width], float32 or float64.
#include "cells.cuh"

extern "C" __global__ void __launch_bounds__(256)
    transform(const Rows rows, void* out, long long width, long long is_double) {
  for (long long i = grid_thread(); i < rows.n_rows; i += grid_size()) {
    Row row(rows, i);
    for (int output = 0; output < width; ++output) {
      const double value = row.evaluate(output);
      if (is_double) ((double*)out)[i * width + output] = value;
      else ((float*)out)[i * width + output] = value;
    }
  }
}
