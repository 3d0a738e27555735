"""Every back end and thread count gives the same bits.

GPUBOOST_PARITY_CASES and GPUBOOST_PARITY_SEED set how many random cases run, and from where.
The emulator is slow, so it runs only some of the cases unless the first of these is set.
"""

import os
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from gpuboost.backends.arrays import to_host
from gpuboost.backends.workspace import Workspace
from gpuboost.data.cuts import sample_rows
from gpuboost.model.files import to_bytes
from gpuboost.prediction import Predictor
from tests.conftest import EMULATED
from tests.core.cases import FIRST_SEED, N_CASES, make_case, plain_case
from tests.core.fitting import fit, fit_gradients, trees_of

pytestmark = pytest.mark.filterwarnings("ignore:AUC is undefined")

SEEDS = range(FIRST_SEED, FIRST_SEED + N_CASES)
BACKENDS = ["cpu", "cuda"]
SPARES_THE_EMULATOR = EMULATED and "GPUBOOST_PARITY_CASES" not in os.environ
NODE_FIELDS = ("feature", "threshold", "default_left", "left", "gain", "cover", "value")


def outcome(case, device, nthread=0, place=np.asarray):
    """Everything that a user can observe of a fit, by name."""
    train, held_out = case.datasets(place)
    params = case.params | {"device": device, "nthread": nthread}
    result = fit(params, train, case.rounds, [held_out, train])
    found = {f"node {name}": result.model.forest.nodes[name] for name in NODE_FIELDS}
    found["categories"] = result.model.forest.categories
    found["file"] = np.frombuffer(to_bytes(result.model, "ubj"), np.uint8)
    found["metrics"] = result.scores
    predictor = Predictor(result.model)
    for index, data in enumerate([held_out, train]):
        for kind in ("margin", "value", "leaf"):
            options = {"base_margin": data.base_margin, "device": device, "nthread": nthread}
            found[f"{kind} {index}"] = to_host(
                predictor.predict(data.features, kind=kind, **options)
            )
        tracked = to_host(result.trainer.predictions(index, output_margin=True))
        np.testing.assert_array_equal(tracked, found[f"margin {index}"], "training's own margins")
    return found


def assert_same_bits(found, expected, context):
    for name, array in expected.items():
        np.testing.assert_array_equal(found[name], array, f"{name}; {context}", strict=True)
        assert found[name].tobytes() == array.tobytes(), f"{name}; {context}"


def limit_histograms(monkeypatch, n_bytes):
    """Too little room for a level's histograms, or for trees to grow side by side."""
    choose = Workspace._choose_sizes
    small = {"histogram_bytes": n_bytes, "wave_bytes": n_bytes}
    monkeypatch.setattr(Workspace, "_choose_sizes", lambda w, b: choose(w, replace(b, **small)))


@pytest.fixture
def check(monkeypatch, cupy):
    """Holds one back end against an expected outcome."""

    def compare(device, case, expected, device_input=False):
        if case.histogram_bytes:
            limit_histograms(monkeypatch, case.histogram_bytes)
        place = cupy.asarray if device_input and device == "cuda" else np.asarray
        for nthread in (1, 2, 3) if device == "cpu" else (0,):
            found = outcome(case, device, nthread, place)
            assert_same_bits(found, expected, f"nthread={nthread}, {case.params}")

    return compare


def missed_by_the_sample():
    """Rare values and a rare NaN, in rows that the cuts never see, and that matter greatly."""
    case = plain_case(70_000, 4, max_depth=4)
    unseen = np.setdiff1d(np.arange(case.n_train), sample_rows(case.n_train, 256, None))
    case.values[:, 1:3] = 7
    for feature, value, rows in (1, 9, unseen[:3]), (2, 5, unseen[3:6]), (3, np.nan, unseen[6:9]):
        case.values[rows, feature] = value
        case.fields["label"][rows] += 300 * feature
    return case


def extreme_sums():
    """Every row holds the largest narrow gradient, and all but a few share one bin."""
    case = plain_case(140_000, 2, 1, max_depth=2, base_score=0)
    case.values[50:] = 1
    case.fields["label"][:] = 2 - 2.0**-20
    case.fields["label"][:50] = -1.5
    return case


def few_bins(n_rows):
    """Columns that share bytes on the CPU, beside a constant, a large and a categorical one."""
    case = plain_case(n_rows, 45, n_categories={1: 5}, max_bin=300, max_depth=4)
    case.values[:, 2:38] = case.values[:, 2:38] > 0.3
    case.values[:, 38:43] = np.round(case.values[:, 38:43] * [0, 0.5, 1, 2, 20])
    case.values[::7, 3] = np.nan
    return case


NAMED = {
    "few bins": lambda: few_bins(3000),
    "few bins, narrow": lambda: few_bins(17_000),
    "narrow": lambda: plain_case(17_000, 35, objective="binary:logistic", max_depth=3),
    "narrow classes": lambda: plain_case(
        17_000, 5, objective="multi:softprob", num_class=3, max_depth=3, subsample=0.7
    ),
    "narrow, large features": lambda: plain_case(
        20_000, 5, n_categories={1: 700, 2: 9}, max_bin=2000, max_depth=4
    ),
    "narrow approx": lambda: plain_case(
        67_000, 3, objective="binary:logistic", tree_method="approx", max_depth=3
    ),
    "every bin used": lambda: plain_case(68_000, 2, max_bin=65_536, max_depth=2),
    "flushes": lambda: plain_case(140_000, 3, max_depth=3, subsample=0.95),
    "extreme sums": extreme_sums,
    "missed by the sample": missed_by_the_sample,
    "few rows to a bin": lambda: plain_case(
        5000, 4, n_categories={1: 300, 2: 3}, max_bin=700, max_depth=6, colsample_bynode=0.7
    ),
    "unlimited depth": lambda: plain_case(900, 2, 1, max_depth=0),
    "levels in batches": lambda: replace(plain_case(3000, 4, max_depth=7), histogram_bytes=400_000),
    "leaves in batches": lambda: replace(
        plain_case(3000, 4, max_depth=0, max_leaves=50), histogram_bytes=400_000
    ),
    "best first": lambda: plain_case(3000, 4, max_depth=0, max_leaves=50, grow_policy="lossguide"),
    "random, tall": lambda: make_case(1, 66_000, 4, searches=60),
    "random, narrow": lambda: make_case(3, 18_000, 9, searches=200),
}

SLOW_TO_EMULATE = {
    "narrow",
    "narrow approx",
    "every bin used",
    "few bins, narrow",
    "few rows to a bin",
    "flushes",
    "missed by the sample",
    "random, tall",
    "random, narrow",
}


def on_each_backend(keys, slow):
    spared = slow if SPARES_THE_EMULATOR else ()
    return [(d, key) for key in keys for d in BACKENDS if d == "cpu" or key not in spared]


@cache
def by_reference(key):
    case = NAMED[key]() if key in NAMED else make_case(key)
    return case, outcome(case, "reference")


@pytest.mark.parametrize(("device", "seed"), on_each_backend(SEEDS, set(SEEDS) - set(SEEDS[::4])))
def test_random_case_matches_the_reference(check, device, seed):
    check(device, *by_reference(seed), device_input=seed % 3 == 0)


@pytest.mark.parametrize(("device", "name"), on_each_backend(NAMED, SLOW_TO_EMULATE))
def test_hard_case_matches_the_reference(check, device, name):
    case, expected = by_reference(name)
    assert (expected["node gain"] > 0).any()
    check(device, case, expected)


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_random_exact_case_matches_the_reference(check, seed):
    case = make_case(seed, exact=True, searches=1500)
    check("cpu", case, outcome(case, "reference"))


def few_values():
    case = plain_case(6000, 4, max_depth=4, subsample=0.9)
    case.values[:] = case.values.round()
    return case


EXACT = {
    "few values": few_values,
    "tall": lambda: plain_case(70_000, 3, max_depth=3, subsample=0.6),
    "pruned": lambda: plain_case(1500, 3, max_depth=7, gamma=6),
    "unlimited and pruned": lambda: plain_case(900, 2, 1, max_depth=0, gamma=1.5),
    "in batches": lambda: replace(plain_case(1500, 3, max_depth=7, gamma=3), histogram_bytes=1500),
}


@pytest.mark.parametrize("name", EXACT)
def test_hard_exact_case_matches_the_reference(check, name):
    case = EXACT[name]()
    case.params["tree_method"] = "exact"
    check("cpu", case, outcome(case, "reference"))


def test_values_that_the_sample_misses_are_still_split_off():
    case = missed_by_the_sample()
    tree = trees_of(fit(case.params, case.datasets()[0], 1).model)[0]
    assert {1, 2} <= set(tree["feature"][tree["gain"] > 1e4])
    assert 3 in tree["feature"][tree["threshold"] == -np.inf]


@pytest.mark.parametrize("device", BACKENDS)
@pytest.mark.parametrize("n_rows", [300, 17_000])
def test_outside_gradients_give_the_same_trees(device, n_rows):
    """They include what no built-in loss gives: zero, negative and subnormal hessians."""
    case, rng = plain_case(n_rows, 3, n_categories={1: 12}, max_depth=3), np.random.default_rng(0)
    hessians = [rng.choice(h, n_rows) for h in ([0, 1], [-0.5, 1, 2], [1e-40, 1e-37], [0])]
    gradients = [(case.fields["label"][:n_rows] * h.max(), h) for h in hessians]
    files = [
        to_bytes(
            fit_gradients(case.params | {"device": d}, case.datasets()[0], gradients).model, "json"
        )
        for d in (device, "reference")
    ]
    assert files[0] == files[1]


@pytest.mark.parametrize("device", ["reference", *BACKENDS])
def test_resumed_training_equals_uninterrupted(device):
    case = plain_case(500, 4, max_depth=3, subsample=0.7, colsample_bynode=0.5, device=device)
    train, held_out = case.datasets()
    whole = fit(case.params, train, 4, [held_out])
    resumed = fit(case.params, train, 2, [held_out], fit(case.params, train, 2).model)
    assert to_bytes(resumed.model, "json") == to_bytes(whole.model, "json")
    np.testing.assert_array_equal(resumed.scores, whole.scores[2:])


LARGE = {
    "tall": lambda: plain_case(3_000_000, 28, 8, objective="binary:logistic"),
    "deep": lambda: plain_case(500_000, 40, 4, max_depth=13, subsample=0.8),
    "unlimited": lambda: plain_case(100_000, 10, max_depth=0),
    "wide": lambda: plain_case(30_000, 1500, 3, max_depth=9, colsample_bylevel=0.5),
    "classes": lambda: plain_case(200_000, 54, 4, objective="multi:softprob", num_class=7),
    "leaves": lambda: plain_case(400_000, 20, max_depth=0, max_leaves=255, grow_policy="lossguide"),
    "categories": lambda: plain_case(500_000, 12, 4, n_categories={1: 5000, 2: 200, 3: 3}),
    "many bins": lambda: plain_case(1_200_000, 6, 3, max_bin=65_536),
    "many rounds": lambda: plain_case(20_000, 10, 600, eta=0.05),
    **{
        f"random {seed}": lambda seed=seed: make_case(seed, 100_000 + seed, searches=200_000)
        for seed in SEEDS[::4]
    },
}


@pytest.mark.skipif(EMULATED, reason="too large to emulate")
@pytest.mark.parametrize("name", LARGE)
def test_large_case_on_a_card_matches_the_cpu(name):
    case = LARGE[name]()
    assert_same_bits(outcome(case, "cuda"), outcome(case, "cpu"), case.params)
