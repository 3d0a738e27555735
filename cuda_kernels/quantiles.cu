// quantiles.cu: the least value of each bin, from a weighted sample of each feature.
//
// Threads: a block per feature sorts its sample, lists the distinct values with their weights,
//          and scans those weights for the places where a new bin begins.
// Layout:  `keys` and `mass` are scratch, [features in this launch][n_sampled].
// Exact:   values are only compared, and weights are integers.
#include "matrix.cuh"

extern "C" __global__ void __launch_bounds__(1024) pick_quantiles(
    const Matrix matrix, const long long* rows, const long long* weights, long long n_sampled,
    long long first_feature, const long long* budgets, long long* keys, long long* mass,
    double* picks, long long most_picks, long long* counts, long long* has_missing) {
  __shared__ long long tile[SORT_TILE], scan[32];
  const int n = n_sampled, feature = first_feature + blockIdx.x;
  keys += blockIdx.x * n_sampled, mass += blockIdx.x * n_sampled;
  const auto sampled = [&](int i) { return read_key(matrix, rows ? rows[i] : i, feature); };

  for (int i = threadIdx.x; i < n; i += blockDim.x) keys[i] = sampled(i), mass[i] = 0;
  block_sort(keys, n, tile);
  const bool missing = keys[n - 1] == LARGEST_KEY;
  const long long budget = budgets[2 * feature + missing];

  int n_distinct = 0;
  for (int first = 0; first < n; first += blockDim.x) {
    const int i = first + threadIdx.x;
    const long long key = i < n ? keys[i] : LARGEST_KEY;
    const bool is_new = key != LARGEST_KEY && (i == 0 || key != keys[i - 1]);
    const auto place = block_scan<long long>(is_new, scan);
    if (is_new) keys[n_distinct + place.before] = key;
    n_distinct += place.total;
    __syncthreads();
  }

  long long own = 0;
  for (int i = threadIdx.x; i < n && n_distinct > budget; i += blockDim.x) {
    const long long key = sampled(i);
    if (key == LARGEST_KEY) continue;
    int low = 0;
    for (int high = n_distinct - 1; low < high;) {
      const int middle = (low + high) / 2;
      if (keys[middle] < key) low = middle + 1;
      else high = middle;
    }
    atomic_add(mass + low, weights[i]);
    own += weights[i];
  }
  // A common value needs one bin only; capping its weight leaves the others for the rest.
  const long long cap = (block_scan(own, scan).total + budget - 1) / budget;
  const auto capped = [&](int i) { return i >= 0 && i < n_distinct ? min(mass[i], cap) : 0LL; };
  own = 0;
  for (int i = threadIdx.x; i < n_distinct; i += blockDim.x) own += capped(i);
  const long long total = block_scan(own, scan).total;

  long long passed = 0, count = 0;
  for (int first = 0; first < n_distinct; first += blockDim.x) {
    const int i = first + threadIdx.x;
    const auto weight = block_scan(capped(i), scan);
    const long long before = passed + weight.before;
    const bool begins_bin =
        i < n_distinct && (i == 0 || n_distinct <= budget ||
                           before * budget / total > (before - capped(i - 1)) * budget / total);
    const auto place = block_scan<long long>(begins_bin, scan);
    if (begins_bin) picks[feature * most_picks + count + place.before] = value_of(keys[i]);
    passed += weight.total, count += place.total;
  }
  if (threadIdx.x == 0) counts[feature] = count, has_missing[feature] = missing;
}
