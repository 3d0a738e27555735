"""What is saved comes back, also after XGBoost has handled the file."""

import json
import os
from dataclasses import replace

import numpy as np
import pytest

from gpuboost.atomic import replacing
from gpuboost.data.schema import Schema
from gpuboost.errors import XGBoostError
from gpuboost.formulas import thresholds
from gpuboost.model import files
from gpuboost.model.codec import ubjson
from gpuboost.model.forest import LEAF
from gpuboost.model.model import Model
from tests.model.helpers import (
    NAMES,
    VALUES,
    assert_same_margins,
    assert_same_model,
    from_xgboost,
    stumps,
    to_xgboost,
    train_xgboost,
)

both_formats = pytest.mark.parametrize("raw_format", ["json", "ubj"])


@pytest.fixture
def model():
    """A model with something in every place that XGBoost's format lacks."""
    base = from_xgboost(train_xgboost())
    nodes = base.forest.nodes.copy()
    nodes["threshold"][(nodes["left"] != LEAF) & (nodes["n_categories"] == 0)] += 1e-12
    schema = Schema(
        4,
        names=("a", "b", "colour", "size"),
        types=("q", "int", "c", "c"),
        categories={2: np.array([-0.5, 0.1, 1.5, 2.0, 1e300, np.inf])},
        codes={3: np.array([0, 1, 2, 7], np.int32)},
    )
    return Model(
        replace(base.forest, nodes=nodes),
        schema,
        "reg:squarederror",
        np.array([1 / 3]),
        params={"eta": 0.1, "monotone_constraints": {"b": 1, "a": -1}, "seed": 2**63 - 1},
        attributes={"note": "é\n", "best_iteration": "2"},
        metadata={"classes": ["no", "sí"], "nested": {"z": 1, "a": [None, True, 0.1]}},
        missing=-999.0,
        needs_base_margin=True,
        float64_output=True,
    )


@both_formats
def test_nothing_is_lost(model, raw_format):
    raw = files.to_bytes(model, raw_format)

    loaded = files.from_bytes(raw)

    assert_same_model(loaded, model)
    assert list(loaded.metadata["nested"]) == ["z", "a"]
    assert files.to_bytes(loaded, raw_format) == raw
    assert_same_margins(
        model, to_xgboost(model, raw_format), VALUES[:60] + np.array([1, 1, 0, 0]) / 1000
    )


def test_bytes_do_not_depend_on_the_order_of_settings(model):
    keys = "params", "attributes", "metadata"
    shuffled = replace(model, **{key: dict(reversed(getattr(model, key).items())) for key in keys})

    assert files.to_bytes(shuffled, "json") == files.to_bytes(model, "json")


@both_formats
@pytest.mark.parametrize(
    "values",
    [
        np.array(["", *NAMES], object),
        np.array([False, True]),
        np.array([0.1, 0.2], np.float32),
        np.array([-(2**63), 2**63 - 1]),
        np.array([], object),
    ],
)
def test_any_name_and_category_comes_back(values, raw_format):
    schema = Schema(4, NAMES, ("q", "c", "q", "q"), {1: values})
    model = replace(stumps(0.5), schema=schema)

    loaded = files.from_bytes(files.to_bytes(model, raw_format))

    assert loaded.schema.names == NAMES
    np.testing.assert_array_equal(loaded.schema.categories[1], values, strict=True)
    assert_same_margins(model, to_xgboost(model, raw_format))


@both_formats
def test_every_kind_of_float_comes_back_to_the_bit(raw_format):
    bits = np.random.default_rng(0).integers(0, 2**32, 2000, np.uint32)
    bits[:5] = 0x15AE43FD, 0x95AE43FD, 0x80000000, 1, 0x7F7FFFFF
    values = bits.view(np.float32)[np.isfinite(bits.view(np.float32))]
    cuts = thresholds.from_float32(values + np.float32(0))
    cuts[:4] = -np.inf, np.inf, 1e300, 5e-324
    model = stumps(cuts, values)

    assert_same_model(files.from_bytes(files.to_bytes(model, raw_format)), model)
    resaved = to_xgboost(model, raw_format).save_raw(raw_format)
    assert_same_model(files.from_bytes(resaved), model)


@both_formats
def test_a_file_that_xgboost_only_saved_again_loses_nothing(model, raw_format):
    assert_same_model(from_xgboost(to_xgboost(model, raw_format), raw_format), model)


CHANGES = {
    "sliced": lambda booster: booster[1:],
    "continued": lambda booster: train_xgboost(data=VALUES, start=booster),
    "refreshed": lambda booster: train_xgboost(
        {"process_type": "update", "updater": "refresh", "eta": 1}, VALUES, start=booster
    ),
}


@pytest.mark.filterwarnings("ignore:.*updater")
@pytest.mark.parametrize("change", CHANGES)
def test_a_file_that_xgboost_changed_predicts_as_xgboost_does(model, change):
    model = replace(model, schema=Schema(4, None, model.schema.types, codes=model.schema.codes))
    changed = CHANGES[change](to_xgboost(model))

    with pytest.warns(UserWarning, match="Another program has changed this model"):
        loaded = from_xgboost(changed)

    assert_same_margins(loaded, changed)
    assert loaded.from_xgboost and not loaded.float64_output
    assert (loaded.params, loaded.schema.codes) == ({}, {})
    assert (loaded.metadata, loaded.missing, loaded.needs_base_margin) == (model.metadata, -999, 1)
    files.check_xgboost_can_run(loaded)


def test_a_new_base_score_replaces_the_saved_intercept():
    raw = files.to_bytes(replace(stumps(np.inf), intercept=np.array([2.5])), "json")

    with pytest.warns(UserWarning, match="Another program"):
        loaded = files.from_bytes(raw.replace(b'"base_score":"2.5"', b'"base_score":"4"'))

    assert loaded.intercept.tolist() == [4]


def test_a_later_format_asks_for_an_upgrade(model):
    raw = files.to_bytes(model, "json").replace(rb"\"format\":1", rb"\"format\":2")

    with pytest.raises(XGBoostError, match=r"format 2.*Upgrade gpuboost"):
        files.from_bytes(raw)


def test_what_cannot_be_saved_is_refused(model):
    with pytest.raises(XGBoostError, match="reserved"):
        files.to_bytes(replace(model, attributes={"gpuboost": "mine"}))
    with pytest.raises(XGBoostError, match="Tree 1 holds a value that is not finite"):
        files.to_bytes(stumps([0, 0], [1, np.inf]))
    with pytest.raises(XGBoostError, match="'json' or 'ubj', not 'deprecated'"):
        files.to_bytes(model, "deprecated")


def test_xgboost_is_refused_only_what_float32_would_change():
    plain = stumps(thresholds.from_float32([0.1, -np.inf]))
    files.check_xgboost_can_run(plain)

    with pytest.raises(XGBoostError, match=r"feature 'f0'.*float32"):
        files.check_xgboost_can_run(stumps(1.7e9 + 30))
    for changes in (
        {"float64_output": True},
        {"intercept": np.array([1e300])},
        {"intercept": np.array([-20.0]), "objective": "reg:gamma"},
    ):
        with pytest.raises(XGBoostError, match="base_score"):
            files.check_xgboost_can_run(replace(plain, **changes))


def test_old_xgboost_is_refused_what_it_would_misread():
    plain = stumps(thresholds.from_float32([0.1]))
    files.check_xgboost_can_run(plain, "2.1.4")

    for changes in (
        {"intercept": np.arange(2.0)},
        {"schema": Schema(2, categories={1: np.arange(2)})},
    ):
        files.check_xgboost_can_run(replace(plain, **changes), "3.10.0")
        with pytest.raises(XGBoostError, match=r"XGBoost 3\.0\.5 cannot.*Upgrade"):
            files.check_xgboost_can_run(replace(plain, **changes), "3.0.5")


def test_category_values_that_old_xgboost_dropped_are_missed_aloud():
    model = replace(from_xgboost(train_xgboost()), from_xgboost=False)
    document = json.loads(files.to_bytes(model, "json"))
    del document["learner"]["gradient_booster"]["model"]["cats"]

    with pytest.warns(UserWarning, match="dropped the category values"):
        assert files.from_bytes(json.dumps(document).encode()).schema.categories == {}


def test_the_suffix_picks_the_format_and_the_content_is_what_loads(model, tmp_path):
    files.save(model, tmp_path / "a.JSON")
    files.save(model, tmp_path / "b.model")

    assert "learner" in json.loads((tmp_path / "a.JSON").read_text())
    assert "learner" in ubjson.loads((tmp_path / "b.model").read_bytes())
    assert_same_model(files.load((tmp_path / "b.model").rename(tmp_path / "b.json")), model)


def test_a_failed_save_leaves_the_old_file_alone(model, tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "model.json"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)

    with pytest.raises(OSError, match="No space"):
        files.save(model, path)

    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_replacing_follows_a_link_and_keeps_permissions(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link.csv"
    real.touch(0o600)
    link.symlink_to(real)

    with replacing(link) as temporary:
        assert temporary.suffix == ".csv"
        temporary.write_text("new")

    assert link.is_symlink()
    assert (real.read_text(), real.stat().st_mode & 0o777) == ("new", 0o600)


def test_replacing_never_replaces_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")

    with replacing(tmp_path / "pipe") as target:
        assert target == tmp_path / "pipe"

    assert (tmp_path / "pipe").is_fifo()


def test_a_missing_folder_or_file_is_named(model, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent/model\.json"):
        files.save(model, tmp_path / "absent/model.json")
    with pytest.raises(XGBoostError, match=r"absent\.json.*No such file"):
        files.load(tmp_path / "absent.json")
