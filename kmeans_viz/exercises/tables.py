"""Worked tables: one iteration of an algorithm, written out as a textbook would.

A run has a worked table if its spec declares `Capability.WORKED_TABLE`. The default is `LloydTable`, the distances and
means of k-means. Another algorithm subclasses `WorkedTable` and calls `register_worked_table`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd

from kmeans_viz.algorithms.distances import compute_nearest_mask
from kmeans_viz.algorithms.snapshot import PhaseRole
from kmeans_viz.algorithms.spec import AlgorithmSpec, Capability
from kmeans_viz.arrays import Floats, Ints, make_read_only, split_rows
from kmeans_viz.errors import InputError, validate_boolean, validate_integer
from kmeans_viz.exercises.documents import Column, Grid, GridCell, render_html_grids, render_text_grids
from kmeans_viz.exercises.notation import (
    MAX_COLUMNS,
    MAX_TERMS,
    Notation,
    choose_distance_decimals,
    format_cluster_label,
    format_inertia,
    format_localized,
    format_point_label,
    get_point_id,
    join_items,
    normalize_name,
)
from kmeans_viz.i18n.translator import mark_translatable
from kmeans_viz.model.context import RunContext, Step
from kmeans_viz.options import DisplayOptions

MAX_ROWS = 30  # with more points, a table shows a sample
SAMPLE_ROW_COUNT = 12
MAX_DISTANCE_COLUMNS = 8  # with more centroids, a row shows only the nearest two
MAX_CLUSTER_ROWS = 12
MAX_MEMBER_LINE_LENGTH = 24
DISTANCE_TITLES = {
    "euclidean": mark_translatable("distance to each centroid"),
    "squared": mark_translatable("squared distance to each centroid"),
    "manhattan": mark_translatable("Manhattan distance to each centroid"),
    "cosine": mark_translatable("cosine distance to each centroid"),
}
CENTER_HEADINGS = {
    "mean": mark_translatable("Mean"),
    "median": mark_translatable("Median"),
    "mean direction": mark_translatable("Mean of the unit vectors"),
}

_table_classes: dict[str, type[WorkedTable]] = {}


def register_worked_table(spec: AlgorithmSpec, table_class: type[WorkedTable]) -> None:
    """Use `table_class` instead of `LloydTable` for runs of `spec`."""
    _table_classes[spec.key] = table_class


def create_worked_table(context: RunContext, iteration: int, squared: bool) -> WorkedTable:
    """Return the worked table of `iteration`, which counts from 1. Implements `Run.table`."""
    context.require_capability(Capability.WORKED_TABLE, "A worked table")
    return _get_table_class(context)(context, iteration, squared)


def create_table_renderer(context: RunContext) -> Callable[[int], str] | None:
    """Return a function from a step's index to its table as HTML, or None if the player shows no table."""
    if context.supports(Capability.WORKED_TABLE) and context.options.is_visible("table", context.is_hand_sized):
        return lambda index: render_step_table(context.steps[index])
    return None


def render_step_table(step: Step) -> str:
    """Render the table as HTML, filled in as far as `step`. Return "" for a step that has no table."""
    grids = _get_table_class(step.context).build_step_grids(step)
    return render_html_grids(grids, step.context.options) if grids else ""


def _get_table_class(context: RunContext) -> type[WorkedTable]:
    return _table_classes.get(context.trace.spec.key, LloydTable)


class WorkedTable(ABC):
    """One iteration, worked out. It prints as text, and displays as HTML in a notebook.

    Parameters
    ----------
    context : RunContext
        The run. Its explicit options are kept; the others follow the style that is active at display time.
    iteration : int
        From 1 to the run's `n_iter`.
    squared : bool
        Whether Euclidean distances are squared.
    """

    def __init__(self, context: RunContext, iteration: int, squared: bool) -> None:
        self._context = context
        self.iteration = validate_integer("iteration", iteration, 1, context.trace.n_iter)
        self.squared = validate_squared(context, squared)

    @property
    def context(self) -> RunContext:
        """The run's context in the active style, with the explicit options of the call that made this table."""
        options = self._context.options
        explicit_values = {name: getattr(options, name) for name in options.explicit}
        active_options = DisplayOptions.from_keywords({})
        return self._context.apply_options(replace(active_options, explicit=options.explicit, **explicit_values))

    @abstractmethod
    def build_grids(self) -> list[Grid]:
        """Return the completed grids of the iteration."""

    @staticmethod
    @abstractmethod
    def build_step_grids(step: Step) -> list[Grid]:
        """Return the grids that the player shows at `step`, which must reveal nothing from later steps."""

    def __repr__(self) -> str:
        return render_text_grids(self.build_grids())

    def _repr_html_(self) -> str:
        return render_html_grids(self.build_grids(), self.context.options)


class LloydTable(WorkedTable):
    """An iteration of k-means: each point's distances, its nearest centroid, and the new centroids."""

    @cached_property
    def distances(self) -> Floats:
        """The unrounded distance from each input row to each centroid, shape (n, k); NaN for an excluded row."""
        dataset, k, iteration = self._context.dataset, self._context.trace.k, self._create_iteration()
        distances = np.full((dataset.input_row_count, k), np.nan)
        for points in split_rows(len(dataset.points), k):
            distances[dataset.rows[points]] = iteration.compute_distances(points)
        return make_read_only(distances)

    @property
    def labels(self) -> Ints:
        """The cluster of each input row, from 0, shape (n,); -1 for an excluded row."""
        return self._context.align_to_input_rows(self._create_iteration().labels)

    def to_frame(self) -> pd.DataFrame:
        """Return the table as a data frame.

        Returns
        -------
        pandas.DataFrame
            A row for each point, with its distance to each centroid, its `cluster`, and the flags `switched` and `tie`.
        """
        context, iteration = self.context, self._create_iteration()
        frame = pd.DataFrame(
            self.distances[context.dataset.rows],
            build_point_index(context),
            [f"to {context.get_cluster_name(cluster)}" for cluster in range(context.trace.k)],
        )
        return frame.assign(
            cluster=iteration.labels.astype(np.intp) + context.options.first_cluster,
            switched=iteration.has_switched,
            tie=np.isin(np.arange(len(frame)), iteration.tied_rows),
        )

    def build_grids(self) -> list[Grid]:
        """Return the distance grid and, unless the run ends at this assignment, the centroid grid."""
        return self._create_iteration().build_grids()

    @staticmethod
    def build_step_grids(step: Step) -> list[Grid]:
        """Return the distances at a boundaries step, the labels too from the assignment, and all at the update."""
        if not step.round_number:
            return []
        iteration = LloydIteration(step.context, step.round_number)
        if step.role is not PhaseRole.UPDATE:
            return [iteration.build_distance_grid(is_assigned=step.role is not PhaseRole.PREVIEW)]
        distances, centroids = iteration.build_grids()
        return [replace(distances, current_rows=()), replace(centroids, current_rows=range(len(centroids.rows)))]

    def _create_iteration(self) -> LloydIteration:
        return LloydIteration(self.context, self.iteration, self.squared)


class LloydIteration:
    """Builds the grids of one iteration. `number` is `n_iter + 1` for the last assignment of a truncated run."""

    def __init__(self, context: RunContext, number: int, squared: bool = False) -> None:
        trace = context.trace
        self.context, self._number, self._squared = context, number, squared
        snapshots = {snapshot.role: snapshot for snapshot in trace.snapshots if snapshot.iteration == number}
        self._assignment, self._update = snapshots[PhaseRole.ASSIGN], snapshots.get(PhaseRole.UPDATE)
        self.labels, self.tied_rows = trace.compute_labels(number), self._assignment.tied_rows
        partition = context.initial_labels if number == 1 else None
        self._previous_labels = trace.compute_labels(number - 1) if partition is None else partition
        self.has_switched = (self._previous_labels >= 0) & (self._previous_labels != self.labels)

    def compute_distances(self, points: Ints | slice) -> Floats:
        """Return the distances from the selected points to each centroid, shape (points, k)."""
        trace = self.context.trace
        costs = trace.metric.compute_costs(self._assignment.centroids, trace.points[points]).T
        return costs if self._squared else trace.metric.to_distances(costs)

    def build_grids(self) -> list[Grid]:
        """Return the distance grid and, if the iteration has an update, the centroid grid."""
        grids = [self.build_distance_grid()]
        if update := self._update:
            grids.append(build_centroid_grid(self.context, self.labels, update.centroids, update.relocated))
        return grids

    def build_distance_grid(self, is_assigned: bool = True) -> Grid:
        """Return the grid of distances. Unless `is_assigned`, it does not reveal the nearest centroid."""
        context, translator, trace = self.context, self.context.translator, self.context.trace
        points = self._select_points()
        is_nearest = compute_nearest_mask(trace.points[points], self._assignment.centroids, trace.metric).T
        clusters = [format_cluster_label(context, label) if is_assigned else "" for label in self.labels[points]]
        columns = [
            *build_point_columns(context, points),
            *self._build_distance_columns(self.compute_distances(points), is_nearest, is_assigned),
            Column.from_texts(translator.format_message("Cluster"), clusters, "center", wraps=True),
        ]
        remarks = list(map(self._format_remark, points, is_nearest.sum(axis=1) > 1, strict=True)) if is_assigned else []
        if any(remarks):
            columns.append(Column.from_texts(translator.format_message("Note"), remarks, wraps=True))

        notes = self._describe_assignment() if is_assigned else []
        if len(points) < len(self.labels):
            total = translator.format_integer(len(self.labels))
            notes.insert(
                0, translator.format_message("Showing {shown} of {total} points.", shown=len(points), total=total)
            )
        return Grid(
            format_table_title(context, self._number if self._number <= trace.n_iter else None, self._squared),
            columns,
            translator.join_sentences(*notes),
            current_rows=[row for row, remark in enumerate(remarks) if remark],
        )

    def _select_points(self) -> Ints:
        """Return all points, or a sample that prefers points that tie or switch cluster."""
        if len(self.labels) <= MAX_ROWS:
            return np.arange(len(self.labels))
        preferred = [*self.tied_rows[:2], *np.flatnonzero(self.has_switched)[: SAMPLE_ROW_COUNT // 2]]
        return np.sort(list(dict.fromkeys([*preferred, *range(SAMPLE_ROW_COUNT)]))[:SAMPLE_ROW_COUNT])

    def _build_distance_columns(
        self, distances: Floats, is_nearest: NDArray[np.bool_], is_assigned: bool
    ) -> list[Column]:
        context, translator = self.context, self.context.translator
        decimals = choose_distance_decimals(distances, is_nearest)
        if context.trace.k <= MAX_DISTANCE_COLUMNS:
            highlights = (is_nearest & is_assigned).T.tolist()
            return [
                Column(
                    format_centroid_heading(context, cluster),
                    [
                        GridCell(format_localized(context, row[cluster], decimals), flag)
                        for row, flag in zip(distances, highlights[cluster], strict=True)
                    ],
                    "right",
                    subheading,
                )
                for cluster, subheading in enumerate(format_centroid_subheadings(context, self._assignment.centroids))
            ]

        def format_entry(row: int, cluster: int) -> str:
            distance = format_localized(context, distances[row, cluster], decimals)
            name = format_cluster_label(context, cluster)
            # Translators: a cell such as "1.41 to 7": the distance to centroid 7.
            return translator.format_message("{distance} to {name}", distance=distance, name=name)

        headings = translator.format_message("Nearest"), translator.format_message("Next nearest")
        clusters_by_rank = np.argsort(np.where(is_nearest, -1, distances), axis=1, kind="stable").T
        return [
            Column.from_texts(heading, [format_entry(row, cluster) for row, cluster in enumerate(clusters)], "right")
            for heading, clusters in zip(headings, clusters_by_rank, strict=False)
        ]

    def _format_remark(self, point: int, is_tied: bool) -> str:
        translator = self.context.translator
        if not self.has_switched[point]:
            # Translators: a note in a point's row. The point is equally near two centroids.
            return translator.format_message("tie") if is_tied else ""
        previous_cluster = format_cluster_label(self.context, self._previous_labels[point])
        if is_tied:
            return translator.format_message("tie, changes from {cluster}", cluster=previous_cluster)
        # Translators: a note in a point's row. {cluster} is a number or a name.
        return translator.format_message("changes from {cluster}", cluster=previous_cluster)

    def _describe_assignment(self) -> list[str]:
        context, translator, sentences = self.context, self.context.translator, []
        if context.trace.k <= MAX_DISTANCE_COLUMNS:
            # Translators: the nearest centroid.
            sentences.append(translator.format_message("The nearest centroid is marked."))
        if len(self.tied_rows):
            sentences.append(describe_tie_rule(context))
        if switch_count := int(self.has_switched.sum()):
            sentences.append(
                translator.format_plural("{n} point changes cluster.", "{n} points change cluster.", switch_count)
            )
        elif self._previous_labels[0] >= 0:
            sentences.append(translator.format_message("No point changes cluster."))
        return [*sentences, describe_inertia(context, self._assignment.objective or 0)]


def build_centroid_grid(context: RunContext, labels: Ints, centroids: Floats, relocations: Mapping[int, int]) -> Grid:
    """Return the grid of an update: each cluster's points, the calculation of their center, and the new centroid.

    `centroids` are in the clustered space. `relocations` maps each relocated empty cluster to the point that it took.
    """
    translator, k, column_count = context.translator, context.trace.k, context.dataset.points.shape[1]
    labels = labels.copy()
    labels[list(relocations.values())] = -1
    groups = [np.flatnonzero(labels == cluster) for cluster in range(min(k, MAX_CLUSTER_ROWS))]
    has_ids = get_point_id(context, 0) is not None

    columns = [build_cluster_column(context, len(groups))]
    if has_ids or len(labels) > 2 * MAX_TERMS:  # otherwise the sums already list every point
        members = [
            format_members(context, points)
            if has_ids and len(points) <= MAX_TERMS
            else translator.format_plural("{n} point", "{n} points", len(points))
            for points in groups
        ]
        columns.append(Column.from_texts(translator.format_message("Points"), members, wraps=True))
    calculations = [_format_update(context, points, relocations.get(cluster)) for cluster, points in enumerate(groups)]
    positions = context.scaling.inverse_transform(centroids)[: len(groups)]
    columns += [
        Column.from_texts(format_center_heading(context), calculations),
        Column.from_texts(
            translator.format_message("Centroid"), map(Notation.from_context(context).format_point, positions)
        ),
    ]

    notes = []
    if len(groups) < k:
        notes.append(translator.format_message("Showing {shown} of {total} clusters.", shown=len(groups), total=k))
    if column_count > MAX_COLUMNS:
        total = translator.format_integer(column_count)
        notes.append(translator.format_message("Showing {shown} of {total} columns.", shown=MAX_COLUMNS, total=total))
    if context.scaling.radius is not None:
        notes.append(
            translator.format_message(
                "Only direction matters: a centroid has the direction of its mean and the data's average length."
            )
        )
    return Grid(translator.format_message("New centroids"), columns, translator.join_sentences(*notes))


def _format_update(context: RunContext, points: Ints, relocated_point: int | None) -> str:
    """Return the calculation of one cluster's new centroid, with a line for each column."""
    translator, column_names = context.translator, context.dataset.columns
    if relocated_point is not None:
        return translator.format_message(
            "empty, so it takes {point},\nwhich lies far from its own centroid",
            point=format_point_label(context, relocated_point),
        )
    if len(points) == 0:
        return translator.format_message("empty, so the centroid does not move")
    values = context.dataset.points if context.scaling.radius is None else context.trace.points
    center_name = context.trace.metric.center_name
    lines = Notation(values, translator).format_center_arithmetic(values[points], center_name)
    if len(column_names) == 1:
        return lines[0]
    return "\n".join(
        f"{translator.isolate_text(normalize_name(name))}: {line}"
        for name, line in zip(column_names, lines, strict=False)
    )


# Parts shared with worksheets


def validate_squared(context: RunContext, squared: object) -> bool:
    """Return `squared`. Raise `InputError` unless it is a bool, or if it is True and the metric is not Euclidean."""
    if validate_boolean("squared", squared) and (distance_name := get_distance_key(context, False)) != "euclidean":
        raise InputError(f"squared=True requires Euclidean distance, but this run uses {distance_name} distance.")
    return bool(squared)


def get_distance_key(context: RunContext, squared: bool) -> str:
    """Return "squared" or the name of the run's distance: a key of `DISTANCE_TITLES`."""
    return "squared" if squared else context.trace.metric.distance_name


def build_point_columns(context: RunContext, points: Ints) -> list[Column]:
    """Return the columns that identify `points` and give their coordinates."""
    dataset, translator, columns = context.dataset, context.translator, []
    if get_point_id(context, 0) is not None:
        point_ids = [get_point_id(context, point) or "" for point in points]
        columns.append(Column.from_texts(translator.format_message("Point"), point_ids, wraps=True))
    elif len(dataset.points) > MAX_ROWS or context.projection.dimensions > 2 or dataset.is_distance_matrix:
        columns.append(Column.from_texts(translator.format_message("Row"), map(str, dataset.rows[points])))
    if dataset.is_distance_matrix:
        return columns
    # Translators: the heading of a column of coordinates.
    heading = translator.format_message("At") if columns else translator.format_message("Point")
    columns.append(Column.from_texts(heading, map(Notation.from_context(context).format_point, dataset.points[points])))
    if context.scaling.standardized:
        z_scores = _format_z_scores(context, context.scaling.apply_scale(dataset.points[points]))
        columns.append(Column.from_texts(translator.format_message("z-scores"), z_scores))
    return columns


def build_point_index(context: RunContext) -> pd.Index[Any]:
    """Return the index of a table's data frame: the points' names unless they are hidden, or else their rows."""
    names = context.dataset.names if context.options.is_visible("names") else None
    return pd.Index(context.dataset.rows if names is None else list(names), name="point")


def build_cluster_column(context: RunContext, cluster_count: int) -> Column:
    """Return the column that names the first `cluster_count` clusters."""
    names = [format_cluster_label(context, cluster) for cluster in range(cluster_count)]
    return Column.from_texts(context.translator.format_message("Cluster"), names, "center", wraps=True)


def format_table_title(context: RunContext, iteration: int | None, squared: bool) -> str:
    """Return the title of a distance grid. `iteration` is None for the last assignment of a truncated run."""
    translator = context.translator
    contents = format_contents(context, DISTANCE_TITLES[get_distance_key(context, squared)])
    if iteration is None:
        return translator.format_message("Last assignment: {contents}", contents=contents)
    return translator.format_message("Iteration {number}: {contents}", number=iteration, contents=contents)


def format_contents(context: RunContext, message: str, **values: object) -> str:
    """Translate `message`, which says what a grid contains, and add the unit if the run is standardized."""
    contents = context.translator.format_message(message, **values)
    # Translators: {contents} is a table's title, such as "distance to each centroid".
    in_z_scores = context.translator.format_message("{contents}, in z-scores", contents=contents)
    return in_z_scores if context.scaling.standardized else contents


def format_center_heading(context: RunContext) -> str:
    """Return the heading of the column in which centers are calculated, such as "Mean"."""
    return context.translator.format_message(CENTER_HEADINGS[context.trace.metric.center_name])


def format_centroid_heading(context: RunContext, cluster: int) -> str:
    """Return "Centroid 1" for a numbered cluster, or the name of a named one."""
    name = format_cluster_label(context, cluster)
    return context.translator.format_message("Centroid {name}", name=name) if name.isdecimal() else name


def format_centroid_subheadings(context: RunContext, centroids: Floats) -> list[str]:
    """Format `centroids`, given in the clustered space, in data units and, for a standardized run, as z-scores."""
    positions = map(Notation.from_context(context).format_point, context.scaling.inverse_transform(centroids))
    subheadings = [format_position_subheading(context, position) for position in positions]
    if not context.scaling.standardized:
        return subheadings
    z_scores = _format_z_scores(context, context.scaling.scale_to_radius(centroids))
    return [f"{subheading}\nz: {z_score}" for subheading, z_score in zip(subheadings, z_scores, strict=True)]


def format_position_subheading(context: RunContext, position: str) -> str:
    """Return `position`, prefixed with "at" if it is a single number."""
    if context.dataset.points.shape[1] > 1:
        return position
    # Translators: under a heading such as "Centroid 1": where it is on a number line.
    return context.translator.format_message("at {place}", place=position)


def _format_z_scores(context: RunContext, z_scores: Floats) -> list[str]:
    return list(map(Notation(context.trace.points, context.translator).format_point, z_scores))


def format_members(context: RunContext, points: Ints) -> str:
    """List the labels of `points` on lines of about `MAX_MEMBER_LINE_LENGTH` characters."""
    if len(points) == 0:
        return context.translator.format_message("no points")
    names, line_length = [], 0
    for name in (context.translator.isolate_text(format_point_label(context, point)) for point in points):
        starts_line = line_length > 0 and line_length + len(name) > MAX_MEMBER_LINE_LENGTH
        names.append(f"\n{name}" if starts_line else name)
        line_length = (0 if starts_line else line_length) + len(name) + 2
    return join_items(context.translator, names).replace(" \n", "\n")


def describe_inertia(context: RunContext, inertia: float) -> str:
    """Return a sentence that states `inertia`."""
    return context.translator.format_message("{The_objective} is {value}.", value=format_inertia(context, inertia))


def describe_tie_rule(context: RunContext) -> str:
    """Return a sentence that states which cluster wins a tie."""
    if context.cluster_names is None:
        return context.translator.format_message("A tie goes to the lowest number.")
    return context.translator.format_message("A tie goes to the cluster listed first.")
