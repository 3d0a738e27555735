"""Results as text: a line for each run, then times and ratios for each case."""

from statistics import geometric_mean
from typing import Any

from benchmarks.cases import PREDICTION_JOBS, TRAINING_JOBS

KERNELS_SHOWN = 16
TITLES = {
    "gpuboost": "gpuboost",
    "xgboost": "XGBoost",
    "falcata": "Falcata",
    "bonsai": "bonsai-gbt",
    "lightgbm": "LightGBM",
    "scikit-learn": "scikit-learn",
    "catboost": "CatBoost",
}


def titled(library: str, results: dict[str, Any]) -> str:
    return f"{TITLES[library]} {results['versions'][library]}"


def hardware(results: dict[str, Any]) -> str:
    threads = results["threads"]
    return results["card"] or f"{results['cpu']}, {threads} thread{'s' * (threads > 1)}"


def run_lines(case: str, library: str, result: dict[str, Any]) -> str:
    formats = {
        "seconds": "{:10.4g} s",
        "loss": "loss {:.5f}",
        "host_mb": "host {:6} MB",
        "device_mb": "device {:6} MB",
        "error": "FAILED: {}",
    }
    cells = [form.format(result[key]) for key, form in formats.items() if key in result]
    lines = [f"{case:24}{library:13}" + "  ".join(cells)]
    for name, calls, seconds in result.get("kernels", [])[:KERNELS_SHOWN]:
        each = 1e6 * seconds / calls
        lines.append(f"    {name[:40]:40}{seconds:9.4f} s {calls:8} calls {each:10.1f} us each")
    return "\n".join(lines)


def speed_ups(cases: list[dict[str, Any]], peer: str) -> dict[str, float]:
    """The peer's time over gpuboost's, in each case that both finished."""
    return {
        case["name"]: case["seconds"][peer] / case["seconds"]["gpuboost"]
        for case in cases
        if {peer, "gpuboost"} <= case["seconds"].keys()
    }


def geometric_means(cases: list[dict[str, Any]], peers: list[str]) -> dict[str, dict[str, float]]:
    means = {}
    for group, jobs in {"training": TRAINING_JOBS, "prediction": PREDICTION_JOBS}.items():
        members = [case for case in cases if case["job"] in jobs]
        ratios = {peer: speed_ups(members, peer).values() for peer in peers}
        means[group] = {peer: geometric_mean(values) for peer, values in ratios.items() if values}
    return means


def summary(results: dict[str, Any], libraries: list[str]) -> str:
    cases = results["cases"]
    ratios = {peer: speed_ups(cases, peer) for peer in libraries if peer != "gpuboost"}

    def cell(case: dict[str, Any], library: str) -> str:
        if library not in case["seconds"]:
            return "failed" if library in case["error"] else "-"
        ratio = ratios.get(library, {}).get(case["name"])
        return f"{case['seconds'][library]:.3g}" + (f" ({ratio:.2f}x)" if ratio else "")

    rows = [["seconds (over gpuboost's)", *libraries]]
    rows += [[case["name"], *(cell(case, library) for library in libraries)] for case in cases]
    for group, means in results["geometric_means"].items():
        if means:
            cells = [f"{means[library]:.2f}x" if library in means else "" for library in libraries]
            rows.append([f"geometric mean, {group}", *cells])
    lines = [f"{row[0]:27}" + "".join(f"{text:>19}" for text in row[1:]) for row in rows]
    if results["parity"] is not None:
        lines.append(f"Parity with the reference: {'passed' if results['parity'] else 'FAILED'}")
    if results["skipped"]:
        lines.append("Not reached within --budget: " + ", ".join(results["skipped"]))
    return "\n".join(lines)
