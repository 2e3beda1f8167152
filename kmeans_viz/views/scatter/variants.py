"""Layers for the variants of k-means: mini-batches, medoids, fuzzy memberships and Gaussian mixtures.

Most replace a general layer of the same name.
"""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kmeans_viz.algorithms.fuzzy import FuzzyModel
from kmeans_viz.algorithms.mixture import GaussianMixtureModel
from kmeans_viz.algorithms.snapshot import PhaseRole, SoftModel, find_strongest_clusters
from kmeans_viz.arrays import Floats, Ints, split_rows
from kmeans_viz.graphics.display_list import Box, Limits
from kmeans_viz.graphics.marks import MarkBuilder, build_circle, build_rounded_box, group_by_key
from kmeans_viz.model.context import Step
from kmeans_viz.narration.examples import PointMemberships
from kmeans_viz.narration.variants import EXAMPLE_FUZZIFIERS
from kmeans_viz.views.scatter.annotations import SPOKE_SAMPLE_SIZE, MeasurementLayer, ProbeLayer, SpokeLayer, SpokeState
from kmeans_viz.views.scatter.cells import BoundaryLayer, get_cell_tint
from kmeans_viz.views.scatter.centroids import CentroidLayer
from kmeans_viz.views.scatter.markers import (
    compute_blend_keys,
    create_point_markers,
    draw_membership_bars,
    get_line_theme,
)
from kmeans_viz.views.scatter.plot import Frame, Obstacles, ScatterLayer, ScatterPlot, ease_progress, register_layer
from kmeans_viz.views.scatter.points import PointLayer, PointState

MAX_DRAWN_BATCH_SIZE = 1024
MEDOID_ARC_HEIGHT = 0.4  # relative to the length of the move
MIN_SPOKE_WEIGHT = 0.04  # relative to the largest weight in the cluster
MIN_ANIMATED_OUTLINE_SHIFT = 12  # in screen units; a smaller change is not worth the extra frames
REGION_GRID_PITCH = 4  # in screen units
MAX_REGION_DENSITIES = 300_000  # grid nodes times components; above it the pitch increases

TWO_SIGMA_CIRCLE = 2 * build_circle(48)
BELL_Z_SCORES = np.linspace(-3.5, 3.5, 57)


class MembershipCardState(NamedTuple):
    point: PointMemberships
    obstacles: Floats


class Regions(NamedTuple):
    """The most likely component at each node of a grid."""

    components: Ints  # shape (rows, columns), bottom row first
    limits: Limits
    boundaries: Floats  # shape (m, 2, 2)


class RegionState(NamedTuple):
    regions: Regions
    tint: float


@register_layer("batch")
class BatchLayer(ScatterLayer[PointState]):
    """The points of the mini-batch, which appear one by one in an assignment step."""

    name, part, z_order = "batch", "points", 71

    def compute_state(self, step: Step) -> PointState | None:
        indices = step.snapshot.active_rows[:MAX_DRAWN_BATCH_SIZE]
        return PointState(self.projection.points[indices], step.point_labels[indices]) if len(indices) else None

    def interpolate_state(
        self, previous: PointState | None, current: PointState | None, frame: Frame
    ) -> PointState | None:
        if not (current and frame.motion is PhaseRole.ASSIGN):
            return super().interpolate_state(previous, current, frame)
        count = round(frame.progress * len(current.labels))
        return PointState(current.positions[:count], current.labels[:count])

    def draw_marks(self, builder: MarkBuilder, state: PointState) -> None:
        radius = 1.2 * self.viewport.get_point_radius(max(self.context.trace.parameters.batch_size, 100))
        for cluster, xy in group_by_key(state.positions, state.labels):
            markers = create_point_markers(builder.theme, xy, cluster, radius)
            builder.marks.append(replace(markers, edge=builder.theme.foreground, edge_width=0.9))

    def get_notice(self, frame: Frame) -> str:
        if frame.is_measuring or len(frame.step.snapshot.active_rows) <= MAX_DRAWN_BATCH_SIZE:
            return ""
        translator = self.context.translator
        count = translator.format_integer(MAX_DRAWN_BATCH_SIZE)
        return translator.format_message("Only {shown} points of the batch are drawn", shown=count)


@register_layer("batch")
class BatchPointLayer(PointLayer):
    """While a step concerns one mini-batch, all points are faint behind it."""

    def compute_state(self, step: Step) -> PointState:
        state = super().compute_state(step)
        if not len(step.snapshot.active_rows):
            return state
        return state._replace(labels=np.full(len(state.labels), -1), shades=np.zeros(len(state.labels), np.int8))


@register_layer("batch")
class BatchSpokeLayer(SpokeLayer):
    """Only the points of the mini-batch have spokes."""

    @property
    def is_useful(self) -> bool:
        return bool(self.context.trace.parameters.batch_size <= SPOKE_SAMPLE_SIZE)

    def select_points(self, step: Step) -> tuple[Ints, bool]:
        batch = step.snapshot.active_rows
        return (
            (batch[:SPOKE_SAMPLE_SIZE], len(batch) > SPOKE_SAMPLE_SIZE) if len(batch) else super().select_points(step)
        )


@register_layer("medoids")
class MedoidLayer(CentroidLayer):
    """A medoid is a ring around its point. It moves in an arc, because no position on the way is a medoid."""

    @property
    def _is_on_visible_point(self) -> bool:
        return not (self.context.is_dense or self.projection.is_line)  # a number line stacks its points above the axis

    def interpolate_positions(self, start: Floats, end: Floats, fraction: float) -> Floats:
        positions, units = super().interpolate_positions(start, end, fraction), self.viewport.units_per_point
        lengths = np.hypot(*((end - start) / units).T)
        positions[:, 1] += MEDOID_ARC_HEIGHT * 4 * fraction * (1 - fraction) * lengths * units[1]
        return positions

    def find_occluding_centroids(self, step: Step, centroid_xy: Floats) -> NDArray[np.bool_]:
        if self._is_on_visible_point:
            return np.ones(len(centroid_xy), bool)
        return super().find_occluding_centroids(step, centroid_xy)

    def draw_ring_centers(self, builder: MarkBuilder, positions: Floats, clusters: list[int], radius: float) -> None:
        if not self._is_on_visible_point:
            super().draw_ring_centers(builder, positions, clusters, radius)
            return
        theme = get_line_theme(builder.theme)
        for cluster in reversed(clusters):
            (marker, weight), color = theme.get_marker(cluster), theme.get_color(cluster)
            builder.add_markers(
                positions[cluster], 0.42 * weight * radius, color, theme.foreground, 0.12 * radius, marker
            )


@register_layer("memberships")
class BlendedPointLayer(PointLayer):
    """Each point has a blend of the colors of its two largest memberships."""

    varies_marker_size = True

    def __init__(self, plot: ScatterPlot) -> None:
        super().__init__(plot)
        self._get_blends = lru_cache(3)(self._compute_blends)

    def compute_state(self, step: Step) -> PointState:
        state, model = super().compute_state(step), step.membership_model
        return state._replace(blends=self._get_blends(model)) if model and step.round_number else state

    def adapt_state(self, state: PointState | None, frame: Frame) -> PointState | None:
        if state and (fuzzifier := EXAMPLE_FUZZIFIERS.get(frame.transition)):
            model = FuzzyModel(frame.step.clustered_centroids, fuzzifier, self.projection.metric)
            return state._replace(blends=self._compute_blends(model))
        return super().adapt_state(state, frame)

    def _compute_blends(self, model: SoftModel) -> Ints:
        return compute_blend_keys(model.compute_memberships(self.context.trace.points[self.plot.drawn_indices]))


@register_layer("memberships")
class WeightedSpokeLayer(SpokeLayer):
    """Each point has a spoke to every centroid that it has a significant weight in."""

    def build_spokes(self, step: Step, indices: Ints) -> SpokeState:
        if not ((model := step.membership_model) and step.round_number):
            return super().build_spokes(step, indices)
        weights = model.compute_point_weights(model.compute_memberships(self.context.trace.points[indices]))
        weights /= weights.max(axis=1, keepdims=True).clip(1e-300)
        clusters, columns = (weights >= MIN_SPOKE_WEIGHT).nonzero()
        return SpokeState(
            self.plot.connect_points(step, indices[columns], clusters), clusters, weights[clusters, columns]
        )


@register_layer("memberships")
class MembershipCardLayer(ScatterLayer[MembershipCardState]):
    """A bar chart of the measured point's memberships, in the corner farthest from the measurement."""

    name, z_order = "bars", 93

    def adapt_state(self, state: MembershipCardState | None, frame: Frame) -> MembershipCardState | None:
        probe = self.plot.get_layer(ProbeLayer).get_probe(frame)
        if not (probe and isinstance(probe.point, PointMemberships)) or (frame.transition and frame.progress < 1):
            return None
        if frame.point is not None and frame.point == self.context.selected_point:  # a side panel has its bars
            return None
        labels = self.plot.get_layer(MeasurementLayer).get_state(frame) or ()
        obstacles = [
            self.plot.project_centroids(frame.step),
            probe.point.data_xy,
            *(np.array([label.x, label.y]) for label in labels),
        ]
        return MembershipCardState(probe.point, np.vstack(obstacles))

    def draw_marks(self, builder: MarkBuilder, state: MembershipCardState) -> None:
        viewport, (width, height), padding = self.viewport, self.viewport.size, 0.45 * self.viewport.text_size
        size = np.array(
            [min(11.5 * viewport.text_size, 0.6 * width), 1.3 * viewport.text_size * len(state.point.memberships)]
        )
        corners = 1.6 * padding + np.array([(0, 1), (1, 1), (0, 0), (1, 0)]) * (viewport.size - size - 3.2 * padding)
        gaps = np.abs(viewport.to_screen(state.obstacles)[:, None] - corners - size / 2) - size / 2
        left, bottom = corners[gaps.max(axis=2).min(axis=0).argmax()]
        card = build_rounded_box(
            left - padding, bottom - padding, size[0] + 2 * padding, size[1] + 2 * padding, padding
        )
        builder.add_polygons([viewport.from_screen(card)], builder.theme.background, builder.theme.get_gray(0.5), 1.2)

        def to_xy(positions: ArrayLike) -> Floats:
            return viewport.from_screen(np.asarray(positions, float) * np.array([1, -1]) + np.array([0, height]))

        draw_membership_bars(builder, state.point, Box(left, height - bottom - size[1], *size), to_xy)


@register_layer("gaussians")
class GaussianSpokeLayer(WeightedSpokeLayer):
    """A mixture has no spokes by default, because its outlines say more."""

    is_useful = False


@register_layer("gaussians")
class OutlineLayer(ScatterLayer[Floats]):
    """Each component's ellipses at one and two standard deviations, or its density curve on a number line.

    The state has shape (k, m, 2).
    """

    name, part, z_order = "outlines", "centroids", 70

    def compute_state(self, step: Step) -> Floats | None:
        model, projection = step.snapshot.soft_model, self.projection
        if not isinstance(model, GaussianMixtureModel) or projection.linear_map is None:
            return None
        centers, covariances = (
            projection.project_centroids(model.means),
            model.compute_covariances(projection.linear_map),
        )
        if projection.is_line:
            deviations = np.sqrt(covariances[:, :1, 0])
            peaks = model.weights[:, None] / deviations
            # The peak of a collapsed component is clipped, so that it does not flatten the others.
            max_peak = np.delete(peaks, model.collapsed).max(initial=0) or peaks.max()
            heights = np.minimum(0.95 * peaks / max_peak * np.exp(-(BELL_Z_SCORES**2) / 2), 2)
            return np.stack([centers[:, :1] + deviations * BELL_Z_SCORES, heights], axis=2)
        # The symmetric square root is unique, so the vertices of successive outlines correspond.
        variances, axes = np.linalg.eigh(covariances / projection.unit / projection.unit[:, None])
        square_roots = axes * np.sqrt(variances.clip(0))[:, None] @ axes.mT
        outlines: Floats = centers[:, None] + TWO_SIGMA_CIRCLE @ square_roots * projection.unit
        return outlines

    def interpolate_state(self, previous: Floats | None, current: Floats | None, frame: Frame) -> Floats | None:
        if frame.motion is PhaseRole.UPDATE and previous is not None and current is not None:
            is_animated = (
                np.abs((current - previous) / self.viewport.units_per_point).max() > MIN_ANIMATED_OUTLINE_SHIFT
            )
            return previous + ease_progress(frame.progress) * (current - previous) if is_animated else current
        return None if frame.motion is PhaseRole.INIT else super().interpolate_state(previous, current, frame)

    def draw_marks(self, builder: MarkBuilder, state: Floats) -> None:
        for cluster, outline in enumerate(state):
            color = get_line_theme(builder.theme).get_color(cluster)
            builder.add_line(outline, color, 2.8 * self.mark_scale)
            if (outline[0] == outline[-1]).all():
                builder.add_line((outline + outline[1:].mean(axis=0)) / 2, color, 1.5 * self.mark_scale)


@register_layer("gaussians")
class RegionLayer(ScatterLayer[RegionState]):
    """The region in which each component is the most likely, in place of Voronoi cells."""

    name, part, z_order = "cells", "cells", 0

    def __init__(self, plot: ScatterPlot) -> None:
        super().__init__(plot)
        self._get_regions = lru_cache(3)(self._compute_regions)

    def compute_state(self, step: Step) -> RegionState | None:
        model = step.membership_model
        if isinstance(model, GaussianMixtureModel) and step.round_number and self.projection.has_cells:
            return RegionState(self._get_regions(model), get_cell_tint(step))
        return None

    def draw_marks(self, builder: MarkBuilder, state: RegionState) -> None:
        regions, theme = state.regions, builder.theme
        builder.add_indexed_image(
            regions.components + 1, lambda key: theme.get_tint(key - 1, state.tint), regions.limits
        )

    def _compute_regions(self, model: GaussianMixtureModel) -> Regions:
        viewport, k, (width, height) = self.viewport, len(model.means), self.viewport.size
        pitch = max(REGION_GRID_PITCH, (k * width * height / MAX_REGION_DENSITIES) ** 0.5)
        screen_grid = np.meshgrid(np.arange(0, width + pitch, pitch), np.arange(0, height + pitch, pitch))
        grid = viewport.from_screen(np.stack(screen_grid, axis=2))
        points = self.context.scaling.transform(self.projection.to_data_columns(grid.reshape(-1, 2)))
        scores = np.hstack([model.compute_log_joint(points[rows]) for rows in split_rows(len(points), k)])
        components, half_pitch = (
            find_strongest_clusters(scores).reshape(grid.shape[:2]),
            pitch / 2 * viewport.units_per_point,
        )
        (left, bottom), (right, top) = (grid[0, 0] - half_pitch).tolist(), (grid[-1, -1] + half_pitch).tolist()
        return Regions(components, (left, right, bottom, top), _trace_contours(grid.reshape(-1, 2), scores, components))


@register_layer("gaussians")
class RegionBoundaryLayer(BoundaryLayer):
    """The curved boundaries between regions. They are too many short segments to be obstacles for labels."""

    def compute_state(self, step: Step) -> Floats | None:
        state = self.plot.get_layer(RegionLayer).get_step_state(step)
        return state.regions.boundaries if state and step.role is not PhaseRole.UPDATE else None

    def get_obstacles(self, step: Step) -> Obstacles:
        return Obstacles()


def _trace_contours(positions: Floats, scores: Floats, components: Ints) -> Floats:
    """Return the boundaries between `components` as segments (m, 2, 2), by multi-label marching squares."""
    nodes, winners = np.arange(components.size).reshape(components.shape), components.ravel()
    corners = np.array([nodes[:-1, :-1], nodes[:-1, 1:], nodes[1:, 1:], nodes[1:, :-1]]).reshape(4, -1)
    corners = corners[:, np.ptp(winners[corners], axis=0) > 0].T
    squares, sides = (winners[corners] != np.roll(winners[corners], -1, axis=1)).nonzero()
    starts, ends = corners[squares, sides], corners[squares, (sides + 1) % 4]
    start_gaps, end_gaps = (scores[winners[starts], node] - scores[winners[ends], node] for node in (starts, ends))
    fractions = np.nan_to_num(start_gaps / (start_gaps - end_gaps), nan=0.5)
    crossings = positions[starts] + fractions[:, None] * (positions[ends] - positions[starts])
    # Two crossings in a square are joined directly; more are each joined to their mean.
    counts = np.bincount(squares)
    centers = np.column_stack([np.bincount(squares, values) for values in crossings.T]) / counts[:, None]
    is_pair = counts[squares] == 2
    junctions = np.stack([crossings[~is_pair], centers[squares[~is_pair]]], axis=1)
    return np.vstack([crossings[is_pair].reshape(-1, 2, 2), junctions])
