"""The cluster profile: a heatmap of each cluster's column means relative to the means of all points."""

from collections import defaultdict

import numpy as np

from kmeans_viz.arrays import Floats
from kmeans_viz.graphics.animation import StepText
from kmeans_viz.graphics.display_list import Box, Color, DisplayList
from kmeans_viz.graphics.marks import LINE_HEIGHT, MarkBuilder, build_rectangles, build_rounded_box, join_segments
from kmeans_viz.graphics.page import Page, StaticLayer
from kmeans_viz.graphics.theme import Theme, blend_colors, choose_text_color, create_fixed_color
from kmeans_viz.model.context import RunContext
from kmeans_viz.model.results import compute_cluster_means
from kmeans_viz.options import SCATTER_OPTIONS, TEXT_PARTS, TIMING_OPTIONS, filter_supported_options
from kmeans_viz.views.charts import SMALL_TEXT_SIZE
from kmeans_viz.views.composer import PANEL_GAP, PageSpec, compose_page, measure_content_box, render_static_page
from kmeans_viz.views.grid import Cell, ChartView

MAX_Z_SCORE = 2.0  # gets the full color
RED, BLUE = create_fixed_color("#d13329"), create_fixed_color("#1f70d1")
MIN_TRAIT_Z_SCORE, MAX_TRAIT_COUNT = 0.35, 3
TEXT_LINE_HEIGHT = SMALL_TEXT_SIZE * LINE_HEIGHT
TRAITS_HEIGHT = MAX_TRAIT_COUNT * TEXT_LINE_HEIGHT + 8
HEADER_HEIGHT, EXTRA_HEADER_LINE_HEIGHT = 56, 18
MIN_ROW_HEIGHT = 19
STRIPE_SPACING = 8


def render_profile(context: RunContext) -> DisplayList:
    """Render the heatmap. If the columns do not all fit, keep those with the largest between-cluster variance."""
    options = filter_supported_options(context.options, "a profile", TEXT_PARTS, (*TIMING_OPTIONS, *SCATTER_OPTIONS))
    translator, points, cluster_means = context.translator, context.dataset.points, compute_cluster_means(context)
    means = np.vstack([cluster_means, points.mean(axis=0)])
    z_scores = (cluster_means - means[-1]) / np.where(np.ptp(points, axis=0), points.std(axis=0), np.inf)

    columns, footnotes = np.arange(points.shape[1]), []
    rows_height = measure_content_box(options).height - HEADER_HEIGHT
    if len(columns) > max(rows_height / MIN_ROW_HEIGHT, 1):
        count = max(int((rows_height - TEXT_LINE_HEIGHT - PANEL_GAP) / MIN_ROW_HEIGHT), 1)
        between_variances = context.trace.final_snapshot.sizes @ np.nan_to_num(z_scores) ** 2
        columns = np.sort(np.argsort(-between_variances)[:count])
        footnotes.append(
            translator.format_plural(
                "Shown: the {n} column of {total} that differs most by cluster.",
                "Shown: the {n} columns of {total} that differ most by cluster.",
                count,
                total=translator.format_integer(points.shape[1]),
            )
        )
    names = [context.dataset.columns[column] for column in columns]
    view = ChartView(context, _Table(context, names, means[:, columns], z_scores[:, columns]).add_panel)
    page = compose_page(PageSpec([Cell(view)], footnotes=footnotes, min_cell_size=HEADER_HEIGHT + 10), options)

    colors = translator.format_message(
        "Each cell is a cluster's mean: red above the mean of all the points, blue below."
    )
    if options.theme == "print":
        colors = translator.format_message(
            "Each cell is a cluster's mean: dark above the mean of all the points, striped below."
        )
    scale = translator.format_message(
        "A stronger shade is a larger difference, up to {n} standard deviations.",
        n=translator.format_number(MAX_Z_SCORE),
    )
    headline = translator.format_message("What each cluster is like")
    return render_static_page(page, StepText(headline, translator.join_sentences(colors, scale)))


class _Table:
    """A row for each of `names`, a column for each cluster, and one for all points. `add_panel` lays it out."""

    def __init__(self, context: RunContext, names: list[str], means: Floats, z_scores: Floats) -> None:
        """`means` has shape (k + 1, rows). `z_scores` has shape (k, rows), and is NaN for an empty cluster."""
        self._context, self._names, self._means, self._z_scores = context, names, means, z_scores
        self._translator, self._is_print = context.translator, context.options.theme == "print"

    def add_panel(self, page: Page, box: Box) -> None:
        measure_width, row_count = page.typesetter.measure_width, len(self._names)
        self._margin = min(max(measure_width(name, SMALL_TEXT_SIZE) for name in self._names) + 16, 0.28 * box.width)
        width = min((box.width - self._margin) / len(self._means), 220)
        title_width = max(
            measure_width(name, 0.8 * SMALL_TEXT_SIZE, True) for name in self._context.cluster_names or [""]
        )
        spare_height = box.height - HEADER_HEIGHT - MIN_ROW_HEIGHT * row_count
        has_second_line = title_width > 0.9 * width and spare_height >= EXTRA_HEADER_LINE_HEIGHT
        self._top, self._extra_height = box.top, EXTRA_HEADER_LINE_HEIGHT * has_second_line
        self._has_traits = width >= 120 and spare_height - self._extra_height >= TRAITS_HEIGHT
        header_height = HEADER_HEIGHT + self._extra_height
        height = min((box.height - header_height - TRAITS_HEIGHT * self._has_traits) / row_count, 110)
        self._first_cell = Box(box.left + self._margin, box.top + header_height, width, height)
        page.add_panel(
            "profile",
            box,
            StaticLayer("shades", self._draw_shades),
            StaticLayer("numbers", self._draw_numbers),
            StaticLayer("header", self._draw_header),
            StaticLayer("traits", self._draw_traits),
        )

    def _draw_shades(self, builder: MarkBuilder) -> None:
        z_scores, size, centers_by_color = self._z_scores, np.array(self._first_cell[2:]), defaultdict(list)
        half_size = size / 2 - min(size.min() / 24, 1.5)
        for cluster, row in np.ndindex(z_scores.shape):
            centers_by_color[self._get_shade(builder.theme, cluster, row)].append(self._get_center(cluster, row))
        for color, centers in centers_by_color.items():
            builder.add_polygons(build_rectangles(np.array(centers) - half_size, np.array(centers) + half_size), color)
        for cluster, row in np.argwhere(z_scores < 0).tolist() if self._is_print else ():
            gray = builder.theme.get_gray(0.03 + 0.42 * min(-float(z_scores[cluster, row]) / MAX_Z_SCORE, 1))
            builder.add_line(_build_stripes(2 * half_size) + self._get_center(cluster, row) - half_size, gray, 1.1)

    def _draw_numbers(self, builder: MarkBuilder) -> None:
        theme, width, size = builder.theme, self._first_cell.width, min(20, 0.74 * self._first_cell.height)
        for row, name in enumerate(self._names):
            xy = self._first_cell.left - 10, self._get_center(0, row)[1]
            builder.add_text(
                xy,
                name,
                min(size, SMALL_TEXT_SIZE),
                theme.foreground,
                "right",
                center_vertically=True,
                max_width=self._margin - 12,
            )
        for (column, row), mean in np.ndenumerate(self._means):
            is_cluster = column < len(self._z_scores)
            color = choose_text_color(self._get_shade(theme, column, row)) if is_cluster else theme.muted
            text = "–" if np.isnan(mean) else self._translator.format_number(mean, 3)
            if (max_size := (width - 4) / builder.typesetter.measure_width(text, 1)) > 8:
                builder.add_text(
                    self._get_center(column, row),
                    text,
                    min(size, int(max_size)),
                    color,
                    "center",
                    center_vertically=True,
                )

    def _draw_header(self, builder: MarkBuilder) -> None:
        context, translator, theme = self._context, self._translator, builder.theme
        width, top, extra = self._first_cell.width, self._top, self._extra_height
        for column, point_count in enumerate([*context.trace.final_snapshot.sizes, len(context.trace.points)]):
            # Translators: heads the column for all the points, beside those for the clusters.
            x, color, title = self._get_center(column, 0)[0], theme.get_gray(0.14), translator.format_message("All")
            if column < context.trace.k:
                color, title = theme.get_color(column), context.get_cluster_name(column)
            half_width = min(builder.typesetter.measure_width(title, SMALL_TEXT_SIZE, True) + 18, 0.96 * width) / 2
            background = build_rounded_box(x - half_width, top + 1, 2 * half_width, 28 + extra, min(14, half_width))
            builder.add_polygons([background], color)
            if width < 20:
                continue
            max_size, max_lines = (SMALL_TEXT_SIZE - 1, 2) if extra else (SMALL_TEXT_SIZE, 1)
            title, size = builder.typesetter.fit_text(title, max_size, 0.9 * width, max_lines, bold=True)
            xy, text_color = (x, top + 15 + extra / 2), choose_text_color(color)
            builder.add_text(xy, title, size, text_color, "center", bold=True, center_vertically=True)
            count = translator.format_integer(point_count)
            if width > 110:
                count = translator.format_plural("{n} point", "{n} points", point_count)
            builder.add_text(
                (x, top + 43 + extra),
                count,
                min(SMALL_TEXT_SIZE, width / 2.5),
                theme.muted,
                "center",
                center_vertically=True,
                max_width=width - 4,
            )

    def _draw_traits(self, builder: MarkBuilder) -> None:
        top = self._first_cell.top + len(self._names) * self._first_cell.height + 18
        for cluster, z_scores in enumerate(self._z_scores if self._has_traits else ()):
            for line, trait in enumerate(self._describe_traits(z_scores)):
                xy = self._get_center(cluster, 0)[0], top + line * TEXT_LINE_HEIGHT
                builder.add_text(
                    xy,
                    trait,
                    SMALL_TEXT_SIZE,
                    builder.theme.foreground,
                    "center",
                    center_vertically=True,
                    max_width=self._first_cell.width - 8,
                )

    def _describe_traits(self, z_scores: Floats) -> list[str]:
        """Return a phrase for each of a cluster's largest absolute `z_scores`, largest first."""
        translator, traits = self._translator, []
        if np.isnan(z_scores).any():
            return [translator.format_message("no points")]
        for row in np.argsort(-np.abs(z_scores))[:MAX_TRAIT_COUNT]:
            if z_scores[row] >= MIN_TRAIT_Z_SCORE:
                # Translators: describes a cluster by a column of the data, as in "high Income".
                traits.append(translator.format_message("high {column}", column=self._names[row]))
            elif z_scores[row] <= -MIN_TRAIT_Z_SCORE:
                traits.append(translator.format_message("low {column}", column=self._names[row]))
        return traits or [translator.format_message("about average")]

    def _get_center(self, column: int, row: int) -> tuple[float, float]:
        left, top, width, height = self._first_cell
        return left + (column + 0.5) * width, top + (row + 0.5) * height

    def _get_shade(self, theme: Theme, cluster: int, row: int) -> Color:
        z_score = float(np.nan_to_num(self._z_scores[cluster, row]))
        strength = round(min(abs(z_score) / MAX_Z_SCORE, 1), 2)
        if self._is_print:
            return theme.get_gray(0.03 + 0.8 * strength if z_score > 0 else 0.03)
        return blend_colors(theme.get_gray(0.04), RED if z_score > 0 else BLUE, strength)


def _build_stripes(size: Floats) -> Floats:
    """Return a polyline of diagonal segments that fill a box of `size` at the origin."""
    sums = np.arange(STRIPE_SPACING / 2, size.sum(), STRIPE_SPACING)  # x + y along each segment
    x, y = np.minimum(sums, size[0]), np.minimum(sums, size[1])
    return join_segments(np.column_stack([x, sums - x]), np.column_stack([sums - y, y]))
