"""A matrix of batches, in memory or in a file, trains the model that the whole table does."""

import errno
import gc
import io
import resource
import tracemalloc

import numpy as np
import pandas as pd
import psutil
import pytest
from scipy import sparse

import gpuboost as xgb
from gpuboost.data import bins, dataset
from tests.scale.tables import PARAMS, Batches, fit, table

KINDS = [xgb.DMatrix, xgb.QuantileDMatrix, xgb.ExtMemQuantileDMatrix]


def matrix(kind, X, fields, ref=None, **options):
    binning = {} if kind is xgb.DMatrix else {"max_bin": PARAMS["max_bin"], "ref": ref}
    return kind(Batches(X, fields, **options), **binning)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("device", "n_rows"), [("cpu", 100_000), ("cuda", 600)])
def test_batches_give_the_whole_tables_model(kind, device, n_rows, monkeypatch):
    """The larger table has a sample for its cuts, narrow gradients and several pages."""
    monkeypatch.setattr(bins, "_PAGE_BYTES", 1)
    train, test, params = table(n_rows), table(300, seed=1), PARAMS | {"device": device}
    wholes = [xgb.DMatrix(X, **fields) for X, fields in (train, test)]
    dtrain = matrix(kind, *train)
    stopping = {"rounds": 30, "early_stopping_rounds": 1}
    found = fit(params, dtrain, matrix(kind, *test, ref=dtrain), **stopping)
    assert found == fit(params, *wholes, **stopping)
    assert len(found[1]["test"]["rmse"]) < 30


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("density", [0.05, 0.6])
def test_sparse_batches(kind, density):
    X = sparse.random(900, 30, density, "csr", random_state=0)
    fields = {"label": X @ np.arange(30.0)}
    assert fit(PARAMS, matrix(kind, X, fields)) == fit(PARAMS, xgb.DMatrix(X, **fields))


def test_queries_codes_and_a_marker_span_batches():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=400), np.arange(400) // 50, rng.choice([-1, 3, 4], 400)]
    fields = {"label": rng.integers(0, 3, 400), "qid": rng.choice(list("abcdef"), 400)}
    options, params = {"feature_types": [*"qcq"], "missing": -1}, {"objective": "rank:ndcg"}
    batched = xgb.QuantileDMatrix(Batches(X, fields), **options)
    assert fit(params, batched) == fit(params, xgb.DMatrix(X, **fields, **options))


def test_mapped_bins_are_read_in_pieces_to_predict_resume_and_drop_trees(monkeypatch):
    monkeypatch.setattr(dataset, "_CELLS_IN_A_PIECE", 700)
    (X, fields), params = table(500), PARAMS | {"rate_drop": 0.5}
    mapped, whole = matrix(xgb.ExtMemQuantileDMatrix, X, fields), xgb.DMatrix(X, **fields)
    half = xgb.train(params, mapped, 2)
    assert fit(params, mapped, rounds=2, xgb_model=half) == fit(params, whole)
    for options in ({}, {"pred_leaf": True}):
        np.testing.assert_array_equal(half.predict(mapped, **options), half.predict(X, **options))
    assert mapped.num_nonmissing() == X.notna().sum(axis=None)


class Generated(xgb.DataIter):
    def reset(self):
        self.made = 0

    def next(self, input_data):
        if self.made == 60:
            return False
        X = np.random.default_rng(self.made).random((10_000, 32), np.float32)
        input_data(data=X, label=X[:, 0])
        self.made += 1
        return True


def test_neither_values_nor_bins_are_ever_whole_in_memory(monkeypatch):
    monkeypatch.setattr("gpuboost.backends.WORK_WORTH_A_GPU", np.inf)
    xgb.QuantileDMatrix(np.eye(2))  # loads the kernels
    tracemalloc.start()
    try:
        data = xgb.ExtMemQuantileDMatrix(Generated(), nthread=2)  # each thread has scratch
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    cells = data.num_row() * data.num_col()
    assert held < cells / 4
    assert peak < 2 * cells  # the values take 4 bytes a cell, and the bins 2


def caches_in(folder):
    gc.collect()
    return [m.path for m in psutil.Process().memory_maps() if m.path.startswith(str(folder))]


def test_the_cache_has_no_name_to_leave_behind_and_goes_with_the_matrix(tmp_path):
    data = matrix(xgb.QuantileDMatrix, *table(100), cache_prefix=tmp_path / "cache")
    assert len(caches_in(tmp_path)) == 1
    assert not list(tmp_path.iterdir())
    del data
    assert not caches_in(tmp_path)


def test_no_room_for_the_cache_is_named(tmp_path):
    source, limits = (
        Batches(*table(2000), cache_prefix=tmp_path),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    xgb.QuantileDMatrix(source)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(xgb.XGBoostError, match=rf"bytes in {tmp_path}: File too large. Make"):
            xgb.ExtMemQuantileDMatrix(source)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    with pytest.raises(xgb.XGBoostError, match="No such file or directory"):
        xgb.ExtMemQuantileDMatrix(Batches(*table(50), cache_prefix=tmp_path / "absent" / "cache"))


def test_a_disk_that_fills_up_midway(tmp_path, monkeypatch):
    class Full(io.FileIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    file = io.BufferedRandom(Full(tmp_path / "cache", "w+"))
    monkeypatch.setattr("tempfile.TemporaryFile", lambda **_: file)
    with pytest.raises(xgb.XGBoostError, match=r"No space left on device\. Make room"):
        xgb.ExtMemQuantileDMatrix(Batches(*table(50)))
    assert file.closed


class Listed(xgb.DataIter):
    """Each reading gives the next list of batches, or else the last list again."""

    def __init__(self, *passes, result=True):
        self.passes, self.result, self.left = list(passes), result, None

    def reset(self):
        self.left = None

    def next(self, input_data):
        if self.left is None:
            self.left = list(self.passes.pop(0) if self.passes[1:] else self.passes[0])
        if not self.left:
            return False
        input_data(**self.left.pop(0))
        return self.result


ONE, TWO = ({"data": np.eye(2), "label": [first, 5]} for first in (1, 2))
BAD_ITERATORS = {
    "gave no rows": Listed([]),
    "returned None": Listed([ONE], result=None),
    "Batch 0 has changed its labels": Listed([ONE, TWO], [TWO, ONE]),
    "Batch 1 has changed its size": Listed([ONE, TWO], [ONE]),
    "Batch 2 has changed its size": Listed([ONE, TWO], [ONE, TWO, ONE]),
    "same columns, not 2 and 3": Listed([ONE, {"data": np.eye(3), "label": [1, 2, 3]}]),
    "label with every batch or with none": Listed([ONE, {"data": np.eye(2)}]),
    "In batch 1: label has length 3": Listed([ONE, ONE | {"label": [1, 2, 3]}]),
    "no argument 'labels'": Listed([ONE | {"labels": [1, 2]}]),
    "'a' holds numbers in one batch": Listed(
        [{"data": pd.DataFrame({"a": [x]})} for x in ("x", 1)]
    ),
}


@pytest.mark.parametrize("message", BAD_ITERATORS)
def test_a_bad_iterator_is_refused(message):
    with pytest.raises(xgb.XGBoostError, match=message):
        xgb.QuantileDMatrix(BAD_ITERATORS[message])
