"""The storyboard: several steps of a run in a grid with shared axes."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from kmeans_viz.algorithms.snapshot import PhaseRole
from kmeans_viz.errors import InputError
from kmeans_viz.graphics.animation import StepSelection, resolve_step_indices
from kmeans_viz.graphics.display_list import DisplayList
from kmeans_viz.graphics.page import FrameKey
from kmeans_viz.i18n.translator import Translator
from kmeans_viz.model.context import RunContext, Step
from kmeans_viz.options import STEP_PARTS, TIMING_OPTIONS, DisplayOptions, filter_supported_options
from kmeans_viz.views.composer import PageSpec, compose_page
from kmeans_viz.views.grid import Cell, DataView, Heading, ViewFrame
from kmeans_viz.views.pages import create_data_view, get_footnotes

DEFAULT_CELL_COUNTS = (12, 9, 6, 4)  # the first that fits the size is used
MAX_CELL_COUNT = 36
MIN_SOFT_CELL_COUNT, MAX_SOFT_CELL_COUNT = 6, 9
MIN_CELL_AREA = 190 * 190  # pixels; doubled for a 3-D view, or for more than MAX_SMALL_CELL_CLUSTERS
MAX_SMALL_CELL_CLUSTERS = 8
DEFAULT_CELL_SIZE = (480, 420)  # pixels
MAX_LISTED_RANGES = 8


def render_storyboard(context: RunContext, steps: StepSelection = None) -> DisplayList:
    """Render one cell for each of `steps`. With None, select as many key steps as fit the size."""
    options = filter_supported_options(context.options, "a storyboard", STEP_PARTS, TIMING_OPTIONS)
    options.validate_captions(len(context.steps))
    if "captions" in options.explicit:
        options = replace(options, show=options.show | ({"caption"} - options.hide))
    if steps is None:
        count, generator = _choose_cell_count(context), context.caption_generator
        indices: Sequence[int] = generator.select_key_steps(context, count) or select_key_steps(context.steps, count)
    else:
        indices = resolve_step_indices(steps, len(context.steps))
    if len(indices) > MAX_CELL_COUNT:
        raise InputError(
            f"A storyboard has at most {MAX_CELL_COUNT} panels, but steps selects {len(indices):,}. "
            "Select fewer steps, or save them all as slides with run.save('steps.pdf')."
        )
    if "size" not in options.explicit and options.size == DisplayOptions.size:
        options = replace(options, size=_compute_default_size(len(indices), options))

    context = context.apply_options(options)
    view = create_data_view(context)
    spec = PageSpec(
        [_create_cell(view, context.steps[index]) for index in indices],
        footnotes=[*get_footnotes(context), *_describe_omitted_steps(context, indices)],
        legend_context=context,
        shares_axes=True,
    )
    # Each cell has its own headline and caption.
    return compose_page(spec, options.hide_parts("headline", "caption")).render_frame(FrameKey(0))


def select_key_steps(steps: Sequence[Step], count: int) -> list[int]:
    """Return `count` step indices: the start, the end, the first iterations, then others at widening intervals."""
    if len(steps) <= count:
        return list(range(len(steps)))
    first = next(step.index for step in steps if step.round_number)
    if steps[-1].membership_model and count >= MIN_SOFT_CELL_COUNT:
        return sorted({0, first - 1, first, first + 1, *_sample_by_progress(steps[first + 1 :], count - 4)})
    changes = [step.index for step in steps[first:-1] if step.role is not PhaseRole.PREVIEW]
    by_priority = list(dict.fromkeys([len(steps) - 1, first - 1, *changes[:2], first, 0, *changes[2:4]]))
    selected = by_priority[: min(count, max(4, 2 * count // 3))]
    later, free_count = [index for index in changes if index not in selected], count - len(selected)
    if len(later) > free_count:
        later.pop()  # the last change looks the same as the result
    if len(later) > free_count:
        candidates = later[1::2] if len(later) >= 2 * free_count else later  # prefer one phase of each iteration
        offsets = np.geomspace(1, len(candidates) - free_count + 1, free_count + 1)[:-1].astype(int) - 1
        later = [candidates[rank + offset] for rank, offset in enumerate(offsets)]
    return sorted(list(dict.fromkeys([*selected, *later, *range(len(steps))]))[:count])


def _sample_by_progress(steps: Sequence[Step], count: int) -> list[int]:
    """Return up to `count` indices, ending with the last, between which the centroids and the objective change equally.

    A soft run spends most of its iterations on a plateau or converging, so evenly spaced steps would look the same.
    """
    updates = [step for step in steps[:-1] if step.role is PhaseRole.UPDATE]
    shifts = np.linalg.norm(np.diff([step.clustered_centroids for step in updates], axis=0), axis=(1, 2))
    gains = np.abs(np.diff([step.score for step in updates]))
    progress = np.cumsum([0, *(shifts / (shifts.sum() or 1) + gains / (gains.sum() or 1))])
    nearest = np.abs(progress - np.linspace(0, progress[-1], count + 1)[1:-1, None]).argmin(axis=1)
    return [*(updates[position].index for position in nearest), steps[-1].index]


def _choose_cell_count(context: RunContext) -> int:
    is_crowded = context.trace.k > MAX_SMALL_CELL_CLUSTERS or (not context.shows_images and context.projection.cube)
    max_count = math.prod(context.options.size) // (MIN_CELL_AREA * (2 if is_crowded else 1))
    if context.steps[-1].membership_model:  # its steps differ less than those of a hard clustering
        max_count = min(max_count, MAX_SOFT_CELL_COUNT)
    return next((count for count in DEFAULT_CELL_COUNTS if count <= max_count), 2)


def _compute_default_size(cell_count: int, options: DisplayOptions) -> tuple[int, int]:
    """Return the (width, height) in pixels that gives each cell about `DEFAULT_CELL_SIZE`."""
    column_count = 2 if cell_count == 4 else min(cell_count, 3) if cell_count <= 12 else 4 if cell_count <= 20 else 6
    width, height = DEFAULT_CELL_SIZE
    height += 150 if options.is_visible("caption", False) else 0
    return column_count * width + 100, math.ceil(cell_count / column_count) * height + (180 if options.title else 120)


def _create_cell(view: DataView, step: Step) -> Cell:
    options, translator = step.context.options, step.context.translator
    heading = Heading("", caption=step.caption if options.is_visible("caption", False) else "", text_scale=0.8)
    if options.is_visible("headline"):
        details = [translator.format_message("Step {n}", n=translator.format_integer(step.index)), step.counter]
        if step.objective is not None and options.is_visible("inertia"):
            details.append(translator.format_message("{Objective} {value}", value=step.score_text))
        heading = replace(heading, title=step.headline, get_details=lambda _: tuple(filter(None, details)))
    return Cell(view, lambda _: ViewFrame(step.context, FrameKey(step.index)), heading)


def _describe_omitted_steps(context: RunContext, indices: Sequence[int]) -> list[str]:
    """Return footnotes that account for every step between the first and last of `indices` that has no cell."""
    translator, shown_iterations = context.translator, {0} | {context.steps[index].iteration for index in indices}
    omitted = [step for step in context.steps[indices[0] : indices[-1]] if step.index not in indices]
    iterations = {step.iteration for step in omitted} - shown_iterations
    steps = {step.index for step in omitted if step.iteration in shown_iterations}
    iteration_ranges, step_ranges = _format_ranges(iterations, translator), _format_ranges(steps, translator)
    is_sampled = context.steps[-1].membership_model and iterations
    if is_sampled or max(len(iteration_ranges), len(step_ranges)) > MAX_LISTED_RANGES:
        summary = translator.format_plural(
            "{n} step in between is not shown.", "{n} steps in between are not shown.", len(omitted)
        )
        return [summary]
    footnotes = []
    if iterations:
        listed = translator.format_list(iteration_ranges)
        footnotes.append(
            # Translators: {which} lists them by number, as in "2, 4 and 9".
            translator.format_plural(
                "Iteration {which} is not shown.", "Iterations {which} are not shown.", len(iterations), which=listed
            )
        )
    if steps:
        listed = translator.format_list(step_ranges)
        footnotes.append(
            translator.format_plural(
                "Step {which} is not shown.", "Steps {which} are not shown.", len(steps), which=listed
            )
        )
    return footnotes


def _format_ranges(numbers: Collection[int], translator: Translator) -> list[str]:
    """Return one text for each run of consecutive `numbers`: its only number, or its first and last."""
    groups = groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    runs = ([number for _, number in group] for _, group in groups)
    return ["–".join(map(translator.format_integer, sorted({run[0], run[-1]}))) for run in runs]
