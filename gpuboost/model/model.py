"""Everything that a model file holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpuboost.data.schema import Schema
from gpuboost.model.forest import Forest


@dataclass(frozen=True, eq=False)
class Model:
    """An immutable trained model.

    A row's margin is ``intercept + float64(sum of its leaves)``, where the leaves are added
    in float32, in tree order, from zero. A base margin takes the intercept's place.
    """

    forest: Forest
    schema: Schema
    objective: str  # XGBoost's name
    intercept: np.ndarray  # float64 margins, one per output
    # The parameters that shaped the model and differ from their defaults, by canonical name.
    params: Mapping[str, Any] = field(default_factory=dict)
    # The user's attributes, with best_iteration and best_score.
    attributes: Mapping[str, str] = field(default_factory=dict)
    # JSON values that gpuboost's own layers keep with the model, such as class labels.
    metadata: Mapping[str, Any] = field(default_factory=dict)
    missing: float = np.nan  # the value that marked a missing cell in training
    needs_base_margin: bool = False
    float64_output: bool = False  # float32 would lose the spread of the labels
    from_xgboost: bool = False

    def __post_init__(self) -> None:
        if self.schema is not None and self.schema.absent_is_missing != self.from_xgboost:
            schema = replace(self.schema, absent_is_missing=self.from_xgboost)
            object.__setattr__(self, "schema", schema)
        if (np.abs(self.intercept) > np.finfo(np.float32).max).any():
            object.__setattr__(self, "float64_output", True)

    @property
    def n_outputs(self) -> int:
        return len(self.intercept)
