"""The side panels that follow a run's steps: their registry and layout, the pseudocode and the objective charts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kmeans_viz.algorithms.initialization import RestartSummary
from kmeans_viz.algorithms.snapshot import PhaseRole
from kmeans_viz.algorithms.spec import Capability
from kmeans_viz.arrays import Floats, Ints
from kmeans_viz.graphics.display_list import Box
from kmeans_viz.graphics.marks import MarkBuilder, build_arrowhead, build_rounded_box
from kmeans_viz.graphics.page import FrameKey, FunctionLayer, Page, StaticLayer
from kmeans_viz.i18n.translator import Translator, mark_translatable
from kmeans_viz.model.context import RunContext, Step
from kmeans_viz.views.charts import SMALL_TEXT_SIZE, ChartAxes, compute_ticks, draw_heading
from kmeans_viz.views.composer import ChartColumn, split_bottom, split_right
from kmeans_viz.views.equations import (
    FORMULA_HEIGHT,
    add_distance_panel,
    add_formula_panel,
    get_scored_step,
    should_show_formula,
)
from kmeans_viz.views.grid import FrameSource, ViewFrame
from kmeans_viz.views.scatter.plot import RESTART_TRANSITIONS

type PanelAdder = Callable[[Page, Box, RunContext, FrameSource], None]

COLUMN_WIDTH = 288
PSEUDOCODE_HEIGHT, MIN_SECOND_PANEL_HEIGHT, MAX_CHART_HEIGHT = 156, 160, 300
STRIP_HEIGHT = PSEUDOCODE_HEIGHT + 20
# A square or vertical page has panels by default only if the plot and its axes keep this fraction of its area.
MIN_LANDSCAPE_RATIO, MIN_PLOT_FRACTION = 1.2, 0.62
LOOP_ARROW_WIDTH = 16
# The transitions that execute the step's line of pseudocode. Others explain a concept or show another run.
EXECUTING_TRANSITIONS = frozenset({"", "place", "bisect", "divide", "join", "shared", "move", "stop"})
PRE_CHART_TRANSITIONS = frozenset({"sum", "shared"})  # they have an objective, but its chart arrives after them

MIN_ITERATION_RANGE = 3
RESTARTS_WIDTH_FRACTION = 0.4
MAX_LABELED_VALUES = 3  # enough to show that an iteration has two values
# Translators: beside a dot of a chart, which shows the objective after that step.
VALUE_LABELS = {
    PhaseRole.ASSIGN: mark_translatable("after assigning"),
    PhaseRole.UPDATE: mark_translatable("after moving"),
}
# Colors and marker shapes identify clusters, so curves differ by gray level and dash pattern.
CURVE_STYLES = [(gray, dashes) for gray in (1.0, 0.6, 0.35) for dashes in ((), (7, 4), (1.5, 4), (9, 4, 1.5, 4))]
LEGEND_ROW_HEIGHT, LEGEND_COLUMN_WIDTH, LEGEND_LINE_LENGTH = 22, 200, 36


class _RegisteredPanel(NamedTuple):
    add_panel: PanelAdder
    max_height: float | None
    part: str
    fraction: float


_REGISTRY: dict[str, _RegisteredPanel] = {}


def register_side_panel(
    name: str, add_panel: PanelAdder, max_height: float | None = None, part: str = "", fraction: float = 0
) -> None:
    """Register `add_panel(page, box, context, get_frame)` for each algorithm that has `name` in its `layer_names`.

    In a column, the panel is at most `max_height` tall; with None it gets an equal share of the column.
    With a `part`, it takes the position of that standard panel, and is shown and hidden by its name.
    With a `fraction`, it is as important as the plot: it gets that much of the page, and others only on request.
    """
    _REGISTRY[name] = _RegisteredPanel(add_panel, max_height, part, fraction)


@dataclass(frozen=True)
class StepPanels:
    """A side panel with the formula, if requested, and at most two registered panels in a column or a strip."""

    context: RunContext
    get_frame: FrameSource

    def add_panels(self, page: Page, available: Box) -> Box:
        if should_show_formula(self.context):
            box, available = split_bottom(available, min(FORMULA_HEIGHT, 0.25 * available.height))
            add_formula_panel(page, box, self.context, self.get_frame)
        if main_panel := self._find_main_panel():
            charts = ChartColumn(
                1,
                lambda _, boxes: main_panel.add_panel(page, boxes[0], self.context, self.get_frame),
                main_panel.fraction,
            )
            available = charts.add_panels(page, available) or available
        is_column = available.width > 1.3 * available.height
        panels = [_REGISTRY[name] for name in self._select_panels(page, available, is_column)]
        if not panels:
            return available
        boxes, rest = (_layout_column if is_column else _layout_strip)(available, panels)
        for panel, box in zip(panels, boxes, strict=False):
            panel.add_panel(page, box, self.context, self.get_frame)
        return rest

    def _find_main_panel(self) -> _RegisteredPanel | None:
        panels = (panel for name, panel in _REGISTRY.items() if name in self.context.trace.spec.layer_names)
        return next((panel for panel in panels if panel.fraction and self.context.options.is_visible(panel.part)), None)

    def _select_panels(self, page: Page, available: Box, is_column: bool) -> list[str]:
        """Return the names of the visible panels that fit, in layout order."""
        context, options, (_, _, width, height) = self.context, self.context.options, available
        if is_column:
            fits_one, fits_two, is_large = width > 440 and height > 130, height >= 310, width > 660
        else:
            fits_one, fits_two, is_large = width > 230 and height > 280, width >= 500, height > 420
        names = ["working"] if context.selected_point is not None and context.has_centroids else []
        if page.width < MIN_LANDSCAPE_RATIO * page.height:
            is_large &= not is_column and width * (height - STRIP_HEIGHT) > MIN_PLOT_FRACTION * page.width * page.height
        # An image needs the space, and a selected point needs the reader's attention.
        is_default = is_large and not (names or context.shows_images or self._find_main_panel())
        spec_names = [name for name in _REGISTRY if name in context.trace.spec.layer_names]
        substitutes = {_REGISTRY[name].part: name for name in spec_names}
        names += [name for name in spec_names if not _REGISTRY[name].part]
        has_content = {"algorithm": bool(context.pseudocode), "inertia": context.trace.has_objective}
        names += [
            name
            for name, exists in has_content.items()
            if (exists or name in substitutes) and options.is_visible(name, is_default)
        ]
        if not fits_two and names == ["algorithm", "inertia"] and options.show & set(names) == {"inertia"}:
            names = ["inertia"]
        return [substitutes.get(name, name) for name in names[: 1 + fits_two]] if fits_one else []


def _layout_column(available: Box, panels: Sequence[_RegisteredPanel]) -> tuple[list[Box], Box]:
    """Return two boxes at the right of `available`, and the rest of it."""
    column, rest = split_right(available, COLUMN_WIDTH, 18)
    height = column.height / len(panels)
    if max_height := panels[0].max_height:
        height = min(max_height, column.height - MIN_SECOND_PANEL_HEIGHT * (len(panels) - 1))
    top = column.top + height + 12
    second_height = min(column.bottom - top, MAX_CHART_HEIGHT)
    second = Box(column.left + LOOP_ARROW_WIDTH, top, column.width - LOOP_ARROW_WIDTH, second_height)
    return [column._replace(height=height), second], rest


def _layout_strip(available: Box, panels: Sequence[_RegisteredPanel]) -> tuple[list[Box], Box]:
    """Return two boxes at the bottom of `available`, and the rest of it."""
    height = min(max(available.height - 1.3 * available.width, STRIP_HEIGHT), 240)
    strip, rest = split_bottom(available, height)
    width = min(COLUMN_WIDTH + 100, strip.width) if len(panels) == 1 else min(COLUMN_WIDTH + 20, 0.52 * strip.width)
    second, first = split_right(strip, strip.width - width - 24, 24)
    return [first, second], split_bottom(rest, 2)[1]


def add_pseudocode_panel(page: Page, box: Box, context: RunContext, get_frame: FrameSource) -> None:
    """Add the numbered pseudocode, with the executing line highlighted and an arrow around the loop."""
    lines, spec = context.pseudocode, context.trace.spec
    pitch, left, width = box.height / len(lines), box.left + LOOP_ARROW_WIDTH, box.width - LOOP_ARROW_WIDTH
    centers = box.top + pitch * (np.arange(len(lines)) + 0.5)
    longest_ems = max(page.typesetter.measure_width(line, 1) for line in lines)
    size = min(19, 0.68 * pitch, math.floor(2 * (width - 40) / longest_ems) / 2)

    def draw_loop_arrow(builder: MarkBuilder) -> None:
        if not spec.loop_lines:
            return
        x, tip_x, color = box.left + 2, left - 2, builder.theme.get_gray(0.5)
        top, bottom = centers[spec.loop_lines[0]], centers[spec.loop_lines[-1]]
        path = [(tip_x, bottom), (x + 4, bottom), (x, bottom - 4), (x, top + 4), (x + 4, top), (tip_x - 5, top)]
        builder.add_line(path, color, 1.8)
        builder.add_polygons([build_arrowhead(np.array([tip_x + 1, top]), np.array([1.0, 0]), 9)], color)

    def get_active_line(frame_key: FrameKey) -> int | None:
        frame = get_frame(frame_key)
        return frame.step.pseudocode_line if frame.key.transition in EXECUTING_TRANSITIONS else None

    def draw_lines(builder: MarkBuilder, active_line: int | None) -> None:
        theme = builder.theme
        for row, (line, y) in enumerate(zip(lines, centers, strict=True)):
            number_color, text_color = theme.muted, theme.foreground if row in spec.distinctive_lines else theme.muted
            if row == active_line:
                builder.add_polygons(
                    [build_rounded_box(left, y - pitch / 2 + 1, width, pitch - 2, 6)], theme.foreground
                )
                number_color = text_color = theme.background
            builder.add_text((left + 8, y), str(row + 1), size, number_color, bold=True, center_vertically=True)
            builder.add_text((left + 30, y), line, size, text_color, center_vertically=True, max_width=width - 32)

    page.add_panel(
        "algorithm",
        box,
        StaticLayer("arrow", draw_loop_arrow),
        FunctionLayer("pseudocode", get_active_line, draw_lines),
    )


class _ObjectiveHistory(NamedTuple):
    """One entry for each step that computes the objective."""

    step_indices: Ints
    rounds: Floats  # from 1; the second value in a round is half a round later
    values: Floats


class _ObjectiveState(NamedTuple):
    step: Step | None  # the last step on the curve
    restarts: RestartSummary | None  # drawn beside the complete curve
    contrast_objective: float | None  # the objective of the restart that the scatter plot shows, if it shows one
    min_top: float
    has_value: bool = True  # False while a restart is on its way to `contrast_objective`


def add_objective_panel(page: Page, box: Box, context: RunContext, get_frame: FrameSource) -> None:
    """Add the chart of the objective up to the current step. It is empty until a step has an objective.

    Its scale is that of the whole run and of its restarts, so it is the same in every frame.
    """
    get_history = lru_cache(1)(_compute_objective_history)
    has_restarts = context.supports(Capability.RESTARTS) and not context.shows_images

    def draw_chart(builder: MarkBuilder, state: _ObjectiveState) -> None:
        if state.step:
            # Restarts would take too long for each of the runs that a playground shows in this chart.
            summary = context.restart_summary if state.step.context is context and has_restarts else state.restarts
            history = get_history(state.step.context)
            y_range = _compute_y_range(
                context, [*history.values, *(summary.objectives if summary else ())], state.min_top
            )
            has_dots = bool(summary and summary.objectives) if state.step.context is context else has_restarts
            _draw_objective_chart(builder, page, box, state.step, state, history, y_range, has_dots)

    layer = FunctionLayer("objective", lambda frame_key: _get_objective_state(get_frame(frame_key)), draw_chart)
    page.add_panel("inertia", box, layer)


def _get_objective_state(frame: ViewFrame) -> _ObjectiveState:
    context, key = frame.context, frame.key
    is_result = frame.step is context.steps[-1] and key.point is None and context.selected_point is None
    if key.transition in RESTART_TRANSITIONS:
        if key.transition == "another_start" or key.progress < 1:
            return _ObjectiveState(frame.step, None, None, frame.min_chart_top, has_value=False)
        assert context.restart_summary.contrast_trace
        contrast_objective = context.restart_summary.contrast_trace.objective
        return _ObjectiveState(frame.step, context.restart_summary, contrast_objective, frame.min_chart_top)
    restarts = context.restart_summary if is_result and not key.transition and not context.shows_images else None
    step = None if key.transition in PRE_CHART_TRANSITIONS else get_scored_step(frame)
    return _ObjectiveState(step, restarts, None, frame.min_chart_top)


def _draw_objective_chart(
    builder: MarkBuilder,
    page: Page,
    box: Box,
    step: Step,
    state: _ObjectiveState,
    history: _ObjectiveHistory,
    y_range: tuple[float, float],
    has_restarts: bool,
) -> None:
    translator, theme, contrast_objective = step.context.translator, builder.theme, state.contrast_objective
    value_text = step.score_text if contrast_objective is None else translator.format_number(contrast_objective)
    _draw_objective_heading(builder, box, step, value_text if state.has_value else "")

    is_drawn = history.step_indices <= step.index
    rounds, values = history.rounds[is_drawn], history.values[is_drawn]
    restart_values = sorted(state.restarts.objectives) if state.restarts else []
    last_round = max(float(history.rounds[-1]), MIN_ITERATION_RANGE)
    padding = 0.06 * max(last_round - 1, 1)
    left, curve_right = 1 - padding, last_round + padding
    right = left + (curve_right - left) / (1 - RESTARTS_WIDTH_FRACTION) if has_restarts else curve_right
    chart = ChartAxes(page, box, (left, right), *y_range, bottom_margin=44)
    plot, divider_x = chart.plot_box, float(chart.transform(curve_right, 0)[0])
    tick_spacing, name_right = (44, divider_x - 6) if has_restarts else (36, divider_x)
    _draw_iteration_axes(builder, chart, step.context, last_round, tick_spacing, name_right)

    xy = chart.transform(rounds, values)
    builder.add_line(xy, theme.foreground, 2.4)
    builder.add_markers(xy if len(xy) < 30 else [], 3, theme.foreground)
    highlighted_xy = xy[-1]
    is_introduction = len(xy) <= MAX_LABELED_VALUES and step.role is not PhaseRole.DONE
    if is_introduction and step.context.supports(Capability.LLOYD_STEPS):
        label = translator.format_message(VALUE_LABELS[step.context.steps[history.step_indices[len(xy) - 1]].role])
        label, size = builder.typesetter.fit_text(label, SMALL_TEXT_SIZE, plot.right - xy[-1, 0] - 12)
        width = builder.typesetter.measure_width(label, size)
        background = build_rounded_box(xy[-1, 0] + 8, xy[-1, 1] - size / 2, width + 8, size, 2)
        builder.add_polygons([] if theme.is_transparent else [background], theme.background)  # covers the grid line
        builder.add_text(xy[-1] + (12, 0), label, size, theme.foreground, center_vertically=True)
    if state.restarts and restart_values:
        restart_xy = np.add(chart.transform(curve_right, restart_values), (13, 0))
        builder.add_line([(divider_x + 4, plot.top), (divider_x + 4, plot.bottom)], theme.get_gray(0.4), 1)
        builder.add_line([xy[-1], (restart_xy[0, 0], xy[-1, 1])], theme.get_gray(0.6), 1.2, (3, 3))
        if contrast_objective is None:  # the other dots wait for the caption that counts them
            _draw_restart_dots(builder, restart_xy, box.right, translator)
        else:
            highlighted_xy = restart_xy[restart_values.index(contrast_objective)]
        # Translators: under a chart, in two short lines.
        name = translator.format_message("other runs")
        if state.restarts.full_batch_trace:
            # Translators: under a chart, in two short lines.
            name = translator.format_message("full k-means")
        _draw_axis_name(builder, box, divider_x + 6, plot.right, name, max_lines=2)
    if state.has_value:
        builder.add_markers(highlighted_xy, 6.5, theme.foreground, theme.background, 1.2)


def _draw_restart_dots(builder: MarkBuilder, xy: Floats, right: float, translator: Translator) -> None:
    """Draw a dot at each of `xy`, which is sorted by y, and the count beside each group of close dots."""
    builder.add_markers(xy, 4.5, builder.theme.get_gray(0.62))
    for group in np.split(xy, np.flatnonzero(np.abs(np.diff(xy[:, 1])) > SMALL_TEXT_SIZE) + 1) if len(xy) > 1 else ():
        x, y = group.mean(axis=0)
        # Translators: beside a dot of a chart, in at most about 8 characters.
        count = translator.format_plural("{n} run", "{n} runs", len(group))
        builder.add_text(
            (x + 7, y),
            count,
            SMALL_TEXT_SIZE,
            builder.theme.foreground,
            center_vertically=True,
            max_width=right - x - 8,
        )


def add_objective_curves(
    page: Page,
    box: Box,
    contexts: Sequence[RunContext],
    titles: Sequence[str],
    get_step_indices: Callable[[FrameKey], tuple[int, ...]],
) -> None:
    """Add a chart with one objective curve for each context, up to its step in `get_step_indices(frame_key)`."""
    histories = [_compute_objective_history(context) for context in contexts]
    column_count = max(int(box.width // LEGEND_COLUMN_WIDTH), 1 + (len(contexts) > 6))
    row_count = math.ceil(len(contexts) / column_count)
    row_height, column_width = min(LEGEND_ROW_HEIGHT, 0.3 * box.height / row_count), box.width / column_count
    chart_box = box._replace(height=box.height - row_count * row_height - 4)
    last_round = max(2.0, *(float(history.rounds[-1]) for history in histories))
    padding = 0.06 * (last_round - 1)
    low, high = _compute_y_range(contexts[0], [value for history in histories for value in history.values])
    chart = ChartAxes(page, chart_box, (1 - padding, last_round + padding), low, high, bottom_margin=44)

    def draw_axes(builder: MarkBuilder) -> None:
        _draw_objective_heading(builder, chart_box, contexts[0].steps[-1], "")
        _draw_iteration_axes(builder, chart, contexts[0], last_round, 36, chart.plot_box.right)

    def draw_legend(builder: MarkBuilder) -> None:
        for index, (title, (gray, dashes)) in enumerate(zip(titles, CURVE_STYLES, strict=False)):
            row, column = divmod(index, column_count)
            x, y = box.left + 2 + column * column_width, chart_box.bottom + 2 + (row + 0.5) * row_height
            builder.add_line([(x, y), (x + LEGEND_LINE_LENGTH, y)], builder.theme.get_gray(gray), 2.4, dashes)
            builder.add_text(
                (x + LEGEND_LINE_LENGTH + 8, y),
                title,
                min(SMALL_TEXT_SIZE, 0.8 * row_height),
                builder.theme.foreground,
                center_vertically=True,
                max_width=column_width - LEGEND_LINE_LENGTH - 14,
            )

    def draw_curves(builder: MarkBuilder, step_indices: tuple[int, ...]) -> None:
        for history, step_index, (gray, dashes) in zip(histories, step_indices, CURVE_STYLES, strict=False):
            if len(xy := chart.transform(history.rounds, history.values)[history.step_indices <= step_index]):
                builder.add_line(xy, builder.theme.get_gray(gray), 2.4, dashes)
                builder.add_markers(xy[-1], 4, builder.theme.get_gray(gray))

    page.add_panel(
        "inertia",
        box,
        StaticLayer("scale", draw_axes),
        StaticLayer("curve_legend", draw_legend),
        FunctionLayer("curves", get_step_indices, draw_curves),
    )


def _draw_objective_heading(builder: MarkBuilder, box: Box, step: Step, value_text: str) -> None:
    objective, translator = step.context.objective, step.context.translator
    is_exact = objective.exact_description and not len(step.snapshot.active_rows)
    description = objective.exact_description if is_exact else objective.description
    title = translator.format_message("{Objective}")
    draw_heading(builder, box, title, translator.format_message(description), value_text)


def _draw_iteration_axes(
    builder: MarkBuilder, chart: ChartAxes, context: RunContext, last_round: float, spacing: float, name_right: float
) -> None:
    """Draw the grid, iteration ticks at least `spacing` points apart, and the axis name up to `name_right`."""
    translator = context.translator
    chart.draw_grid(builder)
    ticks = compute_ticks(1, max(int(last_round), 3), chart.plot_box.width / spacing, integers_only=True)
    labels = [(tick, translator.format_integer(round(tick))) for tick in [1, *ticks] if tick <= last_round]
    chart.draw_x_labels(builder, labels)
    _draw_axis_name(builder, chart.box, chart.plot_box.left, name_right, translator.format_message("iteration"))


def _draw_axis_name(builder: MarkBuilder, box: Box, left: float, right: float, name: str, max_lines: int = 1) -> None:
    name, size = builder.typesetter.fit_text(name, SMALL_TEXT_SIZE, right - left, max_lines)
    builder.add_text(((left + right) / 2, box.bottom - 4), name, size, builder.theme.muted, "center")


def _compute_y_range(context: RunContext, values: Sequence[float], min_top: float = 0) -> tuple[float, float]:
    low, high = min(values), max(values)
    if not context.objective.is_maximized:
        return 0, max(high, min_top)
    # A log-likelihood has no natural zero. The second term avoids magnifying a difference that the text rounds away.
    margin = max(0.08 * (high - low), 0.01 * abs(high) - (high - low) / 2)
    return low - margin, high + margin


def _compute_objective_history(context: RunContext) -> _ObjectiveHistory:
    steps = [step for step in context.steps if _has_new_objective(step)]
    rounds = np.array([step.round_number for step in steps])
    is_repeat = np.diff(rounds, prepend=-1) == 0
    return _ObjectiveHistory(
        np.array([step.index for step in steps]), rounds + 0.5 * is_repeat, np.array([step.score for step in steps])
    )


def _has_new_objective(step: Step) -> bool:
    if step.objective is None:
        return False
    if step.role is PhaseRole.UPDATE and not len(step.snapshot.active_rows):  # a batch is scored when it is assigned
        return True
    return step.role is PhaseRole.ASSIGN or step.objective != step.previous.objective


register_side_panel("working", add_distance_panel)
register_side_panel("algorithm", add_pseudocode_panel, PSEUDOCODE_HEIGHT)
register_side_panel("inertia", add_objective_panel, MAX_CHART_HEIGHT)
