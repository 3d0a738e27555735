"""How each library is called: the same depth, bins, rounds, rate, penalty and threads for all."""

import json
from abc import ABC, abstractmethod
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from typing import Any, ClassVar

import numpy as np

from benchmarks.cases import OBJECTIVE_JOBS, TREE_JOBS, Case
from benchmarks.tables import Split

BINS = 255  # the most that every library takes
LEARNING_RATE = 0.1
L2 = 1.0
MIN_HESSIAN = 1.0
FOLDS = 5


def by_task(case: Case, regression: Any, binary: Any, multiclass: Any) -> Any:
    return {0: regression, 2: binary}.get(case.table.classes, multiclass)


class Library(ABC):
    """`fit` includes binning. Predictions are values, P(class 1), or a column per class."""

    module_name: str
    devices: tuple[str, ...] = ("cpu",)
    jobs: tuple[str, ...] = ("fit", "frame", "predict", "row", "start")
    tree_methods: tuple[str, ...] = ("hist",)
    objectives: ClassVar[dict[str, str] | None] = None  # its own names for XGBoost's
    grows_leafwise = samples = True

    def __init__(self, case: Case) -> None:
        self.case = case

    @classmethod
    def installed(cls) -> bool:
        return find_spec(cls.module_name) is not None

    @classmethod
    def runs(cls, case: Case) -> bool:
        return (
            case.device in cls.devices
            and case.job in cls.jobs
            and case.tree_method in cls.tree_methods
            and (cls.objectives is None or case.objective in ("", *cls.objectives))
            and (cls.grows_leafwise or not case.leaves)
            and (cls.samples or case.share == 1)
        )

    @cached_property
    def module(self) -> Any:
        return import_module(self.module_name)

    def objective(self, regression: str, binary: str, multiclass: str) -> str:
        chosen = self.case.objective
        own_name = (self.objectives or {}).get(chosen, chosen)
        return own_name or by_task(self.case, regression, binary, multiclass)

    @abstractmethod
    def fit(self, x: Any, y: np.ndarray) -> Any: ...

    def predict(self, model: Any, x: Any) -> Any:
        return model.predict_proba(x) if self.case.table.classes else model.predict(x)

    def fit_estimator(self, frame: Any, y: np.ndarray) -> Any:
        """A fitted scikit-learn classifier."""
        return self.fit(frame, y)


_SHARED_WITH_XGBOOST = (
    *Library.jobs,
    *("polars", "sparse", "watched", "cv", "shap", "interactions", "save", "load", "command"),
    "paged",
    *OBJECTIVE_JOBS,
    *TREE_JOBS,
)


class Gpuboost(Library):
    module_name = "gpuboost"
    devices = ("cpu", "cuda")
    jobs = (*_SHARED_WITH_XGBOOST, "alone")
    tree_methods = ("hist", "approx", "exact")

    def params(self) -> dict[str, Any]:
        case = self.case
        return {
            "objective": self.objective("reg:squarederror", "binary:logistic", "multi:softprob"),
            **by_task(case, {}, {}, {"num_class": case.table.classes}),
            "tree_method": case.tree_method,
            "device": case.device,
            "max_depth": case.depth,
            **({} if case.tree_method == "exact" else {"max_bin": BINS}),
            "learning_rate": LEARNING_RATE,
            "reg_lambda": L2,
            "min_child_weight": MIN_HESSIAN,
            "n_jobs": case.threads,
            **({"grow_policy": "lossguide", "max_leaves": case.leaves} if case.leaves else {}),
            **({"subsample": case.share, "colsample_bytree": case.share} if case.share < 1 else {}),
        }

    def fit(self, x: Any, y: np.ndarray) -> Any:
        if self.case.tree_method == "hist":
            matrix = self.module.QuantileDMatrix(x, y, max_bin=BINS, nthread=self.case.threads)
        else:
            matrix = self.module.DMatrix(x, y, nthread=self.case.threads)
        return self.module.train(self.params(), matrix, self.case.rounds)

    def fit_watched(self, data: Split) -> Any:
        options = {"max_bin": BINS, "nthread": self.case.threads}
        train = self.module.QuantileDMatrix(data.x, data.y, **options)
        test = self.module.QuantileDMatrix(data.x_test, data.y_test, ref=train, **options)
        params, evals = self.params() | {"eval_metric": "auc"}, [(test, "test")]
        return self.module.train(params, train, self.case.rounds, evals=evals, verbose_eval=False)

    def predict(self, model: Any, x: Any) -> Any:
        return model.inplace_predict(x)

    def fit_estimator(self, frame: Any, y: np.ndarray) -> Any:
        return self.module.XGBClassifier(
            n_estimators=self.case.rounds, enable_categorical=True, **self.params()
        ).fit(frame, y)

    def cross_validate(self, x: np.ndarray, y: np.ndarray) -> float:
        matrix = self.module.DMatrix(x, y, nthread=self.case.threads)
        scores = self.module.cv(self.params(), matrix, self.case.rounds, nfold=FOLDS)
        return float(scores["test-logloss-mean"].iloc[-1])


class Xgboost(Gpuboost):
    module_name = "xgboost"
    jobs = _SHARED_WITH_XGBOOST

    def fit(self, x: Any, y: np.ndarray) -> Any:
        model = super().fit(x, y)
        # Without a usable GPU, XGBoost trains on the CPU and only warns.
        used = json.loads(model.save_config())["learner"]["generic_param"]["device"]
        if not used.startswith(self.case.device):
            raise RuntimeError(f"XGBoost trained on {used}, not on {self.case.device}")
        return model


class Lightgbm(Library):
    module_name = "lightgbm"
    jobs = (*Library.jobs, "sparse", "watched", "cv", "command")
    objectives: ClassVar = {"count:poisson": "poisson", "reg:absoluteerror": "l1"}

    def speed_params(self) -> dict[str, Any]:
        return {"use_quantized_grad": self.case.share == 1}  # with sampling, it fails a check

    def params(self) -> dict[str, Any]:
        case = self.case
        return {
            "objective": self.objective("regression", "binary", "multiclass"),
            "num_class": by_task(case, 1, 1, case.table.classes),
            "device_type": case.device,
            "max_depth": case.depth,
            "num_leaves": case.leaves or 2**case.depth,
            "bagging_fraction": case.share,
            "bagging_freq": int(case.share < 1),
            "feature_fraction": case.share,
            "max_bin": BINS,
            "learning_rate": LEARNING_RATE,
            "reg_lambda": L2,
            "min_child_weight": MIN_HESSIAN,
            "n_jobs": case.threads,
            "metric": "None",
            "verbose": -1,
            **self.speed_params(),
        }

    def fit(self, x: Any, y: np.ndarray) -> Any:
        data = self.module.Dataset(x, label=y, params=self.params())
        # Otherwise the model is printed to text and parsed again before it is returned.
        return self.module.train(self.params(), data, self.case.rounds, keep_training_booster=True)

    def fit_watched(self, data: Split) -> Any:
        params = self.params() | {"metric": "auc"}
        train = self.module.Dataset(data.x, label=data.y, params=params)
        test = train.create_valid(data.x_test, data.y_test)
        return self.module.train(
            params, train, self.case.rounds, valid_sets=[test], keep_training_booster=True
        )

    def predict(self, model: Any, x: Any) -> Any:
        return model.predict(x, num_threads=self.case.threads)

    def fit_estimator(self, frame: Any, y: np.ndarray) -> Any:
        model = self.module.LGBMClassifier(n_estimators=self.case.rounds, **self.params())
        return model.fit(frame, y)

    def cross_validate(self, x: np.ndarray, y: np.ndarray) -> float:
        scores = self.module.cv(
            self.params() | {"metric": "binary_logloss"},
            self.module.Dataset(x, label=y),
            self.case.rounds,
            nfold=FOLDS,
            stratified=False,
            eval_train_metric=True,
        )
        return float(scores["valid binary_logloss-mean"][-1])


class Falcata(Lightgbm):
    module_name = "falcata"
    devices = ("cuda",)
    # It predicts on a GPU only through cuML's forest inference.
    jobs = ("fit", "predict") if find_spec("nvforest") else ("fit",)

    def speed_params(self) -> dict[str, Any]:
        return {"quant_mode": "stochastic", "cuda_precision": "fp32"}


class Bonsai(Library):
    module_name = "bonsai"
    devices = ("cpu", "cuda")
    jobs = ("fit", "predict", "row", "start")
    objectives: ClassVar = {"count:poisson": "poisson", "reg:absoluteerror": "mae"}

    def params(self) -> dict[str, Any]:
        case = self.case
        grower = "leafwise" if case.leaves else "depthwise"
        sampling = {
            "dispatch.sampler_name": "bernoulli",
            "sampler.subsample": case.share,
            "tree.feature_fraction": case.share,
        }
        return {
            "dispatch.grower_name": f"cuda_{grower}" if case.device == "cuda" else grower,
            "dispatch.objective_name": self.objective("mse", "logloss", "softmax"),
            **by_task(case, {}, {}, {"objective.n_classes": case.table.classes}),
            "booster.n_iters": case.rounds,
            "booster.learning_rate": LEARNING_RATE,
            "tree.max_depth": case.depth,
            "tree.max_leaves": case.leaves or 2**case.depth,
            "tree.lambda_l2": L2,
            "tree.min_child_hess": MIN_HESSIAN,
            "parallel.n_threads": case.threads,
            **(sampling if case.share < 1 else {}),
        }

    def fit(self, x: Any, y: np.ndarray) -> Any:
        case = self.case
        data = self.module.Dataset(x, y, max_bin=BINS, device=case.device, n_threads=case.threads)
        return self.module.train(self.params(), data), data

    def fit_estimator(self, frame: Any, y: np.ndarray) -> Any:
        return self.module.BonsaiClassifier(max_bin=BINS, params=self.params()).fit(frame, y)

    def predict(self, model: Any, x: Any) -> Any:
        booster, data = model
        if self.case.device == "cuda":  # a plain matrix would be predicted on the CPU
            x = self.module.Dataset(x, np.zeros(len(x), np.float32), reference=data)
        return by_task(self.case, booster.predict, booster.predict, booster.predict_proba)(x)


class ScikitLearn(Library):
    """Its thread count comes from OMP_NUM_THREADS, which every worker is given."""

    module_name = "sklearn"
    jobs = (*Library.jobs, "polars")
    objectives: ClassVar = {"count:poisson": "poisson", "reg:absoluteerror": "absolute_error"}
    samples = False

    def fit(self, x: Any, y: np.ndarray) -> Any:
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        classifies = self.case.table.classes
        estimator = HistGradientBoostingClassifier if classifies else HistGradientBoostingRegressor
        return estimator(
            loss=self.objective("squared_error", "log_loss", "log_loss"),
            max_iter=self.case.rounds,
            max_depth=self.case.depth,
            max_leaf_nodes=self.case.leaves or None,
            max_bins=BINS,
            learning_rate=LEARNING_RATE,
            l2_regularization=L2,
            early_stopping=False,
            random_state=0,
        ).fit(x, y)


class Catboost(Library):
    """Its trees are symmetric, so its loss at equal depth is not comparable."""

    module_name = "catboost"
    jobs = (*Library.jobs, "watched")
    objectives: ClassVar = {"count:poisson": "Poisson", "reg:absoluteerror": "MAE"}
    grows_leafwise = samples = False

    def fit(self, x: Any, y: np.ndarray, metric: str | None = None, test: Any = None) -> Any:
        case, module = self.case, self.module
        estimator = module.CatBoostClassifier if case.table.classes else module.CatBoostRegressor
        return estimator(
            loss_function=self.objective("RMSE", "Logloss", "MultiClass"),
            eval_metric=metric,
            iterations=case.rounds,
            depth=case.depth,
            border_count=BINS - 1,
            learning_rate=LEARNING_RATE,
            l2_leaf_reg=L2,
            boosting_type="Plain",
            bootstrap_type="No",
            leaf_estimation_iterations=1,
            thread_count=case.threads,
            allow_writing_files=False,
            verbose=False,
        ).fit(x, y, cat_features=list(range(case.table.categories)), eval_set=test)

    def fit_watched(self, data: Split) -> Any:
        return self.fit(data.x, data.y, "AUC", (data.x_test, data.y_test))

    def predict(self, model: Any, x: Any) -> Any:
        method = model.predict_proba if self.case.table.classes else model.predict
        return method(x, thread_count=self.case.threads)


LIBRARIES: dict[str, type[Library]] = {
    "gpuboost": Gpuboost,
    "xgboost": Xgboost,
    "falcata": Falcata,
    "bonsai": Bonsai,
    "lightgbm": Lightgbm,
    "scikit-learn": ScikitLearn,
    "catboost": Catboost,
}
