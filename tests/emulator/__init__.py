"""A stand-in for CuPy that runs the real CUDA sources on the CPU; docs/kernels.md describes it."""

import os
import sys

from tests.emulator.card import EmulatorError, card

__all__ = ["EmulatorError", "card", "install"]


def install():
    """Make ``import cupy`` give the stand-in."""
    from tests.emulator import cupy, cupyx, nccl

    sys.modules["cupy"] = cupy
    sys.modules["cupy.cuda"] = cupy.cuda
    sys.modules["cupy.cuda.nccl"] = cupy.cuda.nccl = nccl
    sys.modules["cupyx"] = cupyx
    os.environ["GPUBOOST_CHECK_CARD"] = "0"  # the tests compare it with the reference themselves
    return cupy
