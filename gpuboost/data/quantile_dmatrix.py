"""XGBoost's matrices that keep only their bins, in memory or in a file."""

import math
from collections.abc import Iterable
from typing import Any

from gpuboost.config import effective_nthread, warn
from gpuboost.data.adapters import check_missing
from gpuboost.data.batches import BatchedTable
from gpuboost.data.categories import Categories
from gpuboost.data.dataset import Features
from gpuboost.data.dmatrix import DataSplitMode, DMatrix
from gpuboost.data.iterator import DataIter
from gpuboost.data.store import cache_folder
from gpuboost.errors import XGBoostError
from gpuboost.params import parse_params


class QuantileDMatrix(DMatrix):
    """A DMatrix that keeps only its bins, which take a quarter of the memory or less.

    Parameters
    ----------
    max_bin : int, optional
        Training must use the same number. The default is that of `ref`, or 256.
    ref : DMatrix, optional
        The training matrix, whose cuts and categories a validation matrix must share.
    """

    ref: DMatrix | None = None

    def __init__(
        self,
        data: Any,
        label: Any = None,
        *,
        weight: Any = None,
        base_margin: Any = None,
        missing: float | None = None,
        silent: bool = False,
        feature_names: Iterable[str] | None = None,
        feature_types: Iterable[str] | Categories | None = None,
        nthread: int | None = None,
        max_bin: int | None = None,
        ref: DMatrix | None = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_weights: Any = None,
        enable_categorical: bool = True,
        max_quantile_batches: int | None = None,
        data_split_mode: DataSplitMode = DataSplitMode.ROW,
    ) -> None:
        if max_quantile_batches is not None:
            warn("max_quantile_batches has no effect: the cuts come from one sample of all rows.")
        if ref is not None:
            if not isinstance(ref, DMatrix):
                raise XGBoostError(f"ref must be a DMatrix, not {type(ref).__name__}.")
            feature_types = ref.get_categories()
            max_bin = ref._max_bin() if max_bin is None else max_bin
            missing = ref.missing if math.isnan(check_missing(missing)) else missing
        params = parse_params({"max_bin": max_bin, "nthread": nthread})
        self.max_bin, self.ref = params.max_bin, ref
        self._threads = effective_nthread(params.nthread)
        if isinstance(data, DataIter) and weight is not None:
            raise XGBoostError("The cuts depend on the weights, so give them with each batch.")
        self._read(
            data,
            copy=False,
            missing=missing,
            silent=silent,
            feature_names=feature_names,
            feature_types=feature_types,
            nthread=nthread,
            enable_categorical=enable_categorical,
            data_split_mode=data_split_mode,
        )
        self.set_info(
            label=label,
            weight=weight,
            base_margin=base_margin,
            group=group,
            qid=qid,
            label_lower_bound=label_lower_bound,
            label_upper_bound=label_upper_bound,
            feature_weights=feature_weights,
        )
        if not isinstance(data, DataIter):
            weights = (self if ref is None else ref)._fields.weight
            like = None if ref is None else ref._features
            self._features.quantise(self.max_bin, weights, like, self._threads)

    def _from_batches(self, batches: BatchedTable, iterator: DataIter) -> Features:
        cuts, max_bin = None, self.max_bin
        if self.ref is not None:
            cuts = self.ref._features.cuts(max_bin, self.ref._fields.weight)
            max_bin = self.ref._max_bin()
        return batches.with_bins(max_bin, cuts, self._cache_folder(iterator), self._threads)


class ExtMemQuantileDMatrix(QuantileDMatrix):
    """A QuantileDMatrix of a DataIter's batches, whose bins are mapped from a file.

    The file is in the folder of the iterator's `cache_prefix`, or else in the system's
    temporary one, and is gone when the matrix is. The other arguments are QuantileDMatrix's.
    """

    def __init__(
        self, data: DataIter, *, cache_host_ratio: float | None = None, **options: Any
    ) -> None:
        if not isinstance(data, DataIter):
            raise XGBoostError(
                f"ExtMemQuantileDMatrix reads a DataIter, not {type(data).__name__}."
            )
        if cache_host_ratio is not None:
            warn("cache_host_ratio has no effect: a GPU keeps as many pages as it has room for.")
        super().__init__(data, **options)

    def _cache_folder(self, iterator: DataIter) -> str:
        return cache_folder(iterator.cache_prefix)
