"""scale_pos_weight against weights, and the plain metrics against scikit-learn."""

import numpy as np
import pytest

from tests.core.fitting import fit, make_dataset, predict


def problem(objective, n_rows=400):
    rng = np.random.default_rng(0)
    values, n_outputs = rng.normal(size=(n_rows, 2)), 3 if objective.startswith("multi:") else 1
    noisy = values[:, 0] + rng.normal(size=n_rows)
    label = np.digitize(noisy, [0.5, 1.5][: max(n_outputs - 1, 1)]) * 1.0
    if objective.startswith("reg:"):
        label = 1 / (1 + np.exp(-noisy))
    params = {"objective": objective, "num_class": n_outputs if n_outputs > 1 else None}
    return params, values, label, rng.uniform(0.1, 3, n_rows), n_outputs


def test_scale_pos_weight_is_a_weight_on_the_positives():
    params, values, label, weight, _ = problem("binary:logistic")
    scaled = make_dataset(values, label, weight=weight)
    weighted = make_dataset(values, label, weight=weight * np.where(label, 4, 1))
    params["max_bin"] = 1024  # a bin for each value, since only true weights move the cuts
    first, second = fit(params | {"scale_pos_weight": 4}, scaled, 3), fit(params, weighted, 3)
    np.testing.assert_array_equal(predict(first.model, values), predict(second.model, values))


def _classes_auc(metrics, y, p, sample_weight):
    return metrics.roc_auc_score(
        y, p, multi_class="ovr", average="weighted", sample_weight=sample_weight
    )


SCORES = {
    ("rmse", "reg:squarederror"): lambda m, y, p, **w: m.root_mean_squared_error(y, p, **w),
    ("rmse", "reg:logistic"): lambda m, y, p, **w: m.root_mean_squared_error(y, p, **w),
    ("mae", "reg:squarederror"): lambda m, y, p, **w: m.mean_absolute_error(y, p, **w),
    ("logloss", "binary:logistic"): lambda m, y, p, **w: m.log_loss(y, p, **w),
    ("error", "binary:logistic"): lambda m, y, p, **w: m.zero_one_loss(y, p > 0.5, **w),
    ("error@0.3", "binary:logistic"): lambda m, y, p, **w: m.zero_one_loss(y, p > 0.3, **w),
    ("auc", "binary:logistic"): lambda m, y, p, **w: m.roc_auc_score(y, p, **w),
    ("mlogloss", "multi:softprob"): lambda m, y, p, **w: m.log_loss(y, p, **w),
    ("merror", "multi:softprob"): lambda m, y, p, **w: m.zero_one_loss(y, p.argmax(axis=1), **w),
    ("merror", "multi:softmax"): lambda m, y, p, **w: m.zero_one_loss(y, p, **w),
    ("auc", "multi:softprob"): _classes_auc,
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("name", "objective"), SCORES)
def test_metrics_match_scikit_learn(name, objective, weighted):
    """Shallow trees give many rows the same prediction, so ties are tested too."""
    metrics = pytest.importorskip("sklearn.metrics")
    params, values, label, weight, _ = problem(objective)
    weight = weight if weighted else None
    data = make_dataset(values, label, weight=weight)
    result = fit(params | {"eval_metric": name, "max_depth": 2}, data, 3, [data])
    predictions = predict(result.model, values).squeeze()
    expected = SCORES[name, objective](metrics, label, predictions, sample_weight=weight)
    assert result.scores[-1, 0, 0] == pytest.approx(expected, rel=1e-6)
