"""What training checks, and the model it starts from."""

from dataclasses import replace

import numpy as np

from gpuboost.backends.interface import Backend, Rows
from gpuboost.backends.peers import Peers
from gpuboost.config import warn
from gpuboost.data.dataset import Dataset
from gpuboost.data.rows import place_rows
from gpuboost.errors import XGBoostError
from gpuboost.formulas.random import FEATURE_BITS
from gpuboost.metrics import get_metric
from gpuboost.model.forest import Forest
from gpuboost.model.model import Model
from gpuboost.objectives import Objective, get_objective
from gpuboost.objectives.intercept import float32_blurs_labels, given_intercept
from gpuboost.params import Params
from gpuboost.prediction import Predictor

MOST_ROWS = 2**31 - 1
MOST_FEATURES = 2**FEATURE_BITS
_CUSTOM_BASE_SCORE = (0.5,)


def check_data(params: Params, data: Dataset, objective: Objective | None) -> int:
    """Refuse what cannot be trained on, and count the outputs. A custom objective is None."""
    n_rows, n_features = data.all_rows, data.features.schema.n_features
    if not (0 < n_rows <= MOST_ROWS and 0 < n_features <= MOST_FEATURES):
        raise XGBoostError(
            f"The training data has {n_rows:,} rows and {n_features:,} columns. It needs 1 to "
            f"{MOST_ROWS:,} rows and 1 to {MOST_FEATURES:,} columns."
        )
    if data.weight is not None:
        _check_weights(params, data.weight, data.peers)
    get_objective(params.objective)
    for name in params.eval_metric:
        get_metric(name)
    if params.objective.startswith("multi:") and params.num_class < 2:
        raise XGBoostError(f"{params.objective} needs num_class, the number of classes: 2 or more.")
    n_targets = 1 if data.label is None else data.label.shape[1]
    if objective is None:
        return params.num_class if params.num_class > 1 else n_targets
    if params.num_class > 1 and not objective.has_classes:
        raise XGBoostError(
            f"num_class={params.num_class} needs multi:softprob or multi:softmax, "
            f"not {params.objective}."
        )
    if params.scale_pos_weight != 1 and not objective.takes_pos_weight:
        message = f"scale_pos_weight has no effect with {params.objective}. Use weights instead."
        warn(message, params.verbosity)
    return objective.check(params, data)


def _check_weights(params: Params, weight: np.ndarray, peers: Peers) -> None:
    total, n_weighted = peers.joined(np.array([[weight.sum(), np.count_nonzero(weight)]])).sum(0)
    if total == 0:
        raise XGBoostError("Every weight is zero, so there is nothing to learn from.")
    if total < 2 * params.min_child_weight <= n_weighted:
        raise XGBoostError(
            f"The weights add up to {total:.3g}, so no split can leave min_child_weight="
            f"{params.min_child_weight:g} on both sides. A weight counts as a number of rows: "
            "scale the weights to average 1, or lower min_child_weight and lambda."
        )


def start(
    backend: Backend,
    params: Params,
    data: Dataset,
    objective: Objective | None,
    model: Model | None,
) -> tuple[Predictor, Rows]:
    """The model to add trees to, and the training rows scored by it."""
    n_outputs = check_data(params, data, objective)
    if model is not None:
        if model.n_outputs != n_outputs:
            raise XGBoostError(
                f"The model has {model.n_outputs} output(s), but this training has {n_outputs}."
            )
        predictor = Predictor(replace(model, objective=params.objective))
        return predictor, predictor.rows(backend, data)

    rows, float64_output = place_rows(backend, data, np.zeros(n_outputs)), False
    if objective is not None:
        setup = objective.setup(backend, params, data, rows)
        intercept = objective.intercept(setup)
        float64_output = objective.in_label_units and float32_blurs_labels(setup)
    elif data.label is not None and data.label.shape[1] == n_outputs:
        setup = get_objective(Params.objective).setup(backend, params, data, rows)
        float64_output = params.objective == Params.objective and float32_blurs_labels(setup)
    if objective is None or params.base_score is not None:
        base_score = params.base_score or _CUSTOM_BASE_SCORE
        intercept = given_intercept(params.objective, base_score, n_outputs)
    backend.write(rows.intercept, intercept)
    schema, shaping = data.features.schema, params.shaping()
    model = Model(Forest(), schema, params.objective, intercept, shaping)
    return Predictor(replace(model, float64_output=float64_output)), rows
