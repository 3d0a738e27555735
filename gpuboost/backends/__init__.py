"""The three back ends, and the choice between them."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from gpuboost.backends import arrays
from gpuboost.config import warn
from gpuboost.errors import INSTALL_CUDA, DeviceError

if TYPE_CHECKING:
    from gpuboost.backends.interface import Backend

# Cells times rounds below which a CPU finishes before CUDA has started.
WORK_WORTH_A_GPU = 10**9
_AFTER_A_FORK = "Start processes with the 'spawn' method."
# By the name in a CUDA error.
_REMEDIES = {
    "cudaErrorInsufficientDriver": (
        "Install or update the NVIDIA driver. If nvidia-smi reports CUDA 12, then "
        "pip uninstall cupy-cuda13x, and pip install 'gpuboost[cuda12]'."
    ),
    "cudaErrorNoDevice": "See that nvidia-smi lists the card, and CUDA_VISIBLE_DEVICES allows it.",
    "cudaErrorInitializationError": f"This process may be a fork. {_AFTER_A_FORK}",
}

# Higher layers add functions here that try a card before it is used, and name any fault.
CARD_CHECKS: list[Callable[[Any], str | None]] = []


@dataclass(frozen=True)
class CudaStatus:
    cards: list[str]
    problem: str | None = None
    remedy: str | None = None


@cache
def _probe_cuda() -> tuple[CudaStatus, int]:
    """The status, and the process that learnt it."""
    remedy = f"Install CuPy: {INSTALL_CUDA}."
    try:
        from gpuboost.backends.cuda import runtime

        remedy = "Install or update the NVIDIA driver, until nvidia-smi lists the card."
        cards = [runtime.Runtime(ordinal).card for ordinal in range(runtime.device_count())]
        remedy = f"Install NVRTC: {INSTALL_CUDA}."
        runtime.versions()
    except Exception as error:  # CuPy reports a missing library under many types
        reason = " ".join(str(error).split())[:200]
        remedy = _REMEDIES.get(reason.partition(":")[0], remedy)
        return CudaStatus([], f"CUDA is not usable ({reason}).", remedy), os.getpid()
    return CudaStatus(cards), os.getpid()


def cuda_status() -> CudaStatus:
    status, process = _probe_cuda()
    if status.cards and process != os.getpid():
        problem = "CUDA cannot be used in a process forked after it started."
        return CudaStatus([], problem, _AFTER_A_FORK)
    return status


def choose_backend(device: str, nthread: int = 0, *, work: int = 0, data: Any = None) -> "Backend":
    """A back end for one caller's use. "auto" follows `data` on a GPU, or else the `work`."""
    may_fall_back = device == "auto"
    if device in ("auto", "cuda") and arrays.is_device_array(data):
        device = f"cuda:{data.device.id}"
    elif device == "auto":
        device = "cuda" if work >= WORK_WORTH_A_GPU and cuda_status().cards else "cpu"

    if device == "reference":
        from gpuboost.backends.reference import ReferenceBackend

        return ReferenceBackend()
    if device == "cpu":
        from gpuboost.backends.cpu import CpuBackend

        return CpuBackend(nthread)

    status, ordinal = cuda_status(), int(device.partition(":")[2] or 0)
    if ordinal >= len(status.cards):
        cause = status.problem or f"This machine has {len(status.cards)} GPU(s), numbered from 0."
        remedy = status.remedy or "Choose one of those."
        raise DeviceError(
            f"Cannot use device={device!r}. {cause} {remedy} device='cpu' gives the same model."
        )
    from gpuboost.backends.cuda.backend import CudaBackend

    backend = CudaBackend(ordinal)
    try:
        fault = next(filter(None, (check(backend) for check in CARD_CHECKS)), None)
    except DeviceError as error:
        fault = str(error)
    if fault is None:
        return backend
    if not may_fall_back:
        raise DeviceError(f"Cannot use device={device!r}. {fault} device='cpu' is not affected.")
    warn(f"{fault} The CPU is used instead.")
    return choose_backend("cpu", nthread)
