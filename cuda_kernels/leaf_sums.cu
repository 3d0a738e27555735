// leaf_sums.cu: rows whose leaves in finished trees are known: their gradients, and their scores.
//
// Threads: x strides over the rows, at most ROWS_PER_FLUSH of them to a block.
// Layout:  shared sums are [gradient, hessian][low, high half][node]. Later nodes, of which each
//          holds few rows, add straight to global memory.
// Exact:   the halves' int32 sums cannot overflow, and the rest are int64.
#include "common.cuh"

constexpr int SHARED_NODES = 2048;

extern "C" __global__ void __launch_bounds__(256) sum_by_leaf(
    const float* __restrict__ leaves, const float* __restrict__ gradients, const long long* s,
    long long n_rows, long long* sums, long long n_nodes) {
  __shared__ int halves[2][2][SHARED_NODES];
  const int n_shared = min(n_nodes, (long long)SHARED_NODES);
  for (int i = threadIdx.x; i < 4 * n_shared; i += blockDim.x)
    halves[i & 1][i >> 1 & 1][i >> 2] = 0;
  __syncthreads();
  const auto [narrow, grad_unit, hess_unit, least_gain] =
      choose_units(s[0], s[1], s[2], s[3], s[4], s[5], false);
  const double grad_scale = 1 / grad_unit, hess_scale = 1 / hess_unit;
  for (long long row = grid_thread(); row < n_rows; row += grid_size()) {
    const int leaf = leaves[row];
    const auto add = [&](int plane, int value) {
      if (leaf >= SHARED_NODES) return atomic_add(sums + 2LL * leaf + plane, value);
      atomicAdd(&halves[plane][0][leaf], value & ((1 << NARROW_BITS) - 1));
      atomicAdd(&halves[plane][1][leaf], value >> NARROW_BITS);
    };
    const auto [grad, hess] =
        quantise(gradients[row], gradients[n_rows + row], grad_scale, hess_scale, false, 0, 0);
    add(0, grad), add(1, hess);
  }
  __syncthreads();
  for (int i = threadIdx.x; i < 2 * n_shared; i += blockDim.x) {
    const long long sum =
        halves[i & 1][1][i >> 1] * (1LL << NARROW_BITS) + halves[i & 1][0][i >> 1];
    if (sum) atomic_add(sums + i, sum);
  }
}

// Threads: one per row, with the loads of a few trees in flight. The leaves are [tree][row], in
// `bytes` or else in `floats`. Values are added in the table's order, as in prediction.
extern "C" __global__ void __launch_bounds__(256) add_by_leaf(
    const unsigned char* __restrict__ bytes, const float* __restrict__ floats,
    const long long* __restrict__ table, long long n_trees, const float* __restrict__ values,
    float* __restrict__ scores, long long n_rows) {
  constexpr int TOGETHER = 8;
  const long long row = grid_thread();
  if (row >= n_rows) return;
  long long output = table[2];
  float score = scores[output * n_rows + row];
  for (long long first = 0; first < n_trees; first += TOGETHER) {
    float reached[TOGETHER];
#pragma unroll
    for (int k = 0; k < TOGETHER; ++k) {
      const long long *tree = table + 3 * min(first + k, n_trees - 1),
                      cell = tree[0] * n_rows + row;
      reached[k] = values[tree[1] + (bytes ? bytes[cell] : (int)floats[cell])];
    }
#pragma unroll
    for (int k = 0; k < TOGETHER; ++k) {
      if (first + k >= n_trees) break;
      const long long own = table[3 * (first + k) + 2];
      if (own != output)
        scores[output * n_rows + row] = score, output = own, score = scores[own * n_rows + row];
      score += reached[k];
    }
  }
  scores[output * n_rows + row] = score;
}
