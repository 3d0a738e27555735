"""The scikit-learn estimators, for Dask arrays and frames."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import dask
import dask.array as da
import numpy as np
from distributed import Client

from gpuboost.backends.arrays import to_host
from gpuboost.booster import Booster
from gpuboost.config import config_context
from gpuboost.dask.matrix import DaskDMatrix, DaskQuantileDMatrix
from gpuboost.dask.parts import blocks_of
from gpuboost.dask.predicting import as_array, map_rows
from gpuboost.dask.training import train
from gpuboost.dask.watching import Watch, client_or_default
from gpuboost.errors import XGBoostError
from gpuboost.growing.dart import drops_trees
from gpuboost.params import parse_params
from gpuboost.sklearn import XGBClassifier, XGBModel, XGBRanker, XGBRegressor, labels
from gpuboost.sklearn.estimator import Rows
from gpuboost.sklearn.fitting import Fit, _Keeper

# Whether labels look like a quantity depends on the number of rows, up to about this many.
_ROWS_THAT_MATTER = 10_000


class _OnDask(XGBModel):
    """`client` is the Client to use: by default, the current one. Predictions are Dask arrays."""

    _local: type[XGBModel]
    _client: Client | None = None

    @property
    def client(self) -> Client:
        return client_or_default(self._client)

    @client.setter
    def client(self, client: Client | None) -> None:
        self._client = client

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_client"}

    def _fit(
        self,
        rows: Rows,
        held_out: list[Rows],
        verbose: bool | int | None,
        xgb_model: Any,
        feature_weights: Any,
        eval_metric: Any,
        early_stopping_rounds: int | None,
        callbacks: Sequence[Any] | None,
    ) -> Self:
        if rows.y is None:
            raise XGBoostError(f"{type(self).__name__} requires y to be passed.")
        if self.validation_fraction is not None:
            raise XGBoostError("On Dask, hold out rows as eval_set, not by validation_fraction.")
        if isinstance(xgb_model, XGBModel):
            xgb_model = xgb_model.get_booster()
        start = None if xgb_model is None else Booster(model_file=xgb_model)
        params = self.get_xgb_params()
        functions = self._take_functions(params, eval_metric)
        patience, callbacks = self._round_control(early_stopping_rounds, callbacks)
        (rows, *held_out), finish = self._prepare([rows, *held_out], params, start)

        weights = self.feature_weights if feature_weights is None else feature_weights
        kind = DaskQuantileDMatrix if start is None and _reads_only_bins(params) else DaskDMatrix
        dtrain = self._on_cluster(kind, rows, weights)
        evals = [
            dtrain if each.is_same(rows) else self._on_cluster(kind, each) for each in held_out
        ]
        fit = Fit(self, params, functions, patience, list(callbacks or ()), start, None, finish)
        train(
            self.client,
            params,
            dtrain,
            self.get_num_boosting_rounds(),
            evals=[(matrix, f"validation_{index}") for index, matrix in enumerate(evals)],
            early_stopping_rounds=patience,
            verbose_eval=verbose if evals else False,
            xgb_model=start,
            callbacks=[_Keeper(fit), *fit.callbacks],
            time_budget=self.time_budget,
            **functions,
        )
        return self

    def _on_cluster(self, kind: Any, rows: Rows, feature_weights: Any = None) -> DaskDMatrix:
        matrix: DaskDMatrix = kind(
            self.client,
            rows.X,
            rows.y,
            weight=rows.weight,
            base_margin=rows.base_margin,
            group=rows.group,
            qid=rows.qid,
            missing=self.missing,
            feature_types=self.feature_types,
            feature_weights=feature_weights,
            enable_categorical=self.enable_categorical,
        )
        return matrix

    def _as_local(self) -> Any:
        twin = copy.copy(self)
        twin.__class__ = self._local
        twin.callbacks = None  # it travels to the workers only to predict
        return twin

    def _map(self, method: str, X: Any, base_margin: Any, **options: Any) -> Any:
        predict = partial(_call, getattr(self._as_local(), method), options)
        return map_rows(self.client, predict, self.get_booster(), X, base_margin, keeps_index=False)

    def predict(  # type: ignore[override]
        self, X: Any, output_margin: bool = False, *, base_margin: Any = None, **options: Any
    ) -> Any:
        return self._map("predict", X, base_margin, output_margin=output_margin, **options)

    def apply(self, X: Any, iteration_range: Any = None, **options: Any) -> Any:
        return self._map("apply", X, None, iteration_range=iteration_range, **options)


def _reads_only_bins(params: dict[str, Any]) -> bool:
    with config_context(verbosity=0):  # training warns
        parsed = parse_params(params)
    return parsed.tree_method == "hist" and not parsed.updater and not drops_trees(parsed)


def _call(method: Callable[..., Any], options: dict[str, Any], X: Any, base_margin: Any) -> Any:
    return method(X, **options, **({} if base_margin is None else {"base_margin": base_margin}))


class DaskXGBRegressor(_OnDask, XGBRegressor):
    """XGBRegressor on a Dask cluster, with the same arguments and the same model."""

    _local = XGBRegressor


class DaskXGBRanker(_OnDask, XGBRanker):
    """XGBRanker on a Dask cluster. Queries are given by `qid`, and may span partitions."""

    _local = XGBRanker

    def score(self, X: Any, y: Any) -> float:
        """Brings the rows to the client."""
        return float(self._as_local().score(*dask.compute(X, y)))


def _distinct(block: Any) -> tuple[np.ndarray, tuple[int, ...]]:
    own = labels.as_labels(block)
    return labels._distinct(own), own.shape


def _encode(classes: np.ndarray, block: Any) -> np.ndarray:
    return labels.encode(labels.as_labels(block), classes)


def _class_buckets(n_classes: int, codes: np.ndarray, weights: Any = None) -> np.ndarray:
    own = None if weights is None else to_host(weights).reshape(-1)
    return labels.class_buckets(n_classes, codes.astype(np.intp).reshape(-1), own)


def _weigh(by_class: np.ndarray, codes: np.ndarray, weights: Any = None) -> np.ndarray:
    return by_class[codes.astype(np.intp)] * (
        1 if weights is None else to_host(weights).reshape(-1)
    )


def _by_block(function: Callable[..., Any], y: Any, sample_weight: Any = None) -> list[Any]:
    given = {"y": y} | ({} if sample_weight is None else {"sample_weight": sample_weight})
    return [dask.delayed(function)(*block.values()) for block in blocks_of(given)]


class DaskXGBClassifier(_OnDask, XGBClassifier):
    """XGBClassifier on a Dask cluster, with the same arguments, labels and model."""

    _local = XGBClassifier

    def _prepare(
        self, sets: list[Rows], params: dict[str, Any], start: Booster | None
    ) -> tuple[list[Rows], Callable[[Booster], Booster]]:
        """The client chooses the classes, from each partition's distinct labels."""
        first, client = sets[0], self.client
        found = Watch(client).results(client.compute(_by_block(_distinct, first.y)))
        distinct = labels._distinct(np.concatenate([own for own, _ in found]))
        n_rows, shape = sum(shape[0] for _, shape in found), found[0][1][1:]
        like = np.resize(distinct, (max(len(distinct), min(n_rows, _ROWS_THAT_MATTER)), *shape))
        _, finish = super()._prepare([Rows(None, like)], params, start)
        classes = self._find_classes(like, params.get("num_class", 0), start)

        encode, blank = partial(_encode, classes), np.zeros((0, *shape), np.float32)
        given = {id(rows.y): rows.y for rows in sets}
        codes = {key: as_array(client, _by_block(encode, y), y, blank) for key, y in given.items()}
        encoded = [replace(rows, y=codes[id(rows.y)]) for rows in sets]
        if self.class_weight is not None:
            encoded[0] = replace(encoded[0], weight=self._weights(classes, encoded[0]))
        return encoded, finish

    def _weights(self, classes: np.ndarray, rows: Rows) -> Any:
        if rows.y.ndim > 1:
            raise XGBoostError(
                "class_weight needs one column of labels. Use sample_weight instead."
            )
        tasks = _by_block(partial(_class_buckets, len(classes)), rows.y, rows.weight)
        buckets = np.sum(Watch(self.client).results(self.client.compute(tasks)), axis=0)
        by_class = labels.class_weights(self.class_weight, classes, buckets)
        tasks = _by_block(partial(_weigh, by_class), rows.y, rows.weight)
        like = rows.y if rows.weight is None else rows.weight
        return as_array(
            self.client, tasks, rows.y if isinstance(like, da.Array) else like, np.zeros(0)
        )

    def predict_proba(  # type: ignore[override]
        self, X: Any, validate_features: bool = True, base_margin: Any = None, **options: Any
    ) -> Any:
        options["validate_features"] = validate_features
        return self._map("predict_proba", X, base_margin, **options)
