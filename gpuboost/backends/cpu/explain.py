"""Each feature's part in a row's margin; see formulas/shapley.py and backends/forks.py.

A task takes a tile of rows through every split of every tree, depth first. All rows take the
same steps, so each step is a few vector instructions.
"""

from typing import Annotated, Any

import numpy as np

from gpuboost.backends.bundles import pack_matrix
from gpuboost.backends.cpu.compiling import Float32s, Float64s, Int64s, Kernel, MatrixBundle, helper
from gpuboost.backends.cpu.intrinsics import is_null, retyped, stack
from gpuboost.backends.cpu.lanes import add_truncated, at_least, choose, load, spread, store
from gpuboost.backends.cpu.matrix import read_column
from gpuboost.backends.cpu.runtime import Runtime
from gpuboost.backends.forks import FORKS, MOST_POINTS, NO_FORK, TILE_ROWS, Explanation
from gpuboost.backends.records import NONE
from gpuboost.formulas import shapley

Forks = Annotated[Any, FORKS]

_light_chance = helper(shapley.light_chance.function)
_split_value = helper(shapley.split_value.function)
_split_effect = helper(shapley.split_effect.function)
_side_sway = helper(shapley.side_sway.function)

# A level's frame, in floats: the masks of the rows that lean each way, the lean, then each point.
# Once a split is finished, its effect takes the place of its reach.
_LEAN, _POINTS = 16, 16 + TILE_ROWS
_REACH, _HEAVY, _LIGHT, _SWAY, _POINT = range(0, 5 * TILE_ROWS, TILE_ROWS)
_FRAME = _POINTS + MOST_POINTS * _POINT
_LINE = 64


@helper
def _read_tile(forest: Forks, matrix: MatrixBundle, tile: int, values: Float64s) -> None:
    first = tile * TILE_ROWS
    n = min(TILE_ROWS, matrix.n_rows - first)
    for c in range(forest.n_columns):
        column = values + c * TILE_ROWS
        read_column(matrix, forest.columns[c] >> 1, first, n, column)
        for i in range(n if forest.columns[c] & 1 else 0):
            column[i] = column[i] if column[i] == column[i] else np.inf
        for i in range(n, TILE_ROWS):
            column[i] = 0.0


@helper
def _in_set(forest: Forks, fork: Any, x: float) -> int:
    is_code = (x >= 0) & (x < 32 * fork.n_words)
    code = np.int64(x if is_code else 0.0)
    found: int = forest.sets[fork.first_word + (code >> 5)] >> (code & 31) & is_code
    return found


@helper
def _set_lean(forest: Forks, fork: Any, values: Float64s, frames: Float32s) -> None:
    column, frame = values + fork.column * TILE_ROWS, frames + fork.level * _FRAME
    right = at_least(column, fork.threshold)
    for i in range(TILE_ROWS if fork.n_words else 0):
        right |= _in_set(forest, fork, column[i]) << i
    light, on_path = right if fork.light_is_right else ~right, -1
    if fork.guard != NONE:
        on_path = retyped(frames + fork.guard * _FRAME, np.int64)[(fork.guard_side + 1) >> 1]
    masks = retyped(frame, np.int64)
    masks[0], masks[1] = on_path & ~light, on_path & light
    lean = choose(light, spread(np.float32(1) - fork.share), spread(-fork.share))
    store(frame + _LEAN, choose(on_path, lean, spread(0)))


@helper
def _go_down(
    fork: Any, points: Any, n_points: int, frame: Float32s, light: bool, sways: bool
) -> None:
    lean = load(frame + _LEAN)
    for q in range(n_points):
        own = frame + (_POINTS + q * _POINT)
        chance = _light_chance(fork.share, points[q].known, lean)
        if not light:
            chance = 1 - chance
        store(own + (_FRAME + _REACH), load(own + _REACH) * chance)
        if sways:
            slope = points[q].slope if light else -points[q].slope
            store(own + _SWAY, _side_sway(slope, lean, chance))


@helper
def _finish(
    fork: Any, points: Any, n_points: int, frame: Float32s, side: int, sways: bool, sums: Int64s
) -> None:
    """Credit the split's feature, and leave the split's value at `side` in the frame above."""
    lean, total = load(frame + _LEAN), spread(0)
    for q in range(n_points):
        own = frame + (_POINTS + q * _POINT)
        heavy = spread(fork.heavy_value) if fork.heavy == NO_FORK else load(own + _HEAVY)
        light = spread(fork.light_value) if fork.light == NO_FORK else load(own + _LIGHT)
        chance = _light_chance(fork.share, points[q].known, lean)
        store(own + (side - _FRAME), _split_value(heavy, light, chance))
        effect = _split_effect(load(own + _REACH), points[q].slope, heavy, light)
        total = total + effect
        if sways:
            store(own + _REACH, effect)
    add_truncated(sums + fork.slot * TILE_ROWS, lean * total)


@helper
def _add_pairs(cells: Any, level: int, n_points: int, frames: Float32s, sums: Int64s) -> None:
    frame = frames + level * _FRAME
    for above in range(level):
        if cells[above] != NONE:
            total = spread(0)
            for q in range(n_points):
                own = _POINTS + q * _POINT
                sway = load(frames + (above * _FRAME + own + _SWAY))
                total = total + load(frame + (own + _REACH)) * sway
            add_truncated(sums + cells[above] * TILE_ROWS, load(frame + _LEAN) * total)


@Kernel
def _integrate(
    tile: int,
    thread: int,
    forest: Forks,
    matrix: MatrixBundle,
    first_walk: int,
    end_walk: int,
    scratch: Float32s,
    scratch_size: int,
    all_sums: Int64s,
) -> None:
    values = retyped(scratch + thread * scratch_size, np.float64)
    # A frame above the root's takes the tree's value.
    frames = retyped(values + forest.n_columns * TILE_ROWS, np.float32) + _FRAME
    _read_tile(forest, matrix, tile, values)
    sways = not is_null(forest.pair_ptr)
    for w in range(first_walk, end_walk):
        walk = forest.walks[w]
        sums = all_sums + (tile * forest.n_outputs + walk.output) * forest.n_cells * TILE_ROWS
        n_points, index, came_from = walk.n_points, walk.root, NONE
        for q in range(n_points):
            weight = spread(forest.weights[walk.first_weight + q])
            store(frames + (_POINTS + q * _POINT + _REACH), weight)
        while index != NO_FORK:
            fork = forest.forks[index]
            frame = frames + fork.level * _FRAME
            points = forest.points + (walk.first_point + (index - walk.root) * walk.stride)
            child = NO_FORK if came_from == fork.light else fork.light
            if came_from == NONE:
                _set_lean(forest, fork, values, frames)
                child = child if fork.heavy == NO_FORK else fork.heavy
            if child != NO_FORK:
                _go_down(fork, points, n_points, frame, child == fork.light, sways)
                index, came_from = child, NONE
                continue
            side = _LIGHT if forest.forks[fork.parent].light == index else _HEAVY
            _finish(fork, points, n_points, frame, side, sways, sums)
            if sways:
                cells = forest.pair_cells + forest.pair_ptr[index]
                _add_pairs(cells, fork.level, n_points, frames, sums)
            index, came_from = fork.parent, index


@Kernel
def _descend(
    tile: int,
    thread: int,
    forest: Forks,
    matrix: MatrixBundle,
    first_walk: int,
    end_walk: int,
    scratch: Float32s,
    scratch_size: int,
    all_sums: Int64s,
) -> None:
    values, at = retyped(scratch + thread * scratch_size, np.float64), stack(np.int64, TILE_ROWS)
    _read_tile(forest, matrix, tile, values)
    for w in range(first_walk, end_walk):
        walk = forest.walks[w]
        sums = all_sums + (tile * forest.n_outputs + walk.output) * forest.n_cells * TILE_ROWS
        for i in range(TILE_ROWS):
            at[i] = walk.root
        for _ in range(walk.depth):
            for i in range(TILE_ROWS):
                fork = forest.forks[at[i]]
                x = values[fork.column * TILE_ROWS + i]
                right = np.int64(x >= fork.threshold)
                if fork.n_words:
                    right |= _in_set(forest, fork, x)
                light = right ^ fork.light_is_right ^ 1
                sums[fork.slot * TILE_ROWS + i] += forest.credits[2 * at[i] + light]
                at[i] = fork.heavy + (fork.light - fork.heavy) * light


def explain(
    runtime: Runtime, explanation: Explanation, values: np.ndarray, walks: range, sums: np.ndarray
) -> None:
    numbers, n_tiles = explanation.numbers, len(sums)
    size = 2 * numbers["n_columns"] * TILE_ROWS + (numbers["depth"] + 1) * _FRAME
    space = np.empty(runtime.n_threads * size + _LINE, np.float32)
    scratch = space[-runtime.address(space) % _LINE // 4 :]
    kernel = _descend if explanation.kind == "approximate" else _integrate
    inputs = explanation.packed(runtime), pack_matrix(runtime.address, values)
    runtime.launch(kernel, n_tiles, *inputs, walks.start, walks.stop, scratch, size, sums)
