"""The score of a split whose leaves are vectors: its outputs' scores, added in their order."""

import numpy as np

from gpuboost.formulas.elementary import ordered_bits
from gpuboost.formulas.gain import bounded_split_score, free_split_score
from gpuboost.formulas.tracer import F64, I64, Formula


@Formula
def free_output_score(
    left_grad: F64, left_hess: F64, right_grad: F64, right_hess: F64, reg_lambda: F64, alpha: F64
) -> F64:
    """A child with no hessian in this output has no weight in it, and adds nothing."""

    def side(grad: F64, hess: F64) -> tuple[F64, F64]:
        return np.where(hess > 0.0, grad, 0.0), np.where(hess > 0.0, hess, 1.0)

    sides = *side(left_grad, left_hess), *side(right_grad, right_hess)
    return free_split_score(*sides, reg_lambda, alpha, 0.0)


@Formula
def bounded_output_score(
    left_grad: F64,
    left_hess: F64,
    right_grad: F64,
    right_hess: F64,
    reg_lambda: F64,
    alpha: F64,
    lower: F64,
    upper: F64,
    monotone: F64,
) -> F64:
    sides = left_grad, left_hess, right_grad, right_hess
    return bounded_split_score(*sides, reg_lambda, alpha, -np.inf, lower, upper, monotone)


@Formula
def vector_rank(score: F64, left_hess: F64, hess: F64, least_hess: F64) -> I64:
    """The ordered score, from sums over the outputs: the mean hessian must be heavy enough."""
    heavy = (left_hess >= least_hess) & (hess - left_hess >= least_hess)
    return ordered_bits(np.where(heavy, score, -np.inf))
