"""Distances from points to centroids, and nearest-centroid assignment with exact ties.

The cost of a point at a centroid is its term in the objective: the squared distance for the Euclidean metric, and
otherwise the distance.

1000.2 is midway between 1000.1 and 1000.3, but binary floating point represents none of the three. So each coordinate
is treated as an interval as wide as its rounding error, and two distances tie if their intervals overlap.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from threading import Lock
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.spatial.distance import cdist
lazy from threadpoolctl import ThreadpoolController

from kmeans_viz.arrays import CHUNK_VALUES, NO_ROWS, Floats, Ints, split_rows
from kmeans_viz.limits import MAX_MAGNITUDE

EPSILON = float(np.finfo(float).eps)
MAX_NARROW_COLUMNS = 4  # up to this many columns, numpy computes distances faster than scipy
MAX_VARIANCE_RATIO = 10  # of the data's variance to the upper quartile of squared distances to the nearest centroid

COST_TOLERANCE_FACTOR = 1 + 1e-12  # for the rounding of a centroid far from the point, and of the sum over columns
MAX_SUMMED_POINTS = 4096  # for more, the worst-case rounding error of a mean would turn real differences into ties
NEAR_TIE_TOLERANCE = 1e-6  # costs within this relative difference are recomputed with intervals
DESCENDING_BYTES = ~np.arange(256, dtype=np.uint8)[:, None]

MIN_DOT_PRODUCT_SIZE = 1_000  # points times columns
MAX_NORM_RATIO = 1e7  # of the largest |x|² to the lower quartile of squared distances between points
SPACING_SAMPLE_SIZE = 32
MIN_THREADED_SIZE = 1_000  # BLAS uses one thread anyway for arrays with at most this many values

# threadpoolctl lets only the thread that set a process-wide limit restore it, and releases that ownership only at the
# end of a `with` block. So of concurrent callers, only the one that holds this lock changes the limit.
_blas_limit_lock = Lock()


@dataclass(frozen=True)
class Metric:
    """A distance, and the kind of center that an update computes.

    The cosine metric expects unit vectors, for which one minus the cosine is half the squared Euclidean distance.

    Attributes
    ----------
    compute_centers
        Takes points (n, d), labels (n,) and sizes (k,). Returns centers (k, d), with NaN for an empty cluster.
    input_error, point_count
        The rounding error of each column, and the size of the data. Tie detection needs both.
    matrix
        Only for "precomputed": the distances, shape (n, n). A point then has one coordinate, its index in `matrix`.
    """

    distance_name: Literal["euclidean", "manhattan", "cosine", "precomputed"]
    center_name: Literal["mean", "median", "mean direction", "medoid"]
    compute_centers: Callable[[Floats, Ints, Ints], Floats]
    input_error: Floats | float = field(default=0.0, compare=False)
    point_count: int = field(default=0, compare=False)
    matrix: Floats | None = field(default=None, compare=False, repr=False)

    @property
    def is_precomputed(self) -> bool:
        """Whether the points have only distances, and no coordinates."""
        return self.matrix is not None

    def compute_costs(self, centroids: Floats, points: Floats) -> Floats:
        """Compute the cost of every point at every centroid, shape (k, n)."""
        if self.matrix is not None:
            return self.matrix[centroids.astype(np.intp), points.T.astype(np.intp)]
        # scipy is faster only with many columns, takes longer to import than most runs take, and is absent in Pyodide.
        is_small = points.shape[1] <= MAX_NARROW_COLUMNS or points.size * len(centroids) <= CHUNK_VALUES
        if is_small or sys.platform == "emscripten":
            return self.reduce_differences(points.T[:, None, :] - np.ascontiguousarray(centroids.T)[:, :, None])
        scipy_metric = "cityblock" if self.distance_name == "manhattan" else "sqeuclidean"
        return self._scale_costs(cdist(centroids, np.ascontiguousarray(points), scipy_metric))

    def reduce_differences(self, differences: Floats) -> Floats:
        """Reduce coordinate differences of shape (d, ...) to costs of shape (...). `differences` is overwritten."""
        (np.abs if self.distance_name == "manhattan" else np.square)(differences, out=differences)
        return self._scale_costs(differences[0] + differences[1] if len(differences) == 2 else differences.sum(axis=0))

    def to_distances(self, costs: Floats) -> Floats:
        """Convert costs to the distances that captions quote. Only Euclidean costs are squares."""
        return np.sqrt(costs) if self.distance_name == "euclidean" else costs

    def from_distances(self, distance: float) -> float:
        """Invert `to_distances`."""
        return distance * distance if self.distance_name == "euclidean" else distance

    def to_lengths(self, costs: Floats) -> Floats:
        """Convert costs to a scale that satisfies the triangle inequality."""
        return costs if self.distance_name == "manhattan" else np.sqrt(costs)

    def _scale_costs(self, costs: Floats) -> Floats:
        return costs / 2 if self.distance_name == "cosine" else costs


class Assignment(NamedTuple):
    """Each point's nearest centroid and its cost there, and the points with more than one nearest centroid."""

    labels: Ints
    costs: Floats
    tied_rows: Ints


class TieBreaker:
    """Finds the nearest centroid for any subset of `points`. A tie goes to the lowest index.

    `error_bound` is the maximum error of the costs, if they are estimates. Near ties are recomputed in any case.
    """

    def __init__(self, points: Floats, metric: Metric, error_bound: float = 0.0) -> None:
        self.metric = metric
        max_magnitudes = np.maximum(points.max(axis=0, initial=0), -points.min(axis=0, initial=0))
        max_errors = 2 * _compute_rounding_error(max_magnitudes, min(metric.point_count, MAX_SUMMED_POINTS), metric)
        error_cost = metric.reduce_differences(max_errors[:, None])
        # The maximum difference between two tied distances.
        self.margin = float(metric.to_lengths(error_cost)[0]) + 2 * error_bound**0.5
        # (distance + margin)² <= (1 + t) distance² + (1 + 1 / t) margin² for any t > 0, which avoids square roots.
        self._cost_margin = float(error_cost[0]) * (1 + 1 / NEAR_TIE_TOLERANCE) + 2 * error_bound

    def find_nearest(self, costs: Floats, centroids: Floats, points: Floats) -> Assignment:
        """Compute `costs.argmin(axis=0)` for `costs` (k, n), with ties as in exact arithmetic.

        `points` may be rows of `DotProductDistances.augmented_points`.
        """
        min_costs = np.minimum.reduce(costs)
        is_nearest = costs <= min_costs * (1 + 2 * NEAR_TIE_TOLERANCE) + self._cost_margin
        if np.count_nonzero(is_nearest) == len(points):
            return Assignment(find_first_true(is_nearest), min_costs, NO_ROWS)
        near_ties = np.flatnonzero(is_nearest.sum(axis=0, dtype=np.int16) > 1)
        exact_mask = compute_nearest_mask(points[near_ties, : centroids.shape[1]], centroids, self.metric)
        is_nearest[:, near_ties] = exact_mask
        labels = find_first_true(is_nearest)
        min_costs[near_ties] = costs[labels[near_ties], near_ties]
        return Assignment(labels, min_costs, near_ties[exact_mask.sum(axis=0) > 1])


class DotProductDistances:
    """Estimates of costs as -2 c·x + |c|² + |x|², which one matrix product gives for all pairs.

    A point is augmented to (x, 1, |x|²), and a centroid becomes the weights (-2c, |c|², 1). This is many times faster
    than summing squared differences, but loses digits to cancellation. So callers allow for `error_bound`, and
    recompute near ties.
    """

    def __init__(self, points: Floats, metric: Metric) -> None:
        n, d = points.shape
        self.augmented_points = augmented = np.empty((n, d + 2))
        augmented[:, :d], augmented[:, d], augmented[:, -1] = points, 1, _compute_squared_norms(points)
        self.max_squared_norm = float(augmented[:, -1].max())
        # A centroid far longer than any point has a larger error, but one that is small relative to its cost.
        self.error_bound = 16 * (d + 4) * EPSILON * self.max_squared_norm
        self.scale = 0.5 if metric.distance_name == "cosine" else 1.0

    @classmethod
    def from_points(cls, points: Floats, metric: Metric) -> DotProductDistances | None:
        """Return None for few points, for the Manhattan metric, or if an outlier makes `error_bound` too large."""
        if points.size <= MIN_DOT_PRODUCT_SIZE or metric.distance_name == "manhattan":
            return None
        estimator, sample = cls(points, metric), points[:: len(points) // SPACING_SAMPLE_SIZE + 1]
        spacings = np.sort(_compute_squared_norms(sample - sample[np.arange(len(sample)) - 1]))
        return estimator if estimator.max_squared_norm < MAX_NORM_RATIO * spacings[len(spacings) // 4] else None

    @property
    def bias(self) -> float:
        """What `compute_weights` adds to every cost, so that rounding cannot make an estimate too low."""
        return self.scale * self.error_bound / 2

    def compute_weights(self, centroids: Floats) -> Floats:
        """Compute weights (k, d + 2). Times an augmented point they give its costs, at most `error_bound` too high."""
        weights = np.empty((len(centroids), self.augmented_points.shape[1]))
        weights[:, :-2] = -2 * centroids
        weights[:, -2] = np.vecdot(centroids, centroids) + self.error_bound / 2
        weights[:, -1] = 1
        return weights if self.scale == 1 else weights * self.scale


def replace_nonfinite(centroids: Floats) -> Floats:
    """Return `centroids` with each NaN or huge coordinate at `MAX_MAGNITUDE`, so that it is nearest to no point."""
    return np.nan_to_num(centroids, nan=MAX_MAGNITUDE).clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)


def assign_to_nearest(points: Floats, centroids: Floats, metric: Metric) -> Assignment:
    """Assign each of `points` (n, d) to the nearest of `centroids` (k, d). A tie goes to the lowest index."""
    n, tie_breaker = len(points), TieBreaker(points, metric)
    labels, costs, is_tied = np.empty(n, np.intp), np.empty(n), np.zeros(n, bool)
    for rows in split_rows(n, len(centroids)):
        chunk_costs = metric.compute_costs(centroids, points[rows])
        labels[rows], costs[rows], tied_rows = tie_breaker.find_nearest(chunk_costs, centroids, points[rows])
        is_tied[rows][tied_rows] = True
    return Assignment(labels, costs, np.flatnonzero(is_tied))


def compute_distance_matrix(points: Floats, metric: Metric) -> Floats:
    """Compute the distance between every two of `points`, as a new array of shape (n, n)."""
    distances = np.empty((len(points), len(points)))
    for rows in split_rows(len(points), len(points)):
        distances[rows] = metric.to_distances(metric.compute_costs(points[rows], points))
    return distances


def compute_assigned_costs(points: Floats, centroids: Floats, labels: Ints, metric: Metric) -> Floats:
    """Compute the cost of each point at the centroid that `labels` gives it, shape (n,)."""
    if metric.is_precomputed:
        return metric.compute_costs(centroids, points)[labels, np.arange(len(points))]
    costs = np.empty(len(points))
    for rows in split_rows(*points.shape):
        differences = centroids.T.take(labels[rows], axis=1)
        differences -= points.T[:, rows]
        costs[rows] = metric.reduce_differences(differences)
    return costs


def compute_nearest_mask(points: Floats, centroids: Floats, metric: Metric) -> NDArray[np.bool_]:
    """Compute whether each centroid is, or ties with, each point's nearest, shape (k, n). Pass `Trace.metric`."""
    if metric.is_precomputed:
        costs = metric.compute_costs(centroids, points)
        return np.asarray(costs <= costs.min(axis=0) * COST_TOLERANCE_FACTOR)
    is_nearest = np.empty((len(centroids), len(points)), bool)
    summed_count = min(metric.point_count, MAX_SUMMED_POINTS)
    for rows in split_rows(len(points), centroids.size):
        differences = np.abs(points[rows].T[:, None, :] - centroids.T[:, :, None])
        error = _compute_rounding_error(np.abs(points[rows]), summed_count, metric).T[:, None, :]
        lower_bounds = metric.reduce_differences(np.maximum(differences - error, 0))
        upper_bounds = metric.reduce_differences(differences + error)
        is_nearest[:, rows] = lower_bounds <= upper_bounds.min(axis=0) * COST_TOLERANCE_FACTOR
    return is_nearest


def detect_moved_centroids(
    before: Floats, after: Floats, points: Floats, labels: Ints, metric: Metric
) -> NDArray[np.bool_]:
    """Compute whether each centroid moved by more than the rounding error of its cluster's center, shape (k,)."""
    k, shifts = len(before), np.abs(after - before)
    sizes = np.maximum(np.bincount(labels, minlength=k), 1)[:, None]
    # The column with the largest shift nearly always decides, which saves a pass over the other columns.
    magnitudes, main_columns = np.full(before.shape, np.inf), shifts.argmax(axis=1)
    values = np.abs(points[np.arange(len(points)), main_columns[labels]])
    magnitudes[np.arange(k), main_columns] = np.bincount(labels, values, k) / sizes[:, 0]
    has_moved = np.logical_or.reduce(shifts > _compute_rounding_error(magnitudes, sizes, metric), axis=1)
    for cluster in np.flatnonzero(~has_moved & shifts.any(axis=1)):
        means = np.abs(points[labels == cluster]).sum(axis=0) / sizes[cluster]
        has_moved[cluster] = (shifts[cluster] > _compute_rounding_error(means, sizes[cluster], metric)).any()
    return has_moved


def compute_variance_cap(squared_distances: Floats) -> float:
    """Compute an upper bound for a variance, robust to outliers, from squared distances to the nearest centroid."""
    positive = squared_distances[squared_distances > 0]
    return MAX_VARIANCE_RATIO * float(np.quantile(positive, 0.75, method="lower")) if len(positive) else np.inf


def find_first_true(mask: NDArray[np.bool_]) -> Ints:
    """Compute `mask.argmax(axis=0)` for at most 256 rows, several times faster if there are many columns."""
    if mask.shape[1] < 400:
        return mask.argmax(axis=0)
    highest = np.maximum.reduce(mask.view(np.uint8) * DESCENDING_BYTES[: len(mask)])
    return (~highest).astype(np.intp)


@contextmanager
def limit_blas_threads(value_count: int) -> Iterator[None]:
    """Run matrix products on one thread, for work on an array with `value_count` values.

    The products are many and short. On a busy machine, synchronizing threads at each one is tens of times slower.
    """
    with ExitStack() as stack:
        is_threaded = value_count > MIN_THREADED_SIZE and sys.platform != "emscripten"
        if is_threaded and _blas_limit_lock.acquire(blocking=False):
            stack.callback(_blas_limit_lock.release)
            if max(original_counts := _get_thread_counts(), default=1) > 1:
                limiter = _get_blas_controller().limit(limits=1)
                if _get_thread_counts() != original_counts:  # otherwise another thread owns the limit and restores it
                    stack.enter_context(limiter)
        yield


def _get_thread_counts() -> list[int]:
    return [pool["num_threads"] for pool in _get_blas_controller().info()]


@cache
def _get_blas_controller() -> Any:
    return ThreadpoolController().select(user_api="blas")


def _compute_rounding_error(magnitudes: Floats, summed_count: Ints | int, metric: Metric) -> Floats:
    """Bound the error of a difference of coordinates with `magnitudes`, one being a mean of `summed_count` points."""
    return metric.input_error + EPSILON * (4 + summed_count / 4) * magnitudes


def _compute_squared_norms(vectors: Floats) -> Floats:
    squared_norms: Floats = np.einsum("ij,ij->i", vectors, vectors)
    return squared_norms
