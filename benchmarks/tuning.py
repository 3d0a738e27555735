"""Run `gpuboost tune` on the tables of a catalog, and list what it did to the held-out loss."""

import argparse
import subprocess
import sys
from pathlib import Path

from benchmarks import catalog

TASKS = {
    "regression": ["--task=regression"],
    "count": ["--param=objective=count:poisson"],
    "binary": ["--task=classification"],
    "multiclass": ["--task=classification"],
}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tuning", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DATA_DIR")
    parser.add_argument("--tables", nargs="+", help="default: all CSV and Parquet ones")
    args, options = parser.parse_known_args(argv)  # the rest go to `gpuboost tune`
    entries = catalog.entries(args.folder)
    readable = [name for name, entry in entries.items() if "libsvm" not in entry["files"][0]]
    print(f"{'table':14}{'metric':18}{'defaults':>12}{'tuned':>12}{'ratio':>9}")
    for name in args.tables or readable:
        entry = entries[name]
        words = [args.folder / entry["files"][0], "--target", entry["target"], *options]
        words += [*TASKS[entry["task"]], *(f"--drop={column}" for column in entry["drop"])]
        report = subprocess.check_output([sys.executable, "-m", "gpuboost", "tune", *words])
        metric, *_, default, tuned = report.decode().rpartition("What tuning did to")[2].split()
        ratio = float(tuned) / float(default)
        print(f"{name:14}{metric:18}{default:>12}{tuned:>12}{ratio:9.4f}", flush=True)


if __name__ == "__main__":
    main()
