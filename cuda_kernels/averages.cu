// averages.cu: each output's exact total becomes a weighted mean, without leaving the card.
//
// Threads: a block per output, a thread per bucket.
// Exact:   the buckets are added from the least up, as in formulas/fixed_point.py.
#include "common.cuh"

extern "C" __global__ void __launch_bounds__(96) average(long long* buckets, double* settings) {
  __shared__ double values[TOTAL_SIZE];
  if (threadIdx.x < TOTAL_SIZE) {
    long long* own = buckets + blockIdx.x * TOTAL_SIZE + threadIdx.x;
    values[threadIdx.x] = bucket_value(threadIdx.x, *own);
    *own = 0;
  }
  __syncthreads();
  if (threadIdx.x) return;
  double total = 0;
  for (int bucket = 0; bucket < TOTAL_SIZE; ++bucket) total += values[bucket];
  settings += blockIdx.x * N_SETTINGS;
  settings[MEAN] = total / settings[TOTAL_WEIGHT];
}
