import numpy as np
import pytest
from sklearn.decomposition import PCA

from kmeans_viz.model.projectors import compute_pca


@pytest.mark.parametrize(("n", "d", "groups"), [(200, 5, 4), (60, 1536, 6), (150, 600, 1), (3, 600, 1)])
def test_pca_matches_scikit_learn(n, d, groups):
    rng = np.random.default_rng(0)
    points = 1000 + rng.normal(size=(groups, d))[rng.integers(groups, size=n)] + rng.normal(size=(n, d))
    _, components, variance_ratios, _ = compute_pca(points)
    expected = PCA(2, svd_solver="full").fit(points)
    assert components.T @ components == pytest.approx(np.eye(2), abs=1e-9)
    assert variance_ratios == pytest.approx((points @ components).var(axis=0) / points.var(axis=0).sum())
    # Isotropic noise has no unique components, so only the variances are compared.
    assert variance_ratios == pytest.approx(expected.explained_variance_ratio_, rel=0.01)
    if groups > 1:
        assert np.abs(expected.components_ @ components) == pytest.approx(np.eye(2), abs=1e-6)


def test_identical_points_have_zero_variance_ratios():
    _, components, variance_ratios, _ = compute_pca(np.ones((4, 600)))
    assert np.isfinite(components).all() and not variance_ratios.any()
