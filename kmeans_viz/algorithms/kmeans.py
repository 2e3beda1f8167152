"""The declaration of k-means, and the faster arithmetic that large data gets.

Both subclasses of `Lloyd` run its loop, and neither changes a label, a tie or a digit of the result.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from kmeans_viz.algorithms.distances import (
    MAX_NARROW_COLUMNS,
    Assignment,
    DotProductDistances,
    Metric,
    TieBreaker,
    compute_assigned_costs,
)
from kmeans_viz.algorithms.lloyd import ASSIGN, BOUNDARIES, DONE, UPDATE, Lloyd, compute_squared_distances
from kmeans_viz.algorithms.metrics import normalize_rows
from kmeans_viz.algorithms.snapshot import Snapshot, StopReason
from kmeans_viz.algorithms.spec import (
    CENTROID_CAPABILITIES,
    COST,
    AlgorithmSpec,
    Capability,
    HardAssignmentParameters,
    Objective,
)
from kmeans_viz.arrays import Floats, Ints, make_read_only, split_rows, sum_by_label, take_rows
from kmeans_viz.i18n.translator import mark_translatable

MIN_BOUNDED_SIZE = 40_000  # points times columns times centroids; up to this, computing every distance is faster
MAX_CANDIDATE_FRACTION = 0.8  # of the points; gathering more is slower than computing every distance
MIN_LOCAL_BOUNDS_CLUSTERS = 16  # with this many in few columns, most centroids are too far from a cluster to matter
MIN_LOCAL_BOUNDS_POINTS = 10_000  # up to this, finding each cluster's neighbors costs more than it saves
BOUND_SAFETY_FACTOR = 1 + 1e-9  # for the rounding error of the bounds

MAX_SHRINK_RATIO = 8  # a cluster that shrinks by this ratio is summed again, as its sum holds the removed points' error
MIN_INERTIA_FRACTION = 1e-4  # of Σ|x|²; a lower inertia would lose too many digits to cancellation
MIN_MEAN_LENGTH = 1e-2  # of unit vectors; rounding error would rotate a shorter mean

OBJECTIVES = {
    "euclidean": Objective(
        mark_translatable("inertia"),
        mark_translatable("the inertia"),
        mark_translatable("sum of squared distances"),
        term="‖x − μⱼ‖²",
    ),
    "manhattan": COST._replace(description=mark_translatable("sum of Manhattan distances"), term="‖x − μⱼ‖₁"),
    "cosine": COST._replace(description=mark_translatable("sum of cosine distances"), term="(1 − cos(x, μⱼ))"),
    "precomputed": COST._replace(description=mark_translatable("sum of distances"), term="d(x, mⱼ)"),
}
STOP_LINES = {
    # Translators: a line of pseudocode, of at most about 24 characters. No point changed cluster.
    "settled": mark_translatable("Stop if no point changes"),
    # Translators: a line of pseudocode, of at most about 24 characters. Few points changed cluster.
    "max_switches": mark_translatable("Stop if changes are few"),
    # Translators: a line of pseudocode, of at most about 24 characters. The centroids barely moved.
    "tol": mark_translatable("Stop if moves are tiny"),
    # Translators: a line of pseudocode, of at most about 24 characters.
    "max_iter": mark_translatable("Stop at iteration limit"),
}
UPDATE_LINES = {
    # Translators: a line of pseudocode, of at most about 24 characters. It is the centroids that move.
    "mean": mark_translatable("Move centroids to means"),
    "median": mark_translatable("Move to the medians"),
    "mean direction": mark_translatable("Turn to mean directions"),
    # Translators: a line of pseudocode, of at most about 24 characters. Medoids hop to their most central members.
    "medoid": mark_translatable("Move to central points"),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class KMeansParameters(HardAssignmentParameters):
    """The parameters of k-means. With `relocate_empty`, an empty cluster's centroid moves to a distant point."""

    relocate_empty: bool = False


class HamerlyBounds:
    """Bounds that identify the points that cannot change cluster (Hamerly, 2010).

    A point's lead is the distance to its second-nearest centroid minus the distance to its nearest. An iteration
    reduces it by at most two shifts: that of its centroid and that of another. The drift is the sum of those so far.
    """

    def __init__(self, points: Floats, centroids: Floats, tie_breaker: TieBreaker) -> None:
        self._points, self._metric, self._margin = points, tie_breaker.metric, tie_breaker.margin
        self._centroids, (k, d) = centroids, centroids.shape
        self._values_per_row = max(k, d // 4)  # a batch's points are read only twice, so they may exceed the cache
        self._is_enabled = len(points) * centroids.size > MIN_BOUNDED_SIZE
        self._max_safe_drifts = np.zeros(len(points))  # the drift at which each point's lead may be zero
        self._drift = 0.0
        # With local bounds, each cluster has a separate drift, and a radius that contains its points.
        self._is_local = (
            k >= MIN_LOCAL_BOUNDS_CLUSTERS and d <= MAX_NARROW_COLUMNS and len(points) > MIN_LOCAL_BOUNDS_POINTS
        )
        self._local_drifts, self._radii = np.zeros(k), np.zeros(k)

    def iter_candidate_batches(self, centroids: Floats, labels: Ints) -> Iterator[tuple[Ints, Floats]]:
        """Yield the rows and coordinates of the points that may change cluster or tie, in batches."""
        points = self._points
        if self._is_enabled:
            rows = (self._max_safe_drifts <= self._accumulate_drift(centroids, labels)).nonzero()[0]
            if len(rows) < MAX_CANDIDATE_FRACTION * len(points):
                for chunk in split_rows(len(rows), self._values_per_row):
                    yield rows[chunk], take_rows(points, rows[chunk])
                return
            self._radii[:] = 0
        for chunk in split_rows(len(points), self._values_per_row):
            yield np.arange(*chunk.indices(len(points))), points[chunk]

    def update_bounds(self, rows: Ints, costs: Floats, assignment: Assignment) -> None:
        """Store the leads of the points `rows`. `costs` (k, len(rows)) is overwritten."""
        if not self._is_enabled:
            return
        labels, flat_costs, nearest = assignment.labels, costs.ravel(), self._metric.to_lengths(assignment.costs)
        flat_costs[labels * len(rows) + np.arange(len(rows))] = np.inf
        second_nearest = self._metric.to_lengths(np.minimum.reduce(flat_costs.reshape(costs.shape)))
        if self._is_local:
            np.maximum.at(self._radii, labels, nearest)
        drift = self._local_drifts.take(labels) if self._is_local else self._drift
        self._max_safe_drifts[rows] = second_nearest / BOUND_SAFETY_FACTOR - nearest + drift

    def _accumulate_drift(self, centroids: Floats, labels: Ints) -> Floats | float:
        """Add the shifts to `centroids`. Return the drift that applies to each point, with a margin for ties."""
        metric = self._metric
        shifts = metric.to_lengths(metric.reduce_differences((centroids - self._centroids).T))
        self._centroids = centroids
        if not self._is_local:
            self._drift += sum(sorted(shifts.tolist())[-2:])
            return self._drift * BOUND_SAFETY_FACTOR + self._margin
        # A centroid that is farther than the nearest other one by more than the cluster's diameter is second-nearest
        # to none of its points (Ryšavý and Hamerly, 2016).
        self._radii += shifts
        separations = metric.to_lengths(metric.compute_costs(centroids, centroids))
        np.fill_diagonal(separations, np.inf)
        is_neighbor = separations <= (separations.min(axis=0) + 2 * self._radii) * BOUND_SAFETY_FACTOR
        self._local_drifts += shifts + (is_neighbor * shifts[:, None]).max(axis=0)
        return (self._local_drifts * BOUND_SAFETY_FACTOR + self._margin).take(labels)


class BoundedLloyd(Lloyd):
    """`Lloyd` for any metric, which skips the points that `HamerlyBounds` excludes."""

    def __init__(self, points: Floats, parameters: KMeansParameters) -> None:
        super().__init__(points, parameters)
        self._bounds = HamerlyBounds(self._get_batch_source(), parameters.initial_centroids, self.tie_breaker)
        self._costs: Floats = np.zeros(len(points))  # of each point at its cluster's centroid

    def assign_points(self, centroids: Floats) -> tuple[int, float]:
        switch_count = 0
        for rows, batch in self._bounds.iter_candidate_batches(centroids, self.recorder.labels):
            costs = self._compute_batch_costs(centroids, batch)
            assignment = self.tie_breaker.find_nearest(costs, centroids, batch)
            switch_count += self._record_batch(rows, assignment, centroids)
            self._bounds.update_bounds(rows, costs, assignment)
        return switch_count, self._compute_assigned_inertia(centroids)

    def compute_centers(self) -> Floats:
        return self.parameters.metric.compute_centers(self.points, self.recorder.labels, self.recorder.sizes)

    def compute_point_costs(self, centroids: Floats) -> Floats:
        self._costs = compute_assigned_costs(self.points, centroids, self.recorder.labels, self.parameters.metric)
        return self._costs

    def _get_batch_source(self) -> Floats:
        return self.points

    def _compute_batch_costs(self, centroids: Floats, batch: Floats) -> Floats:
        if _is_narrow_euclidean(batch, self.parameters.metric):
            return compute_squared_distances(centroids, batch)
        return self.parameters.metric.compute_costs(centroids, batch)

    def _record_batch(self, rows: Ints, assignment: Assignment, centroids: Floats) -> int:
        """Store the assignment of `rows`, and return the number of labels that changed."""
        self._costs[rows] = assignment.costs
        return len(self.recorder.assign_labels(assignment.labels, rows, assignment.tied_rows)[0])

    def _compute_assigned_inertia(self, centroids: Floats) -> float:
        return float(self._costs.sum())


class IncrementalLloyd(BoundedLloyd):
    """`BoundedLloyd` in which an iteration's work is proportional to the number of points that change cluster.

    It keeps the sum of each cluster's augmented points (Σx, n, Σ|x|²), adding the points that join and subtracting
    those that leave. The means follow from the sums. So does the inertia, because costs are linear in augmented points.
    """

    def __init__(self, points: Floats, parameters: KMeansParameters, dot_products: DotProductDistances) -> None:
        self._dot_products, self._augmented_points = dot_products, dot_products.augmented_points
        super().__init__(points, parameters)
        self._weights = dot_products.compute_weights(parameters.initial_centroids)
        self._min_inertia = MIN_INERTIA_FRACTION * float(self._augmented_points[:, -1].sum())
        self._total_bias = len(points) * dot_products.bias
        self._sums = np.zeros(self._weights.shape)
        self._max_sizes = self.recorder.sizes  # since the sums were last recomputed
        self._one_hot = np.eye(len(self._weights))
        self._are_costs_current = False
        self._means: Floats | None = None  # the latest result of `compute_centers`
        self._centroid_history: list[Floats] = []  # the centroids after each update
        self._departures: list[tuple[Ints, Ints]] = []  # since `_means`: the changed rows and their old labels

    def generate_snapshots(self) -> Iterator[Snapshot]:
        """Yield the snapshots, recomputing the final centroids and inertia to remove accumulated rounding error.

        The last digits of a running sum depend on its history, and equal clusterings must have equal inertia.
        """
        pending: list[Snapshot] = []  # since the latest update
        for snapshot in super().generate_snapshots():
            if snapshot.phase is UPDATE:
                yield from pending
                pending = []
            pending.append(snapshot)

        centroids, running_inertia = pending[-1].centroids, pending[-1].objective
        if centroids is self._means:
            labels = self.recorder.labels.copy()
            for rows, old_labels in self._departures:
                labels[rows] = old_labels
            exact_centroids = self.parameters.metric.compute_centers(self.points, labels, pending[0].sizes)
            self._correct_history(np.copy(centroids), exact_centroids)
        inertia = super().compute_inertia(centroids, {})
        for snapshot in pending:
            yield replace(snapshot, objective=inertia) if snapshot.objective == running_inertia else snapshot

    def create_tie_breaker(self) -> TieBreaker:
        return TieBreaker(self.points, self.parameters.metric, self._dot_products.error_bound)

    def compute_centers(self) -> Floats:
        sizes = self.recorder.sizes
        self._max_sizes, self._departures = np.maximum(self._max_sizes, sizes), []
        if np.count_nonzero(MAX_SHRINK_RATIO * sizes <= self._max_sizes) or self._has_short_mean(sizes):
            divisors = np.where(sizes, sizes, np.nan)[:, None]
            running_means = self._compute_means_from_sums(divisors)
            sums = sum_by_label(self._augmented_points, self.recorder.labels, len(sizes))
            self._sums, self._max_sizes = np.ascontiguousarray(sums), sizes
            self._means = self._compute_means_from_sums(divisors)
            self._correct_history(running_means, self._means)
        else:
            self._means = self._compute_means_from_sums(self._sums[:, -2:-1])
        return self._means

    def compute_inertia(self, centroids: Floats, relocated: Mapping[int, int]) -> float:
        self._centroid_history.append(centroids)
        self._weights = self._dot_products.compute_weights(centroids)
        inertia = None if relocated else self._compute_inertia_from_sums()
        self._are_costs_current = not inertia
        return inertia or super().compute_inertia(centroids, relocated)

    def _get_batch_source(self) -> Floats:
        return self._augmented_points

    def _compute_batch_costs(self, centroids: Floats, batch: Floats) -> Floats:
        return self._weights @ batch.T

    def _record_batch(self, rows: Ints, assignment: Assignment, centroids: Floats) -> int:
        rows, old_labels, labels = self.recorder.assign_labels(
            assignment.labels, rows, assignment.tied_rows, update_sizes=False
        )
        if len(rows):
            transfers = self._one_hot.take(labels, axis=0)
            if self.recorder.iteration > 1:
                transfers -= self._one_hot.take(old_labels, axis=0)
                self._departures.append((rows, old_labels))
            self._sums += transfers.T.dot(take_rows(self._augmented_points, rows))
            self.recorder.sizes = make_read_only(self._sums[:, -2].astype(np.intp))
            if self._are_costs_current:
                self._costs[rows] = compute_assigned_costs(self.points[rows], centroids, labels, self.parameters.metric)
        return len(rows)

    def _compute_assigned_inertia(self, centroids: Floats) -> float:
        if inertia := self._compute_inertia_from_sums():
            return inertia
        return float((self._costs if self._are_costs_current else self.compute_point_costs(centroids)).sum())

    def _compute_inertia_from_sums(self) -> float | None:
        """Return None if cancellation would leave too few digits."""
        inertia = float(np.vdot(self._weights, self._sums)) - self._total_bias
        return inertia if inertia > self._min_inertia else None

    def _compute_means_from_sums(self, sizes: Floats) -> Floats:
        means = self._sums[:, :-2] / sizes
        return means if self.parameters.metric.center_name == "mean" else normalize_rows(means)

    def _has_short_mean(self, sizes: Ints) -> bool:
        """Return whether the directions of a cluster nearly cancel."""
        if self.parameters.metric.center_name == "mean":
            return False
        return bool((np.linalg.norm(self._sums[:, :-2], axis=1) < MIN_MEAN_LENGTH * sizes).any())

    def _correct_history(self, running: Floats, exact: Floats) -> None:
        """Overwrite `running` centroids with `exact` ones back to each one's last shift, or it would seem to move."""
        is_stale = (running != exact).any(axis=1)
        for centroids in reversed(self._centroid_history):
            is_stale &= (centroids == running).all(axis=1)
            if not is_stale.any():
                break
            centroids.setflags(write=True)
            centroids[is_stale] = exact[is_stale]
            make_read_only(centroids)


def run_kmeans(points: Floats, parameters: KMeansParameters) -> Iterator[Snapshot]:
    """Run Lloyd's algorithm with the fastest arithmetic for `points` (n, d)."""
    if dot_products := DotProductDistances.from_points(points, parameters.metric):
        return IncrementalLloyd(points, parameters, dot_products).generate_snapshots()
    is_small = len(points) * parameters.initial_centroids.size <= MIN_BOUNDED_SIZE
    solver = Lloyd if is_small and _is_narrow_euclidean(points, parameters.metric) else BoundedLloyd
    return solver(points, parameters).generate_snapshots()


def _is_narrow_euclidean(points: Floats, metric: Metric) -> bool:
    return metric.distance_name == "euclidean" and points.shape[1] <= MAX_NARROW_COLUMNS


def _get_pseudocode(metric: Metric, stop_reason: StopReason, has_boundaries: bool) -> tuple[str, ...]:
    return (
        mark_translatable("Pick k centroids"),
        mark_translatable("Draw the boundaries") if has_boundaries else mark_translatable("Measure the distances"),
        # Translators: a line of pseudocode, of at most about 24 characters. Points go to the nearest centroid.
        mark_translatable("Assign the points"),
        STOP_LINES[stop_reason],
        UPDATE_LINES[metric.center_name],
    )


K_MEANS = AlgorithmSpec(
    key="kmeans",
    name=mark_translatable("k-means"),
    generate_snapshots=run_kmeans,
    phases=(BOUNDARIES, ASSIGN, DONE, UPDATE),
    layer_names=frozenset({"centroids", "cells"}),
    capabilities=CENTROID_CAPABILITIES
    | {Capability.BOUNDARIES, Capability.WORKED_TABLE, Capability.LLOYD_STEPS, Capability.INERTIA_OBJECTIVE},
    get_pseudocode=_get_pseudocode,
    loop_lines=range(1, 5),
    objectives=OBJECTIVES,
)
