"""The tiled sums of distances, against the definition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.metrics import silhouette_samples

from kmeans_viz.algorithms.metrics import METRICS, normalize_rows
from kmeans_viz.analysis import silhouette_scores as scores


@pytest.mark.parametrize("max_sum_count", [scores.MAX_SUM_COUNT, 1])
@pytest.mark.parametrize("stride", [1, 3])
@pytest.mark.parametrize(("metric", "scipy_metric"), [("euclidean",) * 2, ("cosine",) * 2, ("manhattan", "cityblock")])
@pytest.mark.parametrize("d", [2, 60])
def test_tiled_silhouettes_match_sklearn(d, metric, scipy_metric, stride, max_sum_count, monkeypatch):
    monkeypatch.setattr(scores, "TILE_SIZE", 32)
    monkeypatch.setattr(scores, "MAX_SUM_COUNT", max_sum_count)
    rng = np.random.default_rng(0)
    points = rng.normal(size=(70, d))[rng.integers(70, size=150)]  # dot products lose precision on duplicate points
    clusterings, scored = [rng.integers(k, size=150) for k in (2, 5, 40)], np.arange(0, 150, stride)
    distances = cdist(points, points, scipy_metric)
    np.fill_diagonal(distances, 0)
    expected = [silhouette_samples(distances, labels, metric="precomputed")[scored] for labels in clusterings]
    transformed = normalize_rows(points) if metric == "cosine" else points
    assert_allclose(
        scores.compute_silhouettes(transformed, clusterings, METRICS[metric], scored), expected, atol=1e-12, rtol=0
    )
