"""Bisecting k-means: start with one cluster, and split the one with the largest inertia in two until there are k."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kmeans_viz.algorithms.agglomerative import TIE_RATIO, Hierarchy
from kmeans_viz.algorithms.distances import Metric, assign_to_nearest
from kmeans_viz.algorithms.initialization import (
    find_best_restart,
    find_distinct_rows,
    initialize_kmeans_plus_plus,
    run_restarts,
)
from kmeans_viz.algorithms.kmeans import K_MEANS, KMeansParameters
from kmeans_viz.algorithms.snapshot import (
    ASSIGN_PHASE,
    DONE_PHASE,
    UPDATE_PHASE,
    CentroidModel,
    Phase,
    PhaseRole,
    Snapshot,
    StopReason,
    TraceRecorder,
)
from kmeans_viz.algorithms.spec import AlgorithmSpec, Capability, Parameters
from kmeans_viz.algorithms.trace import Trace
from kmeans_viz.arrays import Floats, Ints, make_read_only, take_rows
from kmeans_viz.errors import InputError
from kmeans_viz.i18n.translator import mark_translatable

START = Phase("start", PhaseRole.OTHER, line=0, motion_ms=(0, 0, 0))
CHOOSE = Phase("choose", PhaseRole.OTHER, line=1, motion_ms=(0, 0, 0))
PLACE = Phase("place", PhaseRole.OTHER, line=2, motion_ms=(0, 0, 0))
ASSIGN = replace(ASSIGN_PHASE, line=2, motion_ms=(0, 0, 0))
UPDATE = replace(UPDATE_PHASE, line=2, motion_ms=(560, 400, 320))
SPLIT = Phase("split", PhaseRole.OTHER, line=2, motion_ms=(640, 480, 320))
DONE = replace(DONE_PHASE, line=3)


@dataclass(frozen=True, eq=False, kw_only=True)
class BisectingParameters(Parameters):
    """Each split is the best of `n_init` runs of k-means, whose starts are drawn with `seed`."""

    k: int
    n_init: int = 10
    seed: int = 0


class Split(NamedTuple):
    """A finished split. Its first half keeps the index `cluster`, and its second half gets the next unused index."""

    cluster: int
    centroids: Floats  # shape (2, d)
    inertias: tuple[float, ...]  # of every cluster after the split


@dataclass(eq=False, slots=True, kw_only=True)
class SplitModel(CentroidModel):
    """The current centroids, the finished `splits`, and the cluster that is being split."""

    total_inertia: float  # of all points as one cluster
    splits: tuple[Split, ...] = ()
    chosen_cluster: int | None = None

    @property
    def inertias(self) -> tuple[float, ...]:
        """The inertia of each cluster after the finished splits."""
        return self.splits[-1].inertias if self.splits else (self.total_inertia,)

    def predict(self, points: Floats, metric: Metric) -> Ints:
        """Descend the tree: at each split, a point goes to the nearer of its two centroids."""
        labels = np.zeros(len(points), np.intp)
        for new_cluster, split in enumerate(self.splits, 1):
            rows = np.flatnonzero(labels == split.cluster)
            labels[rows[assign_to_nearest(points[rows], split.centroids, metric).labels == 1]] = new_cluster
        return labels

    def build_hierarchy(self) -> Hierarchy:
        """Return the tree whose leaves are the clusters. The height of a node is its inertia."""
        nodes, heights, children = list(range(len(self.inertias))), list(self.inertias), []
        for index, split in reversed(list(enumerate(self.splits))):
            children.append((nodes[split.cluster], nodes[index + 1]))
            nodes[split.cluster] = len(heights)
            heights.append(self.splits[index - 1].inertias[split.cluster] if index else self.total_inertia)
        return Hierarchy(np.array(children, np.intp).reshape(-1, 2), np.array(heights))


def run_bisecting_kmeans(points: Floats, parameters: BisectingParameters) -> Iterator[Snapshot]:
    """Cluster `points` (n, d), and yield the state after each choice and each phase of each split."""
    if len(find_distinct_rows(points, np.arange(len(points)), parameters.k)) < parameters.k:
        raise InputError(f"k is {parameters.k}, but the data has fewer distinct points than that.")
    recorder, rng = TraceRecorder(len(points)), np.random.RandomState(parameters.seed)
    model = SplitModel(points.mean(axis=0, keepdims=True), total_inertia=_compute_inertia(points))
    recorder.iteration = 0
    recorder.assign_labels(np.zeros(len(points), np.intp))
    yield recorder.create_snapshot(START, model.total_inertia, model)

    for new_cluster in range(1, parameters.k):
        # Choose the cluster with the largest inertia. The lowest index wins a tie.
        recorder.iteration, inertias = new_cluster, [*model.inertias, 0.0]
        cluster = int(np.argmax(np.multiply(inertias, TIE_RATIO) >= max(inertias)))
        rows, halves = np.flatnonzero(recorder.labels == cluster), np.array([cluster, new_cluster])
        model = replace(model, chosen_cluster=cluster)
        yield recorder.create_snapshot(CHOOSE, sum(inertias), model, active_rows=rows)

        # Replay k-means on its points, without the last assignment, which changes nothing.
        members, other_inertia = take_rows(points, rows), sum(inertias) - inertias[cluster]
        trace = _run_two_means(members, parameters, rng)
        for snapshot in trace.snapshots:
            centroids = np.vstack([model.centroids[:new_cluster], snapshot.centroids[1]])
            centroids[cluster] = snapshot.centroids[0]
            model = replace(model, centroids=make_read_only(centroids))
            if snapshot.objective is None:
                yield recorder.create_snapshot(PLACE, None, model, active_rows=rows)
            elif snapshot.role is PhaseRole.UPDATE or len(snapshot.changed_rows):
                recorder.assign_labels(halves[snapshot.new_labels], rows[snapshot.changed_rows])
                phase = UPDATE if snapshot.role is PhaseRole.UPDATE else ASSIGN
                yield recorder.create_snapshot(phase, other_inertia + snapshot.objective, model, active_rows=rows)

        for half in halves:
            inertias[half] = _compute_inertia(members[recorder.labels[rows] == half])
        split = Split(cluster, trace.final_snapshot.centroids, tuple(inertias))
        model = replace(model, splits=(*model.splits, split))
        yield recorder.create_snapshot(SPLIT, sum(inertias), model, active_rows=rows)
    yield recorder.create_snapshot(DONE, sum(model.inertias), replace(model, chosen_cluster=None))


def _run_two_means(points: Floats, parameters: BisectingParameters, rng: np.random.RandomState) -> Trace:
    starts = (initialize_kmeans_plus_plus(points, 2, parameters.metric, rng) for _ in range(parameters.n_init))
    traces = run_restarts(points, starts, KMeansParameters(metric=parameters.metric))
    best = traces[find_best_restart(traces)]
    if best.cluster_count < 2:
        raise InputError(f"k is {parameters.k}, but a cluster to split has points that differ only by rounding error.")
    return best


def _compute_inertia(points: Floats) -> float:
    offsets = points - points[0]  # identical points then have an inertia of exactly 0
    return float(np.square(offsets - offsets.mean(axis=0)).sum())


def _get_pseudocode(metric: Metric, stop_reason: StopReason, has_boundaries: bool) -> tuple[str, ...]:
    return (
        mark_translatable("Start with one cluster"),
        mark_translatable("Choose the cluster to split"),
        mark_translatable("Split it with k-means"),
        mark_translatable("Stop at k clusters"),
    )


BISECTING_KMEANS = AlgorithmSpec(
    key="bisecting_kmeans",
    name=mark_translatable("bisecting k-means"),
    generate_snapshots=run_bisecting_kmeans,
    phases=(START, CHOOSE, PLACE, ASSIGN, UPDATE, SPLIT, DONE),
    layer_names=frozenset({"splits", "split_tree"}),
    capabilities=frozenset({Capability.SPLITS, Capability.PREDICT, Capability.INERTIA_OBJECTIVE}),
    get_pseudocode=_get_pseudocode,
    loop_lines=range(1, 4),
    objectives=K_MEANS.objectives,
    objective_key=K_MEANS.key,
)
