"""Describe a wrong step as a `StepMismatch`, and find the common mistake that reproduces it.

Each common mistake is simulated and compared with the student's values. A hint is an untranslated message.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Literal

import numpy as np

from kmeans_viz.algorithms.distances import assign_to_nearest, compute_assigned_costs
from kmeans_viz.algorithms.lloyd import compute_means
from kmeans_viz.algorithms.metrics import METRICS, compute_medians
from kmeans_viz.arrays import NO_ROWS, Floats, Ints, split_rows
from kmeans_viz.exercises.search_tree import (
    MAX_MANUAL_POINTS,
    RELATIVE_TOLERANCE,
    RoundingRule,
    SearchNode,
    compute_min_decimals,
    is_rounding_of,
)
from kmeans_viz.i18n.translator import mark_translatable

MAX_SINGLE_POINT_ERRORS = 1000  # points times clusters; above this, a single misassigned point is not searched for
MAX_CANDIDATES = 32  # valid assignments that are tried as the source of wrong centroids
MAX_CANDIDATE_VALUES = 500_000  # coordinates times candidates
METRIC_HINTS = {
    "euclidean": mark_translatable("Euclidean distance would give your answer, but this run does not use it."),
    "manhattan": mark_translatable("Manhattan distance would give your answer, but this run does not use it."),
}
FARTHEST_HINT = mark_translatable(
    "It looks as if you chose the farthest centroid instead of the nearest (argmax for argmin)."
)
DISTANCE_HINTS = SUM_BEFORE_SQUARE_HINT, NO_SQUARE_HINT, ONE_COORDINATE_HINT = (
    mark_translatable("It looks as if you added the differences before squaring them. Square each one first."),
    mark_translatable("It looks as if you added the differences without squaring them."),
    mark_translatable("It looks as if your distance uses only one coordinate."),
)
LAST_CENTROID_HINT = mark_translatable("It looks as if you never measured the distance to the last centroid.")
MEAN_HINTS = NO_AXIS_HINT, WRONG_AXIS_HINT, NAN_HINT = (
    mark_translatable("It looks as if your mean has no axis, so it mixes all the coordinates. Use axis=0."),
    mark_translatable("It looks as if you took the mean of each point instead of each coordinate. Use axis=0."),
    mark_translatable("An empty cluster has no mean: dividing by its size of 0 gives NaN."),
)
EMPTY_CLUSTER_HINT = mark_translatable("A cluster is empty, so your code divides by its size of 0.")
LAST_UPDATE_HINT = mark_translatable("It looks as if your update skips the last centroid.")
UNMOVED_HINT = mark_translatable("It is still where it was: after assigning, move every centroid.")
INTEGER_HINT = mark_translatable(
    "It looks as if you kept whole numbers only, as integer division or an array of integers does. Keep the decimals."
)
VIEW_HINT = mark_translatable(
    "It looks as if your centroids are a view of the data, so moving them overwrites points. Start from a copy."
)
ALIAS_HINT = mark_translatable(
    "It looks as if your old and new centroids are the same object, so they are always equal. Make a copy."
)


@dataclass(frozen=True, eq=False)
class StepResult:
    """The labels after a step and, for an update, the centroids in the clustered space."""

    labels: Ints
    centroids: Floats | None = None


@dataclass(frozen=True, eq=False)
class StepMismatch:
    """The first wrong step of a submission, in the iteration that starts at `node`."""

    node: SearchNode
    kind: Literal["assign", "update", "stop", "inertia"]
    actual: StepResult
    expected: StepResult
    wrong_indices: Ints  # of points or, for an update, of clusters
    hint: str = ""
    submitted: Floats | None = None  # the centroids or inertia that reveal the mismatch, in the student's units
    is_in_result: bool = False  # it is in the final result, not in a submitted iteration

    @property
    def is_recognized(self) -> bool:
        """Whether this is a common mistake."""
        return bool(self.hint) or self.kind == "stop"


def diagnose_early_stop(node: SearchNode) -> StepMismatch:
    """Return the mismatch of a submission that ends at `node`, although points would still switch cluster."""
    actual, expected = StepResult(node.labels), StepResult(node.nearest_labels)
    is_program_stopping_at_once = node.iteration == 2 and len(node.labels) > MAX_MANUAL_POINTS
    hint = ALIAS_HINT if is_program_stopping_at_once else ""
    return StepMismatch(node, "stop", actual, expected, node.find_misassigned(node.labels), hint)


# Assignments


def diagnose_labels(node: SearchNode, labels: Ints, is_in_result: bool = False) -> StepMismatch:
    """Return the mismatch of `labels`, which are not valid at `node`."""
    hints = (hint for hint, simulated in _iter_assignment_mistakes(node) if np.array_equal(simulated, labels))
    hint = "" if is_in_result else next(hints, "")
    return replace(_create_assignment_mismatch(node, labels, hint), is_in_result=is_in_result)


def _create_assignment_mismatch(
    node: SearchNode, labels: Ints, hint: str, submitted: Floats | None = None
) -> StepMismatch:
    wrong_points, expected = node.find_misassigned(labels), labels.copy()
    expected[wrong_points] = node.nearest_labels[wrong_points]
    return StepMismatch(node, "assign", StepResult(labels), StepResult(expected), wrong_points, hint, submitted)


def _iter_assignment_mistakes(node: SearchNode) -> Iterator[tuple[str, Ints]]:
    """Yield the hint and the labels of each common mistake in an assignment."""
    scaling, data_points = node.context.scaling, node.context.dataset.points
    points, metric = node.trace.points, node.trace.metric
    for variant in node.variants[: 1 if node.submitted_centroids is None else 2]:
        centroids = variant.centroids
        costs = (metric.compute_costs(centroids, points[rows]) for rows in split_rows(len(points), len(centroids)))
        yield FARTHEST_HINT, np.concatenate([batch.argmax(axis=0) for batch in costs])
        for name, hint in METRIC_HINTS.items():
            if name != metric.distance_name:
                scaled_points = scaling.apply_scale(data_points)
                yield hint, assign_to_nearest(scaled_points, scaling.scale_to_radius(centroids), METRICS[name]).labels
        if scaling.standardized and scaling.radius is None:
            yield (
                mark_translatable(
                    "Distances in the data's own units would give your answer, but this run uses z-scores."
                ),
                assign_to_nearest(data_points, scaling.inverse_transform(centroids), metric).labels,
            )
    if node.parent is not None:
        yield mark_translatable("You kept the clusters as they were: measure again, to the new centroids."), node.labels
    # One slip in manual work often has the same result as one of these.
    min_error_count = 1 if len(points) > MAX_MANUAL_POINTS else 2
    for hint, labels in _iter_assignment_bugs(node):
        if np.count_nonzero(labels != node.nearest_labels) >= min_error_count:
            yield hint, labels


def _iter_assignment_bugs(node: SearchNode) -> Iterator[tuple[str, Ints]]:
    """Yield the hint and the labels of each common bug in a program's assignment."""
    points, centroids, metric = node.trace.points, node.centroids, node.trace.metric
    if len(centroids) > 1:
        yield LAST_CENTROID_HINT, assign_to_nearest(points, centroids[:-1], metric).labels
    # Adding the differences of the coordinates is subtracting the sums of the coordinates.
    point_sums, centroid_sums = points.sum(axis=1, keepdims=True), centroids.sum(axis=1, keepdims=True)
    yield SUM_BEFORE_SQUARE_HINT, assign_to_nearest(point_sums, centroid_sums, metric).labels
    for cluster in (centroid_sums.argmax(), centroid_sums.argmin()):
        yield NO_SQUARE_HINT, np.full(len(points), cluster)
    for differences in (point_sums - centroid_sums.T, centroid_sums.T - point_sums):
        roots = np.sqrt(differences)  # `argmin` selects the first NaN, and a loop with `<` skips each
        yield NO_SQUARE_HINT, roots.argmin(axis=1)
        yield NO_SQUARE_HINT, np.nan_to_num(roots, nan=np.inf).argmin(axis=1)
    for column in (0, -1):
        yield ONE_COORDINATE_HINT, assign_to_nearest(points[:, [column]], centroids[:, [column]], metric).labels
    if rows := _find_overwritten_rows(node):
        labels = node.nearest_labels.copy()
        labels[rows] = np.arange(len(rows))
        yield VIEW_HINT, labels


def _find_overwritten_rows(node: SearchNode) -> list[int]:
    """Return the points that would now hold the centroids if those were a view of the data; none in iteration 1."""
    is_equal = [(node.trace.points == centroid).all(axis=1) for centroid in node.context.initial_centroids]
    return [int(mask.argmax()) for mask in is_equal] if node.parent and all(map(np.any, is_equal)) else []


def _iter_single_point_errors(node: SearchNode) -> Iterator[tuple[str, Ints]]:
    """Yield an empty hint with each labeling that differs from the correct one in at most one point."""
    n, k = len(node.nearest_labels), node.trace.k
    if n * k > MAX_SINGLE_POINT_ERRORS:
        return
    for point, cluster in np.ndindex(n, k):
        labels = node.nearest_labels.copy()
        labels[point] = cluster
        yield "", labels


# Updates


def diagnose_centroids(
    node: SearchNode, labels: Ints | None, submitted: Floats, is_in_result: bool = False
) -> StepMismatch:
    """Return the mismatch of the update to `submitted` or, if `labels` is None, of an assignment that explains it."""
    max_count = min(MAX_CANDIDATES, 1 + MAX_CANDIDATE_VALUES // node.trace.points.size)
    candidates = [labels] if labels is not None else islice(node.iter_valid_labels(max_count), max_count)
    diagnoses = [_diagnose_update(node, candidate, submitted) for candidate in candidates]
    mismatch, is_explained = max(diagnoses, key=lambda diagnosis: (diagnosis[1], -len(diagnosis[0].wrong_indices)))
    inferred = _infer_wrong_assignment(node, submitted, try_single_points=not is_explained) if labels is None else None
    return inferred or replace(mismatch, is_in_result=is_in_result)


def _diagnose_update(node: SearchNode, labels: Ints, submitted: Floats) -> tuple[StepMismatch, bool]:
    """Return the mismatch of an update from `labels`, and whether its hint explains every centroid."""
    tolerance, expected = node.tolerance, node.list_updates(labels)[0]
    wrong_clusters = np.flatnonzero(~tolerance.match_rows(submitted, tolerance.to_student_units(expected)))
    matches = [
        (hint, tolerance.match_rows(submitted, centers) | (np.isnan(submitted) & np.isnan(centers)).all(axis=1))
        for hint, centers in _iter_update_mistakes(node, labels)
    ]
    complete_hint = next((hint for hint, is_match in matches if is_match.all()), "")
    hint = complete_hint or next((hint for hint, is_match in matches if is_match[wrong_clusters].all()), "")
    if not (labels == wrong_clusters[0]).any():
        complete_hint = hint = _get_empty_cluster_hint(submitted[wrong_clusters[0]])
    may_be_start = node.parent is None and not node.is_recorded
    if not hint and may_be_start and all((tolerance.points == row).all(axis=1).any() for row in submitted):
        hint = mark_translatable("If these are your starting centroids, start where this run does: {start}.")
    actual = StepResult(labels, tolerance.from_student_units(submitted))
    mismatch = StepMismatch(node, "update", actual, StepResult(labels, expected), wrong_clusters, hint, submitted)
    return mismatch, bool(complete_hint)


def _infer_wrong_assignment(node: SearchNode, submitted: Floats, try_single_points: bool) -> StepMismatch | None:
    """Return the mismatch of an invalid assignment whose centers are `submitted`, if one is found."""
    trace, tolerance = node.trace, node.tolerance
    single_point_errors = _iter_single_point_errors(node) if try_single_points else ()
    for hint, labels in chain(_iter_assignment_mistakes(node), single_point_errors):
        sizes = np.bincount(labels, minlength=trace.k)
        centers = tolerance.to_student_units(trace.metric.compute_centers(trace.points, labels, sizes))
        if tolerance.match_rows(submitted, centers)[sizes > 0].all() and not node.is_valid(labels):
            return _create_assignment_mismatch(node, labels, hint, submitted)
    return None


def _get_empty_cluster_hint(centroid: Floats) -> str:
    if not np.isfinite(centroid).all():
        return NAN_HINT
    if not centroid.any():
        return mark_translatable("It looks as if you set an empty cluster's centroid to zero.")
    return ""


def _iter_update_mistakes(node: SearchNode, labels: Ints) -> Iterator[tuple[str, Floats]]:
    """Yield the hint and the centroids, in the student's units, of each common mistake in an update."""
    points, previous = node.tolerance.points, node.tolerance.to_student_units(node.centroids)
    sizes = np.bincount(labels, minlength=len(previous))
    counts = sizes[:, None]
    means: Floats = np.where(counts, compute_means(points, labels, sizes), previous)
    sums: Floats = means * counts
    yield mark_translatable("It looks as if you took the sum of the points: divide by how many there are."), sums
    if node.trace.metric.center_name == "median":
        yield mark_translatable("It looks as if you took the mean instead of the median."), means
    else:
        medians = np.where(counts, compute_medians(points, labels, sizes), previous)
        yield mark_translatable("It looks as if you took the median instead of the mean."), medians
    if len(previous) > 1:
        for last in (previous[-1], 0 * previous[-1], np.nan * previous[-1]):
            yield LAST_UPDATE_HINT, np.vstack([means[:-1], last])
    yield UNMOVED_HINT, previous
    yield (
        mark_translatable("It looks as if you divided by the number of all the points, not of those in the cluster."),
        sums / len(points),
    )
    yield (
        mark_translatable("It looks as if you counted the old centroid as a point: average the data points only."),
        (sums + previous) / (counts + 1),
    )
    yield mark_translatable("It looks as if you swapped the coordinates."), means[:, ::-1]
    for integers in (np.trunc(means), np.floor(means), np.round(means), np.floor(means + 0.5)):
        yield INTEGER_HINT, integers
    d = points.shape[1]
    if d > 1:
        yield NO_AXIS_HINT, np.where(counts, means.mean(axis=1, keepdims=True), previous)
        row_means = (points[labels == cluster][:d].mean(axis=1) for cluster in range(len(previous)))
        yield WRONG_AXIS_HINT, np.array([np.resize(values, d) for values in row_means])
        one_coordinate = np.column_stack([means[:, 0], previous[:, 1:]])
        yield mark_translatable("It looks as if your update changes only one coordinate."), one_coordinate
    if rows := _find_overwritten_rows(node):
        overwritten = points.copy()
        overwritten[rows] = previous
        yield VIEW_HINT, compute_means(overwritten, labels, sizes)


# The final inertia


def is_valid_inertia(node: SearchNode, labels: Ints, inertia: float) -> bool:
    """Return whether `inertia` is that of `labels` and the centroids of `node`, allowing for rounding."""
    return _match_any_total(inertia, _iter_valid_inertias(node, labels))


def diagnose_inertia(node: SearchNode, labels: Ints, inertia: float) -> StepMismatch:
    """Return the mismatch of an `inertia` that is not valid for `labels` at `node`."""
    hint = next(
        (hint for hint, totals in _iter_inertia_mistakes(node, labels) if _match_any_total(inertia, totals)), ""
    )
    result = StepResult(labels)
    return StepMismatch(node, "inertia", result, result, NO_ROWS, hint, np.array(inertia), is_in_result=True)


def compute_point_costs(node: SearchNode, labels: Ints) -> Floats:
    """Return each point's term of the inertia, shape (n,)."""
    return compute_assigned_costs(node.trace.points, node.centroids, labels, node.trace.metric)


def _match_any_total(inertia: float, totals: Iterable[float]) -> bool:
    return any(
        is_rounding_of(np.array(inertia), np.array(total), _compute_inertia_decimals(total), RELATIVE_TOLERANCE * total)
        for total in totals
    )


def _compute_inertia_decimals(magnitude: float) -> int:
    """Return the fewest acceptable decimals: 1 from 0.1 to 100, and 0 or fewer from 100."""
    return 1 if magnitude == 0 or 0.1 <= magnitude < 1 else compute_min_decimals(magnitude)


def _iter_valid_inertias(node: SearchNode, labels: Ints) -> Iterator[float]:
    """Yield the inertia from exact and rounded centroids and, for manual work, from rounded distances and terms."""
    metric = node.trace.metric
    for variant in node.variants:
        costs = compute_assigned_costs(node.trace.points, variant.centroids, labels, metric)
        yield float(costs.sum())
        if len(costs) > MAX_MANUAL_POINTS or not costs.any():
            continue
        distances = metric.to_distances(costs)
        min_decimals = _compute_inertia_decimals(distances.max())
        for decimals in range(min_decimals, min_decimals + 4):
            rule, term_sets = RoundingRule((decimals,)), [costs]
            if metric.distance_name == "euclidean" and decimals > min_decimals:  # squaring amplifies coarser rounding
                term_sets += [rounded**2 for rounded in rule.round_values(distances)]
            for terms in term_sets:
                yield from (float(addends.sum()) for addends in [terms, *rule.round_values(terms)])


def _iter_inertia_mistakes(node: SearchNode, labels: Ints) -> Iterator[tuple[str, list[float]]]:
    """Yield the hint and the possible values of each common mistake in the inertia."""
    scaling, metric, costs = node.context.scaling, node.trace.metric, compute_point_costs(node, labels)
    if metric.distance_name == "euclidean":
        distances = metric.to_distances(costs)
        distance_sums = [float(distances.sum()), float(distances.round(2).sum())]
        yield mark_translatable("It looks as if you added the distances without squaring them."), distance_sums
        yield mark_translatable("It looks as if you took the square root of the sum."), [float(np.sqrt(costs.sum()))]
    yield (
        mark_translatable("It looks as if you took the mean over the points instead of the sum."),
        [float(costs.mean())],
    )
    if scaling.standardized and scaling.radius is None:
        centroids = scaling.inverse_transform(node.centroids)
        yield (
            mark_translatable("The data's own units would give your answer, but this run uses z-scores."),
            [float(compute_assigned_costs(node.context.dataset.points, centroids, labels, metric).sum())],
        )
    objectives = [snapshot.objective for snapshot in node.trace.snapshots if snapshot.objective is not None]
    yield mark_translatable("That is its value at another step: measure to the final centroids."), objectives
