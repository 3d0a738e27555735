"""Small seeded tables."""

import numpy as np


def table(n_rows=600, n_outputs=1, seed=0):
    """Five columns, one with missing values, and targets that share their structure."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n_rows, 5), np.float32)
    mixture = np.random.default_rng(1).normal(size=(3, n_outputs))
    y = np.sin(2 * x[:, :3]) @ mixture + rng.normal(0, 0.3, (n_rows, n_outputs))
    x[rng.random(n_rows) < 0.1, 1] = np.nan
    return x, np.squeeze(y).astype(np.float32)
