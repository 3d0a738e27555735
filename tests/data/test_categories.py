"""Category codes follow the values, and new data is matched to them by value."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from gpuboost.data.adapters import to_matrix
from gpuboost.data.categories import MAX_CATEGORIES
from gpuboost.data.schema import Schema
from gpuboost.errors import XGBoostError

nan = np.nan
WORDS = ["", "A", "None", "a", "nan", "z", "é", "猫"]


def dictionary(cells, declared):
    indices = [None if cell is None else declared.index(cell) for cell in cells]
    return pa.DictionaryArray.from_arrays(pa.array(indices, pa.int8()), declared)


def two_dictionaries(cells, declared):
    return pa.chunked_array(
        [dictionary(cells[:2], declared), dictionary(cells[2:], declared[::-1])]
    )


DECLARING = {
    "pandas": lambda cells, declared: pd.DataFrame({"x": pd.Categorical(cells, declared)}),
    "polars": lambda cells, declared: pl.DataFrame({"x": cells}, {"x": pl.Enum(declared)}),
    "arrow": lambda cells, declared: pa.table({"x": dictionary(cells, declared)}),
    "arrow_chunks": lambda cells, declared: pa.table({"x": two_dictionaries(cells, declared)}),
}
HOLDERS = DECLARING | {
    "pandas_text": lambda cells, _: pd.DataFrame({"x": cells}),
    "pandas_python_text": lambda cells, _: pd.DataFrame({"x": cells}, dtype="string[python]"),
    "polars_text": lambda cells, _: pl.DataFrame({"x": cells}, {"x": pl.String}),
    "polars_categorical": lambda cells, _: pl.DataFrame({"x": cells}, {"x": pl.Categorical}),
    "arrow_text": lambda cells, _: pa.table({"x": pa.array(cells, pa.large_string())}),
    "arrow_views": lambda cells, _: pa.table({"x": pa.array(cells, pa.string_view())}),
    "objects": lambda cells, _: np.array(cells, object)[:, None],
    "numpy_text": lambda cells, _: np.array(cells, np.dtypes.StringDType(na_object=None))[:, None],
}


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("seed", range(3))
def test_codes_follow_the_sorted_values_that_are_present(holder, seed):
    rng = np.random.default_rng(seed)
    declared = rng.permutation(WORDS).tolist()
    cells = rng.choice(np.array([*declared[2:], None]), 40).tolist()
    present = sorted(set(cells) - {None})
    new = [*declared, None]

    values, schema = to_matrix(HOLDERS[holder](cells, declared))
    matched, _ = to_matrix(HOLDERS[holder](new, declared[::-1]), schema=schema)
    nulls, _ = to_matrix(HOLDERS[holder]([None] * 3, declared), schema=schema)

    assert schema.categories[0].tolist() == present
    for codes, words in ((values, cells), (matched, new), (nulls, [None] * 3)):
        assert_array_equal(codes[:, 0], [present.index(w) if w in present else nan for w in words])


@pytest.mark.parametrize(
    "training",
    [
        pd.DataFrame({"x": pd.Categorical([30, 100, None, 20], [100, 5, 30, 20])}),
        pd.DataFrame({"x": pd.Categorical([30.0, 100.0, None, 20.0])}),
        pa.table({"x": dictionary([30, 100, None, 20], [100, 5, 30, 20])}),
        pl.DataFrame({"x": [30, 100, None, 20]}),
    ],
)
def test_integer_categories_are_matched_by_value_in_any_form(training):
    values, schema = to_matrix(training, feature_types=["categorical"])

    assert_array_equal(values[:, 0], [1, 2, nan, 0])
    assert_array_equal(schema.categories[0], np.array([20, 30, 100]), strict=True)
    cells = [100, 20, 1, 101]
    for data in (
        np.array(cells, np.float32)[:, None],
        pd.DataFrame({"x": cells}),
        pd.DataFrame({"x": cells}, dtype="category"),
        {"x": list(map(str, cells))},
    ):
        assert_array_equal(to_matrix(data, schema=schema)[0][:, 0], [2, 0, nan, nan])


def test_ids_beyond_float64_stay_distinct():
    frame = pd.DataFrame({"x": [2**60 + 1, 2**60], "y": [0.5, 1.5]})
    values, schema = to_matrix(frame, feature_types=["c", "q"])
    assert_array_equal(values[:, 0], [1, 0])
    assert_array_equal(to_matrix(frame, schema=schema)[0], values)


@pytest.mark.parametrize("cells", [[10.5, 2.0], [True, False], ["x", 3]])
def test_other_values_can_be_categories(cells):
    column = {"x": np.array(cells, object)}
    values, schema = to_matrix(pd.DataFrame(column, dtype="category"))
    assert_array_equal(values[:, 0], [1, 0])
    assert_array_equal(to_matrix(column, schema=schema)[0], values)


def test_a_number_matches_the_text_that_spells_it():
    schema = to_matrix({"x": ["007", "08", "7", "other"]})[1]
    assert_array_equal(to_matrix({"x": [7, 8, 9]}, schema=schema)[0][:, 0], [2, 1, nan])
    assert_array_equal(to_matrix({"x": ["007", "8"]}, schema=schema)[0][:, 0], [0, nan])


def test_codes_in_place_of_text_are_refused():
    schema = to_matrix({"x": ["a", "b"]})[1]
    for data in (np.zeros((1, 1)), pd.DataFrame({"x": [0]}, dtype="category")):
        with pytest.raises(XGBoostError, match="holds numbers, but its categories"):
            to_matrix(data, schema=schema)
    assert np.isnan(to_matrix(np.full((1, 1), nan), schema=schema)[0]).all()


def test_the_missing_marker_is_not_a_category():
    values, schema = to_matrix(pd.DataFrame({"x": [-1, 4]}, dtype="category"), missing=-1)
    assert schema.categories[0].tolist() == [4]
    assert_array_equal(values[:, 0], [nan, 0])


def test_an_array_holds_bare_codes():
    array = np.array([[5, 0.5], [nan, 1.5], [2, 2.5]])
    values, schema = to_matrix(array, feature_types=["c", "numerical"])
    assert values is array
    assert (schema.types, schema.categories) == (("c", "q"), {})
    assert schema.codes[0].tolist() == [2, 5]

    new = np.array([[2, 1], [3, 1], [-1, 1], [2.5, 1], [1e9, 1]])
    assert_array_equal(to_matrix(new, schema=schema)[0][:, 0], [2, nan, nan, nan, nan])
    assert new[1, 0] == 3


@pytest.mark.parametrize("code", [-1, 0.5, MAX_CATEGORIES, np.inf])
def test_a_bad_code_is_named(code):
    array = np.array([[0.0], [code]])
    with pytest.raises(XGBoostError, match=f"Column 0 .* holds {code:g} at row 1"):
        to_matrix(array, feature_types=["c"])
    assert to_matrix(array, feature_types=["c"], missing=code)[1].codes[0].tolist() == [0]


@pytest.mark.parametrize("holder", DECLARING)
def test_a_model_that_lists_no_categories_takes_codes_as_they_are(holder):
    schema = Schema(1, types=("c",))
    frame = DECLARING[holder](["a", None, "z"], ["z", "m", "a"])
    assert_array_equal(to_matrix(frame, schema=schema)[0][:, 0], [2, nan, 0])
    assert_array_equal(to_matrix([[-1], [70000]], schema=schema)[0][:, 0], [-1, 70000])
    with pytest.raises(XGBoostError, match="does not list its categories"):
        to_matrix({"x": ["a"]}, schema=schema)


def test_categories_need_not_be_sorted_in_a_loaded_schema():
    categories = {0: np.array(["z", "a"], object), 1: np.array([30, 10], np.int8)}
    schema = Schema(2, types=("c", "c"), categories=categories)
    assert_array_equal(to_matrix([["a", 30], ["z", 10]], schema=schema)[0], [[1, 0], [0, 1]])


def test_the_number_of_categories_is_limited_in_training_only():
    ids = [f"id{number}" for number in range(MAX_CATEGORIES + 1)]
    with pytest.raises(XGBoostError, match=r"'x' has 65,536 distinct values.*at most 65,535"):
        to_matrix({"x": ids})
    schema = to_matrix({"x": ids[1:]})[1]
    assert np.isnan(to_matrix({"x": ids}, schema=schema)[0]).sum() == 1
