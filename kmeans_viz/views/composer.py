"""`compose_page`: the one page layout, with text above, footnotes below, side panels, and cells in what remains."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from kmeans_viz.errors import InputError
from kmeans_viz.graphics.animation import StepText
from kmeans_viz.graphics.display_list import Box, DisplayList, FrameText
from kmeans_viz.graphics.marks import LINE_HEIGHT, MIN_TEXT_SCALE, MarkBuilder
from kmeans_viz.graphics.page import FrameKey, FunctionLayer, Page, StaticLayer
from kmeans_viz.model.context import RunContext
from kmeans_viz.options import DisplayOptions
from kmeans_viz.views.charts import MIN_DESCRIBED_BOX_HEIGHT, SMALL_TEXT_SIZE
from kmeans_viz.views.grid import Cell, Placement, add_grid
from kmeans_viz.views.scatter.markers import (
    create_centroid_legend_marker,
    create_point_markers,
    format_centroid_label,
    format_cluster_label,
    has_long_names,
)

PANEL_GAP = 6  # panels must not share a pixel
HEADLINE_SIZE, CAPTION_SIZE = 29, 21
LONG_HEADLINE_SCALE = 0.75  # a headline that would be truncated shrinks from this fraction of its size
MAX_CAPTION_EMS = 88
MIN_CAPTIONED_CONTENT_HEIGHT = 210  # with less height under it, the caption is hidden by default
TEXT_SHRINK_FACTOR, MIN_TEXT_SIZE = 0.88, 0.75  # for `options.text_size`, when the content does not fit

CHART_GAP, STACKED_CHART_GAP = 22, 10
MIN_CHART_SIZE = 104

MAX_PLOT_NAME_LENGTH, MAX_PLOT_NAME_COUNT = 14, 8  # longer or more cluster names go in a legend by default
LEGEND_ROW_EMS, LEGEND_MARKER_EMS, LEGEND_GAP_EMS = 1.35, 1.35, 1.1
MIN_LEGEND_TEXT_SIZE = 9
CENTROID_ENTRY, OVERFLOW_ENTRY = -1, -2  # legend entries that are not clusters


class SidePanel(Protocol):
    """One or more panels beside or under the cells."""

    def add_panels(self, page: Page, available: Box) -> Box | None:
        """Add panels along an edge of `available`. Return the rest of it, or None if they do not fit."""


@dataclass(frozen=True)
class PageSpec:
    """The content of a page. A single cell without a heading fills it; other cells form a grid."""

    cells: Sequence[Cell]
    side_panels: Sequence[SidePanel] = ()
    footnotes: Sequence[str] = ()
    legend_context: RunContext | None = None  # the run whose clusters a legend lists, if it needs one
    shares_axes: bool = False  # in a grid, only the outer cells have ticks
    shrink_to_data: bool = True  # a single cell may fill only the center of its box
    min_cell_size: float | None = None  # for a single cell; None accepts any size
    min_caption_page_height: float = 0  # a shorter page hides its caption by default


def compose_page(spec: PageSpec, options: DisplayOptions) -> Page:
    """Lay out `spec`, reducing the text size until it fits. Raise `InputError` if `options.size` is too small."""
    text_size = options.text_size
    while not _add_content(page := Page(replace(options, text_size=text_size)), spec):
        text_size *= TEXT_SHRINK_FACTOR
        if text_size < MIN_TEXT_SIZE:
            content = f"{len(spec.cells)} panels" if len(spec.cells) > 1 else "this figure"
            raise InputError(f"size={options.size} is too small for {content}. Use a larger size.")
    return page


def measure_content_box(options: DisplayOptions) -> Box:
    """Return the box of a single cell on a page with no footnotes, legend or side panels."""
    return _add_text(Page(options), PageSpec(()))


def render_static_page(page: Page, step_text: StepText) -> DisplayList:
    """Render a page that has one step. Explicit captions and headlines apply to it; a style's are meant for runs."""
    page.options.validate_captions(1)
    captions = page.options.resolve_captions(1) if "captions" in page.options.explicit else {}
    headlines = page.options.resolve_headlines(1) if "headlines" in page.options.explicit else {}
    text = FrameText(headlines.get(0, step_text.headline), captions.get(0, step_text.caption), step_text.counter)
    return page.render_frame(FrameKey(0, text=text))


def split_top(box: Box, height: float) -> tuple[Box, Box]:
    """Return a strip of `height` at the top of `box`, and the rest of `box` after `PANEL_GAP`."""
    rest = box._replace(top=box.top + height + PANEL_GAP, height=box.height - height - PANEL_GAP)
    return box._replace(height=height), rest


def split_bottom(box: Box, height: float) -> tuple[Box, Box]:
    """Return a strip of `height` at the bottom of `box`, and the rest of `box` before `PANEL_GAP`."""
    return box._replace(top=box.bottom - height, height=height), box._replace(height=box.height - height - PANEL_GAP)


def split_right(box: Box, width: float, gap: float) -> tuple[Box, Box]:
    """Return a column of `width` at the right of `box`, and the rest of `box` before `gap`."""
    return box._replace(left=box.right - width, width=width), box._replace(width=box.width - width - gap)


def _add_content(page: Page, spec: PageSpec) -> bool:
    """Add every panel of `spec` to `page`. Return False if one does not fit."""
    available = _add_text(page, spec)
    legend_names = frozenset[str]()
    if (context := spec.legend_context) and should_show_legend(context):
        text_size = min(SMALL_TEXT_SIZE, max(available.width / 30, 12))
        legend = Legend(page, context, text_size, available.width, 0.25 * available.height)
        legend_box, available = split_bottom(available, legend.height)
        legend.add_panel(page, legend_box)
        legend_names = frozenset(map(context.get_cluster_name, range(context.trace.k)))
    for side_panel in spec.side_panels:
        if (rest := side_panel.add_panels(page, available)) is None:
            return False
        available = rest

    cell = spec.cells[0]
    if len(spec.cells) > 1 or cell.heading:
        return add_grid(page, available, spec.cells, spec.shares_axes, legend_names)
    if spec.min_cell_size is not None and min(available.width, available.height) < spec.min_cell_size:
        return False
    plot_box = cell.view.measure_plot_area(page, available)
    cell.view.add_panels(
        page, Placement(plot_box, spec.shrink_to_data, has_legend=bool(legend_names)), cell.resolve_frame
    )
    return True


def _add_text(page: Page, spec: PageSpec) -> Box:
    """Add the footnotes, title, headline and caption. Return the box between them."""
    options, margin = page.options, 22 if page.width >= 600 else 12
    available = Box(margin, 10, page.width - 2 * margin, page.height - 18)
    page.footnotes = spec.footnotes
    if spec.footnotes and options.is_visible("notes"):
        available = _add_footnotes(page, available, len(spec.cells))
    headline_size = min(HEADLINE_SIZE, round(available.width / 19))
    if options.title:
        available = _add_title(page, available, headline_size)
        headline_size = round(0.75 * headline_size)
    if options.is_visible("headline"):
        available = _add_headline(page, available, headline_size)
    if options.is_visible("caption", page.height >= spec.min_caption_page_height):
        available = _add_caption(page, available)
    return available


def _add_footnotes(page: Page, available: Box, cell_count: int) -> Box:
    cell_side = math.sqrt(available.width * available.height / max(cell_count, 1))  # headings are sized by it too
    # Footnotes keep a picture truthful, so they shrink and are never truncated.
    text, size = page.typesetter.fit_paragraph(
        page.options.translator.join_sentences(*page.footnotes),
        min(SMALL_TEXT_SIZE, max(available.width / 36, 12), max(cell_side / 21, 9) if cell_count > 4 else math.inf),
        available.width - 2,
        0.18 * available.height,
    )
    box, rest = split_bottom(available, (text.count("\n") + 1) * size * LINE_HEIGHT)

    def draw_footnotes(builder: MarkBuilder) -> None:
        builder.add_text((box.left + 1, box.bottom - 0.3 * size), text, size, builder.theme.muted)

    page.add_panel("notes", box, StaticLayer("notes", draw_footnotes))
    return rest


def _add_title(page: Page, available: Box, size: float) -> Box:
    lines = page.typesetter.wrap_text(page.options.title, 0.85 * size, available.width, bold=True)
    box, rest = split_top(available, min(len(lines), 2) * size * LINE_HEIGHT)

    def draw_title(builder: MarkBuilder) -> None:
        builder.add_paragraph(box, page.options.title, size, builder.theme.foreground, bold=True)

    page.add_panel("title", box, StaticLayer("title", draw_title))
    return rest


def _add_headline(page: Page, available: Box, size: float) -> Box:
    box, rest = split_top(available, size * LINE_HEIGHT - 3)
    typesetter, baseline, is_bold = page.typesetter, box.top + 0.93 * size, not page.options.title

    def draw_headline(builder: MarkBuilder, text: FrameText) -> None:
        counter, counter_size = typesetter.fit_text(
            text.counter, min(19, box.width / 26, 0.85 * size), 0.42 * box.width
        )
        counter_width = typesetter.measure_width(counter, counter_size) + 16 if counter else 0
        builder.add_text((box.right - 1, baseline), counter, counter_size, builder.theme.muted, "right")
        width = box.width - counter_width - 2
        is_long = typesetter.measure_width(text.headline, MIN_TEXT_SCALE * size, is_bold) > width
        max_size = LONG_HEADLINE_SCALE * size if is_long else size
        headline, headline_size = typesetter.fit_text(text.headline, max_size, width, bold=is_bold)
        builder.add_text((box.left + 1, baseline), headline, headline_size, builder.theme.foreground, bold=is_bold)

    layer = FunctionLayer("words", lambda frame_key: _get_text(frame_key)._replace(caption=""), draw_headline)
    page.add_panel("headline", box, layer)
    return rest


def _add_caption(page: Page, available: Box) -> Box:
    size = min(CAPTION_SIZE, max(round(available.width / 34), SMALL_TEXT_SIZE))
    height = math.ceil(MAX_CAPTION_EMS * size / available.width - 0.1) * size * LINE_HEIGHT
    if not page.options.is_visible("caption", available.height - height > MIN_CAPTIONED_CONTENT_HEIGHT):
        return available
    box, rest = split_top(available, min(height, 0.4 * available.height))

    def draw_caption(builder: MarkBuilder, caption: str) -> None:
        builder.add_paragraph(box, caption, size, builder.theme.foreground)

    page.add_panel("caption", box, FunctionLayer("words", lambda frame_key: _get_text(frame_key).caption, draw_caption))
    return split_top(rest, 0)[1]  # a double gap separates the caption from the content


def _get_text(frame_key: FrameKey) -> FrameText:
    return frame_key.text or FrameText()


@dataclass(frozen=True)
class ChartColumn:
    """A side panel of `count` charts in `fraction` of the space: beside the cells of a wide page, otherwise under them.

    `add_charts` receives the boxes of all the charts at once, so that it can align their axes.
    """

    count: int
    add_charts: Callable[[Page, Sequence[Box]], None]
    fraction: float
    min_size: tuple[float, float] = (MIN_CHART_SIZE, MIN_CHART_SIZE)  # of each chart

    def add_panels(self, page: Page, available: Box) -> Box | None:
        if not self.count:
            return available
        min_width, min_height = self.min_size
        is_short = available.height < min(available.width, 2 * MIN_DESCRIBED_BOX_HEIGHT)  # for two rows of content
        if available.width > 1.35 * available.height or (is_short and self.count == 1):
            area, rest = split_right(available, max(self.fraction * available.width, min_width), CHART_GAP)
        else:
            is_stackable = self.count > 1 and available.height > 1.2 * available.width
            height = min(max((self.fraction + 0.14 * is_stackable) * available.height, 150), 0.55 * available.height)
            area, rest = split_bottom(available, max(height, min_height))
            rest = rest._replace(height=area.top - STACKED_CHART_GAP - rest.top)
        if area.height / self.count >= min_height + STACKED_CHART_GAP and area.width < 1.7 * area.height:
            pitch = (area.height + STACKED_CHART_GAP) / self.count
            first, offset = area._replace(height=pitch - STACKED_CHART_GAP), (0.0, pitch)
        else:
            pitch = (area.width + CHART_GAP) / self.count
            first, offset = area._replace(width=pitch - CHART_GAP), (pitch, 0.0)
        if round(first.width) < min_width or round(first.height) < min_height or min(rest.width, rest.height) <= 0:
            return None
        origins = ((area.left + index * offset[0], area.top + index * offset[1]) for index in range(self.count))
        self.add_charts(page, [first._replace(left=left, top=top) for left, top in origins])
        return rest


def should_show_legend(context: RunContext) -> bool:
    """Return True if a legend is requested, or if the cluster names are too long or too many for the scatter plot."""
    if context.shows_images:
        return False
    names = context.cluster_names or ()
    is_crowded = len(names) > MAX_PLOT_NAME_COUNT or any(len(name) > MAX_PLOT_NAME_LENGTH for name in names)
    return context.options.is_visible("legend", has_long_names(context) and is_crowded)


class _LegendEntry(NamedTuple):
    cluster: int  # or CENTROID_ENTRY or OVERFLOW_ENTRY
    text: str
    text_size: float
    left: float
    row: int


class Legend:
    """Each cluster's marker and name, wrapped to `width`. To fit `max_height` it shrinks, then omits clusters."""

    def __init__(self, page: Page, context: RunContext, text_size: float, width: float, max_height: float) -> None:
        self._context, self._typesetter, self._width, self._text_size = context, page.typesetter, width, text_size
        cluster_count = context.trace.k
        self._entries = self._wrap_entries(cluster_count)
        while self.height > max_height and cluster_count > 1:
            if self._text_size > MIN_LEGEND_TEXT_SIZE:
                self._text_size -= 1
            else:
                cluster_count -= 1
            self._entries = self._wrap_entries(cluster_count)

    @property
    def height(self) -> float:
        return (self._entries[-1].row + 1) * LEGEND_ROW_EMS * self._text_size

    def add_panel(self, page: Page, box: Box) -> None:
        def draw_legend(builder: MarkBuilder) -> None:
            size, theme = self._text_size, builder.theme
            for entry in self._entries:
                x, y = box.left + entry.left, box.top + (entry.row + 0.5) * LEGEND_ROW_EMS * size
                if entry.cluster == CENTROID_ENTRY:
                    builder.marks.append(create_centroid_legend_marker(theme, [(x + 0.6 * size, y)], 0.52 * size))
                elif entry.cluster != OVERFLOW_ENTRY:
                    builder.marks.append(create_point_markers(theme, [(x + 0.6 * size, y)], entry.cluster, 0.38 * size))
                xy = x + LEGEND_MARKER_EMS * size, y
                builder.add_text(xy, entry.text, entry.text_size, theme.foreground, center_vertically=True)

        page.add_panel("legend", box, StaticLayer("legend", draw_legend))

    def _wrap_entries(self, cluster_count: int) -> list[_LegendEntry]:
        context, marker_width = self._context, LEGEND_MARKER_EMS * self._text_size
        labels = {cluster: format_cluster_label(context, cluster) for cluster in range(cluster_count)}
        if omitted_count := context.trace.k - cluster_count:
            labels[OVERFLOW_ENTRY] = context.translator.format_plural(
                "and {n} more cluster", "and {n} more clusters", omitted_count
            )
        if context.options.is_visible("centroids") and context.has_centroids:
            labels[CENTROID_ENTRY] = format_centroid_label(context)
        entries, left, row = [], 0.0, 0
        for cluster, label in labels.items():
            text, size = self._typesetter.fit_text(label, self._text_size, self._width - marker_width)
            width = marker_width + self._typesetter.measure_width(text, size)
            if left and left + width > self._width:
                left, row = 0.0, row + 1
            entries.append(_LegendEntry(cluster, text, size, left, row))
            left += width + LEGEND_GAP_EMS * self._text_size
        return entries
