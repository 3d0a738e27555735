"""Where the boxes of a tree go: level by level, as close as they fit."""

from collections.abc import Mapping, Sequence

import numpy as np

from gpuboost.plotting.boxes import Box


def place_across(boxes: Sequence[Box], breadth: Mapping[int, float]) -> dict[int, float]:
    """Each box's centre along its level, with every parent midway between its children."""
    # A subtree's outline is its least and greatest extent at each level, from its root's centre.
    outlines: dict[int, np.ndarray] = {}
    half_apart: dict[int, float] = {}
    for box in reversed(boxes):
        outline = np.array([[-0.5, 0.5]]) * breadth[box.id]
        if box.children:
            first, second = (outlines.pop(child) for child in box.children)
            shared = min(len(first), len(second))
            half = half_apart[box.id] = (first[:shared, 1] - second[:shared, 0]).max() / 2
            first, second = first - half, second + half
            both = np.column_stack([first[:shared, 0], second[:shared, 1]])
            outline = np.concatenate([outline, both, first[shared:], second[shared:]])
        outlines[box.id] = outline
    centres = {boxes[0].id: 0.0}
    for box in boxes:
        for child, side in zip(box.children, (-1, 1), strict=False):
            centres[child] = centres[box.id] + side * half_apart[box.id]
    return centres


def level_bounds(boxes: Sequence[Box], length: Mapping[int, float], gap: float) -> np.ndarray:
    """Where each level starts and ends, with room for its longest box."""
    longest = np.zeros(max(box.depth for box in boxes) + 1)
    np.maximum.at(longest, [box.depth for box in boxes], [length[box.id] for box in boxes])
    ends = np.cumsum(longest + gap) - gap
    return np.column_stack([ends - longest, ends])
