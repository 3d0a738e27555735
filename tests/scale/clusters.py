"""Clusters on this machine, and tables whose partitions lie on chosen workers."""

from contextlib import contextmanager

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
from distributed import Client, LocalCluster

from tests.scale.tables import spans

SHARES = (0.02, 0.02, 0.3, 0.5, 0.55)  # six uneven partitions, one of them empty

_IDLE_CHEAPLY = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.disk": False,
}


@contextmanager
def cluster_of(n_workers, **options):
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "threads_per_worker": 1,
        "memory_limit": 0,
    }
    # With no dashboard Dask still serves its status pages, by default on a fixed port.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set(_IDLE_CHEAPLY),
        LocalCluster(
            n_workers=n_workers, scheduler_kwargs=scheduler, **local, **options
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def addresses(client):
    return sorted(client.nthreads())


def placed(client, values, workers, shares=SHARES):
    """Partitions dealt to `workers` in turn, which Dask can compute again elsewhere."""
    blocks = [values[rows] for rows in spans(len(values), shares)]
    futures = [
        client.submit(
            _same, block, workers=[workers[i % len(workers)]], allow_other_workers=True, pure=False
        )
        for i, block in enumerate(blocks)
    ]
    if not isinstance(values, np.ndarray):
        return dd.from_delayed(futures, values[:0], verify_meta=False)
    pairs = zip(futures, blocks, strict=True)
    return da.concatenate([da.from_delayed(f, block.shape, block.dtype) for f, block in pairs])


def _same(block):
    return block
