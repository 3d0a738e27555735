"""Arrays and frames become the matrix that their values spell, without needless copies."""

import datetime as dt
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from gpuboost.data.adapters import read_table, to_matrix
from gpuboost.errors import XGBoostError

nan = np.nan

CONTAINERS = {
    "dict": lambda table: table.to_pydict(),
    "arrow": lambda table: table,
    "arrow_chunks": lambda table: pa.concat_tables([table.slice(0, 1), table.slice(1)]),
    "arrow_batch": lambda table: table.to_batches()[0],
    "polars": pl.from_arrow,
    "pandas": lambda table: table.to_pandas(),
    "pandas_objects": lambda table: pd.DataFrame(table.to_pydict(), dtype=object),
    "pandas_nullable": lambda table: table.to_pandas().convert_dtypes(),
    "pandas_arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
}
MOMENT = dt.datetime(2024, 3, 1, 12, 0, 1, 123000)
SECONDS = MOMENT.replace(tzinfo=dt.UTC).timestamp()
COLUMNS = {
    "float": (pa.array([0.1, None, -np.inf]), [0.1, nan, -np.inf]),
    "float32": (pa.array([0.5, None, 2], pa.float32()), [0.5, nan, 2]),
    "int": (pa.array([2**40 + 1, None, -3]), [2**40 + 1, nan, -3]),
    "int32": (pa.array([2**24 + 1, 0, -3], pa.int32()), [2**24 + 1, 0, -3]),
    "uint8": (pa.array([255, None, 0], pa.uint8()), [255, nan, 0]),
    "bool": (pa.array([True, False, True]), [1, 0, 1]),
    "null_bool": (pa.array([True, None, False]), [1, nan, 0]),
    "null": (pa.nulls(3), [nan, nan, nan]),
    "decimal": (pa.array([Decimal("1234.57"), None, Decimal("-0.07")]), [1234.57, nan, -0.07]),
    "ms": (pa.array([MOMENT, None, MOMENT], pa.timestamp("ms")), [SECONDS, nan, SECONDS]),
    "ns": (pa.array([MOMENT, None, MOMENT], pa.timestamp("ns")), [SECONDS, nan, SECONDS]),
    "zoned": (
        pa.array([MOMENT, None, MOMENT], pa.timestamp("us", "Asia/Tokyo")),
        [SECONDS, nan, SECONDS],
    ),
    "date": (pa.array([dt.date(1970, 1, 3), None, dt.date(1969, 12, 31)]), [172800, nan, -86400]),
    "time": (pa.array([dt.time(1, 0, 30), None, dt.time()]), [3630, nan, 0]),
    "duration": (pa.array([dt.timedelta(0, 1.5), None, dt.timedelta(-1)]), [1.5, nan, -86400]),
    "text": (pa.array(["b", None, "a"]), [1, nan, 0]),
    "bytes": (pa.array([b"b", None, b"a"]), [1, nan, 0]),
    "dictionary": (pa.array(["b", None, "a"]).dictionary_encode(), [1, nan, 0]),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("kind", COLUMNS)
def test_every_column_type_reads_alike_from_every_container(container, kind):
    cells, expected = COLUMNS[kind]
    data = CONTAINERS[container](pa.table({"x": cells, "y": [1, 2, 3]}))

    values, schema = to_matrix(data)

    assert_array_equal(values.astype(np.float64), np.c_[expected, [1, 2, 3]])
    assert values.flags.f_contiguous
    assert schema.names == ("x", "y")
    assert (schema.types[0] == "c") == (kind in ("text", "bytes", "dictionary"))
    assert_array_equal(to_matrix(data, schema=schema)[0], values)


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_table_of_no_rows_fits_a_schema(container):
    table = pa.table({kind: cells for kind, (cells, _) in COLUMNS.items()})
    data = CONTAINERS[container](table)
    empty = {name: [] for name in data} if container == "dict" else data[:0]
    assert to_matrix(empty, schema=to_matrix(data)[1])[0].shape == (0, len(COLUMNS))


def test_types_that_only_pandas_has():
    frame = pd.DataFrame(
        {
            "period": pd.PeriodIndex(["1970-02", None], freq="M"),
            "sparse": pd.arrays.SparseArray([0.0, 2.5], fill_value=0.0),
            "interval": pd.cut([1, 9], [0, 5, 10]),
            "nulls": np.array([pd.NA, 3], object),
            "half": np.array([1.5, nan], np.float16),
        }
    )
    values, schema = to_matrix(frame)
    assert_array_equal(values, [[31 * 86400, 0, 0, nan, 1.5], [nan, 2.5, 1, 3, nan]])
    assert schema.categories[2].tolist() == ["(0, 5]", "(5, 10]"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_are_not_copied(dtype):
    array = np.random.default_rng(0).random((6, 4)).astype(dtype)
    for data in (array, array.T, array[::2, ::-1], pd.DataFrame(array, copy=False)):
        values, schema = to_matrix(data, missing=-1 if isinstance(data, np.ndarray) else nan)
        assert np.shares_memory(values, array)
        assert np.shares_memory(to_matrix(data, schema=schema)[0], array)
        assert not np.shares_memory(read_table(data, copy=True).values, array)


@pytest.mark.parametrize(
    ("cells", "dtype", "expected"),
    [
        ([0, 1], np.bool_, np.float32),
        ([-(2**24), 2**24], np.int64, np.float32),
        ([0, 2**24 + 1], np.int32, np.float64),
        ([0, 2**63], np.uint64, np.float64),
        ([0.5, 2], np.float16, np.float32),
        ([0.5, 2], ">f4", np.float32),
        ([0.1, 1e300], ">f8", np.float64),
        ([0.1, 2], np.longdouble, np.float64),
    ],
)
def test_float64_is_used_only_where_float32_could_lose(cells, dtype, expected):
    column = np.array(cells, dtype)
    small = np.ones(2, np.float32)
    for data in (column[:, None], {"a": column, "b": small}, pd.DataFrame({0: column, 1: small})):
        values, _ = to_matrix(data)
        assert values.dtype == np.dtype(expected)
        assert values[:, 0].tolist() == cells


def test_unaligned_memory_is_copied():
    array = np.zeros(17, np.uint8)[1:].view(np.float32).reshape(2, 2)
    schema = to_matrix(array)[1]
    assert to_matrix(array, schema=schema)[0].flags.aligned


@pytest.mark.parametrize(
    "data",
    [
        [[1.5, "b"], [None, "a"], [3, None]],
        np.array([[1.5, "b"], [nan, "a"], [3, nan]], object),
        np.ma.array(np.array([[1.5, "b"], [7, "a"], [3, "z"]], object), mask=np.eye(3, 2, -1)),
        np.ma.array(
            np.array([(1.5, "b"), (7, "a"), (3, "z")], "f8,U1"), mask=[(0, 0), (1, 0), (0, 1)]
        ),
    ],
)
def test_rows_that_mix_numbers_and_text(data):
    values, schema = to_matrix(data)
    assert_array_equal(values, [[1.5, 1], [nan, 0], [3, nan]])
    assert schema.types == ("float", "c")


def test_masked_numbers_and_dates_are_missing():
    assert_array_equal(to_matrix(np.ma.masked_equal([[1, 9], [9, 2]], 9))[0], [[1, nan], [nan, 2]])
    dates = np.ma.array(np.array([["1970-02"], ["1971-01"]], "M8[M]"), mask=[[0], [1]])
    assert_array_equal(to_matrix(dates)[0], [[31 * 86400], [nan]])


@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(("dtype", "marker"), [(np.float32, -99.9), (np.int64, -999), (float, 0)])
def test_the_missing_marker_becomes_nan_and_the_input_is_untouched(wrap, dtype, marker):
    array = np.array([[marker, 1], [2, 3], [4, marker]], dtype)
    data = wrap(array.copy())
    values, schema = to_matrix(data, missing=marker)
    assert_array_equal(values, [[nan, 1], [2, 3], [4, nan]])
    assert_array_equal(to_matrix(data, schema=schema, missing=marker)[0], values)
    assert_array_equal(np.asarray(data), array)


@pytest.mark.parametrize("wrap", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_are_aligned_by_name(wrap):
    names = ['a[0]<"', "line\nbreak", "é"]
    schema = to_matrix(np.zeros((1, 3)), feature_names=names)[1]
    shuffled = wrap({names[2]: [3.0], names[0]: [1.0], names[1]: [2.0]})

    assert_array_equal(to_matrix(shuffled, schema=schema)[0], [[1, 2, 3]])
    with pytest.raises(XGBoostError, match=r"lacks 'é', and has 'other'"):
        to_matrix(wrap({names[0]: [1.0], names[1]: [2.0], "other": [3.0]}), schema=schema)
    with pytest.raises(XGBoostError, match=r"has 2 features.*expecting 3"):
        to_matrix(np.zeros((1, 2)), schema=schema)


def test_pandas_labels_become_text():
    assert to_matrix(pd.DataFrame(np.zeros((1, 2))))[1].names == ("0", "1")
    assert to_matrix(pd.DataFrame({("a", 1): [0], ("a", 2): [0]}))[1].names == ("a 1", "a 2")


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.zeros(3), {}, "Reshape your data"),
        (np.zeros((1, 2, 3)), {}, r"shape \(1, 2, 3\)"),
        (np.zeros((3, 0)), {}, "0 feature"),
        (pd.DataFrame(), {}, "0 feature"),
        ([[1, 2], [3]], {}, "differ in length"),
        ({"a": [1, 2], "b": [3]}, {}, "'b' has shape"),
        (np.ones((1, 1), complex), {}, "Complex"),
        (pd.DataFrame({"z": [1j]}), {}, "Complex.*'z'"),
        (pd.DataFrame({"a": [1, {}]}), {}, "'a' holds a dict at row 1"),
        (pl.DataFrame({"a": [[1]]}), {}, "'a' has the nested type"),
        (pl.LazyFrame({"a": [1]}), {}, "Collect"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {}, "Duplicate.*'a'"),
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), {}, "Duplicate.*'1'"),
        (pa.table([[1], [2]], names=["a", "a"]), {}, "Duplicate.*'a'"),
        (scipy.sparse.coo_array([1, 0]), {}, "sparse"),
        (None, {}, "NoneType is not a table"),
        ([[1, 2]], {"feature_names": ["a"]}, "1 names for 2 columns"),
        ([[1, 2]], {"feature_types": ["q", "cat"]}, "holds 'cat'"),
        ([[1, 2]], {"missing": "NA"}, "missing must be a number"),
        ({"a": ["1", "x"]}, {"feature_types": ["q"]}, "'a' holds 'x' at row 1"),
    ],
)
def test_bad_input_is_named(data, options, message):
    with pytest.raises(XGBoostError, match=message):
        to_matrix(data, **options)


def test_text_in_a_numeric_column_is_read_or_refused():
    schema = to_matrix({"a": [1.0]})[1]
    assert_array_equal(to_matrix({"a": ["2.5", None]}, schema=schema)[0], [[2.5], [nan]])
    with pytest.raises(XGBoostError, match="'a' holds 'n/a' at row 1"):
        to_matrix({"a": ["2.5", "n/a"]}, schema=schema)


def test_numbers_held_as_text_do_not_become_categories_in_silence():
    cells = [*map(str, np.arange(200) / 4), " "]
    with pytest.warns(UserWarning, match=r"'total'.*look like numbers \(all but ' '\)"):
        to_matrix(pd.DataFrame({"total": cells}))
    with warnings.catch_warnings(action="error"):
        to_matrix(pd.DataFrame({"total": cells}, dtype="category"))
        to_matrix(pl.DataFrame({"total": cells}, {"total": pl.Categorical}))
