"""Real tables, listed in a folder's catalog.json.

It maps each table's name to its "files", "task", "target" and "drop", and optionally
"read_csv_kwargs". Tables whose task needs another objective are left out.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_files

from benchmarks.tables import Table

OBJECTIVES = {
    "regression": "reg:squarederror",
    "count": "reg:squarederror",
    "binary": "binary:logistic",
    "multiclass": "multi:softprob",
}


def entries(folder: Path) -> dict[str, dict[str, Any]]:
    catalog = json.loads((folder / "catalog.json").read_text())
    return {name: entry for name, entry in catalog.items() if entry["task"] in OBJECTIVES}


def read(
    folder: Path, entry: dict[str, Any], categorical: Sequence[str] = ()
) -> tuple[pd.DataFrame, np.ndarray, int]:
    """Features, labels, and the number of classes or 0.

    Text becomes categories and names become plain, since XGBoost needs both.
    """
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
    frame = frame.astype(dict.fromkeys([*text, *categorical], "category"))
    frame = frame.set_axis([f"x{i}" for i in range(frame.shape[1])], axis=1)
    if entry["task"] not in ("binary", "multiclass"):
        return frame, target.to_numpy(), 0
    y, labels = pd.factorize(target, sort=True)
    return frame, y, len(labels)


def write(source: Path, name: str, folder: Path) -> Table:
    """Save a shuffled table where workers read it. Categories become numbers, which all take."""
    frame, y, classes = read(source, entries(source)[name])
    codes = {column: frame[column].cat.codes for column in frame.select_dtypes("category")}
    x = frame.assign(**codes).to_numpy(np.float32)
    table = Table(len(y) * 4 // 5, x.shape[1], classes, name=name)
    order = np.random.default_rng(0).permutation(len(y))
    for path, values in zip(table.paths(folder), (x, y), strict=True):
        np.save(path, values[order].astype(np.float32))
    return table
