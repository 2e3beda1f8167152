import numpy as np
import pytest
from matplotlib.path import Path
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import kmeans_viz as kv
from kmeans_viz.algorithms.metrics import METRICS
from kmeans_viz.algorithms.voronoi import compute_voronoi_diagram

LOW, HIGH = np.array([-1.0, -1.0]), np.array([7.0, 7.0])
# Offset so that no sample lies on a boundary between whole-number centroids.
GRID = np.stack(np.meshgrid(np.arange(-0.9713, 7, 0.16), np.arange(-0.9349, 7, 0.16)), axis=-1)


def generate_layouts():
    yield from ([(3, 3)], [(1, 1), (5, 5)], [(0, 2), (2, 2), (5, 2)], [(2, 2), (2, 2), (4, 1)])
    yield [(1, 1), (1, 5), (5, 1), (5, 5)]
    rng = np.random.default_rng(0)
    for _ in range(40):
        yield rng.integers(0, 7, (rng.integers(2, 9), 2))
        yield rng.uniform(0, 6, (rng.integers(2, 21), 2))


def measure_boundary_distances(points, boundaries):
    starts, ends = np.array([(line.start, line.end) for line in boundaries]).transpose(1, 0, 2)
    runs = ends - starts
    shares = np.clip(((points[:, None] - starts) * runs).sum(axis=2) / (runs**2).sum(axis=1), 0, 1)
    return np.linalg.norm(points[:, None] - starts - shares[..., None] * runs, axis=2).min(axis=1)


@pytest.mark.parametrize(("metric", "scipy_name"), [("euclidean", "euclidean"), ("manhattan", "cityblock")])
def test_cells_and_boundaries_match_brute_force(metric, scipy_name):
    samples = GRID.reshape(-1, 2)
    for layout in generate_layouts():
        centroids = np.array(layout, float)
        cells = compute_voronoi_diagram(centroids, LOW, HIGH, METRICS[metric])
        owners = cdist(samples, centroids, scipy_name).round(9).argmin(axis=1)
        for cluster, pieces in enumerate(cells.polygons):
            inside = sum((Path(piece).contains_points(samples) for piece in pieces), np.zeros(len(samples)))
            assert (inside == (owners == cluster)).all(), layout
        for line in cells.boundaries:
            for distances in cdist([line.start, (line.start + line.end) / 2, line.end], centroids, scipy_name):
                assert_allclose(distances[list(line.pair)], distances.min(), atol=1e-9)

        owners = owners.reshape(GRID.shape[:2])
        changes = np.vstack([GRID[1:][owners[1:] != owners[:-1]], GRID[:, 1:][owners[:, 1:] != owners[:, :-1]]])
        assert bool(len(changes)) == bool(cells.boundaries)
        if len(changes):
            assert measure_boundary_distances(changes, cells.boundaries).max() <= 0.16, layout


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_boundaries_are_equidistant_in_the_clustered_space(metric):
    points = kv.datasets.blobs() * [100, 1] + [3, 4]
    run = kv.kmeans(points, 5, standardize=True, metric=metric)

    def z_scores(xy):
        return (xy - points.mean(axis=0)) / points.std(axis=0)

    for step in run.steps:
        assert bool(step.boundaries) == (step.phase in ("boundaries", "assign", "done"))
        for line in step.boundaries:
            middle = z_scores((line.start + line.end) / 2)
            one, other = cdist([middle], z_scores(step.centroids)[list(line.pair)], metric)[0]
            assert one == pytest.approx(other)


def test_no_boundaries_beyond_two_columns():
    run = kv.kmeans(np.random.default_rng(0).normal(size=(50, 3)), 3)
    assert not any(step.boundaries for step in run.steps)
