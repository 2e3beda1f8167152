"""Methods that choose the initial centroids, and restarts: running from several and comparing their results.

"random" and "k-means++" sample as scikit-learn does, so that a seed gives the same initial centroids in both.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.random import RandomState

from kmeans_viz.algorithms.distances import (
    COST_TOLERANCE_FACTOR,
    MAX_NARROW_COLUMNS,
    DotProductDistances,
    Metric,
    compute_assigned_costs,
    limit_blas_threads,
)
from kmeans_viz.algorithms.kmeans import K_MEANS, KMeansParameters
from kmeans_viz.algorithms.metrics import normalize_rows
from kmeans_viz.algorithms.snapshot import Snapshot
from kmeans_viz.algorithms.spec import AlgorithmSpec, Capability, CentroidParameters, Parameters
from kmeans_viz.algorithms.trace import Initialization, Trace
from kmeans_viz.arrays import CHUNK_VALUES, Floats, Ints, make_read_only, split_rows, take_rows
from kmeans_viz.progress import track_progress

N_INIT, SEED = 10, 0
# An init method is tried if n * d * k * n_iter is at most its limit. An exact inertia allows faster iterations.
INERTIA_WORK_LIMITS = {"k-means++": 8_000_000, "random": 100_000}
DEFAULT_WORK_LIMITS = {"k-means++": 500_000}
FULL_BATCH_WORK_LIMIT = 30_000_000  # n * d * k
# Thresholds for `compute_objective_gap`. Soft runs converge asymptotically, so they need more than ROUNDING_GAP.
ROUNDING_GAP, CONVERGENCE_GAP, SMALL_GAP, LARGE_GAP = 1e-9, 1e-4, 1e-3, 0.05
MIN_VISIBLE_SHIFT = 0.005  # fraction of a column's range
MIN_ANIMATED_ROUNDS, MIN_IDLE_ROUNDS = 2, 3


def initialize_random_points(points: Floats, k: int, metric: Metric, rng: RandomState) -> Initialization:
    """Choose k distinct points at random."""
    rows = find_distinct_rows(points, sample_rows(len(points), k, rng), k)
    if len(rows) < k:  # two sampled rows hold the same point
        rows = find_distinct_rows(points, np.concatenate([rows, rng.permutation(len(points))]), k)
    return Initialization("random", points[rows], rows)


def initialize_uniform(points: Floats, k: int, metric: Metric, rng: RandomState) -> Initialization:
    """Sample k positions uniformly from the bounding box of the points."""
    centroids = rng.uniform(points.min(axis=0), points.max(axis=0), (k, points.shape[1]))
    return Initialization("uniform", normalize_rows(centroids) if metric.distance_name == "cosine" else centroids)


def initialize_random_partition(points: Floats, k: int, metric: Metric, rng: RandomState) -> Initialization:
    """Use the centers of k random groups of equal size, so that no group is empty."""
    return initialize_from_partition("partition", points, rng.permutation(len(points)) % k, metric)


def initialize_from_partition(method: str, points: Floats, labels: Ints, metric: Metric) -> Initialization:
    """Use the centers of the groups that `labels` (n,) defines."""
    centers = metric.compute_centers(points, labels, np.bincount(labels))
    for cluster in np.flatnonzero(np.isnan(centers[:, 0])):  # directions that cancel have no mean direction
        centers[cluster] = points[(labels == cluster).argmax()]
    return Initialization(method, centers, partition=labels.astype(np.int16))


def initialize_farthest_first(points: Floats, k: int, metric: Metric, rng: RandomState) -> Initialization:
    """Choose a random point, and then repeatedly the point farthest from those chosen."""
    rows, _ = _pick_sequentially(points, k, metric, rng, lambda costs: np.array([costs.argmax()]))
    return Initialization("farthest", points[rows], rows)


def initialize_kmeans_plus_plus(points: Floats, k: int, metric: Metric, rng: RandomState) -> Initialization:
    """Run greedy k-means++: for each centroid, sample a few candidates with probability proportional to their cost."""
    rows, candidates = _pick_sequentially(points, k, metric, rng, lambda costs: sample_candidates(costs, k, rng))
    return Initialization("k-means++", points[rows], rows, candidates)


INIT_METHODS: dict[str, Callable[[Floats, int, Metric, RandomState], Initialization]] = {
    "random": initialize_random_points,
    "uniform": initialize_uniform,
    "partition": initialize_random_partition,
    "farthest": initialize_farthest_first,
    "k-means++": initialize_kmeans_plus_plus,
}


def record_trace[P: Parameters](points: Floats, parameters: P, spec: AlgorithmSpec[P]) -> Trace[P]:
    """Run an algorithm that has no initial centroids on `points` (n, d)."""
    with limit_blas_threads(points.size):
        snapshots = tuple(track_progress(spec.generate_snapshots(points, parameters), "Clustering", "steps"))
    return Trace(points, parameters, None, spec, snapshots)


def run_restarts(
    points: Floats,
    initializations: Iterable[Initialization],
    parameters: CentroidParameters,
    spec: AlgorithmSpec = K_MEANS,
) -> list[Trace]:
    """Run an algorithm with `Capability.RESTARTS` on `points` (n, d), once from each of `initializations`."""

    def iter_snapshots() -> Iterator[tuple[Trace, Snapshot]]:
        for initialization in initializations:
            if spec.supports(Capability.CENTERS_ON_POINTS):
                initialization = snap_to_points(initialization, points, parameters.metric)
            restart_parameters = replace(parameters, initial_centroids=make_read_only(initialization.centroids))
            empty_trace = Trace(points, restart_parameters, initialization, spec, ())
            for snapshot in spec.generate_snapshots(points, restart_parameters):
                yield empty_trace, snapshot

    # One stream of snapshots gives all restarts one progress bar.
    with limit_blas_threads(points.size):
        groups = groupby(track_progress(iter_snapshots(), "Clustering", "steps"), itemgetter(0))
        return [replace(trace, snapshots=tuple(map(itemgetter(1), group))) for trace, group in groups]


def find_best_restart(traces: Sequence[Trace]) -> int:
    """Return the index of the best trace. As in scikit-learn, a later copy of a clustering never wins by rounding."""
    best_index = 0
    for index, trace in enumerate(traces):
        if trace.rank < traces[best_index].rank and not _is_duplicate(trace, traces[best_index]):
            best_index = index
    return best_index


def is_same_clustering(trace: Trace, other: Trace) -> bool:
    """Return whether two runs end with the same clusters, up to a permutation of the labels."""
    labels, other_labels = trace.compute_labels(), other.compute_labels()
    mapping = np.zeros(trace.k, np.intp)
    mapping[labels] = other_labels
    # With an empty cluster, `other` could merge two of the clusters of `trace`.
    has_same_count = np.count_nonzero(trace.final_snapshot.sizes) == np.count_nonzero(other.final_snapshot.sizes)
    return bool(has_same_count and (mapping[labels] == other_labels).all())


def snap_to_points(initialization: Initialization, points: Floats, metric: Metric) -> Initialization:
    """Move each centroid to the nearest point that no earlier centroid occupies."""
    if initialization.rows is not None:
        return initialization
    rows, is_occupied, has_moved = [], np.zeros(len(points), bool), False
    for centroid in initialization.centroids:
        costs = np.where(is_occupied, np.inf, metric.compute_costs(centroid[None], points)[0])
        rows.append(row := costs.argmin())
        is_occupied |= (points == points[row]).all(axis=1)
        has_moved |= bool(costs[row])
    method = "snapped" if has_moved and initialization.method == "given" else initialization.method
    return Initialization(method, points[rows], np.array(rows))


def find_distinct_rows(points: Floats, order: Ints, k: int) -> Ints:
    """Return the first k rows in `order` that hold distinct points, or all such rows if there are fewer."""
    if len(set(map(tuple, points[order[:k]].tolist()))) == k:
        return order[:k].astype(np.intp)
    distinct_rows: list[int] = []
    for chunk in split_rows(len(order), 64 * points.shape[1]):
        rows = order[chunk]
        candidates, is_new = points[rows], np.ones(len(rows), bool)
        for index in range(k):
            if index == len(distinct_rows):
                if not is_new.any():
                    break
                distinct_rows.append(rows[is_new.argmax()])
            is_new &= (candidates != points[distinct_rows[index]]).any(axis=1)
        if len(distinct_rows) == k:
            break
    return np.array(distinct_rows, np.intp)


def sample_rows(n: int, count: int, rng: RandomState) -> Ints:
    """Sample `count` of n rows without replacement, consuming `rng` as scikit-learn does."""
    if count == 1:  # the same sample as below, without the validation that takes most of the time
        cumulative = np.full(n, 1 / n).cumsum()
        return (cumulative / cumulative[-1]).searchsorted(rng.random_sample(1), side="right")
    return rng.choice(n, count, replace=False, p=np.full(n, 1 / n))


def sample_candidates(costs: Floats, k: int, rng: RandomState) -> Ints:
    """Sample the candidate rows for one of the k centroids of k-means++, in proportion to `costs` (n,)."""
    thresholds = rng.uniform(size=2 + int(np.log(k))) * costs.sum()
    return np.minimum(np.searchsorted(costs.cumsum(), thresholds), len(costs) - 1)


def _is_duplicate(trace: Trace, other: Trace) -> bool:
    """The labels determine the inertia, but another objective can be better for the same labels."""
    is_tied = trace.supports(Capability.INERTIA_OBJECTIVE) or np.isclose(trace.loss, other.loss, rtol=1e-5, atol=0)
    return bool(is_tied) and is_same_clustering(trace, other)


def _pick_sequentially(
    points: Floats, k: int, metric: Metric, rng: RandomState, get_candidates: Callable[[Floats], Ints]
) -> tuple[Ints, tuple[Ints, ...]]:
    """Pick a random row, then repeatedly the candidate that minimizes the inertia. Return rows and candidates."""
    candidates = [sample_rows(len(points), 1, rng)]
    rows = [candidates[0][0]]
    is_wide = points.shape[1] > MAX_NARROW_COLUMNS
    costs = metric.compute_costs(points[rows], np.ascontiguousarray(points) if is_wide else points)[0]
    is_large = k > 2 and points.size > CHUNK_VALUES // 2
    dot_products = DotProductDistances.from_points(points, metric) if is_large else None
    if is_wide:  # otherwise every pick would convert the points to row-major order
        points = dot_products.augmented_points[:, :-2] if dot_products else np.ascontiguousarray(points)
    for _ in range(1, k):
        candidates.append(get_candidates(costs))
        if dot_products:
            index, costs = _select_candidate_by_estimates(points[candidates[-1]], points, costs, metric, dot_products)
        else:
            index, costs = _select_candidate(points[candidates[-1]], points, costs, metric)
        rows.append(candidates[-1][index])
    return np.array(rows), tuple(candidates)


def _select_candidate(candidates: Floats, points: Floats, costs: Floats, metric: Metric) -> tuple[int, Floats]:
    """Return the index of the candidate that minimizes the sum of `costs`, and the costs with that candidate."""
    new_costs = np.empty((len(candidates), len(points)))
    for rows in split_rows(len(points), len(candidates)):
        np.minimum(metric.compute_costs(candidates, points[rows]), costs[rows], out=new_costs[:, rows])
    best_index = int(new_costs.sum(axis=1).argmin())
    return best_index, new_costs[best_index]


def _select_candidate_by_estimates(
    candidates: Floats, points: Floats, costs: Floats, metric: Metric, dot_products: DotProductDistances
) -> tuple[int, Floats]:
    """Like `_select_candidate`, but compute exact costs only where they may fall. `costs` is overwritten."""
    with limit_blas_threads(points.size):
        estimates = dot_products.compute_weights(candidates) @ dot_products.augmented_points.T
    upper_bounds = costs + dot_products.error_bound
    totals = np.minimum(estimates, upper_bounds, out=estimates).sum(axis=1)
    best_index = int(totals.argmin())
    max_tied_total = totals[best_index] * COST_TOLERANCE_FACTOR + len(points) * dot_products.error_bound
    best_candidates = candidates[totals <= max_tied_total]
    if len(best_candidates) > 1:
        return _select_candidate(candidates, points, costs, metric)
    nearer_rows = (estimates[best_index] < upper_bounds).nonzero()[0]
    for chunk in split_rows(len(nearer_rows), points.shape[1]):
        rows = nearer_rows[chunk]
        batch = take_rows(dot_products.augmented_points, rows)[:, :-2]
        exact_costs = compute_assigned_costs(batch, best_candidates, np.zeros_like(rows), metric)
        costs[rows] = np.minimum(exact_costs, costs[rows])
    return best_index, costs


# How good a result is: a comparison with restarts, where those are cheap


class RestartSummary(NamedTuple):
    """The results of other starts on the same problem. It is empty if none were tried."""

    objectives: tuple[float, ...] = ()  # the final objective of each
    better_init: str = ""  # an init method that, with N_INIT and SEED, gives a better result than the run's
    best_objective: float = 0.0  # the objective of that result
    contrast_trace: Trace | None = None  # the best restart if clearly better, or else the worst if clearly worse
    is_beaten: bool = False  # whether any restart is better, even one that `n_init` would not select
    full_batch_trace: Trace | None = None  # for mini-batches, instead of restarts: k-means from the same start


_summary_cache: WeakKeyDictionary[Trace, RestartSummary] = WeakKeyDictionary()


def get_restart_summary(trace: Trace) -> RestartSummary:
    """Return the summary for `trace`. It is cached, because each set of options makes a new context."""
    if not trace.supports(Capability.RESTARTS):
        return RestartSummary()
    if trace not in _summary_cache:
        _summary_cache[trace] = (_run_full_batch if trace.supports(Capability.BATCHES) else _try_restarts)(trace)
    return _summary_cache[trace]


def compute_objective_gap(trace: Trace, objective: float) -> float:
    """Return how much better `objective` is than that of `trace`: relative, or per point for a log-likelihood."""
    if trace.spec.get_objective(trace.metric).is_maximized:
        return (objective - trace.objective) / len(trace.points)
    return 1 - objective / trace.objective if trace.objective else -objective


def find_first_idle_round(trace: Trace) -> int:
    """Return the round from which a soft run's centroids and objective no longer visibly change.

    If there is no such round, or too few follow it to be worth skipping, return one past the last round.
    """
    final, end_round = trace.final_snapshot, trace.final_snapshot.iteration + 1
    if not trace.supports(Capability.SOFT_MEMBERSHIPS):
        return end_round
    min_shifts = MIN_VISIBLE_SHIFT * np.ptp(trace.points, axis=0)
    min_shifts[min_shifts == 0] = np.inf
    visible_rounds = (
        snapshot.iteration
        for snapshot in trace.snapshots
        if abs(compute_objective_gap(trace, snapshot.objective or 0)) > SMALL_GAP
        or (np.abs(snapshot.centroids - final.centroids) > min_shifts).any()
    )
    first_round = max([MIN_ANIMATED_ROUNDS, *visible_rounds]) + 1
    return first_round if first_round + MIN_IDLE_ROUNDS <= end_round else end_round


def _run_full_batch(trace: Trace) -> RestartSummary:
    if trace.initialization is None or trace.points.size * trace.k > FULL_BATCH_WORK_LIMIT:
        return RestartSummary()
    (full_batch,) = run_restarts(trace.points, [trace.initialization], KMeansParameters(metric=trace.metric))
    return RestartSummary((full_batch.objective,), full_batch_trace=full_batch)


def _try_restarts(trace: Trace) -> RestartSummary:
    others, better_init, best = list[Trace](), "", trace
    min_gap = CONVERGENCE_GAP if trace.supports(Capability.SOFT_MEMBERSHIPS) else ROUNDING_GAP
    work_limits = INERTIA_WORK_LIMITS if trace.supports(Capability.INERTIA_OBJECTIVE) else DEFAULT_WORK_LIMITS
    for init, work_limit in work_limits.items():
        if trace.k == 1 or trace.points.size * trace.k * trace.n_iter > work_limit:
            continue
        rng = np.random.RandomState(SEED)
        initializations = [INIT_METHODS[init](trace.points, trace.k, trace.metric, rng) for _ in range(N_INIT)]
        restarts = run_restarts(trace.points, initializations, trace.parameters, trace.spec)
        others += [restart for restart in restarts if not _has_same_start(restart, trace)]
        selected = restarts[find_best_restart(restarts)]
        if _is_better(selected, best, min_gap):
            best, better_init = selected, init
    others = [other for other in others if other is best or not other.final_snapshot.collapsed]
    worst = max([trace, *others], key=lambda other: other.loss)
    is_clearly_worse = compute_objective_gap(trace, worst.objective) < -LARGE_GAP and not trace.final_snapshot.collapsed
    local_optimum = worst if is_clearly_worse and worst.has_converged else None
    return RestartSummary(
        tuple(other.objective for other in others),
        better_init,
        best.objective,
        best if _is_better(best, trace, SMALL_GAP) else local_optimum,
        is_beaten=any(_is_better(other, trace, min_gap) for other in others),
    )


def _has_same_start(trace: Trace, other: Trace) -> bool:
    assert trace.initialization is not None and other.initialization is not None
    return np.array_equal(trace.initialization.centroids, other.initialization.centroids)


def _is_better(trace: Trace, other: Trace, min_gap: float) -> bool:
    if bool(trace.final_snapshot.collapsed) != bool(other.final_snapshot.collapsed):
        return trace.rank < other.rank
    return compute_objective_gap(other, trace.objective) > min_gap
