"""Random models, with shapes that training seldom gives, and rows that probe their splits."""

import numpy as np

import gpuboost
from gpuboost.data.schema import Schema
from gpuboost.model.forest import LEAF, NODE, Forest
from gpuboost.model.model import Model

CODES = np.array([0, 1, 2, 31, 32, 33, 70])
EDGES = np.array([-1.0, -1e-42, 0.0, 1e-42, 0.5, 1.0])


def _tree(rng, n_features, n_categorical, depth, branching, empty):
    """One path reaches `depth`, and each other node splits with the chance `branching`."""
    nodes, sets, waiting = [], [], [(0, 1000.0, True)]
    for level, cover, on_spine in waiting:
        node = np.zeros((), NODE)
        node["cover"], node["left"], node["value"] = cover, LEAF, rng.normal()
        if level < depth and (on_spine or rng.random() < branching):
            feature = level % n_features if on_spine else rng.integers(n_features)
            node["left"], node["feature"], node["value"] = len(waiting), feature, 0
            node["default_left"] = rng.integers(2)
            if feature < n_categorical:
                sets.append(np.sort(rng.choice(CODES, rng.integers(1, 5), replace=False)))
                node["n_categories"] = len(sets[-1])
            else:
                node["threshold"] = rng.choice(EDGES)
            part, spine = 0.0 if rng.random() < empty else rng.random(), rng.integers(2)
            for side, share in enumerate((part, 1 - part)):
                waiting.append((level + 1, cover * share, on_spine and side == spine))
        nodes.append(node)
    categories = np.concatenate([np.zeros(0, np.int32), *sets], dtype=np.int32)
    return np.array(nodes, NODE), categories


def random_model(
    seed, n_features, depths, *, n_outputs=1, n_categorical=0, branching=0.7, empty=0.0
):
    """A round for each of `depths`."""
    rng, forests = np.random.default_rng(seed), []
    for depth in depths:
        trees = [
            _tree(rng, n_features, n_categorical, depth, branching, empty) for _ in range(n_outputs)
        ]
        nodes, categories = zip(*trees, strict=True)
        forests.append(
            Forest(
                np.concatenate(nodes, dtype=NODE),
                np.concatenate(categories),
                np.cumsum([0, *map(len, nodes)]),
                np.arange(n_outputs, dtype=np.int32),
                np.array([0, n_outputs]),
            )
        )
    types = ("c",) * n_categorical + ("q",) * (n_features - n_categorical)
    schema = Schema(n_features, None, types, codes=dict.fromkeys(range(n_categorical), CODES))
    intercept = rng.normal(size=n_outputs)
    return Model(Forest.concatenate(forests), schema, "reg:squarederror", intercept)


def random_rows(model, n_rows, dtype=np.float32):
    rng, n_categorical = np.random.default_rng(n_rows), len(model.schema.codes)
    x = rng.choice([*EDGES, -2.0, -0.0, 0.7, 3.0], (n_rows, model.schema.n_features))
    x[:, :n_categorical] = rng.choice(CODES, (n_rows, n_categorical))
    x[rng.random(x.shape) < 0.15] = np.nan
    return x.astype(dtype)


def booster_of(model, device="cpu", nthread=1):
    booster = gpuboost.Booster({"device": device, "nthread": nthread})
    booster.model = model
    return booster
