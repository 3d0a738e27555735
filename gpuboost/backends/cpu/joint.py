"""Features with few bins share a byte, so that one add to a histogram serves them all.

A lane's byte is its features' bins as the digits of one number, the first the most significant.
Its sums are the features' joint histogram, from which each one's own is read off exactly.
"""

from typing import Annotated, Any

import numpy as np

from gpuboost.backends.bundles import BINS, Bundle, Packed, bins_fields
from gpuboost.backends.cpu.compiling import BinsBundle, Int64s, Kernel, helper
from gpuboost.backends.cpu.runtime import Runtime
from gpuboost.backends.layout import SMALL_BINS, TILE_WIDTH, Bins
from gpuboost.backends.records import TILE

_ROWS_PER_BIN = 32  # with fewer, reading the sums off costs more than the adds that it saves
_MOST_LANES = 0.8  # for each feature; more do not repay a copy of the bins
_BLOCK = 512
# A tile's `first` and `width` count lanes. Lane i holds ``members[ptr[i]:ptr[i + 1]]``.
_LANES = Bundle(
    "Lanes",
    {"cells": np.uint8, "tiles": TILE, "members": np.int32, "ptr": np.int64, "n_bins": np.int64},
    {"n_tiles": np.int64},
)
Lanes = Annotated[Any, _LANES]


@Kernel
def _join(task: int, thread: int, bins: BinsBundle, lanes: Lanes) -> None:
    first_row = task * _BLOCK
    n = min(_BLOCK, bins.n_rows - first_row)
    for t in range(lanes.n_tiles):
        tile = lanes.tiles[t]
        stride = np.int64(tile.stride)
        rows = lanes.cells + (tile.offset + first_row * stride)
        for i in range(n * stride):
            rows[i] = 0
        for lane in range(tile.width):
            for member in range(lanes.ptr[tile.first + lane], lanes.ptr[tile.first + lane + 1]):
                feature = bins.features[lanes.members[member]]
                step, base = np.int64(feature.stride), feature.n_bins
                column = bins.cells + (feature.offset + first_row * step)
                for i in range(n):
                    place = i * stride + lane
                    rows[place] = rows[place] * base + column[i * step]
                    if tile.large:
                        rows[place + 1] = column[i * step + 1]


@helper
def split_off_first(joint: Int64s, n_bins: int, size: int, words: int, first: Int64s) -> None:
    """From n_bins × size joint sums of `words` words, give the first feature's own sums, and
    leave the `size` joint sums of the others at the start."""
    for digit in range(n_bins):
        run = joint + words * digit * size
        for word in range(words):
            total = 0
            for i in range(size):
                total += run[words * i + word]
            first[words * digit + word] = total
        for i in range(words * size if digit else 0):
            joint[i] += run[i]


def _group(n_bins: np.ndarray, most_bins: int) -> np.ndarray:
    """Where each lane starts among features with ascending `n_bins`, and where the last ends."""
    starts, joint = [], most_bins + 1
    for place, count in enumerate(n_bins.tolist()):
        joint *= count
        if joint > most_bins:
            starts.append(place)
            joint = count
    return np.array([*starts, len(n_bins)], np.int64)


def _lay_out(n_bins: np.ndarray, n_rows: int) -> np.ndarray:
    """Tiles for lanes whose large ones come last."""
    n_small = np.count_nonzero(n_bins <= SMALL_BINS)
    firsts = [*range(0, n_small, TILE_WIDTH), *range(n_small, len(n_bins))]
    tiles = np.zeros(len(firsts), TILE)
    tiles["first"], tiles["width"] = firsts, np.diff([*firsts, len(n_bins)])
    tiles["large"] = tiles["first"] >= n_small
    tiles["stride"] = np.where(tiles["large"], 2, 1 << np.frexp(tiles["width"] - 1)[1])
    sizes = tiles["stride"].astype(np.int64) * (-(-n_rows // 64) * 64)
    tiles["offset"] = np.cumsum(sizes) - sizes
    return tiles


def lanes_of(runtime: Runtime, bins: Bins) -> Packed:
    """A joined copy of the bins where that pays; else the bins, with a lane for each feature."""
    n_bins, layout = bins.cuts.n_bins.astype(np.int64), bins.layout
    members = np.argsort(n_bins, kind="stable").astype(np.int32)
    ptr = _group(n_bins[members], min(SMALL_BINS, layout.n_rows // _ROWS_PER_BIN))
    if bins.page_rows or len(ptr) - 1 > _MOST_LANES * len(n_bins):
        own = {"ptr": np.arange(len(n_bins) + 1), "n_bins": n_bins[layout.members]}
        return _LANES.pack(runtime.address, **bins_fields(bins), **own)
    joint_bins = np.multiply.reduceat(n_bins[members], ptr[:-1])
    tiles = _lay_out(joint_bins, layout.n_rows)
    n_bytes = int(tiles[-1]["offset"]) + int(tiles[-1]["stride"]) * layout.n_rows
    cells = runtime.empty(n_bytes, np.uint8)
    fields = {"members": members, "ptr": ptr, "n_bins": joint_bins, "n_tiles": len(tiles)}
    lanes = _LANES.pack(runtime.address, cells=cells, tiles=tiles, **fields)
    packed = BINS.pack(runtime.address, **bins_fields(bins))
    runtime.launch(_join, -(-layout.n_rows // _BLOCK), packed, lanes)
    runtime.settle()
    return lanes
