"""Each feature's part in a row's margin; see formulas/shapley.py and backends/forks.py."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuboost.backends.forks import NO_FORK, TILE_ROWS, Explanation
from gpuboost.backends.records import NONE
from gpuboost.formulas.shapley import light_chance, side_sway, split_effect, split_value

Terms = Iterator[tuple[int, np.ndarray]]  # a cell, and what each row adds to it


def _goes_light(arrays: dict[str, Any], fork: Any, values: np.ndarray) -> np.ndarray:
    feature, missing_right = divmod(arrays["columns"][fork["column"]], 2)
    x = values[:, feature].astype(np.float64)
    x[np.isnan(x) & bool(missing_right)] = np.inf
    words = arrays["sets"][fork["first_word"] :][: fork["n_words"]]
    codes = np.flatnonzero(words[:, None] >> np.arange(32) & 1)
    right = (x >= fork["threshold"]) | np.isin(np.floor(x), codes)
    return np.asarray(right == fork["light_is_right"])


def _descend(arrays: dict[str, Any], walk: Any, values: np.ndarray) -> Terms:
    waiting = [(walk["root"], np.ones(len(values), bool))]
    for index, here in waiting:
        if index != NO_FORK:
            fork = arrays["forks"][index]
            light = _goes_light(arrays, fork, values)
            yield fork["slot"], here * arrays["credits"][index, light.astype(int)]
            waiting += [(fork["heavy"], here & ~light), (fork["light"], here & light)]


def _integrate(arrays: dict[str, Any], walk: Any, values: np.ndarray) -> Terms:
    """Chances and reaches go down the tree, and values come up. Arrays are (points, rows)."""
    forks, n_points = arrays["forks"], walk["n_points"]
    weights = arrays["weights"][walk["first_weight"] :][:n_points, None]
    # A path holds the lean of each split above, and the sway of the side taken.
    waiting: list[tuple[int, Any, list[Any]]] = [(walk["root"], weights, [])]
    visited = []
    for index, reach, path in waiting:
        if index == NO_FORK:
            continue
        fork, first = forks[index], walk["first_point"] + (index - walk["root"]) * walk["stride"]
        points = arrays["points"][first : first + n_points, None]
        lean = _goes_light(arrays, fork, values) - fork["share"]
        if fork["guard"] != NONE:
            lean *= path[fork["guard"]][0] * fork["guard_side"] > 0
        chance = light_chance(fork["share"], points["known"], lean)
        for side, towards, taken in ("heavy", -lean, 1 - chance), ("light", lean, chance):
            sway = side_sway(points["slope"], towards, taken)
            waiting.append((fork[side], reach * taken, [*path, (lean, sway)]))
        visited.append((index, reach, path, points["slope"], lean, chance))

    value: dict[int, np.ndarray] = {}
    for index, reach, path, slope, lean, chance in reversed(visited):
        fork = forks[index]
        heavy = value.pop(fork["heavy"], fork["heavy_value"])
        light = value.pop(fork["light"], fork["light_value"])
        value[index] = split_value(heavy, light, chance)
        effects = split_effect(reach, slope, heavy, light)
        yield fork["slot"], lean * sum(effects)
        for level, (_, sway) in enumerate(path if arrays["pair_ptr"] is not None else ()):
            if (cell := arrays["pair_cells"][arrays["pair_ptr"][index] + level]) != NONE:
                yield cell, lean * sum(effects * sway)


def explain(
    backend: Any, explanation: Explanation, values: np.ndarray, walks: range, sums: np.ndarray
) -> None:
    padded = np.pad(values, [(0, -len(values) % TILE_ROWS), (0, 0)])
    terms = _descend if explanation.kind == "approximate" else _integrate
    for walk in explanation.arrays["walks"][walks]:
        for cell, added in terms(explanation.arrays, walk, padded):
            sums[:, walk["output"], cell] += added.astype(np.int64).reshape(-1, TILE_ROWS)
