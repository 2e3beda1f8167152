"""The animation and page of a comparison: a cell for each clustering, footnotes, and an optional objective chart."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from kmeans_viz.algorithms.snapshot import PhaseRole
from kmeans_viz.analysis.compare.alignment import AlignedClusterings, SharedStep
from kmeans_viz.analysis.compare.entries import Entry
from kmeans_viz.analysis.compare.findings import K, find_problem_differences
from kmeans_viz.arrays import Floats
from kmeans_viz.errors import warn_caller
from kmeans_viz.graphics.animation import Animation, Scene, Transition, resolve_step_index
from kmeans_viz.graphics.display_list import Box, FrameText
from kmeans_viz.graphics.page import FrameKey, Page
from kmeans_viz.i18n.translator import format_list
from kmeans_viz.model.context import RunContext
from kmeans_viz.model.projection import Extent
from kmeans_viz.options import PANELS, SCATTER_OPTIONS, STEP_PARTS, TEXT_PARTS, DisplayOptions, filter_supported_options
from kmeans_viz.views.composer import ChartColumn, PageSpec, compose_page
from kmeans_viz.views.grid import Cell, Heading, ViewFrame
from kmeans_viz.views.pages import (
    create_data_view,
    find_missing_parts,
    find_missing_step_parts,
    get_footnotes,
    merge_extents,
    renumber_clusters,
)
from kmeans_viz.views.scatter.labels import Measurement
from kmeans_viz.views.scatter.plot import Overrides
from kmeans_viz.views.scatter.view import ScatterView
from kmeans_viz.views.step_panels import add_objective_curves

LABEL_PARTS = TEXT_PARTS | {"axes", "grid", "points", "names", "arrows"}
ESTIMATOR_PARTS = LABEL_PARTS | {"centroids", "coordinates", "cells", "boundaries"}
IMAGE_PARTS = TEXT_PARTS | {"algorithm", "inertia", "centroids"}
HEADING_ROLES = (PhaseRole.ASSIGN, PhaseRole.UPDATE)  # headings can show the pseudocode of these
MAX_NAMED_CLUSTERS = 12
MAX_SHARED_EXTENT_RATIO = 5  # to a plot's own extent
CHART_FRACTION, MIN_CHART_SIZE = 0.3, (170, 190)


def build_comparison_animation(
    entries: Sequence[Entry], align_entries: Callable[[DisplayOptions], AlignedClusterings], options: DisplayOptions
) -> Animation:
    """Return the shared steps, followed by the conclusion."""
    options = _filter_options([entry.apply_options(options) for entry in entries], options)
    aligned = align_entries(options)
    steps = [SharedStep(aligned, index) for index in range(len(aligned.steps) - 1)]
    final_text = FrameText(aligned.conclusion.headline)

    def build_scene(scene_options: DisplayOptions) -> Scene:
        scene_entries = aligned if scene_options is options else align_entries(scene_options)
        return Scene(_compose_comparison_page(scene_entries, scene_options))

    return Animation(
        [*(step.text for step in steps), aligned.conclusion],
        options,
        aligned.generate_alt_text,
        build_scene,
        plan_transitions=lambda index: (steps[index].transition if index < len(steps) else Transition(),),
        format_brief_text=lambda index: steps[index].brief_text if index < len(steps) else final_text,
        poster=FrameKey(len(steps), text=final_text if aligned.runs else None),
    )


def warn_missing_step_parts(aligned: AlignedClusterings, step: int, options: DisplayOptions) -> None:
    """Warn about each part in the call's `show` that no run has at the shared `step`."""
    index = resolve_step_index(step, len(aligned.steps))
    missing = [find_missing_step_parts(run_step) for run_step in aligned.steps[index].values()]
    for part in sorted(_get_requested_parts(options).intersection(*missing)) if missing else ():
        warn_caller(f"show={part!r} does not apply to step {index} of this comparison.")


def _get_requested_parts(options: DisplayOptions) -> frozenset[str]:
    """Return the parts in the call's `show`, without those of the style."""
    return options.show - DisplayOptions.from_keywords({}).show if "show" in options.explicit else frozenset()


def _filter_options(entries: Sequence[Entry], options: DisplayOptions) -> DisplayOptions:
    """Return the options that apply to this comparison. Warn for each explicit option that is ignored."""
    requested, contexts = _get_requested_parts(options), [entry.context for entry in entries if entry.is_run]
    if "inertia" in requested and not requested >= set(PANELS) and (reason := _explain_missing_chart(contexts)):
        warn_caller(f"show='inertia' draws no chart: {reason}")
    if _uses_image_views(entries):
        return filter_supported_options(options, "a comparison of pictures", IMAGE_PARTS, (*SCATTER_OPTIONS, "colors"))
    missing = {part for part in options.show if all(part in find_missing_parts(entry.context) for entry in entries)}
    if contexts:
        return filter_supported_options(options, "a comparison", (STEP_PARTS | {"algorithm"}) - missing)
    parts = ESTIMATOR_PARTS if any(entry.has_centroids for entry in entries) else LABEL_PARTS
    return filter_supported_options(
        options, "a comparison of plain labels", parts - missing, ("cluster_names", "point")
    )


def _explain_missing_chart(contexts: Sequence[RunContext]) -> str:
    """Return why the objectives of the runs cannot share a chart, or an empty string if they can."""
    if not all(context.trace.has_objective for context in contexts):
        return "the algorithm of at least one run has no objective."
    if differences := [difference for difference in find_problem_differences(contexts) if difference != K]:
        return (
            f"the runs differ in {format_list(differences)}, so their objectives are not comparable. "
            "Call plot() on each run for its own chart."
        )
    return ""


def _uses_image_views(entries: Sequence[Entry]) -> bool:
    """Return whether every entry is drawn as a photograph or image stack. External labels require a scatter plot."""
    return all(entry.is_run and entry.context.shows_images for entry in entries)


def _compose_comparison_page(aligned: AlignedClusterings, options: DisplayOptions) -> Page:
    run_contexts = [run.context for run in aligned.runs]
    has_chart = bool(run_contexts) and "inertia" in options.show and not _explain_missing_chart(run_contexts)

    def get_curve_step_indices(key: FrameKey) -> tuple[int, ...]:
        run_keys = (_map_frame_key(aligned, run, key) for run in aligned.runs)
        return tuple(run_key.index - (run_key.progress < 1) for run_key in run_keys)

    def add_chart(page: Page, boxes: Sequence[Box]) -> None:
        add_objective_curves(page, boxes[0], run_contexts, [run.title for run in aligned.runs], get_curve_step_indices)

    uses_images = _uses_image_views(aligned.entries)
    color_orders = [()] * len(aligned.entries) if uses_images else aligned.color_orders
    roles = _select_heading_roles(aligned, options)
    cells = [
        _create_cell(aligned, entry, color_order, _create_heading(entry, roles))
        for entry, color_order in zip(aligned.entries, color_orders, strict=True)
    ]
    footnotes = list(aligned.footnotes)
    if any(cell.view.context is not entry.context for cell, entry in zip(cells, aligned.entries, strict=True)):
        footnotes.append(aligned.translator.format_message("Clusters are renumbered to match across the pictures."))
    footnotes += _merge_footnotes(aligned, has_chart)
    # The run with the most clusters has every color.
    legend_context = None if uses_images else max(run_contexts, key=lambda context: context.trace.k, default=None)
    charts = [ChartColumn(1, add_chart, CHART_FRACTION, min_size=MIN_CHART_SIZE)] if has_chart else []
    return compose_page(PageSpec(cells, charts, footnotes, legend_context), options)


def _map_frame_key(aligned: AlignedClusterings, run: Entry, key: FrameKey) -> FrameKey:
    """Return the key in the steps of `run` for a key in the shared steps. Only one plot shows the notice."""
    index = aligned.steps[key.index][run].index
    if not aligned.is_advancing(run, key.index):
        return FrameKey(index)
    is_first = run is next(other for other in aligned.runs if aligned.is_advancing(other, key.index))
    return FrameKey(index, key.progress, notice=key.notice if is_first else "")


def _create_cell(aligned: AlignedClusterings, entry: Entry, color_order: tuple[int, ...], heading: Heading) -> Cell:
    context = entry.context
    if color_order and (entry.is_run or entry.has_model):
        context = renumber_clusters(context, color_order)

    @lru_cache(1)  # every layer of the cell requests the same frame
    def get_frame(key: FrameKey) -> ViewFrame:
        if entry.is_run:
            return ViewFrame(context, _map_frame_key(aligned, entry, key), color_order)
        return ViewFrame(context, FrameKey(len(context.steps) - 1 if entry.has_model else 0), color_order)

    if _uses_image_views(aligned.entries):
        return Cell(create_data_view(context), get_frame, heading)
    overrides = Overrides() if entry.is_run else _create_label_overrides(entry)
    return Cell(ScatterView(context, _compute_shared_extent(aligned, entry.context), overrides), get_frame, heading)


def _compute_shared_extent(aligned: AlignedClusterings, context: RunContext) -> Extent:
    """Return the union of the extents of all plots with the same axes, unless it is much larger than this plot's."""
    axes = context.projection.axis_names, context.projection.dimensions
    others = (entry.context for entry in aligned.entries)
    extent = merge_extents(
        [other.extent for other in others if (other.projection.axis_names, other.projection.dimensions) == axes]
    )
    return extent if (extent.span <= MAX_SHARED_EXTENT_RATIO * context.extent.span).all() else context.extent


def _create_label_overrides(entry: Entry) -> Overrides:
    """Return the external labels and their names. Nothing shows that an estimator assigns by nearest centroid."""
    points, labels = entry.context.projection.points, entry.final_labels
    names = tuple(
        Measurement(name, np.tile(_find_name_anchor(points, labels == cluster), (2, 1)), cluster)
        for cluster, name in enumerate(entry.label_names if entry.k <= MAX_NAMED_CLUSTERS else ())
    )
    hidden_layers = frozenset(() if entry.is_soft else ("cells", "boundaries"))
    return Overrides(hidden_layers=hidden_layers, labels=labels, measurements=names)


def _find_name_anchor(points: Floats, is_member: NDArray[np.bool_]) -> Floats:
    """Return the highest or the lowest member of a cluster, whichever has fewer non-members nearby."""
    candidates = points[is_member][[points[is_member, 1].argmax(), points[is_member, 1].argmin()]]
    is_nearby = (np.abs(points[~is_member] - candidates[:, None]) < 0.15 * np.ptp(points, axis=0)).all(axis=2)
    return candidates[is_nearby.sum(axis=1).argmin()]


def _select_heading_roles(aligned: AlignedClusterings, options: DisplayOptions) -> Sequence[PhaseRole]:
    """Return the roles whose pseudocode the headings show: for multiple algorithms, those with a distinctive line."""
    if not options.is_visible("algorithm", aligned.has_multiple_algorithms):
        return ()
    if not aligned.has_multiple_algorithms:
        return HEADING_ROLES
    specs = [run.context.trace.spec for run in aligned.runs]
    distinctive = {phase.role for spec in specs for phase in spec.phases if phase.line in spec.distinctive_lines}
    return [role for role in HEADING_ROLES if role in distinctive]


def _create_heading(entry: Entry, roles: Sequence[PhaseRole]) -> Heading:
    context, describe_status = entry.context, cache(entry.describe_status)
    phases = context.trace.spec.phases if entry.is_run else ()
    lines = [phase.line for role in roles for phase in phases if phase.role is role and phase.line is not None]
    row_by_line: dict[int | None, int] = {line: row for row, line in enumerate(lines)}
    return Heading(
        entry.title,
        text_scale=0.95,
        # The status changes only when the motion has finished.
        get_details=lambda key: describe_status(key.index if key.progress == 1 else max(key.index - 1, 0)),
        code_lines=tuple(context.pseudocode[line] for line in lines),
        get_active_line=lambda key: row_by_line.get(context.steps[key.index].pseudocode_line),
    )


def _merge_footnotes(aligned: AlignedClusterings, has_chart: bool) -> list[str]:
    """Return the footnotes that apply to every entry, and then the others under the titles of their entries."""
    translator = aligned.translator
    restart_counts = {run.context.restart_count for run in aligned.runs}
    has_common_restarts = len(restart_counts) == 1 and restart_counts != {1}
    entries_by_note: dict[str, tuple[Entry, ...]] = {}
    for entry in aligned.entries:
        if entry.is_run:
            context = replace(entry.context, restart_count=1) if has_common_restarts else entry.context
            notes = list(get_footnotes(context) if _uses_image_views(aligned.entries) else context.footnotes)
            # An algorithm with centroids states its setting in its first footnote, which the title may already do.
            setting = _split_words(context.caption_generator.format_setting(context))
            title_parts = filter(None, map(_split_words, entry.title.split(" · ")))
            if context.has_centroids and any(words <= setting for words in title_parts):
                notes = notes[1:]
            if has_chart and context.caption_generator.chart_footnote:
                notes.append(translator.format_message(context.caption_generator.chart_footnote))
        else:
            notes = _generate_external_footnotes(entry, has_runs=bool(aligned.runs))
        for note in notes:
            entries_by_note[note] = (*entries_by_note.get(note, ()), entry)
    notes_by_entries: dict[tuple[Entry, ...], list[str]] = {}
    for note, entries in entries_by_note.items():
        notes_by_entries.setdefault(entries, []).append(note)
    common = notes_by_entries.pop(tuple(aligned.entries), [])
    if has_common_restarts:
        count = translator.format_integer(restart_counts.pop())
        if aligned.names_kmeans:
            common.append(translator.format_message("Each run of k-means is the best of {n} starts.", n=count))
        else:
            common.append(translator.format_message("Each run is the best of {n} starts.", n=count))
    return common + [
        aligned.format_titled_text(entries, translator.join_sentences(*notes))
        for entries, notes in notes_by_entries.items()
    ]


def _split_words(text: str) -> set[str]:
    return set(re.findall(r"\d+[.,]\d+|\w+", text.casefold()))


def _generate_external_footnotes(entry: Entry, has_runs: bool) -> list[str]:
    """Return footnotes on the plot alone, because the method that produced external labels is unknown."""
    context, translator, projection = entry.context, entry.context.translator, entry.context.projection
    notes = list(context.caption_generator.generate_mark_footnotes(context)) if entry.is_soft else []
    if entry.has_mismatched_centroids:
        notes.append(translator.format_message("The model's centroids do not fit these points, so they are not drawn."))
    if projection.is_line or not has_runs:  # otherwise a run's footnote describes the projection
        notes += projection.projector.describe_omissions(translator)
    if projection.is_stretched:
        notes.append(translator.format_message("The axes are not to the same scale."))
    notes += projection.generate_visibility_notes(translator)
    if context.is_dense:
        notes.append(translator.format_message("Very close points are drawn as one dot."))
    return notes
