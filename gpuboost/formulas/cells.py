"""Formulas over one output of one row: gradients, metric terms and predictions."""

from collections.abc import Callable
from typing import Any, NamedTuple

from gpuboost.formulas.tracer import F64, Formula


class Cell(NamedTuple):
    """What a kernel offers a formula. It computes only the parts that the formula reads."""

    margin: F64
    label: F64  # this output's label, or the row's class
    weight: F64
    output: F64  # this output's index
    option: F64  # the objective's or metric's own number, such as a threshold
    peak: F64  # the row's largest margin
    mass: F64  # the sum over the row's outputs of exp(margin − peak)
    winner: F64  # the first output that reaches the peak


def cell_formula(function: Callable[[Cell], Any]) -> Formula:
    def of_cell(
        margin: F64,
        label: F64,
        weight: F64,
        output: F64,
        option: F64,
        peak: F64,
        mass: F64,
        winner: F64,
    ) -> Any:
        return function(Cell(margin, label, weight, output, option, peak, mass, winner))

    return Formula(of_cell)


def reads_whole_row(formula: Formula) -> bool:
    return not formula.used_inputs.isdisjoint({"peak", "mass", "winner"})
