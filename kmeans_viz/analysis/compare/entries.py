"""`Entry`: one clustering of a comparison, from a run, from external labels or from a fitted scikit-learn estimator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
lazy import pandas as pd
lazy from scipy.sparse import csr_array

from kmeans_viz import limits
from kmeans_viz.algorithms.kmeans import K_MEANS, KMeansParameters
from kmeans_viz.algorithms.metrics import METRICS, Scaling
from kmeans_viz.algorithms.mixture import GAUSSIAN_MIXTURE, GaussianMixtureModel, MixtureParameters
from kmeans_viz.algorithms.snapshot import (
    DONE_PHASE,
    NOISE,
    CentroidModel,
    ClusterModel,
    PhaseRole,
    SoftModel,
    TraceRecorder,
)
from kmeans_viz.algorithms.spec import AlgorithmSpec, Capability, Parameters
from kmeans_viz.algorithms.trace import Trace
from kmeans_viz.arrays import Floats, Ints
from kmeans_viz.errors import InputError
from kmeans_viz.i18n.translator import Translator
from kmeans_viz.model.context import RunContext
from kmeans_viz.narration.registry import create_context
from kmeans_viz.options import DisplayOptions

MIN_RESCALED_CORRELATION = 1 - 1e-9  # between a column and the same column in other units
INITIALIZATION_TOLERANCE = 1e-6  # relative to a column's range: covers the rounding error of scaling
MAX_CENTROID_ERROR = 1.0  # a median, mode or medoid lies within about one standard deviation of the mean
MIXTURE_ATTRIBUTES = ("weights_", "means_", "covariances_", "covariance_type")


@dataclass(frozen=True, eq=False)
class Entry:
    """A run or, if `labels` is set, an external clustering of the points of `context`."""

    title: str  # empty until a default title is generated
    context: RunContext
    labels: Ints | None = None  # shape (n,): a cluster index or NOISE
    label_names: tuple[str, ...] = ()  # if the labels were strings
    has_model: bool = False  # whether `context` holds the centroids or Gaussians of a fitted estimator
    has_mismatched_centroids: bool = False  # whether the estimator has centroids that do not fit these points
    source_name: str = ""  # the class name of an estimator, or the name of a series
    parameters: tuple[str, ...] = ()  # of an estimator, as "name=value"

    @property
    def is_run(self) -> bool:
        return self.labels is None

    @property
    def has_centroids(self) -> bool:
        return self.context.has_centroids if self.is_run else self.has_model

    @property
    def is_soft(self) -> bool:
        return self.has_centroids and self.context.supports(Capability.SOFT_MEMBERSHIPS)

    @cached_property
    def final_labels(self) -> Ints:
        return self.context.trace.compute_labels() if self.labels is None else self.labels

    @property
    def k(self) -> int:
        return self.context.trace.k if self.labels is None or self.has_model else int(self.labels.max(initial=-1)) + 1

    def apply_options(self, options: DisplayOptions) -> Entry:
        """Return the entry with `options`. `cluster_names` and `point` apply only to runs."""
        options = options if self.is_run else replace(options, cluster_names=None, point=None)
        return replace(self, context=self.context.apply_options(options))

    def predict_labels(self, other: Entry) -> Ints | None:
        """Return this clustering's label for each point of `other`, or None if they cannot be determined."""
        if has_same_rows(self.context, other.context):
            return self.final_labels
        points, context = other.context.dataset.points, self.context
        has_same_columns = (
            points.shape[1] == context.dataset.points.shape[1] and not other.context.dataset.is_distance_matrix
        )
        if self.is_run and context.supports(Capability.PREDICT) and has_same_columns:
            return context.steps[-1].predict(points)
        return None

    def describe_status(self, step_index: int) -> tuple[str, ...]:
        """Return the details to display under the title at a step of `context`, the most important first."""
        context, translator = self.context, self.context.translator
        if self.labels is not None:
            return _count_clusters(self.k, self.labels, translator)
        step = context.steps[step_index]
        if self.has_centroids and step.centroid_count < self.k:
            placed = translator.format_plural(
                "{placed} of {n} centroid placed",
                "{placed} of {n} centroids placed",
                self.k,
                placed=step.centroid_count,
            )
            return (placed,)
        # Translators: said of a mixture in which a Gaussian has shrunk onto a few points.
        details = [translator.format_message("Collapsed")] if step.snapshot.collapsed else []
        if not context.trace.has_objective:
            details += _count_clusters(int(np.count_nonzero(step.sizes)), step.point_labels, translator)
        elif context.options.is_visible("inertia") and step.objective is None:
            details.append(translator.format_message("No {objective} yet"))
        elif context.options.is_visible("inertia"):
            details.append(translator.format_message("{Objective} {value}", value=step.score_text))
        if step.role is PhaseRole.DONE and context.stopped_early:
            # Translators: said of a run that a limit stopped before it had settled.
            details.append(translator.format_message("stopped early"))
        return (*details, step.counter) if step.role is PhaseRole.DONE else tuple(details)


def _count_clusters(cluster_count: int, labels: Ints, translator: Translator) -> tuple[str, ...]:
    clusters = translator.format_plural("{n} cluster", "{n} clusters", cluster_count)
    if noise_count := int(np.count_nonzero(labels == NOISE)):
        return clusters, translator.format_plural("{n} noise point (×)", "{n} noise points (×)", noise_count)
    return (clusters,)


def get_shared_translator(entries: Sequence[Entry]) -> Translator:
    """Return the translator for text about all `entries`. It uses a term such as "medoid" only if they all do."""
    translator = next((entry for entry in entries if entry.is_run), entries[0]).context.translator
    is_shared = all(entry.context.translator.centroid_term == translator.centroid_term for entry in entries)
    return translator if is_shared else replace(translator, centroid_term="")


def has_same_points(first: RunContext, second: RunContext) -> bool:
    values = [
        run.dataset.points if run.trace.metric.matrix is None else run.trace.metric.matrix for run in (first, second)
    ]
    return first.dataset is second.dataset or np.array_equal(values[0], values[1])


def has_same_rows(first_context: RunContext, second_context: RunContext) -> bool:
    """Return whether two datasets have the same observations: rescaled, with equal names, or from one table."""
    if has_same_points(first_context, second_context):
        return True
    first, second = first_context.dataset, second_context.dataset
    if not np.array_equal(first.rows, second.rows):
        return False
    if _is_rescaled(first.points, second.points):
        return True
    if first.columns == second.columns:
        return False
    if first.names is not None and second.names is not None:
        return list(first.names) == list(second.names)
    return bool(first.create_frame().equals(second.create_frame()))


def has_same_initialization(first: RunContext, second: RunContext) -> bool:
    """Return whether two runs have the same initial centroids in the same order, in the data's units."""
    if first.trace.initialization is None or second.trace.initialization is None:
        return False
    centroids = first.scaling.inverse_transform(first.trace.initialization.centroids)
    others = second.scaling.inverse_transform(second.trace.initialization.centroids)
    tolerances = INITIALIZATION_TOLERANCE * np.ptp(first.dataset.points, axis=0)
    return centroids.shape == others.shape and bool((np.abs(centroids - others) <= tolerances).all())


def _is_rescaled(first: Floats, second: Floats) -> bool:
    """Return whether each column of the narrower array is a column of the wider, in any units.

    Two rows are always perfectly correlated, so at least three are required.
    """
    narrow, wide = sorted((_normalize_columns(first), _normalize_columns(second)), key=len)
    return len(first) > 2 and len(narrow) > 0 and bool(((narrow @ wide.T).max(axis=1) > MIN_RESCALED_CORRELATION).all())


def _normalize_columns(points: Floats) -> Floats:
    """Return the non-constant columns of `points` as rows with mean 0 and norm 1."""
    columns = points.T[np.ptp(points, axis=0) > 0]
    centered = (columns - columns.mean(axis=1, keepdims=True)) / np.ptp(columns, axis=1, keepdims=True)
    return centered / np.linalg.norm(centered, axis=1, keepdims=True)


def is_estimator(value: Any) -> bool:
    return hasattr(value, "labels_") or hasattr(value, "fit")


def create_external_entry(title: str, index: int, clustering: Any, contexts: Sequence[RunContext]) -> Entry:
    """Return an entry for labels, an estimator or a pipeline, on the points of the first matching context."""
    *transformers, estimator = _list_steps(clustering)
    source_name = type(estimator).__name__ if is_estimator(clustering) else str(getattr(clustering, "name", "") or "")
    is_mixture = is_estimator(clustering) and not hasattr(estimator, "labels_")
    create_entry = _create_mixture_entry if is_mixture else _create_labels_entry
    entry = create_entry(title or source_name or f"Labels {index + 1}", clustering, contexts)
    values = estimator.get_params(deep=False) if hasattr(estimator, "get_params") else {}
    parameters = (
        *(type(transformer).__name__ for transformer in transformers),
        *(f"{name}={value!s}" for name, value in values.items() if np.isscalar(value)),
    )
    return replace(entry, title=title, source_name=" ".join(source_name.split()), parameters=parameters)


def _list_steps(model: Any) -> list[Any]:
    """Return the estimators of a pipeline in order, including nested ones, or `[model]` for any other object."""
    if not hasattr(model, "named_steps"):
        return [model]
    return [*_list_steps(step) for _, step in model.steps if step not in (None, "passthrough")] or [model]


def _create_labels_entry(name: str, clustering: Any, contexts: Sequence[RunContext]) -> Entry:
    """Return an entry for labels, or for an estimator with `labels_`. A label of -1 or a missing one is noise."""
    estimator = _list_steps(clustering)[-1]
    values = np.asarray(getattr(estimator, "labels_", clustering), object)
    if values.ndim != 1 or not all(map(pd.api.types.is_scalar, values)):
        actual = f"an array of shape {values.shape}" if values.ndim > 1 else f"this {type(clustering).__name__}"
        raise InputError(f"“{name}” must be a Run or one label for each row, not {actual}. Pass points as data=.")
    if not contexts:
        raise InputError("Labels require their points: pass a Run too, or use compare(labels, data=X).")
    context = next((context for context in contexts if context.dataset.input_row_count == len(values)), None)
    if context is None:
        row_count = contexts[0].dataset.input_row_count
        raise InputError(f"“{name}” has {len(values):,} labels, but the data has {row_count:,} rows.")
    series = pd.Series(values[context.dataset.rows])
    codes, categories = pd.factorize(series.mask(series == -1), sort=True)
    if len(categories) > limits.MAX_K:
        raise InputError(f"“{name}” has {len(categories):,} different labels; the limit is {limits.MAX_K}.")
    labels = np.where(codes < 0, NOISE, codes)
    has_centroids = len(categories) > 0 and hasattr(estimator, "cluster_centers_")
    if has_centroids and (columns := _match_columns(clustering, context)):
        centroids = np.asarray(estimator.cluster_centers_, float)[categories.astype(int)][:, columns]
        shape = len(categories), len(codes)
        memberships = csr_array((codes >= 0, (codes.clip(0), np.arange(len(codes)))), shape, float)
        errors = {
            scaling: _compute_centroid_error(scaling.transform(context.dataset.points), centroids, memberships)
            for scaling in _list_candidate_scalings(clustering, context, columns)
        }
        if errors and errors[scaling := min(errors, key=errors.__getitem__)] <= MAX_CENTROID_ERROR:
            model = CentroidModel(context.scaling.transform(scaling.inverse_transform(centroids)))
            return _create_model_entry(name, context, labels, model)
    label_names = tuple(map(str, categories)) if any(isinstance(value, str) for value in categories) else ()
    return Entry(name, context, labels, label_names, has_mismatched_centroids=has_centroids)


def _create_mixture_entry(name: str, clustering: Any, contexts: Sequence[RunContext]) -> Entry:
    """Return an entry for a scikit-learn mixture. It stores no labels, so they are computed from its Gaussians."""
    *transformers, mixture = _list_steps(clustering)
    if not all(hasattr(mixture, attribute) for attribute in MIXTURE_ATTRIBUTES):
        is_fitted = hasattr(mixture, "n_features_in_")
        advice = "Pass the labels that it predicts." if is_fitted else "Fit it first, or pass its labels."
        raise InputError(f"“{name}” has no labels_ attribute and is not a fitted mixture. {advice}")
    if not contexts:
        raise InputError("A fitted model requires its points: pass a Run too, or use compare(model, data=X).")
    if len(mixture.means_) > limits.MAX_K:
        raise InputError(f"“{name}” has {len(mixture.means_):,} components; the limit is {limits.MAX_K}.")
    min_error, entry = MAX_CENTROID_ERROR, None
    for context in contexts:
        columns = _match_columns(clustering, context)
        for scaling in _list_candidate_scalings(clustering, context, columns) if columns else ():
            model = _convert_mixture(mixture, columns, scaling, context.scaling)
            memberships, points = model.compute_memberships(context.trace.points), context.dataset.points
            error = _compute_centroid_error(scaling.transform(points), mixture.means_[:, columns], memberships)
            if error < min_error:
                min_error, entry = error, _create_model_entry(name, context, memberships.argmax(axis=0), model)
    if entry is not None:
        return entry
    # The Gaussians are in a transformed space that the plot does not show, so only the labels are drawn.
    for context in contexts if transformers else ():
        if (features := _transform_points(clustering, context)) is not None:
            _, labels = np.unique(mixture.predict(features), return_inverse=True)
            return Entry(name, context, labels, has_mismatched_centroids=True)
    raise InputError(
        f"“{name}” does not fit these points, either unscaled or standardized. "
        "Pass its training points as data=, or pass the labels that it predicts."
    )


def _create_model_entry(name: str, context: RunContext, labels: Ints, model: ClusterModel) -> Entry:
    """Return an entry whose trace has `labels` and `model` as its only snapshot, so that it is drawn like a run."""
    spec: AlgorithmSpec = K_MEANS
    parameters: Parameters = KMeansParameters(metric=context.trace.metric)
    if isinstance(model, SoftModel):
        spec, parameters = GAUSSIAN_MIXTURE, MixtureParameters(metric=context.trace.metric)
    recorder = TraceRecorder(len(labels), len(model.get_centroids()))
    recorder.assign_labels(labels)
    snapshot = recorder.create_snapshot(spec.find_phase(PhaseRole.DONE) or DONE_PHASE, 0.0, model)
    trace = Trace(context.trace.points, parameters, None, spec, (snapshot,))
    return Entry(name, create_context(context.dataset, context.scaling, trace), labels, has_model=True)


def _match_columns(model: Any, context: RunContext) -> list[int]:
    """Return the index of the model's feature for each column of `context`, or an empty list if they differ."""
    columns, steps = context.dataset.columns, _list_steps(model)
    feature_count = np.shape(getattr(steps[-1], "means_", getattr(steps[-1], "cluster_centers_", ())))[-1]
    names = list(getattr(steps[0], "feature_names_in_", columns) if context.dataset.has_column_names else columns)
    return list(map(names.index, columns)) if feature_count == len(columns) and {*names} == {*columns} else []


def _transform_points(pipeline: Any, context: RunContext) -> Any:
    """Return the points as the pipeline's final estimator receives them, or None if a transformer rejects them."""
    dataset, (*transformers, _) = context.dataset, _list_steps(pipeline)
    features: Any = dataset.points.copy()  # a transformer with copy=False writes to its input
    try:
        if (names := getattr(transformers[0], "feature_names_in_", None)) is not None:
            features = pd.DataFrame(features, columns=dataset.columns if dataset.has_column_names else names)[names]
        for transformer in transformers:
            features = transformer.transform(features)
    except AttributeError, KeyError, ValueError:
        return None
    return features


def _list_candidate_scalings(model: Any, context: RunContext, columns: list[int]) -> list[Scaling]:
    """Return the scalings in which `model` may have been fitted.

    These are the identity and standardization, or a pipeline's preprocessing if it only shifts and scales columns.
    """
    points = context.dataset.points
    if context.scaling.radius:  # none of them applies to cosine distance
        return []
    if len(_list_steps(model)) == 1:
        identity = Scaling(np.zeros(len(columns)), np.ones(len(columns)), standardized=False, radius=None)
        return [identity, Scaling.from_data(points, METRICS["euclidean"], standardize=True)]
    features = np.asarray(_transform_points(model, context))
    if features.shape != points.shape:
        return []
    features = features[:, columns].astype(float)
    ranges = np.ptp(features, axis=0)
    scale = np.divide(np.ptp(points, axis=0), ranges, out=np.ones_like(ranges), where=ranges > 0)
    scaling = Scaling(points.mean(axis=0) - scale * features.mean(axis=0), scale, standardized=False, radius=None)
    return [scaling] if np.allclose(scaling.transform(points), features, atol=1e-6 * ranges.max()) else []


def _convert_mixture(mixture: Any, columns: list[int], source: Scaling, target: Scaling) -> GaussianMixtureModel:
    """Return a scikit-learn mixture, fitted in the space of `source`, as a model in the space of `target`."""
    (k, d), covariances = mixture.means_.shape, np.asarray(mixture.covariances_, float)
    weights, units = mixture.weights_.astype(float), source.scale / target.scale
    means = target.transform(source.inverse_transform(mixture.means_[:, columns].astype(float)))
    if mixture.covariance_type in ("diag", "spherical"):
        variances = np.broadcast_to(covariances.reshape(k, -1), (k, d))
        return GaussianMixtureModel(weights, means, variances[:, columns], units)
    variances, axes = np.linalg.eigh(np.broadcast_to(covariances, (k, d, d)))
    return GaussianMixtureModel(weights, means, variances.clip(1e-300), units, axes[:, columns])


def _compute_centroid_error(points: Floats, centroids: Floats, memberships: Any) -> float:
    """Return the squared distance of `centroids` from their clusters' means, relative to that of `points`.

    `memberships` has shape (k, n), and may be sparse.
    """
    origin, sizes = points.mean(axis=0), memberships.sum(axis=1)
    means = memberships @ (points - origin) / sizes.clip(1e-300)[:, None]
    squared_norms = ((points - origin) ** 2).sum(axis=1)
    inertia = (memberships @ squared_norms).sum() - sizes @ (means**2).sum(axis=1) + 1e-6 * squared_norms.sum()
    return float(sizes @ ((centroids - origin - means) ** 2).sum(axis=1) / (inertia or 1e-300))
