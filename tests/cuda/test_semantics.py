"""Correct kernels give the results CUDA documents. On a card, this checks the emulator itself."""

import platform

import numpy as np
import pytest

SOURCE = r"""
constexpr unsigned ALL = 0xffffffffu;
typedef long long index_t;
struct Pair { int key; double value; };

extern "C" __global__ void positions(int* out) {
  const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  out[block * blockDim.x + threadIdx.x] = block * blockDim.x + threadIdx.x;
}

extern "C" __global__ void shuffles(const double* in, index_t width, double* out) {
  const double value = in[threadIdx.x];
  out += 4 * threadIdx.x;
  out[0] = __shfl_sync(ALL, value, 11, width);
  out[1] = __shfl_up_sync(ALL, value, 3, width);
  out[2] = __shfl_down_sync(ALL, value, 3, width);
  out[3] = __shfl_xor_sync(ALL, value, 5, width);
}

extern "C" __global__ void votes(const int* in, unsigned* out) {
  const int vote = in[threadIdx.x];
  const unsigned half = threadIdx.x & 16 ? 0xffff0000u : 0xffffu;
  out += 6 * threadIdx.x;
  out[0] = __ballot_sync(half, vote) & half;
  out[1] = __any_sync(ALL, vote) != 0;
  out[2] = __all_sync(ALL, vote) != 0;
  out[3] = __syncthreads_count(vote);
  out[4] = __syncthreads_or(vote) != 0;
  out[5] = __syncthreads_and(vote) != 0;
}

template <int N_WARPS> __device__ __forceinline__ index_t block_sum(index_t value) {
  __shared__ index_t partial[N_WARPS], total;
#pragma unroll
  for (int step = 16; step; step /= 2) value += __shfl_xor_sync(ALL, value, step);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
  __syncthreads();
  const auto add_up = [] {
    total = 0;
    for (int warp = 0; warp < N_WARPS; ++warp) total += partial[warp];
  };
  if (threadIdx.x == 0) add_up();
  __syncthreads();
  return total;
}

extern "C" __global__ void __launch_bounds__(32 * 32, 1) last_block_sums(
    const index_t* __restrict__ in, volatile index_t* sums, int* ticket, index_t* out) {
  const index_t sum = block_sum<32>(__ldg(in + blockIdx.x * blockDim.x + threadIdx.x));
  if (threadIdx.x) return;
  *(index_t*)(sums + blockIdx.x) = sum;
  __threadfence();
  if (atomicAdd(ticket, 1) + 1 < gridDim.x) return;
  for (int block = 0; block < gridDim.x; ++block) *out += sums[block];
}

extern "C" __global__ void atomics(const index_t* in, index_t* out) {
  const index_t value = in[blockIdx.x * blockDim.x + threadIdx.x];
  unsigned long long* bits = (unsigned long long*)out;
  atomicMin(out, value);
  atomicMax(out + 1, value);
  atomicAdd(bits + 2, value);
  atomicOr(bits + 3, value & 0xf0f0);
  for (unsigned long long seen = 0, old; (old = atomicCAS(bits + 4, seen, seen + 1)) != seen;)
    seen = old;
}

extern "C" __global__ void bits(const uint2* in, unsigned* out) {
  const uint2 word = *in;
  out[0] = __popc(word.x), out[1] = __clz(word.y), out[2] = __ffs(word.x);
  out[3] = __byte_perm(word.x, word.y, 0x4071);
  out[4] = __funnelshift_r(word.x, word.y, 8), out[5] = __funnelshift_l(word.x, word.y, 8);
  out[6] = __float_as_uint(-2.0f), out[7] = __double_as_longlong(1.0) >> 32;
}

extern "C" __global__ void rounding(const float* narrow, const double* wide, double* out) {
  out[0] = narrow[0], out[1] = narrow[0] > 0, out[2] = narrow[1] * narrow[1];
  out[3] = wide[0] * 2, out[4] = wide[1] * wide[1] - wide[2];
}

extern "C" __global__ void arguments(index_t n, double x, int small, const void* none, Pair* out) {
  out->key = small + (none == nullptr), out->value = n * x;
}

struct Job { const double* in; double padding[100]; Pair pair; };
extern "C" __global__ void by_value(const Job job, double* out) {
  const auto [key, value] = job.pair;
  out[threadIdx.x] = job.in[threadIdx.x] * key + value + job.padding[threadIdx.x];
}
"""
PAIR = np.dtype([("key", np.int32), ("value", np.float64)], align=True)


def launch(runtime, name, grid, block, *args):
    """Run a kernel on uploaded arrays, and return its last argument."""
    args = [runtime.upload(x) if isinstance(x, np.ndarray) else x for x in args]
    runtime.launch(SOURCE, name, grid, block, *args)
    return args[-1].get()


def test_every_thread_of_a_three_dimensional_grid_runs(runtime):
    out = launch(runtime, "positions", (2, 3, 4), 33, np.zeros(24 * 33, np.int32))
    np.testing.assert_array_equal(out, np.arange(24 * 33))


@pytest.mark.parametrize("width", [8, 32])
def test_shuffles(runtime, width):
    values, thread = np.random.default_rng(0).normal(size=64), np.arange(64)
    lane = thread % width
    sources = [
        thread - lane + 11 % width,
        np.where(lane >= 3, thread - 3, thread),
        np.where(lane + 3 < width, thread + 3, thread),
        thread ^ 5,
    ]
    out = launch(runtime, "shuffles", (1,), 64, values, width, np.zeros((64, 4)))
    np.testing.assert_array_equal(out.T, values[sources])


def test_votes(runtime):
    votes = np.concatenate([np.zeros(32), np.ones(32), np.arange(32) % 4 == 0]).astype(np.int32)
    out = launch(runtime, "votes", (1,), 96, votes, np.zeros((96, 6), np.uint32))
    assert out[::16, 0].tolist() == [0, 0, 0xFFFF, 0xFFFF0000, 0x1111, 0x11110000]
    assert out[::32, 1:3].tolist() == [[0, 0], [1, 1], [1, 0]]
    assert (out[:, 3:] == [40, 1, 0]).all()


def test_the_last_block_may_read_what_fenced_blocks_wrote(runtime):
    values = np.random.default_rng(0).integers(-(2**40), 2**40, 5 * 1024)
    scratch = np.zeros(5, np.int64), np.zeros(1, np.int32), np.zeros(1, np.int64)
    assert launch(runtime, "last_block_sums", (5,), 1024, values, *scratch) == values.sum()


def test_atomics(runtime):
    values = np.random.default_rng(0).integers(-(2**40), 2**40, 150)
    out = launch(runtime, "atomics", (3,), 50, values, np.zeros(5, np.int64))
    assert out.tolist() == [values.min(), values.max(), values.sum(), 0xF0F0, 150]


def test_bit_functions(runtime):
    words = np.array([0x44332210, 0x08776655], np.uint32)
    out = launch(runtime, "bits", (1,), 1, words, np.zeros(8, np.uint32))
    assert out.tolist() == [9, 4, 5, 0x55100822, 0x55443322, 0x77665544, 0xC0000000, 0x3FF00000]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the emulator flushes on x86-64 only")
def test_only_float32_subnormals_are_flushed_and_nothing_is_fused(runtime):
    near_one = 1 + 2.0**-30
    narrow, wide = np.array([1e-40, 1e-20], np.float32), np.array([5e-324, near_one, near_one**2])
    out = launch(runtime, "rounding", (1,), 1, narrow, wide, np.ones(5))
    assert out.tolist() == [0, 0, 0, 1e-323, 0]


def test_scalars_null_pointers_and_records_arrive(runtime):
    out = runtime.zeros(1, PAIR)
    runtime.launch(SOURCE, "arguments", (1,), 1, 2**40, 0.5, np.int32(7), None, out)
    assert runtime.download(out, PAIR).tolist() == [(8, 2.0**39)]


def test_a_record_of_addresses_arrives_by_value(runtime):
    values, out = runtime.upload(np.arange(3.0)), runtime.empty(3, np.float64)
    layout = np.dtype([("in", np.uint64), ("padding", np.float64, 100), ("pair", PAIR)], align=True)
    job = np.array([(values.data.ptr, np.arange(100), (10, 0.5))], layout)
    runtime.launch(SOURCE, "by_value", (1,), 3, job, out)
    assert out.get().tolist() == [0.5, 11.5, 22.5]


def test_a_graph_runs_when_replayed_and_not_when_captured(runtime):
    values, out = runtime.upload(np.ones(4, np.int64)), runtime.zeros(5, np.int64)
    runtime.launch(SOURCE, "atomics", (1,), 4, values, out)
    replay = runtime.capture(lambda: runtime.launch(SOURCE, "atomics", (1,), 4, values, out))
    assert out.get()[2] == 4
    replay(3)
    assert out.get()[2] == 16


@pytest.mark.parametrize(
    "compute",
    [
        lambda xp, a: a.T[1:, ::2],
        lambda xp, a: a[2, 1],
        lambda xp, a: a[xp.asarray([3, 0])][:, [2, 1]],
        lambda xp, a: a[a > 0],
        lambda xp, a: (2 * a - a[0]).astype(np.float32).reshape(-1),
        lambda xp, a: xp.where(xp.isnan(a), 0, a).sum(axis=0),
        lambda xp, a: xp.searchsorted(xp.sort(a[:, 0]), a[:, 1], side="right"),
        lambda xp, a: xp.unique(xp.concatenate([a[0], a[1]]), return_counts=True)[1],
    ],
)
def test_arrays_behave_as_numpys(cupy, compute):
    host = np.random.default_rng(0).integers(-5, 5, (6, 4)).astype(np.float64)
    result = compute(cupy, cupy.asarray(host))
    assert isinstance(result, cupy.ndarray)
    np.testing.assert_array_equal(result.get(), compute(np, host), strict=True)


def test_views_and_dlpack_share_memory(cupy):
    array = cupy.zeros((3, 4), np.float32)
    column = cupy.from_dlpack(array[:, 1])
    column += 2
    assert column.data.ptr == array.data.ptr + 4
    assert (column.strides, column.device.id) == ((16,), 0)
    assert array.get().tolist() == [[0, 2, 0, 0]] * 3
