"""A float32 for each row of a tile, as one value whose arithmetic is vector instructions.

A mask is an int64 with a bit for each row.
"""

import operator
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import lower_builtin, models, register_model, type_callable

from gpuboost.backends.cpu.intrinsics import intrinsic
from gpuboost.backends.cpu.vectors import repeated
from gpuboost.backends.forks import TILE_ROWS

_INT64 = ir.IntType(64)


def _vector(element: Any) -> Any:
    return ir.VectorType(element, TILE_ROWS)


class _Lanes(types.Type):
    """Numbers mix with lanes, as float32."""


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _vector(ir.FloatType()))


_LANES = _Lanes("Lanes")


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return value
    return repeated(builder, context.cast(builder, value, kind, types.float32), TILE_ROWS)


def _at(builder: Any, pointer: Any, element: Any) -> Any:
    return builder.bitcast(pointer, _vector(element).as_pointer())


def _define(function: Any, instruction: str) -> None:
    @type_callable(function)
    def typer(context: Any) -> Any:
        return lambda a, b: _LANES if _LANES in (a, b) else None

    @lower_builtin(function, _Lanes, _Lanes)
    @lower_builtin(function, _Lanes, types.Number)
    @lower_builtin(function, types.Number, _Lanes)
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        return getattr(builder, instruction)(*(_as_lanes(context, builder, *p) for p in pairs))


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@intrinsic
def spread(typing: Any, number: Any) -> Any:
    return _LANES(number), lambda c, builder, s, args: _as_lanes(c, builder, args[0], s.args[0])


@intrinsic
def load(typing: Any, floats: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_at(builder, args[0], ir.FloatType()), align=4)

    return _LANES(floats), emit


@intrinsic
def store(typing: Any, floats: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[1], _at(builder, args[0], ir.FloatType()), align=4)

    return types.none(floats, _LANES), emit


@intrinsic
def choose(typing: Any, mask: Any, where_set: Any, elsewhere: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.bitcast(args[0], _vector(ir.IntType(1))), *args[1:])

    return _LANES(types.int64, _LANES, _LANES), emit


@intrinsic
def at_least(typing: Any, doubles: Any, threshold: Any) -> Any:
    """The mask of the float64 values that reach `threshold`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = builder.load(_at(builder, args[0], ir.DoubleType()), align=8)
        reached = builder.fcmp_ordered(">=", values, repeated(builder, args[1], TILE_ROWS))
        return builder.bitcast(reached, _INT64)

    return types.int64(doubles, types.float64), emit


@intrinsic
def add_truncated(typing: Any, sums: Any, lanes: Any) -> Any:
    """Add each lane's whole part to its int64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place, whole = _at(builder, args[0], _INT64), builder.fptosi(args[1], _vector(_INT64))
        builder.store(builder.add(builder.load(place, align=8), whole), place, align=8)

    return types.none(sums, _LANES), emit
