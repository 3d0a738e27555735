"""The tree methods: each says how the data is laid out for a round's builder."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from gpuboost.backends.interface import Backend, HostBackend, TreeBuilder
from gpuboost.backends.layout import Bins
from gpuboost.backends.plan import Plan
from gpuboost.backends.sparse import densified
from gpuboost.config import warn
from gpuboost.data.bins import bin_values, cut_and_bin
from gpuboost.data.cuts import find_cuts, sample_rows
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

    reads_gradients = False  # if true, `adapt` must see each round's before its trees grow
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
        setting = self.setting
        self.builder = setting.backend.tree_builder(setting.plan, bins, setting.clock, setting.etas)

    def adapt(self, gradients: Any) -> None:
        """The cuts do not depend on the gradients."""


class Approx(Hist):
    """Cuts redrawn each round, from quantiles weighted by the hessian."""

    reads_gradients = True

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.values = setting.values("approx")
        self.rows = sample_rows(setting.plan["n_rows"], setting.max_bin, setting.train.weight)
        self.placed_rows = setting.backend.upload(self.rows)
        self.weights = np.zeros(0)

    def adapt(self, gradients: Any) -> None:
        backend, max_bin = self.setting.backend, self.setting.max_bin
        backend.settle()
        hessians = backend.download(gradients[:, 1][:, self.placed_rows]).astype(np.float64)
        weights = np.nan_to_num(sum(np.abs(hessians)), nan=0, posinf=0)
        if np.array_equal(weights, self.weights):
            return
        self.weights, (values, *others) = weights, self.values
        counts = self.setting.train.features.schema.category_counts()
        cut = partial(find_cuts, backend, values, counts, max_bin, self.rows, weights)
        bins = cut_and_bin(backend, values, cut)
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
