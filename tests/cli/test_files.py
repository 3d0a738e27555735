"""Files as people save them give the same model, or an error that names the way out."""

import gzip
import re
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpuboost
from gpuboost.cli.cells import Cells, Notation
from gpuboost.cli.meaning import read_as_found
from gpuboost.cli.table_file import Layout, TableFile
from gpuboost.errors import XGBoostError

nan = np.nan
TRAIN = "train --target price --model m.json --device cpu -p n_estimators=5"


def decimal_commas(text):
    return text.replace(",", ";").replace(".", ",")


def with_line(text, place, line):
    lines = text.splitlines()
    return "\n".join([*lines[:place], line, *lines[place:]]) + "\n"


FORMS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "decimal_commas": decimal_commas,
    "quoted_decimal_commas": lambda text: re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', text),
    "commas_in_one_column": lambda text: re.sub(r"(?m)^(\d+)\.(\d+)", r'"\1,\2"', text),
    "byte_order_mark": lambda text: "\ufeff" + text,
    "windows": lambda text: text.replace("\n", "\r\n"),
    "title": lambda text: "House prices\n\n" + text,
    "spreadsheet_title": lambda text: "House prices,,,\n,,,\n" + text,
    "empty_rows": lambda text: with_line(text, 3, "") + ",,,\n\n",
    "line_of_spaces": lambda text: with_line(text, 3, "  "),
    "padded": lambda text: text.replace(",", " , "),
    "no_break_spaces": lambda text: text.replace("e é", "e\xa0é").replace("slate", "slate\xa0"),
    "separate_accents": lambda text: unicodedata.normalize("NFD", text),
    "header_case": lambda text: text.replace(
        "area,Roof Type,zone,price", "AREA,roof_type,Zone,PRICE"
    ),
    "trailing_separator": lambda text: text.replace("\n", ",\n"),
}


def predictions(cli, model, name, *options):
    cli.ok(f"predict {model} -o out.csv", name, *options)
    return Path("out.csv").read_text()


@pytest.fixture
def plain(cli, houses):
    """The table as text, and its predictions by the model plain.json."""
    houses.to_csv("plain.csv", index=False)
    cli.ok(TRAIN.replace("m.json", "plain.json"), "plain.csv")
    return Path("plain.csv").read_text("utf-8"), predictions(cli, "plain.json", "plain.csv")


@pytest.mark.parametrize("form", FORMS)
def test_another_form_gives_the_same_result(cli, plain, form):
    text, expected = plain
    Path("t.csv").write_bytes(FORMS[form](text).encode())
    cli.ok(TRAIN, "t.csv")
    assert predictions(cli, "m.json", "plain.csv") == expected
    assert predictions(cli, "plain.json", "t.csv") == expected


def test_encodings_compression_and_odd_paths(cli, plain):
    text, expected = plain
    for encoding in ("latin-1", "utf-16"):
        Path("t.csv").write_bytes(text.encode(encoding))
        assert "--encoding" in cli.fails(TRAIN, "t.csv")
        assert predictions(cli, "plain.json", "t.csv", "--encoding", encoding) == expected
    Path("zone=1").mkdir()
    Path("zone=1/it's [1]*.csv.gz").write_bytes(gzip.compress(text.encode()))
    Path("zone=1/it's 1.csv.gz").write_bytes(b"another file")
    assert predictions(cli, "plain.json", "zone=1/it's [1]*.csv.gz") == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: "", "is empty"),
        (lambda text: text.splitlines()[0], "no rows"),
        (lambda text: with_line(text, 9, "1,slate,007"), "Line 10 of t.csv"),
        (lambda text: with_line(text, 9, "1,slate,007,2,3"), "Line 10 of t.csv"),
        (lambda text: with_line(text, 9, "1,slate,007,inf"), "infinite in row 9"),
        (lambda text: with_line(text, 1, "m2,,,EUR"), "holds 'EUR' in row 1"),
        (lambda text: text.replace("\n", "\r\n", 9), "mixed line ends"),
        (lambda text: text.replace("zone", "area"), "Duplicate column names: 'area'"),
    ],
)
def test_a_broken_file_is_refused(cli, houses, change, message):
    Path("t.csv").write_text(change(houses.to_csv(index=False)), "utf-8")
    assert message in cli.fails(TRAIN, "t.csv")


def test_a_table_of_only_decimal_commas_is_split_at_its_semicolons(cli, houses):
    Path("t.csv").write_text(decimal_commas(houses[["area", "price"]].to_csv(index=False)))
    assert "200 rows (40 held out), 1 feature (0 categorical)" in cli.ok(TRAIN, "t.csv")


def read_column(tmp_path, cells, delimiter="\t", **notation):
    path = tmp_path / "column.csv"
    path.write_text("".join(f"{cell}{delimiter}y\n" for cell in ["x", *cells]), "utf-8")
    file = TableFile(path, Layout(), ["x"])
    return read_as_found(Cells(file, Notation(**notation), file.columns), file.columns[0], "")


DAY = 86400.0


@pytest.mark.parametrize(
    ("cells", "notation", "kind", "expected"),
    [
        (["1.5", " ", "NA", "-2e3", "inf"], {}, "number", [1.5, nan, nan, -2000, np.inf]),
        (["3,14", "1.234,5", "1.000"], {}, "number", [3.14, 1234.5, 1000]),
        (["3.14", "1,234.5", "1,000"], {}, "number", [3.14, 1234.5, 1000]),
        (["1,234", "7"], {"decimal": ","}, "number", [1.234, 7]),
        (["1,234", "7"], {"decimal": "."}, "number", [1234, 7]),
        (["1 234", "5\xa0000\xa0000"], {}, "number", [1234, 5e6]),
        (["1.234", "7"], {}, "number", [1.234, 7]),
        (["?", "-999.0", "4"], {"missing": ("?", "-999")}, "number", [nan, nan, 4]),
        (["TRUE", "false", ""], {}, "number", [1, 0, nan]),
        (["None", "NA", "Stone "], {}, "category", ["None", None, "Stone"]),
        (["NA", "ZA", ""], {"not_missing": ("NA",)}, "category", ["NA", "ZA", None]),
        (["007", "7", "70"], {}, "category", ["007", "7", "70"]),
        (["1_2", "12_0"], {}, "category", ["1_2", "12_0"]),
        (["0", "1", "2", "3+"], {}, "category", ["0", "1", "2", "3+"]),
        (["1970-01-02", "1970-01-01T02:00:00+01:00", "NA"], {}, "time", [DAY, 3600, nan]),
        (["01:30", "23:00:01"], {}, "time", [5400, 82801]),
        (["02/01/1970", "13/01/1970"], {"date_format": "%d/%m/%Y"}, "time", [DAY, 12 * DAY]),
    ],
)
def test_what_a_column_means(tmp_path, cells, notation, kind, expected):
    reading = read_column(tmp_path, cells, **notation)
    assert reading.kind == kind
    np.testing.assert_array_equal(reading.values, expected)


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["7", "1,234"], {}, "'1,234' in row 2.*--decimal"),
        (["7", "1.234"], {"delimiter": ";"}, "'1.234' in row 2.*--decimal"),
        (["2.5", "3.5", "3,14"], {}, "'3,14' in row 3.*--decimal"),
        ([*range(12), *["?"] * 99], {}, r"'\?' in row 13.*--missing"),
        (["$1,200", "$35"], {}, r"'\$1,200' in row 1"),
        (["01/02/2024", "03/04/2024"], {}, "'01/02/2024' in row 1.*--date-format"),
    ],
)
def test_numbers_and_dates_never_become_categories_in_silence(tmp_path, cells, options, message):
    with pytest.raises(XGBoostError, match=message):
        read_column(tmp_path, cells, **options)


def test_a_file_to_predict_is_read_as_training_read_its_own(cli, houses):
    houses["zone"] = houses.zone.replace({"012": "7", "700": "other"})
    houses["sold"] = "31/01/2024"
    houses.loc[::9, "area"] = -1
    houses.to_csv("t.csv", index=False)
    cli.ok(TRAIN, "t.csv", "--missing", "-1", "--date-format", "%d/%m/%Y", "-p", "eta=1")
    new = "area,Roof Type,zone,sold\n50,NA,007,01/02/2024\n-1,slate,7,2024-02-01\n50,tin,07,\n"
    Path("new.csv").write_text(new)

    notes = cli.ok("predict m.json new.csv -o out.csv")

    columns = {"Roof Type": [None, "slate", None], "zone": ["007", "7", None], "sold": [0, 0, nan]}
    expected = gpuboost.Booster(model_file="m.json").inplace_predict(
        {"area": [50, nan, 50], **columns}
    )
    np.testing.assert_array_equal(pd.read_csv("out.csv").prediction.to_numpy(np.float32), expected)
    assert "'tin'" in notes
    Path("new.csv").write_text(new.replace("2024-02-01", "20240201"))
    assert "'20240201' in row 2" in cli.fails("predict m.json new.csv -o out.csv")
    Path("new.csv").write_text(new.splitlines()[0])
    assert predictions(cli, "m.json", "new.csv") == "prediction\n"


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_identifiers_and_rows_with_no_target_are_left_out(cli, plain, houses, suffix):
    extra = houses.head(3).assign(price=nan, area=-5)
    frame = pd.concat([extra, houses], ignore_index=True)
    frame = frame.assign(customer=[f"C-{n}" for n in frame.index], RowID=frame.index, blank=nan)
    getattr(frame, f"to_{suffix}")(f"t.{suffix}", index=False)

    report = cli.ok(TRAIN, f"t.{suffix}")

    assert "Left out 3 rows with no 'price'" in report
    assert "'customer' is left out as an identifier" in report
    assert Path("m.json").read_bytes() == Path("plain.json").read_bytes()
    cli.ok(TRAIN, f"t.{suffix}", "--categorical", "RowID", "--numeric", "zone")
    assert gpuboost.Booster(model_file="m.json").feature_types == ["float", "c", "float", "c"]
    assert predictions(cli, "m.json", f"t.{suffix}").count("\n") == 204


def test_parquet_types_read_as_the_library_reads_them(cli, houses):
    rank = houses.area.rank().astype(int)
    frame = pd.DataFrame(
        {
            "when": pd.Timestamp("2024-01-01", tz="Asia/Tokyo") + pd.to_timedelta(rank, "h"),
            "day": (pd.Timestamp("2024-01-01") + pd.to_timedelta(rank, "D")).dt.date,
            "flag": (rank > 99).astype("boolean").mask(rank % 7 == 0),
            "single": houses.area.astype(np.float32),
            "country": houses.zone.replace("007", "NA").astype("category"),
        }
    )
    frame.assign(price=houses.price).to_parquet("t.parquet")

    cli.ok(TRAIN, "t.parquet", "-p", "colsample_bylevel=0.2")
    cli.ok("predict m.json t.parquet -o out.parquet")

    booster = gpuboost.Booster(model_file="m.json")
    assert set(booster.get_score()) == set(frame)
    assert "NA" in booster.model.schema.categories[4]
    np.testing.assert_array_equal(pd.read_parquet("out.parquet").prediction, booster.predict(frame))
