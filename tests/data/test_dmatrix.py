"""DMatrix and QuantileDMatrix: their fields, their views for models, and XGBoost's surface."""

import inspect
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost
from numpy.testing import assert_array_equal

from gpuboost.data.adapters import to_matrix
from gpuboost.data.dmatrix import DMatrix
from gpuboost.data.quantile_dmatrix import QuantileDMatrix
from gpuboost.data.schema import Schema
from gpuboost.errors import XGBoostError

nan = np.nan
X = np.array([[1, 0], [2, nan], [0, 6], [7, 8]], np.float32)
FRAME = pd.DataFrame({"n": X[:, 0], "word": pd.Categorical(["b", "a", None, "b"], ["z", "b", "a"])})


@pytest.mark.parametrize("ours", [DMatrix, QuantileDMatrix])
def test_every_public_name_and_argument_of_xgboost_exists(ours):
    theirs = getattr(xgboost, ours.__name__)
    for name in ["__init__", *(name for name in dir(theirs) if not name.startswith("_"))]:
        member = getattr(ours, name)
        if callable(member):
            expected = list(inspect.signature(getattr(theirs, name)).parameters)
            assert list(inspect.signature(member).parameters) == expected


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"label": [1, 2, 3, 4], "weight": [1, 0, 2, 0.5], "base_margin": [0.5, 1, 2, 3]},
        {"label": np.arange(8).reshape(4, 2), "base_margin": np.arange(12).reshape(4, 3)},
        {"group": [1, 3], "weight": [2, 5], "feature_weights": [1, 2]},
        {"qid": [3, 3, 8, 9], "label_lower_bound": [0, 1, 2, 3], "feature_names": ["a", "b"]},
        {"label_upper_bound": [1, 2, np.inf, 3], "missing": 0, "feature_types": ["q", "int"]},
    ],
)
def test_getters_agree_with_xgboost(fields):
    def read(matrix):
        floats = ("label_lower_bound", "label_upper_bound", "feature_weights")
        return [
            matrix.get_label(),
            matrix.get_weight(),
            matrix.get_base_margin(),
            matrix.get_group(),
            matrix.get_uint_info("group_ptr"),
            *map(matrix.get_float_info, floats),
            matrix.get_data().toarray(),
            matrix.get_data().indptr,
            (matrix.num_row(), matrix.num_col(), matrix.num_nonmissing()),
            matrix.feature_names,
            matrix.feature_types,
        ]

    pairs = zip(read(DMatrix(X, **fields)), read(xgboost.DMatrix(X, **fields)), strict=True)
    for ours, theirs in pairs:
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize(
    "label",
    [
        (1, 0, 2, 1),
        np.array([1, 0, 2, 1], object),
        np.array([[1], [0], [2], [1]], np.uint8),
        np.ma.array([1, 0, 2, 1]),
        pd.Series([1, 0, 2, 1], index=[9, 3, 2, 1], dtype="Int64"),
        pd.Series([1, 0, 2, 1], dtype=pd.CategoricalDtype([2, 1, 0])),
        pd.Categorical([1, 0, 2, 1]),
        pd.Index([1, 0, 2, 1]),
        pd.DataFrame({"y": [1.0, 0, 2, 1]}),
        pl.Series([1, 0, 2, 1]),
        pa.array([1, 0, 2, 1]),
        pa.chunked_array([[1], [0, 2, 1]]),
    ],
)
def test_fields_come_from_any_container(label):
    dataset = DMatrix(X, label, weight=label, base_margin=label).dataset()
    assert_array_equal(dataset.label, [[1], [0], [2], [1]])
    assert_array_equal(dataset.base_margin, dataset.label)
    assert_array_equal(dataset.weight, np.array([1.0, 0, 2, 1]), strict=True)


def test_labels_are_neither_widened_nor_rounded():
    assert DMatrix(X, X[:, 0]).dataset().label.dtype == np.float32
    assert DMatrix(X, np.arange(4) + 10**9).get_label().tolist() == list(range(10**9, 10**9 + 4))
    assert DMatrix(X, np.full(4, 3e38, np.float32)).get_label()[0] == np.float32(3e38)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"label": [0, 1, nan, 1]}, "label holds nan at row 2"),
        ({"label": pl.Series([0, None, 1, 1])}, "label holds nan at row 1"),
        ({"label": [[0, 0], [0, 0], [0, 0], [0, -np.inf]]}, "label holds -inf at row 3"),
        ({"label": ["no", "yes", "no", "no"]}, "label holds 'no' at row 0.*XGBClassifier"),
        ({"label": [0, 1]}, "label has length 2, but the data has 4 rows"),
        ({"label": np.zeros(8)}, "label has length 8"),
        ({"label": np.zeros((4, 1, 1))}, "Cannot read label"),
        ({"weight": [1, 1, 1, -2]}, "weight holds -2 at row 3"),
        ({"weight": [1, np.inf, 1, 1]}, "weight holds inf at row 1"),
        ({"weight": [nan, 1, 1, 1]}, "weight holds nan at row 0"),
        ({"weight": np.ones((4, 2))}, "weight must be 1-D"),
        ({"weight": [1, 1, 1], "group": [2, 2]}, "length 3, but the data has 2 query groups"),
        ({"base_margin": [0, 0, nan, 0]}, "base_margin holds nan at row 2"),
        ({"base_margin": np.zeros(6)}, "base_margin has length 6"),
        ({"feature_weights": [1, -1]}, "feature_weights holds -1 at column 1"),
        ({"feature_weights": [1]}, "has 2 columns"),
        ({"group": [2, 1]}, "add up to 3, but there are 4 rows"),
        ({"group": [4.5, -0.5]}, "whole number"),
        ({"group": [4], "qid": [0] * 4}, "only one"),
        ({"qid": [1, 1, None, 2]}, "qid holds nan at row 2"),
        ({"label_lower_bound": [0, 3, 0, 0], "label_upper_bound": [2] * 4}, "holds 3 at row 1"),
        ({"feature_names": ["a", "a"]}, "Duplicate"),
    ],
)
def test_a_bad_field_is_named_and_changes_nothing(fields, message):
    with pytest.raises(XGBoostError, match=message):
        DMatrix(X, **fields)
    matrix = DMatrix(X, [1, 2, 3, 4])
    before = matrix.dataset()
    with pytest.raises(XGBoostError, match=message):
        matrix.set_info(**{"label": [0] * 4, "feature_types": ["q", "c"], **fields})
    assert matrix.dataset() is before


@pytest.mark.parametrize("wrap", [np.asarray, lambda a: pd.DataFrame(a, copy=False)])
def test_the_matrix_is_a_copy_unless_it_is_borrowed(wrap):
    values, label = X.copy(), np.ones(4)
    copied = DMatrix(wrap(values), wrap(label), weight=wrap(label))
    borrowed = DMatrix._borrowing(wrap(values), wrap(label))

    values[:], label[:], copied.get_label()[:] = -1, -1, -1

    assert_array_equal(copied.dataset().features.values, X)
    assert_array_equal([copied.get_label(), copied.get_weight()], np.ones((2, 4)))
    assert np.shares_memory(borrowed.dataset().features.values, values)
    assert np.shares_memory(borrowed.dataset().label, label)


def test_setters_make_a_new_dataset_over_the_same_features():
    matrix = DMatrix(X, weight=[1, 2, 3, 4])
    before = matrix.dataset()
    assert matrix.dataset() is before
    assert matrix.dataset(DMatrix(X).dataset().features.schema) is before

    matrix.set_float_info("label", [4, 3, 2, 1])
    matrix.set_weight([])
    matrix.set_base_margin(np.arange(8))

    after = matrix.dataset()
    assert after.features is before.features
    assert (before.label, after.weight) == (None, None)
    assert_array_equal(after.base_margin, np.arange(8).reshape(4, 2))


def test_a_dataset_is_aligned_to_a_models_schema():
    schema = to_matrix({"word": ["b", "c"], "n": [0.5, 1]})[1]
    matrix = DMatrix(FRAME, feature_weights=[1, 2])

    dataset = matrix.dataset(schema)

    assert_array_equal(dataset.features.values, [[0, 1], [nan, 2], [nan, 0], [0, 7]])
    assert_array_equal(dataset.feature_weights, [2, 1])
    assert matrix.dataset() is not dataset
    assert matrix.dataset(schema) is dataset
    with pytest.raises(XGBoostError, match="has 2 features"):
        matrix.dataset(Schema(3))


def test_the_declared_codes_survive_for_a_model_that_lists_no_categories():
    dataset = DMatrix(FRAME).slice([0, 1, 2]).dataset(Schema(2, types=("q", "c")))
    assert_array_equal(dataset.features.values[:, 1], [1, 2, nan])


def test_a_models_missing_value_applies_unless_the_matrix_has_its_own():
    plain, own = DMatrix(FRAME), DMatrix(FRAME, missing=7)
    assert_array_equal(plain.dataset(None, 1).features.values.T, [[nan, 2, 0, 7], [1, 0, nan, 1]])
    assert_array_equal(plain.dataset().features.values[:, 0], [1, 2, 0, 7])
    assert_array_equal(own.dataset(None, 1).features.values[:, 0], [1, 2, 0, nan])


def test_names_and_types_can_be_set_later():
    matrix = DMatrix(X)
    before = matrix.dataset()
    matrix.feature_names = ["a", "b"]
    matrix.feature_types = ["categorical", "numerical"]

    schema = matrix.dataset().features.schema
    assert (schema.names, schema.types) == (("a", "b"), ("c", "q"))
    assert schema.codes[0].tolist() == [0, 1, 2, 7]
    assert before.features.schema.names is None
    matrix.feature_types = None
    assert not matrix.dataset().features.schema.codes
    with pytest.raises(XGBoostError, match="'word' holds 'b' at row 0"):
        DMatrix(FRAME).feature_types = ["q", "q"]


def test_categories_can_be_refused_listed_and_reused():
    with pytest.raises(XGBoostError, match="'word' is categorical"):
        DMatrix(FRAME, enable_categorical=False)
    categories = DMatrix(FRAME).get_categories(export_to_arrow=True)
    assert categories.to_arrow() == [("n", None), ("word", pa.array(["a", "b"]))]
    assert DMatrix(FRAME[:1], feature_types=categories).get_data().toarray().tolist() == [[1, 1]]


@pytest.mark.parametrize("rows", [[3, 0, 0], np.array([True, False, False, True]), []])
def test_a_slice_takes_every_field(rows):
    y = np.arange(4.0)
    part = DMatrix(FRAME, y, weight=y + 1, base_margin=np.c_[y, -y], missing=2).slice(rows)
    assert_array_equal(part.dataset().features.values, to_matrix(FRAME, missing=2)[0][rows])
    assert_array_equal([part.get_label(), part.get_weight()], [y[rows], y[rows] + 1])
    assert_array_equal(part.get_base_margin(), np.c_[y, -y][rows])
    assert (part.missing, part.feature_names) == (2, ["n", "word"])


@pytest.mark.parametrize("rows", [[4], [-1], [0.5], [[0]], [True]])
def test_bad_rows_are_refused(rows):
    with pytest.raises(XGBoostError, match="rindex"):
        DMatrix(X).slice(rows)


@pytest.mark.parametrize("qid", [[2**60 + 1, 2**60, 2**60 + 1, 2**61], pd.Series([*"babc"])])
def test_query_ids_need_no_order(qid):
    matrix = DMatrix(X, qid=qid, weight=[10, 20, 30])
    assert matrix.get_group().tolist() == [1, 2, 1]
    assert matrix.dataset().weight.tolist() == [20, 10, 20, 30]
    with pytest.raises(XGBoostError, match="allow_groups"):
        matrix.slice([0])
    part = matrix.slice([3, 0, 2], allow_groups=True)
    assert (part.get_group().tolist(), part.get_weight().tolist()) == ([2, 1], [20, 30])


def test_a_saved_or_pickled_matrix_comes_back(tmp_path):
    matrix = DMatrix(FRAME, [0.1, 2, 3, 4], group=[3, 1], weight=[2, 3], missing=7)
    matrix.save_binary(tmp_path / "train.buffer")
    for twin in (DMatrix(tmp_path / "train.buffer"), pickle.loads(pickle.dumps(matrix))):
        assert_array_equal(twin.dataset().features.values, matrix.dataset().features.values)
        assert twin.get_categories().to_arrow() == matrix.get_categories().to_arrow()
        assert (twin.get_label().tolist(), twin.get_weight().tolist()) == ([0.1, 2, 3, 4], [2, 3])
        assert (twin.get_group().tolist(), twin.missing) == ([3, 1], 7)
        assert twin.dataset(Schema(2, types=("q", "c"))).features.values[1, 1] == 2


def test_other_files_are_refused(tmp_path):
    path = tmp_path / "train.buffer"
    with pytest.raises(XGBoostError, match="No such file"):
        DMatrix(path)
    DMatrix(X).save_binary(path)
    np.save(tmp_path / "array.npy", X)
    for raw in (b"", b"a,b\n", path.read_bytes()[:-30], (tmp_path / "array.npy").read_bytes()):
        path.write_bytes(raw)
        with pytest.raises(XGBoostError, match="save_binary"):
            DMatrix(str(path))


def test_quantile_cuts_bound_bins_of_equal_weight():
    values = np.random.default_rng(0).normal(size=(4000, 2))
    values[:, 1] = np.arange(4000) % 3
    matrix = QuantileDMatrix(values, max_bin=8, feature_types=["q", "c"])

    indptr, edges = matrix.get_quantile_cut()

    assert indptr.tolist() == [0, 9, 12]
    assert edges[9:].tolist() == [0, 1, 2]
    np.testing.assert_allclose(np.histogram(values[:, 0], edges[:9])[0], 500, atol=5)
    assert matrix.dataset().features.values is None
    assert matrix.num_nonmissing() == 8000


def test_a_quantile_matrix_shares_the_cuts_and_categories_of_its_ref():
    train = QuantileDMatrix(FRAME, max_bin=16)
    valid = QuantileDMatrix(pd.DataFrame({"word": ["b", "new"], "n": [2.5, 9]}), [0, 1], ref=train)

    assert_array_equal(valid.get_quantile_cut()[1], train.get_quantile_cut()[1])
    assert valid.dataset(train.dataset().features.schema) is valid.dataset()
    np.testing.assert_allclose(valid.dataset().features.dense(), [[2, 1], [7, nan]], rtol=1e-6)
    assert valid.slice([1]).get_label().tolist() == [1]
    with pytest.raises(XGBoostError, match="binned already"):
        valid.feature_types = ["c", "c"]
    with pytest.raises(XGBoostError, match="ref="):
        QuantileDMatrix(FRAME[:1]).dataset(train.dataset().features.schema)
    with pytest.raises(XGBoostError, match="max_bin"):
        QuantileDMatrix(X, max_bin=1)
