"""Training outlives a worker, or says why it cannot."""

import os
import signal
from contextlib import suppress

import dask.array as da
import numpy as np
import psutil
import pytest

import gpuboost as xgb
from gpuboost import dask as dxgb
from gpuboost.dask import watching
from tests.scale.clusters import addresses
from tests.scale.tables import PARAMS, fit, table
from tests.scale.test_dask import fit_on, spread, whole


class Signal(xgb.callback.TrainingCallback):
    """After round 2, to a worker of the test's own cluster."""

    def __init__(self, client, address, number=signal.SIGKILL):
        self.process, self.number = psutil.Process(client.run(os.getpid)[address]), number

    def after_iteration(self, model, epoch, evals_log):
        if epoch == 2:
            self.process.send_signal(self.number)


def test_a_killed_worker_changes_nothing(client, tmp_path):
    def objective(margin, data):
        """The first worker to reach round 5 dies there, while the others wait for its sums."""
        calls.append(1)
        if len(calls) == 6 and mark:
            with suppress(FileExistsError):
                mark.touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)
        return margin - data.get_label(), np.ones(len(margin))

    calls, mark, params = [], tmp_path / "killed", PARAMS | {"eta": 0.15}
    train, test = table(2000), table(300, seed=1)
    options = {"rounds": 60, "early_stopping_rounds": 6, "obj": objective}
    sets = spread(client, *train, kind=dxgb.DaskQuantileDMatrix), spread(client, *test)
    with pytest.warns(UserWarning, match="Training goes on from round 5"):
        found = fit_on(client, params, *sets, **options)
    mark = None
    assert found == fit(params, *whole(train, test), **options)
    assert 10 < len(found[1]["test"]["rmse"]) < 60


def scattered(client):
    """A table that no recipe can rebuild."""
    blocks = np.random.default_rng(0).random((3, 50, 3))
    pairs = zip(blocks, addresses(client), strict=True)
    futures = [client.scatter(block, workers=[to], hash=False) for block, to in pairs]
    X = da.concatenate([da.from_delayed(future, (50, 3), float) for future in futures])
    return dxgb.DaskDMatrix(client, X, X[:, 0])


def test_a_frozen_worker_is_named(client, monkeypatch):
    monkeypatch.setattr(watching, "PATIENCE", 3)
    freeze = Signal(client, address := addresses(client)[1], signal.SIGSTOP)
    try:
        with pytest.raises(xgb.XGBoostError, match=f"{address} has not answered for 3 seconds"):
            dxgb.train(client, {}, scattered(client), callbacks=[freeze])
    finally:
        freeze.process.resume()


@pytest.mark.filterwarnings("ignore:.*Training goes on")
def test_data_that_is_gone_for_good_is_named(client):
    data = scattered(client)
    with pytest.raises(xgb.XGBoostError, match=r"lost.*scattered"):
        dxgb.train(client, {}, data, callbacks=[Signal(client, addresses(client)[0])])
