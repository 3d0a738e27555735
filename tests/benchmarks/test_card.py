"""The command for a new card, with every process that it starts on the emulator."""

import json
import os
import subprocess
import sys

from benchmarks.runner import ROOT

# The emulator, with stand-ins for the driver's monitor and for a profiler that reads its counters.
ON_START = """
import sys
from contextlib import contextmanager
from types import SimpleNamespace as Stub

from tests.emulator import card, install

@contextmanager
def profile(activities):
    with card.counting() as counters:
        yield Stub(key_averages=lambda: [
            Stub(key=name, count=counts["runs"], self_device_time_total=counts["threads"])
            for name, counts in counters.kernels.items()
        ])

install()
profiler = Stub(profile=profile, ProfilerActivity=Stub(CUDA=None))
sys.modules["torch"] = Stub(cuda=Stub(init=lambda: None), profiler=profiler, Tensor=Stub)
sys.modules["pynvml"] = Stub(
    nvmlInit=lambda: None,
    nvmlDeviceGetHandleByIndex=int,
    nvmlDeviceGetName=lambda _: "The emulator",
    nvmlDeviceGetMemoryInfo=lambda _: Stub(used=0),
)
"""


def test_one_command_runs_parity_then_times_cases_and_kernels(tmp_path, emulator):
    (tmp_path / "sitecustomize.py").write_text(ON_START)
    paths = {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(ROOT)]), "GPUBOOST_EMULATE": "1"}
    output = tmp_path / "gpu.json"
    words = "--device cuda --kernels --libraries gpuboost --cases year --inputs host --scale 0"
    words += " --depths -1 2 --rounds 2 --min-seconds 0"
    command = [sys.executable, "-m", "benchmarks", *words.split(), "--output", output]

    done = subprocess.run(
        [*command, "--parity", "resumed"], env=os.environ | paths, capture_output=True, text=True
    )

    assert done.returncode == 1, done.stdout + done.stderr
    results = json.loads(output.read_text())
    failed, timed = results["cases"]
    assert (results["card"], results["parity"]) == ("The emulator", True)
    assert "max_depth" in failed["error"]["gpuboost"]
    assert timed["seconds"]["gpuboost"] > 0
    slowest, *others = timed["kernels"]["gpuboost"]
    assert any("histogram" in name for name, _, _ in [slowest, *others])
    assert done.stdout.index(" passed") < done.stdout.index(f"    {slowest[0]} ")
