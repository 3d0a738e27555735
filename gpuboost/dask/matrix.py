"""XGBoost's DaskDMatrix and DaskQuantileDMatrix: a table's partitions, kept on their workers."""

from collections.abc import Iterable
from typing import Any

import dask
import numpy as np
from distributed import Client

from gpuboost.config import warn
from gpuboost.dask import parts
from gpuboost.dask.watching import Watch, client_or_default
from gpuboost.data.adapters import check_missing
from gpuboost.errors import XGBoostError
from gpuboost.params import parse_params


class DaskDMatrix:
    """Computes the partitions of Dask arrays or frames, which are partitioned alike.

    The arguments are DMatrix's. Queries are given by `qid`, in any order, and weights by row.
    """

    is_quantised = False
    max_bin: int | None = None
    ref: "DaskDMatrix | None" = None

    def __init__(
        self,
        client: Client | None,
        data: Any,
        label: Any = None,
        *,
        weight: Any = None,
        base_margin: Any = None,
        missing: float | None = None,
        silent: bool = False,
        feature_names: Iterable[str] | None = None,
        feature_types: Iterable[str] | None = None,
        group: Any = None,
        qid: Any = None,
        label_lower_bound: Any = None,
        label_upper_bound: Any = None,
        feature_weights: Any = None,
        enable_categorical: bool = True,
    ) -> None:
        if group is not None:
            raise XGBoostError("On Dask, give each row's query as qid, in place of group.")
        if getattr(data, "ndim", 2) != 2:
            raise XGBoostError(f"The data needs rows and columns, not {data.ndim} dimension(s).")
        client = client_or_default(client)
        fields = {
            "label": label,
            "weight": weight,
            "base_margin": base_margin,
            "qid": qid,
            "label_lower_bound": label_lower_bound,
            "label_upper_bound": label_upper_bound,
        }
        self.collections = {"data": data} | {k: v for k, v in fields.items() if v is not None}
        self.missing, self.silent = check_missing(missing), silent
        self.feature_names = None if feature_names is None else list(feature_names)
        self.feature_types = feature_types
        self.feature_weights = None if feature_weights is None else np.asarray(feature_weights)
        self.enable_categorical = enable_categorical

        watch, make = Watch(client), dask.delayed(parts.make_part)
        blocks = enumerate(parts.blocks_of(self.collections))
        self.parts = client.compute([make(index, [*own], *own.values()) for index, own in blocks])
        self.sizes = watch.results(client.map(parts.count_rows, self.parts))
        # Where each partition starts; queries may since have taken rows to other parts.
        self.first_rows = np.cumsum([0, *self.sizes])
        if qid is not None and sum(self.sizes):
            queries = watch.results(client.map(parts.list_queries, self.parts))
            self.parts = client.compute(parts.with_queries_together(self.parts, queries))
            self.sizes = watch.results(client.map(parts.count_rows, self.parts))

    def num_row(self) -> int:
        return int(self.first_rows[-1])

    def num_col(self) -> int:
        return int(self.collections["data"].shape[1])

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.num_row()} rows and {self.num_col()} columns>"


class DaskQuantileDMatrix(DaskDMatrix):
    """A DaskDMatrix of which training keeps only the bins, and so no second copy of the values.

    `max_bin` defaults to training's. An evaluation set takes the training matrix's bins, so
    that is the only `ref` there can be.
    """

    is_quantised = True

    def __init__(
        self,
        client: Client | None,
        data: Any,
        label: Any = None,
        *,
        max_bin: int | None = None,
        ref: DaskDMatrix | None = None,
        max_quantile_batches: int | None = None,
        **options: Any,
    ) -> None:
        if max_quantile_batches is not None:
            warn("max_quantile_batches has no effect: the cuts come from one sample of all rows.")
        self.max_bin = None if max_bin is None else parse_params({"max_bin": max_bin}).max_bin
        self.ref = ref
        super().__init__(client, data, label, **options)
