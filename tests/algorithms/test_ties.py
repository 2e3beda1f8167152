"""Runs on decimals, against the same runs worked in exact fractions."""

from fractions import Fraction

import numpy as np
import pytest

import kmeans_viz as kv
from kmeans_viz.algorithms import distances, kmeans

OFFSETS = [0, 1, 100, -1000, 54321, 10**6, -(10**9)]
SCALES = [Fraction(10) ** power for power in (-30, -4, 0, 0, 0, 3, 25)]


@pytest.fixture(params=["every point", "accelerated"])
def _with_and_without_acceleration(request, monkeypatch):
    if request.param == "accelerated":
        monkeypatch.setattr(kmeans, "MIN_BOUNDED_SIZE", 0)
        monkeypatch.setattr(distances, "MIN_DOT_PRODUCT_SIZE", 0)


def generate_decimals(rng, d):
    """Tenths or hundredths on a small grid, far from the origin or not. All columns have the same variance."""
    column = rng.integers(0, 9, rng.integers(5, 16))
    column[:2] = 0, 8
    grid = np.column_stack([rng.permutation(column) for _ in range(d)]).astype(object)
    offsets = rng.choice(OFFSETS, d).astype(object)
    return (grid * Fraction(1, int(rng.choice([10, 100]))) + offsets) * rng.choice(SCALES)


def compute_median(values):
    ordered = sorted(values)
    return (ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2


def find_minima(costs):
    return costs == costs.min(axis=1, keepdims=True)


def assert_assignment(step, tied):
    assert step.labels.tolist() == tied.argmax(axis=1).tolist()
    assert step.tied_points.tolist() == np.flatnonzero(tied.sum(axis=1) > 1).tolist()
    for point, row in enumerate(tied):
        assert (
            step.context.find_nearest_centroids(point, step.clustered_centroids).tolist()
            == np.flatnonzero(row).tolist()
        )


@pytest.mark.usefixtures("_with_and_without_acceleration")
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "manhattan-means"])
def test_every_step_matches_exact_arithmetic(metric, standardize):
    rng, ties = np.random.default_rng(0), 0
    for _ in range(80):
        points = generate_decimals(rng, rng.integers(1, 4))
        centroids = points[rng.integers(len(points), size=min(3, len(set(map(tuple, points)))))]
        run = kv.kmeans(points.astype(float), init=centroids.astype(float), metric=metric, standardize=standardize)
        for step in run.steps:
            if step.phase == "assign":
                tied = find_minima(
                    (abs(points[:, None] - centroids) ** (2 if metric == "euclidean" else 1)).sum(axis=2)
                )
                assert_assignment(step, tied)
                ties += len(step.tied_points)
            if step.phase == "update":
                before = centroids.copy()
                for cluster in np.unique(step.labels):
                    columns = points[step.labels == cluster].T
                    centroids[cluster] = [
                        compute_median(c) if metric == "manhattan" else sum(c) / len(c) for c in columns
                    ]
                assert step.moved_clusters.tolist() == np.flatnonzero((before != centroids).any(axis=1)).tolist()
        assert run.predict(points.astype(float)).tolist() == run.labels.tolist()
    assert ties > 100


@pytest.mark.parametrize("standardize", [False, True])
def test_equal_angles_tie(standardize):
    rng, ties = np.random.default_rng(0), 0
    for _ in range(100):
        half = rng.integers(1, 5, (4, 2)) * rng.choice([-1, 1], (4, 2))
        grid = np.vstack([half, half[:, ::-1], [(1, 1), (3, 3)]])
        grid = np.vstack([grid, -grid]).astype(object) * Fraction(1, 10)  # of mean zero, and equal variances
        points = ((grid + (int(rng.choice(OFFSETS)) if standardize else 0)) * rng.choice(SCALES)).astype(float)
        rows = [0, 4, 1]
        run = kv.kmeans(points, init=kv.Rows(*rows), metric="cosine", standardize=standardize, max_iter=1)
        dots = grid @ grid[rows].T
        assert_assignment(run.steps[3], find_minima(-dots * abs(dots) / (grid[rows] ** 2).sum(axis=1)))
        ties += len(run.steps[3].tied_points)
    assert ties > 100


@pytest.mark.usefixtures("_with_and_without_acceleration")
def test_a_centroid_that_comes_straight_at_a_point_can_tie_for_it():
    for tenths in range(10**10, 10**10 + 20):
        run = kv.kmeans((tenths + np.array([1, 3, 5, 7])) / 10, init=(tenths + np.array([-1, 5])) / 10)
        assert run.steps[6].tied_points.tolist() == [1]


def test_a_decimal_midway_between_two_others():
    run = kv.kmeans([1000.1, 1000.2, 1000.3], init=[1000.1, 1000.3])
    assert (run.labels.tolist(), run.steps[3].tied_points.tolist()) == ([0, 0, 1], [1])
    assert kv.kmeans([1000001, 1000003], init=[1000001, 1000003]).predict([1000002, 1000002.001]).tolist() == [0, 1]


@pytest.mark.parametrize(
    "points",
    [
        [0, 0.5 + 1e-11, 1],
        [1000.1, 1000.200000001, 1000.3],
        [1.7e15, 1.7e15 + 5001, 1.7e15 + 10001],
        [1e16, 1e16 + 4, 1e16 + 6],
        [(1e15, 0), (1e15, 0.0011), (1e15, 0.002)],
    ],
)
def test_a_small_real_difference_is_no_tie(points):
    assert kv.kmeans(np.array(points), init=kv.Rows(0, 2)).steps[3].labels.tolist() == [0, 1, 1]


def test_outlier_does_not_create_ties_among_other_points():
    run = kv.kmeans([0, 0.0011, 0.002, 1e15], init=kv.Rows(0, 2, 3))
    assert (run.steps[3].labels.tolist(), run.steps[4].moved_clusters.tolist()) == ([0, 1, 1, 2], [1])


@pytest.mark.parametrize(
    ("points", "init"),
    [([0.1] * 3 + [0.7] * 3, [0.1, 0.7]), ([0.1, 0.7] * 50_000, [0.1, 0.7]), ([-0.3, 0.1, 0.2], [0])],
)
def test_rounding_in_a_mean_is_no_move(points, init):
    update = kv.kmeans(points, init=init).steps[4]
    assert update.centroids.ravel().tolist() != init
    assert update.moved_clusters.tolist() == []
