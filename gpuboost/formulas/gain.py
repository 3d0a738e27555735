"""Leaf weights, and the scores by which splits are compared.

A score is twice the fall in the regularised loss. A split's gain is its score less its parent's.
"""

import numpy as np

from gpuboost.formulas.elementary import clamp, larger, log, ordered_bits
from gpuboost.formulas.tracer import F32, F64, I64, Bool, Formula

CATEGORY_BITS = 16
FEW_CATEGORIES = 32  # columns with no more than these split by XGBoost's rule


def _shrunk(grad: F64, alpha: F64) -> F64:
    return larger(np.abs(grad) - alpha, 0.0)


@Formula
def leaf_weight(grad: F64, hess: F64, reg_lambda: F64, alpha: F64, lower: F64, upper: F64) -> F64:
    size = np.where(hess > 0.0, _shrunk(grad, alpha) / (hess + reg_lambda), 0.0)
    return clamp(np.where(grad > 0.0, -size, size), lower, upper) + 0.0


def _score_at(weight: F64, grad: F64, hess: F64, reg_lambda: F64, alpha: F64) -> F64:
    linear = grad * weight + alpha * np.abs(weight)
    return -(2.0 * linear + (hess + reg_lambda) * weight * weight)


@Formula
def node_score(grad: F64, hess: F64, reg_lambda: F64, alpha: F64, lower: F64, upper: F64) -> F64:
    weight = leaf_weight(grad, hess, reg_lambda, alpha, lower, upper)
    return _score_at(weight, grad, hess, reg_lambda, alpha)


@Formula
def free_split_score(
    left_grad: F64,
    left_hess: F64,
    right_grad: F64,
    right_hess: F64,
    reg_lambda: F64,
    alpha: F64,
    least_hess: F64,
) -> F64:
    """The score with unbounded weights, in one division; −inf if a child is too light."""
    left, right = _shrunk(left_grad, alpha), _shrunk(right_grad, alpha)
    left_mass, right_mass = left_hess + reg_lambda, right_hess + reg_lambda
    score = (left * left * right_mass + right * right * left_mass) / (left_mass * right_mass)
    return np.where((left_hess >= least_hess) & (right_hess >= least_hess), score, -np.inf)


@Formula
def bounded_split_score(
    left_grad: F64,
    left_hess: F64,
    right_grad: F64,
    right_hess: F64,
    reg_lambda: F64,
    alpha: F64,
    least_hess: F64,
    lower: F64,
    upper: F64,
    monotone: F64,
) -> F64:
    """The score with clipped weights; −inf too if they run against `monotone`."""
    left = leaf_weight(left_grad, left_hess, reg_lambda, alpha, lower, upper)
    right = leaf_weight(right_grad, right_hess, reg_lambda, alpha, lower, upper)
    left_score = _score_at(left, left_grad, left_hess, reg_lambda, alpha)
    right_score = _score_at(right, right_grad, right_hess, reg_lambda, alpha)
    heavy = (left_hess >= least_hess) & (right_hess >= least_hess)
    return np.where(heavy & (monotone * (right - left) >= 0.0), left_score + right_score, -np.inf)


def score_of(rank: I64) -> F64:
    """The inverse of `ordered_bits`."""
    size = np.where(rank < 0, -rank, rank).view(np.float64)
    return np.where(rank < 0, -size, size)


@Formula
def split_gain(rank: I64, parent_score: F64, least_gain: F64, gamma: F64) -> F64:
    """From a score's ordered bits, the gain; 0 if below `gamma` or within rounding error."""
    gain = score_of(rank) - parent_score
    worthwhile = (gain > least_gain + np.abs(parent_score) * 2.0**-40) & (gain >= gamma)
    return np.where(worthwhile, gain, 0.0)


@Formula
def child_bounds(
    left_weight: F64, right_weight: F64, lower: F64, upper: F64, monotone: F64, is_right: Bool
) -> tuple[F64, F64]:
    """Under a monotone split, the children's mean weight separates all their descendants."""
    middle = (left_weight + right_weight) * 0.5
    side = np.where(is_right, monotone, -monotone)
    return np.where(side > 0.0, middle, lower), np.where(side < 0.0, middle, upper)


@Formula
def category_rank(
    category: I64, grad: F64, hess: F64, reg_lambda: F64, alpha: F64, least_hess: F64
) -> I64:
    """Orders categories by weight, then by code, which the low bits hold."""
    weight = leaf_weight(grad, hess, reg_lambda, alpha, -np.inf, np.inf)
    bits = ordered_bits(np.where(hess >= least_hess, weight, 0.0))
    return ((bits >> CATEGORY_BITS) << CATEGORY_BITS) | category


@Formula
def category_guard(
    n_codes: I64, max_cat_to_onehot: I64, cat_regularization: F64, root_hess: F64, all_rows: I64
) -> tuple[F64, F64, F64]:
    """What keeps a column of many categories from fitting noise; zeros for any other column.

    The strength of `discounted_rank`; the least hessian of a category that may join a set,
    which five average rows pass; and what to add to lambda when ordering, ten rows' worth.
    """
    applies = (n_codes > FEW_CATEGORIES) & (n_codes >= max_cat_to_onehot)
    strength = np.where(applies, cat_regularization, 0.0)
    row = strength * root_hess / all_rows.astype(np.float64)
    return strength, 4.5 * row, 10.0 * row


@Formula
def discounted_rank(rank: I64, parent_score: F64, size: I64, n_seen: I64, strength: F64) -> I64:
    """The ordered score of a set of `size` among `n_seen` categories, with its gain cut down.

    The best of many sets gains much by chance, in step with the logarithm of their number.
    The first 4 of that are free: a numeric feature has as many thresholds to choose from.
    """
    chosen = larger(size, 1).astype(np.float64)
    log_sets = chosen * (1.0 + log(larger(n_seen, 1).astype(np.float64) / chosen))
    divisor = 1.0 + strength * 0.2 * (log_sets - 4.0)
    score = parent_score + (score_of(rank) - parent_score) / divisor
    return np.where((size > 0) & (divisor > 1.0), ordered_bits(score), rank)


@Formula
def saved(x: F64) -> F32:
    """As a model stores it: saturated, and zero below 2⁻¹⁰⁰ so that no sum is subnormal."""
    largest = float(np.finfo(np.float32).max)
    return np.where(np.abs(x) < 2.0**-100, 0.0, clamp(x, -largest, largest)).astype(np.float32)
