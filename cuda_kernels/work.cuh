// work.cuh: finding things in the workspace. See backends/workspace.py and cuda/builder.py.
#include "common.cuh"

// Which child's histogram is built from its rows: the one with fewer.
__device__ __forceinline__ int built_side(const Job& job) {
  return job.parent != NONE && job.right_rows < job.left_rows;
}

// So few rows that one block builds each tile alone, and needs no zeros to add to.
__device__ __forceinline__ bool is_exclusive(const Work& work, const Job& job) {
  return job.end - job.begin <= work.exclusive_rows;
}

__device__ __forceinline__ longlong2* histogram_of(const Work& work, int tree, int slot) {
  return (longlong2*)work.histograms + (tree * work.max_slots + slot) * work.histogram_size;
}

// A feature's bins lie in strips of up to 256. Each lane of a warp owns a run of neighbouring
// bins, and the runs are interleaved so that the warp's loads coalesce.
__device__ __forceinline__ int bins_per_lane(int n_bins) { return min(8, (n_bins + 31) >> 5); }

__device__ __forceinline__ int position_of(int bin, int per_lane) {
  const int within = bin & 255;
  return bin - within + within % per_lane * 32 + within / per_lane;
}

__device__ __forceinline__ int bin_at(int position, int per_lane) {
  const int within = position & 255;
  return position - within + (within & 31) * per_lane + (within >> 5);
}

// A row's integer gradient and hessian are each (high << 15) + low. Either part of both shares
// one word; narrow values fit in the low part alone.
__device__ __forceinline__ int pack_halves(int grad, int hess) {
  return __byte_perm(hess, grad, 0x5410);
}
__device__ __forceinline__ int grad_half(int pair) { return pair >> 16; }
__device__ __forceinline__ int hess_half(int pair) { return (short)pair; }

// A new node whose splits are being searched.
struct Search {
  Job job;
  int tree, side;
  long long place;  // among the step's new nodes, of all trees
  bool exists;

  __device__ Search(const Work& work, int tree, int index, int side) : tree(tree), side(side) {
    place = (tree * work.max_jobs + index) * 2 + side;
    job = work.jobs[place / 2];
    exists =
        index < work.trees[tree].n_jobs && job.new_slot != NONE && !(side && job.parent == NONE);
  }
  __device__ long long node_place(const Work& work) const {
    return tree * work.max_nodes + job.left + side;
  }
  __device__ bool is_built() const { return side == built_side(job); }
  __device__ bool may_use(const Work& work, int feature) const {
    return !work.n_masked || work.ranks[place * work.n_features + feature] != MASKED;
  }
};

// The ordered score of a split of `node` with these integer sums on the left.
__device__ __forceinline__ long long split_rank(
    const Work& work, const Tree& tree, const Node& node, long long grad, long long hess,
    double monotone) {
  const double left_grad = grad * tree.grad_unit, right_grad = (node.grad - grad) * tree.grad_unit;
  const double left_hess = hess * tree.hess_unit, right_hess = (node.hess - hess) * tree.hess_unit;
  return ordered_bits(
      work.is_bounded ? bounded_split_score(
                            left_grad, left_hess, right_grad, right_hess, work.reg_lambda,
                            work.alpha, tree.least_hess, node.lower, node.upper, monotone)
                      : free_split_score(
                            left_grad, left_hess, right_grad, right_hess, work.reg_lambda,
                            work.alpha, tree.least_hess));
}

constexpr int ROUTE_DEFAULT_LEFT = 1, ROUTE_CATEGORICAL = 2, ROUTE_LISTS = 4;
constexpr int ROUTE_ALIGNMENT = 128;  // an offset is a number of these, and a remainder

// All that a row needs to pass a split. Without missing values the default is right, where the
// last bin goes in any case.
__device__ __forceinline__ Route make_route(const Node& node, const Feature& feature, bool lists) {
  Route route;
  route.offset = feature.offset / ROUTE_ALIGNMENT,
  route.remainder = feature.offset % ROUTE_ALIGNMENT;
  route.stride = feature.stride, route.left = node.left, route.bin = node.bin,
  route.last_bin = feature.n_bins - 1;
  route.flags = (node.default_left ? ROUTE_DEFAULT_LEFT : 0) | (lists ? ROUTE_LISTS : 0) |
                (feature.is_categorical ? ROUTE_CATEGORICAL : 0);
  return route;
}

// In one 16-byte load.
__device__ __forceinline__ Route load_route(const Route* route) {
  const uint4 words = __ldg((const uint4*)route);
  return {
      words.x,
      (int)words.y,
      (unsigned short)words.z,
      (unsigned short)(words.z >> 16),
      (unsigned char)words.w,
      (unsigned char)(words.w >> 8),
      (unsigned short)(words.w >> 16)};
}

__device__ __forceinline__ int read_bin(
    const Route& route, const unsigned char* cells, unsigned row) {
  const unsigned char* cell = cells + (unsigned long long)route.offset * ROUTE_ALIGNMENT +
                              route.remainder + (unsigned long long)row * route.stride;
  return route.stride == 2 ? __ldg((const unsigned short*)cell) : __ldg(cell);
}

__device__ __forceinline__ int child_of(
    const Work& work, int tree, int node, const Route& route, int bin) {
  bool right = bin >= route.bin;
  if (route.flags & ROUTE_CATEGORICAL && bin != route.last_bin)
    right =
        work.sets[(tree * work.max_nodes + node) * work.set_words + (bin >> 5)] >> (bin & 31) & 1;
  return route.left + (bin == route.last_bin ? !(route.flags & ROUTE_DEFAULT_LEFT) : right);
}
