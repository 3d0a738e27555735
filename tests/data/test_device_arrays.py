"""Device arrays stay on the device, and read as their host copies do."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gpuboost.data.adapters import to_matrix
from gpuboost.data.dmatrix import DMatrix
from gpuboost.errors import XGBoostError

HOST = np.array([[5, -9, 1], [2, 3, 0], [-9, 2**24 + 1, 1], [5, 7, 7]])


class Foreign:
    """Another library's device array, which offers nothing but DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@pytest.mark.parametrize("wrap", [lambda array: array, Foreign])
def test_device_floats_are_not_copied(cupy, wrap):
    array = cupy.asarray(HOST, np.float32)[::2, 1:]
    values, schema = to_matrix(wrap(array))
    assert isinstance(values, cupy.ndarray)
    assert values.data.ptr == to_matrix(wrap(array), schema=schema)[0].data.ptr == array.data.ptr
    assert DMatrix(wrap(array)).dataset().features.values.data.ptr != array.data.ptr


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int8, np.bool_])
@pytest.mark.parametrize("order", ["C", "F"])
def test_the_device_reads_as_the_host_does(cupy, dtype, order):
    host = HOST.astype(dtype, order)
    device = cupy.asarray(host)
    by_value = to_matrix({"a": [5, 1], "b": [0.5, 1], "c": [7, 0]}, feature_types=[*"cqc"])[1]

    for options in ({"feature_types": [*"cqq"], "missing": -9}, {"schema": by_value}):
        values, schema = to_matrix(device, **options)
        expected, expected_schema = to_matrix(host, **options)
        assert_array_equal(values.get(), expected, strict=True)
        assert_array_equal(schema.category_counts(), expected_schema.category_counts())
    assert_array_equal(device.get(), host)


def test_the_rows_never_cross_to_the_host(cupy, emulator):
    device = cupy.asarray(np.tile(HOST, (25_000, 1)), np.float32)
    with emulator.counting() as counters:
        matrix = DMatrix(device, feature_types=[*"cqq"], missing=-9)
        dataset = matrix.dataset(to_matrix(HOST[:2], feature_types=[*"cqc"])[1])
        present = matrix.num_nonmissing()
    assert counters.bytes_to_host < len(device)
    assert isinstance(dataset.features.values, cupy.ndarray)
    assert present == 250_000


def test_fields_and_row_numbers_may_be_on_the_device(cupy):
    y = cupy.asarray([0, 1, 2, 3], np.float32)
    matrix = DMatrix(cupy.asarray(HOST), y, weight=Foreign(y), base_margin=y[:, None], qid=y // 2)
    part = matrix.slice(cupy.asarray([3, 1]), allow_groups=True)

    assert_array_equal(part.dataset().features.values.get(), HOST[[3, 1]])
    assert_array_equal(part.get_label(), np.array([3, 1], np.float32), strict=True)
    assert_array_equal([part.get_weight(), part.get_base_margin()], [[3, 1], [3, 1]])
    assert matrix.get_group().tolist() == [2, 2]


def test_errors_on_the_device_name_the_row(cupy):
    with pytest.raises(XGBoostError, match="holds -9 at row 2"):
        to_matrix(cupy.asarray(HOST), feature_types=[*"cqq"])
    with pytest.raises(XGBoostError, match="weight holds -9 at row 2"):
        DMatrix(HOST, weight=cupy.asarray(HOST[:, 0]))
