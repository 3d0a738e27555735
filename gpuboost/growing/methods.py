"""The tree methods: each says how the data is laid out for a round's builder."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gpuboost.backends.interface import Backend, TreeBuilder
from gpuboost.backends.layout import Bins
from gpuboost.backends.plan import Plan
from gpuboost.data.bins import bin_values, cut_and_bin
from gpuboost.data.cuts import find_cuts, sample_rows
from gpuboost.data.dataset import Dataset
from gpuboost.errors import XGBoostError


@dataclass(frozen=True)
class Setting:
    backend: Backend
    plan: Plan
    max_bin: int
    train: Dataset
    followers: Sequence[Dataset]  # the evaluation sets, other than the training data
    clock: Any
    etas: Any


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
        datasets = [setting.train, *setting.followers]
        if any(data.features.values is None for data in datasets):
            raise XGBoostError(
                "tree_method='approx' cuts the values anew each round, and a QuantileDMatrix "
                "keeps none. Use a DMatrix."
            )
        self.values = [setting.backend.readable(data.features.values) for data in datasets]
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


METHODS = {"hist": Hist, "approx": Approx}
