"""The complete record of one run, and the matching of its clusters with another's.

Coordinates are in the clustered space.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from kmeans_viz.algorithms.distances import Metric
from kmeans_viz.algorithms.metrics import METRICS
from kmeans_viz.algorithms.snapshot import (
    DATA_PHASE,
    INIT_PHASE,
    NOISE,
    UNASSIGNED,
    CentroidModel,
    ClusterModel,
    PhaseRole,
    Snapshot,
    StopReason,
)
from kmeans_viz.algorithms.spec import AlgorithmSpec, Capability, Parameters
from kmeans_viz.arrays import Floats, Ints, make_read_only


@dataclass(frozen=True, eq=False)
class Initialization:
    """The initial centroids, and how they were chosen.

    Attributes
    ----------
    method
        A key of `INIT_METHODS`, "given", "given partition", or "snapped" if given centroids were moved onto points.
    rows
        The points that the centroids coincide with, if they were chosen among the points.
    candidates
        For k-means++, the rows sampled for each centroid.
    partition
        The label of each point, if the centroids are the centers of a partition.
    """

    method: str
    centroids: Floats
    rows: Ints | None = None
    candidates: tuple[Ints, ...] = ()
    partition: Ints | None = None

    @property
    def is_sequential(self) -> bool:
        """Whether each centroid depends on the earlier ones, and so gets a step."""
        return self.method in ("k-means++", "farthest")


@dataclass(frozen=True, eq=False)
class Trace[P: Parameters = Any]:
    """The snapshots that `spec` yielded for `points` (n, d) and `parameters`.

    `initialization` is None for an algorithm without initial centroids.
    """

    points: Floats
    parameters: P
    initialization: Initialization | None
    spec: AlgorithmSpec[P]
    snapshots: tuple[Snapshot, ...]

    @property
    def metric(self) -> Metric:
        return self.parameters.metric

    @property
    def inertia_metric(self) -> Metric:
        """The metric of `Run.inertia`: the run's if its objective is the inertia, and otherwise Euclidean."""
        return self.metric if self.supports(Capability.INERTIA_OBJECTIVE) else METRICS["euclidean"]

    @property
    def final_snapshot(self) -> Snapshot:
        return self.snapshots[-1]

    @property
    def k(self) -> int:
        """The number of cluster indices in the result. Some may be empty, and earlier snapshots may have more."""
        return len(self.final_snapshot.sizes)

    @property
    def cluster_count(self) -> int:
        """The number of distinct, non-empty clusters in the result."""
        return self._final_model.count_clusters(self.final_snapshot.sizes)

    @property
    def is_degenerate(self) -> bool:
        """Whether the result has a defect that its caption must report, such as a collapsed Gaussian."""
        return self._final_model.is_degenerate

    @property
    def has_objective(self) -> bool:
        return self.final_snapshot.objective is not None

    @property
    def objective(self) -> float:
        """The final objective, or NaN if the algorithm has none."""
        objective = self.final_snapshot.objective
        return np.nan if objective is None else objective

    @property
    def loss(self) -> float:
        """The final objective, signed so that lower is better."""
        return -self.objective if self.spec.get_objective(self.metric).is_maximized else self.objective

    @property
    def rank(self) -> tuple[bool, float]:
        """A sort key that is lowest for the best run. A collapsed cluster inflates the objective, so it ranks last."""
        return bool(self.final_snapshot.collapsed), self.loss

    @property
    def stop_reason(self) -> StopReason:
        """Why the run ended. It is "settled" for an algorithm that has no stopping criteria."""
        return self.final_snapshot.stop_reason or "settled"

    @property
    def has_converged(self) -> bool:
        """Whether no limit ended the run. Soft memberships converge only asymptotically, so "tol" counts for them."""
        return self.stop_reason == "settled" or (self.stop_reason == "tol" and bool(self.final_snapshot.soft_model))

    @property
    def n_iter(self) -> int:
        """The number of iterations, without the partial one that ends a run stopped by `tol` or `max_iter`."""
        iteration = self.final_snapshot.iteration
        return iteration - 1 if self.stop_reason in ("tol", "max_iter") else iteration

    @cached_property
    def opening_snapshots(self) -> tuple[Snapshot, ...]:
        """The snapshots that precede `snapshots`: the unlabeled data, then each step of the initialization."""
        sizes = make_read_only(np.zeros(len(self.snapshots[0].sizes), np.intp))
        if self.initialization is None:
            return (Snapshot(DATA_PHASE, 0, sizes),)
        centroids, create_model = self.initialization.centroids, self.spec.create_initial_model
        partial_counts = range(1, len(centroids)) if self.initialization.is_sequential else ()
        models: list[ClusterModel] = [CentroidModel(centroids[:count]) for count in partial_counts]
        models.append(create_model(self.points, self.parameters) if create_model else CentroidModel(centroids))
        data_snapshot = Snapshot(DATA_PHASE, 0, sizes, model=CentroidModel(centroids[:0]))
        return data_snapshot, *(Snapshot(INIT_PHASE, 0, sizes, model=model) for model in models)

    @property
    def _final_model(self) -> ClusterModel:
        return self.final_snapshot.model or ClusterModel()

    def supports(self, capability: Capability) -> bool:
        """Return whether the algorithm declares `capability`."""
        return self.spec.supports(capability)

    def select_snapshots(self, role: PhaseRole) -> list[Snapshot]:
        """Return the snapshots whose phase has `role`, in order."""
        return [snapshot for snapshot in self.snapshots if snapshot.phase.role is role]

    def compute_labels(self, iteration: int | None = None) -> Ints:
        """Compute the labels, shape (n,), at the end of `iteration` or by default of the run."""
        return self.accumulate_labels(
            snapshot for snapshot in self.snapshots if iteration is None or snapshot.iteration <= iteration
        )

    def accumulate_labels(self, snapshots: Iterable[Snapshot], initial_labels: Ints | None = None) -> Ints:
        """Apply the label changes of `snapshots`, in order, to `initial_labels` or to all `UNASSIGNED`."""
        dtype = np.int16 if self.k <= np.iinfo(np.int16).max else np.int32
        labels: Ints = np.full(len(self.points), UNASSIGNED if initial_labels is None else initial_labels, dtype)
        for snapshot in snapshots:
            rows, new_labels, _ = snapshot.label_delta
            if len(rows):
                labels[rows.astype(np.intp)] = new_labels.astype(dtype)  # twice as fast as implicit casts
        return labels


# Matching two clusterings of the same points. A negative label is in no cluster.


def _solve_assignment(labels: Ints, other: Ints) -> tuple[Ints, Ints, Ints]:
    """Pair the clusters one to one so that the most points are in a pair. Return both indices and each overlap."""
    height, width = int(labels.max()) + 1 - NOISE, int(other.max()) + 1 - NOISE
    cells = (labels.astype(np.intp) - NOISE) * width + other - NOISE
    contingency = np.bincount(cells, minlength=height * width).reshape(height, width)[-NOISE:, -NOISE:]
    clusters, other_clusters = linear_sum_assignment(contingency, maximize=True)
    return clusters, other_clusters, contingency[clusters, other_clusters]


def match_clusters(labels: Ints, k: int, other: Ints) -> tuple[int, ...]:
    """Return the matching label in `other` for each of the k clusters of `labels`, or else the lowest unused one."""
    clusters, other_clusters, _ = _solve_assignment(labels, other)
    matches = dict(zip(clusters.tolist(), other_clusters.tolist(), strict=True))
    unused_indices = (index for index in range(k) if index not in other_clusters)
    return tuple(matches[cluster] if cluster in matches else next(unused_indices) for cluster in range(k))


def compute_agreement(labels: Ints, other: Ints) -> float:
    """Compute the fraction of points that are in matching clusters, or in no cluster in both clusterings."""
    return float(_solve_assignment(labels, other)[2].sum() + ((labels < 0) & (other < 0)).sum()) / len(labels)


def permute_labels(labels: Ints, order: tuple[int, ...]) -> Ints:
    """Replace each label i by `order[i]`. `NOISE` and `UNASSIGNED` index from the end, and so are preserved."""
    return np.array([*order, NOISE, UNASSIGNED], np.int32)[labels]


def match_cluster_sequence(clusterings: Sequence[tuple[Ints, int]], anchor: int) -> list[tuple[int, ...]]:
    """Return a permutation for each (labels, k) that matches it to its neighbor in the direction of `anchor`."""
    orders = {anchor: tuple(range(clusterings[anchor][1]))}
    for index in [*range(anchor + 1, len(clusterings)), *reversed(range(anchor))]:
        neighbor = index + (1 if index < anchor else -1)
        orders[index] = match_clusters(*clusterings[index], permute_labels(clusterings[neighbor][0], orders[neighbor]))
    return [orders[index] for index in range(len(clusterings))]
