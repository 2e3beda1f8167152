"""Tick values and labels for any axis, `ChartAxes`, and the heading above a chart or another side panel."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from kmeans_viz.arrays import Floats
from kmeans_viz.graphics.display_list import Box
from kmeans_viz.graphics.marks import MIN_TEXT_SCALE, MarkBuilder, join_segments
from kmeans_viz.graphics.page import Page
from kmeans_viz.i18n.translator import Translator
from kmeans_viz.views.scatter.viewport import DEFAULT_TEXT_SIZE

EXPONENT_SUFFIXES = {0: "", 3: "k", 6: "M"}
ROUNDING_TOLERANCE = 5e-16  # relative error between a multiple of the tick spacing and its decimal value

SMALL_TEXT_SIZE = DEFAULT_TEXT_SIZE
HEADING_HEIGHT, TITLE_HEIGHT = 52, 26  # with and without the description
MIN_DESCRIBED_BOX_HEIGHT = 160


def compute_ticks(low: float, high: float, max_intervals: float, integers_only: bool = False) -> list[float]:
    """Return ticks from `low` to `high` whose spacing is 1, 2 or 5 times a power of ten.

    The spacing is the smallest that gives at most `max_intervals` intervals, unless that leaves no tick in the range.
    """
    min_spacing = (high - low) / max(max_intervals, 1)
    power = 10.0 ** math.floor(math.log10(min_spacing))
    spacing = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= min_spacing * (1 - 1e-9))
    if integers_only and high - low >= 2:
        spacing = max(spacing, 1.0)
    multiples = range(math.ceil(low / spacing - 1e-9), math.floor(high / spacing + 1e-9) + 1)
    return [spacing * multiple for multiple in multiples] or compute_ticks(low, high, 2 * max_intervals + 1)


def format_tick_labels(values: list[float], translator: Translator) -> list[str]:
    """Return labels for evenly spaced `values`, with one shared exponent and the fewest decimals that are exact."""
    magnitude = max(map(abs, values)) or 1
    spacing = values[1] - values[0] if len(values) > 1 else magnitude
    last_digit = math.floor(math.log10(spacing) + 0.05)  # as a power of ten
    while not all(math.isclose(round(value, -last_digit), value, rel_tol=ROUNDING_TOLERANCE) for value in values):
        last_digit -= 1
    exponent = 3 * math.floor(math.log10(magnitude) / 3 + 1e-9)
    if not (magnitude < 1e-4 or magnitude >= 1e16 or (magnitude >= 1e5 and last_digit >= exponent - 1)):
        exponent = 0
    elif exponent not in EXPONENT_SUFFIXES:  # scientific notation, with one digit before the decimal point
        exponent = math.floor(math.log10(magnitude) + 1e-9)
    decimals = max(exponent - last_digit, 0)
    grouping = "," if magnitude >= 1e4 else ""  # smaller values may be years
    suffix = EXPONENT_SUFFIXES.get(exponent, f"e{exponent}")
    labels = (f"{value / 10.0**exponent:z{grouping}.{decimals}f}{suffix}" if value else "0" for value in values)
    return [translator.localize_number(label).replace("-", "−") for label in labels]


def get_heading_height(box: Box) -> float:
    """Return the height that `draw_heading` uses in `box`. A short box has no description."""
    return HEADING_HEIGHT if box.height >= MIN_DESCRIBED_BOX_HEIGHT else TITLE_HEIGHT


def draw_heading(builder: MarkBuilder, box: Box, title: str, description: str, value: str = "") -> None:
    """Draw `title` above `description`, if that fits. Right of the title is `value`."""
    typesetter, theme, baseline = builder.typesetter, builder.theme, box.top + 21
    value, value_size = typesetter.fit_text(value, 22, 0.55 * box.width, bold=True)
    title_width = box.width - typesetter.measure_width(value, value_size, bold=True)
    title_width -= 12 if value else 2
    builder.add_text((box.left + 1, baseline), title, 20, theme.foreground, bold=True, max_width=title_width)
    builder.add_text((box.right - 1, baseline), value, value_size, theme.foreground, "right", bold=True)
    has_room = typesetter.measure_width(description, MIN_TEXT_SCALE * SMALL_TEXT_SIZE) <= box.width - 2
    if has_room and get_heading_height(box) == HEADING_HEIGHT:
        description_box = box._replace(top=box.top + TITLE_HEIGHT, height=23)
        builder.add_paragraph(description_box, description, SMALL_TEXT_SIZE, theme.muted)


class ChartAxes:
    """Maps `x_range` and the y range `low` to `high` onto `plot_box`, the part of `box` that is not heading or labels.

    `bottom_margin` is the height for the labels under the plot.
    """

    def __init__(
        self, page: Page, box: Box, x_range: tuple[float, float], low: float, high: float, bottom_margin: float = 24
    ) -> None:
        high = high if high > low else low + 1
        self.box, self.x_range, self.y_range = box, x_range, (low, high)
        top_margin = get_heading_height(box) + 10
        height = box.height - top_margin - bottom_margin
        ticks = compute_ticks(low, high, float(np.clip(height / 30, 1.5, 6)))
        if len(ticks) == 1:  # a scale needs two ticks, and five intervals always give two
            ticks = compute_ticks(low, high, 5)
            ticks = [ticks[0], ticks[-1]]
        self._y_ticks = dict(zip(format_tick_labels(ticks, page.options.translator), ticks, strict=True))
        left_margin = max(page.typesetter.measure_width(label, SMALL_TEXT_SIZE) for label in self._y_ticks) + 8
        self.plot_box = Box(box.left + left_margin, box.top + top_margin, box.width - left_margin - 1, height)

    def align_with(self, other: ChartAxes) -> None:
        """Narrow `plot_box` to the width of that of `other`, whose `box` is equally wide."""
        width = min(self.plot_box.width, other.plot_box.width)
        self.plot_box = self.plot_box._replace(left=self.plot_box.right - width, width=width)

    def transform(self, x: ArrayLike, y: ArrayLike) -> Floats:
        """Return the page positions, shape (..., 2), of the broadcast data values `x` and `y`."""
        (left, right), (bottom, top), plot = self.x_range, self.y_range, self.plot_box
        page_x = plot.left + (np.asarray(x) - left) / (right - left) * plot.width
        page_y = plot.bottom - (np.asarray(y) - bottom) / (top - bottom) * plot.height
        return np.stack(np.broadcast_arrays(page_x, page_y), axis=-1)

    def draw_grid(self, builder: MarkBuilder) -> None:
        """Draw a horizontal line and a label at each y tick."""
        theme = builder.theme
        for label, tick in self._y_ticks.items():
            start, end = self.transform(self.x_range, tick).round()
            builder.add_line(join_segments(start, end), theme.get_gray(0.14 if tick else 0.4), 1)
            builder.add_text(start - (6, 0), label, SMALL_TEXT_SIZE, theme.muted, "right", center_vertically=True)

    def draw_x_labels(self, builder: MarkBuilder, labels: Sequence[tuple[float, str]]) -> None:
        """Draw (x, text) `labels` under the plot and inside `box`, omitting any that overlaps an earlier one."""
        drawn: list[tuple[float, float]] = []  # center and half width
        for value, text in labels:
            half_width = builder.typesetter.measure_width(text, SMALL_TEXT_SIZE) / 2
            x = float(self.transform(value, 0)[0])
            x = min(max(x, self.box.left + half_width + 1), self.box.right - half_width - 1)
            if all(abs(x - other_x) > half_width + other_half_width + 6 for other_x, other_half_width in drawn):
                drawn.append((x, half_width))
                builder.add_text((x, self.plot_box.bottom + 19), text, SMALL_TEXT_SIZE, builder.theme.muted, "center")
