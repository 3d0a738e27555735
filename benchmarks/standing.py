"""Where gpuboost stands in a run's results: against the fastest peer, and against its goals."""

from collections.abc import Iterator
from statistics import geometric_mean
from typing import Any

from benchmarks.cases import TRAINING_JOBS
from benchmarks.report import speed_ups

Entry = dict[str, Any]
Goal = tuple[str, str, bool]  # the goal, the figure, and whether it is met


def fastest_peer(case: Entry) -> str | None:
    peers = [name for name in case["seconds"] if name != "gpuboost"]
    return min(peers, key=case["seconds"].get, default=None)


def leads(cases: list[Entry], peer: str | None = None) -> dict[str, float]:
    """By case, the time of `peer`, or else of the fastest one, over gpuboost's."""
    return {
        name: ratio
        for case in cases
        for name, ratio in speed_ups([case], peer or fastest_peer(case) or "").items()
    }


def _speed(cases: list[Entry], goal: str, peer: str | None, least: float) -> Iterator[Goal]:
    if ratios := leads(cases, peer):
        mean = geometric_mean(ratios.values())
        yield goal, f"{mean:.2f}×", mean >= least


def _memory(cases: list[Entry], goal: str, measure: str, most: float) -> Iterator[Goal]:
    peaks = [case[measure] for case in cases if {"gpuboost", "xgboost"} <= case[measure].keys()]
    if peaks:
        within = sum(peak["gpuboost"] <= most * peak["xgboost"] for peak in peaks)
        yield goal, f"in {within} of {len(peaks)} cases", within == len(peaks)


def _doing(cases: list[Entry], *jobs: str) -> list[Entry]:
    return [case for case in cases if case["job"] in jobs]


def cpu_goals(cases: list[Entry]) -> Iterator[Goal]:
    training, batch, row = (_doing(cases, *jobs) for jobs in (TRAINING_JOBS, ["predict"], ["row"]))
    yield from _speed(training, "Training: 2× the fastest peer", None, 2)
    yield from _speed(training, "Training: 3× XGBoost", "xgboost", 3)
    if ratios := leads(training):
        name, least = min(ratios.items(), key=lambda item: item[1])
        yield (
            "Training: behind no peer on any case",
            f"at least {least:.2f}× (`{name}`)",
            least >= 1,
        )
    yield from _speed(batch, "Batch prediction: 3× XGBoost", "xgboost", 3)
    yield from _speed(batch, "Batch prediction: ahead of CatBoost", "catboost", 1)
    yield from _speed(row, "One row: 20× XGBoost", "xgboost", 20)
    yield from _speed(row, "One row: ahead of bonsai-gbt", "bonsai", 1)
    yield from _speed(_doing(cases, "shap"), "SHAP values: 4× XGBoost", "xgboost", 4)
    yield from _memory(training, "Memory for training: no more than XGBoost", "host_mb", 1)
    ours = {case["family"]: case for case in cases if "gpuboost" in case["seconds"]}
    if {"tall", "one-thread"} <= ours.keys() and ours["tall"]["threads"] == 2:
        gain = ours["one-thread"]["seconds"]["gpuboost"] / ours["tall"]["seconds"]["gpuboost"]
        yield "Two threads: 1.8× one", f"{gain:.2f}×", gain >= 1.8
    if "start" in ours and "xgboost" in (seconds := ours["start"]["seconds"]):
        gap = seconds["gpuboost"] - seconds["xgboost"]
        yield "A new process: within 0.7 s of XGBoost", f"{gap:+.2f} s", gap <= 0.7


def gpu_goals(cases: list[Entry]) -> Iterator[Goal]:
    training = _doing(cases, "fit")
    yield from _speed(training, "Training: 2× Falcata", "falcata", 2)
    yield from _speed(training, "Training: 5× XGBoost", "xgboost", 5)
    yield from _speed(_doing(cases, "predict"), "Prediction: 2× XGBoost", "xgboost", 2)
    yield from _speed(_doing(cases, "shap"), "SHAP values: 2× XGBoost", "xgboost", 2)
    yield from _memory(training, "Device memory: within 1.25× XGBoost", "device_mb", 1.25)
