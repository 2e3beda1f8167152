"""Layers for the points: their markers or density image, and the rings that single some of them out."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmeans_viz.algorithms.distances import assign_to_nearest, compute_assigned_costs
from kmeans_viz.algorithms.snapshot import NOISE, PhaseRole
from kmeans_viz.arrays import NO_ROWS, Floats, Ints
from kmeans_viz.graphics.display_list import Color, Mark, Markers
from kmeans_viz.graphics.marks import MarkBuilder, group_by_key
from kmeans_viz.graphics.theme import MARKER_SHAPES, Theme, blend_colors
from kmeans_viz.model.context import Step
from kmeans_viz.model.projection import MAX_MARKER_POSITIONS, CoincidentPoints
from kmeans_viz.narration.kmeans import MAX_RINGED_POINTS
from kmeans_viz.views.scatter.markers import (
    NO_BLEND,
    SHADE_COUNT,
    create_blended_markers,
    create_point_markers,
    format_cluster_label,
    get_blended_color,
    get_line_theme,
)
from kmeans_viz.views.scatter.plot import (
    NO_POINTS,
    PREVIEW_TRANSITIONS,
    Frame,
    Obstacles,
    ScatterLayer,
    ScatterPlot,
    register_layer,
)
from kmeans_viz.views.scatter.viewport import BIN_SIZE

DENSITY_LEVEL_COUNT = 4
MIN_BAND_WIDTH = 2.0  # of each cluster's color, in the marker of coincident points of several clusters
MAX_DISTINCT_CLUSTERS = 256  # with more, clusters of the same color and shape share one mark
MAX_RINGED_TIES = 3
RING_SCALE = 0.85  # radius of a ring, relative to that of a centroid
# For the points of a cube, from the farthest to the nearest.
DEPTH_FADES, DEPTH_SCALES = (0.42, 0.28, 0.13, 0.0), (0.72, 0.86, 1.0, 1.14)

type DrawMarkers = Callable[[Floats, int, float], None]  # takes positions, a color key and a radius


class PointState(NamedTuple):
    positions: Floats
    labels: Ints
    density_levels: Ints | None = None  # of each pixel, if the points are drawn as a density image
    shades: Ints | None = None  # gray levels below SHADE_COUNT, in place of the labels' colors
    blends: Ints | None = None  # keys from compute_blend_keys, in place of the labels' colors


class SwitchState(NamedTuple):
    points: Floats  # all that are drawn, since a ring's size depends on the coincident points
    positions: Floats
    clusters: Ints | None  # None if `positions` are pixels of the density image, too many for rings


class RingState(NamedTuple):
    positions: Floats
    radius: float


def is_full_hard_step(step: Step) -> bool:
    """Return whether `step` concerns all points, each of which belongs to only one cluster."""
    return step.membership_model is None and not len(step.snapshot.active_rows)


def select_tied_points(step: Step) -> Ints:
    """Return the first few points, at distinct positions, that an assignment step found tied between centroids."""
    if not (step.role is PhaseRole.ASSIGN and is_full_hard_step(step) and len(step.tied_points)):
        return NO_ROWS
    _, distinct = np.unique(step.context.projection.points[step.tied_points[:200]], axis=0, return_index=True)
    return step.tied_points[np.sort(distinct)[:MAX_RINGED_TIES]]


@register_layer()
class PointLayer(ScatterLayer[PointState]):
    """The points, in the colors and shapes of their clusters. Noise is drawn as crosses."""

    name, part = "points", "points"
    varies_marker_size = False  # if so, size cannot also show depth

    def __init__(self, plot: ScatterPlot) -> None:
        super().__init__(plot)
        # No line may cross one of few points, and a density image would cover anything behind it.
        self.z_order = 61 if self.context.is_hand_sized else 20 if self.context.is_dense else 41
        self._get_legend_label = cache(partial(format_cluster_label, self.context))
        self._groups: tuple[Floats, Ints, CoincidentPoints] | None = None

    @cached_property
    def positions(self) -> Floats:
        return self.plot.bins.centers if self.plot.bins else self.projection.points

    def compute_state(self, step: Step) -> PointState:
        labels, initialization, shades = step.point_labels, self.context.trace.initialization, None
        if self.context.initial_labels is not None and step.centroid_count and step.objective is None:
            labels = self.context.initial_labels
        if initialization and initialization.is_sequential and step.role is PhaseRole.INIT and step.centroid_count > 1:
            # The weight that each point had when the newest centroid was picked.
            points, metric = self.context.trace.points[self.plot.drawn_indices], self.projection.metric
            costs = assign_to_nearest(points, step.clustered_centroids[:-1], metric).costs
            weights = metric.to_distances(costs) if initialization.method == "farthest" else costs
            shades = np.minimum(weights / (weights.max() or 1) * SHADE_COUNT, SHADE_COUNT - 1).astype(np.int8)
        return PointState(self.positions, labels[self.plot.drawn_indices], self._density_levels, shades)

    def interpolate_state(
        self, previous: PointState | None, current: PointState | None, frame: Frame
    ) -> PointState | None:
        """Recolor the points that change cluster, those nearest to their new centroid first."""
        if not (previous and current and frame.is_recoloring):
            return current
        step, progress, changed = frame.step, frame.progress, np.flatnonzero(current.labels != previous.labels)
        if self.context.is_dense:  # each distinct frame repaints the whole image
            progress = np.floor(progress * 4) / 4 if step.round_number == 1 else 0
        if step.centroid_count:
            points, metric = self.context.trace.points[self.plot.drawn_indices[changed]], self.projection.metric
            costs = compute_assigned_costs(points, step.clustered_centroids, current.labels[changed], metric)
            changed = changed[np.argsort(costs)]
        labels, recolored = previous.labels.copy(), changed[: round(progress * len(changed))]
        labels[recolored] = current.labels[recolored]
        if current.blends is None:
            return previous._replace(labels=labels)
        return current._replace(labels=labels, blends=np.where(labels < 0, NO_BLEND, current.blends))

    def adapt_state(self, state: PointState | None, frame: Frame) -> PointState | None:
        labels, indices = self.overrides.labels, self.overrides.point_indices
        if labels is not None and indices is not None:
            return PointState(self.projection.points[indices], labels)
        if state and labels is not None:
            return state._replace(labels=labels[self.plot.drawn_indices])
        hides_weights = frame.transition in PREVIEW_TRANSITIONS or frame.transition == "another_start"
        return state._replace(shades=None) if state and hides_weights else state

    def draw_marks(self, builder: MarkBuilder, state: PointState) -> None:
        theme, radius, is_noise = builder.theme, self.plot.point_radius, state.labels == NOISE
        noise_positions = state.positions[is_noise]
        if len(noise_positions):
            levels = None if state.density_levels is None else state.density_levels[~is_noise]
            state = PointState(state.positions[~is_noise], state.labels[~is_noise], levels)
        if len(state.positions):
            self._draw_clusters(builder, state)
        builder.add_markers(noise_positions, radius, None, theme.foreground, 0.4 * radius, "x")
        if self.projection.cube and not self.context.is_dense:
            shades = set(map(theme.get_weight_color, range(SHADE_COUNT)))
            parts = [part for mark in builder.marks for part in self._split_by_depth(mark, theme.background, shades)]
            builder.marks[:] = [mark for _, mark in sorted(parts, key=lambda part: part[0])]

    def find_coincident_points(self, positions: Floats) -> tuple[Ints, CoincidentPoints]:
        """Return the indices of the visible `positions`, and the groups of coincident ones among those."""
        if self._groups is None or self._groups[0] is not positions:
            indices = np.flatnonzero(self.viewport.contains_points(self.viewport.to_screen(positions)))
            self._groups = positions, indices, CoincidentPoints.from_points(positions[indices])
        return self._groups[1:]

    def draw_pixels(self, builder: MarkBuilder, centers: Floats, keys: Ints, get_color: Callable[[int], Color]) -> None:
        """Draw a density image in which the pixel at each of `centers` has the color of its key."""
        screen_xy = self.viewport.to_screen(centers)
        if any(self.projection.limits):
            is_visible = self.viewport.contains_points(screen_xy)
            screen_xy, keys = screen_xy[is_visible], keys[is_visible]
        key_offset = int(keys.min(initial=0)) - 1  # pixel value 0 is transparent
        size = (np.array(self.viewport.size) / BIN_SIZE).astype(int) + 2
        pixels, (columns, rows) = np.zeros((size[1], size[0]), np.uint16), (screen_xy / BIN_SIZE).astype(int).T
        pixels[rows, columns] = keys - key_offset
        (left, bottom), (right, top) = self.viewport.from_screen([(0, 0), size * BIN_SIZE]).tolist()
        builder.add_indexed_image(pixels, lambda value: get_color(value + key_offset), (left, right, bottom, top))

    def _draw_clusters(self, builder: MarkBuilder, state: PointState) -> None:
        theme, radius, (positions, labels, levels, shades, blends) = builder.theme, self.plot.point_radius, state
        cluster_count = max(len(theme.color_order) or self.context.trace.k, int(labels.max()) + 1)
        if cluster_count > MAX_DISTINCT_CLUSTERS and not theme.color_order:
            period = math.lcm(len(theme.palette), len(MARKER_SHAPES))
            labels, cluster_count = np.where(labels < 0, labels, labels % period), 0
        keys = labels if shades is None else shades
        if blends is not None:
            blend_keys, keys = np.unique(blends, return_inverse=True)

        def draw_markers(xy: Floats, key: int, marker_radius: float) -> None:
            if blends is not None:
                builder.marks.append(create_blended_markers(theme, xy, int(blend_keys[key]), marker_radius))
            elif shades is None:
                builder.marks.append(create_point_markers(theme, xy, key, marker_radius))
            else:
                color, edge_width = theme.get_weight_color(key), 0.6 if radius > 2.5 else 0
                builder.add_markers(
                    xy, marker_radius + radius * (0.15 * key - 0.25), color, theme.background, edge_width
                )

        is_single = np.zeros(len(positions), bool)
        if levels is None:
            is_single = self._draw_coincident_points(draw_markers, positions, keys)
        elif len(positions) <= MAX_MARKER_POSITIONS or len(self.projection.coincident_points.counts):
            self._draw_pixels_as_markers(draw_markers, positions, keys)
        elif blends is not None:
            self.draw_pixels(builder, positions, keys, lambda key: get_blended_color(theme, int(blend_keys[key])))
        elif shades is None:
            self.draw_pixels(
                builder, positions, labels * DENSITY_LEVEL_COUNT + levels, partial(_get_pixel_color, theme)
            )
        else:
            self.draw_pixels(builder, positions, shades, theme.get_weight_color)

        groups = dict(group_by_key(positions[is_single], keys[is_single]))
        # Every cluster has a labeled mark for matplotlib's legend, even if it is empty.
        for cluster in range(cluster_count):
            xy = groups.pop(cluster, NO_POINTS) if shades is None and blends is None else NO_POINTS
            label = self._get_legend_label(cluster)
            builder.marks.append(create_point_markers(theme, xy, cluster, radius if levels is None else 4, label))
        for key, xy in groups.items():
            draw_markers(xy, key, radius)

    def _draw_coincident_points(self, draw_markers: DrawMarkers, positions: Floats, keys: Ints) -> NDArray[np.bool_]:
        """Draw each group of coincident points as concentric markers, one for each key. Return a mask of the rest."""
        (indices, groups), is_single = self.find_coincident_points(positions), np.ones(len(positions), bool)
        if not len(groups.counts):
            return is_single
        indices, group_indices = indices[groups.group_indices >= 0], groups.group_indices[groups.group_indices >= 0]
        is_single[indices] = False
        # A band is the points of one key in one group.
        codes = group_indices * (int(keys.max()) + 2) + keys[indices] + 1
        _, first_points, bands, counts = np.unique(codes, return_index=True, return_inverse=True, return_counts=True)
        first_bands = np.searchsorted(group_indices[first_points], group_indices[first_points])
        enclosed_counts = counts.cumsum() - (counts.cumsum() - counts)[first_bands]
        radii = self.viewport.compute_coincident_radii(enclosed_counts, groups, self.plot.point_radius)
        for band in np.flatnonzero(first_bands != np.arange(len(first_bands)))[::-1]:
            radii[band - 1] = min(radii[band - 1], max(radii[band] - MIN_BAND_WIDTH, 0.6 * radii[band]))
        _draw_largest_first(draw_markers, positions[indices], keys[indices], radii[bands])
        return is_single

    def _draw_pixels_as_markers(self, draw_markers: DrawMarkers, centers: Floats, keys: Ints) -> None:
        """Draw a density image that has too few pixels to see as markers, sized by their coincident points."""
        groups, viewport, screen_xy = self.projection.coincident_points, self.viewport, self.viewport.to_screen(centers)
        group_xy = viewport.to_screen(self.projection.visible_points[groups.first_indices])
        counts = (np.abs(screen_xy[:, None] - group_xy).max(axis=2) <= BIN_SIZE) @ groups.counts
        radii = np.maximum(viewport.compute_coincident_radii(counts.clip(1), groups, self.plot.point_radius), 2.5)
        is_visible = viewport.contains_points(screen_xy)
        _draw_largest_first(draw_markers, centers[is_visible], keys[is_visible], radii[is_visible])

    @cached_property
    def _density_levels(self) -> Ints | None:
        if not (bins := self.plot.bins):
            return None
        densities = np.log(bins.counts) / np.log(max(np.quantile(bins.counts, 0.97), 4))
        levels: Ints = np.minimum(densities * (DENSITY_LEVEL_COUNT - 1), DENSITY_LEVEL_COUNT - 1).astype(np.int8)
        return levels

    @cached_property
    def _depth_index(self) -> tuple[Floats, Ints]:
        """The positions of a cube's points as sorted complex numbers, and the depth band of each."""
        cube, band_count = self.projection.cube, len(DEPTH_FADES)
        assert cube
        packed_xy = cube.points @ [1, 1j]
        order = np.argsort(packed_xy)
        return packed_xy[order], np.minimum(cube.compute_nearness()[order] * band_count, band_count - 1).astype(int)

    def _split_by_depth(self, mark: Mark, background: Color, shades: set[Color]) -> list[tuple[int, Mark]]:
        """Split `mark` into (depth band, mark) pairs, paler and smaller when farther, unless its shade is a weight."""
        if not (isinstance(mark, Markers) and len(mark.xy)) or mark.face in shades:
            return [(len(DEPTH_FADES), mark)]
        packed_xy, all_bands = self._depth_index
        bands = all_bands.take(np.searchsorted(packed_xy, mark.xy @ [1, 1j]), mode="clip")
        keeps_size = self.varies_marker_size or len(self.projection.coincident_points.counts)
        present_bands, parts = sorted(set(bands.tolist())), list[tuple[int, Mark]]()
        for band in present_bands:
            face, edge = (
                color and blend_colors(color, background, DEPTH_FADES[band]) for color in (mark.face, mark.edge)
            )
            radius = mark.radius * (1.0 if keeps_size else DEPTH_SCALES[band])
            label = mark.label if band == present_bands[-1] else ""
            parts.append(
                (band, replace(mark, xy=mark.xy[bands == band], radius=radius, face=face, edge=edge, label=label))
            )
        return parts


def _get_pixel_color(theme: Theme, key: int) -> Color:
    return get_line_theme(theme).get_density_color(*divmod(key, DENSITY_LEVEL_COUNT))


def _draw_largest_first(draw_markers: DrawMarkers, positions: Floats, keys: Ints, radii: Floats) -> None:
    for radius in np.unique(radii)[::-1].tolist():
        for key, xy in group_by_key(positions[radii == radius], keys[radii == radius]):
            draw_markers(xy, key, radius)


@register_layer()
class SwitchLayer(ScatterLayer[SwitchState]):
    """A ring around each point that changes cluster, in the color of its new cluster."""

    name, part = "switches", "switches"

    def __init__(self, plot: ScatterPlot) -> None:
        super().__init__(plot)
        self.z_order = 60 if self.context.is_hand_sized else 21 if self.context.is_dense else 40

    def compute_state(self, step: Step) -> SwitchState | None:
        if step.role not in (PhaseRole.PREVIEW, PhaseRole.ASSIGN) or not is_full_hard_step(step):
            return None
        indices, clusters = step.label_switches
        if not (self.context.is_dense and len(indices) > MAX_RINGED_POINTS):
            return self._create_state(indices, clusters)
        if step.role is PhaseRole.PREVIEW:
            return SwitchState(NO_POINTS, self.viewport.bin_points(self.projection.points[indices]).centers, None)
        return None

    def interpolate_state(
        self, previous: SwitchState | None, current: SwitchState | None, frame: Frame
    ) -> SwitchState | None:
        # Dark pixels would cover the points that are being recolored.
        return previous if frame.is_recoloring and previous and previous.clusters is not None else None

    def adapt_state(self, state: SwitchState | None, frame: Frame) -> SwitchState | None:
        return self._create_state(*self.overrides.switches) if self.overrides.switches else state

    def draw_marks(self, builder: MarkBuilder, state: SwitchState) -> None:
        point_layer, radius, theme = self.plot.get_layer(PointLayer), self.plot.point_radius, builder.theme
        points, positions, clusters = state
        if clusters is None:
            point_layer.draw_pixels(builder, positions, np.zeros(len(positions), int), lambda _: theme.get_gray(0.7))
            return
        indices, groups = point_layer.find_coincident_points(points)
        group_radii = self.viewport.compute_coincident_radii(groups.counts, groups, radius).tolist()
        radius_by_xy = dict(zip((points[indices[groups.first_indices]] @ [1, 1j]).tolist(), group_radii, strict=True))
        radii = 1.3 * np.array([radius_by_xy.get(xy, radius) for xy in (positions @ [1, 1j]).tolist()])
        radii += min(0.85 * radius, 3.4 * self.mark_scale)
        # Rings are unfilled, so that neighbors do not merge. One for NOISE has no color inside its outline.
        width, has_color, get_color = 1.3 * self.mark_scale, clusters != NOISE, get_line_theme(theme).get_color
        for size in np.unique(radii).tolist():
            builder.add_markers(positions[radii == size], size + 0.5 * width, None, theme.foreground, 0.8 * width)
        _draw_largest_first(
            lambda xy, cluster, size: builder.add_markers(
                xy, size - 0.5 * width, None, get_color(cluster), 1.2 * width
            ),
            positions[has_color],
            clusters[has_color],
            radii[has_color],
        )

    def get_obstacles(self, step: Step) -> Obstacles:
        state = self.get_step_state(step)
        return Obstacles(state.positions) if state and state.clusters is not None else Obstacles()

    def _create_state(self, indices: Ints, clusters: Ints) -> SwitchState | None:
        points = self.plot.get_layer(PointLayer).positions
        return SwitchState(points, self.projection.points[indices], clusters) if len(indices) else None


@register_layer()
class RingLayer(ScatterLayer[RingState]):
    """Rings around the candidates of k-means++, tied points, and points that an empty cluster takes."""

    name, part, z_order = "rings", "centroids", 89

    def compute_state(self, step: Step) -> RingState | None:
        initialization, indices = self.context.trace.initialization, select_tied_points(step)
        if step.role is PhaseRole.UPDATE:
            indices = np.array(list(step.relocations.values()))
        elif step.role is PhaseRole.INIT and initialization and initialization.method == "k-means++":
            indices = initialization.candidates[step.centroid_count - 1] if step.centroid_count > 1 else NO_ROWS
        return RingState(self.projection.points[indices], self.plot.centroid_radius) if len(indices) else None

    def adapt_state(self, state: RingState | None, frame: Frame) -> RingState | None:
        if (indices := self.overrides.ringed_indices) is None:
            return None if frame.is_measuring else state
        # With no centroids to match, a ring is small enough to fit between a point and its name.
        is_small = "centroids" in self.overrides.hidden_layers and self.plot.labeler.point_labels
        radius = self.plot.point_radius + 2 if is_small else self.plot.centroid_radius
        return RingState(self.projection.points[indices], radius)

    def draw_marks(self, builder: MarkBuilder, state: RingState) -> None:
        builder.add_markers(
            state.positions, RING_SCALE * state.radius, None, builder.theme.foreground, 2 * self.mark_scale
        )
