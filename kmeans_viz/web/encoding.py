"""Serialization of display lists as JSON for renderer.js, in which each distinct part is sent once.

A frame is `{"page": id, "layers": [id, ...], "add": {id: part}, "drop": [id, ...]}`; an empty "add" or "drop" is
omitted. A part is a page layout, a layer (a list of mark ids) or a mark. Coordinates are integers, measured from the
page's top left in units of `1 / UNITS_PER_POINT` points.

Points change color in every step but keep their positions. A large layer of markers therefore sends its positions
once, as a table, and each of its marks as `["rows", style id, table id, differences between successive rows]`.
"""

import json
from collections.abc import Callable, Hashable
from functools import lru_cache
from hashlib import blake2b
from itertools import count, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kmeans_viz.arrays import NO_ROWS, Floats
from kmeans_viz.graphics.display_list import (
    MARKER_OUTLINES,
    DisplayList,
    Image,
    Line,
    Mark,
    Markers,
    Panel,
    Polygons,
    RenderedLayer,
    Text,
)
from kmeans_viz.i18n.characters import isolate_text

type Json = Any
type Coordinates = NDArray[np.int64]  # x0, y0, x1, y1, ...
type Integers = NDArray[np.integer]

UNITS_PER_POINT = 16  # one unit is a quarter of a pixel on a 4K screen
MAX_COORDINATE = 10**15  # within JavaScript's exact integers
NAN_COORDINATE = 2 * MAX_COORDINATE  # represents NaN in an integer array
NO_POINTS = np.empty((0, 2))
MIN_TABLE_SIZE = 100  # markers in a layer
FIRST_CODE_POINT, MAX_ZERO_RUN = ord("#"), 20_000  # keeps run-length codes below the surrogates
FLAT_OUTLINES = {marker: tuple(outline.round(4).ravel().tolist()) for marker, outline in MARKER_OUTLINES.items()}


class FrameEncoder:
    """Encodes successive display lists for one JavaScript `FrameDecoder`, which must receive them all in order.

    Parameters
    ----------
    evict_unused : bool, default False
        Whether both sides drop the parts that the latest frame does not use, which bounds a live view's memory.
    """

    def __init__(self, evict_unused: bool = False) -> None:
        self._evict_unused = evict_unused
        self._part_ids: dict[Hashable, int] = {}  # of the parts that the decoder has, by content
        self._id_counter = count()
        self._new_parts: dict[str, Json] = {}
        self._layer_ids: dict[tuple[RenderedLayer, Hashable], list[int]] = {}  # see `_encode_layer`; last frame only
        self._base_images: dict[Hashable, tuple[int, Integers]] = {}  # each layer's latest image: id and pixels
        self._tables: dict[bytes, tuple[int, Integers]] = {}  # by sorted positions: the id, and each position's row

    def encode_frame(self, display: DisplayList) -> dict[str, Json]:
        """Return what the decoder needs to rebuild `display`, given the earlier frames."""
        self._new_parts, layers = {}, []
        previous_ids, self._layer_ids = self._layer_ids, {}
        for panel in display.panels:
            viewport = (panel.box, panel.extent) if panel.extent else None
            for layer in panel.layers:
                ids = previous_ids.get((layer, viewport)) or self._encode_layer(layer, panel, viewport)
                self._layer_ids[layer, viewport] = ids
                layers.append(ids[0])
        panels = tuple((panel.name, panel.box, bool(panel.extent), len(panel.layers)) for panel in display.panels)
        page = self._get_part_id(
            (display.size, display.background, display.is_transparent, display.font, panels),
            lambda: _encode_page(display),
        )
        changes = {"add": self._new_parts, "drop": self._drop_unused_parts(page) if self._evict_unused else []}
        return {"page": page, "layers": layers} | {key: value for key, value in changes.items() if value}

    def _encode_layer(self, layer: RenderedLayer, panel: Panel, viewport: Hashable) -> list[int]:
        """Return the id of `layer`, followed by the ids of its marks."""
        split_marks = [_split_mark(mark) for mark in layer.marks]
        # One call for the layer: most marks have one point, and numpy takes as long for one as for hundreds.
        coordinates = _quantize_points(np.concatenate([NO_POINTS, *(xy for _, xy in split_marks)]), panel)
        marker_count = sum(len(mark.xy) for mark in layer.marks if isinstance(mark, Markers))
        uses_table = marker_count >= MIN_TABLE_SIZE and not self._evict_unused
        table_id, rows = self._get_table_rows(coordinates) if uses_table else (None, NO_ROWS)
        mark_ids, end = [], 0
        for mark, (style, xy) in zip(layer.marks, split_marks, strict=True):
            start, end = end, end + len(xy)
            vertices = coordinates[2 * start : 2 * end]
            content = (style, vertices.tobytes())
            if isinstance(mark, Image):
                mark_ids.append(self._encode_image(mark, style, vertices, (layer.name, viewport)))
            elif content in self._part_ids:
                mark_ids.append(self._part_ids[content])
            elif uses_table and isinstance(mark, Markers):
                style_id = self._part_ids[style] if style in self._part_ids else self._add_part(style, [style])
                differences = [row - previous for previous, row in pairwise([0, *rows[start:end].tolist()])]
                mark_ids.append(self._add_part(content, ["rows", style_id, table_id, differences]))
            else:
                mark_ids.append(self._add_part(content, [*style, _to_json_list(vertices)]))
        return [self._get_part_id(tuple(mark_ids), lambda: mark_ids), *mark_ids]

    def _get_table_rows(self, coordinates: Coordinates) -> tuple[int, Integers]:
        """Return the id of a table that has every position in `coordinates`, and the row of each."""
        positions, rows, inverse = np.unique(coordinates.astype(float).view(complex), True, True)
        if (content := positions.tobytes()) not in self._tables:
            self._tables[content] = self._get_part_id(content, lambda: ["table", _to_json_list(coordinates)]), rows
        table_id, table_rows = self._tables[content]
        return table_id, table_rows[inverse]

    def _encode_image(self, image: Image, style: tuple[Json, ...], corners: Coordinates, layer_key: Hashable) -> int:
        base_key = (layer_key, image.pixels.shape)
        content = (style, corners.tobytes(), blake2b(image.pixels.tobytes()).digest())
        base = self._base_images.get(base_key, ())
        image_id = self._get_part_id(content, lambda: [*style, _to_json_list(corners), _encode_pixels(image, *base)])
        if image.colors and not self._evict_unused:
            self._base_images[base_key] = image_id, image.pixels
        return image_id

    def _get_part_id(self, content: Hashable, create_part: Callable[[], Json]) -> int:
        """Return the id for `content`. If it is new, add `create_part()` to the current frame."""
        part_id = self._part_ids.get(content)
        return self._add_part(content, create_part()) if part_id is None else part_id

    def _add_part(self, content: Hashable, part: Json) -> int:
        part_id = self._part_ids[content] = next(self._id_counter)
        self._new_parts[str(part_id)] = part
        return part_id

    def _drop_unused_parts(self, page_id: int) -> list[int]:
        used_ids = {page_id}.union(*self._layer_ids.values())
        unused = [content for content, part_id in self._part_ids.items() if part_id not in used_ids]
        return [self._part_ids.pop(content) for content in unused]


def serialize_json(content: Json) -> bytes:
    return json.dumps(content, separators=(",", ":"), ensure_ascii=False, check_circular=False).encode(
        errors="backslashreplace"
    )


def encode_style(mark: Mark) -> Json:
    """Return `mark` without its coordinates, for JavaScript to append its own."""
    return _split_mark(mark)[0]


def encode_coordinates(xy: Floats, panel: Panel) -> Json:
    """Return `xy`, shape (n, 2) in the units of `panel`, as a flat list of page coordinates with None for NaN."""
    return _to_json_list(_quantize_points(xy, panel))


def _encode_page(display: DisplayList) -> Json:
    return {
        "size": display.size,
        "background": display.background,
        "isTransparent": display.is_transparent,
        "font": display.font,
        "unitsPerPoint": UNITS_PER_POINT,
        "panels": [
            {"name": panel.name, "box": panel.box, "isClipped": bool(panel.extent), "layerCount": len(panel.layers)}
            for panel in display.panels
        ],
    }


def _split_mark(mark: Mark) -> tuple[tuple[Json, ...], Any]:
    """Return the mark's type and style, in the order of the parameters in renderer.js, and its points."""
    match mark:
        case Line():
            return ("line", mark.color, _round_length(mark.width), mark.dashes, mark.alpha), mark.xy
        case Markers():
            radius, edge_width = _round_length(mark.radius), _round_length(mark.edge_width)
            return ("markers", radius, mark.face, mark.edge, edge_width, FLAT_OUTLINES.get(mark.marker)), mark.xy
        case Polygons():
            style = ("polygons", mark.color, mark.edge, _round_length(mark.edge_width), mark.alpha)
            return (*style, tuple(map(len, mark.polygons))), np.concatenate(mark.polygons)
        case Image():
            return ("image", mark.colors, mark.pixels.shape[:2]), mark.corners
        case Text():
            font = _round_length(mark.size), mark.color, _round_length(mark.width), mark.align, mark.bold
            return ("text", isolate_text(mark.text), *font, *map(_round_length, mark.offset), mark.rotated), (mark.xy,)


@lru_cache(1024)
def _round_length(length: float) -> float:
    return round(float(length), 2)


def _quantize_points(xy: Floats, panel: Panel) -> Coordinates:
    coordinates = np.rint(UNITS_PER_POINT * panel.to_page(xy)).ravel().clip(-MAX_COORDINATE, MAX_COORDINATE)
    return np.where(np.isnan(coordinates), NAN_COORDINATE, coordinates).astype(np.int64)


def _to_json_list(coordinates: Coordinates) -> Json:
    values = coordinates.tolist()
    return [None if value == NAN_COORDINATE else value for value in values] if NAN_COORDINATE in values else values


def _encode_pixels(image: Image, base_id: int | None = None, base_pixels: Integers | int = 0) -> Json:
    """Return the pixels of `image` as values that are mostly small or zero, and therefore compress well."""
    if image.colors:
        # A long run has hundreds of similar images, so one is XORed with the previous one if that is sparser.
        difference = image.pixels ^ base_pixels
        if np.count_nonzero(difference) < np.count_nonzero(image.pixels):
            return {"runs": _encode_runs(difference), "baseId": base_id}
        return {"runs": _encode_runs(image.pixels)}
    # Planar channels, with green subtracted from red and blue, delta-coded and then zigzag-coded.
    channels = image.pixels.reshape(-1, 4).T.copy()
    channels[[0, 2]] -= channels[1]
    deltas = np.diff(channels, prepend=np.uint8(0)).view(np.int8)
    return {"runs": _encode_runs(((deltas << 1) ^ (deltas >> 7)).view(np.uint8))}


def _encode_runs(values: Integers) -> str:
    """Run-length encode `values` as text: `FIRST_CODE_POINT` + 2n is the value n, and + 2n + 1 is n zeros."""
    flat = values.ravel()
    is_literal = flat != 0
    is_literal[::MAX_ZERO_RUN] = True
    offsets = np.flatnonzero(is_literal)
    codes = np.column_stack([2 * np.diff(offsets, prepend=-1) - 1, 2 * flat[offsets].astype(int)]).ravel()
    return (codes[codes != 1] + FIRST_CODE_POINT).astype("<u2").tobytes().decode("utf-16-le")
