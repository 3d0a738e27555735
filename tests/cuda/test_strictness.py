"""The emulator reports what a card would refuse, or get wrong in silence."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gpuboost.errors import DeviceError
from tests.emulator import EmulatorError, cupyx

pytestmark = pytest.mark.usefixtures("emulator")

# Each body runs as two blocks of 64 threads, with `a` 128 ints and `dynamic` 64.
FAULTS = {
    "past_the_end": ("a[i + 1] = 0;", "out of bounds: writes 4 bytes at offset 512 of a 512-byte"),
    "before_the_start": ("a[i] = a[i - 1 - 2 * i];", "out of bounds: reads 4 bytes at offset -"),
    "past_dynamic": ("dynamic[t + 1] = 0;", "out of bounds: .* 256-byte shared"),
    "past_static": ("__shared__ int s[64], u[64]; int* p = s; p[t + 1] = u[t];", "out of bounds"),
    "past_local": ("int local[4] = {}; a[i] = local[t % 5];", "out of bounds: index 4"),
    "null": ("*(int*)(size_t)(t * 4) = 0;", "not device memory"),
    "misaligned": ("if (i == 1) a[9] = ((int4*)(a + i))->x;", "misaligned"),
    "plain_shared_add": ("dynamic[t % 2] += 1;", "race: .* shared"),
    "plain_global_add": ("if (t == 0) *a += 1;", "race: .* global .* another block"),
    "plain_beside_atomic": ("if (i) atomicAdd(a, 1); else *a = 0;", "race"),
    "different_stores": ("*a = i;", "race: .* another value"),
    "no_barrier": ("dynamic[t] = t; a[i] = dynamic[63 - t];", "race"),
    "no_second_barrier": (
        "dynamic[t] = t; __syncthreads(); a[i] = dynamic[63 - t]; dynamic[t] = 0;",
        "race",
    ),
    "no_syncwarp": ("dynamic[t] = t; __ballot_sync(~0u, 1); a[i] = dynamic[t ^ 1];", "race"),
    "syncwarp_across_warps": ("dynamic[t] = t; __syncwarp(); a[i] = dynamic[t ^ 32];", "race"),
    "no_fence": (
        "if (t) return; a[1 + blockIdx.x] = 1; if (atomicAdd(a, 1)) a[3] = a[1] + a[2];",
        "race",
    ),
    "two_barriers": ("if (t < 32) __syncthreads(); else __syncthreads();", "divergent barrier"),
    "early_return": ("if (t > 40) return; __syncthreads();", "divergent barrier: 23 threads"),
    "mask_omits_caller": ("__shfl_sync(0xffff, t, 0);", "bad warp mask: .* calling lane"),
    "mask_too_wide": ("if (t % 2) __ballot_sync(~0u, 1); __syncthreads();", "bad warp mask"),
    "too_much_static": ("__shared__ int s[12 * 1024 + 1]; s[t] = 0;", "shared memory exceed"),
    "division_by_zero": ("a[i] = 1 / t;", "division by zero"),
    "wide_shift": ("a[i] = 1u << t;", "shift"),
}
SOUND = {
    "same_store": "*a = 1;",
    "neighbouring_bytes": "((char*)a)[i] = i;",
    "through_syncwarp": "dynamic[t] = t; __syncwarp(); a[i] = dynamic[t ^ 1];",
    "never_set": "__shared__ int s[64]; a[i] = t % 2 ? s[t] : dynamic[t]; s[t] = dynamic[t] = 0;",
    "exited_lane": "if (t % 32 == 0) return; a[i] = __shfl_sync(~0u, t, 0);",
    "arrival_order": "a[i] = atomicAdd(a + 128, 1);",
    "own_banks": "for (int k = 0; k < 3; ++k) atomicAdd(dynamic + (t + k) % 64, 1);",
    "paired_banks": "atomicAdd(dynamic + t % 32 * 2, 1);",
}
SOURCE = "\n".join(
    f'extern "C" __global__ void __launch_bounds__(64) {name}(int* a) {{\n'
    "  extern __shared__ int dynamic[];\n"
    "  const int t = threadIdx.x, i = blockIdx.x * 64 + t;\n"
    f"  {body}\n}}"
    for name, body in ({name: body for name, (body, _) in FAULTS.items()} | SOUND).items()
)
SOURCE += """
struct Record { double x, y; };
extern "C" __global__ void typed(const float2* a, Record* b, long long n, double x) {}
"""
POISON = 0x7FF5A5A5


def run(runtime, name, size=128):
    array = runtime.zeros(size, np.int32)
    runtime.launch(SOURCE, name, (2,), 64, array, shared_bytes=0 if "static" in name else 256)
    return array.get()


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_reported_with_its_line(runtime, name):
    body, message = FAULTS[name]
    with pytest.raises(EmulatorError, match=f"{name}: .*{message}") as caught:
        run(runtime, name)
    assert body in str(caught.value)
    assert run(runtime, "same_store")[0] == 1


def test_sound_sharing_is_not_a_race(runtime):
    np.testing.assert_array_equal(run(runtime, "through_syncwarp"), np.arange(128) % 64 ^ 1)
    assert run(runtime, "neighbouring_bytes").tobytes()[:128] == bytes(range(128))


def test_what_was_never_set_is_poison(runtime):
    assert np.isnan(runtime.empty(3, np.float32).get()).all()
    assert np.isnan(runtime.empty(3, np.float64).get()).all()
    assert (run(runtime, "never_set") == POISON).all()
    assert run(runtime, "exited_lane")[1] == POISON


def test_order_is_shuffled_by_the_seed(runtime, emulator):
    def order(seed):
        emulator.order.seed(seed)
        return tuple(run(runtime, "arrival_order", 129)[:128])

    orders = [order(seed) for seed in range(8)]
    assert len(set(orders)) == 8
    assert {arrivals[0] < 64 for arrivals in orders} == {True, False}
    assert order(0) == orders[0]


def test_atomics_and_bank_conflicts_are_counted(runtime, emulator):
    for name in ("own_banks", "paired_banks", "arrival_order"):
        run(runtime, name, 129)
    counted = {
        name: (counts["shared_atomics"], counts["bank_conflicts"], counts["global_atomics"])
        for name, counts in emulator.counters.kernels.items()
    }
    assert counted == {
        "own_banks": (384, 0, 0),
        "paired_banks": (128, 64, 0),
        "arrival_order": (0, 0, 128),
    }


def test_sectors_and_busy_blocks_are_counted(runtime, emulator):
    with emulator.profiling(sectors=True) as runs:
        for name in ("neighbouring_bytes", "through_syncwarp", "own_banks"):
            run(runtime, name)
    counted = [(ran["warp_accesses"], ran["sectors"], ran["busy_blocks"]) for ran in runs]
    assert counted == [(4, 4, 2), (4, 16, 2), (0, 0, 0)]


def test_host_work_is_counted(runtime, emulator):
    array = runtime.upload(np.zeros(128, np.int32))
    runtime.launch(SOURCE, "same_store", (1,), 1, array)
    runtime.capture(lambda: runtime.launch(SOURCE, "same_store", (1,), 1, array))(3)
    runtime.download(array[:2])
    counters = emulator.counters
    assert (counters.launches, counters.graph_launches) == (1, 3)
    assert (counters.allocations, counters.synchronisations) == (1, 1)
    assert (counters.bytes_to_device, counters.bytes_to_host) == (512, 8)
    assert counters.kernels["same_store"]["runs"] == 4


@pytest.mark.parametrize(
    ("index", "wrong"),
    [
        (0, lambda xp: xp.zeros(2, np.float64)),
        (0, lambda xp: xp.zeros(2, np.int32)),
        (0, lambda xp: np.zeros(2, np.float32)),
        (0, lambda xp: 0),
        (1, lambda xp: xp.zeros((2, 12), np.uint8)),
        (2, lambda xp: np.int32(1)),
        (2, lambda xp: 1.0),
        (2, lambda xp: True),
        (2, lambda xp: xp.zeros((), np.int64)),
        (3, lambda xp: 1),
        (3, lambda xp: None),
    ],
)
def test_arguments_must_match_the_signature(runtime, cupy, index, wrong):
    args = [cupy.zeros(2, np.float32), cupy.zeros((1, 16), np.uint8), 1, 1.0]
    runtime.launch(SOURCE, "typed", (1,), 1, *args)
    with pytest.raises(EmulatorError, match="takes 4 arguments, not 3"):
        runtime.launch(SOURCE, "typed", (1,), 1, *args[:3])
    args[index] = wrong(cupy)
    with pytest.raises(EmulatorError, match=f"argument {index} must be"):
        runtime.launch(SOURCE, "typed", (1,), 1, *args)


@pytest.mark.parametrize(
    ("grid", "block", "shared_bytes", "message"),
    [
        ((1, 65_536), 1, 0, "grid"),
        ((1, 1, 65_536), 1, 0, "grid"),
        ((0,), 1, 0, "grid"),
        ((1,), 65, 0, "bound of 64"),
        ((1,), 1, 48 * 1024 + 1, "opt-in"),
    ],
)
def test_launch_limits(cupy, grid, block, shared_bytes, message):
    kernel = cupy.RawModule(code=SOURCE, options=("--fmad=false",)).get_function("same_store")
    with pytest.raises(EmulatorError, match=message):
        kernel(grid, (block,), (cupy.zeros(1, np.int32),), shared_mem=shared_bytes)


def test_the_opt_in_reaches_the_cards_limit_and_no_further(runtime):
    array = runtime.zeros(1, np.int32)
    runtime.launch(SOURCE, "same_store", (1,), 1, array, shared_bytes=64 * 1024)
    assert array.get() == 1
    with pytest.raises(DeviceError, match="65,537 are needed"):
        runtime.launch(SOURCE, "same_store", (1,), 1, array, shared_bytes=64 * 1024 + 1)


@pytest.mark.parametrize(
    "read",
    [np.asarray, np.isnan, memoryview, lambda a: a + np.ones(2), lambda a: np.ones(2) * a],
)
def test_the_host_cannot_read_a_device_array_unasked(cupy, read):
    with pytest.raises(TypeError):
        read(cupy.zeros(2))


@pytest.mark.parametrize(
    "work",
    [
        lambda runtime, a: runtime.empty(1, np.int32),
        lambda runtime, a: runtime.download(a),
        lambda runtime, a: runtime.write(a, np.zeros(2)),
        lambda runtime, a: float(a[0]),
        lambda runtime, a: a + 1,
    ],
)
def test_capture_refuses_allocation_synchronisation_and_copies(runtime, work):
    array = runtime.zeros(2, np.float64)
    with pytest.raises(EmulatorError, match="during graph capture"):
        runtime.capture(lambda: work(runtime, array))


@pytest.mark.parametrize(
    "work",
    [lambda runtime, a: runtime.clear(a), lambda r, a: r.launch(SOURCE, "same_store", (1,), 1, a)],
)
def test_a_graph_keeps_no_array_alive(runtime, work):
    arrays = [runtime.zeros(1, np.int32)]
    replay = runtime.capture(lambda: work(runtime, arrays[0]))
    replay(1)
    arrays.clear()
    with pytest.raises(EmulatorError, match="freed memory"):
        replay(1)


def test_pinned_memory_must_not_change_while_a_copy_may_be_reading_it(cupy):
    host, array, sent = cupyx.empty_pinned(4, np.int32), cupy.empty(2, np.int32), cupy.cuda.Event()
    array.set(host[:2])
    sent.record()
    sent.synchronize()
    host += 1
    array.set(host[:2])
    host += 1
    with pytest.raises(EmulatorError, match="pinned memory changed"):
        array.get()


def test_memory_runs_out(cupy, emulator):
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
        cupy.empty(emulator.total_bytes + 1, np.uint8)


@pytest.mark.parametrize("as_module", [False, True])
def test_a_script_runs_with_its_arguments_and_exit_status(tmp_path, monkeypatch, as_module):
    script = tmp_path / "report.py"
    script.write_text("import sys, cupy\nprint(cupy.__version__, *sys.argv[1:])\nsys.exit(3)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    target = ["-m", "report"] if as_module else [script]
    command = [sys.executable, "-m", "tests.emulator", *target, "--rows", "5"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (3, "0+emulator --rows 5\n")
