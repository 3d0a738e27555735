"""Operations on whole vectors, which LLVM builds from the instructions that the CPU has."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from gpuboost.backends.cpu.intrinsics import intrinsic

FAN = 16
COMPRESSED = 32
LABELLED_ROWS = 512  # enough vectors of bytes to hide a comparison's latency
_BYTE, _INT32, _INT64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)


def repeated(builder: Any, value: Any, length: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, length), ir.Undefined)
    first = builder.insert_element(empty, value, _INT32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT32, length), None))


def load_vector(builder: Any, pointer: Any, element: Any, length: int) -> Any:
    place = builder.bitcast(pointer, ir.VectorType(element, length).as_pointer())
    return builder.load(place, align=1)


def store_vector(builder: Any, pointer: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=1)


@intrinsic
def count_at_most(typing: Any, doubles: Any, limit: Any) -> Any:
    """Among FAN of them."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        numbers = load_vector(builder, args[0], ir.DoubleType(), FAN)
        within = builder.fcmp_ordered("<=", numbers, repeated(builder, args[1], FAN))
        return builder.ctpop(builder.zext(builder.bitcast(within, ir.IntType(FAN)), _INT64))

    return types.int64(doubles, types.float64), emit


@intrinsic
def relabel(typing: Any, labels: Any, old: Any, new: Any, ranks: Any, least: Any) -> Any:
    """Of LABELLED_ROWS bytes, change `old` to `new` where the row's rank is at least `least`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        labels, ranks = (load_vector(builder, args[i], _BYTE, LABELLED_ROWS) for i in (0, 3))
        old, new, least = (repeated(builder, args[i], LABELLED_ROWS) for i in (1, 2, 4))
        compare = builder.icmp_unsigned
        moves = builder.and_(compare(">=", ranks, least), compare("==", labels, old))
        store_vector(builder, args[0], builder.select(moves, new, labels))

    return types.none(labels, types.uint8, types.uint8, ranks, types.uint8), emit


@intrinsic
def nonzero_mask(typing: Any, flags: Any) -> Any:
    """A bit for each of 64 bytes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        found = load_vector(builder, args[0], _BYTE, 64)
        return builder.bitcast(builder.icmp_unsigned("!=", found, found.type(None)), _INT64)

    return types.int64(flags), emit


@intrinsic
def running_sums(typing: Any, target: Any, pairs: Any, carry: Any) -> Any:
    """For each of four pairs of words, the sum of those before it plus the pair in `carry`.

    `carry` holds four copies of its pair, and grows by the four's total.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        own, carried = (load_vector(builder, pointer, _INT64, 8) for pointer in args[1:])

        def shuffled(vector: Any, lanes: list[int]) -> Any:  # lane 8 is zero
            return builder.shuffle_vector(vector, own.type(None), ir.VectorType(_INT32, 8)(lanes))

        sums = builder.add(own, shuffled(own, [8, 9, 0, 1, 2, 3, 4, 5]))
        sums = builder.add(sums, shuffled(sums, [8, 9, 8, 9, 0, 1, 2, 3]))
        store_vector(builder, args[0], builder.add(builder.sub(sums, own), carried))
        store_vector(builder, args[2], builder.add(carried, shuffled(sums, [6, 7] * 4)))

    return types.none(target, pairs, carry), emit


def _can_compress(context: Any) -> bool:
    """LLVM's stand-in for this instruction branches on every lane, so it has to be the real one."""
    return "+avx512vbmi2" in context.codegen().magic_tuple()[2]


@intrinsic
def compressible(typing: Any, count: Any) -> Any:
    """How many of `count` rows go through `compress`: none, on a CPU without it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.and_(args[0], _INT64(-COMPRESSED if _can_compress(context) else 0))

    return types.int64(types.int64), emit


@intrinsic
def compress(typing: Any, rows: Any, flags: Any, unflagged: Any, flagged: Any) -> Any:
    """Part COMPRESSED two-byte rows by their flags, and count the flagged. Both targets are
    written to their full length."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not _can_compress(context):
            return _INT64(0)
        rows = load_vector(builder, args[0], ir.IntType(16), COMPRESSED)
        found = load_vector(builder, args[1], _BYTE, COMPRESSED)
        for target, test in zip(args[2:], ("==", "!="), strict=True):
            mask = builder.icmp_unsigned(test, found, found.type(None))
            kind = ir.FunctionType(rows.type, [rows.type, rows.type, mask.type])
            name = "llvm.x86.avx512.mask.compress.v32i16"
            function = cgutils.get_or_insert_function(builder.module, kind, name)
            store_vector(builder, target, builder.call(function, [rows, rows, mask]))
        return builder.ctpop(builder.zext(builder.bitcast(mask, _INT32), _INT64))

    return types.int64(rows, flags, unflagged, flagged), emit
