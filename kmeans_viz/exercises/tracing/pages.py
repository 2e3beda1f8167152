"""The pages of a student's run: captions, their source beside the plot, and two plots at the first wrong step.

Each claim of a caption is tested against the recorded values first.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kmeans_viz.algorithms.lloyd import compute_means
from kmeans_viz.algorithms.snapshot import PhaseRole
from kmeans_viz.exercises.diagnosis import UNMOVED_HINT
from kmeans_viz.exercises.tracing import tracer
from kmeans_viz.exercises.tracing.history import History
from kmeans_viz.exercises.tracing.tracer import Failure, SourceLine
from kmeans_viz.exercises.verdict import create_correction_cells
from kmeans_viz.graphics.animation import Scene
from kmeans_viz.graphics.display_list import Box, Color, DisplayList, Panel
from kmeans_viz.graphics.marks import MarkBuilder, Typesetter, build_rounded_box
from kmeans_viz.graphics.page import FrameKey, FunctionLayer, Page
from kmeans_viz.i18n.characters import remove_invisible_characters
from kmeans_viz.i18n.translator import Translator, mark_translatable
from kmeans_viz.model.context import RunContext, Step
from kmeans_viz.narration.captions import (
    Caption,
    CaptionGenerator,
    describe_data,
    describe_objective,
    describe_objective_change,
    describe_switches,
)
from kmeans_viz.narration.kmeans import MOVE_MESSAGES, NO_MOVE_MESSAGES, describe_empty_clusters
from kmeans_viz.views.composer import PageSpec, SidePanel, compose_page, split_bottom, split_right
from kmeans_viz.views.grid import Cell, ViewFrame
from kmeans_viz.views.scatter.view import ScatterView
from kmeans_viz.views.step_panels import StepPanels

MAX_ERROR_LENGTH = 160  # characters

COLUMN_FRACTION, STRIP_FRACTION, WIDE_STRIP_FRACTION = 0.46, 0.36, 0.28
MIN_COLUMN_PAGE_WIDTH, MIN_STRIP_PAGE_HEIGHT = 440, 280  # of the space for the plot and the source together
MAX_TEXT_SIZE, MIN_TEXT_SIZE = 17, 12
MIN_WIDTH_EMS, MAX_WIDTH_EMS = 24, 64  # the panel's width / its text size
ROW_EMS, INDENT_EMS, CONTINUATION_EMS, PADDING = 1.42, 0.32, 1.6, 6  # the indent is for each space
MAX_INDENT_FRACTION, MAX_LINE_LENGTH = 0.4, 400
MAX_RINGS = 6  # the plots of a correction are small
BUG_COLOR = Color("#c62f1c", "#ff8a78")


class HistoryCaptionGenerator(CaptionGenerator):
    title = mark_translatable("Your k-means")
    subtitle = mark_translatable("These are the steps that your code took.")
    method_summary = mark_translatable("Each step shows the clusters or the centroids that your code computed.")

    def __init__(self, history: History) -> None:
        self.history = history

    def generate_headline(self, step: Step) -> str:
        translator, failure = step.context.translator, self.history.recording.failure
        if step.index == self.history.wrong_step_index:
            return translator.format_message("The first wrong step")
        match step.role:
            case PhaseRole.DATA:
                return translator.format_message(self.title)
            case PhaseRole.INIT:
                k = step.context.trace.k
                return translator.format_plural("Pick {n} starting centroid", "Pick {n} starting centroids", k)
            case PhaseRole.ASSIGN:
                return translator.format_message("Assign the points")
            case PhaseRole.UPDATE:
                return translator.format_message("Move the centroids")
        if failure and failure.reason == "exception":
            return translator.format_message("Your code raises an error")
        if failure:
            return translator.format_message("Your code was stopped")
        if self.history.mismatch:
            return translator.format_message("Your code has a wrong step")
        return translator.format_message("Your k-means is correct")

    def generate_caption(self, step: Step) -> Caption:
        translator, history = step.context.translator, self.history
        if step.role is PhaseRole.DATA:
            return Caption(describe_data(step.context))
        if step.role is PhaseRole.INIT:
            action = translator.format_message("Your code chooses these centroids as its start.")
            return Caption(action, _describe_nonfinite_centroids(step))
        if step.role is PhaseRole.DONE:
            return self._describe_ending(step)
        action = self._describe_assignment(step) if step.role is PhaseRole.ASSIGN else self._describe_update(step)
        if step.index == history.wrong_step_index:
            return Caption(action, self._describe_bug(translator))
        if step.objective is None:
            return Caption(action)
        return Caption(
            action, (describe_objective if step.previous.objective is None else describe_objective_change)(step)
        )

    def is_routine(self, step: Step) -> bool:
        """Return False for the first two iterations, and for the first wrong step and the two that show its effect."""
        wrong_index = self.history.wrong_step_index
        return super().is_routine(step) and not (wrong_index and 0 <= step.index - wrong_index <= 2)

    def describe_fast_forward(self, step: Step) -> tuple[str, str]:
        return "", ""

    def generate_footnotes(self, context: RunContext) -> tuple[str, ...]:
        history = self.history
        conditions = {
            mark_translatable("Labels that were not recorded are inferred from the nearest centroid."): any(
                change.value is None for change in history.changes
            ),
            mark_translatable("The points are shown as your code reordered or changed them."): history.is_data_modified,
            mark_translatable("Your code has several starts. Only the first is shown."): history.recording.has_restarts,
            mark_translatable("Your code changes the centroids after its loop. That change is not shown."): (
                history.recording.has_postprocessing
            ),
        }
        return tuple(context.translator.format_message(message) for message, is_true in conditions.items() if is_true)

    def format_report(self, context: RunContext) -> str:
        step, wrong_index = context.steps[-1], self.history.wrong_step_index
        steps = [context.steps[wrong_index]] if wrong_index and wrong_index < step.index else []
        lines = [" · ".join(filter(None, [each.headline, each.counter, each.caption])) for each in [*steps, step]]
        return "\n".join([self.describe_subject(context), *self.generate_footnotes(context), *lines])

    def _describe_assignment(self, step: Step) -> str:
        context, translator = step.context, step.context.translator
        if wrong_count := self._count_misassigned(step):
            action = translator.format_plural(
                "{n} point is not in the cluster of its nearest centroid.",
                "{n} points are not in the cluster of their nearest centroid.",
                wrong_count,
            )
        elif step.round_number == 1:
            action = translator.format_message("Each point joins its nearest centroid's cluster.")
        else:
            action = describe_switches(context, step.changed_points)
            action = action or translator.format_message("Each point already has its nearest centroid.")
        return translator.join_sentences(action, describe_empty_clusters(step))

    def _describe_update(self, step: Step) -> str:
        translator, history, centroids = step.context.translator, self.history, step.snapshot.centroids
        with np.errstate(all="ignore"):
            is_mean = history.tolerance.match_rows(
                centroids, compute_means(history.points, step.point_labels, step.sizes)
            )
        if is_mean.all():
            has_moved = not np.allclose(centroids, step.previous.snapshot.centroids, rtol=1e-14, atol=0)
            return translator.format_message((MOVE_MESSAGES if has_moved else NO_MOVE_MESSAGES)["mean"])
        wrong_count = np.count_nonzero(~is_mean & (step.sizes > 0) & np.isfinite(centroids).all(axis=1))
        wrong = translator.format_plural(
            "{n} centroid is not at the mean of its points.",
            "{n} centroids are not at the mean of their points.",
            wrong_count,
        )
        return translator.join_sentences(
            wrong if wrong_count else "", describe_empty_clusters(step), _describe_nonfinite_centroids(step)
        )

    def _describe_ending(self, step: Step) -> Caption:
        translator, history, failure = step.context.translator, self.history, self.history.recording.failure
        repeats = translator.format_plural(
            "Your code ran {n} more iteration, in which nothing changed.",
            "Your code ran {n} more iterations, in which nothing changed.",
            history.repeat_count,
        )
        repeats = repeats if history.repeat_count else ""
        if (mismatch := history.mismatch) and mismatch.kind != "stop":
            finding = translator.format_message(
                "The first wrong step is in iteration {number}.", number=mismatch.node.iteration
            )
            return Caption(describe_failure(failure, translator) if failure else repeats, finding)
        if failure:
            return Caption(describe_failure(failure, translator), repeats or self._describe_bug(translator))
        pending_count = self._count_misassigned(step) if step.round_number else 0
        pending = translator.format_plural(
            "Your code stops although {n} point would still change cluster.",
            "Your code stops although {n} points would still change cluster.",
            pending_count,
        )
        if mismatch:
            return Caption(pending, self._describe_bug(translator))
        outcome = translator.join_sentences(pending if pending_count else "", repeats, describe_objective(step))
        return Caption(translator.format_message("Every step of your code is correct."), outcome)

    def _describe_bug(self, translator: Translator) -> str:
        hint, line = self.history.bug
        if hint == UNMOVED_HINT:  # its subject is one centroid, which a caption does not name
            hint = mark_translatable("It looks as if your update leaves a centroid where it was.")
        failure = self.history.recording.failure
        error_line = failure.line if failure and not self.history.mismatch else None  # the error's sentence names it
        return translator.join_sentences(
            hint and translator.format_message(hint),
            translator.format_message("Look at line {line}.", line=str(line.number))
            if line and line != error_line
            else "",
        )

    def _count_misassigned(self, step: Step) -> int:
        is_nearest, labels = self.history.compute_nearest_mask(step.snapshot.centroids), step.point_labels
        is_nearest &= np.isfinite(step.snapshot.centroids).all(axis=1, keepdims=True)
        return int(np.count_nonzero(~is_nearest[labels, np.arange(len(labels))]))


def describe_failure(failure: Failure, translator: Translator) -> str:
    """Return a sentence on the exception or the limit that ended the call."""
    if failure.reason == "iteration_limit":
        limit = translator.format_integer(tracer.MAX_TRACED_ITERATIONS)
        return translator.format_message("Your code was stopped at the limit of {limit} iterations.", limit=limit)
    if failure.reason == "timeout":
        return translator.format_message(
            "Your code was stopped after {limit} seconds without a new assignment or new centroids.",
            limit=translator.format_number(tracer.TIMEOUT_SECONDS),
        )
    error = " ".join(remove_invisible_characters(failure.error).split())
    return translator.format_message(
        "Line {line} raises an error: “{error}”.",
        line=str(failure.line.number if failure.line else ""),
        error=error if len(error) <= MAX_ERROR_LENGTH else error[:MAX_ERROR_LENGTH] + "…",
    )


def _describe_nonfinite_centroids(step: Step) -> str:
    count = np.count_nonzero(~np.isfinite(step.snapshot.centroids).all(axis=1))
    text = step.context.translator.format_plural(
        "{n} centroid is missing, infinite or not a number (NaN).",
        "{n} centroids are missing, infinite or not a number (NaN).",
        count,
    )
    return text if count else ""


# The source panel and the scene


class _Row(NamedTuple):
    """A source line, or one part of a wrapped line."""

    line_index: int
    number: str  # empty in a continuation
    indent: float
    text: str


@dataclass(frozen=True)
class SourcePanel:
    """A side panel with the student's source, scrolled to the line that made the step's change."""

    history: History
    allows_column: bool = True  # False leaves the full width to the cells

    def add_panels(self, page: Page, available: Box) -> Box:
        is_wide = available.width > max(1.3 * available.height, MIN_COLUMN_PAGE_WIDTH)
        is_column = is_wide and self.allows_column
        if is_column:
            box, rest = split_right(available, COLUMN_FRACTION * available.width, 14)
        elif is_wide or available.height > MIN_STRIP_PAGE_HEIGHT:
            box, rest = split_bottom(available, (WIDE_STRIP_FRACTION if is_wide else STRIP_FRACTION) * available.height)
        else:
            return available
        history, lines = self.history, [line for line in self.history.recording.source if line.text]
        indices: dict[SourceLine | None, int] = {line: index for index, line in enumerate(lines)}
        max_size, min_size = (
            min(max(int(box.width / ems), MIN_TEXT_SIZE), MAX_TEXT_SIZE) for ems in (MIN_WIDTH_EMS, MAX_WIDTH_EMS)
        )
        for size in range(max_size, min_size - 1, -1):
            gutter = (
                page.typesetter.measure_width(str(max(line.number for line in lines)), size, bold=True) + 2 * PADDING
            )
            rows = _wrap_lines([line[1:] for line in lines], page.typesetter, size, box.width - gutter - PADDING)
            row_count = max(math.floor((box.height - 2 * PADDING) / (ROW_EMS * size)), 1)
            if len(rows) <= row_count:
                break
        if not is_column:
            box, rest = split_bottom(available, min(len(rows), row_count) * ROW_EMS * size + 2 * PADDING)

        def get_marked_lines(frame_key: FrameKey) -> tuple[int | None, int | None]:
            """Return the indices of the line that ran and, from the first wrong step, of the likely bug."""
            shows_bug = frame_key.index >= (history.wrong_step_index or len(history.changes) + 1)
            active, bug = history.get_line(frame_key.index), history.bug.line if shows_bug else None
            if bug and frame_key.index == history.wrong_step_index:
                active = active if _fit_in_window(rows, row_count, indices.get(active), indices.get(bug)) else bug
            return indices.get(active), indices.get(bug)

        def draw_source(builder: MarkBuilder, marked_lines: tuple[int | None, int | None]) -> None:
            (active, bug), theme, pitch = marked_lines, builder.theme, ROW_EMS * size
            builder.add_polygons([build_rounded_box(*box, 6)], theme.get_gray(0.05))
            first = _find_first_row(rows, row_count, active, bug)
            window = rows[first : first + row_count]
            for index, color in ((bug, theme.background), (active, theme.foreground)):
                if offsets := [offset for offset, row in enumerate(window) if row.line_index == index]:
                    top = box.top + PADDING + offsets[0] * pitch
                    shape = build_rounded_box(box.left + 2, top, box.width - 4, len(offsets) * pitch, 4)
                    builder.add_polygons([shape], color, BUG_COLOR, 2.4 * (index == bug))
            for offset, row in enumerate(window):
                y, is_active = box.top + PADDING + (offset + 0.5) * pitch, row.line_index == active
                number_color, color = (theme.background,) * 2 if is_active else (theme.muted, theme.foreground)
                number_xy, text_xy = (box.left + gutter - PADDING, y), (box.left + gutter + row.indent, y)
                builder.add_text(number_xy, row.number, size, number_color, "right", is_active, center_vertically=True)
                builder.add_text(text_xy, row.text, size, color, center_vertically=True)

        page.add_panel("source", box, FunctionLayer("source", get_marked_lines, draw_source))
        return rest


def _wrap_lines(lines: Sequence[tuple[int, str]], typesetter: Typesetter, size: float, width: float) -> list[_Row]:
    """Return the rows of `lines`, which are numbers and texts, without the indentation that they all share."""
    texts = [remove_invisible_characters(text.expandtabs(4)) for _, text in lines]
    space_counts = [len(re.split(r"\S", text, maxsplit=1)[0]) for text in texts]
    rows: list[_Row] = []
    for index, ((number, _), text, space_count) in enumerate(zip(lines, texts, space_counts, strict=True)):
        indent = min((space_count - min(space_counts)) * INDENT_EMS * size, MAX_INDENT_FRACTION * width)
        text = text if len(text) <= MAX_LINE_LENGTH else f"{text[:MAX_LINE_LENGTH]}…"
        if index and number != lines[index - 1][0] + 1 and not space_count > space_counts[index - 1]:
            rows.append(_Row(-1, "", 0, ""))  # between functions
        rows.append(_Row(index, str(number), indent, ""))
        for token in re.findall(r"\s*[^\s(\[]{1,24}[(\[]*|\s*[(\[]+", text.strip()):
            row = rows[-1]
            if row.text and row.indent + typesetter.measure_width(row.text + token, size) > width:
                rows.append(_Row(index, "", indent + CONTINUATION_EMS * size, token.lstrip()))
            else:
                rows[-1] = row._replace(text=row.text + token)
    return rows


def _list_row_indices(rows: Sequence[_Row], *line_indices: int | None) -> list[int]:
    return [index for index, row in enumerate(rows) if row.line_index in line_indices] or [0]


def _fit_in_window(rows: Sequence[_Row], row_count: int, *line_indices: int | None) -> bool:
    indices = _list_row_indices(rows, *line_indices)
    return indices[-1] - indices[0] < row_count


def _find_first_row(rows: Sequence[_Row], row_count: int, active: int | None, bug: int | None) -> int:
    """Return the top row of a window centered on the `active` line and, if both fit, the line of the `bug`."""
    indices = _list_row_indices(rows, active, bug if _fit_in_window(rows, row_count, active, bug) else None)
    return max(min((indices[0] + indices[-1] + 1 - row_count) // 2, indices[0], len(rows) - row_count), 0)


@dataclass(frozen=True, eq=False, kw_only=True)
class _CorrectedScene(Scene):
    """A scene that shows `correction` instead of `page` at one step.

    The player lays out panels by index, so every frame has the panels of both pages, and one page's are empty.
    """

    correction: Page
    step_index: int
    empty_panels: tuple[tuple[Panel, ...], tuple[Panel, ...]]  # of `page`, and of `correction`

    def render_frame(self, frame_key: FrameKey) -> DisplayList:
        if frame_key.index != self.step_index or frame_key.point is not None:
            display = super().render_frame(frame_key)
            return replace(display, panels=display.panels + self.empty_panels[1])
        display = Scene(self.correction, self.get_text, self.get_annotation_indices).render_frame(frame_key)
        return replace(display, panels=self.empty_panels[0] + display.panels)


def create_history_scene(history: History, context: RunContext) -> Scene:
    """Return the scene of a student's run, in the options of `context`."""
    options, cell = context.options, Cell(ScatterView(context))
    has_source = any(line.text for line in history.recording.source) and options.is_visible("algorithm")
    source_panels: list[SidePanel] = [SourcePanel(history)] if has_source else []
    # The source takes the space of the default panels.
    step_context = context
    if has_source and "inertia" not in options.show:
        step_context = context.apply_options(options.hide_parts("inertia"))
    step_panels = StepPanels(step_context, lambda frame_key: ViewFrame(context, frame_key))
    spec = PageSpec([cell], [*source_panels, step_panels], context.footnotes, legend_context=context)
    page, mismatch = compose_page(spec, options), history.mismatch
    if mismatch is None or history.wrong_step_index is None or context.selected_point is not None:
        return Scene(page)
    cells = create_correction_cells(mismatch, history.reference.apply_options(options), MAX_RINGS)
    source_strips = [SourcePanel(history, allows_column=False)] if has_source else []
    correction = compose_page(replace(spec, cells=cells, side_panels=source_strips), options)
    first, second = (
        tuple(Panel("", panel.box, ()) for panel in each.render_frame(FrameKey(0)).panels)
        for each in (page, correction)
    )
    return _CorrectedScene(
        page, correction=correction, step_index=history.wrong_step_index, empty_panels=(first, second)
    )
