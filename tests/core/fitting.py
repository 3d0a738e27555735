"""Training and predicting through the core alone, with none of the public interface."""

from dataclasses import dataclass, replace

import numpy as np

from gpuboost.data.dataset import Dataset, Features
from gpuboost.data.schema import Schema
from gpuboost.growing.trainer import Trainer
from gpuboost.model.forest import Forest
from gpuboost.model.model import Model
from gpuboost.params import parse_params
from gpuboost.prediction import Predictor


def make_schema(n_features, n_categories=None):
    """`n_categories` maps each categorical feature to its number of codes."""
    codes = {feature: np.arange(count) for feature, count in (n_categories or {}).items()}
    types = tuple("c" if feature in codes else "q" for feature in range(n_features))
    return Schema(n_features, types=types, codes=codes)


def make_dataset(values, label=None, *, n_categories=None, **fields):
    features = Features(values, make_schema(values.shape[1], n_categories))
    return Dataset(features, None if label is None else label.reshape(len(label), -1), **fields)


@dataclass(frozen=True)
class Fit:
    model: Model
    scores: np.ndarray  # (rounds, evaluation sets, metrics)
    trainer: Trainer


def _assemble(trainer, batches):
    forest = trainer.model.forest
    for batch in batches:
        forest = Forest.concatenate([batch.earlier or forest, batch.forest])
    scores = np.concatenate([batch.scores for batch in batches])
    return Fit(replace(trainer.model, forest=forest), scores, trainer)


def fit(params, train, rounds, evals=(), model=None):
    trainer = Trainer(parse_params({"device": "cpu", **params}), train, evals, model)
    batches = []
    while rounds:
        batches.append(trainer.run(rounds))
        rounds -= batches[-1].forest.n_rounds
    return _assemble(trainer, batches)


def fit_gradients(params, train, gradients):
    """One round for each (grad, hess) of `gradients`."""
    trainer = Trainer(parse_params({"device": "cpu", **params}), train, custom_objective=True)
    return _assemble(trainer, [trainer.boost(grad, hess) for grad, hess in gradients])


def predict(model, values, device="cpu", **options):
    return Predictor(model).predict(Features(values, model.schema), device=device, **options)


def trees_of(model):
    return np.split(model.forest.nodes, model.forest.tree_ptr[1:-1])
