"""The schema of a table that comes in parts: the one that it would have if it came whole."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from gpuboost.backends.arrays import namespace, to_host
from gpuboost.data.adapters import Table, categorical_features
from gpuboost.data.categories import as_levels, learn_categories
from gpuboost.data.columns import Levels, Value, canonical
from gpuboost.data.schema import Schema
from gpuboost.data.sources import column_title, open_source, some
from gpuboost.errors import XGBoostError


@dataclass(frozen=True)
class Census:
    """What some rows show of the columns."""

    n_features: int
    names: tuple[str, ...] | None
    types: tuple[str, ...] | None
    categories: dict[int, set[Value]]
    codes: dict[int, np.ndarray]
    has_numbers: set[int]  # the numeric features of a frame that are not missing throughout

    @classmethod
    def of(cls, data: Any, table: Table) -> "Census":
        """`table` is `data`, read on its own."""
        schema, categories, has_numbers = table.schema, {}, set()
        # A schema spells numbers that are not whole as text, which sorts differently.
        source = open_source(data, by_column=True) if schema.categories else None
        for feature, known in schema.categories.items():
            assert source
            levels, spelt = as_levels(source.column(feature)), set(map(str, known.tolist()))
            found = (canonical(levels.values[level]) for level in levels.present())
            categories[feature] = {value for value in found if str(value) in spelt}
        if schema.types and hasattr(table.values, "ndim"):
            is_empty = to_host(namespace(table.values).isnan(table.values).all(axis=0))
            has_numbers = {*np.flatnonzero(~is_empty).tolist()}
            has_numbers -= {*categorical_features(schema.types)}
        codes = dict(schema.codes)
        return cls(schema.n_features, schema.names, schema.types, categories, codes, has_numbers)

    def __or__(self, other: "Census") -> "Census":
        if (self.n_features, self.names) != (other.n_features, other.names):
            one, two = (some(each.names or [each.n_features], 12) for each in (self, other))
            raise XGBoostError(f"Every batch needs the same columns, not {one} and {two}.")
        types = self.types or other.types
        if self.types and other.types:
            types = tuple(map(_wider, self.types, other.types))
        has_numbers = self.has_numbers | other.has_numbers
        for feature in has_numbers.intersection(categorical_features(types)):
            raise XGBoostError(
                f"{column_title(self.names, feature)} holds numbers in one batch, and text or "
                "categories in another. Give it one type throughout."
            )
        categories = {
            feature: self.categories.get(feature, set()) | other.categories.get(feature, set())
            for feature in sorted({*self.categories, *other.categories})
        }
        codes = self.codes | {
            feature: np.union1d(own, self.codes.get(feature, own))
            for feature, own in other.codes.items()
        }
        return Census(self.n_features, self.names, types, categories, codes, has_numbers)


def _wider(one: str, other: str) -> str:
    return one if one == other else "c" if "c" in (one, other) else "float"


def schema_of(censuses: list[Census]) -> Schema:
    whole, categories = reduce(Census.__or__, censuses), {}
    for feature, values in whole.categories.items():
        levels, title = (
            Levels(np.arange(len(values)), [*values]),
            column_title(whole.names, feature),
        )
        categories[feature] = learn_categories(levels, np.nan, title)[1]
    return Schema(whole.n_features, whole.names, whole.types, categories, whole.codes)
