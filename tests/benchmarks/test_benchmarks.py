"""The benchmark command, rehearsed at a tiny scale."""

import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_diabetes, load_wine
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss, root_mean_squared_error
from threadpoolctl import threadpool_limits

from benchmarks import report, tables
from benchmarks.__main__ import main
from benchmarks.cases import FAMILIES, NEW_PROCESS_JOBS, select
from benchmarks.libraries import LIBRARIES
from benchmarks.losses import held_out_loss
from benchmarks.runner import peak_megabytes
from benchmarks.worker import JOBS, Order, work

TINY = ["--scale", "0.1", "--rounds", "5", "--min-seconds", "0", "--threads", "1"]


def tiny_case(device, family, kind="host"):
    cases = [case for case in FAMILIES[device] if case.family == family]
    scale = 0.1 if family == "ranking" else 0  # the fewest rows are only ten queries
    (case,) = select(cases, device, [3], [kind], rounds=3, scale=scale, threads=1)
    return replace(case, depth=3, table=replace(case.table, columns=min(case.table.columns, 500)))


def test_command_records_times_losses_and_ratios(tmp_path, capsys):
    pytest.importorskip("xgboost")
    output = tmp_path / "results.json"
    chosen = ["--cases", "small", "--libraries", "gpuboost", "xgboost", "--commit", "abc"]

    assert main([*TINY, *chosen, "--output", str(output)]) == 0

    results = json.loads(output.read_text())
    (case,) = results["cases"]
    assert (results["commit"], case["name"], case["rows"]) == ("abc", "small-d6", 1000)
    assert results["versions"].keys() == case["host_mb"].keys() == {"gpuboost", "xgboost"}
    assert case["loss"]["gpuboost"] == pytest.approx(case["loss"]["xgboost"], rel=0.02)
    ratio = case["seconds"]["xgboost"] / case["seconds"]["gpuboost"]
    assert results["geometric_means"]["training"] == {"xgboost": pytest.approx(ratio)}
    assert f"({ratio:.2f}x)" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--limit", "0.01"], "time limit"), (["--depths", "-1"], "max_depth")],
)
def test_a_failed_run_is_recorded_and_the_next_one_starts(tmp_path, flags, message):
    output = tmp_path / "results.json"
    chosen = ["--cases", "small", "row", "--libraries", "gpuboost"]

    assert main([*TINY, *chosen, *flags, "--output", str(output)]) == 1

    cases = json.loads(output.read_text())["cases"]
    assert [message in case["error"]["gpuboost"] for case in cases] == [True, True]
    assert [case["seconds"] for case in cases] == [{}, {}]


def test_cases_past_the_budget_are_named(capsys):
    main([*TINY, "--cases", "small", "cv", "--budget", "0"])
    assert "Not reached within --budget: small-d6, cv-d6" in capsys.readouterr().out


@pytest.mark.parametrize("family", [case.family for case in FAMILIES["cpu"]])
def test_each_cpu_case_gives_xgboosts_loss(tmp_path, family):
    pytest.importorskip("xgboost")
    case = tiny_case("cpu", family)
    tables.write(case.table, tmp_path)
    data = tables.read(case.table, tmp_path)
    losses = []
    for name in ("gpuboost", "xgboost"):
        job = JOBS[case.job](LIBRARIES[name](case), data)
        losses.append(
            job.loss(job.run() if name == "gpuboost" or case.job not in NEW_PROCESS_JOBS else None)
        )
    assert losses[0] == pytest.approx(losses[1], rel=0.02)


@pytest.mark.parametrize("family", ["covertype", "predict"])
def test_gpu_cases_give_one_loss_from_host_and_device_arrays(tmp_path, family):
    losses = []
    for kind in ("host", "cupy"):
        order = Order(tiny_case("cuda", family, kind), "gpuboost", tmp_path, 0, kernels=False)
        tables.write(order.case.table, tmp_path)
        work(order)
        losses.append(json.loads(order.result_path.read_text().splitlines()[-1])["loss"])
    assert losses[0] == losses[1] < np.log(order.case.table.classes)


@threadpool_limits.wrap(1)
def test_generated_target_needs_a_non_linear_model(tmp_path):
    table = tables.Table(8_000, 10, classes=0)
    tables.write(table, tmp_path)
    data = tables.read(table, tmp_path)
    linear, trees = (
        model.fit(data.x, data.y).score(data.x_test, data.y_test)
        for model in (LinearRegression(), HistGradientBoostingRegressor(max_iter=50))
    )
    assert trees > max(0.5, linear + 0.2)


def test_losses_match_scikit_learn():
    rng = np.random.default_rng(0)
    y, p = rng.integers(3, size=50), rng.dirichlet(np.ones(3), 50)
    assert held_out_loss(y, p, 3) == pytest.approx(log_loss(y, p))
    assert held_out_loss(y % 2, p[:, 0], 2) == pytest.approx(log_loss(y % 2, p[:, 0]))
    assert held_out_loss(y, p[:, 0], 0) == pytest.approx(root_mean_squared_error(y, p[:, 0]))


def test_peak_memory_leaves_out_the_input_and_the_warm_up():
    host, device = [900, 100, 500, 130, 180, 700], [0, 20, 90, 25, 21, 80]
    samples = np.column_stack([np.arange(6), np.multiply(host, 1e6), np.multiply(device, 1e6)])
    assert peak_megabytes(samples, idle=1.5, began=3.5, ended=4.5) == [80, 5]


def test_geometric_mean_uses_only_the_cases_that_both_finished():
    cases = [
        {"name": "a", "job": "fit", "seconds": {"gpuboost": 1, "peer": 2}},
        {"name": "b", "job": "cv", "seconds": {"gpuboost": 1, "peer": 8}},
        {"name": "c", "job": "fit", "seconds": {"gpuboost": 1}},
        {"name": "d", "job": "start", "seconds": {"gpuboost": 1, "peer": 100}},
    ]
    means = report.geometric_means(cases, ["peer"])
    assert means == {"training": {"peer": pytest.approx(4)}, "prediction": {}}


def test_real_tables_are_scored_and_timed(tmp_path):
    pytest.importorskip("xgboost")
    from benchmarks import accuracy

    load_diabetes(as_frame=True).frame.to_csv(tmp_path / "diabetes.csv", index=False)
    load_wine(as_frame=True).frame.astype({"target": str}).to_parquet(tmp_path / "wine.parquet")
    catalog = {
        "diabetes": {"files": ["diabetes.csv"], "task": "regression"},
        "wine": {"files": ["wine.parquet"], "task": "multiclass"},
        "other": {"files": ["absent.csv"], "task": "survival"},
    }
    entries = {name: entry | {"target": "target", "drop": []} for name, entry in catalog.items()}
    (tmp_path / "catalog.json").write_text(json.dumps(entries))

    ratios = accuracy.main([str(tmp_path), "--splits", "2", "--rounds", "10", "--depth", "3"])

    assert ratios == pytest.approx({"diabetes": 1, "wine": 1}, abs=0.03)

    output = tmp_path / "results.json"
    chosen = ["--data", str(tmp_path), "--cases", "wine", "--libraries", "gpuboost"]
    assert main([*TINY, *chosen, "--output", str(output)]) == 0
    (case,) = json.loads(output.read_text())["cases"]
    assert (case["rows"], case["columns"], case["classes"]) == (142, 13, 3)
    assert case["loss"]["gpuboost"] < 0.7 * np.log(3)
