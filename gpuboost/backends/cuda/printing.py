"""Formulas, records and constants, printed as CUDA C++."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpuboost.backends.bundles import Bundle
from gpuboost.formulas.tracer import ARITHMETIC, COMPARISONS, Formula, Traced

_SCALARS = {
    "bool": "bool",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "int32": "int",
    "uint32": "unsigned",
    "int64": "long long",
    "float32": "float",
    "float64": "double",
}
_CALLS = {"negative": "-", "absolute": "fabs", "sqrt": "sqrt", "floor": "floor"}
_VIEWS = {
    ("float64", "int64"): "__double_as_longlong",
    ("int64", "float64"): "__longlong_as_double",
    ("float32", "int32"): "__float_as_int",
}


def _literal(value: Any) -> str:
    if value.dtype.kind != "f":
        return f"{int(value)}LL"
    if np.isfinite(value):
        return float(value).hex()
    return f"__longlong_as_double({np.float64(value).view(np.int64)}LL)"


def _expression(node: Traced, operands: list[str]) -> str:
    if node.op == "constant":
        return _literal(node.literal)
    if node.op == "where":
        return "{} ? {} : {}".format(*operands)
    if node.op == "cast":
        return operands[0]
    if node.op == "view":
        return f"{_VIEWS[node.operands[0].dtype.name, node.dtype.name]}({operands[0]})"
    if node.op == "invert":
        return ("!" if node.dtype == bool else "~") + operands[0]
    if node.op in _CALLS:
        return f"{_CALLS[node.op]}({operands[0]})"
    if node.dtype == np.int64 and node.op in ("add", "subtract", "left_shift"):
        operands = [
            f"(unsigned long long){operand}" for operand in operands
        ]  # wraps, as NumPy does
    return f"{operands[0]} {(ARITHMETIC | COMPARISONS)[node.op]} {operands[1]}"


def function(formula: Formula, name: str) -> str:
    """A device function; several results come back as a struct."""
    lines: list[str] = []

    def emit(node: Traced, operands: list[str]) -> str:
        if node.op == "input":
            return f"in_{node.literal}"
        value = f"v{len(lines)}"
        lines.append(f"const {_SCALARS[node.dtype.name]} {value} = {_expression(node, operands)};")
        return value

    results = formula.translate(emit)
    types = [_SCALARS[output.dtype.name] for output in formula.outputs]
    struct, returned = "", types[0]
    if len(types) > 1:
        returned = f"{name}_results"
        fields = " ".join(f"{kind} result{i};" for i, kind in enumerate(types))
        struct = f"struct {returned} {{ {fields} }};\n"
    inputs = ", ".join(f"{_SCALARS[t.name]} in_{arg}" for arg, t in formula.inputs.items())
    body = " ".join([*lines, f"return {returned if struct else ''}{{{', '.join(results)}}};"])
    if name == "cell_formula":  # so that a kernel prepares only what this one reads
        struct += "".join(
            f"constexpr bool READS_{arg.upper()} = {int(arg in formula.used_inputs)};"
            for arg in formula.inputs
        )
    return f"{struct}__device__ __forceinline__ {returned} {name}({inputs}) {{ {body} }}"


def _struct(name: str, fields: list[str], size: int, alignment: str = "") -> str:
    check = f'static_assert(sizeof({name}) == {size}, "{name} differs from its NumPy type");'
    return f"struct {alignment}{name} {{ {' '.join(fields)} }}; {check}"


def record(name: str, dtype: np.dtype) -> str:
    fields = [f"{_SCALARS[dtype[field].name]} {field};" for field in dtype.names or ()]
    return _struct(name, fields, dtype.itemsize, "" if dtype.itemsize % 16 else "alignas(16) ")


def bundle(bundle: Bundle, records: Mapping[str, np.dtype]) -> str:
    names = {dtype: name for name, dtype in records.items()}
    fields = [f"{names.get(t) or _SCALARS[t.name]}* {field};" for field, t in bundle.arrays.items()]
    fields += [f"{_SCALARS[t.name]} {field};" for field, t in bundle.numbers.items()]
    return _struct(bundle.name, fields, bundle.dtype.itemsize)


def constant(name: str, value: int) -> str:
    return f"constexpr {'int' if abs(value) < 2**31 else 'long long'} {name} = {value}LL;"
