"""Load damaged model files: each must give a sound model or a clear error.

``python -m tests.model.mutations N`` tries N of them.
"""

import json
import random
import sys
import warnings
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import numpy as np

import gpuboost as xgb
from gpuboost.errors import XGBoostError
from gpuboost.model import files
from gpuboost.model.forest import LEAF
from tests.model.helpers import FILES, FRAME, TARGET, assert_same_model

ODD_VALUES = [
    *[
        None,
        True,
        [],
        {},
        [[1]],
        [{}],
        ["1"],
        "",
        "x",
        "[]",
        "[1,2]",
        "nan",
        "1e999",
        "²",
        "\ud800",
    ],
    *[-2, -1, 0, 1, 2, 3, 7, 255, 2**24, 2**31 - 1, 2**32 + 1, 2**63 - 1, -(2**63), 10**400],
    *["-1", "0", "1", "2", "3", "65535", "2147483647", "9" * 5000, "c", "dart", "reg:gamma"],
    *[0.5, -0.0, 1e39, 1e-50, float("nan"), float("inf")],
]
FORMS = ("json", "json", "ubj")


def originals():
    """Files of every layout, and ours with everything that XGBoost's format lacks."""
    paths = [path for version in ("1.7", "2.0", "3.5") for path in FILES.glob(f"*{version}/*")]
    raws = [path.read_bytes() for path in sorted(paths) if path.name != "margins.json"]
    model = files.load(FILES / "xgboost-3.2/categorical.json")
    model.forest.nodes["threshold"][0] += 1e-12
    schema = replace(model.schema, categories={2: np.arange(6) / 2}, codes={3: np.arange(3)})
    model = replace(model, schema=schema, missing=0.0, metadata={"a": [1]}, from_xgboost=False)
    raws += [files.to_bytes(model, raw_format) for raw_format in ("json", "ubj")] * 4
    return raws + [booster.save_raw(form) for booster in trained() for form in FORMS]


def trained():
    vectors = {"multi_strategy": "multi_output_tree"}
    dart = {"booster": "dart", "rate_drop": 0.5, "sample_type": "weighted", "one_drop": True}
    shared = {"n_estimators": 2, "max_depth": 2, "device": "reference"}
    X, y = FRAME[:60], TARGET[:60]
    estimators = [
        xgb.XGBRegressor(**shared, **dart, monotone_constraints={"a": 1}).fit(X, y + 1e9),
        xgb.XGBRegressor(**shared, **vectors, **dart).fit(X, np.c_[y, -y]),
        xgb.XGBClassifier(**shared, **vectors, class_weight={"a": 2}, num_parallel_tree=2).fit(
            X, np.array([*"abc"])[np.digitize(y, [0, 2])]
        ),
        xgb.XGBRanker(**shared).fit(X, y > 1, qid=np.arange(60) % 4),
    ]
    for kind, more in ("quantile", {}), ("quantile", vectors), ("expectile", {}):
        levels = {"objective": f"reg:{kind}error", f"{kind}_alpha": [0.2, 0.5, 0.8]}
        estimators.append(xgb.XGBRegressor(**shared, **levels, **more).fit(X, y))
    return [estimator._booster_to_save() for estimator in estimators]


def mutate_bytes(raw, rng):
    at = rng.randrange(len(raw))
    return rng.choice(
        [
            raw[:at],
            raw[:at] + raw[at + rng.randint(1, 9) :],
            raw[:at] + rng.randbytes(1) + raw[at + 1 :],
            raw[:at] + bytes([raw[at] ^ 1 << rng.randrange(8)]) + raw[at + 1 :],
            raw[:at] + rng.choice(b"0123456789-").to_bytes() + raw[at + 1 :],
            raw[:at] + raw[rng.randrange(len(raw)) :][:20] + raw[at:],
        ]
    )


def places(value):
    """Every container within `value`, once with each of its keys."""
    keys = list(value) if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def mutate_json(raw, rng):
    document = json.loads(raw)
    attributes = document.get("learner", {}).get("attributes", {})
    if "gpuboost" in attributes and rng.random() < 0.5:
        attributes["gpuboost"] = mutate_json(attributes["gpuboost"], rng).decode()
        return json.dumps(document).encode()
    kind = rng.choice([dict, list])
    parent, key = rng.choice([p for p in places(document) if isinstance(p[0], kind)])
    if rng.random() < 0.15:
        del parent[key]
    elif kind is list and rng.random() < 0.3:
        parent[key] = rng.choice(parent)
    else:
        parent[key] = rng.choice(ODD_VALUES)
    return json.dumps(document).encode()


def assert_sound(model):
    """Everything that kernels take for granted, checked one node at a time."""
    forest, n_features = model.forest, model.schema.n_features
    assert np.isfinite(model.intercept).all()
    assert np.isfinite(forest.nodes["value"]).all()
    assert not np.isnan(forest.nodes["threshold"]).any()
    assert all(0 <= output < model.n_outputs for output in forest.tree_output)
    for ptr, total in (forest.round_ptr, forest.n_trees), (forest.tree_ptr, len(forest.nodes)):
        assert ptr[0] == 0 and ptr[-1] == total and list(ptr) == sorted(ptr)
    sets = np.split(forest.categories, forest.category_ptr()[1:])
    assert len(sets[-1]) == 0
    for root, end in zip(forest.tree_ptr[:-1], forest.tree_ptr[1:], strict=True):
        children = []
        for at, node in enumerate(forest.nodes[root:end]):
            codes = sets[root + at].tolist()
            assert len(codes) == node["n_categories"]
            assert codes == sorted(set(codes)) and min(codes, default=0) >= 0
            if node["left"] == LEAF:
                assert not codes
                continue
            assert node["left"] > at and 0 <= node["feature"] < n_features
            children += node["left"], node["left"] + 1
            if codes:
                assert model.schema.types[node["feature"]] == "c"
                assert codes[-1] < (model.schema.category_counts()[node["feature"]] or 2**24)
        assert sorted(children) == list(range(1, end - root))


def run(seeds, use_every=1):
    """Count how many files load and how many are refused."""
    raws, outcomes = originals(), Counter()
    for seed in seeds:
        rng = random.Random(seed)
        raw = bytes(rng.choice(raws))
        structured = raw.startswith(b'{"') and rng.random() < 0.75
        raw = (mutate_json if structured else mutate_bytes)(raw, rng)
        try:
            outcomes[_outcome(raw, seed % use_every == 0)] += 1
        except Exception as error:
            error.add_note(f"The mutation's seed is {seed}.")
            raise
    return outcomes


def _outcome(raw, is_used):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", UserWarning)
        try:
            model = files.from_bytes(raw)
        except XGBoostError as error:
            assert str(error).isprintable() and 20 < len(str(error)) < 300
            return "refused"
        assert_sound(model)
        assert_same_model(files.from_bytes(files.to_bytes(model, "json")), model)
        if is_used:
            use(raw, model)
    return "loaded"


def use(raw, model):
    """Whatever is then asked of the model gets an answer or a clear error."""
    if max(model.schema.n_features, model.n_outputs) > 1000:
        return
    rows = np.arange(8.0 * model.schema.n_features).reshape(8, -1) % 5
    if model.schema.categories:
        rows[:, list(model.schema.categories)] = np.nan
    label = np.arange(8) % 2

    def booster():
        return xgb.Booster({"device": "cpu", "nthread": 1}, model_file=raw)

    def estimator():
        kind = xgb.XGBClassifier if "classes" in model.metadata else xgb.XGBRegressor
        (loaded := kind(device="cpu")).load_model(raw)
        return loaded.predict(rows), loaded.feature_importances_, loaded._booster_to_save()

    def resumed():
        labels = label if booster().params.num_class else np.tile(label, (model.n_outputs, 1)).T
        labels = label if "tile" in model.objective else labels
        data = xgb.DMatrix(rows, labels, qid=label)
        return xgb.train({"device": "reference"}, data, 1, xgb_model=raw).save_raw()

    for ask in (
        lambda: booster().predict(rows),
        lambda: booster().predict(rows, pred_leaf=True, strict_shape=True),
        lambda: booster().predict(rows, pred_contribs=True, training=True),
        lambda: [json.loads(tree) for tree in booster().get_dump("", True, "json")],
        lambda: ([part.save_raw() for part in booster()], booster().save_config()),
        estimator,
        resumed,
    ):
        with suppress(XGBoostError):
            ask()


if __name__ == "__main__":
    print(dict(run(range(int(sys.argv[1])))))
