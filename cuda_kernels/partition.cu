// partition.cu: rows down the growing tree.
//
// Rows never move. Each keeps the number of its node, which is read and written in order, and
// each step lists the rows of the new nodes for the histogram kernel:
//
//     the parent's span of row_list:  [ left child -->      <-- right child ]
//
// Threads: grid.y picks the tree; a block takes a run of rows, several to a thread.
// Exact:   the order within a list varies from run to run, and integer sums do not mind.
#include "work.cuh"

constexpr int THREADS = PARTITION_THREADS, EACH = PARTITION_EACH, COUNTERS = 2 * MOST_JOBS;

// Move this thread's rows through the splits just made; `lists` marks those to be listed.
struct Descent {
  int nodes[EACH];
  unsigned moved = 0, lists = 0;

  __device__ static long long row(int k) { return ((long long)blockIdx.x * EACH + k) * THREADS + threadIdx.x; }

  __device__ __forceinline__ Descent(const Work& work, bool at_root) {
    const int tree = blockIdx.y;
    const Route* routes = work.routes + tree * work.max_nodes;
    int bins[EACH];
#pragma unroll
    for (int k = 0; k < EACH; ++k) {
      const long long place = tree * work.n_rows + row(k);
      nodes[k] = at_root || row(k) >= work.n_rows ? 0
                 : work.position_words == 1 ? work.positions[place] : ((const int*)work.positions)[place];
    }
#pragma unroll
    for (int k = 0; k < EACH; ++k) {
      const Route route = routes[nodes[k]];
      bins[k] = route.left == NONE || row(k) >= work.n_rows ? NONE : read_bin(route, work.cells, row(k));
    }
#pragma unroll
    for (int k = 0; k < EACH; ++k) {
      if (bins[k] == NONE) continue;
      const Route route = routes[nodes[k]];
      nodes[k] = child_of(work, tree, nodes[k], route, bins[k]);
      moved |= 1 << k, lists |= (route.column & ROUTE_LISTS ? 1 : 0) << k;
    }
  }
};

__device__ __forceinline__ void clear_histograms(const Work& work, int tree, int n_jobs) {
  const int blocks_per_job = max(gridDim.x / n_jobs, 1u);
  for (int share = blockIdx.x; share < n_jobs * blocks_per_job; share += gridDim.x) {
    const Job& job = work.jobs[tree * work.max_jobs + share / blocks_per_job];
    if (job.new_slot == NONE || is_exclusive(work, job)) continue;
    for (long long i = share % blocks_per_job * THREADS + threadIdx.x; i < work.histogram_size; i += blocks_per_job * THREADS)
      histogram_of(work, tree, job.new_slot)[i] = make_longlong2(0, 0);
  }
}

// The block sorts its rows by child in shared memory, so that each child's go out together.
extern "C" __global__ void __launch_bounds__(THREADS, PARTITION_BLOCKS) partition(const Work work, long long step) {
  extern __shared__ int shared[];
  int2* sorted = (int2*)shared;
  int *starts = shared + 2 * THREADS * EACH, *targets = starts + COUNTERS, *scan = targets + COUNTERS;
  const int tree = blockIdx.y, n_children = 2 * work.trees[tree].n_jobs;
  const int first_child = work.trees[tree].n_nodes - n_children;
  if (!n_children && step) return;
  // With few children each has several counters, so that a warp's atomics do not queue.
  const int copy_bits = min(5, __clz(max(n_children, 2) - 1) - __clz(COUNTERS - 1));
  for (int i = threadIdx.x; i < COUNTERS; i += THREADS) starts[i] = 0;

  int pairs[EACH], counters[EACH];
  unsigned adds = 0;
#pragma unroll
  for (int k = 0; k < EACH; ++k) {
    const bool exists = Descent::row(k) < work.n_rows;
    const long long place = tree * work.n_rows + Descent::row(k);
    pairs[k] = exists ? work.low_pairs[place] : 0;
    adds |= (pairs[k] || (exists && !work.trees[tree].narrow && work.high_pairs[place])) << k;
  }
  const Descent descent(work, step == 0);
  __syncthreads();
#pragma unroll
  for (int k = 0; k < EACH; ++k) {
    const long long place = tree * work.n_rows + Descent::row(k);
    if (step ? descent.moved >> k & 1 : Descent::row(k) < work.n_rows) {
      if (work.position_words == 1) work.positions[place] = descent.nodes[k];
      else ((int*)work.positions)[place] = descent.nodes[k];
    }
    counters[k] = NONE;
    if (!((adds & descent.lists) >> k & 1)) continue;
    const int counter = ((descent.nodes[k] - first_child) << copy_bits) + (lane_id() & ((1 << copy_bits) - 1));
    counters[k] = counter << 16 | atomicAdd(starts + counter, 1);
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
    if (n) targets[child] = (child & 1 ? job.end - atomicAdd(&job.right_rows, n) - n : job.begin + atomicAdd(&job.left_rows, n)) - start;
  }
#pragma unroll
  for (int k = 0; k < EACH; ++k) {
    if (counters[k] == NONE) continue;
    const int counter = counters[k] >> 16, label = (counter >> copy_bits) << 16 | (k * THREADS + threadIdx.x);
    sorted[starts[counter] + (counters[k] & 0xffff)] = make_int2(label, pairs[k]);
  }
  __syncthreads();
  int2* list = (int2*)work.row_list + tree * work.n_rows;
  for (int i = threadIdx.x; i < total; i += THREADS) {
    const int2 entry = sorted[i];
    list[targets[entry.x >> 16] + i] = make_int2(blockIdx.x * EACH * THREADS + (entry.x & 0xffff), entry.y);
  }
  clear_histograms(work, tree, n_children / 2);
}

// The last splits, and then each row's leaf added to its score.
extern "C" __global__ void __launch_bounds__(THREADS) update_scores(
    const Work work, long long step, long long first_output, float* __restrict__ scores) {
  scores += (first_output + blockIdx.y) * work.n_rows;
  float old[EACH];
#pragma unroll
  for (int k = 0; k < EACH; ++k) old[k] = Descent::row(k) < work.n_rows ? scores[Descent::row(k)] : 0;
  const Descent descent(work, step == 0);
#pragma unroll
  for (int k = 0; k < EACH; ++k)
    if (Descent::row(k) < work.n_rows)
      scores[Descent::row(k)] = old[k] + work.leaf_values[blockIdx.y * work.max_nodes + descent.nodes[k]];
}

// Rows that took no part in growing the tree, one to a thread, from root to leaf.
extern "C" __global__ void __launch_bounds__(256) add_leaves(const Work work, const Bins bins, long long first_output, float* scores) {
  const int tree = blockIdx.y;
  const long long row = grid_thread();
  if (row >= bins.n_rows) return;
  const Node* nodes = work.nodes + tree * work.max_nodes;
  int node = 0;
  while (nodes[node].left != NONE) {
    const Route route = make_route(nodes[node], bins.features[nodes[node].feature], false);
    node = child_of(work, tree, node, route, read_bin(route, bins.cells, row));
  }
  scores[(first_output + tree) * bins.n_rows + row] += work.leaf_values[tree * work.max_nodes + node];
}
