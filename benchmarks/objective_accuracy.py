"""Compare each objective's test loss with XGBoost's, at equal parameters, on real tables.

DATA_DIR is the folder that benchmarks.accuracy reads. Both libraries' margins are scored by one
function here, since their own metrics may differ by a constant.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xgboost
from scipy import sparse, stats
from scipy.special import expit
from sklearn import metrics
from sklearn.datasets import load_svmlight_files
from sklearn.model_selection import GroupShuffleSplit

import gpuboost
from benchmarks.catalog import read

Fields = dict[str, np.ndarray]
Loss = Callable[[Fields, np.ndarray], float]  # of margins

_LEVELS = np.array([0.1, 0.5, 0.9])
_TOP = 10


@dataclass(frozen=True)
class Trial:
    objective: str
    x: Any
    fields: Fields  # of the DMatrix
    loss: Loss
    params: dict[str, Any] = field(default_factory=dict)


def _scored(
    score: Callable[..., float], link: Callable[..., Any] = np.asarray, **options: Any
) -> Loss:
    return lambda fields, margins: score(fields["label"], link(margins), **options)


def _pinball(fields: Fields, margins: np.ndarray) -> float:
    excess = fields["label"][:, None] - margins
    return np.maximum(_LEVELS * excess, (_LEVELS - 1) * excess).mean()


def _pseudo_huber(y: np.ndarray, margins: np.ndarray, slope: float) -> float:
    return np.mean(np.hypot(slope, y - margins) - slope)


def _special(folder: Path, entry: dict[str, Any], role: str) -> np.ndarray:
    return read(folder, entry | {"target": entry["special"][role], "drop": []})[1]


def diamonds(folder: Path, entry: dict[str, Any]) -> Iterator[Trial]:
    x, price, _ = read(folder, entry)
    fields = {"label": price.astype(float)}
    yield Trial("reg:squarederror", x, fields, _scored(metrics.root_mean_squared_error))
    yield Trial("reg:absoluteerror", x, fields, _scored(metrics.mean_absolute_error))
    yield Trial("reg:quantileerror", x, fields, _pinball, {"quantile_alpha": _LEVELS})
    yield Trial("reg:gamma", x, fields, _scored(metrics.mean_gamma_deviance, np.exp))
    # In thousands, since XGBoost hardly learns these two from labels far from 1.
    fields = {"label": fields["label"] / 1000}
    yield Trial("reg:pseudohubererror", x, fields, _scored(_pseudo_huber, slope=1))
    log_error = _scored(metrics.root_mean_squared_log_error, lambda margins: margins.clip(0))
    yield Trial("reg:squaredlogerror", x, fields, log_error)


def bemtpl97(folder: Path, entry: dict[str, Any]) -> Iterator[Trial]:
    x, counts, _ = read(folder, entry | {"drop": [*entry["drop"], entry["special"]["exposure"]]})
    amounts, exposure = (_special(folder, entry, role) for role in ("amount", "exposure"))
    for objective, y, power in ("count:poisson", counts, 1), ("reg:tweedie", amounts, 1.5):
        margin = np.log(exposure * y.sum() / exposure.sum())
        fields = {"label": y.astype(float), "base_margin": margin}
        deviance = _scored(metrics.mean_tweedie_deviance, np.exp, power=power)
        yield Trial(objective, x, fields, deviance)


def _cox(fields: Fields, margins: np.ndarray) -> float:
    label = fields["label"]
    at_risk = np.abs(label) >= label[label > 0, None]
    return np.mean(np.log(at_risk @ np.exp(margins)) - margins[label > 0])


def _aft(fields: Fields, margins: np.ndarray) -> float:
    """Of the logarithm of the time, which makes it independent of the time's unit."""
    z = np.log(fields["label_lower_bound"]) - margins
    is_censored = np.isinf(fields["label_upper_bound"])
    return -np.where(is_censored, stats.norm.logsf(z), stats.norm.logpdf(z)).mean()


def flchain(folder: Path, entry: dict[str, Any]) -> Iterator[Trial]:
    x, days, _ = read(folder, entry | {"drop": [*entry["drop"], entry["special"]["event"]]})
    died, days = _special(folder, entry, "event") == 1, np.maximum(days, 0.5)
    yield Trial("survival:cox", x, {"label": np.where(died, days, -days)}, _cox)
    bounds = {"label_lower_bound": days, "label_upper_bound": np.where(died, days, np.inf)}
    yield Trial("survival:aft", x, bounds, _aft)


def _libsvm(paths: list[Path]) -> tuple[Any, np.ndarray]:
    parts = load_svmlight_files(paths)
    return sparse.vstack(parts[::2], "csr"), np.concatenate(parts[1::2])


def _by_query(score: Callable[[np.ndarray, np.ndarray], float]) -> Loss:
    def loss(fields: Fields, margins: np.ndarray) -> float:
        queries = (fields["qid"] == qid for qid in np.unique(fields["qid"]))
        pairs = [(fields["label"][rows], margins[rows]) for rows in queries]
        return 1 - np.mean([score(y, margin) for y, margin in pairs if np.ptp(y)])

    return loss


def rank(folder: Path, entry: dict[str, Any]) -> Iterator[Trial]:
    x, grade = _libsvm([folder / name for name in entry["files"][::2]])
    sizes = np.concatenate([np.loadtxt(folder / name, int) for name in entry["files"][1::2]])
    qid = np.repeat(np.arange(len(sizes)), sizes)
    ndcg = _by_query(lambda y, margin: metrics.ndcg_score([2**y - 1], [margin], k=_TOP))
    yield Trial("rank:ndcg", x, {"label": grade, "qid": qid}, ndcg)
    yield Trial("rank:pairwise", x, {"label": grade, "qid": qid}, ndcg)
    relevant = {"label": (grade >= 2) * 1.0, "qid": qid}
    yield Trial("rank:map", x, relevant, _by_query(metrics.average_precision_score))


def _binary(x: Any, y: np.ndarray) -> Iterator[Trial]:
    for objective in "binary:logistic", "binary:logitraw", "reg:logistic":
        yield Trial(objective, x, {"label": y}, _scored(metrics.log_loss, expit))
    yield Trial("binary:hinge", x, {"label": y}, _scored(metrics.hinge_loss))


def grants(folder: Path, entry: dict[str, Any]) -> Iterator[Trial]:
    frame, y, _ = read(folder, entry)
    x = sparse.csr_matrix(frame.select_dtypes("number").to_numpy(np.float32))
    return _binary(x, y)


def agaricus(folder: Path, entry: dict[str, Any]) -> Iterator[Trial]:
    return _binary(*_libsvm([folder / name for name in entry["files"]]))


TABLES = {table.__name__: table for table in (diamonds, bemtpl97, flchain, rank, grants, agaricus)}


def losses(trial: Trial, args: argparse.Namespace) -> np.ndarray:
    """(splits, 2): gpuboost's test loss, then XGBoost's. A query stays on one side."""
    params = {"objective": trial.objective, "eta": args.eta, "max_depth": args.depth}
    groups = trial.fields.get("qid", np.arange(trial.x.shape[0]))

    def fields(rows: np.ndarray) -> Fields:
        return {name: values[rows] for name, values in trial.fields.items()}

    def loss(library: Any, *split: np.ndarray) -> float:
        x = getattr(trial.x, "iloc", trial.x)
        train, test = (library.DMatrix(x[r], enable_categorical=True, **fields(r)) for r in split)
        model = library.train(params | trial.params, train, args.rounds)
        return trial.loss(fields(split[1]), model.predict(test, output_margin=True).astype(float))

    splits = GroupShuffleSplit(args.splits, test_size=0.25, random_state=0).split(
        groups, None, groups
    )
    return np.array([[loss(library, *s) for library in (gpuboost, xgboost)] for s in splits])


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.objective_accuracy", description=__doc__
    )
    parser.add_argument("folder", type=Path, metavar="DATA_DIR")
    parser.add_argument("--tables", nargs="+", choices=list(TABLES), default=list(TABLES))
    parser.add_argument("--objectives", nargs="+", help="default: all")
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--eta", type=float, default=0.1)
    parser.add_argument("--depth", type=int, default=4)
    args = parser.parse_args(argv)
    catalog = json.loads((args.folder / "catalog.json").read_text())

    print(f"{'table':10}{'objective':22}{'gpuboost':>12}{'xgboost':>12}{'ratio':>9}{'±':>8}")
    for name in args.tables:
        for trial in TABLES[name](args.folder, catalog[name]):
            if trial.objective in (args.objectives or [trial.objective]):
                found = losses(trial, args)
                (ours, theirs), error = found.mean(axis=0), stats.sem(found[:, 0] - found[:, 1])
                figures = f"{ours:12.5g}{theirs:12.5g}{ours / theirs:9.4f}{error / theirs:8.4f}"
                print(f"{name:10}{trial.objective:22}{figures}", flush=True)


if __name__ == "__main__":
    main()
