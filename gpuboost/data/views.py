"""A DMatrix's features as each model needs to see them, kept so that bins are reused."""

import copy
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpuboost.data.adapters import Table, categorical_features, read_table
from gpuboost.data.dataset import Dataset, Features
from gpuboost.data.fields import Fields
from gpuboost.data.schema import Schema
from gpuboost.errors import XGBoostError


class Views:
    """The features as they were read, and their latest alignment to another schema."""

    def __init__(self, own: Features, declared: Mapping[int, np.ndarray]) -> None:
        self.own = own
        self.declared = declared
        self._latest: tuple[Schema, float | None, Features] = own.schema, None, own
        # By whether they are over the features as read.
        self._datasets: dict[bool, tuple[Fields, Dataset]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds nothing of a GPU's, so it loads on any machine."""
        return Views, (self.own.on_host(), self.declared)

    def table(self) -> Table:
        if self.own.values is None:
            raise XGBoostError("A QuantileDMatrix is binned already, and no longer has its values.")
        return Table(self.own.values, self.own.schema, self.declared)

    def dataset(self, fields: Fields, schema: Schema | None, missing: float) -> Dataset:
        features = self._aligned(
            schema or self.own.schema, None if math.isnan(missing) else missing
        )
        held = self._datasets.get(features is self.own)
        if held is not None and held[0] is fields and held[1].features is features:
            return held[1]
        feature_weights = fields.feature_weights
        if feature_weights is not None and self.own.schema.names and features.schema.names:
            by_name = dict(zip(self.own.schema.names, feature_weights, strict=True))
            feature_weights = np.array([by_name[name] for name in features.schema.names])
        dataset = Dataset(
            features,
            fields.label,
            fields.weight,
            fields.base_margin,
            feature_weights,
            fields.label_lower_bound,
            fields.label_upper_bound,
            fields.query,
        )
        self._datasets[features is self.own] = fields, dataset
        return dataset

    def _aligned(self, schema: Schema, marker: float | None) -> Features:
        if marker is None and schema is self.own.schema:
            return self.own
        latest_schema, latest_marker, features = self._latest
        if marker != latest_marker or not _equal(schema, latest_schema):
            features = self._align(schema, marker)
        self._latest = schema, marker, features
        return features

    def _align(self, schema: Schema, marker: float | None) -> Features:
        as_it_is = marker is None and not (schema.absent_is_missing and self.own.has_absent_zeros)
        if as_it_is and _equal(schema, self.own.schema):
            return self.own
        if as_it_is and _same_matrix(schema, self.own.schema):
            return relabelled(self.own, schema)
        if self.own.values is None and schema.absent_is_missing and self.own.has_absent_zeros:
            raise XGBoostError(
                "A model from XGBoost takes the absent cells of a sparse matrix as missing, and "
                "this QuantileDMatrix has binned them as zeros. Use a DMatrix."
            )
        if self.own.values is None:
            raise XGBoostError(
                "This QuantileDMatrix differs from the model in its feature_names, number of "
                "features, categories or missing value, and is binned already. Build it with ref= "
                "the training matrix, or use a DMatrix."
            )
        return Features(read_table(self.table(), schema=schema, missing=marker).values, schema)


def relabelled(features: Features, schema: Schema) -> Features:
    """The same values and bins, under other names."""
    twin = copy.copy(features)
    twin.schema = schema
    return twin


def _equal(one: Schema, other: Schema) -> bool:
    same_labels = all(
        getattr(one, name) == getattr(other, name)
        for name in ("names", "types", "absent_is_missing")
    )
    return one is other or (same_labels and _same_matrix(one, other))


def _same_matrix(one: Schema, other: Schema) -> bool:
    """Whether a matrix made for one schema would be the same for the other."""
    return (
        one.n_features == other.n_features
        and (one.names is None or other.names in (None, one.names))
        and categorical_features(one.types) == categorical_features(other.types)
        and all(
            ours.keys() == theirs.keys() and all(np.array_equal(ours[f], theirs[f]) for f in ours)
            for ours, theirs in ((one.categories, other.categories), (one.codes, other.codes))
        )
    )
