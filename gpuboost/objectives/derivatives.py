"""The gradient and hessian of each loss that reads one row at a time.

Where the true hessian vanishes far from the label, Newton's step explodes, so these give a
larger one instead. Where it depends on the labels' unit, both derivatives are multiplied
by one number, so that a typical row weighs about 1 against `lambda` and `min_child_weight`.
"""

import numpy as np

from gpuboost.formulas import links
from gpuboost.formulas.cells import Cell
from gpuboost.formulas.elementary import exp, expm1, larger, log, log1p, sigmoid, smaller, tanh
from gpuboost.formulas.tracer import F64
from gpuboost.objectives.intercept import root_of
from gpuboost.objectives.objective import LEAST_HESSIAN, Setup

_LEAST_SIZE = 1e-100  # of a typical residual, which is a divisor
_QUANTILE_SMOOTHING = 0.04  # the share of a typical residual over which the kink is rounded
_QUANTILE_REACH = 0.25  # and over which its curvature is spread
_LEAST_LOG_RATIO = 1 / 64  # a prediction + 1 counts as at least this share of its label + 1


def _residual(cell: Cell) -> F64:
    return cell.margin - cell.label


def root_residual(cell: Cell) -> F64:
    """The square of this term's mean is a typical residual, which outliers hardly move."""
    return np.sqrt(np.abs(_residual(cell)))


def _typical_residual(cell: Cell) -> F64:
    return larger(cell.mean * cell.mean, _LEAST_SIZE)


def squared_error(cell: Cell) -> tuple[F64, F64]:
    return _residual(cell), 1.0


def logistic(cell: Cell) -> tuple[F64, F64]:
    p = links.LOGIT.predict(cell)
    return p - cell.label, larger(p * (1.0 - p), LEAST_HESSIAN)


def softmax(cell: Cell) -> tuple[F64, F64]:
    p = links.SOFTMAX.predict(cell)
    grad = np.where(cell.label == cell.output, p - 1.0, p)
    return grad, larger(2.0 * p * (1.0 - p), LEAST_HESSIAN)


def hinge(cell: Cell) -> tuple[F64, F64]:
    sign = 2.0 * cell.label - 1.0
    is_inside = sign * cell.margin < 1.0
    return np.where(is_inside, -sign, 0.0), np.where(is_inside, 1.0, 0.0)


def _log_label(cell: Cell) -> F64:
    return log1p(cell.label)


def geometric_mean(setup: Setup) -> np.ndarray:
    """Of the labels plus 1, less 1."""
    return np.asarray(expm1(setup.mean(_log_label)))


def squared_log_error(cell: Cell) -> tuple[F64, F64]:
    shifted_label = 1.0 + cell.label
    excess = larger(_residual(cell) / shifted_label, _LEAST_LOG_RATIO - 1.0)
    error, shifted = log1p(excess), (1.0 + excess) * shifted_label
    ratio = (1.0 + cell.unit) / shifted
    return error * shifted * ratio * ratio, (1.0 + larger(error, 0.0)) * ratio * ratio


def _reweighted(cell: Cell, width: F64, typical: F64) -> tuple[F64, F64]:
    """The parabola that touches √(width² + residual²) from above, times `typical`."""
    residual = _residual(cell)
    hess = typical / np.sqrt(width * width + residual * residual)
    return hess * residual, hess


def pseudo_huber(cell: Cell) -> tuple[F64, F64]:
    size = _typical_residual(cell)
    return _reweighted(cell, cell.setting, np.sqrt(cell.setting * cell.setting + size * size))


def pseudo_huber_slope(cell: Cell) -> F64:
    return _reweighted(cell, cell.setting, 1.0)[0]


def absolute_error(cell: Cell) -> tuple[F64, F64]:
    size = _typical_residual(cell)
    return _reweighted(cell, size, size)


def absolute_slope(cell: Cell) -> F64:
    return np.where(_residual(cell) >= 0.0, 1.0, -1.0)


def quantile_error(cell: Cell) -> tuple[F64, F64]:
    """A parabola above the loss would take several times the rounds, so this one is flatter.

    Its curvature follows the geometric mean of the two slopes, but no row asks for a step of
    more than twice its distance.
    """
    size, residual, level = _typical_residual(cell), _residual(cell), cell.setting
    slope = 0.5 * (tanh(residual / (_QUANTILE_SMOOTHING * size)) + 1.0) - level
    steepness = larger(np.sqrt(level * (1.0 - level)), 0.5 * np.abs(slope))
    return size * slope, steepness * _reweighted(cell, _QUANTILE_REACH * size, size)[1]


def level_weight(residual: F64, level: F64) -> F64:
    return np.where(residual >= 0.0, 1.0 - level, level)


def quantile_slope(cell: Cell) -> F64:
    return np.where(_residual(cell) >= 0.0, 1.0 - cell.setting, -cell.setting)


def _expectile_slope(cell: Cell) -> F64:
    return level_weight(_residual(cell), cell.setting) * _residual(cell)


def best_expectiles(setup: Setup) -> np.ndarray:
    return np.asarray(links.CHAIN.to_margin(root_of(_expectile_slope)(setup)))


def gap_slopes(setup: Setup) -> np.ndarray:
    """How fast each output's prediction follows its margin, at the best constants."""
    return np.array([1.0, *sigmoid(best_expectiles(setup)[1:])])


def expectile_error(cell: Cell) -> tuple[F64, F64]:
    """Each output mends its own level, by a step that counts on the earlier ones' steps too."""
    residual, is_gap = cell.chained - cell.label, cell.output > 0.0
    weight = level_weight(residual, cell.setting)
    slope = np.where(is_gap, larger(sigmoid(cell.margin), cell.unit), 1.0)
    grad = weight * residual / slope
    # A small gap is exponential in its margin, which must then move by less than 1.
    return grad, weight * (1.0 + 0.5 * cell.output) + (1.0 - slope) * np.abs(grad)


def _balanced(predicted: F64, observed: F64) -> tuple[F64, F64]:
    """Exact at the minimum, and never a step beyond ±2."""
    return predicted - observed, 0.5 * (predicted + observed)


def poisson(cell: Cell) -> tuple[F64, F64]:
    return _balanced(exp(cell.margin) * cell.unit, cell.label * cell.unit)


def gamma(cell: Cell) -> tuple[F64, F64]:
    return _balanced(1.0, cell.label * exp(-cell.margin))


def tweedie(cell: Cell) -> tuple[F64, F64]:
    ratio = exp((1.0 - cell.setting) * cell.margin) * cell.unit
    return _balanced(exp(cell.margin) * ratio, cell.label * ratio)


def _label(cell: Cell) -> F64:
    return cell.label


def _is_positive(cell: Cell) -> F64:
    return np.where(cell.label > 0.0, 1.0, 0.0)


def count_boost(setup: Setup) -> np.ndarray:
    """1 for whole counts. Smaller amounts are counted in units of their mean positive value."""
    label = setup.data.label
    if label is not None and not setup.data.peers.any(((label > 0) & (label < 1)).any()):
        return np.ones(1)
    amount, events = setup.total(_label), setup.total(_is_positive)
    typical = np.divide(amount, events, out=np.ones_like(amount), where=amount > 0)
    power = setup.params.tweedie_variance_power if setup.objective.setting else 1.0
    return np.asarray(exp((power - 2.0) * log(smaller(typical, 1.0))))
