// vector.cu: one split for all outputs, in place of the one that each output's tree has found.
//
// Threads: grid.y picks the new node and x the feature. A thread holds one candidate, and the
//          block passes through the outputs together.
// Layout:  `shared` is [new node][feature]. Output k's tree is tree k of the wave.
// Exact:   scores are added in the order of the outputs; see reference/vector.py.
#include "work.cuh"

// This block's node, in one output's tree.
struct Copy {
  const Work& work;
  const Search search;
  const Tree& tree;
  Node& node;

  __device__ Copy(const Work& work, int output)
      : work(work),
        search(work, output, blockIdx.y >> 1, blockIdx.y & 1),
        tree(work.trees[output]),
        node(work.nodes[search.node_place(work)]) {}

  __device__ longlong2 bin(int index, const Feature& feature, int bin) const {
    const long long position =
        work.histogram_ptr[index] + position_of(bin, bins_per_lane(feature.n_bins));
    const longlong2* built = histogram_of(work, search.tree, search.job.new_slot) + position;
    if (search.is_built()) return *built;
    const longlong2 other = histogram_of(work, search.tree, search.job.parent_slot)[position];
    // search_numeric stores the difference only where the node's children will need it.
    const bool subtracted = feature.is_categorical || node.depth + 1 < work.max_depth;
    return subtracted ? other : make_longlong2(other.x - built->x, other.y - built->y);
  }
};

__device__ __forceinline__ long long place_in(const Work& work, int output) {
  return 2 * output * work.max_jobs + blockIdx.y;
}

__device__ __forceinline__ const unsigned* proposed_set(const Work& work, int output, int index) {
  return work.candidate_sets +
         (place_in(work, output) * work.n_categorical + work.categorical_place[index]) *
             work.set_words;
}

// One candidate's sums over the outputs, without an extra on the left and with it.
struct Tally {
  double scores[2] = {0, 0}, left_hess = 0, extra_hess = 0, hess = 0, least_hess = 0;

  __device__ __forceinline__ void add(
      const Copy& copy, longlong2 left, longlong2 extra, double monotone) {
    const Work& work = copy.work;
    const double grad_unit = copy.tree.grad_unit, hess_unit = copy.tree.hess_unit;
    const auto score_of = [&](long long grad, long long hess) {
      const double left_grad = grad * grad_unit, right_grad = (copy.node.grad - grad) * grad_unit;
      const double left_hess = hess * hess_unit, right_hess = (copy.node.hess - hess) * hess_unit;
      return work.is_bounded
                 ? bounded_output_score(
                       left_grad, left_hess, right_grad, right_hess, work.reg_lambda, work.alpha,
                       copy.node.lower, copy.node.upper, monotone)
                 : free_output_score(
                       left_grad, left_hess, right_grad, right_hess, work.reg_lambda, work.alpha);
    };
    const double plain = score_of(left.x, left.y);
    scores[0] += plain,
        scores[1] += extra.x || extra.y ? score_of(left.x + extra.x, left.y + extra.y) : plain;
    left_hess += left.y * hess_unit, extra_hess += extra.y * hess_unit;
    hess += copy.node.hess * hess_unit, least_hess += copy.tree.least_hess;
  }

  __device__ __forceinline__ void contest(Choice& best, int candidate) const {
    const Choice plain{vector_rank(scores[0], left_hess, hess, least_hess), 2 * candidate};
    const Choice shifted{
        vector_rank(scores[1], left_hess + extra_hess, hess, least_hess), 2 * candidate + 1};
    if (plain.beats(best)) best = plain;
    if (shifted.beats(best)) best = shifted;
  }
};

extern "C" __global__ void __launch_bounds__(256, 2)
    search_numeric_vectors(const Work work, Split* shared) {
  __shared__ long long scan[32];
  __shared__ Choice choices[32];
  const Search search(work, 0, blockIdx.y >> 1, blockIdx.y & 1);
  const int index = blockIdx.x;
  const Feature feature = work.features[index];
  if (!search.exists || feature.is_categorical) return;
  const int n = search.may_use(work, index) ? feature.n_bins - (feature.missing_bin != NONE) : 0;
  const longlong2 zero = make_longlong2(0, 0);

  Choice best{NO_SPLIT, 0};
  for (int first = 0; first < n; first += blockDim.x) {
    const int bin = first + threadIdx.x;
    Tally tally;
    for (int output = 0; output < work.n_outputs; ++output) {
      const Copy copy(work, output);
      // The output's own candidate is spent, so it carries the sums from one strip to the next.
      Split& carried = work.candidates[place_in(work, output) * work.n_features + index];
      const longlong2 passed = first ? make_longlong2(carried.left_grad, carried.left_hess) : zero;
      const longlong2 own = bin < n ? copy.bin(index, feature, bin) : zero;
      const longlong2 missing = feature.missing_bin == NONE ? zero : copy.bin(index, feature, n);
      const auto grads = block_scan(own.x, scan), hessians = block_scan(own.y, scan);
      if (threadIdx.x == 0)
        carried.left_grad = passed.x + grads.total, carried.left_hess = passed.y + hessians.total;
      if (bin < n)
        tally.add(
            copy, make_longlong2(passed.x + grads.before, passed.y + hessians.before), missing,
            work.monotone[index]);
    }
    if (bin < n) tally.contest(best, bin);
    __syncthreads();
  }
  best = block_best(best, choices);
  if (threadIdx.x == 0)
    shared[blockIdx.y * work.n_features + index] = {best.rank, 0, 0, best.id >> 1, best.id & 1};
}

// Candidate 0 sends every category right; candidate i + 1 category i, or output i's best set.
extern "C" __global__ void __launch_bounds__(256, 2)
    search_categorical_vectors(const Work work, Split* shared) {
  __shared__ Choice choices[32];
  const Search search(work, 0, blockIdx.y >> 1, blockIdx.y & 1);
  if (!search.exists) return;
  const int index = work.categorical[blockIdx.x];
  const Feature feature = work.features[index];
  const int n_codes = feature.n_bins - 1;
  const bool one_hot = n_codes < work.max_cat_to_onehot;
  const int n = search.may_use(work, index) ? 1 + (one_hot ? n_codes : (int)work.n_outputs) : 0;

  Choice best{NO_SPLIT, 0};
  for (int candidate = threadIdx.x; candidate < n; candidate += blockDim.x) {
    const unsigned* words = nullptr;
    if (candidate && !one_hot) {
      const Split& proposal =
          work.candidates[place_in(work, candidate - 1) * work.n_features + index];
      if (proposal.rank == NO_SPLIT || proposal.bin == 0) continue;
      words = proposed_set(work, candidate - 1, index);
    }
    Tally tally;
    for (int output = 0; output < work.n_outputs; ++output) {
      const Copy copy(work, output);
      const longlong2 missing = copy.bin(index, feature, n_codes);
      longlong2 left = candidate ? make_longlong2(copy.node.grad, copy.node.hess) : missing;
      const auto send_right = [&](int code) {
        const longlong2 own = copy.bin(index, feature, code);
        left.x -= own.x, left.y -= own.y;
      };
      if (candidate && one_hot) send_right(candidate - 1);
      for (int w = 0; words && w < work.set_words; ++w)
        for (unsigned word = words[w]; word; word &= word - 1) send_right(32 * w + __ffs(word) - 1);
      tally.add(copy, left, make_longlong2(-missing.x, -missing.y), 0.0);
    }
    tally.contest(best, candidate);
  }
  best = block_best(best, choices);
  if (threadIdx.x == 0)
    shared[blockIdx.y * work.n_features + index] = {best.rank, 0, 0, best.id >> 1, !(best.id & 1)};
}

// Word w of the set that a candidate sends right.
__device__ __forceinline__ unsigned set_word(
    const Work& work, int index, int n_codes, int candidate, int w) {
  const int codes_from_here = n_codes - 32 * w;
  if (!candidate) return codes_from_here >= 32 ? WHOLE_WARP : (1u << max(codes_from_here, 0)) - 1;
  if (n_codes >= work.max_cat_to_onehot) return proposed_set(work, candidate - 1, index)[w];
  return (candidate - 1) >> 5 == w ? 1u << ((candidate - 1) & 31) : 0;
}

// Threads: a block per new node, and a warp per output, which sums its side of the best split.
extern "C" __global__ void __launch_bounds__(256, 2)
    choose_vector_splits(const Work work, const Split* shared) {
  __shared__ Choice choices[32];
  if (!Search(work, 0, blockIdx.y >> 1, blockIdx.y & 1).exists) return;
  const Split* candidates = shared + blockIdx.y * work.n_features;
  Choice best{NO_SPLIT, 0};
  for (int index = threadIdx.x; index < work.n_features; index += blockDim.x)
    if (candidates[index].rank > best.rank) best = {candidates[index].rank, index};
  best = block_best(best, choices);
  const Split split = candidates[best.id];
  const Feature feature = work.features[best.id];

  double parent = 0, least_gain = 0;
  for (int first = 0; first < work.n_outputs; first += 32) {
    const int count = min((int)work.n_outputs - first, 32);
    const Copy copy(work, first + min(lane_id(), count - 1));
    const double score = node_score(
        copy.node.grad * copy.tree.grad_unit, copy.node.hess * copy.tree.hess_unit, work.reg_lambda,
        work.alpha, copy.node.lower, copy.node.upper);
    for (int i = 0; i < count; ++i)
      parent += __shfl_sync(WHOLE_WARP, score, i),
          least_gain += __shfl_sync(WHOLE_WARP, copy.tree.least_gain, i);
  }
  const double gain = split_gain(best.rank, parent, least_gain, work.gamma);

  for (int output = threadIdx.x >> 5; output < work.n_outputs; output += blockDim.x >> 5) {
    const Copy copy(work, output);
    const auto word = [&](int w) {
      return set_word(work, best.id, feature.n_bins - 1, split.bin, w);
    };
    for (int w = lane_id(); feature.is_categorical && w < work.set_words; w += 32)
      work.sets[copy.search.node_place(work) * work.set_words + w] = word(w);
    long long grad = 0, hess = 0;
    for (int bin = lane_id(); bin < feature.n_bins; bin += 32) {
      const bool goes_left = bin == feature.missing_bin ? split.default_left
                             : feature.is_categorical   ? !(word(bin >> 5) >> (bin & 31) & 1)
                                                        : bin < split.bin;
      const longlong2 own = goes_left ? copy.bin(best.id, feature, bin) : make_longlong2(0, 0);
      grad += own.x, hess += own.y;
    }
    grad = warp_sum(grad), hess = warp_sum(hess);
    if (lane_id()) continue;
    Node& node = copy.node;
    node.gain = gain, node.feature = best.id, node.bin = split.bin,
    node.default_left = split.default_left;
    node.left_grad = grad, node.left_hess = hess;
  }
}
