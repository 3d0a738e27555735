"""What training costs on a card, by the emulator's counts."""

import numpy as np
import pytest

from gpuboost.growing import planning
from gpuboost.growing import trainer as trainer_module
from tests.core.cases import plain_case
from tests.core.fitting import fit, make_dataset, trees_of

BOUNDED = {
    "depth-wise": {"max_depth": 3},
    "leaf-wise": {"max_depth": 0, "max_leaves": 5, "grow_policy": "lossguide"},
    "classes, categories and sampling": {
        "max_depth": 2,
        "objective": "multi:softprob",
        "num_class": 3,
        "n_categories": {1: 9},
        "subsample": 0.8,
        "colsample_bynode": 0.7,
    },
}


@pytest.mark.parametrize("name", BOUNDED)
def test_a_steady_round_is_one_graph_launch(emulator, monkeypatch, name):
    monkeypatch.setattr(trainer_module, "_BATCH_SECONDS", 1e6)  # batches as long as are asked for
    case = plain_case(300, 4, device="cuda", **BOUNDED[name])
    train, held_out = case.datasets()
    trainer = fit(case.params, train, 1, [held_out]).trainer

    def cost_of(n_rounds):
        with emulator.counting() as counters:
            rounds = trainer.run(n_rounds, eta=np.linspace(0.3, 0.1, n_rounds))
        assert rounds.scores.shape == (n_rounds, 1, 1)
        assert counters.graph_launches == n_rounds
        assert counters.launches == counters.memsets == counters.array_operations == 0
        assert counters.allocations == counters.captures == 0
        return counters

    # Reading a batch's trees and scores back waits a few times; a round adds no wait to that.
    assert cost_of(5).synchronisations == cost_of(1).synchronisations <= 4


def histogram_counts(emulator, n_rows, n_features, max_depth):
    """The counts, and the rows that were added: the root's, and each searched smaller child's."""
    rng = np.random.default_rng(0)
    values = rng.random((n_rows, n_features), np.float32)
    label = values[:, 0] + rng.random(n_rows, np.float32)
    params = {"device": "cuda", "max_depth": max_depth, "max_bin": 256}
    result = fit(params, make_dataset(values, label), 1)
    # Every hessian is 1, so a node's cover is its number of rows.
    cover = trees_of(result.model)[0]["cover"]
    searched = cover[1 : 2**max_depth - 1].reshape(-1, 2)
    assert len(cover) == 2 ** (max_depth + 1) - 1
    return emulator.counters.kernels["build_histograms"], n_rows + searched.min(axis=1).sum()


# A tile of 32 features is full. The last is padded to 8, 16 or 32, and padding costs atomics too.
@pytest.mark.parametrize(
    ("n_features", "n_lanes"), [(32, 32), (16, 16), (40, 40), (5, 8), (28, 32)]
)
def test_narrow_histograms_take_two_atomics_a_lane_and_no_bank_conflicts(
    emulator, monkeypatch, n_features, n_lanes
):
    monkeypatch.setattr(planning, "LEAST_ROWS_TO_NARROW", 0)  # so that few rows will do
    counts, n_added = histogram_counts(emulator, 2000, n_features, max_depth=3)
    assert n_added * n_features <= counts["shared_atomics"] <= 2 * n_added * n_lanes
    assert counts["bank_conflicts"] == counts["wide_shared_atomics"] == 0


def test_wide_histograms_take_twice_as_many(emulator):
    counts, n_added = histogram_counts(emulator, 2000, 32, max_depth=3)
    assert 2 * n_added * 32 < counts["shared_atomics"] <= 4 * n_added * 32
    assert counts["bank_conflicts"] == counts["wide_shared_atomics"] == 0
