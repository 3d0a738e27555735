"""Compare test loss with XGBoost's, at equal parameters, over the tables of a catalog.

DATA_DIR/catalog.json maps each table's name to its "files", "task", "target" and "drop", and
optionally "read_csv_kwargs". Tables whose task needs another objective are left out.
"""

import argparse
import json
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import pandas as pd
import xgboost
from sklearn.datasets import load_svmlight_files
from sklearn.model_selection import ShuffleSplit

import gpuboost
from benchmarks.losses import held_out_loss

OBJECTIVES = {
    "regression": "reg:squarederror",
    "count": "reg:squarederror",
    "binary": "binary:logistic",
    "multiclass": "multi:softprob",
}


def read(folder: Path, entry: dict[str, Any]) -> tuple[pd.DataFrame, pd.Series]:
    """Features, with text as categories and plain names since XGBoost needs both; and targets."""
    paths = [folder / name for name in entry["files"]]
    if paths[0].suffix == ".libsvm":
        parts = load_svmlight_files(paths)
        frame = pd.DataFrame(np.vstack([matrix.toarray() for matrix in parts[::2]]))
        frame[entry["target"]] = np.concatenate(parts[1::2])
    elif paths[0].suffix == ".csv":
        options = {"skipinitialspace": True} | entry.get("read_csv_kwargs", {})
        frame = pd.read_csv(paths[0], **options)
    else:
        frame = pd.read_parquet(paths[0])
    frame = frame.drop(columns=entry["drop"]).dropna(subset=entry["target"])
    target = frame.pop(entry["target"])
    text = frame.select_dtypes(exclude=["number", "bool"]).columns
    frame = frame.astype(dict.fromkeys(text, "category"))
    return frame.set_axis([f"x{i}" for i in range(frame.shape[1])], axis=1), target


def compare(
    x: pd.DataFrame, target: pd.Series, task: str, args: argparse.Namespace
) -> dict[str, float]:
    """Each library's test loss, averaged over the same splits."""
    params = {"objective": OBJECTIVES[task], "eta": args.eta, "max_depth": args.depth}
    y, classes = target.to_numpy(), 0
    if task in ("binary", "multiclass"):
        y, labels = pd.factorize(target, sort=True)
        classes = len(labels)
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
    catalog = json.loads((args.folder / "catalog.json").read_text())
    usable = [name for name, entry in catalog.items() if entry["task"] in OBJECTIVES]
    if unknown := sorted(set(args.tables or ()) - set(usable)):
        parser.error(f"no table {unknown[0]!r} to compare on; choose from {usable}")

    print(f"{'table':14}{'objective':18}{'gpuboost':>12}{'xgboost':>12}{'ratio':>9}")
    ratios = {}
    for name in args.tables or usable:
        task = catalog[name]["task"]
        ours, theirs = compare(*read(args.folder, catalog[name]), task, args).values()
        ratios[name] = ours / theirs
        line = f"{name:14}{OBJECTIVES[task]:18}{ours:12.5g}{theirs:12.5g}{ratios[name]:9.4f}"
        print(line, flush=True)
    print(f"{'geometric mean':56}{geometric_mean(ratios.values()):9.4f}")
    return ratios


if __name__ == "__main__":
    main()
