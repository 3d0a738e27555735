"""An estimator's call of `train`, on matrices that are read already."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from gpuboost.booster import Booster
from gpuboost.booster.session import squeezed
from gpuboost.callback import ANY_NUMBER, EarlyStopping, TrainingCallback
from gpuboost.data.dmatrix import DMatrix
from gpuboost.errors import XGBoostError
from gpuboost.params import parse_params
from gpuboost.params.table import CANONICAL
from gpuboost.training import train
from gpuboost.training.splits import hold_out

_PATIENCE = 30  # where validation_fraction is the only sign that early stopping is wanted


class _Keeper(TrainingCallback):
    """Hands the model to the estimator, before the user's callbacks see it or can fail."""

    def __init__(self, fit: "Fit") -> None:
        self.fit = fit

    def rounds_ahead(self, epoch: int) -> int:
        return ANY_NUMBER

    def on_success(self, model: Any) -> None:
        self.fit.estimator._Booster = self.fit.finish(model)

    def on_failure(self, error: BaseException) -> None:
        if isinstance(error, KeyboardInterrupt) and hasattr(error, "booster"):
            self.on_success(error.booster)


@dataclass(frozen=True)
class Fit:
    estimator: Any
    params: dict[str, Any]
    functions: dict[str, Any]  # `obj` and `custom_metric`, where there are any
    patience: int | None
    callbacks: list[TrainingCallback]
    start: Booster | None
    reweigh: Callable[[np.ndarray, np.ndarray | None], np.ndarray] | None
    finish: Callable[[Booster], Booster]

    def run(
        self,
        dtrain: DMatrix,
        evals: Sequence[DMatrix] = (),
        verbose: bool | int | None = False,
        groups: np.ndarray | None = None,
    ) -> None:
        """Leave the estimator fitted. Rows of one of `groups` are held out together."""
        if self.reweigh is not None:
            data = dtrain.dataset()
            dtrain.set_weight(self.reweigh(squeezed(data.label), data.weight))
        patience = self.patience
        if self.estimator.validation_fraction is not None:
            held = self._held_out(dtrain, groups)
            dtrain, evals = dtrain.slice(~held, True), [*evals, dtrain.slice(held, True)]
            if patience is None and not any(isinstance(c, EarlyStopping) for c in self.callbacks):
                patience = _PATIENCE
        train(
            self.params,
            dtrain,
            self.estimator.get_num_boosting_rounds(),
            [(data, f"validation_{index}") for index, data in enumerate(evals)],
            early_stopping_rounds=patience,
            verbose_eval=verbose,
            xgb_model=self.start,
            callbacks=[_Keeper(self), *self.callbacks],
            time_budget=self.estimator.time_budget,
            **self.functions,
        )

    def _held_out(self, dtrain: DMatrix, groups: np.ndarray | None) -> np.ndarray:
        share, data = self.estimator.validation_fraction, dtrain.dataset()
        if not isinstance(share, Real) or not 0 < float(share) < 1:
            raise XGBoostError(f"validation_fraction is above 0 and below 1, not {share!r}.")
        seeds = {name: v for name, v in self.params.items() if CANONICAL.get(name) == "seed"}
        seed, labels = parse_params(seeds).seed, squeezed(data.label)
        groups = data.query if groups is None else groups
        if groups is not None:
            distinct, members = np.unique(groups, return_inverse=True)
            held = hold_out(np.zeros(len(distinct), np.intp), float(share), seed)[members]
        elif is_classifier(self.estimator) and labels.ndim == 1:
            held = hold_out(labels.astype(np.intp), float(share), seed)
        else:
            held = hold_out(np.zeros(len(labels), np.intp), float(share), seed)
        if not held.any():
            raise XGBoostError(
                f"validation_fraction={share} holds out none of the {len(held):,} rows: there are "
                f"too few {'rows' if groups is None else 'groups'} for it. Raise it."
            )
        return held
