"""`gpuboost doctor`: what is installed, and whether each device gives the reference's model."""

import platform
import time
from importlib import metadata

import numpy as np

from gpuboost.backends import cuda_status
from gpuboost.cli import terminal
from gpuboost.data.dmatrix import DMatrix
from gpuboost.training import train


def run() -> bool:
    """Whether every device that is present works."""
    import gpuboost

    libraries = ", ".join(f"{name} {metadata.version(name)}" for name in ("numpy", "numba"))
    terminal.say("gpuboost", f"{gpuboost.__version__}, with {libraries}")
    terminal.say("Python", f"{platform.python_version()} on {platform.platform(terse=True)}")
    status = cuda_status()
    for ordinal, card in enumerate(status.cards):
        terminal.say("GPU", f"cuda:{ordinal} is {card}")
    if status.problem is not None:
        terminal.say("GPU", f"none in use. {status.problem}", "yellow")
        terminal.say("Remedy", status.remedy or "", "yellow")
    cards = range(len(status.cards) if status.problem is None else 0)

    expected = _train_and_predict("reference")
    terminal.say("reference", "trained a small model to compare with")
    checks = [_check(device, expected) for device in ("cpu", *(f"cuda:{i}" for i in cards))]
    return all(checks)


def _check(device: str, expected: tuple[bytes, bytes]) -> bool:
    started = time.perf_counter()
    try:
        with terminal.progress() as progress:
            progress.add_task(f"Training on {device}", total=None)
            model, predictions = _train_and_predict(device)
    except Exception as error:  # whatever stops one device, the others are still checked
        terminal.say(device, f"FAILED: {' '.join(str(error).split())}", "bold red")
        return False
    if (model, predictions) != expected:
        what = "model differs" if model != expected[0] else "predictions differ"
        terminal.say(
            device,
            f"FAILED: its {what} from the reference's. Use another device, and report this output.",
            "bold red",
        )
        return False
    seconds = time.perf_counter() - started
    terminal.say(
        device, f"ok: the same model and predictions, to the bit ({seconds:.1f} s)", "green"
    )
    return True


def _train_and_predict(device: str) -> tuple[bytes, bytes]:
    """A job with missing values, many categories, weights and sampling."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(2000, 5))
    values[:, 0] = rng.integers(0, 40, len(values))
    label = values[:, 0] % 3 + values[:, 1] * values[:, 2] + rng.normal(size=len(values)) > 1
    values[rng.random(values.shape) < 0.1] = np.nan
    data = DMatrix(values, label, weight=rng.uniform(0.5, 2, len(label)), feature_types=[*"cqqqq"])
    params = {"objective": "binary:logistic", "max_depth": 4, "subsample": 0.8, "device": device}
    booster = train(params, data, 5, verbose_eval=False)
    return bytes(booster.save_raw()), booster.predict(data).tobytes()
