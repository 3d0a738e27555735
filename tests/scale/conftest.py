import pytest

from tests.conftest import EMULATED
from tests.emulator import install
from tests.scale.clusters import cluster_of


def _emulate():
    install()


@pytest.fixture(scope="package")
def three_workers():
    with cluster_of(3) as client:
        yield client


@pytest.fixture
def client(three_workers):
    """Three processes. Dask starts a new one for any that a test kills."""
    three_workers.wait_for_workers(3)
    if EMULATED:
        three_workers.run(_emulate)
    with three_workers.as_current():
        yield three_workers
