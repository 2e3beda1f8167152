"""`Sweep`: the best run for each k, its scores, and the k that each criterion selects.

The elbow is the sharpest bend of the inertia curve, on the linear axes that are drawn, that noise does not explain.
The sharpness at k is the drop of the inertia up to k, divided by the largest drop after it. The curve of uniform noise
bends too (a square divides evenly into four), so the mean silhouette at k must also exceed that of k-means on noise.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from kmeans_viz.algorithms.distances import Metric, compute_assigned_costs
from kmeans_viz.algorithms.initialization import find_best_restart, initialize_kmeans_plus_plus, run_restarts
from kmeans_viz.algorithms.kmeans import KMeansParameters
from kmeans_viz.algorithms.lloyd import compute_means
from kmeans_viz.algorithms.metrics import METRICS, normalize_rows
from kmeans_viz.algorithms.mixture import MixtureParameters
from kmeans_viz.algorithms.spec import Capability
from kmeans_viz.algorithms.trace import Trace
from kmeans_viz.analysis.silhouette_scores import compute_silhouettes, has_silhouettes, select_scored_points
from kmeans_viz.arrays import Floats, make_read_only
from kmeans_viz.i18n.translator import Translator
from kmeans_viz.model.context import RunContext
from kmeans_viz.options import DisplayOptions

MAX_BEND_COUNT = 3  # the elbow and two weaker bends
MIN_VISIBLE_BEND = 0.02  # the change of the slope at a weaker bend, as a fraction of the largest plotted inertia

MIN_SHARPNESS, MAX_SHARPNESS = 2.0, 8.0  # beyond the maximum the rest of the curve looks flat, so the first bend wins
MIN_FINAL_DROP = 0.1  # of the first inertia, for the k at which the inertia reaches zero

NOISE_SAMPLE_COUNT, MAX_NOISE_POINTS, NOISE_RESTART_COUNT = 12, 300, 4
PILOT_SAMPLE_COUNT, DECISIVE_Z_SCORE = 4, 10.0  # beyond this z-score, the other noise samples are skipped
# The margin by which a mean silhouette must exceed that of noise is the smaller of these two. The second, a fraction of
# the interval from noise to 1, applies to a few points, whose silhouettes vary too much for a z-test.
MIN_Z_SCORE, MIN_SILHOUETTE_GAIN = 4.0, 0.5


@dataclass(frozen=True, eq=False)
class Sweep:
    """The best of `n_init` runs for each k, and their scores."""

    contexts: dict[int, RunContext]  # by ascending k
    n_init: int
    inertia_by_k: dict[int, float]  # also has k=1 if the smallest k is 2; NaN for a matrix of distances
    silhouettes: Floats  # the mean for each k; NaN where it is undefined
    bics: Floats | None  # for a mixture, whose BIC replaces the inertia curve; NaN where a component collapsed
    elbow: int | None = None
    _is_significant: dict[int, bool] = field(default_factory=dict)  # caches the noise test of each bend

    @classmethod
    def from_contexts(cls, contexts: dict[int, RunContext], single_cluster: RunContext, n_init: int) -> Sweep:
        """Score `contexts`. `single_cluster` is the run with k=1, which allows an elbow at a first k of 2."""
        points, metric = single_cluster.trace.points, single_cluster.trace.metric
        labels = [context.trace.compute_labels() for context in contexts.values()]
        silhouettes = np.full(len(contexts), np.nan)
        if defined := [index for index in range(len(labels)) if has_silhouettes(labels[index])]:
            scored_rows = select_scored_points(len(points))
            scores = compute_silhouettes(points, [labels[index] for index in defined], metric, scored_rows)
            silhouettes[defined] = scores.mean(axis=1)
        extended = {1: single_cluster} | contexts if min(contexts) == 2 else contexts
        inertia_by_k = {k: _compute_inertia(context) for k, context in extended.items()}
        sweep = cls(contexts, n_init, inertia_by_k, make_read_only(silhouettes), None)
        if isinstance(single_cluster.trace.parameters, MixtureParameters):
            return replace(sweep, bics=make_read_only(np.array([_compute_bic(run.trace) for run in contexts.values()])))
        return replace(sweep, elbow=next(sweep._iter_significant_bends(), None))

    @property
    def ks(self) -> list[int]:
        return list(self.contexts)

    @property
    def first_context(self) -> RunContext:
        """The run with the smallest k. All runs have the same dataset and options."""
        return self.contexts[self.ks[0]]

    @property
    def curve_names(self) -> tuple[str, ...]:
        """The scores that are plotted, the main one first. A matrix of distances has no inertia."""
        if self.first_context.trace.metric.is_precomputed:
            return ("silhouette",)
        return "inertia" if self.bics is None else "bic", "silhouette"

    @property
    def translator(self) -> Translator:
        """A translator whose objective is the inertia, whatever the algorithm optimizes."""
        context = self.first_context
        return context.translator if context.supports(Capability.INERTIA_OBJECTIVE) else context.options.translator

    @property
    def inertias(self) -> Floats:
        return make_read_only(np.array([self.inertia_by_k[k] for k in self.contexts]))

    @property
    def displayed_inertias(self) -> Floats:
        """`inertias`, with 0 for values that are only rounding error."""
        return np.where(self.inertias <= self.first_context.compute_score_tolerance(0), 0.0, self.inertias)

    @property
    def candidate_bends(self) -> list[int]:
        """Every bend of the inertia curve, significant or not, the sharpest first."""
        return find_bends(self.inertia_by_k, self.first_context.trace.points.shape[1])

    @property
    def weaker_bends(self) -> list[int]:
        """The next sharpest bends that noise does not explain and that the chart shows, by ascending k."""
        ks, inertias = list(self.inertia_by_k), list(self.inertia_by_k.values())
        slope_changes = dict(zip(ks[1:], np.diff(np.diff(inertias) / np.diff(ks)), strict=False))
        min_change = MIN_VISIBLE_BEND * self.inertia_by_k[self.ks[0]]
        bends = islice(self._iter_significant_bends(), 1, MAX_BEND_COUNT)
        return sorted(k for k in bends if slope_changes[k] >= min_change)

    @property
    def best_silhouette(self) -> int | None:
        """The k with the highest mean silhouette."""
        return self._find_lowest(-self.silhouettes)

    @property
    def best_bic(self) -> int | None:
        """The k with the lowest BIC."""
        return None if self.bics is None else self._find_lowest(self.bics)

    @property
    def default_k(self) -> int:
        """The k whose clusters the last step shows."""
        return self.best_bic or self.elbow or self.best_silhouette or self.ks[-1]

    def apply_options(self, options: DisplayOptions) -> Sweep:
        """Return the sweep with `options`. `restart_count` is reset, because one footnote states it for every k."""
        options = replace(options, cluster_names=None)
        contexts = {k: replace(context, options=options, restart_count=1) for k, context in self.contexts.items()}
        return replace(self, contexts=contexts)

    def _find_lowest(self, values: Floats) -> int | None:
        return None if np.isnan(values).all() else self.ks[int(np.nanargmin(values))]

    def _iter_significant_bends(self) -> Iterator[int]:
        trace = self.first_context.trace
        if is_exact_fit(len(trace.points), self.inertia_by_k):
            yield self.ks[-1]
        for k in self.candidate_bends:
            if k not in self._is_significant:
                silhouette, metric = self.silhouettes[self.ks.index(k)], METRICS[trace.metric.distance_name]
                self._is_significant[k] = exceeds_noise(silhouette, trace.points, k, metric)
            if self._is_significant[k]:
                yield k


def _compute_inertia(context: RunContext) -> float:
    """Return `Run.inertia` or, without centroids, the sum of squared distances to the means of the clusters."""
    trace = context.trace
    if trace.metric.is_precomputed:
        return np.nan
    if trace.supports(Capability.INERTIA_OBJECTIVE):
        return trace.objective
    if context.has_centroids:
        return context.steps[-1].inertia or 0.0
    labels = trace.compute_labels()
    means = compute_means(trace.points, labels, trace.final_snapshot.sizes)
    return float(compute_assigned_costs(trace.points, means, labels, trace.inertia_metric).sum())


def _compute_bic(trace: Trace[MixtureParameters]) -> float:
    """Compute the Bayesian information criterion, or NaN if a collapsed component inflates the likelihood."""
    if trace.final_snapshot.collapsed:
        return np.nan
    (n, d), k, covariance = trace.points.shape, trace.k, trace.parameters.covariance
    parameter_count = k * d
    if isinstance(covariance, str):  # otherwise the weights and the variances are fixed
        parameter_count += k - 1 + k * {"full": d * (d + 1) // 2, "diagonal": d, "spherical": 1}[covariance]
    return float(parameter_count * np.log(n) - 2 * trace.objective)


def find_bends(inertias: Mapping[int, float], column_count: int) -> list[int]:
    """Return each k with at least `MIN_SHARPNESS`, the sharpest first. `inertias` is keyed by ascending k."""
    ks, values = np.array(list(inertias)), np.array(list(inertias.values()))
    drops = -np.diff(values) / np.diff(ks)
    largest_later_drops = np.maximum.accumulate(drops[::-1])[::-1][1:]
    # Splitting one cluster along one column gains about this much. A smaller drop is a local optimum, not a bend.
    min_drops = (values / (ks * column_count))[1:-1]
    sharpness = drops[:-1] / np.maximum(largest_later_drops, min_drops).clip(np.finfo(float).tiny)
    return [
        int(ks[index + 1])
        for index in np.argsort(-sharpness.clip(max=MAX_SHARPNESS), kind="stable")
        if sharpness[index] >= MIN_SHARPNESS
    ]


def is_exact_fit(point_count: int, inertias: Mapping[int, float]) -> bool:
    """Return whether the points are duplicates of as many positions as the last k, and the last drop is large."""
    values = list(inertias.values())
    reaches_zero = len(values) > 1 and values[-1] <= 1e-20 * values[0]
    return reaches_zero and point_count >= 2 * max(inertias) and values[-2] > MIN_FINAL_DROP * values[0]


def exceeds_noise(silhouette: float, points: Floats, k: int, metric: Metric) -> bool:
    """Return whether the mean `silhouette` of k clusters of `points` is significantly above that of noise."""
    remaining = iter_noise_silhouettes(points, k, metric)
    samples = list(islice(remaining, PILOT_SAMPLE_COUNT))
    if abs(silhouette - np.mean(samples)) < DECISIVE_Z_SCORE * np.std(samples, ddof=1):
        samples += remaining
    mean, deviation = np.mean(samples), np.std(samples, ddof=1)
    return bool(silhouette > mean + min(MIN_Z_SCORE * deviation, MIN_SILHOUETTE_GAIN * (1 - mean)))


def iter_noise_silhouettes(points: Floats, k: int, metric: Metric) -> Iterator[float]:
    """Yield the mean silhouette of k-means on uniform samples that have the mean and covariance of `points`."""
    rng = np.random.RandomState(0)
    sample = points[rng.permutation(len(points))[: 5 * MAX_NOISE_POINTS]]
    mean = sample.mean(axis=0)
    _, singular_values, directions = np.linalg.svd(sample - mean, full_matrices=False)
    half_sides = np.sqrt(3 / len(sample)) * singular_values[:, None] * directions
    for _ in range(NOISE_SAMPLE_COUNT):
        noise = mean + rng.uniform(-1, 1, (min(len(points), MAX_NOISE_POINTS), len(half_sides))) @ half_sides
        if metric.distance_name == "cosine":
            noise = normalize_rows(noise)
        initializations = [initialize_kmeans_plus_plus(noise, k, metric, rng) for _ in range(NOISE_RESTART_COUNT)]
        traces = run_restarts(noise, initializations, KMeansParameters(metric=metric))
        labels = traces[find_best_restart(traces)].compute_labels()
        yield float(compute_silhouettes(noise, [labels], metric, np.arange(len(noise))).mean())
