"""The core's view of a table: its features, which cache their bins, and what goes with its rows."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from gpuboost.backends import choose_backend
from gpuboost.backends.arrays import is_device_array, namespace, to_host
from gpuboost.backends.interface import Backend
from gpuboost.backends.layout import Bins, Cuts
from gpuboost.backends.peers import ALONE, Peers
from gpuboost.backends.sparse import SparseBins, SparseCuts, SparseMatrix, densified
from gpuboost.data import bins as binning
from gpuboost.data import cut_sample
from gpuboost.data.cuts import find_cuts
from gpuboost.data.schema import Schema
from gpuboost.errors import XGBoostError
from gpuboost.model.forest import LEAF, Forest

_USE_REF = "Build it with ref= the training matrix, or use a DMatrix."
_CELLS_IN_A_PIECE = 2**23
ROUNDS_EXPECTED = 100  # of a table that is binned before its training is known


@dataclass(frozen=True, eq=False)
class _Binned:
    """Replaced as a whole, so that threads that share a matrix never get each other's bins."""

    copies: dict[str, Bins] = field(default_factory=dict)  # by back end, under the same cuts
    max_bin: int = 0
    weight: np.ndarray | None = None  # if the cuts are this matrix's own

    def any(self) -> Bins:
        return next(iter(self.copies.values()))

    def on(self, backend: Backend) -> Bins:
        if backend.name not in self.copies:
            self.copies.update(_finished(backend, binning.moved(backend, self.any())))
        return self.copies[backend.name]


def _finished(backend: Backend, bins: Bins) -> dict[str, Bins]:
    """Queued work may be interrupted, and another thread would not wait for it."""
    backend.settle()
    backend.wait()
    return {backend.name: bins}


class Features:
    """A matrix of values, or, once quantised, only its bins."""

    def __init__(self, values: Any, schema: Schema, peers: Peers = ALONE) -> None:
        self.values = values
        self.peers = peers
        self.schema = schema
        self.n_rows: int = values.shape[0]
        self.has_absent_zeros = isinstance(values, SparseMatrix) and values.fill == 0
        self._binned = _Binned()
        self._origin: Any = None  # once quantised, no rows of the values, if they were on a GPU
        # Features whose missing values share the top bin, for want of one of their own.
        self._merged_missing = np.zeros(0, bool)

    @classmethod
    def of_bins(
        cls, bins: Bins, schema: Schema, peers: Peers, max_bin: int, weight: np.ndarray | None
    ) -> "Features":
        """Of bins on the host."""
        features = cls(np.empty((bins.layout.n_rows, 0)), schema, peers)
        features.values, features._binned = None, _Binned({"cpu": bins}, max_bin, weight)
        return features

    @property
    def resident(self) -> Any:
        """An array that shows where the user's data is or was, and so where results belong."""
        return self.values if self.values is not None else self._origin

    @property
    def held(self) -> Any:
        """An array that shows where training would find the data."""
        return self.values if self.values is not None else self._any_bins().cells

    @property
    def is_mapped(self) -> bool:
        """Whether its bins are in a file, and so may be larger than memory."""
        return self.values is None and self._any_bins().page_rows > 0

    @property
    def _max_bin(self) -> int:
        return self._binned.max_bin

    def _any_bins(self) -> Bins:
        return self._binned.any()

    def on_host(self) -> "Features":
        """A copy that holds nothing of a GPU's, and bins only in place of values."""
        twin = copy.copy(self)
        if self.values is None:
            bins = binning.moved(choose_backend("cpu"), self._any_bins())
            twin._binned, twin._origin = replace(self._binned, copies={"cpu": bins}), None
        else:
            twin.values = to_host(self.values) if is_device_array(self.values) else self.values
            twin._binned = _Binned(max_bin=self._max_bin)
        return twin

    def bins(self, backend: Backend, max_bin: int, weight: np.ndarray | None) -> Bins:
        """The bins for training on this matrix."""
        binned = self._binned
        if self.values is None:
            if max_bin != self._max_bin:
                raise XGBoostError(
                    f"max_bin is {max_bin}, but the QuantileDMatrix was built with "
                    f"{self._max_bin}. Give both the same value."
                )
            if self._merged_missing.any():
                raise XGBoostError(
                    f"Column {self._merged_missing.argmax()} has missing values and the "
                    "QuantileDMatrix given as ref has none. To train on it, build it without ref."
                )
        # Bins on another device are made again, since a forked child cannot read a GPU's.
        elif (
            max_bin != binned.max_bin
            or weight is not binned.weight
            or backend.name not in binned.copies
        ):
            rows = cut_sample.own_sample_rows(self.peers, self.n_rows, max_bin, weight)
            sample = rows, None if weight is None else weight[rows]
            bins = self.bin_by_sample(backend, backend.readable(self.values), max_bin, *sample)
            self._binned = binned = _Binned(_finished(backend, bins), max_bin, weight)
        return binned.on(backend)

    def bin_by_sample(
        self, backend: Backend, values: Any, max_bin: int, rows: np.ndarray, weights: Any
    ) -> Bins:
        """Its `values`, under the cuts of the sample `rows` of every worker."""
        counts = self.schema.category_counts()
        if self.peers.is_alone:
            cut = partial(find_cuts, backend, values, counts, max_bin, rows, weights)
            return binning.cut_and_bin(backend, values, cut)
        sample = [cut_sample.taken(values, rows)], weights, cut_sample.columns_with_nan(values)
        cuts = cut_sample.cuts_of_sample(backend, self.peers, *sample, counts, max_bin, self.n_rows)
        return binning.bin_values(backend, values, cuts)[0]

    def bins_under(self, backend: Backend, cuts: Cuts) -> Bins:
        """The bins for following trees that were grown under `cuts`."""
        binned = self._binned
        if (self.values is None or backend.name in binned.copies) and _serve(binned.any(), cuts):
            return binned.on(backend)
        if self.values is None:
            raise XGBoostError(f"This QuantileDMatrix has other bins than training's. {_USE_REF}")
        return binning.bin_values(backend, backend.readable(self.values), cuts)[0]

    def cuts(self, max_bin: int, weight: np.ndarray | None) -> Cuts:
        if self.values is None:
            return self._any_bins().cuts
        backend = choose_backend("auto", data=self.values)
        with backend.active():
            return self.bins(backend, max_bin, weight).cuts

    def quantise(
        self, max_bin: int, weight: np.ndarray | None, ref: "Features | None", nthread: int = 0
    ) -> None:
        """Bin now, on a GPU if that pays, and let go of the values. With `ref`, `weight` is its."""
        work = self.n_rows * self.schema.n_features * ROUNDS_EXPECTED
        work *= not isinstance(self.values, SparseMatrix)
        backend = choose_backend("auto", nthread, work=work, data=self.values)
        with backend.active():
            if ref is None:
                self.bins(backend, max_bin, weight)
            else:
                cuts = ref.cuts(max_bin, weight)
                bins, self._merged_missing = binning.bin_values(backend, self.values, cuts)
                self._binned = _Binned({backend.name: bins}, ref._max_bin)
            if is_device_array(self.values):
                self._origin = self.values[:0].copy()
        self.values = None

    def dense(self, rows: slice | np.ndarray = slice(None)) -> Any:
        """As `matrix`, and always an array: ask for a sparse matrix's rows a few at a time."""
        return densified(self.matrix(rows))

    def matrix(self, rows: slice | np.ndarray = slice(None)) -> Any:
        """The values of `rows`, or for a quantised matrix values that have the same bins."""
        if self.values is not None:
            picks = rows if isinstance(rows, slice) else namespace(self.values).asarray(rows)
            return self.values[picks]
        edges = binning.lower_edges(self._binned.on(choose_backend("cpu")), rows)
        return namespace(self.resident).asarray(edges) if is_device_array(self.resident) else edges

    def pieces(self) -> Iterator[tuple[slice, Any]]:
        """The rows and `matrix` of each piece. Bins become values only a few rows at a time."""
        size = self.n_rows
        if self.values is None and not isinstance(self._any_bins(), SparseBins):
            size = max(1, _CELLS_IN_A_PIECE // self.schema.n_features)
        if size >= self.n_rows:
            yield slice(0, self.n_rows), self.matrix()
            return
        for first in range(0, self.n_rows, size):
            yield slice(first, first + size), self.matrix(slice(first, first + size))

    def take(self, rows: np.ndarray) -> "Features":
        taken = Features(self.matrix(rows), self.schema)
        taken.has_absent_zeros = self.has_absent_zeros
        if self.values is None:
            taken.quantise(self._max_bin, None, self)
            taken._merged_missing = self._merged_missing
        return taken

    def check_can_follow(self, forest: Forest) -> None:
        """Bins give the true prediction only if every split falls between two of them."""
        if self.values is not None:
            return
        cuts, nodes = self._any_bins().cuts, forest.nodes
        splits = nodes[(nodes["left"] != LEAF) & (nodes["n_categories"] == 0)]
        for feature in np.unique(splits["feature"]):
            own = splits[splits["feature"] == feature]
            edges = np.append(cuts.values[cuts.ptr[feature] : cuts.ptr[feature + 1]], -np.inf)
            lost_missing = self._merged_missing[feature:][:1].any() and own["default_left"].any()
            if lost_missing or not np.isin(own["threshold"], edges).all():
                raise XGBoostError(
                    f"The model splits column {feature} inside a bin of this QuantileDMatrix, "
                    f"so it cannot tell where the rows go. {_USE_REF}"
                )


def _serve(bins: Bins, cuts: Cuts) -> bool:
    if isinstance(bins, SparseBins) and not isinstance(cuts, SparseCuts):
        return False
    own = bins.cuts
    return own is cuts or all(map(np.array_equal, vars(own).values(), vars(cuts).values()))


@dataclass(frozen=True, eq=False)
class Dataset:
    """Host arrays, already checked to be finite, and the weights not negative."""

    features: Features
    label: np.ndarray | None = None  # (rows, targets)
    weight: np.ndarray | None = None  # (rows,) float64
    base_margin: np.ndarray | None = None  # (rows, outputs)
    feature_weights: np.ndarray | None = None
    label_lower_bound: np.ndarray | None = None  # (rows,); bounds may be infinite
    label_upper_bound: np.ndarray | None = None
    query: np.ndarray | None = None  # (rows,): each row's query group, numbered from 0

    @property
    def peers(self) -> Peers:
        return self.features.peers

    @property
    def all_rows(self) -> int:
        """On every worker together."""
        return self.peers.count(self.features.n_rows)
