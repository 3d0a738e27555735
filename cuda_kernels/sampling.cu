// sampling.cu: rows drawn by the size of their gradients; see formulas/sampling.py.
//
// Threads: grid.y picks the draw, which serves one output or all; x strides over the rows.
// Exact:   counts are integers, sums within an octave do not round, and octaves are added in order.
#include "common.cuh"

__device__ __forceinline__ double squares_of(
    const Sample& sample, const float* __restrict__ gradients, long long row) {
  double squares = 0;
  for (long long output = blockIdx.y * sample.width; output < (blockIdx.y + 1) * sample.width;
       ++output)
    squares += squared_size(
        gradients[2 * output * sample.n_rows + row],
        gradients[(2 * output + 1) * sample.n_rows + row]);
  return squares;
}

extern "C" __global__ void __launch_bounds__(256)
    count_sizes(const Sample sample, const float* __restrict__ gradients) {
  __shared__ int counts[SIZE_CLASSES];
  for (int i = threadIdx.x; i < SIZE_CLASSES; i += blockDim.x) counts[i] = 0;
  __syncthreads();
  for (long long row = grid_thread(); row < sample.n_rows; row += grid_size())
    atomicAdd(counts + size_class(squares_of(sample, gradients, row)), 1);
  __syncthreads();
  for (int i = threadIdx.x; i < SIZE_CLASSES; i += blockDim.x)
    if (counts[i]) atomic_add(sample.counts + blockIdx.y * SIZE_CLASSES + i, counts[i]);
}

// Threads: a block per draw, and a thread per octave. Leaves zeros for the next counts.
extern "C" __global__ void __launch_bounds__(SIZE_OCTAVES) find_threshold(const Sample sample) {
  __shared__ double sizes[SIZE_OCTAVES];
  __shared__ long long scan[32];
  __shared__ Choice choices[32];
  const int first = threadIdx.x * CLASSES_PER_OCTAVE;
  long long* counts = sample.counts + blockIdx.x * SIZE_CLASSES + first;
  long long own_rows = 0;
  double own_size = 0;
  for (int i = 0; i < CLASSES_PER_OCTAVE; ++i)
    own_rows += counts[i], own_size += counts[i] * class_size(first + i);
  sizes[threadIdx.x] = own_size;
  long long rows_above = sample.all_rows - block_scan(own_rows, scan).before;

  double below = 0, within = 0, least = -MINUS_INFINITY;
  for (int octave = 0; octave < threadIdx.x; ++octave) below += sizes[octave];
  for (int i = 0; i < CLASSES_PER_OCTAVE; ++i) {
    within += counts[i] * class_size(first + i), rows_above -= counts[i], counts[i] = 0;
    least = min(least, trial_threshold(below + within, rows_above, sample.wanted));
  }
  if (block_best({-ordered_bits(least), (int)threadIdx.x}, choices).id == threadIdx.x)
    sample.thresholds[blockIdx.x] = least;
  for (int i = threadIdx.x; i < sample.width * N_STATISTICS; i += blockDim.x)
    sample.statistics[blockIdx.x * sample.width * N_STATISTICS + i] = 0;
}

extern "C" __global__ void __launch_bounds__(256)
    reweight(const Sample sample, const float* __restrict__ gradients, long long parallel) {
  const unsigned key =
      tree_key(sample.seed, sample.clock->round, blockIdx.y * sample.n_parallel + parallel);
  const double threshold = sample.thresholds[blockIdx.y];
  for (long long row = grid_thread(); row < sample.n_rows; row += grid_size()) {
    const double factor = sample_factor(
        squares_of(sample, gradients, row), threshold, key,
        sample.row_ids ? sample.row_ids[row] : row);
    for (long long plane = 2 * blockIdx.y * sample.width;
         plane < 2 * (blockIdx.y + 1) * sample.width; ++plane)
      sample.gradients[plane * sample.n_rows + row] =
          reweighted(gradients[plane * sample.n_rows + row], factor);
  }
}
