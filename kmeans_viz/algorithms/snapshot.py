"""What an algorithm yields: a `Snapshot` after each phase, and the `TraceRecorder` that creates them.

Coordinates are in the clustered space, which is the data after `Scaling.transform`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal, NamedTuple

import numpy as np

from kmeans_viz.algorithms.distances import Metric, assign_to_nearest, find_first_true, replace_nonfinite
from kmeans_viz.arrays import NO_ROWS, Floats, Ints, make_read_only

UNASSIGNED = -1  # the label of a point that the algorithm has not reached yet
NOISE = -2  # the label of a point that the algorithm has excluded from every cluster
NO_CENTROIDS: Floats = make_read_only(np.empty((0, 0)))

type StopReason = Literal["settled", "max_switches", "tol", "max_iter"]


class PhaseRole(Enum):
    """The purpose of a phase. Code that serves every algorithm branches on this, never on a phase's name."""

    DATA = auto()  # shows the unlabeled points
    INIT = auto()  # places the initial centroids
    PREVIEW = auto()  # changes nothing, and shows which points the next snapshot reassigns
    ASSIGN = auto()  # changes labels
    UPDATE = auto()  # changes the cluster model
    DONE = auto()  # shows the result
    OTHER = auto()


@dataclass(frozen=True, slots=True)
class Phase:
    """One kind of step of an algorithm.

    Attributes
    ----------
    name
        The value of `Step.phase`.
    line
        The index of the pseudocode line to highlight, if any.
    motion_ms
        The duration of the motion into this phase at its first, its second and each later occurrence.
    has_boundaries
        Whether the Voronoi diagram of the centroids may be drawn.
    """

    name: str
    role: PhaseRole
    line: int | None = None
    motion_ms: tuple[int, int, int] = (640, 240, 120)
    has_boundaries: bool = False


# `Trace.opening_snapshots` adds these two before an algorithm's snapshots.
DATA_PHASE = Phase("data", PhaseRole.DATA, motion_ms=(0, 0, 0))
INIT_PHASE = Phase("init", PhaseRole.INIT, 0, motion_ms=(480, 320, 240))
# An algorithm copies these with `dataclasses.replace` to set the line.
ASSIGN_PHASE = Phase("assign", PhaseRole.ASSIGN)
UPDATE_PHASE = Phase("update", PhaseRole.UPDATE, motion_ms=(1000, 560, 320))
DONE_PHASE = Phase("done", PhaseRole.DONE, motion_ms=(0, 0, 0))


class LabelDelta(NamedTuple):
    """The labels that changed since the previous snapshot, as int32 arrays of equal length."""

    rows: Ints = NO_ROWS
    labels: Ints = NO_ROWS  # cluster indices, `UNASSIGNED` or `NOISE`
    tied_rows: Ints = NO_ROWS  # of any length: the points, changed or not, whose label a tie rule decided


NO_CHANGES = LabelDelta()


class ClusterModel:
    """Base class of what describes the clusters besides their labels. Instances are hashed by identity."""

    __slots__ = ()

    @property
    def is_degenerate(self) -> bool:
        """Whether the model has a defect that the final caption must report."""
        return False

    def count_clusters(self, sizes: Ints) -> int:
        """Count the distinct, non-empty clusters, given the number of points with each label."""
        return int(np.count_nonzero(sizes))

    def get_centroids(self) -> Floats:
        """Return the centroids, shape (k, d), or an array of shape (0, 0) if the model has none."""
        return NO_CENTROIDS

    def get_visible_centroids(self) -> Floats:
        """Return `get_centroids()`, with NaN for each centroid that a plot counts instead of drawing."""
        return self.get_centroids()

    def compute_bounding_points(self) -> Floats:
        """Compute the positions (m, d), besides the points and the centroids, that a plot of the model must contain."""
        return NO_CENTROIDS

    def get_weights(self) -> Floats | None:
        """Return a copy of the mixing weights, shape (k,), if the model has any."""
        return None

    def compute_covariances(self, projection: Floats) -> Floats | None:
        """Compute the covariances (k, m, m) after the linear map `projection` (d, m), if the model has any."""
        return None


@dataclass(eq=False, slots=True)
class CentroidModel(ClusterModel):
    """Clusters that are each represented by one centroid."""

    centroids: Floats  # shape (k, d)
    relocated: Mapping[int, int] = field(default_factory=dict)  # empty cluster -> the row that it moved to

    def get_centroids(self) -> Floats:
        return self.centroids

    def predict(self, points: Floats, metric: Metric) -> Ints:
        """Label each of `points` (m, d) with its nearest centroid."""
        return assign_to_nearest(points, replace_nonfinite(self.centroids), metric).labels


class SoftModel(ClusterModel):
    """Clusters with fractional memberships. These are computed on demand, as storing them would exhaust memory."""

    collapsed: tuple[int, ...] = ()  # clusters whose variance is at its lower limit, which inflates the objective

    def compute_memberships(self, points: Floats) -> Floats:
        """Compute the membership of each point in each cluster, shape (k, n). Columns sum to 1."""
        raise NotImplementedError

    def compute_point_weights(self, memberships: Floats) -> Floats:
        """Compute the weight of each point in each cluster's mean, shape (k, n)."""
        return memberships


@dataclass(eq=False, slots=True)  # not frozen, which would slow a small run by a twentieth
class Snapshot:
    """The state of an algorithm after one phase. It stores only the labels that changed, so long traces stay small.

    Attributes
    ----------
    iteration
        Counted from 1. It is 0 in the opening snapshots.
    sizes
        The number of points with each cluster index. Its length may grow during a run.
    objective
        None before the points have labels, and for an algorithm without an objective.
    active_rows
        The points that the phase examined, such as a mini-batch. Empty if it examined all of them.
    stop_reason
        Set in the final snapshot of an algorithm with stopping criteria.
    """

    phase: Phase
    iteration: int
    sizes: Ints
    label_delta: LabelDelta = NO_CHANGES
    objective: float | None = None
    model: ClusterModel | None = None
    active_rows: Ints = field(default_factory=lambda: NO_ROWS)
    stop_reason: StopReason | None = None

    @property
    def role(self) -> PhaseRole:
        return self.phase.role

    @property
    def changed_rows(self) -> Ints:
        """The points whose label changed. In the first assignment, that is every point assigned."""
        return self.label_delta.rows

    @property
    def new_labels(self) -> Ints:
        """The new label of each of `changed_rows`."""
        return self.label_delta.labels

    @property
    def tied_rows(self) -> Ints:
        """The points with more than one nearest centroid."""
        return self.label_delta.tied_rows

    @property
    def centroids(self) -> Floats:
        """Shape (k, d), or (0, 0) if the model has no centroids."""
        return NO_CENTROIDS if self.model is None else self.model.get_centroids()

    @property
    def relocated(self) -> Mapping[int, int]:
        """The row that each empty cluster's centroid moved to in this phase."""
        return self.model.relocated if isinstance(self.model, CentroidModel) else {}

    @property
    def soft_model(self) -> SoftModel | None:
        """The model, if it has fractional memberships."""
        return self.model if isinstance(self.model, SoftModel) else None

    @property
    def collapsed(self) -> tuple[int, ...]:
        """The clusters whose variance is at its lower limit."""
        return self.model.collapsed if isinstance(self.model, SoftModel) else ()


class TraceRecorder:
    """Tracks an algorithm's labels and cluster sizes, and creates its snapshots.

    Call `assign_labels` any number of times, then `create_snapshot`. Increment `iteration` to begin the next iteration.
    """

    def __init__(self, point_count: int, cluster_count: int = 0) -> None:
        self.labels: Ints = np.full(point_count, UNASSIGNED, np.intp)
        self.sizes: Ints = make_read_only(np.zeros(cluster_count, np.intp))
        self.iteration = 1
        self._pending_deltas: list[LabelDelta] = []

    def assign_labels(
        self, labels: Ints, rows: Ints | None = None, ties: Ints = NO_ROWS, *, update_sizes: bool = True
    ) -> tuple[Ints, Ints, Ints]:
        """Set the labels of all points, or of the distinct `rows`. A new cluster index extends `sizes`.

        `ties` are the indices in `labels` that a tie rule decided. With `update_sizes=False`, the caller sets `sizes`.

        Returns
        -------
        changed_rows, old_labels, new_labels
            The points whose label changed, and their labels before and after.
        """
        old_labels = self.labels if rows is None else self.labels.take(rows)
        changed = (labels != old_labels).nonzero()[0]
        changed_rows = changed if rows is None else rows.take(changed)
        old_labels, new_labels = old_labels.take(changed), labels.take(changed)
        if len(changed) or len(ties):
            self.labels[changed_rows] = new_labels
            if update_sizes:
                self._update_sizes(old_labels, new_labels)
            tied_rows = _freeze_int32(ties if rows is None else rows.take(ties)) if len(ties) else NO_ROWS
            self._pending_deltas.append(LabelDelta(_freeze_int32(changed_rows), _freeze_int32(new_labels), tied_rows))
        return changed_rows, old_labels, new_labels

    def create_snapshot(
        self,
        phase: Phase,
        objective: float | None = None,
        model: ClusterModel | None = None,
        *,
        active_rows: Ints = NO_ROWS,
        stop_reason: StopReason | None = None,
    ) -> Snapshot:
        """Create a snapshot with the label changes since the previous one. The arguments are its attributes."""
        deltas = self._pending_deltas
        if len(deltas) > 1:
            deltas[:] = [LabelDelta(*(make_read_only(np.concatenate(arrays)) for arrays in zip(*deltas, strict=True)))]
        delta = deltas.pop() if deltas else NO_CHANGES
        return Snapshot(phase, self.iteration, self.sizes, delta, objective, model, active_rows, stop_reason)

    def _update_sizes(self, old_labels: Ints, new_labels: Ints) -> None:
        # `np.bincount` rejects negative values, so `NOISE` and `UNASSIGNED` get the first two bins.
        counts = np.bincount(new_labels - NOISE, minlength=len(self.sizes) - NOISE)
        counts -= np.bincount(old_labels - NOISE, minlength=len(counts))
        sizes = counts[-NOISE:]
        sizes[: len(self.sizes)] += self.sizes
        self.sizes = make_read_only(sizes)


def find_strongest_clusters(memberships: Floats) -> Ints:
    """Label each point with its highest membership in `memberships` (k, n). The lowest index wins a tie."""
    if memberships.shape[1] < 1000:
        return memberships.argmax(axis=0)
    return find_first_true(memberships == memberships.max(axis=0))  # several times faster for many points


def _freeze_int32(values: Ints) -> Ints:
    return make_read_only(values.astype(np.int32))
