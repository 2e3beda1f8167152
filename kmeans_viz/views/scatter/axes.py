"""The axes of a scatter plot: ticks, names, the grid, and the loading arrows of principal components."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from kmeans_viz.arrays import Floats
from kmeans_viz.graphics.display_list import Axis, Box, Text
from kmeans_viz.graphics.marks import HALF_CAP_HEIGHT, MarkBuilder, Typesetter, build_arrowhead, join_segments
from kmeans_viz.graphics.page import Page, StaticLayer
from kmeans_viz.views.charts import compute_ticks, format_tick_labels
from kmeans_viz.views.scatter.labels import Label, anchor_marks
from kmeans_viz.views.scatter.plot import BackgroundLayer, register_layer
from kmeans_viz.views.scatter.viewport import Viewport

TICK_PADDING = 6
MAX_ARROW_LENGTH = 3.6  # in ems
MAX_ARROW_NAME_WIDTH = 12  # in ems
MIN_SIDE_FOR_ARROWS = 170  # in a smaller plot the arrows would cover the data
ARROW_NAME_GAP = 3
ARROW_EDGE_MARGIN = 4
CENTROID_WEIGHT = 50  # in points: a centroid is opaque, so it would hide a name
OCCUPANCY_BIN_SIZE = 6


class AxisTicks:
    """Round values along `axis` (0 for x) of a viewport, as dense as their labels allow.

    With `is_grid`, they are denser, and integers where possible, so that a student can count the grid's squares.
    """

    def __init__(self, page: Page, viewport: Viewport, axis: int, is_grid: bool = False) -> None:
        self.size = viewport.text_size
        max_count = max(int(viewport.size[axis] / self.size / (1.4 if is_grid else 3.2)), 3)
        for values in _iter_tick_candidates(viewport.extent.low[axis], viewport.extent.high[axis], max_count, is_grid):
            self.values, self.labels = values, format_tick_labels(values, page.options.translator)
            self.widths = [page.typesetter.measure_width(label, self.size) for label in self.labels]
            pitch = np.diff(self.values).min(initial=np.inf) / viewport.units_per_point[axis]
            if pitch > (1.25 * self.size if axis else max(self.widths) + 0.6 * self.size):
                break


def _iter_tick_candidates(low: float, high: float, max_count: int, prefer_integers: bool) -> Iterator[list[float]]:
    """Yield lists of ticks from dense to sparse. A single tick shows no scale, so it is the last."""
    for count in range(max_count, 0, -1):
        if len(values := compute_ticks(low, high, count, prefer_integers)) > 1:
            yield values
    for count in (5, 10):
        if len(values := compute_ticks(low, high, count, prefer_integers)) > 1:
            yield from [values, values[::2], [values[0], values[-1]]] if len(values) > 2 else [values]
    yield compute_ticks(low, high, 1, prefer_integers)[:1]


def compute_axis_margins(
    page: Page, viewport: Viewport, names: tuple[str, ...], axis_count: int
) -> tuple[float, float, float]:
    """Return the left, right and bottom margins that the ticks and axis `names` need."""
    x_ticks, y_ticks = (AxisTicks(page, viewport, axis) for axis in (0, 1))
    line_height = 1.3 * x_ticks.size
    overhang = max(max(x_ticks.widths) / 2 - 12, 0)
    y_width = max(y_ticks.widths + AxisTicks(page, viewport, 1, is_grid=True).widths)
    left = y_width + TICK_PADDING + 4 + (line_height + 2 if names[1] else 0) if axis_count > 1 else 0
    return max(left, overhang), overhang, TICK_PADDING + (2 * line_height if names[0] else line_height) - 2


def build_axis(
    page: Page, box: Box, viewport: Viewport, axis: int, ticks: AxisTicks, name: str, min_x: float = 0
) -> Axis:
    """Return the tick labels and name of one axis, in page coordinates around the plot's `box`.

    An x label that would extend left of `min_x` is omitted.
    """
    size, color, marks = ticks.size, page.theme.muted, []
    for value, label, width in zip(ticks.values, ticks.labels, ticks.widths, strict=True):
        offset = (value - viewport.extent.low[axis]) / viewport.units_per_point[axis]
        if axis == 1:
            xy = box.left - TICK_PADDING, box.bottom - offset + HALF_CAP_HEIGHT * size
            marks.append((value, Text(xy, label, size, color, width, "right")))
        elif min_x + width / 2 <= box.left + offset <= page.width - width / 2:
            xy = box.left + offset, box.bottom + TICK_PADDING + 0.8 * size
            marks.append((value, Text(xy, label, size, color, width, "center")))
    if not name:
        return Axis(None, tuple(marks))
    name, name_size = page.typesetter.fit_text(name, size, viewport.size[axis])
    if axis == 1:
        xy = box.left - TICK_PADDING - max(ticks.widths) - 0.5 * size, box.top + box.height / 2
    else:
        xy = box.left + box.width / 2, box.bottom + TICK_PADDING + 2.05 * size
    width = page.typesetter.measure_width(name, name_size)
    return Axis(Text(xy, name, name_size, page.theme.foreground, width, "center", rotated=axis == 1), tuple(marks))


def compute_bounding_box(box: Box, texts: Sequence[Text]) -> Box:
    """Return the smallest box that contains a plot's `box` and the `texts` of its axes."""
    left, top, right, bottom = box.left, box.top, box.right, box.bottom
    for text in texts:
        x, y = text.xy
        left_width = text.size if text.rotated else text.width if text.align == "right" else text.width / 2
        left, right = min(left, x - left_width), max(right, x + left_width if text.align == "center" else x)
        top, bottom = min(top, y - 0.76 * text.size), max(bottom, y + 0.3 * text.size)
    return Box(left, top, right - left, bottom - top)


def add_axis_labels(page: Page, box: Box, axes: Sequence[Axis | None]) -> None:
    """Add the panel with the text of `axes`, around a plot's `box`."""
    texts = [text for axis in axes if axis for text in axis.texts]
    layer = StaticLayer("axis_labels", lambda builder: builder.marks.extend(texts))
    page.add_panel("axes", compute_bounding_box(box, texts), layer)


@register_layer()
class GridLayer(BackgroundLayer):
    """The grid, the line of a one-dimensional plot, and the frame."""

    name, z_order = "grid", 2

    @property
    def is_enabled(self) -> bool:
        return not self.projection.cube

    @cached_property
    def ticks(self) -> list[AxisTicks]:
        axes = range(self.projection.axis_count)
        is_grid = self.context.is_hand_sized and not self.context.dataset.is_distance_matrix  # it has no coordinates
        return [AxisTicks(self.plot.page, self.viewport, axis, is_grid) for axis in axes]

    def draw_marks(self, builder: MarkBuilder, state: bool) -> None:
        viewport, theme, options, ticks = self.viewport, builder.theme, self.context.options, self.ticks
        (left, bottom), (right, top) = viewport.extent.low, viewport.extent.high
        if options.is_visible("grid", self.context.is_hand_sized and len(ticks) > 1):
            lines = [join_segments([x, bottom], [x, top]) for x in ticks[0].values]
            lines += [join_segments([left, y], [right, y]) for y_ticks in ticks[1:] for y in y_ticks.values]
            # A requested grid is dark enough to survive photocopying.
            builder.add_line(np.vstack(lines), theme.foreground, 1, alpha=0.28 if "grid" in options.show else 0.1)
        if len(ticks) == 1:
            builder.add_line([[left, 0], [right, 0]], theme.get_gray(0.5), 1)
        if options.is_visible("axes"):
            inset = 1 / min(self.plot.page.zoom, 1)  # one pixel, so that snapping to pixels cannot clip the line
            corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]) * np.subtract(viewport.size, 2 * inset) + inset
            builder.add_line(viewport.from_screen(corners), theme.get_gray(0.2), 1)


class ArrowLayout(NamedTuple):
    """Arrows that start at (0, 0), and their names, in screen units."""

    tips: Floats
    names: list[tuple[str, float]]  # text and size
    name_starts: Floats  # the midpoint of the edge of each name that faces its arrow
    boxes: Floats  # (x, y, half width, half height) of each name, then of samples along the shafts


@register_layer()
class LoadingArrowLayer(BackgroundLayer):
    """An arrow for each of the columns that weigh most in two principal components, in an empty part of the plot."""

    name, part, z_order = "arrows", "arrows", 3

    @property
    def is_enabled(self) -> bool:
        return not self.projection.cube and bool(self.projection.loading_arrows)

    @property
    def reserved_boxes(self) -> Sequence[Floats]:
        return list(self._layout[0].boxes + np.r_[self._layout[1], 0, 0]) if self._layout else ()

    def draw_marks(self, builder: MarkBuilder, state: bool) -> None:
        if not self._layout:
            return
        (layout, origin), color, head_length = self._layout, builder.theme.muted, 7 * self.mark_scale

        def to_xy(offsets: Floats) -> Floats:
            return self.viewport.from_screen(origin + offsets)

        directions = layout.tips / np.hypot(*layout.tips.T)[:, None]
        has_leader = np.hypot(*(layout.name_starts - layout.tips).T) > 2 * ARROW_NAME_GAP
        with anchor_marks(builder, tuple(to_xy(np.zeros(2)).tolist())):
            leaders = join_segments(layout.tips[has_leader], layout.name_starts[has_leader])
            builder.add_line(to_xy(leaders), builder.theme.get_gray(0.35), 0.8)
            for (name, size), box in zip(layout.names, layout.boxes, strict=False):
                builder.add_text(to_xy(box[:2]), name, size, color, "center", center_vertically=True)
            shafts = join_segments(np.zeros(2), layout.tips - 0.8 * head_length * directions)
            builder.add_line(to_xy(shafts), color, 1.4)
            heads = (build_arrowhead(*arrow, head_length) for arrow in zip(layout.tips, directions, strict=True))
            builder.add_polygons(map(to_xy, heads), color)

    @cached_property
    def _layout(self) -> tuple[ArrowLayout, Floats] | None:
        """The layout and its origin. While they cover points, smaller text is tried, and then fewer arrows."""
        arrows, viewport, best, best_cost = self.projection.loading_arrows, self.viewport, None, np.inf
        if min(viewport.size) < MIN_SIDE_FOR_ARROWS:
            return None
        occupancy = _compute_occupancy(self.projection.points, self._get_centroid_outlines(), viewport)
        for count, scale in product(range(len(arrows), min(len(arrows), 2) - 1, -1), (0.82, 0.66)):
            size = max(round(scale * viewport.text_size), 9)
            subset = dict(islice(arrows.items(), count))
            layout = _layout_arrows(subset, size, 0.4 * viewport.size[0], self.plot.page.typesetter)
            origin, cost = _find_emptiest_origin(occupancy, layout.boxes, viewport.size)
            if cost < 0.5 * best_cost:
                best, best_cost = (layout, origin), cost
            if best_cost < 1:
                break
        return best

    def _get_centroid_outlines(self) -> Floats:
        """Return screen positions that cover the markers of the centroids, at a sample of the steps and the last."""
        steps = self.context.steps[:: -(len(self.context.steps) // 40 + 1)]
        screen_xy = self.viewport.to_screen(np.vstack([self.plot.project_centroids(step) for step in steps]))
        offsets = self.plot.centroid_radius * np.array(list(product((-0.8, 0, 0.8), repeat=2)))
        return (screen_xy[:, None] + offsets).reshape(-1, 2)


def _layout_arrows(arrows: dict[str, Floats], size: float, max_width: float, typesetter: Typesetter) -> ArrowLayout:
    """Put each name on the side that its arrow points to: on the other side it would mark the column's low end."""
    tips = np.array(list(arrows.values()))
    tips *= MAX_ARROW_LENGTH * size / np.hypot(*tips.T).max()
    shafts, sides = np.linspace(0 * tips, tips, 12).reshape(-1, 2), np.where(tips[:, 0] < 0, -1, 1)
    heights = tips[:, 1].copy()
    for side in (-1, 1):
        heights[sides == side] = _enforce_spacing(heights[sides == side], 1.15 * size)
    is_level = np.abs(shafts[:, 1] - heights[:, None]) < 0.6 * size + ARROW_NAME_GAP  # shape (names, shaft samples)
    offsets = np.maximum((is_level * sides[:, None] * shafts[:, 0]).max(axis=1), np.abs(tips[:, 0])) + ARROW_NAME_GAP
    names = [typesetter.fit_text(name, size, min(MAX_ARROW_NAME_WIDTH * size, max_width)) for name in arrows]
    half_sizes = np.array([Label(text, 0, 0, text_size).measure_half_size(typesetter) for text, text_size in names])
    name_boxes = np.column_stack([sides * (offsets + half_sizes[:, 0]), heights, half_sizes])
    shaft_boxes = np.column_stack([shafts, np.full_like(shafts, 3)])
    return ArrowLayout(tips, names, np.column_stack([sides * offsets, heights]), np.vstack([name_boxes, shaft_boxes]))


def _enforce_spacing(values: Floats, spacing: float) -> Floats:
    """Return `values` moved at least `spacing` apart, in the same order: the mean of pushing them up and down."""
    ranks = np.argsort(np.argsort(values))
    slack = np.sort(values) - spacing * np.arange(len(values))
    monotonic: Floats = (np.maximum.accumulate(slack) + np.minimum.accumulate(slack[::-1])[::-1]) / 2
    return monotonic[ranks] + spacing * ranks


def _compute_occupancy(points: Floats, centroid_xy: Floats, viewport: Viewport) -> Floats:
    """Return a summed-area table of the points, of midpoints, where centroids may pass, and of `centroid_xy`."""
    screen_xy = viewport.to_screen(points[:: len(points) // 5000 + 1])
    midpoints = (screen_xy + np.roll(screen_xy, len(screen_xy) // 3, axis=0)) / 2
    edges = [np.arange(0, side + OCCUPANCY_BIN_SIZE, OCCUPANCY_BIN_SIZE) for side in viewport.size]
    counts = np.histogramdd(screen_xy, edges)[0] + 0.3 * np.histogramdd(midpoints, edges)[0]
    counts += CENTROID_WEIGHT * (np.histogramdd(centroid_xy, edges)[0] > 0)
    return np.pad(counts, (1, 0)).cumsum(axis=0).cumsum(axis=1)


def _find_emptiest_origin(occupancy: Floats, boxes: Floats, size: tuple[float, float]) -> tuple[Floats, float]:
    """Return the origin at which `boxes` cover the fewest points, and that count. Ties go to a top corner."""
    lows, highs = boxes[:, :2] - boxes[:, 2:], boxes[:, :2] + boxes[:, 2:]
    first, last = ARROW_EDGE_MARGIN - lows.min(axis=0), size - highs.max(axis=0) - ARROW_EDGE_MARGIN
    if (last < first).any():
        return first, np.inf
    fractions = np.stack(np.meshgrid(np.linspace(0, 1, 17), np.linspace(0, 1, 13)), axis=-1).reshape(-1, 2)
    origins = first + fractions * (last - first)
    (left, bottom), (right, top) = (
        ((origins[:, None] + corners) / OCCUPANCY_BIN_SIZE).astype(int).clip(0, np.subtract(occupancy.shape, 1)).T
        for corners in (lows - 3, highs + 3 + OCCUPANCY_BIN_SIZE)
    )
    counts = (occupancy[right, top] - occupancy[left, top] - occupancy[right, bottom] + occupancy[left, bottom]).sum(0)
    best = (counts + 0.1 * (1 - fractions[:, 1]) - 0.4 * np.abs(fractions - 0.5).sum(axis=1)).argmin()
    return origins[best], float(counts[best])
