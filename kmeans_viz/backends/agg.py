"""The raster backend: draws display lists with matplotlib's Agg renderer, redrawing only the layers that changed.

It also has the conversions of marks to paths, colors and pixels that the figure, PDF and SVG backends share.
"""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from functools import lru_cache

import numpy as np
from matplotlib.backend_bases import GraphicsContextBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.path import Path
from matplotlib.transforms import Affine2D, Bbox
from numpy.typing import NDArray

from kmeans_viz.arrays import Floats
from kmeans_viz.backends.fonts import get_typeface
from kmeans_viz.graphics.display_list import (
    MARKER_OUTLINES,
    Box,
    Color,
    DisplayList,
    Image,
    Line,
    Mark,
    Markers,
    Panel,
    Pixels,
    Polygons,
    Text,
)
from kmeans_viz.graphics.theme import pack_color, parse_hex_color
from kmeans_viz.i18n.characters import FIRST_STRONG_ISOLATE, has_right_to_left

type Region = tuple[slice, slice]  # pixel rows, pixel columns

ALIGNMENT_FRACTIONS = {"left": 0.0, "center": 0.5, "right": 1.0}
MAX_VECTOR_VERTICES = 5_000  # a larger mark would make a PDF or SVG slow to open
MARK_BITMAP_SCALE = 2  # the resolution of such a mark's bitmap, relative to the page's
MAX_UNCACHED_MARKS = 16  # a panel's pixels are cached after drawing more marks than this
MAX_SPRITE_MARKERS, MIN_SPRITE_RADIUS = 4, 6  # the count, and radius in pixels, of markers drawn as sprites
MAX_PIXEL_COORDINATE = 1e6  # outside any page
MOVETO, LINETO, CLOSEPOLY = (bytes([code]) for code in (Path.MOVETO, Path.LINETO, Path.CLOSEPOLY))
IDENTITY = Affine2D()


class Rasterizer:
    """Draws successive frames into one pixel buffer. An instance is not thread-safe.

    Parameters
    ----------
    scale : float, default 1
        Multiplies the width and height in pixels, for high-density screens.

    Attributes
    ----------
    dirty_regions : list of Region
        The last call to `rasterize_frame` changed no pixel outside these.
    """

    def __init__(self, scale: float = 1.0) -> None:
        self._scale = scale
        self._previous: DisplayList | None = None
        self.dirty_regions: list[Region] = []

    def rasterize_frame(self, display: DisplayList) -> Pixels:
        """Return the RGBA pixels of `display`, shape (height, width, 4). The next call overwrites them."""
        previous, self._previous = self._previous, None  # an interrupted frame must not be reused
        if previous is None or _get_layout_key(previous) != _get_layout_key(display):
            self._reset_buffer(display)
            changes = dict.fromkeys(range(len(display.panels)), 0)
            self.dirty_regions = [np.s_[0 : self._pixels.shape[0], 0 : self._pixels.shape[1]]]
        else:
            changes = dict(_iter_changes(previous, display))
            self.dirty_regions = [self._regions[panel_index] for panel_index in changes]
        for panel_index, first_changed in changes.items():
            self._repaint_panel(panel_index, display.panels[panel_index], first_changed)
        self._previous = display
        return self._pixels

    def _reset_buffer(self, display: DisplayList) -> None:
        zoom = display.zoom * self._scale
        agg = _create_agg_renderer(display, zoom)
        self._pixels: Pixels = np.asarray(agg.buffer_rgba())
        self._pixels.view("<u4")[:] = pack_color(display.background.light)
        if display.is_transparent:
            self._pixels[..., 3] = 0
        self._renderers = [AggMarkRenderer(agg, panel, zoom, display.font) for panel in display.panels]
        self._regions = [_compute_panel_region(panel, zoom) for panel in display.panels]
        # For each panel, {layer index: the panel's pixels before that layer was drawn}.
        self._backdrops: list[dict[int, NDArray[np.uint32]]] = [{} for _ in display.panels]

    def _repaint_panel(self, panel_index: int, panel: Panel, first_changed: int) -> None:
        """Redraw from the highest valid backdrop. Cache one below `first_changed`, which is likely to change again."""
        pixels, renderer = self._pixels.view("<u4")[..., 0][self._regions[panel_index]], self._renderers[panel_index]
        backdrops = {index: cached for index, cached in self._backdrops[panel_index].items() if index <= first_changed}
        start, uncached_count = max(backdrops, default=0), 0
        if backdrops:
            pixels[:] = backdrops[start]
        for index, layer in enumerate(panel.layers[start:], start):
            is_expensive = uncached_count > MAX_UNCACHED_MARKS and layer.marks
            if index not in backdrops and (index == first_changed or is_expensive):
                backdrops[index], uncached_count = pixels.copy(), 0
            for mark in layer.marks:
                renderer.draw_mark(mark)
            uncached_count += len(layer.marks)
        self._backdrops[panel_index] = backdrops


class AggMarkRenderer:
    """Draws one panel's marks on `agg`, which has `zoom` pixels per point and a y axis that points up."""

    def __init__(self, agg: RendererAgg, panel: Panel, zoom: float, font: str) -> None:
        self._agg, self._zoom, self._font = agg, zoom, font
        page_scale, page_offset, box = np.array([zoom, -zoom]), (0, agg.height), panel.box
        self._scale = (panel.scale * page_scale).tolist()
        self._offset = (panel.to_page(np.zeros(2)) * page_scale + page_offset).tolist()
        self._transform = Affine2D().scale(*self._scale).translate(*self._offset)
        self._base_context = agg.new_gc()
        if panel.extent:
            corners = np.array([(box.left, box.bottom), (box.right, box.top)])
            self._base_context.set_clip_rectangle(Bbox(corners * page_scale + page_offset))
        self._contexts: dict[object, GraphicsContextBase] = {}

    def draw_mark(self, mark: Mark) -> None:
        match mark:
            case Text():
                self._draw_text(mark)
            case Markers() if not len(mark.xy):  # a legend's entry
                pass
            case Markers() if len(mark.xy) <= MAX_SPRITE_MARKERS and mark.radius * self._zoom > MIN_SPRITE_RADIUS:
                self._draw_marker_sprites(mark)
            case Markers():
                self.draw_markers(mark)
            case Line():
                snap = None if mark.width <= 1 else False
                context = self._get_context(mark.color, mark.width, snap, mark.alpha, mark.dashes)
                self._agg.draw_path(context, _create_path(mark.xy), self._transform)
            case Polygons():
                context, face = self._get_context(mark.edge, mark.edge_width), to_rgba(mark.color, mark.alpha)
                self._agg.draw_path(context, _create_path(*join_polygons(mark.polygons)), self._transform, face)
            case Image():
                self._draw_image(mark)

    def draw_markers(self, markers: Markers) -> None:
        """Draw `markers` as paths, whatever their count and size."""
        context = self._get_context(markers.edge, markers.edge_width, snap=markers.marker == "s")
        outline = get_marker_path(markers.marker, markers.radius * self._zoom)
        face = to_rgba(markers.face) if markers.face else None
        self._agg.draw_markers(context, outline, IDENTITY, _create_path(markers.xy), self._transform, face)

    def _draw_marker_sprites(self, markers: Markers) -> None:
        """Draw a few large markers, such as centroids, from a cached bitmap: Agg would rasterize them at each call."""
        style = markers.marker, markers.radius, markers.face, markers.edge, markers.edge_width
        sprite = _rasterize_marker(*style, self._zoom)
        half_size = len(sprite) // 2
        for x, y in map(self._transform_point, markers.xy.tolist()):
            if abs(x) + abs(y) < MAX_PIXEL_COORDINATE:
                left, bottom = math.floor(x + 0.5) - half_size, math.ceil(y - 0.5) - half_size
                self._agg.draw_image(self._base_context, left, bottom, sprite)

    def _draw_image(self, image: Image) -> None:
        """Scale `image` by nearest-neighbor indexing, which is many times faster than matplotlib's resampling."""
        corners = np.array([self._transform_point(corner) for corner in image.corners])
        (first, last), (low, high) = corners, np.sort(corners, axis=0).round().astype(int)
        packed = to_pixels(image).view("<u4")[..., 0]
        for axis, dimension in [(1, 0), (0, 1)]:
            pixel_centers = np.arange(low[dimension], high[dimension]) + 0.5
            fractions = (pixel_centers - first[dimension]) / (last[dimension] - first[dimension])
            packed = packed.take((fractions * packed.shape[axis]).astype(int), axis, mode="clip")
        self._agg.draw_image(self._base_context, low[0], low[1], packed.view(np.uint8).reshape(*packed.shape, 4))

    def _draw_text(self, text: Text) -> None:
        """Draw `text` from cached word bitmaps: rasterizing text is the slowest part of a frame, and words repeat."""
        x, y = self._transform_point(text.xy)
        x, y = x + text.offset[0] * self._zoom, y - text.offset[1] * self._zoom
        start = -ALIGNMENT_FRACTIONS[text.align] * text.width * self._zoom
        words = _rasterize_line(text.text, self._font, text.size * self._zoom, text.bold, text.color)
        for advance, left, bottom, sprite in words:
            corner = round(x + start + advance) + left, round(y) + bottom
            if text.rotated:
                corner = round(x) - bottom - len(sprite), round(y + start + advance) + left
                sprite = np.ascontiguousarray(np.rot90(sprite, -1))
            self._agg.draw_image(self._base_context, *corner, sprite)

    def _transform_point(self, xy: Sequence[float]) -> tuple[float, float]:
        return xy[0] * self._scale[0] + self._offset[0], xy[1] * self._scale[1] + self._offset[1]

    def _get_context(
        self,
        color: Color | None,
        width: float,
        snap: bool | None = False,
        alpha: float = 1.0,
        dashes: tuple[float, ...] = (),
    ) -> GraphicsContextBase:
        """Return the graphics context for a stroke. It is cached, because a frame may have hundreds of marks."""
        style = color, width, snap, alpha, dashes
        if (context := self._contexts.get(style)) is None:
            context = self._contexts[style] = copy(self._base_context)
            context.set_snap(snap)
            context.set_linewidth(width * self._zoom if color else 0)
            if color:
                context.set_foreground(to_rgba(color, alpha), isRGBA=True)
            if dashes:
                context.set_dashes(0, [length * width * self._zoom for length in dashes])
            else:
                context.set_capstyle("round")
        return context


def should_rasterize(mark: Mark) -> bool:
    """Return whether `mark` has so many vertices that a vector file should hold it as a bitmap."""
    return isinstance(mark, Markers | Line) and len(mark.xy) > MAX_VECTOR_VERTICES


def rasterize_mark(mark: Mark, panel: Panel, display: DisplayList) -> Image:
    """Return `mark` alone as a transparent image in page coordinates, to replace it in a vector file."""
    zoom = display.zoom * MARK_BITMAP_SCALE
    agg, (rows, columns) = _create_agg_renderer(display, zoom), _compute_panel_region(panel, zoom)
    AggMarkRenderer(agg, panel, zoom, display.font).draw_mark(mark)
    pixels = np.asarray(agg.buffer_rgba())[rows, columns]
    left, top, (height, width, _) = columns.start, rows.start, pixels.shape
    return Image(pixels[::-1].copy(), (), (left / zoom, (left + width) / zoom, (top + height) / zoom, top / zoom))


def compute_image_region(image: Image, panel: Panel, zoom: float) -> Region:
    """Return the page pixels that `image` covers."""
    corners = panel.to_page(image.corners) * zoom
    columns, rows = np.sort(corners, axis=0).clip(0, MAX_PIXEL_COORDINATE).round().astype(int).T
    return slice(*rows), slice(*columns)


def join_polygons(polygons: tuple[Floats, ...]) -> tuple[Floats, NDArray[np.uint8]]:
    """Return the vertices and codes of one matplotlib path that has each polygon as a closed subpath."""
    vertices = np.concatenate([part for polygon in polygons for part in (polygon, polygon[:1])])
    codes = b"".join([MOVETO + LINETO * (len(polygon) - 1) + CLOSEPOLY for polygon in polygons])
    return vertices, np.frombuffer(codes, np.uint8)


@lru_cache(1024)
def get_marker_path(marker: str, radius: float) -> Path:
    if marker == "o":
        return Path.circle(radius=radius)
    return Path(*join_polygons((radius * MARKER_OUTLINES[marker],)))


@lru_cache(1024)
def to_rgba(color: Color, alpha: float = 1.0) -> tuple[float, float, float, float]:
    """Return the light-mode value of `color` with channels from 0 to 1."""
    red, green, blue = parse_hex_color(color.light)
    return red / 255, green / 255, blue / 255, alpha


def build_color_table(image: Image) -> NDArray[np.uint8]:
    """Return the RGBA values of an indexed image, shape (len(image.colors) + 1, 4). Row 0 is transparent."""
    hex_digits = "00000000" + "".join(f"{color.light[1:]}ff" for color in image.colors)
    return np.frombuffer(bytes.fromhex(hex_digits), np.uint8).reshape(-1, 4)


def to_pixels(image: Image) -> Pixels:
    """Return the RGBA pixels of `image`, bottom row first."""
    packed = build_color_table(image).view("<u4").take(image.pixels)[..., None] if image.colors else image.pixels
    return packed.view(np.uint8)


def _create_agg_renderer(display: DisplayList, zoom: float) -> RendererAgg:
    width, height = (round(side * zoom) for side in display.size)
    return RendererAgg(width, height, 72)


def _create_path(vertices: Floats, codes: NDArray[np.uint8] | None = None) -> Path:
    path = Path(vertices, codes)
    path.should_simplify = False  # the default comes from rcParams
    return path


def _compute_panel_region(panel: Panel, zoom: float) -> Region:
    """Return the pixels of `panel`, with a one-pixel margin for antialiasing."""
    left, top, width, height = (length * zoom for length in panel.box)
    rows = slice(max(math.floor(top) - 1, 0), math.ceil(top + height) + 1)
    columns = slice(max(math.floor(left) - 1, 0), math.ceil(left + width) + 1)
    return rows, columns


def _get_layout_key(display: DisplayList) -> object:
    """Return what two frames must share for an incremental redraw. The "axes" panel lies under a plot's panel."""
    panels = [
        (panel.box, panel.extent, panel.layers if panel.name == "axes" else len(panel.layers))
        for panel in display.panels
    ]
    return display.size, display.zoom, display.background, display.is_transparent, display.font, panels


def _iter_changes(previous: DisplayList, current: DisplayList) -> Iterator[tuple[int, int]]:
    """Yield the index of each panel that changed, and the index of its first changed layer."""
    for panel_index, (old_panel, new_panel) in enumerate(zip(previous.panels, current.panels, strict=True)):
        layer_pairs = zip(old_panel.layers, new_panel.layers, strict=True)
        is_unchanged = [old is new or not (old.marks or new.marks) for old, new in layer_pairs]
        if not all(is_unchanged):
            yield panel_index, is_unchanged.index(False)


@lru_cache(1024)
def _rasterize_marker(
    marker: str, radius: float, face: Color | None, edge: Color | None, edge_width: float, zoom: float
) -> Pixels:
    """Return one marker at the center of a transparent square, bottom row first."""
    half_size = math.ceil(zoom * (1.5 * radius + edge_width)) + 2
    agg, center = RendererAgg(2 * half_size, 2 * half_size, 72), np.full((1, 2), half_size / zoom)
    renderer = AggMarkRenderer(agg, Panel("", Box(0, 0, 0, 0), ()), zoom, "")
    renderer.draw_markers(Markers(center, radius, face, edge, edge_width, marker))
    return np.asarray(agg.buffer_rgba())[::-1].copy()


@lru_cache(1024)
def _rasterize_line(
    line: str, font: str, pixel_size: float, bold: bool, color: Color
) -> list[tuple[float, int, int, Pixels]]:
    """Return each word's advance from the start of `line`, followed by its result from `_rasterize_word`."""
    # Bidirectional reordering requires the whole line.
    is_bidirectional = FIRST_STRONG_ISOLATE in line or has_right_to_left(line)
    words, advance = [], 0.0
    for word in [line] if is_bidirectional else line.split(" "):
        if word:
            words.append((advance, *_rasterize_word(word, font, pixel_size, bold, color.light)))
        advance += pixel_size * get_typeface(font).measure_text(f"{word} ", bold)
    return words


@lru_cache(2048)
def _rasterize_word(word: str, font: str, pixel_size: float, bold: bool, hex_color: str) -> tuple[int, int, Pixels]:
    """Return the bitmap's left and bottom offsets from the baseline's start, and its pixels, bottom row first."""
    left, bottom, coverage = get_typeface(font).rasterize_text(word, pixel_size, bold)
    sprite = np.empty((*coverage.shape, 4), np.uint8)
    sprite[..., :3], sprite[..., 3] = parse_hex_color(hex_color), coverage[::-1]
    return left, bottom, sprite
