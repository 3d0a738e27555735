"""Trees keep to their limits, constraints and sampling rates."""

import numpy as np
import pytest

from tests.core.cases import plain_case
from tests.core.fitting import fit, make_dataset, predict, trees_of

METHODS = ["hist", "approx", "exact"]


def grow(rounds, feature_weights=None, **params):
    case = plain_case(2000, 8)
    data = make_dataset(case.values, case.fields["label"], feature_weights=feature_weights)
    return fit(params, data, rounds).model


def paths(tree, node=0):
    """The features on the way to each leaf."""
    left, feature = tree["left"][node], int(tree["feature"][node])
    if left < 0:
        return [[]]
    return [[feature, *path] for child in (left, left + 1) for path in paths(tree, child)]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("signs", [(1, -1), (-1, 1)])
def test_predictions_are_monotone(method, signs):
    model = grow(30, tree_method=method, monotone_constraints=signs, subsample=0.8)
    rows = np.random.default_rng(0).normal(size=(50, 1, 8))
    for feature, sign in enumerate([*signs, 0]):
        sweep = np.repeat(rows, 200, axis=1)
        sweep[:, :, feature] = np.linspace(-4, 4, 200)
        steps = np.diff(predict(model, sweep.reshape(-1, 8)).reshape(50, 200))
        assert (steps.max() > 0, steps.min() < 0) == (sign >= 0, sign <= 0)


@pytest.mark.parametrize("method", METHODS)
def test_a_path_stays_within_one_interaction_group(method):
    groups = [{0, 1}, {1, 2, 3}, {4, 5}]
    model = grow(30, tree_method=method, interaction_constraints=[list(g) for g in groups])
    used = [set(path) for tree in trees_of(model) for path in paths(tree)]
    assert all(len(path) == 1 or any(path <= group for group in groups) for path in used)
    assert all(path in used for path in [*groups, {6}])


@pytest.mark.parametrize("method", METHODS)
def test_depth_cover_and_step_are_limited(method):
    model = grow(5, tree_method=method, max_depth=3, min_child_weight=40, max_delta_step=0.2)
    assert max(len(path) for tree in trees_of(model) for path in paths(tree)) == 3
    assert 40 <= model.forest.nodes["cover"].min() < 60
    assert abs(model.forest.nodes["value"]).max() == np.float32(0.2 * 0.3)


def test_leaves_are_limited_by_level_or_by_gain():
    level, best = (
        trees_of(grow(1, max_leaves=11, max_depth=0, grow_policy=policy))[0]
        for policy in ("depthwise", "lossguide")
    )
    assert sorted(map(len, paths(level))) == [3] * 5 + [4] * 6
    whole, frontier, gains = trees_of(grow(1, max_depth=0))[0], [0], []
    for _ in range(10):
        node = max(frontier, key=lambda node: whole["gain"][node])
        frontier = [*set(frontier) - {node}, whole["left"][node], whole["left"][node] + 1]
        gains.append(whole["gain"][node])
    assert sorted(best["gain"][best["left"] >= 0]) == sorted(gains)


@pytest.mark.parametrize("method", METHODS)
def test_rows_are_drawn_anew_for_each_tree(method):
    model = grow(20, tree_method=method, subsample=0.3, num_parallel_tree=5, max_depth=1)
    counts = np.array([tree["cover"][0] for tree in trees_of(model)])
    assert counts.mean() == pytest.approx(3000 * 0.3, rel=0.01)
    assert counts.std() == pytest.approx(np.sqrt(3000 * 0.3 * 0.7), rel=0.25)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("stage", "most_in_tree", "most_in_level"), [("tree", 2, 2), ("level", 8, 2), ("node", 8, 8)]
)
def test_columns_are_drawn_at_their_stage(method, stage, most_in_tree, most_in_level):
    model = grow(40, tree_method=method, eta=0.05, **{f"colsample_by{stage}": 0.25})
    trees = [paths(tree) for tree in trees_of(model)]
    in_tree = [{feature for path in tree for feature in path} for tree in trees]
    in_level = [{path[5] for path in tree if len(path) == 6} for tree in trees]
    assert (max(map(len, in_tree)), max(map(len, in_level))) == (most_in_tree, most_in_level)
    assert len(set().union(*in_tree)) == 8


def test_feature_weights_bias_the_draw():
    weights = np.array([6.0, 2, 1, 1, 0, 0, 0, 0])
    model = grow(1, weights, colsample_bytree=0.125, max_depth=1, num_parallel_tree=1000)
    roots = [tree["feature"][0] for tree in trees_of(model)]
    np.testing.assert_allclose(np.bincount(roots, minlength=8) / 1000, weights / 10, atol=0.04)
