// device.h: CUDA's built-in types and functions, for kernels compiled with g++.
//
// Like NVRTC, it brings in no standard header. compiler.py rewrites __global__,
// __launch_bounds__ and __shared__, which a macro cannot express.
#include "abi.h"

#define __CUDACC__ 1
#define __CUDACC_RTC__ 1
#define __CUDA_ARCH__ 750
#define __device__
#define __host__
#define __constant__
#define __restrict__
#define __forceinline__ inline
#define __align__(n) __attribute__((aligned(n)))
#define EMULATOR_INLINE static inline __attribute__((always_inline))

typedef unsigned long size_t;
typedef long ptrdiff_t;
extern "C" int printf(const char*, ...);
extern "C" void* memcpy(void*, const void*, size_t);
extern "C" void* memset(void*, int, size_t);
#define assert(holds) ((holds) ? (void)0 : emulator_trap("assertion failed: " #holds))
EMULATOR_INLINE void __trap() { emulator_trap("the kernel called __trap"); }

namespace emulator {

EMULATOR_INLINE uint3 position(int first) {
  return {emulator_position(first), emulator_position(first + 1), emulator_position(first + 2)};
}

template <class T> struct Element { static constexpr Parameter type{0, 'V', sizeof(T)}; };
template <class T> struct Element<const T> : Element<T> {};
template <class T> struct Element<volatile T> : Element<T> {};
template <class T> struct Element<const volatile T> : Element<T> {};
template <class T> struct Element<T*> {
  static constexpr Parameter type{1, Element<T>::type.kind, Element<T>::type.size};
};
template <> struct Element<void> { static constexpr Parameter type{0, '*', 0}; };

struct Kernel {
  void (*run)(const unsigned long* arguments);
  const Parameter* parameters;
  int n_parameters, max_threads;
};

template <auto kernel> struct Entry;
template <class... Arguments, void (*kernel)(Arguments...)> struct Entry<kernel> {
  static constexpr Parameter parameters[] = {Element<Arguments>::type..., {}};
  template <int... i> struct Call {
    __attribute__((no_sanitize("thread", "alignment"))) static void run(const unsigned long* at) {
      kernel(*(Arguments*)at[i]...);
    }
  };
  static constexpr Kernel describe(int max_threads = 1024, int = 0) {
    constexpr int n = sizeof...(Arguments);
    return {Call<__integer_pack(n)...>::run, parameters, n, max_threads};
  }
};

}  // namespace emulator

#define threadIdx (emulator::position(0))
#define blockIdx (emulator::position(3))
#define blockDim (emulator::position(6))
#define gridDim (emulator::position(9))
constexpr int warpSize = 32;

// Numbers and vectors.

#define EMULATOR_NUMBER(T, kind) \
  template <> struct emulator::Element<T> { static constexpr Parameter type{0, kind, sizeof(T)}; };
#define EMULATOR_VECTORS(T, kind, name)                                                  \
  EMULATOR_NUMBER(T, kind)                                                               \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                                     \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };          \
  EMULATOR_INLINE name##2 make_##name##2(T x, T y) { return {x, y}; }                    \
  EMULATOR_INLINE name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }    \
  template <> struct emulator::Element<name##2*> : emulator::Element<T*> {};             \
  template <> struct emulator::Element<name##4*> : emulator::Element<T*> {};             \
  template <> struct emulator::Element<const name##2*> : emulator::Element<T*> {};       \
  template <> struct emulator::Element<const name##4*> : emulator::Element<T*> {};
EMULATOR_NUMBER(bool, 'b')
EMULATOR_NUMBER(char, 'i')
EMULATOR_NUMBER(long, 'i')
EMULATOR_NUMBER(unsigned long, 'u')
EMULATOR_VECTORS(signed char, 'i', char)
EMULATOR_VECTORS(unsigned char, 'u', uchar)
EMULATOR_VECTORS(short, 'i', short)
EMULATOR_VECTORS(unsigned short, 'u', ushort)
EMULATOR_VECTORS(int, 'i', int)
EMULATOR_VECTORS(unsigned, 'u', uint)
EMULATOR_VECTORS(long long, 'i', longlong)
EMULATOR_VECTORS(unsigned long long, 'u', ulonglong)
EMULATOR_VECTORS(float, 'f', float)
EMULATOR_VECTORS(double, 'f', double)

#define EMULATOR_CAST(name, To, From) \
  EMULATOR_INLINE To name(From x) { return __builtin_bit_cast(To, x); }
EMULATOR_CAST(__float_as_int, int, float)
EMULATOR_CAST(__float_as_uint, unsigned, float)
EMULATOR_CAST(__int_as_float, float, int)
EMULATOR_CAST(__uint_as_float, float, unsigned)
EMULATOR_CAST(__double_as_longlong, long long, double)
EMULATOR_CAST(__longlong_as_double, double, long long)
EMULATOR_INLINE int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
EMULATOR_INLINE int __double2loint(double x) { return __double_as_longlong(x); }
EMULATOR_INLINE double __hiloint2double(int hi, int lo) {
  return __longlong_as_double((unsigned long long)hi << 32 | (unsigned)lo);
}

// Arithmetic. exp, log and the like are absent: a card rounds them its own way.

#define EMULATOR_ROUNDING(name)                                            \
  EMULATOR_INLINE double name(double x) { return __builtin_##name(x); }    \
  EMULATOR_INLINE float name(float x) { return __builtin_##name(x); }      \
  EMULATOR_INLINE float name##f(float x) { return name(x); }
EMULATOR_ROUNDING(floor)
EMULATOR_ROUNDING(ceil)
EMULATOR_ROUNDING(trunc)
EMULATOR_ROUNDING(rint)
EMULATOR_ROUNDING(nearbyint)
EMULATOR_ROUNDING(round)
EMULATOR_ROUNDING(sqrt)
EMULATOR_ROUNDING(fabs)

#define EMULATOR_REAL(T)                                                          \
  EMULATOR_INLINE bool isnan(T x) { return x != x; }                              \
  EMULATOR_INLINE bool isinf(T x) { return __builtin_isinf(x); }                  \
  EMULATOR_INLINE bool isfinite(T x) { return __builtin_isfinite(x); }            \
  EMULATOR_INLINE bool signbit(T x) { return __builtin_signbit(x); }              \
  EMULATOR_INLINE T abs(T x) { return fabs(x); }                                  \
  EMULATOR_INLINE T copysign(T x, T sign) { return __builtin_copysign(x, sign); } \
  EMULATOR_INLINE T ldexp(T x, int n) { return __builtin_ldexp(x, n); }           \
  EMULATOR_INLINE T scalbn(T x, int n) { return ldexp(x, n); }                    \
  EMULATOR_INLINE T frexp(T x, int* n) { return __builtin_frexp(x, n); }          \
  EMULATOR_INLINE T fmin(T a, T b) { return a < b || b != b || (a == b && signbit(a)) ? a : b; } \
  EMULATOR_INLINE T fmax(T a, T b) { return a > b || b != b || (a == b && signbit(b)) ? a : b; } \
  EMULATOR_INLINE T min(T a, T b) { return fmin(a, b); }                          \
  EMULATOR_INLINE T max(T a, T b) { return fmax(a, b); }
EMULATOR_REAL(float)
EMULATOR_REAL(double)
EMULATOR_INLINE float fminf(float a, float b) { return fmin(a, b); }
EMULATOR_INLINE float fmaxf(float a, float b) { return fmax(a, b); }
EMULATOR_INLINE float copysignf(float x, float sign) { return copysign(x, sign); }
EMULATOR_INLINE float ldexpf(float x, int n) { return ldexp(x, n); }
EMULATOR_INLINE float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c) * 1.0f; }
EMULATOR_INLINE double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
EMULATOR_INLINE float __frcp_rn(float x) { return 1.0f / x; }
EMULATOR_INLINE long long llrint(double x) { return __builtin_llrint(x); }
EMULATOR_INLINE long long __double2ll_rn(double x) { return llrint(x); }
EMULATOR_INLINE long long __double2ll_rd(double x) { return floor(x); }
EMULATOR_INLINE int __double2int_rn(double x) { return llrint(x); }
EMULATOR_INLINE int __double2int_rd(double x) { return floor(x); }
EMULATOR_INLINE float __double2float_rn(double x) { return x; }
EMULATOR_INLINE float __ll2float_rn(long long x) { return x; }
EMULATOR_INLINE double __ll2double_rn(long long x) { return x; }

// As on a card, the reciprocal is rounded first, and vanishes above 2^126.
EMULATOR_INLINE float __fdividef(float a, float b) { return a * (1.0f / b); }

#define EMULATOR_ORDER(A, B)                                                       \
  EMULATOR_INLINE auto min(A a, B b) -> decltype(a + b) { return a < b ? a : b; }  \
  EMULATOR_INLINE auto max(A a, B b) -> decltype(a + b) { return a > b ? a : b; }
#define EMULATOR_INTEGER(T)                                                        \
  EMULATOR_ORDER(T, T) EMULATOR_ORDER(unsigned T, unsigned T)                      \
  EMULATOR_ORDER(T, unsigned T) EMULATOR_ORDER(unsigned T, T)                      \
  EMULATOR_INLINE T abs(T x) { return x < 0 ? -x : x; }
EMULATOR_INTEGER(int)
EMULATOR_INTEGER(long)
EMULATOR_INTEGER(long long)
EMULATOR_INLINE double min(float a, double b) { return fmin((double)a, b); }
EMULATOR_INLINE double min(double a, float b) { return fmin(a, (double)b); }
EMULATOR_INLINE double max(float a, double b) { return fmax((double)a, b); }
EMULATOR_INLINE double max(double a, float b) { return fmax(a, (double)b); }
EMULATOR_INLINE long long llabs(long long x) { return abs(x); }

// Bits.

EMULATOR_INLINE int __popc(unsigned x) { return __builtin_popcount(x); }
EMULATOR_INLINE int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
EMULATOR_INLINE int __clz(int x) { return x ? __builtin_clz(x) : 32; }
EMULATOR_INLINE int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
EMULATOR_INLINE int __ffs(int x) { return __builtin_ffs(x); }
EMULATOR_INLINE int __ffsll(long long x) { return __builtin_ffsll(x); }
EMULATOR_INLINE unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long)a * b >> 32; }
EMULATOR_INLINE unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}
EMULATOR_INLINE unsigned __funnelshift_r(unsigned lo, unsigned hi, unsigned shift) {
  return ((unsigned long)hi << 32 | lo) >> (shift & 31);
}
EMULATOR_INLINE unsigned __funnelshift_l(unsigned lo, unsigned hi, unsigned shift) {
  return ((unsigned long)hi << 32 | lo) << (shift & 31) >> 32;
}
EMULATOR_INLINE unsigned __byte_perm(unsigned lo, unsigned hi, unsigned selector) {
  const unsigned long bytes = (unsigned long)hi << 32 | lo;
  unsigned picked = 0;
  for (int i = 0; i < 4; ++i) picked |= (bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
  return picked;
}

// Barriers and warp collectives. The compiler may copy a call, so a counter names each barrier.

#define __syncthreads() ((void)emulator_barrier(__COUNTER__, 0))
#define __syncthreads_count(vote) emulator_barrier(__COUNTER__, (vote) != 0)
#define __syncthreads_or(vote) int(emulator_barrier(__COUNTER__, (vote) != 0) != 0)
#define __syncthreads_and(vote) int(emulator_barrier(__COUNTER__, (vote) == 0) == 0)

EMULATOR_INLINE void __threadfence() { emulator_fence(); }
EMULATOR_INLINE void __threadfence_block() {}
EMULATOR_INLINE void __syncwarp(unsigned mask = ~0u) {
  emulator_collective(emulator::SYNC_WARP, mask, 0, 0);
}
EMULATOR_INLINE unsigned __ballot_sync(unsigned mask, int vote) {
  return emulator_collective(emulator::BALLOT, mask, vote != 0, 0);
}
EMULATOR_INLINE int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
EMULATOR_INLINE int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

namespace emulator {
EMULATOR_INLINE int lane() { return threadIdx.x & 31; }
EMULATOR_INLINE int lane_at(int index, int width) { return (lane() & -width) | (index & (width - 1)); }
EMULATOR_INLINE int lane_or_self(int other, int width) {
  return (other & -width) == (lane() & -width) ? other : lane();
}
EMULATOR_INLINE int lane_xor(int bits, int width) {
  return ((lane() ^ bits) & -width) > (lane() & -width) ? lane() : lane() ^ bits;
}
}  // namespace emulator

#define EMULATOR_SHUFFLE(name, T, Bits, source)                                       \
  EMULATOR_INLINE T name(unsigned mask, T value, int n, int width = 32) {             \
    using namespace emulator;                                                         \
    const Bits bits = __builtin_bit_cast(Bits, value);                                \
    return __builtin_bit_cast(T, (Bits)emulator_collective(SHUFFLE, mask, bits, source)); \
  }
#define EMULATOR_WARP(T, Bits)                                                        \
  EMULATOR_SHUFFLE(__shfl_sync, T, Bits, lane_at(n, width))                           \
  EMULATOR_SHUFFLE(__shfl_up_sync, T, Bits, lane_or_self(lane() - (n & 31), width))   \
  EMULATOR_SHUFFLE(__shfl_down_sync, T, Bits, lane_or_self(lane() + (n & 31), width)) \
  EMULATOR_SHUFFLE(__shfl_xor_sync, T, Bits, lane_xor(n & 31, width))                 \
  EMULATOR_INLINE unsigned __match_any_sync(unsigned mask, T value) {                 \
    return emulator_collective(emulator::MATCH, mask, __builtin_bit_cast(Bits, value), 0); \
  }
EMULATOR_WARP(int, unsigned)
EMULATOR_WARP(unsigned, unsigned)
EMULATOR_WARP(float, unsigned)
EMULATOR_WARP(long, unsigned long)
EMULATOR_WARP(unsigned long, unsigned long)
EMULATOR_WARP(long long, unsigned long)
EMULATOR_WARP(unsigned long long, unsigned long)
EMULATOR_WARP(double, unsigned long)

// Memory. Only integer atomics exist: float ones would make sums depend on order.

template <class T> EMULATOR_INLINE T __ldg(const T* address) { return *address; }
template <class T> EMULATOR_INLINE T __ldca(const T* address) { return *address; }
template <class T> EMULATOR_INLINE T __ldcg(const T* address) { return *address; }
template <class T> EMULATOR_INLINE T __ldcs(const T* address) { return *address; }
template <class T, class V> EMULATOR_INLINE void __stcg(T* address, V value) { *address = value; }
template <class T, class V> EMULATOR_INLINE void __stcs(T* address, V value) { *address = value; }

namespace emulator {
// Fibers switch only at barriers and collectives, so an unchecked plain update is atomic.
template <class T, class Update>
static __attribute__((noipa, no_sanitize("thread", "alignment"))) T apply(T* at, Update update) {
  const T old = *at;
  *at = update.next(old);
  return old;
}
}  // namespace emulator

#define EMULATOR_ATOMIC(T, signature, expression, ...)                             \
  EMULATOR_INLINE T signature {                                                    \
    struct Update {                                                                \
      T value, expected;                                                           \
      __attribute__((always_inline)) T next(T old) const { return expression; }    \
    };                                                                             \
    emulator_atomic(address, sizeof(T));                                           \
    return emulator::apply(address, Update{__VA_ARGS__});                          \
  }
#define EMULATOR_UPDATE(T, name, expression) \
  EMULATOR_ATOMIC(T, name(T* address, T value), expression, value)
#define EMULATOR_ORDERED_ATOMICS(T)                        \
  EMULATOR_UPDATE(T, atomicMin, value < old ? value : old) \
  EMULATOR_UPDATE(T, atomicMax, value > old ? value : old) \
  EMULATOR_UPDATE(T, atomicAnd, old & value)               \
  EMULATOR_UPDATE(T, atomicOr, old | value)                \
  EMULATOR_UPDATE(T, atomicXor, old ^ value)
#define EMULATOR_ATOMICS(T)                                          \
  EMULATOR_ORDERED_ATOMICS(T)                                        \
  EMULATOR_UPDATE(T, atomicAdd, old + value)                         \
  EMULATOR_UPDATE(T, atomicExch, value)                              \
  EMULATOR_ATOMIC(T, atomicCAS(T* address, T expected, T value),     \
                  old == expected ? value : old, value, expected)
EMULATOR_ATOMICS(int)
EMULATOR_ATOMICS(unsigned)
EMULATOR_ATOMICS(unsigned long long)
EMULATOR_ORDERED_ATOMICS(long long)
EMULATOR_UPDATE(int, atomicSub, old - value)
EMULATOR_UPDATE(unsigned, atomicSub, old - value)
