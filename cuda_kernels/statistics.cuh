// statistics.cuh: the exponents of gradients or hessians, from which their scale is chosen.
#include "common.cuh"

struct Exponents {
  int largest = 0, sum = 0, nonzero = 0;

  __device__ void add(float value) {
    const int exponent = exponent_field(value);
    largest = max(largest, exponent), sum += exponent, nonzero += exponent > 0;
  }

  // Called by the whole block, which must have seen fewer than 2^23 values.
  __device__ void report(long long* statistics) const {
    __shared__ int of_block[3];
    const int of_warp[3] = {warp_max(largest), warp_sum(sum), warp_sum(nonzero)};
    if (threadIdx.x < 3) of_block[threadIdx.x] = 0;
    __syncthreads();
    if (lane_id() == 0) {
      atomicMax(of_block + LARGEST, of_warp[0]);
      atomicAdd(of_block + EXPONENT_SUM, of_warp[1]);
      atomicAdd(of_block + NONZERO, of_warp[2]);
    }
    __syncthreads();
    if (threadIdx.x == LARGEST) atomicMax(statistics + LARGEST, (long long)of_block[LARGEST]);
    else if (threadIdx.x < 3) atomic_add(statistics + threadIdx.x, of_block[threadIdx.x]);
  }
};
