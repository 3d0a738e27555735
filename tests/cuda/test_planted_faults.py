"""The parity check fails when a kernel is broken on its way to the compiler."""

import re
from functools import cache

import numpy as np
import pytest

from gpuboost.backends.cuda.runtime import Runtime
from tests.core.cases import plain_case
from tests.core.test_parity import assert_same_bits, outcome
from tests.emulator import EmulatorError

pytestmark = pytest.mark.usefixtures("emulator")

CASE = plain_case(5000, 3, 1, max_depth=2)
RACE = EmulatorError, "race"
OUT_OF_BOUNDS = EmulatorError, "out of bounds"
OTHER_BITS = AssertionError, "Arrays are not equal"

# The kernel, its text, what replaces that text, and how the check must fail.
FAULTS = {
    "barrier removed before the flush": (
        "build_histograms",
        "__syncthreads(); flush_tile(",
        "flush_tile(",
        RACE,
    ),
    "barrier removed from the scan": (
        "expand",
        "= through; __syncthreads();",
        "= through;",
        RACE,
    ),
    "shared atomic made plain": (
        "build_histograms",
        "atomicAdd(sum, grad_half(pairs[k]));",
        "*sum += grad_half(pairs[k]);",
        RACE,
    ),
    "global atomic made plain": (
        "quantise_rows",
        "atomic_add(&root.grad, grad_sum)",
        "root.grad += grad_sum",
        RACE,
    ),
    "one row too many": (
        "assign_bins",
        "local_row >= matrix.n_rows",
        "local_row > matrix.n_rows",
        OUT_OF_BOUNDS,
    ),
    "split off by one bin": ("partition", "bin >= route.bin", "bin > route.bin", OTHER_BITS),
}


@cache
def expected():
    return outcome(CASE, "reference")


def check_parity():
    assert_same_bits(outcome(CASE, "cuda"), expected(), "a planted fault")


def plant(monkeypatch, kernel, change):
    """Pass each launch of `kernel` through ``change(source, args)``."""
    launch = Runtime.launch

    def faulty(runtime, source, name, grid, block, *args, **options):
        if name == kernel:
            source, args = change(source, args)
        launch(runtime, source, name, grid, block, *args, **options)

    monkeypatch.setattr(Runtime, "launch", faulty)


def test_the_check_passes_with_no_fault():
    check_parity()


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_in_a_kernel_fails_the_check(monkeypatch, name):
    kernel, text, replacement, (error, message) = FAULTS[name]

    def edit(source, args):
        edited, count = re.subn(r"\s+".join(map(re.escape, text.split())), replacement, source)
        if count != 1:
            pytest.fail(f"{text!r} occurs {count} times in the source of {kernel}")
        return edited, args

    plant(monkeypatch, kernel, edit)
    with pytest.raises(error, match=message):
        check_parity()


@pytest.mark.parametrize(
    ("kernel", "change"),
    [("partition", np.int32), ("update_scores", lambda scores: scores.view(np.int32))],
    ids=["int for long long", "int array for float array"],
)
def test_a_wrong_argument_type_fails_the_check(monkeypatch, kernel, change):
    plant(monkeypatch, kernel, lambda source, args: (source, (*args[:-1], change(args[-1]))))
    with pytest.raises(EmulatorError, match=f"{kernel}: argument . must be"):
        check_parity()
