"""`MarkBuilder`, which collects the marks of a layer, with text layout and shape helpers. Sizes are in points."""

import math
import re
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kmeans_viz.arrays import Floats, Ints
from kmeans_viz.graphics.display_list import Align, Box, Color, Image, Limits, Line, Mark, Markers, Polygons, Text
from kmeans_viz.graphics.theme import Theme
from kmeans_viz.i18n.characters import reopen_isolates
from kmeans_viz.options import DisplayOptions, TextMeasurer
lazy from kmeans_viz.backends.fonts import get_typeface

LINE_HEIGHT = 1.3  # in ems
HALF_CAP_HEIGHT = 0.365  # a baseline this many ems below a position centers digits and capitals on it
MIN_TEXT_SCALE = 0.7  # text shrinks to this fraction of its size before it is truncated
MIN_FONT_SIZE = 5

_CJK_RANGES = "\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef"  # scripts written without spaces
# A line may break at a space or beside a CJK character, but not before closing or after opening punctuation.
_UNBREAKABLE_TOKEN = re.compile(f" ?[（“《]*(?:[{_CJK_RANGES}]|[^ {_CJK_RANGES}]+)[，。、；：！？）”》]*")


def split_sentences(text: str) -> list[str]:
    return [part for part in re.split(r"(?<=[.?!]) (?=[^a-z])|(?<=[。？！])", text) if part]


class Typesetter:
    """Wraps and shrinks text to fit a width."""

    def __init__(self, measure: TextMeasurer) -> None:
        self._measure = measure

    @classmethod
    def from_options(cls, options: DisplayOptions) -> Typesetter:
        return cls(options.measure_text or get_typeface(options.font).measure_text)

    def measure_width(self, text: str, size: float, bold: bool = False) -> float:
        return size * self._measure(text, bold)

    def wrap_text(self, text: str, size: float, max_width: float, bold: bool = False) -> list[str]:
        """Split `text` into lines no wider than `max_width`."""
        lines, used = [""], 0.0
        for word in _UNBREAKABLE_TOKEN.findall(re.sub(r"[ \t\r\n]+", " ", text).strip()):
            for piece in [word] if self.measure_width(word.lstrip(), size, bold) <= max_width else word:
                used += self.measure_width(piece, size, bold)
                if used > max_width and lines[-1]:
                    lines.append(piece.lstrip())
                    used = self.measure_width(lines[-1], size, bold)
                else:
                    lines[-1] += piece
        return lines

    def fit_paragraph(self, text: str, size: float, max_width: float, height: float) -> tuple[str, float]:
        """Wrap `text` and shrink it, down to `MIN_FONT_SIZE`, to fit `height`. Return the text and its size."""
        while (
            len(lines := self.wrap_text(text, size, max_width)) * LINE_HEIGHT * size > height and size > MIN_FONT_SIZE
        ):
            size -= 0.5
        return reopen_isolates("\n".join(lines)), size

    def fit_text(
        self, text: str, size: float, max_width: float, max_lines: int = 1, bold: bool = False
    ) -> tuple[str, float]:
        """Wrap, then shrink, then truncate `text` to fit `max_lines`. Return the text and its size."""
        parts = split_sentences(text)
        if len(parts) <= max_lines and all(self.measure_width(part, size, bold) <= max_width for part in parts):
            return reopen_isolates("\n".join(parts)), size  # one sentence per line is easiest to read
        min_size, height = size * MIN_TEXT_SCALE, max_lines * size
        widest = max(
            (self.measure_width(word.lstrip(), 1, bold) for word in _UNBREAKABLE_TOKEN.findall(text)), default=0
        )
        if widest * min_size <= max_width < widest * size:  # shrink instead of breaking the widest word
            size = max(math.floor(2 * max_width / widest) / 2, min_size)
        while len(lines := self.wrap_text(text, size, max_width, bold)) > max_lines and size > min_size:
            size -= 0.5
            max_lines = int(height / size + 0.01)
        if len(lines) > max_lines:
            last = " ".join(lines[max_lines - 1 :])[: max(int(4 * max_width / size), 0)]
            while last and self.measure_width(f"{last}…", size, bold) > max_width:
                last = last[:-1]
            lines = [*lines[: max_lines - 1], f"{last}…"]
        return reopen_isolates("\n".join(lines)), size


class MarkBuilder:
    """Collects marks, bottom first. Empty marks are dropped."""

    def __init__(self, theme: Theme, typesetter: Typesetter) -> None:
        self.theme, self.typesetter = theme, typesetter
        self.marks: list[Mark] = []

    def add_line(
        self, xy: ArrayLike, color: Color, width: float, dashes: tuple[float, ...] = (), alpha: float = 1.0
    ) -> None:
        if len(positions := _to_positions(xy)):
            self.marks.append(Line(positions, color, width, dashes, alpha))

    def add_markers(
        self,
        xy: ArrayLike,
        radius: float,
        face: Color | None,
        edge: Color | None = None,
        edge_width: float = 0.0,
        marker: str = "o",
    ) -> None:
        if len(positions := _to_positions(xy)):
            self.marks.append(Markers(positions, radius, face, edge if edge_width else None, edge_width, marker))

    def add_polygons(
        self,
        polygons: Iterable[Floats],
        color: Color,
        edge: Color | None = None,
        edge_width: float = 0.0,
        alpha: float = 1.0,
    ) -> None:
        if shapes := tuple(polygons):
            self.marks.append(Polygons(shapes, color, edge if edge_width else None, edge_width, alpha))

    def add_box(
        self, box: Box, color: Color, edge: Color | None = None, edge_width: float = 0.0, alpha: float = 1.0
    ) -> None:
        corners = [(box.left, box.top), (box.right, box.top), (box.right, box.bottom), (box.left, box.bottom)]
        self.add_polygons([np.array(corners)], color, edge, edge_width, alpha)

    def add_indexed_image(self, keys: Ints, get_color: Callable[[int], Color], limits: Limits) -> None:
        """Add an image, bottom row first, in which 0 is transparent and a positive key has `get_color(key)`."""
        if colors := tuple(map(get_color, range(1, int(keys.max()) + 1))):
            self.marks.append(Image(keys.astype(np.uint16, copy=False), colors, limits))

    def add_image(self, pixels: NDArray[np.uint8], limits: Limits) -> None:
        """Add an image, top row first, of shape (height, width), (height, width, 3) or (height, width, 4)."""
        channels = np.atleast_3d(pixels)[::-1]
        rgba = np.full((*pixels.shape[:2], 4), 255, np.uint8)
        rgba[..., : max(channels.shape[2], 3)] = channels
        self.marks.append(Image(rgba, (), limits))

    def add_text(
        self,
        xy: ArrayLike,
        text: str,
        size: float,
        color: Color,
        align: Align = "left",
        bold: bool = False,
        center_vertically: bool = False,
        rotated: bool = False,
        max_width: float | None = None,
    ) -> None:
        """Add literal text, with `xy` on the baseline of its last line or, if `center_vertically`, at mid-height.

        With `max_width`, the text is one line, shrunk and then truncated to fit.
        """
        if max_width is not None:
            text, size = self.typesetter.fit_text(text, size, max_width, bold=bold)
        (x, y), lines = np.asarray(xy, float).tolist(), reopen_isolates(text).split("\n")
        baseline = size * (HALF_CAP_HEIGHT + LINE_HEIGHT * (len(lines) - 1) / 2) if center_vertically else 0.0
        for row, line in enumerate(lines, 1 - len(lines)):
            if line:
                drop, width = baseline + row * LINE_HEIGHT * size, self.typesetter.measure_width(line, size, bold)
                offset = (drop, 0.0) if rotated else (0.0, drop)
                self.marks.append(Text((x, y), line, size, color, width, align, bold, offset, rotated))

    def add_paragraph(self, box: Box, text: str, size: float, color: Color, bold: bool = False) -> None:
        """Add text at the top left of `box`, wrapped and shrunk to stay inside it."""
        lines = max(int(box.height / (LINE_HEIGHT * size) + 0.05), 1)
        text, fitted = self.typesetter.fit_text(text, size, box.width - 2, lines, bold)
        first = 0.97 * (size if lines == 1 else fitted)
        self.add_text(
            (box.left + 1, box.top + first + LINE_HEIGHT * fitted * text.count("\n")), text, fitted, color, bold=bold
        )


def _to_positions(xy: ArrayLike) -> Floats:
    return np.asarray(xy, float).reshape(-1, 2)


def group_by_key(values: Floats, keys: Ints) -> Iterator[tuple[int, Floats]]:
    """Yield each distinct key, in ascending order, with its rows of `values`."""
    order = np.argsort(keys.astype(np.int16), kind="stable")
    keys, values = keys[order], values.take(order, axis=0)
    starts = np.flatnonzero(np.diff(keys, prepend=keys[:1] - 1))
    return zip(keys[starts].tolist(), np.split(values, starts[1:]), strict=False)


def join_segments(starts: ArrayLike, ends: ArrayLike) -> Floats:
    """Return the segments from `starts` to `ends` as one polyline, separated by rows of NaN."""
    starts, ends = _to_positions(starts), _to_positions(ends)
    polyline = np.full((max(len(starts), len(ends)) if len(starts) and len(ends) else 0, 3, 2), np.nan)
    polyline[:, 0], polyline[:, 1] = starts, ends
    return polyline.reshape(-1, 2)


def build_rectangles(corners: Floats, opposites: Floats) -> list[Floats]:
    (x, y), (other_x, other_y) = corners.T, opposites.T
    return list(np.array([[x, y], [other_x, y], [other_x, other_y], [x, other_y]]).transpose(2, 0, 1))


def to_unit_vectors(angles: Floats) -> Floats:
    return np.column_stack([np.cos(angles), np.sin(angles)])


def build_circle(side_count: int) -> Floats:
    """Return a closed polyline on the unit circle."""
    return to_unit_vectors(np.linspace(0, 2 * np.pi, side_count + 1) % (2 * np.pi))


_ARCS = to_unit_vectors((np.linspace(0, np.pi / 2, 5) + np.arange(4)[:, None] * np.pi / 2).ravel())
_CORNERS = np.repeat([(1, 1), (0, 1), (0, 0), (1, 0)], 5, axis=0)


def build_rounded_box(left: float, low: float, width: float, height: float, radius: float) -> Floats:
    return _CORNERS * (width - 2 * radius, height - 2 * radius) + radius * _ARCS + (left + radius, low + radius)


def build_arrowhead(tip: Floats, direction: Floats, length: float) -> Floats:
    """Return a triangle that points along the unit vector `direction`."""
    base, across = tip - length * direction, 0.42 * length * np.array([-direction[1], direction[0]])
    return np.array([tip, base + across, base - across])
