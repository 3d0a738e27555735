"""The four commands, from their arguments to the files that they write."""

import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.datasets import load_iris

import gpuboost
from gpuboost import backends
from gpuboost.backends.cuda import runtime
from gpuboost.cli import doctor, training
from gpuboost.cli.table_file import TableFile

TRAIN = "train t.csv --target price --model m.json --device cpu -p n_estimators=20 -p eta=0.4"


def score(output, name):
    """The held-out score, which is the last on its line."""
    return float(re.search(rf"^ +{name} .*?(\S+) *$", output, re.MULTILINE)[1])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_regression_predicts_as_the_library_does(cli, houses, suffix):
    houses.to_csv("t.csv", index=False)
    houses.iloc[::-1, ::-1].to_parquet("new.parquet", index=False)

    report = cli.ok(TRAIN)
    cli.ok(f"predict m.json new.parquet --output out.{suffix} --keep ZONE")

    out = (
        pd.read_csv("out.csv", dtype={"zone": str})
        if suffix == "csv"
        else pd.read_parquet("out.parquet")
    )
    expected = gpuboost.Booster(model_file="m.json").inplace_predict(houses.drop(columns="price"))
    assert list(out) == ["zone", "prediction"]
    assert out.zone.tolist() == houses.zone.tolist()[::-1]
    np.testing.assert_array_equal(out.prediction.to_numpy(np.float32), expected[::-1])
    assert re.search(r"Device +cpu", report)
    assert "200 rows (40 held out), 3 features (2 categorical)" in report
    assert score(report, "r2") > 0.95
    assert re.search(r"Top features.*\n +zone.*\n +area", report)


@pytest.mark.parametrize(
    "labels",
    [["no", "yes"], [-1, 1], [0, 2, 5], ["007", "010"], [False, True], ["<b>", "a,'\"", "é"]],
)
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_class_labels_come_back_as_given(cli, houses, labels, suffix):
    frame = houses.assign(price=np.take(labels, pd.qcut(houses.area, len(labels), labels=False)))
    getattr(frame, f"to_{suffix}")(f"t.{suffix}", index=False)
    if suffix == "csv" and isinstance(labels[0], bool):
        labels, frame = ["False", "True"], frame.astype({"price": str})

    report = cli.ok(TRAIN.replace("csv", suffix))
    cli.ok(f"predict m.json t.{suffix} -o out.parquet")

    out = pd.read_parquet("out.parquet")
    assert gpuboost.Booster(model_file="m.json").model.metadata["classes"] == labels
    assert list(out) == ["prediction", *(f"probability_{label}" for label in labels)]
    assert out.prediction.dtype == frame.price.dtype
    assert (out.prediction == frame.price).mean() > 0.95
    assert out.prediction.tolist() == [labels[i] for i in out.to_numpy()[:, 1:].argmax(axis=1)]
    np.testing.assert_allclose(out.iloc[:, 1:].sum(axis=1), 1, atol=1e-6)
    assert score(report, "accuracy") > 0.9


def test_the_task_follows_the_target_unless_it_is_stated(cli, houses):
    houses.assign(price=houses.area // 50).to_csv("t.csv", index=False)
    assert "multi:softprob" in cli.ok(TRAIN)
    assert "regression on 'price'" in cli.ok(TRAIN, "--task", "regression")
    assert "regression on 'price'" in cli.ok(TRAIN, "-p", "objective=reg:squarederror")
    assert "4 classes" in cli.fails(TRAIN, "-p", "objective=binary:logistic")


def test_training_stops_early_on_rows_that_it_did_not_see(cli, houses):
    noise = np.random.default_rng(1).normal(size=200)
    houses.assign(price=noise).to_csv("t.csv", index=False)
    assert score(cli.ok("train t.csv -t price -m m.json"), "r2") < 0.1
    assert gpuboost.Booster(model_file="m.json").num_boosted_rounds() < 20
    assert "held out" not in cli.ok(TRAIN, "--holdout", "0").split("Scores")[1]
    assert gpuboost.Booster(model_file="m.json").num_boosted_rounds() == 20


def test_a_rare_class_keeps_its_row_for_training(cli):
    Path("t.csv").write_text("x,price\n1,a\n2,a\n3,a\n4,a\n9,b\n")
    assert "5 rows (2 held out)" in cli.ok(TRAIN, "--holdout", "0.6")


def test_models_from_python_and_from_xgboost_predict(cli):
    X, y = load_iris(return_X_y=True, as_frame=True)
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(y * 7, "D")
    X["kind"] = np.take(["NA", "b ", "c"], y)
    X.to_csv("t.csv", index=False)
    names = np.take(["setosa", "versicolor", "virginica"], y)
    ours = gpuboost.XGBClassifier(n_estimators=9, colsample_bytree=0.2).fit(X, names)
    ours.save_model("ours.ubj")
    theirs = xgboost.XGBRegressor(n_estimators=3).fit(X.to_numpy()[:, :4].astype(float), y)
    theirs.save_model("theirs.json")

    cli.ok("predict ours.ubj t.csv -o ours.csv")
    cli.ok("predict theirs.json t.csv -o theirs.csv --keep day --keep kind")

    out = pd.read_csv("ours.csv")
    assert out.prediction.tolist() == ours.predict(X).tolist()
    np.testing.assert_array_equal(out.iloc[:, 1:].to_numpy(np.float32), ours.predict_proba(X))
    expected = theirs.predict(X.to_numpy()[:, :4].astype(float))
    np.testing.assert_allclose(pd.read_csv("theirs.csv").prediction, expected, rtol=1e-5)
    assert "4 features and no names" in cli.fails("predict theirs.json t.csv -o out.csv")


def test_users_text_stays_text(cli, houses):
    label = np.where(houses.area > 100, "=1+1", "-1.5x")
    frame = pd.DataFrame({"[red]\x1b[2J:smile:": houses.area, "@id": "+", "price": label})
    frame.to_csv("t.csv", index=False)

    report = cli.ok(TRAIN)
    notes = cli.ok("predict m.json t.csv -o out.csv --keep @id")
    cli.ok("predict m.json t.csv -o out.parquet")

    assert r"[red]\x1b[2J:smile:" in report
    out = pd.read_csv("out.csv")
    assert (set(out.prediction), set(out["'@id"])) == ({"'=1+1", "'-1.5x"}, {"+"})
    assert "apostrophe" in notes
    assert set(pd.read_parquet("out.parquet").prediction) == {"=1+1", "-1.5x"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train absent.csv -t price", "absent.csv: No such file"),
        ("train . -t price", "both Parquet and CSV"),
        ("train t.csv", "--target"),
        ("train t.csv -t prize", "Did you mean 'price'?"),
        ("train t.csv -t price --drop nothing", "no column 'nothing', given to --drop"),
        ("train t.csv -t price --drop price", "is the target"),
        ("train t.csv -t price --drop area --drop zone --drop roof_type", "no column left"),
        ("train t.csv -t price -p max_dept=1", "max_depth"),
        ("train t.csv -t price -p subsample=2", "subsample must be"),
        ("train t.csv -t price -p eta", "KEY=VALUE"),
        ("train t.csv -t price -p objective=nonsense -m m.json", "nonsense"),
        ("train t.csv -t price --holdout 1", "--holdout"),
        ("train t.csv -t price --task classification", "too many classes"),
        ("train t.csv -t roof_type --task regression", "not a number"),
        ("train t.csv -t price --device cuda:99", "cuda:99"),
        ("train t.csv -t price -m t.csv", "would be overwritten"),
        ("train t.csv -t price -m absent/m.json", "no directory absent"),
        ("predict t.csv t.csv -o out.csv", "t.csv"),
        ("predict absent.json t.csv -o out.csv", "absent.json"),
        ("predict m.json t.csv -o t.csv", "would be overwritten"),
        ("predict m.json few.csv -o out.csv", "no column 'Roof Type', which the model needs"),
        ("predict m.json dirty.csv -o out.csv", "'area' holds 'large' in row 2"),
        ("predict m.json m.parquet -o out.csv", "Cannot read m.parquet"),
        ("fit t.csv", "fit"),
    ],
)
def test_bad_input_is_one_line_and_loses_nothing(cli, houses, line, message):
    houses.to_csv("t.csv", index=False)
    if line.startswith("predict m.json"):
        cli.ok(TRAIN)
    Path("few.csv").write_text("area,zone\n1,007\n")
    Path("dirty.csv").write_text("area,zone,Roof Type\n1,007,None\nlarge,007,None\n")
    for name in ("out.csv", "m.parquet"):
        Path(name).write_text("earlier contents")
    assert message in cli.fails(line)


def test_an_interrupt_saves_the_rounds_so_far(cli, houses, monkeypatch):
    def interrupt(self, model, epoch, evals_log):
        if epoch == 4:
            raise KeyboardInterrupt

    monkeypatch.setattr(training._Bar, "after_iteration", interrupt)
    houses.assign(price=np.where(houses.area > 99, "big", "small")).to_csv("t.csv", index=False)

    assert cli(TRAIN).status == 130
    cli.ok("predict m.json t.csv -o out.csv")
    assert set(pd.read_csv("out.csv").prediction) == {"big", "small"}


def test_an_interrupt_ends_a_long_read(cli, monkeypatch):
    Path("t.csv").write_text("x,price\n1,2\n")

    def read_slowly(request):
        file = TableFile(request.file, request.layout, [request.target])
        threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
        file.rows("SELECT sum(hash(range)) FROM range(10000000000)")

    monkeypatch.setattr(training, "run", read_slowly)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert cli(TRAIN).status == 130
    finally:
        signal.signal(signal.SIGINT, before)


def test_the_doctor_compares_each_device_with_the_reference(cli, monkeypatch):
    report = cli.ok("doctor")
    assert re.search(r"cpu +ok.*\ncuda:0 +ok", report)

    monkeypatch.setattr(doctor, "_train_and_predict", lambda device: (device.encode(), b""))
    outcome = cli("doctor")
    assert outcome.status == 1
    assert "model differs" in outcome.out


@pytest.mark.parametrize(
    ("name", "cause", "remedy"),
    [
        ("device_count", "cudaErrorInsufficientDriver: too old", "update the NVIDIA driver"),
        ("versions", "Failure finding libnvrtc.so", "pip install 'gpuboost[cuda13]'"),
        ("_module", "Failed to find CUDA headers", "pip install 'gpuboost[cuda13]'"),
    ],
)
def test_the_doctor_names_what_is_missing_and_its_remedy(
    cli, emulator, monkeypatch, name, cause, remedy
):
    def fail(*args):
        raise RuntimeError(cause)

    monkeypatch.setattr(backends, "_probe_cuda", backends._probe_cuda.__wrapped__)
    monkeypatch.setattr(runtime, "_kernel", runtime._kernel.__wrapped__)
    monkeypatch.setattr(runtime, name, fail)
    report = cli("doctor").out
    assert cause in report and remedy in report


def test_a_plain_install_with_no_gpu_runs_every_command(tmp_path):
    script = """
import sys
sys.modules.update(dict.fromkeys("pandas pyarrow polars sklearn scipy matplotlib cupy".split()))
from importlib.resources import files
from gpuboost.cli.app import run
table = str(files("gpuboost.cli") / "demo_data" / "diamonds.parquet")
sys.exit(
    run(["doctor"])
    or run(["demo", "--model", "m.ubj"])
    or run(["predict", "m.ubj", table, "--output", "out.csv", "--keep", "cut", "--keep", "price"])
    or run(["train", "out.csv", "--target", "cut", "--param", "n_estimators=2", "-m", "cut.json"])
    or run(["predict", "cut.json", "out.csv", "--output", "out.parquet"])
)
"""
    root = str(Path(gpuboost.__file__).parents[1])
    command = [sys.executable, "-c", f"import sys; sys.path.insert(0, {root!r})\n{script}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert re.search(r"Remedy .*pip install", done.stdout)
    assert "Hadley Wickham" in done.stdout
    assert score(done.stdout, "r2") > 0.97
    assert len(pd.read_parquet(tmp_path / "out.parquet")) == 53_940


def test_help_shows_examples():
    done = subprocess.run([sys.executable, "-m", "gpuboost"], capture_output=True, text=True)
    assert done.returncode == 0
    assert "houses.csv" in done.stdout
