"""Layers for the centroids: their markers, their labels and their paths."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmeans_viz.algorithms.snapshot import PhaseRole
from kmeans_viz.arrays import Floats, Ints
from kmeans_viz.graphics.marks import MarkBuilder, build_arrowhead
from kmeans_viz.graphics.theme import choose_text_color
from kmeans_viz.model.context import Step
from kmeans_viz.views.scatter.labels import Label, draw_labels
from kmeans_viz.views.scatter.markers import (
    create_centroid_legend_marker,
    format_centroid_label,
    get_line_theme,
    has_long_names,
)
from kmeans_viz.views.scatter.placement import FORBIDDEN, LabelPlacer, PlacementConstraints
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
from kmeans_viz.views.scatter.points import RING_SCALE, PointLayer, RingLayer, is_full_hard_step

MAX_LABEL_WIDTH = 18  # in ems
MAX_HIDDEN_AREA, MAX_HIDDEN_POINTS = 0.55, 2 / 3  # fractions of a cluster that filled centroid markers may cover
MAX_BADGES = 15  # more rings are smaller, and more occluding centroids have no badges
MAX_SMALL_CLUSTER_SIZE = 5  # no label may cover a point of so small a cluster
AREA_BIN_SIZE = 6
BADGE_CONSTRAINTS = PlacementConstraints((None, 5), leader_cost=400, gap=-1)
LABEL_CONSTRAINTS = PlacementConstraints((4, 12))


class CentroidState(NamedTuple):
    positions: Floats = NO_POINTS
    radius: float = 0
    names: tuple[str, ...] = ()  # written inside the markers
    empty_clusters: tuple[int, ...] = ()
    scales: tuple[float, ...] = ()  # of each marker while centroids appear; otherwise empty
    transparent_clusters: tuple[int, ...] = ()  # drawn as rings, because a filled marker would cover too much
    badges: tuple[Label, ...] = ()  # the names of the transparent centroids
    text_labels: tuple[Label, ...] = ()  # long names, coordinates, "empty", "tie", and a note on what is omitted


@register_layer("centroids")
class CentroidLayer(ScatterLayer[CentroidState]):
    """The centroid markers. It also places the labels that `CentroidLabelLayer` draws."""

    name, part, z_order = "centroids", "centroids", 90

    def __init__(self, plot: ScatterPlot) -> None:
        super().__init__(plot)
        context, self._radius = self.context, plot.centroid_radius
        is_planar = self.projection.dimensions <= 2
        self._shows_coordinates = is_planar and context.options.is_visible("coordinates", context.is_hand_sized)
        self._shows_name_labels = has_long_names(context) and not self.viewport.has_legend

    def compute_state(self, step: Step) -> CentroidState | None:
        if not step.centroid_count:
            return None
        clusters, positions = range(step.centroid_count), self.plot.project_centroids(step)
        names = ("",) * len(clusters) if has_long_names(self.context) else map(self.context.get_cluster_name, clusters)
        has_sizes = step.round_number and step.role is not PhaseRole.PREVIEW and is_full_hard_step(step)
        empty_clusters = tuple(np.flatnonzero(step.sizes == 0).tolist()) if has_sizes else ()
        state = CentroidState(positions, self._radius, tuple(names), empty_clusters)
        if unrotated := self.plot.unrotated:
            state = unrotated.get_layer(CentroidLayer).get_step_state(unrotated.context.steps[step.index]) or state
            badges, text_labels = (
                self.plot.rotate_labels(labels, step) for labels in (state.badges, state.text_labels)
            )
            return state._replace(positions=positions, badges=badges, text_labels=text_labels)
        return self._add_labels(state, step) if self.context.options.is_visible("centroids") else state

    def interpolate_state(
        self, previous: CentroidState | None, current: CentroidState | None, frame: Frame
    ) -> CentroidState | None:
        if current and frame.motion is PhaseRole.INIT:
            return self._interpolate_appearance(previous or CentroidState(), current, frame)
        if not (previous and current and frame.motion is PhaseRole.UPDATE):
            return super().interpolate_state(previous, current, frame)
        positions = self.interpolate_positions(previous.positions, current.positions, ease_progress(frame.progress))
        offsets = positions - current.positions
        # Coordinates are true only at the end of the motion.
        text_labels, badges = (
            tuple(label.translate_by(offsets[label.cluster]) for label in labels if label.cluster is not None)
            for labels in (
                () if self._shows_coordinates else current.text_labels,
                current.badges,
            )
        )
        return current._replace(positions=positions, text_labels=text_labels, badges=badges)

    def interpolate_positions(self, start: Floats, end: Floats, fraction: float) -> Floats:
        return start + fraction * (end - start)

    def adapt_state(self, state: CentroidState | None, frame: Frame) -> CentroidState | None:
        if (positions := self.overrides.centroids) is not None:
            names = tuple(map(self.context.translator.format_cluster, range(len(positions))))
            return CentroidState(positions, self.viewport.get_centroid_radius(len(names)), names) if names else None
        if frame.transition in ("compare", "share"):  # their measurements avoid the labels of the step itself
            state = self.get_step_state(frame.step)
        if state and frame.is_measuring:
            state = self.remove_optional_labels(state)
        if state and (hidden := self.overrides.hidden_clusters):
            scales = tuple(float(cluster not in hidden) for cluster in range(len(state.positions)))
            return state._replace(
                scales=scales, text_labels=tuple(label for label in state.text_labels if label.cluster not in hidden)
            )
        return state

    def remove_optional_labels(self, state: CentroidState) -> CentroidState:
        """Keep only the labels that name centroids or report omissions, to make space for measurements."""
        return state._replace(
            text_labels=tuple(label for label in state.text_labels if self._shows_name_labels or label.cluster is None)
        )

    def draw_marks(self, builder: MarkBuilder, state: CentroidState) -> None:
        theme, positions, transparent = builder.theme, state.positions, state.transparent_clusters
        # Markers shrink if they would cover each other's names.
        screen_xy = self.viewport.to_screen(positions)
        distances = np.linalg.norm(screen_xy[:, None] - screen_xy, axis=2) + np.diag(np.full(len(positions), np.inf))
        radii = np.clip((0.55 * np.fmin.reduce(distances, axis=1)).round(), 0.68 * state.radius, state.radius)
        radii[list(transparent)] = 0
        if not state.scales and not self.context.is_hand_sized:  # among few points, a halo could cover one
            builder.add_markers(
                positions[radii == state.radius], state.radius + 2.8 * self.mark_scale, theme.background
            )
        scales, ring_scale = state.scales or (1,) * len(positions), 0.5 if len(transparent) > MAX_BADGES else 1
        for scale in sorted({scales[cluster] for cluster in transparent} - {0}):
            clusters = [cluster for cluster in transparent if scales[cluster] == scale]
            self._draw_rings(builder, positions, clusters, scale * ring_scale * state.radius)
        # The lowest index is on top, because it wins the points of coincident centroids.
        for cluster in reversed(range(len(positions))):
            if scales[cluster] and cluster not in transparent:
                self._draw_disc(builder, state, cluster, float(radii[cluster]), scales[cluster])
        draw_labels(builder, self.viewport, (badge for badge in state.badges if scales[badge.cluster or 0] == 1))
        builder.marks.append(create_centroid_legend_marker(theme, NO_POINTS, 6, format_centroid_label(self.context)))

    def draw_ring_centers(self, builder: MarkBuilder, positions: Floats, clusters: list[int], radius: float) -> None:
        builder.add_markers(positions[clusters], 0.2 * radius, None, builder.theme.foreground, 0.1 * radius, "x")

    def find_occluding_centroids(self, step: Step, centroid_xy: Floats) -> NDArray[np.bool_]:
        """Return whether each filled marker would cover another centroid, one of few points, or much of a cluster."""
        labeler, packed_xy = self.plot.labeler, centroid_xy @ [1, 1j]
        occludes: NDArray[np.bool_] = (np.abs(packed_xy[:, None] - packed_xy) < 1.25 * self._radius).sum(axis=1) > 1
        if not (self.context.options.is_visible("points") and len(self.projection.visible_indices)):
            return occludes
        if labeler.is_sparse or self.projection.shows_names:
            min_distances = self._radius + np.maximum(0.8 * labeler.marker_radii, 3 * self.mark_scale)
            is_covered = _compute_squared_distances(centroid_xy, labeler.marker_xy) < min_distances**2
        else:
            indices, point_xy = self._distinct_points
            squares = _compute_squared_distances(centroid_xy, point_xy)
            is_covered = squares < (self._radius + 2 * self.mark_scale) ** 2
            labels = step.point_labels[indices] if _has_full_labels(step) else squares.argmin(axis=0)
            is_covered &= _find_occluded_clusters(point_xy, labels, np.asarray(is_covered.any(axis=0)))[labels]
        return occludes | is_covered.any(axis=1)

    def _interpolate_appearance(self, previous: CentroidState, current: CentroidState, frame: Frame) -> CentroidState:
        """Shrink new centroids into position: several in sequence, or one after a pause to show the points' weights."""
        old_count, progress = len(previous.positions), frame.progress
        new_count, points = (
            len(current.positions) - old_count,
            self.plot.get_layer(PointLayer).get_step_state(frame.step),
        )
        delays = (
            np.linspace(0, 0.5, new_count) if new_count > 1 else [0.4 if points and points.shades is not None else 0]
        )
        scales = [
            0 if progress <= delay else round(2 - ease_progress(progress, delay, delay + 0.5), 1) for delay in delays
        ]
        return current._replace(scales=(1.0,) * old_count + tuple(scales), text_labels=previous.text_labels)

    def _draw_disc(self, builder: MarkBuilder, state: CentroidState, cluster: int, radius: float, scale: float) -> None:
        theme, xy, name = builder.theme, state.positions[cluster], state.names[cluster]
        face, edge = theme.get_color(cluster), theme.foreground
        if cluster in state.empty_clusters:
            face, edge = theme.background, get_line_theme(theme).get_color(cluster)
        builder.add_markers(xy, scale * radius, face, edge, 0.16 * radius)
        if name:
            size = max(1.25 * radius, min(1.5 * radius, self.viewport.text_size))
            size = min(size, 1.6 * radius / builder.typesetter.measure_width(name, 1, bold=True))
            builder.add_text(xy, name, size, choose_text_color(face), "center", bold=True, center_vertically=True)
        else:
            marker, weight = theme.get_marker(cluster)
            builder.add_markers(xy, 0.4 * weight * radius, choose_text_color(face), marker=marker)

    def _draw_rings(self, builder: MarkBuilder, positions: Floats, clusters: list[int], radius: float) -> None:
        theme = get_line_theme(builder.theme)
        if not self.context.is_hand_sized:  # a halo, for contrast with many points
            builder.add_markers(positions[clusters], 1.05 * radius, None, theme.background, 0.34 * radius)
        for cluster in reversed(clusters):
            builder.add_markers(positions[cluster], 0.94 * radius, None, theme.get_color(cluster), 0.14 * radius)
        builder.add_markers(positions[clusters], 1.05 * radius, None, theme.foreground, 0.13 * radius)
        self.draw_ring_centers(builder, positions, clusters, radius)

    @cached_property
    def _distinct_points(self) -> tuple[Ints, Floats]:
        """The indices and screen positions of the visible points; in a density image, of one for each area bin."""
        indices = self.projection.visible_indices
        if self.context.is_dense and len(indices):
            indices = indices[self.viewport.bin_points(self.projection.visible_points, AREA_BIN_SIZE).indices]
        return indices, self.viewport.to_screen(self.projection.points[indices])

    def _add_labels(self, state: CentroidState, step: Step) -> CentroidState:
        """Return `state` with its transparent centroids chosen, and its badges and labels placed."""
        viewport, labeler, radius = self.viewport, self.plot.labeler, self._radius
        centroid_xy, rings = viewport.to_screen(state.positions), self.plot.get_layer(RingLayer).get_step_state(step)
        ring_xy, is_visible = (
            viewport.to_screen(rings.positions if rings else NO_POINTS),
            viewport.contains_points(centroid_xy),
        )
        # One picture has one symbol for centroids, so if any must be a ring, all are.
        occludes = is_visible & self.find_occluding_centroids(step, centroid_xy)
        transparent = np.flatnonzero(is_visible & occludes.any()).tolist()
        requests = [
            (text, centroid_xy[cluster], radius, cluster)
            for cluster in np.flatnonzero(is_visible).tolist()
            if (text := self._format_label(step, cluster, cluster in state.empty_clusters))
        ]
        if len(step.tied_points):
            # Translators: said of a point that is equally near two centroids.
            text = self.context.translator.format_message("tie")
            requests += [(text, xy, RING_SCALE * radius, -1) for xy in ring_xy[viewport.contains_points(ring_xy)]]
        if is_visible.all() and not (requests or transparent):
            return state

        placer, size = self._create_placer(step, centroid_xy, ring_xy), min(viewport.text_size, 1.5 * radius)
        badge_clusters = [] if self._shows_name_labels else transparent
        unplaced = {
            cluster: Label(state.names[cluster], 0, 0, size, cluster, is_badge=True)
            for cluster in badge_clusters
            if occludes.sum() <= MAX_BADGES or not occludes[cluster]
        }

        def place_badge(cluster: int) -> Label | None:
            return labeler.place_beside(placer, unplaced[cluster], centroid_xy[cluster], radius, BADGE_CONSTRAINTS)

        badges = [badge for cluster in unplaced if occludes[cluster] and (badge := place_badge(cluster))]
        text_labels = [label for request in requests if (label := self._place_label(placer, *request))]
        # The other badges come last, because one that does not fit beside its ring can go inside it.
        for cluster in (cluster for cluster in unplaced if not occludes[cluster]):
            placed = place_badge(cluster) if len(unplaced) <= 2 * MAX_BADGES else None
            badges.append(placed or unplaced[cluster].translate_by(state.positions[cluster]))
        omitted_count = len(requests) - len(text_labels) + len(badge_clusters) - len(badges)
        text_labels += self._create_omission_labels(placer, int((~is_visible).sum()), omitted_count)
        return state._replace(
            transparent_clusters=tuple(transparent), badges=tuple(badges), text_labels=tuple(text_labels)
        )

    def _create_placer(self, step: Step, centroid_xy: Floats, ring_xy: Floats) -> LabelPlacer:
        placer, to_screen = self.plot.labeler.create_marker_placer(centroid_xy), self.viewport.to_screen
        points, segments = zip(*(layer.get_obstacles(step) for layer in reversed(self.plot.layers)), strict=True)
        placer.avoid_boxes(to_screen(np.vstack(points)[:500]), 10 * self.mark_scale, 1)
        placer.avoid_lines(to_screen(np.vstack(segments)[:60]), 1)
        placer.add_markers(ring_xy, RING_SCALE * self._radius, is_centroid=True)
        if _has_full_labels(step) and step.sizes.min() <= MAX_SMALL_CLUSTER_SIZE:
            indices, point_xy = self._distinct_points
            placer.avoid_boxes(point_xy[step.sizes[step.point_labels[indices]] <= MAX_SMALL_CLUSTER_SIZE], 1, FORBIDDEN)
        return placer

    def _format_label(self, step: Step, cluster: int, is_empty: bool) -> str:
        context, translator = self.context, self.context.translator
        coordinates = context.format_coordinates(step.centroids[cluster]) if self._shows_coordinates else ""
        if coordinates and self.projection.dimensions == 1:
            coordinates = translator.format_message("at {place}", place=coordinates)
        parts = [
            context.get_cluster_name(cluster) if self._shows_name_labels else "",
            coordinates,
            # Translators: said of a cluster that has no points.
            translator.format_message("empty") if is_empty else "",
        ]
        return " · ".join(map(translator.isolate_text, filter(None, parts)))

    def _place_label(self, placer: LabelPlacer, text: str, anchor: Floats, radius: float, cluster: int) -> Label | None:
        labeler, full_size = self.plot.labeler, self.viewport.text_size
        max_width = min(MAX_LABEL_WIDTH * full_size, 0.7 * self.viewport.size[0])
        for size in (full_size, max(0.7 * full_size, 8)):
            fitted_text, fitted_size = labeler.typesetter.fit_text(text, size, max_width, bold=True)
            label = Label(fitted_text, 0, 0, fitted_size, cluster)
            if placed := labeler.place_beside(placer, label, anchor, radius, LABEL_CONSTRAINTS):
                return placed
        return None

    def _create_omission_labels(self, placer: LabelPlacer, outside_count: int, omitted_count: int) -> list[Label]:
        """Return a note that counts the centroids outside the viewport and the labels that did not fit, if any."""
        translator, notes = self.context.translator, []
        if outside_count:
            notes.append(
                translator.format_plural("{n} centroid is out of view", "{n} centroids are out of view", outside_count)
            )
        if omitted_count:
            notes.append(translator.format_plural("No room for {n} label", "No room for {n} labels", omitted_count))
        size = self.viewport.text_size if outside_count else max(round(0.7 * self.viewport.text_size), 8)
        return [self.plot.labeler.place_in_corner(placer, " · ".join(notes), size)] if notes else []


def get_centroid_state(plot: ScatterPlot, frame: Frame) -> CentroidState:
    """Return the centroids of `frame`, for layers that follow or avoid them. The state is empty if there are none."""
    return plot.get_layer(CentroidLayer).get_state(frame) or CentroidState()


def _has_full_labels(step: Step) -> bool:
    return step.objective is not None and not len(step.snapshot.active_rows)


def _compute_squared_distances(centroid_xy: Floats, point_xy: Floats) -> Floats:
    return (point_xy[:, 0] - centroid_xy[:, :1]) ** 2 + (point_xy[:, 1] - centroid_xy[:, 1:]) ** 2


def _find_occluded_clusters(point_xy: Floats, labels: Ints, is_covered: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return whether too many of each cluster's points, or of the bins that contain them, are covered."""
    columns, rows = (point_xy / AREA_BIN_SIZE).astype(np.intp).T
    keys = (labels.astype(np.intp) * (columns.max() + 1) + columns) * (rows.max() + 1) + rows
    _, first = np.unique(keys, return_index=True)
    by_area = np.bincount(labels[first], is_covered[first]) > MAX_HIDDEN_AREA * np.bincount(labels[first])
    return by_area | (np.bincount(labels, is_covered) > MAX_HIDDEN_POINTS * np.bincount(labels))


@register_layer("centroids")
class CentroidLabelLayer(LabelLayer):
    name, part, z_order = "centroid_labels", "centroids", 91

    def adapt_state(self, state: tuple[Label, ...] | None, frame: Frame) -> tuple[Label, ...]:
        return get_centroid_state(self.plot, frame).text_labels


@register_layer("centroids")
class TrailLayer(ScatterLayer[Floats]):
    """The positions of the centroids so far, with shape (iterations, k, 2)."""

    name, part, z_order = "trails", "trails", 52
    hides_during_measurement = True

    def compute_state(self, step: Step) -> Floats | None:
        is_visible = step.round_number > 1 and self.context.options.is_visible("trails", False)
        return self.plot.centroid_history[: step.round_number] if is_visible else None

    def draw_marks(self, builder: MarkBuilder, state: Floats) -> None:
        color = builder.theme.get_gray(0.62)
        paths = np.vstack([state, np.full((1, *state.shape[1:]), np.nan)]).transpose(1, 0, 2)
        builder.add_line(paths, color, 1.4 * self.mark_scale)
        builder.add_markers(state[:-1] if len(state) < 15 else state[0], 2.2 * self.mark_scale, color)


@register_layer("centroids")
class MoveLayer(ScatterLayer[Floats]):
    """In an update step, an arrow from each centroid's previous position to its new one, if it is long enough."""

    name, part, z_order = "moves", "trails", 83
    hides_during_measurement = True

    def compute_state(self, step: Step) -> Floats | None:
        if step.role is not PhaseRole.UPDATE:
            return None
        return np.stack([self.plot.centroid_history[step.round_number - 1], self.plot.project_centroids(step)], axis=1)

    def draw_marks(self, builder: MarkBuilder, state: Floats) -> None:
        radius, head_length, color = self.plot.centroid_radius, 11 * self.mark_scale, builder.theme.foreground
        shafts, heads, tails = [], [], []
        for start, end in self.viewport.to_screen(state):
            if (length := np.hypot(*(end - start))) > radius + head_length + 3:
                direction = (end - start) / length
                tip = end - (radius + 2) * direction
                shafts.append((start, tip - 0.8 * head_length * direction))
                heads.append(self.viewport.from_screen(build_arrowhead(tip, direction, head_length)))
                if length > radius + 2.5 * head_length:  # otherwise the dot would merge with the head
                    tails.append(self.viewport.from_screen(start))
        segments = self.viewport.from_screen(np.reshape(shafts, (-1, 2, 2)))
        builder.add_line(join_segment_array(segments), color, 2.4 * self.mark_scale)
        builder.add_markers(tails, 3.2 * self.mark_scale, color)
        builder.add_polygons(heads, color)

    def get_obstacles(self, step: Step) -> Obstacles:
        return Obstacles() if (moves := self.get_step_state(step)) is None else Obstacles(moves[:, 0])
