"""A run's `Silhouette`, the silhouette plot, and the calculation for one point."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from kmeans_viz.analysis.silhouette_scores import (
    MAX_UNSAMPLED_POINTS,
    compute_distances,
    compute_silhouette,
    compute_silhouettes,
    has_silhouettes,
    select_scored_points,
)
from kmeans_viz.arrays import Floats, Ints, make_read_only
from kmeans_viz.errors import InputError
from kmeans_viz.graphics.animation import StepText
from kmeans_viz.graphics.display_list import Box, DisplayList
from kmeans_viz.graphics.marks import MarkBuilder, build_rectangles, build_rounded_box, join_segments
from kmeans_viz.graphics.page import Page, StaticLayer
from kmeans_viz.i18n.translator import Translator, mark_translatable
from kmeans_viz.model.context import RunContext
from kmeans_viz.options import (
    RESULT_PARTS,
    TEXT_PARTS,
    TIMING_OPTIONS,
    DisplayOptions,
    OptionKeywords,
    filter_supported_options,
)
from kmeans_viz.views.charts import SMALL_TEXT_SIZE, draw_heading, get_heading_height
from kmeans_viz.views.composer import ChartColumn, PageSpec, compose_page, render_static_page
from kmeans_viz.views.grid import Cell, ChartView
from kmeans_viz.views.pages import compose_result_page
from kmeans_viz.views.scatter.labels import Measurement
from kmeans_viz.views.scatter.plot import Overrides
lazy from kmeans_viz.views.axes_adapter import plot_page

WEAK_SILHOUETTE = 0.5  # the customary threshold between weak and reasonable structure
HEADLINES = (  # by minimum mean silhouette
    (0.7, mark_translatable("Silhouette {value}: well separated")),
    (WEAK_SILHOUETTE, mark_translatable("Silhouette {value}: fairly separated")),
    (0.25, mark_translatable("Silhouette {value}: weakly separated")),
    (-1.0, mark_translatable("Silhouette {value}: almost no separation")),
)
METRIC_FOOTNOTES = {
    "manhattan": mark_translatable("These are Manhattan distances, not the lengths of the lines."),
    "cosine": mark_translatable("These are cosine distances, not the lengths of the lines."),
}
ZERO_TOLERANCE = 1e-9
MAX_LISTED_TERMS = 5
MAX_LINES_PER_CLUSTER = 150
MAX_RINGS = 60
CHART_FRACTION = 0.42
POINT_PARTS = TEXT_PARTS | {"axes", "grid", "points", "names", "spokes"}  # a silhouette does not involve centroids
UNUSED_OPTIONS = (*TIMING_OPTIONS, "point")


class Silhouette(float):
    """The mean silhouette coefficient of a run, in the run's metric and scaling. Noise takes no part in it.

    Attributes
    ----------
    values : ndarray of shape (n_rows,)
        The coefficient of each input row. It is NaN for a row that is left out, is noise or is not in the sample.
    """

    values: Floats
    _context: RunContext

    def __new__(cls, values: Floats, context: RunContext) -> Silhouette:
        mean = super().__new__(cls, np.nanmean(values))
        mean.values, mean._context = make_read_only(values), context
        return mean

    def __getnewargs__(self) -> Any:
        return self.values, self._context

    @property
    def sampled(self) -> bool:
        """True above 10,000 points, where only a sample is scored, each against all the points."""
        return int(self._context.trace.final_snapshot.sizes.sum()) > MAX_UNSAMPLED_POINTS

    def plot(  # type: ignore[misc]
        self, point: int | str | None = None, ax: Axes | None = None, **options: Unpack[OptionKeywords]
    ) -> Figure:
        """Plot every point's silhouette, or the calculation for one point, beside the clusters.

        Parameters
        ----------
        point : int or str, optional
            The input row or the name of the point whose calculation is shown.
        ax : matplotlib.axes.Axes, optional
            Draw only the bars, or the calculation for `point`, on these axes.
        **options
            Display options; see `style`.

        Returns
        -------
        matplotlib.figure.Figure
        """

        def render_page(page_options: DisplayOptions) -> DisplayList:
            context = self._context.apply_options(page_options)
            if point is None:
                return render_silhouette_plot(context, self.values[context.dataset.rows], shows_clusters=ax is None)
            return render_point_silhouette(context, point)

        return plot_page(render_page, DisplayOptions.from_keywords(options), ax, is_single_chart=point is None)

    def __repr__(self) -> str:
        if not self.sampled:
            return str(self)
        translator = DisplayOptions.from_keywords({}).translator
        count = translator.format_integer(int(np.count_nonzero(~np.isnan(self.values))))
        return translator.format_message("{value} (from a sample of {n} points)", value=float(self), n=count)

    def __str__(self) -> str:
        return str(float(self))


def compute_run_silhouette(context: RunContext) -> Silhouette:
    trace, labels = context.trace, context.trace.compute_labels()
    members = np.flatnonzero(labels >= 0)
    points, labels = (trace.points, labels) if len(members) == len(labels) else (trace.points[members], labels[members])
    if not has_silhouettes(labels):
        raise InputError(
            "A silhouette needs at least 2 clusters, and fewer clusters than points. This run assigns "
            f"{len(members):,} of {len(trace.points):,} points to {len(np.unique(labels))} cluster(s)."
        )
    scored, values = select_scored_points(len(labels)), np.full(context.dataset.input_row_count, np.nan)
    _, labels = np.unique(labels, return_inverse=True)  # a hierarchy leaves most cluster indices unused
    (values[context.dataset.rows[members[scored]]],) = compute_silhouettes(points, [labels], trace.metric, scored)
    return Silhouette(values, context)


def describe_sampling(point_count: int, translator: Translator) -> list[str]:
    """Return a footnote if only a sample of `point_count` points is scored."""
    if point_count <= MAX_UNSAMPLED_POINTS:
        return []
    footnote = translator.format_message(
        "Silhouettes are those of a sample of {sample} points, measured against all {n}.",
        sample=translator.format_integer(len(select_scored_points(point_count))),
        n=translator.format_integer(point_count),
    )
    return [footnote]


def render_silhouette_plot(context: RunContext, values: Floats, shows_clusters: bool = True) -> DisplayList:
    """Render a bar for each of `values`, which has one entry per point and NaN for noise or outside the sample."""
    parts = RESULT_PARTS | {"switches"}
    context = context.apply_options(
        filter_supported_options(context.options, "a silhouette plot", parts, UNUSED_OPTIONS)
    )
    translator, labels = context.translator, context.trace.compute_labels()
    scored, negative = np.flatnonzero(~np.isnan(values)), np.flatnonzero(values < -ZERO_TOLERANCE)
    noise_count = int(np.count_nonzero(labels < 0))
    footnotes, overrides = describe_sampling(len(values) - noise_count, translator), Overrides()
    if noise_count:
        footnotes.append(
            translator.format_plural(
                "{n} point is noise, and has no silhouette.",
                "{n} points are noise, and have no silhouette.",
                noise_count,
            )
        )
    if shows_clusters and 0 < len(negative) <= MAX_RINGS and context.options.is_visible("switches"):
        footnotes.append(translator.format_message("A ring marks each point below 0."))
        overrides = Overrides(switches=(negative, labels[negative]))

    def add_bars(page: Page, box: Box) -> None:
        _add_bars_panel(page, box, context, labels[scored], values[scored])

    if shows_clusters:
        charts = ChartColumn(1, lambda page, boxes: add_bars(page, boxes[0]), CHART_FRACTION)
        page = compose_result_page([context], footnotes, charts, overrides=overrides)
    else:
        page = compose_page(PageSpec([Cell(ChartView(context, add_bars))], footnotes=footnotes), context.options)

    mean = round(float(values[scored].mean()), 2)
    headline = next(message for minimum, message in HEADLINES if mean >= minimum)
    finding = translator.format_message("No bar is below 0, so no point is nearer on average to another cluster.")
    if len(negative):
        finding = translator.format_plural(
            "{n} point is below 0: it is nearer on average to another cluster.",
            "{n} points are below 0: they are nearer on average to another cluster.",
            len(negative),
        )
    caption = translator.join_sentences(
        translator.format_message(
            "Each bar is a point. Near 1, it fits its cluster well. Near 0, it is between two clusters."
        ),
        finding,
    )
    return render_static_page(
        page, StepText(translator.format_message(headline, value=translator.format_fixed(mean)), caption)
    )


def _add_bars_panel(page: Page, box: Box, context: RunContext, labels: Ints, values: Floats) -> None:
    """Add each cluster's `values` as horizontal bars in descending order, between its name and its mean."""
    typesetter, translator, size = page.typesetter, context.translator, SMALL_TEXT_SIZE
    clusters, mean, low = np.unique(labels).tolist(), float(values.mean()), min(values.min(), 0)
    groups = [np.sort(values[labels == cluster])[::-1] for cluster in clusters]
    names = [
        typesetter.fit_text(name, size, 0.3 * box.width, bold=True) for name in map(context.get_cluster_name, clusters)
    ]
    mean_texts = [translator.format_fixed(group.mean()) for group in groups]
    left_margin = max(typesetter.measure_width(*name, bold=True) for name in names) + 10
    right_margin = max(typesetter.measure_width(text, size) for text in mean_texts) + 8
    top = box.top + get_heading_height(box) + 2
    plot = Box(box.left + left_margin, top, box.width - left_margin - right_margin, box.bottom - top - 24)
    gap = min(8, plot.height / (4 * len(clusters)))
    bar_height = (plot.height - gap * len(clusters)) / len(values)
    group_tops = plot.top + gap / 2 + np.cumsum([0, *(gap + bar_height * len(group) for group in groups[:-1])])
    unit_width = plot.width / (1 - low)
    zero_x = plot.left - low * unit_width

    def build_vertical_line(value: float) -> Floats:
        return join_segments([zero_x + value * unit_width, plot.top], [zero_x + value * unit_width, plot.bottom])

    def draw_scale(builder: MarkBuilder) -> None:
        description = translator.format_message("of each point; dashes mark the mean")
        draw_heading(builder, box, translator.format_message("Silhouette"), description, translator.format_fixed(mean))
        spacing = next((spacing for spacing in (0.25, 0.5) if spacing * unit_width >= 56), 1.0)
        for tick in np.arange(np.ceil(low / spacing) * spacing, 1.1, spacing).tolist():
            builder.add_line(build_vertical_line(tick), builder.theme.get_gray(0.14 if tick else 0.4), 1)
            xy = zero_x + tick * unit_width, plot.bottom + 19
            builder.add_text(xy, translator.format_number(tick), size, builder.theme.muted, "center")

    def draw_bars(builder: MarkBuilder) -> None:
        for cluster, group, group_top in zip(clusters, groups, group_tops, strict=True):
            edges, ends = group_top + bar_height * np.arange(len(group) + 1), zero_x + group * unit_width
            if bar_height > 5:
                starts = np.column_stack([np.full(len(group), zero_x), edges[:-1] + 0.6])
                polygons = build_rectangles(starts, np.column_stack([ends, edges[1:] - 0.6]))
            else:  # thin bars merge into one outline
                polygons = [np.column_stack([np.r_[zero_x, ends.repeat(2), zero_x], edges.repeat(2)])]
            builder.add_polygons(polygons, builder.theme.get_color(cluster), builder.theme.get_color(cluster), 0.6)

    def draw_cluster_labels(builder: MarkBuilder) -> None:
        theme, previous_y = builder.theme, -np.inf
        for name, mean_text, group, group_top in zip(names, mean_texts, groups, group_tops, strict=True):
            y = np.clip(group_top + bar_height * len(group) / 2, plot.top + 6, plot.bottom - 4)
            if y - previous_y >= size:
                builder.add_text(
                    (plot.left - 9, y), *name, theme.foreground, "right", bold=True, center_vertically=True
                )
                builder.add_text((box.right - 1, y), mean_text, size, theme.muted, "right", center_vertically=True)
                previous_y = y

    def draw_mean_line(builder: MarkBuilder) -> None:
        builder.add_line(build_vertical_line(mean), builder.theme.background, 4, alpha=0.8)
        builder.add_line(build_vertical_line(mean), builder.theme.foreground, 1.8, dashes=(3, 2))

    page.add_panel(
        "silhouettes",
        box,
        StaticLayer("scale", draw_scale),
        StaticLayer("bars", draw_bars),
        StaticLayer("cluster_labels", draw_cluster_labels),
        StaticLayer("mean_line", draw_mean_line),
    )


class PointSilhouette:
    """The silhouette `value` of one point, and its terms: `a` for its `cluster` and `b` for the `neighbor`."""

    def __init__(self, context: RunContext, point: int) -> None:
        trace, sizes = context.trace, context.trace.final_snapshot.sizes
        self._context, self._point, self.labels = context, point, trace.compute_labels()
        self._distances = compute_distances(trace.points[[point]], trace.points, trace.metric).ravel()
        self.cluster = int(self.labels[point])
        if self.cluster < 0:
            raise InputError(f"point names row {context.dataset.rows[point]}, which is noise and has no silhouette.")
        self._is_singleton = bool(sizes[self.cluster] == 1)
        is_assigned = np.arange(trace.k) == self.cluster
        totals = np.bincount(self.labels[self.labels >= 0], self._distances[self.labels >= 0], trace.k)
        mean_distances = totals / np.maximum(sizes - is_assigned, 1)
        self.neighbor = int(np.where(is_assigned | (sizes == 0), np.inf, mean_distances).argmin())
        self.a, self.b = float(mean_distances[self.cluster]), float(mean_distances[self.neighbor])
        self.value = float(compute_silhouette(np.array(self.a), np.array(self.b), np.array(self._is_singleton)))

    def find_members(self, cluster: int) -> Ints:
        """Return the indices of the points of `cluster`, excluding this point."""
        return np.setdiff1d(np.flatnonzero(self.labels == cluster), self._point, assume_unique=True)

    def generate_text(self) -> StepText:
        context, translator, point = self._context, self._context.translator, self._point
        value, name = translator.format_fixed(self.value), context.get_cluster_name(self.cluster)
        if context.get_visible_name(point) is None:
            row = context.dataset.rows[point]
            headline = translator.format_message("Row {n} has silhouette {value}", n=row, value=value)
        else:
            point_name = context.format_point_name(point)
            headline = translator.format_message("{point} has silhouette {value}", point=point_name, value=value)
        if self._is_singleton:
            caption = translator.format_message(
                "It is alone in cluster {name}, so by convention its silhouette is 0.", name=name
            )
            return StepText(headline, caption)
        a, b = translator.format_number(self.a, 3), translator.format_number(self.b, 3)
        neighbor_name = context.get_cluster_name(self.neighbor)
        caption = translator.join_sentences(
            translator.format_message(
                "On average it is {a} from the other points of its own cluster ({name}).", a=a, name=name
            ),
            translator.format_message("The nearest other cluster ({name}) is {b} away.", b=b, name=neighbor_name),
        )
        return StepText(headline, caption)

    def format_calculation(self) -> list[tuple[str, str]]:
        """Return a (description, equation) pair for each of a, b and s."""
        translator = self._context.translator
        name, neighbor_name = map(self._context.get_cluster_name, (self.cluster, self.neighbor))
        a, b, larger = (translator.format_number(value, 3) for value in (self.a, self.b, max(self.a, self.b)))
        a_equation, s_equation = translator.format_message("It has no other point."), "s = 0"
        if not self._is_singleton:
            a_equation = f"a = {self._format_mean(self.cluster)} = {a}"
            s_equation = f"s = ({b} − {a}) / {larger} = {translator.format_fixed(self.value)}"
        b_equation = f"b = {self._format_mean(self.neighbor)} = {b}"
        return [
            (translator.format_message("Cohesion: mean distance in cluster {name}", name=name), a_equation),
            (translator.format_message("Separation: mean distance to cluster {name}", name=neighbor_name), b_equation),
            (translator.format_message("Silhouette: (b − a) / max(a, b)"), s_equation),
        ]

    def _format_mean(self, cluster: int) -> str:
        translator, terms = self._context.translator, self._distances[self.find_members(cluster)]
        if 1 < len(terms) <= MAX_LISTED_TERMS:
            total = f"({' + '.join(translator.format_number(term, 3) for term in terms)})"
        else:
            total = translator.format_number(terms.sum(), 4 if len(terms) > 1 else 3)
        return f"{total} / {translator.format_integer(len(terms))}"


def render_point_silhouette(context: RunContext, row: int | str) -> DisplayList:
    """Render lines from the point `row` to the points of its cluster and of the neighbor, beside the calculation."""
    options = filter_supported_options(context.options, "one point's silhouette", POINT_PARTS, UNUSED_OPTIONS)
    point = context.find_point(row)
    context = context.apply_options(options.hide_parts("legend", "cells", "boundaries"))
    # With `point` set, a name in `row` may appear in the headline, but the plot would draw distances to centroids.
    silhouette = PointSilhouette(context.apply_options(replace(context.options, point=row)), point)
    translator, xy = context.translator, context.projection.points
    clusters = silhouette.cluster, silhouette.neighbor
    groups = [silhouette.find_members(cluster) for cluster in clusters]
    linked = np.concatenate([members[:: len(members) // (MAX_LINES_PER_CLUSTER + 1) + 1] for members in groups])
    footnotes = []
    if len(linked) < sum(map(len, groups)):
        footnotes.append(translator.format_message("Lines go to a sample of the points; the sums count them all."))
    if message := METRIC_FOOTNOTES.get(context.trace.metric.distance_name):
        footnotes.append(translator.format_message(message))

    measurements = []
    for symbol, value, cluster, members in zip("ab", (silhouette.a, silhouette.b), clusters, groups, strict=True):
        if len(members):
            segment = np.array([xy[point], xy[members].mean(axis=0)])
            measurements.append(Measurement(f"{symbol} = {translator.format_number(value, 3)}", segment, cluster))
    overrides = Overrides(
        hidden_layers=frozenset({"centroids"}),
        ringed_indices=np.array([point]),
        spokes=(np.stack(np.broadcast_arrays(xy[linked], xy[point]), axis=1), silhouette.labels[linked]),
        measurements=tuple(measurements),
        notice="",
    )
    charts = ChartColumn(1, lambda page, boxes: _add_calculation_panel(page, boxes[0], silhouette), CHART_FRACTION)
    page = compose_result_page([context], footnotes, charts, overrides=overrides)
    return render_static_page(page, silhouette.generate_text())


def _add_calculation_panel(page: Page, box: Box, silhouette: PointSilhouette) -> None:
    """Add the equations for a, b and s. Under each of the first two is a bar of proportional length."""
    pitch = min(box.height / 3, 120)
    size, small_size = min(22, 0.34 * pitch, box.width / 16), min(SMALL_TEXT_SIZE, 0.27 * pitch, box.width / 19)
    bar_widths = np.array([silhouette.a, silhouette.b, 0]) / (max(silhouette.a, silhouette.b) or 1) * (box.width - 2)

    def draw_calculation(builder: MarkBuilder) -> None:
        for row, (description, equation) in enumerate(silhouette.format_calculation()):
            description_box = box._replace(top=box.top + row * pitch, height=1.3 * small_size)
            equation_box = box._replace(top=description_box.top + 1.45 * small_size, height=1.3 * size)
            builder.add_paragraph(description_box, description, small_size, builder.theme.muted)
            builder.add_paragraph(equation_box, equation, size, builder.theme.foreground, bold=row == 2)
            if width := bar_widths[row]:
                top, cluster = equation_box.top + 1.4 * size, silhouette.neighbor if row else silhouette.cluster
                bar = build_rounded_box(box.left + 1, top, width, 0.1 * pitch, min(1.5, width / 2))
                builder.add_polygons([bar], builder.theme.get_color(cluster))

    page.add_panel("working", box, StaticLayer("working", draw_calculation))
