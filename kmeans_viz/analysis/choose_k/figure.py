"""The figures of `choose_k`: both curves beside the clusters, a photograph at each k, and one curve alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from kmeans_viz.algorithms.kmeans import OBJECTIVES
from kmeans_viz.analysis.choose_k.captions import (
    generate_alt_text,
    generate_conclusion,
    generate_curve_text,
    generate_footnotes,
    generate_step_text,
)
from kmeans_viz.analysis.choose_k.sweep import Sweep
from kmeans_viz.arrays import Floats
from kmeans_viz.data.images import Pixels
from kmeans_viz.errors import InputError
from kmeans_viz.graphics.animation import Animation, Scene
from kmeans_viz.graphics.display_list import Box, Text
from kmeans_viz.graphics.marks import MarkBuilder, build_rounded_box
from kmeans_viz.graphics.page import FrameKey, FunctionLayer, Page, StaticLayer
from kmeans_viz.graphics.theme import Theme
from kmeans_viz.model.context import RunContext
from kmeans_viz.model.projection import Extent
from kmeans_viz.options import (
    RESULT_PARTS,
    SCATTER_OPTIONS,
    STEP_TEXT_OPTIONS,
    TEXT_PARTS,
    TIMING_OPTIONS,
    DisplayOptions,
    filter_supported_options,
)
from kmeans_viz.views.charts import SMALL_TEXT_SIZE, ChartAxes, compute_ticks, draw_heading, get_heading_height
from kmeans_viz.views.composer import (
    CHART_GAP,
    MIN_CHART_SIZE,
    PANEL_GAP,
    ChartColumn,
    PageSpec,
    compose_page,
    render_static_page,
    split_bottom,
    split_right,
)
from kmeans_viz.views.grid import Cell, DataView, FrameSource, Placement
from kmeans_viz.views.images.photograph_view import PhotographState, Repainter, draw_palette_strip
from kmeans_viz.views.pages import compose_result_page, get_footnotes
from kmeans_viz.views.scatter.axes import (
    AxisTicks,
    add_axis_labels,
    build_axis,
    compute_axis_margins,
)
from kmeans_viz.views.scatter.markers import get_line_theme
from kmeans_viz.views.scatter.viewport import DEFAULT_TEXT_SIZE, Viewport
lazy from kmeans_viz.backends.figure import create_figure
lazy from kmeans_viz.views.axes_adapter import draw_view_on_axes

CHART_FRACTION, PHOTOGRAPH_CHART_FRACTION = 0.42, 0.36
MIN_WIDTH_FOR_PHOTOGRAPH_CHART = 500
MIN_CELL_SIZE = 70
RING_RADIUS = 8.5
LABEL_HEADROOM = 24  # beyond the best value, for the label of the selected k
MAX_LARGE_MARKERS = 30
STRIP_HEIGHT, STRIP_LABEL_HEIGHT = 18, 22
UNUSED_CURVE_OPTIONS = (*TIMING_OPTIONS, "point", "cluster_names")


class Curve(NamedTuple):
    """A score for each k, and its translated text."""

    ks: list[int]
    values: Floats  # NaN where the score is undefined
    name: str
    description: str
    format_value: Callable[[float], str]
    selected_k: int | None
    selected_label: str
    is_decreasing: bool  # if so, the label goes to the right of the selected k, where the curve is lower
    selects_minimum: bool = False  # if so, the label goes below the curve, and the y axis need not include zero

    def compute_range(self) -> tuple[float, float]:
        """Return the lowest and the highest value that the y axis must show."""
        values = self.values[~np.isnan(self.values)]
        if not self.selects_minimum or not len(values):
            return values.min(initial=0), values.max(initial=0)
        return values.min(), values.max()


def _create_curves(sweep: Sweep) -> dict[str, Curve]:
    """Return the curves that `Choice.curve` can plot, by name."""
    translator, metric = sweep.translator, sweep.first_context.trace.inertia_metric
    inertia = Curve(
        sweep.ks,
        sweep.displayed_inertias,
        translator.format_message("{Objective}"),
        translator.format_message(OBJECTIVES[metric.distance_name].description),
        translator.format_number,
        sweep.elbow,
        # Translators: marks the bend of a curve.
        translator.format_message("elbow"),
        is_decreasing=True,
    )
    silhouette = Curve(
        sweep.ks,
        sweep.silhouettes,
        translator.format_message("Silhouette"),
        translator.format_message("mean; higher is better"),
        translator.format_fixed,
        sweep.best_silhouette,
        # Translators: marks the highest point of a curve.
        translator.format_message("best"),
        is_decreasing=False,
    )
    bic = Curve(
        sweep.ks,
        np.full(len(sweep.ks), np.nan) if sweep.bics is None else sweep.bics,
        # Translators: the Bayesian information criterion.
        translator.format_message("BIC"),
        translator.format_message("lower is better"),
        translator.format_number,
        sweep.best_bic,
        silhouette.selected_label,
        is_decreasing=False,
        selects_minimum=True,
    )
    curves = {"inertia": inertia, "bic": bic, "silhouette": silhouette}
    return {name: curves[name] for name in sweep.curve_names}


def build_sweep_animation(sweep: Sweep, options: DisplayOptions) -> Animation:
    """Return a step for each k, followed by the conclusion."""
    if "cluster_names" in options.explicit:
        raise InputError("cluster_names requires a single k. Select a run, as in choice[3].plot(cluster_names=...).")
    if sweep.apply_options(options).first_context.shows_images:
        parts, unused = TEXT_PARTS | {"inertia"}, (*SCATTER_OPTIONS, "colors")
        options = filter_supported_options(options, "choose_k on pictures", parts, unused)
    else:
        options = filter_supported_options(options, "the picture of choose_k", RESULT_PARTS - {"legend"} | {"inertia"})
    sweep = sweep.apply_options(options)
    return Animation(
        [*(generate_step_text(sweep, k) for k in sweep.ks), generate_conclusion(sweep)],
        options,
        lambda: generate_alt_text(sweep),
        lambda scene_options: Scene(_compose_sweep_page(sweep.apply_options(scene_options))),
        poster=FrameKey(len(sweep.ks)),
        sources=[sweep.first_context.dataset.source],
    )


def _compose_sweep_page(sweep: Sweep) -> Page:
    context, ks = sweep.first_context, sweep.ks
    if context.shows_photograph:
        view = _PhotographBandsView(sweep)
        footnotes = [*get_footnotes(context), *generate_footnotes(sweep, include_silhouette=False)]
        spec = PageSpec([Cell(view)], [_PhotographChart(sweep)], footnotes, min_cell_size=MIN_CELL_SIZE)
        return compose_page(spec, context.options)
    shows_fit = context.options.is_visible("inertia")  # that part is the BIC for a mixture
    curves = {name: curve for name, curve in _create_curves(sweep).items() if shows_fit or name == "silhouette"}
    k_indices = [*range(len(ks)), ks.index(sweep.default_k)]
    charts = ChartColumn(len(curves), lambda page, boxes: _add_charts(page, boxes, curves, k_indices), CHART_FRACTION)
    contexts = list(sweep.contexts.values())
    return compose_result_page(contexts, generate_footnotes(sweep), charts, k_indices, allows_images=True)


def _add_charts(page: Page, boxes: Sequence[Box], curves: dict[str, Curve], k_indices: Sequence[int]) -> None:
    """Add a chart of each curve, with aligned k axes. Step i highlights the k at `k_indices[i]`."""
    all_axes = []
    for box, curve in zip(boxes, curves.values(), strict=True):
        margin, (low, high) = max(0.5, (curve.ks[-1] - curve.ks[0]) / 24), curve.compute_range()
        data_height = max(box.height - get_heading_height(box) - 34 - LABEL_HEADROOM, 20)
        headroom = 0 if curve.is_decreasing else (high - low) * LABEL_HEADROOM / data_height
        low, high = (low - 1.3 * headroom, high) if curve.selects_minimum else (low, high + headroom)
        all_axes.append(ChartAxes(page, box, (curve.ks[0] - margin, curve.ks[-1] + margin), low, high))
    all_axes[0].align_with(all_axes[-1])
    all_axes[-1].align_with(all_axes[0])
    for axes, (name, curve) in zip(all_axes, curves.items(), strict=True):
        _add_chart(page, name, axes, curve, lambda key: k_indices[key.index])


def _add_chart(page: Page, name: str, axes: ChartAxes, curve: Curve, get_k_index: Callable[[FrameKey], int]) -> None:
    ks, plot_box, typesetter, color = curve.ks, axes.plot_box, page.typesetter, page.theme.foreground
    xy, is_defined = axes.transform(ks, curve.values), ~np.isnan(curve.values)

    def draw_band(builder: MarkBuilder, index: int) -> None:
        value = curve.format_value(curve.values[index]) if is_defined[index] else ""
        draw_heading(builder, axes.box, curve.name, curve.description, value)
        half_width = min(typesetter.measure_width(str(ks[index]), SMALL_TEXT_SIZE) / 2 + 5, xy[0, 0] - plot_box.left)
        left, radius = xy[index, 0] - half_width, min(5, half_width)
        band = build_rounded_box(left, plot_box.top - 8, 2 * half_width, plot_box.height + 31, radius)
        builder.add_polygons([band], builder.theme.get_gray(0.1))

    def draw_axes(builder: MarkBuilder) -> None:
        axes.draw_grid(builder)
        builder.add_text((plot_box.left - 8, plot_box.bottom + 21), "k", SMALL_TEXT_SIZE - 2, color, "right", bold=True)
        label_width = typesetter.measure_width(str(ks[-1]), SMALL_TEXT_SIZE) + 7
        min_interval = label_width / plot_box.width * (axes.x_range[1] - axes.x_range[0])
        interval = next((interval for interval in (1, 2, 5, 10, 20, 50) if interval >= min_interval), 100)
        axes.draw_x_labels(builder, [(k, str(k)) for k in ks if k % interval == 0 or len(ks) <= 10])

    def draw_line(builder: MarkBuilder) -> None:
        builder.add_line(xy[is_defined], color, 2)
        builder.add_markers(xy[is_defined], 3 if len(ks) <= MAX_LARGE_MARKERS else 1.5, color)

    def draw_selection(builder: MarkBuilder) -> None:
        if curve.selected_k is not None:
            x, y = xy[ks.index(curve.selected_k)]
            builder.add_markers((x, y), RING_RADIUS, None, color, 1.6)
            label, size = typesetter.fit_text(curve.selected_label, SMALL_TEXT_SIZE, plot_box.width, bold=True)
            half_width = typesetter.measure_width(label, size, bold=True) / 2
            x = x + half_width + 3 if curve.is_decreasing else x
            x = np.clip(x, plot_box.left + half_width, plot_box.right - half_width)
            y = y + RING_RADIUS + size if curve.selects_minimum else max(y - RING_RADIUS - 4, plot_box.top + 4)
            builder.add_text((x, y), label, size, color, "center", bold=True)

    def draw_marker(builder: MarkBuilder, index: int) -> None:
        builder.add_markers(xy[index] if is_defined[index] else [], 4.5, builder.theme.background, color, 2.2)

    page.add_panel(
        name,
        axes.box,
        FunctionLayer("band", get_k_index, draw_band),
        StaticLayer("scale", draw_axes),
        StaticLayer("line", draw_line),
        StaticLayer("selection", draw_selection),
        FunctionLayer("marker", get_k_index, draw_marker),
    )


@dataclass(frozen=True)
class _PhotographChart:
    """A side panel with the inertia curve, on a wide page only. It has no elbow: colors are chosen by appearance."""

    sweep: Sweep

    def add_panels(self, page: Page, available: Box) -> Box:
        is_wide = available.width > max(available.height, MIN_WIDTH_FOR_PHOTOGRAPH_CHART)
        if not (page.options.is_visible("inertia") and is_wide and available.height > MIN_CHART_SIZE):
            return available
        box, rest = split_right(available, PHOTOGRAPH_CHART_FRACTION * available.width, CHART_GAP)
        name, curve = next(iter(_create_curves(self.sweep).items()))
        _add_charts(page, [box], {name: curve._replace(selected_k=None)}, [*range(len(curve.ks)), len(curve.ks) - 1])
        return rest


class _PhotographBandsView(DataView):
    """The photograph with each k in turn, and in the last step with a vertical band for every k."""

    def __init__(self, sweep: Sweep) -> None:
        self.context, self._contexts = sweep.first_context, list(sweep.contexts.values())

    def measure_plot_area(self, page: Page, box: Box) -> Box:
        return split_bottom(box, STRIP_HEIGHT + STRIP_LABEL_HEIGHT)[1]

    def add_panels(self, page: Page, placement: Placement, get_frame: FrameSource) -> None:
        repainters = [Repainter(page, placement.box, context) for context in self._contexts]
        image_box = repainters[0].box
        box = image_box._replace(top=image_box.bottom + PANEL_GAP, height=STRIP_HEIGHT + STRIP_LABEL_HEIGHT)

        @lru_cache(1)
        def compute_bands(step_index: int) -> list[PhotographState]:
            indices = [step_index] if step_index < len(repainters) else range(len(repainters))
            return [repainters[i].compute_state(FrameKey(len(self._contexts[i].steps) - 1)) for i in indices]

        def draw_palettes(builder: MarkBuilder, palettes: list[Pixels]) -> None:
            width = box.width / len(palettes)
            for index, colors in enumerate(palettes):
                left = box.left + index * width
                draw_palette_strip(builder, Box(left + 1, box.top, width - 2, STRIP_HEIGHT), colors)
                label = self.context.translator.format_plural("{n} colour", "{n} colours", len(colors))
                if page.typesetter.measure_width(label, SMALL_TEXT_SIZE) >= 0.85 * width:
                    label = str(len(colors))
                if page.typesetter.measure_width(label, SMALL_TEXT_SIZE) < width:
                    xy = left + width / 2, box.bottom - 5
                    builder.add_text(xy, label, SMALL_TEXT_SIZE, builder.theme.foreground, "center")

        repainters[0].add_panel(page, lambda key: _merge_bands(compute_bands(key.index)))
        layer = FunctionLayer("palettes", lambda key: [band.colors for band in compute_bands(key.index)], draw_palettes)
        page.add_panel("palette", box, layer)


def _merge_bands(bands: Sequence[PhotographState]) -> PhotographState:
    """Return one state with a vertical band of each of `bands`, separated by narrow gaps."""
    keys, key_offset, width = np.zeros_like(bands[0].keys), 0, bands[0].keys.shape[1]
    for index, band in enumerate(bands):
        gap = width // 250 if index else 0
        columns = slice(index * width // len(bands) + gap, (index + 1) * width // len(bands))
        keys[:, columns] = band.keys[:, columns] + key_offset * (band.keys[:, columns] > 0)
        key_offset += len(band.colors)
    return bands[0]._replace(keys=keys, colors=np.vstack([band.colors for band in bands]))


def plot_curve(sweep: Sweep, which: str, ax: Axes | None, mark: bool, options: DisplayOptions) -> Figure:
    """Return the figure of `Choice.curve`."""
    if ax is None:
        options = filter_supported_options(options, "a curve", TEXT_PARTS | {"grid"}, UNUSED_CURVE_OPTIONS)
    else:
        unused = (*UNUSED_CURVE_OPTIONS, "size", *STEP_TEXT_OPTIONS)
        options = filter_supported_options(options, "a curve on your own axes", ("headline", "grid"), unused)
    sweep = sweep.apply_options(options)
    curve, text = _create_curves(sweep)[which], generate_curve_text(sweep, which, mark)
    view = _CurveView(sweep.first_context, which, curve if mark else curve._replace(selected_k=None))
    if ax is None:
        if not options.is_visible("caption", "captions" in options.explicit and "caption" not in options.hide):
            options = options.hide_parts("caption")
        footnotes = generate_footnotes(sweep, include_silhouette=which == "silhouette")
        page = compose_page(PageSpec([Cell(view)], footnotes=footnotes, min_cell_size=MIN_CELL_SIZE), options)
        figure: Figure = create_figure(render_static_page(page, text))
        ax = figure.axes[0]
    else:
        figure = draw_view_on_axes(ax, view, [text.headline])
    # The frame and the grid are matplotlib's own, so that they follow when the user zooms.
    theme = Theme.from_options(options)
    ax.set_aspect("auto")
    ax.spines[["left", "bottom"]].set(visible=True, color=theme.get_gray(0.5).light)
    if options.is_visible("grid"):
        ax.grid(axis="y", color=theme.get_gray(0.14).light, linewidth=1)
    return figure


class _CurveView(DataView):
    """One curve in data coordinates."""

    def __init__(self, context: RunContext, which: str, curve: Curve) -> None:
        self.context, self.which, self.curve = context, which, curve

    def measure_plot_area(self, page: Page, box: Box) -> Box:
        viewport = Viewport(self._compute_extent(), box[2:])
        left, right, bottom = compute_axis_margins(page, viewport, ("k", self.which), 2)
        return Box(box.left + left, box.top + 8, box.width - left - right, box.height - bottom - 8)

    def add_panels(self, page: Page, placement: Placement, get_frame: FrameSource) -> None:
        box, curve, translator, typesetter = placement.box, self.curve, self.context.translator, page.typesetter
        viewport = Viewport(self._compute_extent(), box[2:], text_size=placement.text_size or DEFAULT_TEXT_SIZE)
        scale = viewport.text_size / DEFAULT_TEXT_SIZE
        x_ticks, y_ticks = AxisTicks(page, viewport, 0), AxisTicks(page, viewport, 1)
        x_ticks.values = compute_ticks(*viewport.limits[:2], max(box.width / (38 * scale), 2), integers_only=True)
        x_ticks.labels = [translator.format_number(k) for k in x_ticks.values]
        x_ticks.widths = [typesetter.measure_width(label, x_ticks.size) for label in x_ticks.labels]
        y_name = translator.format_message("Mean silhouette")
        if self.which != "silhouette":
            named_translator = replace(translator, custom_objective_name=curve.name)
            y_name = named_translator.format_message("{Objective} ({meaning})", meaning=curve.description)
            y_name = y_name if typesetter.measure_width(y_name, y_ticks.size) <= box.height else curve.name
        axes = (
            build_axis(page, box, viewport, 0, x_ticks, translator.format_message("Number of clusters, k")),
            build_axis(page, box, viewport, 1, y_ticks, y_name),
        )

        def draw_line(builder: MarkBuilder) -> None:
            xy = np.column_stack([curve.ks, curve.values])[~np.isnan(curve.values)]
            color = get_line_theme(builder.theme).get_color(0)
            builder.add_line(xy, color, 3 * scale)
            builder.add_markers(xy, (5.5 if len(curve.ks) <= MAX_LARGE_MARKERS else 3) * scale, color)

        def draw_selection(builder: MarkBuilder) -> None:
            if curve.selected_k is not None:
                xy, color = (
                    (curve.selected_k, float(curve.values[curve.ks.index(curve.selected_k)])),
                    page.theme.foreground,
                )
                builder.add_markers(xy, 12 * scale, None, color, 2.2 * scale)
                width, x = (
                    typesetter.measure_width(curve.selected_label, 20 * scale, bold=True),
                    viewport.to_screen(xy)[0],
                )
                label_left = np.clip(x + 10 * scale if curve.is_decreasing else x - width / 2, 3, box.width - width - 3)
                offset = float(label_left - x), (34 if curve.selects_minimum else -18) * scale
                builder.marks.append(Text(xy, curve.selected_label, 20 * scale, color, width, bold=True, offset=offset))

        add_axis_labels(page, box, axes)
        layers = StaticLayer("line", draw_line), StaticLayer("selection", draw_selection)
        page.add_panel(self.which, box, *layers, extent=viewport.limits, axes=axes)

    def _compute_extent(self) -> Extent:
        options, ks, (low, high) = self.context.options, self.curve.ks, self.curve.compute_range()
        span, margin = (high - low) or 1, max((ks[-1] - ks[0]) / 24, 0.5 if len(ks) > 1 else 1)
        left, right = options.xlim or (ks[0] - margin, ks[-1] + margin)
        below, above = (0.25, 0.07) if self.curve.selects_minimum else (0.05, 0.07 if self.curve.is_decreasing else 0.2)
        bottom, top = options.ylim or (low - below * span, low + (1 + above) * span)
        return Extent(np.array([left, bottom]), np.array([right, top]))
