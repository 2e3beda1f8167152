"""Captions of the variants of k-means, where those of k-means would be false."""

import numpy as np
import pandas as pd
import pytest

import kmeans_viz as kv

POINTS = kv.datasets.blobs(90, 3)


@pytest.mark.parametrize("algorithm", [kv.fuzzy_cmeans, kv.gaussian_mixture, kv.kmedoids])
def test_kmeans_plus_plus_caption_names_inertia_for_every_algorithm(algorithm):
    assert "lowers the inertia most" in algorithm(POINTS, 3, init="k-means++").steps[2].caption


def test_random_start_snapped_to_points_is_not_described_as_given():
    assert "given" not in kv.kmedoids([(0, 0), (1, 1), (5, 5)], 3, init="partition").steps[1].caption
    assert "Given" not in repr(kv.compare(kv.kmedoids(POINTS, 3, init=init) for init in ("uniform", "partition")))


def test_outlier_collapses_only_its_component():
    run = kv.gaussian_mixture(np.vstack([POINTS, [(99_999, 99_999)]]), init=kv.Rows(0, 90))
    assert "Gaussian 1 has collapsed" in run.steps[-1].caption
    np.testing.assert_allclose(run.steps[-1].covariances[0], np.cov(POINTS.T, ddof=0), atol=1e-6)


def test_mixture_headline_counts_components_after_early_stop():
    run = kv.gaussian_mixture(POINTS, covariance=0.5, init=[(0, 0), (0, 0), (3, 3)], max_iter=1)
    assert 1 not in run.labels and run.steps[-1].headline == "Stopped early: 3 clusters"


@pytest.mark.parametrize("algorithm", [kv.fuzzy_cmeans, kv.gaussian_mixture, kv.minibatch_kmeans])
def test_best_restart_has_lowest_loss_among_equal_labelings(algorithm):
    run = algorithm([0, 1, 2, 3, 20, 21, 22, 25], 2, n_init=10, max_iter=1, random_state=3)
    losses = [restart.context.trace.loss for restart in run.restarts]
    assert run.context.trace.loss == pytest.approx(min(losses), rel=1e-5)


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_collapse_caption_names_the_constant_column(covariance):
    table = pd.DataFrame({"x": POINTS[:, 0], "year": np.repeat([2007, 2009], 45), "y": POINTS[:, 1]})
    run = kv.gaussian_mixture(table, covariance=covariance, init=[(0, 2007, 0), (0, 2009, 0)])
    assert "the same “year”" in run.steps[-1].caption
    table.loc[0] = 1000, 3000, 1000
    caption = kv.gaussian_mixture(table, covariance=covariance, init=kv.Rows(0, 1)).steps[-1].caption
    assert "collapsed" in caption and "the same" not in caption


def test_tie_caption_capitalizes_row():
    run = kv.kmedoids(np.outer([0, 1, 2], np.ones(4)), init=kv.Rows(0, 2))
    assert "Row 1 is equally near" in run.steps[3].caption
