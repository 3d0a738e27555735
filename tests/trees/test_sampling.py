"""Gradient-based sampling draws the stated rows, without bias."""

import numpy as np
import pytest
from scipy.optimize import brentq

import gpuboost as gb
from gpuboost.backends import choose_backend
from gpuboost.backends.records import CLOCK
from gpuboost.backends.sampling import Sample
from gpuboost.growing.planning import make_plan
from gpuboost.params import Params
from tests.core.fitting import make_dataset
from tests.trees.tables import table

SAMPLING = {"sampling_method": "gradient_based", "device": "cpu"}


def draw(gradients, share, round_number=0):
    """The sampled (gradient, hessian) planes, and the threshold."""
    backend, data = choose_backend("cpu"), make_dataset(np.zeros((gradients.shape[1], 1)))
    clock = np.array([(round_number, 0)], CLOCK)
    with backend.active():
        sample = Sample(backend, make_plan(Params(), data, 1), clock, share)
        backend.draw_sample(sample, np.ascontiguousarray(gradients, np.float32), 0)
    return sample.gradients[0], sample.thresholds[0]


def heavy_tailed(n_rows):
    rng = np.random.default_rng(0)
    return np.array([rng.standard_t(2, n_rows), rng.random(n_rows)], np.float32)


@pytest.mark.parametrize("share", [0.02, 0.3, 0.9])
def test_the_threshold_gives_the_expected_count_in_any_order(share):
    gradients = heavy_tailed(50_000)
    sizes = np.sqrt(gradients[0] ** 2 + 0.1 * gradients[1] ** 2)
    exact = brentq(lambda u: np.minimum(sizes / u, 1).mean() - share, 1e-6, 1e6)
    sampled, threshold = draw(gradients, share)
    assert threshold == pytest.approx(exact, rel=0.01)
    assert sampled.any(axis=0).sum() == pytest.approx(share * 50_000, abs=4 * np.sqrt(share * 5e4))
    sure = sizes > 1.07 * threshold
    np.testing.assert_array_equal(sampled[:, sure], gradients[:, sure])
    assert draw(gradients[:, ::-1], share)[1] == threshold


def test_each_row_keeps_its_mean():
    gradients = heavy_tailed(50)
    draws = np.array([draw(gradients, 0.5, round_number)[0] for round_number in range(1000)])
    error = np.abs(draws.mean(axis=0, dtype=float) - gradients)
    assert (error <= 4.5 * draws.std(axis=0, dtype=float) / np.sqrt(len(draws)) + 1e-6).all()


def test_with_few_rows_that_matter_all_are_kept():
    gradients = heavy_tailed(100) * (np.arange(100) < 10)
    np.testing.assert_array_equal(draw(gradients, 0.2)[0], gradients)


def test_a_small_sample_learns_more_than_an_even_one():
    x, y = table(12_000)
    train, test = gb.DMatrix(x[:8000], y[:8000] > 1), gb.DMatrix(x[8000:], y[8000:] > 1)

    def loss(**params):
        params |= {"objective": "binary:logistic", "subsample": 0.1, "max_depth": 4}
        return float(gb.train(params, train, 40).eval(test).split(":")[1])

    assert loss(**SAMPLING) < loss()


def test_parallel_trees_draw_their_own_rows():
    params = SAMPLING | {"subsample": 0.3, "num_parallel_tree": 3}
    assert len(set(gb.train(params, gb.DMatrix(*table()), 1).get_dump())) == 3


def test_a_broken_gradient_is_named_even_if_it_is_not_drawn():
    x, y = table()
    y[7] = np.nan
    with pytest.raises(ValueError, match="row 7"):
        gb.train(SAMPLING | {"subsample": 0.1}, gb.DMatrix(x), obj=lambda *_: (y, np.ones(len(y))))
