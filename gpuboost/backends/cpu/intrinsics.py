"""Machine operations that numba does not offer: stack space, atomics, prefetch, vector adds."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending
from numba.core import cgutils, types

from gpuboost.backends.cpu.lowering import Pointer
from gpuboost.backends.layout import TILE_WIDTH

# Callers leave out the first argument, which numba's own annotations do not say.
intrinsic: Any = extending.intrinsic

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_BYTES = ir.IntType(8).as_pointer()
MOST_ARGUMENTS = 10


def _words(builder: Any, pointer: Any, lanes: int = 1) -> Any:
    element = _INT64 if lanes == 1 else ir.VectorType(_INT64, lanes)
    return builder.bitcast(pointer, element.as_pointer())


def _pointer_to(scalar_class: Any) -> Pointer:
    return Pointer(np.dtype(str(scalar_class.instance_type)))


@intrinsic(prefer_literal=True)
def stack(typing: Any, scalar_class: Any, length: Any) -> Any:
    """Uninitialised space for a constant number of values, until the function returns."""
    kind = _pointer_to(scalar_class)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = ir.ArrayType(context.get_data_type(kind.element), length.literal_value)
        with builder.goto_entry_block():
            space = builder.alloca(array)
        space.align = 64
        return builder.bitcast(space, _BYTES)

    return kind(scalar_class, length), emit


@intrinsic
def retyped(typing: Any, pointer: Any, scalar_class: Any) -> Any:
    return _pointer_to(scalar_class)(pointer, scalar_class), lambda c, b, s, args: args[0]


@intrinsic
def is_null(typing: Any, pointer: Any) -> Any:
    return types.boolean(pointer), lambda c, builder, s, args: cgutils.is_null(builder, args[0])


@intrinsic
def words_at(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], _BYTES)

    return Pointer(np.int64)(types.int64), emit


@intrinsic
def trailing_zeros(typing: Any, bits: Any) -> Any:
    """Of a word that is not zero."""
    return types.int64(types.int64), lambda c, b, s, args: b.cttz(args[0], cgutils.true_bit)


@intrinsic
def prefetch(typing: Any, pointer: Any) -> Any:
    """Start bringing a line into the cache."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [_BYTES, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [args[0], _INT32(0), _INT32(3), _INT32(1)])

    return types.none(pointer), emit


@intrinsic(prefer_literal=True)
def copy_bytes(typing: Any, target: Any, source: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        cgutils.raw_memcpy(builder, args[0], args[1], args[2], 1)

    return types.none(target, source, types.int64), emit


@intrinsic(prefer_literal=True)
def add_to_bins(
    typing: Any, sums: Any, bins: Any, value: Any, width: Any, lanes: Any, spacing: Any
) -> Any:
    """For each of `width` <= 32 features, add the `lanes` words at `value` to its bin's sum.

    Feature j's sums start `spacing` bins after feature j − 1's. The adds come unrolled, from
    the last feature down, and a jump picks where to join them.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        addend = builder.load(_words(builder, args[2], lanes.literal_value), align=8)
        table = _words(builder, args[0], lanes.literal_value)
        blocks = [builder.append_basic_block() for _ in range(TILE_WIDTH + 1)]
        jump = builder.switch(args[3], blocks[0])
        for j in range(TILE_WIDTH):
            jump.add_case(j + 1, blocks[j + 1])
            builder.position_at_end(blocks[j + 1])
            found = builder.zext(builder.load(builder.gep(args[1], [_INT64(j)])), _INT64)
            place = builder.gep(table, [builder.add(found, _INT64(j * spacing.literal_value))])
            builder.store(builder.add(builder.load(place, align=8), addend), place, align=8)
            builder.branch(blocks[j])
        builder.position_at_end(blocks[0])

    return types.none(sums, bins, value, types.int64, lanes, spacing), emit


@intrinsic
def add_pair(typing: Any, sums: Any, first: Any, second: Any) -> Any:
    """Add to two neighbouring words as one vector."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place, addend = _words(builder, args[0], 2), ir.VectorType(_INT64, 2)(None)
        for lane in range(2):
            addend = builder.insert_element(addend, args[1 + lane], _INT32(lane))
        builder.store(builder.add(builder.load(place, align=8), addend), place, align=8)

    return types.none(sums, types.int64, types.int64), emit


@intrinsic
def atomic_load(typing: Any, pointer: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_words(builder, args[0]), "acquire", 8)

    return types.int64(pointer), emit


def _read_modify_write(operation: str) -> Any:
    def typer(typing: Any, pointer: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.atomic_rmw(operation, _words(builder, args[0]), args[1], "acq_rel")

        return types.int64(pointer, types.int64), emit

    typer.__name__ = f"atomic_{operation}"
    return intrinsic(typer)


# Each returns the old value.
atomic_add, atomic_max, atomic_swap = map(_read_modify_write, ("add", "max", "xchg"))


@intrinsic
def swap_if_equal(typing: Any, pointer: Any, expected: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        outcome = builder.cmpxchg(_words(builder, args[0]), *args[1:], "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(pointer, types.int64, types.int64), emit


@intrinsic
def call_at(typing: Any, address: Any, task: Any, thread: Any, words: Any) -> Any:
    """Call a C function with `task`, `thread` and MOST_ARGUMENTS more words.

    On every 64-bit platform a function may be passed more whole words than it reads.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [_INT64] * (2 + MOST_ARGUMENTS))
        table = _words(builder, args[3])
        rest = [builder.load(builder.gep(table, [_INT64(i)])) for i in range(MOST_ARGUMENTS)]
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), [*args[1:3], *rest])

    return types.none(types.int64, types.int64, types.int64, words), emit
