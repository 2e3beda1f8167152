"""Worked examples: why one point has its cluster, and which points and boundary introduce the first iteration."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kmeans_viz.algorithms.snapshot import NOISE
from kmeans_viz.algorithms.spec import Capability
from kmeans_viz.algorithms.voronoi import Boundary
from kmeans_viz.arrays import Floats, Ints
from kmeans_viz.i18n.translator import mark_translatable
from kmeans_viz.model.context import RunContext, Step
from kmeans_viz.model.projection import Projection

MAX_LISTED_DISTANCES, MAX_LISTED_MEMBERSHIPS = 8, 5
MAX_DIGITS = 14
MAX_CANDIDATES = 400
MAX_EXAMPLES, EXAMPLE_DIGITS = 3, 2
TARGET_DISTANCE = 0.3  # fraction of the plot's shorter side: long enough for a label, short enough for its square
MIN_DISTANCE_RATIO = 1.2  # of an example point's second-nearest centroid to its nearest
TARGET_MEMBERSHIP = 0.6
METRIC_MESSAGES = {
    "manhattan": mark_translatable("These are Manhattan distances."),
    "cosine": mark_translatable("These are cosine distances."),
}


@dataclass(frozen=True, eq=False)
class PointDistances:
    """A point's distances to the centroids of a step."""

    step: Step
    point: int
    distances: dict[int, str]  # formatted, by cluster, nearest first; at most MAX_LISTED_DISTANCES
    nearest: tuple[int, ...]  # several clusters in a tie; none without centroids

    @property
    def data_xy(self) -> Floats:
        return self.step.context.projection.points[self.point]

    @property
    def axis_distances(self) -> tuple[str, ...]:
        """The formatted x and y distances to the nearest centroid; empty unless they determine the distance."""
        context, projection = self.step.context, self.step.context.projection
        if projection.is_line or not projection.has_cells or context.scaling.radius or not self.nearest:
            return ()
        centroid = projection.project_centroids(self.step.clustered_centroids)[self.nearest[0]]
        differences = np.abs(centroid - self.data_xy) / projection.unit
        return tuple(context.translator.format_number(difference, 3) for difference in differences)

    @property
    def conclusion(self) -> str:
        """Sentences that name the nearest centroid and the resulting assignment."""
        context, translator = self.step.context, self.step.context.translator
        point = context.format_point_name(self.point)
        if not self.nearest:
            return translator.format_message("There are no centroids yet, so {point} is in no cluster.", point=point)
        names = translator.format_list(map(context.get_cluster_name, self.nearest))
        if len(self.nearest) == 1:
            reason = translator.format_message("Centroid {name} is the nearest to {point}.", point=point, name=names)
        else:
            reason = translator.format_message(
                "Centroids {names} are equally near {point}, so the first of them is chosen.", point=point, names=names
            )
        return translator.join_sentences(reason, self._describe_assignment())

    @property
    def explanation(self) -> str:
        """Sentences that list the distances, followed by the `conclusion`."""
        context, translator = self.step.context, self.step.context.translator
        if not self.nearest:
            return self.conclusion
        distances = (
            translator.format_message("{distance} to centroid {name}", distance=text, name=context.get_cluster_name(i))
            for i, text in sorted(self.distances.items())
        )
        metric_message = METRIC_MESSAGES.get(context.trace.metric.distance_name)
        is_truncated = self.step.centroid_count > len(self.distances)
        is_projected = not (context.projection.has_cells or context.projection.cube)  # a cube has its own footnote
        return translator.join_sentences(
            translator.format_message("Distances: {distances}.", distances=translator.format_list(distances)),
            translator.format_message("The other centroids are farther away.") if is_truncated else "",
            translator.format_message(metric_message) if metric_message else "",
            translator.format_message("Distances are in z-scores.") if context.scaling.standardized else "",
            translator.format_message("Distances use all the columns, not only the two directions drawn.")
            if is_projected and not context.trace.metric.is_precomputed
            else "",
            self.conclusion,
        )

    def _describe_assignment(self) -> str:
        context, translator = self.step.context, self.step.context.translator
        if self.step.centroid_count < context.trace.k:
            return translator.format_message("More centroids will be added.")
        label, name = self.step.point_labels[self.point], context.get_cluster_name(self.nearest[0])
        if label < 0 and context.initial_labels is not None:
            label = context.initial_labels[self.point]
        if label == self.nearest[0]:
            return translator.format_message("So the point belongs to cluster {name}.", name=name)
        if context.uses_batches or context.supports(Capability.RECORDED_STEPS):  # it may never be assigned so
            return ""
        if label < 0:
            return translator.format_message("So the point will join cluster {name}.", name=name)
        return translator.format_message(
            "So the point will leave cluster {former} and join cluster {name}.",
            former=context.get_cluster_name(label),
            name=name,
        )


@dataclass(frozen=True, eq=False)
class PointMemberships(PointDistances):
    """A point's soft memberships. `distances` holds them formatted, and `nearest` holds the cluster of the largest."""

    memberships: dict[int, float]

    @property
    def axis_distances(self) -> tuple[str, ...]:
        return ()

    @property
    def conclusion(self) -> str:
        context, cluster = self.step.context, self.nearest[0]
        return context.translator.format_message(
            "The largest share of {point} is {share}, in cluster {name}.",
            point=context.format_point_name(self.point),
            name=context.get_cluster_name(cluster),
            share=self.distances[cluster],
        )

    @property
    def explanation(self) -> str:
        context, translator = self.step.context, self.step.context.translator
        memberships = (
            translator.format_message("{share} in cluster {name}", share=text, name=context.get_cluster_name(cluster))
            for cluster, text in self.distances.items()
        )
        return translator.format_message(
            "Memberships of {point}: {shares}.",
            point=context.format_point_name(self.point),
            shares=translator.format_list(memberships),
        )


class PointLabel(PointDistances):
    """A point's label, for an algorithm without centroids. `distances` and `nearest` are empty."""

    @property
    def conclusion(self) -> str:
        context, label = self.step.context, self.step.point_labels[self.point]
        if text := context.caption_generator.describe_point(self.step, self.point):
            return text
        message = mark_translatable("The point {point} is in no cluster.")
        if label == NOISE:
            message = mark_translatable("The point {point} is noise.")
        if label >= 0:
            message = mark_translatable("The point {point} is in cluster {name}.")
        name = context.get_cluster_name(label) if label >= 0 else ""
        return context.translator.format_message(message, point=context.format_point_name(self.point), name=name)


def explain_point(step: Step, point: int, digits: int = 3) -> PointDistances:
    """Return the memberships of `point` after `step`, or else its distances with at least `digits` digits."""
    context, centroids, translator = step.context, step.clustered_centroids, step.context.translator
    if model := step.membership_model:
        memberships = model.compute_memberships(context.trace.points[[point]])[:, 0]
        order = np.argsort(-memberships, kind="stable")[:MAX_LISTED_MEMBERSHIPS].tolist()
        shares = translator.format_shares(memberships)
        texts = {cluster: shares[cluster] for cluster in order}
        return PointMemberships(step, point, texts, (order[0],), {i: float(memberships[i]) for i in order})
    if np.isnan(centroids).any():  # distances to centroids that are not drawn cannot be shown
        return PointLabel(step, point, {}, ())
    if not len(centroids):
        return (PointDistances if context.has_centroids else PointLabel)(step, point, {}, ())
    metric = context.trace.metric
    distances = metric.to_distances(metric.compute_costs(centroids, context.trace.points[[point]])[:, 0])
    nearest = context.find_nearest_centroids(point, centroids).tolist()
    distances[nearest] = distances[nearest[0]]
    order = np.argsort(distances, kind="stable").tolist()
    # Add digits until the nearest distance and the next one no longer look like a tie.
    pair = distances[order[len(nearest) - 1 : len(nearest) + 1]]
    while digits < MAX_DIGITS and len({translator.format_number(distance, digits) for distance in pair}) < len(pair):
        digits += 1
    texts = {cluster: translator.format_number(distances[cluster], digits) for cluster in order[:MAX_LISTED_DISTANCES]}
    return PointDistances(step, point, texts, tuple(nearest))


def choose_example_points(context: RunContext) -> list[int]:
    """Return up to MAX_EXAMPLES points, best first, each clearly nearest to a different initial centroid."""
    projection, extent, centroids = context.projection, context.extent, context.initial_centroids
    rows = _select_candidate_rows(context)
    costs = context.trace.metric.compute_costs(centroids, context.trace.points[rows])
    labels = costs.argmin(axis=0)
    segments = np.stack([projection.points[rows], projection.project_centroids(centroids)[labels]], axis=1)
    corners = compute_square_corners(segments, projection)
    is_clipped = ((corners < extent.low) | (corners > extent.high)).any(axis=(1, 2))
    is_ambiguous = np.partition(costs, 1, axis=0)[1] < MIN_DISTANCE_RATIO**2 * costs.min(axis=0)
    lengths = np.hypot(*((segments[:, 1] - segments[:, 0]) / projection.unit).T)
    plot_size = (extent.span / projection.unit)[: projection.dimensions].min() or 1
    log_ratios = np.log(np.maximum(lengths / plot_size, 1e-9) / TARGET_DISTANCE)
    length_penalties = np.maximum(log_ratios, -2 * log_ratios)  # too short is worse than too long
    order = np.argsort(length_penalties + 0.3 * is_clipped + 0.3 * is_ambiguous, kind="stable")
    _, first_indices = np.unique(labels[order], return_index=True)
    selected = order[np.sort(first_indices)[:MAX_EXAMPLES]]
    return rows[selected[: max(np.count_nonzero(lengths[selected]), 1)]].tolist()


def choose_divided_point(step: Step) -> int:
    """Return the point whose largest membership is nearest to TARGET_MEMBERSHIP. Requires a soft model."""
    assert step.membership_model
    rows = _select_candidate_rows(step.context)
    memberships = step.membership_model.compute_memberships(step.context.trace.points[rows])
    return int(rows[np.abs(memberships.max(axis=0) - TARGET_MEMBERSHIP).argmin()])


def choose_example_boundary(
    boundaries: Sequence[Boundary], centroids: Floats, projection: Projection
) -> Boundary | None:
    """Return the boundary best suited to a construction: long, with distant centroids, and passing between them."""

    def rank_boundary(boundary: Boundary) -> tuple[bool, float]:
        first, second = centroids[list(boundary.pair)] / projection.unit
        start, end = np.array([boundary.start, boundary.end]) / projection.unit - (first + second) / 2
        contains_midpoint = np.hypot(*start) + np.hypot(*end) <= (1 + 1e-9) * np.hypot(*(end - start))
        size = min(np.hypot(*(second - first)), max(np.hypot(*start), np.hypot(*end)))
        return bool(contains_midpoint), float(size)

    best = max(boundaries, key=rank_boundary, default=None)
    # A Manhattan boundary bends, so its straight extension would miss the midpoint.
    return None if best and projection.metric.distance_name == "manhattan" and not rank_boundary(best)[0] else best


def format_point_cost(context: RunContext, point: int, digits: int = EXAMPLE_DIGITS) -> str:
    """Return the term that `point` adds to the objective of the first assignment, with `digits` digits."""
    costs = context.trace.metric.compute_costs(context.initial_centroids, context.trace.points[[point]])
    return context.translator.format_number(float(costs.min()), digits)


def compute_square_corners(segments: Floats, projection: Projection, progress: float = 1.0) -> Floats:
    """Return the corners (m, 4, 2) of a square on each of `segments` (m, 2, 2), its height scaled by `progress`."""
    starts, ends = segments[:, 0], segments[:, 1]
    normals = progress * ((ends - starts) / projection.unit)[:, ::-1] * [-1, 1] * projection.unit
    return np.stack([starts, ends, ends + normals, starts + normals], axis=1)


def _select_candidate_rows(context: RunContext) -> Ints:
    """Return at most MAX_CANDIDATES evenly spaced indices of visible points, or of all points if none is visible."""
    visible = context.projection.visible_indices
    rows = visible if len(visible) else np.arange(len(context.trace.points))
    return rows[:: len(rows) // MAX_CANDIDATES + 1]
