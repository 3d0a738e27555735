"""Large batches take another route through the trees on the CPU, to the same bits."""

import numpy as np
import pytest

from gpuboost.backends.cpu.crowns import LEAST_ROWS
from gpuboost.model.forest import LEAF
from tests.core.fitting import fit, make_dataset, predict

FORESTS = {
    "within the crowns": {"max_depth": 4, "num_parallel_tree": 2, "subsample": 0.8},
    "below the crowns": {"max_depth": 11, "min_child_weight": 0},
    "chains": {"max_depth": 0, "max_leaves": 140, "grow_policy": "lossguide"},
    "many thresholds": {"max_depth": 8, "max_bin": 4096},
    "only roots": {"gamma": 1e30},
}


@pytest.mark.parametrize("n_categories", [None, {2: 40}])
@pytest.mark.parametrize("name", FORESTS)
def test_a_large_batch_matches_the_reference(name, n_categories):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(LEAST_ROWS + 77, 3))
    values[:, 2] = rng.integers(40, size=len(values))
    labels = np.sin(9 * values[:, :2]) + 0.2 * np.sin(values[:, 2:] ** 2)
    values[:, 1:][rng.random((len(values), 2)) < 0.1] = np.nan
    model = fit(FORESTS[name], make_dataset(values, labels, n_categories=n_categories), 6).model

    nodes = model.forest.nodes
    thresholds = nodes["threshold"][nodes["left"] != LEAF]
    edges = [*thresholds, *np.nextafter(thresholds, -np.inf), np.inf, -np.inf, np.nan, -0.0]
    values[:2000, :2] = rng.choice(edges, (2000, 2))
    for given, rounds in (values, None), (np.asfortranarray(values, np.float32), (1, 5)):
        options = {"kind": "margin", "rounds": rounds}
        expected = predict(model, given, "reference", **options)
        np.testing.assert_array_equal(predict(model, given, nthread=2, **options), expected)
