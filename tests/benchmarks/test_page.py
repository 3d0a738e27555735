"""The performance page and its chart, from results made up for the test."""

import json
from xml.etree import ElementTree

from benchmarks import page
from benchmarks.__main__ import entry_for
from benchmarks.cases import FAMILIES, select


def write_run(path, device, card, seconds):
    chosen = [case for case in FAMILIES[device] if case.family in seconds]
    cases = [
        entry_for(case) | {"seconds": seconds[case.family]}
        for case in select(chosen, device, [6], ["host"], None, 1, 2)
    ]
    versions = {library: "1.0" for times in seconds.values() for library in times}
    about = {"cpu": "A chip", "card": card, "threads": 2, "python": "3.11", "commit": "abc"}
    results = {"device": device, "versions": versions, "cases": cases, "skipped": []}
    path.write_text(json.dumps(about | results))


def test_page_shows_the_cases_lost_and_the_goals_missed(tmp_path):
    on_cpu = {
        "small": {"gpuboost": 0.002, "xgboost": 0.004, "bonsai": 0.001},
        "tall": {"gpuboost": 2, "xgboost": 16, "bonsai": 20},
        "one-thread": {"gpuboost": 3},
        "start": {"gpuboost": 1.5, "xgboost": 1},
    }
    write_run(tmp_path / "cpu.json", "cpu", None, on_cpu)
    write_run(tmp_path / "gpu.json", "cuda", "A card", {"year": {"gpuboost": 1, "falcata": 3}})

    page.main(["--results", str(tmp_path), "--docs", str(tmp_path)])

    lines = (tmp_path / "performance.md").read_text(encoding="utf-8").splitlines()
    assert {
        "| Training: 2× Falcata | 3.00× | yes |",
        "| Training: 3× XGBoost | 4.00× | yes |",
        "| Training: behind no peer on any case | at least 0.50× (`small-d6`) | **no** |",
        "| Two threads: 1.8× one | 1.50× | **no** |",
        "| A new process: within 0.7 s of XGBoost | +0.50 s | yes |",
        "- `small-d6`: bonsai-gbt is 2.00× as fast.",
        "| `small-d6` | 10,000 × 20, 100 rounds | 2 ms | 4 ms | **1 ms** | 0.50× **lost** |",
        "| `tall-d6` | 1,000,000 × 28, 100 rounds | **2 s** | 16 s | 20 s | 8.00× |",
    } <= set(lines)
    assert ElementTree.parse(tmp_path / "speed.svg").getroot().tag.endswith("svg")
    drawing = (tmp_path / "speed.svg").read_text(encoding="utf-8")
    assert all(words in drawing for words in ("A card", "XGBoost 1.0", "4.0×", "2.2×"))
