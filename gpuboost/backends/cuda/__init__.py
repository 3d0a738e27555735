"""The CUDA back end. Its kernels are in the cuda_kernels package."""

import os
from contextlib import suppress


def _allow_for_a_read_only_home() -> None:
    """CuPy makes its cache folder as it is imported, and fails if it cannot write there."""
    folder = os.environ.get("CUPY_CACHE_DIR", os.path.expanduser("~/.cupy/kernel_cache"))
    with suppress(OSError):
        os.makedirs(folder, exist_ok=True)
    if not os.access(folder, os.W_OK):
        os.environ.update(CUPY_CACHE_IN_MEMORY="1", CUPY_CACHE_DIR=os.sep)


_allow_for_a_read_only_home()
