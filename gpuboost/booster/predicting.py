"""The Booster's methods that predict."""

import operator
from dataclasses import replace
from typing import Any

import numpy as np

from gpuboost.backends import cuda_status
from gpuboost.booster.session import Session, require_base_margin, squeezed
from gpuboost.booster.snapshot import Snapshot
from gpuboost.booster.state import BoosterState
from gpuboost.config import effective_nthread
from gpuboost.data.adapters import to_matrix
from gpuboost.data.dataset import Features
from gpuboost.data.dmatrix import DMatrix
from gpuboost.data.fields import to_base_margin
from gpuboost.data.schema import Schema
from gpuboost.errors import XGBoostError, releasing_memory
from gpuboost.limits import MAX_INTERACTING_FEATURES, check_limit
from gpuboost.prediction import Kind

IterationRange = tuple[int, int] | None


def _schema(snapshot: Snapshot, by_name: bool) -> Schema:
    return snapshot.base.schema if by_name else replace(snapshot.base.schema, names=None)


class Predicting(BoosterState):
    def predict(
        self,
        data: Any,
        output_margin: bool = False,
        *,
        pred_leaf: bool = False,
        pred_contribs: bool = False,
        approx_contribs: bool = False,
        pred_interactions: bool = False,
        validate_features: bool = True,
        training: bool = False,
        iteration_range: IterationRange = (0, 0),
        strict_shape: bool = False,
        ntree_limit: int | None = None,
    ) -> Any:
        """Predict for a DMatrix, or for anything that `inplace_predict` takes.

        Columns are matched by name, or by position with ``validate_features=False``.
        `iteration_range` is half-open, and an end of 0 means all rounds. With dropout,
        `training` leaves out the trees that the next round drops.

        `pred_contribs` gives each feature's SHAP value and then the bias, which add up to the
        margin. `approx_contribs` makes them the changes in the mean along each row's own path,
        and `pred_interactions` divides them among pairs of features.
        """
        explains = pred_contribs or approx_contribs or pred_interactions
        if pred_leaf and (output_margin or explains):
            raise XGBoostError("Ask for pred_leaf alone, without output_margin or SHAP values.")
        if pred_interactions and (pred_contribs or approx_contribs):
            raise XGBoostError(
                "Ask for either pred_interactions or contributions. Interactions are always "
                "exact, and add up to the contributions along their last axis."
            )
        kind: Kind = "leaf" if pred_leaf else "margin" if output_margin else "value"
        if pred_interactions:
            kind = "interactions"
            remedy = "Each row would get a value for every pair: ask for pred_contribs instead."
            check_limit(self.num_features(), MAX_INTERACTING_FEATURES, "features to pair", remedy)
        elif explains:
            kind = "approximate" if approx_contribs else "exact"
        booster = self._as_in_training() if training else self
        return booster._predict(
            data, kind, iteration_range, ntree_limit, None, validate_features, None, strict_shape
        )

    def inplace_predict(
        self,
        data: Any,
        iteration_range: IterationRange = (0, 0),
        predict_type: str = "value",
        missing: float | None = None,
        validate_features: bool = True,
        base_margin: Any = None,
        strict_shape: bool = False,
        *,
        ntree_limit: int | None = None,
    ) -> Any:
        """Predict a "value", "margin" or "leaf" for an array or a frame, on the host or a GPU.

        `missing` defaults to the marker that training used. Threads may call this at once.
        """
        if predict_type not in ("value", "margin", "leaf"):
            raise XGBoostError(f"predict_type is value, margin or leaf, not {predict_type!r}.")
        return self._predict(
            data,
            predict_type,
            iteration_range,
            ntree_limit,
            missing,
            validate_features,
            base_margin,
            strict_shape,
        )

    def _predict(
        self,
        data: Any,
        kind: Any,
        iteration_range: IterationRange,
        ntree_limit: int | None,
        missing: float | None,
        validate_features: bool,
        base_margin: Any,
        strict_shape: bool,
    ) -> Any:
        snapshot = self._snapshot or self._before_the_first_round()
        rounds = self._rounds(snapshot, iteration_range, ntree_limit)
        schema = _schema(snapshot, validate_features)
        missing = snapshot.base.missing if missing is None else missing
        result, margin = None, None
        if isinstance(data, DMatrix):
            dataset = data.dataset(schema, missing)
            features, margin = dataset.features, dataset.base_margin
            session = self._session
            position = session.position(dataset) if session and session.is_callers() else None
            whole = rounds == (0, snapshot.n_rounds) and base_margin is None
            if session and position is not None and whole and kind == "margin":
                # A hand-written training loop asks this every round.
                result = session.predictions(position, True)
        else:
            values, schema = to_matrix(data, schema=schema, missing=missing)
            if base_margin is None and self._is_lone_row(snapshot, values, kind):
                result = snapshot.predictor.predict_row(values, kind, rounds)
                return result if strict_shape else squeezed(result)
            features = Features(values, schema)
        if base_margin is not None:
            margin = to_base_margin(base_margin, features.n_rows)
        if result is None:
            result = self._from_trees(snapshot, features, kind, rounds, margin)
        if not strict_shape:
            return squeezed(result)
        if kind == "leaf":
            return result.reshape(features.n_rows, *self._leaf_shape(rounds, result.shape[1]))
        return result

    def _is_lone_row(self, snapshot: Snapshot, values: Any, kind: str) -> bool:
        """The CPU answers for one host row, with the same bits, before a GPU could receive it."""
        return (
            type(values) is np.ndarray
            and len(values) == 1
            and kind in ("value", "margin")
            and not snapshot.base.needs_base_margin
            and self._params.device != "reference"
        )

    @releasing_memory()
    def _from_trees(
        self,
        snapshot: Snapshot,
        features: Features,
        kind: Any,
        rounds: tuple[int, int],
        base_margin: Any,
    ) -> Any:
        if kind != "leaf":
            require_base_margin(snapshot.base, base_margin, "the data to predict")
        return snapshot.predictor.predict(
            features,
            kind=kind,
            rounds=rounds,
            base_margin=base_margin,
            device=self._device(),
            nthread=effective_nthread(self._params.nthread),
        )

    def _device(self) -> str:
        """A model predicts on whatever is there: the answer is the same on every device."""
        device = self._params.device
        if device.startswith("cuda"):
            status = cuda_status()
            if status.problem or int(device.partition(":")[2] or 0) >= len(status.cards):
                return "auto"
        return device

    def _before_the_first_round(self) -> Snapshot:
        """The intercept that `boost` would start from, for loops that predict before they boost."""
        if not self._cache:
            return self._trained()
        session = Session(
            self._run_params(), self._cache[0], (), None, custom_objective=True, planned_rounds=0
        )
        return Snapshot.of(session.start)

    def _rounds(
        self, snapshot: Snapshot, iteration_range: IterationRange, ntree_limit: int | None
    ) -> tuple[int, int]:
        if iteration_range is None and not ntree_limit:
            return 0, snapshot.n_rounds
        try:
            begin, end = map(operator.index, (0, 0) if iteration_range is None else iteration_range)
        except (TypeError, ValueError):
            raise XGBoostError(
                f"iteration_range is a pair of integers, not {iteration_range!r}."
            ) from None
        if ntree_limit:
            if begin or end:
                raise XGBoostError("Give either ntree_limit or iteration_range.")
            if ntree_limit < 0:
                raise XGBoostError(f"ntree_limit cannot be negative, as {ntree_limit} is.")
            end = min(max(int(ntree_limit) // self._parallel_trees(), 1), snapshot.n_rounds)
        end = end or snapshot.n_rounds
        if not 0 <= begin <= end <= snapshot.n_rounds:
            raise XGBoostError(
                f"iteration_range {(begin, end)} is outside the model's {snapshot.n_rounds} rounds."
            )
        return begin, end
