"""A damaged LIBSVM file or saved matrix gets a clear error."""

import io
import zipfile

import numpy as np
import pytest

from gpuboost import DMatrix
from gpuboost.errors import XGBoostError
from tests.data import mutations


def test_mutated_files_are_usable_or_refused(tmp_path):
    outcomes = mutations.run(range(150), tmp_path)

    assert len(outcomes) == 4 and min(outcomes.values()) > 10


def test_an_array_cannot_claim_more_than_its_file_holds(tmp_path):
    claim = {"descr": "<f8", "fortran_order": False, "shape": (2**40, 8)}
    np.lib.format.write_array_header_1_0(header := io.BytesIO(), claim)
    with zipfile.ZipFile(tmp_path / "matrix", "w") as archive:
        archive.writestr("values.npy", header.getvalue())

    with pytest.raises(XGBoostError, match="damaged"):
        DMatrix(tmp_path / "matrix")


def test_a_field_is_never_lost_in_silence(tmp_path):
    DMatrix(np.eye(2), [0, 1], weight=[1, 2]).save_binary(tmp_path / "matrix.npz")
    with np.load(tmp_path / "matrix.npz") as archive:
        np.savez(tmp_path / "cut.npz", **{k: v for k, v in archive.items() if k != "weight"})

    with pytest.raises(XGBoostError, match="damaged"):
        DMatrix(tmp_path / "cut.npz")
