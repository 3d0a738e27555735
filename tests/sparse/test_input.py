"""Sparse containers and LIBSVM files, through the public interface."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import gpuboost as xgb
from gpuboost.errors import XGBoostError
from tests.sparse.tables import CATEGORIES, model_bytes, table

CELLS, LABEL = table()
CSR = sparse.csr_array(CELLS)


@pytest.mark.parametrize("kind", ["matrix", "array"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "bsr"])
def test_every_container(layout, kind):
    data = getattr(sparse, f"{layout}_{kind}")(CELLS)
    assert model_bytes({}, xgb.DMatrix(data, LABEL)) == model_bytes({}, xgb.DMatrix(CELLS, LABEL))


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.int64, bool])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_twin_and_unsorted_entries_add_up_and_are_left_as_they_were(layout, dtype):
    rng = np.random.default_rng(0)
    parts = rng.uniform(0, 100, 600).astype(dtype), rng.integers(0, 10, 600), np.arange(11) * 60
    data = sparse.csr_array(parts, (10, 10))
    data = {"csr": data, "csc": data.T, "coo": data.tocoo()}[layout]
    before = data.data.copy()
    assert_array_equal(xgb.DMatrix(data).get_data().toarray(), data.toarray())
    assert_array_equal(data.data, before)


def test_unsorted_entries():
    backwards = CSR[:, ::-1].sorted_indices()
    data = sparse.csr_array((backwards.data, 23 - backwards.indices, backwards.indptr), CSR.shape)
    assert model_bytes({}, xgb.DMatrix(data, LABEL)) == model_bytes({}, xgb.DMatrix(CELLS, LABEL))
    assert not data.has_sorted_indices


def test_bad_matrices_are_named():
    broken = CSR.copy()
    broken.indices[5] = 99
    for data, cause in (broken, "malformed"), (CSR * 1j, "Complex"), (CSR[0], "Reshape"):
        with pytest.raises(XGBoostError, match=cause):
            xgb.DMatrix(data)
    with pytest.raises(XGBoostError, match="has 5 features"):
        xgb.train({}, xgb.DMatrix(CSR, LABEL), 1).predict(CSR[:, :5])


@pytest.mark.parametrize("options", [{}, {"missing": 0}, {"feature_types": CATEGORIES}])
def test_copies_slices_and_files(options, tmp_path):
    data = CSR.copy()
    matrix, dense = xgb.DMatrix(data, LABEL, **options), xgb.DMatrix(CELLS, LABEL, **options)
    data.data[:] = 1
    matrix.save_binary(tmp_path / "saved")
    for twin in matrix, xgb.DMatrix(tmp_path / "saved"), pickle.loads(pickle.dumps(matrix)):
        assert model_bytes({}, twin) == model_bytes({}, dense)
        assert twin.num_nonmissing() == twin.get_data().nnz == np.count_nonzero(abs(CELLS) > 0)
    rows = np.arange(499, 0, -2)
    assert model_bytes({}, matrix.slice(rows)) == model_bytes({}, dense.slice(rows))
    for chunk in slice(40, 90), slice(490, 600), slice(None, None, 3), rows:
        assert_array_equal(*(each.dataset().features.dense(chunk) for each in (matrix, dense)))


def test_columns_are_aligned_by_name_and_unseen_codes_are_missing():
    names, seen = [f"x{i}" for i in range(24)], CELLS[:, 0] > 0
    train = xgb.DMatrix(CSR[seen], LABEL[seen], feature_names=names, feature_types=CATEGORIES)
    booster = xgb.train({}, train, 5)
    backwards = xgb.DMatrix(CSR[:, ::-1], feature_names=names[::-1])
    assert_array_equal(booster.predict(backwards), booster.predict(CELLS))


@pytest.mark.parametrize("kind", [xgb.DMatrix, xgb.QuantileDMatrix])
def test_cross_validation(kind):
    ours, dense = (xgb.cv({}, kind(data, LABEL), 3, as_pandas=False) for data in (CSR, CELLS))
    assert ours == dense


def test_estimators():
    def fitted(data):
        model = xgb.XGBClassifier(n_estimators=4)
        model.fit(data[:400], LABEL[:400] > 1, eval_set=[(data[400:], LABEL[400:] > 1)], verbose=0)
        return model.predict_proba(data).tobytes(), model.evals_result()

    assert fitted(CSR) == fitted(CELLS)


def test_memory_follows_the_entries():
    rng = np.random.default_rng(0)
    data = sparse.random_array((40_000, 20_000), density=2e-4, format="csr", rng=rng)
    label = data @ rng.normal(size=20_000)
    xgb.train({}, xgb.DMatrix(CSR, LABEL), 1).predict(CSR)  # loads the kernels
    tracemalloc.start()
    try:
        matrix = xgb.QuantileDMatrix(data, label)
        booster = xgb.train({"max_depth": 3, "device": "cpu"}, matrix, 2)
        assert_array_equal(booster.predict(data), booster.predict(matrix))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < data.shape[0] * data.shape[1] / 10


def test_a_model_from_xgboost_takes_absent_cells_as_missing(tmp_path):
    xgboost = pytest.importorskip("xgboost")
    data = CSR.copy()
    data.data[::5] = 0  # listed zeros are present
    theirs = xgboost.train({"nthread": 1}, xgboost.DMatrix(data, LABEL), 5)
    expected, ours = (
        theirs.predict(xgboost.DMatrix(data)),
        xgb.Booster(model_file=theirs.save_raw()),
    )
    assert abs(ours.predict(data.toarray()) - expected).max() > 0.1
    ours.save_model(tmp_path / "model.json")
    for booster in ours, xgb.Booster(model_file=tmp_path / "model.json"), ours.copy(), ours[:5]:
        for given in data, xgb.DMatrix(data):
            assert_allclose(booster.predict(given), expected, atol=1e-5)
    with pytest.raises(XGBoostError, match="binned them as zeros"):
        ours.predict(xgb.QuantileDMatrix(data))

    holes = np.full(data.shape, np.nan, np.float32)
    holes[data.tocoo().coords] = data.data
    continued = [model_bytes({}, xgb.DMatrix(x, LABEL), xgb_model=ours) for x in (data, holes)]
    assert continued[0] == continued[1]


def test_libsvm_files(tmp_path):
    cells, qid = np.nan_to_num(CELLS), np.arange(500) // 100
    dump_svmlight_file(cells, LABEL, str(tmp_path / "train"), query_id=qid)
    matrix = xgb.DMatrix(f"{tmp_path}/train?format=libsvm")
    assert_array_equal(matrix.get_data().toarray().astype(cells.dtype), cells)
    assert_allclose(matrix.get_label(), LABEL)
    assert matrix.get_group().tolist() == [100] * 5

    (tmp_path / "narrow").write_text("1 1:0.5 4:-2 # a comment\n0\n")
    narrow, rows = f"{tmp_path}/narrow?format=libsvm", np.zeros((2, 24))
    rows[0, [1, 4]] = 0.5, -2
    booster = xgb.train({}, matrix, 3, [(xgb.DMatrix(narrow), "narrow")], verbose_eval=False)
    assert_array_equal(booster.predict(xgb.DMatrix(narrow)), booster.predict(rows))
    assert xgb.DMatrix(narrow, label=[5, 6]).get_label().tolist() == [5, 6]


@pytest.mark.parametrize(
    ("text", "suffix", "cause"),
    [
        ("1 2:x\n", "?format=libsvm", "as LIBSVM"),
        ("1 qid:1 2:1\n0 2:1\n", "?format=libsvm", "have a qid"),
        ("1 2:1\n", "-absent?format=libsvm", "No such file"),
        ("1 2:1\n", "", r"path\?format=libsvm"),
        ("1,2\n", "?format=csv", "data frame"),
    ],
)
def test_bad_files_are_named(text, suffix, cause, tmp_path):
    (tmp_path / "file").write_text(text)
    with pytest.raises(XGBoostError, match=cause):
        xgb.DMatrix(f"{tmp_path}/file{suffix}")
