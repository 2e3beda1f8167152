"""Layers for a scatter plot of three columns: walls with axes, boundary planes, and stems under the centroids."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from kmeans_viz.algorithms.snapshot import PhaseRole
from kmeans_viz.arrays import Floats
from kmeans_viz.graphics.marks import MarkBuilder, build_circle, join_segments
from kmeans_viz.i18n.translator import Translator
from kmeans_viz.model.context import RunContext, Step
from kmeans_viz.model.projectors import BoundaryPlanes, CubeProjector
from kmeans_viz.views.charts import compute_ticks, format_tick_labels
from kmeans_viz.views.scatter.cells import CellLayer, CellState
from kmeans_viz.views.scatter.centroids import get_centroid_state
from kmeans_viz.views.scatter.markers import DASHES, get_line_theme
from kmeans_viz.views.scatter.plot import BackgroundLayer, Frame, ScatterLayer, ease_progress, register_layer

PADDING = 4
TICK_TEXT_SCALE = 0.82  # relative to the axis names
MIN_FORESHORTENING = 0.55  # the ticks of a floor edge still fit when it appears this much shorter
VERTICAL_AXIS = 2
MAX_POINTS_FOR_ORBITS = 500  # every frame of an orbit stores all points, so a larger run orbits only once

UNIT_CIRCLE = build_circle(16)[:-1]


class AxisLabel(NamedTuple):
    """A text centered on (x, y), in screen coordinates."""

    text: str
    size: float
    x: float
    y: float
    half_width: float
    half_height: float
    is_name: bool = False
    is_rotated: bool = False

    def has_overlap(self, other: AxisLabel) -> bool:
        return (
            abs(self.x - other.x) < self.half_width + other.half_width + 2
            and abs(self.y - other.y) < self.half_height + other.half_height
        )


class StemState(NamedTuple):
    floor_positions: Floats
    centroids: Floats
    scales: tuple[float, ...] = ()  # as in CentroidState


def find_orbit_steps(context: RunContext) -> frozenset[int]:
    """Return the indices of the steps after which the camera orbits a cube: the data, the first planes, the result."""
    if not context.projection.cube or context.selected_point is not None:
        return frozenset()
    trace, last = context.trace, len(context.steps) - 1
    if len(trace.points) > MAX_POINTS_FOR_ORBITS:
        return frozenset([last])
    has_planes = "cells" in trace.spec.layer_names and context.projection.has_planes(trace.k)
    assignments = [step.index for step in context.steps if has_planes and step.role is PhaseRole.ASSIGN]
    return frozenset([0, *assignments[:1], last])


class CubeLayer[S](ScatterLayer[S]):
    """A layer that exists only if the projection is a cube."""

    @property
    def is_enabled(self) -> bool:
        return self.projection.cube is not None

    @property
    def cube(self) -> CubeProjector:
        assert self.projection.cube
        return self.projection.cube

    def get_corner(self, *axes: int) -> Floats:
        """Return the corner reached from the farthest one, where the three walls meet, by moving along `axes`."""
        is_high = self.cube.view_direction < 0
        is_high[list(axes)] ^= True
        return np.where(is_high, self.cube.high, self.cube.low)


@register_layer()
class WallLayer(CubeLayer[bool], BackgroundLayer):
    """The floor and the two far walls, with their grid, and the ticks and names along three edges."""

    name, z_order = "walls", 1

    @property
    def reserved_boxes(self) -> Sequence[Floats]:
        return [np.array(label[2:6]) for label in self._labels]

    def draw_marks(self, builder: MarkBuilder, state: bool) -> None:
        theme, project, outlines, grid = builder.theme, self.cube.project_xyz, [], []
        # The floor is the darkest, as if lit from above.
        for first, second, gray in [(1, 2, 0.045), (0, 2, 0.02), (0, 1, 0.08)]:
            outlines.append(
                project(np.array([self.get_corner(*axes) for axes in [(), [first], [first, second], [second]]]))
            )
            for along, across in [(first, second), (second, first)]:
                ends = (self._get_tick_positions(self.get_corner(*axes), along) for axes in [(), [across]])
                grid.append(join_segments(*map(project, ends)))
            builder.add_polygons(outlines[-1:], theme.get_gray(gray))
        if self.context.options.is_visible("grid"):
            builder.add_line(np.vstack(grid), theme.get_gray(0.16), 1)
        builder.add_line(join_segments(outlines, np.roll(outlines, 1, axis=1)), theme.get_gray(0.36), 1)
        for label in self._labels:
            color, xy = theme.foreground if label.is_name else theme.muted, self.viewport.from_screen(label[2:4])
            builder.add_text(
                xy, label.text, label.size, color, "center", center_vertically=True, rotated=label.is_rotated
            )

    @property
    def _tick_size(self) -> float:
        return round(TICK_TEXT_SCALE * self.viewport.text_size)

    @cached_property
    def _ticks(self) -> list[tuple[list[float], list[str]]]:
        """The values and labels of each axis."""
        cube, scales = self.cube, (MIN_FORESHORTENING, MIN_FORESHORTENING, 1.3)
        lengths = cube.side_lengths / self.viewport.units_per_point[0] * scales / self._tick_size
        edges = zip(cube.low.tolist(), cube.high.tolist(), lengths.round(1).tolist(), strict=True)
        return [_choose_ticks(*edge, self.context.options.translator) for edge in edges]

    @cached_property
    def _labels(self) -> list[AxisLabel]:
        """The labels of the floor's two front edges and the left vertical edge. Names take priority over ticks."""
        if not self.context.options.is_visible("axes"):
            return []
        front, *side_corners = self._to_screen(
            np.array([self.get_corner(0, 1), self.get_corner(1), self.get_corner(0)])
        )
        left_axis = int(side_corners[1][0] < side_corners[0][0])
        ticks = self._place_ticks(VERTICAL_AXIS, self.get_corner(1 - left_axis), np.array([-1.0, 0]))
        names, split_x = [self._place_vertical_name(ticks)], self._compute_name_split(front[0], left_axis)
        for axis, corner in enumerate(side_corners):
            sign, edge = -1 if axis == left_axis else 1, np.abs(corner - front)
            axis_ticks = self._place_ticks(
                axis, self.get_corner(0, 1), edge[::-1] * (sign, -1) / (np.hypot(*edge) or 1)
            )
            names.append(self._place_floor_name(axis, front, edge, sign, split_x, axis_ticks))
            ticks += axis_ticks
        (width, height), labels = self.viewport.size, list[AxisLabel]()
        for label in names + ticks:
            fits = label.half_width <= label.x <= width - label.half_width and label.half_height <= label.y <= height
            if label.text and fits and not any(map(label.has_overlap, labels)):
                labels.append(label)
        return labels

    def _get_tick_positions(self, corner: Floats, axis: int) -> Floats:
        """Return the positions (m, 3) of the ticks on the edge through `corner` along `axis`."""
        positions = np.tile(corner, (len(self._ticks[axis][0]), 1))
        positions[:, axis] = self._ticks[axis][0]
        return positions

    def _to_screen(self, xyz: Floats) -> Floats:
        return self.viewport.to_screen(self.cube.project_xyz(xyz))

    def _place_ticks(self, axis: int, corner: Floats, normal: Floats) -> list[AxisLabel]:
        texts, size = self._ticks[axis][1], self._tick_size
        half_sizes = np.array([(self.plot.page.typesetter.measure_width(text, size) / 2, 0.5 * size) for text in texts])
        offsets = normal * (PADDING + half_sizes @ np.abs(normal))[:, None]
        boxes = np.hstack([self._to_screen(self._get_tick_positions(corner, axis)) + offsets, half_sizes]).tolist()
        return [AxisLabel(text, size, *box) for text, box in zip(texts, boxes, strict=True)]

    def _fit_name(self, axis: int, max_width: float) -> tuple[str, float, float]:
        """Return the text, size and half width of the name of `axis`."""
        typesetter = self.plot.page.typesetter
        text, size = typesetter.fit_text(self.cube.axis_names[axis], self.viewport.text_size, max_width)
        return text, size, typesetter.measure_width(text, size) / 2

    def _place_vertical_name(self, ticks: list[AxisLabel]) -> AxisLabel:
        height = self.viewport.size[1]
        text, size, half_length = self._fit_name(VERTICAL_AXIS, 0.72 * height)
        x = max(min(tick.x - tick.half_width for tick in ticks) - PADDING - 0.6 * size, 0.6 * size)
        y = min(max((ticks[0].y + ticks[-1].y) / 2, half_length), height - half_length - 2)
        return AxisLabel(text, size, x, y, 0.6 * size, half_length, is_name=True, is_rotated=True)

    def _compute_name_split(self, front_x: float, left_axis: int) -> float:
        """Return the x that separates the two floor axis names: the front corner, if both names then fit."""
        width, size = self.viewport.size[0], self.viewport.text_size
        left_width, right_width = (
            self.plot.page.typesetter.measure_width(self.cube.axis_names[axis], size) + 3 * PADDING - 1
            for axis in (left_axis, 1 - left_axis)
        )
        scale = min(width / (left_width + right_width), 1)
        return min(max(front_x, scale * left_width), width - scale * right_width)

    def _place_floor_name(
        self, axis: int, front: Floats, edge: Floats, sign: int, split_x: float, ticks: list[AxisLabel]
    ) -> AxisLabel:
        """Place a horizontal name in the corner of the plot that its `edge` leaves empty. `sign` is -1 on the left."""
        (dx, dy), border_x = edge.tolist(), 0 if sign < 0 else self.viewport.size[0]
        # Offsets are measured outwards from the front corner.
        min_offset, max_offset = sign * (split_x - front[0]) + 2 * PADDING, sign * (border_x - front[0]) - 2
        text, size, half_width = self._fit_name(axis, max(max_offset - min_offset, 1))
        tick_width = 2 * max(tick.half_width for tick in ticks)
        steepness = min(max(3 * dy / (dx or 1) - 2, 0), 1)  # the name goes beside a steep edge, not under it
        offset = max(0.62 * dx + tick_width / 2 - half_width / 2, steepness * (0.4 * dx + 1.5 * tick_width), min_offset)
        offset = min(offset, max_offset - 2 * half_width)
        top = front[1] + dy * min(max(offset - 1.5 * tick_width, 0) / (dx or 1), 1) - PADDING - 1.1 * self._tick_size
        x, y = front[0] + sign * (offset + half_width), max(top - 0.6 * size, 0.6 * size)
        return AxisLabel(text, size, x, y, half_width, 0.6 * size, is_name=True)


@lru_cache(16)  # ticks are the same for every frame of an orbit
def _choose_ticks(low: float, high: float, length_ems: float, translator: Translator) -> tuple[list[float], list[str]]:
    """Return the densest round values, and their labels, that fit along an edge. There are at least two."""
    candidates = (compute_ticks(low, high, max_count) for max_count in range(7, 1, -1))
    labeled = [(values, format_tick_labels(values, translator)) for values in candidates if len(values) > 1]
    for values, labels in labeled:
        if (high - low) / (values[1] - values[0]) * (0.64 * len(labels[-1]) + 0.5) <= length_ems:
            return values, labels
    return labeled[-1]


@register_layer("cells")
class NearEdgeLayer(CubeLayer[bool]):
    """The three nearest edges of the cube, without which the planes would appear to end in midair."""

    name, z_order = "near_edges", 2

    def adapt_state(self, state: bool | None, frame: Frame) -> bool | None:
        cells = self.plot.get_layer(CellLayer).get_state(frame)
        return True if cells and isinstance(cells.diagram, BoundaryPlanes) else None

    def draw_marks(self, builder: MarkBuilder, state: bool) -> None:
        start = self.cube.project_xyz(self.get_corner(0, 1, 2))
        ends = self.cube.project_xyz(np.array([self.get_corner(0, 1), self.get_corner(0, 2), self.get_corner(1, 2)]))
        builder.add_line(join_segments(start, ends), builder.theme.get_gray(0.3), 1, (2, 3))


@register_layer("cells")
class PlaneLayer(CubeLayer[CellState]):
    """The boundaries between cells, as translucent planes."""

    name, part, z_order = "planes", "boundaries", 3

    def adapt_state(self, state: CellState | None, frame: Frame) -> CellState | None:
        return self.plot.get_layer(CellLayer).get_state(frame)

    def draw_marks(self, builder: MarkBuilder, state: CellState) -> None:
        faces = state.diagram.faces.values() if isinstance(state.diagram, BoundaryPlanes) else ()
        for face in faces:
            builder.add_polygons([face], builder.theme.foreground, alpha=0.09 * state.tint)
        outlines = [corner for face in faces for corner in (*face, face[0], (np.nan, np.nan))]
        builder.add_line(outlines, builder.theme.get_gray(0.6 * state.tint), 1.2 * self.mark_scale)


@register_layer("centroids")
class StemLayer(CubeLayer[StemState]):
    """A vertical line from each centroid to its shadow on the floor, where its first two values can be read."""

    name, part, z_order = "stems", "centroids", 72

    def compute_state(self, step: Step) -> StemState:
        return StemState(self.projection.project_to_floor(step.clustered_centroids), self.plot.project_centroids(step))

    def interpolate_state(
        self, previous: StemState | None, current: StemState | None, frame: Frame
    ) -> StemState | None:
        if not (previous and current and frame.motion is PhaseRole.UPDATE):
            return super().interpolate_state(previous, current, frame)
        start, end = previous.floor_positions, current.floor_positions
        return current._replace(floor_positions=start + ease_progress(frame.progress) * (end - start))

    def adapt_state(self, state: StemState | None, frame: Frame) -> StemState | None:
        centroids = get_centroid_state(self.plot, frame)
        return state and StemState(state.floor_positions, centroids.positions, centroids.scales)

    def draw_marks(self, builder: MarkBuilder, state: StemState) -> None:
        theme, (floor_positions, centroids, scales) = get_line_theme(builder.theme), state
        flattening = max(self.cube.view_direction[2], 0.2)
        shadow = 7 * self.mark_scale * UNIT_CIRCLE * (1, flattening) * self.viewport.units_per_point
        clusters = [index for index in range(min(len(centroids), len(floor_positions))) if not scales or scales[index]]
        for cluster in clusters:
            builder.add_polygons([floor_positions[cluster] + shadow], theme.get_color(cluster), theme.foreground, 1)
        stems = join_segments(floor_positions[clusters], centroids[clusters])
        builder.add_line(stems, theme.foreground, 1.3 * self.mark_scale, DASHES)
