"""What a worker does: the ordinary training, on its own rows, as the client asks for rounds."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np
from distributed import get_worker, secede

from gpuboost.backends import WORK_WORTH_A_GPU, choose_backend, cuda_status
from gpuboost.backends.arrays import is_device_array, to_host
from gpuboost.booster import Booster
from gpuboost.booster.session import Metric, custom_scores
from gpuboost.config import config_context
from gpuboost.dask.parts import Part, Piece
from gpuboost.dask.peers import Cluster, TablePeers
from gpuboost.dask.post import Interrupted, Post
from gpuboost.data.categories import Categories
from gpuboost.data.dmatrix import DMatrix
from gpuboost.data.iterator import DataIter
from gpuboost.data.quantile_dmatrix import QuantileDMatrix
from gpuboost.errors import XGBoostError
from gpuboost.growing.dart import drops_trees
from gpuboost.growing.sharing import Gathered
from gpuboost.model.forest import Forest
from gpuboost.model.model import Model
from gpuboost.training.job import Job
from gpuboost.training.task import Scores, Task


@dataclass(frozen=True)
class Table:
    """What a worker needs to know of a DaskDMatrix, besides its parts."""

    first_rows: np.ndarray
    max_bin: int | None  # if only the bins are kept
    feature_weights: np.ndarray | None
    options: dict[str, Any]  # of DMatrix


@dataclass(frozen=True)
class Brief:
    training: str
    addresses: list[str]  # by rank
    job: Job  # without its callbacks, which run on the client
    model: Model | None
    revising: Forest | None
    tables: list[Table]  # the training data first
    evals: dict[str, int]  # places in `tables`
    config: dict[str, Any]


@dataclass(frozen=True)
class Opened:
    model: Model
    revising: Forest | None


@dataclass(frozen=True)
class Trained:
    forest: Forest
    earlier: Forest | None  # the trees before these, if they have been rescaled
    scores: Scores
    custom_names: set[str]
    bytes_sent: int  # by the first worker


class _Pieces(DataIter):
    def __init__(self, pieces: list[Piece], peers: TablePeers, device: str) -> None:
        self._pieces, self._peers, self._device = pieces, peers, device

    def reset(self) -> None:
        self._coming: Iterator[Piece] = iter(self._pieces)

    def next(self, input_data: Callable[..., None]) -> bool:
        if piece := next(self._coming, None):
            input_data(**piece.batch)
        return piece is not None


def _choose_device(cluster: Cluster, brief: Brief, first: Any, device: str) -> str:
    """One kind for all, since a card and a CPU lay out their histograms differently."""
    if device == "auto":
        work = int(brief.tables[0].first_rows[-1]) * first.shape[1] * brief.job.n_rounds
        wants_card = work >= WORK_WORTH_A_GPU * cluster.n_workers or is_device_array(first)
        device = (
            "cuda" if cluster.combine([wants_card and bool(cuda_status().cards)], all) else "cpu"
        )
    if device.startswith("cuda"):
        cluster.connect_cards(choose_backend(device))
    return device


def _source(cluster: Cluster, table: Table, parts: list[Part], device: str) -> _Pieces:
    pieces = [piece for part in parts for piece in part if piece.n_rows]
    first_row = [pieces[0].take(np.zeros(1, np.intp))] if pieces else []
    is_lacking = cluster.combine([not pieces], any)
    stand_in = [cluster.combine(first_row, lambda rows: rows[0])] if is_lacking else []
    row_ids = [
        table.first_rows[piece.partition]
        + (np.arange(piece.n_rows) if piece.rows is None else piece.rows)
        for piece in pieces or stand_in
    ]
    ids = np.concatenate(row_ids, dtype=np.uint32, casting="unsafe")
    peers = TablePeers(cluster, ids, int(table.first_rows[-1]), counts=bool(pieces))
    return _Pieces(pieces or stand_in, peers, device)


def _matrices(
    cluster: Cluster, brief: Brief, parts: list[list[Part]], device: str
) -> list[DMatrix]:
    """Each is read straight into the columns that the model has, or that training gives it."""
    matrices: list[DMatrix] = []
    like, missing = (brief.model.schema, brief.model.missing) if brief.model else (None, math.nan)
    for table, own in zip(brief.tables, parts, strict=True):
        source, options = _source(cluster, table, own, device), dict(table.options)
        options["feature_weights"] = table.feature_weights
        if like is not None:
            options["feature_types"] = Categories(like)
        if math.isnan(options["missing"]):
            options["missing"] = missing
        if table.max_bin is None:
            matrices.append(DMatrix(source, **options))
        else:
            ref = matrices[0] if matrices else None
            matrices.append(QuantileDMatrix(source, max_bin=table.max_bin, ref=ref, **options))
        like, missing = matrices[0].get_categories().schema, matrices[0].missing
    return matrices


class _WholeMetric:
    """A user's metric, called on the first worker with every row's prediction and fields."""

    def __init__(self, metric: Metric) -> None:
        self._metric = metric
        self._wholes: dict[DMatrix, Gathered] = {}
        self._matrices: dict[DMatrix, DMatrix] = {}

    def __call__(self, predictions: Any, matrix: DMatrix) -> list[tuple[str, float]]:
        if matrix not in self._wholes:
            self._wholes[matrix] = Gathered(matrix.dataset())
        whole = self._wholes[matrix]

        def score(parts: list[np.ndarray]) -> list[tuple[str, float]]:
            if matrix not in self._matrices:
                fields = {
                    k: v for k, v in vars(whole.data).items() if k not in ("features", "query")
                }
                blank = np.full((whole.data.features.n_rows, 1), np.nan, np.float32)
                self._matrices[matrix] = DMatrix(blank, qid=whole.data.query, **fields)
            found = custom_scores(self._metric, whole.in_order(parts), self._matrices[matrix])
            return list(found.items())

        return whole.peers.combine(to_host(predictions), score)


def _train(cluster: Cluster, brief: Brief, parts: list[list[Part]]) -> None:
    post, job = cluster.post, brief.job
    booster = Booster(job.params)
    device = _choose_device(cluster, brief, parts[0][0][0].batch["data"], booster.params.device)
    booster.set_param("device", device)
    if brief.model is not None:
        booster._replace_model(brief.model)
        booster._revising = brief.revising
    matrices = _matrices(cluster, brief, parts, device)
    job = replace(job, metric=job.metric and _WholeMetric(job.metric))
    task = Task(job, matrices[0], {name: matrices[place] for name, place in brief.evals.items()})
    revising = task.open(booster).trainer.revising
    reply: Opened | Trained = Opened(booster.model, revising)
    for turn in count():
        request = []
        if not cluster.rank:
            post.inbox.put(("reply", turn), reply)
            request = [post.take(("request", turn + 1))]
        params, etas = cluster.combine(request, lambda requests: requests[0])
        if not etas:
            return
        if params is not None:
            booster.set_param({**params, "device": device})
        reply = _advance(post, task, booster, etas)


def _advance(post: Post, task: Task, booster: Booster, etas: Sequence[float]) -> Trained:
    scores: Scores = []
    sent_before, start = post.bytes_sent, booster.num_boosted_rounds()
    while len(scores) < len(etas):
        post.check()
        scores += task.advance(booster, etas[len(scores) :])
    forest = booster.model.forest
    new = forest.take_rounds(range(start, forest.n_rounds))
    earlier = forest.take_rounds(range(start)) if start and drops_trees(booster.params) else None
    return Trained(new, earlier, scores, task._custom_names, post.bytes_sent - sent_before)


def serve(brief: Brief, rank: int, parts: list[list[Part]]) -> Exception | None:
    """Runs until it is asked for no rounds, or returns what stopped it. `parts` is by table."""
    secede()  # two trainings that each held one worker's only thread would wait for ever
    worker = get_worker()
    config = brief.config | {"nthread": brief.config["nthread"] or worker.state.nthreads}
    try:
        cluster = Cluster(Post(brief.training, rank, brief.addresses))
        with closing(cluster), config_context(**config):
            _train(cluster, brief, parts)
    except Interrupted as error:
        return error
    except XGBoostError as error:
        error.add_note(f"On the worker {worker.address}, which counts only its own rows.")
        return error.with_traceback(None)
    return None


def dismiss(training: str, turn: int) -> None:
    """A task for the first worker."""
    with suppress(Interrupted):
        Post(training, 0, ()).inbox.put(("request", turn), (None, ()))


def ask(training: str, turn: int, request: Any) -> Opened | Trained | Interrupted:
    """A task for the first worker. Turn 0 only waits for the training to open."""
    secede()
    try:
        post = Post(training, 0, ())
        post.inbox.put(("request", turn), request)
        reply: Opened | Trained = post.take(("reply", turn))
    except Interrupted as error:
        return error
    return reply
