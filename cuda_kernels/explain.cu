// explain.cu: each feature's part in a row's margin; see formulas/shapley.py and backends/forks.py.
//
// Threads: one per row on grid axis x, while axis y deals out the walks. To integrate, a warp
//          visits every split of a tree in step, so it never diverges.
// Layout:  keys are [tile][column][row] and sums [tile][output][cell][row], so both coalesce.
//          Each level above the current split has a frame [field][thread], in shared memory if
//          the deepest tree's fit there.
// Exact:   a term's float32 steps have one order, and terms are added as integers.
#include "matrix.cuh"

constexpr long long INFINITE_KEY = 0x7ff0000000000000LL;

// Rows past the last, up to a whole tile, read as zero.
extern "C" __global__ void __launch_bounds__(EXPLAIN_THREADS)
    stage_keys(const Forks forest, const Matrix matrix, long long* keys) {
  const long long row = grid_thread(), tile = row / TILE_ROWS;
  if (tile * TILE_ROWS >= matrix.n_rows) return;
  for (int column = blockIdx.y; column < forest.n_columns; column += gridDim.y) {
    const int source = forest.columns[column];
    const long long key = row < matrix.n_rows ? read_key(matrix, row, source >> 1) : 0;
    const long long missing = source & 1 ? INFINITE_KEY : -LARGEST_KEY;
    keys[(tile * forest.n_columns + column) * TILE_ROWS + row % TILE_ROWS] =
        key == LARGEST_KEY ? missing : key;
  }
}

// The thread's own entry in an array of [tile][width][row].
template <typename T>
__device__ __forceinline__ T* own_entry(T* array, long long width) {
  return array + grid_thread() / TILE_ROWS * width * TILE_ROWS + threadIdx.x % TILE_ROWS;
}

__device__ __forceinline__ bool goes_light(
    const Forks& forest, const Fork& fork, const long long* keys) {
  const long long key = keys[(long long)fork.column * TILE_ROWS];
  bool right = key >= ordered_bits(fork.threshold);
  if (fork.n_words && key >= 0) {
    // The whole part, without float64 arithmetic.
    const int exponent = (int)(key >> 52) - 1023;
    const long long digits = (key & ((1LL << 52) - 1)) | 1LL << 52;
    const long long code = exponent < 0 ? 0 : digits >> (52 - min(exponent, 52));
    if (code >> 5 < fork.n_words)
      right |= forest.sets[fork.first_word + (code >> 5)] >> (code & 31) & 1;
  }
  return right == (bool)fork.light_is_right;
}

// A frame's fields: the lean, then N reaches, N values of the heavier side and, for pairs, N sways.
template <int N, bool PAIRS>
__device__ __forceinline__ void integrate_walk(
    const Forks& forest, const Walk& walk, const long long* keys, float* frames, long long* sums) {
  constexpr int REACH = 1, HEAVY = 1 + N, SWAY = 1 + 2 * N, FIELDS = 1 + (PAIRS ? 3 : 2) * N;
  const auto field = [&](int level, int place) -> float& {
    return frames[(level * FIELDS + place) * EXPLAIN_THREADS];
  };
  float reach[N], value[N];
#pragma unroll
  for (int q = 0; q < N; ++q) reach[q] = forest.weights[walk.first_weight + q], value[q] = 0;

  for (int index = walk.root, came_from = NONE; index != NO_FORK;) {
    const Fork fork = forest.forks[index];
    const Point* points =
        forest.points + walk.first_point + (long long)(index - walk.root) * walk.stride;
    const bool from_light = came_from == fork.light;
    int child = from_light ? NO_FORK : fork.light;
    float lean;
    if (came_from == NONE) {
      lean = goes_light(forest, fork, keys) ? 1.0f - fork.share : -fork.share;
      if (fork.guard != NONE) {
        const float earlier = field(fork.guard, 0);
        if (fork.guard_side > 0 ? earlier <= 0 : earlier >= 0) lean = 0;
      }
      if (fork.heavy != NO_FORK) child = fork.heavy;
      if (child != NO_FORK) {
        field(fork.level, 0) = lean;
#pragma unroll
        for (int q = 0; q < N; ++q) field(fork.level, REACH + q) = reach[q];
      }
    } else {
      lean = field(fork.level, 0);
#pragma unroll
      for (int q = 0; q < N; ++q) {
        reach[q] = field(fork.level, REACH + q);
        if (child != NO_FORK) field(fork.level, HEAVY + q) = value[q];
      }
    }

    if (child != NO_FORK) {
      const bool to_light = child == fork.light;
#pragma unroll
      for (int q = 0; q < N; ++q) {
        const Point point = points[q];
        const float light = light_chance(fork.share, point.known, lean),
                    chance = to_light ? light : 1.0f - light;
        reach[q] *= chance;
        if (PAIRS)
          field(fork.level, SWAY + q) = side_sway(point.slope, to_light ? lean : -lean, chance);
      }
      index = child, came_from = NONE;
      continue;
    }

    float effects[N], total = 0;
#pragma unroll
    for (int q = 0; q < N; ++q) {
      const Point point = points[q];
      const float heavy = fork.heavy == NO_FORK ? fork.heavy_value
                          : from_light          ? field(fork.level, HEAVY + q)
                                                : value[q];
      const float light = from_light ? value[q] : fork.light_value;
      value[q] = split_value(heavy, light, light_chance(fork.share, point.known, lean));
      total += effects[q] = split_effect(reach[q], point.slope, heavy, light);
    }
    atomic_add(sums + (long long)fork.slot * TILE_ROWS, (long long)(lean * total));
    for (int above = 0; PAIRS && above < fork.level; ++above) {
      const long long cell = forest.pair_cells[forest.pair_ptr[index] + above];
      if (cell == NONE) continue;
      total = 0;
#pragma unroll
      for (int q = 0; q < N; ++q) total += effects[q] * field(above, SWAY + q);
      atomic_add(sums + cell * TILE_ROWS, (long long)(lean * total));
    }
    came_from = index, index = fork.parent;
  }
}

// `spilled` holds `frame_floats` for each thread of the grid, or is null.
template <bool PAIRS>
__device__ __forceinline__ void integrate_rows(
    const Forks& forest, const long long* all_keys, long long n_tiles, int first_walk, int end_walk,
    float* spilled, long long frame_floats, long long* all_sums) {
  extern __shared__ float shared[];
  if (grid_thread() >= n_tiles * TILE_ROWS) return;
  const long long block = (long long)blockIdx.y * gridDim.x + blockIdx.x;
  float* frames =
      (spilled ? spilled + block * frame_floats * EXPLAIN_THREADS : shared) + threadIdx.x;
  const long long* keys = own_entry(all_keys, forest.n_columns);
  for (int w = first_walk + blockIdx.y; w < end_walk; w += gridDim.y) {
    const Walk walk = forest.walks[w];
    long long* sums = own_entry(all_sums, forest.n_outputs * forest.n_cells) +
                      walk.output * forest.n_cells * TILE_ROWS;
    static_assert(MOST_POINTS == 6, "each number of points needs a case");
    switch (walk.n_points) {
      case 1: integrate_walk<1, PAIRS>(forest, walk, keys, frames, sums); break;
      case 2: integrate_walk<2, PAIRS>(forest, walk, keys, frames, sums); break;
      case 3: integrate_walk<3, PAIRS>(forest, walk, keys, frames, sums); break;
      case 4: integrate_walk<4, PAIRS>(forest, walk, keys, frames, sums); break;
      case 5: integrate_walk<5, PAIRS>(forest, walk, keys, frames, sums); break;
      default: integrate_walk<6, PAIRS>(forest, walk, keys, frames, sums);
    }
  }
}

extern "C" __global__ void __launch_bounds__(EXPLAIN_THREADS) integrate(
    const Forks forest, const long long* keys, long long n_tiles, long long first_walk,
    long long end_walk, float* spilled, long long frame_floats, long long* sums) {
  integrate_rows<false>(forest, keys, n_tiles, first_walk, end_walk, spilled, frame_floats, sums);
}

extern "C" __global__ void __launch_bounds__(EXPLAIN_THREADS) integrate_pairs(
    const Forks forest, const long long* keys, long long n_tiles, long long first_walk,
    long long end_walk, float* spilled, long long frame_floats, long long* sums) {
  integrate_rows<true>(forest, keys, n_tiles, first_walk, end_walk, spilled, frame_floats, sums);
}

extern "C" __global__ void __launch_bounds__(EXPLAIN_THREADS) descend(
    const Forks forest, const long long* all_keys, long long n_tiles, long long first_walk,
    long long end_walk, long long* all_sums) {
  if (grid_thread() >= n_tiles * TILE_ROWS) return;
  const long long* keys = own_entry(all_keys, forest.n_columns);
  long long* sums = own_entry(all_sums, forest.n_outputs * forest.n_cells);
  for (int w = first_walk + blockIdx.y; w < end_walk; w += gridDim.y) {
    const Walk walk = forest.walks[w];
    for (int index = walk.root; index != NO_FORK;) {
      const Fork fork = forest.forks[index];
      const bool light = goes_light(forest, fork, keys);
      atomic_add(
          sums + (walk.output * forest.n_cells + fork.slot) * TILE_ROWS,
          forest.credits[2LL * index + light]);
      index = light ? fork.light : fork.heavy;
    }
  }
}
