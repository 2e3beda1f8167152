"""Agglomerative clustering: start with one cluster for each point, and merge the two closest until one remains.

Of equally close pairs, the first in the table of distances merges. The table lists the clusters by their first points.
The result is a `Hierarchy`, which bisecting k-means also builds.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from kmeans_viz.algorithms.distances import Metric, compute_distance_matrix
from kmeans_viz.algorithms.kmeans import OBJECTIVES
from kmeans_viz.algorithms.snapshot import DONE_PHASE, ClusterModel, LabelDelta, Phase, PhaseRole, Snapshot, StopReason
from kmeans_viz.algorithms.spec import AlgorithmSpec, Capability, Parameters
from kmeans_viz.arrays import Floats, Ints, make_read_only
from kmeans_viz.errors import InputError
from kmeans_viz.i18n.translator import mark_translatable

TIE_RATIO = 1 + 1e-10  # heights within this ratio differ only by rounding error
CUT_CLEARANCE = 0.04  # of the tree's height: a cut that is closer to a merge would seem to lie on it

MAX_AGGLOMERATIVE_POINTS = 10_000  # their distance matrix takes 800 MB

START = Phase("start", PhaseRole.OTHER, line=0, motion_ms=(0, 0, 0))
MERGE = Phase("merge", PhaseRole.OTHER, line=1, motion_ms=(720, 560, 400))
CUT = Phase("cut", PhaseRole.OTHER, line=3, motion_ms=(2000, 2000, 2000))

# Lance and Williams' formulas give every cluster's distance to the union of clusters a and b. The arguments are its
# distances to a and to b, the distance between those, their sizes, and its own size. Ward's takes squared distances.
LINKAGES: dict[str, Callable[[Floats, Floats, float, float, float, Floats], Floats]] = {
    "single": lambda to_a, to_b, between, a, b, sizes: np.minimum(to_a, to_b),
    "complete": lambda to_a, to_b, between, a, b, sizes: np.maximum(to_a, to_b),
    "average": lambda to_a, to_b, between, a, b, sizes: (a * to_a + b * to_b) / (a + b),
    "ward": lambda to_a, to_b, between, a, b, sizes: (
        ((sizes + a) * to_a + (sizes + b) * to_b - sizes * between) / (sizes + (a + b))
    ),
}


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """A binary tree over m leaves, which are nodes 0 to m - 1. Merge i creates node m + i.

    Attributes
    ----------
    children
        Shape (m - 1, 2): the left and the right node of each merge.
    heights
        Shape (2m - 1,): the height of each node. It does not decrease from one merge to the next.
    """

    children: Ints
    heights: Floats

    @property
    def leaf_count(self) -> int:
        return len(self.children) + 1

    @property
    def merge_heights(self) -> Floats:
        return self.heights[self.leaf_count :]

    @cached_property
    def sizes(self) -> Ints:
        """The number of leaves under each node."""
        sizes = [1] * self.leaf_count
        for left, right in self.children.tolist():
            sizes.append(sizes[left] + sizes[right])
        return np.array(sizes)

    @cached_property
    def starts(self) -> Ints:
        """The position of each node's leftmost leaf, counted from the left of the tree."""
        starts, sizes = [0] * len(self.heights), self.sizes.tolist()
        for node, (left, right) in reversed(list(enumerate(self.children.tolist(), self.leaf_count))):
            starts[left], starts[right] = starts[node], starts[node] + sizes[left]
        return np.array(starts)

    @cached_property
    def leaf_order(self) -> Ints:
        """The leaves from left to right."""
        return np.argsort(self.starts[: self.leaf_count])

    @cached_property
    def node_labels(self) -> Ints:
        """The cluster index of each node, such that any cut into k clusters has the indices 0 to k - 1.

        The larger child has its parent's index, so a cluster keeps its color while it absorbs smaller ones.
        """
        labels, sizes = [0] * len(self.heights), self.sizes.tolist()
        for new_label, (left, right) in enumerate(reversed(self.children.tolist()), 1):
            larger, smaller = (left, right) if sizes[left] >= sizes[right] else (right, left)
            labels[larger], labels[smaller] = labels[-new_label], new_label
        return np.array(labels)

    def get_leaves(self, node: int) -> Ints:
        """Return the leaves under `node`, from left to right."""
        return self.leaf_order[self.starts[node] : self.starts[node] + self.sizes[node]]

    def find_roots(self, k: int) -> Ints:
        """Return, from left to right, the k nodes that remain when the last k - 1 merges are undone."""
        node_count = len(self.heights) - k + 1
        nodes = np.append(self.children[self.leaf_count - k :], len(self.heights) - 1)
        roots: Ints = nodes[nodes < node_count]
        return roots[np.argsort(self.starts[roots])]

    def compute_labels(self, k: int) -> Ints:
        """Compute the cluster of each leaf in the cut into k clusters."""
        roots = self.find_roots(k)
        return np.repeat(self.node_labels[roots], self.sizes[roots])[self.starts[: self.leaf_count]]

    def count_clusters(self, height: float) -> int:
        """Count the clusters of the cut at `height`, which keeps the merges at or below it."""
        return self.leaf_count - int(np.searchsorted(self.merge_heights, height, "right"))

    def get_cut_range(self, k: int) -> tuple[float, float]:
        """Return the lowest and the highest height of a cut into k clusters. For k=1 the highest is arbitrary."""
        heights = np.r_[1.1 * self.heights[-1] or 1, self.merge_heights[::-1], 0]
        return float(heights[k]), float(heights[k - 1])

    def compute_cut_heights(self, k: int) -> Floats:
        """Return where to draw the cut into k clusters across each branch, from left to right.

        The cut is level, except that it steps around merges at nearly its height, to show on which side each lies.
        """
        (level_low, level_high), clearance = self.get_cut_range(k), CUT_CLEARANCE * self.heights[-1]
        level = (level_low + level_high) / 2
        if level_high - level_low >= clearance:
            return np.full(k, level)
        roots, parent_heights = self.find_roots(k), np.full(len(self.heights), np.inf)
        parent_heights[self.children] = self.merge_heights[:, None]
        low, high = self.heights[roots], parent_heights[roots]
        margins = np.minimum(clearance, (high - low) / 2)
        return np.clip(level, low + margins, high - margins)

    def to_linkage_matrix(self) -> Floats:
        """Return shape (m - 1, 4), in the format of `scipy.cluster.hierarchy.linkage`."""
        return np.column_stack([self.children, self.merge_heights, self.sizes[self.leaf_count :]])


@dataclass(frozen=True, eq=False, kw_only=True)
class AgglomerativeParameters(Parameters):
    """The tree is cut into `k` clusters, or at `height`, or with neither in the largest gap between two merges."""

    linkage: str = "ward"
    k: int | None = None
    height: float | None = None


class Merge(NamedTuple):
    nodes: tuple[int, int]  # the two clusters, in the order of the table
    height: float
    tied_nodes: tuple[int, int] | None  # another pair at the same distance


@dataclass(eq=False, slots=True)
class MergeModel(ClusterModel):
    """The complete tree, with the `merge` that a step makes or the `cut_height` that it shows."""

    hierarchy: Hierarchy
    merge: Merge | None = None
    cut_height: float | None = None


class DistanceTable:
    """The distances between the current clusters. Each cluster has the row and the column of its first point."""

    def __init__(self, points: Floats, metric: Metric, linkage: str) -> None:
        n, self._linkage, self._exponent = len(points), LINKAGES[linkage], 2 if linkage == "ward" else 1
        self.nodes = np.arange(n)  # of each row's cluster in the tree
        self._values = compute_distance_matrix(points, metric)
        self._values **= self._exponent
        np.fill_diagonal(self._values, np.inf)
        self._sizes, self._penalties = np.ones(n), np.zeros(n)  # the penalty of a deleted row is infinite
        # No merge brings a cluster closer to its nearest neighbor, so a row's old minimum remains a lower bound.
        self._lower_bounds = self._values.min(axis=1)

    def get_distances(self) -> tuple[Ints, Floats]:
        """Return the nodes of the m current clusters, and their distances, shape (m, m)."""
        rows = np.flatnonzero(self._penalties == 0)
        distances = self._values[np.ix_(rows, rows)]
        np.fill_diagonal(distances, 0)
        distances **= 1 / self._exponent
        return self.nodes[rows], distances

    def merge_closest(self, new_node: int) -> Merge:
        """Replace the two closest clusters with their union, `new_node`."""
        while not (pairs := list(islice(self._iter_closest_pairs(), 3))):
            pass  # every bound was out of date, and has been raised
        (a, b), values, sizes = pairs[0], self._values, self._sizes
        tied_nodes = next((self._get_nodes(pair) for pair in pairs if pair != (a, b)), None)
        merge = Merge(self._get_nodes((a, b)), float(values[a, b] ** (1 / self._exponent)), tied_nodes)

        values[a] = values[:, a] = self._linkage(values[a], values[b], values[a, b], sizes[a], sizes[b], sizes)
        values[a, a] = self._penalties[b] = self._lower_bounds[b] = np.inf
        self._lower_bounds[a] = (values[a] + self._penalties).min()
        self.nodes[a], sizes[a] = new_node, sizes[a] + sizes[b]
        return merge

    def _iter_closest_pairs(self) -> Iterator[tuple[int, int]]:
        """Yield the first closest pair of each row whose minimum is the lowest bound. Update the bounds on the way."""
        limit = self._lower_bounds.min() * TIE_RATIO
        for row in (self._lower_bounds <= limit).nonzero()[0]:
            distances = self._values[row] + self._penalties
            self._lower_bounds[row] = minimum = distances.min()
            if minimum <= limit:
                column = (distances <= limit).argmax()
                yield int(min(row, column)), int(max(row, column))

    def _get_nodes(self, rows: tuple[int, int]) -> tuple[int, int]:
        return int(self.nodes[rows[0]]), int(self.nodes[rows[1]])


def build_hierarchy(points: Floats, metric: Metric, linkage: str) -> tuple[Hierarchy, list[Merge]]:
    """Merge `points` (n, d) into one cluster. Return the tree and its n - 1 merges."""
    n, table = len(points), DistanceTable(points, metric, linkage)
    merges = [table.merge_closest(node) for node in range(n, 2 * n - 1)]
    heights = np.maximum.accumulate([0.0] * n + [merge.height for merge in merges])  # rounding may reorder a tie
    return Hierarchy(np.sort([merge.nodes for merge in merges]), heights), merges


def choose_cut(hierarchy: Hierarchy, parameters: AgglomerativeParameters) -> tuple[int, float]:
    """Return the number of clusters and the height of the cut."""
    if parameters.height is not None:
        return hierarchy.count_clusters(parameters.height * TIE_RATIO), parameters.height
    gaps = np.diff(hierarchy.merge_heights, append=hierarchy.heights[-1])[::-1]  # for 1, 2, ... clusters
    k = parameters.k or int((gaps * TIE_RATIO >= gaps.max()).argmax()) + 1
    return k, sum(hierarchy.get_cut_range(k)) / 2


def run_agglomerative(points: Floats, parameters: AgglomerativeParameters) -> Iterator[Snapshot]:
    """Cluster `points` (n, d), and yield the state after each merge and after the cut."""
    hierarchy, merges = build_hierarchy(points, parameters.metric, parameters.linkage)
    n, node_labels = len(points), hierarchy.node_labels
    sizes = make_read_only(np.ones(n, np.int16))
    yield Snapshot(START, 0, sizes, LabelDelta(np.arange(n), node_labels[:n]), model=MergeModel(hierarchy))

    for iteration, merge in enumerate(merges, 1):
        # The cluster with the highest index joins the other, so the indices never have a gap.
        kept, absorbed = sorted(merge.nodes, key=node_labels.__getitem__)
        rows, sizes = np.sort(hierarchy.get_leaves(absorbed)), sizes[:-1].copy()
        sizes[node_labels[kept]] += len(rows)
        delta = LabelDelta(rows, np.full(len(rows), node_labels[kept]))
        yield Snapshot(MERGE, iteration, make_read_only(sizes), delta, model=MergeModel(hierarchy, merge))

    yield from create_cut_snapshots(hierarchy, parameters)


def create_cut_snapshots(hierarchy: Hierarchy, parameters: AgglomerativeParameters) -> tuple[Snapshot, Snapshot]:
    """Return the last two snapshots of a run, which are the only ones that depend on `k` and `height`."""
    (k, height), merge_count = choose_cut(hierarchy, parameters), len(hierarchy.merge_heights)
    labels, model = hierarchy.compute_labels(k), MergeModel(hierarchy, cut_height=height)
    rows, sizes = labels.nonzero()[0], make_read_only(np.bincount(labels).astype(np.int16))
    cut = Snapshot(CUT, merge_count, sizes, LabelDelta(rows, labels[rows]), model=model)
    return cut, Snapshot(replace(DONE_PHASE, line=CUT.line), merge_count, sizes, model=model)


def _check_size(n: int, d: int, k: int, parameters: AgglomerativeParameters) -> None:
    if not 2 <= n <= MAX_AGGLOMERATIVE_POINTS:
        raise InputError(f"Agglomerative clustering takes from 2 to {MAX_AGGLOMERATIVE_POINTS:,} points, not {n:,}.")
    if (parameters.k or 0) > n:
        raise InputError(f"k is {parameters.k}, but the data has only {n:,} points.")


def _get_pseudocode(metric: Metric, stop_reason: StopReason, has_boundaries: bool) -> tuple[str, ...]:
    return (
        mark_translatable("Make each point a cluster"),
        mark_translatable("Merge the two closest clusters"),
        mark_translatable("Repeat until one cluster remains"),
        mark_translatable("Cut the tree"),
    )


AGGLOMERATIVE = AlgorithmSpec(
    key="agglomerative",
    name=mark_translatable("agglomerative clustering"),
    generate_snapshots=run_agglomerative,
    phases=(START, MERGE, CUT, DONE_PHASE),
    layer_names=frozenset({"merges", "merge_tree"}),
    capabilities=frozenset({Capability.MERGES, Capability.WORKED_TABLE}),
    get_pseudocode=_get_pseudocode,
    loop_lines=range(1, 3),
    # The captions of Ward linkage name the inertia. No snapshot has an objective.
    objectives=dict.fromkeys(OBJECTIVES, OBJECTIVES["euclidean"]),
    check_size=_check_size,
)
