"""Sorting each query's documents, and summing a formula over their pairs."""

from itertools import pairwise

import numpy as np

from gpuboost.backends.queries import Queries
from gpuboost.formulas import pairs
from gpuboost.formulas.tracer import Formula


def rank(queries: Queries, scores: np.ndarray) -> None:
    for first, end in pairwise(queries.ptr):
        keys = pairs.ranking_key(scores[queries.members[first:end]], np.arange(end - first))
        queries.keys[first:end] = np.sort(keys)


def _documents(
    queries: Queries, slots: slice, positions: np.ndarray, score: np.ndarray
) -> np.ndarray:
    gain, ranks = queries.gain[slots][positions], np.arange(len(positions))
    if queries.discount is None:
        hit = gain > 0
        steps = np.cumsum(hit * pairs.precision_steps(ranks))
        worth = pairs.precision_worth(ranks, np.cumsum(hit) - hit, steps)
    else:
        worth = queries.discount[ranks]
    bias = queries.bias[np.minimum(positions, queries.n_tracked)]
    return np.array([score, pairs.document_odds(score, score[0]), gain, worth, *bias.T])


def _pairs(queries: Queries, slots: slice, positions: np.ndarray, key: int) -> np.ndarray:
    """The upper and the lower rank of each pair."""
    size = len(positions)
    if not queries.n_partners:
        return np.array(np.triu_indices(min(queries.top, size), 1, size))
    own, turn = np.indices((size, queries.n_partners)).reshape(2, -1)
    peers_at, n_peers = queries.peers[slots][own].T
    row_ids = queries.members if queries.row_ids is None else queries.row_ids
    place = pairs.partner_place(key, row_ids[slots][own], turn, size, peers_at, n_peers)
    drawn = [own[n_peers < size], queries.by_label[slots][place[n_peers < size]]]
    return np.sort(np.argsort(positions)[np.array(drawn)], axis=0)


def sum_pairs(
    formula: Formula, queries: Queries, scores: np.ndarray, clock: np.ndarray, out: np.ndarray
) -> None:
    key = pairs.partner_key(queries.seed, clock["round"][0])
    for query, (first, end) in enumerate(pairwise(queries.ptr)):
        slots = slice(first, end)
        positions = queries.keys[slots] & pairs.POSITION_MASK
        rows = queries.members[slots][positions]
        score = scores[rows].astype(np.float64)
        documents = _documents(queries, slots, positions, score)
        upper, lower = _pairs(queries, slots, positions, key)
        signed, shared = formula(
            *documents[:, upper],
            *documents[:, lower],
            lower + 1,
            score[0] - score[-1],
            queries.steps,
        )
        sums = np.zeros((len(rows), 2), np.int64)
        np.add.at(sums, upper, np.column_stack([signed, shared]))
        np.add.at(sums, lower, np.column_stack([-signed, shared]))
        factor = pairs.query_factor(
            np.abs(signed).sum(), queries.steps, queries.weight[query], queries.is_damped
        )
        out[:, rows] = pairs.scaled_sum(sums.T, factor)
