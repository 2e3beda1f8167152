"""Voronoi diagrams of 2-D and 3-D centroids, computed by clipping a box with half-planes.

Clipping needs no special case for one centroid, two, or collinear ones.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from kmeans_viz.algorithms.distances import Metric
from kmeans_viz.arrays import Floats, Ints

NO_NEIGHBOR = -1
RELATIVE_TOLERANCE = 1e-11  # of the box's size

type Coordinates = tuple[float, ...]
type Point = tuple[float, float]
type Polygon = list[tuple[float, float, int]]  # each vertex, and the neighbor across the edge that starts there


class HalfPlane(NamedTuple):
    """The points where a x + b y <= c."""

    a: float
    b: float
    c: float
    neighbor: int = NO_NEIGHBOR  # the centroid whose cell lies beyond, if this is a boundary


@dataclass(frozen=True, eq=False)
class Boundary:
    """A line segment that separates the cells of a `pair` of centroids."""

    pair: tuple[int, int]
    start: Floats
    end: Floats


@dataclass(frozen=True, eq=False)
class VoronoiDiagram:
    """The cell of each centroid within a box, and the boundaries between the cells."""

    polygons: tuple[tuple[Floats, ...], ...]  # for each centroid, the convex polygons that make up its cell
    boundaries: tuple[Boundary, ...]


def compute_voronoi_diagram(centroids: Floats, low: Floats, high: Floats, metric: Metric) -> VoronoiDiagram:
    """Divide the box from `low` to `high` among `centroids` (k, 2). A duplicate centroid gets no cell."""
    sites: list[Point] = [(x, y) for x, y in centroids.tolist()]
    (left, bottom), (right, top) = low.tolist(), high.tolist()
    box = [(x, y, NO_NEIGHBOR) for x, y in [(left, bottom), (right, bottom), (right, top), (left, top)]]
    is_manhattan = metric.distance_name == "manhattan"
    separations = np.linalg.norm(centroids[:, None] - centroids, 1 if is_manhattan else 2, axis=2)
    distinct_clusters = [cluster for cluster, site in enumerate(sites) if sites.index(site) == cluster]

    cells: list[list[Polygon]] = [[] for _ in sites]
    for cluster in distinct_clusters:
        x, y = sites[cluster]
        polygons = [box]
        for neighbor in sorted(distinct_clusters, key=separations[cluster].__getitem__)[1:]:
            max_radius = max((abs(u - x) + abs(v - y) for polygon in polygons for u, v, _ in polygon), default=0)
            if separations[cluster, neighbor] > 2 * max_radius:
                break
            region = (_compute_manhattan_region if is_manhattan else _compute_euclidean_region)(
                sites[cluster], sites[neighbor], cluster, neighbor
            )
            polygons = [part for polygon in polygons for part in _clip_to_region(polygon, region)]
        cells[cluster] = polygons

    edges = np.array(
        [
            (cluster, neighbor, x, y, u, v)
            for cluster, polygons in enumerate(cells)
            for polygon in polygons
            for (x, y, neighbor), (u, v, _) in zip(polygon, polygon[1:] + polygon[:1], strict=True)
        ]
    )
    (edge_clusters, edge_neighbors), endpoints = edges[:, :2].astype(int).T, edges[:, 2:].reshape(-1, 2, 2)
    if is_manhattan:
        boundaries = list(
            _iter_shared_edges(edge_clusters, endpoints, RELATIVE_TOLERANCE * np.abs(endpoints).max(axis=(0, 1)))
        )
    else:
        is_long_enough = (np.abs(endpoints[:, 1] - endpoints[:, 0]) > RELATIVE_TOLERANCE * (high - low)).any(axis=1)
        borders = np.flatnonzero((edge_neighbors > NO_NEIGHBOR) & (edge_neighbors < edge_clusters) & is_long_enough)
        boundaries = [
            Boundary((int(edge_neighbors[edge]), int(edge_clusters[edge])), *endpoints[edge]) for edge in borders
        ]
    cell_polygons = tuple(tuple(np.array(polygon)[:, :2] for polygon in polygons) for polygons in cells)
    return VoronoiDiagram(cell_polygons, tuple(sorted(boundaries, key=lambda boundary: boundary.pair)))


def _iter_shared_edges(edge_clusters: Ints, endpoints: Floats, tolerance: Floats) -> Iterator[Boundary]:
    """Yield the boundaries of Manhattan cells. Areas can tie, so an edge's neighbor need not have clipped it."""
    for normal, tangent in np.array([[(1, 0), (0, 1)], [(0, 1), (1, 0)], [(1, 1), (0.5, -0.5)], [(1, -1), (0.5, 0.5)]]):
        level_tolerance, position_tolerance = tolerance @ np.abs(normal), tolerance @ np.abs(tangent)
        levels, positions = endpoints @ normal, np.sort(endpoints @ tangent)
        parallel_edges = np.flatnonzero(np.abs(levels[:, 0] - levels[:, 1]) <= level_tolerance)
        cell, level, (first, last) = (
            edge_clusters[parallel_edges],
            levels[parallel_edges, 0],
            positions[parallel_edges].T,
        )
        for one, other in np.argwhere((cell[:, None] < cell) & (np.abs(level[:, None] - level) <= level_tolerance)):
            start, end = max(first[one], first[other]), min(last[one], last[other])
            if end - start > position_tolerance:
                corners = np.linalg.solve([normal, tangent], [[level[one]] * 2, [start, end]]).T
                yield Boundary((int(cell[one]), int(cell[other])), *corners)


def _compute_euclidean_region(site: Point, other: Point, cluster: int, neighbor: int) -> list[list[HalfPlane]]:
    a, b = other[0] - site[0], other[1] - site[1]
    return [[HalfPlane(a, b, (a * (site[0] + other[0]) + b * (site[1] + other[1])) / 2, neighbor)]]


def _compute_manhattan_region(site: Point, other: Point, cluster: int, neighbor: int) -> list[list[HalfPlane]]:
    """Return the region nearer to `site`, in convex parts. The bisector is a diagonal with a ray at each end."""
    dx, dy = other[0] - site[0], other[1] - site[1]
    # Work in (u, v), with the site at the origin and the other centroid at (long, short).
    long, short = max(abs(dx), abs(dy)), min(abs(dx), abs(dy))
    x_direction, y_direction = (math.copysign(1, dx), 0.0), (0.0, math.copysign(1, dy))
    u_axis, v_axis = (x_direction, y_direction) if abs(dx) >= abs(dy) else (y_direction, x_direction)

    def create_half_plane(u: float, v: float, c: float) -> HalfPlane:
        a, b = u * u_axis[0] + v * v_axis[0], u * u_axis[1] + v * v_axis[1]
        return HalfPlane(a, b, c + a * site[0] + b * site[1])

    middle = (long + short) / 2
    if math.isclose(long, short, rel_tol=1e-12):  # two whole quadrants tie, and go to the lower index
        if cluster > neighbor:
            return [[create_half_plane(1, 0, long), create_half_plane(0, 1, short), create_half_plane(1, 1, middle)]]
        return [
            [create_half_plane(0, 1, 0)],
            [create_half_plane(0, -1, 0), create_half_plane(1, 0, 0)],
            [create_half_plane(0, -1, 0), create_half_plane(-1, 0, 0), create_half_plane(1, 1, middle)],
        ]
    if short == 0:
        return [[create_half_plane(1, 0, middle)]]
    return [
        [create_half_plane(0, 1, 0), create_half_plane(1, 0, middle)],
        [create_half_plane(0, -1, 0), create_half_plane(0, 1, short), create_half_plane(1, 1, middle)],
        [create_half_plane(0, -1, -short), create_half_plane(1, 0, middle - short)],
    ]


def _clip_to_region(polygon: Polygon, region: list[list[HalfPlane]]) -> list[Polygon]:
    """Intersect `polygon` with `region`, a union of convex parts."""
    parts, is_clipped = [], False
    for half_planes in region:
        part = polygon
        for half_plane in half_planes:
            clipped = _clip_polygon(part, half_plane)
            is_clipped |= clipped is not part and half_plane is half_planes[-1]
            part = clipped
        if part:
            parts.append(part)
    return parts if is_clipped or len(region) == 1 else [polygon]


def _clip_polygon(polygon: Polygon, half_plane: HalfPlane) -> Polygon:
    """Clip `polygon` by the Sutherland-Hodgman algorithm. Return the same object if it is entirely inside."""
    a, b, c, neighbor = half_plane
    excess = [a * x + b * y - c for x, y, _ in polygon]
    if max(excess, default=0) <= 0:
        return polygon
    if min(excess) >= 0:
        return []
    clipped = []
    for corner, (x, y, edge_neighbor) in enumerate(polygon):
        next_corner = (corner + 1) % len(polygon)
        start_excess, end_excess = excess[corner], excess[next_corner]
        if start_excess <= 0:
            clipped.append((x, y, edge_neighbor))
        if (start_excess <= 0) != (end_excess <= 0):
            u, v, _ = polygon[next_corner]
            fraction = start_excess / (start_excess - end_excess)
            clipped.append(
                (x + fraction * (u - x), y + fraction * (v - y), neighbor if start_excess <= 0 else edge_neighbor)
            )
    return clipped


# Three dimensions


@lru_cache(8)  # every frame of an orbit has the same faces
def compute_voronoi_faces(sites: tuple[Coordinates, ...], half_size: Coordinates) -> dict[tuple[int, int], Floats]:
    """Return the Voronoi face (m, 3) of each adjacent pair of `sites`, clipped to the box ±`half_size`."""
    positions, faces = np.array(sites), {}
    walls = [(sign * normal, offset) for normal, offset in zip(np.eye(3), half_size, strict=True) for sign in (1, -1)]
    clusters = [cluster for cluster, site in enumerate(sites) if sites.index(site) == cluster]  # skips duplicates

    def compute_bisector(cluster: int, neighbor: int) -> tuple[Floats, float]:
        normal = (positions[neighbor] - positions[cluster]) / math.dist(sites[cluster], sites[neighbor])
        return normal, normal @ (positions[cluster] + positions[neighbor]) / 2

    for pair in combinations(clusters, 2):
        normal, offset = compute_bisector(*pair)
        tangents = np.linalg.svd(normal[None])[2][1:]
        corners = offset * normal + math.hypot(*half_size) * np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)]) @ tangents
        for plane in [*(compute_bisector(pair[0], third) for third in clusters if third not in pair), *walls]:
            corners = _clip_face(corners, *plane)
        if len(corners) > 2:
            faces[pair] = corners
    return faces


def _clip_face(corners: Floats, normal: Floats, offset: float) -> Floats:
    """Return the part of the convex polygon `corners` (m, 3) where `x @ normal <= offset`."""
    excesses, clipped = (corners @ normal - offset).tolist(), []
    for index, (previous, current) in enumerate(zip(excesses[-1:] + excesses, excesses, strict=False)):
        if (previous > 0) != (current > 0):
            clipped.append(corners[index - 1] + previous / (previous - current) * (corners[index] - corners[index - 1]))
        if current <= 0:
            clipped.append(corners[index])
    return np.reshape(clipped, (-1, 3))
