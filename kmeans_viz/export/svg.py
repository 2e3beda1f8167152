"""SVG export, with selectable text and embedded font subsets. It uses no ids, so a web page can inline several."""

import io
import re
from base64 import b64encode
from collections.abc import Iterator, Sequence
from html import escape

import numpy as np
from PIL.Image import fromarray
lazy from fontTools import subset, ttLib  # type: ignore[import-untyped]

from kmeans_viz.arrays import Floats
from kmeans_viz.backends.agg import rasterize_mark, should_rasterize, to_pixels
from kmeans_viz.backends.fonts import find_font_file, group_characters_by_font
from kmeans_viz.export.images import encode_png
from kmeans_viz.graphics.animation import Animation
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
    Polygons,
    Text,
)
from kmeans_viz.graphics.page import FrameKey
from kmeans_viz.i18n.characters import isolate_text

TEXT_ANCHORS = {"left": "start", "center": "middle", "right": "end"}
RETAINED_NAME_IDS = [0, 1, 2, 13]  # a font's copyright, family, style and license
INVALID_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def iter_svgs(animation: Animation, indices: Sequence[int]) -> Iterator[bytes]:
    """Yield an SVG document for each step in `indices`."""
    scene, options = animation.create_scene(), animation.options
    displays = [scene.render_frame(FrameKey(index)) for index in indices]
    fonts = group_characters_by_font(displays)
    font_faces = "".join(_embed_font(*font, characters) for font, characters in fonts.items())
    families = ", ".join(map(repr, dict.fromkeys([options.font, *(family for family, _ in fonts)])))
    for index, display in zip(indices, displays, strict=True):
        background = "none" if display.is_transparent else display.background.light
        children = [
            _format_element("title", escape(describe_step(animation, index))),
            _format_element("style", escape(font_faces, quote=False)),
            _format_element("rect", width="100%", height="100%", fill=background),
            *(_format_panel(panel, display) for panel in display.panels),
        ]
        svg = _format_element(
            "svg",
            "\n".join(children),
            xmlns="http://www.w3.org/2000/svg",
            width=options.size[0],
            height=options.size[1],
            viewBox=_format_numbers(0, 0, *display.size),
            role="img",
            direction="ltr",
            font_family=f"{families}, Verdana, sans-serif",
            stroke_linejoin="round",
            text_rendering="geometricPrecision",
            **{"xmlns:xlink": "http://www.w3.org/1999/xlink"},
        )
        yield sanitize_xml_text(svg).encode()


def describe_step(animation: Animation, index: int) -> str:
    """Return the headline and caption of step `index` as alternative text that is valid in XML."""
    text = animation.get_text(index)
    return sanitize_xml_text("\n".join(filter(None, [text.headline, text.caption])))


def sanitize_xml_text(text: str) -> str:
    """Replace each character that XML forbids, even when escaped, with U+FFFD."""
    return INVALID_XML_CHARACTER.sub("\ufffd", text)


def _format_panel(panel: Panel, display: DisplayList) -> str:
    content = "\n".join(_format_mark(mark, panel, display) for layer in panel.layers for mark in layer.marks)
    if not panel.extent:
        return _format_element("g", content)
    # A nested svg element clips its content without an id.
    return _format_element("svg", content, **_to_box_attributes(panel.box), viewBox=_format_numbers(*panel.box))


def _format_mark(mark: Mark, panel: Panel, display: DisplayList) -> str:
    if should_rasterize(mark):
        return _format_image(rasterize_mark(mark, panel, display), Panel("", panel.box, ()), is_pixelated=False)
    match mark:
        case Line():
            return _format_element(
                "path",
                d=_format_polyline(panel.to_page(mark.xy)),
                stroke_opacity=mark.alpha,
                stroke_dasharray=_format_numbers(*(length * mark.width for length in mark.dashes)) or None,
                stroke_linecap=None if mark.dashes else "round",
                **_to_color_attributes(None, mark.color, mark.width),
            )
        case Markers():
            markers = "".join(_format_markers(mark, panel.to_page(mark.xy)))
            return _format_element("g", markers, **_to_color_attributes(mark.face, mark.edge, mark.edge_width))
        case Polygons():
            return _format_element(
                "path",
                d="".join(f"{_format_polyline(panel.to_page(polygon))}z" for polygon in mark.polygons),
                fill_opacity=mark.alpha,
                **_to_color_attributes(mark.color, mark.edge, mark.edge_width),
            )
        case Image():
            return _format_image(mark, panel, is_pixelated=True)
        case Text():
            x, y = panel.to_page(np.array(mark.xy)) + mark.offset
            return _format_element(
                "text",
                escape(isolate_text(mark.text)),
                x=x,
                y=y,
                font_size=mark.size,
                font_weight="bold" if mark.bold else None,
                fill=mark.color.light,
                text_anchor=TEXT_ANCHORS[mark.align],
                transform=f"rotate({_format_numbers(-90, x, y)})" if mark.rotated else None,
                **{"xml:space": "preserve"},
            )


def _format_markers(markers: Markers, page_xy: Floats) -> Iterator[str]:
    if markers.marker == "o":
        return (f'<circle cx="{x:.2f}" cy="{y:.2f}" r="{markers.radius:.2f}"/>' for x, y in page_xy.tolist())
    outline = MARKER_OUTLINES[markers.marker] * (markers.radius, -markers.radius)
    edges = _format_numbers(*np.diff(outline, axis=0).flat)
    return (f'<path d="M{x:.2f} {y:.2f}l{edges}z"/>' for x, y in (page_xy + outline[0]).tolist())


def _format_polyline(xy: Floats) -> str:
    """Return path data for `xy`, shape (n, 2). A row of NaN starts a new subpath."""
    is_finite = np.isfinite(xy[:, 0] + xy[:, 1])
    commands = np.where(np.r_[False, is_finite[:-1]], "L", "M")[is_finite].tolist()
    vertices = xy[is_finite].tolist()
    return "".join(f"{command}{x:.2f} {y:.2f}" for command, (x, y) in zip(commands, vertices, strict=True))


def _format_image(image: Image, panel: Panel, is_pixelated: bool) -> str:
    first, last = panel.to_page(image.corners)
    column_step, row_step = np.where(last < first, -1, 1)
    png = encode_png(fromarray(to_pixels(image)[::row_step, ::column_step]))
    return _format_element(
        "image",
        **_to_box_attributes(Box(*np.minimum(first, last), *abs(last - first))),
        preserveAspectRatio="none",
        style="image-rendering:pixelated" if is_pixelated else None,
        **{"xlink:href": f"data:image/png;base64,{b64encode(png).decode()}"},
    )


def _to_box_attributes(box: Box) -> dict[str, float]:
    return dict(zip(["x", "y", "width", "height"], box, strict=True))


def _to_color_attributes(fill: Color | None, stroke: Color | None, stroke_width: float) -> dict[str, str]:
    stroke_attributes = {"stroke": stroke.light, "stroke_width": _format_numbers(stroke_width)} if stroke else {}
    return {"fill": fill.light if fill else "none", **stroke_attributes}


def _format_element(name: str, content: str = "", /, **attributes: str | float | None) -> str:
    """Return an element around `content`, which must be escaped already. Attributes that are None are omitted."""
    formatted_attributes = "".join(
        f' {key.replace("_", "-")}="{escape(value) if isinstance(value, str) else _format_numbers(value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    return f"<{name}{formatted_attributes}>{content}</{name}>"


def _format_numbers(*values: float) -> str:
    return " ".join(f"{round(value, 2):g}" for value in values)


def _embed_font(family: str, bold: bool, characters: set[str]) -> str:
    """Return a CSS `@font-face` rule that contains the font's glyphs for `characters`."""
    path, buffer = find_font_file(family, bold), io.BytesIO()
    options = subset.Options(hinting=False, name_IDs=RETAINED_NAME_IDS)
    with ttLib.TTFont(path, fontNumber=path.face_index, recalcTimestamp=False, lazy=True) as font:
        # The subsetter logs a warning for each table that it cannot subset, such as `meta`, unless told to drop it.
        options.drop_tables += ["MATH", *(name.strip() for name in font.keys() if not _can_subset(name, options))]  # noqa: SIM118
        subsetter = subset.Subsetter(options)
        subsetter.populate(text="".join(characters))
        subsetter.subset(font)
        font.flavor = "woff"
        font.save(buffer)
    source = f"url(data:font/woff;base64,{b64encode(buffer.getvalue()).decode()})"
    return f"@font-face{{font-family:{family!r};font-weight:{700 if bold else 400};src:{source}}}"


def _can_subset(table_name: str, options: subset.Options) -> bool:
    is_copied = table_name.strip() in ("GlyphOrder", *options.no_subset_tables)
    return is_copied or hasattr(ttLib.getTableClass(table_name), "subset_glyphs")
