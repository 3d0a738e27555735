"""Modules and kernels: a launch is checked against the limits and the kernel's signature."""

import ctypes
from functools import cached_property

import numpy as np

from tests.emulator import compiler
from tests.emulator.arrays import ndarray
from tests.emulator.card import (
    MAX_GRID,
    MAX_THREADS,
    SHARED_BYTES_WITHOUT_OPT_IN,
    EmulatorError,
    card,
)
from tests.emulator.engine import COUNTS, Kernel, Launch, engine
from tests.emulator.memory import require_live


class RawModule:
    def __init__(self, *, code, options=()):
        if "--fmad=false" not in options:
            raise EmulatorError("the emulator never fuses a multiply and add: pass --fmad=false")
        self.code = code
        self._kernels = {}

    @cached_property
    def _path(self):
        return compiler.kernel_library(self.code)

    def get_function(self, name):
        engine()
        try:
            kernel = Kernel.in_dll(ctypes.PyDLL(str(self._path)), f"emulator_kernel_{name}")
        except ValueError:
            raise EmulatorError(f"the module has no kernel named {name}") from None
        return self._kernels.setdefault(name, RawKernel(self, name, kernel))


class RawKernel:
    def __init__(self, module, name, kernel):
        self.name = name
        self._module, self._kernel = module, kernel
        self._parameters = kernel.parameters[: kernel.n_parameters]
        self._opted_in_bytes = None

    @property
    def max_dynamic_shared_size_bytes(self):
        # A card reports 48 KB less the static variables, whose size shows here only as they run.
        return self._opted_in_bytes or 0

    @max_dynamic_shared_size_bytes.setter
    def max_dynamic_shared_size_bytes(self, size):
        if size > card.shared_bytes:
            raise self._error(f"asks for {size} bytes of shared memory, of {card.shared_bytes}")
        self._opted_in_bytes = size

    def __call__(self, grid, block, args, *, shared_mem=0):
        grid = (*grid, 1, 1)[: max(3, len(grid))]
        self._check_limits(grid, block, shared_mem)
        if len(args) != len(self._parameters):
            raise self._error(f"takes {len(self._parameters)} arguments, not {len(args)}")
        values = [self._encode(index, argument) for index, argument in enumerate(args)]
        allocations = [argument.data.mem.ptr for argument in args if isinstance(argument, ndarray)]
        card.enqueue(lambda: self._run(grid, block[0], shared_mem, values, allocations), "launches")

    def _error(self, message):
        return EmulatorError(f"{self.name}: {message}")

    def _check_limits(self, grid, block, shared_bytes):
        if len(grid) > 3 or not all(1 <= n <= most for n, most in zip(grid, MAX_GRID, strict=True)):
            raise self._error(f"grid {grid} is outside the limits {MAX_GRID}")
        if any(n != 1 for n in block[1:]):
            raise self._error("the emulator runs one-dimensional blocks only")
        most_threads = min(self._kernel.max_threads, MAX_THREADS)
        if not 1 <= block[0] <= most_threads:
            raise self._error(f"{block[0]} threads are outside its bound of {most_threads}")
        if not 0 <= shared_bytes <= (self._opted_in_bytes or SHARED_BYTES_WITHOUT_OPT_IN):
            raise self._error(f"{shared_bytes} bytes of shared memory need an opt-in")

    def _encode(self, index, argument):
        """The bytes that CuPy would pass, if they mean what the parameter expects."""
        parameter = self._parameters[index]
        if parameter.is_pointer:
            if argument is None:
                return bytes(8)
            if isinstance(argument, ndarray) and _holds(argument, parameter):
                # CuPy gives an empty array the null pointer.
                return np.uint64(argument.data.ptr if argument.data.mem.size else 0).tobytes()
        else:
            scalar = {int: np.int64, float: np.float64}.get(type(argument), lambda x: x)(argument)
            # A record goes as an array of one, which every version of CuPy takes.
            by_value = isinstance(scalar, np.number | np.bool_ | np.ndarray) and scalar.size == 1
            if by_value and _same_type(scalar.dtype, parameter):
                return scalar.tobytes()
        raise self._error(
            f"argument {index} must be {_expected(parameter)}, not {_given(argument)}"
        )

    def _run(self, grid, n_threads, shared_bytes, values, allocations):
        for allocation in allocations:
            require_live(allocation, self.name)
        pointers = (ctypes.c_char_p * len(values))(*values)
        opted_in = self._opted_in_bytes is not None
        launch = Launch(
            run=self._kernel.run,
            arguments=ctypes.addressof(pointers),
            grid=grid,
            n_threads=n_threads,
            dynamic_shared=shared_bytes,
            shared_limit=card.shared_bytes if opted_in else SHARED_BYTES_WITHOUT_OPT_IN,
            seed=card.order.getrandbits(64),
            counts_sectors=card.counts_sectors,
        )
        engine().emulator_launch(launch)
        if launch.fault:
            where = compiler.describe_site(self._module._path, launch.fault_site, self._module.code)
            raise self._error(launch.fault.decode() + where)
        counts = dict(zip(COUNTS, launch.counts, strict=True))
        card.counters.kernels[self.name].update(counts, runs=1)
        if card.profile is not None:
            shape = {"kernel": self.name, "block": n_threads, "shared_bytes": shared_bytes}
            card.profile.append(shape | counts)


def _same_type(dtype, parameter):
    return (dtype.kind, dtype.itemsize) == (chr(parameter.kind), parameter.size)


def _holds(array, parameter):
    if chr(parameter.kind) == "*":
        return True
    if chr(parameter.kind) == "V":
        # Records are a last axis of bytes, so a layout of another size shows here.
        return array.dtype == np.uint8 and array.shape[-1:] == (parameter.size,)
    return _same_type(array.dtype, parameter)


def _expected(parameter):
    kind, size = chr(parameter.kind), parameter.size
    if kind == "*":
        return "a device array"
    element = f"{size}-byte record" if kind == "V" else np.dtype(f"{kind}{size}").name
    return f"a device array of {element}" if parameter.is_pointer else element


def _given(argument):
    if isinstance(argument, ndarray | np.ndarray):
        place = "device" if isinstance(argument, ndarray) else "host"
        return f"a {place} array of {argument.dtype} with shape {argument.shape}"
    return f"{type(argument).__name__} {argument!r}"
