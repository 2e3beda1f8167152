"""Seeded synthetic datasets: one that suits k-means, and one for each of its failure modes.

Every generator takes the parameters `n`, `spread` and `random_state` that `blobs` documents.
"""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy import pandas as pd

from kmeans_viz.arrays import Floats
from kmeans_viz.data.dataset import Dataset, create_array_dataset, to_validated_matrix
from kmeans_viz.errors import InputError, validate_float, validate_integer
from kmeans_viz.limits import MAX_K, MAX_POINTS

type GeneratorFunction = Callable[..., Floats | pd.DataFrame]

_CUSTOMER_COLUMNS = ("Age", "Credit amount", "Duration")
_CENTER_DISTANCE_RANGE = (4.3, 5.0)  # blobs with spread 1 are distinct at this distance, but touch
_ASPECT_RATIO = np.array([3.0, 2.0])
_CANDIDATE_COUNT = 193  # chosen so that the default blobs and initialization converge in 5 to 7 visible iterations


def blobs(n: int = 300, centers: int | ArrayLike = 4, spread: float = 1.0, random_state: int | None = 0) -> Floats:
    """Generate round clusters of equal size, the case that k-means is designed for.

    Parameters
    ----------
    n : int
        The number of points.
    centers : int or array-like of shape (k, 2)
        The number of clusters, or the coordinates of their centers.
    spread : float
        A multiplier for the noise. Here it is the standard deviation of each cluster.
    random_state : int or None
        The seed. None gives different points on each call.

    Returns
    -------
    ndarray of shape (n, 2)
    """
    rng = _create_rng(n, spread, random_state)
    if isinstance(centers, Real | str | None):
        means = _generate_centers(rng, validate_integer("centers", centers, 1, MAX_K))
    else:
        means = _validate_centers(centers)
    return _sample_mixture(rng, n, means, spread)


def uniform(n: int = 300, spread: float = 1.0, random_state: int | None = 0) -> Floats:
    """Generate uniform noise in a rectangle scaled by `spread`. It has no clusters, yet k-means returns k.

    See `blobs` for the parameters and the result.
    """
    rng = _create_rng(n, spread, random_state)
    return rng.uniform(-2 * spread * _ASPECT_RATIO, 2 * spread * _ASPECT_RATIO, (n, 2))


def rings(n: int = 300, spread: float = 1.0, random_state: int | None = 0) -> Floats:
    """Generate two concentric rings. They have the same mean, so k-means splits both.

    See `blobs` for the parameters and the result.
    """
    rng = _create_rng(n, spread, random_state)
    radii = np.array([2.0, 5.0])[_sample_group_indices(rng, n, [1, 2]), None]
    return rng.normal(radii * _sample_arc(rng, n, 2 * np.pi), 0.22 * spread, (n, 2))


def moons(n: int = 300, spread: float = 1.0, random_state: int | None = 0) -> Floats:
    """Generate two interlocking crescents, which are not linearly separable.

    See `blobs` for the parameters and the result.
    """
    rng = _create_rng(n, spread, random_state)
    signs = np.array([1.0, -1.0])[_sample_group_indices(rng, n, [1, 1]), None]
    return rng.normal(signs * (4 * _sample_arc(rng, n, np.pi) - [2, 1]), 0.25 * spread, (n, 2))


def stretched(n: int = 300, spread: float = 1.0, random_state: int | None = 0) -> Floats:
    """Generate three parallel, elongated clusters. k-means assumes round clusters and cuts across them.

    See `blobs` for the parameters and the result.
    """
    rng = _create_rng(n, spread, random_state)
    horizontal = _sample_mixture(rng, n, [(0, -2.2), (0, 0), (0, 2.2)], spread * np.array([3.0, 0.28]))
    cos, sin = np.cos(0.4), np.sin(0.4)
    rotated: Floats = horizontal @ np.array([[cos, sin], [-sin, cos]])
    return rotated


def unequal_spreads(n: int = 300, spread: float = 1.0, random_state: int | None = 0) -> Floats:
    """Generate a wide cluster between two tight ones. k-means assigns its outer points to the tight clusters.

    See `blobs` for the parameters and the result.
    """
    rng = _create_rng(n, spread, random_state)
    return _sample_mixture(rng, n, [(-5, -1.5), (0, 0), (5, 1.5)], spread * np.array([[0.4], [1.9], [0.4]]))


def unequal_sizes(n: int = 300, spread: float = 1.0, random_state: int | None = 0) -> Floats:
    """Generate one large cluster and two small ones. k-means splits the large one and merges the small ones.

    See `blobs` for the parameters and the result.
    """
    rng = _create_rng(n, spread, random_state)
    deviations = spread * np.array([[1.4], [0.35], [0.35]])
    return _sample_mixture(rng, n, [(-2, 0), (5, 1.4), (5, -1.4)], deviations, weights=[8, 1, 1])


def outliers(n: int = 300, spread: float = 1.0, random_state: int | None = 0) -> Floats:
    """Generate two clusters and, in the last 5% of the rows, distant points that displace a centroid.

    See `blobs` for the parameters and the result.
    """
    rng = _create_rng(n, spread, random_state)
    outlier_count = max(1, n // 20)
    inliers = _sample_mixture(rng, n - outlier_count, [(-7, 0), (2, -2)], 0.65 * spread)
    return np.vstack([inliers, _sample_mixture(rng, outlier_count, [(15, 7)], 1.5 * spread)])


def badly_scaled(n: int = 300, spread: float = 1.0, random_state: int | None = 0) -> Floats:
    """Generate two clusters that differ only in y, with large-scale noise in x. Standardizing recovers them.

    See `blobs` for the parameters and the result.
    """
    rng = _create_rng(n, spread, random_state)
    return _sample_mixture(rng, n, [(500, 2), (500, 5)], spread * np.array([120, 0.35]))


def customers(n: int = 300, spread: float = 1.0, random_state: int | None = 0) -> pd.DataFrame:
    """Generate fictitious bank customers in three segments. See `blobs` for the parameters.

    The segments are young with small, short loans; older with small, short loans; and large, long loans. Unless the
    columns are standardized, the amount dominates the distances and the first two segments are mixed.

    Returns
    -------
    DataFrame of shape (n, 3)
        The integer columns "Age" (years), "Credit amount" and "Duration" (months).
    """
    values = _generate_customer_values(n, spread, random_state)
    return pd.DataFrame(values.astype(np.int64), columns=list(_CUSTOMER_COLUMNS))


class DatasetGenerator(NamedTuple):
    """A generator function and the default number of clusters for its data."""

    generate: GeneratorFunction
    k: int

    def create_dataset(self, **parameters: Any) -> Dataset:
        """Return `generate(**parameters)` as a dataset, without importing pandas."""
        if self.generate is customers:
            return create_array_dataset(_generate_customer_values(**parameters), None, _CUSTOMER_COLUMNS)
        return create_array_dataset(self.generate(**parameters), None)


GENERATORS: dict[str, DatasetGenerator] = {
    "blobs": DatasetGenerator(blobs, 4),
    "uniform": DatasetGenerator(uniform, 4),
    "rings": DatasetGenerator(rings, 2),
    "moons": DatasetGenerator(moons, 2),
    "stretched": DatasetGenerator(stretched, 3),
    "unequal-spreads": DatasetGenerator(unequal_spreads, 3),
    "unequal-sizes": DatasetGenerator(unequal_sizes, 3),
    "outliers": DatasetGenerator(outliers, 2),
    "badly-scaled": DatasetGenerator(badly_scaled, 2),
    "customers": DatasetGenerator(customers, 3),
}


def _generate_customer_values(n: int = 300, spread: float = 1.0, random_state: int | None = 0) -> Floats:
    rng = _create_rng(n, spread, random_state)
    log_means = np.log([(27, 2000, 14), (55, 2400, 15), (37, 7500, 42)])
    deviations = spread * np.array([(0.14, 0.4, 0.3), (0.11, 0.4, 0.3), (0.17, 0.25, 0.16)])
    log_values = _sample_mixture(rng, n, log_means, deviations, weights=[9, 6, 5])
    return np.exp(log_values.clip(np.log([18, 250, 3]), np.log([85, 25_000, 84]))).round()


def _create_rng(n: int, spread: float, random_state: int | None) -> np.random.RandomState:
    """Validate the common parameters and seed a RandomState, whose stream is the same in every numpy release."""
    validate_integer("n", n, 1, MAX_POINTS)
    validate_float("spread", spread, 0, 1e6)
    seed = None if random_state is None else validate_integer("random_state", random_state, 0, 2**32 - 1)
    return np.random.RandomState(seed)


def _sample_group_indices(rng: np.random.RandomState, n: int, weights: Sequence[int]) -> NDArray[np.intp]:
    """Return `n` shuffled group indices whose counts are proportional to `weights`."""
    return rng.permutation(np.resize(np.repeat(np.arange(len(weights)), weights), n))


def _sample_mixture(
    rng: np.random.RandomState, n: int, centers: ArrayLike, deviations: ArrayLike, weights: Sequence[int] | None = None
) -> Floats:
    """Sample `n` points from Gaussians with (k, d) `centers` and standard `deviations` that broadcast to (k, d)."""
    means = np.asarray(centers, dtype=np.float64)
    scales = np.broadcast_to(np.asarray(deviations, dtype=np.float64), means.shape)
    groups = _sample_group_indices(rng, n, weights or [1] * len(means))
    return means[groups] + scales[groups] * rng.standard_normal((n, means.shape[1]))


def _sample_arc(rng: np.random.RandomState, n: int, max_angle: float) -> Floats:
    """Sample `n` points on the unit circle, from 0 to `max_angle` radians."""
    angles = rng.uniform(0, max_angle, n)
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _generate_centers(rng: np.random.RandomState, count: int) -> Floats:
    """Generate `count` centers, each `_CENTER_DISTANCE_RANGE` from an earlier one, in a box near `_ASPECT_RATIO`."""
    centers = np.zeros((1, 2))
    while len(centers) < count:
        anchors = centers[rng.randint(len(centers), size=_CANDIDATE_COUNT)]
        distances = rng.uniform(*_CENTER_DISTANCE_RANGE, (_CANDIDATE_COUNT, 1))
        candidates = anchors + distances * _sample_arc(rng, _CANDIDATE_COUNT, 2 * np.pi)
        valid = candidates[
            np.linalg.norm(candidates[:, None] - centers, axis=2).min(axis=1) >= _CENTER_DISTANCE_RANGE[0]
        ]
        if len(valid):
            box_sizes = np.maximum(valid, centers.max(axis=0)) - np.minimum(valid, centers.min(axis=0))
            # The margin of 5 is the width of a blob, which affects the aspect ratio of a small box.
            centers = np.vstack([centers, valid[((box_sizes + 5) / _ASPECT_RATIO).max(axis=1).argmin()]])
    midpoint: Floats = (centers.min(axis=0) + centers.max(axis=0)) / 2
    return centers - midpoint


def _validate_centers(centers: object) -> Floats:
    message = f"centers must be a count, or up to {MAX_K} (x, y) pairs of finite numbers."
    try:
        means = to_validated_matrix(centers, flat_width=2)
    except InputError as error:
        raise InputError(f"{message} {error}") from None
    if means.shape[1] != 2 or len(means) > MAX_K or np.isnan(means).any():
        raise InputError(message)
    return means
