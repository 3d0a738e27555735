"""Random numbers as hashes of what they are for, so no order of work can change them."""

from enum import IntEnum

import numpy as np

from gpuboost.formulas.elementary import larger, log
from gpuboost.formulas.tracer import F64, I64, U32, Bool, Formula

FEATURE_BITS = 24


class Purpose(IntEnum):
    ROUNDING = 1
    ROWS = 2
    TREE_FEATURES = 3
    LEVEL_FEATURES = 4
    NODE_FEATURES = 5
    CUT_SAMPLE = 6


@Formula
def draw(key: U32, counter: U32) -> U32:
    """32 random bits, which also serve as the key of a further stream."""
    bits = counter * 0x9E3779B1 + 0x7F4A7C15
    bits = (bits ^ (bits >> 15) ^ key) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    bits = (bits ^ (bits >> 16)) * 0x27D4EB2F
    return bits ^ (bits >> 15)


@Formula
def tree_key(seed: I64, round: I64, tree: I64) -> U32:
    seed_key = draw((seed >> 32).astype(np.uint32), seed.astype(np.uint32))
    return draw(draw(seed_key, round.astype(np.uint32)), tree.astype(np.uint32))


@Formula
def is_sampled(key: U32, row: U32, limit: U32) -> Bool:
    """True for a share (limit + 1) / 2³² of the rows of the tree with this key."""
    return draw(draw(key, Purpose.ROWS.value), row) <= limit


@Formula
def stage_key(stage: I64, key: U32, depth: U32, path: U32) -> U32:
    """The key for drawing a tree's (stage 0), a level's (1) or a node's (2) features."""
    stream = draw(key, stage.astype(np.uint32) + Purpose.TREE_FEATURES.value)
    return draw(stream, np.where(stage == 0, 0, np.where(stage == 1, depth, path)))


@Formula
def feature_rank(key: U32, feature: I64, weight: F64) -> I64:
    """Distinct positive numbers; the k least are a weighted sample without replacement."""
    uniform = (draw(key, feature.astype(np.uint32)).astype(np.float64) + 0.5) * 2.0**-32
    arrival = -log(uniform) / larger(weight, 1e-100)
    return ((arrival.view(np.int64) >> FEATURE_BITS) << FEATURE_BITS) | feature
