"""It runs wherever Python does: forks, threads, quotas, broken caches and Ctrl-C."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from llvmlite.binding import ExecutionEngine
from numba.core import caching
from numpy.testing import assert_array_equal

import gpuboost as xgb
from gpuboost.backends.cpu import compiling, team
from gpuboost.backends.cpu.compiling import Int64s, Kernel
from gpuboost.backends.cpu.intrinsics import atomic_add
from gpuboost.backends.cpu.quota import cpu_quota
from gpuboost.backends.cpu.runtime import Runtime
from gpuboost.errors import DeviceError
from tests.api.tables import regression

X, Y = regression(5000)
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")


def fitted(device="cpu", n_rows=None):
    params = {"device": device, "nthread": 3, "max_depth": 3}
    return xgb.train(params, xgb.DMatrix(X[:n_rows], Y[:n_rows]), 2)


def in_a_fork(check):
    child = multiprocessing.get_context("fork").Process(target=check)
    child.start()
    child.join(300)
    child.kill()
    assert child.exitcode == 0


def test_a_forked_child_fits_and_predicts():
    booster = fitted()
    expected = booster.predict(X)

    def check():
        assert_array_equal(booster.predict(X), expected)
        assert fitted().save_raw() == booster.save_raw()

    in_a_fork(check)


def test_a_child_forked_while_a_thread_compiles_can_compile():
    began = threading.Event()

    def compile_slowly():
        with compiling._compiling:
            began.set()
            time.sleep(0.1)

    threading.Thread(target=compile_slowly).start()
    began.wait()
    in_a_fork(lambda: sys.exit(not compiling._compiling.acquire(blocking=False)))


def test_after_a_fork_cuda_is_refused_and_its_models_still_predict():
    booster = fitted("cuda", 60)
    expected = booster.predict(X[:60])

    def check():
        with pytest.raises(DeviceError, match=r"forked.*'spawn'"):
            fitted("cuda")
        assert_array_equal(booster.predict(X[:60]), expected)

    in_a_fork(check)


@pytest.mark.parametrize(("device", "n_rows"), [("cpu", None), ("cuda", 60)])
def test_threads_fit_and_predict_at_once(device, n_rows):
    def answer(_):
        return fitted(device, n_rows).predict(X[:n_rows]).tobytes()

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(answer, range(4))) == {answer(0)}


def test_a_thread_works_on_after_the_main_one_has_ended():
    script = """if True:
        import threading, numpy as np, gpuboost as xgb
        def fit():
            X = np.arange(20_000.0).reshape(-1, 2)
            return xgb.train({"nthread": 2}, xgb.DMatrix(X, X[:, 0]), 1).predict(X).tobytes()
        def serve(expected=fit()):
            threading.main_thread().join()
            print(fit() == expected)
        threading.Thread(target=serve).start()
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "True\n", done.stderr


@pytest.mark.parametrize(
    ("own", "files", "expected"),
    [
        ("0::/", {"cpu.max": "100000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, np.inf),
        ("0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("3:cpu,cpuacct:/hidden", {"cpu/cpu.cfs_quota_us": "2", "cpu/cpu.cfs_period_us": "1"}, 2),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, np.inf),
    ],
)
def test_the_quota_is_read_from_either_kind_of_control_group(tmp_path, own, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {**files, "proc/self/cgroup": own}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert cpu_quota(tmp_path) == expected


@pytest.mark.parametrize(("cores", "quota", "expected"), [(64, 1, 1), (3, np.inf, 3), (8, 4, 4)])
def test_threads_follow_quota_and_affinity(monkeypatch, cores, quota, expected):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(cores)), raising=False)
    monkeypatch.setattr(team, "cpu_quota", lambda: quota)
    assert Runtime(0).n_threads == expected


def count_task(task: int, thread: int, count: Int64s) -> None:
    atomic_add(count, 1)


def compile_and_run():
    """Whether a fresh kernel came from the cache."""
    kernel, count, runtime = Kernel(count_task), np.zeros(1, np.int64), Runtime(1)
    runtime.launch(kernel, 5, count)
    assert runtime.download(count) == 5
    return kernel.compiled.cache_hits > 0


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_truncated_cache_is_repaired(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert [compile_and_run(), compile_and_run()] == [False, True]
    (file,) = tmp_path.rglob(f"*count_task*.{suffix}")
    os.truncate(file, file.stat().st_size // 2)
    assert [compile_and_run(), compile_and_run()] == [False, True]


def test_with_nowhere_to_write_a_kernel_is_compiled_afresh(monkeypatch):
    def refuse(locator):
        raise PermissionError("Read-only file system")

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    assert not compile_and_run()


@pytest.mark.parametrize("n_threads", [1, 2])
def test_ctrl_c_stops_compiled_work_between_two_tasks(n_threads):
    """The program would take days."""
    kernel, count, runtime = Kernel(count_task), np.zeros(1, np.int64), Runtime(n_threads)
    replay = runtime.capture(lambda: runtime.launch(kernel, 10**5, count))

    def interrupt():
        while not count[0]:
            time.sleep(0.001)
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        replay(10**9)
    stopped_at = count[0]
    time.sleep(0.02)
    assert count[0] == stopped_at


def test_ctrl_c_during_code_generation_is_not_lost(tmp_path, monkeypatch):
    """LLVM calls back into Python when it has done, and ctypes ignores what a callback raises."""
    compile_and_run()
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    find, pending = ExecutionEngine._find_module_ptr, [KeyboardInterrupt]

    def interrupted(engine, module):
        if pending:
            raise pending.pop()
        return find(engine, module)

    monkeypatch.setattr(ExecutionEngine, "_find_module_ptr", interrupted)
    with pytest.raises(KeyboardInterrupt):
        compile_and_run()
    compile_and_run()
