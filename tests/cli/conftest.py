"""Runs the command line in this process, in a directory of the test's own."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from gpuboost.cli.app import run


@dataclass
class Outcome:
    status: int
    out: str
    err: str


class Command:
    def __init__(self, capsys, directory):
        self.capsys = capsys
        self.directory = directory

    def __call__(self, line, *more):
        status = run([*line.split(), *more])
        return Outcome(status, *self.capsys.readouterr())

    def ok(self, line, *more):
        outcome = self(line, *more)
        assert outcome.status == 0, outcome
        return outcome.out

    def fails(self, line, *more):
        """The error, which must be one line and leave every file as it was."""
        before = self._files()
        outcome = self(line, *more)
        assert outcome.status != 0
        assert outcome.err.startswith("Error: ")
        assert outcome.err.count("\n") == 1
        assert self._files() == before
        return outcome.err

    def _files(self):
        return {path: path.read_bytes() for path in self.directory.rglob("*") if path.is_file()}


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(capsys, tmp_path)


@pytest.fixture
def houses():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "area": rng.uniform(20, 200, 200).round(2),
            "Roof Type": rng.choice(["None", "slate", "tuile émaillée"], 200),
            "zone": rng.choice(["007", "012", "700"], 200),
        }
    )
    bonus = 100 * (frame["Roof Type"] == "None") + 200 * (frame.zone == "007")
    return frame.assign(price=(frame.area * 2 + bonus).round(2))
