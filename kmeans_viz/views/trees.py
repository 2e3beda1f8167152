"""The picture of hierarchical clustering: `TreeChart`, which draws every dendrogram, and each merge or split."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kmeans_viz.algorithms.agglomerative import CUT, Hierarchy, Merge
from kmeans_viz.algorithms.bisecting import SPLIT
from kmeans_viz.algorithms.snapshot import UNASSIGNED
from kmeans_viz.algorithms.trace import Trace
from kmeans_viz.arrays import Floats, Ints, split_rows
from kmeans_viz.graphics.display_list import Box
from kmeans_viz.graphics.marks import MarkBuilder, group_by_key, join_segments
from kmeans_viz.graphics.page import FrameKey, FunctionLayer, Page
from kmeans_viz.graphics.theme import choose_text_color
from kmeans_viz.model.context import RunContext, Step
from kmeans_viz.model.projection import MAX_NAMED_POINTS
from kmeans_viz.narration.hierarchical import LINKAGE_TEXTS, count_drawn_leaves, get_merge_model, get_split_model
from kmeans_viz.views.charts import SMALL_TEXT_SIZE, ChartAxes, draw_heading
from kmeans_viz.views.grid import FrameSource
from kmeans_viz.views.scatter.centroids import CentroidLabelLayer, CentroidLayer
from kmeans_viz.views.scatter.labels import Label, Measurement
from kmeans_viz.views.scatter.markers import MAX_INNER_NAME_LENGTH, create_point_markers, get_line_theme
from kmeans_viz.views.scatter.plot import (
    NO_POINTS,
    Frame,
    LabelLayer,
    ScatterLayer,
    ease_progress,
    join_segment_array,
    register_layer,
)
from kmeans_viz.views.scatter.points import PointLayer, PointState
from kmeans_viz.views.step_panels import register_side_panel

MAX_NAME_WIDTH, MIN_NAME_SIZE = 120, 6.5
MIN_MARKER_SPACING = 4
MAX_BADGE_RADIUS, MIN_BADGE_RADIUS = 12, 6

MAX_DRAWN_PAIRS = 120  # of the distances that average linkage measures
MIN_HALO_RADIUS, HALO_GRID_SIZE = 9, 3
TREE_FRACTION = 0.46  # of the page

register_layer("splits")(CentroidLayer)
register_layer("splits")(CentroidLabelLayer)


@dataclass(frozen=True, eq=False)
class Dendrogram:
    """A finished tree with k clusters.

    Attributes
    ----------
    labels
        The cluster of each leaf.
    cut_heights
        Where the cut crosses each cluster's branch, from left to right. None if the leaves are the clusters.
    heading
        The title, and the meaning of the heights.
    leaf_names
        Empty if the leaves have no visible names.
    """

    hierarchy: Hierarchy
    labels: Ints
    k: int
    cut_heights: Floats | None
    heading: tuple[str, str]
    get_cluster_name: Callable[[int], str]
    leaf_names: Sequence[str] = ()


def get_leaf_names(context: RunContext, leaf_count: int) -> list[str]:
    """Return the name of each point, if each is a drawn leaf. Few unnamed points get their coordinates."""
    options, point_count = context.options, len(context.trace.points)
    is_named = context.is_hand_sized or (context.dataset.names is not None and point_count <= MAX_NAMED_POINTS)
    if leaf_count < point_count or not options.is_visible("names", is_named):
        return []
    named = context.apply_options(replace(options, show=options.show | {"names"}))
    return list(map(named.format_point_name, range(point_count)))


class TreeChart:
    """The layout of `dendrogram` in `box`, with methods that draw it at any stage.

    In those, `labels` has the cluster of each leaf, and a node has the color of its leftmost leaf.
    """

    def __init__(self, page: Page, box: Box, dendrogram: Dendrogram) -> None:
        self.dendrogram, self.hierarchy, hierarchy = dendrogram, dendrogram.hierarchy, dendrogram.hierarchy
        leaf_count, typesetter = count_drawn_leaves(hierarchy, dendrogram.k), page.typesetter
        self.leaves = hierarchy.find_roots(leaf_count)
        self.merges = np.arange(len(hierarchy.heights) - leaf_count + 1, len(hierarchy.heights))
        self._spacing, self._names = (box.width - 50) / leaf_count, []
        self._line_width = float(np.clip(0.6 * self._spacing, 1, 2))
        if dendrogram.leaf_names and (text_size := min(SMALL_TEXT_SIZE, self._spacing)) >= MIN_NAME_SIZE:
            max_width = max(min(MAX_NAME_WIDTH, box.height / 3), self._spacing - 5)  # rotated, or horizontal
            fitted = [typesetter.fit_text(dendrogram.leaf_names[leaf], text_size, max_width) for leaf in self.leaves]
            text_size = min(size for _, size in fitted)
            self._names = [(name, text_size) for name, _ in fitted]
        name_width = max((typesetter.measure_width(*name) for name in self._names), default=0)
        self._rotates_names = bool(self._names) and name_width >= self._spacing - 4
        x_range = -0.7 - 0.02 * leaf_count, 1.02 * leaf_count - 0.3
        bottom_margin = max(name_width + 10, 28) if self._rotates_names else 28
        self.axes = ChartAxes(page, box, x_range, 0, hierarchy.get_cut_range(1)[1], bottom_margin)

        x, heights = np.zeros(len(hierarchy.heights)), hierarchy.heights.copy()
        x[self.leaves] = np.arange(leaf_count)
        heights[self.leaves[self.leaves >= hierarchy.leaf_count]] = 0  # a subtree that is not drawn
        for node, (left, right) in zip(self.merges.tolist(), self._get_children(self.merges).tolist(), strict=True):
            x[node] = (x[left] + x[right]) / 2
        self._node_xy = self.axes.transform(x, heights)

    def build_brackets(self, nodes: Ints, progress: float = 1) -> Floats:
        """Return shape (m, 5, 2): for each merge, the line from one child to the other, and a separator.

        With `progress` below 1, the line has risen only that far from the higher child.
        """
        child_xy, brackets = self._node_xy[self._get_children(nodes)], np.full((len(nodes), 5, 2), np.nan)
        brackets[:, :4] = child_xy[:, [0, 0, 1, 1]]
        child_y = child_xy[:, :, 1].min(axis=1)
        brackets[:, 1:3, 1] = (child_y + progress * (self._node_xy[nodes, 1] - child_y))[:, None]
        return brackets

    def draw_scale(self, builder: MarkBuilder) -> None:
        """Draw the heading, the grid and the names of the leaves."""
        draw_heading(builder, self.axes.box, *self.dendrogram.heading)
        self.axes.draw_grid(builder)
        for (x, y), name in zip(self._node_xy[self.leaves], self._names, strict=False):
            if self._rotates_names:
                builder.add_text(
                    (x, y + 8), *name, builder.theme.foreground, "right", center_vertically=True, rotated=True
                )
            else:
                builder.add_text((x, y + 22), *name, builder.theme.foreground, "center")

    def draw_result(self, builder: MarkBuilder) -> None:
        """Draw the finished tree."""
        labels, k, cut_heights = self.dendrogram.labels, self.dendrogram.k, self.dendrogram.cut_heights
        if cut_heights is None:
            self.draw_splits(builder, k)
        else:
            self.draw_merges(builder, labels, k, draws_top=True)
            self.draw_cut(builder, labels, k, cut_heights)

    def draw_merges(self, builder: MarkBuilder, labels: Ints, k: int, draws_top: bool) -> None:
        """Draw the leaves and merges of the `k` clusters in their colors and, with `draws_top`, the merges above."""
        theme, inner_count = get_line_theme(builder.theme), max(len(self.merges) - k + 1, 0)
        inner, outer = self.merges[:inner_count], self.merges[inner_count:]
        if draws_top:
            builder.add_line(self.build_brackets(outer), theme.foreground, self._line_width)
        color_indices = self._get_node_labels(inner, labels) % len(theme.palette)
        for color_index, brackets in group_by_key(self.build_brackets(inner), color_indices):
            builder.add_line(brackets, theme.get_color(color_index), self._line_width)
        if self._spacing >= MIN_MARKER_SPACING:
            for label, xy in group_by_key(self._node_xy[self.leaves], self._get_node_labels(self.leaves, labels)):
                builder.marks.append(create_point_markers(builder.theme, xy, label, min(5, 0.42 * self._spacing)))

    def draw_cut(self, builder: MarkBuilder, labels: Ints, k: int, heights: Floats | float) -> None:
        """Draw a dashed line that crosses the k branches at `heights`, and each cluster's name where it crosses."""
        roots, starts = self.hierarchy.find_roots(k), self.hierarchy.starts
        first_leaves = np.searchsorted(starts[self.leaves], starts[roots[1:]])
        edges = np.r_[self.axes.x_range[0], first_leaves - 0.5, self.axes.x_range[1]]
        heights = np.minimum(np.broadcast_to(heights, k), self.axes.y_range[1])
        line = self.axes.transform(np.repeat(edges, 2)[1:-1], np.repeat(heights, 2))
        root_xy, root_labels = self._node_xy[roots], self._get_node_labels(roots, labels)
        crossings = np.column_stack([root_xy[:, 0], line[::2, 1]])
        self._draw_stems(builder, root_xy, crossings, root_labels)
        builder.add_line(line, builder.theme.foreground, 1.6, dashes=(4, 3))
        # A badge must not cover a merge at either end of its branch.
        branch_ends = np.r_[root_xy[:, 1], self._node_xy[self.merges[len(self.merges) - k + 1 :], 1]]
        self._draw_badges(builder, crossings, root_labels, np.abs(crossings[:, 1, None] - branch_ends).min() - 1)

    def draw_splits(self, builder: MarkBuilder, k: int, progress: float = 1) -> None:
        """Draw the tree from its root down to k clusters. The last split has grown by the fraction `progress`."""
        tips, splits = self.hierarchy.find_roots(k), self.merges[len(self.merges) - k + 1 :]
        node_xy, stem_tops, brackets = self._node_xy.copy(), self._node_xy.copy(), self.build_brackets(splits)
        stem_tops[self._get_children(splits)] = brackets[:, 1:3]
        if k > 1:
            brackets[0, [0, 3]] += (1 - progress) * (brackets[0, 1:3] - brackets[0, [0, 3]])
            node_xy[self._get_children(splits[:1])[0]] = brackets[0, [0, 3]]
        labels = self._get_node_labels(tips, self.dendrogram.labels)
        builder.add_line(brackets, builder.theme.foreground, self._line_width)
        self._draw_stems(builder, stem_tops[tips], node_xy[tips], labels)
        self._draw_badges(builder, node_xy[tips], labels, self._spacing / 2)

    def _draw_stems(self, builder: MarkBuilder, starts: Floats, ends: Floats, labels: Ints) -> None:
        theme = get_line_theme(builder.theme)
        for color_index, stems in group_by_key(np.stack([starts, ends], axis=1), labels % len(theme.palette)):
            builder.add_line(join_segments(stems[:, 0], stems[:, 1]), theme.get_color(color_index), self._line_width)

    def _draw_badges(self, builder: MarkBuilder, xy: Floats, labels: Ints, max_radius: float) -> None:
        """Draw a disc with a cluster's color and name at each of `xy`, which run from left to right, if all fit."""
        theme, x = builder.theme, xy[:, 0]
        clearance = min(x[0] - self.axes.plot_box.left + 5, self.axes.box.right - x[-1] - 1)
        radius = min(MAX_BADGE_RADIUS, max_radius, clearance, np.diff(x).min(initial=np.inf) / 2)
        for center, label in zip(xy, labels.tolist() if radius >= MIN_BADGE_RADIUS else (), strict=False):
            color, name = theme.get_color(label), self.dendrogram.get_cluster_name(label)
            builder.add_markers(center, radius, color, theme.foreground, 1.5)
            if len(name) <= MAX_INNER_NAME_LENGTH:
                size = radius * min(1.3, 1.55 / (builder.typesetter.measure_width(name, 1, bold=True) or 1))
                builder.add_text(center, name, size, choose_text_color(color), "center", True, center_vertically=True)

    def _get_children(self, nodes: Ints) -> Ints:
        children: Ints = self.hierarchy.children[nodes - self.hierarchy.leaf_count]
        return children

    def _get_node_labels(self, nodes: Ints, labels: Ints) -> Ints:
        node_labels: Ints = labels[self.hierarchy.leaf_order[self.hierarchy.starts[nodes]]]
        return node_labels


class TreeState(NamedTuple):
    """The clusters that a frame shows, in the plot and in the tree."""

    hierarchy: Hierarchy
    cluster_count: int
    cut_height: float | None

    @classmethod
    def from_step(cls, step: Step, progress: float = 1) -> TreeState:
        """Return the state at `progress` of the motion into `step`. A merge takes effect when its motion ends."""
        model = get_merge_model(step)
        hierarchy, height = model.hierarchy, model.cut_height
        if height is None:
            merge_count = step.round_number - bool(model.merge and progress < 1)
            return cls(hierarchy, hierarchy.leaf_count - merge_count, None)
        if progress == 1 or step.phase_spec != CUT:
            return cls(hierarchy, len(step.sizes), height)
        height += (1 - ease_progress(progress)) * max(hierarchy.get_cut_range(1)[1] - height, 0)
        return cls(hierarchy, min(hierarchy.count_clusters(height), len(step.sizes)), height)

    def compute_labels(self) -> Ints:
        """Compute the color of each point. Before the cut, a point that has not merged is gray."""
        labels = self.hierarchy.compute_labels(self.cluster_count)
        return np.where(np.bincount(labels)[labels] > 1, labels, UNASSIGNED) if self.cut_height is None else labels


@register_layer("merges")
class MergedPointLayer(PointLayer):
    def compute_state(self, step: Step) -> PointState:
        return self._create_state(TreeState.from_step(step))

    def interpolate_state(
        self, previous: PointState | None, current: PointState | None, frame: Frame
    ) -> PointState | None:
        is_cutting = frame.step.phase_spec == CUT
        return self._create_state(TreeState.from_step(frame.step, frame.progress)) if is_cutting else previous

    def _create_state(self, tree: TreeState) -> PointState:
        return PointState(self.positions, tree.compute_labels()[self.plot.drawn_indices], self._density_levels)


class HaloLayer(ScatterLayer[list[tuple[Floats, int]]]):
    """An outlined halo behind each group of points that a step is about."""

    name, part, z_order = "halos", "switches", 10

    def find_groups(self, step: Step) -> list[tuple[Ints, int]]:
        """Return the points of each group, and the cluster whose color its halo has."""
        raise NotImplementedError

    def compute_state(self, step: Step) -> list[tuple[Floats, int]]:
        return [(self._thin_points(self.projection.points[rows]), label) for rows, label in self.find_groups(step)]

    def draw_marks(self, builder: MarkBuilder, state: list[tuple[Floats, int]]) -> None:
        theme = get_line_theme(builder.theme)
        radius = max(1.7 * self.plot.point_radius, MIN_HALO_RADIUS * self.mark_scale)
        for xy, cluster in state:
            builder.add_markers(xy, radius + 1.5, theme.get_color(cluster))
            builder.add_markers(xy, radius, theme.get_tint(cluster, 1.6))

    def _thin_points(self, xy: Floats) -> Floats:
        """Keep one of the points in each square of a grid, since their halos are nearly the same."""
        squares = (self.viewport.to_screen(xy) // (HALO_GRID_SIZE * self.mark_scale)) @ [1, 1j]
        return xy[np.unique(squares, return_index=True)[1]]


@register_layer("merges")
class MergingClusterLayer(HaloLayer):
    """The two merging clusters, in the colors that they had before the merge."""

    def find_groups(self, step: Step) -> list[tuple[Ints, int]]:
        model, labels = get_merge_model(step), TreeState.from_step(step, 0).compute_labels()
        groups = map(model.hierarchy.get_leaves, model.merge.nodes if model.merge else ())
        return [(rows, int(labels[rows[0]])) for rows in groups]

    def get_state(self, frame: Frame) -> list[tuple[Floats, int]] | None:
        return None if frame.notice else super().get_state(frame)  # a fast-forward is too quick to follow a merge


class LinkState(NamedTuple):
    segments: Floats  # shape (m, 2, 2): the distances that the linkage measured
    means: Floats  # for Ward linkage, those of the two clusters
    labels: tuple[Label, ...]


@register_layer("merges")
class LinkLayer(ScatterLayer[LinkState]):
    """What the linkage measured: the nearest pair, the farthest pair, all pairs, or the two means."""

    name, part, z_order = "link", "spokes", 60.5

    def compute_state(self, step: Step) -> LinkState | None:
        model, translator, points = get_merge_model(step), self.context.translator, self.projection.points
        if model.merge is None:
            return None
        text, means = translator.format_number(model.merge.height), NO_POINTS
        if self.context.trace.parameters.linkage == "ward":
            members = [model.hierarchy.get_leaves(node) for node in model.merge.nodes]
            segments = np.array([[points[rows].mean(axis=0) for rows in members]])
            means = segments[0, [len(rows) > 1 for rows in members]]
            text = "+" + translator.format_number(model.merge.height**2 / 2)
        else:
            segments = points[find_measured_pairs(self.context.trace, model.hierarchy, model.merge)]
        labels = self.plot.labeler.place_along_segments([Measurement(text, segments.mean(axis=0), -1)], means)
        return LinkState(segments, means, labels)

    def get_state(self, frame: Frame) -> LinkState | None:
        return None if frame.notice or frame.is_measuring else super().get_state(frame)

    def interpolate_state(
        self, previous: LinkState | None, current: LinkState | None, frame: Frame
    ) -> LinkState | None:
        if current is None:
            return None
        starts, ends = current.segments.transpose(1, 0, 2)
        segments = np.stack([starts, starts + ease_progress(frame.progress, 0, 0.6) * (ends - starts)], axis=1)
        return LinkState(segments, current.means, current.labels if frame.progress > 0.6 else ())

    def draw_marks(self, builder: MarkBuilder, state: LinkState) -> None:
        theme, count = builder.theme, len(state.segments)
        width, alpha = (3, 1.0) if count == 1 else (1.6, 0.8) if count <= 12 else (0.8, 0.4)
        builder.add_line(join_segment_array(state.segments), theme.foreground, width * self.mark_scale, alpha=alpha)
        builder.add_markers(state.means, 6 * self.mark_scale, theme.background, theme.foreground, 2.4 * self.mark_scale)

    def get_notice(self, frame: Frame) -> str:
        model, translator = get_merge_model(frame.step), self.context.translator
        if model.merge is None or self.context.trace.parameters.linkage != "average":
            return ""
        if (pair_count := model.hierarchy.sizes[list(model.merge.nodes)].prod()) <= MAX_DRAWN_PAIRS:
            return ""
        total = translator.format_integer(pair_count)
        return translator.format_message("{shown} of {total} distances are drawn", shown=MAX_DRAWN_PAIRS, total=total)


@register_layer("merges")
class LinkLabelLayer(LabelLayer):
    name, part, z_order = "link_label", "spokes", 92

    def adapt_state(self, state: tuple[Label, ...] | None, frame: Frame) -> tuple[Label, ...] | None:
        return link.labels if (link := self.plot.get_layer(LinkLayer).get_state(frame)) else None


def find_measured_pairs(trace: Trace, hierarchy: Hierarchy, merge: Merge) -> Ints:
    """Return shape (m, 2): the nearest or the farthest pair of points, or for average linkage a sample of all pairs."""
    first, second = (hierarchy.get_leaves(node) for node in merge.nodes)
    if trace.parameters.linkage == "average":
        pair_count = len(first) * len(second)
        pairs = np.random.default_rng(0).choice(pair_count, min(pair_count, MAX_DRAWN_PAIRS), replace=False)
        return np.column_stack([first[pairs // len(second)], second[pairs % len(second)]])
    sign, points = 1 if trace.parameters.linkage == "single" else -1, trace.points
    candidates = []
    for chunk in split_rows(len(first), len(second)):
        costs = sign * trace.metric.compute_costs(points[first[chunk]], points[second])
        row, column = np.unravel_index(costs.argmin(), costs.shape)
        candidates.append((costs[row, column], first[chunk][row], second[column]))
    return np.array([min(candidates)[1:]])


def create_merge_dendrogram(context: RunContext) -> Dendrogram:
    """Return the finished tree of a run of agglomerative clustering."""
    hierarchy, k, parameters = get_merge_model(context.steps[-1]).hierarchy, context.trace.k, context.trace.parameters
    text, translate = LINKAGE_TEXTS[parameters.linkage], context.translator.format_message
    return Dendrogram(
        hierarchy,
        hierarchy.compute_labels(k),
        k,
        hierarchy.compute_cut_heights(k) if parameters.height is None else np.full(k, parameters.height),
        (translate(text.name), translate(text.height_description)),
        context.get_cluster_name,
        get_leaf_names(context, count_drawn_leaves(hierarchy, k)),
    )


def add_merge_tree_panel(page: Page, box: Box, context: RunContext, get_frame: FrameSource) -> None:
    """Add the dendrogram, which grows by one merge in each step and is then cut. It follows each frame's run."""
    get_chart = lru_cache(1)(lambda run: TreeChart(page, box, create_merge_dendrogram(run)))

    def get_tree(frame_key: FrameKey) -> tuple[RunContext, TreeState]:
        frame = get_frame(frame_key)
        return frame.context, TreeState.from_step(frame.step, frame.key.progress)

    def get_clusters(frame_key: FrameKey) -> tuple[RunContext, TreeState]:
        """Return the state without the height of the cut, so that the tree is not redrawn while the cut slides."""
        run, tree = get_tree(frame_key)
        return run, tree if tree.cut_height is None else tree._replace(cut_height=0)

    def get_new_bracket(frame_key: FrameKey) -> Floats:
        frame = get_frame(frame_key)
        chart, progress = get_chart(frame.context), ease_progress(frame.key.progress, 0.4)
        node = chart.hierarchy.leaf_count + frame.step.round_number - 1
        is_drawn = get_merge_model(frame.step).merge and progress and not frame.key.notice
        return chart.build_brackets(chart.merges[chart.merges == node], progress) if is_drawn else NO_POINTS

    def draw_tree(builder: MarkBuilder, state: tuple[RunContext, TreeState]) -> None:
        run, tree = state
        get_chart(run).draw_merges(builder, tree.compute_labels(), tree.cluster_count, tree.cut_height is not None)

    def draw_new_bracket(builder: MarkBuilder, bracket: Floats) -> None:
        builder.add_line(bracket, builder.theme.foreground, 3.2)

    def draw_cut(builder: MarkBuilder, state: tuple[RunContext, TreeState]) -> None:
        run, tree = state
        if tree.cut_height is not None:
            chart, is_sliding = get_chart(run), tree != TreeState.from_step(run.steps[-1])
            stepped_heights = None if is_sliding else chart.dendrogram.cut_heights
            heights = tree.cut_height if stepped_heights is None else stepped_heights
            chart.draw_cut(builder, tree.compute_labels(), tree.cluster_count, heights)

    page.add_panel(
        "tree",
        box,
        FunctionLayer(
            "scale", lambda key: get_frame(key).context, lambda builder, run: get_chart(run).draw_scale(builder)
        ),
        FunctionLayer("merges", get_clusters, draw_tree),
        FunctionLayer("new_merge", get_new_bracket, draw_new_bracket),
        FunctionLayer("cut", get_tree, draw_cut),
    )


register_side_panel("merge_tree", add_merge_tree_panel, part="tree", fraction=TREE_FRACTION)


@register_layer("splits")
class ChosenClusterLayer(HaloLayer):
    def find_groups(self, step: Step) -> list[tuple[Ints, int]]:
        return [(rows, UNASSIGNED)] if len(rows := step.snapshot.active_rows) else []


def create_split_dendrogram(context: RunContext) -> Dendrogram:
    """Return the finished tree of a run of bisecting k-means."""
    translator, k = context.translator, context.trace.k
    heading = (
        translator.format_message("Bisecting k-means"),
        translator.format_message("height: {objective} of the cluster"),
    )
    hierarchy = get_split_model(context.steps[-1]).build_hierarchy()
    return Dendrogram(hierarchy, np.arange(k), k, None, heading, context.get_cluster_name)


def add_split_tree_panel(page: Page, box: Box, context: RunContext, get_frame: FrameSource) -> None:
    """Add the tree, in which each cluster is a tip at the height of its inertia. It follows each frame's run."""
    get_chart = lru_cache(1)(lambda run: TreeChart(page, box, create_split_dendrogram(run)))

    def get_state(frame_key: FrameKey) -> tuple[RunContext, int, float] | None:
        frame = get_frame(frame_key)
        progress = ease_progress(frame.key.progress) if frame.step.phase_spec == SPLIT else 1.0
        return (frame.context, len(get_split_model(frame.step).inertias), progress) if frame.step.index else None

    def draw_tree(builder: MarkBuilder, state: tuple[RunContext, int, float] | None) -> None:
        if state:
            get_chart(state[0]).draw_splits(builder, *state[1:])

    page.add_panel(
        "tree",
        box,
        FunctionLayer(
            "scale", lambda key: get_frame(key).context, lambda builder, run: get_chart(run).draw_scale(builder)
        ),
        FunctionLayer("splits", get_state, draw_tree),
    )


register_side_panel("split_tree", add_split_tree_panel, part="tree", fraction=TREE_FRACTION)
