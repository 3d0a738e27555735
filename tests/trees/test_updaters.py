"""Refreshing and pruning, against XGBoost."""

import numpy as np
import pytest

import gpuboost as gb
from gpuboost.errors import XGBoostError
from tests.trees.tables import table

UPDATE = {"process_type": "update", "device": "cpu"}
REFRESH = UPDATE | {"updater": "refresh"}
X, Y = table()
NEW_X, NEW_Y = table(seed=1)


@pytest.fixture(scope="module")
def grown():
    return gb.train({"max_depth": 4, "min_child_weight": 5}, gb.DMatrix(X, Y), 6)


@pytest.mark.parametrize(
    "params",
    [
        {"updater": "refresh", "eta": 0.2, "lambda": 3, "alpha": 0.5, "min_child_weight": 8},
        {"updater": "refresh", "refresh_leaf": False},
        {"updater": "prune", "gamma": 3},
        {"updater": "prune", "max_depth": 2},
        {"updater": "refresh,prune", "gamma": 1},
    ],
)
@pytest.mark.parametrize("task", [{}, {"objective": "multi:softprob", "num_class": 3}])
def test_revised_trees_match_xgboosts(params, task):
    xgboost = pytest.importorskip("xgboost")
    old, new = (np.digitize(y, [-0.3, 0.3]) if task else y for y in (Y, NEW_Y))
    task = task | {"max_depth": 4, "num_parallel_tree": 2, "nthread": 1}
    raw = gb.train(task | {"subsample": 0.8}, gb.DMatrix(X, old), 4).save_raw()
    ours, theirs = (
        library.train(task | UPDATE | params, library.DMatrix(NEW_X, new), 4, xgb_model=raw)
        for library in (gb, xgboost)
    )
    np.testing.assert_allclose(ours.predict(X), theirs.inplace_predict(X), atol=1e-5)
    assert ours.get_fscore() == theirs.get_fscore()
    for kind in "total_gain", "total_cover":
        expected = theirs.get_score(importance_type=kind)
        assert ours.get_score(importance_type=kind) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
def test_refreshing_on_the_training_data_changes_nothing(strategy):
    x, y = table(n_outputs=3)
    x[:, 4] = np.digitize(y[:, 0], np.linspace(-1, 1, 7))
    data = gb.DMatrix(x, y, feature_types=list("qqqqc"))
    booster = gb.train({"multi_strategy": strategy, "max_delta_step": 0.5}, data, 4)
    refreshed = gb.train(REFRESH, data, 4, xgb_model=booster.save_raw())
    assert refreshed.get_dump() == booster.get_dump()
    for field in "gain", "cover", "weight":
        found, expected = (b.model.forest.nodes[field] for b in (refreshed, booster))
        np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
def test_pruning_to_a_depth_gives_the_shallower_tree(strategy):
    x, y = table(n_outputs=2)
    x[:, 4] = np.digitize(y[:, 0], np.linspace(-1, 1, 7))
    data, params = gb.DMatrix(x, y, feature_types=list("qqqqc")), {"multi_strategy": strategy}
    deep = gb.train(params | {"eta": 0.5}, data, 1).save_raw()
    pruned = gb.train(UPDATE | {"updater": "prune", "max_depth": 2}, data, 1, xgb_model=deep)
    shallow = gb.train(params | {"eta": 0.5, "max_depth": 2}, data, 1)
    assert pruned.get_dump(with_stats=True) == shallow.get_dump(with_stats=True)


def test_refreshed_leaves_keep_a_monotone_constraint():
    booster = gb.train({"monotone_constraints": (1,)}, gb.DMatrix(X, Y + X[:, 0]), 5)
    refreshed = gb.train(REFRESH, gb.DMatrix(X, Y - X[:, 0]), 5, xgb_model=booster)
    sweep = [refreshed.predict(np.where(np.arange(5) == 0, v, X)) for v in np.linspace(-3, 3, 30)]
    assert np.diff(sweep, axis=0).min() >= 0


def test_a_hand_written_loop_revises_one_round_at_a_time(grown):
    data, booster = gb.DMatrix(NEW_X, NEW_Y), gb.Booster(REFRESH, model_file=grown)
    for done in range(6):
        booster.update(gb.DMatrix(NEW_X, NEW_Y) if done == 3 else data, done)
    expected = gb.train(REFRESH, data, 6, xgb_model=grown).save_raw()
    with pytest.raises(XGBoostError, match="6 round"):
        booster.update(data, 6)
    assert booster.save_raw() == expected != grown.save_raw()


def test_fewer_rounds_truncate_with_a_warning(grown):
    with pytest.warns(UserWarning, match="2 of 6"):
        assert gb.train(REFRESH, gb.DMatrix(X, Y), 2, xgb_model=grown).num_boosted_rounds() == 2
    assert grown.num_boosted_rounds() == 6


@pytest.mark.parametrize(
    ("params", "rounds", "message"),
    [
        (REFRESH, 7, "cannot run 7"),
        (UPDATE, 6, "updater must be"),
        (UPDATE | {"updater": "grow_colmaker"}, 6, "grows none"),
        ({"updater": "refresh"}, 6, "process_type='update'"),
        ({"updater": "grow_colmaker", "tree_method": "approx"}, 6, "disagree"),
    ],
)
def test_what_cannot_run_is_refused(grown, params, rounds, message):
    with pytest.raises(XGBoostError, match=message):
        gb.train(params, gb.DMatrix(X, Y), rounds, xgb_model=grown)


def test_there_must_be_a_model_to_revise():
    with pytest.raises(XGBoostError, match="xgb_model"):
        gb.train(REFRESH, gb.DMatrix(X, Y))


def test_a_grower_stands_for_its_tree_method():
    data = gb.DMatrix(X, Y)
    named = gb.train({"updater": "grow_histmaker,prune"}, data, 2)
    assert named.save_raw() == gb.train({"tree_method": "approx"}, data, 2).save_raw()
    restored = gb.Booster()
    restored.load_config(named.save_config())
    assert restored.params.updater == ("grow_histmaker", "prune")
