// cells.cuh: one row's cells, as a cell formula sees them. See formulas/cells.py.
//
// The including kernel is compiled with its formula, as cell_formula, and READS_WHOLE_ROW.
#include "common.cuh"

class Row {
  const Rows& rows;
  const long long row;
  double weight, peak = 0, mass = 0, winner = 0;

  __device__ double margin(int output) const {
    const long long cell = output * rows.n_rows + row;
    return (rows.base_margin ? rows.base_margin[cell] : rows.intercept[output]) + rows.scores[cell];
  }

 public:
  __device__ Row(const Rows& rows, long long row) : rows(rows), row(row) {
    weight = rows.weight ? rows.weight[row] : 1.0;
    if (!READS_WHOLE_ROW) return;
    peak = margin(0);
    for (int output = 1; output < rows.n_outputs; ++output)
      if (margin(output) > peak) peak = margin(output), winner = output;
    for (int output = 0; output < rows.n_outputs; ++output) mass += exact_exp(margin(output) - peak);
  }

  __device__ auto evaluate(int output) const {
    const long long cell = output * rows.label_stride + row;
    double label = 0;
    if (rows.label)
      label = rows.label_is_double ? ((const double*)rows.label)[cell] : ((const float*)rows.label)[cell];
    return cell_formula(margin(output), label, weight, output, rows.option, peak, mass, winner);
  }
};
