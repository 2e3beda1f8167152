"""Worked tables, worksheets and answer keys of the algorithms that use the distances between pairs of points."""

from dataclasses import replace

import numpy as np
lazy import pandas as pd

from kmeans_viz.algorithms.agglomerative import AGGLOMERATIVE, MERGE, TIE_RATIO, DistanceTable
from kmeans_viz.algorithms.dbscan import DBSCAN
from kmeans_viz.algorithms.distances import compute_distance_matrix
from kmeans_viz.algorithms.snapshot import NOISE
from kmeans_viz.analysis.dendrogram import build_run_tree, compose_tree_page
from kmeans_viz.arrays import Floats, Ints
from kmeans_viz.errors import InputError
from kmeans_viz.exercises import tables, worksheets
from kmeans_viz.exercises.documents import Block, Column, Grid, GridCell, Illustration, Section, Sheet
from kmeans_viz.exercises.notation import (
    choose_distance_decimals,
    format_cluster_label,
    format_localized,
    format_point_label,
    join_items,
)
from kmeans_viz.graphics.animation import Animation, Scene, StepText
from kmeans_viz.i18n.translator import mark_translatable
from kmeans_viz.model.context import RunContext, Step
from kmeans_viz.narration.dbscan import format_parameters, get_density_model, has_core_points_marked
from kmeans_viz.narration.hierarchical import LINKAGE_TEXTS, describe_cut, get_merge_model

MAX_TABLE_SIZE = 12  # clusters in a table, and points in a worksheet
MAX_CLUSTER_NAME_LENGTH = (
    24  # in a run too large for a worksheet, a cluster with a longer name is named by its first point
)
TREE_WIDTH_FRACTION = 0.7  # of the page
MERGE_CONTENTS = {  # by whether the linkage is Ward's
    False: mark_translatable("distances between the clusters"),
    True: mark_translatable("√(2 × added {objective}) for each pair of clusters"),
}

MAX_LISTED_NEIGHBORS = 30
# Translators: the kinds of point in DBSCAN, in a table.
KINDS = mark_translatable("core"), mark_translatable("border"), mark_translatable("noise")
DISTANCE_INSTRUCTIONS = {
    "euclidean": mark_translatable("Use the straight-line (Euclidean) distance."),
    "manhattan": mark_translatable("Use the Manhattan distance."),
    "cosine": mark_translatable("Use the cosine distance (one minus the cosine of the angle)."),
    "precomputed": mark_translatable("Use the distances in the table."),
}


# Agglomerative clustering: the shrinking table of distances


class MergeTable(tables.WorkedTable):
    """The distances between the clusters before one merge, with the smallest marked."""

    def __init__(self, context: RunContext, iteration: int, squared: bool) -> None:
        _reject_squared(squared)
        super().__init__(context, iteration, squared)

    @property
    def distances(self) -> Floats:
        """The unrounded distances between the m clusters, shape (m, m), in the order of their first points."""
        return _compute_cluster_distances(self._context, self.iteration)[1]

    def to_frame(self) -> pd.DataFrame:
        """Return `distances` as a data frame, with each cluster named by its points."""
        context = self.context
        nodes, distances = _compute_cluster_distances(context, self.iteration)
        names = [_format_cluster(context, node) for node in nodes]
        return pd.DataFrame(distances, names, names)

    def build_grids(self) -> list[Grid]:
        return [_build_merge_grid(self.context, self.iteration)]

    @staticmethod
    def build_step_grids(step: Step) -> list[Grid]:
        """Return the table that a merge reads, and at the start the first table without its mark."""
        if step.phase_spec == MERGE:
            return [_build_merge_grid(step.context, step.round_number)]
        return [_build_merge_grid(step.context, 1, is_marked=False)] if step.index and not step.round_number else []


def _reject_squared(squared: bool) -> None:
    if squared:
        raise InputError("squared=True is for k-means. The table of kv.agglomerative has the heights of the merges.")


def _compute_cluster_distances(context: RunContext, iteration: int) -> tuple[Ints, Floats]:
    """Return the nodes of the clusters before merge `iteration`, which counts from 1, and their distances."""
    trace, n = context.trace, len(context.trace.points)
    table = DistanceTable(trace.points, trace.metric, trace.parameters.linkage)
    for node in range(n, n + iteration - 1):
        table.merge_closest(node)
    return table.get_distances()


def _format_cluster(context: RunContext, node: int) -> str:
    """Return the label of a cluster's only point, or the labels of its points in braces, on one line."""
    points = np.sort(get_merge_model(context.steps[-1]).hierarchy.get_leaves(node))
    names = [format_point_label(context, point) for point in points[:MAX_TABLE_SIZE]]
    if len(names) == 1:
        return names[0]
    if len(context.trace.points) > MAX_TABLE_SIZE and (
        len(names) < len(points) or len("".join(names)) > MAX_CLUSTER_NAME_LENGTH
    ):
        names[1:] = ["…"]
    return "{" + join_items(context.translator, names) + "}"


def _build_merge_grid(context: RunContext, iteration: int, is_marked: bool = True) -> Grid:
    """Return the lower triangle of the distances before merge `iteration`. A large one is cut to the first clusters."""
    translator, (nodes, distances), notes = context.translator, _compute_cluster_distances(context, iteration), []
    merge = get_merge_model(context.steps[iteration + 1]).merge
    assert merge
    if len(nodes) > MAX_TABLE_SIZE:
        shown = np.sort(np.argsort(~np.isin(nodes, merge.nodes), kind="stable")[:MAX_TABLE_SIZE])
        total = translator.format_integer(len(nodes))
        notes.append(translator.format_message("Showing {shown} of {total} clusters.", shown=len(shown), total=total))
        nodes, distances = nodes[shown], distances[np.ix_(shown, shown)]
    is_smallest, pairs = distances <= merge.height * TIE_RATIO, np.tril_indices(len(nodes), -1)
    decimals = choose_distance_decimals(distances[pairs][None], is_smallest[pairs][None])
    names = [_format_cluster(context, node) for node in nodes]

    def build_cell(row: int, column: int) -> GridCell:
        if column >= row:
            return GridCell("0" if column == row else "")
        return GridCell(
            format_localized(context, distances[row, column], decimals), is_marked and bool(is_smallest[row, column])
        )

    if is_marked:
        first, second = (_format_cluster(context, node) for node in merge.nodes)
        notes.append(
            translator.format_message(
                "The smallest distance is marked: {first} and {second} merge at height {height}.",
                first=first,
                second=second,
                height=format_localized(context, merge.height, decimals),
            )
        )
        notes.append(_describe_tie_rule(context) if merge.tied_nodes else "")
    # A heading breaks after a point's coordinates.
    headings = (name.replace("), ", "),\n").replace("); ", ");\n") for name in names)
    columns = [
        Column(heading, [build_cell(row, column) for row in range(len(names))], "right")
        for column, heading in enumerate(headings)
    ]
    title, current_rows = _format_merge_title(context, iteration), np.flatnonzero(nodes == merge.nodes[1]).tolist()
    columns.insert(0, Column.from_texts("", names, wraps=True))
    return Grid(title, columns, translator.join_sentences(*notes), current_rows=current_rows if is_marked else ())


def _format_merge_title(context: RunContext, iteration: int) -> str:
    contents = tables.format_contents(context, MERGE_CONTENTS[context.trace.parameters.linkage == "ward"])
    return context.translator.format_message("Iteration {number}: {contents}", number=iteration, contents=contents)


def _describe_tie_rule(context: RunContext) -> str:
    return context.translator.format_message(
        "In a tie, merge the pair in the leftmost column, and then in the highest row."
    )


def _describe_merge_problem(task: worksheets.Task) -> list[Block]:
    context, translator, linkage = task.context, task.context.translator, task.context.trace.parameters.linkage
    _reject_squared(task.squared)
    if (point_count := len(context.trace.points)) > MAX_TABLE_SIZE:
        raise InputError(f"A worksheet of merges supports up to {MAX_TABLE_SIZE} points, not {point_count}.")
    goal = translator.format_message(
        "Run agglomerative clustering on these points ({linkage}).",
        linkage=translator.format_message(LINKAGE_TEXTS[linkage].name),
    )
    ward_formula = translator.format_message(
        "For clusters of a and b points whose means are d apart, write d × √(2ab / (a + b)) in the table."
    )
    if context.dataset.is_distance_matrix:
        ward_formula = translator.format_message(
            "After clusters A and B of a and b points merge, their squared distance to a cluster C of c points is "
            "((a + c) × AC² + (b + c) × BC² − c × AB²) / (a + b + c)."
        )
    limit = task.iteration_limit
    rules = translator.join_sentences(
        _describe_distance(context),
        translator.format_message("At the start, each point is a cluster of its own."),
        translator.format_message("In each iteration, fill in the table and merge the two closest clusters."),
        translator.format_message(LINKAGE_TEXTS[linkage].definition),
        ward_formula if linkage == "ward" else "",
        translator.format_message("List the clusters in the order of their first points."),
        _describe_tie_rule(context),
        translator.format_plural("Do at most {n} iteration.", "Do at most {n} iterations.", limit) if limit else "",
    )
    if context.dataset.is_distance_matrix:
        return [goal, replace(_build_merge_grid(context, 1, is_marked=False), title=""), rules]
    return [*worksheets.describe_points(context, goal), rules]


def _build_merge_exercise(task: worksheets.Task) -> Sheet:
    """Return the problem, a blank table for each merge, and the questions on the tree."""
    context, translator, blank = task.context, task.context.translator, worksheets.BLANK_LINE[:12]
    sections = [_build_problem_section(task, _describe_merge_problem(task))]
    n, parameters = len(context.trace.points), context.trace.parameters
    answer = translator.format_message(
        "Merge {first} and {second} at height {height}.", first=blank, second=blank, height=blank
    )
    for iteration in range(1, task.last_step.round_number + 1):
        # After the first table, the names of the clusters would reveal the merges.
        names = [_format_cluster(context, node) if iteration == 1 else "" for node in range(n - iteration + 1)]
        columns = [
            Column(
                name or blank[:4],
                [*[GridCell("–")] * column, GridCell("0"), *[GridCell()] * (len(names) - column - 1)],
                "center",
                min_width_em=3,
            )
            for column, name in enumerate(names)
        ]
        grid = Grid("", [Column("", list(map(GridCell, names)), min_width_em=6), *columns], is_blank=True)
        is_given = iteration == 1 and context.dataset.is_distance_matrix
        sections.append(Section(_format_merge_title(context, iteration), [answer] if is_given else [grid, answer]))
    if task.last_step is context.steps[-1]:
        cut = translator.format_message("Cut it in the largest gap between two merges, and list the clusters.")
        if parameters.k:
            cut = translator.format_message("Cut it for k = {k}, and list the clusters.", k=parameters.k)
        elif parameters.height is not None:
            height = translator.format_number(parameters.height)
            cut = translator.format_message("Cut it just above height {height}, and list the clusters.", height=height)
        question = translator.join_sentences(translator.format_message("Draw the tree of the merges."), cut)
        space = Grid("", [Column("", [GridCell("\n" * 9)], min_width_em=40)], is_blank=True)
        sections.append(Section(translator.format_message("Result"), [question, space]))
    return Sheet(worksheets.get_sheet_title(context.options), sections)


def _build_merge_key(task: worksheets.Task) -> Sheet:
    """Return the problem, the table of each merge, the clusters and the tree."""
    context, translator, sections = task.context, task.context.translator, [Section("", _describe_merge_problem(task))]
    for iteration in range(1, task.last_step.round_number + 1):
        grid = _build_merge_grid(context, iteration)
        sections.append(Section(grid.title, [replace(grid, title="")]))
    if (result := task.last_step) is context.steps[-1]:
        columns = worksheets.build_member_columns(result)
        blocks: list[Block] = [describe_cut(context), Grid("", columns), _render_tree(context)]
        sections.append(Section(translator.format_message("Result"), blocks))
    return Sheet(worksheets.format_key_title(context.options), sections)


def _render_tree(context: RunContext) -> Illustration:
    width, (dendrogram, footnotes) = round(TREE_WIDTH_FRACTION * worksheets.FULL_WIDTH_PX), build_run_tree(context)
    options = replace(context.options.hide_parts("headline", "caption"), size=(width, round(0.65 * width)), title="")
    page, alt_text = compose_tree_page(context.apply_options(options), dendrogram, footnotes), describe_cut(context)
    animation = Animation(
        [StepText("", "")], replace(options, captions=(), headlines=()), lambda: alt_text, lambda _: Scene(page)
    )
    return Illustration(worksheets.render_step_png(animation, 0), alt_text, TREE_WIDTH_FRACTION)


# DBSCAN: the table of neighbors


class NeighborTable(tables.WorkedTable):
    """Each point's neighbors, its kind and its cluster. One table covers the whole run."""

    def __init__(self, context: RunContext, iteration: int, squared: bool) -> None:
        _reject_kmeans_arguments(iteration != 1, squared)
        self._context, self.iteration, self.squared = context, 1, False

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each point, with its `neighbor_count`, `kind` and `cluster` (-1 for noise)."""
        context = self.context
        index, labels = get_density_model(context).index, context.steps[-1].point_labels
        columns = {
            "neighbor_count": index.count_neighbors(),
            "kind": np.take(KINDS, _classify_points(context.steps[-1])),
            "cluster": np.where(labels < 0, -1, labels.astype(np.intp) + context.options.first_cluster),
        }
        return pd.DataFrame(columns, tables.build_point_index(context))

    def build_grids(self) -> list[Grid]:
        return [_build_neighbor_grid(self.context.steps[-1])]

    @staticmethod
    def build_step_grids(step: Step) -> list[Grid]:
        return [_build_neighbor_grid(step)] if step.index else []


def _reject_kmeans_arguments(has_iteration: bool, squared: bool) -> None:
    if has_iteration or squared:
        raise InputError("DBSCAN has one table, of distances to compare with eps, so omit the iteration and squared.")


def _classify_points(step: Step) -> Ints:
    """Return each point's index in `KINDS`, or -1 if `step` has not determined it yet."""
    labels, is_core = step.point_labels, get_density_model(step.context).is_core & has_core_points_marked(step)
    return np.select([is_core, labels >= 0, labels == NOISE], [0, 1, 2], -1)


def _build_neighbor_grid(step: Step) -> Grid:
    """Return the table as far as `step` has filled it in."""
    context, translator, model = step.context, step.context.translator, get_density_model(step.context, step)
    n, labels, kinds = len(context.trace.points), step.point_labels, _classify_points(step)
    points = np.arange(n if n <= tables.MAX_ROWS else tables.SAMPLE_ROW_COUNT)
    counted = {get_density_model(context, earlier).example for earlier in context.steps[: step.index + 1]}
    rows = []
    for point in points.tolist():
        neighbors, cells = model.index.find_neighbors(point), ["", "", "", ""]
        if has_core_points_marked(step) or point in counted:
            cells[0] = tables.format_members(context, neighbors) if len(neighbors) <= MAX_LISTED_NEIGHBORS else "…"
            cells[1] = translator.format_integer(len(neighbors))
        if kinds[point] >= 0:
            cells[2] = translator.format_message(KINDS[kinds[point]])
        if labels[point] >= 0:
            cells[3] = format_cluster_label(context, labels[point])
        rows.append(cells)
    neighbor_texts, counts, kind_texts, clusters = zip(*rows, strict=True)
    columns = [
        *tables.build_point_columns(context, points),
        Column.from_texts(translator.format_message("Neighbours"), neighbor_texts, wraps=True),
        Column(
            translator.format_message("Count"),
            [GridCell(count, bool(kinds[point] == 0)) for point, count in enumerate(counts)],
            "right",
        ),
        Column.from_texts(translator.format_message("Kind"), kind_texts),
        Column.from_texts(translator.format_message("Cluster"), clusters, "center", wraps=True),
    ]
    notes = [_describe_core_rule(context)]
    if len(points) < n:
        total = translator.format_integer(n)
        notes.append(translator.format_message("Showing {shown} of {total} points.", shown=len(points), total=total))
    message = mark_translatable("Neighbours within a distance of {eps}")
    title = tables.format_contents(context, message, **format_parameters(context))
    current_rows = step.changed_points.tolist() if model.example is None else [model.example]
    return Grid(title, columns, translator.join_sentences(*notes), current_rows=current_rows)


def _describe_core_rule(context: RunContext) -> str:
    return context.translator.format_message(
        "Each point counts as its own neighbour. A core point has {min_samples} or more neighbours.",
        **format_parameters(context),
    )


def _build_distance_grid(context: RunContext, marks_neighbors: bool) -> Grid:
    """Return the lower triangle of the distance matrix, with enough decimals to compare each entry with `eps`."""
    trace, translator, points = context.trace, context.translator, np.arange(len(context.trace.points))
    distances = compute_distance_matrix(trace.points, trace.metric)
    is_neighbor = get_density_model(context).index.compare_rows(points, points)
    limits = np.array([[trace.parameters.eps, distances[~is_neighbor].min(initial=2 * trace.parameters.eps)]])
    decimals = max(
        choose_distance_decimals(limits, np.array([[True, False]])),
        choose_distance_decimals(distances, np.ones_like(is_neighbor)),
    )
    names = [format_point_label(context, point) for point in points.tolist()]

    def build_cell(row: int, column: int) -> GridCell:
        text = format_localized(context, distances[row, column], decimals)
        return GridCell(text, marks_neighbors and bool(is_neighbor[row, column])) if column <= row else GridCell()

    columns = [
        Column(name, [build_cell(row, column) for row in points.tolist()], "right") for column, name in enumerate(names)
    ]
    note = translator.format_message("Distances of at most {eps} are marked.", **format_parameters(context))
    return Grid("", [Column.from_texts("", names, wraps=True), *columns], note if marks_neighbors else "")


def _describe_neighbor_problem(task: worksheets.Task, is_answer_key: bool) -> list[Block]:
    context, translator = task.context, task.context.translator
    _reject_kmeans_arguments(task.iteration_limit is not None, task.squared)
    values = format_parameters(context)
    goal = translator.format_message(
        "Run DBSCAN on these points with eps = {eps} and min_samples = {min_samples}.", **values
    )
    rules = translator.join_sentences(
        _describe_distance(context),
        translator.format_message("Two points are neighbours if their distance is at most {eps}.", **values),
        _describe_core_rule(context),
        translator.format_message(
            "A border point is not a core point, but is a neighbour of one. Every other point is noise."
        ),
        translator.format_message(
            "Start each cluster at the first core point that is in no cluster, and number the clusters from {first}. "
            "A border point stays in the first cluster that reaches it.",
            first=translator.format_cluster(0),
        ),
    )
    if context.dataset.is_distance_matrix:
        return [goal, _build_distance_grid(context, marks_neighbors=is_answer_key), rules]
    return [*worksheets.describe_points(context, goal), rules]


def _build_neighbor_exercise(task: worksheets.Task) -> Sheet:
    """Return the problem and a blank table of neighbors."""
    context, grid = task.context, _build_neighbor_grid(task.context.steps[-1])
    problem = _build_problem_section(task, _describe_neighbor_problem(task, is_answer_key=False))
    blank_cells, columns = [GridCell()] * len(grid.rows), list(grid.columns)
    for index, width in zip(range(-4, 0), (14, 0, 6, 0), strict=True):
        columns[index] = Column(columns[index].heading, blank_cells, min_width_em=width)
    sections = [problem, Section(grid.title, [Grid("", columns, is_blank=True)])]
    return Sheet(worksheets.get_sheet_title(context.options), sections)


def _build_neighbor_key(task: worksheets.Task) -> Sheet:
    """Return the problem, the distances, the completed table and a plot of the result."""
    context, translator, result = task.context, task.context.translator, task.context.steps[-1]
    grid, sections = _build_neighbor_grid(result), [Section("", _describe_neighbor_problem(task, is_answer_key=True))]
    if len(grid.rows) <= MAX_TABLE_SIZE and not context.dataset.is_distance_matrix:
        distance_grid = _build_distance_grid(context, marks_neighbors=True)
        sections.append(Section(translator.format_message("Distances"), [distance_grid]))
    sections += [
        Section(grid.title, [replace(grid, title="")]),
        Section(translator.format_message("Result"), [result.caption, worksheets.render_illustration(result, 0.7)]),
    ]
    return Sheet(worksheets.format_key_title(context.options), sections)


# Parts of both worksheets


def _describe_distance(context: RunContext) -> str:
    instruction = context.translator.format_message(DISTANCE_INSTRUCTIONS[context.trace.metric.distance_name])
    return context.translator.join_sentences(instruction, worksheets.describe_scaling(context))


def _build_problem_section(task: worksheets.Task, problem: list[Block]) -> Section:
    """Return the first section of an exercise, with a plot if that can show every column."""
    plots = [worksheets.render_illustration(task.context.steps[0], 0.6)] if task.context.projection.has_cells else []
    return Section("", [worksheets.format_name_line(task), *problem, *plots])


tables.register_worked_table(AGGLOMERATIVE, MergeTable)
worksheets.register_worksheet(AGGLOMERATIVE, _build_merge_exercise, _build_merge_key)
tables.register_worked_table(DBSCAN, NeighborTable)
worksheets.register_worksheet(DBSCAN, _build_neighbor_exercise, _build_neighbor_key)
