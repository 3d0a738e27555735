"""`gpuboost predict --explain`."""

import numpy as np
import pandas as pd
import pytest

import gpuboost

FEATURES = ["area", "Roof Type", "zone"]


@pytest.mark.parametrize(
    ("labels", "tags"),
    [(None, [""]), (["low", "top"], [""]), (["low", "mid", "top"], ["_low", "_mid", "_top"])],
)
def test_values_are_the_library_s(cli, houses, labels, tags):
    if labels:
        houses["price"] = pd.qcut(houses.price, len(labels), labels)
    houses.to_csv("t.csv", index=False)
    cli.ok("train t.csv --target price --model m.json --param n_estimators=5")

    cli.ok("predict m.json t.csv -o plain.csv")
    report = cli.ok("predict m.json t.csv -o out.csv --explain")

    plain, out = pd.read_csv("plain.csv"), pd.read_csv("out.csv")
    added = [name for tag in tags for name in (*(f"shap{tag}_{f}" for f in FEATURES), f"bias{tag}")]
    assert list(out) == [*plain, *added]
    pd.testing.assert_frame_equal(out[list(plain)], plain)
    expected = gpuboost.Booster(model_file="m.json").predict(houses[FEATURES], pred_contribs=True)
    np.testing.assert_array_equal(out[added].to_numpy(np.float32), expected.reshape(len(out), -1))
    assert ("for the class 'top'" in report) == (labels == ["low", "top"])


def test_no_column_takes_the_place_of_another(cli):
    frame = pd.DataFrame({"b_c": range(30), "c": range(30), "bias": 1})
    frame.to_csv("t.csv", index=False)
    fitted = gpuboost.XGBClassifier(n_estimators=1).fit(frame, ["a", "a_b", "z"] * 10)
    fitted.save_model("classes.json")
    gpuboost.XGBRegressor(n_estimators=1).fit(frame, frame.c).save_model("value.json")

    assert "'shap_a_b_c'" in cli.fails("predict classes.json t.csv -o out.csv --explain")
    assert "--keep 'bias'" in cli.fails("predict value.json t.csv -o out.csv --explain --keep bias")
