"""Out-of-fold predictions, with the model of each fold."""

import copy
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv

from gpuboost.backends.arrays import to_host
from gpuboost.booster.session import custom_scores, squeezed
from gpuboost.config import config_context
from gpuboost.data.dmatrix import DMatrix
from gpuboost.data.fields import row_positions
from gpuboost.errors import XGBoostError, releasing_memory
from gpuboost.params import canonical_values
from gpuboost.prediction import evaluate
from gpuboost.sklearn.estimator import Rows, XGBModel
from gpuboost.sklearn.fitting import Fit
from gpuboost.sklearn.ranker import XGBRanker
from gpuboost.training.splits import Split, placed_for_folds


def _output(model: Any, X: Any, base_margin: Any = None) -> Any:
    predict = model.predict_proba if is_classifier(model) else model.predict
    return predict(X, base_margin=base_margin)


@dataclass(frozen=True, eq=False)
class CrossFit:
    """What `cross_fit` returns. A classifier's predictions are probabilities throughout."""

    oof: np.ndarray  # by row: the mean over the folds that tested it, and NaN if none did
    models: list[XGBModel]
    scores: np.ndarray  # each fold's `metric` on its test rows
    metric: str

    def predict(self, X: Any, base_margin: Any = None) -> Any:
        """The mean of the fold models' predictions."""
        return sum(_output(model, X, base_margin) for model in self.models) / len(self.models)


def _splits(cv: Any, data: DMatrix, groups: Any, classifies: bool) -> list[Split]:
    n_rows, labels = data.num_row(), squeezed(data.dataset().label)
    if groups is not None and isinstance(cv, Integral):
        cv = (StratifiedGroupKFold if classifies and labels.ndim == 1 else GroupKFold)(cv)
    found = check_cv(cv, labels, classifier=classifies).split(np.empty((n_rows, 0)), labels, groups)
    splits = [(row_positions(ins, n_rows), row_positions(outs, n_rows)) for ins, outs in found]
    if not splits or not all(len(outs) for _, outs in splits):
        raise XGBoostError("cv must give at least one fold, and test rows in each.")
    for fold, (ins, outs) in enumerate(splits):
        if len(shared := outs[np.isin(outs, ins, kind="table")]):
            raise XGBoostError(f"Fold {fold} both trains and tests on row {shared[0]}.")
    return splits


def _score(fit: Fit, test: DMatrix) -> tuple[str, float]:
    """The metric that early stopping would watch."""
    booster = fit.estimator.get_booster()
    if metric := fit.functions.get("custom_metric"):
        predictions = booster.predict(test, output_margin="obj" in fit.functions)
        scores = custom_scores(metric, predictions, test)
    else:
        scores = evaluate(booster.model, booster.params, test.dataset())
    if not scores:
        raise XGBoostError("cross_fit needs a metric to score the folds by: set eval_metric.")
    return scores.popitem()


@releasing_memory()
def cross_fit(
    estimator: XGBModel,
    X: Any,
    y: Any,
    cv: Any = 5,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    base_margin: Any = None,
) -> CrossFit:
    """Fit a copy of `estimator` for each fold, and predict the rows that it did not see.

    Parameters
    ----------
    cv : int, scikit-learn splitter, or iterable of (training rows, test rows)
        A number gives scikit-learn's folds: in row order, stratified for a classifier, and
        with `groups` kept whole.
    groups : array-like
        Each row's group. For a ranker they are the queries, unless X has a qid column.

    Test rows never steer training, so to stop early give the estimator `validation_fraction`.
    """
    if not isinstance(estimator, XGBModel):
        raise XGBoostError(
            f"cross_fit takes one of gpuboost's estimators, not {type(estimator).__name__}. "
            "For any other, use scikit-learn's cross_val_predict."
        )
    template, groups = copy.copy(estimator), None if groups is None else to_host(groups)
    names = getattr(X, "column_names", getattr(X, "columns", ()))
    qid = groups if isinstance(estimator, XGBRanker) and "qid" not in names else None
    fit, data, _ = template._set_up(Rows(X, y, sample_weight, base_margin, qid=qid))
    groups = data.dataset().query if groups is None else groups
    splits = _splits(cv, data, groups, is_classifier(estimator))
    if not fit.functions:  # a user's function gets arrays where the user left the data
        with config_context(verbosity=0):  # training gives the warnings
            params = canonical_values({**fit.params, "verbosity": None})
        data = placed_for_folds(data, params, template.get_num_boosting_rounds(), len(splits), 2)

    models: list[XGBModel] = []
    scores, total, counts = [], np.zeros(0), np.zeros(data.num_row())
    for ins, outs in splits:
        fit.run(data.slice(ins, True), groups=None if groups is None else groups[ins])
        test = data.slice(outs, True)
        predictions = to_host(_output(template, test))
        if not models:
            total = np.zeros((len(counts), *predictions.shape[1:]))
        total[outs] += predictions
        counts[outs] += 1
        metric, score = _score(fit, test)
        scores.append(score)
        models.append(copy.copy(template))
    oof = (total.T / np.where(counts, counts, np.nan)).T.astype(predictions.dtype, order="C")
    return CrossFit(oof, models, np.array(scores), metric)
