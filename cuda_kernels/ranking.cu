// ranking.cu: each query's documents, sorted by falling score.
//
// Threads: a block per query.
// Layout:  see backends/queries.py. The shared tile holds a whole query, or SORT_TILE keys.
// Exact:   keys hold the position too, so they are distinct and any sort gives one order.
#include "common.cuh"

extern "C" __global__ void __launch_bounds__(256)
    rank_queries(const Queries queries, const float* __restrict__ scores) {
  extern __shared__ long long tile[];
  const long long first = queries.ptr[blockIdx.x];
  const int size = queries.ptr[blockIdx.x + 1] - first;
  for (int i = threadIdx.x; i < size; i += blockDim.x)
    queries.keys[first + i] = ranking_key(scores[queries.members[first + i]], i);
  block_sort(queries.keys + first, size, tile);
}
