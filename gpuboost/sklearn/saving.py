"""An estimator's arguments, to and from the JSON that its model file keeps."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpuboost.config import config_context
from gpuboost.errors import XGBoostError
from gpuboost.params import Params, canonical_values
from gpuboost.params.table import CANONICAL, SPECS
from gpuboost.sklearn.arguments import ESTIMATOR_ARGUMENTS, Arguments, argument_defaults

# The model holds `missing` itself, and callbacks are code.
_OWN = (
    *(name for name in ESTIMATOR_ARGUMENTS if name not in ("missing", "callbacks")),
    "class_weight",
)
_ARGUMENT_OF = {CANONICAL[name]: name for name in argument_defaults(Arguments) if name in CANONICAL}


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return np.asarray(value).tolist()


def arguments_to_json(estimator: Arguments, trained_with: Params) -> dict[str, Any]:
    """The arguments that are set, in one spelling, without functions, device or thread count."""
    given = estimator._booster_arguments()
    metrics = given.pop("eval_metric")
    if callable(given["objective"]):
        del given["objective"]
    if given["random_state"] is not None:
        given["random_state"] = trained_with.seed  # what a generator drew
    with config_context(verbosity=0):  # fit has warned already
        values = canonical_values({**given, "verbosity": None})
    saved = {name: value for name, value in values.items() if SPECS[name].shapes_model}
    saved.update({name: getattr(estimator, name, None) for name in _OWN})
    if isinstance(metrics, list | tuple):
        saved["eval_metric"] = [metric for metric in metrics if not callable(metric)] or None
    elif not callable(metrics):
        saved["eval_metric"] = metrics
    if isinstance(saved["class_weight"], Mapping):
        saved["class_weight"] = list(saved["class_weight"].items())  # JSON keys are only text
    return {name: _plain(saved[name]) for name in sorted(saved) if saved[name] is not None}


def restore_arguments(estimator: Arguments, saved: Any) -> None:
    """Set what `arguments_to_json` gave, or what `Params.shaping` did."""
    try:
        arguments = {name: saved[name] for name in (*_OWN, "eval_metric") if name in saved}
        if isinstance(arguments.get("class_weight"), list):
            arguments["class_weight"] = dict(arguments["class_weight"])
        shaping = {n: saved[n] for n, spec in SPECS.items() if spec.shapes_model and n in saved}
    except (TypeError, ValueError):
        raise XGBoostError("The model file's record of its estimator is broken.") from None
    for name, value in canonical_values(shaping).items():
        single = name == "base_score" and len(value) == 1
        arguments[_ARGUMENT_OF.get(name, name)] = value[0] if single else value
    if not hasattr(estimator, "class_weight"):
        arguments.pop("class_weight", None)
    # An alias left among the extra arguments would disagree with what is restored.
    for alias in [name for name in estimator._extra_arguments() if CANONICAL.get(name) in shaping]:
        del estimator.kwargs[alias]
    estimator.set_params(**arguments)
