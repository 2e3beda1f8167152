"""The appearance and names of clusters, shared by the plot, the legend and the side panels."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from kmeans_viz.arrays import Floats, Ints
from kmeans_viz.graphics.display_list import Box, Color, Markers
from kmeans_viz.graphics.marks import MarkBuilder, build_rectangles
from kmeans_viz.graphics.theme import Theme, blend_colors, compute_contrast
from kmeans_viz.model.context import RunContext
from kmeans_viz.narration.examples import PointMemberships

DASHES = (3, 2)
SHADE_COUNT = 5  # gray levels for the weights of an initialization
MIN_LINE_CONTRAST = 1.35  # with the background; below it a thin line or a small square is invisible
MAX_INNER_NAME_LENGTH = 2  # characters that fit inside a centroid marker
BLEND_LEVELS = 8  # memberships are rounded to eighths, which keeps the colors few enough for a GIF palette
BLEND_SHAPE = (256, 256, BLEND_LEVELS + 1, BLEND_LEVELS + 1)  # a blend key packs two clusters and their levels
NO_BLEND = -1
MIN_BLEND_SCALE = 0.4  # relative radius of a point whose largest membership is near zero


def format_cluster_label(context: RunContext, cluster: int) -> str:
    if context.cluster_names and cluster < len(context.cluster_names):
        return context.cluster_names[cluster]
    return context.translator.format_message("Cluster {name}", name=context.translator.format_cluster(cluster))


def format_centroid_label(context: RunContext) -> str:
    return context.translator.format_message("Centroid")


def has_long_names(context: RunContext) -> bool:
    """Return whether any cluster name is too long to fit inside a centroid marker."""
    return any(len(name) > MAX_INNER_NAME_LENGTH for name in context.cluster_names or ())


@lru_cache(16)
def get_line_theme(theme: Theme) -> Theme:
    """Return the theme for marks with no outline, in which low-contrast colors are blended with the foreground."""

    def ensure_contrast(color: Color) -> Color:
        modes = zip(color, blend_colors(color, theme.foreground, 0.4), theme.background, strict=True)
        return Color(
            *(blended if compute_contrast(code, back) < MIN_LINE_CONTRAST else code for code, blended, back in modes)
        )

    return replace(theme, palette=tuple(map(ensure_contrast, theme.palette)))


def create_point_markers(theme: Theme, xy: ArrayLike, cluster: int, radius: float, label: str = "") -> Markers:
    (marker, weight), edge = theme.get_marker(cluster), theme.get_edge_color(cluster)
    width = 0.7 if edge != theme.background else 0.6 if radius > 2.5 else 0
    positions = np.asarray(xy, float).reshape(-1, 2)
    return Markers(positions, radius * weight, theme.get_color(cluster), edge if width else None, width, marker, label)


def create_centroid_legend_marker(theme: Theme, xy: ArrayLike, radius: float, label: str = "") -> Markers:
    positions = np.asarray(xy, float).reshape(-1, 2)
    return Markers(positions, radius, theme.background, theme.foreground, 0.25 * radius, label=label)


def compute_blend_keys(memberships: Floats) -> Ints:
    """Encode the two largest memberships of each point as one integer. Overwrites `memberships`, of shape (k, n)."""
    indices, first = np.arange(memberships.shape[1]), memberships.argmax(axis=0)
    first_levels = np.rint(BLEND_LEVELS * memberships[first, indices]).astype(int).clip(1)
    memberships[first, indices] = 0
    second = memberships.argmax(axis=0)
    second_levels = np.rint(BLEND_LEVELS * memberships[second, indices]).astype(int)
    second_levels = np.minimum(second_levels, BLEND_LEVELS - first_levels)
    return np.ravel_multi_index((first, np.where(second_levels, second, 0), first_levels, second_levels), BLEND_SHAPE)


def get_blended_color(theme: Theme, key: int) -> Color:
    """Return the mix of the colors of the two clusters in `key`, with gray for the remaining membership."""
    if key == NO_BLEND:
        return theme.unassigned
    first, second, first_level, second_level = map(int, np.unravel_index(key, BLEND_SHAPE))
    total = first_level + second_level
    color = blend_colors(theme.get_color(first), theme.get_color(second), second_level / total)
    return blend_colors(theme.unassigned, color, total / BLEND_LEVELS)


def create_blended_markers(theme: Theme, xy: Floats, key: int, radius: float) -> Markers:
    """Return markers whose shape and size show the largest membership in `key`, so that grayscale preserves it."""
    style = _get_blended_style(theme, key, radius)
    return Markers(xy, style.radius, style.face, style.edge, style.edge_width, style.marker)


@lru_cache(8192)  # a frame has hundreds of blends, and the next has nearly the same ones
def _get_blended_style(theme: Theme, key: int, radius: float) -> Markers:
    if key == NO_BLEND:
        return create_point_markers(theme, (), -1, radius)
    cluster, _, level, _ = map(int, np.unravel_index(key, BLEND_SHAPE))
    base = create_point_markers(theme, (), cluster, radius)
    scale = MIN_BLEND_SCALE + (1.1 - MIN_BLEND_SCALE) * level / BLEND_LEVELS
    return replace(base, radius=scale * base.radius, face=get_blended_color(theme, key))


def draw_membership_bars(
    builder: MarkBuilder, point: PointMemberships, box: Box, transform: Callable[[ArrayLike], Floats] = np.asarray
) -> None:
    """Draw a bar for each membership of `point`. `transform` maps positions in `box` (y down) to the panel's."""
    context, theme, typesetter = point.step.context, builder.theme, builder.typesetter
    pitch = box.height / len(point.memberships)
    size = min(0.68 * pitch, 18)
    names = {
        cluster: typesetter.fit_text(context.get_cluster_name(cluster), size, 0.35 * box.width)
        for cluster in point.memberships
    }
    left = box.left + max(typesetter.measure_width(*name) for name in names.values()) + 0.5 * size
    value_width = max(typesetter.measure_width(text, size) for text in point.distances.values())
    full_length = box.right - left - value_width - 0.5 * size
    for row, (cluster, membership) in enumerate(sorted(point.memberships.items())):
        y = box.top + (row + 0.5) * pitch
        for length, color in [(full_length, theme.get_gray(0.1)), (membership * full_length, theme.get_color(cluster))]:
            corners = transform([(left, y - 0.33 * pitch), (left + length, y + 0.33 * pitch)])
            builder.add_polygons(build_rectangles(corners[:1], corners[1:]), color)
        builder.add_text(transform((box.left + 1, y)), *names[cluster], theme.foreground, center_vertically=True)
        value_xy = transform((box.right - 1, y))
        builder.add_text(value_xy, point.distances[cluster], size, theme.foreground, "right", center_vertically=True)
