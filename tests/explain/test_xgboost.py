"""SHAP values against XGBoost's, on one model file."""

import numpy as np
import pandas as pd
import pytest

import gpuboost

xgboost = pytest.importorskip("xgboost")

FLAGS = [
    {"pred_contribs": True},
    {"pred_contribs": True, "approx_contribs": True},
    {"pred_interactions": True},
    {"pred_contribs": True, "iteration_range": (0, 2), "strict_shape": True},
    {"pred_interactions": True, "strict_shape": True},
]
TASKS = {
    "deep": {"max_depth": 12, "min_child_weight": 0.1, "objective": "binary:logistic"},
    "classes": {"max_depth": 4, "objective": "multi:softprob", "num_class": 3},
    "forest": {"max_depth": 4, "num_parallel_tree": 2, "subsample": 0.7},
    "dart": {"max_depth": 3, "booster": "dart", "rate_drop": 0.5},
}


def table(n_classes):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 6)).astype(np.float32)
    kinds = rng.integers(40, size=len(x))
    score = x[:, 0] * x[:, 1] + x[:, 2] + np.sin(kinds) + rng.normal(size=len(x))
    x[rng.random(x.shape) < 0.1] = np.nan
    frame = pd.DataFrame(x, columns=list("abcdef"))
    frame["kind"] = pd.Categorical(np.where(kinds == 7, None, [f"k{k:02}" for k in kinds]))
    return frame, np.digitize(score, [0, 1][: n_classes - 1])


@pytest.mark.parametrize(
    ("trainer", "task"),
    [*((xgboost, task) for task in TASKS), (gpuboost, "deep"), (gpuboost, "classes")],
)
def test_values_match_xgboost_on_the_same_file(trainer, task, tmp_path):
    params, path = TASKS[task] | {"nthread": 1}, tmp_path / "model.ubj"
    frame, y = table(params.get("num_class", 2))
    trainer.train(params, trainer.DMatrix(frame, y, enable_categorical=True), 4).save_model(path)
    margin = np.random.default_rng(1).normal(size=(40, params.get("num_class", 1)))
    for base_margin in None, margin:
        for flags in FLAGS:
            found, expected = (
                library.Booster({"nthread": 1}, model_file=path).predict(
                    library.DMatrix(frame[:40], base_margin=base_margin, enable_categorical=True),
                    **flags,
                )
                for library in (gpuboost, xgboost)
            )
            np.testing.assert_allclose(found, expected, rtol=0, atol=5e-6, strict=True)
