"""Compare test loss with XGBoost's, at equal parameters, over the tables of a catalog."""

import argparse
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import pandas as pd
import xgboost
from sklearn.model_selection import ShuffleSplit

import gpuboost
from benchmarks import catalog
from benchmarks.catalog import OBJECTIVES
from benchmarks.losses import held_out_loss


def compare(
    x: pd.DataFrame, y: np.ndarray, classes: int, task: str, args: argparse.Namespace
) -> dict[str, float]:
    """Each library's test loss, averaged over the same splits."""
    params = {"objective": OBJECTIVES[task], "eta": args.eta, "max_depth": args.depth}
    if task == "multiclass":
        params["num_class"] = classes

    def loss(library: Any, train: np.ndarray, test: np.ndarray) -> float:
        matrix = library.DMatrix(x.iloc[train], y[train], enable_categorical=True)
        model = library.train(params, matrix, args.rounds)
        predictions = model.predict(library.DMatrix(x.iloc[test], enable_categorical=True))
        return held_out_loss(y[test], predictions, classes)

    splits = list(ShuffleSplit(args.splits, test_size=0.25, random_state=0).split(x))
    return {
        library.__name__: float(np.mean([loss(library, *split) for split in splits]))
        for library in (gpuboost, xgboost)
    }


def main(argv: list[str] | None = None) -> dict[str, float]:
    """Print a line for each table; return gpuboost's loss over XGBoost's, by table."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DATA_DIR")
    parser.add_argument("--tables", nargs="+", help="default: all that fit")
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--eta", type=float, default=0.1)
    parser.add_argument("--depth", type=int, default=6)
    args = parser.parse_args(argv)
    usable = catalog.entries(args.folder)
    if unknown := sorted(set(args.tables or ()) - set(usable)):
        parser.error(f"no table {unknown[0]!r} to compare on; choose from {list(usable)}")

    print(f"{'table':14}{'objective':18}{'gpuboost':>12}{'xgboost':>12}{'ratio':>9}")
    ratios = {}
    for name in args.tables or usable:
        task = usable[name]["task"]
        ours, theirs = compare(*catalog.read(args.folder, usable[name]), task, args).values()
        ratios[name] = ours / theirs
        line = f"{name:14}{OBJECTIVES[task]:18}{ours:12.5g}{theirs:12.5g}{ratios[name]:9.4f}"
        print(line, flush=True)
    print(f"{'geometric mean':56}{geometric_mean(ratios.values()):9.4f}")
    return ratios


if __name__ == "__main__":
    main()
