"""Test loss, computed the same way for every library."""

import numpy as np


def held_out_loss(y: np.ndarray, predictions: np.ndarray, classes: int) -> float:
    """RMSE when `classes` is 0; else log loss, from P(class 1) or a column per class."""
    p = np.asarray(predictions, np.float64).reshape(len(y), -1)
    if classes == 0:
        return float(np.sqrt(np.mean((p[:, 0] - y) ** 2)))
    if p.shape[1] == 1:
        p = np.hstack([1 - p, p])
    return float(-np.mean(np.log(np.maximum(p[np.arange(len(y)), y.astype(int)], 1e-15))))
