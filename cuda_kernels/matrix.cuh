// matrix.cuh: the user's values as integers that sort the same way.
//
// Integers compare at full speed on every card, and CuPy's -ftz=true cannot flush them.
#include "common.cuh"

// The ordered bits of the value as a float64, or LARGEST_KEY for NaN.
__device__ __forceinline__ long long read_key(
    const Matrix& matrix, long long row, long long column) {
  const unsigned char* cell =
      matrix.bytes + row * matrix.row_stride + column * matrix.column_stride;
  constexpr long long INFINITE = 0x7ff0000000000000LL;
  long long size;
  bool negative;
  if (matrix.is_double) {
    const long long bits = *(const long long*)cell;
    size = bits & LARGEST_KEY, negative = bits < 0;
  } else {
    const int bits = *(const int*)cell, low = bits & 0x7fffffff;
    size = ((long long)low << 29) + ((low >= 0x7f800000 ? 1792LL : 896LL) << 52);
    if (low < 0x00800000) size = low ? __double_as_longlong(low * 0x1p-149) : 0;
    negative = bits < 0;
  }
  return size > INFINITE ? LARGEST_KEY : negative ? -size : size;
}

__device__ __forceinline__ double value_of(long long key) {
  return key < 0 ? -__longlong_as_double(-key) : __longlong_as_double(key);
}
