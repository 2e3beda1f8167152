"""Text labels in a scatter plot: how they are drawn, and where those of points and measurements go."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kmeans_viz.arrays import Floats
from kmeans_viz.graphics.display_list import Image
from kmeans_viz.graphics.marks import LINE_HEIGHT, MIN_TEXT_SCALE, MarkBuilder, Typesetter, build_rounded_box
from kmeans_viz.graphics.theme import choose_text_color
from kmeans_viz.model.context import RunContext
from kmeans_viz.views.scatter.markers import get_line_theme
from kmeans_viz.views.scatter.placement import LabelPlacer, Placement, PlacementConstraints, compute_leader_lines
from kmeans_viz.views.scatter.viewport import Viewport

MAX_SPARSE_POINTS = 60  # up to this count, no label may cover any point
MAX_LABEL_REQUESTS = 400
MAX_AVOIDED_STEPS = 20  # names avoid the spokes of this many final steps
MAX_LISTED_NAMES = 3  # in the label of coincident points
MAX_NAME_WIDTH = 220  # at text size 17
NAME_SCALES = (1, 0.85, 0.7)
MAX_LABEL_COVERAGE = 0.16  # a text size is tried only if the labels would cover at most this fraction of the plot


class Label(NamedTuple):
    """A text centered on (x, y), in plot coordinates."""

    text: str
    x: float
    y: float
    size: float
    cluster: int | None = None  # the color of its frame (-1 for gray); None for no frame
    anchor: tuple[float, float] | None = None  # the position that it describes
    leader_offset: float | None = None  # from the anchor to the start of the leader line; None for no line
    is_badge: bool = False  # filled with the cluster's color; shows the cluster's marker if `text` is empty
    is_term: bool = False  # names a kind of mark, so it is filled with the foreground color to stand out

    @property
    def has_frame(self) -> bool:
        return self.cluster is not None or self.is_term

    def measure_half_size(self, typesetter: Typesetter) -> Floats:
        if self.is_badge:
            return np.array([max(typesetter.measure_width(self.text, 1, True) / 2 + 0.15, 0.56), 0.56]) * self.size
        padding, half_height = (0.35, 0.68) if self.has_frame else (0.08, 0.52)
        lines = self.text.split("\n")
        width = max(typesetter.measure_width(line, self.size, self.has_frame) for line in lines)
        half_height += LINE_HEIGHT * (len(lines) - 1) / 2
        return np.array([width / 2 + padding * self.size, half_height * self.size])

    def compute_leader(self, viewport: Viewport, half_size: Floats) -> Floats | None:
        """Return the leader line in screen coordinates, or None if the label has none."""
        if self.anchor is None or self.leader_offset is None:
            return None
        anchor, center = viewport.to_screen([self.anchor, (self.x, self.y)])
        line: Floats = compute_leader_lines(anchor, self.leader_offset, center[None], half_size)[0]
        return line

    def with_placement(self, placement: Placement, viewport: Viewport, anchor: Floats, radius: float = 0) -> Label:
        """Return a copy at `placement` that describes the marker at `anchor`, in screen coordinates."""
        (x, y), (anchor_x, anchor_y) = viewport.from_screen([placement.center, anchor]).tolist()
        leader_offset = radius if placement.has_leader else None
        return self._replace(x=x, y=y, anchor=(anchor_x, anchor_y), leader_offset=leader_offset)

    def translate_by(self, offset: Floats) -> Label:
        dx, dy = offset.tolist()
        anchor = self.anchor and (self.anchor[0] + dx, self.anchor[1] + dy)
        return self._replace(x=self.x + dx, y=self.y + dy, anchor=anchor)


class Measurement(NamedTuple):
    """A text to place on a segment, or beside a position if the segment has zero length."""

    text: str
    segment: Floats  # shape (2, 2), in plot coordinates
    cluster: int


class LabelRequest(NamedTuple):
    text: str
    marker_index: int


def draw_labels(builder: MarkBuilder, viewport: Viewport, labels: Iterable[Label]) -> None:
    theme = get_line_theme(builder.theme)
    for label in labels:
        half_size, xy = label.measure_half_size(builder.typesetter), label[1:3]
        (left, bottom), (width, height) = viewport.to_screen(xy) - half_size, 2 * half_size
        box = viewport.from_screen(build_rounded_box(left, bottom, width, height, 0.25 * label.size))
        color = theme.get_gray(0.6) if label.cluster is None else theme.get_color(label.cluster)
        text_color = theme.foreground if label.has_frame or label.anchor else theme.muted
        if label.is_term:
            color, text_color = theme.foreground, theme.background
        with anchor_marks(builder, label.anchor or xy):
            if (leader := label.compute_leader(viewport, half_size)) is not None:
                builder.add_line(viewport.from_screen(leader), color, 2 if label.is_term else 1.2)
                if label.leader_offset == 0:  # the anchor is on a line, not on a marker
                    builder.add_markers(label.anchor or (), 2.6, theme.foreground)
            if label.is_term:
                builder.add_polygons([box], color)
            elif label.cluster is None:
                builder.add_polygons([box], theme.background, alpha=0.6)
            elif label.is_badge:
                builder.add_polygons([box], color)
                (marker, weight), text_color = theme.get_marker(label.cluster), choose_text_color(color)
                builder.add_markers(() if label.text else xy, 0.3 * weight * label.size, text_color, marker=marker)
            else:
                builder.add_polygons([box], theme.background, color, 1.6)
            builder.add_text(xy, label.text, label.size, text_color, "center", label.has_frame, center_vertically=True)


@contextmanager
def anchor_marks(builder: MarkBuilder, anchor: tuple[float, float]) -> Iterator[None]:
    """Give the marks added in the block a fixed screen offset from `anchor`, which zooming a figure preserves."""
    start = len(builder.marks)
    yield
    builder.marks[start:] = [
        mark if isinstance(mark, Image) else replace(mark, anchor=anchor) for mark in builder.marks[start:]
    ]


class Labeler:
    """Places the labels of one plot, clear of `reserved_boxes` (rows of x, y, half width, half height).

    `marker_xy` and `marker_radii` are the visible point markers in screen coordinates, sampled if there are many.
    """

    def __init__(self, context: RunContext, viewport: Viewport, reserved_boxes: Sequence[Floats]) -> None:
        self._context, self._viewport, self._reserved_boxes = context, viewport, reserved_boxes
        self.typesetter = Typesetter.from_options(context.options)
        self._centroid_radius = viewport.get_centroid_radius(context.trace.k)
        projection, groups = context.projection, context.projection.coincident_points
        names_by_default = projection.is_line and context.is_hand_sized
        self._shows_names = projection.shows_names or context.options.is_visible("names", names_by_default)
        count = len(projection.visible_indices)
        self.is_sparse = min(count, groups.position_count) <= MAX_SPARSE_POINTS
        sample = np.arange(0, count, 1 if count <= 1000 else count // 500)
        singles = sample[groups.group_indices[sample] < 0] if len(groups.counts) else sample
        self._marker_points = np.r_[groups.first_indices, singles]
        self.marker_xy = viewport.to_screen(projection.visible_points[self._marker_points])
        radius = viewport.get_point_radius(len(projection.points))
        self.marker_radii = np.full(len(self.marker_xy), radius)
        self.marker_radii[: len(groups.counts)] = viewport.compute_coincident_radii(groups.counts, groups, radius)

    def create_placer(self, labels: Iterable[Label] = ()) -> LabelPlacer:
        """Return a placer that avoids the reserved boxes and `labels`."""
        placer = LabelPlacer(self._viewport.size)
        for box in self._reserved_boxes:
            placer.reserve_box(box[:2], box[2:])
        self.reserve_labels(placer, labels)
        return placer

    def create_marker_placer(self, centroid_xy: Floats, point_weight: float = 1.5) -> LabelPlacer:
        """Return a placer that also avoids the points, their labels and the centroids (in screen coordinates)."""
        placer = self.create_placer(self.point_labels)
        placer.add_markers(centroid_xy, self._centroid_radius, is_centroid=True)
        if self.is_sparse:
            placer.add_markers(self.marker_xy, self.marker_radii)
        else:
            placer.avoid_boxes(self.marker_xy, np.maximum(self.marker_radii[:, None], 4), point_weight)
        return placer

    def place_beside(
        self, placer: LabelPlacer, label: Label, anchor: Floats, radius: float, constraints: PlacementConstraints
    ) -> Label | None:
        """Return `label` moved beside the marker at `anchor`, in screen coordinates, or None if it does not fit."""
        placement = placer.place_beside(anchor, radius, label.measure_half_size(self.typesetter), constraints)
        return placement and label.with_placement(placement, self._viewport, anchor, radius)

    def place_in_corner(self, placer: LabelPlacer, text: str, size: float, has_frame: bool = False) -> Label:
        """Return a label in the emptiest corner, shrunk if it would otherwise cover another label."""
        max_width = self._viewport.size[0] - 20
        for scale in (1, 0.8, 0.6, 0.45):
            font_size = max(scale * size, 7)
            is_long = self.typesetter.measure_width(text, MIN_TEXT_SCALE * font_size, has_frame) > max_width
            fitted_text, fitted_size = self.typesetter.fit_text(text, font_size, max_width, 1 + is_long, has_frame)
            label = Label(fitted_text, 0, 0, fitted_size, -1 if has_frame else None)
            center, is_clear = placer.find_corner(label.measure_half_size(self.typesetter))
            if is_clear:
                break
        return label.translate_by(self._viewport.from_screen(center))

    def place_along_segments(
        self, measurements: Sequence[Measurement], centroids: Floats, obstacles: Iterable[Label] = ()
    ) -> tuple[Label, ...]:
        """Return a label for each measurement that fits: on its segment, or joined to it by a leader line."""
        viewport, labels = self._viewport, []
        segments = viewport.to_screen(np.reshape([measurement.segment for measurement in measurements], (-1, 2, 2)))
        placer = self.create_marker_placer(viewport.to_screen(centroids), 0.05)
        if np.ptp(segments[:1], axis=1).any():  # the segments start at a point that has a ring
            ring_radius = self.marker_radii.min(initial=7) + 6 * viewport.mark_scale
            placer.add_markers(segments[:1, 0], ring_radius, is_centroid=True)
        placer.avoid_lines(segments, 0.5)
        self.reserve_labels(placer, obstacles)
        # Short segments have the fewest candidate positions, so they are placed first.
        for index in np.argsort(np.hypot(*(segments[:, 1] - segments[:, 0]).T), kind="stable"):
            label = Label(measurements[index].text, 0, 0, viewport.text_size, measurements[index].cluster)
            half_size, others = label.measure_half_size(self.typesetter), np.delete(segments, index, axis=0)
            anchor, placement = placer.place_along(segments[index], half_size, others)
            if placement and viewport.contains_points(anchor):
                labels.append(label.with_placement(placement, viewport, anchor))
        return tuple(labels)

    def place_at_centers(
        self, items: Iterable[tuple[str, Floats, int]], centroids: Floats, obstacles: Iterable[Label]
    ) -> tuple[Label, ...]:
        """Return a label for each (text, vertices, cluster): at the vertices' mean or, if occupied, on a leader."""
        viewport, placer, labels = self._viewport, self.create_placer(obstacles), []
        placer.add_markers(viewport.to_screen(centroids), self._centroid_radius, is_centroid=True)
        for text, vertices, cluster in items:
            label, anchor = Label(text, 0, 0, viewport.text_size, cluster), viewport.to_screen(vertices.mean(axis=0))
            half_size = label.measure_half_size(self.typesetter)
            if viewport.contains_points(anchor) and (placement := placer.place_on(anchor, half_size)):
                labels.append(label.with_placement(placement, viewport, anchor))
        return tuple(labels)

    @cached_property
    def point_labels(self) -> tuple[Label, ...]:
        """The names or counts of the points, placed once for the whole run at the largest size at which all fit.

        Labels that do not fit at the smallest size are omitted, and a note in a corner gives their number.
        """
        requests, total_count = self._collect_requests()
        if not requests:
            return ()
        total_ems = sum(self.typesetter.measure_width(request.text, 1) for request in requests)
        sizes = [max(round(scale * self._viewport.text_size), 8) for scale in NAME_SCALES]
        for size in dict.fromkeys(sizes if total_count == len(requests) else ()):
            if size == sizes[-1] or total_ems * size**2 <= MAX_LABEL_COVERAGE * np.prod(self._viewport.size):
                labels = self._place_requests(self._create_run_placer(), requests, size, stop_on_failure=True)
                # Counts are read like a table, so a smaller size is better than many leader lines.
                leader_count = sum(label.leader_offset is not None for label in labels)
                if len(labels) == total_count and (self._shows_names or size == sizes[-1] or leader_count <= 2):
                    return labels

        placer = self._create_run_placer()
        note = self.place_in_corner(placer, self._format_omission(total_count), sizes[-1])
        self.reserve_labels(placer, [note])
        labels = self._place_requests(placer, requests, sizes[-1], stop_on_failure=False)
        if len(labels) == total_count:
            return labels
        max_width = 2 * note.measure_half_size(self.typesetter)[0]
        text, note_size = self.typesetter.fit_text(
            self._format_omission(total_count - len(labels)), note.size, max_width
        )
        return (*labels, note._replace(text=text, size=note_size))

    def reserve_labels(self, placer: LabelPlacer, labels: Iterable[Label]) -> None:
        for label in labels:
            half_size = label.measure_half_size(self.typesetter)
            leader = label.compute_leader(self._viewport, half_size)
            placer.reserve_box(self._viewport.to_screen((label.x, label.y)), half_size, leader)

    def _format_omission(self, count: int) -> str:
        if self._shows_names:
            return self._context.translator.format_plural("No room for {n} name", "No room for {n} names", count)
        return self._context.translator.format_plural("No room for {n} count", "No room for {n} counts", count)

    def _collect_requests(self) -> tuple[list[LabelRequest], int]:
        """Return the point labels to place, and their total count including those past MAX_LABEL_REQUESTS."""
        context, projection, translator = self._context, self._context.projection, self._context.translator
        groups = projection.coincident_points
        if not self._shows_names:
            is_visible = context.options.is_visible("points") and context.options.is_visible("names")
            count = groups.labeled_count if is_visible else 0
            return [LabelRequest(groups.format_count(group, translator), group) for group in range(count)], count
        requests = []
        for index, first in enumerate(self._marker_points[:MAX_LABEL_REQUESTS]):
            members = np.flatnonzero(groups.group_indices == index) if index < len(groups.counts) else np.array([first])
            points = projection.visible_indices[members[: MAX_LISTED_NAMES + 1]]
            names = list(dict.fromkeys(map(context.format_point_name, points)))
            if len(names) > MAX_LISTED_NAMES:
                text = translator.format_plural(
                    "{name} and {n} other", "{name} and {n} others", len(members) - 1, name=names[0]
                )
            elif len(names) < len(members):
                text = f"{translator.format_list(names)} {groups.format_count(index, translator)}"
            else:
                text = translator.format_list(names)
            requests.append(LabelRequest(" ".join(text.split()), index))
        position_count = len(projection.visible_indices) if projection.is_line else groups.position_count
        nonempty = [request for request in requests if request.text]
        return nonempty, len(nonempty) + position_count - len(requests)

    def _create_run_placer(self) -> LabelPlacer:
        """Return a placer that avoids the points, and the centroids and rings of every step."""
        context, viewport, placer = self._context, self._viewport, self.create_placer()
        # Without centroids, steps ring the points themselves.
        placer.add_markers(self.marker_xy, self.marker_radii + (0 if context.has_centroids else 4))
        if not (context.options.is_visible("centroids") and "centroids" in context.trace.spec.layer_names):
            return placer
        # Every step with a full set of centroids, from the end of the initialization.
        steps = [step for step in context.steps if step.centroid_count == context.steps[-1].centroid_count]
        history = viewport.to_screen([context.projection.project_centroids(step.clustered_centroids) for step in steps])
        ring_xy = viewport.to_screen(context.projection.points[_list_ringed_points(context)])
        positions = np.unique(np.vstack([*history, ring_xy]).round(1), axis=0)
        placer.add_markers(positions, self._centroid_radius + 1, is_centroid=True)
        if context.is_hand_sized:
            moves = np.stack([history[:-1], history[1:]], axis=2).reshape(-1, 2, 2)
            placer.avoid_lines(moves[(moves[:, 0] != moves[:, 1]).any(axis=1)], 1)
            point_xy = viewport.to_screen(context.projection.points)
            spokes = [
                np.stack([point_xy, centroid_xy[step.point_labels]], axis=1)[step.point_labels >= 0]
                for step, centroid_xy in zip(steps[-MAX_AVOIDED_STEPS:], history[-MAX_AVOIDED_STEPS:], strict=True)
            ]
            placer.avoid_lines(np.unique(np.vstack(spokes), axis=0), 1)
        return placer

    def _place_requests(
        self, placer: LabelPlacer, requests: list[LabelRequest], size: float, stop_on_failure: bool
    ) -> tuple[Label, ...]:
        """Place the labels of the points that have the most neighbors first."""
        positions = self.marker_xy[[request.marker_index for request in requests]]
        neighbor_counts = (np.abs(positions[:, None] - positions).max(axis=2) < 3 * size).sum(axis=1)
        if self._shows_names:
            # On a number line, a label to the left or right of its point would be at the wrong value.
            side_costs = (40, 40) if self._context.projection.is_line else (0, 0)
            constraints = PlacementConstraints(
                (0.3 * size, 0.2 * size), max_leader_length=80, is_required=False, side_costs=side_costs
            )
        else:  # a count is read as belonging to the marker on its left
            constraints = PlacementConstraints(
                (0.2 * size, None), max_leader_length=22, is_required=False, side_costs=(55, 0)
            )
        max_width, labels = min(MAX_NAME_WIDTH * size / 17, 0.6 * self._viewport.size[0]), []
        for index in np.argsort(-neighbor_counts, kind="stable"):
            text, fitted_size = self.typesetter.fit_text(requests[index].text, size, max_width)
            radius = float(self.marker_radii[requests[index].marker_index])
            if label := self.place_beside(
                placer, Label(text, 0, 0, fitted_size), positions[index], radius, constraints
            ):
                labels.append(label)
            elif stop_on_failure:
                break
        return tuple(labels)


def _list_ringed_points(context: RunContext) -> list[int]:
    """Return the points that have a ring in some step: ties, relocations, candidates and the selected point."""
    indices = [] if context.selected_point is None else [context.selected_point]
    for step in context.steps:
        indices += [*step.tied_points[:MAX_LABEL_REQUESTS], *step.relocations.values()]
    if (initialization := context.trace.initialization) and initialization.method == "k-means++":
        indices += [index for candidates in initialization.candidates for index in candidates]
    return indices
