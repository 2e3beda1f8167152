"""The visible region of a scatter plot, and the sizes of the marks in it.

Plot coordinates (`xy`) are in the units of the axes. Screen coordinates (`screen_xy`) are in typographic points
from the lower left corner of the plot.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kmeans_viz.arrays import Floats, Ints
from kmeans_viz.graphics.display_list import Box, Limits
from kmeans_viz.model.projection import MAX_SPARSE_POSITIONS, CoincidentPoints, Extent, Projection

DEFAULT_AREA = 600 * 380
DEFAULT_TEXT_SIZE = 17  # still 9 pixels when the figure is displayed 500 pixels wide
SHRUNK_AXIS_RATIO = 1.08  # length of a shrunk axis relative to its data, excluding margins
MIN_SHRUNK_SIDE = 260
LABEL_MARGIN = 40
CUBE_MARGINS = np.array([(3.6, 1.7), (2.2, 0.3)])  # in ems: (left, bottom), (right, top)
MAX_COINCIDENT_GROWTH = 3.0  # radius of the marker of coincident points, relative to that of one point
MIN_RELATIVE_SPAN = 1e-14  # of an axis's midpoint: a smaller span is floating-point rounding error
BIN_SIZE = 2.0  # side of a pixel of a density image, in screen units


class Bins(NamedTuple):
    """The occupied bins of a square grid."""

    indices: Ints  # of the last point in each bin
    centers: Floats
    counts: Ints


@dataclass(frozen=True, eq=False)
class Viewport:
    """The mapping from `extent`, in plot coordinates, to a box of `size` screen units."""

    extent: Extent
    size: tuple[float, float]
    mark_scale: float = 1.0  # factor on radii and line widths; 1 at the default figure size
    text_size: float = DEFAULT_TEXT_SIZE
    has_legend: bool = False  # if so, the plot does not repeat the cluster names

    @classmethod
    def fit_extent(
        cls, extent: Extent, projection: Projection, available_size: tuple[float, float], shrink_to_fit: bool = False
    ) -> Viewport:
        """Return a viewport that contains `extent`, with equal axis scales unless the projection is stretched.

        It fills `available_size`, except along an axis that has limits or, with `shrink_to_fit`, a named quantity.
        """
        scale = round(float(np.clip((available_size[0] * available_size[1] / DEFAULT_AREA) ** 0.3, 0.5, 1.15)), 1)
        text_size = round(max(min(DEFAULT_TEXT_SIZE, 21 * scale), 9))
        extent, size = projection.apply_limits(extent), np.array(available_size, float)
        if projection.cube:
            margins = CUBE_MARGINS * text_size if projection.shows_axes else np.full((2, 2), 4)
            return cls(*_fit_cube(extent, size, np.minimum(margins, size / 4), shrink_to_fit), scale, text_size)
        has_limits = np.array([limits is not None for limits in projection.limits])
        margins = np.where(has_limits, 0, 2 * min(26 * scale, 0.15 * min(available_size)))
        center = (extent.low + extent.high) / 2
        span = extent.span / projection.unit
        if not span[: projection.axis_count].any():  # a single point
            span[:] = max(1.0, 1e-6 * np.abs(center).max())
        elif projection.is_stretched:
            # The points within xlim can share one y, or the reverse, and that axis then has no range.
            is_degenerate = ~has_limits & (extent.span <= MIN_RELATIVE_SPAN * np.abs(center))
            span = np.where(is_degenerate, np.maximum(1.0, 1e-6 * np.abs(center) / projection.unit), span)
        if projection.is_line:
            span[1] = 1.04
        units_per_point = span / (size - margins)
        if not (projection.is_line or projection.is_stretched):
            units_per_point[:] = units_per_point.max()
            data_size = span / units_per_point
            if shrink_to_fit and projection.has_quantities:
                if projection.shows_names or projection.coincident_points.labeled_count:
                    margins += LABEL_MARGIN * scale
                min_side = min(MIN_SHRUNK_SIDE * scale, 0.8 * min(available_size))
                size = np.minimum(size, np.maximum(SHRUNK_AXIS_RATIO * data_size + margins, min_side).round())
            size = np.where(has_limits, data_size, size)
        half_span = np.maximum(units_per_point * projection.unit * size, MIN_RELATIVE_SPAN * np.abs(center)) / 2
        extent = projection.apply_limits(Extent(center - half_span, center + half_span))
        return cls(extent, tuple(size.tolist()), scale, text_size)

    @cached_property
    def units_per_point(self) -> Floats:
        """Shape (2,): the length of one screen unit along each axis, in plot coordinates."""
        return self.extent.span / self.size

    @property
    def limits(self) -> Limits:
        (left, bottom), (right, top) = self.extent.low.tolist(), self.extent.high.tolist()
        return left, right, bottom, top

    def to_screen(self, xy: ArrayLike) -> Floats:
        return (np.asarray(xy, float) - self.extent.low) / self.units_per_point

    def from_screen(self, screen_xy: ArrayLike) -> Floats:
        return np.asarray(screen_xy, float) * self.units_per_point + self.extent.low

    def contains_points(self, screen_xy: Floats) -> NDArray[np.bool_]:
        return np.asarray(((screen_xy > -1e-6) & (screen_xy < np.add(self.size, 1e-6))).all(axis=-1))

    def compute_centered_box(self, outer: Box) -> Box:
        """Return the plot's box on the page, centered in `outer`."""
        width, height = self.size
        return Box(outer.left + (outer.width - width) // 2, outer.top + (outer.height - height) // 2, width, height)

    def get_point_radius(self, point_count: int) -> float:
        radius = np.interp(np.log10(max(point_count, 1)), [1, 2.48, 3, 3.7, 3.9], [6.5, 4, 2.9, 1.9, 1.6])
        return self.mark_scale * round(float(radius), 1)

    def get_centroid_radius(self, k: int) -> float:
        return self.mark_scale * (15 if k <= 6 else 13 if k <= 12 else 11 if k <= 24 else 9 if k <= 60 else 7.5)

    def compute_coincident_radii(self, counts: Ints, groups: CoincidentPoints, point_radius: float) -> Floats:
        """Return the radii of markers for `counts` points: area is proportional to count, unless that is too large."""
        growth = MAX_COINCIDENT_GROWTH if groups.position_count <= MAX_SPARSE_POSITIONS else 2.0
        max_radius = min(growth * max(point_radius, 3 * self.mark_scale), 11 * self.mark_scale)
        power = min(np.log(max(max_radius / point_radius, 1.5)) / np.log(groups.counts.max(initial=2)), 0.5)
        radii: Floats = (2 * point_radius * counts**power).round() / 2
        return radii

    def bin_projection(self, projection: Projection) -> Bins:
        """Bin all projected points. In a cube, each bin is represented by its point nearest to the camera."""
        if not projection.cube:
            return self.bin_points(projection.points)
        far_to_near = np.argsort((255 * projection.cube.compute_nearness()).astype(np.uint8), kind="stable")
        bins = self.bin_points(projection.points[far_to_near])
        return bins._replace(indices=far_to_near[bins.indices])

    def bin_points(self, xy: Floats, bin_size: float = BIN_SIZE) -> Bins:
        """Bin `xy` into squares of `bin_size` screen units. Points outside the viewport go to a border of bins."""
        column_count, row_count = (int(side / bin_size) + 3 for side in self.size)
        pitch = self.units_per_point * bin_size
        columns, rows = (
            ((xy[:, axis] - self.extent.low[axis]) / pitch[axis] + 1).clip(0, count - 1).astype(np.intp)
            for axis, count in enumerate([column_count, row_count])
        )
        bin_indices = rows * column_count + columns
        counts = np.bincount(bin_indices)
        last_indices = np.empty(len(counts), np.intp)
        last_indices[bin_indices] = np.arange(len(xy))
        occupied = np.flatnonzero(counts)
        corners = np.column_stack([occupied % column_count, occupied // column_count])
        return Bins(last_indices[occupied], self.from_screen((corners - 0.5) * bin_size), counts[occupied])


def _fit_cube(extent: Extent, size: Floats, margins: Floats, shrink_to_fit: bool) -> tuple[Extent, tuple[float, float]]:
    """Return `extent` with `margins` added, and its size. Only the height shrinks: the axis names need the width."""
    before, after = margins
    scale = (extent.span / (size - before - after)).max()
    if shrink_to_fit:
        size = np.array([size[0], round(extent.span[1] / scale + before[1] + after[1])])
    low = (extent.low + extent.high - scale * (size + before - after)) / 2
    return Extent(low, low + scale * size), (float(size[0]), float(size[1]))
