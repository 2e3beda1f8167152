"""Mini-batch k-means (Sculley, 2010): each iteration examines a small random sample of the points.

A centroid is the mean of every point assigned to it so far, so its shifts shrink as those accumulate.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from kmeans_viz.algorithms.distances import Metric, TieBreaker, assign_to_nearest
from kmeans_viz.algorithms.kmeans import K_MEANS, OBJECTIVES
from kmeans_viz.algorithms.snapshot import (
    ASSIGN_PHASE,
    DONE_PHASE,
    UPDATE_PHASE,
    CentroidModel,
    Snapshot,
    StopReason,
    TraceRecorder,
)
from kmeans_viz.algorithms.spec import CENTROID_CAPABILITIES, AlgorithmSpec, Capability, CentroidParameters
from kmeans_viz.arrays import Floats, make_read_only, sum_by_label, take_rows
from kmeans_viz.i18n.translator import mark_translatable

ASSIGN = replace(ASSIGN_PHASE, line=1, has_boundaries=True)
UPDATE = replace(UPDATE_PHASE, line=2)
DONE = replace(DONE_PHASE, line=3, has_boundaries=True)
ESTIMATED_INERTIA = OBJECTIVES["euclidean"]._replace(
    description=mark_translatable("estimated from each batch"), exact_description=OBJECTIVES["euclidean"].description
)


@dataclass(frozen=True, eq=False, kw_only=True)
class MiniBatchParameters(CentroidParameters):
    """The parameters of mini-batch k-means. `batch_size` is at most the number of points."""

    batch_size: int
    batch_seed: int = 0


@dataclass(eq=False, slots=True)
class MiniBatchModel(CentroidModel):
    """The centroids after an update, and the fraction (k,) of the way to its batch mean that each one moved."""

    learning_rates: Floats = field(kw_only=True)


def run_minibatch_kmeans(points: Floats, parameters: MiniBatchParameters) -> Iterator[Snapshot]:
    """Run mini-batch k-means on `points` (n, d), and yield its state after each phase."""
    centroids = previous_centroids = parameters.initial_centroids
    n, k, metric, rng = len(points), len(centroids), parameters.metric, np.random.default_rng(parameters.batch_seed)
    recorder, tie_breaker = TraceRecorder(n, k), TieBreaker(points, metric)
    total_counts, distances = np.zeros(k), np.empty((k, 0))

    while not (
        reason := parameters.get_robust_limit_reason(recorder.iteration, previous_centroids, centroids, distances)
    ):
        # Assign a batch. Its inertia, scaled to n points, estimates the inertia of the data.
        rows = make_read_only(rng.choice(n, parameters.batch_size, replace=False, shuffle=False))
        batch = take_rows(points, rows)
        distances = metric.compute_costs(centroids, batch)
        labels, costs, _ = tie_breaker.find_nearest(distances, centroids, batch)
        recorder.assign_labels(labels, rows)
        estimate = float(costs.sum()) * n / len(rows)
        yield recorder.create_snapshot(ASSIGN, estimate, CentroidModel(centroids), active_rows=rows)

        # Move each centroid toward the mean of its new points, by their fraction of all its points so far.
        counts = np.bincount(labels, minlength=k)
        total_counts += counts
        point_weights = 1 / np.maximum(total_counts, 1)
        residuals = sum_by_label(batch, labels, k) - counts[:, None] * centroids
        previous_centroids, centroids = centroids, make_read_only(centroids + point_weights[:, None] * residuals)
        model = MiniBatchModel(centroids, learning_rates=counts * point_weights)
        yield recorder.create_snapshot(UPDATE, estimate, model, active_rows=rows)
        recorder.iteration += 1

    labels, costs, _ = assign_to_nearest(points, centroids, metric)
    recorder.assign_labels(labels)
    yield recorder.create_snapshot(DONE, float(costs.sum()), CentroidModel(centroids), stop_reason=reason)


def _get_pseudocode(metric: Metric, stop_reason: StopReason, has_boundaries: bool) -> tuple[str, ...]:
    return (
        mark_translatable("Pick k centroids"),
        # Translators: a line of pseudocode, of at most about 24 characters.
        mark_translatable("Assign a random batch"),
        # Translators: a line of pseudocode, of at most about 24 characters. Centroids go part of the way.
        mark_translatable("Move towards its means"),
        # Translators: a line of pseudocode, of at most about 24 characters. It follows the loop.
        mark_translatable("Last, assign all points"),
    )


MINIBATCH_KMEANS = AlgorithmSpec(
    key="minibatch_kmeans",
    name=mark_translatable("mini-batch k-means"),
    generate_snapshots=run_minibatch_kmeans,
    phases=(ASSIGN, UPDATE, DONE),
    layer_names=K_MEANS.layer_names | {"batch"},
    capabilities=CENTROID_CAPABILITIES | {Capability.BOUNDARIES, Capability.BATCHES},
    get_pseudocode=_get_pseudocode,
    loop_lines=range(1, 3),
    distinctive_lines=(1, 2),
    objectives={"euclidean": ESTIMATED_INERTIA},
    objective_key=K_MEANS.key,
)
