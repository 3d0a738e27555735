"""What a model knows about its columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True, eq=False)
class Schema:
    """Column names, types and categories, as training saw them."""

    n_features: int
    names: tuple[str, ...] | None = None
    # XGBoost's spellings: "float", "int", "i" (boolean), "q" (any number), "c" (categorical).
    types: tuple[str, ...] | None = None
    # By feature, for categories known by value: code i means categories[feature][i].
    categories: Mapping[int, np.ndarray] = field(default_factory=dict)
    # By feature, for columns given as bare codes: those that training saw, ascending.
    codes: Mapping[int, np.ndarray] = field(default_factory=dict)
    # How XGBoost, and so its models, read the absent cells of a sparse matrix. Ours read zeros.
    absent_is_missing: bool = False

    def category_counts(self) -> np.ndarray:
        """One more than each feature's largest code, and 0 for a numeric feature."""
        counts = np.zeros(self.n_features, np.int32)
        for feature, values in self.categories.items():
            counts[feature] = max(len(values), 1)
        for feature, codes in self.codes.items():
            counts[feature] = codes.max(initial=0) + 1
        return counts
