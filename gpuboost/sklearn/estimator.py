"""Fitting and predicting, as every estimator does them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from gpuboost.booster import Booster
from gpuboost.booster.predicting import IterationRange
from gpuboost.callback import TrainingCallback
from gpuboost.data.dmatrix import DMatrix
from gpuboost.data.schema import Schema
from gpuboost.errors import XGBoostError, releasing_memory
from gpuboost.formulas.loss import Loss
from gpuboost.params.table import SPECS
from gpuboost.sklearn.fitted import Fitted
from gpuboost.sklearn.fitting import Fit
from gpuboost.sklearn.functions import Metrics, adapt_objective

_DEFAULT_ROUNDS = 100


@dataclass(frozen=True)
class Rows:
    X: Any
    y: Any
    weight: Any = None
    base_margin: Any = None
    group: Any = None
    qid: Any = None
    # From the labels and weights of the rows that a fit is given, the weights to train with.
    reweigh: Callable[[np.ndarray, np.ndarray | None], np.ndarray] | None = None

    def is_same(self, other: "Rows") -> bool:
        return all(value is vars(other)[name] for name, value in vars(self).items())


def evaluation_rows(eval_set: Any, **fields: tuple[str, Any]) -> list[Rows]:
    """Each of `fields` is the name of an argument and its list, with an entry for each set."""
    pairs = list(eval_set or ())
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise XGBoostError("eval_set is a list of (X, y) pairs, such as [(X_test, y_test)].")
    for name, given in fields.values():
        if given is not None and len(given) != len(pairs):
            raise XGBoostError(f"{name} has {len(given)} entries, and eval_set {len(pairs)}.")
    lists = {field: given for field, (_, given) in fields.items() if given is not None}
    return [
        Rows(*pair, **{field: given[place] for field, given in lists.items()})
        for place, pair in enumerate(pairs)
    ]


class XGBModel(Fitted):
    """Boosted trees for any objective. An argument left at None takes the Booster's default.

    Besides the parameters of `train`, under any of their names, it takes `n_estimators`
    (100 rounds), `early_stopping_rounds`, `callbacks`, `importance_type`, and the `missing`,
    `feature_types` and `feature_weights` of DMatrix. `objective` may come from `gpuboost.loss`
    or be a function (y_true, margin) -> (gradient, hessian), and `eval_metric` may be one
    (y_true, y_pred) -> score.

    `validation_fraction` holds out that share of the rows to stop early on, and `time_budget`
    bounds the seconds of training.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags

    def get_xgb_params(self) -> dict[str, Any]:
        """The arguments that are parameters of `train`, with a seed drawn from any generator."""
        params = self._booster_arguments()
        if isinstance(self.random_state, np.random.RandomState | np.random.Generator):
            params["random_state"] = int.from_bytes(self.random_state.bytes(4), "little") >> 1
        return params

    def get_num_boosting_rounds(self) -> int:
        if self.n_estimators is not None:
            return self.n_estimators
        given = (self._extra_arguments().get(alias) for alias in SPECS["n_estimators"].aliases)
        return next((rounds for rounds in given if rounds is not None), _DEFAULT_ROUNDS)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        verbose: bool | int | None = True,
        xgb_model: Any = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
        feature_weights: Any = None,
        eval_metric: Any = None,
        early_stopping_rounds: int | None = None,
        callbacks: Sequence[TrainingCallback] | None = None,
    ) -> Self:
        """Train afresh, or on from `xgb_model`: an estimator, a Booster, a path or bytes.

        The last four arguments stand in for the constructor's, for this fit only. A function
        given as `eval_metric` here is one of scikit-learn's, or takes (prediction, dmatrix).
        After Ctrl-C the estimator holds the rounds so far.
        """
        held_out = evaluation_rows(
            eval_set,
            weight=("sample_weight_eval_set", sample_weight_eval_set),
            base_margin=("base_margin_eval_set", base_margin_eval_set),
        )
        rows = Rows(X, y, sample_weight, base_margin)
        overrides = feature_weights, eval_metric, early_stopping_rounds, callbacks
        return self._fit(rows, held_out, verbose, xgb_model, *overrides)

    @releasing_memory()
    def _fit(
        self,
        rows: Rows,
        held_out: list[Rows],
        verbose: bool | int | None,
        xgb_model: Any,
        feature_weights: Any,
        eval_metric: Any,
        early_stopping_rounds: int | None,
        callbacks: Sequence[TrainingCallback] | None,
    ) -> Self:
        if isinstance(xgb_model, XGBModel):
            xgb_model = xgb_model.get_booster()
        start = None if xgb_model is None else Booster(model_file=xgb_model)
        overrides = feature_weights, eval_metric, early_stopping_rounds, callbacks
        fit, dtrain, evals = self._set_up(rows, held_out, start, *overrides)
        fit.run(dtrain, evals, False if verbose is True and not evals else verbose)
        return self

    def _set_up(
        self,
        rows: Rows,
        held_out: Sequence[Rows] = (),
        start: Booster | None = None,
        feature_weights: Any = None,
        eval_metric: Any = None,
        early_stopping_rounds: int | None = None,
        callbacks: Sequence[TrainingCallback] | None = None,
    ) -> tuple[Fit, DMatrix, list[DMatrix]]:
        """How to train, with the matrices of `rows` and of `held_out`."""
        if rows.y is None:
            raise XGBoostError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        params = self.get_xgb_params()
        functions = self._take_functions(params, eval_metric)
        stopping, callbacks = self._round_control(early_stopping_rounds, callbacks)
        (rows, *held_out), finish = self._prepare([rows, *held_out], params, start)

        if feature_weights is None:
            feature_weights = self.feature_weights
        dtrain = self._matrix(rows, None if start is None else start.model.schema, feature_weights)
        schema = dtrain.dataset().features.schema
        evals = [dtrain if each.is_same(rows) else self._matrix(each, schema) for each in held_out]
        callbacks = list(callbacks or ())
        return (
            Fit(self, params, functions, stopping, callbacks, start, rows.reweigh, finish),
            dtrain,
            evals,
        )

    def _round_control(self, early_stopping_rounds: Any, callbacks: Any) -> tuple[Any, Any]:
        return (
            self.early_stopping_rounds if early_stopping_rounds is None else early_stopping_rounds,
            self.callbacks if callbacks is None else callbacks,
        )

    def _take_functions(self, params: dict[str, Any], fit_metric: Any) -> dict[str, Any]:
        """Move the user's functions out of `params`, into the arguments of `train`."""
        arguments: dict[str, Any] = {}
        if isinstance(params["objective"], Loss):
            params["loss"] = params.pop("objective")
        elif callable(params["objective"]):
            arguments["obj"] = adapt_objective(params.pop("objective"))
        given = params["eval_metric"] if fit_metric is None else fit_metric
        metrics = list(given) if isinstance(given, list | tuple) else [given]
        params["eval_metric"] = [m for m in metrics if m is not None and not callable(m)] or None
        if functions := list(filter(callable, metrics)):
            arguments["custom_metric"] = self._metrics(functions, fit_metric is not None)
        return arguments

    def _metrics(self, functions: list[Callable[..., Any]], take_dmatrix: bool) -> Metrics:
        return Metrics(functions, take_dmatrix)

    def _prepare(
        self, sets: list[Rows], params: dict[str, Any], start: Booster | None
    ) -> tuple[list[Rows], Callable[[Booster], Booster]]:
        """Suit the labels, training set first, and `params` to the task.

        The function returned completes the trained Booster; a failed fit changes nothing.
        """
        return sets, lambda booster: booster

    def _matrix(self, rows: Rows, schema: Schema | None, feature_weights: Any = None) -> DMatrix:
        return DMatrix._borrowing(
            rows.X,
            rows.y,
            schema=schema,
            weight=rows.weight,
            base_margin=rows.base_margin,
            group=rows.group,
            qid=rows.qid,
            missing=self.missing,
            feature_types=self.feature_types,
            feature_weights=feature_weights,
            enable_categorical=self.enable_categorical,
        )

    def _predict(
        self,
        X: Any,
        kind: str,
        validate_features: bool,
        base_margin: Any,
        iteration_range: IterationRange,
        ntree_limit: int | None,
    ) -> Any:
        booster = self.get_booster()
        if isinstance(X, np.ndarray) and X.ndim == 2 and X.shape[1] != booster.num_features():
            raise XGBoostError(  # in the words that scikit-learn's checks look for
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                f"{booster.num_features()} features as input."
            )
        return booster.inplace_predict(
            X,
            iteration_range,
            kind,
            validate_features=validate_features,
            base_margin=base_margin,
            ntree_limit=ntree_limit,
        )

    def predict(
        self,
        X: Any,
        output_margin: bool = False,
        *,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: IterationRange = None,
        ntree_limit: int | None = None,
    ) -> Any:
        kind = "margin" if output_margin else "value"
        return self._predict(X, kind, validate_features, base_margin, iteration_range, ntree_limit)

    def apply(
        self, X: Any, iteration_range: IterationRange = None, *, ntree_limit: int | None = None
    ) -> Any:
        """The leaf that each row reaches in each tree."""
        return self._predict(X, "leaf", True, None, iteration_range, ntree_limit)


class XGBRegressor(RegressorMixin, XGBModel):
    """Boosted trees for one numeric target or several. See XGBModel for the arguments."""

    def __init__(self, *, objective: Any = "reg:squarederror", **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
