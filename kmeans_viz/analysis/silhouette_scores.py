"""Silhouette coefficients (Rousseeuw, 1987), computed in tiles so that memory does not grow as n².

a = a point's mean distance to the other points of its cluster
b = its mean distance to the points of the nearest other cluster
s = (b - a) / max(a, b), or 0 for the only point of a cluster
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
lazy from scipy.spatial.distance import cdist

from kmeans_viz.algorithms.distances import (
    MAX_NARROW_COLUMNS,
    MIN_DOT_PRODUCT_SIZE,
    DotProductDistances,
    Metric,
    limit_blas_threads,
)
from kmeans_viz.arrays import Floats, Ints
from kmeans_viz.progress import track_progress

MAX_UNSAMPLED_POINTS = 10_000  # above this, only a sample is scored, though against every point
MIN_SAMPLE_SIZE = 2_000
TILE_SIZE = 320  # points along each side of a tile of the distance matrix
MAX_SUM_COUNT = 1 << 22  # (cluster, scored point) sums in memory at once
MIN_RELATIVE_COST = 1e-4  # of the largest squared norm; a dot product loses too many digits of a smaller cost
SCIPY_METRICS = {"euclidean": "euclidean", "manhattan": "cityblock", "cosine": "sqeuclidean"}


def select_scored_points(point_count: int) -> Ints:
    """Return the sorted indices of the points to score: all of them, or a deterministic sample."""
    if point_count <= MAX_UNSAMPLED_POINTS:
        return np.arange(point_count)
    sample_size = max(MAX_UNSAMPLED_POINTS**2 // point_count, MIN_SAMPLE_SIZE)
    return np.sort(np.random.RandomState(0).permutation(point_count)[:sample_size])


def has_silhouettes(labels: Ints) -> bool:
    """Return True if every point has a cluster, and there are from 2 to n - 1 non-empty clusters."""
    return bool(labels.min(initial=0) >= 0) and 1 < int(np.count_nonzero(np.bincount(labels))) < len(labels)


def compute_distances(rows: Floats, points: Floats, metric: Metric) -> Floats:
    """Return distances of shape (len(rows), len(points)). For this many pairs, SciPy is 4 times as fast as `metric`."""
    if metric.is_precomputed:
        return metric.compute_costs(rows, points)
    distances: Floats = cdist(rows, points, SCIPY_METRICS[metric.distance_name])
    return distances / 2 if metric.distance_name == "cosine" else distances  # the points are unit vectors


def compute_silhouette(a: Floats, b: Floats, is_singleton: NDArray[np.bool]) -> Floats:
    larger = np.maximum(a, b)
    return np.where(is_singleton, 0.0, (b - a) / np.where(larger, larger, 1))


def compute_silhouettes(points: Floats, clusterings: Sequence[Ints], metric: Metric, scored: Ints) -> Floats:
    """Return the silhouettes of `points[scored]`, shape (len(clusterings), len(scored)), in one pass."""
    # Each clustering's labels are offset, so that every cluster has a unique index.
    offsets = np.cumsum([0, *(int(labels.max()) + 1 for labels in clusterings)])
    if offsets[-1] * len(scored) > MAX_SUM_COUNT and (split := len(clusterings) // 2):
        halves = clusterings[:split], clusterings[split:]
        return np.vstack([compute_silhouettes(points, half, metric, scored) for half in halves])
    clusters = np.array(clusterings, np.int32) + offsets[:-1, None].astype(np.int32)
    sizes = np.concatenate([np.bincount(labels) for labels in clusterings])

    # Scored points sort first, and points with the same clusters are adjacent.
    is_unscored = np.ones(len(points), bool)
    is_unscored[scored] = False
    order = np.lexsort([*clusters, is_unscored])
    with limit_blas_threads(len(points) * len(scored)):
        sums = _sum_distances(points, clusters, order, len(scored), metric)

    assigned, columns = clusters[:, order[: len(scored)]], np.arange(len(scored))
    a = sums[assigned, columns] / np.maximum(sizes[assigned] - 1, 1)
    sums /= np.maximum(sizes, 1)[:, None]
    sums[assigned, columns] = sums[sizes == 0] = np.inf
    b = np.minimum.reduceat(sums, offsets[:-1])
    return compute_silhouette(a, b, sizes[assigned] == 1)[:, np.argsort(order[: len(scored)])]


def _sum_distances(points: Floats, clusters: Ints, order: Ints, scored_count: int, metric: Metric) -> Floats:
    """Return each cluster's summed distances to each of the first `scored_count` points in `order`."""
    sums, mean = np.zeros((int(clusters.max()) + 1, scored_count)), points.mean(axis=0)
    edges = [*range(0, scored_count, TILE_SIZE), *range(scored_count, len(points), TILE_SIZE), len(points)]
    scored_chunks: list[tuple[slice, _Chunk]] = []
    for start, stop in track_progress(pairwise(edges), "Silhouettes", "chunks", len(edges) - 1):
        rows, is_scored = order[start:stop], start < scored_count
        chunk = _Chunk(points[rows], clusters[:, rows], mean, metric)
        if is_scored:
            scored_chunks.append((slice(start, stop), chunk))
        for other_columns, other in scored_chunks:
            distances = chunk.compute_tile(other)
            sums[chunk.clusters, other_columns] += chunk.sum_by_cluster(distances)
            if is_scored and other is not chunk:  # the distance matrix is symmetric
                sums[other.clusters, start:stop] += other.sum_by_cluster(distances.T)
    return sums


class _Chunk:
    """The points along one side of a tile. `clusters` has shape (clusterings, len(points))."""

    def __init__(self, points: Floats, clusters: Ints, mean: Floats, metric: Metric) -> None:
        self._points, self._metric = points, metric
        self._products = DotProductDistances(points - mean, metric)
        self._weights = self._products.compute_weights(points - mean)
        # Points that share their cluster in every clustering form a block, whose distances are summed only once.
        starts_block = np.diff(clusters, prepend=-1).any(axis=0)
        blocks = starts_block.cumsum() - 1
        block_indices = np.arange(blocks[-1] + 1)
        self.clusters, block_clusters = np.unique(clusters[:, starts_block], return_inverse=True)
        self._block_points = (blocks == block_indices[:, None]).astype(float)
        self._cluster_blocks = np.zeros((len(self.clusters), len(block_indices)))
        self._cluster_blocks[block_clusters.reshape(len(clusters), -1), block_indices] = 1

    def sum_by_cluster(self, distances: Floats) -> Floats:
        """Return, for each of `self.clusters`, the sum of its points' rows of `distances`."""
        sums: Floats = np.linalg.multi_dot([self._cluster_blocks, self._block_points, distances])
        return sums

    def compute_tile(self, other: _Chunk) -> Floats:
        """Return the distances from these points (rows) to those of `other` (columns)."""
        is_small = self._points.shape[1] <= MAX_NARROW_COLUMNS or self._points.size <= MIN_DOT_PRODUCT_SIZE
        if is_small or self._metric.distance_name == "manhattan":
            return compute_distances(self._points, other._points, self._metric)
        costs = self._weights @ other._products.augmented_points.T
        costs -= self._products.bias
        if other is self:
            np.fill_diagonal(costs, np.inf)
        max_squared_norm = max(self._products.max_squared_norm, other._products.max_squared_norm)
        is_inexact = costs.min(axis=0) <= MIN_RELATIVE_COST * max_squared_norm
        costs[:, is_inexact] = 0
        if other is self:
            np.fill_diagonal(costs, 0)
        distances = self._metric.to_distances(costs)
        distances[:, is_inexact] = compute_distances(self._points, other._points[is_inexact], self._metric)
        return distances
