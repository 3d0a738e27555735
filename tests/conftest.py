"""Serve ``device="cuda"`` from a real card where one works, and from the emulator otherwise."""

import importlib
import os
import shutil
import signal
import subprocess
import sys

import pytest

from tests.emulator import card, install


def _card_works():
    if os.environ.get("GPUBOOST_EMULATE") or "cupy" in sys.modules:
        return False
    if not shutil.which("nvidia-smi"):
        return False
    # In another process, so that a CuPy that cannot run is never imported into this one.
    probe = [sys.executable, "-c", "import cupy; assert int(cupy.arange(4).sum()) == 6"]
    return subprocess.run(probe, capture_output=True).returncode == 0


# A shell's background jobs ignore Ctrl-C, and would pass that on to the tests that send it.
signal.signal(signal.SIGINT, signal.default_int_handler)

EMULATED = not _card_works()
if EMULATED:
    install()


def pytest_report_header():
    return f"cuda: {'the emulator' if EMULATED else 'a real card'}"


@pytest.fixture(autouse=True)
def _thread_order(request):
    """Each test shuffles threads its own way, and the same way when it is run alone."""
    card.order.seed(request.node.nodeid + os.environ.get("GPUBOOST_EMULATOR_SEED", ""))
    card.busy_streams.clear()


@pytest.fixture(scope="session")
def cupy():
    """CuPy, or its stand-in."""
    return importlib.import_module("cupy")


@pytest.fixture
def emulator():
    """The emulated card, with fresh counters."""
    if not EMULATED:
        pytest.skip("needs the emulator: set GPUBOOST_EMULATE=1")
    with card.counting():
        yield card
