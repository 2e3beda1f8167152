"""A run's result as data: labeled rows, a table of clusters, and a photograph repainted at full size."""

import numpy as np
lazy import pandas as pd

from kmeans_viz.algorithms.distances import compute_assigned_costs
from kmeans_viz.algorithms.lloyd import compute_means
from kmeans_viz.algorithms.snapshot import PhaseRole
from kmeans_viz.algorithms.spec import Capability
from kmeans_viz.arrays import Floats, Ints, make_read_only, split_rows
from kmeans_viz.data.dataset import create_labeled_frame
from kmeans_viz.data.images import WHITE, Pixels, pack_colors, unpack_colors
from kmeans_viz.errors import InputError
from kmeans_viz.model.context import RunContext, Step


def compute_cluster_means(context: RunContext) -> Floats:
    """Return the mean (k, d) of each cluster in the original units, whatever its centroid is; NaN if it is empty."""
    scaling, labels = context.scaling, context.trace.compute_labels()
    members = slice(None) if labels.min() >= 0 else labels >= 0  # a slice avoids copying the points
    points = scaling.apply_scale(context.dataset.points[members])
    return scaling.invert_scale(compute_means(points, labels[members], context.trace.final_snapshot.sizes))


def build_labeled_frame(context: RunContext) -> pd.DataFrame:
    """Return the input rows with a `cluster` column and, if there are centroids, a `distance` column."""
    dataset, trace, distances = context.dataset, context.trace, None
    point_labels = trace.compute_labels()
    if len(trace.final_snapshot.centroids):
        costs = compute_assigned_costs(trace.points, trace.final_snapshot.centroids, point_labels, trace.metric)
        distances = np.full(dataset.input_row_count, np.nan)
        distances[dataset.rows] = np.where(point_labels < 0, np.nan, trace.metric.to_distances(costs))
    labels = context.align_to_input_rows(point_labels)
    if context.cluster_names is None:
        return create_labeled_frame(
            dataset, np.where(labels < 0, -1, labels + context.options.first_cluster), distances
        )
    return create_labeled_frame(dataset, np.array([*context.cluster_names, ""], object)[labels], distances)


def build_cluster_summary(context: RunContext) -> pd.DataFrame:
    """Return a row for each cluster with its size, its column means and, if there are centroids, its inertia."""
    trace, columns, first = context.trace, list(context.dataset.columns), context.options.first_cluster
    index = pd.Index(context.cluster_names or range(first, first + trace.k), name="cluster")
    summary = pd.DataFrame(compute_cluster_means(context), index, columns)
    size_column, inertia_column = (f"cluster {name}" if name in columns else name for name in ("size", "inertia"))
    summary.insert(0, size_column, trace.final_snapshot.sizes)
    if context.dataset.is_distance_matrix:
        return summary[[size_column]].iloc[context.final_clusters]
    if not len(trace.final_snapshot.centroids):
        return summary.iloc[context.final_clusters]
    labels = trace.compute_labels()
    costs = compute_assigned_costs(trace.points, trace.final_snapshot.centroids, labels, trace.inertia_metric)
    summary[inertia_column] = np.bincount(labels[labels >= 0], costs[labels >= 0], trace.k)
    return summary


def find_latest_assignment(step: Step) -> Step:
    """Return the step that gave `step` its labels, or the first step if there are none yet."""
    while step.index and step.role not in (PhaseRole.ASSIGN, PhaseRole.DONE):
        step = step.previous
    return step


def compute_all_labels(step: Step) -> Ints:
    """Return `step.labels`, extended by prediction to every pixel of a photograph that was sampled or batched."""
    context, assignment = step.context, find_latest_assignment(step)
    if not (context.dataset.is_photograph and context.supports(Capability.PREDICT)):
        return step.labels
    photograph = context.photograph
    if not (photograph.is_sampled or len(assignment.snapshot.active_rows)):
        return step.labels
    labels = np.full(photograph.shape, -1)
    if assignment.index:
        # Predict once for each distinct color, as there are far fewer colors than pixels.
        color_labels, colors = np.zeros(1 << 24, np.int16), photograph.packed_colors
        for rows in split_rows(len(colors), 1):
            color_labels[colors[rows]] = assignment.predict(unpack_colors(colors[rows]))
        for rows in split_rows(*photograph.shape):
            np.copyto(labels[rows], color_labels[pack_colors(photograph.pixels[rows])], where=photograph.visible[rows])
    return make_read_only(labels.ravel())


def to_palette(centroids: Floats) -> Pixels:
    """Convert `centroids` (k, 3) in RGB units to 8-bit colors."""
    return np.rint(centroids).clip(0, WHITE).astype(np.uint8)


def repaint_photograph(step: Step) -> Pixels:
    """Return the photograph (h, w, 3) with each labeled pixel in its centroid's color. Transparent pixels are white."""
    if not step.context.dataset.is_photograph:
        raise InputError("image() repaints a photograph, but this run's data is not one. For a figure, use plot().")
    step.context.require_capability(Capability.CENTROIDS, "image()")
    image, labels, palette = step.context.photograph.pixels.copy(), compute_all_labels(step), to_palette(step.centroids)
    for rows in split_rows(len(labels) if step.round_number else 0, 1):
        np.copyto(image.reshape(-1, 3)[rows], palette[labels[rows]], where=labels[rows, None] >= 0)
    return image
