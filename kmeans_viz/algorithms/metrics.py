"""The metrics that a run can use, and the transform between the data's units and the clustered space."""

from dataclasses import dataclass, replace

import numpy as np

from kmeans_viz.algorithms.distances import EPSILON, Metric
from kmeans_viz.algorithms.lloyd import compute_means
from kmeans_viz.arrays import Floats, Ints, make_read_only

MAX_OFFSET_RATIO = 1e4  # a column whose distance from 0 exceeds this multiple of its range is shifted to 0
LARGE_INTEGER_RANGE = 1e12, 2.0**53  # integers in this range, such as timestamps, have no rounding error
MAX_RELATIVE_ERROR = 1e-3  # of a column's range: the cap on the input error that tie detection assumes


def compute_medians(points: Floats, labels: Ints, sizes: Ints) -> Floats:
    """Compute each cluster's median in each column, shape (k, d). An empty cluster gets NaN."""
    medians = np.full((len(sizes), points.shape[1]), np.nan)
    for cluster in np.flatnonzero(sizes):
        columns = np.sort(points.T.compress(labels == cluster, axis=1))  # several times faster than `np.median`
        medians[cluster] = (columns[:, (sizes[cluster] - 1) // 2] + columns[:, sizes[cluster] // 2]) / 2
    return medians


def compute_mean_directions(points: Floats, labels: Ints, sizes: Ints) -> Floats:
    """Compute the normalized mean of each cluster of unit vectors, shape (k, d). A zero mean becomes NaN."""
    return normalize_rows(compute_means(points, labels, sizes))


def normalize_rows(vectors: Floats) -> Floats:
    """Scale each row to unit length. A zero row becomes NaN."""
    lengths: Floats = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths, lengths, np.nan)


METRICS: dict[str, Metric] = {
    "euclidean": Metric("euclidean", "mean", compute_means),
    "manhattan": Metric("manhattan", "median", compute_medians),
    "manhattan-means": Metric("manhattan", "mean", compute_means),
    "cosine": Metric("cosine", "mean direction", compute_mean_directions),
}


@dataclass(frozen=True, eq=False)
class Scaling:
    """The transform from the data's units to the clustered space: `(data - offset) / scale`.

    Attributes
    ----------
    radius
        Only for the cosine metric: points are also normalized, and centroids are reported at this length.
    input_error
        The rounding error, in each column, that a difference of transformed points inherits from `offset`.
    """

    offset: Floats
    scale: Floats
    standardized: bool
    radius: float | None
    input_error: Floats | float = 0.0

    @classmethod
    def from_data(cls, data: Floats, metric: Metric, standardize: bool) -> Scaling:
        """Create the scaling for `data` (n, d). With `standardize`, it transforms to z-scores."""
        low, high = data.min(axis=0), data.max(axis=0)
        offset, scale, radius = np.zeros_like(low), np.ones_like(low), None
        if standardize:
            is_constant = low == high
            offset = np.where(is_constant, low, data.mean(axis=0))
            span = np.where(is_constant, 1.0, high - low)  # divided out first, so that tiny values do not underflow
            scale = np.where(is_constant, 1.0, (data / span).std(axis=0) * span)
        elif metric.distance_name != "cosine":
            # Sums of values far from the origin would lose their differences. This subtraction is exact.
            offset = np.where(np.abs(low) > MAX_OFFSET_RATIO * (high - low), low, 0.0)
        error = _compute_input_error(data, offset, high - low) / scale
        if metric.distance_name == "cosine":
            lengths = np.linalg.norm((data - offset) / scale, axis=1)
            radius = float(lengths.mean())
            # The shorter a vector, the more an error rotates it.
            error = np.linalg.norm(error) / (max(lengths.min(), radius / 100) or 1) + np.full_like(low, 4 * EPSILON)
        return cls(offset, scale, standardize, radius, error)

    def calibrate_metric(self, metric: Metric, point_count: int) -> Metric:
        """Return `metric` with the rounding error that tie detection must allow for in this space."""
        return replace(metric, input_error=self.input_error, point_count=point_count)

    def transform(self, data: Floats) -> Floats:
        """Transform `data` to the clustered space. With the cosine metric, a point at the origin becomes NaN."""
        return self.apply_scale(data) if self.radius is None else normalize_rows(self.apply_scale(data))

    def inverse_transform(self, centroids: Floats) -> Floats:
        """Transform `centroids` to the data's units."""
        return make_read_only(self.invert_scale(self.scale_to_radius(centroids)))

    def apply_scale(self, data: Floats) -> Floats:
        """Apply `offset` and `scale`, without normalizing."""
        return (data - self.offset) / self.scale if self.standardized or self.offset.any() else data

    def invert_scale(self, scaled: Floats) -> Floats:
        """Invert `apply_scale`."""
        return scaled * self.scale + self.offset

    def scale_to_radius(self, centroids: Floats) -> Floats:
        """Scale unit vectors to `radius`, if there is one."""
        return centroids if self.radius is None else centroids * self.radius


def _compute_input_error(data: Floats, offset: Floats, ranges: Floats) -> Floats:
    """Bound, for each column, the error of a difference of two decimals near `offset` that are stored in binary."""
    error = np.minimum(2 * EPSILON * np.abs(offset), MAX_RELATIVE_ERROR * ranges)
    low, high = LARGE_INTEGER_RANGE
    for column in np.flatnonzero((low <= np.abs(offset)) & (np.abs(offset) < high)):
        if not (data[:, column] % 1).any():
            error[column] = 0
    return error
