"""SciPy's sparse matrices and LIBSVM files, read as a SparseMatrix, and its columns rewritten."""

import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl

import numpy as np

from gpuboost.backends.sparse import SparseMatrix
from gpuboost.data.columns import as_floats
from gpuboost.errors import XGBoostError

_MOST_COLUMNS = 2**31 - 1


def from_scipy(data: Any) -> SparseMatrix:
    """Shares memory with `data` where it is CSR and in order, and never changes it."""
    from scipy import sparse

    if not sparse.issparse(data):
        raise XGBoostError(
            f"Sparse input must be SciPy's, not {type(data).__module__}'s. For CuPy's, call .get()."
        )
    if data.ndim != 2 or data.shape[1] > _MOST_COLUMNS:
        raise XGBoostError(
            f"Expected a table of rows and at most {_MOST_COLUMNS:,} columns, but the sparse "
            f"array has shape {data.shape}. Reshape your data with reshape(1, -1) for one row."
        )
    if data.dtype.kind == "c":
        raise XGBoostError("Complex data not supported. The matrix must hold real numbers.")
    if data.format in ("csr", "csc"):
        # A new object, since SciPy's check may recast its arrays, and trusts what it once found.
        try:
            data = type(data)((data.data, data.indices, data.indptr), data.shape)
            data.check_format()
        except ValueError as error:
            raise XGBoostError(f"The sparse matrix is malformed: {error}.") from None
    csr = data.tocsr()
    if not csr.has_sorted_indices:
        csr = csr.sorted_indices()
    if not csr.has_canonical_format or (data.format == "coo" and csr.nnz < data.nnz):
        csr = _summed(data.tocoo())
    matrix = SparseMatrix.of(csr)
    return replace(matrix, values=as_floats(matrix.values))


def _summed(coo: Any) -> Any:
    """Twin entries added in their stored order, which rounds as `toarray` does."""
    from scipy.sparse import csr_matrix

    cells, places = np.unique(np.ravel_multi_index(coo.coords, coo.shape), return_inverse=True)
    sums = np.zeros(len(cells), coo.dtype)
    np.add.at(sums, places, coo.data)
    return csr_matrix((sums, np.unravel_index(cells, coo.shape)), coo.shape)


def is_text_uri(path: Any) -> bool:
    return isinstance(path, str) and "format" in dict(parse_qsl(path.rpartition("?")[2]))


def load_libsvm(uri: str) -> tuple[SparseMatrix, dict[str, np.ndarray]]:
    """The matrix and fields of "path?format=libsvm". Index i is column i, as in XGBoost."""
    path, _, query = uri.rpartition("?")
    if query != "format=libsvm":
        raise XGBoostError(
            f"Cannot read {uri!r}: a text file is named as 'path?format=libsvm', with no other "
            "option. Read any other format into a data frame first."
        )
    try:
        from sklearn.datasets import load_svmlight_file

        csr, label, qid = load_svmlight_file(path, zero_based=True, query_id=True)
    except ImportError:
        raise XGBoostError("LIBSVM files need scikit-learn: pip install scikit-learn") from None
    except (OSError, EOFError, ValueError, OverflowError, zlib.error) as error:
        raise XGBoostError(f"Cannot read {path!r} as LIBSVM: {str(error)[:200]}") from None
    if len(qid) not in (0, len(label)):
        raise XGBoostError(f"Only {len(qid)} of the {len(label)} rows of {path!r} have a qid.")
    with np.errstate(over="ignore"):
        narrow = csr.data.astype(np.float32)
    if np.array_equal(narrow, csr.data, equal_nan=True):  # Unix seconds, for one, need float64
        csr.data = narrow
    fields = {"label": label, "qid": qid} if len(qid) else {"label": label}
    return SparseMatrix.of(csr, may_widen=True), fields


def marking(matrix: SparseMatrix, values: np.ndarray, missing: float) -> SparseMatrix:
    """`matrix` with `values` for its entries, and absent cells missing if zero is."""
    with np.errstate(over="ignore"):
        fill = math.nan if matrix.dtype.type(missing) == 0 else matrix.fill
    return replace(matrix, values=values, fill=fill)


def reordered(matrix: SparseMatrix, order: Sequence[int]) -> SparseMatrix:
    return SparseMatrix.of(matrix.as_scipy()[:, order].sorted_indices(), fill=matrix.fill)


def dense_column(matrix: SparseMatrix, index: int) -> np.ndarray:
    return SparseMatrix.of(matrix.as_scipy()[:, [index]], fill=matrix.fill).dense()[:, 0]


def with_columns(matrix: SparseMatrix, columns: Mapping[int, np.ndarray]) -> SparseMatrix:
    """A copy with these dense columns for its own. A cell that was listed stays listed."""
    from scipy.sparse import csr_matrix

    rows, kept = matrix.entry_rows(), ~np.isin(matrix.columns, list(columns))
    parts = [(matrix.values[kept], rows[kept], matrix.columns[kept])]
    for feature, values in columns.items():
        listed = ~np.isnan(values) if math.isnan(matrix.fill) else values != 0
        listed[rows[matrix.columns == feature]] = True
        parts.append((values[listed], np.flatnonzero(listed), np.full(listed.sum(), feature)))
    values, *places = map(np.concatenate, zip(*parts, strict=True))
    csr = csr_matrix((values, tuple(places)), matrix.shape)
    return SparseMatrix.of(csr, fill=matrix.fill, may_widen=matrix.may_widen)


def present_cells(values: Any) -> Any:
    """The cells that are listed and not missing, of a host matrix, as SciPy's CSR."""
    from scipy.sparse import csr_matrix

    if isinstance(values, SparseMatrix):
        present = ~np.isnan(values.values)
        places = values.entry_rows()[present], values.columns[present]
        return csr_matrix((values.values[present], places), values.shape)
    present = ~np.isnan(values)
    return csr_matrix((values[present], np.nonzero(present)), values.shape)
