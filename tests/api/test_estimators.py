"""The estimators: labels, weights, functions, files, and agreement with XGBoost's."""

import pickle
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost
from sklearn.metrics import mean_absolute_error, mean_pinball_loss, r2_score

import gpuboost as xgb
from gpuboost.sklearn.labels import row_weights
from tests.api.tables import classification, coarse, regression, rmse, trees

FEW = {"n_estimators": 4, "max_depth": 2}


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("XGBRegressor", lambda y: y),
        ("XGBRegressor", lambda y: np.stack([y, y**2], axis=1)),
        ("XGBClassifier", lambda y: (y > 0).astype(int)),
        ("XGBClassifier", lambda y: np.digitize(y, [-1, 1])),
        ("XGBClassifier", lambda y: np.stack([y > 0, y > 1], axis=1).astype(int)),
    ],
)
def test_estimators_agree_with_xgboosts(name, target):
    X, y = coarse()
    frame, weights = pd.DataFrame(X, columns=list("abcd")), np.arange(len(y)) % 3 + 1
    fit = {"sample_weight": weights, "eval_set": [(frame[:500], target(y)[:500])]}
    ours, theirs = (
        getattr(lib, name)(**FEW).fit(frame, target(y), **fit) for lib in (xgb, xgboost)
    )
    converted = ours.to_xgboost()
    assert type(converted) is type(theirs)
    assert converted.max_depth == 2
    for method in {"predict", "predict_proba"} & set(dir(theirs)):
        for other in (theirs, converted):
            expected = getattr(other, method)(frame)
            np.testing.assert_allclose(getattr(ours, method)(frame), expected, atol=1e-4)
    np.testing.assert_array_equal(ours.apply(frame), theirs.apply(frame))
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-5)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-5)
    assert list(ours.feature_names_in_) == list(theirs.feature_names_in_)
    for metric, scores in theirs.evals_result()["validation_0"].items():
        assert ours.evals_result()["validation_0"][metric] == pytest.approx(scores, rel=1e-5)


@pytest.mark.parametrize(
    ("classes", "container"),
    [
        (["no", "yes"], list),
        (["no", "yes"], pl.Series),
        (["a", "b", "c"], lambda labels: pd.Series(labels, dtype="category")),
        (["a", "b", "c"], pa.array),
        ([1, 2], lambda labels: pd.Series(labels, dtype="Int64")),
        ([-1.0, 1.0], pd.DataFrame),
        ([0, 2, 5], np.array),
        ([False, True], np.array),
        ([2**60, 2**60 + 1], np.array),
    ],
)
@pytest.mark.filterwarnings("ignore:A column-vector")
def test_labels_come_back_as_given(classes, container, tmp_path):
    X, codes = classification(len(classes))
    expected = xgb.XGBClassifier(**FEW).fit(X, codes, eval_set=[(X[:9], codes[:9])])
    y = [classes[code] for code in codes]
    model = xgb.XGBClassifier(**FEW).fit(X, container(y), eval_set=[(X[:9], container(y[:9]))])
    assert model.evals_result() == expected.evals_result()
    model.save_model(tmp_path / "model.json")
    loaded = xgb.XGBClassifier()
    loaded.load_model(tmp_path / "model.json")
    for each in (model, loaded, pickle.loads(pickle.dumps(model))):
        assert repr(each.classes_.tolist()) == repr(classes)
        assert each.predict(X).tolist() == [classes[code] for code in expected.predict(X)]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.linspace(0, 1, 300), "continuous.*XGBRegressor"),
        (np.arange(300) * 1000, "300 distinct values.*XGBRegressor"),
        ([np.nan, 0, 1] * 100, "NaN"),
        ([None, "a", "b"] * 100, "missing"),
        (pd.Series([pd.NA, "a", "b"] * 100, dtype="string"), "missing"),
        (np.array([1, "a"] * 150, object), "mixes"),
        (np.full((300, 2), 2), "0 or 1"),
        ([0, 1], "length 2"),
    ],
)
def test_bad_labels_are_refused_and_the_last_fit_stays(y, message):
    X, codes = classification(3)
    model = xgb.XGBClassifier(**FEW).fit(X, codes)
    before = model.predict(X)
    with pytest.raises(xgb.XGBoostError, match=message):
        model.fit(X, y)
    np.testing.assert_array_equal(model.predict(X), before)


def test_an_evaluation_label_that_training_lacks_is_named():
    X, y = classification()
    with pytest.raises(xgb.XGBoostError, match="label 2"):
        xgb.XGBClassifier().fit(X, y, eval_set=[(X, y * 2)])


def test_a_continued_classifier_keeps_classes_that_the_new_rows_lack():
    X, codes = classification(3)
    y = np.array(list("abc"))[codes]
    first = xgb.XGBClassifier(**FEW).fit(X, y)
    more = xgb.XGBClassifier(n_estimators=1).fit(X[codes > 0], y[codes > 0], xgb_model=first)
    assert list(more.classes_) == list("abc")
    np.testing.assert_array_equal(more.predict(X, iteration_range=(0, 4)), first.predict(X))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_softmax_gives_probabilities_too(n_classes):
    X, y = classification(n_classes)
    one, other = (
        xgb.XGBClassifier(objective=name, **FEW).fit(X, y)
        for name in ("multi:softmax", "multi:softprob")
    )
    np.testing.assert_allclose(one.predict_proba(X), other.predict_proba(X), atol=1e-6)
    np.testing.assert_array_equal(one.predict(X), other.predict(X))


def test_class_weight_is_a_sample_weight():
    X, codes = classification(3)
    y, own = np.array(list("abc"))[codes], np.arange(300) % 2 + 1.0
    balanced = own.sum() / (3 * np.bincount(codes, own))
    for class_weight, by_class in (({"c": 4}, np.array([1, 1, 4])), ("balanced", balanced)):
        ours = xgb.XGBClassifier(class_weight=class_weight, **FEW).fit(X, y, sample_weight=own)
        plain = xgb.XGBClassifier(**FEW).fit(X, y, sample_weight=own * by_class[codes])
        assert trees(ours.get_booster()) == trees(plain.get_booster())


def test_fit_takes_the_arguments_of_old_tutorials_for_that_fit_only():
    (X, y), valid = regression(), regression(200, seed=1)
    options = {"early_stopping_rounds": 5, "eval_metric": "mae"}
    new = xgb.XGBRegressor(**options).fit(X, y, eval_set=[valid, (X, y)])
    old = xgb.XGBRegressor(objective="reg:linear", use_label_encoder=False, missing=None)
    old.fit(X, y, eval_set=[valid], **options)
    assert old.best_iteration == new.best_iteration < 50
    assert old.early_stopping_rounds is None
    for found in (old.get_booster().predict(X), old.predict(X, ntree_limit=old.best_ntree_limit)):
        np.testing.assert_array_equal(found, new.predict(X))
    old.fit(X, y, eval_set=[valid], eval_metric=lambda p, d: ("m", rmse(d.get_label(), p)))
    scores = old.evals_result()["validation_0"]
    assert scores["m"] == pytest.approx(scores["rmse"], rel=1e-6)


@pytest.mark.parametrize(
    ("metric", "builtin"),
    [
        (r2_score, "rmse"),
        (mean_absolute_error, "mae"),
        (partial(mean_pinball_loss, alpha=0.5), "mae"),
    ],
)
def test_sklearn_metrics_know_their_direction_and_get_the_weights(metric, builtin):
    fit = {"eval_set": [regression(200, seed=1)], "sample_weight_eval_set": [np.arange(200) % 3]}
    custom, plain = (
        xgb.XGBRegressor(eval_metric=each, early_stopping_rounds=5).fit(*regression(), **fit)
        for each in (metric, builtin)
    )
    assert custom.best_iteration == plain.best_iteration > 0


def test_weights_apply_once_to_a_custom_objective():
    def plain(y_true, margin):
        return margin - y_true, np.ones_like(margin)

    def weighing(y_true, margin, sample_weight):
        return (margin - y_true) * sample_weight, sample_weight

    X, y = coarse()
    expected, *others = (
        xgb.XGBRegressor(objective=objective, base_score=0, **FEW)
        .fit(X, y, sample_weight=np.arange(len(y)) % 3)
        .predict(X)
        for objective in ("reg:squarederror", plain, weighing)
    )
    for found in others:
        np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        xgb.XGBRegressor(missing=-999, reg_lambda=1, base_score=0.5, huber_slope=2.0, **FEW),
        xgb.XGBRegressor(monotone_constraints=(1, 0), eval_metric=["mae"], random_state=3, **FEW),
        xgb.XGBClassifier(class_weight={0: 2, 1: 1}, importance_type="cover", **FEW),
        xgb.XGBRFClassifier(feature_types=["q"] * 4, feature_weights=[1, 2, 3, 4], **FEW),
    ],
)
def test_save_and_load_restore_the_arguments(model, tmp_path):
    X, y = classification()
    model.fit(X, y).save_model(tmp_path / "model.ubj")
    loaded = type(model)()
    loaded.load_model(tmp_path / "model.ubj")
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    loaded.save_model(tmp_path / "again.ubj")
    assert (tmp_path / "again.ubj").read_bytes() == (tmp_path / "model.ubj").read_bytes()


def test_resuming_from_an_estimators_file_equals_one_fit(tmp_path):
    X, y = classification(3)
    xgb.XGBClassifier(subsample=0.7, **FEW).fit(X, y + 1).save_model(tmp_path / "half.json")
    resumed = xgb.XGBClassifier(n_estimators=4).fit(X, y + 1, xgb_model=tmp_path / "half.json")
    whole = xgb.XGBClassifier(subsample=0.7, max_depth=2, n_estimators=8).fit(X, y + 1)
    assert resumed.get_booster().save_raw() == whole.get_booster().save_raw()


class KeepLog(xgb.callback.TrainingCallback):
    def after_iteration(self, model, epoch, evals_log):
        self.log = evals_log


def test_an_estimator_pickles_with_a_callback_that_keeps_the_log():
    model = xgb.XGBRegressor(callbacks=[KeepLog()], **FEW)
    model.fit(*regression(), eval_set=[regression(seed=1)])
    assert pickle.loads(pickle.dumps(model)).callbacks[0].log == model.evals_result()


def test_files_cross_between_the_libraries_estimators(tmp_path):
    (X, y), path = classification(3), tmp_path / "model.json"
    for saver, loader in ((xgboost, xgb), (xgb, xgboost)):
        saved = saver.XGBClassifier(early_stopping_rounds=3)
        saved.fit(X, y, eval_set=[classification(3, seed=1)]).save_model(path)
        loaded = loader.XGBClassifier()
        loaded.load_model(path)
        assert loaded.best_iteration == saved.best_iteration
        np.testing.assert_allclose(loaded.predict_proba(X), saved.predict_proba(X), atol=1e-6)
        with pytest.raises(xgb.XGBoostError, match="holds a classifier"):
            xgb.XGBRegressor().load_model(path)


def test_a_forest_is_one_round_as_accurate_as_xgboosts():
    (X, y), (X_test, y_test) = regression(1000), regression(1000, seed=1)
    ours, theirs = (lib.XGBRFRegressor(n_estimators=60).fit(X, y) for lib in (xgb, xgboost))
    assert (ours.get_booster().num_boosted_rounds(), ours.apply(X).shape[1]) == (1, 60)
    assert rmse(y_test, ours.predict(X_test)) < 1.03 * rmse(y_test, theirs.predict(X_test))
    with pytest.raises(xgb.XGBoostError, match="one round"):
        ours.fit(X, y, early_stopping_rounds=3)


def test_aliases_and_generators_reach_the_booster():
    model = xgb.XGBRegressor(eta=0.1, num_round=2, random_state=np.random.default_rng(0))
    booster = model.fit(*regression()).get_booster()
    assert (booster.params.eta, booster.num_boosted_rounds()) == (0.1, 2)
    assert booster.params.seed != model.fit(*regression()).get_booster().params.seed
    assert model.set_params(device="reference").get_booster().params.device == "reference"
    with pytest.raises(xgb.XGBoostError, match=r"learning_rate=0\.5 and eta=0\.1"):
        model.set_params(learning_rate=0.5).fit(*regression())


def test_fit_and_predict_do_not_copy_the_table():
    X = np.random.default_rng(0).normal(size=(200_000, 40))
    model = xgb.XGBRegressor(n_estimators=1, max_depth=1, device="cpu", n_jobs=1)
    model.fit(X[:100], X[:100, 0]).predict(X[:100])
    tracemalloc.start()
    try:
        model.fit(X, X[:, 0]).predict(X)
        assert tracemalloc.get_traced_memory()[1] < X.nbytes
    finally:
        tracemalloc.stop()


def test_balanced_weights_do_not_depend_on_the_order_of_rows():
    rng = np.random.default_rng(0)
    codes, weights, order = rng.integers(3, size=999), rng.lognormal(size=999), rng.permutation(999)
    found = row_weights("balanced", np.arange(3), codes, weights)
    shuffled = row_weights("balanced", np.arange(3), codes[order], weights[order])
    np.testing.assert_array_equal(shuffled, found[order])
    np.testing.assert_allclose(np.bincount(codes, found), weights.sum() / 3, rtol=1e-6)
