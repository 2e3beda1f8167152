"""`replay`: recompute the run of a fitted scikit-learn `KMeans` from its parameters, and verify it against the fit."""

import copy
import os
import warnings
from collections.abc import Iterator
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
lazy from sklearn.cluster import kmeans_plusplus  # type: ignore[import-untyped]

from kmeans_viz import limits
from kmeans_viz.algorithms.distances import assign_to_nearest, compute_assigned_costs
from kmeans_viz.algorithms.initialization import find_best_restart, run_restarts, sample_candidates, sample_rows
from kmeans_viz.algorithms.kmeans import KMeansParameters
from kmeans_viz.algorithms.metrics import METRICS
from kmeans_viz.algorithms.snapshot import PhaseRole
from kmeans_viz.algorithms.trace import Initialization, Trace
from kmeans_viz.arrays import Floats
from kmeans_viz.data.dataset import Dataset
from kmeans_viz.data.loading import load_dataset
from kmeans_viz.errors import InputError, validate_integer
from kmeans_viz.fitting import transform_dataset
from kmeans_viz.i18n.translator import format_count, format_list, format_number
from kmeans_viz.narration.registry import create_context
from kmeans_viz.run import Run

EUCLIDEAN = METRICS["euclidean"]
AUTO_N_INIT = 10  # scikit-learn's value of n_init="auto", unless init is "k-means++"


def replay(model: Any, X: Any) -> Run:
    """Return the run that produced a fitted scikit-learn `KMeans`.

    Parameters
    ----------
    model : KMeans or Pipeline
        A fitted `KMeans` with an integer `random_state` or an array for `init`, alone or after a `StandardScaler`.
    X : array-like, DataFrame or path of shape (n_samples, n_features)
        The data that was passed to `model.fit`, in the same order.

    Returns
    -------
    Run
        The restart that the model kept. Its `restarts` are all of the model's.

    Raises
    ------
    InputError
        If the run cannot be reproduced. A different run is never returned.

    Warns
    -----
    UserWarning
        If scikit-learn broke a tie differently, but reached the same result from the same initialization in the same
        number of iterations.
    """
    scaler, estimator = _split_pipeline(model)
    seed = _get_seed(estimator)
    fitted = _FittedKMeans(estimator, scaler, _load_training_data(X, scaler or estimator, estimator))
    fitted.validate_data()

    max_iter = min(estimator.max_iter, limits.MAX_ITERATIONS)
    metric = fitted.scaling.calibrate_metric(EUCLIDEAN, len(fitted.points))
    shift_tolerance = estimator.tol * fitted.total_variance / fitted.points.shape[1]
    parameters = KMeansParameters(
        metric=metric, max_iter=max_iter, tol=estimator.tol, shift_tolerance=shift_tolerance, relocate_empty=True
    )
    traces = run_restarts(fitted.points, fitted.iter_initializations(seed), parameters)
    kept_index = fitted.find_kept_restart(traces)
    if iteration := fitted.find_divergent_iteration(traces[kept_index]):
        warnings.warn(
            f"{_describe_tie(traces[kept_index], iteration)} The initialization, the result and n_iter_ match the "
            "model, but some intermediate steps differ.",
            stacklevel=2,
        )
    contexts = [create_context(fitted.dataset, fitted.scaling, trace) for trace in traces]
    return Run(contexts[kept_index], seed, contexts)


class _FittedKMeans:
    """A fitted `KMeans` and its training data.

    `points` and `centroids` are in the clustered space of `scaling`. The estimator's space is the scaler's output.
    """

    def __init__(self, estimator: Any, scaler: Any, dataset: Dataset) -> None:
        self.estimator, self._scaler, self.dataset = estimator, scaler, dataset
        standardize = scaler is not None and scaler.with_std
        self._mean = scaler.mean_ if scaler is not None and scaler.with_mean else 0.0
        self._scale = scaler.scale_ if standardize else 1.0
        self.scaling, self.points = transform_dataset(dataset, EUCLIDEAN, standardize)
        self.total_variance = float(self.points.var(axis=0).sum())
        self.centroids = self._to_clustered_space(estimator.cluster_centers_)

        # The tolerance bounds the rounding error between two computations of one centroid.
        self._dtype = estimator.cluster_centers_.dtype
        magnitude = np.abs(self.scaling.inverse_transform(self.centroids) / self.scaling.scale).max()
        epsilon = np.finfo(self._dtype).eps
        self._tolerance = np.sqrt(epsilon * self.total_variance) + 8 * epsilon * magnitude

    def validate_data(self) -> None:
        """Raise `InputError` if the scaler, labels or inertia of the model are inconsistent with the data."""
        point_count = len(self.points)
        if self.scaling.standardized and not np.allclose(self._scale, self.scaling.scale, 1e-4, 0):
            raise InputError("The pipeline's StandardScaler was fitted on other data than X.")
        distances = np.sqrt(compute_assigned_costs(self.points, self.centroids, self.estimator.labels_, EUCLIDEAN))
        min_distances = np.sqrt(assign_to_nearest(self.points, self.centroids, EUCLIDEAN).costs)
        if mismatch_count := np.count_nonzero(distances > min_distances + 10 * self._tolerance):
            raise InputError(
                f"model was fitted on other data: labels_ is not the nearest centroid for {mismatch_count:,} of the "
                f"{point_count:,} rows of X. Pass the data of fit(), in the same order and with the same scaling."
            )
        inertia = float(distances @ distances)
        if abs(np.sqrt(inertia / point_count) - np.sqrt(self.estimator.inertia_ / point_count)) > 10 * self._tolerance:
            raise InputError(
                f"inertia_ is {format_number(self.estimator.inertia_, 7)}, but the model's centroids give "
                f"{format_number(inertia, 7)} on X. It was fitted on other data or with sample_weight."
            )

    def iter_initializations(self, seed: int | None) -> Iterator[Initialization]:
        """Yield the initialization of each restart, with the same random draws as scikit-learn."""
        init, k, n_init = self.estimator.init, self.estimator.n_clusters, self.estimator.n_init
        if _has_explicit_init(self.estimator):
            yield Initialization("given", self._to_clustered_space(init))
            return
        if n_init == "auto":
            n_init = 1 if init == "k-means++" else AUTO_N_INIT
        rng, features = np.random.RandomState(seed), self._to_estimator_space(self.dataset.points)
        mean = features.mean(axis=0)
        features -= mean  # scikit-learn centers the data before initialization
        for _ in range(validate_integer("The model's n_init", n_init, 1, limits.MAX_RESTARTS)):
            if init == "random":
                rows = sample_rows(len(features), k, rng)
                yield Initialization("random", self.points[rows], rows)
            elif init == "k-means++":
                yield _replay_kmeans_plus_plus(self.points, features, k, rng)
            else:
                yield Initialization("given", self._to_clustered_space(init(features, k, random_state=rng) + mean))

    def find_kept_restart(self, traces: list[Trace]) -> int:
        """Return the index of the restart that the model kept. Raise `InputError` if its result differs."""
        best_index = find_best_restart(traces)
        # Among different clusterings of equal inertia, rounding error determined the model's choice.
        max_inertia = traces[best_index].objective * (1 + 100 * np.finfo(self._dtype).eps)
        candidates = [best_index, *(index for index, trace in enumerate(traces) if trace.objective <= max_inertia)]
        kept_index = next((index for index in candidates if not self._describe_mismatch(traces[index])), best_index)
        # With scikit-learn's tie-breaking, an earlier restart may have reached the result first.
        for trace in [*filter(self._can_reach_result_by_tie, traces[:kept_index]), traces[kept_index]]:
            if mismatch := self._describe_mismatch(trace):
                raise InputError(f"model cannot be replayed: {mismatch}. {self._explain_mismatch([trace, *traces])}")
        return kept_index

    def find_divergent_iteration(self, trace: Trace) -> int | None:
        """Return the first iteration in which a tie gives the model other centroids than `trace`."""
        updates = trace.select_snapshots(PhaseRole.UPDATE)
        for iteration in _find_tied_iterations(trace):
            if iteration <= len(updates) and not self._has_same_centroids(
                self._refit_estimator(trace, iteration), updates[iteration - 1].centroids
            ):
                return iteration
        return None

    def _can_reach_result_by_tie(self, trace: Trace) -> bool:
        if not _find_tied_iterations(trace):
            return False
        refitted = self._refit_estimator(trace, self.estimator.max_iter)
        return np.array_equal(refitted.labels_, self.estimator.labels_) and refitted.n_iter_ == self.estimator.n_iter_

    def _refit_estimator(self, trace: Trace, max_iter: int) -> Any:
        """Fit a copy of the estimator from the initialization of `trace`. It is only compared, never displayed."""
        features, initialization = self._to_estimator_space(self.dataset.points), trace.initialization
        if initialization is not None and initialization.rows is not None:
            init = features[initialization.rows]
        else:
            init = self._to_estimator_space(self.scaling.inverse_transform(trace.parameters.initial_centroids))
        parameters = {"init": init, "n_init": 1, "max_iter": max_iter, "verbose": 0, "random_state": 0}
        with warnings.catch_warnings(action="ignore"):
            return copy.copy(self.estimator).set_params(**parameters).fit(features)

    def _has_same_centroids(self, estimator: Any, centroids: Floats) -> bool:
        return bool(np.abs(centroids - self._to_clustered_space(estimator.cluster_centers_)).max() <= self._tolerance)

    def _describe_mismatch(self, trace: Trace) -> str:
        """Return how the result of `trace` differs from the model's, or an empty string."""
        if label_count := int(np.count_nonzero(trace.compute_labels() != self.estimator.labels_)):
            return f"the recomputed labels differ from labels_ for {format_count(label_count, 'point')}"
        if trace.n_iter != self.estimator.n_iter_:
            return f"the recomputed n_iter is {trace.n_iter}, but n_iter_ is {self.estimator.n_iter_}"
        if not self._has_same_centroids(self.estimator, trace.final_snapshot.centroids):
            return "the recomputed centroids differ from cluster_centers_"
        return ""

    def _explain_mismatch(self, traces: list[Trace]) -> str:
        for trace in traces:
            if iterations := _find_tied_iterations(trace):
                return f"{_describe_tie(trace, iterations[0])} Another random_state may avoid the tie."
        if self._dtype != np.float64:
            return "It was fitted in float32, whose rounding error can change a run. Fit it on X.astype(float)."
        return "Its parameters were changed after fit(), or it was fitted on other data or with sample_weight."

    def _to_estimator_space(self, data: Floats) -> Any:
        """Return a copy of `data`, which is in the units of X, in the estimator's coordinates and dtype."""
        features = data.astype(self._dtype)
        if self._scaler is not None:
            with warnings.catch_warnings(action="ignore"):  # scikit-learn warns about the missing feature names
                features = self._scaler.transform(features)
        return np.array(features, self._dtype, order="C")

    def _to_clustered_space(self, estimator_centroids: Any) -> Floats:
        return self.scaling.transform(np.asarray(estimator_centroids, float) * self._scale + self._mean)


def _is_sklearn_instance(value: object, class_name: str) -> bool:
    """Return `isinstance` for a scikit-learn class, without importing scikit-learn."""
    return any(base.__name__ == class_name and base.__module__.startswith("sklearn.") for base in type(value).__mro__)


def _split_pipeline(model: Any) -> tuple[Any, Any]:
    """Return the `StandardScaler` (or None) and the fitted `KMeans` of `model`."""
    *steps, estimator = [step for _, step in model.steps] if _is_sklearn_instance(model, "Pipeline") else [model]
    transformers = [step for step in steps if step not in (None, "passthrough")]
    if _is_sklearn_instance(estimator, "MiniBatchKMeans") or _is_sklearn_instance(estimator, "BisectingKMeans"):
        raise InputError(
            f"{type(estimator).__name__} cannot be replayed, because it does not run Lloyd's algorithm on all "
            "points. Fit a KMeans instead."
        )
    if not _is_sklearn_instance(estimator, "KMeans"):
        raise InputError(
            "model must be a fitted scikit-learn KMeans or a pipeline that ends in one, as in replay(model, X), "
            f"not {type(estimator).__name__}."
        )
    if not hasattr(estimator, "labels_"):
        raise InputError("model has not been fitted. Call model.fit(X) first.")
    if transformers and not (len(transformers) == 1 and _is_sklearn_instance(transformers[0], "StandardScaler")):
        raise InputError(
            f"The pipeline has {format_list(type(step).__name__ for step in transformers)} before its KMeans; only "
            "one StandardScaler is supported. Use replay(model[-1], model[:-1].transform(X))."
        )
    validate_integer("The model's n_clusters", estimator.n_clusters, 1, limits.MAX_K)
    return transformers[0] if transformers else None, estimator


def _has_explicit_init(estimator: Any) -> bool:
    return not (isinstance(estimator.init, str) or callable(estimator.init))


def _get_seed(estimator: Any) -> int | None:
    """Return the integer `random_state`, or None if the initialization is not random."""
    if isinstance(estimator.random_state, Integral):
        return int(estimator.random_state)
    if _has_explicit_init(estimator):
        return None
    cause = "no random_state" if estimator.random_state is None else "a random_state generator that fit() has advanced"
    raise InputError(
        f"model has {cause}, so its initialization cannot be reproduced. "
        "Fit it with an integer, as in KMeans(..., random_state=0)."
    )


def _load_training_data(X: Any, first_step: Any, estimator: Any) -> Dataset:
    """Load exactly the model's features, including columns that `load_dataset` would skip as identifiers."""
    expected_shape = row_count, column_count = len(estimator.labels_), estimator.n_features_in_
    feature_names = list(getattr(first_step, "feature_names_in_", ()))
    if feature_names and (hasattr(X, "columns") or isinstance(X, str | os.PathLike)):
        dataset = load_dataset(X, feature_names)
    else:
        is_whole_frame = hasattr(X, "columns") and getattr(X, "shape", None) == expected_shape
        dataset = load_dataset(X, list(range(column_count)) if is_whole_frame else None)
    if (shape := dataset.points.shape) != expected_shape:
        raise InputError(
            f"model was fitted on other data: {format_count(row_count, 'row')} of "
            f"{format_count(column_count, 'column')}, but X has {format_count(shape[0], 'complete row')} of "
            f"{format_count(shape[1], 'column')}."
        )
    return dataset


def _replay_kmeans_plus_plus(points: Floats, features: Any, k: int, rng: np.random.RandomState) -> Initialization:
    """Return the rows that scikit-learn selects, with the candidates that the same random draws give.

    scikit-learn is called because its rounding error, which varies by version, decides between equal candidates.
    """
    rng_copy = copy.deepcopy(rng)
    _, rows = kmeans_plusplus(features, k, random_state=rng)
    sample_rows(len(points), 1, rng_copy)
    candidates, costs = [rows[:1]], np.full(len(points), np.inf)
    for previous_row, row in pairwise(rows):
        costs = np.minimum(costs, EUCLIDEAN.compute_costs(points[[previous_row]], points)[0])
        sampled_rows = sample_candidates(costs, k, rng_copy)
        sampled_rows[np.abs(sampled_rows - row).argmin()] = row  # in float32, a draw can select a nearby row
        candidates.append(sampled_rows)
    return Initialization("k-means++", points[rows], rows, tuple(candidates))


def _find_tied_iterations(trace: Trace) -> list[int]:
    return [snapshot.iteration for snapshot in trace.snapshots if len(snapshot.tied_rows)]


def _describe_tie(trace: Trace, iteration: int) -> str:
    row = trace.select_snapshots(PhaseRole.ASSIGN)[iteration - 1].tied_rows[0]
    return (
        f"In iteration {iteration}, row {row} is equally near two centroids. kmeans_viz breaks a tie by the lowest "
        "cluster index, and scikit-learn by rounding error."
    )
