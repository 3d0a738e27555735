"""A user's loss, recorded as a graph of NumPy operations and differentiated on that graph."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpuboost.errors import XGBoostError
from gpuboost.formulas.operations import COMPOSITES, PRIMITIVES
from gpuboost.formulas.tracer import F64, Formula, Traced, traced

_SUPPORTED = ", ".join(sorted({*PRIMITIVES, *COMPOSITES} - {"sigmoid", "softplus"}))


def _refuse(operation: str) -> XGBoostError:
    return XGBoostError(
        f"A loss cannot use {operation}. It is written for one row, with arithmetic, "
        f"comparisons and these NumPy functions: {_SUPPORTED}."
    )


class Term(np.lib.mixins.NDArrayOperatorsMixin):
    """A primitive of `operands`, or one of the inputs "label" and "margin"."""

    def __init__(self, op: str, *operands: "Term | float") -> None:
        self.op, self.operands = op, operands

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__":
            raise _refuse(f"{ufunc.__name__}.{method}")
        if options.keys() - {"out"}:  # `out` comes from +=, whose result is rebound anyway
            raise _refuse(f"{ufunc.__name__} with {', '.join(options)}=")
        if "out" in options and options["out"][0] is not inputs[0]:
            raise _refuse(f"{ufunc.__name__} with out=")
        return apply(ufunc.__name__, *inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if options:
            raise _refuse(f"{function.__name__} with {', '.join(options)}=")
        return apply(function.__name__, *args)

    def __bool__(self) -> bool:
        raise _refuse("if, and, or, min or max on its arguments (use np.where)")

    def __float__(self) -> float:
        raise _refuse("float() or the math module (use NumPy's function)")

    def __array__(self, *args: Any, **options: Any) -> np.ndarray:
        raise _refuse("a conversion to an array")

    def __getitem__(self, key: Any) -> Any:
        raise _refuse("indexing")

    def __len__(self) -> int:
        raise _refuse("len")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise _refuse(f".{name}")


def _operand(value: Any) -> Term | float:
    if isinstance(value, Term):
        return value
    if np.ndim(value) or np.asarray(value).dtype.kind not in "biuf":
        raise _refuse(f"a value of type {type(value).__name__} that is not a single number")
    return float(value)


def _is(value: Any, number: float) -> bool:
    return isinstance(value, float) and value == number


def apply(op: str, *inputs: Any) -> Any:
    """Terms that a derivative makes zero or one are dropped, so they cannot turn into NaN."""
    if op in COMPOSITES:
        return COMPOSITES[op](apply, *inputs)
    if op not in PRIMITIVES:
        raise _refuse(op)
    operands = [_operand(value) for value in inputs]
    first, last = operands[0], operands[-1]
    if not any(isinstance(operand, Term) for operand in operands):
        with np.errstate(all="ignore"):
            return float(PRIMITIVES[op].value(*map(np.float64, operands)))
    if (op == "multiply" and _is(last, 0)) or (op in ("multiply", "divide") and _is(first, 0)):
        return 0.0
    if (op, _is(first, 0), _is(first, 1)) in (("add", True, False), ("multiply", False, True)):
        return last
    if (op in ("add", "subtract") and _is(last, 0)) or (
        op in ("multiply", "divide") and _is(last, 1)
    ):
        return first
    if op == "where" and isinstance(last, float) and _is(operands[1], last):
        return last
    return Term(op, *operands)


def _fold(roots: Sequence[Any], visit: Callable[[Any, list[Any]], Any]) -> list[Any]:
    """Call ``visit(term, its operands' results)`` once for each term, operands first."""
    done: dict[int, Any] = {}

    def result(term: Any) -> Any:
        if id(term) not in done:
            operands = term.operands if isinstance(term, Term) else ()
            done[id(term)] = visit(term, [result(operand) for operand in operands])
        return done[id(term)]

    return [result(root) for root in roots]


def differentiate(root: Term | float) -> Any:
    """The derivative by the margin."""

    def slope(term: Any, slopes: list[Any]) -> Any:
        if all(_is(each, 0) for each in slopes):
            return float(isinstance(term, Term) and term.op == "margin")
        return PRIMITIVES[term.op].slope(apply, term, *term.operands, *slopes)

    return _fold([root], slope)[0]


def _evaluate(roots: Sequence[Any], label: F64, margin: F64) -> list[F64]:
    def number(value: Any) -> F64:
        return traced(value, np.float64) if isinstance(margin, Traced) else np.asarray(value, float)

    def value(term: Any, operands: list[F64]) -> F64:
        if not isinstance(term, Term):
            return number(term)
        if not operands:
            return label if term.op == "label" else margin
        return PRIMITIVES[term.op].value(*operands)

    return _fold(roots, value)


class Loss:
    """What `loss` returns. It holds no Python code, so it pickles and travels as data."""

    def __init__(self, function: Callable[[Any, Any], Any]) -> None:
        self.__name__ = getattr(function, "__name__", "loss")
        self.__doc__ = function.__doc__
        self._value = _operand(function(Term("label"), Term("margin")))
        self._grad = differentiate(self._value)
        self._hess = differentiate(self._grad)
        if _is(self._grad, 0):
            raise XGBoostError(
                f"The loss {self.__name__} has no slope in its second argument, the margin."
            )

        def value(label: F64, margin: F64) -> F64:
            return self.value(label, margin)

        self._digest = Formula(value).digest

    def value(self, label: F64, margin: F64) -> F64:
        return _evaluate([self._value], label, margin)[0]

    def derivatives(self, label: F64, margin: F64) -> list[F64]:
        return _evaluate([self._grad, self._hess], label, margin)

    def __call__(self, y: Any, margin: Any) -> np.ndarray:
        """Each row's loss, as training computes it."""
        with np.errstate(all="ignore"):
            return np.asarray(self.value(np.asarray(y, np.float64), np.asarray(margin, np.float64)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Loss) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    def __repr__(self) -> str:
        return f"<loss {self.__name__}>"


def loss(function: Callable[[Any, Any], Any]) -> Loss:
    """Make an objective of ``function(y, margin)``, the loss of one row.

    The function is called once, now, on symbols. Its derivatives are compiled for each device.
    """
    return function if isinstance(function, Loss) else Loss(function)
