"""k-medoids in its alternating variant (Maranzana, 1963; Park and Jun, 2009), not PAM's swaps.

It differs from k-means in the update: each center moves to the member with the lowest total distance to the others.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kmeans_viz.algorithms.distances import Metric, assign_to_nearest
from kmeans_viz.algorithms.kmeans import K_MEANS, OBJECTIVES
from kmeans_viz.algorithms.lloyd import ASSIGN, BOUNDARIES, DONE, UPDATE
from kmeans_viz.algorithms.snapshot import CentroidModel, Snapshot, TraceRecorder
from kmeans_viz.algorithms.spec import (
    CENTROID_CAPABILITIES,
    AlgorithmSpec,
    Capability,
    HardAssignmentParameters,
)
from kmeans_viz.arrays import Floats, make_read_only, split_rows, take_rows
from kmeans_viz.errors import InputError
from kmeans_viz.i18n.translator import format_count, mark_translatable

MAX_MEDOID_POINTS = 200_000
MAX_EXHAUSTIVE_WORK = 10**10  # points² times columns, for trying every member
RELATIVE_TOLERANCE = 1e-11  # totals within this relative difference are equal
MIN_PRUNED_MEMBERS, MAX_PRUNED_COLUMNS = 150, 8  # with fewer members or more columns, trying every member is faster
CANDIDATE_BATCH_SIZE = 8  # members tried between updates of the lower bounds


def run_kmedoids(points: Floats, parameters: HardAssignmentParameters) -> Iterator[Snapshot]:
    """Run k-medoids on `points` (n, d), from `initial_centroids` among them, and yield its state after each phase."""
    medoids = previous_medoids = parameters.initial_centroids
    recorder, metric, cost = TraceRecorder(len(points), len(medoids)), parameters.metric, None

    while True:
        model = CentroidModel(medoids)
        yield recorder.create_snapshot(BOUNDARIES, cost, model)

        # Assign each point to its nearest medoid.
        labels, costs, tied_rows = assign_to_nearest(points, medoids, metric)
        changed_rows, old_labels, new_labels = recorder.assign_labels(labels, ties=tied_rows)
        totals = np.bincount(labels, metric.to_distances(costs), len(medoids))
        yield recorder.create_snapshot(ASSIGN, cost := float(totals.sum()), model)

        if reason := parameters.get_stop_reason(recorder.iteration, len(changed_rows), previous_medoids, medoids):
            yield recorder.create_snapshot(DONE, cost, model, stop_reason=reason)
            return

        # Find the medoid of each cluster whose members changed. The offset skips `UNASSIGNED`.
        previous_medoids, medoids = medoids, medoids.copy()
        for cluster in np.bincount(np.append(new_labels, old_labels) + 1)[1:].nonzero()[0]:
            members = take_rows(points, (labels == cluster).nonzero()[0])
            medoids[cluster], totals[cluster] = find_medoid(members, medoids[cluster], totals[cluster], metric)
        yield recorder.create_snapshot(UPDATE, cost := float(totals.sum()), CentroidModel(make_read_only(medoids)))
        recorder.iteration += 1


def find_medoid(members: Floats, medoid: Floats, total: float, metric: Metric) -> tuple[Floats, float]:
    """Return the member with the lowest total distance to the others, and that total.

    The current `medoid`, whose total distance is `total`, wins a tie.
    """
    n, d = members.shape
    if n > MIN_PRUNED_MEMBERS and d <= MAX_PRUNED_COLUMNS and not metric.is_precomputed:
        totals = _compute_pruned_totals(members, total, metric)
    else:
        members, totals = np.ascontiguousarray(members) if d > MAX_PRUNED_COLUMNS else members, np.empty(n)
        for rows in split_rows(n, n or 1):
            totals[rows] = metric.to_distances(metric.compute_costs(members[rows], members)).sum(axis=1)
    min_total = totals.min(initial=np.inf)
    if min_total >= total * (1 - RELATIVE_TOLERANCE):
        return medoid, total
    best_row = (totals <= min_total * (1 + RELATIVE_TOLERANCE)).argmax()
    return members[best_row], float(totals[best_row])


def _compute_pruned_totals(members: Floats, upper_bound: float, metric: Metric) -> Floats:
    """Compute each member's total distance to the others, or infinity if it provably is not the minimum.

    The total is a convex function of position, so its tangent plane at one member is a lower bound for all others.
    """
    totals, rows, lower_bounds = np.full(len(members), np.inf), np.arange(len(members)), np.zeros(len(members))
    while len(rows):
        candidates = take_rows(members, rows)
        offsets = metric.compute_costs(candidates.mean(axis=0)[None], candidates)[0]
        tried = np.sort(rows[offsets.argsort(kind="stable")[:CANDIDATE_BATCH_SIZE]])
        distances = metric.to_distances(metric.compute_costs(members[tried], members))
        totals[tried] = distances.sum(axis=1)
        upper_bound = min(upper_bound, totals[tried].min())
        gradients = _compute_gradients(members[tried], members, distances, metric)
        tangents = gradients @ candidates.T + (totals[tried] - (gradients * members[tried]).sum(axis=1))[:, None]
        lower_bounds = np.maximum(lower_bounds, tangents.max(axis=0))
        # A distance of 0 excludes the members just tried, and their duplicates.
        is_candidate = (lower_bounds <= upper_bound * (1 + 1e-6)) & distances[:, rows].all(axis=0)
        rows, lower_bounds = rows[is_candidate], lower_bounds[is_candidate]
    return totals


def _compute_gradients(positions: Floats, members: Floats, distances: Floats, metric: Metric) -> Floats:
    """Compute the gradient of the total distance at each position: the sum of the directions from the members."""
    if metric.distance_name == "manhattan":
        return np.array([np.sign(position - members).sum(axis=0) for position in positions])
    inverses = np.divide(1, distances, out=np.zeros_like(distances), where=distances > 0)
    return np.array([weights @ (position - members) for position, weights in zip(positions, inverses, strict=True)])


def _check_size(n: int, d: int, k: int, parameters: HardAssignmentParameters) -> None:
    max_exhaustive = min(round((MAX_EXHAUSTIVE_WORK / d) ** 0.5), MAX_MEDOID_POINTS)
    max_points = MAX_MEDOID_POINTS if d <= MAX_PRUNED_COLUMNS else max_exhaustive
    if n > max_points:
        raise InputError(f"k-medoids takes at most {max_points:,} points of {format_count(d, 'column')}, not {n:,}.")


K_MEDOIDS = AlgorithmSpec(
    key="kmedoids",
    name=mark_translatable("k-medoids"),
    generate_snapshots=run_kmedoids,
    phases=K_MEANS.phases,
    layer_names=K_MEANS.layer_names | {"medoids"},
    capabilities=CENTROID_CAPABILITIES | {Capability.BOUNDARIES, Capability.CENTERS_ON_POINTS},
    get_pseudocode=K_MEANS.get_pseudocode,
    loop_lines=K_MEANS.loop_lines,
    distinctive_lines=(4,),
    objectives={
        "euclidean": OBJECTIVES["precomputed"]._replace(term="‖x − mⱼ‖"),
        "manhattan": OBJECTIVES["manhattan"]._replace(term="‖x − mⱼ‖₁"),
        "precomputed": OBJECTIVES["precomputed"],
    },
    check_size=_check_size,
)
# A distance matrix has no distances to new points, and no space for boundaries to divide.
PRECOMPUTED_K_MEDOIDS = replace(
    K_MEDOIDS, capabilities=K_MEDOIDS.capabilities - {Capability.PREDICT, Capability.BOUNDARIES}
)
