"""A model at one moment of training, cheap to extend by a round."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from gpuboost.model.forest import Forest
from gpuboost.model.model import Model
from gpuboost.prediction import Predictor

# (earlier chain, latest forest): adding a round copies nothing.
_Chain = tuple["_Chain", Forest] | None


@dataclass(frozen=True, eq=False)
class Snapshot:
    """`base` plus the rounds added since. Immutable, so threads share one without a lock."""

    base: Model  # right in everything but its forest and attributes
    attributes: Mapping[str, str]
    n_rounds: int
    added: _Chain = None

    @classmethod
    def of(cls, model: Model) -> Self:
        return cls(model, model.attributes, model.forest.n_rounds)

    @cached_property
    def model(self) -> Model:
        if self.added is None and self.attributes is self.base.attributes:
            return self.base
        forests, chain = [], self.added
        while chain is not None:
            chain, forest = chain
            forests.append(forest)
        whole = Forest.concatenate([self.base.forest, *reversed(forests)])
        return replace(self.base, forest=whole, attributes=self.attributes)

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.model)

    def with_rounds(self, forest: Forest, earlier: Forest | None = None) -> "Snapshot":
        """`earlier` takes the place of the trees so far."""
        base, added = (replace(self.base, forest=earlier), None) if earlier else self._joined()
        return Snapshot(base, self.attributes, self.n_rounds + forest.n_rounds, (added, forest))

    def with_attributes(self, attributes: Mapping[str, str]) -> "Snapshot":
        base, added = self._joined()
        return Snapshot(base, attributes, self.n_rounds, added)

    def _joined(self) -> tuple[Model, _Chain]:
        """Start from the joined forest, if someone has already paid for it."""
        return (self.model, None) if "model" in vars(self) else (self.base, self.added)
