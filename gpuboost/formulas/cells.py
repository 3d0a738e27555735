"""Formulas over one output of one row: gradients, metric terms and predictions."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from gpuboost.formulas.elementary import softplus
from gpuboost.formulas.tracer import F64, Formula

# The columns of Rows.settings, which has a row for each output.
SETTING, UNIT, MEAN, TOTAL_WEIGHT, N_SETTINGS = range(5)
LEAST_GAP = 1e-6  # between neighbouring outputs of a chain


class Cell(NamedTuple):
    """What a kernel offers a formula. It computes only the parts that the formula reads."""

    margin: F64
    label: F64  # this output's label, or the row's class
    weight: F64
    output: F64  # this output's index
    option: F64  # scale_pos_weight, or the number after a metric's "@"
    peak: F64  # the row's largest margin
    mass: F64  # the sum over the row's outputs of exp(margin − peak)
    winner: F64  # the first output that reaches the peak
    first: F64  # Rows.pair
    second: F64
    setting: F64  # this output's parameter, such as a quantile's level
    unit: F64  # a size found from the labels before training
    mean: F64  # this round's weighted mean of another formula
    # These two are carried from output to output, so kernels must start from the first.
    ranked: F64  # what this output's margin would be, were the row's margins sorted
    chained: F64  # the first margin, plus a positive gap for each further one up to this


def cell_formula(function: Callable[[Cell], Any]) -> Formula:
    def of_cell(*fields: F64) -> Any:
        return function(Cell(*fields))

    of_cell.__signature__ = inspect.signature(Cell)  # type: ignore[attr-defined]
    return Formula(of_cell)


def reads_whole_row(formula: Formula) -> bool:
    return not formula.used_inputs.isdisjoint({"peak", "mass", "winner"})


@Formula
def chain_gap(margin: F64) -> F64:
    return LEAST_GAP + softplus(margin)
