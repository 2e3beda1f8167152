"""Fuzzy c-means (Dunn, 1973; Bezdek, 1981): each point has a membership in every cluster, higher for nearer ones.

Both steps lower the sum of membership^m times squared distance. As m approaches 1, this becomes k-means.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from kmeans_viz.algorithms.distances import Metric
from kmeans_viz.algorithms.kmeans import STOP_LINES
from kmeans_viz.algorithms.snapshot import (
    ASSIGN_PHASE,
    DONE_PHASE,
    UPDATE_PHASE,
    Snapshot,
    SoftModel,
    StopReason,
    TraceRecorder,
    find_strongest_clusters,
)
from kmeans_viz.algorithms.spec import (
    CENTROID_CAPABILITIES,
    COST,
    AlgorithmSpec,
    Capability,
    CentroidParameters,
)
from kmeans_viz.arrays import Floats, Ints, make_read_only
from kmeans_viz.errors import InputError
from kmeans_viz.i18n.translator import mark_translatable

MAX_MEMBERSHIPS = 20_000_000
MIN_SQUARED_DISTANCE = 1e-300  # so that a point on a centroid has membership 1 in it
MERGE_TOLERANCE = 0.1  # the largest difference between two merged clusters' memberships, relative to their maximum
MIN_SEPARATION_RATIO = 1.001  # of the distance between two separating centroids to its value one iteration earlier

ASSIGN, DONE, UPDATE = replace(ASSIGN_PHASE, line=1), replace(DONE_PHASE, line=2), replace(UPDATE_PHASE, line=3)
WEIGHTED_COST = COST._replace(
    description=mark_translatable("weighted squared distances"), term="uⱼ(x)ᵐ ‖x − μⱼ‖²", sum_indices=("j", "x")
)


@dataclass(frozen=True, eq=False, kw_only=True)
class FuzzyParameters(CentroidParameters):
    """The parameters of fuzzy c-means. `m` is the exponent of the memberships, above 1."""

    m: float = 2.0


@dataclass(frozen=True, eq=False)
class FuzzyModel(SoftModel):
    """Centroids (k, d) and the exponent `m`. In a result, `merged_count` centroids duplicate an earlier one."""

    centroids: Floats
    m: float
    metric: Metric
    merged_count: int = 0

    @property
    def is_degenerate(self) -> bool:
        return self.merged_count > 0

    def get_centroids(self) -> Floats:
        return self.centroids

    def count_clusters(self, sizes: Ints) -> int:
        return len(self.centroids) - self.merged_count

    def compute_memberships(self, points: Floats) -> Floats:
        return compute_fuzzy_memberships(self.metric.compute_costs(self.centroids, points), self.m)

    def compute_point_weights(self, memberships: Floats) -> Floats:
        return memberships**self.m


def run_fuzzy_cmeans(points: Floats, parameters: FuzzyParameters) -> Iterator[Snapshot]:
    """Run fuzzy c-means on `points` (n, d), and yield its state after each phase."""
    m, metric = parameters.m, parameters.metric
    centroids = previous_centroids = parameters.initial_centroids
    recorder = TraceRecorder(len(points), len(centroids))
    distances, model = metric.compute_costs(centroids, points), FuzzyModel(centroids, m, metric)

    while True:
        # Compute each point's memberships. Its label is the cluster with the highest one.
        memberships = compute_fuzzy_memberships(distances, m)
        recorder.assign_labels(find_strongest_clusters(memberships))
        weights = model.compute_point_weights(memberships)
        cost = float(np.vdot(weights, distances))
        yield recorder.create_snapshot(ASSIGN, cost, model)

        if reason := parameters.get_robust_limit_reason(recorder.iteration, previous_centroids, centroids, distances):
            pairs = find_merged_pairs(centroids, memberships)
            # Near a saddle point, merged centroids separate by shifts that are below `tol` at first.
            if reason == "tol" and any(_is_separating(pair, previous_centroids, centroids) for pair in pairs):
                reason = "max_iter" if recorder.iteration > parameters.max_iter else None
            if reason:
                final_model = replace(model, merged_count=len(pairs)) if pairs else model
                yield recorder.create_snapshot(DONE, cost, final_model, stop_reason=reason)
                return

        # Move each centroid to the weighted mean of all the points.
        previous_centroids, centroids = centroids, compute_weighted_means(points, weights, centroids)
        distances, model = metric.compute_costs(centroids, points), FuzzyModel(centroids, m, metric)
        yield recorder.create_snapshot(UPDATE, float(np.vdot(weights, distances)), model)
        recorder.iteration += 1


def compute_fuzzy_memberships(squared_distances: Floats, m: float) -> Floats:
    """Compute memberships (k, n) that are proportional to 1 / distance^(2 / (m - 1))."""
    memberships = squared_distances + MIN_SQUARED_DISTANCE
    np.divide(memberships.min(axis=0), memberships, out=memberships)
    if m != 2:
        memberships **= 1 / (m - 1)
    memberships *= 1 / memberships.sum(axis=0)
    return memberships


def compute_weighted_means(points: Floats, weights: Floats, fallback: Floats) -> Floats:
    """Compute a mean of `points` for each row of `weights` (k, n). A row that sums to 0 keeps its `fallback`."""
    totals = weights.sum(axis=1, keepdims=True)
    means: Floats = np.divide(weights @ points, totals, out=fallback.copy(), where=totals > 1e-200)
    return make_read_only(means)


def find_merged_pairs(centroids: Floats, memberships: Floats) -> list[tuple[int, int]]:
    """Pair each centroid that duplicates an earlier one with that one: all points have nearly equal memberships."""
    pairs = []
    for index in range(1, len(centroids)):
        nearest_index = int(((centroids[:index] - centroids[index]) ** 2).sum(axis=1).argmin())
        difference = np.abs(memberships[index] - memberships[nearest_index]).max()
        if difference < MERGE_TOLERANCE * memberships[index].max():
            pairs.append((index, nearest_index))
    return pairs


def check_membership_count(n: int, d: int, k: int, parameters: CentroidParameters) -> None:
    """Raise `InputError` if a membership matrix of shape (k, n) exceeds `MAX_MEMBERSHIPS`."""
    if n * k > MAX_MEMBERSHIPS:
        raise InputError(f"{n:,} points with k={k} need {n * k:,} memberships; the limit is {MAX_MEMBERSHIPS:,}.")


def _is_separating(pair: tuple[int, int], previous_centroids: Floats, centroids: Floats) -> bool:
    before, after = (np.linalg.norm(each[pair[0]] - each[pair[1]]) for each in (previous_centroids, centroids))
    return bool(after > MIN_SEPARATION_RATIO * before)


def _get_pseudocode(metric: Metric, stop_reason: StopReason, has_boundaries: bool) -> tuple[str, ...]:
    return (
        mark_translatable("Pick k centroids"),
        # Translators: a line of pseudocode, of at most about 24 characters. Points get memberships.
        mark_translatable("Share each point"),
        STOP_LINES[stop_reason],
        # Translators: a line of pseudocode, of at most about 24 characters. It is the centroids that move.
        mark_translatable("Move to weighted means"),
    )


def _create_initial_model(points: Floats, parameters: FuzzyParameters) -> FuzzyModel:
    return FuzzyModel(parameters.initial_centroids, parameters.m, parameters.metric)


FUZZY_CMEANS = AlgorithmSpec(
    key="fuzzy_cmeans",
    name=mark_translatable("fuzzy c-means"),
    generate_snapshots=run_fuzzy_cmeans,
    phases=(ASSIGN, DONE, UPDATE),
    layer_names=frozenset({"centroids", "memberships"}),
    capabilities=CENTROID_CAPABILITIES | {Capability.SOFT_MEMBERSHIPS},
    get_pseudocode=_get_pseudocode,
    loop_lines=range(1, 4),
    distinctive_lines=(1,),
    objectives={"euclidean": WEIGHTED_COST},
    create_initial_model=_create_initial_model,
    check_size=check_membership_count,
)
