"""A float32 for each row of a tile, as one value whose arithmetic is vector instructions.

A mask is an int64 with a bit for each row.
"""

import operator
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import lower_builtin, models, register_model, type_callable

from gpuboost.backends.cpu.intrinsics import intrinsic
from gpuboost.backends.cpu.simd import load_vector, repeated, store_vector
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
        return load_vector(builder, args[0], ir.FloatType(), TILE_ROWS)

    return _LANES(floats), emit


@intrinsic
def store(typing: Any, floats: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        store_vector(builder, *args)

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
        values = load_vector(builder, args[0], ir.DoubleType(), TILE_ROWS)
        reached = builder.fcmp_ordered(">=", values, repeated(builder, args[1], TILE_ROWS))
        return builder.bitcast(reached, _INT64)

    return types.int64(doubles, types.float64), emit


@intrinsic
def add_truncated(typing: Any, sums: Any, lanes: Any) -> Any:
    """Add each lane's whole part to its int64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = load_vector(builder, args[0], _INT64, TILE_ROWS)
        store_vector(builder, args[0], builder.add(sums, builder.fptosi(args[1], sums.type)))

    return types.none(sums, _LANES), emit
