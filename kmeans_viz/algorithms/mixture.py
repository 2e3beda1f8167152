"""A Gaussian mixture, fitted by expectation-maximization (Dempster, Laird and Rubin, 1977).

No iteration can lower the likelihood. With spherical components whose variance approaches 0, this becomes k-means.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from kmeans_viz.algorithms.distances import Metric, compute_variance_cap
from kmeans_viz.algorithms.fuzzy import ASSIGN, DONE, UPDATE, check_membership_count, compute_weighted_means
from kmeans_viz.algorithms.kmeans import STOP_LINES
from kmeans_viz.algorithms.snapshot import Snapshot, SoftModel, StopReason, TraceRecorder, find_strongest_clusters
from kmeans_viz.algorithms.spec import CENTROID_CAPABILITIES, AlgorithmSpec, Capability, CentroidParameters, Objective
from kmeans_viz.arrays import Floats, Ints, split_rows
from kmeans_viz.errors import InputError
from kmeans_viz.i18n.translator import mark_translatable

SCALE_INVARIANT_COVARIANCES = ("full", "diagonal")
COVARIANCE_TYPES = (*SCALE_INVARIANT_COVARIANCES, "spherical")
MAX_COVARIANCE_VALUES = 100_000  # k * d * d, which the trace stores for every iteration
MIN_VARIANCE = 1e-12  # relative to the data's. Without a limit, a component on one point has infinite likelihood
MIN_EIGENVALUE_RATIO = 1e-14  # to a covariance's largest eigenvalue. Smaller eigenvalues are rounding error
MIN_POINT_COUNT = 0.01  # a component whose responsibilities sum to less is empty
MIN_LOG_DENSITY = -1e290  # so that a sum over the points stays finite
MIN_GROWTH_RATIO = 1.1  # of a growing component's weight to its value one iteration earlier
MIN_MERGED_POINTS, MAX_MERGED_COLUMNS = 20_000, 3  # for fitting duplicate points only once

LOG_LIKELIHOOD = Objective(
    mark_translatable("log-likelihood"),
    mark_translatable("the log-likelihood"),
    mark_translatable("higher is a better fit"),
    is_maximized=True,
    term="log Σⱼ πⱼ N(x | μⱼ, Σⱼ)",
    sum_indices=("x",),
)


@dataclass(frozen=True, eq=False, kw_only=True)
class MixtureParameters(CentroidParameters):
    """The parameters of a Gaussian mixture, which stops once the log-likelihood per point rises by at most `tol`.

    `covariance` is one of `COVARIANCE_TYPES`, or the fixed variance of spherical components with equal weights.
    """

    covariance: str | float = "full"

    @property
    def is_scale_invariant(self) -> bool:
        return self.covariance in SCALE_INVARIANT_COVARIANCES


@dataclass(frozen=True, eq=False)
class GaussianMixtureModel(SoftModel):
    """Weighted Gaussians. Each covariance is stored as its eigenvectors and eigenvalues, in multiples of `units`."""

    weights: Floats  # shape (k,)
    means: Floats  # shape (k, d)
    variances: Floats  # shape (k, d): the eigenvalues
    units: Floats  # shape (d,): the scale of each column
    axes: Floats | None = None  # shape (k, d, d), an eigenvector in each column; None for diagonal covariances
    collapsed: tuple[int, ...] = ()
    empty: tuple[int, ...] = ()  # the components that hold no points. They never count as collapsed

    @property
    def is_degenerate(self) -> bool:
        return bool(self.collapsed)

    def get_centroids(self) -> Floats:
        return self.means

    def get_weights(self) -> Floats:
        return self.weights.copy()

    def count_clusters(self, sizes: Ints) -> int:
        return len(self.means) - len(self.empty)

    def compute_covariances(self, projection: Floats) -> Floats:
        scaled_projection = self.units[:, None] * projection
        rotated = scaled_projection if self.axes is None else self.axes.mT @ scaled_projection
        factors = np.sqrt(self.variances)[:, :, None] * rotated
        return factors.mT @ factors

    def compute_memberships(self, points: Floats) -> Floats:
        return self.run_e_step(points)[0]

    def find_flat_columns(self) -> NDArray[np.bool_]:
        """Compute whether each component's variance in each column is at `MIN_VARIANCE`, shape (k, d)."""
        variances = self.variances if self.axes is None else np.einsum("kda,ka->kd", self.axes**2, self.variances)
        return np.less(variances, 2 * MIN_VARIANCE)

    def compute_log_joint(self, points: Floats) -> Floats:
        """Compute the logarithm of each component's weight times its density at each point, shape (k, n)."""
        (k, d), precisions = self.means.shape, self.variances[:, :, None] ** -0.5
        whitening = precisions / self.units[:, None] if self.axes is None else precisions * self.axes.mT / self.units
        log_joint = np.empty((k, len(points)))
        with np.errstate(divide="ignore", over="ignore"):
            for rows in split_rows(len(points), k * d):
                differences = points[rows].T - self.means[:, :, None]
                differences = whitening * differences if self.axes is None else whitening @ differences
                np.einsum("kdn,kdn->kn", differences, differences, out=log_joint[:, rows])
            log_normalizers = np.log(2 * np.pi * self.variances).sum(axis=1) / 2 + np.log(self.units).sum()
            log_joint *= -0.5
            np.maximum(log_joint, MIN_LOG_DENSITY, out=log_joint)
            log_joint += (np.log(self.weights) - log_normalizers)[:, None]
        return log_joint

    def run_e_step(self, points: Floats, counts: Floats | float = 1.0) -> tuple[Floats, float]:
        """Compute the responsibilities (k, n) by Bayes' rule, and the total log-likelihood.

        Both are multiplied by `counts` (n,), the number of copies of each point.
        """
        joint = self.compute_log_joint(points)
        maxima = joint.max(axis=0)
        joint -= maxima
        totals = np.exp(joint, out=joint).sum(axis=0)
        joint /= totals / counts
        return joint, float((counts * maxima).sum() + (counts * np.log(totals)).sum())

    def run_m_step(self, points: Floats, responsibilities: Floats, covariance: str | float) -> GaussianMixtureModel:
        """Fit the maximum-likelihood model with this type of `covariance` to `responsibilities` (k, n)."""
        means, totals = compute_weighted_means(points, responsibilities, self.means), responsibilities.sum(axis=1)
        is_empty = totals < MIN_POINT_COUNT
        empty = tuple(np.flatnonzero(is_empty).tolist())
        if not isinstance(covariance, str):
            return replace(self, means=means, empty=empty)
        scatter: Floats | float = 0.0
        for rows in split_rows(len(points), means.size):
            centered = points[rows].T - means[:, :, None]
            weighted = centered * responsibilities[:, None, rows]
            scatter += weighted @ centered.mT if covariance == "full" else np.einsum("kdn,kdn->kd", weighted, centered)
        counts, axes = np.maximum(totals, 1e-200)[:, None], None
        if covariance == "full":
            variances, axes = np.linalg.eigh(scatter / counts[:, None] / self.units / self.units[:, None])
        else:
            variances = scatter / counts / self.units**2
        if covariance == "spherical":
            variances[:] = variances.mean(axis=1, keepdims=True)
        minima = MIN_VARIANCE if axes is None else (MIN_EIGENVALUE_RATIO * variances[:, -1:]).clip(MIN_VARIANCE)
        collapsed = tuple(np.flatnonzero((variances < minima).any(axis=1) & ~is_empty).tolist())
        weights = totals / totals.sum()
        return GaussianMixtureModel(weights, means, variances.clip(minima), self.units, axes, collapsed, empty)


def run_expectation_maximization(points: Floats, parameters: MixtureParameters) -> Iterator[Snapshot]:
    """Fit a mixture to `points` (n, d), and yield its state after each phase."""
    model, gain, min_gain = create_initial_gaussians(points, parameters), np.inf, parameters.tol * len(points)
    recorder = TraceRecorder(len(points), len(model.means))
    points, counts, inverse = _merge_duplicates(points)
    responsibilities, likelihood = model.run_e_step(points, counts)

    while True:
        # E-step: each point's label is the component with the highest responsibility for it.
        recorder.assign_labels(find_strongest_clusters(responsibilities)[inverse])
        yield recorder.create_snapshot(ASSIGN, likelihood, model)

        if gain <= min_gain or recorder.iteration > parameters.max_iter:
            reason: StopReason = "tol" if gain <= min_gain else "max_iter"
            yield recorder.create_snapshot(DONE, likelihood, model, stop_reason=reason)
            return

        # M-step: refit each component. Computing the new likelihood also gives the next responsibilities.
        previous_weights, previous_likelihood = model.weights, likelihood
        model = model.run_m_step(points, responsibilities, parameters.covariance)
        responsibilities, likelihood = model.run_e_step(points, counts)
        # A nearly empty component adds almost nothing to the likelihood, however fast it is gaining points.
        is_growing = any(model.weights[index] > MIN_GROWTH_RATIO * previous_weights[index] for index in model.empty)
        gain = np.inf if is_growing else likelihood - previous_likelihood
        yield recorder.create_snapshot(UPDATE, likelihood, model)
        recorder.iteration += 1


def _merge_duplicates(points: Floats) -> tuple[Floats, Floats | float, Ints | slice]:
    """Return the distinct `points`, their counts, and the index that restores the original rows.

    Only many points with few columns, such as a photograph's pixels, have enough duplicates to repay the sort.
    """
    if len(points) < MIN_MERGED_POINTS or points.shape[1] > MAX_MERGED_COLUMNS:
        return points, 1.0, slice(None)
    order, inverse = np.lexsort(points.T), np.empty(len(points), np.intp)
    is_first = np.append(True, np.diff(points[order], axis=0).any(axis=1))
    inverse[order] = is_first.cumsum() - 1
    return np.asfortranarray(points[order[is_first]]), np.bincount(inverse).astype(float), inverse


def create_initial_gaussians(points: Floats, parameters: MixtureParameters) -> GaussianMixtureModel:
    """Create a component at each initial centroid, with 1 / k of the weight and of the data's variance."""
    centroids, covariance = parameters.initial_centroids, parameters.covariance
    (k, d), variances = centroids.shape, _compute_capped_variances(points, centroids)
    if not isinstance(covariance, str):
        variances[:] = k * covariance
    elif covariance == "spherical":
        variances[:] = variances.mean()
    has_scale = (np.ptp(points, axis=0) > 0) | (not parameters.is_scale_invariant)
    units = np.sqrt(np.where(has_scale & (variances > 0), variances, 1))
    return GaussianMixtureModel(np.full(k, 1 / k), centroids, np.full((k, d), 1 / k), units)


def _compute_capped_variances(points: Floats, centroids: Floats) -> Floats:
    """Compute each column's variance, capped by its distances to the nearest centroid.

    With a variance that outliers inflate, the first E-step gives every component equal responsibility. The components
    then become identical, which is a saddle point of the likelihood, and the run stops there.
    """
    variances: Floats = points.var(axis=0)
    for column, variance in enumerate(variances):
        squared_distances = ((points[:, column] - centroids[:, column, None]) ** 2).min(axis=0)
        # Distances at the level of rounding error are zero. In one column, the others shrink in proportion to 1 / k.
        cap = len(centroids) ** 2 * compute_variance_cap(squared_distances[squared_distances > 1e-24 * variance])
        variances[column] = min(variance, cap)
    return variances


def _check_size(n: int, d: int, k: int, parameters: MixtureParameters) -> None:
    check_membership_count(n, d, k, parameters)
    if parameters.covariance == "full" and k * d * d > MAX_COVARIANCE_VALUES:
        raise InputError(
            f"With k={k}, full covariances take at most {int((MAX_COVARIANCE_VALUES / k) ** 0.5)} columns, not {d:,}. "
            'Use covariance="diagonal", or fewer columns.'
        )


def _get_pseudocode(metric: Metric, stop_reason: StopReason, has_boundaries: bool) -> tuple[str, ...]:
    return (
        # Translators: a line of pseudocode, of at most about 24 characters.
        mark_translatable("Place k Gaussians"),
        # Translators: a line of pseudocode, of at most about 24 characters. E is the expectation step.
        mark_translatable("E: share each point"),
        # Translators: a line of pseudocode, of at most about 24 characters. The likelihood barely rose.
        mark_translatable("Stop if the gain is tiny") if stop_reason == "tol" else STOP_LINES[stop_reason],
        # Translators: a line of pseudocode, of at most about 24 characters. M is the maximization step.
        mark_translatable("M: refit each Gaussian"),
    )


GAUSSIAN_MIXTURE = AlgorithmSpec(
    key="gaussian_mixture",
    name=mark_translatable("Gaussian mixture"),
    generate_snapshots=run_expectation_maximization,
    phases=(ASSIGN, DONE, UPDATE),
    layer_names=frozenset({"centroids", "memberships", "gaussians"}),
    capabilities=CENTROID_CAPABILITIES | {Capability.SOFT_MEMBERSHIPS},
    get_pseudocode=_get_pseudocode,
    loop_lines=range(1, 4),
    distinctive_lines=(1, 3),
    objectives={"euclidean": LOG_LIKELIHOOD},
    create_initial_model=create_initial_gaussians,
    check_size=_check_size,
)
