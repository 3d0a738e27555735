"""Each objective's derivatives, against finite differences of its loss or stated surrogate."""

import numpy as np
import pytest

import gpuboost as xgb
from gpuboost.backends import choose_backend
from gpuboost.backends.records import CLOCK
from gpuboost.data.rows import place_rows
from gpuboost.formulas.fixed_point import N_STATISTICS
from gpuboost.formulas.links import OBJECTIVE_LINKS
from gpuboost.objectives import OBJECTIVES, objective_for
from gpuboost.params import parse_params
from tests.objectives.problems import LEVELS, LOSSES, NOISES, aft_loss, cox_loss, problem, train

STEP = 1e-4


def derivatives(params, values, fields, margin):
    """The (rows, outputs) gradients and hessians that a round would use at `margin`."""
    params, backend = parse_params(params), choose_backend("reference")
    data = xgb.DMatrix(values, base_margin=margin, **fields).dataset()
    n_rows, n_outputs = margin.shape
    rows, found = (
        place_rows(backend, data, np.zeros(n_outputs)),
        np.empty((n_outputs, 2, n_rows), "f4"),
    )
    bound = objective_for(params).bind(backend, params, data, rows, np.zeros(1, CLOCK))
    bound.enqueue(found, np.zeros(n_outputs * N_STATISTICS))
    return found[:, 0].T, found[:, 1].T


def differences(loss, margin):
    """Of a loss with a value for each row, along each output."""
    moved = [
        [loss(margin + k * along).sum(1) for along in STEP * np.eye(margin.shape[1])]
        for k in (-1, 0, 1)
    ]
    low, at, high = np.transpose(moved, (0, 2, 1))
    return (high - low) / (2 * STEP), (high - 2 * at + low) / STEP**2


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def setting(objective, n_outputs=1):
    params, values, fields = problem(objective, 200)
    margin = np.random.default_rng(1).normal(size=(200, params.get("num_class", n_outputs)))
    return params, values, fields, margin, fields["weight"][:, None]


def test_every_objective_that_predicts_also_trains():
    assert set(OBJECTIVES) == set(OBJECTIVE_LINKS)


EXACT = ["reg:squarederror", "reg:logistic", "binary:logistic", "binary:logitraw"]


@pytest.mark.parametrize("objective", [*EXACT, "multi:softprob", "multi:softmax"])
def test_exact_derivatives(objective):
    params, values, fields, margin, weight = setting(objective)
    grad, hess = derivatives(params, values, fields, margin)
    slope, curve = differences(
        lambda m: weight * LOSSES[objective](m, fields["label"][:, None]), margin
    )
    assert_close(grad, slope)
    assert_close(hess, curve * (2 if margin.shape[1] > 1 else 1))  # all the classes move at once


@pytest.mark.parametrize("objective", ["count:poisson", "reg:gamma", "reg:tweedie"])
def test_log_links_have_the_true_hessian_at_the_label_and_bounded_steps(objective):
    params, values, fields, margin, weight = setting(objective)
    label = fields["label"][:, None]
    margin[:100] = np.log(np.maximum(label[:100], 0.01))
    grad, hess = derivatives(params, values, fields, margin)
    slope, curve = differences(lambda m: weight * LOSSES[objective](m, label), margin)
    assert_close(grad, slope)
    at_label = np.flatnonzero(label[:100])
    assert_close(hess[at_label], curve[at_label])
    assert (np.abs(grad) <= 2 * hess).all()


def test_hinge():
    params, values, fields, margin, weight = setting("binary:hinge")
    grad, hess = derivatives(params, values, fields, margin)
    label = fields["label"][:, None]
    assert_close(grad, differences(lambda m: weight * LOSSES["binary:hinge"](m, label), margin)[0])
    assert_close(hess, np.abs(grad))


def test_squared_log_error_is_scaled_by_the_square_of_the_geometric_mean():
    params, values, fields, margin, weight = setting("reg:squaredlogerror")
    label, margin = fields["label"][:, None], np.exp(margin)
    scale = np.exp(2 * np.average(np.log1p(label), weights=weight))
    grad, hess = derivatives(params, values, fields, margin)
    loss = LOSSES["reg:squaredlogerror"]
    assert_close(grad, differences(lambda m: scale * weight * loss(m, label), margin)[0])
    assert (grad / hess < margin + 1).all()  # no step leaves the loss's domain


@pytest.mark.parametrize(
    "objective", ["reg:pseudohubererror", "reg:absoluteerror", "reg:quantileerror"]
)
def test_smoothed_losses(objective):
    params, values, fields, margin, weight = setting(objective, 3 if "quantile" in objective else 1)
    label = fields["label"][:, None]
    size = np.average(np.sqrt(np.abs(margin - label)), axis=0, weights=weight[:, 0]) ** 2
    width = 0.04 * size
    surrogate = {
        "reg:pseudohubererror": lambda r: np.hypot(0.7, size) * np.hypot(0.7, r),
        "reg:absoluteerror": lambda r: size * np.hypot(size, r),
        "reg:quantileerror": lambda r: (
            size
            / 2
            * (width * np.logaddexp(r / width, -r / width) + (1 - 2 * np.array(LEVELS)) * r)
        ),
    }[objective]
    grad, hess = derivatives(params, values, fields, margin)
    assert_close(grad, differences(lambda m: weight * surrogate(m - label), margin)[0])
    if objective == "reg:quantileerror":
        # No row steps beyond twice its distance, as rounded at the kink.
        assert (np.abs(grad) <= 2.0001 * hess * np.hypot(margin - label, size / 4)).all()
        return
    # The parabola lies above the surrogate, however far a leaf moves.
    for move in (-5, -0.5, -0.02, 0.02, 0.5, 5):
        rise = weight * (surrogate(margin + move - label) - surrogate(margin - label))
        assert (rise <= grad * move + hess * move**2 / 2 + 1e-5).all()


def test_each_expectile_follows_its_own_level():
    params, values, fields, margin, weight = setting("reg:expectileerror", 3)
    margin[:, 1:] += 30  # where a gap equals its margin
    margin[:, 0] -= 30
    predictions, label = np.cumsum(margin, axis=1), fields["label"][:, None]
    slope, _ = differences(lambda p: weight * LOSSES["reg:expectileerror"](p, label), predictions)
    assert_close(derivatives(params, values, fields, margin)[0], slope)


@pytest.mark.parametrize("noise", NOISES)
def test_accelerated_failure_time(noise):
    params, values, fields, margin, weight = setting("survival:aft")
    margin = values[:, :1] + 0.2 * margin
    grad, hess = derivatives(params | {"aft_loss_distribution": noise}, values, fields, margin)
    slope, curve = differences(lambda m: weight * aft_loss(m, fields, noise), margin)
    assert_close(grad, slope)
    assert_close(hess, np.maximum(curve, np.abs(slope) / (8 * 0.8)))


def test_cox_with_ties_and_weights():
    params, values, fields, margin, weight = setting("survival:cox")
    grad, hess = derivatives(params, values, fields, margin)
    for row in range(0, 200, 5):
        low, at, high = (
            cox_loss(
                margin[:, 0] + k * 1e-3 * (np.arange(200) == row), fields["label"], weight[:, 0]
            )
            for k in (-1, 0, 1)
        )
        assert_close(grad[row, 0], (high - low) / 2e-3)
        # The square term takes a row's weight once, as for so many separate rows.
        risk = weight[row, 0] * np.exp(margin[row, 0])
        assert risk > 0 and hess[row, 0] >= 0
        assert hess[row, 0] >= (high - 2 * at + low) / 1e-6 - 1e-5
    del fields["weight"]
    grad, hess = derivatives(params, values, fields, margin)
    low, at, high = (
        cox_loss(margin[:, 0] + k * 1e-3 * (np.arange(200) == 7), fields["label"], 1)
        for k in (-1, 0, 1)
    )
    assert_close(hess[7, 0], (high - 2 * at + low) / 1e-6)


def _ndcg(label):
    gains, discounts = 2**label - 1, 1 / np.log2(np.arange(len(label)) + 2)
    return gains @ discounts / (np.sort(gains)[::-1] @ discounts)


def _average_precision(label):
    return (np.cumsum(label) / np.arange(1, len(label) + 1)) @ label / label.sum()


@pytest.mark.parametrize(
    ("objective", "metric"),
    [("rank:ndcg", _ndcg), ("rank:map", _average_precision), ("rank:pairwise", None)],
)
def test_ranking_weighs_each_pair_by_what_swapping_it_would_change(objective, metric):
    params, values, fields = problem(objective, 100, weighted=False)
    params |= {"lambdarank_num_pair_per_sample": 100, "lambdarank_normalization": False}
    margin = np.random.default_rng(1).normal(size=100).astype(np.float32).astype(float)
    expected, label = np.zeros((2, 100)), fields["label"]
    for query in np.unique(fields["qid"]):
        ranked = sorted(np.flatnonzero(fields["qid"] == query), key=lambda row: -margin[row])
        for i, j in np.argwhere(label[ranked][:, None] > label[ranked]):
            swapped = label[ranked]
            swapped[[i, j]] = swapped[[j, i]]
            gap = margin[ranked[i]] - margin[ranked[j]]
            change = abs(metric(swapped) - metric(label[ranked])) if metric else 1
            slope, curve = differences(lambda g: np.logaddexp(0, -g), np.full((1, 1), gap))
            for row, sign in ((ranked[i], 1), (ranked[j], -1)):
                expected[:, row] += (
                    change / (abs(gap) + 0.01) * np.r_[sign * slope[0], 2 * curve[0]]
                )
    assert_close(np.squeeze(derivatives(params, values, fields, margin[:, None])), expected)


@pytest.mark.parametrize("objective", [*LOSSES, "survival:aft"])
def test_the_intercept_is_the_best_constant(objective):
    params, values, fields = problem(objective)
    booster, _ = train(params, values, fields, 1)
    intercept = booster.model.intercept
    if objective == "reg:expectileerror":
        intercept = np.cumsum(np.r_[intercept[0], 1e-6 + np.logaddexp(0, intercept[1:])])

    def loss(constant):
        margin = np.tile(constant, (len(values), 1))
        if objective == "survival:aft":
            return fields["weight"] @ aft_loss(margin, fields).sum(1)
        return fields["weight"] @ LOSSES[objective](margin, fields["label"][:, None]).sum(1)

    for along in np.eye(len(intercept)) * 1e-4:
        assert loss(intercept) < min(loss(intercept + along), loss(intercept - along))
