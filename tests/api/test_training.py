"""train: early stopping, continuing, callbacks and users' functions."""

import pickle

import numpy as np
import pytest
import xgboost

import gpuboost as xgb
from gpuboost.callback import (
    EarlyStopping,
    EvaluationMonitor,
    LearningRateScheduler,
    TrainingCallback,
    TrainingCheckPoint,
)
from gpuboost.growing.trainer import Trainer
from tests.api.tables import (
    classification,
    coarse,
    matrices,
    regression,
    rmse,
    squared_error,
    trees,
)

SAMPLED = {"subsample": 0.7, "colsample_bynode": 0.7, "max_depth": 3, "eta": 0.2, "seed": 5}


def stop_early(params=None, **options):
    dtrain, dvalid = matrices()
    options = {"evals": [(dvalid, "valid")], "verbose_eval": False, **options}
    return xgb.train(params or {}, dtrain, 200, **options)


class OneByOne(TrainingCallback):
    def __init__(self):
        self.seen = []

    def after_iteration(self, model, epoch, evals_log):
        self.seen.append((epoch, model.num_boosted_rounds()))


@pytest.fixture
def asked(monkeypatch):
    """The number of rounds in each request to the Trainer."""
    counts, run = [], Trainer.run

    def counting(self, n_rounds, eta):
        counts.append(n_rounds)
        return run(self, n_rounds, eta)

    monkeypatch.setattr(Trainer, "run", counting)
    return counts


@pytest.mark.parametrize("verbose_eval", [True, 4])
def test_the_log_is_xgboosts(capsys, verbose_eval):
    printed, results = [], []
    for library in (xgb, xgboost):
        dtrain, dvalid = library.DMatrix(*coarse()), library.DMatrix(*coarse(seed=1))
        results.append({})
        library.train(
            {"max_depth": 2, "eval_metric": ["mae", "rmse"]},
            dtrain,
            7,
            evals=[(dtrain, "train"), (dvalid, "valid")],
            evals_result=results[-1],
            verbose_eval=verbose_eval,
        )
        lines = capsys.readouterr().out.splitlines()
        printed.append([[(len(cell), cell[:-4]) for cell in line.split("\t")] for line in lines])
    assert printed[0] == printed[1]
    for data, metrics in results[1].items():
        for metric, scores in metrics.items():
            assert results[0][data][metric] == pytest.approx(scores, rel=1e-5)


def test_early_stopping_keeps_the_best_rounds_only():
    log = {}
    booster = stop_early(early_stopping_rounds=5, evals_result=log)
    scores = log["valid"]["rmse"]
    assert booster.best_iteration == np.argmin(scores) == len(scores) - 6
    assert booster.best_score == min(scores)
    assert booster.num_boosted_rounds() == booster.best_ntree_limit == booster.best_iteration + 1
    X, y = regression(200, seed=1)
    assert rmse(y, booster.predict(xgb.DMatrix(X))) == pytest.approx(booster.best_score, rel=1e-6)


@pytest.mark.parametrize("same_object", [True, False])
def test_early_stopping_never_watches_the_training_data(same_object):
    dtrain, dvalid = matrices()
    evals = [(dvalid, "valid"), (dtrain if same_object else matrices()[0], "train")]
    booster = xgb.train({}, dtrain, 200, evals, early_stopping_rounds=5, verbose_eval=False)
    assert trees(booster) == trees(stop_early(early_stopping_rounds=5))


def test_builtin_metrics_know_their_direction():
    dtrain, dvalid = (xgb.DMatrix(*classification(seed=seed)) for seed in (0, 1))
    params = {"objective": "binary:logistic", "eval_metric": ["logloss", "auc"], "max_depth": 1}
    booster = xgb.train(params, dtrain, 99, [(dvalid, "v")], early_stopping_rounds=5)
    assert booster.best_iteration == np.argmax(booster.evals_result["v"]["auc"]) > 0


def test_a_custom_metrics_direction_is_never_guessed():
    def named(name, sign):
        return lambda found, data: (name, sign * rmse(data.get_label(), found))

    best = stop_early(early_stopping_rounds=5).best_iteration
    for options in (
        {"custom_metric": named("map_err", 1)},
        {"feval": named("rmse", -1), "maximize": True},
    ):
        assert stop_early(early_stopping_rounds=5, **options).best_iteration == best > 0
    with pytest.raises(xgb.XGBoostError, match="maximize"):
        stop_early(early_stopping_rounds=5, custom_metric=named("auc", -1))
    with pytest.warns(UserWarning, match="maximize=True"):
        stop_early(early_stopping_rounds=5, custom_metric=named("goodness", -1))


def test_min_delta_and_the_choice_of_what_to_watch():
    dtrain, dvalid = matrices()
    stopper = EarlyStopping(rounds=1, data_name="train", metric_name="mae", min_delta=0.1)
    evals = [(dtrain, "train"), (dvalid, "valid")]
    booster = xgb.train({"eval_metric": ["mae", "rmse"]}, dtrain, 50, evals, callbacks=[stopper])
    falls = -np.diff(booster.evals_result["train"]["mae"])
    assert booster.best_iteration == np.argmax(falls <= 0.1) > 0


def test_callbacks_start_afresh():
    callbacks = [EarlyStopping(rounds=5), LearningRateScheduler(lambda epoch: 0.5 * 0.9**epoch)]
    first, second = (stop_early(callbacks=callbacks) for _ in range(2))
    assert first.num_boosted_rounds() > 1
    assert first.save_raw() == second.save_raw()


def test_running_ahead_changes_nothing(asked, capsys):
    def run(*extra):
        callbacks = [LearningRateScheduler(np.linspace(0.5, 0.1, 200)), *extra]
        booster = stop_early(SAMPLED, early_stopping_rounds=7, verbose_eval=3, callbacks=callbacks)
        return booster.save_raw(), booster.evals_result, capsys.readouterr().out

    ahead = run()
    assert max(asked) == 7
    asked.clear()
    watcher = OneByOne()
    assert run(watcher) == ahead
    assert set(asked) == {1}
    assert watcher.seen == [(epoch, epoch + 1) for epoch in range(len(asked))]


def test_a_subclass_of_a_builtin_callback_sees_every_round(asked):
    class Monitor(EvaluationMonitor):
        pass

    xgb.train({}, matrices()[0], 3, callbacks=[Monitor()])
    assert asked == [1, 1, 1]


@pytest.mark.parametrize(("hook", "rounds"), [("before_iteration", 3), ("after_iteration", 4)])
@pytest.mark.parametrize("ahead", [1, 100])
def test_a_callback_stops_training(hook, rounds, ahead):
    methods = {hook: lambda _, model, epoch, log: epoch == 3, "rounds_ahead": lambda *_: ahead}
    booster = stop_early(callbacks=[type("Stop", (TrainingCallback,), methods)()])
    assert booster.num_boosted_rounds() == len(booster.evals_result["valid"]["rmse"]) == rounds


def test_a_callback_changes_parameters():
    class Shallower(TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            model.set_param({"max_depth": 1})

    booster = xgb.train({"max_depth": 2}, matrices()[0], 3, callbacks=[Shallower()])
    assert [tree.count("leaf") for tree in trees(booster)] == [4, 2, 2]


@pytest.mark.parametrize("rates", [[0.9, 0.1, 0.5, 0.2], lambda epoch: 1 / (epoch + 2)])
def test_learning_rates_follow_xgboosts_schedule(rates):
    def predictions(library):
        dtrain = library.DMatrix(*coarse())
        callbacks = [library.callback.LearningRateScheduler(rates)]
        return library.train({"max_depth": 2}, dtrain, 4, callbacks=callbacks).predict(dtrain)

    np.testing.assert_allclose(predictions(xgb), predictions(xgboost), atol=1e-5)


@pytest.mark.parametrize("as_pickle", [False, True])
def test_checkpoints_hold_the_rounds_up_to_theirs(tmp_path, as_pickle):
    saver = TrainingCheckPoint(tmp_path, interval=3, as_pickle=as_pickle)
    booster = xgb.train(SAMPLED, matrices()[0], 8, callbacks=[saver])
    paths = sorted(tmp_path.iterdir())
    assert [path.stem for path in paths] == ["model_3", "model_6"]
    for path, rounds in zip(paths, (4, 7), strict=True):
        saved = pickle.loads(path.read_bytes()) if as_pickle else xgb.Booster(model_file=path)
        assert saved.save_raw() == booster[:rounds].save_raw()


def test_resuming_equals_training_without_a_break(tmp_path):
    dtrain = matrices()[0]
    half = xgb.train(SAMPLED, dtrain, 10)
    half.save_model(tmp_path / "half.json")
    whole = xgb.train(SAMPLED, dtrain, 20).save_raw()
    for start in (half, tmp_path / "half.json", half.save_raw()):
        assert xgb.train({}, dtrain, 10, xgb_model=start).save_raw() == whole
    assert half.num_boosted_rounds() == 10
    stumps = xgb.train({"max_depth": 1}, dtrain, 1, xgb_model=half)
    assert trees(stumps)[-1].count("leaf") == 2


def test_rounds_added_after_early_stopping_count():
    first = stop_early({"eta": 0.05}, callbacks=[EarlyStopping(rounds=2, min_delta=0.2)])
    more = xgb.train({}, matrices()[0], 5, xgb_model=first)
    assert more.num_boosted_rounds() == first.num_boosted_rounds() + 5
    assert not hasattr(more, "best_iteration")
    again = stop_early(early_stopping_rounds=5, xgb_model=first)
    assert again.best_iteration + 1 == again.num_boosted_rounds() > first.num_boosted_rounds()


def test_ctrl_c_keeps_the_rounds_so_far():
    class Interrupt(TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            if epoch == 4:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        stop_early(early_stopping_rounds=50, callbacks=[Interrupt()])
    assert caught.value.booster.save_raw() == xgb.train({}, matrices()[0], 5).save_raw()
    estimator = xgb.XGBClassifier(callbacks=[Interrupt()])
    X, y = classification()
    with pytest.raises(KeyboardInterrupt):
        estimator.fit(X, y + 7)
    assert estimator.get_booster().num_boosted_rounds() == 5
    assert set(estimator.predict(X)) == {7, 8}


def test_a_custom_objective_matches_xgboosts_use_of_it():
    def logistic(margin, dtrain):
        p = 1 / (1 + np.exp(-margin))
        return p - dtrain.get_label(), p * (1 - p)

    def run(library):
        X, y = coarse()
        dtrain, log = library.DMatrix(X, y > 0), {}
        booster = library.train(
            {"max_depth": 2},
            dtrain,
            5,
            evals=[(dtrain, "train")],
            obj=logistic,
            custom_metric=lambda margin, data: ("lowest", float(margin.min())),
            evals_result=log,
        )
        return [*booster.predict(dtrain), *log["train"]["lowest"], *log["train"]["rmse"]]

    np.testing.assert_allclose(run(xgb), run(xgboost), atol=1e-5)


def test_a_custom_softmax_matches_the_builtin():
    def softmax(margin, dtrain):
        p = np.exp(margin) / np.exp(margin).sum(axis=1, keepdims=True)
        return (p - np.eye(3)[dtrain.get_label().astype(int)]).ravel(), 2 * p * (1 - p)

    X, y = coarse()
    dtrain = xgb.DMatrix(X, np.digitize(y, [-1, 1]))
    params = {"objective": "multi:softprob", "num_class": 3, "base_score": 0, "max_depth": 2}
    custom, builtin = (xgb.train(params, dtrain, 3, obj=obj) for obj in (softmax, None))
    np.testing.assert_allclose(custom.predict(dtrain), builtin.predict(dtrain), atol=1e-5)


def test_rounds_and_objective_may_be_among_the_parameters():
    dtrain = matrices()[0]
    inside = xgb.train({"n_estimators": 3, "objective": squared_error}, dtrain)
    assert inside.save_raw() == xgb.train({}, dtrain, 3, obj=squared_error).save_raw()
    assert xgb.train({}, dtrain).num_boosted_rounds() == 10


def test_verbosity_2_names_the_device(capsys):
    xgb.train({"verbosity": 2, "device": "reference"}, matrices()[0], 1)
    assert "reference" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"params": {"n_estimators": 5}}, "num_boost_round=200 and n_estimators=5"),
        ({"evals": None, "early_stopping_rounds": 3}, "needs an evaluation set"),
        ({"evals": [(np.eye(4), "valid")]}, "must be a DMatrix"),
        ({"evals": [(matrices()[1], "a")] * 2}, "Two evaluation sets"),
        ({"early_stopping_rounds": -1}, "positive integer"),
        ({"callbacks": [print]}, "TrainingCallback"),
        ({"callbacks": [LearningRateScheduler([0.1])]}, "one for each round"),
        ({"callbacks": [LearningRateScheduler(lambda epoch: -1)]}, "eta must be"),
        ({"callbacks": [EarlyStopping(rounds=1, metric_name="auc")]}, "No metric is named"),
        ({"obj": lambda margin, data: (margin[1:], margin)}, "gradient has shape"),
        ({"obj": lambda margin, data: (margin * np.nan, margin)}, "row 0"),
        ({"obj": lambda margin, data: margin}, "two arrays"),
        ({"custom_metric": lambda found, data: 1.0}, r"\(name, value\)"),
    ],
)
def test_errors_name_the_cause(options, message):
    with pytest.raises(xgb.XGBoostError, match=message):
        stop_early(**options)
