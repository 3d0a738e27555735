// common.cuh: scans, reductions and a sort, each named for the threads that take part.
//
// All of a warp's or block's threads must call these, and blocks are whole warps.
// "generated.cuh" holds the records, constants and formulas printed from their Python source.
#include "generated.cuh"

constexpr unsigned WHOLE_WARP = 0xffffffffu;
constexpr long long LARGEST_KEY = 0x7fffffffffffffffLL;

__device__ __forceinline__ int lane_id() { return threadIdx.x & 31; }
__device__ __forceinline__ long long grid_thread() {
  return (long long)blockIdx.x * blockDim.x + threadIdx.x;
}
__device__ __forceinline__ long long grid_size() { return (long long)gridDim.x * blockDim.x; }

__device__ __forceinline__ void atomic_add(long long* sum, long long value) {
  atomicAdd((unsigned long long*)sum, (unsigned long long)value);
}

// Every lane gets the result.
template <typename T>
__device__ __forceinline__ T warp_sum(T value) {
#pragma unroll
  for (int gap = 16; gap; gap >>= 1) value += __shfl_xor_sync(WHOLE_WARP, value, gap);
  return value;
}

template <typename T>
__device__ __forceinline__ T warp_max(T value) {
#pragma unroll
  for (int gap = 16; gap; gap >>= 1) value = max(value, __shfl_xor_sync(WHOLE_WARP, value, gap));
  return value;
}

// The sum over this lane and those before it.
template <typename T>
__device__ __forceinline__ T warp_scan(T value) {
#pragma unroll
  for (int gap = 1; gap < 32; gap <<= 1) {
    const T before = __shfl_up_sync(WHOLE_WARP, value, gap);
    if (lane_id() >= gap) value += before;
  }
  return value;
}

template <typename T>
struct Scan {
  T before, total;
};

// The sum over the threads before this one, and over all. `shared` holds 32 values.
template <typename T>
__device__ __forceinline__ Scan<T> block_scan(T value, T* shared) {
  const int warp = threadIdx.x >> 5;
  const T through = warp_scan(value);
  if (lane_id() == 31) shared[warp] = through;
  __syncthreads();
  const T of_warp = lane_id() < (blockDim.x >> 5) ? shared[lane_id()] : T(0);
  __syncthreads();
  const T warps = warp_scan(of_warp);
  return {
      __shfl_sync(WHOLE_WARP, warps - of_warp, warp) + through - value,
      __shfl_sync(WHOLE_WARP, warps, 31)};
}

// A candidate in a total order: the highest rank wins, then the lowest id.
struct Choice {
  long long rank;
  int id;
  __device__ bool beats(const Choice& other) const {
    return rank > other.rank || (rank == other.rank && id < other.id);
  }
};

__device__ __forceinline__ Choice warp_best(Choice own) {
  const long long rank = warp_max(own.rank);
  return {rank, -warp_max(own.rank == rank ? -own.id : -0x7fffffff)};
}

// `shared` holds 32 values.
__device__ __forceinline__ Choice block_best(Choice own, Choice* shared) {
  const Choice of_warp = warp_best(own);
  if (lane_id() == 0) shared[threadIdx.x >> 5] = of_warp;
  __syncthreads();
  const Choice listed = shared[lane_id() < (blockDim.x >> 5) ? lane_id() : 0];
  __syncthreads();
  return warp_best(listed);
}

// Bitonic merges of runs of `size`, from one gap down to another. Every comparison puts the
// smaller key first, so the keys need no padding to a power of two.
__device__ inline void block_merge(long long* keys, int n, int size, int gap, int last_gap) {
  for (; gap >= last_gap; gap >>= 1) {
    for (int pair = threadIdx.x;; pair += blockDim.x) {
      const int low = 2 * pair - (pair & (gap - 1));
      if (low >= n) break;
      const int high = low ^ (2 * gap == size ? size - 1 : gap);
      if (high >= n) continue;
      const long long a = keys[low], b = keys[high];
      if (a > b) keys[low] = b, keys[high] = a;
    }
    __syncthreads();
  }
}

// Sort `keys`, which other threads may have just written, a tile of shared memory at a time.
__device__ inline void block_sort(long long* keys, int n, long long* tile) {
  __syncthreads();
  for (int size = SORT_TILE; size == SORT_TILE || size / 2 < n; size *= 2) {
    block_merge(keys, n, size, size / 2, SORT_TILE);
    for (int first = 0; first < n; first += SORT_TILE) {
      const int count = min(n - first, SORT_TILE);
      for (int i = threadIdx.x; i < count; i += blockDim.x) tile[i] = keys[first + i];
      __syncthreads();
      if (size > SORT_TILE) {
        block_merge(tile, count, size, SORT_TILE / 2, 1);
      } else {
        for (int run = 2; run / 2 < count; run *= 2) block_merge(tile, count, run, run / 2, 1);
      }
      for (int i = threadIdx.x; i < count; i += blockDim.x) keys[first + i] = tile[i];
      __syncthreads();
    }
  }
}
