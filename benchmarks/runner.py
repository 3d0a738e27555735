"""Runs a worker under a time limit, and watches its memory from outside."""

import json
import os
import pickle
import platform
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.cases import NEW_PROCESS_JOBS
from benchmarks.worker import SAMPLE_SECONDS, Order

ROOT = Path(__file__).parent.parent


class Machine:
    """The processor and, for `device="cuda"`, the first card."""

    def __init__(self, device: str) -> None:
        self.card: str | None = None
        self._card_bytes = lambda: 0
        if device == "cuda":
            import pynvml

            pynvml.nvmlInit()
            handle = pynvml.nvmlDeviceGetHandleByIndex(0)
            self.card = pynvml.nvmlDeviceGetName(handle)
            self._card_bytes = lambda: pynvml.nvmlDeviceGetMemoryInfo(handle).used

    def describe(self) -> dict[str, Any]:
        import cpuinfo

        return {
            "card": self.card,
            "cpu": cpuinfo.get_cpu_info().get("brand_raw", platform.machine()),
            "python": platform.python_version(),
        }

    def run(self, order: Order, limit: float) -> dict[str, Any]:
        """What the worker reported, with its peak memory, and `error` if it did not finish."""
        with tempfile.TemporaryFile() as log:
            worker = psutil.Popen(
                [sys.executable, "-m", "benchmarks.worker"],
                cwd=ROOT,
                env=os.environ | {"OMP_NUM_THREADS": str(order.case.threads)},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )
            with worker.stdin:
                pickle.dump(order, worker.stdin)
            try:
                spawns = order.case.job in NEW_PROCESS_JOBS
                samples = self._watch(worker, spawns, time.monotonic() + limit)
            finally:
                status = worker.poll()
                if status is None:
                    worker.kill()
                    worker.wait()
            log.seek(0)
            output = log.read().decode(errors="replace").strip()

        order.result_path.touch()
        result: dict[str, Any] = {}
        for line in order.result_path.read_text().splitlines():
            result |= json.loads(line)
        moments = result.pop("moments", None)
        if moments:
            result["host_mb"], device_mb = peak_megabytes(samples, *moments)
            if self.card:
                result["device_mb"] = device_mb
        if status is None:
            result["error"] = f"stopped at the time limit of {limit:.0f} s"
        elif status:
            result["error"] = f"exit status {status}\n{output[-1500:]}"
        return result

    def _watch(self, worker: psutil.Popen, spawns: bool, deadline: float) -> np.ndarray:
        """Rows of (time, host bytes, device bytes), until the worker ends or time is up."""
        samples = []
        while worker.poll() is None and time.monotonic() < deadline:
            with suppress(psutil.NoSuchProcess):
                family = [worker, *(worker.children() if spawns else ())]
                resident = sum(process.memory_info().rss for process in family)
                samples.append((time.monotonic(), resident, self._card_bytes()))
            time.sleep(SAMPLE_SECONDS)
        return np.array(samples)


def peak_megabytes(samples: np.ndarray, idle: float, began: float, ended: float) -> list[int]:
    """The most host and device memory in use from `began` to `ended`, above that at `idle`."""
    base, first, last = np.searchsorted(samples[:, 0], (idle, began, ended)) - 1
    rise = samples[first : last + 1, 1:].max(axis=0) - samples[base, 1:]
    return np.rint(rise.clip(0) / 1e6).astype(int).tolist()
