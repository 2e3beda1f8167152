"""The picture of DBSCAN: layers for its neighborhoods and its frontier, and the k-distance plot for choosing `eps`."""

from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from kmeans_viz.algorithms.dbscan import COMPLETE, EXPAND, SEED, compute_k_distances
from kmeans_viz.algorithms.snapshot import NOISE, UNASSIGNED, PhaseRole
from kmeans_viz.algorithms.trace import Trace
from kmeans_viz.arrays import Bools, Floats, Ints
from kmeans_viz.errors import InputError
from kmeans_viz.graphics.display_list import Box, Text
from kmeans_viz.graphics.marks import MarkBuilder, build_circle, group_by_key, join_segments
from kmeans_viz.graphics.page import FunctionLayer, Page
from kmeans_viz.graphics.theme import Theme, blend_colors
from kmeans_viz.model.context import RunContext, Step
from kmeans_viz.narration.dbscan import format_parameters, get_density_model, has_core_points_marked
from kmeans_viz.views.charts import SMALL_TEXT_SIZE, ChartAxes, draw_heading
from kmeans_viz.views.grid import FrameSource, ViewFrame
from kmeans_viz.views.scatter.labels import Label, draw_labels
from kmeans_viz.views.scatter.markers import DASHES, create_point_markers, get_line_theme
from kmeans_viz.views.scatter.placement import PlacementConstraints
from kmeans_viz.views.scatter.plot import NO_POINTS, Frame, LabelLayer, ScatterLayer, ease_progress, register_layer
from kmeans_viz.views.scatter.points import PointLayer, PointState
from kmeans_viz.views.step_panels import MAX_CHART_HEIGHT, register_side_panel
lazy from kmeans_viz.backends.figure import PageFigure, get_text_properties
lazy from kmeans_viz.views.axes_adapter import get_root_figure

MAX_AREA_POINTS = 1_500  # with more points, their own colors show the area of a cluster
MAX_NAMED_CLUSTERS = 12
MAX_LINKS = 300
MAX_FRONTIER_OUTLINES = 150
MAX_DENSE_STAGES = 8  # of a motion: each distinct frame repaints the whole density image
LABEL_CONSTRAINTS = PlacementConstraints((None, None), max_leader_length=90, is_required=False)

UNIT_BALLS = {
    "euclidean": build_circle(72),
    "manhattan": np.array([(1.0, 0), (0, 1), (-1, 0), (0, -1), (1, 0)]),
}
UNIT_BAND = np.array([(1, -2), (1, 2), (-1, 2), (-1, -2), (1, -2)])  # on a number line, it covers every stack

MAX_DISTANCE_COUNT = 25_000_000  # past this many pairs, the curve is that of a sample of the points
MAX_PANEL_SAMPLE_SIZE = 1_000
MAX_PANEL_EPS_RATIO = 4  # the panel cuts off larger distances, which would flatten the bend
MAX_MARKED_POINTS = 60
FIGURE_DPI = 120


def compute_outline(context: RunContext, is_coarse: bool = False) -> Floats:
    """Return the closed outline (m, 2) of a neighborhood around (0, 0). It is empty if the plot distorts distances."""
    projection, eps = context.projection, context.trace.parameters.eps
    if not projection.has_cells or (ball := UNIT_BALLS.get(context.trace.metric.distance_name)) is None:
        return NO_POINTS
    # Any larger outline also contains the whole plot, and its coordinates could overflow a backend.
    eps = min(eps, 100 * (np.ptp(projection.points, axis=0) / projection.unit).max() or eps)
    if projection.is_line:
        return UNIT_BAND * (eps * projection.unit[0], 1)
    return ball[:: 3 if is_coarse and ball is UNIT_BALLS["euclidean"] else 1] * eps * projection.unit


def find_current_depth(frame: Frame) -> float:
    """Return the depth that the growing clusters have reached in `frame`. Its fraction is part of one expansion."""
    step = frame.step
    if not len(depths := get_density_model(step.context).depths[step.changed_points]):
        return np.inf
    progress = frame.progress
    if step.context.is_dense:
        progress = np.floor(progress * MAX_DENSE_STAGES) / MAX_DENSE_STAGES
    first = max(depths.min() - 1, 0)
    return float(first + progress * (depths.max() - first))


@register_layer("densities")
class DensityPointLayer(PointLayer):
    """The points, which take their cluster's color in the order in which it reaches them."""

    def interpolate_state(
        self, previous: PointState | None, current: PointState | None, frame: Frame
    ) -> PointState | None:
        if not (previous and current and frame.motion is PhaseRole.ASSIGN):
            return current
        is_reached = get_density_model(self.context).depths[self.plot.drawn_indices] <= find_current_depth(frame)
        return current._replace(labels=np.where(is_reached, current.labels, previous.labels))


@register_layer("densities")
class HollowPointLayer(ScatterLayer[PointState]):
    """Hollow markers over the points that are not core points, so that grayscale distinguishes them too."""

    name, part, z_order = "hollow_points", "points", 62

    @property
    def is_enabled(self) -> bool:
        return not self.context.is_dense

    def adapt_state(self, state: PointState | None, frame: Frame) -> PointState | None:
        points = self.plot.get_layer(PointLayer).get_state(frame)
        if not (points and has_core_points_marked(frame.step)) or self.overrides.point_indices is not None:
            return None
        is_hollow = ~get_density_model(self.context).is_core & (points.labels != NOISE)
        return PointState(points.positions[is_hollow], points.labels[is_hollow])

    def draw_marks(self, builder: MarkBuilder, state: PointState) -> None:
        theme, radius = get_line_theme(builder.theme), self.plot.point_radius
        for cluster, xy in group_by_key(state.positions, state.labels):
            markers = create_point_markers(theme, xy, cluster, 0.9 * radius)
            edge = blend_colors(theme.get_color(cluster), theme.foreground, 0 if cluster < 0 else 0.25)
            builder.marks.append(replace(markers, face=theme.background, edge=edge, edge_width=0.36 * radius))


class AreaState(NamedTuple):
    centers: Floats
    labels: Ints
    outline: Floats


@register_layer("densities")
class AreaLayer(ScatterLayer[AreaState]):
    """The union of the neighborhoods that each cluster has searched. Noise is outside it, and border points inside."""

    name, part, z_order = "areas", "cells", 1

    def compute_state(self, step: Step) -> AreaState | None:
        if len(self.projection.points) > MAX_AREA_POINTS or not len(self._outline):
            return None
        labels = step.point_labels
        is_searched: Bools = get_density_model(self.context).is_core & (labels != UNASSIGNED)
        is_searched[step.snapshot.active_rows] = False
        return AreaState(self.projection.points[is_searched], labels[is_searched], self._outline)

    def interpolate_state(
        self, previous: AreaState | None, current: AreaState | None, frame: Frame
    ) -> AreaState | None:
        return previous

    def draw_marks(self, builder: MarkBuilder, state: AreaState) -> None:
        theme = builder.theme
        for cluster, centers in group_by_key(state.centers, state.labels):
            builder.add_polygons(centers[:, None] + state.outline[:-1], theme.get_color(cluster), alpha=theme.tint)

    @cached_property
    def _outline(self) -> Floats:
        return compute_outline(self.context, is_coarse=not self.context.is_hand_sized)


@register_layer("densities")
class ClusterNameLayer(LabelLayer):
    """The name of each cluster, beside the point that started it."""

    name, part, z_order = "cluster_names", "legend", 80

    def compute_state(self, step: Step) -> tuple[Label, ...]:
        return tuple(label for label in self._labels[: len(step.sizes)] if label)

    @cached_property
    def _labels(self) -> list[Label | None]:
        context, labeler, model = self.context, self.plot.labeler, get_density_model(self.context)
        if context.trace.k > MAX_NAMED_CLUSTERS or self.viewport.has_legend:
            return []
        seeds = self.viewport.to_screen(self.projection.points[model.is_core & (model.depths == 0)])
        placer, labels = labeler.create_marker_placer(NO_POINTS), []
        for cluster, anchor in enumerate(seeds):
            label = Label(context.get_cluster_name(cluster), 0, 0, self.viewport.text_size, cluster, is_badge=True)
            placed = labeler.place_beside(placer, label, anchor, self.plot.point_radius + 4, LABEL_CONSTRAINTS)
            labels.append(placed if self.viewport.contains_points(anchor) else None)
        return labels


class FrontierState(NamedTuple):
    cluster: int
    centers: Floats  # of the core points whose neighbors join next
    outline: Floats
    links: Floats  # a polyline from the latest members to their parents


@register_layer("densities")
class FrontierLayer(ScatterLayer[FrontierState]):
    """The neighborhoods of the frontier, and a line to each new member from the core point that reached it."""

    name, part, z_order = "frontier", "spokes", 30

    def adapt_state(self, state: FrontierState | None, frame: Frame) -> FrontierState | None:
        step, model, xy = frame.step, get_density_model(self.context), self.projection.points
        is_growing = step.phase in (SEED.name, EXPAND.name) or (step.phase == COMPLETE.name and frame.motion)
        if not is_growing or frame.point is not None or len(step.sizes) > len(step.previous.sizes) + 1:
            return None
        rows, frontier, fraction = step.changed_points, step.snapshot.active_rows, 1.0
        if frame.motion:
            depth, fraction = divmod(find_current_depth(frame), 1) if len(rows) else (0, 0)
            members = np.r_[step.previous.snapshot.active_rows, rows]
            frontier = members[model.is_core[members] & (model.depths[members] == depth)]
            rows = rows[model.depths[rows] == depth + 1]
        rows, frontier = rows[:MAX_LINKS], frontier[:: len(frontier) // MAX_FRONTIER_OUTLINES + 1]
        starts = xy[model.parents[rows]]
        links = join_segments(starts, starts + fraction * (xy[rows] - starts))
        return FrontierState(len(step.sizes) - 1, xy[frontier], self._outline, links)

    def draw_marks(self, builder: MarkBuilder, state: FrontierState) -> None:
        theme, scale = get_line_theme(builder.theme), self.mark_scale
        color = theme.get_color(state.cluster)
        if len(state.outline):
            outlines = state.centers[:, None] + np.vstack([state.outline, [np.nan, np.nan]])
            builder.add_line(outlines, color, (1.8 if len(outlines) < 4 else 1) * scale, alpha=0.7)
        builder.add_line(state.links, color, 1.6 * scale)
        if not self.context.is_dense:
            builder.add_markers(state.centers, self.plot.point_radius + 3 * scale, None, theme.foreground, 1.6 * scale)

    @cached_property
    def _outline(self) -> Floats:
        return compute_outline(self.context, is_coarse=not self.context.is_hand_sized)


class NeighborhoodState(NamedTuple):
    center: Floats
    outline: Floats
    neighbors: Floats
    labels: tuple[Label, ...]


@register_layer("densities")
class NeighborhoodLayer(ScatterLayer[NeighborhoodState]):
    """A ring around one point, its neighborhood, a line to each neighbor, and their count."""

    name, z_order = "neighborhood", 81

    def adapt_state(self, state: NeighborhoodState | None, frame: Frame) -> NeighborhoodState | None:
        model, xy = get_density_model(self.context, frame.step), self.projection.points
        if (point := model.example if frame.point is None else frame.point) is None:
            return None
        neighbors, outline = model.index.find_neighbors(point), compute_outline(self.context)
        labels = () if frame.motion else self._place_count(frame, xy[point], outline, len(neighbors))
        if frame.motion:  # the radius grows, and each neighbor is marked when it is inside
            points, metric, scale = model.index.points, model.index.metric, ease_progress(frame.progress)
            distances = metric.to_distances(metric.compute_costs(points[[point]], points[neighbors]))[0]
            neighbors = neighbors[distances <= scale * self.context.trace.parameters.eps]
            outline = outline * (scale, 1 if self.projection.is_line else scale)
        return NeighborhoodState(xy[point], outline, xy[neighbors[:: len(neighbors) // MAX_LINKS + 1]], labels)

    def draw_marks(self, builder: MarkBuilder, state: NeighborhoodState) -> None:
        theme, scale, radius = builder.theme, self.mark_scale, self.plot.point_radius
        if len(state.outline):
            builder.add_polygons([state.center + state.outline], theme.foreground, theme.foreground, 2 * scale, 0.07)
        else:
            builder.add_line(join_segments(state.center, state.neighbors), theme.foreground, 1.2 * scale)
        builder.add_markers(state.neighbors, 1.15 * radius, None, theme.foreground, 0.3 * radius)
        builder.add_markers(state.center, radius + 4 * scale, None, theme.foreground, 2.6 * scale)
        draw_labels(builder, self.viewport, state.labels)

    def _place_count(self, frame: Frame, center: Floats, outline: Floats, count: int) -> tuple[Label, ...]:
        """Return the label with the count, outside the outline unless that is very large."""
        labeler, viewport, anchor = self.plot.labeler, self.viewport, self.viewport.to_screen(center)
        text = self.context.translator.format_plural("{n} neighbour", "{n} neighbours", count)
        radius = np.abs(outline[:, 1] / viewport.units_per_point[1]).max(initial=self.plot.point_radius + 6)
        if radius > 0.3 * min(viewport.size):
            radius = self.plot.point_radius + 6
        placer = labeler.create_marker_placer(NO_POINTS)
        labeler.reserve_labels(placer, self.plot.get_layer(ClusterNameLayer).get_state(frame) or ())
        label = labeler.place_beside(
            placer,
            Label(text, 0, 0, viewport.text_size, UNASSIGNED),
            anchor,
            float(radius),
            LABEL_CONSTRAINTS,
        )
        return (label,) if label and viewport.contains_points(anchor) else ()


class KDistanceCurve(NamedTuple):
    """The sorted distances from the points, or from a sample of them, to their `min_samples`-th nearest points."""

    ranks: Floats  # from 1 to n
    distances: Floats
    core_count: int  # of `distances`; the core points come first

    @classmethod
    def from_context(cls, context: RunContext, max_sample_size: int | None = None) -> KDistanceCurve:
        trace, n = context.trace, len(context.trace.points)
        sample_size = min(n, MAX_DISTANCE_COUNT // n, max_sample_size or n)
        rows = np.random.RandomState(0).permutation(n)[:sample_size]
        distances = compute_k_distances(trace.points, rows, trace.parameters.min_samples, trace.metric)
        core_count = int(np.count_nonzero(get_density_model(context).is_core[rows]))
        return cls(np.linspace(1, n, sample_size), np.sort(distances), core_count)


def add_k_distance_panel(page: Page, box: Box, context: RunContext, get_frame: FrameSource) -> None:
    """Add the curve and a line at `eps`, once the run has found its core points."""

    def draw_chart(builder: MarkBuilder, shown: RunContext | None) -> None:
        if shown is None or not _has_curve(shown.trace):
            return
        theme, translator, eps = builder.theme, shown.translator, shown.trace.parameters.eps
        (ranks, distances, core_count), values = get_curve(shown), format_parameters(shown)
        description = translator.format_message("to reach {min_samples} neighbours", **values)
        draw_heading(builder, box, translator.format_message("Distance needed"), description)
        top = max(1.25 * eps, min(distances[-1], MAX_PANEL_EPS_RATIO * max(eps, float(np.median(distances)))))
        chart = ChartAxes(page, box, (0.5, 1.02 * ranks[-1] + 0.5), 0, top)
        chart.draw_grid(builder)
        chart.draw_x_labels(builder, [(ranks[-1] / 2 + 0.5, translator.format_message("points, sorted"))])
        xy, (start, end) = chart.transform(ranks, distances)[distances <= top], chart.transform(chart.x_range, eps)
        builder.add_line([start, end], theme.foreground, 1.4, DASHES)
        builder.add_text(np.add(start, (4, -6)), "eps", SMALL_TEXT_SIZE, theme.foreground)
        builder.add_line(xy, theme.unassigned, 1.6)
        if len(ranks) > MAX_MARKED_POINTS:
            builder.add_line(xy[:core_count], theme.foreground, 3.2)
        else:
            builder.add_markers(xy[:core_count], 4, theme.foreground)
            builder.add_markers(xy[core_count:], 3.6, theme.background, theme.muted, 1.4)

    def get_shown_context(frame: ViewFrame) -> RunContext | None:
        return frame.context if has_core_points_marked(frame.step) else None

    get_curve = lru_cache(1)(lambda shown: KDistanceCurve.from_context(shown, MAX_PANEL_SAMPLE_SIZE))
    layer = FunctionLayer("k_distances", lambda key: get_shown_context(get_frame(key)), draw_chart)
    page.add_panel("inertia", box, layer)


def plot_k_distances(context: RunContext, ax: Axes | None) -> Figure:
    """Draw the curve in data coordinates on `ax`, or on a new figure, and return the figure."""
    options, translator, n = context.options, context.translator, len(context.trace.points)
    if not _has_curve(context.trace):
        raise InputError(f"min_samples is {context.trace.parameters.min_samples:,}, but there are only {n:,} points.")
    theme = Theme.from_options(options)
    if ax is None:
        size = np.divide(options.size, FIGURE_DPI).tolist()
        ax = PageFigure(size, FIGURE_DPI, facecolor=theme.background.light, layout="constrained").add_subplot()
        ax.set_facecolor(theme.background.light)
        ax.tick_params(colors=theme.muted.light)
        ax.spines[:].set_color(theme.get_gray(0.4).light)
    figure = get_root_figure(ax)

    ranks, distances, core_count = KDistanceCurve.from_context(context)
    color, marker = theme.get_color(0).light, "o" if n <= MAX_MARKED_POINTS else ""

    def get_style(text: str, size: float = 11, bold: bool = False) -> dict[str, Any]:
        return get_text_properties(
            Text((0, 0), text, size * options.text_size, theme.foreground, 0, bold=bold), options.font
        )

    ax.plot(ranks, distances, color=theme.muted.light, marker=marker, markerfacecolor=theme.background.light)
    ax.plot(ranks[:core_count], distances[:core_count], color=color, marker=marker, linewidth=3)
    ax.axhline(context.trace.parameters.eps, color=theme.foreground.light, linestyle="--", linewidth=1)
    verdict = translator.format_message("The points on or below this line are core points.")
    ax.annotate(
        f"eps = {format_parameters(context)['eps']}\n{verdict}",
        xy=(0.02, context.trace.parameters.eps),
        xycoords=ax.get_yaxis_transform(),
        xytext=(0, 5),
        textcoords="offset points",
        **get_style(verdict, 10),
    )
    ax.set_ylim(0, max(1.05 * distances[-1], 1.25 * context.trace.parameters.eps))
    ax.locator_params("x", integer=True)
    x_label = translator.format_message("Points, sorted by this distance")
    if len(ranks) < n:
        sample_size = translator.format_integer(len(ranks))
        x_label = translator.format_message("Points, sorted by this distance (a sample of {n})", n=sample_size)
    ax.set_xlabel(x_label, **get_style(x_label))
    y_label = translator.format_message(
        "Distance needed to reach {min_samples} neighbours", **format_parameters(context)
    )
    ax.set_ylabel(y_label, **get_style(y_label))
    title = options.title or translator.format_message("Choose eps where the curve bends upwards")
    ax.set_title(title, **get_style(title, 12, bold=True))
    return figure


def _has_curve(trace: Trace) -> bool:
    return bool(trace.parameters.min_samples <= len(trace.points))


register_side_panel("k_distances", add_k_distance_panel, MAX_CHART_HEIGHT, part="inertia")
