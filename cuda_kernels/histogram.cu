// histogram.cu: sums of gradients by bin, for the smaller child of each job.
//
// Threads: grid.y picks the tree. Its (job, tile, row) space is laid end to end and each block
//          takes an equal share. A thread loads eight bins of a row at once.
// Layout:  shared sums are [bin][gradient, hessian][32 columns]. Each lane walks its eight
//          columns in its own order, so a warp's atomics always meet 32 different banks. A tile
//          narrower than 32 fills the columns with copies of itself.
// Exact:   int32 sums are flushed to int64 before they can overflow. Wide gradients take two
//          passes, one for each half.
#include "work.cuh"

constexpr int SHARED_SUMS = SMALL_BINS * 64;
constexpr int IN_FLIGHT = HISTOGRAM_IN_FLIGHT;  // rows that a thread loads at once

// A run of one node's rows, and which half of their gradients to add.
struct Piece {
  const int2* list;  // (row, low pair), or null at the root, which holds every row in order
  const int* pairs;
  int begin, end;
  bool high, overwrite;
  long long* histogram;

  // Past the end, a row with nothing to add.
  __device__ __forceinline__ int2 entry(unsigned i) const {
    if (i >= end) return make_int2(NONE, 0);
    if (!list) return make_int2(i, pairs[i]);
    const int2 listed = list[i];
    return high ? make_int2(listed.x, pairs[listed.x]) : listed;
  }

  __device__ __forceinline__ void flush(long long place, long long sum) const {
    if (overwrite) histogram[place] = sum;
    else if (sum) atomic_add(histogram + place, high ? sum * (1 << NARROW_BITS) : sum);
  }
};

// Call add(tile, piece) for this block's share of tiles [first_tile, first_tile + n_tiles).
template <typename Add>
__device__ __forceinline__ void for_each_piece(
    const Work& work, int first_tile, int n_tiles, int* shared, Add add) {
  const int tree = blockIdx.y, n_jobs = work.trees[tree].n_jobs;
  const bool narrow = work.trees[tree].narrow;
  const Job* jobs = work.jobs + tree * work.max_jobs;
  // A tile costs its rows, and some more for the flush.
  const auto cost_of = [&](const Job& job) -> long long {
    return job.new_slot == NONE
               ? 0
               : (built_side(job) ? job.right_rows : job.left_rows) + work.flush_rows;
  };

  long long* starts = (long long*)shared + 32;
  long long total = 0;
  for (int first = 0; first < n_jobs; first += blockDim.x) {
    const int j = first + threadIdx.x;
    const auto cost = block_scan(j < n_jobs ? cost_of(jobs[j]) * n_tiles : 0, (long long*)shared);
    if (j < n_jobs) starts[j] = total + cost.before;
    total += cost.total;
  }
  __syncthreads();
  const long long share = max((total + gridDim.x - 1) / gridDim.x, work.least_share);
  const long long from = blockIdx.x * share, to = min(from + share, total);
  if (from >= to) return;
  int j = 0;
  for (int step = MOST_JOBS / 2; step; step >>= 1)
    if (j + step < n_jobs && starts[j + step] <= from) j += step;

  // One cursor is all that stays in registers while a piece is added.
  bool high = false;
  for (long long at = from, start = starts[j]; at < to;) {
    const Job job = jobs[j];
    const long long cost = cost_of(job), n_rows = cost - work.flush_rows;
    if (at >= start + cost * n_tiles) {
      start += cost * n_tiles, ++j;
      continue;
    }
    const bool exclusive = is_exclusive(work, job);
    const int tile = (at - start) / cost;
    const long long origin = start + tile * cost, begin = at - origin;
    const long long end =
        exclusive ? n_rows : min(min(to - origin, n_rows), begin + ROWS_PER_FLUSH);
    const bool skips = exclusive ? begin > 0 : begin >= end, repeats = !skips && !narrow && !high;
    if (!repeats) at = origin + (end == n_rows ? cost : end);
    if (skips) continue;
    const int first_row = built_side(job) ? job.end - job.right_rows : job.begin;
    __syncthreads();
    add(work.tiles[first_tile + tile],
        Piece{
            job.parent == NONE ? nullptr : (const int2*)work.row_list + tree * work.n_rows,
            (high ? work.high_pairs : work.low_pairs) + tree * work.n_rows,
            (int)(first_row + begin), (int)(first_row + end), high, exclusive && !high,
            (long long*)histogram_of(work, tree, job.new_slot)});
    high = repeats;
  }
}

__device__ __forceinline__ void add_rows(
    const Work& work, const Tile& tile, const Piece& piece, int* sums) {
  const int shift = tile.stride >> 4;  // a row takes 1, 2 or 4 lanes
  const int step = blockDim.x >> shift, twist = lane_id() >> 2;
  const uint2* cells =
      (const uint2*)(work.cells + tile.offset) + (threadIdx.x & ((1 << shift) - 1));
  // Byte i of `twisted` is the bin of column i ^ twist, summed at byte (bin << 8 | own) ^ 4 i.
  const unsigned own = 4 * ((lane_id() & 3) * 8 + twist), order = 0x3210 ^ 0x1111 * twist;

  unsigned first = piece.begin + (threadIdx.x >> shift);
  int2 entries[IN_FLIGHT];
#pragma unroll
  for (int k = 0; k < IN_FLIGHT; ++k) entries[k] = piece.entry(first + k * step);
  while (first < piece.end) {
    uint2 bins[IN_FLIGHT];
    int pairs[IN_FLIGHT];
    first += IN_FLIGHT * step;
#pragma unroll
    for (int k = 0; k < IN_FLIGHT; ++k) {
      pairs[k] = entries[k].y;
      bins[k] = pairs[k] ? __ldg(cells + ((long long)entries[k].x << shift)) : make_uint2(0, 0);
    }
#pragma unroll
    for (int k = 0; k < IN_FLIGHT; ++k) entries[k] = piece.entry(first + k * step);
#pragma unroll
    for (int k = 0; k < IN_FLIGHT; ++k) {
      if (!pairs[k]) continue;
      const unsigned twisted[2] = {
          __byte_perm(bins[k].x, bins[k].y, order), __byte_perm(bins[k].y, bins[k].x, order)};
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        int* sum = (int*)((char*)sums +
                          (__byte_perm(twisted[i >> 2], own, 0x5504 | (i & 3) << 4) ^ 4 * i));
        atomicAdd(sum, grad_half(pairs[k]));
        atomicAdd(sum + 32, hess_half(pairs[k]));
      }
    }
  }
}

// Four neighbouring threads fill one 32-byte sector: two positions of one feature.
__device__ __forceinline__ void flush_tile(
    const Work& work, const Tile& tile, const Piece& piece, int* sums) {
  const int plane = threadIdx.x & 1, lane = threadIdx.x >> 2 & (tile.stride - 1);
  if (lane >= tile.width) return;
  const int feature = work.members[tile.first + lane], shift = 4 + (tile.stride >> 4);
  const int per_lane = bins_per_lane(work.features[feature].n_bins);
  const long long first = 2 * work.histogram_ptr[feature] + plane;
  for (int position = (threadIdx.x >> shift & ~1) + (threadIdx.x >> 1 & 1);
       position < 32 * per_lane; position += blockDim.x >> shift) {
    const int* copies = sums + bin_at(position, per_lane) * 64 + plane * 32;
    long long sum = 0;
    for (int column = lane; column < 32; column += tile.stride) sum += copies[column];
    piece.flush(first + 2 * position, sum);
  }
}

extern "C" __global__ void __launch_bounds__(HISTOGRAM_THREADS, HISTOGRAM_BLOCKS)
    build_histograms(const Work work) {
  extern __shared__ int sums[];
  for_each_piece(work, 0, work.n_small_tiles, sums, [&](const Tile tile, const Piece piece) {
    for (int i = threadIdx.x; i < SHARED_SUMS / 4; i += blockDim.x)
      ((int4*)sums)[i] = make_int4(0, 0, 0, 0);
    __syncthreads();
    add_rows(work, tile, piece, sums);
    __syncthreads();
    flush_tile(work, tile, piece, sums);
  });
}

// Features with more than 256 bins, one at a time. The largest add straight to global memory.
extern "C" __global__ void __launch_bounds__(HISTOGRAM_THREADS)
    build_large_histograms(const Work work) {
  extern __shared__ int sums[];
  const int n_large = work.n_tiles - work.n_small_tiles;
  for_each_piece(work, work.n_small_tiles, n_large, sums, [&](const Tile tile, const Piece piece) {
    const int feature = work.members[tile.first];
    const int n_sums = 2 * ((work.features[feature].n_bins + 255) & ~255);
    const bool fits = n_sums <= SHARED_SUMS;
    const long long first = 2 * work.histogram_ptr[feature];
    for (int i = threadIdx.x; fits && i < n_sums; i += blockDim.x) sums[i] = 0;
    __syncthreads();
    for (unsigned i = piece.begin + threadIdx.x; i < piece.end; i += blockDim.x) {
      const int2 entry = piece.entry(i);
      const int place =
          2 * position_of(((const unsigned short*)(work.cells + tile.offset))[entry.x], 8);
      if (fits)
        atomicAdd(sums + place, grad_half(entry.y)),
            atomicAdd(sums + place + 1, hess_half(entry.y));
      else
        piece.flush(first + place, grad_half(entry.y)),
            piece.flush(first + place + 1, hess_half(entry.y));
    }
    __syncthreads();
    for (int i = threadIdx.x; fits && i < n_sums; i += blockDim.x) piece.flush(first + i, sums[i]);
  });
}
