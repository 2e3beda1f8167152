"""Each generated dataset has the property that it is meant to demonstrate."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from scipy.stats import zscore
from sklearn.cluster import DBSCAN, KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from support.data import load_dataset

from kmeans_viz import InputError
from kmeans_viz.data import generated
from kmeans_viz.data.generated import GENERATORS, blobs

seeds = pytest.mark.parametrize("seed", range(4))


def fit_kmeans(points, k):
    return KMeans(k, n_init=5, random_state=0).fit(points)


def get_true_groups(generate, seed):
    """With no noise, the same seed puts every point on its own center."""
    centers, groups = np.unique(np.asarray(generate(spread=0, random_state=seed)), axis=0, return_inverse=True)
    return centers, groups


@pytest.mark.parametrize("name", GENERATORS)
def test_generators_are_seeded_and_validate_arguments(name):
    generate = GENERATORS[name].generate
    for n in (1, 2, 301):
        assert generate(n).shape == (n, 3 if name == "customers" else 2)
    assert np.array_equal(generate(), generate())
    assert not np.array_equal(generate(), generate(random_state=1))
    assert not np.array_equal(generate(), generate(spread=2))
    for argument, value in [("n", 0), ("n", 2.5), ("n", 10**9), ("spread", -1), ("random_state", -1)]:
        with pytest.raises(InputError, match=argument):
            generate(**{argument: value})


def test_default_run_has_5_to_7_visible_iterations():
    points, centers = blobs(), get_true_groups(blobs, 0)[0]
    fitted = KMeans(4, init="random", n_init=1, random_state=0, tol=0).fit(points)
    centroids = points[np.random.RandomState(0).choice(300, 4, replace=False, p=np.full(300, 1 / 300))]
    assert 5 <= fitted.n_iter_ <= 7
    assert pdist(centroids).min() >= 3
    assert len(set(cdist(centroids, centers).argmin(axis=1))) < 4
    labels = np.full(300, -1)
    for _ in range(fitted.n_iter_ - 1):
        before, labels = labels, cdist(points, centroids).argmin(axis=1)
        means = np.array([points[labels == cluster].mean(axis=0) for cluster in range(4)])
        assert (labels != before).sum() >= 5
        assert np.linalg.norm(means - centroids, axis=1).max() > 0.15
        centroids = means
    np.testing.assert_allclose(centroids, fitted.cluster_centers_)
    assert cdist(centers, centroids).min(axis=1).max() < 0.5


@pytest.mark.parametrize("count", [2, 4, 9, 256])
def test_generated_centers_are_adjacent_in_a_landscape_box(count):
    centers = np.unique(blobs(count, count, spread=0, random_state=count), axis=0)
    nearest = np.sort(cdist(centers, centers), axis=1)[:, 1]
    width, height = np.ptp(centers, axis=0) + 5
    assert len(centers) == count
    assert 4 <= nearest.min() <= nearest.max() <= 5
    assert 1.2 < width / height < 1.9


def test_explicit_centers():
    assert sorted(blobs(2, [(0, 1), (5, 6)], spread=0).tolist()) == [[0, 1], [5, 6]]
    for centers in (0, 257, 2.5, None, [], [(1, 2, 3)], [(1, np.nan)]):
        with pytest.raises(InputError, match="centers"):
            blobs(centers=centers)


@seeds
@pytest.mark.parametrize("generate", [generated.rings, generated.moons])
def test_curved_shapes_are_recovered_by_dbscan_but_not_kmeans(generate, seed):
    points = generate(random_state=seed)
    connected = DBSCAN(eps=1.2, min_samples=1).fit_predict(points)
    assert len(set(connected)) == 2
    assert adjusted_rand_score(connected, fit_kmeans(points, 2).labels_) < 0.4


@seeds
def test_stretched_clusters_are_cut_across(seed):
    points, (centers, truth) = generated.stretched(random_state=seed), get_true_groups(generated.stretched, seed)
    mixture = GaussianMixture(3, means_init=centers, precisions_init=[np.eye(2)] * 3, random_state=0)
    assert adjusted_rand_score(truth, mixture.fit_predict(points)) > 0.95
    assert adjusted_rand_score(truth, fit_kmeans(points, 3).labels_) < 0.4


@seeds
def test_tight_clusters_take_edges_of_wide_one(seed):
    assert np.bincount(fit_kmeans(generated.unequal_spreads(random_state=seed), 3).labels_).min() < 92


@seeds
def test_big_cluster_is_cut_while_small_ones_merge(seed):
    assert (fit_kmeans(generated.unequal_sizes(random_state=seed), 3).cluster_centers_[:, 0] < 1).sum() == 2


@seeds
def test_outliers_drag_centroid(seed):
    points = generated.outliers(random_state=seed)
    drag = cdist(fit_kmeans(points, 2).cluster_centers_, fit_kmeans(points[:285], 2).cluster_centers_).min(axis=1)
    assert drag.min() < 0.05
    assert 1.3 < drag.max() < 2


@seeds
@pytest.mark.parametrize("name", ["badly-scaled", "customers"])
def test_standardizing_finds_true_groups(name, seed):
    generate, k = GENERATORS[name]
    points, truth = np.asarray(generate(random_state=seed)), get_true_groups(generate, seed)[1]
    assert adjusted_rand_score(truth, fit_kmeans(points, k).labels_) < 0.5
    assert adjusted_rand_score(truth, fit_kmeans(zscore(points), k).labels_) > 0.9


@pytest.mark.parametrize("name", GENERATORS)
def test_create_dataset_matches_load_dataset(name):
    created, loaded = (
        GENERATORS[name].create_dataset(n=30, random_state=2),
        load_dataset(GENERATORS[name].generate(n=30, random_state=2)),
    )
    assert (created.columns, created.has_column_names) == (loaded.columns, loaded.has_column_names)
    assert created.create_frame().to_dict() == loaded.create_frame().to_dict()


def test_create_dataset_does_not_import_pandas():
    code = "from kmeans_viz.data import generated as g; [s.create_dataset() for s in g.GENERATORS.values()]"
    subprocess.run([sys.executable, "-c", f"import sys; sys.modules['pandas'] = None; {code}"], check=True)
