// quantise.cu: a tree's gradients as integers, their sums at the root, and its cleared histogram.
//
// Threads: grid.y picks the tree, x strides over the rows.
// Layout:  see pack_halves. A row outside the sample gets zeros, and is never listed.
// Exact:   rounding draws on a hash of the row, and the sums are integers.
#include "work.cuh"

extern "C" __global__ void __launch_bounds__(256)
    quantise_rows(const Work work, long long first_output, const float* __restrict__ gradients) {
  __shared__ long long scan[32];
  const int index = blockIdx.y;
  const Tree tree = work.trees[index];
  const double grad_scale = 1 / tree.grad_unit, hess_scale = 1 / tree.hess_unit;
  const float* grads = gradients + 2 * (first_output + index) * work.n_rows;
  int* __restrict__ lows = work.low_pairs + index * work.n_rows;
  int* __restrict__ highs = work.high_pairs + index * work.n_rows;

  long long grad_sum = 0, hess_sum = 0;
#pragma unroll 4
  for (long long row = grid_thread(); row < work.n_rows; row += grid_size()) {
    const unsigned id =
        work.row_ids ? work.row_ids[row] : row;  // its number among all workers' rows
    auto [grad, hess] = quantise(
        grads[row], grads[work.n_rows + row], grad_scale, hess_scale, tree.narrow, tree.key, id);
    if (work.sample_limit != ALL_ROWS && !is_sampled(tree.key, id, work.sample_limit))
      grad = hess = 0;
    grad_sum += grad, hess_sum += hess;
    constexpr int LOW = (1 << NARROW_BITS) - 1;
    lows[row] = tree.narrow ? pack_halves(grad, hess) : pack_halves(grad & LOW, hess & LOW);
    if (!tree.narrow) highs[row] = pack_halves(grad >> NARROW_BITS, hess >> NARROW_BITS);
  }
  for (long long i = grid_thread(); i < work.histogram_size; i += grid_size())
    histogram_of(work, index, 0)[i] = make_longlong2(0, 0);

  grad_sum = block_scan(grad_sum, scan).total, hess_sum = block_scan(hess_sum, scan).total;
  if (threadIdx.x == 0) {
    Node& root = work.nodes[index * work.max_nodes];
    atomic_add(&root.grad, grad_sum), atomic_add(&root.hess, hess_sum);
  }
}
