"""`Projection`: a run's points in plot coordinates, with their extent, Voronoi cells and footnotes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kmeans_viz.algorithms.distances import Metric
from kmeans_viz.algorithms.metrics import Scaling
from kmeans_viz.algorithms.voronoi import Boundary, VoronoiDiagram, compute_voronoi_diagram
from kmeans_viz.arrays import NO_ROWS, Floats, Ints, make_read_only
from kmeans_viz.data.columns import find_columns, find_map_axes
from kmeans_viz.data.dataset import Dataset
from kmeans_viz.errors import InputError
from kmeans_viz.i18n.translator import Translator
from kmeans_viz.model.projectors import (
    ClassicalScalingProjector,
    ColumnProjector,
    CubeProjector,
    EmbeddingProjector,
    NumberLineProjector,
    PcaProjector,
    Projector,
)
from kmeans_viz.options import DisplayOptions, Embedding

MAX_EQUAL_SCALE_ASPECT = 8  # more elongated data gets a separate scale on each axis
MIN_DOMINANT_VARIANCE_RATIO = 0.9
MAX_NAMED_POINTS, MAX_NAMED_CUBE_POINTS = 60, 20  # for names to be shown by default
MAX_DEFAULT_PLANE_CLUSTERS, MAX_PLANE_CLUSTERS = 4, 12
MAX_LOADING_ARROWS = 4
MIN_LOADING_LENGTH = 0.25  # a column that lies in the plot's plane has length 1

POSITION_RESOLUTION = 2**31  # grid cells per axis; points in one grid cell are coincident
MIN_DENSE_POINTS = 8_000  # this many points are drawn as a density image...
MAX_MARKER_POSITIONS = 1_000  # ...unless they have at most this many distinct positions
MAX_SPARSE_POSITIONS, MAX_LABELED_POSITIONS = 40, 60
MIN_LARGE_GROUP_SIZE, MAX_LARGE_GROUPS = 10, 12  # marker size cannot convey such counts, so they get labels


@dataclass(frozen=True, eq=False)
class Extent:
    """An axis-aligned box in data coordinates. `low` and `high` have shape (2,)."""

    low: Floats
    high: Floats

    @classmethod
    def from_points(cls, xy: Floats) -> Extent:
        """Return the bounding box of `xy`, shape (n, 2)."""
        xy = np.asfortranarray(xy)  # reducing contiguous columns is ten times faster
        return cls(xy.min(axis=0), xy.max(axis=0))

    @property
    def span(self) -> Floats:
        return self.high - self.low


class Projection:
    """The projector that `options.view` selects, and everything that depends on it and on the axis limits.

    Without a view, one column gives a number line, two give a plane, and more give two principal components.
    """

    def __init__(self, dataset: Dataset, scaling: Scaling, metric: Metric, options: DisplayOptions) -> None:
        self._dataset, self._options, self.scaling, self.metric = dataset, options, scaling, metric
        # Those of the clustered space. In a distance matrix, each point has a distance to every point.
        self.dimensions = dataset.points.shape[0 if dataset.is_distance_matrix else 1]
        self.projector = projector = _create_projector(dataset, scaling, metric, options)
        self.unit = projector.unit
        self.is_line = isinstance(projector, NumberLineProjector)
        self.cube = projector if isinstance(projector, CubeProjector) else None
        # 2-D cells would contradict the labels of points that were clustered in more dimensions.
        self.has_cells = isinstance(projector, ColumnProjector) and self.dimensions <= 2
        if self.is_line and "ylim" in options.explicit:
            raise InputError("ylim does not apply to one column, which is drawn on a number line. Pass only xlim.")
        if self.cube and {"xlim", "ylim"} & options.explicit:
            raise InputError("xlim and ylim do not apply to a view of three columns, whose box contains every point.")
        self.limits = (None, None) if self.cube else (options.xlim, None if self.is_line else options.ylim)
        # An axis of ages or prices must not be padded into impossible values.
        self.has_quantities = type(projector) is ColumnProjector and (any(self.axis_names) or scaling.standardized)
        has_few_points = len(dataset.points) <= (MAX_NAMED_CUBE_POINTS if self.cube else MAX_NAMED_POINTS)
        self.shows_names = options.is_visible("names", dataset.names is not None and has_few_points)
        self.shows_axes = options.is_visible("axes")

    @property
    def points(self) -> Floats:
        """Shape (n, 2), in data coordinates."""
        return self.projector.points

    @property
    def axis_names(self) -> tuple[str, ...]:
        return self.projector.axis_names

    @property
    def axis_count(self) -> int:
        """The number of plot edges that carry an axis."""
        return 0 if self.cube else 1 if self.is_line else 2

    @property
    def linear_map(self) -> Floats | None:
        return self.projector.linear_map

    @property
    def origin(self) -> Floats:
        """The data coordinates of the clustered space's origin, from which cosine directions are measured."""
        return self.project_centroids(np.zeros((1, len(self._dataset.columns))))[0]

    @cached_property
    def is_stretched(self) -> bool:
        """Whether the axes have different scales."""
        if self.cube:
            return self.cube.is_stretched
        shorter, longer = sorted(self._compute_visible_extent(self.points).span / self.unit)
        if self.is_line or shorter <= 1e-12 * longer:  # collinear points lose nothing at equal scale
            return False
        # Two columns out of many have no right angles to preserve, so they fill the plot.
        is_subset = isinstance(self.projector, ColumnProjector) and not self.has_cells
        return is_subset or bool(longer > MAX_EQUAL_SCALE_ASPECT * shorter)

    @property
    def has_right_angles(self) -> bool:
        """Whether lengths and angles on the plot are those of the metric."""
        is_plane = self.has_cells and not self.is_line
        return is_plane and self.metric.distance_name == "euclidean" and not self.is_stretched

    def can_have_planes(self, k: int) -> bool:
        """Return whether the boundaries of `k` centroids are planes in the cube, and few enough to draw."""
        is_planar = self.metric.distance_name != "manhattan"
        return self.cube is not None and self.dimensions == 3 and is_planar and 1 < k <= MAX_PLANE_CLUSTERS

    def has_planes(self, k: int) -> bool:
        return self.can_have_planes(k) and self._options.is_visible("boundaries", k <= MAX_DEFAULT_PLANE_CLUSTERS)

    @property
    def loading_arrows(self) -> dict[str, Floats]:
        """The longest PCA loadings (2,) by column name. Empty for other projectors, and where columns are pixels."""
        has_pixel_columns = self._dataset.is_image_data and not self._dataset.is_photograph
        if not isinstance(self.projector, PcaProjector) or has_pixel_columns:
            return {}
        pca = self.projector.pca
        loadings = pca.loadings * (pca.variance_ratios > 1e-12)  # a zero-variance component is arbitrary
        lengths = np.hypot(*loadings.T)
        longest = np.argsort(-lengths, kind="stable")[:MAX_LOADING_ARROWS]
        return {self._dataset.columns[i]: loadings[i] for i in longest if lengths[i] >= MIN_LOADING_LENGTH}

    @cached_property
    def visible_indices(self) -> Ints:
        """The indices of the points within `xlim` and `ylim`."""
        return self._find_within_limits(self.points) if any(self.limits) else np.arange(len(self.points))

    @cached_property
    def visible_points(self) -> Floats:
        return self.points[self.visible_indices] if any(self.limits) else self.points

    @cached_property
    def coincident_points(self) -> CoincidentPoints:
        """The groups of equal `visible_points`. A number line has none, because it stacks them."""
        points = self.points[:0] if self.is_line else self.visible_points
        return CoincidentPoints.from_points(points, len(self.points) >= MIN_DENSE_POINTS)

    # Geometry. Each `centroids` has shape (k, d) and is in the clustered space.

    def project_centroids(self, centroids: Floats) -> Floats:
        """Return the data coordinates (k, 2) of `centroids`."""
        return self.projector.project_centroids(centroids)

    def project_to_floor(self, centroids: Floats) -> Floats:
        """Return the data coordinates of the cube's floor below `centroids`; shape (0, 2) without a cube."""
        return self.cube.project_to_floor(centroids) if self.cube else self.points[:0]

    def project_position(self, values: tuple[float, ...]) -> Floats | None:
        """Return the data coordinates (2,) of a position, or None unless `values` has one item for each axis."""
        if len(values) != (3 if self.cube else self.axis_count):
            return None
        return self.cube.project_xyz(np.array(values)) if self.cube else np.array([*values, 0])[:2]

    def to_data_columns(self, data_xy: Floats) -> Floats:
        """Convert `data_xy` (..., 2) to the dataset's column order (..., d). Requires `has_cells`."""
        assert isinstance(self.projector, ColumnProjector)
        return make_read_only(data_xy[..., self.projector.column_indices])

    def compute_full_extent(self, centroids: Floats) -> Extent:
        """Return the bounding box of the points and `centroids`."""
        box = Extent.from_points(self.points)
        return Extent.from_points(np.array([box.low, box.high, *self._compute_bounding_points(centroids)]))

    def compute_extent(self, centroids: Floats) -> Extent:
        """Return `compute_full_extent`, restricted to `xlim` and `ylim`."""
        if not any(self.limits):
            return self.compute_full_extent(centroids)
        return self._compute_visible_extent(np.vstack([self.points, *self._compute_bounding_points(centroids)]))

    def apply_limits(self, extent: Extent) -> Extent:
        """Return `extent` with its ranges replaced by `xlim` and `ylim`, where those are set."""
        ranges = zip(self.limits, extent.low, extent.high, strict=True)
        return Extent(*np.array([limits or default for limits, *default in ranges], float).T)

    def compute_cells(self, centroids: Floats, extent: Extent) -> VoronoiDiagram:
        """Return the Voronoi diagram of `centroids` in data coordinates, clipped to `extent`; empty if untrue here."""
        if np.isnan(centroids).any():
            return VoronoiDiagram((), ())
        if self.cube and self.has_planes(len(centroids)):
            return self.cube.compute_planes(centroids)
        if not (self.has_cells and isinstance(self.projector, ColumnProjector)):
            return VoronoiDiagram((), ())
        offset = self.projector.project_values(self.scaling.offset[None])[0]

        def to_data_xy(corners: Floats) -> Floats:
            return make_read_only(corners * self.unit + offset)

        low, high = (np.array([extent.low, extent.high]) - offset) / self.unit
        sites = self.projector.project_values(self.scaling.scale_to_radius(centroids))
        diagram = compute_voronoi_diagram(sites, low, high, self.metric)
        return VoronoiDiagram(
            tuple(tuple(map(to_data_xy, polygons)) for polygons in diagram.polygons),
            tuple(Boundary(line.pair, to_data_xy(line.start), to_data_xy(line.end)) for line in diagram.boundaries),
        )

    def _compute_bounding_points(self, centroids: Floats) -> list[Floats]:
        origin = [self.origin] if self.metric.distance_name == "cosine" and self.has_cells else []
        centroids = centroids[~np.isnan(centroids).any(axis=1)]
        targets = (self.project_position(annotation.xy or ()) for annotation in self._options.annotations)
        return [*self.projector.compute_bounding_points(centroids), *origin, *(xy for xy in targets if xy is not None)]

    def _find_within_limits(self, data_xy: Floats) -> Ints:
        box = self.apply_limits(Extent(np.full(2, -np.inf), np.full(2, np.inf)))
        return np.flatnonzero(((box.low <= data_xy) & (data_xy <= box.high)).all(axis=1))

    def _compute_visible_extent(self, data_xy: Floats) -> Extent:
        """Return the limits, completed on an unlimited axis by the range of the `data_xy` that lie within them."""
        if any(self.limits) and len(inside := self._find_within_limits(data_xy)):
            data_xy = data_xy[inside]
        return self.apply_limits(Extent.from_points(data_xy))

    # Footnotes

    def generate_footnotes(
        self, translator: Translator, dominance_note: str, has_centroids: bool = True
    ) -> Iterator[str]:
        """Yield the notes needed to read the plot correctly. `dominance_note` depends on the model, so is passed in."""
        yield from self.projector.generate_footnotes(translator)
        if has_centroids and self.linear_map is None and not self.metric.is_precomputed:
            yield translator.format_message("Each centroid is drawn on its nearest point.")
        if self.scaling.standardized:
            yield translator.format_message("Distances are in z-scores.")
        if self.is_stretched:
            yield translator.format_message("The axes are not to the same scale.")
        if dominance_note:
            yield dominance_note
        yield from self.generate_visibility_notes(translator)

    def generate_visibility_notes(self, translator: Translator) -> Iterator[str]:
        """Yield the notes on points that are outside the limits or share a marker."""
        if outside_count := len(self.points) - len(self.visible_indices):
            yield translator.format_plural(
                "{n} point lies outside the picture.", "{n} points lie outside the picture.", outside_count
            )
        if self._options.is_visible("points") and len(self.coincident_points.counts):
            shows_counts = self._options.is_visible("names") and not self.shows_names
            yield self.coincident_points.format_footnote(translator, shows_counts)

    def describe_dominant_column(self, translator: Translator) -> str:
        """Return a sentence on the column that dominates the distance, or "" if there is none."""
        if self._dominant_column is None:
            return ""
        column, variance_ratio = self._dominant_column
        return translator.format_message(
            "“{column}” dominates the distance, with {share} of the variance.",
            column=column,
            share=translator.format_percent(variance_ratio),
        )

    def get_exclusion_advice(self, translator: Translator) -> str:
        """Return advice to use `exclude_columns` if the dominant column is named and integer-valued, or else ""."""
        dataset = self._dataset
        if self._dominant_column is None or not dataset.has_column_names or dataset.is_image_data:
            return ""
        column = self._dominant_column[0]
        if (dataset.points[:, dataset.columns.index(column)] % 1).any():
            return ""
        return translator.format_message(
            "If it is an id, a code or a class label, use exclude_columns=[{column}].", column=repr(column)
        )

    @cached_property
    def _dominant_column(self) -> tuple[str, float] | None:
        # Latitude and longitude have one unit, and z-scores would distort the map.
        if self.scaling.standardized or self.scaling.radius or find_map_axes(self._dataset.columns):
            return None
        variances = np.array([column.var() for column in self.scaling.apply_scale(self._dataset.points).T])
        if np.count_nonzero(variances) < 2:
            return None
        ratio = variances.max() / variances.sum()
        is_evident = self.has_cells and not self._dataset.has_column_names  # an equal-scale plot already shows it
        is_stretched_by_data = self.has_cells and self.is_stretched and not any(self.limits)
        if (ratio >= MIN_DOMINANT_VARIANCE_RATIO and not is_evident) or is_stretched_by_data:
            return self._dataset.columns[variances.argmax()], ratio
        return None


@dataclass(frozen=True, eq=False)
class CoincidentPoints:
    """The groups of two or more points that have the same position on the plot, largest first."""

    first_indices: Ints  # the first point of each group
    counts: Ints
    group_indices: Ints  # (n,): each point's group, or -1
    position_count: int  # distinct positions, including those of single points

    @classmethod
    def from_points(cls, points: Floats, is_dense: bool = False) -> CoincidentPoints:
        """Group `points` (n, 2). Points that are drawn as a density image get no groups."""
        n = len(points)
        sample = points[:: n // MIN_DENSE_POINTS + 1]
        if n < 2 or (is_dense and len(np.unique(_compute_position_keys(sample))) > MAX_MARKER_POSITIONS):
            return cls(NO_ROWS, NO_ROWS, np.broadcast_to(-1, n), n)
        _, first_indices, position_indices, counts = np.unique(_compute_position_keys(points), True, True, True)
        shared_positions = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts > 1)]
        groups = np.full(len(counts), -1)
        groups[shared_positions] = np.arange(len(shared_positions))
        return cls(first_indices[shared_positions], counts[shared_positions], groups[position_indices], len(counts))

    @cached_property
    def labeled_count(self) -> int:
        """The number of groups that get a count label: all, if positions are few or most points are in groups."""
        if self.position_count <= max(MAX_SPARSE_POSITIONS, min(MAX_LABELED_POSITIONS, len(self.group_indices) / 2)):
            return len(self.counts)
        large_count = int(np.count_nonzero(self.counts >= MIN_LARGE_GROUP_SIZE))
        return large_count if large_count <= MAX_LARGE_GROUPS else 0

    def format_count(self, group: int, translator: Translator) -> str:
        return f"×{translator.format_integer(int(self.counts[group]))}"

    def format_footnote(self, translator: Translator, shows_counts: bool) -> str:
        """Return the note that explains the count labels or the enlarged markers. Requires at least one group."""
        max_count = int(self.counts[0])
        if shows_counts and self.labeled_count:
            return translator.format_plural(
                "×{n} means {n} point at one position.", "×{n} means {n} points at one position.", max_count
            )
        if max_count == 2:
            return translator.format_message("A larger mark is two points at one position.")
        return translator.format_message(
            "A larger mark is up to {n} points at one position.", n=translator.format_integer(max_count)
        )


def _compute_position_keys(points: Floats) -> Ints:
    x, y = (
        np.rint((values - values.min()) / (np.ptp(values) or 1) * (POSITION_RESOLUTION - 1)).astype(np.int64)
        for values in points.T
    )
    return x * POSITION_RESOLUTION + y


def _create_projector(dataset: Dataset, scaling: Scaling, metric: Metric, options: DisplayOptions) -> Projector:
    try:
        if isinstance(options.view, Embedding):
            return EmbeddingProjector(dataset, scaling, metric, options.view)
        if options.view:
            column_indices = _resolve_view_columns(options.view, dataset)
            if len(column_indices) == 3:
                return CubeProjector(dataset, scaling, column_indices, options.rotation)
            return ColumnProjector(dataset, scaling, column_indices)
    except InputError:
        if "view" in options.explicit:  # a style's view may be meant for another dataset
            raise
    if metric.matrix is not None:
        return ClassicalScalingProjector(dataset, scaling, metric.matrix)
    if len(dataset.columns) == 1:
        return NumberLineProjector(dataset, scaling, options.xlim)
    if len(dataset.columns) == 2:
        return ColumnProjector(dataset, scaling, find_map_axes(dataset.columns) or (0, 1))
    return PcaProjector(dataset, scaling, metric, options.translator)


def _resolve_view_columns(view: tuple[str | int, ...], dataset: Dataset) -> list[int]:
    if dataset.is_distance_matrix:
        raise InputError("A distance matrix has no columns to draw, so view must be an array of shape (n, 2).")
    try:
        indices = [find_columns([name], dataset.columns)[0] for name in view]
    except InputError as error:
        raise InputError(f"view must name columns that were clustered. {error}") from None
    if len(set(indices)) < len(indices):
        raise InputError(f"view names {dataset.columns[max(indices, key=indices.count)]!r} more than once.")
    return indices
