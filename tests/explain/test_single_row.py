"""One row at a time gives the bits of a batch, whoever else is predicting."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import gpuboost
from gpuboost.errors import XGBoostError
from gpuboost.formulas.links import OBJECTIVE_LINKS
from tests.explain.forests import booster_of, random_model, random_rows


def one_by_one(predict, x, **options):
    return np.concatenate([predict(x[i : i + 1], **options) for i in range(len(x))])


def assert_as_in_a_batch(model, x, **options):
    expected = booster_of(model, "reference").predict(x, **options)
    found = one_by_one(booster_of(model).predict, x, **options)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert found.tobytes() == expected.tobytes()


@pytest.mark.parametrize("objective", OBJECTIVE_LINKS)
def test_every_objective(objective):
    several = objective.startswith("multi:") or "tile" in objective
    model = replace(random_model(0, 4, [3, 2], n_outputs=3 if several else 1), objective=objective)
    assert_as_in_a_batch(model, random_rows(model, 6))


@pytest.mark.parametrize("n_categorical", [0, 2])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_blocks_of_trees_and_ranges_of_rounds(n_categorical, dtype):
    model = random_model(1, 5, [0, 12, *[3] * 40], n_outputs=2, n_categorical=n_categorical)
    x = np.asfortranarray(random_rows(model, 12, dtype))
    for rounds in (0, 0), (0, 1), (5, 5), (1, 40):
        assert_as_in_a_batch(model, x, iteration_range=rounds, output_margin=True)
    assert_as_in_a_batch(replace(model, float64_output=True), x, strict_shape=True)
    assert_as_in_a_batch(model, x, pred_leaf=True)


def test_base_margin_is_still_needed_and_used():
    model = replace(random_model(2, 3, [2]), needs_base_margin=True)
    booster, x = booster_of(model), random_rows(model, 2)
    with pytest.raises(XGBoostError, match="base_margin"):
        booster.predict(x[:1])
    expected = booster.inplace_predict(x, base_margin=[5.0, 6.0])[0]
    assert booster.inplace_predict(x[:1], base_margin=[5.0]) == expected


def test_threads_do_not_see_each_other():
    model = random_model(3, 6, [5] * 30)
    booster, x = booster_of(model), random_rows(model, 300)

    def agrees(end):
        options = {"iteration_range": (0, 30 - end % 12)}
        found = one_by_one(booster.predict, x, **options)
        return found.tobytes() == booster.predict(x, **options).tobytes()

    with ThreadPoolExecutor(6) as threads:
        assert all(threads.map(agrees, [0] * 12 + list(range(12))))


def test_an_estimator_answers_from_its_latest_model():
    x = np.random.default_rng(0).normal(size=(60, 3))
    classifier = gpuboost.XGBClassifier(n_estimators=3, n_jobs=1)
    for column in 0, 1:
        classifier.fit(x, np.where(x[:, column] > 0, "yes", "no"))
        for each in classifier, pickle.loads(pickle.dumps(classifier)):
            assert one_by_one(each.predict_proba, x).tobytes() == each.predict_proba(x).tobytes()
            assert (one_by_one(each.predict, x) == each.predict(x)).all()
