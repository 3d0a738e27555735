"""Predictions for each partition, as a Dask collection."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import Client, Future

from gpuboost.backends.arrays import to_host
from gpuboost.booster import Booster
from gpuboost.config import config_context
from gpuboost.dask.matrix import DaskDMatrix
from gpuboost.dask.parts import blocks_of
from gpuboost.dask.watching import client_or_default
from gpuboost.data.dmatrix import DMatrix
from gpuboost.errors import XGBoostError

Predict = Callable[..., Any]  # of a block, and of base_margin=


def _booster_of(model: Any) -> Booster:
    model = model.result() if isinstance(model, Future) else model
    model = model.get("booster") if isinstance(model, dict) else model
    if not isinstance(model, Booster):
        raise XGBoostError("model is a Booster, its future, or what gpuboost.dask.train returned.")
    return model


def _predict_block(predict: Predict, blank: np.ndarray, data: Any, base_margin: Any = None) -> Any:
    if not data.shape[0]:
        return blank
    with config_context(nthread=1):  # each of a worker's threads takes a partition
        return predict(data, base_margin=base_margin)


def _as_frame(predictions: Any, index: Any) -> Any:
    import pandas as pd

    if predictions.ndim == 1:
        return pd.Series(to_host(predictions), index, name="prediction")
    return pd.DataFrame(to_host(predictions), index)


def map_rows(
    client: Client,
    predict: Predict,
    booster: Booster,
    data: Any,
    base_margin: Any,
    keeps_index: bool,
) -> Any:
    """An array, or with `keeps_index` a frame's series or frame. `predict` is sent once."""
    collections = {"data": data} | ({} if base_margin is None else {"base_margin": base_margin})
    blocks, model = blocks_of(collections), booster.model
    # One row of missing values shows the result's shape and type, and any fault in the request.
    margin = np.zeros((1, model.n_outputs)) if base_margin is not None else None
    blank = predict(np.full((1, model.schema.n_features), np.nan), base_margin=margin)[:0]
    shipped = dask.delayed(partial(_predict_block, predict, blank), traverse=False)
    results = [dask.delayed(operator.call)(shipped, *block.values()) for block in blocks]
    if keeps_index and not isinstance(data, da.Array) and blank.ndim <= 2:
        import dask.dataframe as dd

        pairs = zip(results, blocks, strict=True)
        frames = [dask.delayed(_as_frame)(result, block["data"].index) for result, block in pairs]
        return dd.from_delayed(frames, _as_frame(blank, data._meta.index), data.divisions)
    return as_array(client, results, data, blank)


def as_array(client: Client, blocks: list[Any], like: Any, blank: Any) -> Any:
    """Delayed `blocks`, one for each partition of `like`, whose rows are as `blank`'s would be."""
    if isinstance(like, da.Array):
        sizes = like.chunks[0]
    else:  # started now, since Dask's fusion of array tasks can lose a frame's partitions
        sizes, blocks = [np.nan] * len(blocks), client.compute(blocks)
    pairs = zip(blocks, sizes, strict=True)
    return da.concatenate([da.from_delayed(b, (n, *blank.shape[1:]), meta=blank) for b, n in pairs])


def _predict(
    booster: Booster, missing: Any, options: dict[str, Any], data: Any, base_margin: Any
) -> Any:
    if base_margin is not None or missing is not None:
        data = DMatrix._borrowing(data, missing=missing, base_margin=base_margin)
    return booster.predict(data, **options)


def predict(
    client: Client | None, model: Any, data: Any, *, missing: float | None = None, **options: Any
) -> Any:
    """As `Booster.predict`, whose options it takes, for a DaskDMatrix, an array or a frame.

    A frame gives a series or a frame with its index, and anything else an array.
    """
    client = client_or_default(client)
    booster, base_margin, keeps_index = _booster_of(model), None, True
    if isinstance(data, DaskDMatrix):
        matrix, keeps_index = data, False
        data, base_margin = matrix.collections["data"], matrix.collections.get("base_margin")
        missing = missing if np.isnan(matrix.missing) else matrix.missing
    function = partial(_predict, booster, missing, options)
    return map_rows(client, function, booster, data, base_margin, keeps_index)


def inplace_predict(
    client: Client | None, model: Any, data: Any, *, base_margin: Any = None, **options: Any
) -> Any:
    """As `Booster.inplace_predict`, whose options it takes, for a Dask array or frame."""
    booster = _booster_of(model)
    function = partial(booster.inplace_predict, **options)
    return map_rows(client_or_default(client), function, booster, data, base_margin, True)
