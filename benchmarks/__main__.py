"""Time gpuboost beside whichever peers are installed, on generated tables."""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import joblib

from benchmarks import catalog, report, tables
from benchmarks.cases import FAMILIES, Case, select
from benchmarks.libraries import LIBRARIES
from benchmarks.runner import ROOT, Machine
from benchmarks.worker import Order

DEFAULTS: dict[str, dict[str, Any]] = {
    "cpu": {"depths": [6], "inputs": ["host"], "budget": math.inf},
    "cuda": {"depths": [6, 10], "inputs": ["host", "cupy"], "budget": 450},
}
MEASURES = ("seconds", "loss", "host_mb", "device_mb", "repeats", "kernels", "error")


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    listing = "; ".join(
        f"{device}: " + " ".join(case.family + "*" * case.by_name for case in cases)
        for device, cases in FAMILIES.items()
    )
    add("--device", choices=list(FAMILIES), default="cpu")
    add("--cases", nargs="+", metavar="CASE", help=f"default: those with no star ({listing})")
    add("--data", type=Path, metavar="DIR", help="add a case for each table in DIR/catalog.json")
    add("--libraries", nargs="+", choices=list(LIBRARIES), help="default: those installed")
    add("--depths", nargs="+", type=int, help="default: 6, and on a GPU also 10")
    add("--inputs", nargs="+", choices=["host", "cupy"], help="default on a GPU: both")
    add("--rounds", type=int, help="replaces each case's own number")
    add("--scale", type=float, default=1.0, help="multiplies each table's rows")
    add("--threads", type=int, default=joblib.cpu_count(), help="default: %(default)s")
    add("--min-seconds", type=float, default=0.5, help="repeat this long; the best counts")
    add("--limit", type=float, default=150, help="seconds for one library on one case")
    add("--budget", type=float, help="seconds for the whole run; default on a GPU: 450")
    add("--kernels", action="store_true", help="add the time of each CUDA kernel (needs PyTorch)")
    add(
        "--parity",
        nargs="?",
        const="",
        metavar="TESTS",
        help="first run the device's parity tests, or those that match, as pytest's -k does",
    )
    add("--commit", help="recorded in the output; default: ask git")
    add("--output", type=Path, help="a JSON file, rewritten after every run")

    args = parser.parse_args(argv)
    device, real = args.device, list(catalog.entries(args.data)) if args.data else []
    families = [case.family for case in FAMILIES[device]] + real
    usual = [case.family for case in FAMILIES[device] if not case.by_name] + real
    installed = [n for n, kind in LIBRARIES.items() if device in kind.devices and kind.installed()]
    parser.set_defaults(cases=usual, libraries=installed, **DEFAULTS[device])
    args = parser.parse_args(argv)
    if unknown := sorted(set(args.cases) - set(families)):
        parser.error(f"no case {unknown[0]!r} on {device}; choose from {families}")
    if absent := sorted(set(args.libraries) - set(installed)):
        parser.error(f"{absent[0]} is not installed, or is not timed on {device}")
    if device == "cpu" and (args.kernels or "cupy" in args.inputs):
        parser.error("--kernels and --inputs cupy need --device cuda")
    return args


def current_commit() -> str | None:
    if not (ROOT / ".git").exists():
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=12"]
    return subprocess.check_output(command, cwd=ROOT, text=True).strip()


def passes_parity(device: str, chosen: str) -> bool:
    files = sorted(ROOT.glob("tests/*/test_parity.py"))
    words = ["-q", "-k", f"{device} and ({chosen or device})", *files]
    return subprocess.call([sys.executable, "-m", "pytest", *words], cwd=ROOT) == 0


def chosen_cases(args: argparse.Namespace, folder: Path) -> list[Case]:
    cases = [case for case in FAMILIES[args.device] if case.family in args.cases]
    for name in catalog.entries(args.data) if args.data else ():
        if name in args.cases:
            table = catalog.write(args.data, name, folder)
            cases.append(Case(name, table, 100, about="real table"))
    settings = args.depths, args.inputs, args.rounds, args.scale, args.threads
    return select(cases, args.device, *settings)


def entry_for(case: Case) -> dict[str, Any]:
    shape = {key: getattr(case.table, key) for key in ("rows", "columns", "classes")}
    keys = "name", "family", "job", "rounds", "depth", "input", "threads"
    settings = {key: getattr(case, key) for key in keys}
    method = case.tree_method if case.tree_method != "hist" else ""
    settings["about"] = case.about or case.objective or method
    return settings | shape | {measure: {} for measure in MEASURES}


def main(argv: list[str] | None = None) -> int:
    """The exit status is 1 if a parity test or a run of gpuboost failed."""
    args = parse(argv)
    parity = None if args.parity is None else passes_parity(args.device, args.parity)
    deadline = time.monotonic() + args.budget
    peers = [library for library in args.libraries if library != "gpuboost"]
    machine = Machine(args.device)
    results: dict[str, Any] = {
        **machine.describe(),
        "device": args.device,
        "threads": args.threads,
        "commit": args.commit or current_commit(),
        "scale": args.scale,
        "parity": parity,
        "versions": {},
        "cases": [],
        "skipped": [],
    }
    print(report.hardware(results), flush=True)

    def save() -> None:
        results["geometric_means"] = report.geometric_means(results["cases"], peers)
        if args.output:
            args.output.write_text(json.dumps(results, indent=1) + "\n")

    save()
    with tempfile.TemporaryDirectory(prefix="gpuboost-benchmark-") as folder:
        for case in chosen_cases(args, Path(folder)):
            entry = entry_for(case)
            for library in (name for name in args.libraries if LIBRARIES[name].runs(case)):
                if time.monotonic() >= deadline:
                    results["skipped"].append(case.name)
                    break
                tables.write(case.table, Path(folder))
                order = Order(case, library, Path(folder), args.min_seconds, args.kernels)
                result = machine.run(order, min(args.limit, deadline - time.monotonic()))
                print(report.run_lines(case.name, library, result), flush=True)
                if "version" in result:
                    results["versions"][library] = result.pop("version")
                for measure, value in result.items():
                    entry[measure][library] = value
                if entry not in results["cases"]:
                    results["cases"].append(entry)
                save()
    save()
    print("\n" + report.summary(results, args.libraries))
    return int(parity is False or any("gpuboost" in case["error"] for case in results["cases"]))


if __name__ == "__main__":
    sys.exit(main())
