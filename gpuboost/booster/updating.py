"""The Booster's methods that add rounds and evaluate them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

from gpuboost.booster.predicting import Predicting
from gpuboost.booster.session import (
    Metric,
    Objective,
    Session,
    aligned,
    custom_scores,
    require_base_margin,
    require_dmatrix,
)
from gpuboost.booster.snapshot import Snapshot
from gpuboost.booster.state import without_early_stopping, without_estimator
from gpuboost.config import effective_verbosity
from gpuboost.data.dmatrix import DMatrix
from gpuboost.errors import XGBoostError, releasing_memory
from gpuboost.growing.trainer import Rounds
from gpuboost.prediction import evaluate

Evals = Sequence[tuple[DMatrix, str]]

_ROUNDS_OF_A_HAND_WRITTEN_LOOP = 100  # a guess, used only by device="auto"


def named_evals(evals: Evals | None) -> dict[str, DMatrix]:
    named = {}
    for entry in evals or ():
        if not isinstance(entry, tuple | list) or len(entry) != 2 or not isinstance(entry[1], str):
            raise XGBoostError("evals is a list of (DMatrix, name) pairs.")
        data, name = entry
        if name in named:
            raise XGBoostError(f"Two evaluation sets are named {name!r}.")
        named[name] = require_dmatrix(data, f"The evaluation set {name!r}")
    return named


class Updating(Predicting):
    def open_session(
        self,
        dtrain: DMatrix,
        evals: Sequence[DMatrix],
        custom_objective: bool,
        planned_rounds: int = _ROUNDS_OF_A_HAND_WRITTEN_LOOP,
    ) -> Session:
        """The session for this data: the last one, unless the data or parameters have changed."""
        params = self._run_params()
        if self._session and self._session.serves(params, [dtrain, *evals], custom_objective):
            return self._session
        self._session = None  # frees its memory before the next one takes any
        session = Session(
            params,
            require_dmatrix(dtrain, "dtrain"),
            evals,
            self._snapshot.model if self._snapshot else None,
            custom_objective=custom_objective,
            planned_rounds=planned_rounds,
            revising=self._revising,
        )
        if effective_verbosity(params.verbosity) >= 2:
            print(f"Training on {session.trainer.backend.name}.")
        attributes = without_early_stopping(self.attributes())
        self._snapshot = Snapshot.of(
            without_estimator(replace(session.start, attributes=attributes))
        )
        self._session, self._revising = session, session.trainer.revising
        return session

    def advance(self, session: Session, etas: Sequence[float], obj: Objective | None) -> Rounds:
        """Add at least one round, and at most one for each learning rate."""
        if obj is not None:
            return self._boost(session, *session.derivatives(obj), etas[0])
        # Should a round be interrupted, the Trainer may be ahead of the model: it is not kept.
        self._session = None
        return self._append(session, session.run(etas))

    def _boost(self, session: Session, grad: Any, hess: Any, eta: float) -> Rounds:
        self._session = None
        return self._append(session, session.boost(grad, hess, eta))

    def _append(self, session: Session, rounds: Rounds) -> Rounds:
        self._snapshot = self._trained().with_rounds(rounds.forest, rounds.earlier)
        self._session = session
        return rounds

    def _cached_session(self, dtrain: DMatrix, custom_objective: bool) -> Session:
        labelled = [data for data in self._cache if data.dataset().label is not None]
        return self.open_session(dtrain, labelled, custom_objective)

    @releasing_memory()
    def update(self, dtrain: DMatrix, iteration: int = 0, fobj: Objective | None = None) -> None:
        """Add one round. Rounds are numbered by the model, whatever `iteration` says."""
        self.advance(self._cached_session(dtrain, fobj is not None), [self._params.eta], fobj)

    @releasing_memory()
    def boost(
        self,
        dtrain: DMatrix,
        iteration: Any = 0,
        grad: Any = None,
        hess: Any = None,
        *,
        fobj: Objective | None = None,
    ) -> None:
        """Add one round from the given derivatives. Also takes ``boost(dtrain, grad, hess)``."""
        if hess is None and grad is not None and hasattr(iteration, "__len__"):
            grad, hess = iteration, grad
        if fobj is not None and grad is None and hess is None:
            self.update(dtrain, fobj=fobj)
        elif fobj is None and grad is not None and hess is not None:
            self._boost(self._cached_session(dtrain, True), grad, hess, self._params.eta)
        else:
            raise XGBoostError("boost takes either grad and hess, or fobj.")

    def reset(self) -> Self:
        """Free the data that training holds on to."""
        self._session, self._revising, self._cache = None, None, ()
        return self

    def eval(self, data: DMatrix, name: str = "eval", iteration: int = 0) -> str:
        return self.eval_set([(data, name)], iteration)

    @releasing_memory()
    def eval_set(
        self,
        evals: Evals,
        iteration: int = 0,
        feval: Metric | None = None,
        output_margin: bool = True,
    ) -> str:
        """One line of the log, such as ``[0]<tab>eval-rmse:0.69``."""
        line = [f"[{iteration}]"]
        for name, data in named_evals(evals).items():
            scores = self._builtin_scores(data)
            if feval is not None:
                predictions = self.predict(data, output_margin=output_margin)
                scores.update(custom_scores(feval, predictions, data))
            line += [f"{name}-{metric}:{score!r}" for metric, score in scores.items()]
        return "\t".join(line)

    def _builtin_scores(self, data: DMatrix) -> dict[str, float]:
        snapshot, session, params = self._trained(), self._session, self._run_params()
        dataset = aligned(data, snapshot.base)
        if session and session.latest_scores is not None and session.params == params:
            position = session.position(dataset)
            if position:
                scores = session.latest_scores[position - 1].tolist()
                return dict(zip(session.trainer.metric_names, scores, strict=True))
        require_base_margin(snapshot.base, dataset.base_margin, "the evaluation set")
        found = evaluate(snapshot.model, replace(params, device=self._device()), dataset)
        return {metric: float(score) for metric, score in found.items()}
