"""A tree while it grows."""

from dataclasses import dataclass, field

import numpy as np

from gpuboost.backends.plan import Plan
from gpuboost.formulas import fixed_point, gain, random


@dataclass
class Split:
    score: float
    feature: int
    left_sums: np.ndarray  # integer gradient and hessian
    default_left: bool
    goes_right: np.ndarray  # by bin of a present value
    threshold: float | None = None  # at a numeric feature


@dataclass
class Node:
    sums: np.ndarray  # integer gradient and hessian
    lower: float
    upper: float
    depth: int = 0
    path: int = 0
    path_features: frozenset[int] = frozenset()
    rows: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    histograms: list[np.ndarray] = field(default_factory=list)
    split: Split | None = None
    gain: float = 0.0
    left: int | None = None


class Tree:
    def __init__(self, plan: Plan, key: int, gradients: np.ndarray, statistics: np.ndarray) -> None:
        self.plan, self.key = plan, key
        rules = plan.rules
        narrow, *units, self.least_gain = fixed_point.choose_units(*statistics, plan["may_narrow"])
        self.units = np.array(units)
        self.penalties = rules["reg_lambda"], rules["alpha"]
        # An empty child is too light even where min_child_weight is 0.
        self.least_hess = max(rules["min_child_weight"], self.units[1])

        rows = np.arange(plan["n_rows"])
        numbers = plan.peers.numbers(rows)
        pairs = fixed_point.quantise(*gradients, *(1 / self.units), narrow, key, numbers)
        self.pairs = np.stack(pairs, axis=1).astype(np.int64)
        rows = rows[random.is_sampled(key, numbers, plan["sample_limit"])]
        if plan["is_presampled"]:
            rows = rows[gradients[:, rows].any(axis=0)]
        bound = float(rules["max_weight"])
        self.nodes = [Node(plan.peers.sum(self.pairs[rows].sum(axis=0)), -bound, bound, rows=rows)]
        self.new = list(self.nodes)  # not yet searched
        self.open: list[Node] = []  # searched, and worth splitting
        self.just_split: list[Node] = []

    def open_new_nodes(self) -> None:
        for node in self.new:
            node.histograms = []
        self.open += [node for node in self.new if node.split]

    def weight(self, sums: np.ndarray, node: Node) -> float:
        return float(gain.leaf_weight(*sums * self.units, *self.penalties, node.lower, node.upper))

    def allowed_features(self, node: Node) -> np.ndarray:
        plan = self.plan
        features = np.arange(plan["n_features"])
        for stage, count in enumerate(plan.feature_counts):
            key = random.stage_key(stage, self.key, node.depth, node.path)
            ranks = random.feature_rank(key, features, plan.feature_weights[features])
            features = np.sort(features[np.argsort(ranks)[:count]])
        if plan.groups is None or node.depth == 0:
            return features
        path = list(node.path_features)
        allowed = plan.groups[plan.groups[:, path].all(axis=1)].sum(axis=0) > 0
        allowed[path] = True
        return features[allowed[features]]
