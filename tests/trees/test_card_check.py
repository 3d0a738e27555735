"""A card is compared with the reference before its first use in an environment."""

import pytest

import gpuboost as gb
from gpuboost.backends.cuda import runtime
from gpuboost.errors import DeviceError
from gpuboost.growing import card_check
from tests.trees.tables import table

X, Y = table(100)


@pytest.fixture
def checks(monkeypatch, tmp_path):
    """A new process with an empty cache. Lists the back ends that train the test model."""
    monkeypatch.delenv("GPUBOOST_CHECK_CARD", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(card_check, "_faults", {})
    ran, outcome = [], card_check._outcome
    monkeypatch.setattr(card_check, "_outcome", lambda b: ran.append(b.name) or outcome(b))
    return ran


def train(device, x=X):
    return gb.train({"device": device, "max_depth": 2}, gb.DMatrix(x, Y), 1)


def test_a_pass_is_remembered_until_the_environment_changes(checks, monkeypatch):
    assert train("cuda").save_raw() == train("cpu").save_raw()
    card_check._faults.clear()
    train("cuda")
    assert checks == ["cuda:0", "reference"]
    card_check._faults.clear()
    updated = runtime.versions() | {"driver": 99_000}
    monkeypatch.setattr(runtime, "versions", lambda: updated)
    train("cuda")
    assert len(checks) == 4


def test_without_a_writable_cache_each_process_checks_once(checks, tmp_path):
    (tmp_path / "cache").write_text("not a folder")
    train("cuda"), train("cuda")
    assert len(checks) == 2


@pytest.mark.parametrize("kernel", ["update_scores", "predict"])
def test_a_faulty_card_is_refused(checks, monkeypatch, tmp_path, cupy, kernel):
    launch = runtime.Runtime.launch

    def faulty(self, source, name, grid, *args, **options):
        """The card drops one kernel's launches."""
        if name != kernel:
            launch(self, source, name, grid, *args, **options)

    monkeypatch.setattr(runtime.Runtime, "launch", faulty)
    with pytest.raises(DeviceError, match="differs from the reference"):
        train("cuda")
    with pytest.warns(UserWarning, match="CPU is used instead"):
        assert train("auto", cupy.asarray(X)).save_raw() == train("cpu").save_raw()
    assert not (tmp_path / "cache").exists()
