// totals.cu: the sum of a formula over many cells, in any order, to the same bits.
//
// Threads: one per row, striding over the grid; a block takes at most 2^19 cells.
// Layout:  each lane has its own column of buckets, in two 16-bit halves, since only 32-bit
//          shared atomics are native.
// Exact:   see bucket_term in formulas/fixed_point.py.
#include "cells.cuh"

extern "C" __global__ void __launch_bounds__(256)
    total(const Rows rows, long long first_output, long long end_output, long long* buckets) {
  __shared__ int halves[TOTAL_SIZE * 64];
  for (int i = threadIdx.x; i < TOTAL_SIZE * 64; i += blockDim.x) halves[i] = 0;
  __syncthreads();
  for (long long i = grid_thread(); i < rows.n_rows; i += grid_size()) {
    Row row(rows, i);
    for (int output = first_output; output < end_output; ++output) {
      const auto [bucket, term] = bucket_term(row.evaluate(output));
      atomicAdd(halves + bucket * 64 + lane_id(), (int)(term & 0xffff));
      atomicAdd(halves + bucket * 64 + 32 + lane_id(), (int)(term >> 16));
    }
  }
  __syncthreads();
  for (int bucket = threadIdx.x >> 5; bucket < TOTAL_SIZE; bucket += blockDim.x >> 5) {
    const int* own = halves + bucket * 64 + lane_id();
    const long long sum = warp_sum(own[0] + own[32] * 65536LL);
    if (lane_id() == 0 && sum) atomic_add(buckets + bucket, sum);
  }
}
