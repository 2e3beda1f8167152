"""Colors and marker shapes. Every color has a value for light mode and one for dark mode."""

from dataclasses import dataclass
from functools import lru_cache

from kmeans_viz.graphics.display_list import Color
from kmeans_viz.options import TRANSPARENT, DisplayOptions

# Each marker with the factor that gives it about the area of a disc. With 7 shapes and 20 colors,
# no combination repeats for 140 clusters.
MARKER_SHAPES = (("o", 1.0), ("s", 0.88), ("^", 1.2), ("D", 0.86), ("v", 1.2), ("P", 1.22), ("X", 1.22))

# Background, foreground, then cluster colors. The first cluster colors differ most under common color blindness.
# Gray means unassigned, so no cluster is gray except in print.
PALETTES = {
    "light": "ffffff 1c2230 1566cc ed9303 13a975 cc2831 cf80c5 5bc7f5 582a96 684b13 b9d34b 0c5b67 "
    "e45e05 1a2f7a b09bf7 8a1458 5ed6a1 ca9c68 0e8aa8 dd2f9a 728e16 ff9288",
    "dark": "14171f f2f4f8 4c88ff fca317 2eca87 e9534b dfa8cc 9ee3ff 9d45cd a77709 e4f06a 078595 "
    "fe8335 6a62f0 cfbcff c14b95 a5f0bd eec69f 1ea8c8 ff58c0 87a52e fca7a2",
    "print": "ffffff 000000 101010 b4b4b4 5a5a5a cccccc 383838",
}
TINTS = {"light": 0.13, "dark": 0.17, "print": 0.11}  # the opacity of a cluster's color in its cell
MIN_POINT_CONTRAST = 1.75  # a point with less contrast than this against the background gets an outline
TEXT_CONTRAST, MUTED_CONTRAST, MARK_CONTRAST = 7, 4.5, 3  # WCAG's targets, for a custom background
MIN_COLOR_DISTANCE = 90  # colors within this Manhattan distance in RGB cannot identify different clusters


def parse_hex_color(code: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(code[1:]))


def pack_color(code: str) -> int:
    """Return the RGBA bytes of an opaque color as a little-endian integer."""
    return int.from_bytes(bytes([*parse_hex_color(code), 255]), "little")


def create_fixed_color(code: str) -> Color:
    """Return a color that is the same in light and dark mode."""
    return Color(code, code)


def blend_colors(color: Color, other: Color, fraction: float) -> Color:
    """Interpolate linearly in RGB from `color` (fraction=0) to `other` (fraction=1)."""
    return Color(_blend_hex(color.light, other.light, fraction), _blend_hex(color.dark, other.dark, fraction))


@lru_cache(4096)
def _blend_hex(code: str, other: str, fraction: float) -> str:
    channels = zip(parse_hex_color(code), parse_hex_color(other), strict=True)
    return "#" + bytes(round(start + (end - start) * fraction) for start, end in channels).hex()


@lru_cache(1024)
def compute_contrast(code: str, other: str) -> float:
    """Return the WCAG contrast ratio, from 1 to 21."""
    darker, lighter = sorted(map(_compute_luminance, (code, other)))
    return (lighter + 0.05) / (darker + 0.05)


def _compute_luminance(code: str) -> float:
    linear = (part / 3294.6 if part <= 10 else ((part / 255 + 0.055) / 1.055) ** 2.4 for part in parse_hex_color(code))
    return sum(weight * part for weight, part in zip((0.2126, 0.7152, 0.0722), linear, strict=True))


@lru_cache(1024)
def choose_text_color(color: Color) -> Color:
    """Return black or white, whichever has more contrast with `color`."""
    return Color(*(max("#ffffff", "#000000", key=lambda text: compute_contrast(text, code)) for code in color))


@lru_cache(1024)
def _raise_contrast(code: str, background: str, min_contrast: float, targets: tuple[str, ...]) -> str:
    """Return the smallest blend of `code` towards one of `targets` that has `min_contrast`, or else `targets[0]`."""
    blends = (_blend_hex(code, target, percent / 100) for percent in range(0, 100, 2) for target in targets)
    return next((blend for blend in blends if compute_contrast(blend, background) >= min_contrast), targets[0])


def _get_palette(name: str) -> list[str]:
    return [f"#{digits}" for digits in PALETTES[name].split()]


def _adapt_palette(name: str, background: str) -> list[str]:
    """Return the palette `name` on `background`. A cluster color keeps its contrast, up to `MARK_CONTRAST`."""
    default_background, foreground, *colors = _get_palette(name)
    text_color = choose_text_color(create_fixed_color(background)).light
    codes = [background, _raise_contrast(foreground, background, TEXT_CONTRAST, (text_color,))]
    for code in colors:
        min_contrast = min(compute_contrast(code, default_background), MARK_CONTRAST)
        # On a mid-tone, some colors become lighter and others darker, so that they stay distinct.
        codes.append(_raise_contrast(code, background, min_contrast, (text_color, "#ffffff", "#000000")))
    return codes


@dataclass(frozen=True)
class Theme:
    background: Color
    foreground: Color
    palette: tuple[Color, ...]
    tint: float
    color_order: tuple[int, ...] = ()  # each cluster's index in `palette` and `MARKER_SHAPES`; empty for the identity
    is_transparent: bool = False  # if so, `background` is the color that the page is assumed to have

    @classmethod
    def from_options(cls, options: DisplayOptions) -> Theme:
        name, is_transparent = options.theme, options.background == TRANSPARENT
        if options.background and not is_transparent:
            if name != "print":
                name = (
                    "dark" if choose_text_color(create_fixed_color(options.background)).light == "#ffffff" else "light"
                )
            light = dark = _adapt_palette(name, options.background)
        else:
            light, dark = _get_palette(name or "light"), _get_palette(name or "dark")
        background, foreground, *palette = map(Color, light, dark, strict=True)
        # Custom colors come first. The print theme ignores those of a style, but not those of a call.
        custom = options.colors if options.theme != "print" or "colors" in options.explicit else ()
        remaining = [
            color
            for color in palette
            if all(_compute_color_distance(color.light, code) > MIN_COLOR_DISTANCE for code in custom)
        ]
        colors = (*map(create_fixed_color, custom), *remaining)
        return cls(background, foreground, colors, TINTS[name or "light"], is_transparent=is_transparent)

    def get_gray(self, strength: float) -> Color:
        return blend_colors(self.background, self.foreground, strength)

    @property
    def muted(self) -> Color:
        """The color of secondary text."""
        modes = zip(self.get_gray(0.68), self.background, self.foreground, strict=True)
        return Color(*(_raise_contrast(gray, back, MUTED_CONTRAST, (text,)) for gray, back, text in modes))

    @property
    def unassigned(self) -> Color:
        return self.get_gray(0.48)

    def get_color(self, cluster: int) -> Color:
        return self.unassigned if cluster < 0 else self.palette[self._get_palette_index(cluster) % len(self.palette)]

    def get_marker(self, cluster: int) -> tuple[str, float]:
        return MARKER_SHAPES[0 if cluster < 0 else self._get_palette_index(cluster) % len(MARKER_SHAPES)]

    def get_edge_color(self, cluster: int) -> Color:
        """Return a point's edge color: an outline for a low-contrast face, otherwise the background."""
        face = self.get_color(cluster)
        modes = zip(face, blend_colors(face, self.foreground, 0.75), self.background, strict=True)
        return Color(
            *(edge if compute_contrast(fill, back) < MIN_POINT_CONTRAST else back for fill, edge, back in modes)
        )

    def get_weight_color(self, level: int) -> Color:
        """Return the gray for a sampling weight, with `level` from 0 to 4."""
        return self.get_gray(0.26 + 0.185 * level)

    def get_density_color(self, cluster: int, depth: int) -> Color:
        """Return the color of a bin of a density image, with `depth` from 0 (sparse) to 3 (dense)."""
        color = self.get_color(cluster)
        if cluster < 0:
            return self.get_gray((0.3, 0.42, 0.56, 0.7)[depth])
        if depth == 3:
            return blend_colors(color, self.foreground, 0.25)
        return blend_colors(self.background, color, (0.6, 0.8, 1)[depth])

    def get_tint(self, cluster: int, strength: float = 1.0) -> Color:
        return blend_colors(self.background, self.get_color(cluster), self.tint * strength)

    def _get_palette_index(self, cluster: int) -> int:
        return self.color_order[cluster] if cluster < len(self.color_order) else cluster


def _compute_color_distance(code: str, other: str) -> int:
    return sum(abs(a - b) for a, b in zip(parse_hex_color(code), parse_hex_color(other), strict=True))
