// rounds.cu: what a round records about itself.
#include "statistics.cuh"

// Threads: grid.y picks a plane of [output][gradient, hessian][row], x strides over its rows.
extern "C" __global__ void __launch_bounds__(256) describe(
    const float* __restrict__ gradients, long long n_rows, long long n_planes,
    long long* statistics) {
  for (long long plane = blockIdx.y; plane < n_planes; plane += gridDim.y) {
    Exponents exponents;
#pragma unroll 4
    for (long long row = grid_thread(); row < n_rows; row += grid_size())
      exponents.add(gradients[plane * n_rows + row]);
    exponents.report(statistics + plane * HESSIAN);
  }
}

// Threads: one block. Moves the round's record to the log, and advances the clock.
extern "C" __global__ void __launch_bounds__(256)
    end_round(Clock* clock, long long* current, long long* log, long long size) {
  const long long place = clock->place;
  for (int i = threadIdx.x; i < size; i += blockDim.x)
    log[place * size + i] = current[i], current[i] = 0;
  __syncthreads();
  if (threadIdx.x == 0) clock->round += 1, clock->place = place + 1;
}
