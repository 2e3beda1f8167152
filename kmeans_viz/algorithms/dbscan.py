"""DBSCAN (Ester, Kriegel, Sander and Xu, 1996): clusters spread from core points, and unreached points are noise.

As in scikit-learn, a point is its own neighbor, clusters start in row order, and a border point stays in the first
cluster that reaches it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from kmeans_viz.algorithms.distances import MAX_NARROW_COLUMNS, DotProductDistances, Metric
from kmeans_viz.algorithms.snapshot import (
    DONE_PHASE,
    NOISE,
    UNASSIGNED,
    ClusterModel,
    Phase,
    PhaseRole,
    Snapshot,
    StopReason,
    TraceRecorder,
)
from kmeans_viz.algorithms.spec import AlgorithmSpec, Capability, Parameters
from kmeans_viz.arrays import CHUNK_VALUES, NO_ROWS, Bools, Floats, Ints, split_rows, take_rows
from kmeans_viz.errors import InputError
from kmeans_viz.i18n.translator import format_count, mark_translatable

MAX_DBSCAN_POINTS = 100_000
MAX_WORK = 8 * 10**10  # points² times columns: with many columns, the index excludes few pairs
MAX_DETAILED_POINTS = 30  # up to this many points, every expansion of every cluster is a step
DETAILED_EXPANSION_COUNT = 3  # otherwise only this many, of the first cluster
MAX_SEPARATE_CLUSTERS = 12  # the clusters after these share one step

COUNT = Phase("count", PhaseRole.UPDATE, 0, motion_ms=(720, 720, 720))
CORE = Phase("core", PhaseRole.UPDATE, 1, motion_ms=(0, 0, 0))
SEED = Phase("seed", PhaseRole.ASSIGN, 2, motion_ms=(0, 0, 0))
EXPAND = Phase("expand", PhaseRole.ASSIGN, 3, motion_ms=(640, 480, 320))  # by one frontier
COMPLETE = Phase("complete", PhaseRole.ASSIGN, 3, motion_ms=(2000, 1200, 480))  # by all remaining frontiers
BORDER = Phase("border", PhaseRole.OTHER, motion_ms=(0, 0, 0))
MARK_NOISE = Phase("noise", PhaseRole.ASSIGN, 4, motion_ms=(0, 0, 0))

RADIUS_TOLERANCE = 1e-9  # relative; 0.4 - 0.1 is within a radius of 0.3, although not in binary floating point
MIN_LEAF_SIZE = 256


@dataclass(frozen=True, eq=False, kw_only=True)
class DbscanParameters(Parameters):
    """A point is a core point if at least `min_samples` points, itself included, are at most `eps` from it."""

    eps: float
    min_samples: int


@dataclass(eq=False, slots=True)
class DensityModel(ClusterModel):
    """The state of DBSCAN besides its labels. All snapshots of a run share the arrays, which hold the final values.

    Attributes
    ----------
    depths
        For each point, the number of expansions after which its cluster reached it. It is 0 for a seed and for noise.
    parents
        For each point, the core point from which its cluster reached it. A seed or a noise point is its own parent.
    example
        The point whose neighborhood the step shows, if any.
    """

    index: NeighborIndex
    is_core: Bools
    depths: Ints
    parents: Ints
    example: int | None = None

    def compute_bounding_points(self) -> Floats:
        """Return the extremes of the example's neighborhood, if it is drawn and is not larger than the data."""
        points, radius = self.index.points, self.index.radius
        is_drawn = points.shape[1] <= 2 and self.index.metric.distance_name in ("euclidean", "manhattan")
        if self.example is None or not is_drawn or radius > np.ptp(points, axis=0).max() / 2:
            return points[:0]
        return np.vstack([points[self.example] + sign * radius * np.eye(points.shape[1]) for sign in (-1, 1)])

    def find_core_neighbors(self, row: int) -> Ints:
        neighbors = self.index.find_neighbors(row)
        return neighbors[self.is_core[neighbors]]


def run_dbscan(points: Floats, parameters: DbscanParameters) -> Iterator[Snapshot]:
    """Run DBSCAN on `points` (n, d). An iteration grows one cluster; `active_rows` is the frontier after the step."""
    n, index = len(points), NeighborIndex(points, parameters.metric, parameters.eps)
    recorder, is_free, is_small = TraceRecorder(n), np.ones(n, bool), n <= MAX_DETAILED_POINTS

    # Find the core points.
    is_core, recorder.iteration = index.count_neighbors(parameters.min_samples) >= parameters.min_samples, 0
    model = DensityModel(index, is_core, np.zeros(n, np.intp), np.arange(n))
    for rows in (np.flatnonzero(is_core), np.flatnonzero(~is_core)):
        if len(rows):
            yield recorder.create_snapshot(COUNT, model=replace(model, example=_choose_example(index, rows)))
    yield recorder.create_snapshot(CORE, model=model)

    # Grow a cluster from each core point that is not in one yet.
    labels = recorder.labels.copy()
    for cluster, seed in enumerate(row for row in np.flatnonzero(is_core).tolist() if is_free[row]):
        frontier: Ints = np.array([seed])
        recorder.iteration, is_free[seed], labels[seed] = cluster + 1, False, cluster
        detailed_count = n if is_small else DETAILED_EXPANSION_COUNT if cluster == 0 else -1
        depth = 0
        while len(frontier):
            if depth <= detailed_count:
                recorder.assign_labels(labels)
                yield recorder.create_snapshot(EXPAND if depth else SEED, model=model, active_rows=frontier)
            reached, depth = _expand_frontier(model, frontier, is_free), depth + 1
            labels[reached], model.depths[reached], frontier = cluster, depth, reached[is_core[reached]]
        if is_small or cluster < MAX_SEPARATE_CLUSTERS:
            recorder.assign_labels(labels)
            yield recorder.create_snapshot(COMPLETE, model=model)
    if len(recorder.assign_labels(labels)[0]):
        yield recorder.create_snapshot(COMPLETE, model=model)

    if len(contested_rows := _find_contested_rows(model, labels)):
        example = _choose_example(index, contested_rows)
        yield recorder.create_snapshot(BORDER, model=replace(model, example=example), active_rows=contested_rows)

    # The remaining points are noise.
    if is_free.any():
        recorder.assign_labels(np.where(labels == UNASSIGNED, NOISE, labels))
        yield recorder.create_snapshot(MARK_NOISE, model=model)
    yield recorder.create_snapshot(DONE_PHASE, model=model)


def _expand_frontier(model: DensityModel, frontier: Ints, is_free: Bools) -> Ints:
    """Return the free neighbors of `frontier`. Clear them in `is_free`, and record their parents in `model`."""
    reached = [NO_ROWS]
    for rows, candidates, is_neighbor in model.index.iter_blocks(frontier, is_free):
        is_reached = is_neighbor.any(axis=0)
        reached.append(candidates[is_reached])
        is_free[reached[-1]], model.parents[reached[-1]] = False, rows[is_neighbor[:, is_reached].argmax(axis=0)]
    return np.sort(np.concatenate(reached))


def _find_contested_rows(model: DensityModel, labels: Ints) -> Ints:
    """Return the border points that are neighbors of core points of more than one cluster."""
    is_contested, border_rows = np.zeros(len(labels), bool), np.flatnonzero(~model.is_core & (labels >= 0))
    for rows, cores, is_neighbor in model.index.iter_blocks(border_rows, model.is_core):
        is_contested[rows] |= (is_neighbor & (labels[rows, None] != labels[cores])).any(axis=1)
    return np.flatnonzero(is_contested)


def _choose_example(index: NeighborIndex, rows: Ints) -> int:
    """Return the one of `rows` that is nearest to the center of the data, so that its neighborhood fits the plot."""
    points = index.points
    if index.metric.is_precomputed:
        return int(rows[0])
    offsets = points[rows] - (points.min(axis=0) + points.max(axis=0)) / 2
    return int(rows[np.square(offsets).sum(axis=1).argmin()])


def _get_pseudocode(metric: Metric, stop_reason: StopReason, has_boundaries: bool) -> tuple[str, ...]:
    return (
        mark_translatable("Count the neighbours"),
        mark_translatable("Mark the core points"),
        mark_translatable("Start a cluster"),
        mark_translatable("Add the neighbours"),
        mark_translatable("Mark the noise"),
    )


def _check_size(n: int, d: int, k: int, parameters: DbscanParameters) -> None:
    if n > (max_points := min(math.isqrt(MAX_WORK // d), MAX_DBSCAN_POINTS)):
        raise InputError(f"DBSCAN takes at most {max_points:,} points of {format_count(d, 'column')}, not {n:,}.")


DBSCAN = AlgorithmSpec(
    key="dbscan",
    name=mark_translatable("DBSCAN"),
    generate_snapshots=run_dbscan,
    phases=(COUNT, CORE, SEED, EXPAND, COMPLETE, BORDER, MARK_NOISE, DONE_PHASE),
    layer_names=frozenset({"densities", "k_distances"}),
    capabilities=frozenset({Capability.DENSITIES, Capability.WORKED_TABLE}),
    get_pseudocode=_get_pseudocode,
    loop_lines=range(2, 4),
    check_size=_check_size,
)


# The search for neighbors, with numpy alone and in memory that is linear in the number of points


class NeighborIndex:
    """The leaves of a k-d tree of `points` (n, d). A search skips each leaf whose bounding box is out of range.

    A point is a neighbor of another if their distance is at most `radius`, so each point is its own neighbor.
    """

    def __init__(self, points: Floats, metric: Metric, radius: float) -> None:
        self.points, self.metric, self.radius, rows = points, metric, radius, np.arange(len(points))
        self._max_cost = metric.from_distances(radius * (1 + RADIUS_TOLERANCE))
        is_wide = points.shape[1] > MAX_NARROW_COLUMNS
        self._dot_products = DotProductDistances.from_points(points, metric) if is_wide else None
        # Leaves of about √n points keep the table of leaf pairs linear in n.
        leaf_size = len(points) if metric.is_precomputed else max(MIN_LEAF_SIZE, math.isqrt(len(points)))
        self.leaves = list(_split_into_leaves(points, rows, leaf_size))
        self._leaf_indices = np.empty(len(points), np.intp)
        for leaf_index, leaf in enumerate(self.leaves):
            self._leaf_indices[leaf] = leaf_index
        lows, highs = (np.array([bound(points[leaf], axis=0) for leaf in self.leaves]) for bound in (np.min, np.max))
        self._adjacent_leaves = [
            np.flatnonzero(self._is_near_box(lows, highs, low, high)) for low, high in zip(lows, highs, strict=True)
        ]

    def find_neighbors(self, row: int) -> Ints:
        """Return the neighbors of one point, in ascending order."""
        return np.flatnonzero(self.compare_rows(np.array([row]), np.arange(len(self.points))))

    def count_neighbors(self, max_count: float = math.inf) -> Ints:
        """Count each point's neighbors. A count of `max_count` or more is only a lower bound."""
        counts, is_candidate = np.zeros(len(self.points), np.intp), np.ones(len(self.points), bool)
        for leaf in self.leaves:
            # Most points of a dense region reach `max_count` in their own leaf, however large the radius is.
            for part in split_rows(len(leaf), len(leaf)):
                counts[leaf[part]] = self.compare_rows(leaf[part], leaf).sum(axis=1)
            is_candidate[leaf] = False
            for rows, _, is_neighbor in self.iter_blocks(leaf[counts[leaf] < max_count], is_candidate):
                counts[rows] += is_neighbor.sum(axis=1)
            is_candidate[leaf] = True
        return counts

    def compare_rows(self, rows: Ints, candidates: Ints) -> Bools:
        """Return whether each of `candidates` is a neighbor of each of `rows`, shape (rows, candidates)."""
        if products := self._dot_products:
            weights = products.compute_weights(take_rows(self.points, rows))
            estimates = weights @ take_rows(products.augmented_points, candidates).T
            is_neighbor = estimates <= self._max_cost
            # An estimate is at most `error_bound` too high, so only a pair that close to the radius needs exact costs.
            if np.count_nonzero(estimates <= self._max_cost + products.error_bound) == np.count_nonzero(is_neighbor):
                return is_neighbor
        costs = self.metric.compute_costs(take_rows(self.points, rows), take_rows(self.points, candidates))
        return costs <= self._max_cost

    def iter_blocks(self, rows: Ints, is_candidate: Bools) -> Iterator[tuple[Ints, Ints, Bools]]:
        """Yield blocks of (rows, candidates, `compare_rows` of them) that cover all candidate neighbors of `rows`.

        The caller may clear entries of `is_candidate` between blocks.
        """
        leaf_indices = self._leaf_indices[rows]
        for leaf_index in sorted(set(leaf_indices.tolist())):
            group = rows[leaf_indices == leaf_index]
            candidates = np.concatenate([self.leaves[index] for index in self._adjacent_leaves[leaf_index]])
            candidates = candidates[is_candidate[candidates]]
            if len(self.leaves) > 1 and not self._dot_products:  # with many columns, a box excludes few points
                members, others = take_rows(self.points, group), take_rows(self.points, candidates)
                candidates = candidates[self._is_near_box(others, others, members.min(axis=0), members.max(axis=0))]
            for part in split_rows(len(candidates), len(group)):
                yield group, candidates[part], self.compare_rows(group, candidates[part])

    def _is_near_box(self, lows: Floats, highs: Floats, low: Floats, high: Floats) -> Bools:
        """Return whether each box in `lows` and `highs` (m, d) is within the radius of the box `low` to `high`."""
        gaps = np.maximum(np.maximum(lows - high, low - highs), 0)
        return self.metric.reduce_differences(gaps.T) <= self._max_cost


def compute_k_distances(points: Floats, rows: Ints, k: int, metric: Metric) -> Floats:
    """Compute the distance from each of `rows` to its `k`-th nearest point, where the nearest is itself."""
    chunks = np.array_split(rows, min(len(rows) * points.size // CHUNK_VALUES + 1, len(rows)))
    costs = [np.partition(metric.compute_costs(points[chunk], points), k - 1)[:, k - 1].copy() for chunk in chunks]
    return metric.to_distances(np.concatenate(costs))


def _split_into_leaves(points: Floats, rows: Ints, leaf_size: int) -> Iterator[Ints]:
    """Halve `rows` at the median of their widest column, until each part has at most `leaf_size`."""
    if len(rows) <= leaf_size:
        yield np.sort(rows)
        return
    members, middle = take_rows(points, rows), len(rows) // 2
    order = members[:, np.ptp(members, axis=0).argmax()].argpartition(middle)
    yield from _split_into_leaves(points, rows[order[:middle]], leaf_size)
    yield from _split_into_leaves(points, rows[order[middle:]], leaf_size)
