"""Side panels of equations with a run's values: the objective's formula, and one point's distances."""

import numpy as np

from kmeans_viz.algorithms.distances import compute_assigned_costs
from kmeans_viz.algorithms.snapshot import PhaseRole
from kmeans_viz.algorithms.spec import Capability
from kmeans_viz.arrays import Floats
from kmeans_viz.graphics.display_list import Box
from kmeans_viz.graphics.marks import MarkBuilder
from kmeans_viz.graphics.page import FrameKey, FunctionLayer, Page
from kmeans_viz.graphics.theme import choose_text_color
from kmeans_viz.i18n.translator import Translator
from kmeans_viz.model.context import RunContext, Step
from kmeans_viz.narration.examples import PointDistances, PointMemberships, explain_point
from kmeans_viz.views.charts import HEADING_HEIGHT, draw_heading, get_heading_height
from kmeans_viz.views.grid import FrameSource, ViewFrame
from kmeans_viz.views.scatter.markers import draw_membership_bars

type Token = tuple[str, int | None]  # text, and the cluster whose color underlines it

FORMULA_HEIGHT = 62
DISTANCE_ROW_HEIGHT, MEMBERSHIP_ROW_HEIGHT = 62, 36
MAX_CLUSTER_TERMS, MAX_COLUMN_TERMS = 6, 4
RADICAL_SIGN = np.array([(0, 0.05), (0.15, -0.05), (0.35, 0.55), (0.62, -0.7)])  # in ems
# The transitions that end on the step's objective. Others precede it, or show a hypothetical state.
SCORED_TRANSITIONS = frozenset({"", "divide", "sum", "shared", "chart", "move", "stop"})


def get_scored_step(frame: ViewFrame) -> Step | None:
    """Return the step whose objective is true of `frame`: the previous step until the motion ends. None if none is."""
    step = frame.step if frame.key.progress == 1 else frame.step.previous
    return step if frame.key.transition in SCORED_TRANSITIONS and step.objective is not None else None


def should_show_formula(context: RunContext) -> bool:
    return context.options.is_visible("formula", False) and bool(context.objective.term)


def add_formula_panel(page: Page, box: Box, context: RunContext, get_frame: FrameSource) -> None:
    """Add the objective's formula and, for a step that has an objective, each cluster's term and the total."""
    translator, trace, first_cluster = context.translator, context.trace, context.options.first_cluster
    term, sum_indices = context.objective.term, context.objective.sum_indices
    name = translator.format_message("{Objective}") + " ="
    cluster_limits = f"j={first_cluster}", str(trace.k - 1 + first_cluster)

    def draw_formula(builder: MarkBuilder, step: Step | None) -> None:
        tokens: list[Token] = [(term, None), *(_format_objective_sum(step) if step else ())]
        measure_width, color = builder.typesetter.measure_width, builder.theme.foreground
        total_ems = sum(measure_width(text, 1) + 0.3 for text, _ in [(name, None), *tokens]) + 4.3
        size, y = min(22, box.width / total_ems, box.height / 2.8), box.top + box.height / 2
        builder.add_text((box.left + 1, y), name, size, color, center_vertically=True)
        x = box.left + 1 + measure_width(name, size) + 0.3 * size
        for index in sum_indices:
            lower_limit, upper_limit = cluster_limits if index == "j" else (index, "")
            builder.add_text((x + size, y), "Σ", 1.6 * size, color, "center", center_vertically=True)
            builder.add_text((x + size, y + 1.22 * size), lower_limit, 0.62 * size, color, "center")
            builder.add_text((x + size, y - 0.76 * size), upper_limit, 0.62 * size, color, "center")
            x += 2.15 * size
        for text, cluster in tokens:
            builder.add_text((x, y), text, size, color, center_vertically=True)
            width = measure_width(text, size)
            if cluster is not None:
                underline = [(x + 2, y + 0.72 * size), (x + width - 2, y + 0.72 * size)]
                builder.add_line(underline, builder.theme.get_color(cluster), 0.2 * size)
            x += width + 0.3 * size

    layer = FunctionLayer("formula", lambda frame_key: get_scored_step(get_frame(frame_key)), draw_formula)
    page.add_panel("formula", box, layer)


def _format_objective_sum(step: Step) -> list[Token]:
    """Return the tokens of "= 3 + 4 = 7", or of "= 7" if the objective is not listed by cluster."""
    context, trace, translator, labels = step.context, step.context.trace, step.context.translator, step.point_labels
    total = translator.format_number(step.score)
    if not (1 < trace.k <= MAX_CLUSTER_TERMS and context.supports(Capability.LLOYD_STEPS)):
        return [("≈" if len(step.snapshot.active_rows) else "=", None), (total, None)]
    costs = compute_assigned_costs(trace.points, step.clustered_centroids, labels, trace.metric)
    costs[list((step.previous if step.role is PhaseRole.PREVIEW else step).relocations.values())] = 0
    sums = np.bincount(labels, costs, trace.k)
    sums[sums <= context.compute_score_tolerance(0)] = 0
    relation = "=" if all(_is_exact(translator, value) for value in [*sums, step.score]) else "≈"
    tokens: list[Token] = []
    for cluster, value in enumerate(sums):
        tokens += [("+" if cluster else relation, None), (translator.format_number(value), cluster)]
    return [*tokens, (relation, None), (total, None)]


def add_distance_panel(page: Page, box: Box, context: RunContext, get_frame: FrameSource) -> None:
    """Add the calculation of the selected point's distances to the nearest centroids, or its memberships."""

    def get_state(frame_key: FrameKey) -> tuple[Step, int] | None:
        frame = get_frame(frame_key)
        point = frame.context.selected_point if frame.key.point is None else frame.key.point
        return None if point is None or frame.key.transition or frame.key.progress < 1 else (frame.step, point)

    def draw_calculation(builder: MarkBuilder, state: tuple[Step, int] | None) -> None:
        explanation = explain_point(*state) if state else None
        if isinstance(explanation, PointMemberships):
            _draw_memberships(builder, box, explanation)
        elif explanation and explanation.distances:
            _draw_distances(builder, box, explanation)

    page.add_panel("working", box, FunctionLayer("working", get_state, draw_calculation))


def _draw_memberships(builder: MarkBuilder, box: Box, explanation: PointMemberships) -> None:
    context = explanation.step.context
    description = context.translator.format_message("memberships")
    draw_heading(builder, box, context.format_point_name(explanation.point), description)
    top = box.top + get_heading_height(box) + 4
    height = min(box.bottom - top, MEMBERSHIP_ROW_HEIGHT * len(explanation.memberships))
    draw_membership_bars(builder, explanation, box._replace(top=top, height=height))


def _draw_distances(builder: MarkBuilder, box: Box, explanation: PointDistances) -> None:
    step, point = explanation.step, explanation.point
    context, translator, height = step.context, step.context.translator, box.height - HEADING_HEIGHT - 4
    clusters = sorted(list(explanation.distances)[: max(int(height / (0.75 * DISTANCE_ROW_HEIGHT)), 1)])
    title = context.format_point_name(point)
    if (
        context.get_visible_name(point) is not None
        and context.projection.has_cells
        and not context.scaling.standardized
    ):
        title = f"{translator.isolate_text(title)} {context.format_coordinates(context.dataset.points[point])}"
    if len(clusters) == step.centroid_count:
        draw_heading(builder, box, title, translator.format_message("distance to each centroid"))
    else:
        draw_heading(builder, box, title, translator.format_message("the shortest distances"))

    pitch = min(height / len(clusters), DISTANCE_ROW_HEIGHT)
    size = min(18, 0.33 * pitch)
    sums = [_format_distance_sum(step, point, cluster, shows_subtraction=True) for cluster in clusters]
    if max(builder.typesetter.measure_width(text, size) for text in sums) > box.width - 50:
        sums = [_format_distance_sum(step, point, cluster, shows_subtraction=False) for cluster in clusters]
    for row, (cluster, text) in enumerate(zip(clusters, sums, strict=True)):
        row_box = box._replace(top=box.top + HEADING_HEIGHT + 4 + row * pitch, height=pitch)
        _draw_distance_row(builder, row_box, explanation, cluster, text, size)


def _draw_distance_row(
    builder: MarkBuilder, box: Box, explanation: PointDistances, cluster: int, sum_text: str, size: float
) -> None:
    """Draw the centroid's marker and `sum_text`, and under them the resulting distance."""
    context, typesetter = explanation.step.context, builder.typesetter
    foreground, color = builder.theme.foreground, builder.theme.get_color(cluster)
    left, y, radius = box.left + 34, box.top + 0.28 * box.height, min(13, 0.26 * box.height)
    builder.add_markers((box.left + 15, y), radius, color, foreground, 1.8)
    if len(name := context.get_cluster_name(cluster)) <= 2:
        text_color = choose_text_color(color)
        builder.add_text(
            (box.left + 15, y), name, 1.1 * radius, text_color, "center", bold=True, center_vertically=True
        )

    radical_width = 0.75 * size if sum_text.endswith(("²", "² + …")) else 0
    sum_text, sum_size = typesetter.fit_text(sum_text, size, box.right - left - radical_width - 3)
    if radical_width:
        sign = RADICAL_SIGN * size + (left, y)
        right = left + radical_width + typesetter.measure_width(sum_text, sum_size) + 1
        builder.add_line([*sign, (right, sign[-1, 1])], foreground, 1.3)
    builder.add_text((left + radical_width, y), sum_text, sum_size, foreground, center_vertically=True)

    metric, is_nearest = context.trace.metric, cluster in explanation.nearest
    point, centroid = context.trace.points[explanation.point], explanation.step.clustered_centroids[cluster]
    distance = metric.to_distances(metric.compute_costs(centroid[None], point[None]))[0, 0]
    is_exact = all(_is_exact(context.translator, value, 3) for value in [*(point - centroid), distance])
    result = f"{'=' if is_exact else '≈'} {explanation.distances[cluster]}"
    if is_nearest:
        result = context.translator.format_message("{result}, the nearest", result=result)
    xy = left, y + 0.42 * box.height
    builder.add_text(xy, result, size, foreground, bold=is_nearest, center_vertically=True, max_width=box.right - left)


def _format_distance_sum(step: Step, point_index: int, cluster: int, shows_subtraction: bool) -> str:
    """Return the distance from a point to a centroid as a sum over the columns, without its square root."""
    context, translator = step.context, step.context.translator
    metric_name = context.trace.metric.distance_name
    point, centroid = context.trace.points[point_index], step.clustered_centroids[cluster]
    if metric_name == "precomputed":
        return f"d({context.format_point_name(point_index)}, {context.format_point_name(int(centroid[0]))})"
    if metric_name == "cosine":
        return f"1 − cos {translator.format_number(np.degrees(np.arccos(np.clip(point @ centroid, -1, 1))), 3)}°"
    is_squared, column_ranges = metric_name == "euclidean" and len(point) > 1, np.ptp(context.trace.points, axis=0)

    def format_values(values: Floats) -> list[str]:
        columns = zip(values, column_ranges, strict=True)
        return [translator.format_coordinates([value], [column_range]) for value, column_range in columns]

    if shows_subtraction and len(point) <= 2:
        if not context.scaling.standardized:
            point, centroid = context.dataset.points[point_index], step.centroids[cluster]
        operands = zip(format_values(point), format_values(centroid), strict=True)
        differences = [f"{left} + {right[1:]}" if right[0] == "−" else f"{left} − {right}" for left, right in operands]
        return " + ".join(f"({text})²" if is_squared else f"|{text}|" for text in differences)
    terms = [f"{text}²" if is_squared else text for text in format_values(np.abs(point - centroid))[:MAX_COLUMN_TERMS]]
    return " + ".join([*terms[:-1], "…"] if len(point) > MAX_COLUMN_TERMS else terms)


def _is_exact(translator: Translator, value: float, digits: int = 4) -> bool:
    return translator.format_number(value, digits) == translator.format_number(value, 9)
