"""Where each cell of a binned matrix lies, in one buffer that every back end reads.

Features with at most 256 bins take a byte each, in tiles: a tile holds up to 32 features row
by row, so one memory sector brings a row's bins. Larger features take two bytes, each in a
column of its own. Narrow tables also keep a column of each small feature, for routing rows.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpuboost.backends.records import FEATURE, NONE, TILE
from gpuboost.model.forest import offsets_of

TILE_WIDTH = 32
SMALL_BINS = 256
_MOST_FEATURES_COPIED = 64


@dataclass(frozen=True, eq=False)
class Cuts:
    """Feature f's cuts are ``values[ptr[f]:ptr[f + 1]]``; a bin is the count of cuts <= x.

    A category's bin is its code. Missing values take the last bin. In a feature that had none
    in training that is the top bin, which goes right at every split, as unseen missing must.
    """

    values: np.ndarray
    ptr: np.ndarray
    n_categories: np.ndarray  # 0 for a numeric feature
    has_missing: np.ndarray

    @property
    def n_bins(self) -> np.ndarray:
        present: np.ndarray = np.where(self.n_categories, self.n_categories, np.diff(self.ptr) + 1)
        return present + self.has_missing

    def search_tables(self) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's cuts from place 1 of a table padded with NaN to a power of two."""
        counts = np.diff(self.ptr)
        table_ptr = offsets_of(1 << np.frexp(counts)[1])
        tables = np.full(table_ptr[-1], np.nan)
        shifts = np.repeat(table_ptr[:-1] + 1 - self.ptr[:-1], counts)
        tables[np.arange(len(self.values)) + shifts] = self.values
        return tables, table_ptr


class Layout:
    def __init__(self, cuts: Cuts, n_rows: int, has_columns: bool = True) -> None:
        self.n_rows = n_rows
        n_bins = cuts.n_bins
        self.features = features = np.zeros(len(n_bins), FEATURE)
        features["first_cut"] = cuts.ptr[:-1]
        features["n_bins"] = n_bins
        features["missing_bin"] = np.where(cuts.has_missing, n_bins - 1, NONE)
        features["is_categorical"] = cuts.n_categories > 0

        small, large = np.flatnonzero(n_bins <= SMALL_BINS), np.flatnonzero(n_bins > SMALL_BINS)
        # Tile t holds features members[first:first + width].
        self.members = np.concatenate([small, large]).astype(np.int32)
        self.n_bytes = 0
        self.runs: list[tuple[int, int]] = []  # the offset and stride of each tile, then each copy
        tiles = []
        for first in range(0, len(small), TILE_WIDTH):
            group = small[first : first + TILE_WIDTH]
            stride = max(8, 1 << (len(group) - 1).bit_length())
            tiles.append((self._place(group, stride), stride, first, len(group), False))
        self.n_small_tiles = len(tiles)
        for first in range(len(small), len(n_bins)):
            tiles.append((self._place(self.members[first : first + 1], 2), 2, first, 1, True))
        self.tiles = np.array(tiles, TILE)
        if has_columns and len(small) <= _MOST_FEATURES_COPIED:
            for column in small[:, None]:
                self._place(column, 1)

    def _place(self, group: np.ndarray, stride: int) -> int:
        offset = self.n_bytes
        self.runs.append((offset, stride))
        self.features["offset"][group] = offset + np.arange(len(group))
        self.features["stride"][group] = stride
        self.n_bytes += -(-self.n_rows * stride // 128) * 128
        return offset

    def column(self, cells: np.ndarray, feature: int) -> np.ndarray:
        """A view of one feature's bins in a host buffer."""
        record = self.features[feature]
        dtype = np.uint16 if record["n_bins"] > SMALL_BINS else np.uint8
        return np.ndarray(self.n_rows, dtype, cells, record["offset"], (record["stride"],))


@dataclass(frozen=True, eq=False)
class Bins:
    """A binned matrix in one back end's memory, with that back end's copy of its layout."""

    cuts: Cuts
    layout: Layout
    cells: Any
    features: Any
    tiles: Any
    members: Any
    # If the cells are mapped from a file, the rows to finish with before reading on; else 0.
    page_rows: int = field(default=0, kw_only=True)


class StreamedBins(Bins):
    """Too large for the card, so `cells` stays on the host; see cuda/paged.py."""
