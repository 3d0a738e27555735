"""What gpuboost does with XGBoost's other names: old spellings, idle knobs, unbuilt features."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from gpuboost.params.kinds import FLAG, integer


@dataclass(frozen=True)
class Spelling:
    """An old way to say something. With a `value`, it applies to that value of `name` only."""

    name: str
    value: str | None
    means: str
    # Gives today's parameters. None for a spelling that is an argument, which its function reads.
    translate: Callable[[Any], Mapping[str, Any]] | None = None


def _card(gpu_id: Any) -> dict[str, Any]:
    index = integer(-1).convert(gpu_id)
    return {"device": f"cuda:{index}"} if index >= 0 else {}


def _always(**params: Any) -> Callable[[Any], Mapping[str, Any]]:
    return lambda _: params


TUTORIAL_SPELLINGS = (
    Spelling(
        "tree_method",
        "gpu_hist",
        '`tree_method="hist", device="cuda"`',
        _always(tree_method="hist", device="cuda"),
    ),
    Spelling("tree_method", "auto", '`tree_method="hist"`', _always(tree_method="hist")),
    Spelling(
        "objective",
        "reg:linear",
        '`objective="reg:squarederror"`',
        _always(objective="reg:squarederror"),
    ),
    Spelling("gpu_id", None, '`device="cuda:N"`; -1 leaves `device` alone', _card),
    Spelling(
        "silent",
        None,
        "`verbosity=0` when true",
        lambda silent: {"verbosity": 0} if FLAG.convert(silent) else {},
    ),
    Spelling("predictor", None, "Nothing: `device` decides", _always()),
    Spelling("use_label_encoder", None, "Nothing: any labels work", _always()),
    Spelling("train({'n_estimators': n})", None, "`num_boost_round=n`"),
    Spelling("train(feval=f)", None, "`custom_metric=f`"),
    Spelling("predict(ntree_limit=n)", None, "`iteration_range=(0, n // num_parallel_tree)`"),
    Spelling("best_ntree_limit", None, "`(best_iteration + 1) * num_parallel_tree`"),
    Spelling(
        "fit(early_stopping_rounds=, eval_metric=, callbacks=)",
        None,
        "The constructor's arguments, for that fit only",
    ),
    Spelling("feature_types=['categorical', 'numerical']", None, "`['c', 'q']`"),
    Spelling("plot_tree(num_trees=n)", None, "`tree_idx=n`"),
)


def _each(reason: str, *names: str) -> dict[str, str]:
    return dict.fromkeys(names, reason)


# Real XGBoost names that change nothing here, with the reason. They warn.
NO_MEANING = {
    **_each("parameters are always checked", "validate_parameters"),
    **_each(
        "sums are exact and training is always reproducible",
        "single_precision_histogram",
        "deterministic_histogram",
        "seed_per_iteration",
    ),
    **_each("max_bin sets the number of cuts", "sketch_eps", "sketch_ratio"),
    **_each("device chooses one GPU", "n_gpus", "fail_on_invalid_gpu_id"),
    **_each(
        "it tunes XGBoost's own internals",
        "max_cached_hist_node",
        "sparse_threshold",
        "opt_dense_col",
        "extmem_single_page",
        "debug_synchronize",
        "use_rmm",
        "use_cuda_async_pool",
        "num_pbuffer",
    ),
    **_each("it is read from the data", "num_feature", "num_target"),
    **_each("the intercept is fitted unless base_score is given", "boost_from_average"),
    **_each("it belongs to the linear booster", "feature_selector", "top_k", "lambda_bias"),
    **_each(
        "it is an argument of DMatrix and of the estimators",
        "missing",
        "enable_categorical",
        "feature_types",
        "feature_weights",
    ),
    **_each("it is an argument of the estimators", "importance_type"),
    **_each(
        "it is an argument of train, cv or fit",
        "early_stopping_rounds",
        "callbacks",
        "verbose",
        "verbose_eval",
        "maximize",
    ),
}

# Name -> (its feature, XGBoost's default). Any other value is an error.
NOT_BUILT: dict[str, tuple[str, Any]] = {
    "default_direction": ("a fixed direction for missing values", "learn"),
}
