import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.preprocessing import StandardScaler

import kmeans_viz as kv


def create_random_problem(seed):
    rng = np.random.default_rng(seed)
    n, d, k = rng.integers(30, 3000), rng.choice([1, 2, 2, 3, 12]), rng.integers(1, 13)
    return rng.normal(size=(n, d)) + 3 * rng.normal(size=(5, d))[rng.integers(5, size=n)], int(k), rng


def assert_same_result(run, model):
    assert_array_equal(run.labels, model.labels_)
    assert_allclose(run.centroids, model.cluster_centers_, atol=1e-9)
    assert run.inertia == pytest.approx(model.inertia_)
    assert run.n_iter == model.n_iter_


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("init", ["random", "k-means++"])
def test_same_seed_selects_the_same_restart(seed, init):
    points, k, rng = create_random_problem(seed)
    options = {"init": init, "random_state": seed, "n_init": 3, "tol": rng.choice([0, 1e-4, 1e-2])}
    options["max_iter"] = int(rng.choice([1, 3, 300]))
    run = kv.kmeans(points, k, empty="farthest", **options)
    assert_same_result(run, KMeans(k, **options).fit(points))
    assert len(run.restarts) == 3
    assert run in run.restarts


@pytest.mark.parametrize("seed", range(12))
def test_empty_clusters_are_relocated_alike(seed):
    points, k, _ = create_random_problem(seed)
    start = np.vstack([points[:k], points[:2] + 500])
    run = kv.kmeans(points, init=start, empty="farthest")
    assert_same_result(run, KMeans(k + 2, init=start, n_init=1, tol=0).fit(points))
    assert sorted(run.steps[4].relocations) == [k, k + 1]


def test_standardize_reports_centroids_in_data_units():
    points = kv.datasets.blobs() * [1000, 0.01] + [5, -70]
    points = np.column_stack([points, np.full(len(points), 0.1)])
    scaler = StandardScaler().fit(points)
    model = KMeans(4, init=scaler.transform(points[:4]), n_init=1, tol=0).fit(scaler.transform(points))
    run = kv.kmeans(points, init=points[:4], standardize=True)
    assert run.inertia == pytest.approx(model.inertia_)
    assert_allclose(run.centroids, scaler.inverse_transform(model.cluster_centers_))
    assert_array_equal(run.predict(points[::-1]), model.labels_[::-1])
