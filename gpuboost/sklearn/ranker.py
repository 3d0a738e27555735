"""The ranker: scores that order the documents of each query."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from gpuboost.backends.arrays import to_host
from gpuboost.booster import Booster
from gpuboost.callback import TrainingCallback
from gpuboost.data.dmatrix import DMatrix
from gpuboost.errors import XGBoostError
from gpuboost.objectives.grouping import Grouping
from gpuboost.sklearn.estimator import Rows, XGBModel, evaluation_rows
from gpuboost.sklearn.functions import Metrics, name_of

_QID = "qid"


def _without_qid(X: Any) -> tuple[Any, Any]:
    """A frame may carry its query ids as a column, so that scikit-learn splits them with it."""
    names = list(getattr(X, "column_names", getattr(X, "columns", ())))
    if _QID not in names:
        return X, None
    others = [name for name in names if name != _QID]
    return (X.select(others) if hasattr(X, "column_names") else X[others]), X[_QID]


def _with_queries(rows: Rows, role: str, arguments: str) -> Rows:
    X, column = _without_qid(rows.X)
    if column is not None and (rows.qid is not None or rows.group is not None):
        raise XGBoostError(f"{role} has a qid column, so leave out {arguments}.")
    if column is None and rows.qid is None and rows.group is None:
        raise XGBoostError(f"{role} needs queries: pass {arguments}, or give it a qid column.")
    return rows if column is None else replace(rows, X=X, qid=column)


def _by_query(function: Callable[..., float]) -> Callable[[Any, DMatrix], tuple[str, float]]:
    """The weighted mean over queries of a function written as scikit-learn's `ndcg_score` is."""
    name = name_of(function)

    def metric(predictions: Any, matrix: DMatrix) -> tuple[str, float]:
        groups = Grouping(matrix.dataset(), name)
        columns = groups.label, to_host(predictions)[groups.members]
        queries = zip(*(np.split(column, groups.ptr[1:-1]) for column in columns), strict=True)
        scores = [function(y[None], p[None]) if len(y) > 1 else 1.0 for y, p in queries]
        return name, float(np.average(scores, weights=groups.weight))

    return metric


class XGBRanker(XGBModel):
    """Boosted trees that rank documents within queries. See XGBModel for the arguments.

    A function given as `eval_metric` is called for each query, on arrays of shape (1, documents).
    """

    def __init__(self, *, objective: Any = "rank:ndcg", **kwargs: Any) -> None:
        super().__init__(objective=objective, **kwargs)

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        *,
        group: Any = None,
        qid: Any = None,
        sample_weight: Any = None,
        base_margin: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        eval_group: Sequence[Any] | None = None,
        eval_qid: Sequence[Any] | None = None,
        verbose: bool | int | None = False,
        xgb_model: Any = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin_eval_set: Sequence[Any] | None = None,
        feature_weights: Any = None,
        eval_metric: Any = None,
        early_stopping_rounds: int | None = None,
        callbacks: Sequence[TrainingCallback] | None = None,
    ) -> Self:
        """Queries come from `group`, their sizes, or from `qid`, each row's id in any order.

        A frame's column named "qid" serves as `qid`. There is one weight for each query.
        """
        held_out = evaluation_rows(
            eval_set,
            weight=("sample_weight_eval_set", sample_weight_eval_set),
            base_margin=("base_margin_eval_set", base_margin_eval_set),
            group=("eval_group", eval_group),
            qid=("eval_qid", eval_qid),
        )
        rows = Rows(X, y, sample_weight, base_margin, group, qid)
        overrides = feature_weights, eval_metric, early_stopping_rounds, callbacks
        return self._fit(rows, held_out, verbose, xgb_model, *overrides)

    def _prepare(
        self, sets: list[Rows], params: dict[str, Any], start: Booster | None
    ) -> tuple[list[Rows], Callable[[Booster], Booster]]:
        if not str(params.get("objective")).startswith("rank:"):
            raise XGBoostError(
                f"XGBRanker needs rank:ndcg, rank:map or rank:pairwise, not {self.objective!r}."
            )
        first = _with_queries(sets[0], "X", "group or qid")
        held_out = [
            first
            if rows.is_same(sets[0])
            else _with_queries(rows, "An evaluation set", "eval_group or eval_qid")
            for rows in sets[1:]
        ]
        return [first, *held_out], lambda booster: booster

    def _metrics(self, functions: list[Callable[..., Any]], take_dmatrix: bool) -> Metrics:
        return Metrics(functions, take_dmatrix, _by_query)

    def _predict(self, X: Any, kind: str, *options: Any) -> Any:  # type: ignore[override]
        return super()._predict(_without_qid(X)[0], kind, *options)

    def score(self, X: Any, y: Any) -> float:
        """The last of `eval_metric`, or the objective's own, over the queries of X's qid column."""
        booster = self.get_booster()
        X, qid = _without_qid(X)
        if qid is None:
            raise XGBoostError("score needs queries: give X a column named qid.")
        matrix = self._matrix(Rows(X, y, qid=qid), booster.model.schema)
        metric = self._take_functions(self.get_xgb_params(), None).get("custom_metric")
        line = booster.eval_set([(matrix, "score")], feval=metric, output_margin=False)
        return float(line.rpartition(":")[2])
