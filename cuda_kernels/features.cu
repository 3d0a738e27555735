// features.cu: which features each new node may split on.
//
// Threads: a block per new node, grid.y its tree; each thread keeps to its own features.
// Exact:   a draw keeps the features of least rank, and ranks are distinct hashes.
#include "work.cuh"

extern "C" __global__ void __launch_bounds__(128) mask_features(const Work work) {
  __shared__ int scan[32];
  const Search search(work, blockIdx.y, blockIdx.x >> 1, blockIdx.x & 1);
  if (!search.exists) return;
  const Node* nodes = work.nodes + search.tree * work.max_nodes;
  const Node& node = work.nodes[search.node_place(work)];
  long long* ranks = work.ranks + search.place * work.n_features;
  const int n = work.n_features;

  for (int f = threadIdx.x; f < n; f += blockDim.x) ranks[f] = 0;
  for (int stage = 0, left = n; stage < 3; ++stage) {
    if (work.feature_counts[stage] == left) continue;
    left = work.feature_counts[stage];
    const unsigned key = stage_key(stage, work.trees[search.tree].key, node.depth, node.path);
    for (int f = threadIdx.x; f < n; f += blockDim.x)
      if (ranks[f] != MASKED) ranks[f] = feature_rank(key, f, work.feature_weights[f]);
    // Bisect for a limit with exactly `left` ranks below it.
    long long limit = 0;
    for (long long bit = 1LL << 62, below = -1; below != left; bit >>= 1) {
      int own = 0;
      for (int f = threadIdx.x; f < n; f += blockDim.x) own += ranks[f] < limit + bit;
      below = n <= blockDim.x ? __syncthreads_count(own) : block_scan(own, scan).total;
      if (below <= left) limit += bit;
    }
    for (int f = threadIdx.x; f < n; f += blockDim.x)
      if (ranks[f] >= limit) ranks[f] = MASKED;
  }

  if (!work.groups || node.parent == NONE) return;
  for (int f = threadIdx.x; f < n; f += blockDim.x) {
    bool allowed = false;
    for (int above = node.parent; above != NONE; above = nodes[above].parent)
      allowed |= nodes[above].feature == f;
    for (int group = 0; group < work.n_groups && !allowed; ++group) {
      const unsigned char* members = work.groups + group * work.n_features;
      allowed = members[f];
      for (int above = node.parent; allowed && above != NONE; above = nodes[above].parent)
        allowed = members[nodes[above].feature];
    }
    if (!allowed) ranks[f] = MASKED;
  }
}
