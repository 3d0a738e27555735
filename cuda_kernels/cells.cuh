// cells.cuh: one row's cells, as a cell formula sees them. See formulas/cells.py.
//
// The including kernel is compiled with its formula, as cell_formula, and the READS_ flags.
#include "common.cuh"

class Row {
  const Rows& rows;
  const long long row;
  double weight, peak = 0, mass = 0, winner = 0;
  double ranked = MINUS_INFINITY, chained = 0;
  int ranked_output = -1;

  __device__ double margin(int output) const {
    const long long cell = output * rows.n_rows + row;
    return (rows.base_margin ? rows.base_margin[cell] : rows.intercept[output]) + rows.scores[cell];
  }

  // Select the least (margin, output) that lies beyond the one selected last.
  __device__ void rank_next() {
    double next = -MINUS_INFINITY;
    int next_output = 0;
    for (int other = 0; other < rows.n_outputs; ++other) {
      const double value = margin(other);
      const bool beyond = value > ranked || (value == ranked && other > ranked_output);
      if (beyond && value < next) next = value, next_output = other;
    }
    ranked = next, ranked_output = next_output;
  }

 public:
  __device__ Row(const Rows& rows, long long row) : rows(rows), row(row) {
    weight = rows.weight ? rows.weight[row] : 1.0;
    if (!READS_WHOLE_ROW) return;
    peak = margin(0);
    for (int output = 1; output < rows.n_outputs; ++output)
      if (margin(output) > peak) peak = margin(output), winner = output;
    for (int output = 0; output < rows.n_outputs; ++output)
      mass += exact_exp(margin(output) - peak);
  }

  __device__ auto evaluate(int output) {
    const long long cell = output * rows.label_stride + row;
    double label = 0;
    if (rows.label)
      label = rows.label_is_double ? ((const double*)rows.label)[cell]
                                   : ((const float*)rows.label)[cell];
    const double own = margin(output);
    const double* settings = rows.settings + output * N_SETTINGS;
    if (READS_RANKED) rank_next();
    if (READS_CHAINED) chained = output ? chained + chain_gap(own) : own;
    return cell_formula(
        own, label, weight, output, rows.option, peak, mass, winner,
        READS_FIRST ? rows.pair[row] : 0, READS_SECOND ? rows.pair[rows.n_rows + row] : 0,
        READS_SETTING ? settings[SETTING] : 0, READS_UNIT ? settings[UNIT] : 0,
        READS_MEAN ? settings[MEAN] : 0, ranked, chained);
  }
};
