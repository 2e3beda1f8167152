"""Layers for the Voronoi cells of the centroids, their boundaries, and the construction of one boundary."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kmeans_viz.algorithms.snapshot import PhaseRole
from kmeans_viz.algorithms.voronoi import Boundary, VoronoiDiagram
from kmeans_viz.arrays import Floats
from kmeans_viz.graphics.marks import MarkBuilder
from kmeans_viz.model.context import Step
from kmeans_viz.narration.examples import choose_example_boundary
from kmeans_viz.views.scatter.plot import (
    MEASURING_TRANSITIONS,
    NO_POINTS,
    NO_SEGMENTS,
    Frame,
    Obstacles,
    ScatterLayer,
    ScatterPlot,
    ease_progress,
    join_segment_array,
    register_layer,
)

STALE_TINT = 0.45  # of the cells in an update step, whose centroids have moved on
RIGHT_ANGLE_SIZE = 17
EQUAL_LENGTH_TICK_SIZE = 7


class CellState(NamedTuple):
    diagram: VoronoiDiagram
    tint: float


class Construction(NamedTuple):
    """Geometric marks, in plot coordinates. Segments have shape (m, 2, 2)."""

    guides: Floats  # dashed segments
    right_angles: Floats  # shape (m, 4, 2)
    ticks: Floats = NO_SEGMENTS  # mark equal lengths
    midpoints: Floats = NO_POINTS
    arms: Floats = NO_SEGMENTS  # from one position on a boundary to the centroid of each of `clusters`
    clusters: tuple[int, ...] = ()


def project_onto_segments(segments: Floats, positions: Floats) -> Floats:
    """Return the point of each segment that is nearest to the corresponding position."""
    starts, vectors = segments[:, 0], segments[:, 1] - segments[:, 0]
    squared_lengths = (vectors**2).sum(axis=1)
    fractions = ((positions - starts) * vectors).sum(axis=1) / np.where(squared_lengths, squared_lengths, 1)
    return starts + np.clip(fractions, 0, 1)[:, None] * vectors


class Bisector:
    """One boundary, as the set of positions equidistant from two centroids. Attributes are in screen coordinates."""

    def __init__(self, boundary: Boundary, centroids: Floats, plot: ScatterPlot) -> None:
        self._clusters, self._projection, self._viewport = boundary.pair, plot.context.projection, plot.viewport
        self._centroids = plot.viewport.to_screen(centroids[list(boundary.pair)])
        self._midpoint = self._centroids.mean(axis=0)
        self.centroid_distance = float(np.hypot(*(self._centroids[1] - self._centroids[0])))
        self._segment = plot.viewport.to_screen([boundary.start, boundary.end])
        self._foot = project_onto_segments(self._segment[None], self._midpoint[None])[0]
        lengths = np.hypot(*(self._segment - self._foot).T)
        self._length = float(lengths.max())  # from the foot to the farther end of the boundary
        self._direction = (self._segment[lengths.argmax()] - self._foot) / (self._length or 1)

    def build_construction(self) -> Construction:
        """Return the segment between the centroids, its equal halves and, if it is drawn as one, the right angle."""
        scale, metric, distance = (
            self._viewport.mark_scale,
            self._projection.metric.distance_name,
            self.centroid_distance,
        )
        midpoint, ticks, right_angles = self._midpoint, [], []
        guides = [(centroid, midpoint) for centroid in self._centroids]
        if metric == "cosine":
            midpoint = self._viewport.to_screen(self._projection.origin)
            guides = [(midpoint, centroid) for centroid in self._centroids]
        elif metric == "manhattan":
            corners = [np.array([midpoint[0], centroid[1]]) for centroid in self._centroids]
            guides = [*zip(self._centroids, corners, strict=True), *((corner, midpoint) for corner in corners)]
        elif distance:
            along = (self._centroids[1] - self._centroids[0]) / distance
            if distance > 110 * scale:
                normal = EQUAL_LENGTH_TICK_SIZE * scale * along[::-1] * [-1, 1]
                ticks = [(quarter - normal, quarter + normal) for quarter in (self._centroids + midpoint) / 2]
            side = min(RIGHT_ANGLE_SIZE * scale, distance / 2 - 16 * scale)
            if self._projection.has_right_angles and side > 6 * scale:
                right_angles = [
                    midpoint + side * np.array([0 * along, along, along + self._direction, self._direction])
                ]
            if np.hypot(*(self._foot - midpoint)) > 0.5:  # a third cell covers this part of the bisector
                guides.append((midpoint, self._foot))
        return Construction(
            guides=self._viewport.from_screen(np.reshape(guides, (-1, 2, 2))),
            right_angles=self._viewport.from_screen(np.reshape(right_angles, (-1, 4, 2))),
            ticks=self._viewport.from_screen(np.reshape(ticks, (-1, 2, 2))),
            midpoints=self._viewport.from_screen(midpoint[None]),
            clusters=self._clusters,
        )

    def trace_boundary(self, progress: float) -> tuple[Construction, Floats]:
        """Return the construction for a position that slides along the boundary, and the segment (1, 2, 2) it leaves.

        As `progress` nears 1, that segment extends to the whole boundary.
        """
        fraction, extension = ease_progress(progress, 0.1, 0.85), ease_progress(progress, 0.8)
        travel = min(0.7 * self._length, max(0.6 * self.centroid_distance, 110 * self._viewport.mark_scale))
        position = self._foot + fraction * travel * self._direction
        arms = self._viewport.from_screen([(position, centroid) for centroid in self._centroids])
        construction = Construction(NO_SEGMENTS, np.empty((0, 4, 2)), arms=arms, clusters=self._clusters)
        traced, whole = np.array([self._foot, position]), self._segment[np.argsort(self._segment @ self._direction)]
        return construction, self._viewport.from_screen([traced + extension * (whole - traced)])


class PartitionLayer[S](ScatterLayer[S]):
    """A layer that shows the partition of the previous step until the new boundaries are complete."""

    def interpolate_state(self, previous: S | None, current: S | None, frame: Frame) -> S | None:
        return previous if frame.is_recoloring or frame.motion is PhaseRole.PREVIEW else current

    def adapt_state(self, state: S | None, frame: Frame) -> S | None:
        return None if frame.transition in MEASURING_TRANSITIONS or frame.transition == "another_start" else state


@register_layer("cells")
class CellLayer(PartitionLayer[CellState]):
    """The Voronoi cells, each tinted in its cluster's color."""

    name, part, z_order = "cells", "cells", 0

    @property
    def is_enabled(self) -> bool:
        return not self.projection.cube

    def compute_state(self, step: Step) -> CellState | None:
        if not step.round_number:
            return None
        return CellState(self.plot.get_diagram(step.round_number)[0], get_cell_tint(step))

    def draw_marks(self, builder: MarkBuilder, state: CellState) -> None:
        theme = builder.theme
        for cluster, polygons in enumerate(state.diagram.polygons):
            if theme.is_transparent:
                builder.add_polygons(polygons, theme.get_color(cluster), alpha=theme.tint * state.tint)
            else:  # an opaque color is faster to draw, and exact in a GIF
                builder.add_polygons(polygons, theme.get_tint(cluster, state.tint))


def get_cell_tint(step: Step) -> float:
    return STALE_TINT if step.role is PhaseRole.UPDATE else 1.0


@register_layer("cells")
class OldBoundaryLayer(PartitionLayer[Floats]):
    """In an update step, the boundaries of the centroids' previous positions."""

    name, part, z_order = "old_boundaries", "boundaries", 51

    def compute_state(self, step: Step) -> Floats | None:
        return self.plot.get_diagram(step.round_number)[1] if step.role is PhaseRole.UPDATE else None

    def draw_marks(self, builder: MarkBuilder, state: Floats) -> None:
        builder.add_line(join_segment_array(state), builder.theme.get_gray(0.26), 1.6 * self.mark_scale)


@register_layer("cells")
class BoundaryLayer(PartitionLayer[Floats]):
    """The boundaries between cells, as segments (m, 2, 2)."""

    name, part, z_order = "boundaries", "boundaries", 53

    def __init__(self, plot: ScatterPlot) -> None:
        super().__init__(plot)
        self.get_bisector = lru_cache(1)(self._choose_bisector)

    def compute_state(self, step: Step) -> Floats | None:
        is_current = step.round_number and step.role is not PhaseRole.UPDATE
        return self.plot.get_diagram(step.round_number)[1] if is_current else None

    def interpolate_state(self, previous: Floats | None, current: Floats | None, frame: Frame) -> Floats | None:
        """Grow each boundary from its point nearest to the midpoint of its two centroids."""
        if frame.motion is not PhaseRole.PREVIEW or current is None:
            return super().interpolate_state(previous, current, frame)
        pairs = [boundary.pair for boundary in self.plot.get_diagram(frame.step.round_number)[0].boundaries]
        midpoints = self.plot.project_centroids(frame.step)[np.array(pairs, int).reshape(-1, 2)].mean(axis=1)
        to_screen = self.viewport.to_screen
        origins = self.viewport.from_screen(project_onto_segments(to_screen(current), to_screen(midpoints)))[:, None]
        segments: Floats = origins + ease_progress(frame.progress) * (current - origins)
        if frame.transition == "divide" and (bisector := self.get_bisector(frame.step)):  # "bisect" has drawn it
            return np.vstack([segments, bisector.trace_boundary(1)[1]])
        return segments

    def adapt_state(self, state: Floats | None, frame: Frame) -> Floats | None:
        if frame.transition == "bisect" and (bisector := self.get_bisector(frame.step)):
            return bisector.trace_boundary(frame.progress)[1]
        return super().adapt_state(state, frame)

    def draw_marks(self, builder: MarkBuilder, state: Floats) -> None:
        is_example = len(state) == 1 and self.context.trace.k > 2  # it must differ from its label's leader line
        width = (4 if is_example else 2.2 if len(state) < 20 else 1.5) * self.mark_scale
        builder.add_line(join_segment_array(state), builder.theme.foreground, width)

    def get_obstacles(self, step: Step) -> Obstacles:
        return Obstacles() if (segments := self.get_step_state(step)) is None else Obstacles(segments=segments)

    def _choose_bisector(self, step: Step) -> Bisector | None:
        """Return the boundary that is the clearest example of how all are constructed."""
        centroids, diagram = self.plot.project_centroids(step), self.plot.get_diagram(step.round_number)[0]
        boundary = choose_example_boundary(diagram.boundaries, centroids, self.projection)
        return Bisector(boundary, centroids, self.plot) if boundary else None
