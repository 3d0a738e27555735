"""Checking labels against what an objective or metric can read."""

import numpy as np

from gpuboost.data.dataset import Dataset
from gpuboost.errors import XGBoostError

# Ranges of labels, with both ends included.
ANY, SHARES, AMOUNTS = (-np.inf, np.inf), (0.0, 1.0), (0.0, np.inf)
POSITIVE, ABOVE_MINUS_ONE = (2.0**-1022, np.inf), (-1 + 2.0**-53, np.inf)


def _refuse(label: np.ndarray, is_bad: np.ndarray, need: str) -> XGBoostError:
    row, column = np.argwhere(is_bad)[0]
    return XGBoostError(f"The label at row {row} is {label[row, column]:g}, but {need}.")


def require_labels(data: Dataset, role: str) -> np.ndarray:
    if data.label is None or not len(data.label):
        raise XGBoostError(f"{role} has no labels. Pass label= to the DMatrix.")
    return data.label


def require_one_column(data: Dataset, user: str) -> np.ndarray:
    label = require_labels(data, f"The data for {user}")
    if label.shape[1] != 1:
        raise XGBoostError(f"{user} needs one column of labels, not {label.shape[1]}.")
    return label[:, 0]


def check_range(label: np.ndarray, low: float, high: float, user: str) -> None:
    """A `low` just above a whole number stands for an open end."""
    low = np.float64(low)  # a Python float would be rounded to the labels' type
    if (low > -np.inf and label.min() < low) or (high < np.inf and label.max() > high):
        span = f"from {low:g} to {high:g}" if high < np.inf else f"of {low:g} or more"
        span = span if low.is_integer() else f"above {np.floor(low):g}"
        raise _refuse(label, (label < low) | (label > high), f"{user} needs labels {span}")


def check_binary(label: np.ndarray, user: str) -> None:
    if (is_bad := (label != 0) & (label != 1)).any():
        raise _refuse(label, is_bad, f"{user} needs labels that are 0 or 1")


def check_bounds(data: Dataset, user: str) -> np.ndarray:
    """The (2, rows) bounds of each row's time."""
    lower, upper = data.label_lower_bound, data.label_upper_bound
    if lower is None or upper is None:
        raise XGBoostError(f"{user} needs the DMatrix's label_lower_bound and label_upper_bound.")
    if (is_bad := (lower < 0) | (upper <= 0) | (lower == np.inf)).any():
        row = is_bad.argmax()
        raise XGBoostError(
            f"Row {row} has the bounds {lower[row]:g} and {upper[row]:g}, but {user} needs times "
            "above 0. A censored time has the lower bound 0 or the upper bound inf."
        )
    return np.array([lower, upper], np.float64)


def check_classes(label: np.ndarray, n_classes: int, user: str) -> None:
    if label.shape[1] != 1:
        raise XGBoostError(f"{user} needs one column of classes, not {label.shape[1]}.")
    is_bad = (label < 0) | (label >= n_classes) | (label != np.floor(label))
    if is_bad.any():
        need = f"{user} with num_class={n_classes} needs whole labels from 0 to {n_classes - 1}"
        raise _refuse(label, is_bad, need)
