"""The native engine's structures and functions, through ctypes."""

import ctypes
from ctypes import c_bool, c_char, c_int, c_size_t, c_uint, c_uint64, c_void_p
from functools import cache

from tests.emulator.card import EmulatorError
from tests.emulator.compiler import engine_library

COUNTS = (
    "threads",
    "barriers",
    "shared_atomics",
    "wide_shared_atomics",
    "bank_conflicts",
    "global_atomics",
    "bytes_read",
    "bytes_written",
    "warp_accesses",
    "sectors",
    "busy_blocks",
)


class Parameter(ctypes.Structure):
    _fields_ = (("is_pointer", c_int), ("kind", c_int), ("size", c_int))


class Kernel(ctypes.Structure):
    _fields_ = (
        ("run", c_void_p),
        ("parameters", ctypes.POINTER(Parameter)),
        ("n_parameters", c_int),
        ("max_threads", c_int),
    )


class Launch(ctypes.Structure):
    _fields_ = (
        ("run", c_void_p),
        ("arguments", c_void_p),
        ("grid", c_uint * 3),
        ("n_threads", c_uint),
        ("dynamic_shared", c_uint64),
        ("shared_limit", c_uint64),
        ("seed", c_uint64),
        ("counts_sectors", c_uint64),
        ("counts", c_uint64 * len(COUNTS)),
        ("fault_site", c_uint64),
        ("fault", c_char * 256),
    )


@cache
def engine():
    # PyDLL keeps the interpreter's lock, which makes Python's threads take turns on the card.
    library = ctypes.PyDLL(str(engine_library()))
    for name, result, parameters in (
        ("start", c_bool, []),
        ("allocate", c_void_p, [c_size_t]),
        ("release", None, [c_void_p, c_size_t]),
        ("is_live", c_bool, [c_void_p]),
        ("launch", None, [ctypes.POINTER(Launch)]),
    ):
        function = getattr(library, f"emulator_{name}")
        function.restype, function.argtypes = result, parameters
    if not library.emulator_start():
        raise EmulatorError("cannot reserve address space; is `ulimit -v` set?")
    return library
