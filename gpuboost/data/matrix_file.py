"""The file that `DMatrix.save_binary` writes: a NumPy archive, which holds no code."""

import json
import os
import zipfile
from collections.abc import Mapping

import numpy as np

from gpuboost.atomic import replacing
from gpuboost.backends import arrays
from gpuboost.data.adapters import Table, categorical_features
from gpuboost.data.categories import learn_codes
from gpuboost.data.schema import Schema
from gpuboost.errors import XGBoostError

_FORMAT = "gpuboost matrix 1"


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
    contents = {
        "header": np.frombuffer(json.dumps(header).encode(), np.uint8),
        "values": arrays.to_host(table.values),
        **fields,
    }
    with replacing(path) as temporary, open(temporary, "wb") as file:
        np.savez(file, allow_pickle=False, **contents)


def load(path: str | os.PathLike[str]) -> tuple[Table, dict[str, np.ndarray], float]:
    """The table, its fields and its missing value."""
    try:
        with np.load(path, allow_pickle=False) as archive:
            fields = dict(archive)
        header, values = json.loads(fields.pop("header").tobytes()), fields.pop("values")
        if header["format"] != _FORMAT:
            raise ValueError(header["format"])
        categories = {int(f): np.array(v, object) for f, v in header["categories"].items()}
        for feature in categorical_features(header["types"]):
            codes = learn_codes(values[:, feature], f"Column {feature}")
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
            "gpuboost's save_binary writes; read any other into an array or data frame first."
        ) from None
