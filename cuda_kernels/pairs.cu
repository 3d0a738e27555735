// pairs.cu: each document's sums of a formula over the pairs that it is in.
//
// Threads: a block per query. A thread holds one lower document while the top ones pass by,
//          and each warp adds up what its lanes owe a top one.
// Layout:  see backends/queries.py. Documents and sums are by rank, so a warp reads neighbours.
// Exact:   every pair's terms are integers. The formula, from formulas/pairs.py, is cell_formula.
#include "common.cuh"

struct Query {
  const Queries& all;
  const long long first;
  const int size;

  __device__ double& field(int plane, int rank) const {
    return all.documents[plane * all.n_slots + first + rank];
  }
  __device__ int position(int rank) const { return all.keys[first + rank] & POSITION_MASK; }
  __device__ long long* sum(int plane, int rank) const {
    return all.sums + plane * all.n_slots + first + rank;
  }
  __device__ void add(int rank, long long push, long long curve) const {
    if (push) atomic_add(sum(0, rank), push);
    if (curve) atomic_add(sum(1, rank), curve);
  }
  __device__ auto pair(int upper, int lower, double spread) const {
    const auto bias = [&](int plane, int rank) { return all.n_tracked ? field(plane, rank) : 1.0; };
    return cell_formula(
        field(DOC_SCORE, upper), field(DOC_ODDS, upper), field(DOC_GAIN, upper),
        field(DOC_WORTH, upper), bias(DOC_CLICKED, upper), bias(DOC_SKIPPED, upper),
        field(DOC_SCORE, lower), field(DOC_ODDS, lower), field(DOC_GAIN, lower),
        field(DOC_WORTH, lower), bias(DOC_CLICKED, lower), bias(DOC_SKIPPED, lower), lower + 1,
        spread, all.steps);
  }
};

__device__ inline void block_gather(const Query& query, const float* scores, long long* shared) {
  const Queries& all = query.all;
  const double best = scores[all.members[query.first + query.position(0)]];
  long long hits = 0, steps = 0;
  for (int start = 0; start < query.size; start += blockDim.x) {
    const int rank = start + threadIdx.x;
    const bool is_present = rank < query.size;
    const int position = is_present ? query.position(rank) : 0;
    const double gain = is_present ? all.gain[query.first + position] : 0;
    double worth = 0;
    if (!all.discount) {
      const long long own = gain > 0 ? precision_steps(rank) : 0;
      const auto of_hits = block_scan<long long>(gain > 0, shared),
                 of_steps = block_scan(own, shared);
      worth = precision_worth(rank, hits + of_hits.before, steps + of_steps.before + own);
      hits += of_hits.total, steps += of_steps.total;
    }
    if (!is_present) continue;
    const double score = scores[all.members[query.first + position]];
    query.field(DOC_SCORE, rank) = score;
    query.field(DOC_ODDS, rank) = document_odds(score, best);
    query.field(DOC_GAIN, rank) = gain;
    query.field(DOC_WORTH, rank) = all.discount ? all.discount[rank] : worth;
    if (all.n_tracked) {
      const double* bias = all.bias + 2 * min((long long)position, all.n_tracked);
      query.field(DOC_CLICKED, rank) = bias[0], query.field(DOC_SKIPPED, rank) = bias[1];
    }
    if (all.n_partners) all.ranks[query.first + position] = rank;
    *query.sum(0, rank) = *query.sum(1, rank) = 0;
  }
  __syncthreads();
}

// These two return the total size of this thread's pushes.
__device__ inline long long top_pairs(const Query& query, double spread) {
  long long total = 0;
  for (int start = threadIdx.x & ~31; start < query.size; start += blockDim.x) {
    const int lower = start + lane_id();
    const int n_upper = min(query.all.top, (long long)min(start + 31, query.size - 1));
    long long own_push = 0, own_curve = 0;
    for (int upper = 0; upper < n_upper; ++upper) {
      long long push = 0, curve = 0;
      if (upper < lower && lower < query.size) {
        const auto terms = query.pair(upper, lower, spread);
        push = terms.result0, curve = terms.result1;
      }
      own_push -= push, own_curve += curve, total += max(push, -push);
      push = warp_sum(push), curve = warp_sum(curve);
      if (lane_id() == 0) query.add(upper, push, curve);
    }
    query.add(lower, own_push, own_curve);
  }
  return total;
}

__device__ inline long long drawn_pairs(const Query& query, double spread, unsigned key) {
  const Queries& all = query.all;
  long long total = 0;
  for (long long slot = query.first + threadIdx.x; slot < query.first + query.size;
       slot += blockDim.x) {
    const int peers_at = all.peers[2 * slot], n_peers = all.peers[2 * slot + 1];
    for (unsigned turn = 0; n_peers < query.size && turn < all.n_partners; ++turn) {
      const int place = partner_place(key, all.row_ids[slot], turn, query.size, peers_at, n_peers);
      const int own = all.ranks[slot],
                other = all.ranks[query.first + all.by_label[query.first + place]];
      const auto [push, curve] = query.pair(min(own, other), max(own, other), spread);
      query.add(min(own, other), push, curve);
      query.add(max(own, other), -push, curve);
      total += max(push, -push);
    }
  }
  return total;
}

extern "C" __global__ void __launch_bounds__(256, 2) sum_pairs(
    const Queries queries, const float* __restrict__ scores, const Clock* clock, float* out) {
  __shared__ long long shared[32];
  const long long first = queries.ptr[blockIdx.x];
  const Query query{queries, first, (int)(queries.ptr[blockIdx.x + 1] - first)};
  block_gather(query, scores, shared);
  const double spread = query.field(DOC_SCORE, 0) - query.field(DOC_SCORE, query.size - 1);
  const long long own = queries.n_partners
                            ? drawn_pairs(query, spread, partner_key(queries.seed, clock->round))
                            : top_pairs(query, spread);
  const long long total = block_scan(own, shared).total;  // its barriers also complete the sums
  const double factor =
      query_factor(total, queries.steps, queries.weight[blockIdx.x], queries.is_damped);
  for (int rank = threadIdx.x; rank < query.size; rank += blockDim.x) {
    const int row = queries.members[first + query.position(rank)];
    // Atomics bypass the first-level cache, so these loads must too.
    out[row] = scaled_sum(*(volatile long long*)query.sum(0, rank), factor);
    out[queries.n_slots + row] = scaled_sum(*(volatile long long*)query.sum(1, rank), factor);
  }
}
