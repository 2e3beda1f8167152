"""The cells of a page: the `DataView` that each holds, their headings, and their arrangement in rows and columns."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from kmeans_viz.graphics.display_list import Box
from kmeans_viz.graphics.marks import LINE_HEIGHT, MarkBuilder, build_rounded_box
from kmeans_viz.graphics.page import FrameKey, FunctionLayer, Page, StaticLayer
from kmeans_viz.model.context import RunContext, Step
from kmeans_viz.views.charts import SMALL_TEXT_SIZE

type FrameSource = Callable[[FrameKey], ViewFrame]  # maps the page's frame key to a cell's frame

CELL_GAP = 10
MIN_PLOT_SIZE = 44
AXES_MARGIN = 45  # added to MIN_PLOT_SIZE for a cell with its own axes
# Smaller cells have no axes by default. Axes without names are worth less of a cell's width.
MIN_NAMED_AXES_WIDTH, MIN_UNNAMED_AXES_WIDTH, MIN_AXES_HEIGHT = 270, 320, 200
MIN_COORDINATES_PLOT_PIXELS = 170  # on shared axes, smaller plots omit the centroids' coordinates by default
DEFAULT_ASPECT_RATIO = 1.5
MAX_HEIGHT_STRETCH = 1.4  # a scatter plot's height / the height that the view's aspect ratio needs
EMPTY_CELL_PENALTY = 0.97
MIN_TITLE_SIZE, MAX_TITLE_SIZE = 6, 20
MAX_CAPTION_LINES = 5
MIN_DETAILS_SCALE = 0.85  # of their font size; details that need a smaller one lose their trailing items
CODE_LINE_HEIGHT = 1.35  # in ems


class ViewFrame(NamedTuple):
    """What one cell displays in one frame of its page."""

    context: RunContext  # the view's own, or another run that fits the same axes
    key: FrameKey  # indexes `context.steps`
    color_order: tuple[int, ...] = ()  # each cluster's palette index, if that is not its number
    min_chart_top: float = 0.0  # lower bound for the top of the objective chart's y range

    @property
    def step(self) -> Step:
        return self.context.steps[self.key.index]


@dataclass(frozen=True)
class Placement:
    """The composer's decisions for one cell."""

    box: Box  # the plot area, excluding the margins for ticks and axis names
    shrink_to_data: bool = False  # True if the view may fill only the center of `box`
    labeled_axes: tuple[bool, bool] = (True, True)  # whether x and y have ticks and names
    has_legend: bool = False  # True if a legend on the page names the clusters
    hidden_parts: frozenset[str] = frozenset()  # in addition to `options.hide`
    mark_scale: float = 1.0
    text_size: float | None = None  # None to derive it from `box`


class DataView(ABC):
    """The content of a cell. One view can be added to a page several times, so it keeps no per-cell state."""

    def __init__(self, context: RunContext) -> None:
        self.context = context

    @property
    def aspect_ratio(self) -> float | None:
        """The preferred width / height, or None if the view fills a box of any shape."""
        return None

    def measure_plot_area(self, page: Page, box: Box) -> Box:
        """Return `box` without the margins that ticks and axis names need."""
        return box

    @abstractmethod
    def add_panels(self, page: Page, placement: Placement, get_frame: FrameSource) -> None:
        """Add the view's panels to `page`. Their layers call `get_frame` to find what to draw."""


class ChartView(DataView):
    """A chart that fills its cell."""

    def __init__(self, context: RunContext, add_chart: Callable[[Page, Box], None]) -> None:
        self.context, self._add_chart = context, add_chart

    def add_panels(self, page: Page, placement: Placement, get_frame: FrameSource) -> None:
        self._add_chart(page, placement.box)


@dataclass(frozen=True)
class Heading:
    """The text above a cell, from top to bottom. The callables take the cell's frame key."""

    title: str
    get_details: Callable[[FrameKey], tuple[str, ...]] | None = None  # one line; trailing items are dropped to fit
    caption: str = ""
    code_lines: tuple[str, ...] = ()  # omitted in small cells, unless "algorithm" is in `options.show`
    get_active_line: Callable[[FrameKey], int | None] = lambda frame_key: None  # an index in `code_lines`
    text_scale: float = 1.0  # font size of the other lines / that of the title


@dataclass(frozen=True)
class Cell:
    """A data view on a page. Without `get_frame`, it shows its own context at the page's frame key."""

    view: DataView
    get_frame: FrameSource | None = None
    heading: Heading | None = None

    def resolve_frame(self, frame_key: FrameKey) -> ViewFrame:
        return self.get_frame(frame_key) if self.get_frame else ViewFrame(self.view.context, frame_key)


@dataclass(frozen=True)
class _Grid:
    """One candidate arrangement of `headings` and their plots in `box`."""

    page: Page
    box: Box
    headings: Sequence[Heading]
    column_count: int

    @property
    def row_count(self) -> int:
        return math.ceil(len(self.headings) / self.column_count)

    @property
    def cell_width(self) -> float:
        return (self.box.width + CELL_GAP) / self.column_count - CELL_GAP

    @property
    def cell_height(self) -> float:
        return (self.box.height + CELL_GAP) / self.row_count - CELL_GAP

    @property
    def title_size(self) -> float:
        return min(max(min(self.cell_width / 14.5, self.cell_height / 9), MIN_TITLE_SIZE), MAX_TITLE_SIZE)

    @property
    def text_size(self) -> float:
        return min(self.headings[0].text_scale * self.title_size, SMALL_TEXT_SIZE)

    @cached_property
    def caption_top(self) -> float:
        """The height of the title and the details."""
        has_title = any(heading.title for heading in self.headings)
        has_details = any(heading.get_details for heading in self.headings)
        return LINE_HEIGHT * (1.15 * self.title_size * has_title + self.text_size * has_details)

    @cached_property
    def heading_height(self) -> float:
        captions = (heading.caption for heading in self.headings if heading.caption)
        wrapped = [self.page.typesetter.wrap_text(text, self.text_size, self.cell_width - 2) for text in captions]
        caption_lines = min(max(map(len, wrapped)), MAX_CAPTION_LINES) + 0.125 if wrapped else 0
        code_lines = max(len(heading.code_lines) for heading in self.headings)
        return self.caption_top + self.text_size * (LINE_HEIGHT * caption_lines + CODE_LINE_HEIGHT * code_lines)

    @property
    def view_height(self) -> float:
        """The height for a plot and its margins."""
        return self.cell_height - self.heading_height

    def score_layout(self, aspect_ratio: float) -> float:
        """Return the height of the largest plot of `aspect_ratio` that fits a cell, reduced for each empty cell."""
        empty_count = -len(self.headings) % self.column_count
        return min(self.cell_width / aspect_ratio, self.view_height) * EMPTY_CELL_PENALTY**empty_count


def add_grid(page: Page, box: Box, cells: Sequence[Cell], shares_axes: bool, legend_names: frozenset[str]) -> bool:
    """Add `cells` to `box` with plots of equal size. Return False, and add nothing, if they would be too small.

    With `shares_axes`, only the bottom and left cells have ticks. `legend_names` are the names in the page's legend.
    """
    options, first_view = page.options, cells[0].view
    if shares_axes:
        box = first_view.measure_plot_area(page, box)
    is_image = first_view.context.shows_images
    has_axis_names = not is_image and first_view.context.projection.axis_names[0]
    min_axes_width = MIN_NAMED_AXES_WIDTH if has_axis_names else MIN_UNNAMED_AXES_WIDTH
    for grid in _iter_best_grids(page, box, cells):
        is_large = grid.cell_width >= min_axes_width and grid.view_height >= MIN_AXES_HEIGHT
        has_cell_axes = not (shares_axes or is_image) and options.is_visible("axes", is_large)
        if min(grid.cell_width, grid.view_height) >= MIN_PLOT_SIZE + AXES_MARGIN * has_cell_axes:
            break
    else:
        return False

    plot = Box(0, 0, grid.cell_width, grid.view_height)  # relative to the bottom left of a cell's heading
    if has_cell_axes:
        areas = [cell.view.measure_plot_area(page, plot) for cell in cells]
        left = max(area.left for area in areas)
        plot = Box(left, 0, min(area.right for area in areas) - left, min(area.height for area in areas))
    hidden_parts = set() if shares_axes or has_cell_axes else {"axes"}
    has_coordinates = min(plot.width, plot.height) * page.zoom >= MIN_COORDINATES_PLOT_PIXELS
    if shares_axes and not options.is_visible("coordinates", has_coordinates):
        hidden_parts.add("coordinates")

    # Rows with excess height move closer together, slightly above the middle of `box`.
    aspect_ratio, max_stretch = first_view.aspect_ratio, 1 if is_image else MAX_HEIGHT_STRETCH
    excess = max(plot.height - max_stretch * plot.width / aspect_ratio, 0) if aspect_ratio else 0
    first_top = box.top + grid.heading_height + 0.4 * excess * grid.row_count
    for index, (cell, heading) in enumerate(zip(cells, grid.headings, strict=True)):
        row, column = divmod(index, grid.column_count)
        left = box.left + plot.left + column * (grid.cell_width + CELL_GAP)
        top = first_top + row * (grid.cell_height - excess + CELL_GAP)
        plot_box = Box(*map(round, (left, top, plot.width, plot.height - excess)))
        _add_heading(grid, plot_box, heading, cell.resolve_frame)
        is_outer = index + grid.column_count >= len(cells), column == 0
        placement = Placement(
            plot_box,
            labeled_axes=is_outer if shares_axes else (True, True),
            has_legend=bool(legend_names) and legend_names.issuperset(cell.view.context.cluster_names or ()),
            hidden_parts=frozenset(hidden_parts),
        )
        cell.view.add_panels(page, placement, cell.resolve_frame)
    return True


def _iter_best_grids(page: Page, box: Box, cells: Sequence[Cell]) -> Iterator[_Grid]:
    """Yield the grid with the largest plots, and then the same without optional code lines."""
    aspect_ratio = cells[0].view.aspect_ratio or DEFAULT_ASPECT_RATIO
    variants = [[cell.heading or Heading("") for cell in cells]]
    if "algorithm" not in page.options.show:
        variants.append([replace(heading, code_lines=()) for heading in variants[0]])
    for headings in variants:
        grids = (_Grid(page, box, headings, column_count) for column_count in range(1, len(cells) + 1))
        yield max(grids, key=lambda grid: grid.score_layout(aspect_ratio))


def _add_heading(grid: _Grid, plot_box: Box, heading: Heading, get_frame: FrameSource) -> None:
    box = plot_box._replace(top=plot_box.top - grid.heading_height, height=max(grid.heading_height - 2, 0))
    title_box, size = box._replace(height=grid.title_size * LINE_HEIGHT), grid.text_size

    def draw_title(builder: MarkBuilder) -> None:
        builder.add_paragraph(title_box, heading.title, grid.title_size, builder.theme.foreground, bold=True)

    def get_details(frame_key: FrameKey) -> tuple[str, ...]:
        return heading.get_details(get_frame(frame_key).key) if heading.get_details else ()

    def draw_details(builder: MarkBuilder, details: tuple[str, ...]) -> None:
        line = " · ".join(details)
        if len(details) > 1 and builder.typesetter.measure_width(line, MIN_DETAILS_SCALE * size) > box.width - 2:
            draw_details(builder, details[:-1])
        else:
            details_box = box._replace(top=title_box.bottom, height=size * LINE_HEIGHT)
            builder.add_paragraph(details_box, line, size, builder.theme.muted)

    def draw_caption(builder: MarkBuilder) -> None:
        caption_box = box._replace(top=box.top + grid.caption_top, height=grid.heading_height - grid.caption_top)
        builder.add_paragraph(caption_box, heading.caption, size, builder.theme.foreground)

    def draw_code(builder: MarkBuilder, active_line: int | None) -> None:
        theme, pitch, padding = builder.theme, CODE_LINE_HEIGHT * size, 0.4 * size
        for row, line in enumerate(heading.code_lines):
            text, fitted_size = builder.typesetter.fit_text(line, 0.92 * size, box.width - 2 * padding - 2)
            top, is_active = box.bottom - (len(heading.code_lines) - row) * pitch, row == active_line
            width = builder.typesetter.measure_width(text, fitted_size) + 2 * padding
            background = build_rounded_box(box.left + 1, top + 1, width, pitch - 2, 4)
            builder.add_polygons([background], theme.foreground if is_active else theme.get_gray(0.09))
            xy, color = (box.left + 1 + padding, top + pitch / 2), theme.background if is_active else theme.foreground
            builder.add_text(xy, text, fitted_size, color, center_vertically=True)

    grid.page.add_panel(
        "heading",
        box,
        StaticLayer("name", draw_title),
        FunctionLayer("status", get_details, draw_details),
        StaticLayer("caption", draw_caption),
        FunctionLayer("pseudocode", lambda frame_key: heading.get_active_line(get_frame(frame_key).key), draw_code),
    )
