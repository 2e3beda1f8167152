"""The display list: a backend-independent description of a picture, made of five types of mark.

A page is measured in points from its top left. Mark positions are in those points or, in a panel that has an
`extent`, in data coordinates with y increasing upwards. Widths, radii and text sizes are always in points.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kmeans_viz.arrays import Floats

type Align = Literal["left", "center", "right"]
type Limits = tuple[float, float, float, float]  # left, right, bottom, top
type Pixels = NDArray[np.uint8]  # (height, width, 4): RGBA
type Anchor = tuple[float, float] | None  # when a figure is zoomed, a mark keeps its size and offset from here


class Color(NamedTuple):
    """Two "#rrggbb" codes. A web page in dark mode uses `dark`; every other output uses `light`."""

    light: str
    dark: str


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def bottom(self) -> float:
        return self.top + self.height

    @property
    def limits(self) -> Limits:
        return self.left, self.right, self.bottom, self.top


def _build_outline(corners: list[tuple[float, float]]) -> Floats:
    """Return the vertices of a shape with fourfold symmetry, given the `corners` of one quarter."""
    quarter = np.array(corners) @ [1, 1j]
    rotated = np.concatenate([quarter * 1j**turn for turn in range(4)])
    return np.column_stack([rotated.real, rotated.imag])


# Each marker's outline at radius 1, with y going up, under its matplotlib name. "o" is a circle.
MARKER_OUTLINES: dict[str, Floats] = {
    "s": _build_outline([(1, 1)]),
    "D": _build_outline([(2**0.5, 0)]),
    "^": np.array([(0.0, 1), (-1, -1), (1, -1)]),
    "v": np.array([(0.0, -1), (1, 1), (-1, 1)]),
    "P": _build_outline([(1, -1 / 3), (1, 1 / 3), (1 / 3, 1 / 3)]),
    "X": _build_outline([(0.5, 0), (1, 0.5), (0.5, 1)]),
    "x": _build_outline([(0, 0), (1, 1)]),
}


@dataclass(frozen=True, eq=False, slots=True)
class Line:
    """A polyline with round joins. A row of NaN is a gap. Solid lines have round caps, dashes square ends."""

    xy: Floats
    color: Color
    width: float
    dashes: tuple[float, ...] = ()  # lengths on and off, in multiples of the width
    alpha: float = 1.0
    anchor: Anchor = None


@dataclass(frozen=True, eq=False, slots=True)
class Markers:
    """One marker at each position, drawn in order: face, then edge."""

    xy: Floats
    radius: float
    face: Color | None
    edge: Color | None = None
    edge_width: float = 0.0
    marker: str = "o"
    label: str = ""  # for a matplotlib legend
    anchor: Anchor = None


@dataclass(frozen=True, eq=False, slots=True)
class Polygons:
    """Polygons as one shape, by the non-zero rule, so that no seam shows where they touch."""

    polygons: tuple[Floats, ...]
    color: Color
    edge: Color | None = None
    edge_width: float = 0.0
    alpha: float = 1.0  # of the inside; the edge is opaque
    anchor: Anchor = None


@dataclass(frozen=True, eq=False, slots=True)
class Image:
    """An image without interpolation, bottom row first. A pixel of 0 is transparent, and i is `colors[i - 1]`.

    If `colors` is empty, `pixels` holds RGBA values, which are the same in light and dark mode.
    """

    pixels: NDArray[np.uint16] | Pixels
    colors: tuple[Color, ...]
    limits: Limits

    @property
    def corners(self) -> Floats:
        """The outer corners of the first and last pixel, shape (2, 2)."""
        return np.array([self.limits[::2], self.limits[1::2]])


@dataclass(frozen=True, eq=False, slots=True)
class Text:
    """One line of literal text. Its baseline passes through `xy`, moved by `offset` points right and down."""

    xy: tuple[float, float]
    text: str
    size: float
    color: Color
    width: float  # as measured. A backend with a wider font compresses the text to this
    align: Align = "left"
    bold: bool = False
    offset: tuple[float, float] = (0.0, 0.0)
    rotated: bool = False  # by 90 degrees, to read upwards
    anchor: Anchor = None

    def __post_init__(self) -> None:
        if not self.text.isascii():  # matplotlib reads a leading U+FEFF or U+FFFE as a byte order mark
            object.__setattr__(self, "text", self.text.replace("\ufeff", "").replace("\ufffe", ""))


Mark = Line | Markers | Polygons | Image | Text


@dataclass(frozen=True, eq=False, slots=True)
class RenderedLayer:
    """Marks, bottom first. While a layer is unchanged from frame to frame it stays the same object."""

    name: str
    marks: tuple[Mark, ...]


@dataclass(frozen=True, eq=False)
class Axis:
    """The name and tick labels of one axis, for a backend that has native axes."""

    name: Text | None
    ticks: tuple[tuple[float, Text], ...]

    @property
    def texts(self) -> list[Text]:
        return [text for _, text in self.ticks] + ([self.name] if self.name else [])


@dataclass(frozen=True, eq=False, slots=True)
class Panel:
    """Layers, bottom first, that stay inside a box. One with an `extent` is clipped to it."""

    name: str
    box: Box
    layers: tuple[RenderedLayer, ...]
    extent: Limits | None = None  # the range of data coordinates that fills the box
    axes: tuple[Axis | None, ...] = ()  # x, then y

    @property
    def scale(self) -> tuple[float, float]:
        """Page points per panel unit, rightwards and downwards."""
        if not self.extent:
            return 1.0, 1.0
        left, right, bottom, top = self.extent
        return self.box.width / (right - left), self.box.height / (bottom - top)

    def to_page(self, xy: Floats) -> Floats:
        """Convert positions from panel units to page points."""
        return (xy - self.extent[::3]) * self.scale + self.box[:2] if self.extent else xy


class FrameText(NamedTuple):
    """The text above a picture."""

    headline: str = ""
    caption: str = ""
    counter: str = ""


@dataclass(frozen=True, eq=False, slots=True)
class DisplayList:
    size: tuple[float, float]  # in points
    zoom: float  # pixels per point at the requested size
    background: Color
    font: str
    panels: tuple[Panel, ...]  # bottom first
    text: FrameText  # set even if no panel displays it
    is_transparent: bool = False  # if so, the page is not filled, and `background` is only the color of halos

    @property
    def layers(self) -> list[RenderedLayer]:
        return [layer for panel in self.panels for layer in panel.layers]
