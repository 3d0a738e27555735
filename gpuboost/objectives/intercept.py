"""The constant that a model starts from."""

from collections.abc import Callable, Generator
from math import fsum, isfinite

import numpy as np

from gpuboost.errors import XGBoostError
from gpuboost.formulas import links
from gpuboost.formulas.cells import Cell
from gpuboost.formulas.elementary import log
from gpuboost.formulas.tracer import F64
from gpuboost.objectives.objective import Setup, Term

_LEAST_SHARE = 1e-6  # keeps the margin of an absent class finite
# Float32 holds labels to within a thousandth of their spread up to this many spreads from zero.
_FLOAT32_REACH = 2.0**14
_TOLERANCE = 2.0**-26
_MOST_WIDENINGS = 64


def given_intercept(objective: str, base_score: tuple[float, ...], n_outputs: int) -> np.ndarray:
    if len(base_score) not in (1, n_outputs):
        raise XGBoostError(f"base_score has {len(base_score)} values for {n_outputs} output(s).")
    margins = links.to_margin(objective, np.broadcast_to(base_score, n_outputs))
    if not np.isfinite(margins).all():
        raise XGBoostError(f"base_score={base_score} is not a prediction that {objective} makes.")
    return margins.copy()


def _distance(cell: Cell) -> F64:
    return cell.label - cell.margin


def _squared_distance(cell: Cell) -> F64:
    return _distance(cell) * _distance(cell)


def _is_class(cell: Cell) -> F64:
    return np.where(cell.label == cell.output, 1.0, 0.0)


def _finite(mean: np.ndarray) -> np.ndarray:
    if not np.isfinite(mean).all():
        raise XGBoostError("The labels or weights are too large to add up. Rescale them.")
    return mean


def mean_label(setup: Setup) -> np.ndarray:
    mean = _finite(setup.mean(_distance))
    return np.asarray(mean + setup.mean(_distance, mean))  # each term was rounded to 24 bits


def label_spread(setup: Setup, mean: np.ndarray) -> np.ndarray:
    return np.asarray(np.sqrt(setup.mean(_squared_distance, mean)))


def float32_blurs_labels(setup: Setup) -> bool:
    mean = mean_label(setup)
    spread = label_spread(setup, mean)
    return bool(((spread > 0) & (np.abs(mean) > spread * _FLOAT32_REACH)).any())


def log_odds(setup: Setup) -> np.ndarray:
    share = np.clip(_finite(setup.mean(_distance)), _LEAST_SHARE, 1 - _LEAST_SHARE)
    return np.asarray(links.LOGIT.to_margin(share))


def log_mean(setup: Setup) -> np.ndarray:
    mean = _finite(setup.mean(_distance))
    return np.asarray(log(np.where(mean > 0, mean, _LEAST_SHARE)))


def log_shares(setup: Setup) -> np.ndarray:
    margins = log(_finite(setup.mean(_is_class)) + _LEAST_SHARE)
    return np.asarray(margins - fsum(margins) / len(margins))


def likelier_sign(setup: Setup) -> np.ndarray:
    return np.where(setup.mean(_distance) > 0.5, 1.0, -1.0)


def zero(setup: Setup) -> np.ndarray:
    """For a loss that a shift of all margins does not change."""
    return np.zeros(1)


def _search(x: float, step: float, tolerance: float) -> Generator[float, float, float]:
    """Yield margins and receive the slope at each, until it crosses zero from below.

    It widens downhill from `x`, then narrows by secants, or by halves where those are slow.
    """
    near, at_near = x, (yield x)
    if at_near == 0 or not isfinite(at_near):
        return x
    way = -1.0 if at_near > 0 else 1.0
    for _ in range(_MOST_WIDENINGS):
        far = near + way * step
        at_far = yield far
        if not isfinite(at_far) or at_far * way >= 0:
            break
        near, at_near, step = far, at_far, 4 * step
    else:
        raise XGBoostError("The loss falls without end as the margin moves, so it has no minimum.")
    widths, kept = [np.inf, np.inf], 0
    while at_far != 0 and (width := abs(far - near)) > tolerance:
        use_secant = isfinite(at_far) and width < widths[-2] / 2
        x = near + (far - near) * (at_near / (at_near - at_far) if use_secant else 0.5)
        if x in (near, far) and not use_secant:
            break
        widths.append(width)
        slope = yield x
        # An end that stays twice counts half, so that both ends close in.
        if not isfinite(slope) or slope * way >= 0:
            far, at_far, at_near, kept = x, slope, at_near / (2 if kept < 0 else 1), -1
        else:
            near, at_near, at_far, kept = x, slope, at_far / (2 if kept > 0 else 1), 1
    return far if isfinite(at_far) else near


def find_minimum(setup: Setup, slope: Term, start: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Each output's constant at which the total of `slope` turns from negative to positive."""
    searches = {
        output: _search(x, size or 1.0, _TOLERANCE * min(size or 1.0, 1.0))
        for output, (x, size) in enumerate(zip(start.tolist(), step.tolist(), strict=True))
    }
    margins = np.array([next(search) for search in searches.values()])
    while searches:
        slopes = setup.total(slope, margins).tolist()
        for output, search in list(searches.items()):
            try:
                margins[output] = search.send(slopes[output])
            except StopIteration as found:
                margins[output] = found.value
                del searches[output]
    return margins


def root_of(slope: Term) -> Callable[[Setup], np.ndarray]:
    """For margins in the labels' units."""

    def find(setup: Setup) -> np.ndarray:
        mean = mean_label(setup)
        return find_minimum(setup, slope, mean, label_spread(setup, mean))

    return find
