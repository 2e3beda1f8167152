"""Lloyd's algorithm, which is what "k-means" usually means.

Neither assigning the points nor moving the centroids can raise the inertia, the sum of squared distances from the
points to their centroids. The points can be grouped in only finitely many ways, so the loop ends, though not always at
the best grouping.

`Lloyd` is complete, and clusters small data as written. Its subclasses in kmeans.py keep the loop, and replace its
arithmetic for other metrics and for large data.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from kmeans_viz.algorithms.distances import TieBreaker, compute_assigned_costs
from kmeans_viz.algorithms.snapshot import (
    ASSIGN_PHASE,
    DONE_PHASE,
    UPDATE_PHASE,
    CentroidModel,
    Phase,
    PhaseRole,
    Snapshot,
    TraceRecorder,
)
from kmeans_viz.arrays import Floats, Ints, make_read_only, sum_by_label
lazy from kmeans_viz.algorithms.kmeans import KMeansParameters

BOUNDARIES = Phase("boundaries", PhaseRole.PREVIEW, line=1, motion_ms=(560, 400, 240), has_boundaries=True)
ASSIGN = replace(ASSIGN_PHASE, line=2, has_boundaries=True)
DONE = replace(DONE_PHASE, line=3, has_boundaries=True)
UPDATE = replace(UPDATE_PHASE, line=4)  # no boundaries, as the labels still belong to the previous centroids


class Lloyd:
    """k-means on `points` (n, d), from `parameters.initial_centroids` (k, d)."""

    def __init__(self, points: Floats, parameters: KMeansParameters) -> None:
        self.points, self.parameters = points, parameters
        self.recorder = TraceRecorder(len(points), len(parameters.initial_centroids))  # holds the labels and sizes
        self.tie_breaker = self.create_tie_breaker()

    def generate_snapshots(self) -> Iterator[Snapshot]:
        """Run the algorithm, and yield its state after each phase."""
        recorder, inertia = self.recorder, None
        centroids = previous_centroids = self.parameters.initial_centroids

        while True:
            model = CentroidModel(centroids)
            yield recorder.create_snapshot(BOUNDARIES, inertia, model)

            # Assign each point to its nearest centroid.
            switch_count, inertia = self.assign_points(centroids)
            yield recorder.create_snapshot(ASSIGN, inertia, model)

            # Stop if no point switched cluster, or at a limit that the user set (max_iter, tol or max_switches).
            if reason := self.parameters.get_stop_reason(
                recorder.iteration, switch_count, previous_centroids, centroids
            ):
                yield recorder.create_snapshot(DONE, inertia, model, stop_reason=reason)
                return

            # Move each centroid to the mean of its points. An empty cluster has no mean.
            previous_centroids, centroids = centroids, self.compute_centers()
            relocated: dict[int, int] = {}
            if np.count_nonzero(np.isnan(centroids)):
                centroids, relocated = update_centroids(
                    self.points, recorder.labels, previous_centroids, self.parameters
                )
            inertia = self.compute_inertia(make_read_only(centroids), relocated)
            yield recorder.create_snapshot(UPDATE, inertia, CentroidModel(centroids, relocated))
            recorder.iteration += 1

    def assign_points(self, centroids: Floats) -> tuple[int, float]:
        """Label each point with its nearest centroid. Return the number of labels that changed, and the inertia."""
        squared_distances = compute_squared_distances(centroids, self.points)
        labels, costs, tied_rows = self.tie_breaker.find_nearest(squared_distances, centroids, self.points)
        changed_rows, _, _ = self.recorder.assign_labels(labels, ties=tied_rows)
        return len(changed_rows), float(costs.sum())

    def compute_centers(self) -> Floats:
        """Compute the mean of each cluster, shape (k, d). An empty cluster gets NaN."""
        return compute_means(self.points, self.recorder.labels, self.recorder.sizes)

    def compute_inertia(self, centroids: Floats, relocated: Mapping[int, int]) -> float:
        """Sum the points' costs. A point that an empty cluster's centroid was relocated to costs nothing."""
        costs = self.compute_point_costs(centroids)
        return float((np.delete(costs, list(relocated.values())) if relocated else costs).sum())

    def compute_point_costs(self, centroids: Floats) -> Floats:
        """Compute the squared distance from each point to the centroid of its cluster, shape (n,)."""
        differences = self.points.T - centroids.T.take(self.recorder.labels, axis=1)
        squared_distances: Floats = (differences**2).sum(axis=0)
        return squared_distances

    def create_tie_breaker(self) -> TieBreaker:
        """Create an `argmin` in which distances that differ only by rounding error tie. The lowest index wins."""
        return TieBreaker(self.points, self.parameters.metric)


def compute_squared_distances(centroids: Floats, points: Floats) -> Floats:
    """Compute the squared distance from every centroid to every point, shape (k, n), by Pythagoras' theorem."""
    total = (points[:, 0] - centroids[:, 0, None]) ** 2
    for column in range(1, points.shape[1]):
        total += (points[:, column] - centroids[:, column, None]) ** 2
    return total


def compute_means(points: Floats, labels: Ints, sizes: Ints) -> Floats:
    """Divide the sum of each cluster's points by its size, shape (k, d). An empty cluster gets NaN."""
    return sum_by_label(points, labels, len(sizes)) / np.where(sizes, sizes, np.nan)[:, None]


def update_centroids(
    points: Floats, labels: Ints, centroids: Floats, parameters: KMeansParameters
) -> tuple[Floats, dict[int, int]]:
    """Move `centroids` to the centers of their clusters, of which some may be empty.

    An empty cluster's centroid stays where it is. With `parameters.relocate_empty` it takes one of the points farthest
    from their centroids instead, as in scikit-learn.

    Returns
    -------
    centroids
        Shape (k, d).
    relocated
        The row that each empty cluster took.
    """
    k, relocated = len(centroids), {}
    if parameters.relocate_empty:
        empty_clusters = np.flatnonzero(np.bincount(labels, minlength=k) == 0)
        costs = compute_assigned_costs(points, centroids, labels, parameters.metric)
        if len(empty_clusters) and costs.max() > 0:
            farthest_rows = np.argpartition(costs, -len(empty_clusters))[::-1][: len(empty_clusters)]
            relocated = dict(zip(empty_clusters.tolist(), farthest_rows.tolist(), strict=True))
            labels = labels.copy()
            labels[farthest_rows] = empty_clusters
    centers = parameters.metric.compute_centers(points, labels, np.bincount(labels, minlength=k))
    return np.where(np.isnan(centers), centroids, centers), relocated
