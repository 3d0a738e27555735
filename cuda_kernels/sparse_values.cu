// sparse_values.cu: the values of a sparse matrix, to bins and to dense columns.
//
// Exact: values are compared as ordered integers and copied as words, so none is flushed.
#include "matrix.cuh"

// Threads: one per entry. `values` is one column; a cell's feature is replaced by its bin's number.
extern "C" __global__ void __launch_bounds__(256) assign_sparse_bins(
    const Matrix values, const Feature* features, const long long* cuts,
    const long long* first_bins, int* cells) {
  const long long entry = grid_thread();
  if (entry >= values.n_rows) return;
  const int index = cells[entry];
  const Feature feature = features[index];
  const long long key = read_key(values, entry, 0);
  int bin = 0;
  if (key == LARGEST_KEY) {
    bin = feature.n_bins - 1;
  } else if (feature.is_categorical) {
    bin = value_of(key) < feature.n_bins - 1 ? (int)value_of(key) : 0;
  } else {
    for (int high = feature.n_bins - 1 - (feature.missing_bin != NONE); bin < high;) {
      const int middle = (bin + high) / 2;
      if (cuts[feature.first_cut + middle] <= key) bin = middle + 1;
      else high = middle;
    }
  }
  cells[entry] = first_bins[index] + bin;
}

// Threads: a warp per row. Feature f goes to column places[f] of `dense`, unless that is NONE.
extern "C" __global__ void __launch_bounds__(256) scatter_entries(
    const long long* ptr, const int* columns, const unsigned* words, const int* places,
    const Matrix dense) {
  const long long row = grid_thread() >> 5;
  if (row >= dense.n_rows) return;
  for (long long entry = ptr[row] + lane_id(); entry < ptr[row + 1]; entry += 32) {
    const int column = places[columns[entry]];
    if (column == NONE) continue;
    unsigned* cell =
        (unsigned*)(dense.bytes + row * dense.row_stride + column * dense.column_stride);
    for (int i = 0; i <= dense.is_double; ++i) cell[i] = words[(entry << dense.is_double) + i];
  }
}
