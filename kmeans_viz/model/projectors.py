"""Projectors: the mappings from clustered points to a plot's two axes, each with footnotes on what it omits."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
lazy from scipy.sparse.linalg import eigsh

from kmeans_viz import limits
from kmeans_viz.algorithms.distances import Metric
from kmeans_viz.algorithms.metrics import Scaling
from kmeans_viz.algorithms.voronoi import VoronoiDiagram, compute_voronoi_faces
from kmeans_viz.arrays import Floats, Ints, make_read_only, split_rows
from kmeans_viz.data.dataset import Dataset
from kmeans_viz.errors import InputError
from kmeans_viz.i18n.translator import Translator, mark_translatable
from kmeans_viz.options import Embedding

MAX_EXACT_PCA_COLUMNS = 512  # wider data is reduced to LANCZOS_BLOCK_SIZE * LANCZOS_DEPTH directions first
LANCZOS_BLOCK_SIZE, LANCZOS_DEPTH = 8, 12
LINE_BIN_COUNT = 90
MAX_LABELED_LINE_POINTS = 30
MAX_LISTED_COLUMNS = 3

AZIMUTHS = (28, 62, -28, -62)  # candidate camera angles in degrees; the first is the default
ELEVATION = 20  # degrees
DEFAULT_AZIMUTH_BIAS = 1.15  # another azimuth must hide less variance than the default by this factor
MAX_ASPECT_RATIO = 3  # a more elongated box is stretched to a cube
PADDING = 0.05  # fraction of a column's range, at each end

_scaled_points: WeakKeyDictionary[Dataset, Floats] = WeakKeyDictionary()


class Projector(ABC):
    """A mapping from the clustered space to data coordinates, which are the units of the plot's axes."""

    points: Floats  # (n, 2)
    axis_names: tuple[str, ...]
    unit: Floats = make_read_only(np.ones(2))  # the length on each axis of one unit of clustered distance
    linear_map: Floats | None  # (d, 2), for vectors of the clustered space; None if the mapping is not linear

    def __init__(self, dataset: Dataset, scaling: Scaling) -> None:
        self._dataset, self._scaling = dataset, scaling

    @abstractmethod
    def project_centroids(self, centroids: Floats) -> Floats:
        """Return the data coordinates (k, 2) of clustered-space `centroids` (k, d)."""

    def compute_bounding_points(self, centroids: Floats) -> Floats:
        """Return the coordinates (m, 2), other than `points`, that a plot of `centroids` must contain."""
        return self.project_centroids(centroids)

    @abstractmethod
    def describe_omissions(self, translator: Translator) -> list[str]:
        """Return sentences on what the plot cannot show of the points, independent of any clustering."""

    def generate_footnotes(self, translator: Translator) -> list[str]:
        """Return `describe_omissions`, preceded by a note that the omitted columns were clustered too."""
        omissions, column_count = self.describe_omissions(translator), len(self._dataset.columns)
        if not omissions or column_count == 1:
            return omissions
        message = mark_translatable("The clustering uses all {n} columns.")
        if self._scaling.radius:
            message = mark_translatable("The clustering uses directions in all {n} columns.")
        return [translator.format_message(message, n=translator.format_integer(column_count)), *omissions]


class ColumnProjector(Projector):
    """Selected columns of the dataset, in their original units."""

    def __init__(self, dataset: Dataset, scaling: Scaling, column_indices: Sequence[int]) -> None:
        super().__init__(dataset, scaling)
        self.column_indices = list(column_indices)
        is_named = dataset.has_column_names or self.column_indices != list(range(len(dataset.columns)))
        self.axis_names = tuple(dataset.columns[index] if is_named else "" for index in column_indices)
        self.points = self.project_values(dataset.points)
        self.unit = scaling.scale[self.column_indices]
        self.linear_map = self.project_values(np.diag(scaling.scale))

    def project_values(self, values: Floats) -> Floats:
        """Return the data coordinates (m, 2) of `values` (m, d), which are in the original units."""
        return values.take(self.column_indices, axis=1)

    def project_centroids(self, centroids: Floats) -> Floats:
        return self.project_values(self._scaling.inverse_transform(centroids))

    def describe_omissions(self, translator: Translator) -> list[str]:
        names: Sequence[str] = [
            name for index, name in enumerate(self._dataset.columns) if index not in self.column_indices
        ]
        if not names:
            return []
        message = mark_translatable("The picture leaves out {columns}.")
        if len(names) > MAX_LISTED_COLUMNS:
            message, names = mark_translatable("The picture shows only {columns}."), self.axis_names
        quoted_names = (translator.format_message("“{title}”", title=name) for name in names)
        return [translator.format_message(message, columns=translator.format_list(quoted_names))]


class NumberLineProjector(ColumnProjector):
    """A dot plot of a single column: centroids are at y = 0, and points are stacked up to y = 1."""

    def __init__(self, dataset: Dataset, scaling: Scaling, xlim: tuple[float, float] | None) -> None:
        super().__init__(dataset, scaling, [0])
        values = dataset.points[:, 0]
        low, high = xlim or (values.min(), values.max())
        heights = np.full(len(values), 0.26)
        if (is_inside := (low <= values) & (values <= high)).any():
            heights[is_inside] = _compute_stack_heights((values[is_inside] - low) / (high - low or 1))
        self.points = np.column_stack([values, heights])
        self.axis_names, self.unit = (*self.axis_names, ""), np.append(self.unit, 1)

    def project_values(self, values: Floats) -> Floats:
        return np.column_stack([values, np.zeros(len(values))])

    def describe_omissions(self, translator: Translator) -> list[str]:
        if not np.ptp(self.points[:, 1]):
            return [translator.format_message("Only the horizontal position matters.")]
        return [
            translator.format_message(
                "Only the horizontal position matters. Points are stacked so that all can be seen."
            )
        ]


class PcaProjector(Projector):
    """The first two principal components of the clustered points, computed on first use."""

    def __init__(self, dataset: Dataset, scaling: Scaling, metric: Metric, translator: Translator) -> None:
        super().__init__(dataset, scaling)
        self._translator, self._nearest_points = translator, NearestPointCache(dataset, scaling, metric)

    @cached_property
    def pca(self) -> PcaResult:
        # With the cosine metric, centroids lie among the normalized points, not among the original ones.
        return compute_pca(self._scaling.scale_to_radius(self._scaling.transform(self._dataset.points)))

    @cached_property
    def points(self) -> Floats:  # type: ignore[override]
        return self.pca.points

    @cached_property
    def linear_map(self) -> Floats:  # type: ignore[override]
        return self.pca.loadings

    @cached_property
    def axis_names(self) -> tuple[str, ...]:  # type: ignore[override]
        translator = self._translator
        return tuple(
            translator.format_message("Component {n} ({share})", n=number, share=translator.format_percent(ratio))
            for number, ratio in enumerate(self.pca.variance_ratios, 1)
        )

    def project_centroids(self, centroids: Floats) -> Floats:
        if self._scaling.radius:
            # A cosine centroid is a direction. In many columns its unit vector is far from its points, so it is
            # shortened to the projection of its nearest point.
            nearest = self._scaling.transform(self._dataset.points[self._nearest_points.find_nearest(centroids)])
            centroids = centroids * (centroids * nearest).sum(axis=1, keepdims=True).clip(0)
        return (self._scaling.scale_to_radius(centroids) - self.pca.mean) @ self.pca.loadings

    def describe_omissions(self, translator: Translator) -> list[str]:
        count = translator.format_integer(len(self._dataset.columns))
        return [translator.format_message("The picture shows two principal components of {n} columns.", n=count)]

    def generate_footnotes(self, translator: Translator) -> list[str]:
        message = mark_translatable(
            "The clustering uses all {n} columns; two principal components show {share} of the variance."
        )
        if self._scaling.radius:
            message = mark_translatable(
                "The clustering uses directions in all {n} columns; "
                "two principal components show {share} of the variance."
            )
        count = translator.format_integer(len(self._dataset.columns))
        percentage = translator.format_percent(self.pca.variance_ratios.sum())
        return [translator.format_message(message, n=count, share=percentage)]


class EmbeddingProjector(Projector):
    """User-supplied coordinates for each row, as from t-SNE. A centroid takes those of its nearest point."""

    linear_map = None

    def __init__(self, dataset: Dataset, scaling: Scaling, metric: Metric, embedding: Embedding) -> None:
        super().__init__(dataset, scaling)
        coordinates, point_count, row_count = embedding.coordinates, len(dataset.points), dataset.input_row_count
        if len(coordinates) not in (point_count, row_count):
            alternative = f" (or the {point_count:,} clustered rows)" if point_count < row_count else ""
            raise InputError(
                f"view must have coordinates for each of the {row_count:,} rows{alternative}, not {len(coordinates):,}."
            )
        self.points = coordinates if len(coordinates) == point_count else coordinates[dataset.rows]
        if len(nan_rows := dataset.rows[np.isnan(self.points).any(axis=1)]):
            raise InputError(f"view contains NaN at row {nan_rows[0]}; every clustered row requires coordinates.")
        if 0 < np.ptp(self.points, axis=0).max() < limits.MIN_RANGE:
            raise InputError(f"The coordinates in view are too close together: all within {limits.MIN_RANGE:g}.")
        self.axis_names, self._nearest_points = embedding.axis_names, NearestPointCache(dataset, scaling, metric)

    def project_centroids(self, centroids: Floats) -> Floats:
        return self.points[self._nearest_points.find_nearest(centroids)]

    def compute_bounding_points(self, centroids: Floats) -> Floats:
        return self.points[:0]

    def describe_omissions(self, translator: Translator) -> list[str]:
        return [translator.format_message("The map may distort distances.")]


class ClassicalScalingProjector(Projector):
    """Coordinates whose distances approximate a distance matrix (Torgerson, 1952). A centroid is a point's index."""

    linear_map, axis_names = None, ("", "")

    def __init__(self, dataset: Dataset, scaling: Scaling, distances: Floats) -> None:
        super().__init__(dataset, scaling)
        self._distances = distances

    @cached_property
    def points(self) -> Floats:  # type: ignore[override]
        if self._dataset not in _scaled_points:  # every set of display options creates a projector
            _scaled_points[self._dataset] = compute_classical_scaling(self._distances)
        return _scaled_points[self._dataset]

    def project_centroids(self, centroids: Floats) -> Floats:
        return self.points[centroids[:, 0].astype(np.intp)]

    def describe_omissions(self, translator: Translator) -> list[str]:
        return [
            translator.format_message(
                "The points are placed from a table, so distances in the picture are approximate."
            )
        ]


def compute_classical_scaling(distances: Floats) -> Floats:
    """Return the coordinates (n, 2) given by the two largest eigenvalues of the double-centered squared `distances`."""
    n, scale = len(distances), distances.max()
    if not scale:
        return np.zeros((n, 2))
    gram = -0.5 * np.square(distances / scale)
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    if n <= MAX_EXACT_PCA_COLUMNS:
        values, vectors = np.linalg.eigh(gram)
    else:
        values, vectors = eigsh(gram, 2, which="LA", v0=np.random.RandomState(0).normal(size=n))
    values, vectors = values[:-3:-1], _orient_vectors(vectors[:, :-3:-1])
    return make_read_only(scale * vectors * np.sqrt(np.where(values > 1e-12 * values[0], values, 0)))


def _orient_vectors(vectors: Floats) -> Floats:
    """Fix the arbitrary sign of each of two eigenvectors (m, 2), so that a plot is the same on every machine."""
    return np.asarray(vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), [0, 1]]))


class NearestPointCache:
    """A memoized search for each centroid's nearest point, because many layers project the same centroids."""

    def __init__(self, dataset: Dataset, scaling: Scaling, metric: Metric) -> None:
        self._points, self._scaling, self._metric = dataset.points, scaling, metric
        self._cache: dict[int, int] = {}

    def find_nearest(self, centroids: Floats) -> Ints:
        """Return the index (k,) of the point nearest to each of the clustered-space `centroids`."""
        keys = [hash(centroid.tobytes()) for centroid in centroids]
        if misses := {key: row for row, key in enumerate(keys) if key not in self._cache}:
            self._cache.update(zip(misses, self._search_points(centroids[list(misses.values())]).tolist(), strict=True))
        return np.array([self._cache[key] for key in keys], np.intp)

    def _search_points(self, centroids: Floats) -> Ints:
        min_costs, nearest = np.full(len(centroids), np.inf), np.zeros(len(centroids), np.intp)
        for rows in split_rows(len(self._points), max(centroids.shape)):
            costs = self._metric.compute_costs(centroids, self._scaling.transform(self._points[rows]))
            is_nearer = costs.min(axis=1) < min_costs
            min_costs[is_nearer] = costs[is_nearer].min(axis=1)
            nearest[is_nearer] = rows.start + costs[is_nearer].argmin(axis=1)
        return nearest


class PcaResult(NamedTuple):
    mean: Floats  # (d,)
    loadings: Floats  # (d, 2)
    variance_ratios: Floats  # (2,)
    points: Floats  # (n, 2), the scores


def compute_pca(points: Floats) -> PcaResult:
    """Return the first two principal components of `points` (n, d), in time linear in d for wide data."""
    mean = points.mean(axis=0)
    if points.shape[1] <= MAX_EXACT_PCA_COLUMNS:
        variances, vectors = np.linalg.eigh(sum(block.T @ block for block in _iter_centered_blocks(points, mean)))
        total = variances.sum()
    else:
        variances, vectors = _estimate_eigenvectors(points, mean)
        total = sum(np.einsum("ij,ij", block, block) for block in _iter_centered_blocks(points, mean))
    loadings = _orient_vectors(vectors[:, :-3:-1])
    scores = np.vstack([block @ loadings for block in _iter_centered_blocks(points, mean)])
    return PcaResult(mean, loadings, np.maximum(variances[:-3:-1], 0) / (total or 1), scores)


def _estimate_eigenvectors(points: Floats, mean: Floats) -> tuple[Floats, Floats]:
    """Return the scatter matrix's largest eigenvalues (ascending) and eigenvectors, by block Lanczos iteration."""
    basis = np.random.RandomState(0).normal(size=(LANCZOS_BLOCK_SIZE * LANCZOS_DEPTH, len(mean)))
    products = np.empty_like(basis)
    for row in range(len(basis)):
        if row >= LANCZOS_BLOCK_SIZE:  # the small random term keeps the basis independent for low-rank data
            product = products[row - LANCZOS_BLOCK_SIZE]
            basis[row] = product / (np.abs(product).max() or 1) + 1e-10 * basis[row]
        for _ in range(2):  # Gram-Schmidt; the second pass removes rounding error
            basis[row] -= np.einsum("i,ij", np.einsum("ij,j", basis[:row], basis[row]), basis[:row])
        basis[row] /= np.linalg.norm(basis[row])
        if (row + 1) % LANCZOS_BLOCK_SIZE == 0:
            rows = slice(row + 1 - LANCZOS_BLOCK_SIZE, row + 1)
            products[rows] = sum((basis[rows] @ block.T) @ block for block in _iter_centered_blocks(points, mean))
    variances, coefficients = np.linalg.eigh(basis @ products.T)
    return variances, basis.T @ coefficients


def _iter_centered_blocks(points: Floats, mean: Floats) -> Iterator[Floats]:
    return (points[rows] - mean for rows in split_rows(len(points), max(points.shape[1] // 8, 64)))


def _compute_stack_heights(positions: Floats) -> Floats:
    """Return a height in (0, 1] for each of `positions` in [0, 1], such that no two markers overlap."""
    if len(positions) <= MAX_LABELED_LINE_POINTS:
        rows = _assign_label_rows(positions)
        return 0.26 + rows * min(0.14, 0.7 / max(float(rows.max()), 1))
    bins = (positions * LINE_BIN_COUNT).astype(np.uint8)
    order, counts = np.argsort(bins, kind="stable"), np.bincount(bins)
    heights = np.empty(len(positions))
    heights[order] = np.arange(len(positions)) - np.repeat(counts.cumsum() - counts, counts)
    return 0.13 + 0.87 * heights / max(int(counts.max()) - 1, 16)


def _assign_label_rows(positions: Floats) -> Floats:
    """Return for each position the lowest row in which its label clears that of its left neighbor."""
    rows, last_in_row = np.zeros(len(positions)), np.full(len(positions), -1.0)
    for point in np.argsort(positions, kind="stable"):
        rows[point] = row = (positions[point] - last_in_row > 0.06).argmax()
        last_in_row[row] = positions[point]
    return rows


# Three columns in a box


@dataclass(frozen=True, eq=False)
class BoundaryPlanes(VoronoiDiagram):
    """A 3-D Voronoi diagram. Its cells overlap when projected, so it has only the faces between them."""

    faces: dict[tuple[int, int], Floats]  # by cluster pair: the polygon (m, 2) in data coordinates


class CubeProjector(ColumnProjector):
    """Three columns, the third vertical. In data coordinates the box is centered on 0 and its longest side is 1.

    `rotation` is added to the camera's (azimuth, elevation), in degrees.
    """

    def __init__(
        self, dataset: Dataset, scaling: Scaling, column_indices: Sequence[int], rotation: tuple[float, float]
    ) -> None:
        columns = dataset.points.T[list(column_indices)]
        low, high, scale = columns.min(axis=1), columns.max(axis=1), scaling.scale[list(column_indices)]
        lengths = (high - low) / scale  # in the clustered space
        max_length = lengths.max() or max(1.0, 1e-6 * np.abs(low).max())
        self.is_stretched = bool((lengths[lengths > 0] < max_length / MAX_ASPECT_RATIO).any())
        lengths = np.where(lengths > 0, lengths, max_length / MAX_ASPECT_RATIO)
        self.side_lengths = np.ones(3) if self.is_stretched else lengths / max_length
        self._center = (low + high) / 2
        half_size = np.maximum((0.5 + PADDING) * lengths * scale, 4 * np.spacing(abs(low)))
        self.low, self.high = self._center - half_size, self._center + half_size
        self._box_scale = self.side_lengths / (2 * half_size)

        azimuth = _choose_azimuth((columns[:, :: columns.shape[1] // 2000 + 1].T - self._center) * self._box_scale)
        self.orbit_direction = 1 if azimuth % 90 < 45 else -1  # keeps the same walls at the back during an orbit
        self._elevation = math.radians(ELEVATION + rotation[1])
        right, up, self.view_direction = _compute_camera_axes(azimuth + rotation[0], ELEVATION + rotation[1])
        self._projection_matrix = self._box_scale[:, None] * np.column_stack([right, up])

        super().__init__(dataset, scaling, column_indices)
        self.axis_names, self.unit = tuple(dataset.columns[index] for index in column_indices), np.ones(2)
        self.linear_map = np.zeros((len(dataset.columns), 2))
        self.linear_map[self.column_indices] = scale[:, None] * self._projection_matrix

    def project_values(self, values: Floats) -> Floats:
        return self.project_xyz(super().project_values(values))

    def project_xyz(self, xyz: Floats) -> Floats:
        """Return the data coordinates (..., 2) of `xyz` (..., 3), which is in the three columns' original units."""
        return (xyz - self._center) @ self._projection_matrix

    def project_to_floor(self, centroids: Floats) -> Floats:
        """Return the data coordinates (k, 2) of the floor directly below clustered-space `centroids`."""
        xyz = self._to_xyz(centroids)
        xyz[:, 2] = self.low[2]
        return self.project_xyz(xyz)

    def compute_nearness(self) -> Floats:
        """Return each point's nearness to the camera, shape (n,): 0 for the farthest and 1 for the nearest."""
        offsets = super().project_values(self._dataset.points) - self._center
        depths = offsets @ (self._box_scale * self.view_direction)
        return (depths - depths.min()) / (np.ptp(depths) or 1)

    def compute_bounding_points(self, centroids: Floats) -> Floats:
        """Return bounds that hold for every azimuth, so that the extent is constant during an orbit."""
        xyz = (np.vstack([self.low, self.high, self._to_xyz(centroids)]) - self._center) * self._box_scale
        radii, heights = np.hypot(*xyz[:, :2].T), xyz[:, 2] * math.cos(self._elevation)
        rise = radii * abs(self.view_direction[2])
        return np.array([(-radii.max(), (heights - rise).min()), (radii.max(), (heights + rise).max())])

    def compute_planes(self, centroids: Floats) -> BoundaryPlanes:
        """Return the Voronoi faces of `centroids` (k, 3). Valid only if exactly these three columns were clustered."""
        scale = self._scaling.scale[self.column_indices]
        sites = (self._to_xyz(centroids) - self._center) / scale
        faces = compute_voronoi_faces(
            tuple(map(tuple, sites.tolist())), tuple(((self.high - self._center) / scale).tolist())
        )
        return BoundaryPlanes((), (), {pair: (face * scale) @ self._projection_matrix for pair, face in faces.items()})

    def _to_xyz(self, centroids: Floats) -> Floats:
        return super().project_values(self._scaling.inverse_transform(centroids))


def _compute_camera_axes(azimuth: float, elevation: float) -> Floats:
    """Return the unit vectors (3, 3) that point right, up and toward the camera. Angles are in degrees."""
    cos, sin = math.cos(math.radians(azimuth)), math.sin(math.radians(azimuth))
    level, rise = math.cos(math.radians(elevation)), math.sin(math.radians(elevation))
    return np.array([(cos, sin, 0), (-sin * rise, cos * rise, level), (sin * level, -cos * level, rise)])


def _choose_azimuth(points: Floats) -> int:
    """Return the azimuth that minimizes the variance of `points` (n, 3) along the line of sight."""
    view_directions = np.transpose([_compute_camera_axes(azimuth, ELEVATION)[2] for azimuth in AZIMUTHS])
    hidden_variances = (points @ view_directions).var(axis=0)
    hidden_variances[0] /= DEFAULT_AZIMUTH_BIAS
    return AZIMUTHS[hidden_variances.argmin()]
