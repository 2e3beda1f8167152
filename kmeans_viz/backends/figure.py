"""The figure backend: converts a display list to matplotlib artists, with an `Axes` for each plot.

Every property that a style could set is passed explicitly, because changing rcParams would affect other threads.
"""

import io
import sys
from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

import matplotlib
import numpy as np
from matplotlib import text as mpl_text
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import BboxImage
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator
from matplotlib.transforms import Affine2D, Bbox, ScaledTranslation, Transform
lazy import IPython.display
lazy import PIL.Image

from kmeans_viz.backends.agg import join_polygons, should_rasterize, to_pixels, to_rgba
from kmeans_viz.backends.fonts import get_font_properties, get_typeface
from kmeans_viz.graphics.display_list import Axis, Color, DisplayList, Image, Line, Mark, Markers, Panel, Polygons, Text

TICK_LABEL_PAD, AXIS_LABEL_PAD = 6, 4  # points


class PageFigure(Figure):
    """A `Figure` that is not registered with pyplot, and that a notebook can display without it."""

    def get_tightbbox(self, *args: Any, **kwargs: Any) -> Bbox:
        """Include the whole page, so that `bbox_inches="tight"`, the default in notebooks, crops nothing."""
        return Bbox.union([self.bbox_inches, super().get_tightbbox(*args, **kwargs)])

    def show(self, warn: bool = True) -> None:
        """Display the figure in the notebook or, outside one, in the system's image viewer."""
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        if hasattr(shell, "kernel"):  # terminal IPython has no kernel, and cannot display images
            IPython.display.display(self)
        else:
            PIL.Image.open(io.BytesIO(self._repr_png_())).show()

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi="figure", transparent=False)
        return buffer.getvalue()


class _PageCanvas(FigureCanvasAgg):
    def print_figure(self, *args: Any, **kwargs: Any) -> Any:
        """Ignore the `savefig.pad_inches` and `savefig.facecolor` rcParams: the page has margins and a background."""
        return super().print_figure(*args, **{"pad_inches": 0, "facecolor": "auto", **kwargs})


class _InitialTickLocator(MaxNLocator):
    """Returns `ticks` while the axis limits equal `interval`, and automatic ticks after the user changes them."""

    def __init__(self, ticks: Sequence[float], interval: Sequence[float]) -> None:
        super().__init__(max(len(ticks), 3), steps=[1, 2, 5, 10])
        self._ticks, self._interval = ticks, list(interval)

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        return self._ticks if [vmin, vmax] == self._interval else super().tick_values(vmin, vmax)


def create_figure(display: DisplayList) -> PageFigure:
    """Return `display` as a figure, with an `Axes` for each panel that has an extent."""
    width, height = display.size
    page_to_figure = Affine2D().scale(1 / width, -1 / height).translate(0, 1)
    inches = ((width + 1e-7) / 72, (height + 1e-7) / 72)  # matplotlib rounds the size in pixels down
    figure = PageFigure(inches, dpi=72 * display.zoom, facecolor=_get_face_color(display), frameon=True)
    figure.set_layout_engine("none")
    _PageCanvas(figure)
    _clear_effects(figure.patch)
    for panel in display.panels:
        if panel.extent:
            box = panel.box
            corners = page_to_figure.transform([(box.left, box.bottom), (box.right, box.top)])
            draw_panel(figure.add_axes(Bbox(corners).bounds), panel, display)
        elif panel.name != "axes":
            add_marks(figure, panel, page_to_figure + figure.transFigure, display.font)
    if not figure.axes:  # IPython does not display a figure that has neither axes nor lines
        figure.lines.append(Line2D([], [], visible=False, figure=figure))
    return figure


def draw_panel(ax: Axes, panel: Panel, display: DisplayList) -> None:
    """Draw `panel`, which must have an extent, on `ax` in data coordinates, with its limits, aspect and ticks."""
    assert panel.extent
    left, right, bottom, top = panel.extent
    ax.set(xlim=(left, right), ylim=(bottom, top), facecolor=_get_face_color(display), axisbelow=True)
    ax.set_aspect((right - left) / panel.box.width * panel.box.height / (top - bottom), adjustable="box")
    ax.grid(False, which="both")
    _clear_effects(ax.patch)
    ax.spines[:].set_visible(False)
    for mpl_axis, axis in zip_longest([ax.xaxis, ax.yaxis], panel.axes):
        mpl_axis.set_visible(axis is not None)
        if axis:
            _label_axis(mpl_axis, axis, display.font)
    add_marks(ax, panel, ax.transData, display.font)


def add_marks(host: Axes | Figure, panel: Panel, transform: Transform, font: str) -> list[Artist]:
    """Add an artist to `host` for each mark of `panel`, positioned by `transform`, and return the artists."""
    named_marks = [(layer.name, mark) for layer in panel.layers for mark in layer.marks]
    inches, artists = host.figure.dpi_scale_trans, []
    for index, (layer_name, mark) in enumerate(named_marks):
        anchor = None if isinstance(mark, Image) else mark.anchor
        mark_transform = _attach_to_anchor(anchor, panel, transform, inches) if anchor and panel.extent else transform
        artist = _clear_effects(_create_artist(mark, mark_transform, inches, font))
        # Above the axes' background and ticks, and below the lines and text that a user adds.
        artist.zorder = 0.6 + 0.3 * index / len(named_marks)
        artist.set_in_layout(False)
        if not artist.get_label():
            artist.set_label(f"_{layer_name}")
        if isinstance(host, Axes):
            artist.set_clip_on(True)
        artists.append(host.add_artist(artist))
    return artists


def get_text_properties(text: Text, font: str) -> dict[str, Any]:
    """Return the keyword arguments that give a matplotlib text the style of `text`, and keep `$` literal."""
    return {
        "fontproperties": get_font_properties(get_typeface(font).find_families(text.text), text.size, text.bold),
        "color": text.color.light,
        "parse_math": False,
        "usetex": False,
        "antialiased": True,
    }


def _get_face_color(display: DisplayList) -> str:
    return "none" if display.is_transparent else display.background.light


def _label_axis(mpl_axis: Any, axis: Axis, font: str) -> None:
    labels = {value: text.text for value, text in axis.ticks}
    mpl_axis.set_major_locator(_InitialTickLocator(list(labels), mpl_axis.get_view_interval()))
    mpl_axis.set_minor_locator(NullLocator())
    mpl_axis.set_major_formatter(FuncFormatter(partial(_format_tick, labels)))
    mpl_axis.set_tick_params(length=0, pad=TICK_LABEL_PAD, label1On=True, label2On=False)
    for _, text in axis.ticks[:1]:
        mpl_axis.set_tick_params(labelsize=text.size, labelcolor=text.color.light, labelfontfamily=font)
        for tick in mpl_axis.majorTicks:  # ticks that are created later copy the first
            _clear_effects(tick.label1).set(**get_text_properties(text, font))
    if axis.name:
        mpl_axis.labelpad = AXIS_LABEL_PAD
        _clear_effects(mpl_axis.set_label_text(axis.name.text, **get_text_properties(axis.name, font)))


def _format_tick(labels: dict[float, str], value: float, position: int | None) -> str:
    return labels.get(value) or f"{value:.10g}".replace("-", "−")


def _attach_to_anchor(anchor: tuple[float, float], panel: Panel, data: Transform, inches: Transform) -> Transform:
    """Return a transform that follows `data` at `anchor`, and keeps the panel's initial scale around it."""
    x_scale, y_scale = np.divide(panel.scale, 72)
    to_inches = Affine2D().translate(-anchor[0], -anchor[1]).scale(x_scale, -y_scale)
    return to_inches + inches + ScaledTranslation(*anchor, data)  # type: ignore[arg-type]


def _clear_effects(artist: Artist) -> Artist:
    """Remove the sketch parameters and path effects that `artist` took from rcParams, and return it."""
    artist.set_sketch_params(None)
    artist.set_path_effects(())  # type: ignore[arg-type]
    return artist


def _create_artist(mark: Mark, transform: Transform, inches: Transform, font: str) -> Artist:
    match mark:
        case Line():
            dash_unit = 1 if matplotlib.rcParams["lines.scale_dashes"] else mark.width
            return Line2D(
                *mark.xy.T,
                marker="none",
                color=mark.color.light,
                linewidth=mark.width,
                linestyle=(0, [length * dash_unit for length in mark.dashes]) if mark.dashes else "-",
                alpha=mark.alpha,
                solid_capstyle="round",
                solid_joinstyle="round",
                dash_capstyle="butt",
                dash_joinstyle="round",
                antialiased=True,
                snap=None if mark.width <= 1 else False,
                rasterized=should_rasterize(mark),
                transform=transform,
            )
        case Markers():
            return Line2D(
                *mark.xy.T,
                linestyle="none",
                marker=mark.marker,
                markersize=2 * mark.radius,
                color=_to_color_string(mark.face or mark.edge),
                markerfacecolor=_to_color_string(mark.face),
                markeredgecolor=_to_color_string(mark.edge),
                markeredgewidth=mark.edge_width,
                rasterized=should_rasterize(mark),
                fillstyle="full",
                antialiased=True,
                label=mark.label.replace("$", r"\$"),
                transform=transform,
            )
        case Polygons():
            return PathPatch(
                Path(*join_polygons(mark.polygons)),
                facecolor=to_rgba(mark.color, mark.alpha),
                edgecolor=_to_color_string(mark.edge),
                linewidth=mark.edge_width,
                joinstyle="round",
                antialiased=True,
                snap=False,
                transform=transform,
            )
        case Image():
            image = BboxImage(partial(_transform_corners, mark, transform), origin="lower", interpolation="nearest")
            image.set_data(to_pixels(mark))
            return image
        case Text():
            offset = ScaledTranslation(mark.offset[0] / 72, -mark.offset[1] / 72, inches)  # type: ignore[arg-type]
            return mpl_text.Text(
                *mark.xy,
                mark.text,
                horizontalalignment=mark.align,
                rotation=90 if mark.rotated else 0,
                rotation_mode="anchor",
                transform=transform + offset,
                **get_text_properties(mark, font),
            )


def _transform_corners(image: Image, transform: Transform, renderer: object) -> Bbox:
    """Return the image's box in display coordinates. Unlike a `TransformedBbox`, it flips with an inverted axis."""
    return Bbox(transform.transform(image.corners))


def _to_color_string(color: Color | None) -> str:
    return color.light if color else "none"
