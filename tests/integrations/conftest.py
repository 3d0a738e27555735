"""The real tools, kept to folders of the test's own, with their telemetry off."""

import os

import pytest

# Set before any of them is imported, since some read these only once.
os.environ.update(
    DO_NOT_TRACK="true",
    MLFLOW_DISABLE_TELEMETRY="true",
    WANDB_MODE="offline",
    WANDB_ERROR_REPORTING="false",
    WANDB_SILENT="true",
)


@pytest.fixture(scope="session")
def _mlflow_store(tmp_path_factory):
    return f"sqlite:///{tmp_path_factory.mktemp('mlflow') / 'runs.db'}"


@pytest.fixture
def mlflow(_mlflow_store, tmp_path, monkeypatch):
    import mlflow

    monkeypatch.chdir(tmp_path)
    mlflow.set_tracking_uri(_mlflow_store)
    mlflow.set_registry_uri(_mlflow_store)
    experiment = mlflow.create_experiment(tmp_path.name, (tmp_path / "artifacts").as_uri())
    mlflow.set_experiment(experiment_id=experiment)
    yield mlflow
    assert mlflow.active_run() is None


@pytest.fixture
def wandb(tmp_path, monkeypatch):
    import wandb

    monkeypatch.chdir(tmp_path)
    for name in ("DIR", "CACHE_DIR", "CONFIG_DIR", "DATA_DIR", "ARTIFACT_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path))
    # No probing of the machine, its cloud or its processes.
    quiet = {"x_disable_stats": True, "x_disable_meta": True, "x_disable_machine_info": True}
    wandb.setup(wandb.Settings(mode="offline", console="off", disable_git=True, **quiet))
    yield wandb
    wandb.teardown()
