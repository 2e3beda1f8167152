"""Outliers, merged centroids and empty components in the algorithms other than k-means."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, load_wine

import kmeans_viz as kv

POINTS = kv.datasets.blobs()
OUTLIER_SETS = [[(9_999, 0)], [(99_999, 0)], [(1e9, 0)], [(99_999, 0), (0, -99_999), (5e4, 5e4)]]


@pytest.mark.parametrize("outliers", OUTLIER_SETS)
def test_fuzzy_cmeans_converges_to_the_cost_without_outliers(outliers):
    run = kv.fuzzy_cmeans(np.r_[POINTS, outliers], 4 + len(outliers))
    assert run.converged and run.objective == pytest.approx(406.59, abs=0.01)


@pytest.mark.parametrize("outliers", OUTLIER_SETS)
def test_minibatch_kmeans_stops_only_after_a_small_shift(outliers):
    run = kv.minibatch_kmeans(np.r_[POINTS, outliers], 4)
    updates = [step.centroids for step in run.steps if step.phase == "update"]
    assert len(updates) > 5 and np.abs(updates[-1] - updates[-2]).max() < 0.2


@pytest.mark.parametrize("covariance", ["full", "diagonal", "spherical"])
@pytest.mark.parametrize("outliers", OUTLIER_SETS[:3])
def test_an_outlier_does_not_change_the_other_gaussians(outliers, covariance):
    expected = kv.gaussian_mixture(POINTS, 4, covariance, n_init=5)
    run = kv.gaussian_mixture(np.r_[POINTS, outliers], 5, covariance)
    assert sorted(np.bincount(run.labels)) == [1, *sorted(np.bincount(expected.labels))]
    assert len(run.steps[-1].snapshot.collapsed) == 1


def test_a_mixture_continues_while_a_nearly_empty_gaussian_gains_weight():
    points = np.r_[POINTS, [(999, 0)]]
    run, expected = (kv.gaussian_mixture(points, 5, init="uniform", random_state=2, tol=tol) for tol in (1e-6, 0))
    assert run.objective == pytest.approx(expected.objective, abs=0.01)


def test_the_tol_of_kmeans_is_scikit_learns_with_an_outlier():
    points = np.r_[POINTS, [(9_999, 0)]]
    start = points[[0, 1, 2, 3, 300]]
    assert kv.kmeans(points, init=start, tol=1e-4).n_iter == KMeans(5, init=start).fit(points).n_iter_ == 1


@pytest.mark.parametrize(("load", "k", "standardize", "count"), [(load_digits, 10, False, 1), (load_wine, 6, True, 3)])
def test_merged_fuzzy_centroids_are_reported_and_a_smaller_m_separates_them(load, k, standardize, count):
    points = load().data[:600]
    run = kv.fuzzy_cmeans(points, k, standardize=standardize)
    assert run.steps[-1].headline.startswith(f"Result: {count} cluster")
    assert f"merged into {count} position" in repr(run) and "smaller m" in repr(run) and "n_init" not in repr(run)
    assert kv.fuzzy_cmeans(points, k, 1.1, standardize=standardize).steps[-1].headline == f"Result: {k} clusters"


def test_a_smaller_m_is_not_advised_for_identical_starting_centroids():
    caption = kv.fuzzy_cmeans(POINTS, init=[(0, 0), (0, 0), (3, 3)]).steps[-1].caption
    assert "merged into 2 positions" in caption and "smaller m" not in caption


@pytest.mark.parametrize("covariance", ["full", "diagonal", "spherical"])
@pytest.mark.parametrize("coordinate", [500, 1e6])
def test_an_empty_gaussian_is_not_called_collapsed(coordinate, covariance):
    run = kv.gaussian_mixture(POINTS, covariance=covariance, init=[(0, 0), (3, 0), (-3, 0), (coordinate, coordinate)])
    result = run.steps[-1]
    assert "Gaussian 3 holds no points" in result.caption and result.headline == "Result: 3 clusters"
    assert not any("collapsed" in step.caption for step in run.steps)
    components = zip(result.weights[:3], result.centroids, result.covariances, strict=False)
    densities = sum(weight * multivariate_normal(mean, matrix).pdf(POINTS) for weight, mean, matrix in components)
    assert run.objective == pytest.approx(np.log(densities).sum())


def test_maximized_objective_has_a_separate_restart_message():
    assert (
        "10 other runs, and none raised the log-likelihood above −1,120"
        in kv.gaussian_mixture(kv.datasets.stretched(), 3).steps[-1].caption
    )


def test_the_inertia_of_manhattan_medoids_is_squared_euclidean():
    run = kv.kmedoids(POINTS, 4, metric="manhattan")
    differences = POINTS - run.centroids[run.labels]
    assert run.inertia == pytest.approx((differences**2).sum()) == pytest.approx(576.2, abs=0.05)
    assert run.summary()["inertia"].sum() == pytest.approx(run.inertia)
    assert run.objective == pytest.approx(np.abs(differences).sum())
