"""The demo `why-it-stops`: a run descends the finite list of all clusterings, which is ranked by inertia."""

from dataclasses import replace
from itertools import pairwise, product

import numpy as np

from kmeans_viz.algorithms.snapshot import (
    ASSIGN_PHASE,
    DONE_PHASE,
    UPDATE_PHASE,
    PhaseRole,
)
from kmeans_viz.analysis.explanations.script import (
    CONCLUSION_PAUSE_MS,
    MOTION_MS,
    Explanation,
    FollowingSpokeLayer,
    Narration,
    ScriptStep,
    describe_fall,
    run_script,
)
from kmeans_viz.arrays import Floats, Ints
from kmeans_viz.clustering import kmeans
from kmeans_viz.fitting import Partition
from kmeans_viz.graphics.display_list import Box
from kmeans_viz.graphics.marks import MarkBuilder
from kmeans_viz.graphics.page import FrameKey, FunctionLayer, Page
from kmeans_viz.model.context import RunContext
from kmeans_viz.views.charts import SMALL_TEXT_SIZE, draw_heading, get_heading_height
from kmeans_viz.views.scatter.markers import create_point_markers
from kmeans_viz.views.scatter.plot import ease_progress

RANKED_POINTS = {"A": (1, 5), "B": (2, 2), "C": (7, 7), "D": (8, 3), "E": (10, 7)}
INITIAL_LABELS = (0, 1, 1, 1, 0)
FIRST_LIST_STEP, FIRST_RUN_STEP, FIRST_EXCLUSION_STEP = 2, 4, 8


def explain_stopping() -> Explanation:
    """Follow a real run of k-means down the list of all clusterings of five points."""
    run, labels = kmeans(RANKED_POINTS, init=Partition(INITIAL_LABELS)), np.array(INITIAL_LABELS)
    script: list[ScriptStep] = [(DONE_PHASE, labels, _compute_means(labels))]

    def repeat_last_step(count: int) -> None:
        script.extend([(DONE_PHASE, *script[-1][1:])] * count)

    repeat_last_step(FIRST_RUN_STEP - 2)
    for step in (step for step in run.steps if step.role is PhaseRole.UPDATE):
        repeat_last_step(1)  # measures the point that will change cluster
        script += [(ASSIGN_PHASE, step.labels, step.previous.centroids), (UPDATE_PHASE, step.labels, step.centroids)]
        repeat_last_step(2 if len(script) + 2 == FIRST_EXCLUSION_STEP else 0)  # explains the excluded rows
    repeat_last_step(3)  # the conclusions
    script = [(replace(phase, has_boundaries=False), labels, means) for phase, labels, means in script]
    context = run_script(RANKED_POINTS, script)
    return Explanation(context, _describe_stopping_steps, _add_ranking_chart, (FollowingSpokeLayer,))


def _compute_means(labels: Ints) -> Floats:
    return np.array([np.array([*RANKED_POINTS.values()])[labels == cluster].mean(axis=0) for cluster in (0, 1)])


def _compute_clustering_inertia(labels: Ints, centroids: Floats | None = None) -> float:
    """Return the inertia of `labels` with `centroids`, which are by default the means."""
    centroids = _compute_means(labels) if centroids is None else centroids
    return float((([*RANKED_POINTS.values()] - centroids[labels]) ** 2).sum())


def _rank_clusterings() -> list[Ints]:
    """Return the labels of every division into two clusters, highest inertia first. The second label is always 1."""
    clusterings = [np.array(row) for row in product((0, 1), repeat=len(RANKED_POINTS)) if row[1] and not all(row)]
    return sorted(clusterings, key=_compute_clustering_inertia, reverse=True)


def _describe_stopping_steps(context: RunContext) -> list[Narration]:
    translator, n, count = context.options.translator, len(RANKED_POINTS), len(_rank_clusterings())
    format_message, steps = translator.format_message, context.steps
    value = translator.format_number(_compute_clustering_inertia(steps[1].point_labels), 3)
    moving, stopping = (
        format_message("k-means only moves down the list"),
        format_message("The list has an end, so k-means stops"),
    )
    lowering = format_message("Every change lowers {the_objective}")
    narrations = [
        Narration(
            format_message("Why must k-means stop?"),
            format_message(
                "These {n} points can be divided into 2 clusters in only {count} ways. Each way is a clustering.",
                n=n,
                count=count,
            ),
        ),
        Narration(
            format_message("Each clustering has a score"),
            format_message(
                "Each centroid is at the mean of its points. "
                "The squared lengths of the lines add up to {the_objective}, {value}.",
                value=value,
            ),
        ),
        Narration(
            format_message("List all the clusterings"),
            format_message(
                "Each row is one clustering, and its colours show the clusters. The best one is at the bottom."
            ),
        ),
        Narration(
            moving,
            format_message("Here k-means starts in the marked row, where {the_objective} is {value}.", value=value),
        ),
    ]
    for step, following in pairwise(steps[FIRST_RUN_STEP:]):
        before, after = (
            _compute_clustering_inertia(item.point_labels, item.centroids) for item in (step.previous, step)
        )
        if following.role is PhaseRole.ASSIGN:
            (point,) = following.changed_points.tolist()
            action = format_message(
                "Point {name} is nearer to the other centroid.", name=context.format_point_name(point)
            )
            narrations.append(Narration(moving, action, point=point))
        elif step.role is PhaseRole.ASSIGN:
            name = context.format_point_name(step.changed_points[0])
            action = format_message("So point {name} changes cluster, and its line gets shorter.", name=name)
            narrations.append(Narration(moving, action, describe_fall(context, before, after)))
        elif step.role is PhaseRole.UPDATE:
            action = format_message("The centroids move to the new means.")
            narrations.append(Narration(moving, action, describe_fall(context, before, after), MOTION_MS))
        elif step.index == FIRST_EXCLUSION_STEP - 1:
            reasons = format_message(
                "A point that changes cluster gets a shorter line. "
                "Moving a centroid to the mean lowers the sum of the squared lengths."
            )
            narrations.append(Narration(lowering, reasons))
        elif step.index == FIRST_EXCLUSION_STEP:
            narrations.append(Narration(lowering, format_message("So k-means can never go to the pale rows above.")))
    return [
        *narrations,
        Narration(
            format_message("No point changes cluster"),
            format_message("No point is nearer to the other centroid, so k-means stops."),
        ),
        Narration(
            stopping,
            format_message(
                "k-means never moves up, so it never uses a row twice. There are only {count} rows, so it must stop.",
                count=count,
            ),
            min_pause_ms=CONCLUSION_PAUSE_MS,
        ),
        Narration(
            format_message("This is true for any data"),
            format_message(
                "More points make a longer list, but it still ends. "
                "With other data or starting centroids, k-means can stop before the bottom row."
            ),
        ),
    ]


def _add_ranking_chart(page: Page, box: Box, context: RunContext) -> None:
    """Add a row for each clustering: its points' colors, and its inertia as a number and a bar. Excluded rows fade."""
    translator, clusterings, steps = context.options.translator, _rank_clusterings(), context.steps
    inertias = [*map(_compute_clustering_inertia, clusterings)]
    top = box.top + get_heading_height(box)
    pitch = (box.bottom - top) / (len(clusterings) + 1)
    size = min(SMALL_TEXT_SIZE, 0.85 * pitch)
    columns = box.left + 1.2 * size * (np.arange(len(RANKED_POINTS)) + 0.8)
    bar_left = columns[-1] + 3.8 * size
    scale = (box.right - bar_left - 2 * size) / inertias[0]

    def get_row(key: FrameKey) -> tuple[int, float, int] | None:
        """Return the row of the current labels, the inertia with the current centroids, and the step index."""
        if not key.index:
            return None
        step, labels = steps[key.index], steps[key.index].point_labels
        centroids = step.centroids
        if key.progress < 1:
            centroids = centroids + (1 - ease_progress(key.progress)) * (step.previous.centroids - centroids)
        row = inertias.index(_compute_clustering_inertia(labels))
        return row, _compute_clustering_inertia(labels, centroids), key.index

    def draw_rows(builder: MarkBuilder, state: tuple[int, float, int] | None) -> None:
        if state is None:
            return
        (current, current_inertia, step_index), theme = state, builder.theme
        # Until the centroids have moved to the means, the current inertia exceeds that of its row.
        excess = round(current_inertia, 1) - round(inertias[current], 1)
        description = translator.format_message("lower is better")
        if excess:
            final_text = translator.format_number(inertias[current], 3)
            description = translator.format_message("{value} after the centroids move", value=final_text)
        value_text = translator.format_number(current_inertia, 3)
        draw_heading(builder, box, translator.format_message("{Objective}"), description, value_text)
        for x, name in zip(columns, RANKED_POINTS, strict=True):
            builder.add_text((x, top + pitch / 2), name, size, theme.foreground, "center", center_vertically=True)
        for row in range(len(clusterings)) if step_index >= FIRST_LIST_STEP else [current]:
            y, is_current = top + pitch * (row + 1.5), row == current
            is_excluded = step_index >= FIRST_EXCLUSION_STEP and row < current
            if is_current:
                builder.add_box(box._replace(top=y - pitch / 2, height=pitch), theme.get_gray(0.12))
            for x, label in zip(columns, clusterings[row], strict=True):
                marker = create_point_markers(theme, (x, y), label, 0.33 * size)
                builder.marks.append(
                    replace(marker, face=theme.get_tint(label, 2), edge=None) if is_excluded else marker
                )
            bar = Box(bar_left, y - 0.3 * pitch, scale * inertias[row], 0.6 * pitch)
            builder.add_box(bar, theme.get_gray(1 if is_current else 0.14 if is_excluded else 0.45))
            text, color = translator.format_number(inertias[row], 3), theme.foreground if is_current else theme.muted
            builder.add_text((columns[-1] + size, y), text, size, color, bold=is_current, center_vertically=True)
            if is_current and excess:
                bar = bar._replace(left=bar.right, width=scale * excess)
                builder.add_box(bar, theme.background, theme.foreground, 1)
                builder.add_text((bar.right + 4, y), value_text, size, color, center_vertically=True)

    page.add_panel("inertia", box, FunctionLayer("ranking", get_row, draw_rows))
