"""The file that `DMatrix.save_binary` writes: a NumPy archive, which holds no code."""

import json
import os
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gpuboost.atomic import replacing
from gpuboost.backends import arrays
from gpuboost.backends.sparse import SparseMatrix
from gpuboost.data.adapters import Table, categorical_features
from gpuboost.data.categories import learn_codes
from gpuboost.data.schema import Schema
from gpuboost.data.sources import column_of
from gpuboost.data.sparse import from_scipy
from gpuboost.errors import XGBoostError

_FORMAT = "gpuboost matrix 1"
_SPARSE_FACTS = ("shape", "fill", "may_widen")


def save(
    path: str | os.PathLike[str],
    table: Table,
    fields: Mapping[str, np.ndarray],
    missing: float,
) -> None:
    header = {
        "format": _FORMAT,
        "names": table.schema.names,
        "types": table.schema.types,
        "categories": {str(f): values.tolist() for f, values in table.schema.categories.items()},
        "declared": {str(f): codes.tolist() for f, codes in table.declared.items()},
        "missing": missing,
    }
    if isinstance(table.values, SparseMatrix):
        header["sparse"] = {key: getattr(table.values, key) for key in _SPARSE_FACTS}
    contents = {
        "header": np.frombuffer(json.dumps(header).encode(), np.uint8),
        **_arrays(table.values),
        **fields,
    }
    with replacing(path) as temporary, open(temporary, "wb") as file:
        np.savez(file, allow_pickle=False, **contents)


def _arrays(values: Any) -> dict[str, np.ndarray]:
    if isinstance(values, SparseMatrix):
        return {"values": values.values, "columns": values.columns, "ptr": values.ptr}
    return {"values": arrays.to_host(values)}


def _sparse(parts: tuple[np.ndarray, ...], facts: dict[str, Any]) -> SparseMatrix:
    from scipy.sparse import csr_matrix

    matrix = from_scipy(csr_matrix(parts, tuple(facts["shape"])))
    fill = 0.0 if facts["fill"] == 0 else np.nan
    return replace(matrix, fill=fill, may_widen=bool(facts["may_widen"]))


def load(path: str | os.PathLike[str]) -> tuple[Table, dict[str, np.ndarray], float]:
    """The table, its fields and its missing value."""
    try:
        with np.load(path, allow_pickle=False) as archive:
            fields = dict(archive)
        header, values = json.loads(fields.pop("header").tobytes()), fields.pop("values")
        if header["format"] != _FORMAT:
            raise ValueError(header["format"])
        if "sparse" in header:
            values = _sparse((values, fields.pop("columns"), fields.pop("ptr")), header["sparse"])
        categories = {int(f): np.array(v, object) for f, v in header["categories"].items()}
        for feature in categorical_features(header["types"]):
            codes = learn_codes(column_of(values, feature), f"Column {feature}")
            if feature in categories and codes.max(initial=-1) >= len(categories[feature]):
                raise ValueError(feature)
        names, types = (header[key] and tuple(header[key]) for key in ("names", "types"))
        declared = {int(f): np.array(codes, np.int64) for f, codes in header["declared"].items()}
        table = Table(values, Schema(values.shape[1], names, types, categories), declared)
        return table, fields, header["missing"]
    except (OSError, EOFError, ValueError, LookupError, TypeError, zipfile.BadZipFile) as error:
        cause = error.strerror if isinstance(error, OSError) else "It is damaged or of another kind"
        raise XGBoostError(
            f"Cannot read {os.fspath(path)!r}. {cause}. A DMatrix reads only the files that "
            "gpuboost's save_binary writes, and 'path?format=libsvm'; read any other into an "
            "array or data frame first."
        ) from None
