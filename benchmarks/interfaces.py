"""The jobs that time other ways in and out: Polars, model files and the command line."""

import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks import jobs, tables
from benchmarks.jobs import Job
from benchmarks.libraries import Library
from benchmarks.tables import Split

_READ_AND_FIT = (
    "import pickle, sys, pandas; library = pickle.load(sys.stdin.buffer); "
    "x = pandas.read_csv(sys.argv[1]); y = x.pop('y'); library.fit(x.to_numpy(), y.to_numpy())"
)


def polars(library: Library, data: Split) -> Job:
    import polars as pl

    return jobs.estimator_on(library, data, lambda x: pl.DataFrame(x.astype(float)))


def save(library: Library, data: Split) -> Job:
    model = library.fit(data.x, data.y)
    return Job(
        warm_up=model.save_raw,
        run=model.save_raw,
        loss=lambda raw: jobs.loss_of(library, library.module.Booster(model_file=raw), data),
    )


def load(library: Library, data: Split) -> Job:
    """Up to the first prediction, so that nothing can be put off."""
    raw = library.fit(data.x, data.y).save_raw()

    def run() -> Any:
        model = library.module.Booster(model_file=raw)
        library.predict(model, data.x_test[:2])
        return model

    return Job(warm_up=run, run=run, loss=lambda model: jobs.loss_of(library, model, data))


def command(library: Library, data: Split) -> Job:
    """A new process trains on a CSV file: `gpuboost train`, or pandas and a peer."""
    folder = tempfile.TemporaryDirectory()
    table, model = Path(folder.name, "table.csv"), Path(folder.name, "model.ubj")
    tables.as_frame(library.case.table, data.x).assign(y=data.y).to_csv(table, index=False)
    is_ours = library.module_name == "gpuboost"
    words = ["-c", _READ_AND_FIT, table]
    if is_ours:
        params = library.params() | {"n_estimators": library.case.rounds}
        words = ["-m", "gpuboost", "train", table, "--target=y", "--holdout=0", f"--model={model}"]
        words += [f"--param={key}={value}" for key, value in params.items()]
    message = pickle.dumps(type(library)(library.case))

    def run() -> None:
        subprocess.run([sys.executable, *words], input=message, check=True)

    def loss(_: None) -> float:
        with folder:
            if not is_ours:
                return jobs.loss_of(library, library.fit(data.x, data.y), data)
            return jobs.loss_of(library, library.module.Booster(model_file=model), data)

    return Job(warm_up=run, run=run, loss=loss)


JOBS = {job.__name__: job for job in (polars, save, load, command)}
