// binning.cu: a value's bin is the number of its feature's cuts <= that value.
//
// Threads: one per (row, tile), so a warp searches one feature's cuts at a time. Blocks take
//          the tiles of a span of rows in turn, which keeps those rows in the cache.
// Layout:  see backends/layout.py. `matrix` holds the rows from `first_row` on. Feature f's
//          cuts are keys from place 1 of tables[table_ptr[f]:], padded to a power of two.
// Exact:   values are compared, never rounded, and each bin has one writer.
#include "matrix.cuh"

extern "C" __global__ void __launch_bounds__(256) assign_bins(
    const Matrix matrix, long long first_row, const Bins bins, const long long* __restrict__ tables,
    const long long* __restrict__ table_ptr, int* has_missing) {
  const long long local_row = blockIdx.x / bins.n_tiles * blockDim.x + threadIdx.x;
  if (local_row >= matrix.n_rows) return;
  const long long row = first_row + local_row;
  const Tile tile = bins.tiles[blockIdx.x % bins.n_tiles];
  unsigned char* out = bins.cells + tile.offset + row * tile.stride;

  const auto bin_of = [&](int lane) -> unsigned long long {
    const int index = bins.members[tile.first + lane];
    const Feature feature = bins.features[index];
    const long long key = read_key(matrix, local_row, index), *table = tables + table_ptr[index];
    int bin = 0;
    if (key == LARGEST_KEY) {
      bin = feature.n_bins - 1, has_missing[index] = 1;
    } else if (feature.is_categorical) {
      bin = value_of(key);
    } else {
      for (int step = (table_ptr[index + 1] - table_ptr[index]) / 2; step; step >>= 1)
        if (table[bin + step] <= key) bin += step;
    }
    if (feature.stride == 1) bins.cells[feature.offset + row] = bin;
    return bin;
  };

  if (tile.large) {
    *(unsigned short*)out = bin_of(0);
    return;
  }
  for (int first = 0; first < tile.stride; first += 8) {
    unsigned long long word = 0;
    for (int i = 0; i < 8 && first + i < tile.width; ++i) word |= bin_of(first + i) << (8 * i);
    *(unsigned long long*)(out + first) = word;
  }
}
