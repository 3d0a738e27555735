"""Time five-fold `cross_fit` beside scikit-learn's `cross_val_predict` around XGBoost."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import Any

import joblib
import xgboost
from sklearn.model_selection import KFold, cross_val_predict

import gpuboost
from benchmarks import catalog, tables
from benchmarks.losses import held_out_loss

GENERATED = {"small": tables.Table(10_000, 20), "tall": tables.Table(200_000, 28)}
SPLITTER = KFold(5, shuffle=True, random_state=0)


def ours(x: Any, y: Any, classes: int, **params: Any) -> Any:
    kind = gpuboost.XGBClassifier if classes else gpuboost.XGBRegressor
    return gpuboost.cross_fit(kind(**params), x, y, SPLITTER).oof


def theirs(x: Any, y: Any, classes: int, **params: Any) -> Any:
    kind = xgboost.XGBClassifier if classes else xgboost.XGBRegressor
    estimator = kind(enable_categorical=True, **params | {"device": "cpu"})
    method = "predict_proba" if classes else "predict"
    return cross_val_predict(estimator, x, y, cv=SPLITTER, method=method)


def read(name: str, folder: Path | None) -> tuple[Any, Any, int]:
    if name not in GENERATED:
        return catalog.read(folder, catalog.entries(folder)[name])
    with TemporaryDirectory() as scratch:
        tables.write(GENERATED[name], Path(scratch))
        split = tables.read(GENERATED[name], Path(scratch))
    return split.x, split.y.astype(int), 2


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.folds", description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", metavar="DATA_DIR", help="adds real tables")
    parser.add_argument("--tables", nargs="+", help="default: all")
    parser.add_argument("--threads", type=int, default=joblib.cpu_count())
    parser.add_argument("--device", default="cpu", help="gpuboost's; XGBoost runs on the CPU")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine and 1 thread")
    args = parser.parse_args(argv)
    clock: Callable[[], float] = time.process_time if args.cpu_time else time.perf_counter
    params = {"learning_rate": 0.1, "n_jobs": args.threads, "device": args.device}
    names = args.tables or [*GENERATED, *(catalog.entries(args.folder) if args.folder else ())]

    print(f"{'table':14}{'gpuboost s':>12}{'xgboost s':>12}{'speed-up':>10}{'loss ratio':>12}")
    speed_ups = []
    for name in names:
        x, y, classes = read(name, args.folder)
        seconds, losses = [], []
        for run in (ours, theirs):
            run(x, y, classes, n_estimators=1, **params)  # loads the kernels
            began = clock()
            oof = run(x, y, classes, n_estimators=100, **params)
            seconds.append(clock() - began)
            losses.append(held_out_loss(y, oof[:, 1] if classes == 2 else oof, classes))
        speed_ups.append(seconds[1] / seconds[0])
        times = f"{seconds[0]:12.2f}{seconds[1]:12.2f}{speed_ups[-1]:10.2f}"
        print(f"{name:14}{times}{losses[0] / losses[1]:12.4f}", flush=True)
    print(f"{'geometric mean':38}{geometric_mean(speed_ups):10.2f}")


if __name__ == "__main__":
    main()
