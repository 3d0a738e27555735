"""The matplotlib artists of a tree. One data unit is one point at the tree's natural size."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import LineCollection
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyBboxPatch
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from gpuboost.plotting.boxes import Box
from gpuboost.plotting.common import LITERAL, MAX_INCHES
from gpuboost.plotting.layout import level_bounds, place_across

_FONT, _ANSWER_FONT, _LINE_SPACING = 10.0, 8.0, 1.3
_PADDING, _SPACING, _STEM, _MARGIN = 4.0, 6.0, 10.0, 10.0


class _ScalingText(Text):
    """Text whose size is in data units, so that it fits its box at any size and zoom."""

    def __init__(self, at: Sequence[float], text: str, size: float, **style: Any) -> None:
        super().__init__(at[0], at[1], text, size=size, **LITERAL, **style)
        self.set(in_layout=False, clip_on=True, ha="center", va="center_baseline")
        self._data_size = size

    def draw(self, renderer: RendererBase) -> None:
        (_, low), (_, high) = self.get_transform().transform([(0, 0), (0, self._data_size)])
        points = max(abs(high - low) / renderer.points_to_pixels(1.0), 1.0)
        self.get_fontproperties().set_size(points)
        super().draw(renderer)


def _width(text: str, size: float) -> float:
    font = FontProperties(size=size)
    # Hinting makes small text a little wider than its outline.
    return 1.05 * text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]


class TreeDrawing:
    """Positions are worked out across and along the tree, and then turned to face `rankdir`."""

    def __init__(self, boxes: Sequence[Box], rankdir: str) -> None:
        self._boxes = {box.id: box for box in boxes}
        self._sideways = rankdir in ("LR", "RL")
        self._sign = 1 if rankdir in ("LR", "BT") else -1
        self._size = {
            box.id: (
                max(_width(line, _FONT) for line in box.lines) + 2 * _PADDING,
                len(box.lines) * _FONT * _LINE_SPACING + _PADDING,
            )
            for box in boxes
        }
        answer_width = {a: _width(a, _ANSWER_FONT) for a in {box.answer for box in boxes}}
        if self._sideways:
            breadth = {at: height + _SPACING for at, (_, height) in self._size.items()}
            self._answer_room = max(answer_width.values()) + 2 * _PADDING
        else:
            breadth = {
                box.id: max(self._size[box.id][0], answer_width[box.answer]) + _SPACING
                for box in boxes
            }
            self._answer_room = _ANSWER_FONT + 4 * _PADDING
        self._length = {at: size[0 if self._sideways else 1] for at, size in self._size.items()}
        self._across = place_across(boxes, breadth)
        self._levels = level_bounds(boxes, self._length, _STEM + self._answer_room)
        sides = [self._across[at] + sign * breadth[at] / 2 for at in breadth for sign in (-1, 1)]
        corners = np.array([self._xy(min(sides), 0), self._xy(max(sides), self._levels[-1, 1])])
        self._low, self._high = corners.min(axis=0) - _MARGIN, corners.max(axis=0) + _MARGIN

    def _xy(self, across: float, along: float) -> tuple[float, float]:
        return (self._sign * along, -across) if self._sideways else (across, self._sign * along)

    def _start(self, box: Box) -> float:
        return float(self._levels[box.depth, 0])

    def new_axes(self) -> Axes:
        inches = (self._high - self._low) / 72
        figure = plt.figure(figsize=tuple(inches * min(1, MAX_INCHES / inches.max())))
        return figure.add_axes((0, 0, 1, 1))

    def add_edges(self, ax: Axes, yes_colour: str, no_colour: str) -> None:
        lines = []
        colours: list[str] = []
        for parent in self._boxes.values():
            origin = self._across[parent.id]
            for child, colour in zip(parent.children, (yes_colour, no_colour), strict=False):
                box, across = self._boxes[child], self._across[child]
                end = self._start(box)
                fork = end - self._answer_room
                turns = [(origin, fork), (across, fork), (across, end)]
                stem = [(origin, self._start(parent) + self._length[parent.id]), (origin, fork)]
                lines += [[self._xy(*point) for point in line] for line in (stem, turns)]
                colours += "grey", colour
                self._add_answer(ax, box, self._xy(across, (fork + end) / 2), colour)
        ax.add_collection(LineCollection(lines, colors=colours, linewidths=0.8, zorder=1))

    def _add_answer(self, ax: Axes, box: Box, at: tuple[float, float], colour: str) -> None:
        text = _ScalingText(at, box.answer, _ANSWER_FONT, color=colour)
        text.set_bbox({"boxstyle": "square,pad=0.1", "fc": ax.figure.get_facecolor(), "lw": 0})
        ax.add_artist(text)

    def add_boxes(
        self, ax: Axes, split_style: Mapping[str, Any], leaf_style: Mapping[str, Any]
    ) -> None:
        for at, box in self._boxes.items():
            style, (width, height) = leaf_style if box.is_leaf else split_style, self._size[at]
            x, y = self._xy(self._across[at], self._start(box) + self._length[at] / 2)
            outline = FancyBboxPatch(
                (x - width / 2, y - height / 2),
                width,
                height,
                "round,pad=0,rounding_size=3",
                facecolor=style["fillcolor"],
                edgecolor=style["color"],
                linewidth=0.8,
                zorder=2,
            )
            ax.add_artist(outline)
            for row, line in enumerate(box.lines):
                rise = ((len(box.lines) - 1) / 2 - row) * _FONT * _LINE_SPACING
                ax.add_artist(_ScalingText((x, y + rise), line, _FONT, color=style["fontcolor"]))

    def frame(self, ax: Axes) -> None:
        xlim, ylim = zip(self._low, self._high, strict=True)
        ax.set(xlim=xlim, ylim=ylim, aspect="equal")
        ax.set_axis_off()
