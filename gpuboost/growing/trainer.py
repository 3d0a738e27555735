"""Rounds of boosting on one back end, with the state that they carry from one to the next."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

import numpy as np

from gpuboost.backends import arrays, choose_backend
from gpuboost.backends.interface import Backend, Rows
from gpuboost.backends.records import CLOCK
from gpuboost.backends.sampling import Sample
from gpuboost.backends.workspace import MOST_ROUNDS_AT_ONCE
from gpuboost.data.dataset import Dataset
from gpuboost.errors import XGBoostError
from gpuboost.formulas.fixed_point import HESSIAN, LARGEST, N_STATISTICS, NOT_FINITE
from gpuboost.growing.dart import Dropout, drops_trees
from gpuboost.growing.grower import collect_trees, grow_round
from gpuboost.growing.methods import METHODS, Setting
from gpuboost.growing.planning import make_plan
from gpuboost.growing.rescoring import Remembered, Rescored
from gpuboost.growing.sharing import SharedScorer, share_statistics
from gpuboost.growing.start import start
from gpuboost.growing.updaters import Reviser, with_updater_settled
from gpuboost.metrics import metric_names
from gpuboost.metrics.scorer import Scorer
from gpuboost.model.forest import Forest
from gpuboost.model.model import Model
from gpuboost.objectives import objective_for
from gpuboost.params import Params
from gpuboost.prediction import beside, n_classes_of, transformed

_BATCH_SECONDS = 0.1  # how long progress reports and Ctrl-C may wait


@dataclass(frozen=True)
class Rounds:
    forest: Forest  # the new trees only
    scores: np.ndarray  # (rounds, evaluation sets, metrics)
    earlier: Forest | None = None  # all the trees before these, if the rounds rescaled them


class Trainer:
    """Adds rounds to `model`.

    With process_type="update" they are the rounds of `revising`, revised. Unless that is given,
    it is the model's own forest, and the model starts again with none.
    """

    def __init__(
        self,
        params: Params,
        train: Dataset,
        evals: Sequence[Dataset] = (),
        model: Model | None = None,
        *,
        custom_objective: bool = False,
        planned_rounds: int = 100,
        revising: Forest | None = None,
        backend: Backend | None = None,
    ) -> None:
        params = with_updater_settled(params)
        self.revising = revising if params.process_type == "update" else None
        if params.process_type == "update" and revising is None:
            if model is None:
                raise XGBoostError(
                    "process_type='update' needs a model to revise: pass xgb_model=."
                )
            self.revising, model = model.forest, replace(model, forest=Forest())
        self.params, self._train, self._evals = params, train, evals
        features = train.features
        work = features.n_rows * features.schema.n_features * max(params.num_class, 1)
        device = METHODS[params.tree_method].device(params)
        self.backend = backend or choose_backend(
            device, params.nthread, work=work * planned_rounds, data=features.held
        )
        self._objective = None if custom_objective else objective_for(params)
        self.metric_names = metric_names(params)
        self._replay: Callable[[int], None] | None = None
        self._batch_size = 1
        with self.backend.active():
            self._prepare(model)

    def _prepare(self, model: Model | None) -> None:
        backend, params, train = self.backend, self.params, self._train
        predictor, self._rows = start(backend, params, train, self._objective, model)
        self.model = model = predictor.model
        self._round = model.forest.n_rounds
        self._plan = make_plan(params, train, model.n_outputs)

        followers = [data for data in dict.fromkeys(self._evals) if data is not train]
        self._follower_rows = [predictor.rows(backend, data) for data in followers]
        rows_of = dict(zip([train, *followers], [self._rows, *self._follower_rows], strict=True))
        scorer = Scorer if train.peers.is_alone else SharedScorer
        kind = params, n_classes_of(model)
        self._scorers = [
            scorer(backend, self.metric_names, data, rows_of[data], *kind) for data in self._evals
        ]

        # A round's record: the gradients' statistics, then each scorer's totals.
        sizes = [model.n_outputs * N_STATISTICS, *(scorer.size for scorer in self._scorers)]
        ends = np.cumsum(sizes).tolist()
        self._parts = [slice(end - size, end) for size, end in zip(sizes, ends, strict=True)]
        self._record = backend.zeros(ends[-1], np.int64)
        self._statistics = self._record[self._parts[0]]
        self._log = backend.zeros((MOST_ROUNDS_AT_ONCE, ends[-1]), np.int64)
        self._gradients = backend.empty((model.n_outputs, 2, train.features.n_rows), np.float32)
        self._clock = backend.zeros(1, CLOCK)
        self._etas = backend.zeros(MOST_ROUNDS_AT_ONCE, np.float64)
        self._derivatives = self._objective and self._objective.bind(
            backend, params, train, self._rows, self._clock
        )
        self._prepare_trees(followers, rows_of)

    def _prepare_trees(self, followers: list[Dataset], rows_of: dict[Dataset, Rows]) -> None:
        backend, params, train, plan = self.backend, self.params, self._train, self._plan
        self._reviser, self._dropout, self._sample = None, None, None
        if self.revising is not None:
            for data in rows_of:
                data.features.check_can_follow(self.revising)
            revised = [Rescored(backend, *pair) for pair in rows_of.items()]
            self._reviser = Reviser(backend, params, plan, self.revising, revised)
            return
        if drops_trees(params):
            nodes = 2 * plan.most_leaves - 1
            rescored = {data: Remembered(backend, data, rows_of[data], nodes) for data in rows_of}
            evaluated = [rescored[data] for data in dict.fromkeys(self._evals)]
            n_new = plan["n_parallel"] * (1 if plan["is_vector"] else plan["n_outputs"])
            self._dropout = Dropout(params, self.model.forest, n_new, rescored[train], evaluated)
        if plan["is_presampled"]:
            self._sample = Sample(backend, plan, self._clock, params.subsample)
        setting = Setting(
            backend, self._plan, params.max_bin, train, followers, self._clock, self._etas
        )
        self._method = METHODS[params.tree_method](setting)

    def run(self, n_rounds: int, eta: Sequence[float] | None = None) -> Rounds:
        """Run from 1 to `n_rounds` rounds: as many as take about a tenth of a second."""
        backend, can_replay = self.backend, self._can_replay()
        if can_replay and not any(scorer.is_eager for scorer in self._scorers):
            n_rounds = min(n_rounds, self._batch_size, self._method.builder.capacity)
        else:
            n_rounds = 1
        with backend.active():
            self._begin([self.params.eta] * n_rounds if eta is None else eta[:n_rounds])
            if can_replay and self._replay is None:
                self._replay = backend.capture(self._enqueue_round)
            began = perf_counter()
            if self._replay:
                self._replay(n_rounds)
            else:
                self._enqueue_round()
            rounds = self._collect(n_rounds)
        self._batch_size = max(1, int(n_rounds * _BATCH_SECONDS / (perf_counter() - began)))
        return rounds

    def _can_replay(self) -> bool:
        if self._reviser or self._dropout or not self._derivatives or self._derivatives.is_eager:
            return False
        return self._method.can_be_captured and self._method.builder.n_steps is not None

    def boost(self, grad: Any, hess: Any, eta: float | None = None) -> Rounds:
        """Run one round on the caller's gradients."""
        backend = self.backend
        with backend.active():
            self._begin([self.params.eta if eta is None else eta])
            for plane, given in enumerate((grad, hess)):
                if not (arrays.is_device_array(given) and arrays.is_device_array(self._gradients)):
                    given = backend.upload(arrays.to_host(given))
                columns = arrays.adopt(given) if arrays.is_device_array(given) else given
                columns = columns.reshape(columns.shape[0], -1).T
                with np.errstate(over="ignore"):
                    normal = backend.xp.where(abs(columns) < 2.0**-126, 0, columns)
                    self._gradients[:, plane] = normal.astype(np.float32)
            backend.describe(self._gradients, self._statistics)
            self._enqueue_trees()
            return self._collect(1)

    def predictions(self, index: int | None, output_margin: bool) -> Any:
        """The current predictions for an evaluation set, or for the training data."""
        data = self._train if index is None else self._evals[index]
        rows = self._rows if index is None else self._scorers[index].rows
        with self.backend.active():
            if self._dropout and rows is self._rows:
                self._dropout.restore()
            out = transformed(self.backend, self.model, rows, output_margin)
            return beside(data.features, self.backend, out)

    def training_margins(self) -> Any:
        """The margins that the next round's gradients are taken at: without its dropped trees."""
        with self.backend.active():
            if self._dropout:
                self._dropout.leave_out()
            out = transformed(self.backend, self.model, self._rows, True)
            return beside(self._train.features, self.backend, out)

    def _begin(self, etas: Sequence[float]) -> None:
        self.backend.write(self._clock, np.array([(self._round, 0)], CLOCK))
        self._eta = etas[0]
        weight = self._dropout.weights(self._eta)[1] if self._dropout else 1
        per_tree = np.array(etas, np.float64) / self.params.num_parallel_tree * weight
        self.backend.write(self._etas[: len(etas)], per_tree)

    def _enqueue_round(self) -> None:
        assert self._derivatives, "a custom objective's rounds go through boost()"
        if self._dropout:
            self._dropout.leave_out()
        self._derivatives.enqueue(self._gradients, self._statistics)
        self._enqueue_trees()

    def _gradients_for(self, parallel: int) -> tuple[Any, Any]:
        sample = self._sample
        if sample is None:
            return self._gradients, self._statistics
        self.backend.draw_sample(sample, self._gradients, parallel)
        self.backend.describe(sample.gradients, sample.statistics)
        share_statistics(self._train.peers, self.backend, sample.statistics)
        return sample.gradients, sample.statistics

    def _grow(self) -> None:
        method = self._method
        method.adapt(self._gradients)
        scores = [rows.scores for rows in self._follower_rows]
        followers = list(zip(method.tables, scores, strict=True))
        grow_round(method.builder, self._plan, self._gradients_for, self._rows.scores, followers)

    def _enqueue_trees(self) -> None:
        share_statistics(self._train.peers, self.backend, self._statistics)
        if self._dropout:
            self._dropout.rescale(self._eta)
        if self._reviser:
            self._reviser.revise(self._round, self._eta, self._gradients, self._statistics)
        else:
            self._grow()
        for scorer, part in zip(self._scorers, self._parts[1:], strict=True):
            scorer.enqueue(self._record[part])
        self.backend.end_round(self._clock, self._record, self._log)

    def _collect(self, n_rounds: int) -> Rounds:
        log = self.backend.download(self._log[:n_rounds])
        broken = (log[:, self._parts[0]][:, LARGEST::HESSIAN] == NOT_FINITE).any(axis=1)
        if broken.any():
            raise self._not_finite(self._round + int(broken.argmax()))
        self._round += n_rounds
        scores = np.empty((n_rounds, len(self._scorers), len(self.metric_names)))
        for place, (scorer, part) in enumerate(zip(self._scorers, self._parts[1:], strict=True)):
            scores[:, place] = scorer.read(log[:, part])
        if self._reviser:
            return Rounds(self._reviser.revised, scores)
        forest, earlier = collect_trees(self._method.builder, self._plan, n_rounds), None
        if self._dropout:
            earlier, forest = self._dropout.keep(forest, self._eta)
        return Rounds(forest, scores, earlier)

    def _not_finite(self, round_number: int) -> XGBoostError:
        rows = np.flatnonzero(~np.isfinite(self.backend.download(self._gradients)).all(axis=(0, 1)))
        where = f" at row {self._train.peers.numbers(rows)[0]}" if len(rows) else ""
        return XGBoostError(
            f"In round {round_number} a gradient or hessian{where} is NaN, infinite or beyond "
            "float32. Check the objective, the scale of the labels and weights, and eta."
        )
