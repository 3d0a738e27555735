"""Plots show what the model holds, legibly, and any name as the text that it is."""

import io
import shutil
from dataclasses import replace
from itertools import combinations
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import gpuboost
from gpuboost.data.schema import Schema
from gpuboost.errors import XGBoostError
from gpuboost.model import files
from gpuboost.model.dumps import dump
from gpuboost.plotting import plot_importance, plot_learning_curve, plot_tree, to_graphviz
from gpuboost.plotting.boxes import tree_boxes
from tests.model.helpers import FRAME, TARGET, VALUES, from_xgboost, leaves, stumps, train_xgboost

AWKWARD = {
    r"$\bad{$": r"$\bad{$",
    "_<b>&lt;</b>": "_<b>&lt;</b>",
    'a" ] x \\N\\': 'a" ] x \\N\\',
    "a\nb\x1b": r"a\nb\x1b",
}


@pytest.fixture(autouse=True)
def _no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def booster_of(model):
    return gpuboost.Booster(model_file=bytearray(files.to_bytes(model)))


@pytest.fixture(scope="module")
def booster():
    return booster_of(from_xgboost(train_xgboost({"max_depth": 6}, rounds=2)))


def texts_in(svg):
    return [text.text for text in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def rendered_texts(ax):
    svg = io.StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    return texts_in(svg.getvalue())


def answer(question, row):
    """Read a box as a person would."""
    name, relation, operand = question.split(" ", 2)
    if pd.isna(row[name]):
        return "missing"
    if relation == "<":
        return "yes" if np.float32(row[name]) < np.float32(operand) else "no"
    return "yes" if str(row[name]) in operand.strip("{}").split(", ") else "no"


def test_reading_the_boxes_leads_to_the_leaf_that_predicts(booster):
    tree = {box.id: box for box in tree_boxes(booster, 1, "", False, None)}
    found = []
    for row in FRAME.astype(object).to_dict("records"):
        box = tree[0]
        while box.children:
            wanted = answer(" ".join(box.lines), row)
            (box,) = (tree[at] for at in box.children if wanted in tree[at].answer.split(", "))
        found.append(box.id)

    assert found == leaves(booster.model, VALUES)[:, 1].tolist()


@pytest.mark.parametrize(
    ("kind", "threshold", "question", "yes"),
    [
        ("i", 0.5, "x is true", 2),
        ("q", -np.inf, "x is present", 2),
        ("q", 1_700_000_030.5, "x < 1700000030.5", 1),
        ("q", 1e300, "x < 1e+300", 1),
    ],
)
def test_special_splits_are_put_in_words(kind, threshold, question, yes):
    model = replace(stumps(threshold), schema=Schema(1, ("x",), (kind,)))

    root = tree_boxes(booster_of(model), 0, "", False, None)[0]

    assert (root.lines, root.children[0]) == ([question], yes)


@pytest.mark.parametrize(("rankdir", "shrink"), [("TB", 1), ("LR", 1), ("BT", 0.6), ("RL", 2)])
def test_boxes_hold_their_text_and_never_overlap(booster, rankdir, shrink):
    ax = plot_tree(booster, rankdir=rankdir, with_stats=True)
    ax.figure.set_size_inches(ax.figure.get_size_inches() * shrink)
    ax.figure.draw_without_rendering()

    boxes = [patch.get_window_extent() for patch in ax.patches]
    answers = [t.get_window_extent() for t in ax.texts if t.get_bbox_patch()]
    lines = [t.get_window_extent() for t in ax.texts if not t.get_bbox_patch()]
    assert len(boxes) == len(answers) + 1 == booster.model.forest.tree_ptr[1]
    assert not any(a.overlaps(b) for a, b in combinations(boxes + answers, 2))
    for extents, containers in (lines, boxes), (boxes, [ax.figure.bbox]):
        for extent in extents:
            assert any(c.contains(*extent.min) and c.contains(*extent.max) for c in containers)
    growth = boxes[1].min + boxes[1].max - boxes[0].min - boxes[0].max
    assert {"TB": -growth[1], "BT": growth[1], "LR": growth[0], "RL": -growth[0]}[rankdir] > 0


def test_either_spelling_picks_the_tree_and_max_depth_its_top(booster):
    first, second, old = (
        [text.get_text() for text in plot_tree(booster, max_depth=2, **choice).texts]
        for choice in ({}, {"tree_idx": 1}, {"num_trees": 1})
    )

    assert first != second == old
    assert first.count("…") == 4


@pytest.mark.parametrize("name", AWKWARD)
def test_any_name_is_drawn_as_text(name):
    booster, shown = booster_of(replace(stumps(2.0), schema=Schema(1, (name,)))), AWKWARD[name]

    assert f"{shown} < 2" in rendered_texts(plot_tree(booster))
    assert shown in rendered_texts(plot_importance(booster))
    assert rendered_texts(plot_learning_curve({name: {name: [2, 1]}})).count(shown) == 2


@pytest.mark.skipif(not shutil.which("dot"), reason="needs the Graphviz program")
@pytest.mark.parametrize("name", AWKWARD)
def test_graphviz_draws_any_name_as_text(name):
    model = replace(stumps(2.5), schema=Schema(1, (name,)))
    graph = to_graphviz(booster_of(model))

    assert f"{AWKWARD[name]} < 2.5" in texts_in(graph.pipe("svg"))
    assert f"{AWKWARD[name]}<2.5" in texts_in(type(graph)(dump(model, "dot")[0]).pipe("svg"))


def test_the_graph_has_every_edge_and_the_given_attributes(booster):
    source = to_graphviz(
        booster, rankdir="LR", yes_color="green", leaf_node_params={"shape": "oval"}, size=5
    ).source

    n_splits = booster.model.forest.tree_ptr[1] // 2
    assert source.count("->") == 2 * n_splits
    assert source.count(" color=green") == n_splits
    assert source.count("shape=oval") == n_splits + 1
    assert all(text in source for text in ("rankdir=LR", "size=5", "colour in {"))


def test_importance_bars_are_the_largest_scores_with_the_first_on_top(booster):
    scores = booster.get_score(importance_type="total_gain")
    top = sorted(scores, key=scores.get)[-3:]

    ax = plot_importance(
        booster, importance_type="total_gain", max_num_features=3, values_format="{v:.1f}"
    )

    assert [label.get_text() for label in ax.get_yticklabels()] == top
    assert [bar.get_width() for bar in ax.patches] == [scores[name] for name in top]
    assert [text.get_text() for text in ax.texts] == [f"{scores[name]:.1f}" for name in top]


def test_curves_show_the_last_metric_unless_told():
    log = {"train": {"mae": [3, 2], "auc": [0.6, 0.9]}, "test": {"mae": [4, 3], "auc": [0.5, 0.7]}}

    for metric, expected in (None, "auc"), ("mae", "mae"):
        ax = plot_learning_curve(log, metric)

        assert ax.get_ylabel() == expected
        assert [list(line.get_ydata()) for line in ax.lines] == [log[d][expected] for d in log]


def test_an_estimators_curve_marks_the_round_that_was_kept():
    noisy = TARGET + np.random.default_rng(0).normal(size=len(TARGET))
    model = gpuboost.XGBRegressor(device="reference", max_depth=3, early_stopping_rounds=2)
    model.fit(FRAME[:200], noisy[:200], eval_set=[(FRAME[200:], noisy[200:])], verbose=False)

    curve, mark = gpuboost.plot_learning_curve(model).lines

    assert 0 < mark.get_xdata()[0] == model.best_iteration == np.argmin(curve.get_ydata())
    assert len(gpuboost.plot_importance(model).patches) == 4
    assert "colour in {" in gpuboost.to_graphviz(model).source


@pytest.mark.parametrize("container", [dict, pd.DataFrame])
def test_a_cv_table_gets_a_band_of_one_deviation(container):
    table = {"test-poisson-nloglik-mean": [3.0, 2.0], "test-poisson-nloglik-std": [0.5, 0.25]}

    ax = plot_learning_curve(container(table))

    assert ax.get_ylabel() == "poisson-nloglik"
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {2.5, 3.5, 1.75, 2.25}


def test_bad_requests_are_named(booster):
    for call, cause in [
        (lambda: plot_tree(booster, tree_idx=2), "no tree 2: the model has 2"),
        (lambda: plot_tree(booster, tree_idx=0, num_trees=1), "Give one"),
        (lambda: to_graphviz(booster, rankdir="up"), "not 'up'"),
        (lambda: plot_tree(train_xgboost()), "not a xgboost.core.Booster"),
        (lambda: plot_importance({}), "no tree of this model has a split"),
        (lambda: plot_learning_curve(booster), "eval_set="),
        (lambda: plot_learning_curve({"a": {"mae": [1]}}, "auc"), r"only for \['mae'\]"),
    ]:
        with pytest.raises(XGBoostError, match=cause):
            call()
    assert not plt.get_fignums()
    with pytest.warns(UserWarning, match=r"ignores \['shape', 'size'\]"):
        plot_tree(booster, max_depth=0, leaf_node_params={"shape": "box"}, size="3")
