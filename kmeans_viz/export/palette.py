"""Color quantization with one palette per animation, and the differences between successive quantized frames.

A shared palette keeps unchanged pixels at the same index, so they neither flicker nor need to be encoded again.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmeans_viz.backends.agg import Rasterizer, Region, compute_image_region
from kmeans_viz.graphics.animation import Scene
from kmeans_viz.graphics.display_list import (
    Color,
    DisplayList,
    Image,
    Line,
    Mark,
    Markers,
    Pixels,
    Polygons,
    RenderedLayer,
    Text,
)
from kmeans_viz.graphics.theme import blend_colors, pack_color
from kmeans_viz.graphics.timeline import TimedFrame
from kmeans_viz.progress import track_progress

type PackedColors = NDArray[np.uint32]  # RGBA bytes as little-endian integers
type PaletteIndices = NDArray[np.unsignedinteger]
type PixelOffsets = NDArray[np.intp]  # row-major, from the top left

RGB_COLOR_COUNT = 1 << 24
UNCHANGED = 0  # the transparent palette index
COLOR_TABLE_SIZE = 256  # of a GIF frame or an indexed PNG, including `UNCHANGED`
COMMON_COLOR_COUNT = 128  # the most used mark colors, which may also represent nearby blends
MAX_BLENDS = 4096
# A blend gets its own index if the nearest color is farther than this in RGB space. Errors are less visible along
# edges than in areas, and fewer colors make a smaller file.
MAX_EDGE_ERROR, MAX_AREA_ERROR = 32, 4
MIN_AREA_PIXELS = 1000
MAX_PRODUCT_SIZE = 2**16  # for a larger matrix product OpenBLAS starts threads, which then spin on the encoder's core
SPREAD_BITS = np.array([int(f"{value:b}", 8) for value in range(256)])  # each byte with two zeros before each bit
ONES = np.ones(4, np.float32)  # a matrix product is the fastest way to sum a pixel's channels
RGB_MASK, OPAQUE = np.uint32(0xFFFFFF), np.uint32(0xFF000000)


class Palette:
    """The exact colors of the marks in `displays`, those of their photographs, and blends added as they occur.

    Parameters
    ----------
    displays : sequence of DisplayList
        Every frame that will be quantized.
    max_photograph_colors : int, optional
        The photographs' colors are reduced to this count. By default all are kept.

    Attributes
    ----------
    colors : PackedColors
        The color of each index. `map_pixels` may append to it, but never changes an existing entry.
    dtype : numpy.dtype
        An integer type that holds every index.
    has_photographs : bool
        Whether any frame has an image that is not indexed.
    """

    def __init__(self, displays: Sequence[DisplayList], max_photograph_colors: int = RGB_COLOR_COUNT) -> None:
        frame_counts = Counter(layer for display in displays for layer in display.layers)
        layer_colors = {layer: _list_hex_colors(layer, displays[0].background) for layer in frame_counts}
        use_counts: Counter[str] = Counter()
        for layer, frame_count in frame_counts.items():
            use_counts.update(dict.fromkeys(layer_colors[layer], frame_count))
        indices = {color: index for index, (color, _) in enumerate(use_counts.most_common(), 1)}
        self._rare_indices = {
            layer: [indices[color] for color in colors if indices[color] > COMMON_COLOR_COUNT]
            for layer, colors in layer_colors.items()
        }

        mark_colors = np.array([0, *map(pack_color, indices)], np.uint32)
        photograph_colors, counts = _count_photograph_colors(list(frame_counts))
        reduced_colors, reduced_indices = _reduce_colors(photograph_colors, counts, max_photograph_colors)
        self.has_photographs = len(photograph_colors) > 0
        self.colors: PackedColors = np.concatenate([mark_colors, reduced_colors])
        self._max_size = len(self.colors) + MAX_BLENDS
        self.dtype = np.min_scalar_type(self._max_size)
        self._index_by_rgb = np.zeros(RGB_COLOR_COUNT, self.dtype)
        self._index_by_rgb[photograph_colors & RGB_MASK] = len(mark_colors) + reduced_indices
        self._blend_candidates = np.arange(1, min(len(mark_colors), COMMON_COLOR_COUNT + 1))
        self._index_by_rgb[mark_colors[self._blend_candidates] & RGB_MASK] = self._blend_candidates

    def map_pixels(self, pixels: PackedColors, display: DisplayList) -> PaletteIndices:
        """Return the palette index of each of `pixels`, a 1-D array of pixels from `display`."""
        rgb = (pixels & RGB_MASK).astype(np.intp)
        # A rare color is mapped only in the frames that use it, or a photograph would take those of every step.
        rare_indices = np.array([index for layer in display.layers for index in self._rare_indices[layer]], np.intp)
        rare_rgb = self.colors[rare_indices] & RGB_MASK
        saved_indices, self._index_by_rgb[rare_rgb] = self._index_by_rgb[rare_rgb], rare_indices
        indices = self._index_by_rgb[rgb]
        unmapped = np.flatnonzero(indices == UNCHANGED)
        if len(unmapped):
            blends, counts = np.unique(pixels[unmapped], return_counts=True)
            self._index_by_rgb[blends & RGB_MASK] = self._map_blends(blends, counts)
            indices[unmapped] = self._index_by_rgb[rgb[unmapped]]
        self._index_by_rgb[rare_rgb] = saved_indices
        return indices

    def _map_blends(self, blends: PackedColors, counts: NDArray[np.intp]) -> NDArray[np.intp]:
        """Return the index of each blend's nearest color, after appending the blends whose error is too large."""
        candidates = self._blend_candidates
        nearest = candidates[_compute_similarities(blends, self.colors[candidates]).argmax(axis=1)]
        errors = _compute_squared_errors(blends, self.colors[nearest])
        max_errors = np.where(counts < MIN_AREA_PIXELS, MAX_EDGE_ERROR, MAX_AREA_ERROR) ** 2
        outliers = np.flatnonzero(errors > max_errors)
        while len(outliers) and len(self.colors) < self._max_size:
            worst = blends[outliers[[(counts[outliers] * errors[outliers]).argmax()]]]
            new_errors = _compute_squared_errors(blends, worst)
            nearest[new_errors < errors], errors = len(self.colors), np.minimum(new_errors, errors)
            self._blend_candidates = np.append(self._blend_candidates, len(self.colors))
            self.colors = np.append(self.colors, worst)
            outliers = outliers[errors[outliers] > max_errors[outliers]]
        return nearest


class FrameDelta(NamedTuple):
    """The pixels in which a frame differs from the previous one, and their new palette indices."""

    offsets: PixelOffsets
    indices: PaletteIndices
    duration_ms: int
    is_keyframe: bool


class FrameDeltas:
    """An iterable of the `FrameDelta`s of `frames`. A frame that changes no pixel extends the previous duration."""

    def __init__(
        self, scene: Scene, frames: Sequence[TimedFrame], max_photograph_colors: int = RGB_COLOR_COUNT
    ) -> None:
        self._frames, self.size = frames, scene.page.options.size
        tracked_frames = track_progress(frames, "Laying out", "frames", len(frames))
        self._displays = [scene.render_frame(frame.key) for frame in tracked_frames]
        self.palette = Palette(self._displays, max_photograph_colors)

    def __iter__(self) -> Iterator[FrameDelta]:
        rasterizer, pending, previous_display = Rasterizer(), None, self._displays[0]
        self._pixels = np.zeros(self.size[::-1], np.uint32)
        self._indices = np.zeros(self._pixels.size, self.palette.dtype)
        pairs = zip(self._displays, self._frames, strict=True)
        for display, frame in track_progress(pairs, "Drawing", "frames", len(self._frames)):
            if self.palette.has_photographs:
                self._invalidate_new_images(display, previous_display)
            offsets, indices = self._diff_frame(rasterizer.rasterize_frame(display), rasterizer.dirty_regions, display)
            delta, previous_display = FrameDelta(offsets, indices, frame.duration_ms, frame.key.is_keyframe), display
            if pending and not len(offsets):
                duration_ms = pending.duration_ms + delta.duration_ms
                delta = pending._replace(duration_ms=duration_ms, is_keyframe=pending.is_keyframe or delta.is_keyframe)
            elif pending:
                yield pending
            pending = delta
        if pending:
            yield pending

    def _invalidate_new_images(self, display: DisplayList, previous: DisplayList) -> None:
        """Requantize the pixels under new indexed images: a photograph's equal pixels may have inexact indices."""
        previous_layers = set(previous.layers)
        for panel in display.panels:
            for mark in (mark for layer in panel.layers if layer not in previous_layers for mark in layer.marks):
                if isinstance(mark, Image) and mark.colors:
                    self._pixels[compute_image_region(mark, panel, display.zoom)] = UNCHANGED

    def _diff_frame(
        self, pixels: Pixels, dirty_regions: Sequence[Region], display: DisplayList
    ) -> tuple[PixelOffsets, PaletteIndices]:
        """Return the offsets of the pixels whose palette index changed, and their new indices."""
        top = min((rows.start for rows, _ in dirty_regions), default=0)
        bottom = max((rows.stop for rows, _ in dirty_regions), default=0)
        # Whole rows are contiguous, so comparing them is faster than comparing fewer columns.
        current, previous = pixels[top:bottom].view("<u4").ravel(), self._pixels[top:bottom].ravel()
        offsets = np.flatnonzero(current != previous)
        previous[offsets] = colors = current[offsets]
        indices = self.palette.map_pixels(colors, display)
        offsets += top * self.size[0]
        changed = np.flatnonzero(indices != self._indices[offsets])
        offsets, indices = offsets[changed], indices[changed]
        self._indices[offsets] = indices
        return offsets, indices


def crop_changed_pixels(offsets: PixelOffsets, values: PaletteIndices, width: int) -> tuple[PaletteIndices, int, int]:
    """Return the bounding rectangle of the sorted `offsets`, with `values` there and 0 elsewhere; its left; its top."""
    top, bottom = (offsets[[0, -1]] // width).tolist()
    rows = np.zeros((bottom + 1 - top, width), values.dtype)
    rows.ravel()[offsets - top * width] = values
    left, right = np.flatnonzero(rows.max(axis=0))[[0, -1]].tolist()
    return rows[:, left : right + 1], left, top


def unpack_channels(colors: PackedColors) -> NDArray[np.uint8]:
    """Return the RGB values of `colors`, shape (len(colors), 3)."""
    return _to_rgba_rows(colors)[:, :3]


def compute_squared_distances(colors: PackedColors) -> NDArray[np.float32]:
    """Return the pairwise squared RGB distances, shape (len(colors), len(colors))."""
    similarities = _compute_similarities(colors, colors)
    return 2 * (similarities.diagonal()[:, None] - similarities)


def _to_rgba_rows(colors: PackedColors) -> NDArray[np.uint8]:
    return colors.view(np.uint8).reshape(-1, 4)


def _compute_similarities(colors: PackedColors, candidates: PackedColors) -> NDArray[np.float32]:
    """Return `a·b - |b|²/2` for each color a (row) and candidate b (column). It is greatest for the nearest b."""
    left, right = _to_rgba_rows(colors).astype(np.float32), _to_rgba_rows(candidates).astype(np.float32)
    left[:, 3], right[:, 3] = -0.5, 0
    right[:, 3] = np.square(right) @ ONES
    products, batch_size = np.empty((len(left), len(right)), np.float32), max(MAX_PRODUCT_SIZE // len(right), 1)
    for start in range(0, len(left), batch_size):
        np.matmul(left[start : start + batch_size], right.T, out=products[start : start + batch_size])
    return products


def _compute_squared_errors(colors: PackedColors, approximations: PackedColors) -> NDArray[np.float32]:
    return np.square(np.subtract(_to_rgba_rows(colors), _to_rgba_rows(approximations), dtype=np.float32)) @ ONES


def _count_photograph_colors(layers: Sequence[RenderedLayer]) -> tuple[PackedColors, NDArray[np.intp]]:
    """Return the distinct opaque colors of the images that are not indexed, and their pixel counts."""
    images = [mark for layer in layers for mark in layer.marks if isinstance(mark, Image) and not mark.colors]
    pixels = np.concatenate([np.empty(0, "<u4"), *(image.pixels.view("<u4").ravel() for image in images)])
    return np.unique_counts(pixels[pixels >= OPAQUE])


def _reduce_colors(
    colors: PackedColors, counts: NDArray[np.intp], max_count: int
) -> tuple[PackedColors, NDArray[np.intp]]:
    """Return at most `max_count` representative colors, and the index of the representative of each of `colors`.

    The RGB cube is bisected repeatedly, first where volume times pixel count is greatest. In Morton order (the
    channels' bits interleaved) each box is a contiguous range, and each cut lies between two adjacent codes.
    """
    if len(colors) <= max_count:
        return colors, np.arange(len(colors))
    codes = SPREAD_BITS[unpack_channels(colors)] @ (2, 4, 1)
    order = codes.argsort()
    codes, cumulative_counts = codes[order], np.append(0, counts[order].cumsum())
    volumes = 1 << np.frexp(codes[1:] ^ codes[:-1])[1]  # of the smallest box that contains both adjacent codes
    starts = codes[1:] // volumes * volumes
    box_counts = cumulative_counts[codes.searchsorted(starts + volumes)] - cumulative_counts[codes.searchsorted(starts)]
    cuts = np.sort(np.argsort(-box_counts * volumes, kind="stable")[: max_count - 1])
    box_indices = cuts.searchsorted(order.argsort())
    sums = np.column_stack([np.bincount(box_indices, counts * channel) for channel in _to_rgba_rows(colors).T])
    means = np.rint(sums / np.bincount(box_indices, counts)[:, None])
    return means.astype(np.uint8).view("<u4")[:, 0], box_indices


def _list_hex_colors(layer: RenderedLayer, background: Color) -> list[str]:
    colors = [background, *(color for mark in layer.marks for color in _get_mark_colors(mark, background) if color)]
    return list(dict.fromkeys([color.light for color in colors]))


def _get_mark_colors(mark: Mark, background: Color) -> Sequence[Color | None]:
    match mark:
        case Line():
            return [blend_colors(background, mark.color, mark.alpha)]
        case Polygons():
            return [blend_colors(background, mark.color, mark.alpha), mark.edge]
        case Markers():
            return [mark.face, mark.edge]
        case Image():
            return mark.colors
        case Text():
            return [mark.color]
