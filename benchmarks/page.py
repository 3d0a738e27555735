"""Write performance.md and speed.svg from the results in gpu.json and cpu.json."""

import argparse
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from benchmarks import chart
from benchmarks.report import TITLES, hardware, titled
from benchmarks.runner import ROOT
from benchmarks.standing import Entry, cpu_goals, fastest_peer, gpu_goals, leads

_INTRODUCTION = """# Performance

![How many times faster gpuboost trains than each peer](speed.svg)

[Benchmarks](benchmarks.md) gives the method, and the commands that measure these figures and
write this page. A ratio is a peer's time over gpuboost's, so under 1 is a case lost; a ratio over
several cases is their geometric mean."""


def _table(header: list[str], rows: Iterable[Iterable[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _duration(seconds: float) -> str:
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"


def _job(case: Entry) -> str:
    parts = [f"{case['rows']:,} × {case['columns']:,}", f"{case['rounds']} rounds"]
    parts += [f"{case['classes']} classes"] * (case["classes"] > 2)
    return ", ".join(filter(None, [*parts, case.get("about")]))


def _times(case: Entry, libraries: list[str]) -> Iterator[str]:
    yield from (f"`{case['name']}`", _job(case))
    seconds = case["seconds"]
    for library in libraries:
        if library not in seconds:
            yield "failed" if library in case["error"] else ""
        else:
            mark = "**" * (seconds[library] == min(seconds.values()))
            yield mark + _duration(seconds[library]) + mark
    lead = leads([case]).get(case["name"])
    yield "" if lead is None else f"{lead:.2f}×" + " **lost**" * (lead < 1)


def _costs(case: Entry, memory: str) -> Iterator[str]:
    yield f"`{case['name']}`"
    for library in ("gpuboost", "xgboost", fastest_peer(case)):
        yield f"{case['loss'][library]:.4g}" if library in case["loss"] else ""
    for library in ("gpuboost", "xgboost"):
        yield f"{case[memory][library]:,}" if library in case[memory] else ""


def _lost(cases: list[Entry]) -> str:
    ratios, lines = leads(cases), []
    for case in cases:
        if "gpuboost" in case["error"]:
            lines.append(f"- `{case['name']}`: gpuboost failed.")
        elif (ratio := ratios.get(case["name"], 1)) < 1:
            peer = TITLES[fastest_peer(case)]
            lines.append(f"- `{case['name']}`: {peer} is {1 / ratio:.2f}× as fast.")
    return "\n".join(lines) or "None."


def _section(results: dict[str, Any]) -> Iterator[str]:
    cases, on_card = results["cases"], results["device"] == "cuda"
    libraries = [name for name in TITLES if name in results["versions"]]
    peers = ", ".join(titled(name, results) for name in libraries if name != "gpuboost")
    yield f"## {'GPU' if on_card else 'CPU'}"
    scale = results.get("scale", 1)
    yield (
        f"`python -m benchmarks --device {results['device']}"
        f"{f' --scale {scale:g}' if scale != 1 else ''}` on {hardware(results)}, at commit "
        f"`{results['commit']}`, with Python {results['python']}. Peers: {peers}."
    )
    goals = gpu_goals(cases) if on_card else cpu_goals(cases)
    rows = [(goal, figure, "yes" if met else "**no**") for goal, figure, met in goals]
    yield _table(["Goal", "Measured", "Met"], rows)
    yield "### Cases lost"
    yield _lost(cases)
    if results["skipped"]:
        yield f"Not reached: {', '.join(f'`{name}`' for name in results['skipped'])}."
    yield "### Time"
    yield "The least is in bold. `d6` is depth 6. A blank is a job not timed for that library."
    header = ["Case", "Job", *(TITLES[name] for name in libraries), "Fastest peer's ratio"]
    yield _table(header, (_times(case, libraries) for case in cases))
    yield f"### Test loss, and peak {'device' if on_card else 'host'} memory"
    header = ["Case", "Loss", "XGBoost's", "Fastest peer's", "MB", "XGBoost's"]
    yield _table(header, (_costs(case, "device_mb" if on_card else "host_mb") for case in cases))


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.page", description=__doc__)
    parser.add_argument("--results", type=Path, default=ROOT / "benchmarks" / "results")
    parser.add_argument("--docs", type=Path, default=ROOT / "docs")
    args = parser.parse_args(argv)
    paths = [args.results / name for name in ("gpu.json", "cpu.json")]
    runs = [json.loads(path.read_text()) for path in paths if path.exists()]
    if not runs:
        parser.error(f"{args.results} has no gpu.json and no cpu.json")
    blocks = [_INTRODUCTION, *(block for results in runs for block in _section(results))]
    (args.docs / "performance.md").write_text("\n\n".join(blocks) + "\n", encoding="utf-8")
    chart.draw(runs, args.docs / "speed.svg")


if __name__ == "__main__":
    main()
