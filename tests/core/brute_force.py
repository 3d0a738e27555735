"""The textbook algorithm, by trying every split of the raw values. It shares no code with ours."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

_LEAST_GAIN = 1e-6


@dataclass(frozen=True)
class BruteForce:
    values: np.ndarray
    grad: np.ndarray
    hess: np.ndarray
    params: dict
    n_categories: dict

    def _weight_and_score(self, rows):
        g, h = self.grad[rows].sum(), self.hess[rows].sum() + self.params.get("lambda", 1)
        alpha, limit = self.params.get("alpha", 0), self.params.get("max_delta_step", np.inf)
        weight = np.clip(-np.sign(g) * max(abs(g) - alpha, 0) / h, -limit, limit)
        return weight, -2 * (g * weight + h * weight**2 / 2 + alpha * abs(weight))

    def _candidates(self, rows, feature):
        """Which of `rows` go right."""
        column = self.values[rows, feature]
        distinct = np.unique(column[~np.isnan(column)])
        if feature not in self.n_categories:
            sides = [column >= value for value in distinct]
        else:
            one_hot = self.n_categories[feature] < self.params.get("max_cat_to_onehot", 4)
            sizes = [1, len(distinct)] if one_hot else range(1, len(distinct) + 1)
            sides = [np.isin(column, s) for size in sizes for s in combinations(distinct, size)]
        return sides + [right | np.isnan(column) for right in sides]

    def _best_split(self, rows):
        best, parent = (_LEAST_GAIN, ()), self._weight_and_score(rows)[1]
        least = max(self.params.get("min_child_weight", 1), 1e-9)
        for feature in range(self.values.shape[1]):
            for right in self._candidates(rows, feature):
                children = rows[~right], rows[right]
                if all(self.hess[child].sum() >= least for child in children):
                    gain = sum(self._weight_and_score(child)[1] for child in children) - parent
                    best = max(best, (gain, children), key=lambda split: split[0])
        return best

    def grow(self, rows, depth=0):
        """For each node, keyed by its rows: its gain, weight and cover."""
        gain, children = self._best_split(rows) if depth < self.params["max_depth"] else (0, ())
        below = {}
        for child in children:
            below |= self.grow(child, depth + 1)
        prunes_upward = self.params.get("tree_method") == "exact"
        if gain < self.params.get("gamma", 0) and not (prunes_upward and len(below) > 2):
            below = {}
        node = gain if below else 0, self._weight_and_score(rows)[0], self.hess[rows].sum()
        return {tuple(rows): node} | below


def nodes_by_rows(forest, values):
    """A one-tree forest in the form that `BruteForce.grow` gives."""
    rows_of, sets, found = {0: np.arange(len(values))}, forest.category_ptr(), {}
    for index, node in enumerate(forest.nodes):
        rows = rows_of[index]
        found[tuple(rows)] = node["gain"], node["weight"], node["cover"]
        if node["left"] < 0:
            continue
        column = values[rows, node["feature"]].astype(np.float64)
        chosen = forest.categories[sets[index] : sets[index + 1]]
        right = np.isin(column, chosen) if len(chosen) else column >= node["threshold"]
        right[np.isnan(column)] = not node["default_left"]
        rows_of[node["left"]], rows_of[node["left"] + 1] = rows[~right], rows[right]
    return found
