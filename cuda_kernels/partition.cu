// partition.cu: rows down the growing tree.
//
// Rows never move. Each keeps the number of its node, which is read and written in order, and
// each step lists the rows of the new nodes for the histogram kernel:
//
//     the parent's span of row_list:  [ left child -->      <-- right child ]
//
// Threads: grid.y picks the tree; a block takes a run of rows, up to EACH to a thread.
// Exact:   the order within a list varies from run to run, and integer sums do not mind.
#include "work.cuh"

constexpr int THREADS = PARTITION_THREADS, EACH = PARTITION_EACH, COUNTERS = 2 * MOST_JOBS;

constexpr int TOGETHER = PARTITION_TOGETHER;  // rows whose loads overlap

// A block's rows are numbered from its first, so that indices fit in 32 bits.
struct Run {
  const Work& work;
  const int tree = blockIdx.y;
  const long long first_row = blockIdx.x * work.block_rows;
  const long long first_place = tree * work.n_rows + first_row;
  const int n_rows = min(work.n_rows - first_row, work.block_rows);

  __device__ static int row(int k) { return k * THREADS + threadIdx.x; }

  __device__ __forceinline__ int position(int k, bool at_root) const {
    if (at_root || row(k) >= n_rows) return 0;
    if (work.position_words == 1) return (work.positions + first_place)[row(k)];
    return ((const int*)work.positions + first_place)[row(k)];
  }

  __device__ __forceinline__ void set_position(int k, int node) const {
    if (work.position_words == 1) (work.positions + first_place)[row(k)] = node;
    else ((int*)work.positions + first_place)[row(k)] = node;
  }

  // Take rows k to k + TOGETHER through the splits just made, and call arrive(k, node, flags).
  // `flags` are the split's, or NONE for a row that stays where it was.
  template <typename Arrive>
  __device__ __forceinline__ void descend(int k, const int* nodes, Arrive arrive) const {
    if (k * THREADS >= n_rows) return;
    Route routes[TOGETHER];
    int bins[TOGETHER];
#pragma unroll
    for (int i = 0; i < TOGETHER; ++i)
      routes[i] = load_route(work.routes + tree * work.max_nodes + nodes[k + i]);
#pragma unroll
    for (int i = 0; i < TOGETHER; ++i) {
      const bool moves = routes[i].left != NONE && row(k + i) < n_rows;
      bins[i] = moves ? read_bin(routes[i], work.cells, first_row + row(k + i)) : NONE;
    }
#pragma unroll
    for (int i = 0; i < TOGETHER; ++i) {
      if (bins[i] != NONE)
        arrive(k + i, child_of(work, tree, nodes[k + i], routes[i], bins[i]), routes[i].flags);
      else if (row(k + i) < n_rows) arrive(k + i, nodes[k + i], NONE);
    }
  }
};

__device__ __forceinline__ void clear_histograms(const Work& work, int tree, int n_jobs) {
  const int blocks_per_job = max(gridDim.x / n_jobs, 1u);
  for (int share = blockIdx.x; share < n_jobs * blocks_per_job; share += gridDim.x) {
    const Job& job = work.jobs[tree * work.max_jobs + share / blocks_per_job];
    if (job.new_slot == NONE || is_exclusive(work, job)) continue;
    for (long long i = share % blocks_per_job * THREADS + threadIdx.x; i < work.histogram_size;
         i += blocks_per_job * THREADS)
      histogram_of(work, tree, job.new_slot)[i] = make_longlong2(0, 0);
  }
}

// The block sorts its rows by child in shared memory, so that each child's go out together.
extern "C" __global__ void __launch_bounds__(THREADS, PARTITION_BLOCKS)
    partition(const Work work, long long step) {
  extern __shared__ int shared[];
  int2* sorted = (int2*)shared;
  int *starts = shared + 2 * THREADS * EACH, *targets = starts + COUNTERS,
      *scan = targets + COUNTERS;
  const int tree = blockIdx.y, n_children = 2 * work.trees[tree].n_jobs;
  const int first_child = work.trees[tree].n_nodes - n_children;
  if (!n_children && step) return;
  // With few children each has several counters, so that a warp's atomics do not queue.
  const int copy_bits = min(5, __clz(max(n_children, 2) - 1) - __clz(COUNTERS - 1));
  for (int i = threadIdx.x; i < COUNTERS; i += THREADS) starts[i] = 0;

  const Run run{work};
  const bool narrow = work.trees[tree].narrow;
  int nodes[EACH], pairs[EACH], counters[EACH];
#pragma unroll
  for (int k = 0; k < EACH; ++k) {
    nodes[k] = run.position(k, step == 0), counters[k] = NONE;
    pairs[k] = run.row(k) < run.n_rows ? (work.low_pairs + run.first_place)[run.row(k)] : 0;
  }
  __syncthreads();
#pragma unroll
  for (int first = 0; first < EACH; first += TOGETHER) {
    run.descend(first, nodes, [&](int k, int node, int flags) {
      if (flags != NONE || step == 0) run.set_position(k, node);
      if (flags == NONE || !(flags & ROUTE_LISTS)) return;
      if (!pairs[k] && (narrow || !(work.high_pairs + run.first_place)[run.row(k)])) return;
      const int counter =
          ((node - first_child) << copy_bits) + (lane_id() & ((1 << copy_bits) - 1));
      counters[k] = counter << 16 | atomicAdd(starts + counter, 1);
    });
  }
  if (!n_children) return;
  __syncthreads();

  constexpr int RUN = COUNTERS / THREADS;
  int counts[RUN], own = 0;
#pragma unroll
  for (int k = 0; k < RUN; ++k) own += counts[k] = starts[threadIdx.x * RUN + k];
  auto [before, total] = block_scan(own, scan);
#pragma unroll
  for (int k = 0; k < RUN; ++k) starts[threadIdx.x * RUN + k] = before, before += counts[k];
  __syncthreads();

  for (int child = threadIdx.x; child < n_children; child += THREADS) {
    const int start = starts[child << copy_bits], next = (child + 1) << copy_bits;
    const int n = (next < COUNTERS ? starts[next] : total) - start;
    Job& job = work.jobs[tree * work.max_jobs + (child >> 1)];
    if (n)
      targets[child] = (child & 1 ? job.end - atomicAdd(&job.right_rows, n) - n
                                  : job.begin + atomicAdd(&job.left_rows, n)) -
                       start;
  }
#pragma unroll
  for (int k = 0; k < EACH; ++k) {
    if (counters[k] == NONE) continue;
    const int counter = counters[k] >> 16, label = (counter >> copy_bits) << 16 | run.row(k);
    sorted[starts[counter] + (counters[k] & 0xffff)] = make_int2(label, pairs[k]);
  }
  __syncthreads();
  int2* list = (int2*)work.row_list + tree * work.n_rows;
  for (int i = threadIdx.x; i < total; i += THREADS) {
    const int2 entry = sorted[i];
    list[targets[entry.x >> 16] + i] = make_int2(run.first_row + (entry.x & 0xffff), entry.y);
  }
  clear_histograms(work, tree, n_children / 2);
}

// The last splits, and then each row's leaf added to its score.
extern "C" __global__ void __launch_bounds__(THREADS, PARTITION_BLOCKS) update_scores(
    const Work work, long long step, long long first_output, float* __restrict__ scores) {
  const Run run{work};
  scores += (first_output + run.tree) * work.n_rows + run.first_row;
  const float* values = work.leaf_values + run.tree * work.max_nodes;
  int nodes[EACH];
  float old[EACH];
#pragma unroll
  for (int k = 0; k < EACH; ++k)
    nodes[k] = run.position(k, step == 0),
    old[k] = run.row(k) < run.n_rows ? scores[run.row(k)] : 0;
#pragma unroll
  for (int first = 0; first < EACH; first += TOGETHER)
    run.descend(first, nodes, [&](int k, int node, int) {
      scores[run.row(k)] = old[k] + __ldg(values + node);
    });
}

// Rows that took no part in growing the tree, one to a thread, from root to leaf.
extern "C" __global__ void __launch_bounds__(256)
    add_leaves(const Work work, const Bins bins, long long first_output, float* scores) {
  const int tree = blockIdx.y;
  const long long row = grid_thread();
  if (row >= bins.n_rows) return;
  const Node* nodes = work.nodes + tree * work.max_nodes;
  int node = 0;
  while (nodes[node].left != NONE) {
    const Route route = make_route(nodes[node], bins.features[nodes[node].feature], false);
    node = child_of(work, tree, node, route, read_bin(route, bins.cells, row));
  }
  scores[(first_output + tree) * bins.n_rows + row] +=
      work.leaf_values[tree * work.max_nodes + node];
}
