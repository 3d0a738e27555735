"""The tree methods: each says how the data is laid out for a round's builder."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from gpuboost.backends.interface import Backend, HostBackend, TreeBuilder
from gpuboost.backends.layout import Bins, StreamedBins
from gpuboost.backends.plan import Plan
from gpuboost.backends.shared import SharedBuilder
from gpuboost.backends.sparse import densified
from gpuboost.backends.workspace import Workspace
from gpuboost.config import warn
from gpuboost.data.bins import bin_values
from gpuboost.data.cut_sample import own_sample_rows
from gpuboost.data.dataset import Dataset
from gpuboost.errors import XGBoostError
from gpuboost.params import Params


@dataclass(frozen=True)
class Setting:
    backend: Backend
    plan: Plan
    max_bin: int
    train: Dataset
    followers: Sequence[Dataset]  # the evaluation sets, other than the training data
    clock: Any
    etas: Any

    def values(self, method: str) -> list[Any]:
        """The matrices of the training data and its followers."""
        datasets = [self.train, *self.followers]
        if any(data.features.values is None for data in datasets):
            raise XGBoostError(
                f"tree_method={method!r} reads the values themselves, and a QuantileDMatrix "
                "keeps only their bins. Use a DMatrix."
            )
        return [self.backend.readable(data.features.values) for data in datasets]


class Hist:
    """One set of cuts for the whole fit."""

    can_be_captured = True
    builder: TreeBuilder
    tables: list[Any]  # what the builder reads of each follower

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        backend, train = setting.backend, setting.train
        bins = train.features.bins(backend, setting.max_bin, train.weight)
        self.tables = [data.features.bins_under(backend, bins.cuts) for data in setting.followers]
        self._build_on(bins)

    @staticmethod
    def device(params: Params) -> str:
        """Where to run. A method refuses here the parameters that it cannot follow."""
        return params.device

    def _build_on(self, bins: Bins) -> None:
        """Pages and workers are ways to sum a histogram, and neither can be captured."""
        setting, plan = self.setting, self.setting.plan
        backend: Any = setting.backend
        build = backend.tree_builder
        if any(isinstance(table, StreamedBins) for table in (bins, *self.tables)):
            from gpuboost.backends.cuda import paged

            self.can_be_captured = False
            self.tables = [
                paged.Pages(backend, table) if isinstance(table, StreamedBins) else table
                for table in self.tables
            ]
            if isinstance(bins, StreamedBins):
                kind = paged.PagedVectorBuilder if plan["is_vector"] else paged.PagedBuilder
                build = partial(kind, backend)
        self.builder = build(plan, bins, setting.clock, setting.etas)
        if not plan.peers.is_alone:
            self.can_be_captured = False
            if isinstance(self.builder, Workspace):  # the reference sums as it builds
                self.builder = SharedBuilder(self.builder)

    def adapt(self, gradients: Any) -> None:
        """The cuts do not depend on the gradients."""


class Approx(Hist):
    """Cuts redrawn each round, from quantiles weighted by the hessian."""

    can_be_captured = False  # `adapt` must see each round's gradients before its trees grow

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.values = setting.values("approx")
        train = setting.train
        self.rows = own_sample_rows(
            train.peers, train.features.n_rows, setting.max_bin, train.weight
        )
        self.placed_rows = setting.backend.upload(self.rows)
        self.weights = np.zeros(0)

    def adapt(self, gradients: Any) -> None:
        backend, max_bin = self.setting.backend, self.setting.max_bin
        backend.settle()
        hessians = backend.download(gradients[:, 1][:, self.placed_rows]).astype(np.float64)
        weights = np.nan_to_num(sum(np.abs(hessians)), nan=0, posinf=0)
        train = self.setting.train
        if not train.peers.any(not np.array_equal(weights, self.weights)):
            return
        self.weights, (values, *others) = weights, self.values
        bins = train.features.bin_by_sample(backend, values, max_bin, self.rows, weights)
        self.tables = [bin_values(backend, other, bins.cuts)[0] for other in others]
        self._build_on(bins)


class Exact(Hist):
    """No cuts: a node may split between any two of its values. Trees grow, then are pruned."""

    def __init__(self, setting: Setting) -> None:
        schema = setting.train.features.schema
        for feature in np.flatnonzero(schema.category_counts()).tolist():
            raise XGBoostError(
                f"Column {schema.names[feature] if schema.names else feature!r} is categorical, "
                "and tree_method='exact' splits only numbers. Use 'hist', or one-hot encode it."
            )
        values, *self.tables = map(densified, setting.values("exact"))
        growing = replace(setting.plan, rules=setting.plan.rules.copy())
        gamma, growing.rules["gamma"] = float(growing.rules["gamma"]), 0
        backend = cast(HostBackend, setting.backend)
        self.builder = backend.exact_builder(growing, values, gamma, setting.clock, setting.etas)

    @staticmethod
    def device(params: Params) -> str:
        if params.device.startswith("cuda"):
            raise XGBoostError(
                f"tree_method='exact' runs on the CPU only, not on device={params.device!r}. "
                "Use device='cpu', or tree_method='hist' with a large max_bin."
            )
        if params.max_leaves:
            raise XGBoostError(
                "tree_method='exact' grows whole levels, so it cannot keep to max_leaves. "
                "Limit max_depth instead, or use tree_method='hist'."
            )
        if params.max_bin != Params.max_bin:
            warn("max_bin has no effect with tree_method='exact'.", params.verbosity)
        return "cpu" if params.device == "auto" else params.device


METHODS = {"hist": Hist, "approx": Approx, "exact": Exact}
