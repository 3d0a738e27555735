// split.cu: the best split of each new node, per numeric feature and then over all features.
//
// Threads: a warp per (node, feature); grid.y picks the job and z the tree. Each lane holds a run
//          of bins, and a prefix scan over the warp gives the sums left of each.
// Layout:  see position_of. The larger child's histogram is made here, by subtraction.
// Exact:   float64 is slow on most cards, so float32 gives each candidate an upper bound, and
//          only those whose bound reaches a known exact score are scored exactly.
#include "work.cuh"

__device__ __forceinline__ float approximate(long long size) {
  return (float)(unsigned)(size >> 32) * 0x1p32f + (float)(unsigned)size;
}

// No less than the score, in integer units and within SLACK; -1 if a child is too light.
constexpr float SLACK = 1 - 0x1p-18f;
__device__ __forceinline__ float score_bound(
    const Screen& screen, const Node& node, long long grad, long long hess) {
  const auto side = [&](long long g, long long h) {
    const float size = approximate(max(max(g, -g) - screen.alpha, 0LL));
    return __fdividef(size * size, approximate(h) + screen.reg_lambda);
  };
  const bool heavy = hess >= screen.least_hess && node.hess - hess >= screen.least_hess;
  return heavy ? side(grad, hess) + side(node.grad - grad, node.hess - hess) : -1.0f;
}

extern "C" __global__ void __launch_bounds__(128, SPLIT_BLOCKS) search_numeric(const Work work) {
  const int index = blockIdx.x * 2 + (threadIdx.x >> 6), lane = lane_id();
  if (index >= work.n_features) return;
  const Search search(work, blockIdx.z, blockIdx.y, threadIdx.x >> 5 & 1);
  const Feature feature = work.features[index];
  const long long first_bin = work.histogram_ptr[index];
  if (!search.exists || feature.is_categorical) return;
  const Tree& tree = work.trees[search.tree];
  const Node& node = work.nodes[search.node_place(work)];
  const Screen screen = work.screens[search.tree];
  const longlong2* built = histogram_of(work, search.tree, search.job.new_slot) + first_bin;
  longlong2* parent = search.is_built()
                          ? nullptr
                          : histogram_of(work, search.tree, search.job.parent_slot) + first_bin;
  const auto read = [&](int position) {
    const longlong2 part = built[position];
    if (!parent) return part;
    const longlong2 whole = parent[position];
    return make_longlong2(whole.x - part.x, whole.y - part.y);
  };

  const int per_lane = bins_per_lane(feature.n_bins),
            n_present = feature.n_bins - (feature.missing_bin != NONE);
  const longlong2 missing = feature.missing_bin == NONE
                                ? make_longlong2(0, 0)
                                : read(position_of(feature.missing_bin, per_lane));
  const bool has_missing = missing.x || missing.y, may_use = search.may_use(work, index);
  const bool will_subtract = parent && node.depth + 1 < work.max_depth;
  __syncwarp();

  // Candidate 2 b + d sends bins below b left, and missing values too if d is 1.
  Choice best{NO_SPLIT, 0};
  longlong2 best_sums = make_longlong2(0, 0), passed = make_longlong2(0, 0);
  for (int strip = 0; strip < feature.n_bins; strip += 256) {
    longlong2 below[8];
#pragma unroll
    for (int k = 0; k < 8; ++k)
      below[k] = k < per_lane ? read(strip + k * 32 + lane) : make_longlong2(0, 0);
    longlong2 run = make_longlong2(0, 0);
    unsigned differs = 1;  // after an empty bin, a candidate repeats the last and loses the tie
#pragma unroll
    for (int k = 0; k < 8; ++k) {
      const longlong2 own = below[k];
      if (will_subtract && k < per_lane) parent[strip + k * 32 + lane] = own;
      differs |= (own.x || own.y) << (k + 1);
      below[k] = run, run.x += own.x, run.y += own.y;
    }
    if (!may_use) continue;
    const longlong2 through =
        make_longlong2(passed.x + warp_scan(run.x), passed.y + warp_scan(run.y));
    passed = make_longlong2(
        __shfl_sync(WHOLE_WARP, through.x, 31), __shfl_sync(WHOLE_WARP, through.y, 31));

    const int own_bin = strip + lane * per_lane;
    float bounds[16], top = -1;
    unsigned pending = 0;
#pragma unroll
    for (int k = 0; k < 8; ++k) {
      below[k].x += through.x - run.x, below[k].y += through.y - run.y;
      bounds[2 * k] = bounds[2 * k + 1] = -1;
      if (k >= per_lane || own_bin + k >= n_present || !(differs >> k & 1)) continue;
      bounds[2 * k] = score_bound(screen, node, below[k].x, below[k].y);
      if (has_missing)
        bounds[2 * k + 1] =
            score_bound(screen, node, below[k].x + missing.x, below[k].y + missing.y);
    }
#pragma unroll
    for (int c = 0; c < 16; ++c)
      if (bounds[c] > top) top = bounds[c], pending = 1 << c;

    // Each lane's most promising candidate first; then any that could still beat the best.
    for (unsigned scored = 0; __any_sync(WHOLE_WARP, pending);) {
      if (pending) {
        const int c = __ffs(pending) - 1;
        longlong2 left = make_longlong2(0, 0);
#pragma unroll
        for (int k = 0; k < 8; ++k) {  // masks, since an index would move `below` out of registers
          const long long mask = -(long long)(c >> 1 == k);
          left.x |= below[k].x & mask, left.y |= below[k].y & mask;
        }
        if (c & 1) left.x += missing.x, left.y += missing.y;
        const Choice tried{
            split_rank(work, tree, node, left.x, left.y, work.monotone[index]), 2 * own_bin + c};
        if (tried.beats(best)) best = tried, best_sums = left;
        scored |= 1 << c;
      }
      const float own = best.rank > 0 ? __longlong_as_double(best.rank) * screen.score_scale : 0.0;
      const float to_reach = warp_max(own) * SLACK;
      pending = 0;
#pragma unroll
      for (int c = 0; c < 16; ++c) pending |= (bounds[c] >= to_reach) << c;
      pending &= ~scored;
    }
  }

  const Choice winner = warp_best(best);
  if (winner.rank == NO_SPLIT ? lane == 0 : best.rank == winner.rank && best.id == winner.id)
    work.candidates[search.place * work.n_features + index] = {
        best.rank, best_sums.x, best_sums.y, best.id >> 1, best.id & 1};
}

// Threads: a warp per new node. It takes its best feature's split, if that is worth making.
extern "C" __global__ void __launch_bounds__(64) choose_splits(const Work work) {
  const Search search(work, blockIdx.y, blockIdx.x, threadIdx.x >> 5);
  if (!search.exists) return;
  const Split* candidates = work.candidates + search.place * work.n_features;
  Choice best{NO_SPLIT, 0};
#pragma unroll 8
  for (int feature = lane_id(); feature < work.n_features; feature += 32)
    if (candidates[feature].rank > best.rank) best = {candidates[feature].rank, feature};
  best = warp_best(best);

  if (work.n_categorical && work.features[best.id].is_categorical) {
    const long long set = search.place * work.n_categorical + work.categorical_place[best.id];
    for (int i = lane_id(); i < work.set_words; i += 32)
      work.sets[search.node_place(work) * work.set_words + i] =
          work.candidate_sets[set * work.set_words + i];
  }
  if (lane_id()) return;
  const Job& job = search.job;
  const Tree& tree = work.trees[search.tree];
  const Split split = candidates[best.id];
  Node& node = work.nodes[search.node_place(work)];
  const double parent = node_score(
      node.grad * tree.grad_unit, node.hess * tree.hess_unit, work.reg_lambda, work.alpha,
      node.lower, node.upper);
  node.gain = split_gain(best.rank, parent, tree.least_gain, work.gamma);
  node.feature = best.id, node.bin = split.bin, node.default_left = split.default_left;
  node.left_grad = split.left_grad, node.left_hess = split.left_hess;
  node.slot = search.is_built() ? job.new_slot : job.parent_slot;
  node.begin = search.side ? job.end - job.right_rows : job.begin;
  node.end = search.side ? job.end : job.begin + job.left_rows;
}
