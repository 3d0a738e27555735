// sparse.cu: histograms and routes from the entries of sparse bins; see backends/sparse.py.
//
// Layout: row r's entries are cells[ptr[r] : ptr[r + 1]], ascending numbers of bins. Each row
//         keeps its node in row_nodes, [tree][row]; a null pointer stands for all at the root.
// Exact:  sums are int64. They are far too many for shared memory, so atomics go to global.
#include "work.cuh"

// Threads: a warp per feature. Where each numbered bin lies in a histogram.
extern "C" __global__ void __launch_bounds__(256)
    place_bins(const Work work, const long long* first_bins, int* places) {
  const long long feature = grid_thread() >> 5;
  if (feature >= work.n_features) return;
  const int n_bins = work.features[feature].n_bins;
  for (int bin = lane_id(); bin < n_bins; bin += 32)
    places[first_bins[feature] + bin] =
        work.histogram_ptr[feature] + position_of(bin, bins_per_lane(n_bins));
}

// Threads: grid.y picks the job and z the tree; x strides over its new histogram, to clear it.
extern "C" __global__ void __launch_bounds__(256) open_histograms(const Work work) {
  const int tree = blockIdx.z;
  Job& job = work.jobs[tree * work.max_jobs + blockIdx.y];
  if (blockIdx.y >= work.trees[tree].n_jobs || job.new_slot == NONE) return;
  longlong2* histogram = histogram_of(work, tree, job.new_slot);
  for (long long i = grid_thread(); i < work.histogram_size; i += grid_size())
    histogram[i] = make_longlong2(0, 0);
  if (grid_thread() || job.parent == NONE) return;
  // Rows are not counted, so the child to be built is the lighter one.
  const Node* children = work.nodes + tree * work.max_nodes + job.left;
  job.left_rows = children[0].hess > children[1].hess, job.right_rows = 0;
}

// Threads: grid.y picks the tree. A warp takes 32 rows and lays their entries end to end, so it
//          stays full whatever their lengths. Two lanes share an entry, and one memory sector.
extern "C" __global__ void __launch_bounds__(256) add_entries(
    const Work work, const long long* __restrict__ ptr, const int* __restrict__ cells,
    const int* __restrict__ places, const int* __restrict__ row_nodes) {
  const int tree = blockIdx.y;
  const Tree& state = work.trees[tree];
  const long long row = grid_thread(), place = tree * work.n_rows + row;
  long long begin = 0;
  int length = 0, slot = 0, grad = 0, hess = 0;
  if (row < work.n_rows) {
    const int child = row_nodes ? row_nodes[place] - (state.n_nodes - 2 * state.n_jobs) : 0;
    const Job& job = work.jobs[tree * work.max_jobs + max(child, 0) / 2];
    if (child >= 0 && job.new_slot != NONE && (child & 1) == built_side(job)) {
      const int low = work.low_pairs[place], high = state.narrow ? 0 : work.high_pairs[place];
      grad = grad_half(high) * (1 << NARROW_BITS) + grad_half(low);
      hess = hess_half(high) * (1 << NARROW_BITS) + hess_half(low);
      slot = job.new_slot, begin = ptr[row], length = grad || hess ? ptr[row + 1] - begin : 0;
    }
  }
  const int through = warp_scan(length), total = __shfl_sync(WHOLE_WARP, through, 31),
            plane = lane_id() & 1;
  const long long origin = begin - (through - length);
#pragma unroll 4
  for (int first = 0; first < total; first += 16) {
    const int i = first + (lane_id() >> 1);
    int owner = 0;
#pragma unroll
    for (int gap = 16; gap; gap >>= 1)
      owner += __shfl_sync(WHOLE_WARP, through, owner + gap - 1) <= i ? gap : 0;
    const long long entry = __shfl_sync(WHOLE_WARP, origin, owner) + i;
    const int own_grad = __shfl_sync(WHOLE_WARP, grad, owner),
              own_hess = __shfl_sync(WHOLE_WARP, hess, owner);
    longlong2* histogram = histogram_of(work, tree, __shfl_sync(WHOLE_WARP, slot, owner));
    if (i < total)
      atomic_add(
          (long long*)(histogram + places[cells[entry]]) + plane, plane ? own_hess : own_grad);
  }
}

// Threads: a warp per feature; grid.y picks the job and z the tree.
extern "C" __global__ void __launch_bounds__(256)
    add_absent(const Work work, const int* absent_bins) {
  const int tree = blockIdx.z;
  const long long feature = grid_thread() >> 5;
  const Job& job = work.jobs[tree * work.max_jobs + blockIdx.y];
  if (feature >= work.n_features || blockIdx.y >= work.trees[tree].n_jobs || job.new_slot == NONE)
    return;
  const long long first = work.histogram_ptr[feature];
  const int size =
      (feature + 1 < work.n_features ? work.histogram_ptr[feature + 1] : work.histogram_size) -
      first;
  longlong2* own = histogram_of(work, tree, job.new_slot) + first;
  long long grad = 0, hess = 0;
  for (int i = lane_id(); i < size; i += 32) grad += own[i].x, hess += own[i].y;
  grad = warp_sum(grad), hess = warp_sum(hess);
  const int position =
      position_of(absent_bins[feature], bins_per_lane(work.features[feature].n_bins));
  if (lane_id() != (position & 31)) return;
  const Node& node = work.nodes[tree * work.max_nodes + job.left + built_side(job)];
  own[position].x += node.grad - grad, own[position].y += node.hess - hess;
}

struct Entries {
  const long long* ptr;
  const int* cells;
  const Feature* features;
  const long long* first_bins;
  const int* absent_bins;

  __device__ __forceinline__ int bin(long long row, int feature) const {
    const long long first = first_bins[feature], end = ptr[row + 1];
    long long low = ptr[row];
    for (long long high = end; low < high;) {
      const long long middle = (low + high) / 2;
      if (cells[middle] < first) low = middle + 1;
      else high = middle;
    }
    return low < end && cells[low] < first_bins[feature + 1] ? cells[low] - first
                                                             : absent_bins[feature];
  }

  // The leaf below `node` that the row reaches, in the tree as far as it has grown.
  __device__ __forceinline__ int descend(
      const Work& work, int tree, long long row, int node) const {
    const Node* nodes = work.nodes + tree * work.max_nodes;
    while (nodes[node].left != NONE) {
      const int feature = nodes[node].feature;
      node = child_of(
          work, tree, node, make_route(nodes[node], features[feature], false), bin(row, feature));
    }
    return node;
  }
};

// Threads: one per row; grid.y picks the tree.
extern "C" __global__ void __launch_bounds__(256) route_rows(
    const Work work, const long long* ptr, const int* cells, const Feature* features,
    const long long* first_bins, const int* absent_bins, long long step, int* row_nodes) {
  const long long row = grid_thread(), place = blockIdx.y * work.n_rows + row;
  if (row >= work.n_rows) return;
  const Entries entries{ptr, cells, features, first_bins, absent_bins};
  row_nodes[place] = entries.descend(work, blockIdx.y, row, step ? row_nodes[place] : 0);
}

// Threads: one per row; grid.y picks the tree.
extern "C" __global__ void __launch_bounds__(256) add_sparse_leaves(
    const Work work, const long long* ptr, const int* cells, const Feature* features,
    const long long* first_bins, const int* absent_bins, long long n_rows, const int* row_nodes,
    long long first_output, float* scores) {
  const int tree = blockIdx.y;
  const long long row = grid_thread();
  if (row >= n_rows) return;
  const Entries entries{ptr, cells, features, first_bins, absent_bins};
  const int leaf = entries.descend(work, tree, row, row_nodes ? row_nodes[tree * n_rows + row] : 0);
  scores[(first_output + tree) * n_rows + row] += work.leaf_values[tree * work.max_nodes + leaf];
}
