"""Kernel arguments that travel together: arrays and numbers in one struct."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuboost.backends.interface import Rows
from gpuboost.backends.layout import Bins
from gpuboost.backends.records import FEATURE, TILE


@dataclass(frozen=True)
class Packed:
    record: np.ndarray
    arrays: list[Any]  # kept alive for as long as the record points to them


class Bundle:
    """A struct of pointers to arrays of the types in `arrays`, then of 8-byte `numbers`."""

    def __init__(self, name: str, arrays: dict[str, Any], numbers: dict[str, Any]) -> None:
        self.name = name
        self.arrays = {field: np.dtype(dtype) for field, dtype in arrays.items()}
        self.numbers = {field: np.dtype(dtype) for field, dtype in numbers.items()}
        self.dtype = np.dtype([*((field, np.uint64) for field in arrays), *numbers.items()])

    def pack(self, address: Callable[[Any], int], **fields: Any) -> Packed:
        """An array given as None becomes a null pointer."""
        arrays = [fields[name] for name in self.arrays]
        addresses = [0 if array is None else address(array) for array in arrays]
        values = (*addresses, *[fields[name] for name in self.numbers])
        return Packed(np.array([values], self.dtype), arrays)


def _integers(*names: str) -> dict[str, Any]:
    return dict.fromkeys(names, np.int64)


# Float32 or float64 values, with strides in bytes.
MATRIX = Bundle(
    "Matrix",
    {"bytes": np.uint8},
    _integers("n_rows", "n_columns", "row_stride", "column_stride", "is_double"),
)
BINS = Bundle(
    "Bins",
    {"cells": np.uint8, "features": FEATURE, "tiles": TILE, "members": np.int32},
    _integers("n_rows", "n_features", "n_tiles", "n_small_tiles"),
)
ROWS = Bundle(
    "Rows",
    {
        "scores": np.float32,
        "intercept": np.float64,
        "base_margin": np.float64,
        "weight": np.float64,
        "label": np.uint8,
        "pair": np.float64,
        "settings": np.float64,
    },
    {**_integers("n_rows", "n_outputs", "label_stride", "label_is_double"), "option": np.float64},
)


def pack_matrix(address: Callable[[Any], int], values: Any) -> Packed:
    numbers = (address(values), *values.shape, *values.strides, values.itemsize == 8)
    return Packed(np.array([numbers], MATRIX.dtype), [values])


def bins_fields(bins: Bins) -> dict[str, Any]:
    layout = bins.layout
    return {
        "cells": bins.cells,
        "features": bins.features,
        "tiles": bins.tiles,
        "members": bins.members,
        "n_rows": layout.n_rows,
        "n_features": len(layout.features),
        "n_tiles": len(layout.tiles),
        "n_small_tiles": layout.n_small_tiles,
    }


def pack_rows(address: Callable[[Any], int], rows: Rows, option: float = 0.0) -> Packed:
    n_outputs, n_rows = rows.scores.shape
    labelled = rows.label is not None
    return ROWS.pack(
        address,
        **vars(rows),
        n_rows=n_rows,
        n_outputs=n_outputs,
        label_stride=n_rows if labelled and rows.label.shape[0] > 1 else 0,
        label_is_double=labelled and rows.label.itemsize == 8,
        option=option,
    )
