"""Large files and folders give the model and the predictions of one small file."""

from pathlib import Path

import pandas as pd
import pytest

from gpuboost.cli import streaming
from tests.cli.conftest import cli, houses  # noqa: F401 (fixtures)

TRAIN = "-t price -p n_estimators=5 -p max_depth=3"


@pytest.fixture
def run(cli, houses):  # noqa: F811
    """With the table as whole.csv and whole.parquet, and in folders of eleven parts."""
    houses.loc[3, "area"] = houses.loc[150, "Roof Type"] = houses.loc[7, "price"] = None
    for kind, write in ("csv", pd.DataFrame.to_csv), ("parquet", pd.DataFrame.to_parquet):
        write(houses, f"whole.{kind}", index=False)
        Path(kind).mkdir()
        Path(kind, "_SUCCESS").write_text("no table")
        for part in range(11):
            write(houses[19 * part : 19 * part + 19], f"{kind}/part.{part}.{kind}", index=False)
    return cli


@pytest.mark.parametrize(
    ("kind", "more"), [("csv", ""), ("parquet", "-p tree_method=approx"), ("csv", "-t roof_type")]
)
def test_a_streamed_folder_is_its_whole_table(run, kind, more, monkeypatch):
    def outputs(source):
        report = run.ok(f"train {source} {TRAIN} {more} -m m.json").partition("Scores")[2]
        run.ok(f"predict m.json {source} --keep zone --explain -o out.csv")
        return report, Path("m.json").read_text(), Path("out.csv").read_text()

    expected, kept, keep = outputs(f"whole.{kind}"), [], streaming.Spill.write
    monkeypatch.setattr(streaming, "MOST_CELLS_IN_MEMORY", 100)
    monkeypatch.setattr(streaming, "CELLS_IN_A_BATCH", 400)
    monkeypatch.setattr(streaming.Spill, "write", lambda *args: kept.append(keep(*args)))
    assert outputs(kind) == expected
    assert len(kept) > 20


def test_folders_named_by_a_column_give_it_back(run):
    pd.read_parquet("whole.parquet").to_parquet("split", partition_cols=["Roof Type"])
    assert "3 features" in run.ok(f"train split {TRAIN}")


def test_a_folder_that_is_not_one_table_is_refused(run):
    run.ok(f"train csv {TRAIN} -m m.json")
    assert "would be overwritten" in run.fails("predict m.json csv -o csv/part.3.csv")
    Path("csv/part.4.csv").write_text("area,price\n1,2\n")
    pd.DataFrame({"price": [1]}).to_parquet("parquet/part.4.parquet")
    for kind in ("csv", "parquet"):
        assert f"part.4.{kind} has the columns" in run.fails(f"train {kind} {TRAIN}")
    assert "both Parquet and CSV" in run.fails(f"train . {TRAIN}")
    Path("none").mkdir()
    assert "has no .parquet" in run.fails(f"train none {TRAIN}")
