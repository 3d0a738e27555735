"""Record a NumPy function as a graph of scalar operations, for compilers to translate.

Every operation here is exact or correctly rounded, so it gives the same bits on any device.
"""

import hashlib
import inspect
from collections.abc import Callable, Mapping
from functools import cached_property, update_wrapper
from typing import Annotated, Any, get_args

import numpy as np

# A formula's arguments are arrays, scalars or traced values of these types.
F64 = Annotated[Any, np.float64]
F32 = Annotated[Any, np.float32]
I64 = Annotated[Any, np.int64]
I32 = Annotated[Any, np.int32]
U32 = Annotated[Any, np.uint32]
Bool = Annotated[Any, np.bool_]

COMPARISONS = {
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
    "not_equal": "!=",
}
ARITHMETIC = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "bitwise_and": "&",
    "bitwise_or": "|",
    "bitwise_xor": "^",
    "left_shift": "<<",
    "right_shift": ">>",
}
UNARY = ("negative", "invert", "absolute", "sqrt", "floor")


class Traced(np.lib.mixins.NDArrayOperatorsMixin):
    """The result of `op` on `operands`; an input or a constant keeps its name or number."""

    def __init__(self, op: str, dtype: Any, *operands: "Traced", literal: Any = None) -> None:
        self.op = op
        self.dtype = np.dtype(dtype)
        self.operands = operands
        self.literal = literal

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        op = ufunc.__name__
        if method != "__call__" or options or op not in (*COMPARISONS, *ARITHMETIC, *UNARY):
            raise TypeError(f"A formula cannot use numpy.{op}.")
        operands = _of_one_type(inputs)
        return Traced(op, bool if op in COMPARISONS else operands[0].dtype, *operands)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is not np.where:
            raise TypeError(f"A formula cannot use numpy.{function.__name__}.")
        choices = _of_one_type(args[1:])
        return Traced("where", choices[0].dtype, traced(args[0], bool), *choices)

    def __bool__(self) -> bool:
        raise TypeError("A formula cannot branch on its arguments; use numpy.where.")

    def astype(self, dtype: Any) -> "Traced":
        return self if self.dtype == dtype else Traced("cast", dtype, self)

    def view(self, dtype: Any) -> "Traced":
        return Traced("view", dtype, self)


def traced(value: Any, dtype: Any) -> Traced:
    if isinstance(value, Traced):
        return value.astype(dtype)
    return Traced("constant", dtype, literal=np.array(value, dtype)[()])


def _of_one_type(values: Any) -> list[Traced]:
    dtype = np.result_type(*(v.dtype if isinstance(v, Traced) else v for v in values))
    return [traced(value, dtype) for value in values]


class Formula:
    """A typed function that NumPy runs as it stands and the other back ends compile."""

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self.function = function
        self.name: str = function.__name__

    @cached_property
    def inputs(self) -> Mapping[str, np.dtype]:
        parameters = inspect.signature(self.function).parameters
        return {name: np.dtype(get_args(p.annotation)[1]) for name, p in parameters.items()}

    def __call__(self, *args: Any) -> Any:
        typed = zip(args, self.inputs.values(), strict=True)
        if any(isinstance(arg, Traced) for arg in args):
            return self.function(*(traced(arg, dtype) for arg, dtype in typed))
        # Both sides of a `where` are computed, and hashes wrap around on purpose.
        with np.errstate(all="ignore"):
            return self.function(*(np.asarray(arg, dtype) for arg, dtype in typed))

    @cached_property
    def outputs(self) -> tuple[Traced, ...]:
        result = self(*(Traced("input", t, literal=name) for name, t in self.inputs.items()))
        results = result if isinstance(result, tuple) else (result,)
        return tuple(r if isinstance(r, Traced) else traced(r, np.result_type(r)) for r in results)

    def translate(self, emit: Callable[[Traced, list[Any]], Any]) -> list[Any]:
        """Call ``emit(node, translated operands)`` once per node, operands first."""
        done: dict[int, Any] = {}

        def visit(node: Traced) -> Any:
            if id(node) not in done:
                done[id(node)] = emit(node, [visit(operand) for operand in node.operands])
            return done[id(node)]

        return [visit(output) for output in self.outputs]

    @cached_property
    def used_inputs(self) -> frozenset[str]:
        def gather(node: Traced, operands: list[frozenset[str]]) -> frozenset[str]:
            return frozenset([node.literal] if node.op == "input" else []).union(*operands)

        return frozenset().union(*self.translate(gather))

    @cached_property
    def digest(self) -> str:
        """Equal for formulas that compute the same thing in the same way."""

        def digest_of(*parts: Any) -> str:
            return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

        nodes = self.translate(lambda n, operands: digest_of(n.op, n.dtype, n.literal, operands))
        return digest_of(self.inputs, nodes)
