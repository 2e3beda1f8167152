"""A page of panels, each a stack of layers that are redrawn only when their state changes."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from kmeans_viz import limits
from kmeans_viz.graphics.display_list import (
    Axis,
    Box,
    Color,
    DisplayList,
    FrameText,
    Image,
    Limits,
    Line,
    Mark,
    Markers,
    Panel,
    RenderedLayer,
    Text,
)
from kmeans_viz.graphics.marks import MarkBuilder, Typesetter
from kmeans_viz.graphics.theme import Theme, blend_colors
from kmeans_viz.options import DisplayOptions

DEFAULT_AREA = math.prod(DisplayOptions.size)
MIN_ZOOM = 0.75  # below this, a page drops panels instead of shrinking its text
MAX_MARK_DISTANCE = 10  # in multiples of a panel's extent; farther positions can overflow a backend's integers


@dataclass(frozen=True)
class FrameKey:
    """Identifies one frame: `progress` (0 to 1) through a named `transition` of step `index`.

    The defaults give the step's keyframe.
    """

    index: int
    progress: float = 1.0
    transition: str = ""
    text: FrameText | None = None  # overrides the step's text
    notice: str = ""  # tells the viewer that steps are skipped
    point: int | None = None  # the point whose distances are displayed
    rotation: float = 0.0  # degrees of camera orbit in a 3-D view
    fade: float = 0.0  # from 0 to 1: how far the plot has faded out, between two unrelated pictures
    annotation_indices: tuple[int, ...] | None = None  # those to show; by default, those of each cell's own step

    @property
    def is_keyframe(self) -> bool:
        return self.progress == 1 and not (self.rotation or self.fade)


class Layer[S](Protocol):
    """A named part of a panel. Its marks must depend on its state alone."""

    @property
    def name(self) -> str: ...

    def get_state(self, frame_key: FrameKey, /) -> S:
        """Return the values to draw. Tuples, lists and arrays are compared by value, other objects with `==`."""

    def draw_marks(self, builder: MarkBuilder, state: S, /) -> None: ...


@dataclass(frozen=True)
class FunctionLayer[S]:
    """A layer made from two functions."""

    name: str
    get_state: Callable[[FrameKey], S]
    draw_marks: Callable[[MarkBuilder, S], None]


class StaticLayer(NamedTuple):
    """A layer that is the same in every frame."""

    name: str
    draw: Callable[[MarkBuilder], None]

    def get_state(self, frame_key: FrameKey) -> None:
        return None

    def draw_marks(self, builder: MarkBuilder, state: None) -> None:
        self.draw(builder)


class Page:
    """The panels of a picture. Lengths are in points from the top left; at the default size a point is a pixel."""

    def __init__(self, options: DisplayOptions) -> None:
        self.options = options
        self.theme = Theme.from_options(options)
        self.typesetter = Typesetter.from_options(options)
        # A larger text_size is a smaller page at a higher zoom, so that the layout needs no special case for it.
        zoom = max(math.sqrt(math.prod(options.size) / DEFAULT_AREA), MIN_ZOOM) * options.text_size
        self.zoom = min(zoom, MIN_ZOOM * min(options.size) / limits.MIN_PICTURE_SIDE)
        self.width, self.height = (side / self.zoom for side in options.size)
        self.footnotes: Sequence[str] = ()  # set even if no panel displays them
        # Takes a frame, a panel's name and a layer's name. Returns 0 for full colors, and up to 1 for invisible.
        self.get_dimming: Callable[[FrameKey, str, str], float] = lambda frame_key, panel_name, layer_name: 0
        self._panels: list[tuple[Panel, list[_LayerCache], Callable[[FrameKey], tuple[int, ...]]]] = []

    def add_panel(
        self,
        name: str,
        box: Box,
        *layers: Layer[Any],
        extent: Limits | None = None,
        axes: tuple[Axis | None, ...] = (),
        get_color_order: Callable[[FrameKey], tuple[int, ...]] = lambda frame_key: (),
    ) -> None:
        """Add `layers`, bottom first. Their marks must stay in `box`, which must not overlap a panel that changes.

        With `extent`, marks are in data coordinates. `get_color_order` gives a frame's `Theme.color_order`.
        """
        caches = [_LayerCache(layer, extent) for layer in layers]
        self._panels.append((Panel(name, box, (), extent, axes), caches, get_color_order))

    def has_panel(self, name: str) -> bool:
        return any(panel.name == name for panel, _, _ in self._panels)

    def copy_empty(self) -> Page:
        """Return a page with the same size and theme and no panels."""
        page = copy(self)
        page._panels = []
        return page

    def render_frame(self, frame_key: FrameKey) -> DisplayList:
        """Return the display list of a frame. A layer whose state is unchanged is the same object as before."""
        panels = []
        for panel, caches, get_color_order in self._panels:
            color_order = get_color_order(frame_key)
            layers = tuple(cache.render_layer(self, frame_key, color_order, panel.name) for cache in caches)
            panels.append(replace(panel, layers=layers))
        size, text = (self.width, self.height), frame_key.text or FrameText()
        background, is_transparent = self.theme.background, self.theme.is_transparent
        return DisplayList(size, self.zoom, background, self.options.font, tuple(panels), text, is_transparent)


class _LayerCache:
    """The marks of a layer for its most recent state."""

    def __init__(self, layer: Layer[Any], extent: Limits | None) -> None:
        self._layer, self._extent = layer, extent
        self._inputs: tuple[object, tuple[int, ...]] | None = None
        self._rendered = RenderedLayer(layer.name, ())
        self._dimmed = self._rendered, 0.0, self._rendered  # the source, the dimming and the result

    def render_layer(
        self, page: Page, frame_key: FrameKey, color_order: tuple[int, ...], panel_name: str
    ) -> RenderedLayer:
        state = self._layer.get_state(frame_key)
        if not (self._inputs and is_equal(state, self._inputs[0]) and color_order == self._inputs[1]):
            theme = replace(page.theme, color_order=color_order) if color_order else page.theme
            builder = MarkBuilder(theme, page.typesetter)
            self._layer.draw_marks(builder, state)
            if builder.marks or self._rendered.marks:
                self._rendered = RenderedLayer(self._layer.name, tuple(filter(self._is_in_range, builder.marks)))
        self._inputs = state, color_order
        if not (self._rendered.marks and (dimming := page.get_dimming(frame_key, panel_name, self._layer.name))):
            return self._rendered
        if self._dimmed[:2] != (self._rendered, dimming):
            marks = tuple(_dim_mark(mark, page.theme.background, dimming) for mark in self._rendered.marks)
            self._dimmed = self._rendered, dimming, RenderedLayer(self._layer.name, marks)
        return self._dimmed[2]

    def _is_in_range(self, mark: Mark) -> bool:
        """Return False for a text or single marker farther than `MAX_MARK_DISTANCE` from the extent."""
        if self._extent is None or not (isinstance(mark, Text) or (isinstance(mark, Markers) and len(mark.xy) == 1)):
            return True
        x, y = mark.xy if isinstance(mark, Text) else mark.xy[0]
        left, right, bottom, top = self._extent
        return bool(max(abs(x - left) / (right - left), abs(y - bottom) / (top - bottom)) < MAX_MARK_DISTANCE)


def _dim_mark(mark: Mark, background: Color, dimming: float) -> Mark:
    """Return `mark` with its colors blended towards `background` by the fraction `dimming`."""
    if isinstance(mark, Image):
        return replace(mark, colors=tuple(blend_colors(color, background, dimming) for color in mark.colors))
    if isinstance(mark, Line | Text):
        return replace(mark, color=blend_colors(mark.color, background, dimming))
    edge = mark.edge and blend_colors(mark.edge, background, dimming)
    if isinstance(mark, Markers):
        return replace(mark, face=mark.face and blend_colors(mark.face, background, dimming), edge=edge)
    return replace(mark, color=blend_colors(mark.color, background, dimming), edge=edge)


def is_equal(first: Any, second: Any) -> bool:
    """Compare two layer states, descending into tuples and lists and comparing arrays by content."""
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if isinstance(first, np.ndarray):
        return first.shape == second.shape and first.tobytes() == second.tobytes()
    if isinstance(first, tuple | list):
        return len(first) == len(second) and all(map(is_equal, first, second, strict=True))
    return bool(first == second)
