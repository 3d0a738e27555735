// paged.cu: one page's rows added to the step's histograms; see backends/cuda/paged.py.
//
// Threads: grid.y picks the tree. Each lane takes a row from the root to its node. Then the warp
//          adds its rows in turn: two lanes share a cell, and one memory sector.
// Layout:  a page is a binned matrix of its own. Rows keep no state between steps, since the
//          descent costs far less than the page's journey over the bus.
// Exact:   sums are int64, by global atomics.
#include "work.cuh"

extern "C" __global__ void __launch_bounds__(256) add_page(
    const Work work, const Bins page, long long first_row, const long long* __restrict__ first_bins,
    const int* __restrict__ places) {
  const int tree = blockIdx.y;
  const Tree& state = work.trees[tree];
  const Node* nodes = work.nodes + tree * work.max_nodes;
  const long long row = grid_thread();
  int slot = 0, grad = 0, hess = 0;
  if (row < page.n_rows) {
    int node = 0;
    while (nodes[node].left != NONE) {
      const Route route = make_route(nodes[node], page.features[nodes[node].feature], false);
      node = child_of(work, tree, node, route, read_bin(route, page.cells, row));
    }
    const int child = node - (node ? state.n_nodes - 2 * state.n_jobs : 0);
    const Job& job = work.jobs[tree * work.max_jobs + max(child, 0) / 2];
    if (state.n_jobs && child >= 0 && job.new_slot != NONE && (child & 1) == built_side(job)) {
      const long long place = tree * work.n_rows + first_row + row;
      const int low = work.low_pairs[place], high = state.narrow ? 0 : work.high_pairs[place];
      grad = grad_half(high) * (1 << NARROW_BITS) + grad_half(low);
      hess = hess_half(high) * (1 << NARROW_BITS) + hess_half(low);
      slot = job.new_slot;
    }
  }

  const int plane = lane_id() & 1;
  const unsigned adding = __ballot_sync(WHOLE_WARP, grad || hess);
  for (int first = 0; adding && first < page.n_features; first += 16) {
    const int index = first + (lane_id() >> 1), within = min(index, (int)page.n_features - 1);
    const Feature feature = page.features[within];
    const int* own_places = places + first_bins[within];
    for (unsigned left = adding; left; left &= left - 1) {
      const int owner = __ffs(left) - 1;
      const int own_grad = __shfl_sync(WHOLE_WARP, grad, owner),
                own_hess = __shfl_sync(WHOLE_WARP, hess, owner);
      longlong2* histogram = histogram_of(work, tree, __shfl_sync(WHOLE_WARP, slot, owner));
      const unsigned char* cell =
          page.cells + feature.offset + (row - lane_id() + owner) * feature.stride;
      const int bin = feature.n_bins > SMALL_BINS ? *(const unsigned short*)cell : *cell;
      if (index == within)
        atomic_add((long long*)(histogram + own_places[bin]) + plane, plane ? own_hess : own_grad);
    }
  }
}
