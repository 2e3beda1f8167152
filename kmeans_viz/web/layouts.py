"""The player's layouts for small screens: the same pages, composed again at another size.

Only their keyframes are recorded. layouts.js derives a motion from the original layout's, whose plots are in the same
data coordinates, so a layout adds little to the size and build time of a player.
"""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from kmeans_viz.errors import InputError
from kmeans_viz.graphics.animation import Animation
from kmeans_viz.graphics.display_list import Box, DisplayList, Panel, RenderedLayer, Text
from kmeans_viz.graphics.page import FrameKey
from kmeans_viz.options import DisplayOptions
from kmeans_viz.web.encoding import UNITS_PER_POINT, FrameEncoder, Json, serialize_json

PORTRAIT_SIZE = (405, 450)  # in pixels: a phone
TABLE_NEIGHBOR_SIZE = (420, 350)  # the space that a worked table leaves, on a phone or a laptop
THUMBNAIL_SIZE = (270, 210)  # a 16:9 iframe on a phone
MARGIN = 6  # points around the panels
SMALL_TEXT_PERCENTILE = 10  # renderer.js enlarges the few texts that are smaller, if they need it


class LayoutRecorder:
    """Encodes the frames of one layout, and measures their size and their text."""

    def __init__(self, animation: Animation, options: DisplayOptions) -> None:
        self.scene, self._encoder = animation.create_scene(options), FrameEncoder()
        self.frames: list[dict[str, Json]] = []
        self.compressed_size, self._compressor = 0, zlib.compressobj(zlib.Z_BEST_SPEED)  # of `frames`, in bytes
        self._text_sizes: dict[str, float] = {}  # the smallest size of each text

    def record_frame(self, frame_key: FrameKey) -> dict[str, Json]:
        """Render a frame as `display`, and return it encoded."""
        self.display = self.scene.render_frame(frame_key)
        if frame_key.is_keyframe:
            for text in _iter_texts(self.display.layers):
                self._text_sizes[text.text] = min(text.size, self._text_sizes.get(text.text, text.size))
        frame = self._encoder.encode_frame(self.display)
        self.frames.append(frame)
        compressed = self._compressor.compress(serialize_json(frame)) + self._compressor.flush(zlib.Z_SYNC_FLUSH)
        self.compressed_size += len(compressed)
        return frame

    def describe_layout(self, original: DisplayList) -> dict[str, Json]:
        """Return the visible part of the page, the size of its small text, and each panel's source in `original`."""
        left, top, width, height = compute_bounding_box(self.display.panels)
        sizes = sorted(self._text_sizes.values())
        return {
            "crop": (left - MARGIN, top - MARGIN, width + 2 * MARGIN, height + 2 * MARGIN),
            "textSize": sizes[len(sizes) * SMALL_TEXT_PERCENTILE // 100] if sizes else None,
            "sources": list(_iter_panel_sources(self.display, original)),
        }


def create_recorders(animation: Animation, layout_options: Iterable[DisplayOptions]) -> list[LayoutRecorder]:
    """Return a recorder for each of `layout_options` whose size can contain the page."""
    recorders = []
    for options in layout_options:
        with suppress(InputError):
            recorders.append(LayoutRecorder(animation, options))
    return recorders


def compute_bounding_box(panels: Sequence[Panel]) -> Box:
    left, top = min(panel.box.left for panel in panels), min(panel.box.top for panel in panels)
    right, bottom = max(panel.box.right for panel in panels), max(panel.box.bottom for panel in panels)
    return Box(left, top, right - left, bottom - top)


def _iter_texts(layers: Iterable[RenderedLayer]) -> Iterator[Text]:
    return (mark for layer in layers for mark in layer.marks if isinstance(mark, Text))


def _iter_panel_sources(display: DisplayList, original: DisplayList) -> Iterator[Json]:
    """For each panel, yield the index of the same panel and of the same layers in `original`, or None."""
    unmatched = dict(enumerate(original.panels))
    for panel in display.panels:
        index = next((index for index, source in unmatched.items() if source.name == panel.name), None)
        if index is None:
            yield None
            continue
        source = unmatched.pop(index)
        layer_indices = {layer.name: layer_index for layer_index, layer in enumerate(source.layers)}
        yield {
            "panelIndex": index,
            "layerIndices": [layer_indices.get(layer.name) for layer in panel.layers],
            "transform": _compute_transform(source, panel),
        }


def _compute_transform(source: Panel, target: Panel) -> Json:
    """Return the [scale, offset] of x and of y from encoded coordinates in `source` to `target`, if both are plots."""
    if not (source.extent and target.extent):
        return None
    scales, corner = np.divide(target.scale, source.scale), np.array(source.extent[::3])
    offsets = UNITS_PER_POINT * (target.to_page(corner) - scales * source.to_page(corner))
    return np.column_stack([scales, offsets]).tolist()
