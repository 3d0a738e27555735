"""Checking labels against what an objective or metric can read."""

import numpy as np

from gpuboost.errors import XGBoostError


def _refuse(label: np.ndarray, is_bad: np.ndarray, need: str) -> XGBoostError:
    row, column = np.argwhere(is_bad)[0]
    return XGBoostError(f"The label at row {row} is {label[row, column]:g}, but {need}.")


def check_range(label: np.ndarray, low: float, high: float, user: str) -> None:
    if (low > -np.inf and label.min() < low) or (high < np.inf and label.max() > high):
        need = f"{user} needs labels from {low:g} to {high:g}"
        raise _refuse(label, (label < low) | (label > high), need)


def check_classes(label: np.ndarray, n_classes: int, user: str) -> None:
    if label.shape[1] != 1:
        raise XGBoostError(f"{user} needs one column of classes, not {label.shape[1]}.")
    is_bad = (label < 0) | (label >= n_classes) | (label != np.floor(label))
    if is_bad.any():
        need = f"{user} with num_class={n_classes} needs whole labels from 0 to {n_classes - 1}"
        raise _refuse(label, is_bad, need)
