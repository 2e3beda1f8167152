"""The view of a run on a photograph: the repainted image, its pixels in the RGB cube, and the centroids' palette."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from kmeans_viz.algorithms.snapshot import PhaseRole
from kmeans_viz.arrays import Floats, Ints
from kmeans_viz.data.images import CHANNEL_NAMES, WHITE, Pixels
from kmeans_viz.graphics.display_list import Box, Color
from kmeans_viz.graphics.marks import MIN_TEXT_SCALE, MarkBuilder, build_arrowhead, join_segments
from kmeans_viz.graphics.page import FrameKey, FunctionLayer, Layer, Page, StaticLayer
from kmeans_viz.graphics.theme import choose_text_color, create_fixed_color
from kmeans_viz.model.context import RunContext, Step
from kmeans_viz.model.results import find_latest_assignment, to_palette
from kmeans_viz.views.composer import PANEL_GAP
from kmeans_viz.views.grid import FrameSource, Placement
from kmeans_viz.views.images.common import (
    ImageView,
    compute_max_shape,
    count_visible_centroids,
    create_notice_layer,
    shrink_image,
)
from kmeans_viz.views.scatter.plot import ease_progress

type StateSource = Callable[[FrameKey], PhotographState]

IMAGE_FRACTION = 0.64  # of the view's width or height, when the cube is beside or under the image
IMAGE_GAP = 18
COMPACT_HEIGHT_RATIO = 1.14  # (image + palette strip) / image
COLOR_STEP_COUNT = 4  # palette changes during one move; each makes a GIF store every pixel again
SWATCH_ASPECT_RATIO = 1.4
MIN_SWATCH_TEXT_SIZE = 9

MIN_CUBE_SIZE = 150
CUBE_MARGIN = 22  # for the axis names and half a centroid
CUBE_AXES = np.array([(1, 0), (0, -1), (0.36, -0.28)])  # page directions of the horizontal, vertical and depth axes
CUBE_SIZE = np.abs(CUBE_AXES).sum(axis=0)
MAX_DOT_COUNT, MIN_DOT_SIZE = 20_000, 1.5
MAX_FULL_SIZE_CENTROIDS = 8
MIN_NUMBERED_RADIUS = 7.5


class PhotographState(NamedTuple):
    """What one frame shows of a photograph."""

    keys: Ints  # (height, width): each displayed pixel's cluster + 1, or 0 where it is not repainted
    shows_original: bool  # True if an opaque pixel is not repainted
    colors: Pixels  # (k, 3)
    sizes: Ints
    centroids: Floats  # (k, 3)
    trails: Floats  # (positions, k, 3)
    notice: str


class PhotographView(ImageView):
    """Shows the RGB cube too, unless it is `compact` or too small."""

    description = "a photograph"
    parts = frozenset({"points", "centroids", "trails", "axes"})

    @property
    def aspect_ratio(self) -> float:
        return _get_aspect_ratio(self.context) / COMPACT_HEIGHT_RATIO

    def add_panels(self, page: Page, placement: Placement, get_frame: FrameSource) -> None:
        context, box, aspect_ratio = self.context, placement.box, _get_aspect_ratio(self.context)
        layouts = _layout_side_by_side(box, aspect_ratio), _layout_stacked(box, aspect_ratio)
        image_box, cube_box, palette_box = max(layouts, key=lambda boxes: boxes[0].width * min(boxes[1][2:]))
        has_cube = not self.compact and context.options.is_visible("points") and min(cube_box[2:]) >= MIN_CUBE_SIZE
        has_palette = context.options.is_visible("centroids")
        if not has_cube:
            strip_height = min(0.1 * box.height, 22) if has_palette else 0
            image_box = _fit_box(box._replace(height=box.height - 1.2 * strip_height), aspect_ratio)
            if not placement.shrink_to_data:  # in a grid, it aligns with its heading
                image_box = image_box._replace(left=box.left)
            palette_box = image_box._replace(top=image_box.bottom + 0.2 * strip_height, height=strip_height)
        repainter = Repainter(page, image_box, context)
        get_state = lru_cache(1)(lambda frame_key: repainter.compute_state(get_frame(frame_key).key))
        if has_cube:
            _ColorCube(cube_box, context).add_panel(page, get_state)
        repainter.add_panel(page, get_state)
        if has_palette:
            (_add_swatches if has_cube else _add_palette_strip)(page, palette_box, context, get_state)


class Repainter:
    """Computes and draws the states of a photograph, at the resolution of the largest `box` that fits `available`."""

    def __init__(self, page: Page, available: Box, context: RunContext) -> None:
        self._context, self._photograph = context, context.photograph
        self.box = _fit_box(available, _get_aspect_ratio(context))
        self._max_shape = compute_max_shape(self.box, page.zoom)
        shape = self._photograph.pixel_indices.shape
        counts = map(min, shape, self._max_shape, strict=True)
        rows, columns = (np.arange(count) * length // count for length, count in zip(shape, counts, strict=True))
        point_indices = context.align_to_input_rows(np.arange(len(context.dataset.points))).reshape(shape)
        self._point_indices = point_indices[rows][:, columns]  # of each displayed pixel; -1 if it is transparent
        self._opaque_count = np.count_nonzero(self._point_indices >= 0)
        self._get_keys = lru_cache(4)(self._compute_keys)

    def compute_state(self, frame_key: FrameKey) -> PhotographState:
        step, progress = self._context.steps[frame_key.index], frame_key.progress
        keys, centroids, sizes = self._get_keys(find_latest_assignment(step)), step.centroids, step.sizes
        colors, trails = to_palette(centroids), _compute_trails(step)
        if frame_key.transition == "poster":
            keys, trails = _join_halves(np.zeros_like(keys), keys, 0.5), trails[:0]
        elif progress < 1 and step.role is PhaseRole.ASSIGN:
            previous_keys = self._get_keys(find_latest_assignment(step.previous))
            keys, sizes = _join_halves(keys, previous_keys, progress), step.previous.sizes
        elif progress < 1 and step.role is PhaseRole.UPDATE:
            start, fraction = step.previous.centroids, ease_progress(progress)
            colors = to_palette(start + round(COLOR_STEP_COUNT * fraction) / COLOR_STEP_COUNT * (centroids - start))
            trails[-1] = centroids = start + fraction * (centroids - start)
        elif progress < 1 and step.role is PhaseRole.INIT:
            count = count_visible_centroids(step, progress)
            colors, centroids = colors[:count], centroids[:count]
        shows_original = bool(np.count_nonzero(keys) < self._opaque_count)
        return PhotographState(keys, shows_original, colors, sizes, centroids, trails, frame_key.notice)

    def add_panel(self, page: Page, get_state: StateSource) -> None:
        page.add_panel(
            "photograph",
            self.box,
            FunctionLayer("original", lambda key: get_state(key).shows_original, self._draw_original),
            FunctionLayer("repainted", lambda key: (get_state(key).keys, get_state(key).colors), self._draw_repainted),
            create_notice_layer(self.box, lambda key: get_state(key).notice),
        )

    def _compute_keys(self, step: Step) -> Ints:
        labels = step.predict(self._photograph.points) if len(step.snapshot.active_rows) else step.point_labels
        return np.append(labels + 1, np.int16(0)).astype(np.uint16).take(self._point_indices)

    def _draw_original(self, builder: MarkBuilder, is_visible: bool) -> None:
        if is_visible:
            photograph, (max_height, max_width) = self._photograph, self._max_shape
            # Averaging three samples per axis looks the same as averaging them all.
            stride = max(min(photograph.shape[0] // (3 * max_height), photograph.shape[1] // (3 * max_width)), 1)
            alpha = photograph.visible[::stride, ::stride] * np.uint8(WHITE)
            image = np.dstack([photograph.pixels[::stride, ::stride], alpha])
            builder.add_image(shrink_image(image, self._max_shape), self.box.limits)

    def _draw_repainted(self, builder: MarkBuilder, state: tuple[Ints, Pixels]) -> None:
        keys, colors = state
        builder.add_indexed_image(keys[::-1], lambda key: _to_color(colors[key - 1]), self.box.limits)


class _ColorCube:
    """A sample of the pixels, and the centroids, in an oblique projection of the RGB cube."""

    def __init__(self, box: Box, context: RunContext) -> None:
        self._context, self._panel_box, pixels = context, box, context.dataset.points
        sample = np.random.default_rng(0).choice(len(pixels), min(len(pixels), MAX_DOT_COUNT), replace=False)
        self._pixels = pixels[sample]
        # The depth axis is foreshortened, so it gets the channel that varies least apart from brightness.
        depth_channel = int((self._pixels - self._pixels.mean(axis=1, keepdims=True)).var(axis=0).argmin())
        self._channels = [*(channel for channel in range(3) if channel != depth_channel), depth_channel]
        margin = CUBE_MARGIN
        inner = Box(box.left + margin, box.top + 1.2 * margin, box.width - 1.5 * margin, box.height - 2.2 * margin)
        self._box = _fit_box(inner, CUBE_SIZE[0] / CUBE_SIZE[1])
        self._origin = np.array([self._box.left, self._box.bottom])
        self._axes = CUBE_AXES * self._box.width / CUBE_SIZE[0]
        self._text_size = min(15, self._box.width / 11)
        self._radius = min(self._box.width / 24, 11) * min(MAX_FULL_SIZE_CENTROIDS / context.trace.k, 1) ** 0.4

    def add_panel(self, page: Page, get_state: StateSource) -> None:
        layers: list[Layer[Any]] = [
            StaticLayer("axes", self._draw_axes),
            StaticLayer("points", self._draw_pixels),
            FunctionLayer("trails", lambda key: get_state(key).trails, self._draw_trails),
            FunctionLayer("centroids", lambda key: get_state(key).centroids, self._draw_centroids),
        ]
        page.add_panel("cloud", self._panel_box, *(layer for layer in layers if page.options.is_visible(layer.name)))

    def _project_colors(self, colors: Floats) -> Floats:
        return self._origin + colors[..., self._channels].clip(0, WHITE) / WHITE @ self._axes

    def _draw_axes(self, builder: MarkBuilder) -> None:
        origin, (right, up, back), theme, size = self._origin, self._axes, builder.theme, self._text_size
        for corner, first, second, gray in [(0, right, back, 0.2), (0, up, back, 0.16), (back, right, up, 0.12)]:
            face = origin + corner + np.array([0 * first, first, first + second, second])
            builder.add_polygons([face], theme.get_gray(gray))
        front = origin + right + up
        builder.add_line(join_segments(front, front + np.array([-right, -up, back])), theme.get_gray(0.3), 0.8)
        starts, name_offsets = (origin, origin, origin + right), size * np.array([(0, 1.15), (-0.5, 0), (0.2, 0.9)])
        for index, (start, axis) in enumerate(zip(starts, self._axes, strict=True)):
            direction = axis / np.hypot(*axis)
            builder.add_line([start, start + axis - 4 * direction], theme.muted, 1.2)
            builder.add_polygons([build_arrowhead(start + axis, direction, 8)], theme.muted)
            name = self._context.translator.format_message(CHANNEL_NAMES[self._channels[index]])
            xy = start + axis / 2 + name_offsets[index]
            if index == 2:
                max_width = self._box.right + CUBE_MARGIN / 2 - xy[0] - 1
                if builder.typesetter.measure_width(name, MIN_TEXT_SCALE * size) > max_width:
                    # Under the start of its axis, a long name has the whole depth of the cube.
                    xy, max_width = start + size * np.array([-0.5, 1.15]), max_width + xy[0] - start[0] + 0.5 * size
                builder.add_text(xy, name, size, theme.muted, max_width=max_width)
            else:
                builder.add_text(xy, name, size, theme.muted, "center", rotated=index == 1)

    def _draw_pixels(self, builder: MarkBuilder) -> None:
        """Draw the sample as an image with one pixel for each dot. A smaller sample has larger dots."""
        box, translator, count = self._box, self._context.translator, len(self._pixels)
        dot_size = MIN_DOT_SIZE * (MAX_DOT_COUNT / max(count, 2000)) ** 0.4
        width, height = (max(round(length / dot_size), 1) for length in box[2:])
        xy = (self._project_colors(self._pixels) - box[:2]) / box[2:] * (width, height)
        columns, rows = xy.astype(int).clip(0, (width - 1, height - 1)).T
        image = np.zeros((height, width, 4), np.uint8)
        image[rows, columns, :3], image[rows, columns, 3] = self._pixels, WHITE
        builder.add_image(image, box.limits)
        title = translator.format_plural("{n} pixel", "{n} pixels", count)
        if count < len(self._context.dataset.points):
            title = translator.format_message("{n} random pixels", n=translator.format_integer(count))
        builder.add_text(
            (box.left, box.top - CUBE_MARGIN / 2), title, self._text_size, builder.theme.muted, max_width=box.width
        )

    def _draw_trails(self, builder: MarkBuilder, trails: Floats) -> None:
        if len(trails) > 1:
            breaks = np.full((1, trails.shape[1], 2), np.nan)
            paths = np.concatenate([self._project_colors(trails), breaks]).swapaxes(0, 1)
            builder.add_line(paths, builder.theme.background, 0.3 * self._radius)
            builder.add_line(paths, builder.theme.foreground, 0.13 * self._radius)

    def _draw_centroids(self, builder: MarkBuilder, centroids: Floats) -> None:
        radius, positions, colors = self._radius, self._project_colors(centroids), to_palette(centroids)
        builder.add_markers(positions, 1.22 * radius, builder.theme.background)
        far_to_near = np.argsort(-centroids[:, self._channels[2]], kind="stable")
        for rank, cluster in enumerate(far_to_near):
            xy, color, nearer = positions[cluster], _to_color(colors[cluster]), positions[far_to_near[rank + 1 :]]
            builder.add_markers(xy, radius, color, builder.theme.foreground, 0.14 * radius)
            if radius >= MIN_NUMBERED_RADIUS and (np.hypot(*(nearer - xy).T) > 1.5 * radius).all():
                number, text_color = self._context.translator.format_cluster(cluster), choose_text_color(color)
                builder.add_text(xy, number, 1.15 * radius, text_color, "center", bold=True, center_vertically=True)


def draw_palette_strip(builder: MarkBuilder, box: Box, colors: Pixels) -> None:
    """Fill `box` with one vertical band for each of `colors`, shape (k, 3)."""
    keys = np.arange(len(colors))[None] + 1
    builder.add_indexed_image(keys, lambda key: _to_color(colors[key - 1]), box.limits)


def _add_palette_strip(page: Page, box: Box, context: RunContext, get_state: StateSource) -> None:
    def draw_strip(builder: MarkBuilder, colors: Pixels) -> None:
        if len(colors):
            draw_palette_strip(builder, box._replace(width=box.width * len(colors) / context.trace.k), colors)

    page.add_panel("palette", box, FunctionLayer("strip", lambda key: get_state(key).colors, draw_strip))


def _add_swatches(page: Page, box: Box, context: RunContext, get_state: StateSource) -> None:
    """Add a swatch for each centroid, with its name and its percentage of the pixels if they fit."""
    k = context.trace.k
    ideal_row_count = math.sqrt(SWATCH_ASPECT_RATIO * k * box.height / box.width)
    column_count = math.ceil(k / min(range(1, k + 1), key=lambda count: abs(math.log(count / ideal_row_count))))
    width, height = box.width / column_count, box.height / math.ceil(k / column_count)
    text_size, inset = min(16, height / 2.7, width / 3), min(1.5, width / 20)

    def draw_swatches(builder: MarkBuilder, state: tuple[Pixels, Ints]) -> None:
        colors, sizes = state
        percentages = context.translator.format_shares(sizes / sizes.sum()) if sizes.any() else [""] * k
        for cluster in range(k):
            row, column = divmod(cluster, column_count)
            left, top = box.left + column * width, box.top + row * height
            color = _to_color(colors[cluster]) if cluster < len(colors) else builder.theme.background
            swatch = Box(left + inset, top + inset, width - 2 * inset, height - 2 * inset)
            builder.add_box(swatch, color, builder.theme.get_gray(0.3), inset / 2)
            if text_size < MIN_SWATCH_TEXT_SIZE or cluster >= len(colors):
                continue
            for line, offset, bold in [
                (context.get_cluster_name(cluster), -0.575, True),
                (percentages[cluster], 0.575, False),
            ]:
                xy = left + width / 2, top + height / 2 + offset * text_size
                builder.add_text(
                    xy,
                    line,
                    text_size,
                    choose_text_color(color),
                    "center",
                    bold,
                    center_vertically=True,
                    max_width=swatch.width - 3,
                )

    layer = FunctionLayer("swatches", lambda key: (get_state(key).colors, get_state(key).sizes), draw_swatches)
    page.add_panel("palette", box, layer)


def _layout_side_by_side(box: Box, aspect_ratio: float) -> tuple[Box, Box, Box]:
    """Return the boxes of the image, the cube and the palette, with the last two to the right of the image."""
    image = _fit_box(box._replace(width=IMAGE_FRACTION * box.width), aspect_ratio)
    width = min(box.width - image.width - IMAGE_GAP, box.height)
    image = image._replace(left=box.left + (box.width - image.width - IMAGE_GAP - width) / 2)
    height = image.height if image.height > 0.85 * box.height else min(box.height, 1.4 * width)
    cube = Box(image.right + IMAGE_GAP, box.top, width, 0.78 * height - PANEL_GAP)
    return image, cube, cube._replace(top=cube.bottom + PANEL_GAP, height=0.22 * height)


def _layout_stacked(box: Box, aspect_ratio: float) -> tuple[Box, Box, Box]:
    """Return the boxes of the image, the cube and the palette, with the last two under the image."""
    image = _fit_box(box._replace(height=IMAGE_FRACTION * box.height), aspect_ratio)
    top = image.bottom + IMAGE_GAP / 2
    height = min(box.bottom - top, 0.55 * box.width)
    cube = Box(box.left, top, min(0.55 * box.width, 1.1 * height), height)
    return image, cube, cube._replace(left=cube.right + PANEL_GAP, width=box.right - cube.right - PANEL_GAP)


def _fit_box(box: Box, aspect_ratio: float) -> Box:
    """Return the largest box of `aspect_ratio` at the top center of `box`. Each side is at least 2 points."""
    width = max(min(box.width, box.height * aspect_ratio), 2)
    height = max(min(box.height, box.width / aspect_ratio), 2)
    return Box(box.left + (box.width - width) / 2, box.top, width, height)


def _get_aspect_ratio(context: RunContext) -> float:
    height, width = context.photograph.shape[:2]
    return width / height


def _compute_trails(step: Step) -> Floats:
    """Return the initial centroids and those of each update up to `step`, in RGB, as a writable array."""
    context = step.context
    updates = [
        earlier.clustered_centroids for earlier in context.steps[: step.index + 1] if earlier.role is PhaseRole.UPDATE
    ]
    return context.scaling.inverse_transform(np.array([context.initial_centroids, *updates])).copy()


def _join_halves(left: Ints, right: Ints, fraction: float) -> Ints:
    """Return the first `fraction` of the columns of `left`, followed by the remaining columns of `right`."""
    split = round(fraction * left.shape[1])
    return np.hstack([left[:, :split], right[:, split:]])


def _to_color(pixel: Pixels) -> Color:
    return create_fixed_color(f"#{pixel.tobytes().hex()}")
