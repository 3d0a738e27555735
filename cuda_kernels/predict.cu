// predict.cu: rows through a packed forest; see model/packed.py.
//
// Threads: one per row. A few trees descend together, so that their loads overlap.
// Layout:  if they fit, the columns that the forest uses are staged in shared memory as
//          [column][thread], free of bank conflicts.
// Exact:   values are compared as ordered integers, and leaves are added in tree order.
#include "common.cuh"

constexpr int TOGETHER = 4;

// Bits is int for float32 input and long long for float64.
template <typename Bits>
__device__ __forceinline__ void predict_rows(
    const Forest& forest, const Matrix& matrix, long long first_row, long long n_rows,
    int first_tree, int end_tree, bool staged, float* scores, float* leaves) {
  extern __shared__ int shared[];
  constexpr Bits TOP = sizeof(Bits) == 4 ? 0x7fffffff : LARGEST_KEY;
  constexpr Bits INFINITE = sizeof(Bits) == 4 ? 0x7f800000 : 0x7ff0000000000000LL;
  if (grid_thread() >= matrix.n_rows) return;
  const unsigned char* values = matrix.bytes + grid_thread() * matrix.row_stride;
  const long long row = first_row + grid_thread();
  const auto read = [&](int column) -> Bits {
    const int source = forest.columns[column];
    const Bits bits = *(const Bits*)(values + (source >> 1) * matrix.column_stride),
               size = bits & TOP;
    return size > INFINITE ? (source & 1 ? INFINITE : -TOP) : bits < 0 ? -size : size;
  };
  Bits* own = (Bits*)shared + threadIdx.x;
  for (int column = 0; staged && column < forest.n_columns; ++column)
    own[column * blockDim.x] = read(column);

  const auto in_set = [&](int node, Bits key) -> bool {
    const long long first = forest.set_ptr[node], n_words = forest.set_ptr[node + 1] - first;
    if (key < 0 || !n_words) return false;
    const float limit = 32.0f * n_words;
    const int code = sizeof(Bits) == 4 ? fminf(__int_as_float(key), limit)
                                       : min(__longlong_as_double(key), (double)limit);
    return code < 32 * n_words && forest.sets[first + (code >> 5)] >> (code & 31) & 1;
  };

  int output = NONE;
  float score = 0;
  for (int first = first_tree; first < end_tree; first += TOGETHER) {
    PackedTree trees[TOGETHER];
    int nodes[TOGETHER], depth = 0, has_sets = 0;
#pragma unroll
    for (int k = 0; k < TOGETHER; ++k) {
      trees[k] = forest.trees[min(first + k, end_tree - 1)];
      nodes[k] = trees[k].root, depth = max(depth, trees[k].depth), has_sets |= trees[k].has_sets;
    }
    for (int level = 0, moved = 1; level < depth && moved; ++level) {
      moved = 0;
#pragma unroll
      for (int k = 0; k < TOGETHER; ++k) {
        const KeyedStep step = forest.steps[nodes[k]];
        const Bits key = staged ? own[step.column * blockDim.x] : read(step.column);
        const int next =
            step.left + (key >= (Bits)step.threshold || (has_sets && in_set(nodes[k], key)));
        moved |= next ^ nodes[k], nodes[k] = next;
      }
    }
#pragma unroll
    for (int k = 0; k < TOGETHER; ++k) {
      if (first + k >= end_tree) break;
      if (leaves) {
        leaves[row * (end_tree - first_tree) + first + k - first_tree] = nodes[k] - trees[k].root;
        continue;
      }
      if (trees[k].output != output) {
        if (output != NONE) scores[output * n_rows + row] = score;
        output = trees[k].output, score = scores[output * n_rows + row];
      }
      score += forest.values[nodes[k]];
    }
  }
  if (output != NONE) scores[output * n_rows + row] = score;
}

extern "C" __global__ void __launch_bounds__(128) predict(
    const Forest forest, const Matrix matrix, long long first_row, long long n_rows,
    long long first_tree, long long end_tree, long long staged, float* scores, float* leaves) {
  if (matrix.is_double)
    predict_rows<long long>(
        forest, matrix, first_row, n_rows, first_tree, end_tree, staged, scores, leaves);
  else if (staged)
    predict_rows<int>(
        forest, matrix, first_row, n_rows, first_tree, end_tree, true, scores, leaves);
  else
    predict_rows<int>(
        forest, matrix, first_row, n_rows, first_tree, end_tree, false, scores, leaves);
}
