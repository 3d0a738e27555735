"""The jobs that time other objectives, a loss written in Python, and sparse input.

Each makes its labels from a regression table's, and reports a loss that suits its objective.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks import jobs
from benchmarks.jobs import Job
from benchmarks.libraries import BINS, Library
from benchmarks.losses import held_out_loss
from benchmarks.tables import Split

Fields = dict[str, np.ndarray]

_LEVELS = np.array([0.1, 0.5, 0.9])
_QUERY_SIZE = 100
_LONGEST_TIME = 2.0  # later times are censored
_COLUMNS_PER_ENTRY = 1_000


def _training(
    fields_of: Callable[[np.ndarray], Fields],
    loss: Callable[[np.ndarray, np.ndarray], float],
    /,
    **extra: Any,
) -> Callable[[Library, Split], Job]:
    """`loss` takes the table's own labels, and margins."""

    def job(library: Library, data: Split) -> Job:
        module, case, fields = library.module, library.case, fields_of(data.y)

        def run(rounds: int = case.rounds) -> Any:
            matrix = module.QuantileDMatrix(data.x, max_bin=BINS, nthread=case.threads, **fields)
            return module.train(library.params() | extra, matrix, rounds)

        def test_loss(model: Any) -> float:
            margins = model.inplace_predict(data.x_test, predict_type="margin")
            return float(loss(data.y_test, margins))

        return Job(warm_up=lambda: run(1), run=run, loss=test_loss)

    return job


def _plain(y: np.ndarray) -> Fields:
    return {"label": y}


def _pinball(y: np.ndarray, margins: np.ndarray) -> float:
    excess = y[:, None] - margins
    return np.maximum(_LEVELS * excess, (_LEVELS - 1) * excess).mean()


def _amounts(y: np.ndarray) -> Fields:
    return {"label": np.floor(np.exp(y / 2))}


def _tweedie_deviance(y: np.ndarray, margins: np.ndarray) -> float:
    """At the default power, 1.5."""
    root = np.exp(margins / 2)
    return np.mean(4 * (np.sqrt(_amounts(y)["label"]) - root) ** 2 / root)


def _queries(y: np.ndarray) -> Fields:
    return {"label": np.digitize(y, [0, 0.7, 1.4, 2.1]), "qid": np.arange(len(y)) // _QUERY_SIZE}


def _signed_times(y: np.ndarray) -> Fields:
    time = np.exp(-y)
    return {"label": np.where(time < _LONGEST_TIME, time, -_LONGEST_TIME)}


def _bounds(y: np.ndarray) -> Fields:
    time = np.exp(y)
    return {
        "label_lower_bound": np.minimum(time, _LONGEST_TIME),
        "label_upper_bound": np.where(time < _LONGEST_TIME, time, np.inf),
    }


def _discordance(y: np.ndarray, margins: np.ndarray) -> float:
    """About the share of pairs of rows that are put in the wrong order."""
    from scipy.stats import kendalltau

    return (1 - kendalltau(y, margins).statistic) / 2


def one_line_loss(library: Library, data: Split) -> Job:
    """Logistic loss as a line of NumPy, beside the peer's built-in one."""
    if library.module_name != "gpuboost":
        return jobs.fit(library, data)
    logistic = library.module.loss(lambda y, margin: np.logaddexp(0, margin) - y * margin)

    def log_loss(y: np.ndarray, margins: np.ndarray) -> float:
        return held_out_loss(y, 1 / (1 + np.exp(-margins)), 2)

    return _training(_plain, log_loss, loss=logistic)(library, data)


def _spread_out(x: np.ndarray) -> Any:
    """Each cell becomes an entry in one of many columns; as with words, a few are common."""
    from scipy.sparse import csr_matrix
    from scipy.special import ndtr

    n_rows, width = x.shape
    columns = (_COLUMNS_PER_ENTRY ** ndtr(x)).astype(np.int32) - 1
    columns += np.arange(width, dtype=np.int32) * _COLUMNS_PER_ENTRY
    parts = np.exp(x).ravel(), columns.ravel(), np.arange(n_rows + 1) * width
    return csr_matrix(parts, (n_rows, width * _COLUMNS_PER_ENTRY))


def sparse(library: Library, data: Split) -> Job:
    spread = replace(data, x=_spread_out(data.x), x_test=_spread_out(data.x_test))
    return jobs.fit(library, spread)


JOBS = {
    "quantile": _training(_plain, _pinball, objective="reg:quantileerror", quantile_alpha=_LEVELS),
    "tweedie": _training(_amounts, _tweedie_deviance, objective="reg:tweedie"),
    "ranking": _training(_queries, _discordance, objective="rank:ndcg"),
    "cox": _training(_signed_times, _discordance, objective="survival:cox"),
    "aft": _training(_bounds, _discordance, objective="survival:aft"),
    "loss": one_line_loss,
    "sparse": sparse,
}
