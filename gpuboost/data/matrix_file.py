"""The file that `DMatrix.save_binary` writes: a NumPy archive, which holds no code."""

import json
import math
import os
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np

from gpuboost.atomic import replacing
from gpuboost.backends import arrays
from gpuboost.backends.sparse import SparseMatrix
from gpuboost.data.adapters import (
    Table,
    categorical_features,
    check_missing,
    check_names,
    check_types,
)
from gpuboost.data.categories import learn_codes
from gpuboost.data.columns import as_floats
from gpuboost.data.fields import Fields
from gpuboost.data.schema import Schema
from gpuboost.data.sources import column_of
from gpuboost.data.sparse import from_scipy
from gpuboost.errors import XGBoostError
from gpuboost.limits import MAX_COLUMNS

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
        "fields": sorted(fields),  # an archive's own list of its members has no checksum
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

    _require(parts[1].dtype.kind == parts[2].dtype.kind == "i")
    matrix = from_scipy(csr_matrix(parts, tuple(facts["shape"])))
    fill = 0.0 if facts["fill"] == 0 else np.nan
    return replace(matrix, fill=fill, may_widen=bool(facts["may_widen"]))


def load(path: str | os.PathLike[str]) -> tuple[Table, dict[str, np.ndarray], float]:
    """The table, its fields and its missing value."""
    try:
        with open(os.path.expanduser(path), "rb") as file:
            try:
                return _checked(_members(file))
            except MemoryError:
                raise
            except Exception:  # zipfile, NumPy, SciPy and json each have types of their own
                cause: str | None = "It is damaged or of another kind"
    except OSError as error:
        cause = error.strerror
    raise XGBoostError(
        f"Cannot read {os.fspath(path)!r}. {cause}. A DMatrix reads only the files that "
        "gpuboost's save_binary writes, and 'path?format=libsvm'; read any other into an "
        "array or data frame first."
    )


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def _members(file: BinaryIO) -> dict[str, np.ndarray]:
    """Each array must fit in the file, whatever size the archive or its own header claims."""
    members, room = {}, os.fstat(file.fileno()).st_size
    with zipfile.ZipFile(file) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                _require(np.lib.format.read_magic(member) == (1, 0))
                shape, _, dtype = np.lib.format.read_array_header_1_0(member)
                room -= math.prod(shape) * dtype.itemsize
                _require(room >= 0 and min(shape) >= 0 and dtype.kind in "iuf")
                member.seek(0)
                members[name.removesuffix(".npy")] = np.lib.format.read_array(member)
                _require(not member.read(1))  # reaching the end checks the CRC
    return members


def _checked(fields: dict[str, np.ndarray]) -> tuple[Table, dict[str, np.ndarray], float]:
    header, values = json.loads(fields.pop("header").tobytes()), fields.pop("values")
    _require(header["format"] == _FORMAT and values.dtype.kind == "f")
    table = _table(header, as_floats(values), fields)
    _require(sorted(fields) == header["fields"])
    Fields(*table.values.shape).updated(copy=False, **fields)
    return table, fields, check_missing(header["missing"])


def _table(header: dict[str, Any], values: Any, fields: dict[str, np.ndarray]) -> Table:
    if "sparse" in header:
        values = _sparse((values, fields.pop("columns"), fields.pop("ptr")), header["sparse"])
    _, n_features = values.shape
    _require(n_features <= MAX_COLUMNS)
    names, types = header["names"], header["types"]
    _require(all(each is None or type(each) is list for each in (names, types)))
    names = None if names is None else check_names(names, n_features)
    types = None if types is None else check_types(types, n_features)
    categories, declared = {}, {}
    for feature in categorical_features(types):
        codes = learn_codes(column_of(values, feature), f"Column {feature}")
        if (listed := header["categories"].pop(str(feature), None)) is None:
            continue
        kinds = set(map(type, listed))
        _require(type(listed) is list and (kinds <= {str} or kinds == {int}))
        _require(codes.max(initial=-1) < len(listed) == len(set(listed)))
        categories[feature] = np.array(listed, np.int64 if kinds == {int} else object)
        if (own := header["declared"].get(str(feature))) is not None:
            declared[feature] = np.array(own, np.int64).reshape(len(listed))
    _require(not header["categories"])
    return Table(values, Schema(n_features, names, types, categories), declared)
