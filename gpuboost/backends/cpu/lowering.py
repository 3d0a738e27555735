"""Teach numba to call formulas, and to read raw pointers and bundles.

Kernels index pointers, not arrays: there are no reference counts or negative indices to
handle, so they compile sooner and their loops vectorise.
"""

import operator
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.typing import templates
from numba.extending import (
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    type_callable,
    typeof_impl,
)

from gpuboost.backends.bundles import Bundle
from gpuboost.formulas.tracer import COMPARISONS, Formula, Traced

_INT64 = ir.IntType(64)


class Pointer(types.Type):
    """Indexing widens integers to int64, and gives a record by reference."""

    def __init__(self, dtype: Any) -> None:
        self.element = numba.from_dtype(np.dtype(dtype))
        self.loaded = types.int64 if isinstance(self.element, types.Integer) else self.element
        super().__init__(f"Pointer({self.element})")


class BundlePointer(types.Type):
    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        super().__init__(f"Bundle({bundle.name}, {bundle.dtype.itemsize})")


register_model(Pointer)(models.OpaqueModel)
register_model(BundlePointer)(models.OpaqueModel)


def element_address(context: Any, builder: Any, kind: Pointer, pointer: Any, index: Any) -> Any:
    typed = builder.bitcast(pointer, context.get_data_type(kind.element).as_pointer())
    return builder.gep(typed, [index], inbounds=True)


@type_callable(operator.getitem)
def _type_load(context: Any) -> Any:
    return lambda p, i: p.loaded(p, types.int64) if isinstance(p, Pointer) else None


@lower_builtin(operator.getitem, Pointer, types.Integer)
def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind = signature.args[0]
    value = context.unpack_value(
        builder, kind.element, element_address(context, builder, kind, *args)
    )
    return context.cast(builder, value, kind.element, kind.loaded)


@type_callable(operator.setitem)
def _type_store(context: Any) -> Any:
    return lambda p, i, v: types.none(p, types.int64, v) if isinstance(p, Pointer) else None


@lower_builtin(operator.setitem, Pointer, types.Integer, types.Any)
def _store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind = signature.args[0]
    value = context.cast(builder, args[2], signature.args[2], kind.element)
    address = element_address(context, builder, kind, *args[:2])
    context.pack_value(builder, kind.element, value, address)
    return context.get_dummy_value()


@type_callable(operator.add)
def _type_advance(context: Any) -> Any:
    return lambda p, i: p(p, types.int64) if isinstance(p, Pointer) else None


@lower_builtin(operator.add, Pointer, types.Integer)
def _advance(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address = element_address(context, builder, signature.args[0], *args)
    return builder.bitcast(address, args[0].type)


def _field_type(bundle: Bundle, field: str) -> Any:
    if field in bundle.arrays:
        return Pointer(bundle.arrays[field])
    return numba.from_dtype(bundle.numbers[field])


@templates.infer_getattr
class _BundleFields(templates.AttributeTemplate):
    key = BundlePointer

    def generic_resolve(self, kind: BundlePointer, field: str) -> Any:  # type: ignore[override]
        return _field_type(kind.bundle, field)


@lower_getattr_generic(BundlePointer)
def _load_field(context: Any, builder: Any, kind: Any, pointer: Any, field: str) -> Any:
    value_type = context.get_value_type(_field_type(kind.bundle, field))
    address = builder.gep(pointer, [_INT64(kind.bundle.dtype.fields[field][1])], inbounds=True)
    value = builder.load(builder.bitcast(address, value_type.as_pointer()))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


# For floats, signed integers, and unsigned integers or booleans.
_INSTRUCTIONS = {
    "add": ("fadd", "add", "add"),
    "subtract": ("fsub", "sub", "sub"),
    "multiply": ("fmul", "mul", "mul"),
    "divide": ("fdiv", "", ""),
    "negative": ("fneg", "neg", "neg"),
    "invert": ("", "not_", "not_"),
    "bitwise_and": ("", "and_", "and_"),
    "bitwise_or": ("", "or_", "or_"),
    "bitwise_xor": ("", "xor", "xor"),
    "left_shift": ("", "shl", "shl"),
    "right_shift": ("", "ashr", "lshr"),
}
_INTRINSICS = {"absolute": "llvm.fabs", "sqrt": "llvm.sqrt", "floor": "llvm.floor"}


def _instruction(context: Any, builder: Any, node: Traced, operands: list[Any]) -> Any:
    result = numba.from_dtype(node.dtype)
    if node.op == "constant":
        return context.get_constant(result, node.literal.item())
    source = node.operands[0].dtype
    family = {"f": 0, "i": 1}.get(source.kind, 2)
    if node.op == "where":
        return builder.select(*operands)
    if node.op == "cast":
        return context.cast(builder, operands[0], numba.from_dtype(source), result)
    if node.op == "view":
        return builder.bitcast(operands[0], context.get_value_type(result))
    if node.op in COMPARISONS:
        floats = builder.fcmp_unordered if node.op == "not_equal" else builder.fcmp_ordered
        compare = (floats, builder.icmp_signed, builder.icmp_unsigned)[family]
        return compare(COMPARISONS[node.op], *operands)
    if node.op in _INTRINSICS:
        function = builder.module.declare_intrinsic(_INTRINSICS[node.op], [operands[0].type])
        return builder.call(function, operands)
    return getattr(builder, _INSTRUCTIONS[node.op][family])(*operands)


@cache
def _function_type(formula: Formula) -> Any:
    results = [numba.from_dtype(output.dtype) for output in formula.outputs]
    result = results[0] if len(results) == 1 else types.BaseTuple.from_types(results)
    signature = result(*map(numba.from_dtype, formula.inputs.values()))

    @lower_builtin(formula, *signature.args)
    def inline(context: Any, builder: Any, _: Any, args: Any) -> Any:
        inputs = dict(zip(formula.inputs, args, strict=True))

        def emit(node: Traced, operands: list[Any]) -> Any:
            if node.op == "input":
                return inputs[node.literal]
            return _instruction(context, builder, node, operands)

        values = formula.translate(emit)
        return values[0] if len(values) == 1 else context.make_tuple(builder, result, values)

    return types.Function(templates.make_concrete_template(formula.name, formula, [signature]))


@typeof_impl.register(Formula)
def _typeof_formula(formula: Formula, _: Any) -> Any:
    return _function_type(formula)
