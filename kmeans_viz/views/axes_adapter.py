"""`ax=`: draws any data view on a user's matplotlib axes, or fits a whole page inside them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgba
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec
from matplotlib.layout_engine import ConstrainedLayoutEngine, TightLayoutEngine
from matplotlib.transforms import Affine2D, Bbox, BboxTransformTo, ScaledTranslation

from kmeans_viz.backends.figure import add_marks, create_figure, draw_panel, get_text_properties
from kmeans_viz.errors import InputError
from kmeans_viz.graphics.display_list import Axis, Box, Color, DisplayList, Mark, Panel, Text
from kmeans_viz.graphics.marks import LINE_HEIGHT, MarkBuilder
from kmeans_viz.graphics.page import FrameKey, Page, StaticLayer
from kmeans_viz.graphics.theme import choose_text_color, create_fixed_color
from kmeans_viz.model.context import RunContext
from kmeans_viz.narration.examples import explain_point
from kmeans_viz.options import DisplayOptions, reset_options
from kmeans_viz.views.composer import Legend, should_show_legend
from kmeans_viz.views.equations import add_formula_panel, should_show_formula
from kmeans_viz.views.grid import DataView, Placement, ViewFrame
from kmeans_viz.views.pages import create_data_view, get_footnotes
from kmeans_viz.views.scatter.axes import compute_bounding_box
from kmeans_viz.views.scatter.plot import Overrides
from kmeans_viz.views.scatter.view import ScatterView

# Adds panels from y = 0 downward and returns their height. It takes the page, the axes' box and the text size.
type FooterAdder = Callable[[Page, Box, float], float]

MIN_TEXT_SIZE, MAX_TEXT_SIZE = 6, 11  # close to matplotlib's default, since the figure may contain other plots
MARK_SCALE = 0.75  # a figure's point is larger than a page's
IMAGE_ZOOM = 4  # pixels per point, enough for print
PADDING = 4
MIN_PLOT_FRACTION = 0.3  # of the axes' width and height
PAGE_PIXELS_PER_POINT, MIN_PAGE_SIDE = 1.25, 330  # these give a page's text about matplotlib's default size
MIN_CHART_PAGE_SIDE = 240  # a single chart fits a smaller page, whose text is then scaled down less
MARK_LENGTHS = ("size", "width", "radius", "edge_width")  # the attributes of marks that are in points


class _Margins(NamedTuple):
    left: float
    top: float
    bottom: float


def draw_step_on_axes(ax: Axes, context: RunContext, index: int) -> Figure:
    """Draw step `index` on `ax`, with its legend, formula and footnotes below. Return the root figure of `ax`."""
    step, frame_key, options = context.steps[index], FrameKey(index), context.options
    notes = list(get_footnotes(context)) if options.is_visible("notes") else []
    if context.selected_point is not None:
        notes.insert(0, explain_point(step, context.selected_point).conclusion)
    if context.shows_images:
        view = create_data_view(context)
    else:  # the notice joins the notes, where it does not cover the user's own artists
        view = ScatterView(context, overrides=Overrides(hidden_layers=frozenset({"notice"})))
        notes.append(view.get_notice(frame_key))

    def add_footer(page: Page, box: Box, text_size: float) -> float:
        top = 0.0
        if should_show_legend(context):
            legend = Legend(page, context, text_size, box.width, 0.25 * box.height)
            legend.add_panel(page, box._replace(height=legend.height))
            top += legend.height + PADDING
        if should_show_formula(context):
            formula_box = box._replace(top=top, height=3 * text_size)
            add_formula_panel(page, formula_box, context, lambda key: ViewFrame(context, key))
            top += formula_box.height + PADDING
        if paragraph := context.translator.join_sentences(*notes):
            text, size = page.typesetter.fit_paragraph(paragraph, 0.9 * text_size, box.width, 0.25 * box.height)
            notes_box = box._replace(top=top, height=(text.count("\n") + 1) * LINE_HEIGHT * size)

            def draw_notes(builder: MarkBuilder) -> None:
                xy = box.width / 2, notes_box.bottom - 0.3 * size
                builder.add_text(xy, text, size, builder.theme.muted, "center")

            page.add_panel("notes", notes_box, StaticLayer("notes", draw_notes))
            top += notes_box.height + PADDING
        return top

    title_parts = [step.headline, "" if step is context.steps[-1] else step.counter]
    return draw_view_on_axes(ax, view, title_parts, frame_key, add_footer)


def draw_view_on_axes(
    ax: Axes,
    view: DataView,
    title_parts: Sequence[str],
    frame_key: FrameKey | None = None,
    add_footer: FooterAdder = lambda page, box, text_size: 0,
) -> Figure:
    """Draw a frame of `view` on `ax` and return the root figure. The plot shrinks if its text needs the space.

    `title_parts` are the headline, joined on one line if they fit. The `title` option replaces them.
    """
    figure, context, frame_key = get_root_figure(ax), view.context, frame_key or FrameKey(0)
    options, background = context.options, _get_background(figure)
    text_color, page = choose_text_color(background), Page(_match_theme(options, figure))
    page.zoom = IMAGE_ZOOM
    box = Box(0, 0, *map(float, _get_position_in_points(ax).size))
    text_size = options.text_size * min(max(round(min(box.width / 18, box.height / 12)), MIN_TEXT_SIZE), MAX_TEXT_SIZE)

    def render_view(plot_box: Box) -> DisplayList:
        view_page, has_legend = page.copy_empty(), should_show_legend(context)
        placement = Placement(plot_box, True, has_legend=has_legend, mark_scale=MARK_SCALE, text_size=text_size)
        view.add_panels(view_page, placement, lambda key: ViewFrame(context, key))
        return view_page.render_frame(frame_key)

    footer_page = page.copy_empty()
    footer_page.theme = replace(page.theme, background=background, foreground=text_color)
    footer_height = add_footer(footer_page, box, text_size)

    display_list, free = render_view(box), _measure_free_margins(ax, figure)
    axis_margins = _measure_axis_margins(display_list)
    left = min(max(axis_margins.left - free.left, 0), (1 - MIN_PLOT_FRACTION) * box.width)
    title, title_size = _fit_title(page, title_parts, 1.1 * text_size, box.width - left)
    top = max((title.count("\n") + 1) * 1.2 * title_size + PADDING - free.top, 0) if title else 0
    footer_top = axis_margins.bottom + PADDING
    bottom = max(footer_top + footer_height - free.bottom, 0)
    available = Box(left, top, box.width - left, max(box.height - top - bottom, MIN_PLOT_FRACTION * box.height))
    if available != box:
        display_list = render_view(available._replace(left=0, top=0))

    plot_size = _draw_display_list(ax, display_list)
    if available != box and ax.get_axes_locator() is None:
        center = np.array([left + available.width / 2, box.height - top - available.height / 2])
        corners = center + np.outer([-0.5, 0.5], plot_size)
        ax.set_axes_locator(_FractionLocator(ax, Bbox(corners / box[2:])))
    ax.tick_params(labelcolor=text_color.light)
    for axis in (ax.xaxis, ax.yaxis):
        axis.label.set_color(text_color.light)
    title_mark = Text((0, 0), title, title_size, text_color, 0, bold=True)
    ax.set_title(title, pad=PADDING, **get_text_properties(title_mark, options.font))
    _draw_footer(ax, footer_page.render_frame(frame_key), (-(box.width + left) / 2, footer_top))
    return figure


def plot_page(
    render_page: Callable[[DisplayOptions], DisplayList],
    options: DisplayOptions,
    ax: Axes | None,
    is_single_chart: bool = False,
) -> Figure:
    """Return a new figure of the page, or lay the page out to fill `ax`, by default without its caption."""
    if ax is None:
        return create_figure(render_page(options))
    figure, options = get_root_figure(ax), reset_options(options, "a figure on your own axes", ("size",))
    if not options.is_visible("caption", "captions" in options.explicit):
        options = options.hide_parts("caption")
    size = np.array(_get_position_in_points(ax).size)
    min_side = MIN_CHART_PAGE_SIDE if is_single_chart else MIN_PAGE_SIDE
    width, height = (size * max(PAGE_PIXELS_PER_POINT, min_side / size.min())).round().astype(int).tolist()
    page = render_page(replace(_match_theme(options, figure), size=(width, height)))
    (width, height), scale = page.size, float(size[0] / page.size[0])
    ax.set(xlim=(0, width), ylim=(height, 0), xticks=[], yticks=[], facecolor=page.background.light)
    ax.spines[:].set_visible(False)
    for panel in page.panels:
        if panel.extent:
            box = panel.box
            bounds = box.left / width, 1 - box.bottom / height, box.width / width, box.height / height
            draw_panel(ax.inset_axes(bounds, zorder=0.5, in_layout=False), _scale_panel(panel, scale), page)
        elif panel.name != "axes":
            for artist in add_marks(ax, _scale_panel(panel, scale), ax.transData, page.font):
                artist.set_clip_on(False)  # hinting makes small text wider than it was measured
    return figure


def _scale_panel(panel: Panel, scale: float) -> Panel:
    """Return `panel` with its box and the sizes of its marks multiplied by `scale`. Marks keep their positions."""

    def scale_mark[M: Mark](mark: M) -> M:
        changes = {name: scale * getattr(mark, name) for name in MARK_LENGTHS if hasattr(mark, name)}
        if isinstance(mark, Text):
            changes["offset"] = scale * mark.offset[0], scale * mark.offset[1]
        return replace(mark, **changes)

    layers = tuple(replace(layer, marks=tuple(map(scale_mark, layer.marks))) for layer in panel.layers)
    axes = tuple(
        axis and Axis(axis.name and scale_mark(axis.name), tuple((at, scale_mark(text)) for at, text in axis.ticks))
        for axis in panel.axes
    )
    return replace(panel, box=Box(*(scale * length for length in panel.box)), layers=layers, axes=axes)


def get_root_figure(ax: Axes) -> Figure:
    if not isinstance(ax, Axes):
        raise InputError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    figure = ax.get_figure(root=True)
    assert figure
    return figure


def _match_theme(options: DisplayOptions, figure: Figure) -> DisplayOptions:
    """Return `options` with the dark theme if they set none and `figure` is dark."""
    is_dark = choose_text_color(_get_background(figure)).light == "#ffffff"
    return replace(options, theme="dark") if options.theme is None and is_dark else options


def _draw_display_list(ax: Axes, display_list: DisplayList) -> tuple[float, float]:
    """Draw the panel with data coordinates or, if there is none, every panel. Return the size drawn, in points."""
    panels = display_list.panels
    if panels[-1].extent:
        draw_panel(ax, panels[-1], display_list)
        return panels[-1].box[2:]
    for panel in panels:
        add_marks(ax, panel, ax.transData, display_list.font)
    first, bottom = panels[0].box, panels[-1].box.bottom
    ax.set(xlim=(first.left, first.right), ylim=(bottom, first.top), aspect="equal")
    ax.set(xticks=[], yticks=[], frame_on=False)
    return first.width, bottom - first.top


def _draw_footer(ax: Axes, footer: DisplayList, offset: tuple[float, float]) -> None:
    """Draw `footer` with its origin `offset` points right of and below the center of the axes' bottom edge."""
    to_inches = Affine2D().translate(*offset).scale(1 / 72, -1 / 72)
    anchor = ScaledTranslation(0.5, 0, ax.transAxes)  # type: ignore[arg-type]
    for panel in footer.panels:
        for artist in add_marks(ax, panel, to_inches + ax.figure.dpi_scale_trans + anchor, footer.font):
            artist.set(clip_on=False, in_layout=True)


def _fit_title(page: Page, parts: Sequence[str], size: float, max_width: float) -> tuple[str, float]:
    """Return the title, in one or two lines, and its font size."""
    options, typesetter, parts = page.options, page.typesetter, list(filter(None, parts))
    if options.title or not options.is_visible("headline"):
        return typesetter.fit_text(options.title, size, max_width, 2, bold=True)
    if typesetter.measure_width(" · ".join(parts), size, bold=True) <= max_width:
        return " · ".join(parts), size
    fitted = [typesetter.fit_text(part, size, max_width, 2 if len(parts) == 1 else 1, bold=True) for part in parts]
    return "\n".join(line for line, _ in fitted), min(line_size for _, line_size in fitted)


def _get_background(figure: Figure) -> Color:
    """Return the figure's face color, composited over white."""
    *channels, alpha = to_rgba(figure.get_facecolor())
    red, green, blue = (1 + alpha * (channel - 1) for channel in channels)
    return create_fixed_color(to_hex((red, green, blue)))


def _get_position_in_points(ax: Axes) -> Bbox:
    """Return the axes' allocated box, before any aspect ratio or locator shrinks it."""
    return ax.get_position(original=True).transformed(ax.figure.transSubfigure + Affine2D().scale(72 / ax.figure.dpi))


def _measure_axis_margins(display_list: DisplayList) -> _Margins:
    """Return how far the ticks and axis names extend beyond the plot, with padding."""
    plot = display_list.panels[-1]
    if not (texts := [text for axis in plot.axes if axis for text in axis.texts]):
        return _Margins(0, 0, 0)
    bounds = compute_bounding_box(plot.box, texts)
    return _Margins(plot.box.left - bounds.left + 2 * PADDING, 0, bounds.bottom - plot.box.bottom + 1)


def _measure_free_margins(ax: Axes, figure: Figure) -> _Margins:
    """Return how far text may extend beyond `ax`: to the figure's edge, or into the gap before a neighbor."""
    if isinstance(figure.get_layout_engine(), ConstrainedLayoutEngine | TightLayoutEngine):
        return _Margins(np.inf, np.inf, np.inf)  # the engine makes space
    box, edge = _get_position_in_points(ax), ax.figure.bbox.transformed(Affine2D().scale(72 / figure.dpi))
    neighbors = [_get_position_in_points(other) for other in figure.axes if other is not ax]
    row = [other for other in neighbors if other.y0 < box.y1 and other.y1 > box.y0]
    column = [other for other in neighbors if other.x0 < box.x1 and other.x1 > box.x0]
    return _Margins(
        min([box.x0 - edge.x0, *(box.x0 - other.x1 for other in row if other.x1 <= box.x0 + 1)]),
        min([edge.y1 - box.y1, *((other.y0 - box.y1) / 2 for other in column if other.y0 >= box.y1 - 1)]),
        min([box.y0 - edge.y0, *((box.y0 - other.y1) / 2 for other in column if other.y1 <= box.y0 + 1)]),
    )


@dataclass(frozen=True, eq=False)
class _FractionLocator:
    """An axes locator for `fractions` of the allocated box. Unlike `set_position`, it works with layout engines."""

    ax: Axes
    fractions: Bbox

    def __call__(self, ax: object, renderer: object) -> Bbox:
        return self.fractions.transformed(BboxTransformTo(self.ax.get_position(original=True)))

    def get_subplotspec(self) -> SubplotSpec | None:
        return self.ax.get_subplotspec()
