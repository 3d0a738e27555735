"""The product under the caller's streams, odd device arrays, and a CUDA that cannot work."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuboost as xgb
from gpuboost import backends
from gpuboost.backends.cuda import runtime
from gpuboost.errors import DeviceError, DeviceMemoryError
from tests.api.tables import regression
from tests.cuda.real_cupy import require_cupy
from tests.emulator import EmulatorError

X, Y = regression(70)
SMALL = {"max_depth": 2, "max_bin": 16}


def trained(values, device):
    return xgb.train({**SMALL, "device": device}, xgb.DMatrix(values, Y), 2)


def test_a_model_and_its_results_pass_from_stream_to_stream(cupy):
    expected = trained(X, "reference").inplace_predict(X)
    values = cupy.asarray(X)
    cupy.cuda.get_current_stream().synchronize()
    streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(3)]
    with streams[0]:
        booster = trained(values, "cuda")
    with streams[1]:
        first = booster.inplace_predict(values)
    with streams[2]:
        assert_array_equal((booster.inplace_predict(values) + first).get(), 2 * expected)


def test_unordered_streams_are_noticed(cupy, emulator):
    array = cupy.zeros(3)
    with cupy.cuda.Stream(non_blocking=True), pytest.raises(EmulatorError, match="another stream"):
        array += 1


@pytest.mark.parametrize(
    "view",
    [
        lambda xp, a: a[::-1, ::-1],
        lambda xp, a: xp.repeat(a, 2, axis=1)[:, 1::2],
        lambda xp, a: xp.asfortranarray(a)[::-1],
        lambda xp, a: xp.broadcast_to(a[:, :1], a.shape),
    ],
)
def test_any_strides_are_read_in_place(cupy, view):
    host, device = view(np, X), view(cupy, cupy.asarray(X))
    fits = [
        xgb.train(SMALL, xgb.QuantileDMatrix(values, Y, max_bin=16), 2) for values in (host, device)
    ]
    assert fits[0].save_raw() == fits[1].save_raw()
    assert_array_equal(fits[1].inplace_predict(device).get(), fits[0].inplace_predict(host))


def test_a_misaligned_device_array_is_refused_before_any_kernel_reads_it(cupy):
    values = cupy.zeros(33, np.uint8)[1:].view(np.float32).reshape(4, 2)
    with pytest.raises(DeviceError, match="not aligned"):
        xgb.DMatrix(values)


def test_memory_that_runs_out_outside_the_pool_is_explained(cupy, emulator):
    error = cupy.cuda.runtime.CUDARuntimeError("cudaErrorMemoryAllocation: out of memory")
    error.status = 2
    with pytest.raises(DeviceMemoryError, match="other programs"), runtime.Runtime(0).active():
        raise error


@pytest.fixture
def fresh_cuda(emulator):
    caches = (backends._probe_cuda, runtime._properties, runtime._kernel)
    for cache in caches:
        cache.cache_clear()
    yield
    for cache in caches:
        cache.cache_clear()


def failing(message):
    def fail(*args):
        raise RuntimeError(message)

    return fail


@pytest.mark.parametrize(
    ("name", "message", "remedy"),
    [
        ("device_count", "cudaErrorInsufficientDriver: too old", r"update the NVIDIA.*\[cuda12\]"),
        ("device_count", "cudaErrorNoDevice: none", "CUDA_VISIBLE_DEVICES"),
        ("device_count", "cudaErrorInitializationError: no", "'spawn'"),
        ("versions", "Failure finding libnvrtc.so", r"Install NVRTC: pip install"),
        ("_module", "Failed to find CUDA headers.", r"CUDA headers.*pip install 'gpuboost\["),
    ],
)
def test_a_broken_installation_names_its_remedy(fresh_cuda, monkeypatch, name, message, remedy):
    monkeypatch.setattr(runtime, name, failing(message))
    with pytest.raises(DeviceError, match=remedy):
        trained(X, "cuda")


def test_a_card_with_too_little_shared_memory_is_named(fresh_cuda, emulator, monkeypatch):
    monkeypatch.setattr(emulator, "shared_bytes", 48 << 10)
    with pytest.raises(DeviceError, match="compute capability"):
        trained(X, "cuda")


def test_auto_uses_the_cpu_when_the_card_cannot_run_its_check(monkeypatch):
    def check(backend):
        raise DeviceError("No headers.")

    monkeypatch.setattr(backends, "CARD_CHECKS", [check])
    with pytest.warns(UserWarning, match="No headers"):
        assert backends.choose_backend("auto", work=10**12).name == "cpu"


def test_the_real_cupy_is_imported_with_no_writable_home():
    require_cupy()
    environment = {k: v for k, v in os.environ.items() if k != "CUPY_CACHE_DIR"}
    command = [sys.executable, "-c", "import gpuboost.backends.cuda.runtime"]
    subprocess.run(command, env=environment | {"HOME": os.devnull}, check=True)
