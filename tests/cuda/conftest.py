"""Fixtures for tests that launch kernels of their own."""

import pytest

from gpuboost.backends.cuda.runtime import Runtime


@pytest.fixture
def runtime():
    runtime = Runtime(0)
    with runtime.active():
        yield runtime
