"""The view of a run on an image stack: a card for each cluster, with its centroid, members and newest members."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from kmeans_viz.algorithms.snapshot import PhaseRole
from kmeans_viz.arrays import Floats, Ints
from kmeans_viz.data.images import WHITE, ImageStack, Pixels
from kmeans_viz.graphics.display_list import Box
from kmeans_viz.graphics.marks import MarkBuilder
from kmeans_viz.graphics.page import FrameKey, FunctionLayer, Page
from kmeans_viz.graphics.theme import create_fixed_color
from kmeans_viz.model.context import RunContext
from kmeans_viz.views.charts import SMALL_TEXT_SIZE
from kmeans_viz.views.grid import FrameSource, Placement
from kmeans_viz.views.images.common import (
    ImageView,
    compute_max_shape,
    count_visible_centroids,
    create_notice_layer,
    shrink_image,
)
from kmeans_viz.views.scatter.plot import ease_progress

# A card is a grid of slots. The centroid covers the top left square of them, and members fill the others.
CENTROID_SLOTS, CARD_COLUMNS = 4, 6
MIN_CARD_ROWS, MAX_CARD_ROWS = 5, 7
CENTROID_GAP = 0.12  # in slots
MAX_SWITCHES = CARD_COLUMNS // 2  # per card, in its last row; each takes a slot for its image and one for a label
MIN_SLOT_SIZE, MIN_TEXT_SIZE = 14, 8
MIN_SWITCH_SLOT_PIXELS = 16  # in a smaller slot, the label of a switch is illegible
MIN_COUNTED_CARD_WIDTH = 64  # on a narrower card, the cluster size would touch the next card's name
CARD_GAP, HEADING_HEIGHT, LEGEND_LINE_HEIGHT = 14, 21, 23
MIN_ONE_LINE_LEGEND_WIDTH = 800
SAMPLE_IMAGE_AREA = 52 * 52  # on the data step
BORDER_COLOR = create_fixed_color("#777777")  # visible around both black and white images


class _Switch(NamedTuple):
    point: int
    previous_cluster: int
    cluster: int
    rank: int  # among the switches of `cluster`


class _StackState(NamedTuple):
    """What one frame shows of an image stack."""

    cards: _Cards
    centroids: Pixels  # (k, height, width)
    sizes: Ints
    members: Ints  # (k, slots): point indices, or -1 for an empty slot
    switches: tuple[_Switch, ...]
    switch_progress: float
    is_data_step: bool


class ImageStackView(ImageView):
    """Shows members beside each centroid, unless it is `compact` or they would be too small."""

    description = "a stack of pictures"
    parts = frozenset({"points", "switches", "legend"})

    def add_panels(self, page: Page, placement: Placement, get_frame: FrameSource) -> None:
        box = placement.box
        if not placement.shrink_to_data:  # in a grid, a wider gap separates neighboring cells
            box = box._replace(width=0.94 * box.width)
        get_cards = lru_cache(2)(lambda context: _Cards(page, box, context, self.compact))

        @lru_cache(1)
        def get_state(frame_key: FrameKey) -> _StackState:
            frame = get_frame(frame_key)
            return get_cards(frame.context).compute_state(frame.key)

        def create_layer(
            name: str, draw: Callable[..., None], select: Callable[[_StackState], tuple[object, ...]]
        ) -> FunctionLayer[Any]:
            """Return a layer that calls the `_Cards` method `draw` with the values that `select` returns."""
            return FunctionLayer(
                name,
                lambda frame_key: (get_state(frame_key).cards, *select(get_state(frame_key))),
                lambda builder, state: draw(state[0], builder, *state[1:]),
            )

        layers = [
            create_layer("sheet", _Cards.draw_sample, lambda state: (state.is_data_step,)),
            create_layer("headings", _Cards.draw_headings, lambda state: (len(state.centroids), state.sizes)),
            create_layer("centroids", _Cards.draw_centroids, lambda state: (state.centroids,)),
        ]
        if get_cards(self.context).has_members:
            member_layers = [
                create_layer("points", _Cards.draw_members, lambda state: (state.members,)),
                create_layer(
                    "legend", _Cards.draw_legend, lambda state: (state.members.max() >= 0, bool(state.switches))
                ),
                create_layer("switches", _Cards.draw_switches, lambda state: (state.switches, state.switch_progress)),
            ]
            layers += [layer for layer in member_layers if page.options.is_visible(layer.name)]
        page.add_panel("pictures", box, *layers, create_notice_layer(box, lambda key: get_frame(key).key.notice))


class _Cards:
    """The layout and the states of one run's cards in `box`."""

    def __init__(self, page: Page, box: Box, context: RunContext, compact: bool) -> None:
        assert isinstance(context.dataset, ImageStack)
        self._context, self._stack, self._zoom = context, context.dataset, page.zoom
        self._inner_box = inner = Box(box.left + 1, box.top + 1, box.width - 2, box.height - 2)  # inside the borders
        self._sample_count = int(np.clip(box.width * box.height / SAMPLE_IMAGE_AREA, 4, 200))
        k, self._aspect_ratio = context.trace.k, self._stack.shape[1] / self._stack.shape[0]
        legend_lines = 1 + (inner.width < MIN_ONE_LINE_LEGEND_WIDTH) if context.options.is_visible("legend") else 0
        legend_height = LEGEND_LINE_HEIGHT * legend_lines
        self._legend_box = box._replace(top=box.bottom - legend_height, height=legend_height)

        card_area = inner._replace(height=inner.height - legend_height - 4)
        layouts = {
            rows: _layout_tiles(card_area, k, self._aspect_ratio * CARD_COLUMNS / rows, CARD_GAP, HEADING_HEIGHT)
            for rows in range(MIN_CARD_ROWS, MAX_CARD_ROWS + 1)
        }
        min_width = 0.93 * layouts[MIN_CARD_ROWS][0].width  # extra rows must not make the images much smaller
        self._row_count = max(rows for rows, boxes in layouts.items() if boxes[0].width > min_width)
        self._boxes, self._heading_height = layouts[self._row_count], float(HEADING_HEIGHT)
        slots = np.ndindex(self._row_count, CARD_COLUMNS)
        self._member_slots = [(column, row) for row, column in slots if max(column, row) >= CENTROID_SLOTS]
        slot_size = min(self._boxes[0].width / CARD_COLUMNS, self._boxes[0].height / self._row_count)
        self.has_members = slot_size >= MIN_SLOT_SIZE and not compact and context.options.is_visible("points")
        self._has_switches = context.options.is_visible("switches", slot_size * page.zoom >= MIN_SWITCH_SLOT_PIXELS)
        if not self.has_members:
            width = _layout_tiles(inner, k, self._aspect_ratio, 0)[0].width
            self._heading_height = min(0.25 * width, HEADING_HEIGHT) if 0.18 * width >= MIN_TEXT_SIZE else 0
            self._boxes = _layout_tiles(inner, k, self._aspect_ratio, min(0.08 * width, CARD_GAP), self._heading_height)
        # One shuffle for all steps, so that a member tends to keep its slot.
        self._shuffled_points = np.random.RandomState(0).permutation(len(self._stack.points))
        self._get_members = lru_cache(4)(self._select_members)

    def compute_state(self, frame_key: FrameKey) -> _StackState:
        step, fraction = self._context.steps[frame_key.index], ease_progress(frame_key.progress)
        centroids, sizes, switch_progress = step.centroids, step.sizes, 1.0
        members, switches = self._get_members(step.index - (step.role is PhaseRole.UPDATE))
        if fraction < 1 and step.role is PhaseRole.UPDATE:
            centroids = step.previous.centroids + fraction * (centroids - step.previous.centroids)
        elif fraction < 1 and step.role is PhaseRole.INIT:
            centroids = centroids[: count_visible_centroids(step, fraction)]
        elif fraction < 1 and step.role is PhaseRole.ASSIGN:
            sizes, switch_progress = step.previous.sizes, fraction
            is_updated = np.arange(len(self._member_slots)) < fraction * len(self._member_slots)
            members = np.where(is_updated | (members < 0), members, self._get_members(step.index - 1)[0])
        return _StackState(self, self._to_images(centroids), sizes, members, switches, switch_progress, step.index == 0)

    def draw_sample(self, builder: MarkBuilder, is_visible: bool) -> None:
        if is_visible:
            points = self._shuffled_points[: self._sample_count]
            boxes = _layout_tiles(self._inner_box, len(points), self._aspect_ratio, 4)
            column_count = sum(box.top == boxes[0].top for box in boxes)
            for point, box in zip(points, boxes[: len(boxes) - len(boxes) % column_count], strict=False):
                self._draw_point(builder, point, box)

    def draw_headings(self, builder: MarkBuilder, centroid_count: int, sizes: Ints) -> None:
        context, theme, typesetter, size = self._context, builder.theme, builder.typesetter, 0.76 * self._heading_height
        for cluster, box in enumerate(self._boxes[:centroid_count] if size else ()):
            has_count = sizes.any() and box.width >= MIN_COUNTED_CARD_WIDTH
            count = context.translator.format_integer(sizes[cluster]) if has_count else ""
            count, count_size = typesetter.fit_text(count, 0.9 * size, 0.62 * box.width)
            name = f"{self._format_number(cluster)} {context.cluster_names[cluster] if context.cluster_names else ''}"
            name_width, baseline = box.width - typesetter.measure_width(count, count_size) - 6, box.top - 0.3 * size
            builder.add_text(
                (box.left + 1, baseline), name.strip(), size, theme.foreground, bold=True, max_width=name_width
            )
            builder.add_text((box.right - 1, baseline), count, count_size, theme.muted, "right")

    def draw_centroids(self, builder: MarkBuilder, centroids: Pixels) -> None:
        for cluster, image in enumerate(centroids):
            slot = self._get_slot_box(cluster, 0, 0, CENTROID_SLOTS - CENTROID_GAP)
            self._draw_image(builder, image, slot if self.has_members else self._boxes[cluster])

    def draw_members(self, builder: MarkBuilder, members: Ints) -> None:
        for cluster, slot in np.argwhere(members >= 0).tolist():
            self._draw_point(builder, members[cluster, slot], self._get_slot_box(cluster, *self._member_slots[slot]))

    def draw_legend(self, builder: MarkBuilder, has_members: bool, has_switches: bool) -> None:
        translator = self._context.translator
        text = translator.join_sentences(
            translator.format_message("Some pictures of each cluster are beside its centroid.") if has_members else "",
            translator.format_message("A framed picture has just left the cluster named on it.")
            if has_switches
            else "",
        )
        builder.add_paragraph(self._legend_box, text, SMALL_TEXT_SIZE, builder.theme.muted)

    def draw_switches(self, builder: MarkBuilder, switches: tuple[_Switch, ...], progress: float) -> None:
        for point, previous_cluster, cluster, index in switches:
            start = self._get_slot_box(previous_cluster, CENTROID_SLOTS + index % 2, index)
            end = self._get_slot_box(cluster, 2 * index, self._row_count - 1)
            box = Box(*(first + progress * (last - first) for first, last in zip(start, end, strict=True)))
            self._draw_point(builder, point, box)
            frame = box._replace(width=2 * box.width + 1) if progress == 1 else box
            builder.add_box(frame, builder.theme.background, builder.theme.get_color(1), 2, alpha=0)
            if progress == 1:
                label, size = self._format_number(previous_cluster), min(0.55 * box.height, 15)
                xy = box.right + box.width / 2 + 0.5, box.top + box.height / 2
                builder.add_text(
                    xy, label, size, builder.theme.foreground, "center", center_vertically=True, max_width=box.width - 2
                )

    def _select_members(self, step_index: int) -> tuple[Ints, tuple[_Switch, ...]]:
        """Return the point in each member slot after a step, shape (k, slots), and the switches to draw."""
        step, points = self._context.steps[step_index], self._shuffled_points
        members, switches = np.full((len(self._boxes), len(self._member_slots)), -1), []
        labels, previous_labels = step.point_labels, step.previous.point_labels
        shows_switches = step.role is PhaseRole.ASSIGN and self._has_switches
        has_switched = (labels != previous_labels) & (previous_labels >= 0) & shows_switches
        for cluster, slots in enumerate(members if self.has_members else ()):
            candidates = points[labels[points] == cluster]
            switched = candidates[has_switched[candidates]][:MAX_SWITCHES]
            free_slots = np.delete(np.arange(len(slots)), len(slots) - CARD_COLUMNS + np.arange(2 * len(switched)))
            others = candidates[~np.isin(candidates, switched)][: len(free_slots)]
            slots[free_slots[: len(others)]] = others
            for index, point in enumerate(switched.tolist()):
                switches.append(_Switch(point, int(previous_labels[point]), cluster, index))
        return members, tuple(switches)

    def _format_number(self, cluster: int) -> str:
        """Return "#3", since a bare number beside an image of a digit would read as that digit's class."""
        return f"#{self._context.translator.format_cluster(cluster)}"

    def _get_slot_box(self, cluster: int, column: int, row: int, span: float = 1) -> Box:
        card = self._boxes[cluster]
        width, height = card.width / CARD_COLUMNS, card.height / self._row_count
        return Box(card.left + column * width + 1, card.top + row * height, span * width - 2, span * height - 2)

    def _to_images(self, values: Floats) -> Pixels:
        """Convert rows of shape (..., d) to 8-bit grayscale images of shape (..., height, width)."""
        black, white = self._stack.value_range
        levels = np.rint((values - black) / (white - black or 1) * WHITE).clip(0, WHITE)
        return levels.astype(np.uint8).reshape(*values.shape[:-1], *self._stack.shape)

    def _draw_point(self, builder: MarkBuilder, point: int, box: Box) -> None:
        self._draw_image(builder, self._to_images(self._stack.points[point]), box)

    def _draw_image(self, builder: MarkBuilder, image: Pixels, box: Box) -> None:
        builder.add_box(Box(box.left - 1, box.top - 1, box.width + 2, box.height + 2), BORDER_COLOR)
        builder.add_image(shrink_image(image, compute_max_shape(box, self._zoom)), box.limits)


def _layout_tiles(box: Box, count: int, aspect_ratio: float, gap: float, heading_height: float = 0) -> list[Box]:
    """Return the largest `count` boxes of `aspect_ratio` that fit `box` in rows, with `heading_height` above each."""

    def compute_width(column_count: int) -> float:
        height = (box.height + gap) / math.ceil(count / column_count) - gap - heading_height
        return min((box.width + gap) / column_count - gap, height * aspect_ratio)

    column_count = max(range(1, count + 1), key=compute_width)
    width = max(compute_width(column_count), 1)
    height, left = width / aspect_ratio, box.left + (box.width + gap - column_count * (width + gap)) / 2
    return [
        Box(
            left + column * (width + gap),
            box.top + heading_height + row * (height + heading_height + gap),
            width,
            height,
        )
        for row, column in (divmod(index, column_count) for index in range(count))
    ]
