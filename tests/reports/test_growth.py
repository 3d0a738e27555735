"""At ten times the size, memory and steps grow tenfold at most. Steps stand in for time."""

import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gpuboost as xgb

# The size that grows, its smaller value, and what else the job has.
JOBS = {
    "rows": ("rows", 2000, {}),
    "columns": ("columns", 20, {}),
    "sparse columns": ("columns", 200, {"is_sparse": True}),
    "classes": ("classes", 3, {}),
    "vector leaves": ("classes", 3, {"multi_strategy": "multi_output_tree"}),
    "categories": ("categories", 60, {"rows": 600}),
}


def job(rows=120, columns=2, classes=0, categories=0, is_sparse=False, **params):
    rng = np.random.default_rng(0)
    X, y = rng.random((rows, columns), np.float32), rng.random(rows)
    if is_sparse:
        X = sparse.csr_matrix(X * (3 / columns > X))
    if categories:
        X = pd.DataFrame(X).assign(kind=[f"v{row % categories}" for row in range(rows)])
    if classes:
        y = np.arange(rows) % classes
        params |= {"objective": "multi:softprob", "num_class": classes}
    params |= {"max_depth": 2, "max_bin": 8, "min_child_weight": 0, "nthread": 1}

    def run():
        data = xgb.DMatrix(X, y)
        booster = xgb.train(params, data, 1, [(data, "train")], verbose_eval=False)
        xgb.Booster(params, model_file=booster.save_raw("json")).predict(X)
        booster.get_dump()

    return run


def host_costs(run):
    """The peak of bytes, and the number of Python's calls."""
    run()
    calls = []
    sys.setprofile(lambda *_: calls.append(None))
    try:
        run()
    finally:
        sys.setprofile(None)
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1], len(calls)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", JOBS)
def test_on_the_host(name):
    axis, size, rest = JOBS[name]
    small, large = (host_costs(job(**{axis: n}, **rest, device="cpu")) for n in (size, 10 * size))
    assert (np.divide(large, small) <= 10).all(), (small, large)


@pytest.mark.parametrize("name", JOBS)
def test_on_the_card(name, emulator):
    axis, size, rest = JOBS[name]

    def costs(n):
        with emulator.counting() as counted:
            job(**{axis: n}, **rest, device="cuda")()
        events = sum(sum(kernel.values()) for kernel in counted.kernels.values())
        copied = counted.bytes_to_device + counted.bytes_to_host
        return counted.peak_bytes, copied, counted.synchronisations, events

    job(device="cuda")()  # the first use of a card also checks it
    small, large = costs(size), costs(10 * size)
    assert (np.divide(large, small) <= 11).all(), (small, large)
