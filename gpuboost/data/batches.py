"""A table read batch by batch: once for its fields and schema, then for its sample and its bins."""

from collections.abc import Iterable, Iterator
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from gpuboost.backends import choose_backend
from gpuboost.backends.arrays import to_host
from gpuboost.backends.interface import Backend
from gpuboost.backends.layout import Cuts
from gpuboost.backends.sparse import SparseMatrix, densified, stacked
from gpuboost.data import cut_sample
from gpuboost.data.adapters import read_table
from gpuboost.data.bins import bin_pieces
from gpuboost.data.census import Census, schema_of
from gpuboost.data.dataset import ROUNDS_EXPECTED, Features
from gpuboost.data.fields import Fields, read_numbers
from gpuboost.data.iterator import ROW_FIELDS, Batch, DataIter, batches_of
from gpuboost.data.schema import Schema
from gpuboost.data.store import open_store
from gpuboost.errors import XGBoostError

_SAME_BATCHES = "After reset, an iterator must give the same batches in the same order."


class BatchedTable:
    """Only the fields are whole in memory. With `schema`, the batches are read into it."""

    def __init__(
        self,
        iterator: DataIter,
        schema: Schema | None,
        missing: float,
        feature_names: Iterable[str] | None,
        feature_types: Iterable[str] | None,
    ) -> None:
        self._iterator, self._missing, self._peers = iterator, missing, iterator._peers
        self._described = {"feature_names": feature_names, "feature_types": feature_types}
        self._sizes: list[int] = []
        self._is_sparse = self._peers.is_alone  # workers add up dense histograms only
        parts: list[dict[str, np.ndarray]] = []
        census, feature_weights = None, None
        for batch in batches_of(iterator):
            table = self._read(batch, schema, len(self._sizes))
            self._sizes.append(table.values.shape[0])
            if not self._sizes[-1]:
                continue
            self._is_sparse &= isinstance(table.values, SparseMatrix)
            if schema is None:
                own = Census.of(batch["data"], table)
                census = census | own if census else own
            parts.append(_row_fields(batch, table.values.shape[0], len(self._sizes) - 1))
            feature_weights = batch.get("feature_weights", feature_weights)
        if not parts:
            raise XGBoostError(f"{type(iterator).__name__} gave no rows.")
        if schema is None:
            assert census
            schema = self._peers.combine(census, schema_of)
        self.schema, self.n_rows = schema, sum(self._sizes)
        self.fields = Fields(self.n_rows, schema.n_features).updated(
            copy=False, feature_weights=feature_weights, **_joined(parts)
        )

    def _read(self, batch: Batch, schema: Schema | None, number: int) -> Any:
        described: dict[str, Any] = {
            name: batch.get(name, given) for name, given in self._described.items()
        }
        if schema is not None:
            described["feature_types"] = None
        try:
            return read_table(batch["data"], schema=schema, missing=self._missing, **described)
        except XGBoostError as error:
            raise XGBoostError(f"In batch {number}: {error}") from None

    def _matrices(self) -> Iterator[Any]:
        """Read the batches again. Labels that have moved show that the rows have."""
        first, labels = 0, self.fields.label
        for number, (batch, size) in enumerate(
            zip_longest(batches_of(self._iterator), self._sizes)
        ):
            values = None if batch is None else self._read(batch, self.schema, number).values
            if values is None or values.shape[0] != size:
                raise XGBoostError(f"Batch {number} has changed its size. {_SAME_BATCHES}")
            if not size:
                continue
            if labels is not None:
                again = read_numbers(batch.get("label", ()), "label")
                if not np.array_equal(again, labels[first : first + size]):
                    raise XGBoostError(f"Batch {number} has changed its labels. {_SAME_BATCHES}")
            first += size
            yield values if self._is_sparse else densified(values)

    def with_values(self, folder: str | None) -> Features:
        """In a file, if there is a `folder` for it."""
        if self._is_sparse:
            return Features(stacked(list(self._matrices())), self.schema, self._peers)
        values = self._stored(np.dtype(np.float32), folder)
        if values is None:
            values = self._stored(np.dtype(np.float64), folder)
        return Features(values, self.schema, self._peers)

    def _stored(self, dtype: np.dtype, folder: str | None) -> np.ndarray | None:
        """None if a batch needs a wider type."""
        n_columns, offset = self.schema.n_features, 0
        store = open_store(self.n_rows * n_columns * dtype.itemsize, folder)
        for values in self._matrices():
            if values.dtype.itemsize > dtype.itemsize:
                return None
            store.write(offset, np.ascontiguousarray(to_host(values), dtype))
            offset += values.size * dtype.itemsize
        return store.finish().view(dtype).reshape(self.n_rows, n_columns)

    def with_bins(
        self, max_bin: int, cuts: Cuts | None, folder: str | None, nthread: int
    ) -> Features:
        """Under `cuts`, or else its own."""
        weight = self.fields.weight if cuts is None else None
        cuts = cuts or self._cuts(max_bin, nthread)
        matrices = self._matrices()
        first = next(matrices)
        backend, matrices = self._backend(nthread, first), chain([first], matrices)
        has_absent_zeros = isinstance(first, SparseMatrix) and first.fill == 0
        del first
        with backend.active():
            bins, merged_missing = bin_pieces(backend, matrices, cuts, self.n_rows, folder)
        features = Features.of_bins(bins, self.schema, self._peers, max_bin, weight)
        features.has_absent_zeros, features._merged_missing = has_absent_zeros, merged_missing
        return features

    def _backend(self, nthread: int, values: Any = None) -> Backend:
        work = self.n_rows * self.schema.n_features * ROUNDS_EXPECTED
        return choose_backend(self._iterator._device, nthread, work=work, data=values)

    def _cuts(self, max_bin: int, nthread: int) -> Cuts:
        weight, counts = self.fields.weight, self.schema.category_counts()
        if weight is not None and not self._peers.any(weight.any()):
            raise XGBoostError("Every weight is zero, so there is nothing to learn from.")
        rows = cut_sample.own_sample_rows(self._peers, self.n_rows, max_bin, weight)
        pieces, has_missing, first = [], np.zeros(len(counts), bool), 0
        for values in self._matrices():
            begin, end = np.searchsorted(rows, [first, first + values.shape[0]])
            pieces.append(cut_sample.taken(values, rows[begin:end] - first))
            has_missing |= cut_sample.columns_with_nan(values)
            first += values.shape[0]
        sample = pieces, None if weight is None else weight[rows], has_missing
        backend = self._backend(nthread)
        with backend.active():
            return cut_sample.cuts_of_sample(
                backend, self._peers, *sample, counts, max_bin, self.n_rows
            )


def _row_fields(batch: Batch, n_rows: int, number: int) -> dict[str, np.ndarray]:
    """Copies, since an iterator may fill the same arrays again."""
    given = {name: batch[name] for name in ROW_FIELDS if name in batch}
    fields = {name: read_numbers(given[name], name, copy=True) for name in given.keys() - {"qid"}}
    if "qid" in given:
        fields["qid"] = np.array(to_host(given["qid"])).reshape(-1)
    try:
        checked = Fields(n_rows, 0).updated(copy=False, **fields)
    except XGBoostError as error:
        raise XGBoostError(f"In batch {number}: {error}") from None
    # These two may be given in another shape than by row.
    by_row = {name: getattr(checked, name) for name in fields.keys() & {"weight", "base_margin"}}
    return {name: values for name, values in (fields | by_row).items() if values is not None}


def _joined(parts: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    joined = {}
    for name in ROW_FIELDS:
        pieces = [part.pop(name) for part in parts if name in part]
        if pieces and (len(pieces) < len(parts) or len({p.shape[1:] for p in pieces}) > 1):
            raise XGBoostError(f"Give {name} with every batch or with none, and equally wide.")
        if pieces:
            joined[name] = np.concatenate(pieces)
    return joined
