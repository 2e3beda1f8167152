"""Layers that explain a step: spokes, geometric constructions, measured distances, point names and the notice.

They also draw the named transitions that introduce the first iteration:

- "compare" and "share": the distances, or memberships, of one example point.
- "bisect": a position that slides along one boundary, equidistant from two centroids.
- "square" and "sum": the squared distance of one point, and then of several, as squares.
"""

from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from kmeans_viz.algorithms.distances import assign_to_nearest
from kmeans_viz.algorithms.snapshot import PhaseRole
from kmeans_viz.algorithms.spec import Capability
from kmeans_viz.arrays import Floats, Ints
from kmeans_viz.graphics.marks import MarkBuilder, group_by_key
from kmeans_viz.model.context import Step
from kmeans_viz.narration.examples import (
    EXAMPLE_DIGITS,
    PointDistances,
    choose_divided_point,
    choose_example_points,
    compute_square_corners,
    explain_point,
    format_point_cost,
)
from kmeans_viz.views.scatter.cells import BoundaryLayer, Construction
from kmeans_viz.views.scatter.centroids import CentroidLayer, CentroidState, get_centroid_state
from kmeans_viz.views.scatter.labels import Label, Measurement, draw_labels
from kmeans_viz.views.scatter.markers import DASHES, get_line_theme
from kmeans_viz.views.scatter.placement import FORBIDDEN
from kmeans_viz.views.scatter.plot import (
    NO_POINTS,
    Frame,
    LabelLayer,
    Obstacles,
    ScatterLayer,
    ScatterPlot,
    ease_progress,
    join_segment_array,
    register_layer,
)
from kmeans_viz.views.scatter.points import PointLayer, select_tied_points

MAX_UNSAMPLED_SPOKES, SPOKE_SAMPLE_SIZE = 500, 200
MAX_THICK_SPOKES = 60
SPOKE_WEIGHT_THRESHOLDS, SPOKE_WIDTH_SCALES = (0.15, 0.4, 0.7), (0.6, 0.8, 1.0, 1.8)
NAME_RING_OFFSET = 6


class SpokeState(NamedTuple):
    segments: Floats  # shape (m, 2, 2), from a point to a centroid
    clusters: Ints
    weights: Floats | None = None  # from 0 to 1, if the spokes differ in weight


class SquareState(NamedTuple):
    sides: Floats  # shape (m, 2, 2), from a point to its centroid
    clusters: Ints
    corners: Floats  # shape (m, 4, 2)


class Probe(NamedTuple):
    """The distances of one point, with their placed labels and the right triangle to its nearest centroid, if any."""

    point: PointDistances
    labels: tuple[Label, ...] = ()
    triangle: Construction | None = None


class ProbeState(NamedTuple):
    point_xy: Floats
    centroids: Floats  # those to draw a line to, nearest first
    is_nearest: tuple[bool, ...]
    fraction: float  # of each line that is drawn
    is_example: bool  # if so, the layer of points is dimmed, so the point is drawn again


class NameState(NamedTuple):
    names: tuple[Label, ...]
    measurements: tuple[Label, ...]


class NoticeState(NamedTuple):
    text: str
    points: Floats  # this and the other fields are obstacles
    centroids: Floats
    labels: tuple[Label, ...]


@register_layer("centroids")
class SpokeLayer(ScatterLayer[SpokeState]):
    """A line from each point to its centroid. Unassigned points have a gray line to the nearest centroid."""

    name, part, z_order = "spokes", "spokes", 50

    @property
    def is_useful(self) -> bool:
        """Whether update steps have spokes by default. They are invisible on a density image."""
        return not self.context.is_dense

    @property
    def _is_crowded(self) -> bool:
        """Whether there are so many spokes that they compete with the arrows of moving centroids."""
        return self.context.supports(Capability.LLOYD_STEPS) and not self.context.is_hand_sized

    def compute_state(self, step: Step) -> SpokeState | None:
        is_clutter = step.round_number > 1 and self._is_crowded
        is_visible = step.centroid_count and self._is_visible(step.role is PhaseRole.UPDATE and not is_clutter)
        return self.build_spokes(step, self.select_points(step)[0]) if is_visible else None

    def select_points(self, step: Step) -> tuple[Ints, bool]:
        """Return the indices of the points that have a spoke, and whether they are a sample."""
        count = len(self.context.trace.points)
        is_sample = count > MAX_UNSAMPLED_SPOKES
        indices = (
            np.random.default_rng(0).choice(count, SPOKE_SAMPLE_SIZE, replace=False) if is_sample else np.arange(count)
        )
        return indices[~np.isin(indices, list(step.relocations.values()))], is_sample

    def build_spokes(self, step: Step, indices: Ints) -> SpokeState:
        labels = targets = step.point_labels[indices]
        if (labels < 0).any():
            points = self.context.trace.points[indices]
            targets = assign_to_nearest(points, step.clustered_centroids, self.projection.metric).labels
        return SpokeState(self.plot.connect_points(step, indices, targets), labels)

    def interpolate_state(
        self, previous: SpokeState | None, current: SpokeState | None, frame: Frame
    ) -> SpokeState | None:
        return None if frame.motion is PhaseRole.INIT else super().interpolate_state(previous, current, frame)

    def adapt_state(self, state: SpokeState | None, frame: Frame) -> SpokeState | None:
        if self.overrides.spokes:
            return SpokeState(*self.overrides.spokes)
        if frame.transition == "sum" and (squares := self.plot.get_layer(SquareLayer).get_state(frame)):
            return SpokeState(squares.sides, squares.clusters)
        if frame.transition == "move" and not self._is_visible(not self._is_crowded):
            return None
        if state and self.overrides.hidden_clusters:
            is_visible = ~np.isin(state.clusters, list(self.overrides.hidden_clusters))
            return SpokeState(state.segments[is_visible], state.clusters[is_visible])
        return None if frame.is_measuring else state

    def draw_marks(self, builder: MarkBuilder, state: SpokeState) -> None:
        width, alpha = (1.6, 0.7) if len(state.segments) <= MAX_THICK_SPOKES else (0.8, 0.4)
        levels = 2 if state.weights is None else np.digitize(state.weights, SPOKE_WEIGHT_THRESHOLDS)
        for key, segments in group_by_key(state.segments, state.clusters * len(SPOKE_WIDTH_SCALES) + levels):
            cluster, level = divmod(key, len(SPOKE_WIDTH_SCALES))
            color, scale = get_line_theme(builder.theme).get_color(cluster), SPOKE_WIDTH_SCALES[level]
            line = join_segment_array(segments)
            builder.add_line(line, color, scale * width * self.mark_scale, alpha=min(scale**0.7, 1.4) * alpha)

    def get_obstacles(self, step: Step) -> Obstacles:
        return Obstacles(segments=state.segments[:30]) if (state := self.get_step_state(step)) else Obstacles()

    def get_notice(self, frame: Frame) -> str:
        if frame.is_measuring or self.overrides.spokes or not self.get_state(frame):
            return ""
        (indices, is_sample), translator = self.select_points(frame.step), self.context.translator
        count = translator.format_integer(len(indices))
        return translator.format_message("Lines are drawn for only {n} points", n=count) if is_sample else ""

    def _is_visible(self, is_relevant: bool) -> bool:
        # With the cosine metric, a centroid is not where its spokes would balance.
        by_default = is_relevant and self.is_useful and self.context.scaling.radius is None
        return self.context.options.is_visible("spokes", by_default)


@register_layer("cells")
class SquareLayer(ScatterLayer[SquareState]):
    """Squared distances, as squares on the segments from points to their centroids."""

    name, z_order = "squares", 30

    @cached_property
    def example_points(self) -> list[int]:
        return choose_example_points(self.context)

    def adapt_state(self, state: SquareState | None, frame: Frame) -> SquareState | None:
        indices: Ints
        if frame.transition == "square":
            indices, growth = np.array(self.example_points[:1]), ease_progress(frame.progress, 0.15)
        elif frame.transition == "sum":
            indices, growth = self._sample[: max(round(frame.progress * len(self._sample)), 1)], 1
        else:
            return None
        clusters = frame.step.point_labels[indices]
        sides = self.plot.connect_points(frame.step, indices, clusters)
        return SquareState(sides, clusters, compute_square_corners(sides, self.projection, growth))

    def draw_marks(self, builder: MarkBuilder, state: SquareState) -> None:
        theme, scale = get_line_theme(builder.theme), self.mark_scale
        for cluster, corners in group_by_key(state.corners, state.clusters):
            color = theme.get_color(cluster)
            if self.context.is_dense:  # the cluster's color would be invisible on the density image
                builder.add_polygons(corners, theme.background, theme.foreground, 2 * scale, alpha=0.55)
            elif len(state.corners) == 1:
                builder.add_polygons(corners, color, theme.foreground, 2.4 * scale, alpha=0.45)
            else:
                builder.add_polygons(corners, color, color, 1.2 * scale, alpha=0.16)

    def get_notice(self, frame: Frame) -> str:
        count, translator = len(self.projection.points), self.context.translator
        if frame.transition != "sum" or len(self._sample) == count:
            return ""
        total = translator.format_integer(count)
        return translator.format_message("{shown} of the {n} squares are drawn", shown=len(self._sample), n=total)

    @cached_property
    def _sample(self) -> Ints:
        """The points that get a square in "sum": the examples, and then all others if the run is hand-sized."""
        others = range(len(self.projection.points) if self.context.is_hand_sized else 0)
        return np.array([*dict.fromkeys([*self.example_points, *others])])


@register_layer()
class ProbeLayer(ScatterLayer[ProbeState]):
    """A ring around the measured point, and a line from it to each centroid. The line to the nearest is solid."""

    name, z_order = "probe", 82

    def __init__(self, plot: ScatterPlot) -> None:
        super().__init__(plot)
        self._get_cached_probe = lru_cache(2)(self._measure_point)

    def get_probe(self, frame: Frame) -> Probe | None:
        if frame.transition in ("compare", "square"):
            index = self.plot.get_layer(SquareLayer).example_points[0]
            return self._get_cached_probe(frame.step, index, EXAMPLE_DIGITS, only_nearest=frame.transition == "square")
        if frame.transition == "share":
            return self._get_cached_probe(frame.step, choose_divided_point(frame.step))
        if frame.point is not None:
            return self._get_cached_probe(
                frame.step, frame.point, has_triangle=frame.point == self.context.selected_point
            )
        return None

    def adapt_state(self, state: ProbeState | None, frame: Frame) -> ProbeState | None:
        if not (probe := self.get_probe(frame)):
            return None
        clusters = list(probe.point.distances)[: 1 if frame.transition == "square" else None]
        is_nearest = tuple(cluster in probe.point.nearest for cluster in clusters)
        fraction = ease_progress(frame.progress) if frame.transition in ("compare", "share") else 1
        centroids = self.plot.project_centroids(frame.step)[clusters]
        return ProbeState(probe.point.data_xy, centroids, is_nearest, fraction, is_example=bool(frame.transition))

    def draw_marks(self, builder: MarkBuilder, state: ProbeState) -> None:
        viewport, theme, scale = self.viewport, builder.theme, self.mark_scale
        start, ring_radius = viewport.to_screen(state.point_xy), self.plot.point_radius + 5 * scale
        for centroid, is_nearest in zip(state.centroids[::-1], state.is_nearest[::-1], strict=True):
            vector = viewport.to_screen(centroid) - start
            if (length := np.hypot(*vector)) * state.fraction > ring_radius:
                line = viewport.from_screen([start + ring_radius / length * vector, start + state.fraction * vector])
                builder.add_line(line, theme.background, 6 * scale, alpha=0.75)
                if is_nearest and state.fraction == 1:
                    builder.add_line(line, theme.foreground, 3.6 * scale)
                else:
                    builder.add_line(line, theme.get_gray(0.75), 1.6 * scale, DASHES)
        builder.add_markers(state.point_xy, ring_radius, None, theme.foreground, 2.6 * scale)
        if state.is_example:
            builder.add_markers(state.point_xy, self.plot.point_radius, theme.foreground)

    def _measure_point(
        self, step: Step, index: int, digits: int = 3, only_nearest: bool = False, has_triangle: bool = False
    ) -> Probe:
        point, centroid_layer, triangle = explain_point(step, index, digits), self.plot.get_layer(CentroidLayer), None
        centroids = centroid_layer.remove_optional_labels(centroid_layer.get_step_state(step) or CentroidState())
        measurements = [
            Measurement(text, np.array([point.data_xy, centroids.positions[cluster]]), cluster)
            for cluster, text in point.distances.items()
        ][: 1 if only_nearest else None]
        if has_triangle and point.axis_distances:
            viewport, scale, centroid = self.viewport, self.mark_scale, centroids.positions[point.nearest[0]]
            corner = np.array([centroid[0], point.data_xy[1]])
            legs = np.array([(point.data_xy, corner), (centroid, corner)])
            vectors = viewport.to_screen(legs[:, 0]) - viewport.to_screen(corner)
            if (lengths := np.abs(vectors).max(axis=1)).min() > 10 * scale:
                dx, dy = min(11 * scale, lengths.min() / 2) * np.sign(vectors) * viewport.units_per_point
                triangle = Construction(legs, corner + np.array([[0 * dy, dx, dx + dy, dy]]))
                labeled_legs = np.flatnonzero(lengths > 36 * scale)
                measurements[1:1] = [Measurement(point.axis_distances[leg], legs[leg], -1) for leg in labeled_legs]
        obstacles = centroids.text_labels + centroids.badges
        return Probe(
            point, self.plot.labeler.place_along_segments(measurements, centroids.positions, obstacles), triangle
        )


@register_layer("centroids")
class ConstructionLayer(ScatterLayer[Construction]):
    """The construction of one boundary, or the right triangle of the measured point."""

    name, part, z_order = "construction", "construction", 80

    def compute_state(self, step: Step) -> Construction | None:
        is_first = step.round_number == 1 and step.role is PhaseRole.PREVIEW and self.context.shows_boundaries
        if not (step.phase_spec.has_boundaries and self.context.options.is_visible("construction", is_first)):
            return None
        bisector = self.plot.get_layer(BoundaryLayer).get_bisector(step)
        return bisector.build_construction() if bisector else None

    def adapt_state(self, state: Construction | None, frame: Frame) -> Construction | None:
        if frame.transition == "bisect" and (bisector := self.plot.get_layer(BoundaryLayer).get_bisector(frame.step)):
            return bisector.trace_boundary(frame.progress)[0]
        if probe := self.plot.get_layer(ProbeLayer).get_probe(frame):
            return probe.triangle
        return None if frame.is_measuring or frame.is_recoloring or frame.transition == "divide" else state

    def draw_marks(self, builder: MarkBuilder, state: Construction) -> None:
        theme, scale = get_line_theme(builder.theme), self.mark_scale
        foreground, background = theme.foreground, theme.background
        builder.add_line(join_segment_array(np.vstack([state.guides, state.arms])), background, 5 * scale, alpha=0.75)
        builder.add_polygons(state.right_angles, background, foreground, 2 * scale, alpha=0.7)
        builder.add_line(join_segment_array(state.guides), foreground, 1.9 * scale, DASHES)
        builder.add_line(join_segment_array(state.ticks), foreground, 2.2 * scale)
        for cluster, arm in zip(state.clusters, state.arms, strict=False):
            builder.add_line(arm, theme.get_color(cluster), 3.2 * scale)
        builder.add_markers(state.midpoints, 4.5 * scale, foreground, background, 1.2 * scale)
        builder.add_markers(state.arms[:1, 0], 6.5 * scale, foreground, background, 1.2 * scale)

    def get_obstacles(self, step: Step) -> Obstacles:
        return Obstacles(state.midpoints, state.guides) if (state := self.get_step_state(step)) else Obstacles()


@register_layer("cells")
class TieGuideLayer(ScatterLayer[Floats]):
    """Dashed segments from each tied point to its nearest centroids."""

    name, z_order = "guides", 81
    hides_during_measurement = True

    def compute_state(self, step: Step) -> Floats | None:
        segments = [
            (self.projection.points[index], self.plot.project_centroids(step)[cluster])
            for index in select_tied_points(step)
            for cluster in self.context.find_nearest_centroids(index, step.clustered_centroids)
        ]
        return np.array(segments) if segments else None

    def draw_marks(self, builder: MarkBuilder, state: Floats) -> None:
        builder.add_line(join_segment_array(state), builder.theme.background, 5 * self.mark_scale, alpha=0.75)
        builder.add_line(join_segment_array(state), builder.theme.foreground, 1.9 * self.mark_scale, DASHES)

    def get_obstacles(self, step: Step) -> Obstacles:
        return Obstacles() if (segments := self.get_step_state(step)) is None else Obstacles(segments=segments)


@register_layer()
class MeasurementLayer(LabelLayer):
    """The labels of measured distances, memberships and areas."""

    name, z_order = "measurements", 92

    def adapt_state(self, state: tuple[Label, ...] | None, frame: Frame) -> tuple[Label, ...] | None:
        if self.overrides.measurements:
            return self._override_labels
        if frame.transition == "bisect":
            return self._label_arms(frame)
        if frame.progress < 1 and frame.transition in ("compare", "share", "sum"):
            return None
        labels = probe.labels if (probe := self.plot.get_layer(ProbeLayer).get_probe(frame)) else ()
        square_layer = self.plot.get_layer(SquareLayer)
        if frame.progress == 1 and (squares := square_layer.get_state(frame)):
            costs = (format_point_cost(self.context, index) for index in square_layer.example_points)
            labels += self._place_labels(
                zip(costs, squares.corners, squares.clusters.tolist(), strict=False), frame, labels
            )
        return labels or None

    @cached_property
    def _override_labels(self) -> tuple[Label, ...]:
        indices = self.overrides.ringed_indices
        rings = NO_POINTS if indices is None else self.projection.points[indices]
        return self.plot.labeler.place_along_segments(self.overrides.measurements, rings)

    def _label_arms(self, frame: Frame) -> tuple[Label, ...] | None:
        """Label each arm at its midpoint, so that the reader can follow the number while it changes."""
        bisector = self.plot.get_layer(BoundaryLayer).get_bisector(frame.step)
        construction = self.plot.get_layer(ConstructionLayer).get_state(frame)
        if not (bisector and construction and bisector.centroid_distance > 150 * self.mark_scale):
            return None
        length = float(np.hypot(*(construction.arms[0, 1] - construction.arms[0, 0]) / self.projection.unit))
        texts = [self.context.translator.format_number(length, EXAMPLE_DIGITS)] * 2
        return self._place_labels(zip(texts, construction.arms, construction.clusters, strict=True), frame)

    def _place_labels(
        self, items: Iterable[tuple[str, Floats, int]], frame: Frame, obstacles: tuple[Label, ...] = ()
    ) -> tuple[Label, ...]:
        centroids = get_centroid_state(self.plot, frame)
        return self.plot.labeler.place_at_centers(
            items, centroids.positions, centroids.text_labels + centroids.badges + obstacles
        )


@register_layer()
class NameLayer(ScatterLayer[NameState]):
    """The names of points, or the counts of coincident ones. A name is hidden while a measurement covers it."""

    name, part, z_order = "names", "names", 84

    def adapt_state(self, state: NameState | None, frame: Frame) -> NameState | None:
        if not self._names or frame.transition in ("square", "sum"):
            return None
        return NameState(self._names, self.plot.get_layer(MeasurementLayer).get_state(frame) or ())

    def draw_marks(self, builder: MarkBuilder, state: NameState) -> None:
        def has_overlap(first: Label, second: Label) -> bool:
            offset = np.abs(np.subtract((first.x, first.y), (second.x, second.y)) / self.viewport.units_per_point)
            half_sizes = first.measure_half_size(builder.typesetter) + second.measure_half_size(builder.typesetter)
            return bool((offset < half_sizes).all())

        visible = (name for name in state.names if not any(has_overlap(label, name) for label in state.measurements))
        draw_labels(builder, self.viewport, visible)

    @cached_property
    def _names(self) -> tuple[Label, ...]:
        if unrotated := self.plot.unrotated:
            return self.plot.rotate_labels(unrotated.labeler.point_labels, self.context.steps[0])
        names, indices = self.plot.labeler.point_labels, self.overrides.ringed_indices
        if indices is None or "centroids" in self.overrides.hidden_layers:  # then the rings are small
            return names
        ringed = dict(zip(map(self.context.format_point_name, indices), self.projection.points[indices], strict=True))
        return tuple(self._move_from_ring(name, ringed[name.text]) if name.text in ringed else name for name in names)

    def _move_from_ring(self, name: Label, point_xy: Floats) -> Label:
        screen_xy = self.viewport.to_screen([name.x, name.y])
        vector = screen_xy - self.viewport.to_screen(point_xy)
        x, y = self.viewport.from_screen(screen_xy + NAME_RING_OFFSET * self.mark_scale * vector / np.hypot(*vector))
        return name._replace(x=x, y=y)


@register_layer()
class NoticeLayer(ScatterLayer[NoticeState]):
    """A text in the emptiest corner, which reports sampling or fast-forwarding."""

    name, z_order = "notice", 99

    def adapt_state(self, state: NoticeState | None, frame: Frame) -> NoticeState | None:
        if not (text := self.plot.get_notice(frame) if self.overrides.notice is None else self.overrides.notice):
            return None
        centroids, names = get_centroid_state(self.plot, frame), self.plot.get_layer(NameLayer).get_state(frame)
        labels = (names.names if names else ()) + centroids.text_labels + centroids.badges
        return NoticeState(text, self.plot.get_layer(PointLayer).positions, centroids.positions, labels)

    def draw_marks(self, builder: MarkBuilder, state: NoticeState) -> None:
        viewport, labeler = self.viewport, self.plot.labeler
        placer, centroid_radius = (
            labeler.create_placer(state.labels),
            viewport.get_centroid_radius(len(state.centroids)),
        )
        placer.avoid_boxes(viewport.to_screen(state.points[:: len(state.points) // 500 + 1]), 4)
        placer.avoid_boxes(viewport.to_screen(state.centroids), centroid_radius, FORBIDDEN)
        draw_labels(
            builder, viewport, [labeler.place_in_corner(placer, state.text, viewport.text_size, has_frame=True)]
        )
