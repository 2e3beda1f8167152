"""PDF export: one vector page per step, with selectable text in embedded TrueType fonts.

pydyf serializes the objects, matplotlib shapes the text and fontTools builds the fonts. Content streams are formatted
here, in page coordinates (points from the top left), so that an unchanged layer is reused on the next page.
"""

import io
import math
import unicodedata
import zlib
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import batched, groupby, pairwise, permutations, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pydyf  # type: ignore[import-untyped]
from fontTools.fontBuilder import FontBuilder  # type: ignore[import-untyped]
from fontTools.pens.cu2quPen import Cu2QuPen  # type: ignore[import-untyped]
from fontTools.pens.ttGlyphPen import TTGlyphPen  # type: ignore[import-untyped]
from matplotlib.path import Path as VectorPath
from matplotlib.textpath import text_to_path
from numpy.typing import NDArray

from kmeans_viz.arrays import Floats
from kmeans_viz.backends.agg import (
    ALIGNMENT_FRACTIONS,
    build_color_table,
    get_marker_path,
    join_polygons,
    rasterize_mark,
    should_rasterize,
    to_pixels,
    to_rgba,
)
from kmeans_viz.backends.fonts import get_typeface, read_face
from kmeans_viz.graphics.animation import Animation, Scene
from kmeans_viz.graphics.display_list import Color, DisplayList, Image, Line, Mark, Markers, Panel, Polygons, Text
from kmeans_viz.graphics.page import FrameKey
from kmeans_viz.progress import track_progress

type Outline = tuple[Floats, NDArray[np.uint8]]  # the vertices and codes of a matplotlib path

COMPRESSION_LEVEL = 3
MAX_IMAGE_UPSCALE = 8
UNITS_PER_EM = 1000  # PDF's glyph space
ZERO_WIDTH_JOINER = "\u200d"
PATH_OPERATORS = {
    int(VectorPath.MOVETO): b"%.2f %.2f m ",
    int(VectorPath.LINETO): b"%.2f %.2f l ",
    int(VectorPath.CURVE4): b"%.3f %.3f %.3f %.3f %.3f %.3f c ",
    int(VectorPath.CLOSEPOLY): b"h ",
    int(VectorPath.STOP): b"",
}
PAINT_OPERATORS = {(True, True): b"B", (True, False): b"f", (False, True): b"S", (False, False): b"n"}  # (fill, stroke)
TO_UNICODE_TEMPLATE = """/CIDInit /ProcSet findresource begin 12 dict begin begincmap
/CIDSystemInfo << /Registry (Adobe) /Ordering (UCS) /Supplement 0 >> def
/CMapName /Adobe-Identity-UCS def /CMapType 2 def
1 begincodespacerange <0000> <ffff> endcodespacerange
{}
endcmap CMapName currentdict /CMap defineresource pop end end"""


def write_pdf(animation: Animation, indices: Sequence[int], path: Path) -> None:
    """Write one PDF with a page for each step in `indices`."""
    path.write_bytes(_render_pdf(animation.title, animation.create_scene(), indices))


def iter_pdfs(animation: Animation, indices: Sequence[int]) -> Iterator[bytes]:
    """Yield a one-page PDF for each step in `indices`."""
    scene = animation.create_scene()
    return (_render_pdf(animation.title, scene, [index]) for index in indices)


def _render_pdf(title: str, scene: Scene, indices: Sequence[int]) -> bytes:
    document = _Document(title)
    for index in track_progress(indices, "Drawing", "pages", len(indices)):
        document.add_page(scene.render_frame(FrameKey(index)))
    return document.to_bytes()


class _Document:
    """A PDF under construction. All its pages share one resource dictionary."""

    def __init__(self, title: str) -> None:
        self._pdf = pydyf.PDF()
        self._pdf.info["Title"] = _encode_string(title)
        self._resources = pydyf.Dictionary({kind: pydyf.Dictionary() for kind in ("ExtGState", "Font", "XObject")})
        self._pdf.add_object(self._resources)
        self._text_encoder = _TextEncoder()
        self._previous_layers: dict[object, bytes] = {}  # the operators of each layer of the previous page
        self._get_marker_operator = cache(self._add_marker)

    def add_page(self, display: DisplayList) -> None:
        width, height = (round(side * display.zoom) for side in display.size)
        content = [
            b""
            if display.is_transparent
            else b"%b 0 0 %d %d re f" % (_encode_colors(display.background), width, height),
            b"%f 0 0 %f 0 %d cm 1 j" % (display.zoom, -display.zoom, height),
        ]
        layers: dict[object, bytes] = {}
        for panel in display.panels:
            content.append(b"q %.2f %.2f %.2f %.2f re W n" % panel.box if panel.extent else b"q")
            for layer in panel.layers:
                marks = (b"q %b Q\n" % self._encode_mark(mark, panel, display) for mark in layer.marks)
                key = layer, panel.box, panel.extent
                content.append(layers.setdefault(key, self._previous_layers.get(key) or b"".join(marks)))
            content.append(b"Q")
        self._previous_layers = layers
        page = {
            "Type": "/Page",
            "Parent": self._pdf.pages.reference,
            "MediaBox": pydyf.Array([0, 0, width, height]),
            "Resources": self._resources.reference,
            "Contents": _add_stream(self._pdf, b"\n".join(content)),
        }
        self._pdf.add_page(pydyf.Dictionary(page))

    def to_bytes(self) -> bytes:
        """Embed the fonts and return the file. Call it once, after the last page."""
        for font in self._text_encoder.fonts.values():
            self._resources["Font"][font.resource_name] = font.embed_in(self._pdf)
        buffer = io.BytesIO()
        self._pdf.write(buffer, version="1.4")
        return buffer.getvalue()

    def _encode_mark(self, mark: Mark, panel: Panel, display: DisplayList) -> bytes:
        if should_rasterize(mark):
            return self._encode_mark(rasterize_mark(mark, panel, display), Panel("", panel.box, ()), display)
        match mark:
            case Line():
                dashes = b" ".join(b"%.2f" % (length * mark.width) for length in mark.dashes)
                style = _encode_colors(None, mark.color, mark.width) + (b" [%b] 0 d" % dashes if dashes else b" 1 J")
                path = VectorPath(panel.to_page(mark.xy)).cleaned(remove_nans=True, clip=(0, 0, *display.size))
                return b"%b %b %bS" % (self._encode_alpha("CA", mark.alpha), style, _encode_path(path))
            case Markers():
                edge_width = mark.edge_width if mark.edge else 0
                marker = self._get_marker_operator(mark.marker, mark.radius, bool(mark.face), edge_width)
                xy = panel.to_page(mark.xy)
                xy = xy[np.isfinite(xy).all(axis=1)]
                template = b" q 1 0 0 -1 %%.2f %%.2f cm %b Q" % marker * len(xy)
                return _encode_colors(mark.face, mark.edge, mark.edge_width) + template % tuple(xy.ravel().tolist())
            case Polygons():
                vertices, codes = join_polygons(mark.polygons)
                path = VectorPath(panel.to_page(vertices), codes).cleaned(remove_nans=True)
                style = self._encode_alpha("ca", mark.alpha) + _encode_colors(mark.color, mark.edge, mark.edge_width)
                return b"%b %b%b" % (style, _encode_path(path), PAINT_OPERATORS[True, bool(mark.edge)])
            case Image():
                first, last = panel.to_page(mark.corners)
                return b"%.3f 0 0 %.3f %.3f %.3f cm " % (*(last - first), *first) + self._add_image(mark, last - first)
            case Text():
                x, y = (panel.to_page(np.array(mark.xy)) + mark.offset).tolist()
                indent, size = ALIGNMENT_FRACTIONS[mark.align] * mark.width, mark.size
                matrix = (0, -size, -size, 0, x, y + indent) if mark.rotated else (size, 0, 0, -size, x - indent, y)
                text = self._text_encoder.encode_line(mark.text, display.font, mark.bold)
                return _encode_colors(mark.color) + b" %.3f %.3f %.3f %.3f %.2f %.2f cm " % matrix + text

    def _encode_alpha(self, parameter: str, alpha: float) -> bytes:
        """Return the operator that sets the stroke's ("CA") or the fill's ("ca") opacity."""
        if alpha == 1:
            return b""
        name = f"{parameter}{alpha:.4f}"
        self._resources["ExtGState"][name] = f"<</{parameter} {alpha:.4f}>>"
        return f"/{name} gs ".encode()

    def _add_marker(self, marker: str, radius: float, is_filled: bool, edge_width: float) -> bytes:
        """Add one marker at the origin as a form, which inherits its colors, and return the operator that draws it."""
        content = _encode_path(get_marker_path(marker, radius)) + PAINT_OPERATORS[is_filled, edge_width > 0]
        half_size = math.ceil(1.5 * radius + edge_width) + 1
        box = pydyf.Array([-half_size, -half_size, half_size, half_size])
        return self._register_xobject(_add_stream(self._pdf, b"1 j " + content, Subtype="/Form", BBox=box))

    def _add_image(self, image: Image, size: Floats) -> bytes:
        """Add `image`, which is `size` points on the page, and return the operator that draws it."""
        # Viewers interpolate, which would blur large pixels, so each pixel is repeated.
        upscale = min(math.ceil(abs(size[0]) / image.pixels.shape[1] - 0.1) or 1, MAX_IMAGE_UPSCALE)
        pixels = to_pixels(image)[::-1]
        samples, alpha, entries = pixels[..., :3], pixels[..., 3], {"ColorSpace": b"/DeviceRGB"}
        if 0 < len(image.colors) < 256:
            samples, table = image.pixels[::-1].astype(np.uint8), build_color_table(image)[:, :3].tobytes().hex()
            entries["ColorSpace"] = f"[/Indexed /DeviceRGB {len(image.colors)} <{table}>]".encode()
        if alpha.min() < 255:
            entries["SMask"] = self._add_bitmap(alpha, upscale, ColorSpace=b"/DeviceGray")
            samples = _extend_edge_colors(samples, alpha == 0)
        return self._register_xobject(self._add_bitmap(samples, upscale, **entries))

    def _add_bitmap(self, samples: NDArray[np.uint8], upscale: int, **entries: bytes) -> bytes:
        samples = samples.repeat(upscale, axis=1).repeat(upscale, axis=0)
        height, width = samples.shape[:2]
        return _add_stream(
            self._pdf, samples.tobytes(), Subtype="/Image", Width=width, Height=height, BitsPerComponent=8, **entries
        )

    def _register_xobject(self, reference: bytes) -> bytes:
        name = b"X%d" % len(self._resources["XObject"])
        self._resources["XObject"][name] = reference
        return b"/%b Do" % name


class _Glyph(NamedTuple):
    """A glyph of an embedded font. Lengths are in `UNITS_PER_EM`."""

    font_name: str  # the font's resource name
    glyph_id: int
    characters: str  # empty if unknown, as for a Devanagari conjunct
    advance: int
    outline: Outline


class _TextEncoder:
    """Converts lines of text to operators, and collects the glyphs that they use in `fonts`.

    Matplotlib applies font fallback, kerning, shaping and bidirectional reordering. It returns an opaque key and an
    outline for each glyph, but not its character, which is therefore found by shaping each character alone.
    """

    def __init__(self) -> None:
        self.fonts: dict[tuple[str, bool], _EmbeddedFont] = {}  # by (family, bold)
        self.encode_line = cache(self._encode_line)
        self._register_characters = cache(self._map_characters)
        self._outlines: dict[str, Outline] = {}  # this and the next two are by glyph key
        self._characters: dict[str, tuple[str, str]] = {}  # the characters, and the text whose shaping gave the glyph
        self._glyphs: dict[str, _Glyph] = {}

    def _encode_line(self, line: str, font: str, bold: bool) -> bytes:
        """Return the operators that draw `line` from the origin, with an em of one unit."""
        characters = [character for character in line if _is_visible(character)]
        arabic_pairs = [first + second for first, second in pairwise(line) if _is_arabic(first) and _is_arabic(second)]
        for candidate in dict.fromkeys(characters + arabic_pairs):  # a pair may be a required ligature
            self._register_characters(candidate, font, bold)
        shaped = self._layout_glyphs(line, font, bold)
        # Formatting characters, such as isolates, are shaped as blank glyphs with no advance.
        glyphs = [
            (self._get_glyph(key, font, bold), x, y)
            for (key, x, y), (_, next_x, _) in zip_longest(shaped, shaped[1:], fillvalue=("", -math.inf, 0))
            if next_x > x or not self._is_blank(key)
        ]
        runs = groupby(glyphs, lambda item: (item[0].font_name, item[2]))
        operators = f"BT {' '.join(_encode_glyph_run(list(run)) for _, run in runs)} ET"
        if sorted(characters) != sorted("".join(glyph.characters for glyph, _, _ in glyphs).replace(" ", "")):
            operators = f"/Span <</ActualText {_encode_string(line)}>> BDC {operators} EMC"
        return operators.encode()

    def _layout_glyphs(self, text: str, font: str, bold: bool) -> list[tuple[str, float, float]]:
        """Return each glyph's key, x and y in visual order. Optional ligatures are off, since they hinder search."""
        face = get_typeface(font).load_face(text, bold, UNITS_PER_EM)
        glyphs, _, _ = text_to_path.get_glyphs_with_font(face, text, self._outlines, features=("-liga",))
        return [(key, x, y) for key, x, y, _ in glyphs]

    def _map_characters(self, characters: str, font: str, bold: bool) -> None:
        """Record each single glyph that represents `characters`, including Arabic's joined forms."""
        joiners = ("", ZERO_WIDTH_JOINER) if _is_arabic(characters[0]) else ("",)
        for text in (before + characters + after for before in joiners for after in joiners):
            keys = [key for key, _, _ in self._layout_glyphs(text, font, bold) if not self._is_blank(key)]
            if len(keys) == 1:
                self._characters.setdefault(keys[0], (characters, text))

    def _get_glyph(self, key: str, font: str, bold: bool) -> _Glyph:
        """Return the glyph for `key`, adding it to a font on first use."""
        if key not in self._glyphs:
            typeface, outline = get_typeface(font), self._outlines[key]
            characters, text = (" ", " ") if self._is_blank(key) else self._characters.get(key, ("", ""))
            advance = UNITS_PER_EM * typeface.measure_text(text, bold) if text else outline[0][:, 0].max(initial=0)
            family = typeface.find_families(characters)[-1]
            embedded = self.fonts.setdefault((family, bold), _EmbeddedFont(f"F{len(self.fonts)}", family, bold))
            self._glyphs[key] = embedded.add_glyph(characters, round(advance), outline)
        return self._glyphs[key]

    def _is_blank(self, key: str) -> bool:
        return not len(self._outlines[key][0])


class _EmbeddedFont:
    """A TrueType font built from glyph outlines, so that TrueType and CFF (most CJK) fonts are embedded alike."""

    def __init__(self, resource_name: str, family: str, bold: bool) -> None:
        self.resource_name, self._family, self._bold = resource_name, family, bold
        self._glyphs = [_Glyph(resource_name, 0, "", 0, (np.empty((0, 2)), np.empty(0, np.uint8)))]  # .notdef

    def add_glyph(self, characters: str, advance: int, outline: Outline) -> _Glyph:
        self._glyphs.append(_Glyph(self.resource_name, len(self._glyphs), characters, advance, outline))
        return self._glyphs[-1]

    def embed_in(self, pdf: pydyf.PDF) -> bytes:
        """Add the font's objects to `pdf`, and return the reference to its dictionary."""
        face = read_face(self._family, self._bold)
        ascent, descent, *box = (
            round(length * UNITS_PER_EM / face.units_per_EM) for length in (face.ascender, face.descender, *face.bbox)
        )
        font_file = self._build_font_file(face.postscript_name, ascent, descent)
        # A subset's name begins with six capital letters, which distinguish it when PDF files are merged.
        tag = "".join(chr(ord("A") + int(digit, 16)) for digit in f"{zlib.crc32(font_file):08x}"[:6])
        name = pydyf.name(f"{tag}+{face.postscript_name}")
        descriptor = _add_dictionary(
            pdf,
            Type="/FontDescriptor",
            FontName=name,
            Flags=4,  # symbolic: it has no standard encoding
            FontBBox=pydyf.Array(box),
            Ascent=ascent,
            Descent=descent,
            CapHeight=ascent,
            ItalicAngle=0,
            StemV=0,
            FontFile2=_add_stream(pdf, font_file, Length1=len(font_file)),
        )
        descendant = _add_dictionary(
            pdf,
            Type="/Font",
            Subtype="/CIDFontType2",
            BaseFont=name,
            CIDSystemInfo="<</Registry (Adobe) /Ordering (Identity) /Supplement 0>>",
            CIDToGIDMap="/Identity",
            FontDescriptor=descriptor,
            W=pydyf.Array([0, pydyf.Array(glyph.advance for glyph in self._glyphs)]),
        )
        return _add_dictionary(
            pdf,
            Type="/Font",
            Subtype="/Type0",
            BaseFont=name,
            Encoding="/Identity-H",
            DescendantFonts=pydyf.Array([descendant]),
            ToUnicode=_add_stream(pdf, self._build_unicode_map()),
        )

    def _build_font_file(self, postscript_name: str, ascent: int, descent: int) -> bytes:
        glyphs = {f"glyph{glyph.glyph_id}" if glyph.glyph_id else ".notdef": glyph for glyph in self._glyphs}
        builder, buffer = FontBuilder(UNITS_PER_EM), io.BytesIO()
        builder.updateHead(created=0, modified=0)  # the same input gives the same file
        builder.setupGlyphOrder(list(glyphs))
        builder.setupCharacterMap({})
        builder.setupGlyf({name: _convert_outline(glyph.outline) for name, glyph in glyphs.items()})
        table = builder.font["glyf"]
        builder.setupHorizontalMetrics({name: (glyph.advance, table[name].xMin) for name, glyph in glyphs.items()})
        builder.setupHorizontalHeader(ascent=ascent, descent=descent)
        builder.setupNameTable({"familyName": self._family, "psName": postscript_name}, mac=False)
        builder.setupPost(keepGlyphNames=False)
        builder.save(buffer)
        return buffer.getvalue()

    def _build_unicode_map(self) -> bytes:
        """Return the CMap from glyph ids to characters, which viewers use to search and copy text."""
        entries = (
            f"<{glyph.glyph_id:04x}> <{_to_utf16_hex(glyph.characters)}>" for glyph in self._glyphs if glyph.characters
        )
        blocks = (
            f"{len(block)} beginbfchar {' '.join(block)} endbfchar" for block in batched(entries, 100, strict=False)
        )
        return TO_UNICODE_TEMPLATE.format("\n".join(blocks)).encode()


def _is_visible(character: str) -> bool:
    return not character.isspace() and unicodedata.category(character) != "Cf"


def _is_arabic(character: str) -> bool:
    return unicodedata.bidirectional(character) == "AL"


def _encode_glyph_run(run: Sequence[tuple[_Glyph, float, float]]) -> str:
    """Return the operators for `(glyph, x, y)` items that share a font and a baseline."""
    first_glyph, start_x, y = run[0]
    current_x, items = round(start_x), []
    for glyph, x, _ in run:
        items.append(f"{current_x - round(x) or ''}<{glyph.glyph_id:04x}>")
        current_x = round(x) + glyph.advance
    origin = f"{start_x / UNITS_PER_EM:.3f} {y / UNITS_PER_EM:.3f}"
    return f"/{first_glyph.font_name} 1 Tf 1 0 0 1 {origin} Tm [{''.join(items).replace('><', '')}] TJ"


def _convert_outline(outline: Outline) -> object:
    """Return a fontTools glyph for `outline`, with cubic curves approximated by quadratic ones."""
    glyph_builder = TTGlyphPen(None)
    converter = Cu2QuPen(glyph_builder, max_err=0.5)
    commands = {
        VectorPath.MOVETO: converter.moveTo,
        VectorPath.LINETO: converter.lineTo,
        VectorPath.CURVE3: converter.qCurveTo,
        VectorPath.CURVE4: converter.curveTo,
        VectorPath.CLOSEPOLY: lambda _: converter.closePath(),
    }
    for coordinates, code in VectorPath(*outline).iter_segments(simplify=False):
        commands[code](*batched(coordinates.tolist(), 2, strict=True))
    return glyph_builder.glyph()


def _add_dictionary(pdf: pydyf.PDF, **entries: object) -> bytes:
    """Add a dictionary object to `pdf`, and return its reference."""
    pdf.add_object(dictionary := pydyf.Dictionary(entries))
    return bytes(dictionary.reference)


def _add_stream(pdf: pydyf.PDF, content: bytes, **entries: object) -> bytes:
    """Add a stream object to `pdf`, and return its reference. It is compressed now, to limit memory use."""
    stream = pydyf.Stream([zlib.compress(content, COMPRESSION_LEVEL)], {"Filter": "/FlateDecode", **entries})
    pdf.add_object(stream)
    return bytes(stream.reference)


def _encode_string(text: str) -> str:
    return f"<feff{_to_utf16_hex(text)}>"


def _to_utf16_hex(text: str) -> str:
    return text.encode("utf-16-be", "replace").hex()


def _encode_path(path: VectorPath) -> bytes:
    """Return the construction operators for a path of lines and cubic curves."""
    vertices, codes = np.asarray(path.vertices), np.asarray(path.codes)
    curve_code = bytes([VectorPath.CURVE4])
    segment_codes = codes.tobytes().replace(3 * curve_code, curve_code)  # a curve has three vertices
    operands = vertices[(codes != VectorPath.CLOSEPOLY) & (codes != VectorPath.STOP)]
    return b"".join([PATH_OPERATORS[code] for code in segment_codes]) % tuple(operands.ravel().tolist())


def _encode_colors(fill: Color | None, stroke: Color | None = None, stroke_width: float = 0) -> bytes:
    fill_operator = b"%.4f %.4f %.4f rg" % to_rgba(fill)[:3] if fill else b""
    stroke_operators = b" %.4f %.4f %.4f RG %.2f w" % (*to_rgba(stroke)[:3], stroke_width) if stroke else b""
    return fill_operator + stroke_operators


def _extend_edge_colors(samples: NDArray[np.uint8], is_transparent: NDArray[np.bool]) -> NDArray[np.uint8]:
    """Copy colors into adjacent transparent pixels, because viewers interpolate color and alpha separately."""
    samples, is_transparent = samples.copy(), is_transparent.copy()
    for rows, is_empty in [(samples, is_transparent), (samples.swapaxes(0, 1), is_transparent.T)]:
        for target, source in permutations([slice(1, None), slice(-1)]):
            mask = is_empty[target] & ~is_empty[source]
            rows[target][mask], is_empty[target][mask] = rows[source][mask], False
    return samples
