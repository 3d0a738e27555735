// categorical.cu: the best set of categories to send right, for each new node.
//
// Threads: a block per (categorical feature, node); grid.z picks the tree. It sorts the node's
//          categories by weight, and scans in from both ends. See category_guard for large columns.
// Exact:   every candidate is scored in float64, and numbered as the reference lists them:
//          all categories; then each alone, or the lowest runs and then the highest.
#include "work.cuh"

extern "C" __global__ void __launch_bounds__(256) search_categorical(const Work work) {
  __shared__ long long tile[SORT_TILE], scan[32];
  __shared__ Choice choices[32];
  const Search search(work, blockIdx.z, blockIdx.y >> 1, blockIdx.y & 1);
  if (!search.exists) return;
  const int index = work.categorical[blockIdx.x], n_codes = work.features[index].n_bins - 1;
  const int per_lane = bins_per_lane(n_codes + 1);
  const Tree& tree = work.trees[search.tree];
  const Node& node = work.nodes[search.node_place(work)];
  const long long first_bin = work.histogram_ptr[index];
  const longlong2* built = histogram_of(work, search.tree, search.job.new_slot) + first_bin;
  longlong2* sums =
      histogram_of(
          work, search.tree, search.is_built() ? search.job.new_slot : search.job.parent_slot) +
      first_bin;
  long long* keys = work.sort_keys + search.place * work.n_sort_keys + work.sort_ptr[blockIdx.x];
  const bool one_hot = n_codes < work.max_cat_to_onehot;
  const auto [guard_strength, lightest, smoothing] = category_guard(
      n_codes, work.max_cat_to_onehot, work.cat_regularization,
      work.nodes[search.tree * work.max_nodes].hess * tree.hess_unit, work.all_rows);
  const double strength = guard_strength;  // a lambda cannot capture a structured binding

  long long own_seen = 0;
  for (int code = threadIdx.x; code <= n_codes; code += blockDim.x) {
    const int position = position_of(code, per_lane);
    longlong2 own = sums[position];
    if (!search.is_built())
      own.x -= built[position].x, own.y -= built[position].y, sums[position] = own;
    if (code == n_codes) break;
    const long long rank = category_rank(
        code, own.x * tree.grad_unit, own.y * tree.hess_unit, work.reg_lambda + smoothing,
        work.alpha, tree.least_hess);
    const bool is_seen = own.y > 0 && own.y * tree.hess_unit >= lightest;
    keys[code] = !is_seen ? LARGEST_KEY : one_hot ? code : rank;
    own_seen += is_seen;
  }
  Split& split = work.candidates[search.place * work.n_features + index];
  if (!search.may_use(work, index)) {
    if (threadIdx.x == 0) split.rank = NO_SPLIT;
    return;
  }
  const int n_seen = block_scan(own_seen, scan).total;
  block_sort(keys, n_codes, tile);

  const int run =
      one_hot ? n_seen : min((long long)(n_seen + (strength > 0)) / 2, work.max_cat_threshold - 1);
  const auto picked = [&](int end, int i) -> int {
    return keys[end ? n_seen - 1 - i : i] & ((1 << CATEGORY_BITS) - 1);
  };
  const longlong2 missing = sums[position_of(n_codes, per_lane)];
  Choice best{NO_SPLIT, 0};
  longlong2 best_sums = make_longlong2(0, 0);
  const double parent = node_score(
      node.grad * tree.grad_unit, node.hess * tree.hess_unit, work.reg_lambda, work.alpha,
      node.lower, node.upper);
  const auto consider = [&](int candidate, int size, long long grad, long long hess) {
    for (int missing_right = 0; missing_right < 2;
         ++missing_right, grad -= missing.x, hess -= missing.y) {
      Choice tried{split_rank(work, tree, node, grad, hess, 0.0), 2 * candidate + missing_right};
      if (strength > 0) tried.rank = discounted_rank(tried.rank, parent, size, n_seen, strength);
      if (tried.beats(best)) best = tried, best_sums = make_longlong2(grad, hess);
    }
  };
  if (threadIdx.x == blockDim.x - 1) consider(0, 0, missing.x, missing.y);
  for (int end = 0; end < (one_hot ? 1 : 2); ++end) {
    longlong2 others = make_longlong2(node.grad, node.hess);
    for (int first = 0; first < run; first += blockDim.x) {
      const int i = first + threadIdx.x;
      const longlong2 own =
          i < run ? sums[position_of(picked(end, i), per_lane)] : make_longlong2(0, 0);
      const Scan<long long> none{0, 0};
      const auto grads = one_hot ? none : block_scan(own.x, scan),
                 hessians = one_hot ? none : block_scan(own.y, scan);
      if (i < run)
        consider(
            1 + end * run + i, i + 1, others.x - grads.before - own.x,
            others.y - hessians.before - own.y);
      others.x -= grads.total, others.y -= hessians.total;
    }
  }

  const Choice winner = block_best(best, choices);
  if (winner.rank == NO_SPLIT ? threadIdx.x == 0 : best.rank == winner.rank && best.id == winner.id)
    split = {best.rank, best_sums.x, best_sums.y, best.id >> 1, !(best.id & 1)};
  unsigned* words =
      work.candidate_sets + (search.place * work.n_categorical + blockIdx.x) * work.set_words;
  for (int i = threadIdx.x; i < work.set_words; i += blockDim.x) words[i] = 0;
  __syncthreads();
  const int candidate = winner.id >> 1, end = candidate > run,
            last = candidate ? candidate - 1 - end * run : n_codes - 1;
  for (int i = (candidate && one_hot ? last : 0) + threadIdx.x; i <= last; i += blockDim.x) {
    const int code = candidate ? picked(end, i) : i;
    atomicOr(words + (code >> 5), 1u << (code & 31));
  }
}
