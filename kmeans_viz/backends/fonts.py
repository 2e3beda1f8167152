"""Font lookup with per-character fallback, and text measurement, shaping and rasterization through matplotlib."""

import difflib
import io
import logging
import threading
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from enum import StrEnum
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from matplotlib import font_manager
from matplotlib.font_manager import FontProperties
from matplotlib.ft2font import FT2Font, LoadFlags
from numpy.typing import NDArray

from kmeans_viz.errors import InputError, warn_caller
from kmeans_viz.graphics.display_list import DisplayList, Text
from kmeans_viz.i18n.characters import isolate_text
from kmeans_viz.options import DisplayOptions

MEASUREMENT_SIZE = 100  # pixels per em
SUBPIXELS = 64  # FreeType's units per pixel

_fallback_families: list[str] = []  # families that have supplied a character, which are searched first

GENERIC_FAMILIES = {"sans-serif": "DejaVu Sans", "serif": "DejaVu Serif", "monospace": "DejaVu Sans Mono"}


class _Weight(StrEnum):
    """A font weight whose type identifies this package's lookups in matplotlib's log records."""

    NORMAL = "normal"
    BOLD = "bold"


def _is_external_record(record: logging.LogRecord) -> bool:
    """Return False for findfont's warning that a family lacks a `_Weight`: the nearest weight is intended."""
    return not any(isinstance(argument, _Weight) for argument in record.args or ())


logging.getLogger(font_manager.__name__).addFilter(_is_external_record)


class Typeface:
    """A font family, with installed families as fallbacks for the characters that it lacks."""

    def __init__(self, family: str) -> None:
        self.family = family
        self.measure_text = lru_cache(8192)(self._measure_text)
        self._measure_delimiters = cache(lambda bold: self._measure_bounding_width("||", bold))

    def find_families(self, text: str) -> tuple[str, ...]:
        """Return the primary family, followed by each fallback family that `text` requires."""
        if text.isascii():
            return (self.family,)
        return tuple(dict.fromkeys([self.family, *(_find_family(character, self.family) for character in text)]))

    def load_face(self, text: str, bold: bool, pixel_size: float = MEASUREMENT_SIZE) -> FT2Font:
        """Return the calling thread's face for `text`, with fallback fonts if `text` requires them."""
        face = read_face(self.family, bold)
        if not all(face.get_char_index(ord(character)) for character in text):
            face = font_manager.get_font([find_font_file(family, bold) for family in self.find_families(text)])
        face.set_size(pixel_size, 72)
        return face

    def rasterize_text(self, text: str, pixel_size: float, bold: bool) -> tuple[int, int, NDArray[np.uint8]]:
        """Return the bitmap's left and bottom offsets from the baseline's start, and its coverage, top row first."""
        indent = round(pixel_size * self.measure_text(" ", bold))
        face = self.load_face(text, bold, pixel_size)
        # The space aligns the bitmap's left edge to a whole pixel, and the isolate keeps it left of right-to-left text.
        # Hinting would change the measured widths.
        face.set_text(f" {isolate_text(text)}", flags=LoadFlags.NO_HINTING)
        face.draw_glyphs_to_bitmap(antialiased=True)
        coverage = np.array(face.get_image())
        rows_above_baseline = (face.get_width_height()[1] - face.get_descent()) // SUBPIXELS + 1
        return -indent, rows_above_baseline - len(coverage), coverage

    def _measure_text(self, text: str, bold: bool) -> float:
        """Return the advance width of `text` in ems, with kerning inside each word."""
        if " " in text and text != " ":
            word_widths = sum(self.measure_text(word, bold) for word in text.split(" "))
            return word_widths + text.count(" ") * self.measure_text(" ", bold)
        # FreeType reports bounding boxes, so the advance is measured between two delimiters.
        width = self._measure_bounding_width(f"|{text}|", bold) - self._measure_delimiters(bold)
        return width / SUBPIXELS / MEASUREMENT_SIZE

    def _measure_bounding_width(self, text: str, bold: bool) -> int:
        """Return the width of the bounding box of `text` at `MEASUREMENT_SIZE`, in subpixels."""
        face = self.load_face(text, bold)
        face.set_text(text, flags=LoadFlags.NO_HINTING)
        return face.get_width_height()[0]


get_typeface = lru_cache(8)(Typeface)


@lru_cache(256)
def get_font_properties(families: tuple[str, ...], size: float, bold: bool = False) -> FontProperties:
    """Return `FontProperties` with every field set, so that none comes from rcParams."""
    return FontProperties(
        family=list(families),
        style="normal",
        variant="normal",
        weight=_Weight.BOLD if bold else _Weight.NORMAL,
        stretch="normal",
        size=size,
    )


@cache
def find_font_file(family: str, bold: bool) -> font_manager.FontPath:
    return font_manager.findfont(get_font_properties((family,), 10, bold))


def read_face(family: str, bold: bool) -> FT2Font:
    """Return the face of `family`, with no fallbacks. A face is not thread-safe, so each thread has its own."""
    return _read_font_file(find_font_file(family, bold), threading.get_ident())


def group_characters_by_font(displays: Iterable[DisplayList]) -> dict[tuple[str, bool], set[str]]:
    """Return the characters that `displays` take from each font, keyed by `(family, bold)`."""
    by_primary_font: dict[tuple[str, bool], set[str]] = defaultdict(set)
    for display in displays:
        for mark in (mark for layer in display.layers for mark in layer.marks):
            if isinstance(mark, Text):
                by_primary_font[display.font, mark.bold].update(mark.text)
    by_font = defaultdict(set)
    for (family, bold), characters in by_primary_font.items():
        for character in sorted(characters):
            by_font[get_typeface(family).find_families(character)[-1], bold].add(character)
    return by_font


@lru_cache(16)
def _read_font_file(path: font_manager.FontPath, thread_id: int) -> FT2Font:
    """Read the font into memory. With a file, FreeType would make about ten system calls for each glyph."""
    return FT2Font(io.BytesIO(Path(path).read_bytes()), face_index=path.face_index)


@cache
def _find_family(character: str, primary_family: str) -> str:
    """Return a family that has a glyph for `character`. If none has, warn and return `primary_family`."""
    code_point = ord(character)
    for family in [primary_family, DisplayOptions.font, *_fallback_families]:
        if unicodedata.category(character) in ("Cc", "Cf") or read_face(family, False).get_char_index(code_point):
            return family
    if not (fallback := _find_fallback_family(code_point)):
        register_new_fonts()  # only on a cache miss: the scan takes about 10 s on macOS
        fallback = _find_fallback_family(code_point)
    if fallback:
        _fallback_families.append(fallback)
        return fallback
    _warn_missing_font()
    return primary_family


def _find_fallback_family(code_point: int) -> str | None:
    """Return a family in matplotlib's font cache that has a glyph for `code_point`."""
    # Prefer sans-serif, like the default font, and Simplified Chinese ("SC") forms, like the zh catalog.
    fonts = sorted(
        font_manager.fontManager.ttflist, key=lambda font: ("Sans" not in font.name, " SC" not in font.name, font.name)
    )
    for font in fonts:
        with suppress(RuntimeError, OSError):
            if "Last" not in font.name and FT2Font(font.fname).get_char_index(code_point):
                return font.name
    return None


@cache
def _warn_missing_font() -> None:
    """Warn once per process. Matplotlib's own warnings name each missing character, but not the remedy."""
    warn_caller(
        "No installed font has some of these characters, so pictures show boxes for them. Install one, such as "
        "Noto Sans CJK for Chinese (apt-get install fonts-noto-cjk), and restart Python."
    )


# Installed families


def resolve_font_family(family: object) -> str:
    """Return matplotlib's name for `family`, matched case-insensitively, or raise InputError with similar names."""
    key = str(family).casefold()
    if key not in _get_known_families():
        register_new_fonts()  # only on a cache miss: the scan takes about 10 s on macOS
    families = _get_known_families()
    if key not in families:
        similar = [families[name] for name in difflib.get_close_matches(key, families, 3, 0.5)] or GENERIC_FAMILIES
        raise InputError(f"font must be an installed family, such as {', '.join(map(repr, similar))}, not {family!r}.")
    return families[key]


def _get_known_families() -> dict[str, str]:
    """Return the families in matplotlib's font cache, keyed by case-folded name."""
    return {name.casefold(): name for name in font_manager.get_font_names()} | GENERIC_FAMILIES


@cache
def register_new_fonts() -> None:
    """Add the system fonts that are missing from matplotlib's font cache."""
    for path in sorted(set(font_manager.findSystemFonts()) - {font.fname for font in font_manager.fontManager.ttflist}):
        with suppress(RuntimeError, OSError):  # an unsupported format, such as color emoji
            font_manager.fontManager.addfont(path)
