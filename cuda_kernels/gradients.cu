// gradients.cu: an objective's gradient and hessian at every cell.
//
// Threads: one per row, striding over the grid.
// Layout:  gradients are [output][gradient, hessian][row].
// Exact:   the formula is the CPU's, operation for operation, and the statistics are integers.
//          They are gathered here for a single output, and otherwise by rounds.cu.
#include "cells.cuh"
#include "statistics.cuh"

extern "C" __global__ void __launch_bounds__(256, 2)
    gradients(const Rows rows, float* __restrict__ out, long long* statistics) {
  Exponents of_grads, of_hessians;
  for (long long i = grid_thread(); i < rows.n_rows; i += grid_size()) {
    Row row(rows, i);
    for (int output = 0; output < rows.n_outputs; ++output) {
      const auto [grad, hess] = row.evaluate(output);
      out[2 * output * rows.n_rows + i] = grad;
      out[(2 * output + 1) * rows.n_rows + i] = hess;
      if (output == 0) of_grads.add(grad), of_hessians.add(hess);
    }
  }
  if (!statistics) return;
  of_grads.report(statistics);
  of_hessians.report(statistics + HESSIAN);
}
