// nodes.cu: the shape of each tree: its root, which nodes are split next, and its saved form.
//
// Exact: lists are filled by scans, never by atomics, so nodes get the same numbers every time.
#include "work.cuh"

// Threads: one per tree.
extern "C" __global__ void __launch_bounds__(32) plant(
    const Work work, long long first_output, long long n_trees, long long parallel,
    const long long* statistics) {
  const int index = grid_thread();
  if (index >= n_trees) return;
  const long long output = first_output + index, *s = statistics + output * N_STATISTICS;
  const auto [narrow, grad_unit, hess_unit, least_gain] =
      choose_units(s[0], s[1], s[2], s[3], s[4], s[5], work.may_narrow);
  Tree tree{};
  tree.narrow = narrow, tree.grad_unit = grad_unit, tree.hess_unit = hess_unit,
  tree.least_gain = least_gain;
  tree.least_hess = max(work.min_child_weight, hess_unit);
  tree.key = tree_key(
      work.seed, work.clock->round, (work.is_vector ? 0 : output) * work.n_parallel + parallel);
  tree.n_nodes = tree.n_jobs = tree.n_slots = 1;
  work.trees[index] = tree;

  // Each is rounded so that the screen's bound stays a bound.
  Screen screen;
  screen.alpha = min(work.alpha / grad_unit, 0x1p62);
  screen.least_hess = -floor(-min(tree.least_hess / hess_unit, 0x1p62));
  screen.reg_lambda = min(work.reg_lambda / hess_unit, 0x1p62);
  screen.score_scale = hess_unit / (grad_unit * grad_unit);
  work.screens[index] = screen;

  Node root{};
  root.left = root.parent = NONE, root.lower = -work.max_weight, root.upper = work.max_weight;
  work.nodes[index * work.max_nodes] = root;
  work.routes[index * work.max_nodes].left = NONE;
  Job job{};
  job.parent = NONE, job.left_rows = job.end = work.n_rows;
  work.jobs[index * work.max_jobs] = job;
}

__device__ __forceinline__ double weight_within(
    const Work& work, const Tree& tree, const Node& node, long long grad, long long hess) {
  return leaf_weight(
      grad * tree.grad_unit, hess * tree.hess_unit, work.reg_lambda, work.alpha, node.lower,
      node.upper);
}

__device__ __forceinline__ void make_children(
    const Work& work, int index, const Tree& tree, int parent, const Node& node) {
  const long long grads[2] = {node.left_grad, node.grad - node.left_grad};
  const long long hessians[2] = {node.left_hess, node.hess - node.left_hess};
  const double monotone = work.is_bounded ? work.monotone[node.feature] : 0.0;
  const double left = monotone ? weight_within(work, tree, node, grads[0], hessians[0]) : 0.0;
  const double right = monotone ? weight_within(work, tree, node, grads[1], hessians[1]) : 0.0;
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    const auto [lower, upper] = child_bounds(left, right, node.lower, node.upper, monotone, side);
    Node& child = work.nodes[index * work.max_nodes + node.left + side];
    child.grad = grads[side], child.hess = hessians[side], child.lower = lower, child.upper = upper;
    child.left = NONE, child.parent = parent, child.depth = node.depth + 1,
    child.path = draw(node.path, side);
    work.routes[index * work.max_nodes + node.left + side].left = NONE;
  }
}

// Threads: a block per tree. Two counts share each scan, in the halves of a word.
extern "C" __global__ void __launch_bounds__(256) expand(const Work work) {
  __shared__ int scan[32];
  __shared__ Choice choices[32];
  const int index = blockIdx.x;
  Tree tree = work.trees[index];
  Job* jobs = work.jobs + index * work.max_jobs;
  Node* nodes = work.nodes + index * work.max_nodes;
  int *open = work.open + index * work.max_nodes, *free = work.free_slots + index * work.max_slots;

  // The nodes just searched either wait to be split, or give up their histograms.
  for (int first = 0; first < 2 * tree.n_jobs; first += blockDim.x) {
    const int i = first + threadIdx.x;
    const Search search(work, index, min(i >> 1, tree.n_jobs - 1), i & 1);
    const bool searched = i < 2 * tree.n_jobs && search.exists;
    const int node = search.job.left + search.side;
    const bool opens = searched && nodes[node].gain > 0;
    const auto place = block_scan(opens ? 1 : searched ? 1 << 16 : 0, scan);
    if (opens) open[tree.end_open + (place.before & 0xffff)] = node;
    else if (searched) free[tree.n_free + (place.before >> 16)] = nodes[node].slot;
    tree.end_open += place.total & 0xffff, tree.n_free += place.total >> 16;
  }
  __syncthreads();

  const long long room = work.max_leaves - (tree.n_nodes + 1) / 2;
  const int count = min((long long)tree.end_open - tree.first_open, min(work.max_jobs, room));
  if (work.order == BEST_FIRST && count) {
    Choice own{0, 0};
    int own_place = 0;
    for (int i = tree.first_open + threadIdx.x; i < tree.end_open; i += blockDim.x) {
      const Choice tried{__double_as_longlong(nodes[open[i]].gain), open[i]};
      if (tried.beats(own)) own = tried, own_place = i;
    }
    const Choice best = block_best(own, choices);
    if (own.rank && own.id == best.id)
      open[own_place] = open[tree.first_open], open[tree.first_open] = best.id;
    __syncthreads();
  }
  const int* chosen = open + (work.order == NEWEST_FIRST ? tree.end_open - count : tree.first_open);
  if (work.order == NEWEST_FIRST) tree.end_open -= count;
  else tree.first_open += count;

  for (int first = 0; first < count; first += blockDim.x) {
    const int j = first + threadIdx.x, parent = chosen[min(j, count - 1)];
    Node node = nodes[parent];
    const bool searches = node.depth + 1 < work.max_depth && count < room;
    const auto place = block_scan(j >= count ? 0 : searches ? 1 : 1 << 16, scan);
    const int nth = place.before & 0xffff, reused = min(place.total & 0xffff, tree.n_free);
    if (j < count) {
      Job job{};
      job.parent = parent, job.parent_slot = node.slot, job.begin = node.begin, job.end = node.end;
      job.new_slot = !searches      ? NONE
                     : nth < reused ? free[tree.n_free - 1 - nth]
                                    : tree.n_slots + nth - reused;
      nodes[parent].left = node.left = job.left = tree.n_nodes + 2 * j;
      jobs[j] = job;
      work.routes[index * work.max_nodes + parent] =
          make_route(node, work.features[node.feature], searches);
      make_children(work, index, tree, parent, node);
    }
    __syncthreads();
    tree.n_free -= reused, tree.n_slots += (place.total & 0xffff) - reused;
    if (j < count && !searches) free[tree.n_free + (place.before >> 16)] = node.slot;
    tree.n_free += place.total >> 16;
  }
  tree.n_jobs = count, tree.n_nodes += 2 * count;
  if (threadIdx.x == 0) work.trees[index] = tree;
}

// Threads: one per node; grid.y picks the tree.
extern "C" __global__ void __launch_bounds__(128)
    save_trees(const Work work, long long first_output, long long parallel) {
  const int index = blockIdx.y, i = grid_thread();
  const Tree tree = work.trees[index];
  const long long place =
      work.clock->place * work.round_size + (first_output + index) * work.n_parallel + parallel;
  if (i == 0) work.saved_sizes[place] = tree.n_nodes;
  if (i >= tree.n_nodes) return;
  const long long from = index * work.max_nodes + i, to = place * work.max_nodes + i;
  const Node node = work.nodes[from];
  const double weight = weight_within(work, tree, node, node.grad, node.hess);
  SavedNode out{};
  out.left = node.left, out.weight = saved(weight), out.cover = saved(node.hess * tree.hess_unit);
  if (node.left == NONE) {
    work.leaf_values[from] = out.value = saved(weight * work.etas[work.clock->place]);
  } else {
    const Feature feature = work.features[node.feature];
    out.feature = node.feature, out.gain = saved(node.gain), out.default_left = node.default_left;
    if (!feature.is_categorical)
      out.threshold = node.bin ? work.cuts[feature.first_cut + node.bin - 1] : MINUS_INFINITY;
    for (int w = 0; feature.is_categorical && w < work.set_words; ++w)
      out.n_categories +=
          __popc(work.saved_sets[to * work.set_words + w] = work.sets[from * work.set_words + w]);
  }
  work.saved[to] = out;
}
